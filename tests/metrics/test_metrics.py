import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_seq.metrics import ExactMatch, SpanF1
from tests.reference.spans import score_spans


def pairs(prefixes):
    tags = st.sampled_from(["O"] + [f"{prefix}-{slot}" for prefix in prefixes for slot in ("a", "to-city")])
    return st.lists(st.lists(st.tuples(tags, tags), min_size=1, max_size=7), min_size=1, max_size=4)


@given(st.one_of(st.tuples(pairs("BI"), st.booleans()), st.tuples(pairs("BIES"), st.just(False))))
def test_span_scores_match_enumeration(case):
    rows, strict = case
    predictions, references = ([[pair[side] for pair in row] for row in rows] for side in (0, 1))
    scores = SpanF1(keep_in_memory=True).compute(predictions=predictions, references=references, strict=strict)
    for name, expected in score_spans(predictions, references, strict).items():
        assert scores[name] == pytest.approx(expected)


def test_the_convention_is_named_and_matters():
    case = {"references": [["O", "B-x", "I-x"]], "predictions": [["O", "I-x", "I-x"]]}
    assert SpanF1().compute(**case) == {"precision": 1, "recall": 1, "f1": 1, "convention": "conlleval"}
    assert SpanF1().compute(**case, strict=True) == {"precision": 0, "recall": 0, "f1": 0, "convention": "strict"}


def test_batches_add_up_and_unseen_slots_count():
    metric = SpanF1()
    metric.add_batch(references=[["B-city"]], predictions=[["B-city"]])
    metric.add_batch(references=[["B-meal"]], predictions=[["O"]])
    assert metric.compute()["f1"] == pytest.approx(2 / 3)


def test_exact_match_takes_strings_and_lists():
    assert ExactMatch().compute(predictions=["a", "b"], references=["a", "c"]) == {"accuracy": 0.5}
    assert ExactMatch().compute(predictions=[["a", "b"], ["a"]], references=[["a", "c"], ["a"]]) == {"accuracy": 0.5}
