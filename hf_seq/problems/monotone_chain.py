"""Exact convex hulls by the monotone chain (Andrew 1979), in O(n log n) time."""

from collections.abc import Iterable, Sequence

import numpy as np

from .plane import checked_kernel
from .predicates import IntegerPoint, compute_orientation

# Bounds on the error of an orientation in double precision, with a wide margin: from rounding, and from underflow.
RELATIVE_ERROR = 1e-14
ABSOLUTE_ERROR = 1e-300


def find_hull_boundary(points: Sequence[IntegerPoint]) -> list[int]:
    """Return the indices of all points on the hull's boundary, counter-clockwise from index 0.

    `points` must be distinct, sorted lexicographically, and not all collinear.
    """
    indices = range(len(points))
    return _build_chain(points, indices)[:-1] + _build_chain(points, reversed(indices))[:-1]


def _build_chain(points: Sequence[IntegerPoint], indices: Iterable[int]) -> list[int]:
    chain: list[int] = []
    for index in indices:
        while len(chain) > 1 and compute_orientation(points[chain[-2]], points[chain[-1]], points[index]) < 0:
            chain.pop()
        chain.append(index)
    return chain


def find_corners(polygon: Sequence[IntegerPoint]) -> list[int]:
    """Return the indices of the vertices of `polygon`, except those that lie between their two neighbours."""
    corners = []
    for index, vertex in enumerate(polygon):
        previous = polygon[index - 1]
        following = polygon[(index + 1) % len(polygon)]
        is_between = previous < vertex < following or previous > vertex > following
        if not is_between or compute_orientation(previous, vertex, following):
            corners.append(index)
    return corners


@checked_kernel
def mark_hull_candidates(points: np.ndarray, is_candidate: np.ndarray) -> None:
    """Set `is_candidate` for all of the sorted `points`, except some that are certainly inside the hull.

    This floating-point filter leaves few points for the slower exact predicates.
    """
    chain = np.empty(len(points), np.int64)
    for sign in (1, -1):
        length = 0
        for index in range(len(points)):
            while length > 1:
                start = chain[length - 2]
                middle = chain[length - 1]
                left = (points[middle, 0] - points[start, 0]) * (points[index, 1] - points[start, 1])
                right = (points[middle, 1] - points[start, 1]) * (points[index, 0] - points[start, 0])
                if sign * (right - left) <= RELATIVE_ERROR * (abs(left) + abs(right)) + ABSOLUTE_ERROR:
                    break
                length -= 1
            chain[length] = index
            length += 1
        for position in range(length):
            is_candidate[chain[position]] = True
