import json
import sys
import unicodedata

import pytest

from hf_seq import InputError, load_pairs, load_slots, load_texts
from hf_seq.data import limits
from hf_seq.data.options import ReadOptions
from hf_seq.data.parallel_inputs import read_sources

LIGATURE = "\ufdfa"  # 18 characters in NFKC.


@pytest.mark.parametrize(
    "read", [load_slots, load_texts, load_pairs, lambda path: list(read_sources(path, ReadOptions()))]
)
def test_every_reader_limits_the_normalized_length(tmp_path, read):
    path = tmp_path / "data.jsonl"
    row = {"slots": [], "label": "a", "target": "b"}
    path.write_text(json.dumps(row | {"text": LIGATURE * 11_111}))
    assert len(read(path)) == 1
    path.write_text(json.dumps(row | {"text": LIGATURE * 11_112}))
    with pytest.raises(InputError, match=r"data\.jsonl:1: .*200,000 characters after NFKC"):
        read(path)


def test_no_character_expands_more_than_assumed():
    characters = filter(unicodedata.decomposition, map(chr, range(sys.maxunicode + 1)))
    assert max(len(unicodedata.normalize("NFKC", character)) for character in characters) == limits.MAX_NFKC_EXPANSION


def test_chunks_are_bounded_by_normalized_length(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CHUNK_CHARACTERS", 20)
    items = [LIGATURE, "ab", ("c", LIGATURE), {"text": "d", "text_pair": "e"}, LIGATURE * 2]
    assert list(limits.split_by_length(items)) == [items[:2], [items[2]], [items[3]], [items[4]]]
