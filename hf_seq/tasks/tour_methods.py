"""What the network adds: its tours, plain and polished, beside the same local search from a greedy start."""

import time
from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

from datasets import Dataset

from hf_seq.pipelines.pointing import PointingPipeline
from hf_seq.problems import Instance
from hf_seq.problems.distances import distance_matrix, tour_length
from hf_seq.problems.local_search import greedy_tour, polish
from hf_seq.problems.tsp import compute_gap, default_kicks
from hf_seq.threads import map_in_threads

from .pointing_scores import by_size, solved_instances

MAX_INSTANCES, MAX_CITIES = 1000, 100_000  # In each column of a card, which states its count.
NETWORK_METHODS: dict[str, dict[str, Any]] = {
    "Network alone, greedy": {"polish": False, "num_beams": 1},
    "Network alone, best of 64 rollouts": {"polish": False},
    "Network, then 2-opt and Or-opt": {"kicks": 0},
    "Network, then 2-opt and Or-opt with kicks (the default)": {},
}
Outcome = tuple[list[float], float]  # Each instance's length, and the mean seconds.


def compare_on(pipeline: PointingPipeline, dataset: Dataset) -> dict[str, Any]:
    """For each size, or for all together: how many instances, and each method's mean gap and seconds."""
    instances = solved_instances(pipeline.problem, dataset)
    groups = {f"n = {size}": places for size, places in by_size(instances).items()}
    columns = {}
    for title, places in (groups or {"All sizes": list(range(len(instances)))}).items():
        chosen = [instances[place] for place in places[:MAX_INSTANCES]]
        chosen = chosen[: bisect(list(accumulate(len(own.points) for own in chosen)), MAX_CITIES)]
        best = [tour_length(own, own.labels) for own in chosen]  # type: ignore[arg-type]
        rows = {
            method: (fmean(map(compute_gap, lengths, best)), seconds)
            for method, (lengths, seconds) in compare_methods(pipeline, chosen).items()
        }
        columns[title] = {"instances": len(chosen), "length": fmean(best), "rows": rows}
    return columns


def compare_methods(pipeline: PointingPipeline, instances: Sequence[Instance]) -> dict[str, Outcome]:
    def timed(solve: Callable[[], list[float]]) -> Outcome:
        start = time.perf_counter()
        return solve(), (time.perf_counter() - start) / len(instances)

    def from_greedy(effort: float) -> list[float]:
        def length(own: Instance) -> float:
            distances, kicks = distance_matrix(own), round(effort * default_kicks(len(own.points)))
            return tour_length(own, polish(distances, greedy_tour(distances)[None], kicks))

        return list(map_in_threads(length, instances))

    # The kernels compile or load on their first call.
    warm = distance_matrix(instances[0])
    polish(warm, greedy_tour(warm)[None], 1)
    (_, bare), (_, kicked) = timed(lambda: from_greedy(0)), timed(lambda: from_greedy(1))
    outcomes = {}
    for method, options in NETWORK_METHODS.items():
        outcomes[method] = timed(lambda: [answer["length"] for answer in pipeline(instances, **options)])  # noqa: B023
        if options.get("polish", True):
            effort = max(outcomes[method][1] - bare, 0) / max(kicked - bare, bare / 10)
            title = f"Greedy start, kicked for as long as {'the default' if not options else 'the row above'} takes"
            outcomes[title] = timed(lambda: from_greedy(effort))  # noqa: B023
    return outcomes
