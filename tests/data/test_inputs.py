"""What `predict` reads, which is the same from a pipe as from a file, and for each family."""

import csv
import io
import sys
from functools import partial

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_seq import InputError
from hf_seq.data.class_inputs import read_unlabelled
from hf_seq.data.options import ReadOptions
from hf_seq.data.parallel_inputs import read_sources
from hf_seq.data.slot_inputs import read_utterances
from hf_seq.data.slot_tables import slot_columns
from hf_seq.data.tables import read_input_table

TEXTS = ["to Oslo, please", "", "from Rome"]
READERS = {"slots": read_utterances, "classify": partial(read_unlabelled, wants_pairs=False), "translate": read_sources}
LAYOUTS = {
    "lines": ("to Oslo, please\r\n\r\nfrom Rome", None),
    "csv": ('\ufeffid,Text\n1,"to Oslo, please"\n2,\n3,from Rome\n', None),
    "tabs": ("Text\tRow number\nto Oslo, please\t1\n\t2\nfrom Rome\t3\n", None),
    "named": ("Export\n\nid;Said\n1;to Oslo, please\n2;\n3;from Rome\n", "said"),
    "json lines": ('# Export\n{"id": 7, "text": "to Oslo, please"}\n\n{"text": ""}\n{"text": "from Rome"}\n', None),
    "objects": ('{"text": "to Oslo, please",\n "id": 1}\n{"text": ""}\n{"text": "from Rome"}', None),
    "json": ('[\n {"text": "to Oslo, please"},\n {"text": ""},\n {"text": "from Rome"}\n]', None),
}


@pytest.fixture(params=[(family, name) for family in READERS for name in ("", "in.txt")], ids=str)
def read(request, tmp_path, monkeypatch):
    def read(content, column=None):
        family, name = request.param
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content.encode()))))
        (tmp_path / "in.txt").write_bytes(content.encode())
        batches = READERS[family](tmp_path / name if name else None, ReadOptions(text_column=column))
        return [text for batch in batches for text in batch]

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_texts(read, layout, caplog):
    assert read(*LAYOUTS[layout]) == TEXTS
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("lines", [[], ["hello", '{"text": 1}', "["], ["[laughs]"], ['{"name"} is here']])
def test_text_stays_text(read, lines):
    assert read("\n".join(lines)) == lines


@pytest.mark.parametrize(
    "lines",
    [
        ["text"],
        ["Text", '"Quoted', "", "Image"],
        ["Export", "", "text", "to Oslo"],
        ["text, call or write", "a,b"],
        ["text,call or write", "to Oslo, please"],
        ["nice,text,thanks", "bad food", "loved it"],
        ["text\tgreat food", "text\tawful place"],
        ["id,review_text", "hello"],
        ["a\ttext"],
    ],
)
def test_a_line_that_might_be_a_header_is_answered_and_pointed_out(read, lines, caplog):
    assert read("\n".join(lines)) == lines
    assert "--text_column" in caplog.text


@pytest.mark.parametrize(("header", "column"), [("id, text", "text"), ("id,review_text", "review_text")])
def test_an_unclear_header_needs_its_column_named(read, header, column):
    content = f"{header}\n1, hello\n"
    with pytest.raises(InputError, match=r":1: this looks like a header.*--text_column"):
        read(content)
    assert read(content, column) == ["hello"]


def test_a_named_single_column_is_read_below_a_title(read):
    assert read("Export\nMay 2024\n\ntext\nto Oslo\n\nfrom Rome\n", "text") == ["to Oslo", "", "from Rome"]


def test_a_header_under_a_title_needs_its_column_named(read):
    with pytest.raises(InputError, match=r":2: this looks like a header.*--text_column"):
        read("Export\nid,text\n1,hello")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,text\n,\n1,fly to Oslo\n2,rain in Rome\n", ["", "fly to Oslo", "rain in Rome"]),
        ('id,text\n1,"a\nb"\n,\n4,d\n\n5,e\n,\n\n \n', ["a\nb", "", "d", "", "e", ""]),
        ("id\ttext\n\t\n1\ta\n\t\n", ["", "a", ""]),
        ("id,text\nid,text\n1,a\nid,text\n", ["text", "a", "text"]),
        ("id,text\n1,text\n2,a\n", ["text", "a"]),
        ("text,id\n#1 fan\n# checked\n# one, two, three\na,1\n", ["#1 fan", "# checked", "", "a"]),
        ('{"text": null}\n\n{"text": NaN}\n{"text": "a"}\n', ["", "", "a"]),
        ('[{"text": null}, {"text": NaN}, {"text": "a"}]', ["", "", "a"]),
    ],
)
def test_every_row_below_the_header_is_an_input(read, content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("content", "column", "expected"),
    [
        (",\n\n# note\n1,a\n,\n2,b\n", "2", ["", "", "", "a", "", "b"]),
        ("\n# a\nb\n\nc\n", "1", ["", "# a", "b", "", "c"]),
        ("```\n| text |\n|---|\n| a |\n|  |\n| - |\n```\n", "text", ["a", "", "-"]),
    ],
)
def test_every_row_of_a_selected_column_is_an_input(read, content, column, expected):
    assert read(content, column) == expected


@given(
    texts=st.lists(st.sampled_from(["", "a", "text", "# b", "#", "c, d", "e\n\nf", '"', "-", "```"]), min_size=1),
    names=st.sampled_from([["text"], ["id", "text"], ["text", "id"]]),
    suffix=st.sampled_from([".csv", ".tsv", ".jsonl", ".json", ".parquet"]),
    family=st.sampled_from(list(READERS)),
)
@settings(max_examples=150)
def test_a_table_written_by_pandas_keeps_its_rows(tmp_path, texts, names, suffix, family):
    frame = pd.DataFrame({"id": None, "text": [text or None for text in texts]})[names]
    path = tmp_path / f"table{suffix}"
    if suffix == ".parquet":
        frame.to_parquet(path)
    elif suffix in (".json", ".jsonl"):
        frame.to_json(path, orient="records", lines=suffix == ".jsonl")
    else:
        frame.to_csv(path, index=False, sep="," if suffix == ".csv" else "\t")
    assert [text for batch in READERS[family](path, ReadOptions()) for text in batch] == texts


@pytest.mark.parametrize("family", READERS)
@pytest.mark.parametrize("filename", [None, "in.csv", "in.tsv"])
def test_a_table_of_one_column_keeps_its_empty_rows(tmp_path, monkeypatch, family, filename):
    content = b'text\n\na\n""\n# b\ntext\nc, d\n"e, f"\n\n'
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    path = filename and tmp_path / filename
    if path:
        path.write_bytes(content)
    options = ReadOptions(text_column=None if path else "text")
    assert list(READERS[family](path, options)) == [["", "a", "", "# b", "text", "c, d", "e, f", ""]]


@pytest.mark.parametrize("family", READERS)
@pytest.mark.parametrize("line", ["text", "no, text"])
def test_a_first_line_that_names_a_column_is_read_before_more_input_arrives(monkeypatch, family, line):
    def read_line_batches(path, encoding):
        yield [line]
        pytest.fail("The reader waited for a second line.")

    monkeypatch.setattr("hf_seq.data.input_rows.read_line_batches", read_line_batches)
    assert len(next(READERS[family](None, ReadOptions()))) == 1


def test_a_blank_row_of_pairs_is_an_input(tmp_path):
    (tmp_path / "pairs.csv").write_text("premise,hypothesis\n,\na,b\n")
    [batch] = read_unlabelled(tmp_path / "pairs.csv", ReadOptions(), wants_pairs=True)
    assert batch == [{"text": "", "text_pair": ""}, {"text": "a", "text_pair": "b"}]


def test_long_cells_are_read_without_changing_the_csv_field_size_limit(tmp_path):
    default_limit = 128 * 1024
    long_text = "a" * (default_limit + 1)
    (tmp_path / "long.csv").write_text(f"id,text\n1,{long_text}\n2,{long_text}\n")
    row_count = 0
    for _, cells in read_input_table(tmp_path / "long.csv", ReadOptions(), [slot_columns(ReadOptions())[0]]):
        assert cells["text"] == long_text
        assert csv.field_size_limit() == default_limit
        row_count += 1
    assert row_count == 2


def test_a_wrong_row_is_placed_in_the_users_input(read):
    with pytest.raises(InputError, match=r"(<stdin>|in\.txt):3: 3 cells"):
        read("id,text\n1,a\n2,b,c\n")
