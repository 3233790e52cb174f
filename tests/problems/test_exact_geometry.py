import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay

from hf_seq.problems import Instance, find_problem, monotone_chain, triangulation
from hf_seq.problems.plane import counter_clockwise, heights, transformed
from tests.reference.geometry import is_delaunay_triangulation, is_hull
from tests.support.point_strategies import degenerate_points

HULL = find_problem("hull")
DELAUNAY = find_problem("delaunay")


@settings(max_examples=100)
@given(degenerate_points())
def test_hull_solver_matches_brute_force(points):
    instance = Instance(np.array(points))
    ring = HULL.solve(instance)
    assert is_hull(points, ring)
    assert is_hull(points, HULL.usual_order(instance.points, ring[::-1]))
    assert HULL.judge(HULL.check(instance.labelled(ring)), ring) == dict.fromkeys(
        ("accuracy", "area_coverage", "simple_polygons"), 1
    )


@settings(max_examples=100)
@given(degenerate_points())
def test_delaunay_solver_matches_brute_force(points):
    instance = Instance(np.array(points))
    indices = DELAUNAY.solve(instance)
    assert is_delaunay_triangulation(points, indices.reshape(-1, 3))
    assert DELAUNAY.is_solution(instance, indices)


@given(degenerate_points(max_size=8), st.randoms(use_true_random=True))
def test_hull_verification_matches_brute_force(points, rng):
    instance = Instance(np.array(points))
    solution = HULL.solve(instance).tolist()
    rings = [solution[::-1], rng.sample(solution, len(solution)), solution[1:]]
    for index in {points.index(point) for point in points} - set(solution):
        for position in range(len(solution)):
            rings.append([*solution[:position], index, *solution[position:]])
    for ring in rings:
        expected = is_hull(points, ring) or is_hull(points, ring[::-1])
        assert HULL.is_solution(instance, np.array(ring)) == expected


@pytest.mark.parametrize(
    ("points", "solution_count"),
    [
        ([(5, 0), (3, 4), (-4, 3), (-3, -4), (0, -5)], 5),
        ([(0, 0), (2, 0), (2, 2), (0, 2), (1, 1)], 1),
        ([(0, 0), (1, 0), (2, 0), (0, 1), (1, 1)], 2),
        ([(0, 0), (1, 0), (2, 0), (3, 0), (1, 1)], 1),
        ([(0, 0), (9, 0), (0, 9), (1, 1), (2, 1)], 1),
    ],
)
def test_delaunay_verification_matches_brute_force_on_every_set_of_triangles(points, solution_count):
    instance = Instance(np.array(points, float))
    all_triples = list(itertools.combinations(range(5), 3))
    verified_count = 0
    for triangle_count in range(1, 6):
        for triples in itertools.combinations(all_triples, triangle_count):
            is_verified = DELAUNAY.is_solution(instance, np.ravel(triples))
            assert is_verified == is_delaunay_triangulation(points, triples)
            verified_count += is_verified
    assert verified_count == solution_count


def test_solvers_match_qhull_on_points_in_general_position():
    points = np.random.default_rng(0).normal(size=(1000, 2))
    assert set(HULL.solve(Instance(points))) == set(ConvexHull(points).vertices)
    triples = DELAUNAY.solve(Instance(points)).reshape(-1, 3)
    assert set(map(frozenset, triples)) == set(map(frozenset, Delaunay(points).simplices))


def test_points_that_qhull_drops_are_triangulated():
    points = [[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0.5], [0.5, 0.5 + 1e-15]]
    assert len(Delaunay(points).coplanar) == 1
    assert set(DELAUNAY.solve(Instance(np.array(points)))) == set(range(6))


@pytest.mark.parametrize(
    "points", [[[0, 0], [1e13, 0], [0, 1]], [[0, 0], [8, 1], [1e15, 1e15]], [[2**52, 0], [2**52 + 1, 0], [2**52, 1]]]
)
def test_thin_or_distant_triangle_is_not_collinear(points):
    assert sorted(HULL.solve(HULL.check(Instance(np.array(points, float))))) == [0, 1, 2]


def test_predicate_count_is_at_most_n_log_n_on_a_parabola(monkeypatch):
    """Edge flipping and incremental insertion are quadratic on this input."""
    call_counter = itertools.count()

    def count_calls(predicate):
        def call_predicate(*points):
            next(call_counter)
            return predicate(*points)

        return call_predicate

    monkeypatch.setattr(triangulation, "is_in_circle", count_calls(triangulation.is_in_circle))
    for module in (triangulation, monotone_chain):
        monkeypatch.setattr(module, "compute_orientation", count_calls(module.compute_orientation))
    instance = Instance(np.array([[x, x * x] for x in range(-512, 512)], float))
    assert DELAUNAY.is_solution(instance, DELAUNAY.solve(instance))
    assert HULL.is_solution(instance, np.arange(1024))
    assert next(call_counter) < 5 * 1024 * 10


def test_plane_kernels_check_their_bounds():
    with pytest.raises(IndexError):
        counter_clockwise(np.zeros((3, 2)), np.array([0, 1, 3]), 0)
    with pytest.raises(IndexError):
        heights(np.zeros((3, 2)), np.array([0, 1, 3]))
    with pytest.raises(IndexError):
        transformed(np.zeros((3, 1)), (1.0, 0.0), (0.0, 1.0))
