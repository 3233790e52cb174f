import gzip
import json
import lzma

import pytest
from datasets import Dataset, DatasetDict
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import InputError, load_pairs
from hf_seq.data.options import ReadOptions
from hf_seq.data.parallel_files import find_parallel_splits
from hf_seq.data.parallel_inputs import read_sources

PAIRS = [('"Hi," said Tom & Ann.', "„Hallo“, sagten Tom & Ann."), ("NA", "null"), ("007", "#7")]
EN, DE = ("\n".join(side) + "\n" for side in zip(*PAIRS, strict=True))
LANGUAGES = {"source_lang": "en", "target_lang": "de"}


def xml(lines, first=1):
    segments = "".join(f'<seg id="{at}"> {line} </seg>\n' for at, line in enumerate(lines.splitlines(), first))
    return f'<?xml version="1.0"?>\n<mteval><doc>\n<title>A talk</title>\n{segments}</doc></mteval>'


def json_lines(row):
    return "".join(json.dumps(row(*pair)) + "\n" for pair in PAIRS)


def write(folder, files):
    for name, text in files.items():
        pack = {"gz": gzip.compress, "xz": lzma.compress}.get(name[-2:], bytes)
        (folder / name).write_bytes(pack(text.encode()))


def pairs_of(source, split="train", **options):
    return [tuple(row.values())[:2] for row in load_pairs(source, split, **options)]


TABBED = "".join(f"{en}\t{de}\n" for en, de in PAIRS)
LAYOUTS = {
    "prefix": ("train", {"train.en": EN, "train.de": DE, "train.fr": "x"}),
    "one side named": ("train.de", {"train.en": EN, "train.de": DE}),
    "folder": ("", {"train.en.gz": EN, "train.de.xz": DE, "test.en": "a", "test.de": "b", "README.md": "x"}),
    "undivided folder": ("", {"corpus.de-en.EN": EN, "corpus.de-en.DE": DE}),
    "as saved on Windows": (
        "a",
        {"a.en.txt": "\ufeff" + EN.replace("\n", "\r\n\r\n"), "a.de.txt": DE.replace("\n", "\n\n")},
    ),
    "blank lines at one end": ("a", {"a.src": EN + "\n\n", "a.tgt": DE.rstrip()}),
    "xml": (
        "IWSLT.tst2013.en-de",
        {"IWSLT.tst2013.en-de.en.xml": xml(EN), "IWSLT.tst2013.en-de.de.xml": xml(DE.replace("&", "&amp;"))},
    ),
    "talks": (
        "train.tags.en-de",
        {"train.tags.en-de.en": f"<url>x</url>\n{EN}", "train.tags.en-de.de": f"<url>y</url>\n{DE}"},
    ),
    "tabs": ("a.tsv", {"a.tsv": TABBED + "\n"}),
    "tatoeba": ("deu.txt", {"deu.txt": TABBED.replace("\n", "\tCC-BY 2.0\n")}),
    "header": ("a.tsv", {"a.tsv": "My corpus\nDE\tid\tEN\n" + "".join(f"{de}\t1\t{en}\n" for en, de in PAIRS)}),
    "csv": (
        "a.csv",
        {"a.csv": 'English;German\n"""Hi,"" said Tom & Ann.";„Hallo“, sagten Tom & Ann.\n;\nNA;null\n007;#7'},
    ),
    "json": ("a.jsonl", {"a.jsonl": json_lines(lambda en, de: {"target": de, "source": en})}),
    "nested json": ("a.jsonl.gz", {"a.jsonl.gz": json_lines(lambda en, de: {"translation": {"de": de, "en": en}})}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pairs(layout, tmp_path):
    source, files = LAYOUTS[layout]
    write(tmp_path, files)
    assert pairs_of(tmp_path / source, **LANGUAGES) == PAIRS


def test_data_sets_with_a_translation_column(tmp_path):
    data = Dataset.from_list([{"translation": {"de": de, "en": en}} for en, de in PAIRS])
    DatasetDict(train=data, test=data.select([1])).save_to_disk(tmp_path / "saved")
    data.to_parquet(tmp_path / "a.parquet")
    assert pairs_of(tmp_path / "saved", **LANGUAGES) == pairs_of(tmp_path / "a.parquet", **LANGUAGES) == PAIRS
    assert pairs_of(tmp_path / "saved", "test", source_lang="de", target_lang="en") == [("null", "NA")]


def test_columns_by_number(tmp_path):
    write(tmp_path, {"a.tsv": "1\tHaus\thouse\n2\tHund\tdog\n"})
    assert pairs_of(tmp_path / "a.tsv", text_column="3", label_column="2") == [("house", "Haus"), ("dog", "Hund")]


def test_a_folder_supplies_its_splits(tmp_path):
    write(tmp_path, {f"{name}.{side}": "a" for name in ("train", "val", "test", "tst2013") for side in ("en", "de")})
    found = find_parallel_splits(str(tmp_path), "train", ReadOptions(**LANGUAGES))
    assert {role: [path.name for path in split.paths] for role, split in found.items()} == {
        "train": ["train"],
        "validation": ["val"],
        "test": ["test"],
    }


@pytest.mark.parametrize(
    ("source", "files", "options", "message"),
    [
        ("a", {"a.en": "x\ny\nz\n", "a.de": "x\ny\n"}, LANGUAGES, r"a\.en has 3 lines and .*a\.de has 2"),
        ("a", {"a.en": EN, "a.de": DE}, {}, "files for de, en, but no direction is given"),
        ("a", {"a.en": EN, "a.fr": DE}, LANGUAGES, "not for both en and de"),
        ("a", {"a.en": EN, "a.de": DE}, {"source_lang": "en"}, "Give both"),
        ("a", {"a.en": EN, "a.en.gz": EN, "a.de": DE}, LANGUAGES, "either of a.en and a.en.gz"),
        ("a", {"a.en.xml": xml(EN), "a.de.xml": xml(DE, 2)}, LANGUAGES, "xml:4: segment 1 faces segment 2"),
        ("a", {"a.en.xml": xml(EN).replace("</seg>", "", 1), "a.de.xml": xml(DE)}, LANGUAGES, "xml:4: .* not closed"),
        ("a.tsv", {"a.tsv": "a\tb\nc\n"}, {}, "a.tsv:2: expected a source and a target"),
        ("a.tsv", {"a.tsv": "a\tb\tc\n"}, {}, "a.tsv:1: expected a source and a target"),
        ("a.tsv", {"a.tsv": "en\tde\na\tb\n"}, {}, "a.tsv:1: .*--source_lang"),
        ("a.jsonl", {"a.jsonl": '{"en": "a", "de": "b"}\n{"en": "a"}'}, LANGUAGES, "a.jsonl:2: no column named de"),
        ("a.jsonl", {"a.jsonl": '{"en": "a", "de": ["b"]}'}, LANGUAGES, "a.jsonl:1: expected one text"),
        ("a", {"a.en": "\n", "a.de": "x"}, LANGUAGES, "there are no pairs"),
    ],
)
def test_faults_are_named(source, files, options, message, tmp_path):
    write(tmp_path, files)
    with pytest.raises(InputError, match=message):
        load_pairs(tmp_path / source, **options)


def test_only_a_line_feed_ends_a_line(tmp_path):
    write(tmp_path, {"a.en": "a\u2028b\rc\r\nd\n", "a.de": "x\ny\n"})
    assert pairs_of(tmp_path / "a", **LANGUAGES) == [("a\u2028b\rc", "x"), ("d", "y")]


@pytest.mark.parametrize("name", ["a.txt", "a.en.xml", "a.jsonl", "a.tsv"])
def test_sources_to_translate(name, tmp_path):
    nested = json_lines(lambda en, _: {"translation": {"en": en}})
    write(tmp_path, {"a.txt": EN, "a.en.xml": xml(EN), "a.jsonl": nested, "a.tsv": "en\tde\n" + TABBED})
    assert list(read_sources(tmp_path / name, ReadOptions(**LANGUAGES))) == [EN.splitlines()]


@given(st.sampled_from(["a.tsv", "a.csv", "a.jsonl", "a.en", "a.en.xml"]), st.text('<>/seg id="1\t\n,{}:end&'))
def test_any_text_gives_pairs_or_a_clear_error(tmp_path_factory, name, text):
    folder = tmp_path_factory.mktemp("any")
    write(folder, {name: text, name.replace(".en", ".de"): text})
    try:
        assert load_pairs(folder / name, **LANGUAGES).column_names == ["en", "de", "place"]
    except InputError as error:
        assert str(folder) in str(error)
