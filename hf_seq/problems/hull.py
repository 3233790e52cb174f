import random
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from hf_seq.errors import InputError

from .base import Measures
from .distances import on_plane
from .instance import Instance
from .monotone_chain import find_corners, find_hull_boundary, mark_hull_candidates
from .plane import AreaProblem, argsort_distinct, checked_kernel, counter_clockwise, heights, transformed
from .predicates import compute_double_area, to_integer_points

MIN_SIMPLE_SHARE = 0.99
SQUEEZING_SHARE = 0.5
MAX_SQUEEZE = 30


class ConvexHull(AreaProblem):
    name = "hull"

    def check(self, instance: Instance) -> Instance:
        instance = super().check(instance)
        labels = instance.labels
        if labels is not None and not self._is_simple_polygon(instance, labels):
            raise InputError("the labels are no hull: their polygon crosses itself, or has no area.")
        return instance

    def _is_simple_polygon(self, instance: Instance, ring: np.ndarray) -> bool:
        polygon = on_plane(instance)[ring]
        spokes = polygon - polygon[0]
        if is_simple(np.ldexp(spokes, -np.frexp(abs(spokes).max(0))[1])):
            return compute_double_area(to_integer_points(polygon)) != 0
        # `is_simple` rounds, and so can reject a correct hull whose sides nearly touch.
        return self.is_solution(instance, ring)

    def solve(self, instance: Instance, quickly: bool = False) -> np.ndarray:
        points = on_plane(instance)
        order = argsort_distinct(points)
        is_candidate = np.zeros(len(order), bool)
        mark_hull_candidates(points[order], is_candidate)
        candidates = order[is_candidate]
        integer_points = to_integer_points(points[candidates])
        boundary = find_hull_boundary(integer_points)
        corners = find_corners([integer_points[index] for index in boundary])
        return candidates[boundary][corners]

    def is_solution(self, instance: Instance, indices: np.ndarray) -> bool:
        return _are_same_polygon(on_plane(instance), indices, self.solve(instance))

    def usual_order(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the ring counter-clockwise from its lowest index. The orientation is exact even for a sliver."""
        if compute_double_area(to_integer_points(points[labels])) < 0:
            labels = labels[::-1]
        start = labels.argmin()
        return np.concatenate([labels[start:], labels[:start]])

    def vary(self, points: np.ndarray, rng: random.Random) -> np.ndarray:
        """Squeezing keeps the hull, and makes the fine angles that otherwise only many points do."""
        if rng.random() < SQUEEZING_SHARE:
            points = transformed(super().vary(points, rng), (1.0, 0.0), (0.0, MAX_SQUEEZE ** -rng.random()))
        return super().vary(points, rng)

    def easiest_order(self, points: np.ndarray, labels: np.ndarray, rng: random.Random) -> np.ndarray:
        return counter_clockwise(points, labels, int(heights(points, labels).argmin()))

    def measure(self, instance: Instance, answer: np.ndarray, truth: np.ndarray) -> Measures:
        points = on_plane(instance)
        vertices = to_integer_points(points[np.concatenate([answer, truth])])
        area = compute_double_area(vertices[: len(answer)])
        reference_area = compute_double_area(vertices[len(answer) :])
        return {
            "accuracy": float(_are_same_polygon(points, answer, truth)),
            "area_coverage": abs(area / reference_area),
            "simple_polygons": float(self._is_simple_polygon(instance, answer)),
        }

    def summarise(self, measures: Sequence[Measures]) -> dict[str, float | str]:
        """As in the paper, only simple polygons have an area, and over 1% of others is a FAIL."""
        areas = [own["area_coverage"] for own in measures if own["simple_polygons"]]
        passes = len(areas) / len(measures) >= MIN_SIMPLE_SHARE
        return super().summarise(measures) | {"area_coverage": fmean(areas) if passes else "FAIL"}


def _are_same_polygon(points: np.ndarray, ring: np.ndarray, other_ring: np.ndarray) -> bool:
    """Return whether two rings are equal, apart from their start, their direction and vertices within a side."""
    if _normalize_ring(ring.tolist()) == _normalize_ring(other_ring.tolist()):
        return True
    corners = ring[find_corners(to_integer_points(points[ring]))]
    other_corners = other_ring[find_corners(to_integer_points(points[other_ring]))]
    return _normalize_ring(corners.tolist()) == _normalize_ring(other_corners.tolist())


def _normalize_ring(ring: list[int]) -> list[int]:
    """Return `ring` from its lowest index, towards the lower of that index's two neighbours."""
    start = ring.index(min(ring))
    others = ring[start + 1 :] + ring[:start]
    return [ring[start], *min(others, others[::-1])]


@checked_kernel
def is_simple(polygon: np.ndarray) -> bool:
    """Whether no two sides meet, other than neighbours at their corner."""
    size = len(polygon)
    for first in range(size):
        a, b = polygon[first - 1], polygon[first]
        for second in range(first + 2, size - (first == 0)):
            c, d = polygon[second - 1], polygon[second]
            straddle = _side(a, b, c) * _side(a, b, d) <= 0 and _side(c, d, a) * _side(c, d, b) <= 0
            if straddle and _spans_meet(a[0], b[0], c[0], d[0]) and _spans_meet(a[1], b[1], c[1], d[1]):
                return False
    return True


@checked_kernel
def _side(start: np.ndarray, end: np.ndarray, point: np.ndarray) -> float:
    return np.sign((end[0] - start[0]) * (point[1] - start[1]) - (end[1] - start[1]) * (point[0] - start[0]))


@checked_kernel
def _spans_meet(a: float, b: float, c: float, d: float) -> bool:
    return max(min(a, b), min(c, d)) <= min(max(a, b), max(c, d))
