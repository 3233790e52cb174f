"""Scoring the `pointing` pipeline's own answers: by default those of the network alone, decoded greedily."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from datasets import Dataset

from hf_seq.data.point_sets import to_instances, with_labels
from hf_seq.pipelines.pointing import PointingOptions, PointingPipeline
from hf_seq.problems import Instance, Problem

from .base import Scores

MAX_LISTED_SIZES = 8


@lru_cache(maxsize=2)
def solved_instances(problem: Problem, dataset: Dataset) -> list[Instance]:
    """Kept, since a run validates many times."""
    return with_labels(problem, to_instances(dataset))


def by_size(instances: Sequence[Instance]) -> dict[int, list[int]]:
    """The places of the instances of each size, if there are few enough sizes to list."""
    sizes = np.array([len(own.points) for own in instances])
    distinct = np.unique(sizes).tolist()
    return {size: np.flatnonzero(sizes == size).tolist() for size in distinct if len(distinct) <= MAX_LISTED_SIZES}


def score_pointing(pipeline: PointingPipeline, dataset: Dataset) -> Scores:
    """The scores over all instances, and under names such as `accuracy@50` those for each size."""
    problem = pipeline.problem
    options: dict[str, Any] = dict(pipeline.options)
    if options.get("polish") is None:
        options["polish"] = options.get("kicks") is not None and problem.name == "tsp"
    if not options["polish"] and not PointingOptions(**options).search():
        options["num_beams"] = 1
    # Predict first, so that invalid options are rejected before a long search for missing labels.
    answers = pipeline(to_instances(dataset), **options)
    instances = solved_instances(problem, dataset)
    measures = [problem.judge(own, answer["indices"]) for own, answer in zip(instances, answers, strict=True)]
    if options["polish"] and problem.is_verifiable:
        for measure, answer in zip(measures, answers, strict=True):
            measure["repaired"] = float(answer["repaired"])
    scores: Scores = problem.summarise(measures)
    for size, places in by_size(instances).items():
        scores |= {
            f"{name}@{size}": value for name, value in problem.summarise([measures[at] for at in places]).items()
        }
    return scores | {"decoding": _describe_decoding(problem, pipeline.resolve(**options))}


def _describe_decoding(problem: Problem, options: PointingOptions) -> str:
    rollout_count = options.count_rollouts()
    search = "greedy" if rollout_count == 1 and not options.num_samples else f"best of {rollout_count} rollouts"
    if not options.polish:
        return f"{search}, the network alone"
    if problem.is_verifiable:
        return f"{search}, verified and repaired by a classical algorithm"
    return f"{search}, polished by local search"
