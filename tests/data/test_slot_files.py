import bz2
import csv
import gzip
import io
import json
import lzma

import pandas as pd
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import InputError, load_slots
from hf_seq.data.tags import bio_tags
from tests.support.processes import run_python

WORDS = [["fly", "to", "new", "york"], ["NA", "#", "007", "null", "köln", "oslo"]]
TAGS = [["O", "O", "B-to-city", "I-to-city"], ["O", "O", "B-number", "O", "B-to-city", "B-to-city"]]
INTENTS = ["book", "fare"]
EXPECTED = {"words": WORDS, "tags": TAGS, "intent": INTENTS}
ROWS = [(" ".join(words), " ".join(tags), intent) for words, tags, intent in zip(WORDS, TAGS, INTENTS, strict=True)]


def lines(template):
    return "".join(template.format(*row) + "\n" for row in ROWS)


def blocks(line, before="", after=""):
    return "\n".join(
        before.format(intent)
        + "".join(line.format(word, tag, n) + "\n" for n, (word, tag) in enumerate(zip(words, tags, strict=True), 1))
        + after.format(intent)
        for words, tags, intent in zip(WORDS, TAGS, INTENTS, strict=True)
    )


def json_lines(*names):
    return "".join(
        json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in zip(WORDS, TAGS, INTENTS, strict=True)
    )


OFFSETS = [[(7, 15, "to-city")], [(5, 8, "number"), (14, 18, "to-city"), (19, 23, "to-city")]]
RASA = [
    {"text": text, "intent": intent, "entities": [{"start": a, "end": b, "entity": slot} for a, b, slot in marks]}
    for (text, _, intent), marks in zip(ROWS, OFFSETS, strict=True)
]
LAYOUTS = {
    "plain.csv": "text,slots,intent\n" + lines("{},{},{}"),
    "excel.CSV": "My export\n;;\nIntent;TAGS ; Text;\n" + lines("{2};{1};{0};\n;;;"),
    "marked.csv": "id,tokens,slots,intent\n" + lines("1,BOS {} EOS,O {} O,{}"),
    "pandas.csv": pd.DataFrame(EXPECTED).to_csv(),
    "table.tsv": "# exported\nutterance\ttags\tlabel\n" + lines("{}\t{}\t{}"),
    "offsets.csv": pd.DataFrame([row | {"entities": json.dumps(row["entities"])} for row in RASA]).to_csv(),
    "rows.jsonl": json_lines("tokens", "ner_tags", "intent"),
    "rows.txt": json_lines("Words", "Labels", "Intent"),
    "rasa.json": json.dumps({"rasa_nlu_data": {"common_examples": RASA}}, indent=2),
    "last_row.conll": blocks("{} {}", after="{}\n"),
    "numbered.conll": blocks("{2}\t{0}\t_\t{1}", before="# text: a B-52\n# intent: {}\n"),
    "docstart.txt": "-DOCSTART- -X- -X- O\n\n" + blocks("{} NN B-NP {}", before="# intent = {}\n"),
    "heading.txt": "word tag\n" + blocks("{}  {}", after="{}\n"),
    "heading.tsv": "tokens\ttags\n" + blocks("{}\t{}", before="# intent: {}\n"),
    "tabbed.iob": lines("BOS {} EOS\t O {} {}"),
    "three.txt": lines("{}\t{}\t{}"),
    "inline.txt": blocks("{}:{}", after="<=> {}|").replace("\n", " ").replace("|", "\n"),
}
SAVINGS = {
    "": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "unterminated": lambda text: text.rstrip("\n").encode(),
    "blank lines": lambda text: f"\n{text}\n \n".encode(),
    ".gz": lambda text: gzip.compress(text.encode()),
    ".bz2": lambda text: bz2.compress(text.encode()),
    ".xz": lambda text: lzma.compress(text.encode()),
}


def write_folder(folder):
    folder.mkdir(parents=True)
    for column, name in enumerate(["seq.in", "seq.out", "label"]):
        (folder / name).write_text(lines(f"{{{column}}} ").replace(" ", "  "), encoding="utf-8")
    return folder


def numbered_dataset():
    names = sorted({tag for tags in TAGS for tag in tags})
    features = {
        "tokens": List(Value("string")),
        "ner_tags": List(ClassLabel(names=names)),
        "intent": ClassLabel(names=INTENTS),
    }
    return Dataset.from_dict(dict(zip(features, EXPECTED.values(), strict=True)), Features(features))


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("saving", SAVINGS)
def test_every_layout_gives_the_same_examples(tmp_path, name, saving):
    path = tmp_path / (name + saving * saving.startswith("."))
    path.write_bytes(SAVINGS[saving](LAYOUTS[name]))
    assert load_slots(path).to_dict() == EXPECTED


def test_folders_parquet_and_saved_data_sets(tmp_path):
    numbered_dataset().to_parquet(tmp_path / "data.parquet")
    DatasetDict(dev=numbered_dataset(), train=numbered_dataset()).save_to_disk(tmp_path / "saved")
    for source in (write_folder(tmp_path / "folder"), tmp_path / "data.parquet", tmp_path / "saved"):
        assert load_slots(source).to_dict() == EXPECTED


def test_a_folder_of_splits(tmp_path):
    write_folder(tmp_path / "dev")
    for shard in "01":
        (tmp_path / f"train-0{shard}.csv").write_text(LAYOUTS["plain.csv"], encoding="utf-8")
    assert (len(load_slots(tmp_path)), len(load_slots(tmp_path, "validation"))) == (4, 2)
    with pytest.raises(InputError, match="no test split"):
        load_slots(tmp_path, "test")
    (tmp_path / "train-02.jsonl").touch()
    with pytest.raises(InputError, match="several entries could be the train split"):
        load_slots(tmp_path)


def test_a_hub_data_set(hub, tmp_path):
    table = ("id,intent,text,slots\n" + lines("0,{2},{0},{1}")).encode()
    hub.repos["user/flights"] = {"atis_train.csv": table, "atis_test.csv": table}
    script = "import hf_seq, json; print(json.dumps(hf_seq.load_slots('user/flights', 'test').to_dict()))"
    assert json.loads(run_python("-c", script, cwd=tmp_path, env=hub.env).stdout) == EXPECTED


@pytest.mark.parametrize(
    "tags", ["S-a B-b I-b E-b O S-b", "U-a B-b I-b L-b O U-b", "I-a I-b I-b I-b O I-b", "b-a B_b i-b I_b o b-b"]
)
def test_other_tag_schemes_become_bio(tmp_path, tags):
    (tmp_path / "a.csv").write_text(f"text,tags\na b c d e f,{tags}\n")
    assert load_slots(tmp_path / "a.csv").to_dict() == {
        "words": [list("abcdef")],
        "tags": [["B-a", "B-b", "I-b", "I-b", "O", "B-b"]],
    }


def test_an_intent_in_the_first_row_of_a_block(tmp_path):
    (tmp_path / "a.txt").write_text(blocks("{} - - {}", before="trip_{} - - O\n"), encoding="utf-8")
    assert load_slots(tmp_path / "a.txt").to_dict() == EXPECTED | {"intent": ["trip_book", "trip_fare"]}


def test_text_without_spaces_is_tagged_by_character_or_offset(tmp_path):
    rows = [{"text": "飞往北京", "slots": "O O B-city I-city"}, {"text": "飞往北京", "slots": [[2, 4, "city"]]}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert load_slots(tmp_path / "a.jsonl")["words"][:] == [list("飞往北京"), ["飞往", "北京"]]


def test_offsets_that_slip_off_their_value_are_mended_and_synonyms_left(tmp_path, caplog):
    marks = [(3, 6, "Oslo"), (4, 8, "Oslo"), (3, 11, "Oslo")]
    rows = [{"text": "to Oslo now", "slots": [{"slot": "x", "start": a, "end": b, "value": v}]} for a, b, v in marks]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    assert load_slots(tmp_path / "a.json")["tags"][:] == [["O", "B-x", "O"], ["O", "B-x", "O"], ["O", "B-x", "I-x"]]
    assert caplog.text.count("misses 'Oslo'") == 2


def test_one_word_utterances_with_intents_are_a_table(tmp_path):
    (tmp_path / "a.tsv").write_text("text\ttags\tintent\n" + "oslo\tB-city\tinform\n\n" * 6)
    assert load_slots(tmp_path / "a.tsv")["intent"][:] == ["inform"] * 6


def test_the_plainly_named_split_wins_and_shards_are_joined(tmp_path):
    whole, first = numbered_dataset(), numbered_dataset().select([0])
    DatasetDict(augmented_train=first, train=whole, test_1=whole, test_2=first).save_to_disk(tmp_path)
    assert (len(load_slots(tmp_path)), len(load_slots(tmp_path, "test"))) == (2, 3)


def test_columns_and_encoding_by_option(tmp_path):
    (tmp_path / "a.csv").write_text("Satz;Marken;Ziel\n" + lines("{};{};{}"), encoding="cp1252")
    options = {"text_column": "satz", "label_column": "Marken", "encoding": "cp1252"}
    assert load_slots(tmp_path / "a.csv", intent_column="Ziel", **options).to_dict() == EXPECTED
    numbers = {"text_column": "1", "label_column": "2", "intent_column": "3", "encoding": "cp1252"}
    assert load_slots(tmp_path / "a.csv", **numbers).to_dict() == EXPECTED
    (tmp_path / "a.txt").write_text(blocks("{} {} O"), encoding="utf-16")
    assert load_slots(tmp_path / "a.txt", label_column="2", encoding="utf-16")["tags"][:] == TAGS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"text,tags\n\na b,O O\na b,O\n", "a.csv:4: 2 words but 1 tags"),
        ("a.csv", b'text,tags\n"a\nb",O O\na b,O city\n', "a.csv:4: 'city' is not a tag"),
        ("a.csv", b"text,tags,intent\na b,O O,x\nb,O,\n", "a.csv:3: the intent is missing"),
        ("a.csv", b"text,tags\na, b,O O O\n", "a.csv:2: 3 cells under 2 headings"),
        ("a.csv", b'text,tags\n" a,O O\nb,O\n', "a.csv:2: unexpected end"),
        ("a.csv", b"foo,bar\na,O\n", "a.csv:1: expected a header .* --text_column"),
        ("a.csv", b"text,tags\na b,O B-city\nb,B-City\n", "a.csv:3: the slot 'City' is 'city' at .*a.csv:2"),
        ("a.tsv", b"id\twords\tlabels\n1\ta\tO\n1\tb\tO\n2\tc\tO\n", "every row is one word"),
        ("a.tsv", b'text\ttags\n"a\tO\nb\nc"\tO\n', "a.tsv:2: a quoted cell runs over"),
        ("a.csv", b"text,tags\n#1 hit,\n", "a.csv:2: 2 words but 0 tags"),
        ("a.jsonl", b'{"text": "a", "tags": []}', "1 words but 0 tags"),
        (
            "a.jsonl",
            b'{"text": "Oslo", "slots": [{"start": 0, "end": 3, "slot": "x", "value": "Rome"}]}',
            "cuts a word",
        ),
        ("a.csv", b"text,tags\n", "no utterances"),
        ("a.csv", b"text,tags\n" + b"a,O\n" * 9, "every row is one word"),
        ("a.csv", b"text,tags\na,O\nk\xf6ln,O\n", "a.csv:3: .*--encoding"),
        ("a.csv", "text,tags\n".encode("utf-16-le"), "a.csv:1: .*--encoding"),
        ("a.csv.gz", b"text,tags\n", "cannot be read"),
        ("a.jsonl", b'{"text": "a", "tags": "O"}\n{"text": \n', "a.jsonl:2: not valid JSON"),
        ("a.jsonl", b'{"text": "a", "tags": "O"}\n{"text": "a"}\n', "a.jsonl:2: no column named tags"),
        ("a.jsonl", b'{"tokens": ["a"], "tags": [3]}', "a.jsonl:1: '3' is not a tag"),
        ("a.jsonl", b'{"text": "a", "slots": [[0, 5, "x"]]}', "a.jsonl:1: a slot needs"),
        ("a.jsonl", b'{"text": "abc", "slots": [[0, 2, "x"], [1, 3, "y"]]}', "overlaps"),
        ("a.jsonl", b'{"text": "\\ud83d", "tags": "O"}', "a.jsonl:1: .*surrogate"),
        ("a.jsonl", b'{"text": "' + b"a" * 200_001 + b'", "tags": "O"}', "a.jsonl:1: .*over 200,000"),
        ("a.conll", b"a O\nb\nc O\n", "a.conll:2: expected 2 columns"),
        ("a.conll", b"a O\nb\n\nc O\n", "a.conll:4: the intent is missing"),
        ("a.txt", b"just some words\n", "a.txt:1: found no table header"),
        ("a.parquet", b"nonsense", "cannot be read as Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_reported_with_its_place(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_slots(tmp_path / name)


def test_folder_files_of_different_lengths(tmp_path):
    (write_folder(tmp_path / "a") / "label").write_text("book\n")
    with pytest.raises(InputError, match=r"seq\.in has 2, seq\.out has 2, label has 1"):
        load_slots(tmp_path / "a")


def test_blanks_that_would_shift_the_intents_are_refused(tmp_path):
    for name, text in {"seq.in": "a\n\nc\nd\n", "seq.out": "O\n\nO\nO\n", "label.txt": "w\nx\n\nz\n"}.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="line 2 is blank in only some"):
        load_slots(tmp_path)


@given(words=st.lists(st.text("ab,;\"'#\\é飞|", min_size=1), min_size=2, max_size=5), separator=st.sampled_from(",;\t"))
def test_what_csv_writes_reads_back(tmp_path, words, separator):
    tags, text = bio_tags([("x", 1, len(words))], len(words)), io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["text", "tags"], [" ".join(words), " ".join(tags)]])
    (tmp_path / "a.csv").write_bytes(text.getvalue().encode())
    assert load_slots(tmp_path / "a.csv").to_dict() == {"words": [words], "tags": [tags]}


PIECES = [
    "text",
    "tags",
    "O",
    "B-x",
    "I-x",
    "EOS",
    " ",
    "\t",
    ",",
    "\n",
    "\n\n",
    "\r",
    '"',
    "#",
    "{",
    "[",
    "]",
    " <=> ",
    ":",
    "a",
]


@given(name=st.sampled_from(["a.csv", "a.txt", "a.jsonl"]), pieces=st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_text_gives_examples_or_an_input_error(tmp_path, name, pieces):
    (tmp_path / name).write_bytes("".join(pieces).encode())
    try:
        assert all(len(row["words"]) == len(row["tags"]) > 0 for row in load_slots(tmp_path / name))
    except InputError as error:
        assert name in str(error)
