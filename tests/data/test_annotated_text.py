import json

from hypothesis import given
from hypothesis import strategies as st

from hf_seq import load_slots
from hf_seq.data.annotated_text import annotate_text, iterate_slot_rows

VALUES = st.text("aA2,飞İ ", min_size=1, max_size=4).map(str.strip).filter(bool)
GAPS = st.text("aA2,飞İ \t\n\u200f", max_size=3)


@given(parts=st.lists(st.tuples(GAPS, VALUES), min_size=1, max_size=4), ending=GAPS)
def test_text_and_offsets_survive_loading(tmp_path, parts, ending):
    text = ""
    spans = []
    for gap, value in parts:
        text += gap + value
        spans.append(("a", len(text) - len(value), len(text)))
    text += ending
    row = {"text": text, "slots": [[start, end, slot] for slot, start, end in spans]}
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    [columns] = iterate_slot_rows(load_slots(tmp_path / "a.jsonl"))
    assert annotate_text(*columns) == (text, spans)


def test_words_that_do_not_match_their_text_are_reported(tmp_path, caplog):
    (tmp_path / "a.conll").write_text("# text = voy al Prado\nvoy O\na O\nun O\nPrado B-a\n")
    assert load_slots(tmp_path / "a.conll").column_names == ["words", "tags"]
    assert "a.conll:1: the words do not match the text" in caplog.text
