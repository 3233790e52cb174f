from collections.abc import Sequence

import evaluate
from datasets import Features, List, Value

from hf_seq.data.tags import Span, find_spans


class SpanF1(evaluate.Metric):
    """Micro-averaged precision, recall and F1 of labelled spans."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="A predicted span is right if its type and both its ends are.",
            citation="",
            inputs_description="Lists of BIO or BIOES tags. `strict=True` ignores spans that open with I-.",
            features=Features({"predictions": List(Value("string")), "references": List(Value("string"))}),
        )

    def _compute(
        self, predictions: Sequence[Sequence[str]], references: Sequence[Sequence[str]], strict: bool = False
    ) -> dict[str, float | str]:
        for index, (guess, truth) in enumerate(zip(predictions, references, strict=True)):
            if len(guess) != len(truth):
                raise ValueError(f"Prediction {index} has {len(guess)} tags, but its reference has {len(truth)}.")
        predicted_spans = [find_spans(tags, strict) for tags in predictions]
        expected_spans = [find_spans(tags, strict) for tags in references]
        return {**score_spans(predicted_spans, expected_spans), "convention": "strict" if strict else "conlleval"}


def score_spans(predictions: Sequence[Sequence[Span]], references: Sequence[Sequence[Span]]) -> dict[str, float]:
    """Return micro-averaged precision, recall and F1, given the spans of each example."""
    match_count = sum(
        len(set(predicted) & set(expected)) for predicted, expected in zip(predictions, references, strict=True)
    )
    predicted_count = sum(map(len, predictions))
    expected_count = sum(map(len, references))
    return {
        "precision": match_count / max(predicted_count, 1),
        "recall": match_count / max(expected_count, 1),
        "f1": 2 * match_count / max(predicted_count + expected_count, 1),
    }
