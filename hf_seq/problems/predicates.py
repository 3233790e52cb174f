"""Exact geometric predicates. They run on Python integers, which neither round nor overflow."""

from collections.abc import Sequence

import numpy as np

IntegerPoint = list[int]

MANTISSA_BITS = 53
ROUNDING_BITS = 50  # A coordinate that was parsed or computed has a relative error below 2 ** -ROUNDING_BITS.


def to_integer_points(points: np.ndarray) -> list[IntegerPoint]:
    """Multiply `points`, of shape `(num_points, 2)`, by a power of two that makes every coordinate an integer."""
    mantissas, exponents = np.frexp(points)
    integers = np.ldexp(mantissas, MANTISSA_BITS).astype(np.int64)
    shifts = exponents - exponents.min()
    return (integers.astype(object) << shifts).tolist()


def compute_orientation(a: IntegerPoint, b: IntegerPoint, c: IntegerPoint) -> int:
    """Return twice the signed area of a triangle: positive if it is counter-clockwise, and 0 if it is flat."""
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def compute_double_area(polygon: Sequence[IntegerPoint]) -> int:
    """Return twice the signed area of `polygon`, which is positive if it is counter-clockwise."""
    return sum(compute_orientation(polygon[0], polygon[index - 1], polygon[index]) for index in range(2, len(polygon)))


def is_in_circle(a: IntegerPoint, b: IntegerPoint, c: IntegerPoint, point: IntegerPoint) -> bool:
    """Return whether `point` is strictly inside the circumcircle of a counter-clockwise triangle."""
    x, y = point
    ax = a[0] - x
    ay = a[1] - y
    bx = b[0] - x
    by = b[1] - y
    cx = c[0] - x
    cy = c[1] - y
    determinant = (
        (ax * ax + ay * ay) * (bx * cy - by * cx)
        + (bx * bx + by * by) * (cx * ay - cy * ax)
        + (cx * cx + cy * cy) * (ax * by - ay * bx)
    )
    return determinant > 0


def is_flat_within_rounding(a: IntegerPoint, b: IntegerPoint, c: IntegerPoint) -> bool:
    """Return whether rounding errors in its coordinates can account for the whole area of a triangle."""
    sensitivity = 0
    for vertex, start, end in ((a, b, c), (b, c, a), (c, a, b)):
        sensitivity += abs(vertex[0] * (end[1] - start[1])) + abs(vertex[1] * (end[0] - start[0]))
    return abs(compute_orientation(a, b, c)) << ROUNDING_BITS <= sensitivity
