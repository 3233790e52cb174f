"""Scoring the `slot-filling` pipeline's predictions on the texts as written, so that the metrics are what users get."""

from itertools import starmap
from statistics import fmean

from datasets import Dataset

from hf_seq.data.annotated_text import annotate_text, iterate_slot_rows
from hf_seq.data.spellings import spelled_as
from hf_seq.metrics.span_f1 import score_spans
from hf_seq.pipelines.batched import BatchedPipeline

from .base import Scores


def score_slots(pipeline: BatchedPipeline, dataset: Dataset) -> Scores:
    config = pipeline.model.config
    annotations = list(starmap(annotate_text, iterate_slot_rows(dataset)))
    predictions = pipeline([annotation.text for annotation in annotations])

    slot_names = [tag[2:] for tag in config.tags if tag[:2] in ("B-", "I-")]
    respell_slot = spelled_as(slot_names)
    expected_spans = [[(respell_slot(slot), start, end) for slot, start, end in spans] for _, spans in annotations]
    predicted_spans = [
        [(slot["slot"], slot["start"], slot["end"]) for slot in prediction["slots"]] for prediction in predictions
    ]
    span_scores = score_spans(predicted_spans, expected_spans)
    scores = {f"slot_{name}": span_scores[name] for name in ("f1", "precision", "recall")}
    unknown_labels = {slot for spans in expected_spans for slot, _, _ in spans} - {*slot_names}
    is_correct = [predicted == expected for predicted, expected in zip(predicted_spans, expected_spans, strict=True)]

    if "intent" in dataset.column_names and config.intents:
        intents = list(map(spelled_as(config.intents), dataset["intent"][:]))
        is_intent_correct = [
            prediction["intent"] == intent for prediction, intent in zip(predictions, intents, strict=True)
        ]
        scores["intent_accuracy"] = fmean(is_intent_correct)
        is_correct = list(map(all, zip(is_correct, is_intent_correct, strict=True)))
        unknown_labels |= {*intents} - {*config.intents}
    scores["sentence_accuracy"] = fmean(is_correct)

    headline = [score for name, score in scores.items() if name.endswith(("f1", "accuracy"))]
    result: Scores = {**scores, "mean_score": sum(headline) / len(headline), "span_convention": "conlleval"}
    if unknown_labels:
        result["unknown_labels"] = ", ".join(sorted(unknown_labels))
    return result
