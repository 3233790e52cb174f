import random
from typing import Any

import numpy as np

from hf_seq.models.backends import kernel

from .base import Measures
from .distances import distance_matrix, tour_length
from .instance import Instance
from .local_search import check_distances, greedy_tour, polish
from .plane import PlaneProblem, counter_clockwise, heights

MAX_EXACT_CITIES = 12
MAX_HELD_KARP_CITIES = 16  # Time and memory double with each city.
QUICK_KICKS_PER_CITY = 3
MAX_KICKS_PER_CITY = 100
OTHER_STARTS_SHARE = 0.25
TIE = 1e-9


def default_kicks(num_cities: int) -> int:
    return num_cities * min(num_cities, MAX_KICKS_PER_CITY)


def compute_gap(length: float, reference_length: float) -> float:
    """Return the relative excess of `length`, or `length` itself if a rounded metric makes the reference 0."""
    return length / reference_length - 1 if reference_length else float(length)


class TravellingSalesman(PlaneProblem):
    name = "tsp"
    searches = True

    def solve(self, instance: Instance, quickly: bool = False) -> np.ndarray:
        distances, size = distance_matrix(instance), len(instance.points)
        if size <= MAX_EXACT_CITIES:
            return exact_tour(distances)
        kicks = QUICK_KICKS_PER_CITY * size if quickly else 2 * default_kicks(size)
        # Not the seed that polishing uses, so that a polished tour is not judged by its own twin.
        return polish(distances, greedy_tour(distances)[None], kicks, seed=1)

    def easiest_order(self, points: np.ndarray, labels: np.ndarray, rng: random.Random) -> np.ndarray:
        """Counter-clockwise from the lower left; at times from further in, so that other starts work too."""
        rank = min(int(rng.expovariate(0.2)), len(labels) - 1) if rng.random() < OTHER_STARTS_SHARE else 0
        return counter_clockwise(points, labels, heights(points, labels).argsort()[rank])

    def describe(self, instance: Instance, answer: np.ndarray) -> dict[str, Any]:
        unit = {"unit": "km"} if instance.metric == "GREAT_CIRCLE" else {}
        return {"indices": answer.tolist(), "length": tour_length(instance, answer), **unit}

    def measure(self, instance: Instance, answer: np.ndarray, truth: np.ndarray) -> Measures:
        length, reference = tour_length(instance, answer), tour_length(instance, truth)
        gap = compute_gap(length, reference)
        return {"accuracy": float(gap <= TIE), "length": length, "reference_length": reference, "gap": gap}


def exact_tour(distances: np.ndarray) -> np.ndarray:
    """Return a shortest tour."""
    size = check_distances(distances)
    if size > MAX_HELD_KARP_CITIES:
        raise ValueError(f"An exact tour requires at most {MAX_HELD_KARP_CITIES} cities, got {size}.")
    return _run_held_karp(distances)


@kernel
def _run_held_karp(distances: np.ndarray) -> np.ndarray:
    """Held and Karp's dynamic programme, over paths that start at the last city."""
    home = len(distances) - 1
    lengths, before = np.zeros((1 << home, home)), np.full((1 << home, home), home)
    for visited in range(1, 1 << home):
        for last in range(home):
            if visited >> last & 1:
                rest = visited ^ (1 << last)
                lengths[visited, last] = distances[home, last]
                for other in range(home):
                    if rest >> other & 1:
                        length = lengths[rest, other] + distances[other, last]
                        if before[visited, last] == home or length < lengths[visited, last]:
                            lengths[visited, last], before[visited, last] = length, other
    tour, visited = np.full(home + 1, home), (1 << home) - 1
    for step in range(1, home + 1):
        city = tour[step - 1]
        tour[step] = (lengths[visited] + distances[home, :home]).argmin() if step == 1 else before[visited, city]
        visited ^= (1 << city) * (step > 1)
    return tour
