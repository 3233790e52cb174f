import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_seq.problems import Instance, find_problem, local_search
from hf_seq.problems.distances import distance_matrix, on_plane, tour_length
from hf_seq.problems.local_search import greedy_tour, polish
from hf_seq.problems.tsp import exact_tour

TSP = find_problem("tsp")
# A coarse grid gives repeated points and ties.
GRID_POINTS = st.tuples(st.integers(0, 6), st.integers(0, 6))


def length_of(distances, tour):
    assert sorted(tour) == list(range(len(distances)))
    return sum(distances[tour[at - 1], tour[at]] for at in range(len(tour)))


def optimum(points, metric="EUCLIDEAN"):
    instance = Instance(np.array(points, float), metric=metric)
    return tour_length(instance, TSP.solve(instance))


@given(st.lists(GRID_POINTS, min_size=1, max_size=7), st.sampled_from(["EUCLIDEAN", "EUC_2D", "GEO"]))
def test_the_exact_method_equals_brute_force(points, metric):
    distances = distance_matrix(Instance(np.array(points, float), metric=metric))
    best = min(length_of(distances, (0, *rest)) for rest in itertools.permutations(range(1, len(points))))
    assert length_of(distances, exact_tour(distances)) == pytest.approx(best)


def test_labels_above_the_exact_size_are_optimal():
    for points in np.random.default_rng(0).random((30, 15, 2)):
        instance = Instance(points)
        distances = distance_matrix(instance)
        assert tour_length(instance, TSP.solve(instance)) == pytest.approx(length_of(distances, exact_tour(distances)))


@given(st.lists(GRID_POINTS, min_size=1, max_size=40), st.integers(0, 50), st.randoms())
def test_polishing_gives_a_tour_that_is_no_longer(points, kicks, rng):
    distances = distance_matrix(Instance(np.array(points, float)))
    start = np.array([rng.sample(range(len(points)), len(points))])
    given_start = start.copy()
    descended = length_of(distances, polish(distances, start, 0))
    assert length_of(distances, polish(distances, start, kicks)) <= descended + 1e-9
    assert descended <= length_of(distances, start[0]) + 1e-9 and (start == given_start).all()


def test_polished_tour_does_not_depend_on_kicks_per_call(monkeypatch):
    distances = distance_matrix(Instance(1000 * np.random.default_rng(0).random((200, 2)), metric="EUC_2D"))
    expected = polish(distances, greedy_tour(distances)[None], 500)
    monkeypatch.setattr(local_search, "KICKS_PER_CALL", 7)
    assert polish(distances, greedy_tour(distances)[None], 500).tolist() == expected.tolist()


@pytest.mark.parametrize("tours", [[[0, 1, 2, 9]], [[0, 1, 2, -1]], [[0, 1, 1, 2]], [[0, 1, 2]], [0, 1, 2, 3], []])
def test_polish_rejects_invalid_tours(tours):
    with pytest.raises(ValueError, match="tours must"):
        polish(np.ones((4, 4)), np.array(tours), 10)


@pytest.mark.parametrize("solve", [greedy_tour, exact_tour, lambda distances: polish(distances, [range(5)], 10)])
@pytest.mark.parametrize("shape", [(5, 4), (5,), (0, 0)])
def test_solvers_reject_distances_that_are_not_square(solve, shape):
    with pytest.raises(ValueError, match="square matrix"):
        solve(np.ones(shape))


def test_exact_tour_rejects_too_many_cities():
    with pytest.raises(ValueError, match="at most 16 cities, got 70"):
        exact_tour(np.ones((70, 70)))


def test_or_opt_moves_a_city_where_no_reversal_helps():
    rng, moved = np.random.default_rng(0), 0
    for points in rng.random((60, 10, 2)):
        distances, tour = distance_matrix(Instance(points)), list(range(10))
        while True:
            others = [tour[:i] + tour[i:j][::-1] + tour[j:] for i in range(10) for j in range(i + 2, 11)]
            best = min(others, key=lambda other: length_of(distances, other))
            if length_of(distances, best) > length_of(distances, tour) - 1e-9:
                break
            tour = best
        moved += length_of(distances, polish(distances, np.array([tour]), 0)) < length_of(distances, tour) - 1e-9
    assert moved >= 3


def test_the_greedy_tour_goes_to_the_nearest_city():
    assert greedy_tour(distance_matrix(Instance(np.array([[0, 0], [9, 0], [-2, 0], [1, 0.0]])))).tolist() == [
        0,
        3,
        2,
        1,
    ]


@pytest.mark.parametrize(
    ("points", "metric", "length"),
    [
        ([(0, 0), (0, 0), (1, 0), (0, 1)], "EUCLIDEAN", 2 + math.sqrt(2)),
        ([(0, 0), (0.3, 0), (0, 0.4)], "EUCLIDEAN", 1.2),
        ([(0, 0), (1, 1), (2, 0)], "EUCLIDEAN", 2 + math.sqrt(8)),
        ([(0, 0), (1, 1), (2, 0)], "EUC_2D", 4),
        ([(0, 0), (2.5, 0)], "EUC_2D", 6),  # Halves round up, not to even.
        ([(0, 0), (1, 1), (2, 0)], "CEIL_2D", 6),
        ([(0, 0), (10, 0)], "ATT", 8),
        ([(0, 0), (30, 10)], "ATT", 20),
        ([(0, 0), (0, 90)], "GREAT_CIRCLE", math.pi * 6371.0088),
        ([(0, -0.3), (0, 0.3)], "GEO", 2 * 112),  # Sixty minutes of the equator are 111.3 km.
    ],
)
def test_lengths(points, metric, length):
    assert optimum(points, metric) == pytest.approx(length)


def test_geo_distances_follow_tsplibs_formula():
    points = np.random.default_rng(0).uniform(-80, 80, (30, 2)).round(2)
    found = distance_matrix(Instance(points, metric="GEO"))
    radians = [[3.141592 * (int(x) + 5 * (x - int(x)) / 3) / 180 for x in point] for point in points]
    for (i, (north, east)), (j, (other_north, other_east)) in itertools.combinations(enumerate(radians), 2):
        q1, q2, q3 = math.cos(east - other_east), math.cos(north - other_north), math.cos(north + other_north)
        assert found[i, j] == int(6378.388 * math.acos(((1 + q1) * q2 - (1 - q1) * q3) / 2) + 1)


def test_the_map_is_not_cut_between_neighbours():
    places = np.array([[0, 179], [0, -179], [1, 178.0]])
    assert on_plane(Instance(places, metric="GREAT_CIRCLE"))[:, 0] == pytest.approx([1, 3, 0], abs=1e-3)


def test_only_a_permutation_has_a_length():
    with pytest.raises(ValueError, match="each point once"):
        tour_length(Instance(np.eye(3, 2)), np.array([0, 1, 1]))
