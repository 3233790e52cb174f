"""Data that goes through the disk."""

import json
import random
import tracemalloc

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import ClassExamples, InputError, PairExamples, build_classifier, build_translator, load_pairs, load_texts
from hf_seq.data import spool, tables, text_files

WORDS = [a + b + "ing" for a in "abcdefghij" for b in "klmnopqrst"]


def write(folder, layout, count):
    rng = random.Random(0)
    rows = [(" ".join(rng.choices(WORDS, k=100)), "ab"[at % 2]) for at in range(count)]
    path = folder / f"{count}.{layout}"
    if layout == "parquet":
        pyarrow.parquet.write_table(pyarrow.table(list(zip(*rows, strict=True)), ["text", "label"]), path)
    else:
        form = {"jsonl": '{{"text": "{}", "label": "{}"}}\n', "csv": "{},{}\n", "en": "{}\n"}[layout]
        path.write_text("text,label\n" * (layout == "csv") + "".join(form.format(*row) for row in rows))
    if layout == "en":
        path.with_suffix(".de").write_text(path.read_text())
    return path


def prepare(path):
    if path.suffix == ".en":
        data = load_pairs(path, source_lang="en", target_lang="de")
        return PairExamples(data, build_translator(data.select(range(50)), hidden_size=8)[1])
    data = load_texts(path)
    model, tokenizer = build_classifier(data.select(range(50)), hidden_size=8)
    build_classifier(data, hidden_size=8)  # Over all rows, the words would have other numbers in each file.
    return ClassExamples(data, tokenizer, model.config)


@pytest.mark.parametrize("layout", ["jsonl", "csv", "parquet", "en"])
def test_examples_on_disk_are_the_same_and_take_no_memory(layout, tmp_path, monkeypatch):
    small, large = (write(tmp_path, layout, count) for count in (2000, 5000))
    in_memory = prepare(small)
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 1000)
    peaks = []
    for path in (small, large):
        before = pyarrow.total_allocated_bytes()
        tracemalloc.start()
        examples = prepare(path)
        peaks.append(tracemalloc.get_traced_memory()[1] + pyarrow.total_allocated_bytes() - before)
        tracemalloc.stop()
        assert [examples[at] for at in (0, 999, 1000, 1999)] == [in_memory[at] for at in (0, 999, 1000, 1999)]
    assert peaks[1] - peaks[0] < 3000 * 200  # An example's text alone has 600 bytes.


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    path = write(tmp_path, "csv", 10)
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", path / "cache")
    with pytest.raises(InputError, match="HF_DATASETS_CACHE"):
        load_texts(path)


@given(
    rows=st.lists(st.dictionaries(st.text(), st.text() | st.lists(st.integers())), max_size=6),
    indent=st.sampled_from([None, 1]),
    chunk=st.integers(1, 40),
)
def test_json_reads_the_same_wherever_the_chunks_fall(tmp_path, monkeypatch, rows, indent, chunk):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", chunk)
    texts = [json.dumps(row, indent=indent, ensure_ascii=False) + "\n" for row in rows]
    (path := tmp_path / "rows.json").write_text("".join(texts), "utf-8")
    lines = [1 + "".join(texts[:at]).count("\n") for at in range(len(rows))]
    assert list(tables.read_table(path, "utf-8", [])) == [(f"{path}:{a}", b) for a, b in zip(lines, rows, strict=True)]
