"""For each layout with a parser of our own: what is written reads back, and any text gives examples or InputError."""

import gzip
import html
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import InputError, load_pairs, load_points, load_slots, load_texts
from hf_seq.data import text_files
from hf_seq.data.json_values import json_values
from hf_seq.data.vectors import _file_vectors

WORDS = st.lists(
    st.sampled_from(["NA", "null", "007", '"', "#", "a:b", "é飞", "&", "<b>", "x,y"]), min_size=2, max_size=4
)
TEXTS = WORDS.map(" ".join)
NUMBERS = st.integers(-9999, 9999).map(lambda number: number / 4)


def rows_of(**columns):
    return st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=4)


def tagged(words):
    tags = st.lists(st.sampled_from(["O", "B-to-city"]), min_size=len(words), max_size=len(words))
    return st.fixed_dictionaries({"words": st.just(words), "tags": tags, "intent": st.sampled_from(["book", "NA"])})


def each(form, name="a.txt"):
    """Writes a line for each row."""
    return lambda rows: {name: "".join(form(**row) + "\n" for row in rows)}


def columns(**forms):
    return lambda rows: {name: text for own, form in forms.items() for name, text in each(form, own)(rows).items()}


def column(key):
    return lambda **row: " ".join(row[key]) if isinstance(row[key], list) else row[key]


def segment(key):
    return lambda **row: f"<seg> {html.escape(row[key])}\n</seg><!-- <seg> -->"


def joined(mark, separator, words, tags):
    return separator.join(map(mark.join, zip(words, tags, strict=True)))


def numbered(points):
    return "\n".join(f"{at} {x} {y}" for at, (x, y) in enumerate(points, start=1))


def slots(path):
    return load_slots(path).to_list()


def texts(path):
    return load_texts(path).to_list()


def pairs(path):
    return load_pairs(path, source_lang="en", target_lang="de").remove_columns("place").to_list()


def points(path):
    return load_points(path, "tsp").select_columns("points").to_list()


def vectors(path):
    return [{"word": word, "values": own.tolist()} for word, own in _file_vectors(path, set(), 99, False).items()]


SLOTS = slots, st.lists(WORDS.flatmap(tagged), min_size=1, max_size=4)
CLASSES = texts, rows_of(text=TEXTS, label=st.sampled_from(["1", "007"]))
PAIRS = pairs, rows_of(en=TEXTS, de=TEXTS.map("{} !".format))
POINTS = st.lists(st.lists(NUMBERS, min_size=2, max_size=2), min_size=3, max_size=5)
ONE_INSTANCE = points, POINTS.map(lambda own: [{"points": own}])
VECTORS = st.dictionaries(st.sampled_from(["NA", "007", '"', "#"]), st.lists(NUMBERS, min_size=2, max_size=2))
TSPLIB = "TYPE : TSP\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n{}\nEOF"
LAYOUTS = {
    "conll": (*SLOTS, each(lambda intent, **row: f"# intent: {intent}\n" + joined(" ", "\n", **row) + "\n")),
    "tabbed": (*SLOTS, each(lambda words, tags, intent: f"{' '.join(words)}\t{'  '.join(tags)}\t{intent}")),
    "inline": (*SLOTS, each(lambda intent, **row: f"{joined(':', ' ', **row)} <=> {intent}")),
    "seq.in": (*SLOTS, columns(**{"seq.out": column("tags"), "seq.in": column("words"), "label": column("intent")})),
    "label text": (*CLASSES, each("{label} {text}".format)),
    "label tab text": (*CLASSES, each("{label}\t{text}".format)),
    "fasttext": (*CLASSES, each("__label__{label} {text}".format)),
    "tang": (*CLASSES, each("u\t\tp\t\t{label}\t\t{text}".format, "a.ss")),
    "parallel": (*PAIRS, columns(**{"a.en": column("en"), "a.de": column("de")})),
    "iwslt": (*PAIRS, columns(**{"a.en.xml": segment("en"), "a.de.xml": segment("de")})),
    "tabbed pairs": (*PAIRS, each("{en}\t{de}".format)),
    "paper": (points, rows_of(points=POINTS), each(lambda points: " ".join(f"{x} {y}" for x, y in points))),
    "bare": (*ONE_INSTANCE, each(lambda points: "\n".join(f"{x};{y}".replace(".", ",") for x, y in points))),
    "tsplib": (*ONE_INSTANCE, each(lambda points: TSPLIB.format(numbered(points)), "a.tsp")),
    "vectors": (
        vectors,
        VECTORS.map(lambda own: [{"word": word, "values": values} for word, values in own.items()]),
        each("{word} {values[0]} {values[1]}".format),
    ),
}
SAVES = [
    lambda name, text: (name, text.encode()),
    lambda name, text: (name, text.removesuffix("\n").replace("\n", "\r\n").encode("utf-8-sig")),
    lambda name, text: (f"{name}.gz", gzip.compress(f"{text}\n".encode())),
]
DAMAGE = st.tuples(st.integers(0, 60), st.integers(0, 20), st.text('\t\n\r "#,:;<>/.-01eO\xa0', max_size=5) | st.text())


def read_back(read, files, save):
    with tempfile.TemporaryDirectory() as folder:
        saved = dict(map(save, files, files.values()))
        for name, content in saved.items():
            Path(folder, name).write_bytes(content)
        return read(Path(folder, next(iter(saved))))


@pytest.mark.parametrize("layout", LAYOUTS)
@given(data=st.data(), save=st.sampled_from(SAVES))
def test_what_is_written_reads_back(layout, data, save):
    read, examples, write = LAYOUTS[layout]
    rows = data.draw(examples)
    assert read_back(read, write(rows), save) == rows


@pytest.mark.parametrize("layout", LAYOUTS)
@given(data=st.data(), edits=st.lists(DAMAGE, min_size=1, max_size=3))
def test_any_damage_gives_examples_or_an_input_error(layout, data, edits):
    read, examples, write = LAYOUTS[layout]
    files = write(data.draw(examples))
    name = data.draw(st.sampled_from(list(files)))
    for at, length, new in edits:
        files[name] = files[name][:at] + new + files[name][at + length :]
    with suppress(InputError):
        read_back(read, files, SAVES[0])


@given(
    rows=st.lists(st.dictionaries(st.text(), st.text() | st.none() | st.floats(-9, 9), max_size=2), min_size=1),
    indent=st.sampled_from([None, 1]),
    chunk=st.integers(1, 20),
)
def test_a_json_list_reads_the_same_wherever_the_chunks_fall(tmp_path, monkeypatch, rows, indent, chunk):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", chunk)
    (path := tmp_path / "a.json").write_text(f"// [a comment\n{json.dumps(rows, indent=indent)}\n# another")
    assert [value for _, value in json_values(path, "utf-8")] == rows
