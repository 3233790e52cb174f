import random

import numpy as np

from .base import Problem
from .instance import Instance


class Sorting(Problem):
    name = "sort"
    is_solvable = True
    is_verifiable = True

    def is_solution(self, instance: Instance, indices: np.ndarray) -> bool:
        values = instance.points[indices, 0]
        return bool((values[:-1] <= values[1:]).all())

    def solve(self, instance: Instance, quickly: bool = False) -> np.ndarray:
        return instance.points[:, 0].argsort(kind="stable")

    def vary(self, points: np.ndarray, rng: random.Random) -> np.ndarray:
        """A power keeps the order, and crowds the numbers as real ones are crowded."""
        if rng.random() >= 0.5 or not (span := (shifted := points - points.min()).max()):
            return points
        return (shifted / span) ** 8 ** rng.uniform(-1, 1)
