"""Files as people save them give the tidy file's result, or a message that names the cause."""

import time

import pytest

from hf_seq import InputError, load_pairs, load_points, load_slots, load_texts
from hf_seq.data import text_files
from hf_seq.data.json_values import json_values
from hf_seq.data.options import ReadOptions
from hf_seq.data.parallel_inputs import read_sources
from hf_seq.data.slot_inputs import read_utterances

READERS = {
    "texts": lambda path, **options: [tuple(row.values()) for row in load_texts(path, **options)],
    "pairs": lambda path: [(row["source"], row["target"]) for row in load_pairs(path)],
    "slots": lambda path, **options: [(row["words"], row["tags"]) for row in load_slots(path, **options)],
    "points": lambda path, **options: load_points(path, "tsp", **options)[0]["points"],
    "lines": lambda path, **options: [
        text for batch in read_utterances(path, ReadOptions(**options)) for text in batch
    ],
    "sources": lambda path, **options: [text for batch in read_sources(path, ReadOptions(**options)) for text in batch],
}
TWO = [("a b", "1"), ("c", "0")]
TAGGED = [(["to", "oslo"], ["O", "B-city"])]
TRIANGLE = [[0, 0.5], [3, 4], [3, 0]]
BY_NUMBER = {"text_column": "1", "label_column": "2"}
PAIR_FOLDER = {"a.toks": "why\nwhy\n", "b.toks": "a\nb\n\n", "sim.txt": "0\n1", "id.txt": "7\n7\n"}


@pytest.fixture
def read(tmp_path):
    def read(kind, name, text, **options):
        (tmp_path / name).write_bytes(text.encode())
        return READERS[kind](tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    ("kind", "name", "text", "options", "expected"),
    [
        ("texts", "a.txt", "# by me\n1 a b\n#\n0 c", {}, TWO),
        ("texts", "a.txt", "# by me\n__label__1 a b\n# more\n__label__0 c", {}, TWO),
        ("texts", "a.txt", "# by me\na b\t1\t\n\t\nc\t0", {}, TWO),
        ("texts", "a.txt", '"a b"\t"1"\n"c"\t"0"', {}, TWO),
        ("texts", "a.ss", "# by me\nu\t\tp\t\t1\t\ta b \nu\t\tp\t\t0\t\tc", {}, TWO),
        ("texts", "a.csv", "# has id, text, label\nid,text,label\n7,a b,1\n8,c,0", {}, TWO),
        ("texts", "a.csv", "text,label\na b,1\n# checked, in part\nc,0", {}, TWO),
        ("texts", "a.csv", "text,label\n# a b,1\n#c,0", {}, [("# a b", "1"), ("#c", "0")]),
        ("texts", "a.csv", "# by me\na b,1\nc,0", BY_NUMBER, TWO),
        ("texts", "a.csv", "My reviews\ntext,label\na b,1\nc,0", BY_NUMBER, TWO),
        ("texts", "a.csv", "text;score\na;4,5\nb;1,125", {}, [("a", "4.5"), ("b", "1.125")]),
        ("texts", "a.tsv", 'text\tlabel\n" a\t1\nb "\t0', {}, [('" a', "1"), ('b "', "0")]),
        ("texts", "a.md", "| text | label |\n|:--|--:|\n| a b  | 1 |\n| c | 0 |", {}, TWO),
        ("texts", "a.md", "| text | label |\n|-|-|\n| a b | 1 |\n\n| text  | label |\n|-|-|\n| c | 0 |", {}, TWO),
        ("texts", "a.csv", "```csv\ntext,label\na b,1\nc,0\n```", {}, TWO),
        ("texts", "a.csv", "text,label\ntotal,1\nc,0", {}, [("total", "1"), ("c", "0")]),
        ("texts", "a.csv", "text,label\nhi,greet\ntotal,bill", {}, [("hi", "greet"), ("total", "bill")]),
        ("pairs", "a.csv", "source|target\na|b\n-|-", {}, [("a", "b"), ("-", "-")]),
        ("pairs", "a.tsv", "\t\n# by me\na b\t1\nc\t0", {}, TWO),
        ("pairs", "a.tsv", '"a\nb"\t"say ""x"""\nc\td', {}, [("a\nb", 'say "x"'), ("c", "d")]),
        ("pairs", "a.tsv", '"Hi."\t"Hallo."\n"\t"\nc\td', {}, [('"Hi."', '"Hallo."'), ('"', '"'), ("c", "d")]),
        ("slots", "a.txt", '"to oslo"\t"O B-city"', {}, TAGGED),
        ("slots", "a.txt", "# words <=> intent\nto:O\toslo:B-city\t<=>\tbook", {}, TAGGED),
        ("slots", "a.txt", "to O\n# not sure here\noslo B-city\n# end of it", {}, TAGGED),
        ("slots", "a.csv", "to oslo,O B-city", BY_NUMBER, TAGGED),
        ("slots", "a.csv", "said;marked\nto oslo;O B-city", BY_NUMBER, TAGGED),
        ("points", "a.csv", "a,0,0.5\nb,3,4\nc,3,0", {"point_columns": "2,3"}, TRIANGLE),
        ("points", "a.tsv", "n\tx1\tx2\na\t0\t0,5\nb\t3\t4\nc\t3\t0", {"point_columns": "2,3"}, TRIANGLE),
        ("points", "a.md", "| x | y |\n|---|---|\n| 0 | 0.5 |\n| 3 | 4 |\n| 3 | 0 |", {}, TRIANGLE),
        ("lines", "a.csv", "id,text\n1,a b\n2,total", {}, ["a b", "total"]),
        ("lines", "a.csv", "# by me\ntext\na b\nc", {}, ["a b", "c"]),
        ("lines", "a.csv", "My texts\n\ntext\na b\nc", {}, ["a b", "c"]),
        ("lines", "a.csv", "a b;1\nc;0", {"text_column": "1"}, ["a b", "c"]),
        ("lines", "a.txt", "# a\n\nNA", {}, ["# a", "", "NA"]),
        ("sources", "a.csv", "a b,1\nc,0", {"text_column": "1"}, ["a b", "c"]),
        ("sources", "a.xml", "<seg>R&notes &lt; <![CDATA[&lt;]]></seg>", {}, ["R&notes < &lt;"]),
    ],
)
def test_the_right_value(read, kind, name, text, options, expected):
    assert read(kind, name, text, **options) == expected


@pytest.mark.parametrize(
    ("kind", "name", "text", "message"),
    [
        ("texts", "a.txt", "0\n1\n0\n", "every text is empty"),
        ("texts", "a.csv", "premise,hypothesis,label\na,,1", "every text_pair is empty.*--text_pair_column"),
        ("texts", "a.txt", "1 a\n0 b\nfine film\n", "a.txt:3: the label is missing"),
        ("texts", "a.txt", "a b\tpos\nc d\ne f\tpos\n", "a.txt:2: expected a label and a text"),
        ("texts", "a.txt", "no label\n__label__1 a\n", "a.txt:1: the label is missing"),
        ("texts", "a.txt", "7\ta\tpos\n8\tb\tpos\n", "a.txt:1: .*--text_column and --label_column"),
        ("texts", "a.csv", "text;score\na;2\nb;1,500", "a.csv:3: .*decimals or thousands"),
        ("texts", "a.csv", "qid,question,answer,label\n,a,b,1", "a.csv:2: the question's id is missing"),
        ("texts", "a.csv", "text,stars\na,4\nb,5\nTotal:,9\n\n", "a.csv:4: the last row looks like a total"),
        ("texts", "a.csv", "text,label\na,pos\n```b```\n", "a.csv:3: the label is missing"),
        ("texts", "a.toks", "how so\n", "needs a.toks, b.toks and sim.txt"),
        ("texts", "a.json", '[\n{"text": "a", "label": 1},\n{"text": "b"}]', "a.json:3, item 2: no column named label"),
        ("texts", "a.json", '[{"text": "a", "label": 1}\n', "a.json:2: not valid JSON"),
        ("slots", "a.json", '{"rasa_nlu_data": {"common_examples": 1}}', "a.json:1: expected a list"),
        ("slots", "a.txt", "to:O O <=> book", "a.txt:1: expected word:tag"),
        ("slots", "a.txt", "to O\n#end", "a.txt:2: expected 2 columns"),
        ("slots", "a.yml", 'nlu: "\\UFFFFFFFF"', "a.yml:1: not valid YAML"),
        ("points", "a9.opt.tour", "TYPE : TOUR\nTOUR_SECTION\n1\n2\n3\n-1", r"is a tour.* Give \S*a9\.tsp instead"),
        ("sources", "a.xml", "<seg>a</seg>\n<!-- <seg>b</seg>", "a.xml:2: this comment is not closed"),
    ],
)
def test_the_cause_is_named(read, kind, name, text, message):
    with pytest.raises(InputError, match=message):
        read(kind, name, text)


@pytest.mark.parametrize("member", PAIR_FOLDER)
def test_a_member_of_a_folder_of_pairs_reads_the_folder(tmp_path, member):
    for name, text in PAIR_FOLDER.items():
        (tmp_path / name).write_text(text)
    assert READERS["texts"](tmp_path / member) == [("why", "a", "0", "7"), ("why", "b", "1", "7")]


@pytest.mark.parametrize("member", ["seq.in", "seq.out", "label"])
def test_a_member_of_a_slot_folder_reads_the_folder(tmp_path, member):
    for name, text in {"seq.in": "to oslo", "seq.out": "O B-city", "label": "book"}.items():
        (tmp_path / name).write_text(text)
    assert load_slots(tmp_path / member).to_list() == [
        {"words": ["to", "oslo"], "tags": ["O", "B-city"], "intent": "book"}
    ]


def test_a_text_in_a_class_folder_has_plain_line_ends(tmp_path):
    (tmp_path / "pos").mkdir()
    (tmp_path / "pos/0.txt").write_bytes(b"a\r\nb\r\n")
    assert READERS["texts"](tmp_path) == [("a\nb", "pos")]


def test_a_json_list_is_read_item_by_item(tmp_path):
    (path := tmp_path / "a.json").write_bytes(b"[" + b'{"a": 1},' * text_files.CHUNK_BYTES + b"\xff")
    assert next(json_values(path, "utf-8")) == (f"{path}:1, item 1", {"a": 1})


@pytest.mark.parametrize(
    ("kind", "name", "start", "piece", "times", "end", "options"),
    [
        ("points", "a.csv", "x;y\n1;", ",", 500_000, "", {}),
        ("points", "a.txt", "", "1 ", 2_000_000, "", {}),
        ("texts", "a.csv", "", ",", 200_000, "", BY_NUMBER),
        ("texts", "a.jsonl", '{"text": "', "a", 10_000_000, '"}\n', {}),
        ("sources", "a.xml", "<seg>", "<![CDATA[", 100_000, "</seg>", {}),
        ("sources", "a.xml", "<seg>", "a\n", 2_000_000, "", {}),
    ],
)
def test_long_input_is_refused_quickly(read, kind, name, start, piece, times, end, options):
    began = time.process_time()
    with pytest.raises(InputError):
        read(kind, name, start + piece * times + end, **options)
    assert time.process_time() - began < 5
