from typing import Any

import numpy as np
from datasets import Dataset

from hf_seq.data.class_tables import as_number, label_names
from hf_seq.data.spellings import spelled_as
from hf_seq.metrics import LabelScores, RankingScores
from hf_seq.pipelines.classifying import LogitsPipeline, probabilities

from .base import Scores
from .classifier_setup import ratings_of, texts_of

RELEVANT_NAMES = ("1", "true", "yes", "relevant", "correct")


def score_classes(pipeline: Any, dataset: Dataset) -> Scores:
    columns = {name: dataset[name][:] for name in ("label", "group") if name in dataset.column_names}
    logits_pipeline = LogitsPipeline(pipeline.model, pipeline.tokenizer, device=pipeline.device)
    predictions, logits = zip(*logits_pipeline(texts_of(dataset)), strict=True)
    config = pipeline.model.config
    scores = score_answers(list(predictions), np.stack(logits), columns, config.label_names, config.problem_type)
    null_count = sum(None in prediction.values() for prediction in predictions)
    return scores | ({"null_predictions": null_count} if null_count else {})


def score_answers(
    answers: list[dict[str, Any]], logits: np.ndarray, columns: dict[str, Any], names: list[str], problem_type: str
) -> Scores:
    """A null prediction has no label and ranks last. It has no numeric error, so `mse` and `pearson` omit it."""
    true = columns["label"]
    if problem_type == "regression":
        return _score_values([answer["value"] for answer in answers], list(map(as_number, true)))

    predicted = list(map(_get_labels, answers))
    spelled = spelled_as(names)
    expected = [list(map(spelled, label_names(own))) for own in true]
    scores = LabelScores(keep_in_memory=True).compute(predictions=predicted, references=expected)
    headline = ["accuracy"]
    if problem_type == "multi_label_classification":
        headline = ["micro_f1"]
    else:
        del scores["micro_f1"]
        if ratings_of(names) and all(as_number(own) is not None for [own] in expected):
            ratings = [as_number(labels[0]) if labels else None for labels in predicted]
            rating_scores = _score_values(ratings, [as_number(label) for [label] in expected])
            if "mse" in rating_scores:
                scores["mse"] = rating_scores["mse"]
        relevant = next((name for name in names if name.lower() in RELEVANT_NAMES), None)
        if "group" in columns and relevant and len(names) == 2:
            relevance = probabilities(logits, problem_type)[:, names.index(relevant)]
            ranking = RankingScores(keep_in_memory=True).compute(
                predictions=np.where(list(map(bool, predicted)), relevance, -np.inf),
                references=[own == relevant for [own] in expected],
                groups=columns["group"],
            )
            scores, headline = scores | ranking, list(ranking) or headline
    scores["mean_score"] = float(np.mean([scores[name] for name in headline]))
    unknown = sorted({name for own in expected for name in own} - set(names))
    return scores | ({"unknown_labels": ", ".join(unknown)} if unknown else {})


def _get_labels(prediction: dict[str, Any]) -> list[str]:
    entries = prediction.get("labels", [prediction]) or []
    return [entry["label"] for entry in entries if entry["label"] is not None]


def _score_values(predictions: list[float | None], references: list[float | None]) -> Scores:
    has_value = np.array([value is not None for value in predictions])
    if not has_value.any():
        return {"mean_score": 0.0}
    actual = np.array(predictions, dtype=float)[has_value]
    expected = np.array(references, dtype=float)[has_value]
    mse = float(np.mean((actual - expected) ** 2))
    variance = float(expected.var())
    pearson = float(np.corrcoef(actual, expected)[0, 1]) if variance and actual.var() else 0.0
    return {"mse": mse, "pearson": pearson, "mean_score": 1 - mse / (variance or 1)}
