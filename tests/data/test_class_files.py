import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import InputError, load_texts

ROWS = [{"text": "NA", "label": "1"}, {"text": '"good", I say', "label": "5"}, {"text": "007 # null", "label": "1"}]
LAYOUTS = {
    "a.csv": 'text,label\nNA,1\n"""good"", I say",5\n007 # null,1\n',
    "b.csv": '\ufeffMy reviews\r\n\r\nDate;Stars;Review\r\nx;1,0;NA\r\n;;\r\nx;5.0;"""good"", I say"\r\nx;1;007 # null',
    "c.tsv": 'sentence\tlabel\nNA\t1\n"good", I say\t5\n007 # null\t1\n',
    "d.tsv": 'sentence\tlabel\nNA\t1\n"""good"", I say"\t5\n007 # null\t1\n',
    "e.jsonl": "\n".join(json.dumps({"text": row["text"], "label": int(row["label"])}) for row in ROWS),
    "f.train": '1 NA\n\n5 "good", I say\n1  007 # null\n',
    "g.txt": 'NA\t1\n"good", I say\t5\n007 # null\t1\n',
    "h.txt": '__label__1 NA\n"good", I say __label__5\n__label__1 007 # null\n',
    "i.ss": "".join(f"user\t\tproduct\t\t{row['label']}\t\t{row['text']}\n" for row in ROWS),
}


def read(folder, name, text, **options):
    (folder / name).write_bytes(text.encode())
    return load_texts(folder / name, **options).to_list()


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_examples(tmp_path, name):
    assert read(tmp_path, name, LAYOUTS[name]) == ROWS


@pytest.mark.parametrize("header", ["", "Label,Text\n"])
def test_columns_by_number_with_or_without_a_header(tmp_path, header):
    rows = read(tmp_path, "in.csv", header + 'pos,a; b; c\nneg,"x;\ty"\n', text_column="2", label_column="1")
    assert rows == [{"text": "a; b; c", "label": "pos"}, {"text": "x;\ty", "label": "neg"}]


def test_a_quote_within_a_cell_leaves_other_cells_quoted(tmp_path):
    rows = read(tmp_path, "in.tsv", 'label\ttext\npos\t"one\ntwo"\nneg\ta 5" screen')
    assert [row["text"] for row in rows] == ["one\ntwo", 'a 5" screen']


def test_rows_of_zeros_and_ones_are_labels_by_place(tmp_path):
    rows = read(tmp_path, "in.jsonl", '{"text": "a", "labels": [0, 1.0, 1]}\n{"text": "b", "labels": [1, 0, 0]}')
    assert [row["label"] for row in rows] == [["1", "2"], ["0"]]


def test_class_folders(tmp_path):
    for name, text in [("train/neg/1.txt", "bad\nfilm"), ("train/pos/1.txt", "good"), ("train/unsup/1.txt", "?")]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "train/urls_pos.txt").write_text("not an example")
    assert load_texts(tmp_path).to_list() == [{"text": "bad\nfilm", "label": "neg"}, {"text": "good", "label": "pos"}]


def test_ranked_pairs_in_three_layouts(tmp_path):
    expected = [{"text": "why", "text_pair": pair, "label": label, "group": "7"} for pair, label in ("a0", "b1")]
    rows = "7\twhy\ta\t0\n7\twhy\tb\t1\n"
    assert read(tmp_path, "a.tsv", "QuestionID\tQuestion\tSentence\tLabel\n" + rows) == expected
    numbers = {"group_column": "1", "text_column": "2", "text_pair_column": "3", "label_column": "4"}
    assert read(tmp_path, "b.tsv", rows, **numbers) == expected
    (folder := tmp_path / "pairs").mkdir()
    for name, text in {"a.toks": "why\nwhy\n", "b.toks": "a\nb\n", "sim.txt": "0\n1\n", "id.txt": "7\n7\n"}.items():
        (folder / name).write_text(text)
    assert load_texts(folder).to_list() == expected
    (folder / "b.toks").write_text("a\n")
    with pytest.raises(InputError, match=r"a.toks 2, b.toks 1"):
        load_texts(folder)


@pytest.mark.parametrize(
    "text",
    [
        '{"text": "x", "labels": ["a", "b"]}\n{"text": "y", "labels": "a"}',
        "text,labels\nx,\"['a', 'b']\"\ny,a\n",
        "__label__a __label__b x\n__label__a y",
    ],
)
def test_several_labels(tmp_path, text):
    assert [row["label"] for row in read(tmp_path, "in.txt", text)] == [["a", "b"], ["a"]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("in.csv", "text,label\ngood,pos\nbad,\n", "in.csv:3: the label is missing"),
        ("in.csv", "text,label\ngood,pos\nfine,Pos\n", "in.csv:3: .*differ only in letter case"),
        ("in.csv", "text,label\ngood, really,pos\n", "in.csv:2: 3 cells under 2 headings"),
        ("in.csv", "a,b\ngood,pos\n", "in.csv:1: expected a header with text and label"),
        ("in.jsonl", '{"text": "a", "label": 1}\n{"text": "b"}', "in.jsonl:2: no column named label"),
        (
            "in.jsonl",
            '{"text": "a", "label": 1}\n{"text": "b", "text_pair": "c", "label": 1}',
            "in.jsonl:2: .*other columns",
        ),
        ("in.txt", "One fine film\nAnother one\nDull stuff\n", "in.txt:1: expected a header .* or a label"),
        ("in.txt", "".join(f"word{at % 40} and more\n" for at in range(400)), "in.txt:1: expected a header"),
        ("in.txt", "polarity\tphrase\n" + "1\tgood\n0\tbad\n" * 6, "in.txt:1: expected a header"),
        ("in.csv", "text,stars\na,1\nb,5\nc,NA\n", "in.csv:4: the label is missing"),
        ("in.ss", "user\t\t5\t\ttext\n", "in.ss:1: expected user, product"),
        ("in.txt", "\n", "no examples"),
    ],
)
def test_bad_input_is_named_with_its_line(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


@given(
    st.lists(st.text('ab ,;"\t\n#', min_size=1).map(lambda text: f"x{text}"), min_size=1, max_size=4),
    st.sampled_from(",;"),
)
def test_what_a_spreadsheet_writes_reads_back(tmp_path, texts, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("text", "label"), *((text, "pos") for text in texts)])
    assert [row["text"] for row in read(tmp_path, "in.csv", file.getvalue())] == texts
