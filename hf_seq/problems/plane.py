"""What the problems in the plane share."""

import math
import random
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hf_seq.errors import InputError
from hf_seq.models.backends import kernel

from .base import Problem
from .distances import on_plane
from .instance import Instance
from .predicates import is_flat_within_rounding, to_integer_points

FLATNESS = 1e-12  # Points are not collinear if their spread across a line exceeds this fraction of that along it.

checked_kernel = partial(kernel, boundscheck=True)  # Raises `IndexError` for an index out of range.


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


@checked_kernel
def signed_area(points: np.ndarray, ring: np.ndarray) -> float:
    """Positive for a ring that runs counter-clockwise."""
    total, (x, y) = 0.0, points[ring[0]]
    for at in range(2, len(ring)):
        first, second = points[ring[at - 1]], points[ring[at]]
        total += (first[0] - x) * (second[1] - y) - (first[1] - y) * (second[0] - x)
    return total / 2


@checked_kernel
def counter_clockwise(points: np.ndarray, ring: np.ndarray, start: int) -> np.ndarray:
    """`ring`, from its place `start`."""
    way, turned = 1 if signed_area(points, ring) >= 0 else -1, np.empty_like(ring)
    for at in range(len(ring)):
        turned[at] = ring[(start + way * at) % len(ring)]
    return turned


@checked_kernel
def heights(points: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """How far each of `ring` lies towards the upper right."""
    return np.array([points[index, 0] + points[index, 1] for index in ring])


@checked_kernel
def transformed(points: np.ndarray, x_row: tuple[float, float], y_row: tuple[float, float]) -> np.ndarray:
    """By a matrix, about the middle of the unit square, which suits a model that does not scale its input."""
    moved = np.empty((len(points), 2))
    for at in range(len(points)):
        x, y = points[at, 0] - 0.5, points[at, 1] - 0.5
        moved[at, 0], moved[at, 1] = x * x_row[0] + y * y_row[0] + 0.5, x * x_row[1] + y * y_row[1] + 0.5
    return moved


def first_of_equals(points: np.ndarray) -> np.ndarray:
    """For each point, the index of the first at the same place."""
    _, firsts, kinds = np.unique(points[:, 0] + 1j * points[:, 1], return_index=True, return_inverse=True)
    return firsts[kinds]


def argsort_distinct(points: np.ndarray) -> np.ndarray:
    """Return the index of the first occurrence of each distinct point, in the points' lexicographic order."""
    return np.unique(points[:, 0] + 1j * points[:, 1], return_index=True)[1]


def are_collinear(points: np.ndarray) -> bool:
    """Return whether `points` lie on one line, apart from rounding errors in their coordinates."""
    spokes = points - points[0]
    spokes /= abs(spokes).max() or 1
    if abs(cross(spokes, spokes[abs(spokes).sum(1).argmax()])).max() > FLATNESS:
        return False
    coordinates = points[:, np.ptp(points, axis=0).argmax()]
    integer_points = to_integer_points(points)
    start = integer_points[coordinates.argmin()]
    end = integer_points[coordinates.argmax()]
    return all(is_flat_within_rounding(start, end, point) for point in integer_points)


class PlaneProblem(Problem):
    is_solvable = True
    turning_share: ClassVar[float] = 0.25  # Of training instances, turned by any angle and not by right angles.

    def network_input(self, instance: Instance) -> tuple[np.ndarray, np.ndarray]:
        return on_plane(instance), np.arange(len(instance.points))

    def vary(self, points: np.ndarray, rng: random.Random) -> np.ndarray:
        angle = math.tau * (rng.random() if rng.random() < self.turning_share else rng.randrange(4) / 4)
        cos, sin, side = math.cos(angle), math.sin(angle), rng.choice((1, -1))
        return transformed(points, (side * cos, sin), (-side * sin, cos))

    def usual_order(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return counter_clockwise(points, labels, int(labels.argmin()))


class AreaProblem(PlaneProblem):
    """A problem whose answer covers an area, and ignores repeated points."""

    is_verifiable = True

    def check(self, instance: Instance) -> Instance:
        instance = super().check(instance)
        points = on_plane(instance)
        if are_collinear(points):
            raise InputError("the points all lie on one line, so they enclose no area.")
        return instance if instance.labels is None else instance.labelled(self._merge(points, instance.labels))

    def _merge(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.check_labels(first_of_equals(points)[labels], len(points))

    def network_input(self, instance: Instance) -> tuple[np.ndarray, np.ndarray]:
        points = on_plane(instance)
        kept = np.flatnonzero(first_of_equals(points) == np.arange(len(points)))
        return points[kept], kept

    def check_prediction(self, instance: Instance, indices: ArrayLike) -> np.ndarray:
        return first_of_equals(on_plane(instance))[super().check_prediction(instance, indices)]
