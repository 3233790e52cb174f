import itertools
import random

import numpy as np
import pytest

from hf_seq import InputError, generate_points
from hf_seq.metrics import PointingScores
from hf_seq.problems import Instance, find_problem

SQUARE = [[0, 0], [2, 0], [2, 2], [0, 2], [1, 0.5]]


def turn(a, b, c):
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def score(problem, predictions, references, points=SQUARE):
    metric = PointingScores(problem, keep_in_memory=True)
    return metric.compute(predictions=predictions, references=references, points=[points] * len(references))


def test_generated_hulls_have_every_point_to_the_left_of_every_side():
    for row in generate_points("hull", 20, [3, 12]):
        points, ring = row["points"], row["labels"]
        assert ring[0] == min(ring)
        for a, b in zip(ring, [*ring[1:], ring[0]], strict=True):
            assert all(turn(points[a], points[b], point) > 0 for at, point in enumerate(points) if at not in (a, b))


def test_generated_triangles_are_those_with_empty_circles_in_the_order_of_their_incentres():
    for row in generate_points("delaunay", 10, [3, 9]):
        points, expected = np.array(row["points"]), {}
        for triple in itertools.combinations(range(len(points)), 3):
            a, b, c = points[list(triple)]
            centre = np.linalg.solve(2 * np.array([b - a, c - a]), [b @ b - a @ a, c @ c - a @ a])
            if (np.linalg.norm(points - centre, axis=1) > np.linalg.norm(a - centre) - 1e-9).all():
                sides = [np.linalg.norm(side) for side in (b - c, c - a, a - b)]
                expected[triple] = np.average([a[0], b[0], c[0]], weights=sides)
        assert row["labels"] == [index for triple in sorted(expected, key=expected.get) for index in triple]


@pytest.mark.parametrize("name", ["tsp", "hull", "delaunay", "sort"])
def test_varied_and_reordered_examples_keep_their_answer(name):
    problem, rng = find_problem(name), random.Random(0)
    for row in generate_points(name, 60, [4, 11]):
        points = problem.vary(np.array(row["points"]), rng)
        taught = problem.easiest_order(points, np.array(row["labels"]), rng)
        if name == "delaunay":
            assert all(turn(*points[triple]) > 0 for triple in taught.reshape(-1, 3))
            assert (np.diff(points[taught[::3], 0]) >= 0).all()
        solved = Instance(points, problem.solve(Instance(points)))
        assert problem.judge(solved, problem.check(Instance(points, taught)).labels)["accuracy"] == 1


def test_generated_data_follows_its_seed():
    first, again, other = (generate_points("sort", 4, [5, 6], seed).to_list() for seed in (1, 1, 2))
    assert first == again != other and [len(row["points"]) for row in first] == [5, 6, 5, 6]


def test_hull_scores():
    scores = score("hull", [[2, 1, 0, 3], [0, 1, 2, -100], [0, 4, 1, 2, 3]], [[0, 1, 2, 3, 0]] * 3)
    assert scores == pytest.approx({"accuracy": 1 / 3, "area_coverage": (1 + 0.5 + 0.875) / 3, "simple_polygons": 1})


def test_a_point_on_a_side_leaves_the_hull_the_same():
    assert score("hull", [[0, 2, 3, 1]], [[1, 2, 3]], [[1, 0], [0, 0], [2, 0], [0, 2]])["accuracy"] == 1


@pytest.mark.parametrize(("crossed", "area"), [(1, 1.0), (2, "FAIL")])
def test_over_a_hundredth_of_crossed_polygons_is_a_fail(crossed, area):
    predictions = [[0, 2, 1, 3]] * crossed + [[0, 1, 2, 3]] * (100 - crossed)
    assert score("hull", predictions, [[0, 1, 2, 3]] * 100)["area_coverage"] == area


@pytest.mark.parametrize(
    ("triples", "coverage"),
    [([4, 1, 0], 1 / 4), ([0, 1, 4, 1, 2, 4, 2, 3, 4, 0, 3, 4, 0, 1, 2], 4 / 5)],
)
def test_triangle_coverage_divides_by_the_larger_count(triples, coverage):
    scores = score("delaunay", [triples], [[0, 1, 4, 1, 2, 4, 2, 3, 4, 0, 3, 4]])
    assert scores == {"accuracy": 0, "triangle_coverage": coverage}


def test_tour_scores():
    scores = score("tsp", [[3, 2, 1, 0], [0, 2, 1, 3]], [[0, 1, 2, 3]] * 2, [[0, 0], [3, 0], [3, 4], [0, 4]])
    assert scores == pytest.approx({"accuracy": 0.5, "length": 16, "reference_length": 14, "gap": 2 / 14})


def test_predictions_may_be_closed_but_must_be_answers():
    assert (
        score("hull", [[0, 1, 2, 3, 0]], [[0, 1, 2, 3]])["accuracy"]
        == score("subset", [[2, 0]], [[0, 2]])["accuracy"]
        == 1
    )
    for prediction in ([-100], [0, 1, 9]):
        with pytest.raises(InputError, match="Prediction 1"):
            score("hull", [prediction], [[0, 1, 2, 3]])


@pytest.mark.parametrize("name", ["hull", "tsp", "delaunay"])
@pytest.mark.parametrize("indices", [[0, 1, 5], [0, 1, 2**40], [0, 1, 2.5], []])
def test_invalid_indices_are_rejected_with_their_location(name, indices):
    valid_indices = [0, 1, 2, 3, 4] if name == "tsp" else [0, 1, 2]
    with pytest.raises(InputError, match="Prediction 1"):
        score(name, [indices], [valid_indices])
    with pytest.raises(InputError, match="Reference 1"):
        score(name, [valid_indices], [indices])
    with pytest.raises(InputError):
        find_problem(name).judge(Instance(np.array(SQUARE), np.array(valid_indices)), indices)


@pytest.mark.parametrize("points", [[[0], [1], [2]], [[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 0], [1], [0, 1]], []])
def test_points_of_the_wrong_shape_are_rejected(points):
    with pytest.raises(InputError, match="Reference 1"):
        score("hull", [[0, 1, 2]], [[0, 1, 2]], points)


def test_either_triangulation_of_cocircular_points_is_correct():
    scores = score("delaunay", [[0, 1, 3, 1, 2, 3]], [[0, 1, 2, 0, 2, 3]], SQUARE[:4])
    assert scores == {"accuracy": 1, "triangle_coverage": 1}


def test_either_index_of_a_duplicate_point_is_correct():
    assert score("hull", [[5, 1, 2, 3]], [[0, 1, 2, 3]], [*SQUARE, SQUARE[0]])["accuracy"] == 1


@pytest.mark.parametrize("scale", [(1, 1), (1e14, 1), (1e-200, 1e-200)])
def test_hull_metrics_do_not_depend_on_the_scale_of_an_axis(scale):
    points = (np.array([[0, 0], [4, 0], [8, 1], [4, 2], [0, 2]]) * scale).tolist()
    scores = score("hull", [[0, 2, 3, 4]], [[0, 1, 2, 3, 4]], points)
    assert scores == pytest.approx({"accuracy": 0, "area_coverage": 10 / 12, "simple_polygons": 1})


def test_tour_longer_than_a_reference_of_length_zero_is_wrong():
    points = np.array([[0, 0], [0.4, 0], [0.4, 0.4], [0, 0.4]])
    scores = find_problem("tsp").judge(Instance(points, np.arange(4), "EUC_2D"), [0, 2, 1, 3])
    assert scores == {"accuracy": 0, "length": 2, "reference_length": 0, "gap": 2}


def test_equal_numbers_may_be_sorted_either_way():
    scores = score("sort", [[2, 0, 1, 3], [0, 2, 3, 1]], [[0, 2, 1, 3]] * 2, [[1], [2], [1], [3]])
    assert (scores["accuracy"], scores["link_accuracy"]) == pytest.approx((0.5, (1 + 1 / 3) / 2))


def test_a_subset_has_no_order_but_a_selection_has():
    instance = Instance(np.array(SQUARE, float), np.array([1, 3]))
    subset, selection = find_problem("pointer", "subset"), find_problem("pointer", "selection")
    assert (subset.judge(instance, [3, 1])["accuracy"], selection.judge(instance, [3, 1])["accuracy"]) == (1, 0)
    assert subset.judge(instance, [0, 1, 2])["item_f1"] == 2 / 5


@pytest.mark.parametrize("name", ["hull", "delaunay"])
@pytest.mark.parametrize("points", [[(0, 0), (1, 1), (2, 2)], [(5, 5)] * 4, [(0.1, 0.3), (0.2, 0.6), (0.3, 0.9)]])
def test_points_on_a_line_are_refused(name, points):
    with pytest.raises(InputError, match="one line"):
        find_problem(name).check(Instance(np.array(points, float)))
