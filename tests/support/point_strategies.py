"""Hypothesis strategies for point sets on which floating-point geometry fails."""

import math

from hypothesis import assume
from hypothesis import strategies as st

from hf_seq import InputError
from hf_seq.problems import Instance, find_problem
from hf_seq.problems.instance import as_points

GRID = [(x, y) for x in range(4) for y in range(4)]
CIRCLE = [(x, y) for x in range(-5, 6) for y in range(-5, 6) if x * x + y * y == 25]
POLYGON = [(math.cos(math.tau * index / 12), math.sin(math.tau * index / 12)) for index in range(12)]
ROTATED_GRID = [(0.6 * x - 0.8 * y, 0.8 * x + 0.6 * y) for x, y in GRID]
LINE_AND_POINT = [(0.1 * index, 0.3 * index) for index in range(6)] + [(1, 0)]
GRID_AND_OUTLIER = [*GRID[:7], (1e15, 1e15)]
POOLS = [GRID, CIRCLE, POLYGON, ROTATED_GRID, LINE_AND_POINT, GRID_AND_OUTLIER]
SCALES = [(1, 1), (1, 1), (0.1, 0.1), (1e14, 1), (1e-200, 1e-200), (1e-320, 1e80), (1e80, 1e80)]
OFFSETS = [0, 0, 0, 1e9, -(2.0**52)]


@st.composite
def degenerate_points(draw, max_size=12):
    """Draw collinear, cocircular, duplicate and near-duplicate points, at extreme scales and offsets."""
    pool = draw(st.sampled_from(POOLS))
    x_scale, y_scale = draw(st.sampled_from(SCALES))
    offset = draw(st.sampled_from(OFFSETS))
    points = []
    for x, y in draw(st.lists(st.sampled_from(pool), min_size=4, max_size=max_size)):
        points.append([float((x + offset) * x_scale), float(y * y_scale)])
    for x, y in draw(st.lists(st.sampled_from(points), max_size=2)):
        points.append([math.nextafter(x, math.inf), y])
    try:
        find_problem("hull").check(Instance(as_points(points)))
    except InputError:
        assume(False)
    return points
