import math
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from hypothesis import given, settings
from scipy.spatial import ConvexHull, Delaunay
from transformers import pipeline

import hf_seq
from hf_seq import InputError, PointerNetConfig, PointerNetModel, PointingPipeline
from hf_seq.problems.distances import distance_matrix, tour_length
from hf_seq.problems.instance import Instance
from hf_seq.problems.tsp import exact_tour
from tests.reference.geometry import is_delaunay_triangulation, is_hull
from tests.support.point_strategies import degenerate_points


@pytest.fixture(scope="module")
def point():
    return {name: pipeline("pointing", model=hf_seq.bundled(name)) for name in ("tsp", "hull", "delaunay")}


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).random((*shape, 2))


def test_bundled_models_are_small_and_an_unknown_one_is_named():
    for name in ("tsp", "hull", "delaunay"):
        assert sum(path.stat().st_size for path in Path(hf_seq.bundled(name)).iterdir()) < 3_000_000
    with pytest.raises(InputError, match="There are delaunay, hull, tsp"):
        hf_seq.bundled("../templates")


def test_the_bundled_hulls_are_scipys_in_the_papers_convention(point):
    instances, right = [*uniform(50, 40), *uniform(50, 150)], 0
    for points, answer in zip(instances, point["hull"](instances, polish=False), strict=True):
        ring = ConvexHull(points).vertices
        right += answer == {"indices": np.roll(ring, -ring.argmin()).tolist()}
    assert right >= 96


def test_the_bundled_triangles_are_mostly_scipys(point):
    instances, shares = uniform(30, 25), []
    for points, answer in zip(instances, point["delaunay"](instances, polish=False), strict=True):
        expected = np.sort(Delaunay(points).simplices).tolist()
        shares.append(sum(own in expected for own in answer["indices"]) / max(len(expected), len(answer["indices"])))
    assert np.mean(shares) > 0.95


@pytest.mark.parametrize(
    ("options", "gap"), [({"polish": False, "num_beams": 1}, 0.005), ({"polish": False}, 1e-4), ({}, 1e-9)]
)
def test_the_bundled_tours_are_near_the_optimum(point, options, gap):
    instances, gaps = uniform(40, 14), []
    for points, answer in zip(instances, point["tsp"](instances, **options), strict=True):
        stops = points[answer["indices"]]
        assert sorted(answer["indices"]) == list(range(14)) and answer["indices"][0] == 0
        assert answer["length"] == pytest.approx(sum(math.dist(stops[at - 1], stops[at]) for at in range(14)))
        assert ("network_length" in answer) == (not options)
        gaps.append(answer["length"] / tour_length(Instance(points), exact_tour(distance_matrix(Instance(points)))) - 1)
    assert np.mean(gaps) < gap


def test_polishing_shortens_a_large_tour(point):
    polished, plain = (point["tsp"](uniform(200), polish=own, num_symmetries=2) for own in (True, False))
    assert polished["length"] < polished["network_length"] == pytest.approx(plain["length"])


@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize(
    ("given", "length"),
    [
        ([[0, 0], [0, 0], [1, 0], [0, 1]], 2 + math.sqrt(2)),
        ([[0, 0], [0.3, 0], [0, 0.4]], 1.2),
        ([[1000, -50], [1300, 350], [1300, -50], [1000, 350]], 1400),
        ([[4, 4]], 0),
        ([[4, 4]] * 20, 0),
        ([[0, 0], [3, 4]], 10),
        ([[x, 0] for x in (3, 0, 9, 5, 1, 7)], 18),
        ({"points": [[0, 0], [1, 1], [2, 0]], "metric": "euc_2d"}, 4),
    ],
)
def test_small_tours(point, given, length, polish):
    assert point["tsp"](given, polish=polish)["length"] == pytest.approx(length)


@pytest.mark.parametrize("name", ["tsp", "hull", "delaunay"])
def test_answers_ignore_units_and_company(point, name):
    points = uniform(15)
    expected = point[name](points)["indices"]
    mixed = point[name]([uniform(22), points * 300 + [5e8, -4e9], uniform(4), (points * 1e-12).tolist()])
    assert mixed[1]["indices"] == mixed[3]["indices"] == expected


@pytest.mark.parametrize("name", ["hull", "delaunay"])
def test_repeated_points_count_once(point, name):
    points = uniform(12)
    assert point[name](np.repeat(points, 2, 0))["indices"] == (2 * np.array(point[name](points)["indices"])).tolist()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_asking_for_half_precision_changes_no_hull(point, dtype):
    instances, expected = uniform(10, 50), point["hull"](uniform(10, 50))
    assert pipeline("pointing", model=hf_seq.bundled("hull"), dtype=dtype)(instances) == expected
    with torch.autocast("cpu", dtype):
        assert point["hull"](instances) == expected


def test_every_form_of_input(point, tmp_path):
    hull, corners = point["hull"], [(0, 0), (4, 1), (2, 2), (1, 5)]
    (tmp_path / "in.csv").write_text("x,y\n" + "\n".join(f"{x},{y}" for x, y in corners))
    frames = [pandas.DataFrame(corners), pandas.DataFrame([{"weight": 7, "Y": y, "X": x} for x, y in corners])]
    forms = [*frames, corners, np.array(corners), torch.tensor(corners), {"points": corners}, tmp_path / "in.csv"]
    expected = {"indices": [0, 1, 3], "repaired": False}
    assert [hull(form) for form in forms] == hull(forms) == list(hull(iter(forms))) == [expected] * 7
    assert hull(torch.tensor([corners] * 2)) == [expected] * 2 and hull([]) == []
    assert hull(hf_seq.load_points(tmp_path / "in.csv", "hull")) == [expected]


def test_single_numbers_are_one_instance_and_lists_of_them_many():
    order = PointingPipeline(PointerNetModel(PointerNetConfig(problem="sort", input_size=1, hidden_size=4)))
    assert order([3, 1, 2]) == order([[3], [1], [2]]) == order([[3, 1, 2], [5, 4]])[0]


@pytest.mark.parametrize(
    ("name", "given", "options", "message"),
    [
        ("hull", [[0, 0], [1, 1], [2, 2]], {}, "Input 1: the points all lie on one line"),
        ("hull", [uniform(4), uniform(2)], {}, "Input 2: hull needs at least 3 points"),
        ("tsp", [[0, 0], [1, math.nan]], {}, "index 1 holds nan"),
        ("tsp", [["a", "b"], ["c", "d"]], {}, "lists of numbers"),
        ("tsp", None, {}, "expected a list of points"),
        ("tsp", {(0, 0), (1, 1)}, {}, "lists of numbers"),
        ("tsp", uniform(0), {}, "at least 1 point"),
        ("tsp", uniform(5), {"kicks": 10**12}, "kicks must be"),
        ("tsp", uniform(5), {"kicks": 5, "polish": False}, "turned off"),
        ("tsp", uniform(5001), {}, "over the limit of 5,000"),
        ("tsp", uniform(5), {"num_beams": 10**6}, "from 1 to 4096"),
        ("tsp", uniform(5), {"num_beams": 2, "num_samples": 2}, "either beams or samples"),
        ("hull", uniform(5), {"kicks": 5}, "kicks=5 requires a tsp model"),
        ("tsp", uniform(5000), {"num_beams": 4096}, "at most 200 for 5,000 points, got 4,096"),
        ("delaunay", uniform(5000), {"num_samples": 8, "num_starts": 8, "num_symmetries": 8}, "at most 200"),
        ("hull", Instance(np.zeros((4, 2, 2))), {}, "Input 1: expected a list of points"),
        ("hull", Instance(np.full((4, 2), np.nan)), {}, "index 0 holds nan"),
        ("hull", {"points": [1, 2, 3]}, {}, "must have 2 numbers"),
    ],
)
def test_bad_input_is_named(point, name, given, options, message):
    with pytest.raises(InputError, match=message):
        point[name](given, **options)


def test_options_given_when_building_hold_until_a_call_overrides_them():
    plain = pipeline("pointing", model=hf_seq.bundled("tsp"), polish=False)
    assert "network_length" not in plain(uniform(6)) and "network_length" in plain(uniform(6), polish=True)
    with pytest.raises(TypeError, match="no option named beams"):
        plain(uniform(6), beams=2)


def test_wrong_hull_is_repaired_by_default(point):
    points = [[8, 4], [0, 0], [8, 1], [7, 2], [2, 1], [9000, 9000]]
    assert point["hull"](points) == {"indices": [1, 2, 5], "repaired": True}
    network_prediction = point["hull"](points, polish=False)
    assert network_prediction.keys() == {"indices"}
    assert not is_hull(points, network_prediction["indices"])


def test_grid_and_uniform_points_get_delaunay_triangulations(point):
    instances = [[[x, y] for x in range(3) for y in range(3)], *np.round(1e6 * uniform(4, 50)).tolist()]
    predictions = point["delaunay"](instances)
    for points, prediction in zip(instances, predictions, strict=True):
        assert is_delaunay_triangulation(points, prediction["indices"])
    assert predictions[0]["repaired"]
    assert any(prediction["repaired"] for prediction in predictions[1:])


@pytest.mark.parametrize(("name", "is_correct"), [("hull", is_hull), ("delaunay", is_delaunay_triangulation)])
@settings(max_examples=20)
@given(points=degenerate_points(max_size=8))
def test_only_wrong_predictions_are_repaired(point, name, is_correct, points):
    network_indices = point[name](points, polish=False)["indices"]
    prediction = point[name](points)
    assert is_correct(points, prediction["indices"])
    assert prediction["repaired"] is not is_correct(points, network_indices)
    assert prediction["repaired"] or prediction["indices"] == network_indices


def test_whole_degrees_on_a_diagonal_form_no_flat_triangle(point):
    points = [[40 + north, east] for north in range(8) for east in range(north + 1)]
    prediction = point["delaunay"]({"points": points, "metric": "GREAT_CIRCLE"})
    assert len(prediction["indices"]) == 7 * 7


def test_wrong_order_is_repaired_and_ties_are_not():
    sort = PointingPipeline(PointerNetModel(PointerNetConfig(problem="sort", input_size=1, hidden_size=4)))
    values = [3, 1e-300, -7, 0, 1e90, 3, 2, 5]
    assert sort(values) == {"indices": [2, 3, 1, 6, 0, 5, 7, 4], "repaired": True}
    assert sort([4] * 5) == sort([4] * 5, polish=False) | {"repaired": False}
    with pytest.raises(InputError, match="GEO requires points of 2 numbers, got 1"):
        sort({"points": values, "metric": "GEO"})


def test_custom_items_cannot_be_polished():
    order = PointingPipeline(PointerNetModel(PointerNetConfig(hidden_size=4)))
    assert order(uniform(4)).keys() == {"indices"}
    with pytest.raises(InputError, match="polish=True requires"):
        order(uniform(4), polish=True)


def test_threads_give_the_same_tours_in_the_same_order(monkeypatch):
    route = pipeline("pointing", model=hf_seq.bundled("tsp"))

    def solve():
        solved = hf_seq.generate_points("tsp", 70, [5, 14, 20])
        return solved["labels"][:], route(solved["points"][:9])

    alone = solve()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert solve() == alone
