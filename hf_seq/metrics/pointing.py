from collections.abc import Sequence

import evaluate
import numpy as np
from datasets import Features, List, Value

from hf_seq.errors import InputError, located
from hf_seq.problems import Instance, Problem, find_problem
from hf_seq.problems.base import ITEM_STRUCTURES
from hf_seq.problems.instance import as_labels, as_points


class PointingScores(evaluate.Metric):
    """The paper's scores. Name the problem, as in `PointingScores("hull")`, or your own items' structure."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Accuracy, and a hull's area coverage, a triangulation's coverage, or a tour's length and gap.",
            citation="",
            inputs_description="Flat lists of indices from 0, where negative ones are padding, and the points. "
            "`metric` is the distance metric of all instances, or a list with that of each.",
            # An integer feature would silently truncate a fractional index.
            features=Features(
                predictions=List(Value("float64")),
                references=List(Value("float64")),
                points=List(List(Value("float64"))),
            ),
        )

    def _compute(
        self,
        predictions: Sequence[Sequence[float]],
        references: Sequence[Sequence[float]],
        points: Sequence[Sequence[Sequence[float]]],
        metric: str | Sequence[str] = "EUCLIDEAN",
    ) -> dict[str, float | str]:
        name = self.config_name
        problem = Problem(name, None) if name in ITEM_STRUCTURES else find_problem(name)
        if problem.name == name == Problem.name:
            raise InputError(f"For your own items, name the structure: {', '.join(ITEM_STRUCTURES)}.")
        if not predictions:
            raise InputError("predictions must contain at least one prediction, got 0.")
        metrics = [metric] * len(predictions) if isinstance(metric, str) else list(metric)
        if len(metrics) != len(predictions):
            raise InputError(f"metric must be a string or a list of {len(predictions)}, got a list of {len(metrics)}.")
        measures = []
        for index, prediction in enumerate(predictions):
            with located(f"Reference {index + 1}"):
                labels = _remove_padding(references[index])
                instance = problem.check(Instance(as_points(points[index]), labels, metrics[index].upper()))
            with located(f"Prediction {index + 1}"):
                measures.append(problem.judge(instance, _remove_padding(prediction)))
        return problem.summarise(measures)


def _remove_padding(values: Sequence[float]) -> np.ndarray:
    indices = as_labels(values)
    return indices[indices >= 0]
