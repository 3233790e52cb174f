from collections import Counter, defaultdict
from collections.abc import Sequence

import evaluate
import numpy as np
from datasets import Features, List, Value


class LabelScores(evaluate.Metric):
    """Accuracy and F1 over sets of labels. A single label is a set of one."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="The share of exactly right sets, and F1 averaged over labels and over their occurrences.",
            citation="",
            inputs_description="A list of label names for each example.",
            features=Features(predictions=List(Value("string")), references=List(Value("string"))),
        )

    def _compute(self, predictions: Sequence[list[str]], references: Sequence[list[str]]) -> dict[str, float]:
        pairs = [(set(found), set(true)) for found, true in zip(predictions, references, strict=True)]
        right = Counter(name for found, true in pairs for name in found & true)
        either = Counter(name for found, true in pairs for name in (*found, *true))
        return {
            "accuracy": sum(found == true for found, true in pairs) / len(pairs),
            "macro_f1": float(np.mean([2 * right[name] / count for name, count in sorted(either.items())] or [1])),
            "micro_f1": 2 * right.total() / either.total() if either else 1.0,
        }


class RankingScores(evaluate.Metric):
    """Mean average precision and mean reciprocal rank, over the groups that have a relevant candidate."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="MAP and MRR. Ties rank the relevant candidates last, so the file's order is no help.",
            citation="",
            inputs_description="For each candidate a score, whether it is relevant, and its group.",
            features=Features(predictions=Value("float64"), references=Value("bool"), groups=Value("string")),
        )

    def _compute(
        self, predictions: Sequence[float], references: Sequence[bool], groups: Sequence[str]
    ) -> dict[str, float]:
        candidates = defaultdict(list)
        for score, is_relevant, group in zip(predictions, references, groups, strict=True):
            candidates[group].append((-score, is_relevant))
        ranks = [np.flatnonzero([is_relevant for _, is_relevant in sorted(own)]) + 1 for own in candidates.values()]
        if not (ranks := [own for own in ranks if len(own)]):
            return {}
        return {
            "map": float(np.mean([(np.arange(1, len(own) + 1) / own).mean() for own in ranks])),
            "mrr": float(np.mean([1 / own[0] for own in ranks])),
        }
