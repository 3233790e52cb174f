from collections.abc import Iterable, Sequence

import evaluate
from datasets import Features, List, Value

NULL_PREDICTION = "\0"  # Equals no label.


class ExactMatch(evaluate.Metric):
    """The share of predictions that equal their reference."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Accuracy over whole items, such as an intent or an utterance's tags.",
            citation="",
            inputs_description="Strings, or lists of strings.",
            features=[
                Features({"predictions": kind, "references": kind}) for kind in (Value("string"), List(Value("string")))
            ],
        )

    def add(self, *, prediction: object = None, reference: object = None) -> None:
        """Add one prediction."""
        self.add_batch(predictions=[prediction], references=[reference])

    def add_batch(self, *, predictions: Iterable[object] = (), references: Iterable[object] = ()) -> None:
        """Add predictions. None, which a pipeline returns for a blank text, counts as an error."""
        # `evaluate` infers the type from the first prediction, and rejects None there.
        predictions = [NULL_PREDICTION if prediction is None else prediction for prediction in predictions]
        super().add_batch(predictions=predictions, references=references)

    def _compute(self, predictions: Sequence[object], references: Sequence[object]) -> dict[str, float]:
        matches = sum(guess == truth for guess, truth in zip(predictions, references, strict=True))
        return {"accuracy": matches / max(len(references), 1)}
