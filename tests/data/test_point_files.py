import gzip
import io
import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import InputError, generate_points, load_points
from hf_seq.data.options import ReadOptions
from hf_seq.data.point_files import read_inputs
from hf_seq.data.tsplib import TsplibFile, format_tour
from hf_seq.problems import Instance, find_problem

POINTS = [[0.5, 0.25], [3.0, -1.0], [2.0, 4.75]]
CITIES = "1 0.5 0.25\n2 3 -1\n3 2e0 4.75\n"
TSPLIB = f"NAME : three\nTYPE : TSP\nDIMENSION : 3\nEDGE_WEIGHT_TYPE : EUC_2D\nNODE_COORD_SECTION\n{CITIES}EOF\n"
LAYOUTS = {
    "paper.txt": "0.5 0.25 3 -1 2 4.75 output 1 2 3 1\n",
    "unlabelled.txt": "\n# three\n0.5  0.25\t3 -1 2 4.75",
    "titled.txt": "Three stops\n\n0.5 0.25\n3 -1\n2 4.75\n",
    "pairs.txt": "0.5 0.25\n3 -1\n\n2 4.75\n",
    "numbered.txt": CITIES,
    "bare.csv": "0.5,0.25\n3,-1\n2,4.75\n",
    "spaced.csv": "0.5, 0.25\n3, -1\n2, 4.75\n",
    "bare-commas.csv": "0,5;0,25\n3;-1\n2;4,75\n",
    "quoted-commas.csv": '"0,5","0,25"\n3,-1\n2,"4,75"\n',
    "plain.csv": "x,y\n0.5,0.25\n3,-1\n2,4.75\n",
    "spaces.txt": "x y\n0.5 0.25\n3 -1\n2 4.75\n",
    "messy.csv": "\ufeffMy stops\r\n\r\nName;Y;X\r\na;0,25;0,5\r\n;;\r\nb;-1;3\r\nc;4,75;2",
    "tabs.tsv": "X\tY\n0.5\t0.25\n3\t-1\n2\t4.75\n",
    "cell.csv": f'points\n"{POINTS}"\n',
    "lines.jsonl": json.dumps({"points": POINTS}) + "\n\n",
    "document.json": json.dumps({"Points": POINTS}, indent=1),
    "records.json": json.dumps([{"x": x, "y": y} for x, y in POINTS]),
    "typeset.csv": "x,y\n0.5,0.25\n3,\u22121\n2,4.75\n",
    "text.jsonl": json.dumps({"points": [list(map(str, point)) for point in POINTS]}),
    "bare.json": json.dumps(POINTS),
    "numbered-header.txt": "id x y\n" + CITIES,
    "three.tsp": TSPLIB,
    "tight.tsp": TSPLIB.replace(" : ", ":").replace("SECTION", "SECTION:").replace("EOF\n", ""),
    "lower.txt": "\n" + TSPLIB.lower().replace("\n", " \r\n\r\n"),
    "remarks.tsp": TSPLIB.replace("TYPE : TSP", "COMMENT : a: b\nTYPE : TSP (by hand)\nCOMMENT : 2nd"),
}


def read(folder, name, text, problem="tsp", **options):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return load_points(folder / name, problem, **options).to_list()


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_instance(tmp_path, name, suffix):
    [row] = read(tmp_path, name + suffix, LAYOUTS[name])
    assert row["points"] == POINTS and row["labels"] == ([0, 1, 2] if name == "paper.txt" else None)
    assert row["metric"] == ("EUC_2D" if "euc_2d" in LAYOUTS[name].lower() else "EUCLIDEAN")


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_is_read_from_standard_input(monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(LAYOUTS[name].encode()))))
    [[instance]] = read_inputs(None, find_problem("tsp"), ReadOptions())
    assert instance.points.tolist() == POINTS


@pytest.mark.parametrize("problem", ["tsp", "hull", "delaunay", "sort"])
def test_what_is_written_reads_back(tmp_path, problem):
    data = generate_points(problem, 6, [4, 7])
    data.to_parquet(tmp_path / "data.parquet")
    data.save_to_disk(tmp_path / "saved")
    rows, closes = data.to_list(), problem in ("tsp", "hull")
    lines = [
        " ".join(map(str, [*np.ravel(row["points"]), "output", *np.add(row["labels"] + row["labels"][:closes], 1)]))
        for row in rows
    ]
    assert read(tmp_path, "paper.txt", "\n".join(lines), problem) == rows
    assert read(tmp_path, "data.jsonl", "\n".join(map(json.dumps, rows)), problem) == rows
    assert load_points(tmp_path / "data.parquet", problem).to_list() == rows
    assert load_points(tmp_path / "saved", problem).to_list() == rows


def test_columns_can_be_named_and_grouped(tmp_path):
    text = "day,n,e\nMon,1,2\nTue,5,6\nMon,3,4\n"
    rows = read(tmp_path, "in.csv", text, point_columns="e,n", group_column="day")
    assert [row["points"] for row in rows] == [[[2, 1], [4, 3]], [[6, 5]]]


def test_a_column_may_give_each_points_place_and_another_the_metric(tmp_path):
    text = "page,a,b,rank,Metric\n1,0,0,2,att\n1,1,1,,att\n1,2,2,1,att\n"
    [row] = read(tmp_path, "in.csv", text, "pointer", point_columns="a,b", label_column="rank", group_column="page")
    assert (row["labels"], row["metric"]) == ([2, 0], "ATT")


@pytest.mark.parametrize("text", ["1,200.5\t3\n4\t5\n", "1.200,5;3\n4;5\n"])
def test_thousands_are_read_where_they_are_unambiguous(tmp_path, text):
    assert read(tmp_path, "in.txt", text)[0]["points"] == [[1200.5, 3], [4, 5]]


@pytest.mark.parametrize("columns", [None, "longitude,lat", "lat,longitude"])
def test_latitudes_and_longitudes_are_measured_on_the_globe(tmp_path, columns):
    [row] = read(tmp_path, "in.csv", "Longitude,Lat\n10,60\n11,61\n", point_columns=columns)
    assert (row["points"], row["metric"]) == ([[60, 10], [61, 11]], "GREAT_CIRCLE")


@pytest.mark.parametrize(
    "text",
    ["3 1 2\n", "3\n1\n2\n", "value\n3\n1\n2\n", '{"points": [3, 1, 2]}', "3,1,2", "3,0\n1,0\n2", "1 3\n2 1\n3 2"],
)
def test_numbers_to_sort(tmp_path, text):
    assert read(tmp_path, "in.txt", text, "sort")[0]["points"] == [[3], [1], [2]]


def test_a_written_tour_keeps_the_files_numbers_and_labels_its_instance(tmp_path):
    text = TSPLIB.replace(CITIES, "7 0 0\n3 1 1\n5 2 0\n")
    instance = TsplibFile(enumerate(text.splitlines()), "three").instance()
    tour = format_tour(instance, [0, 2, 1], 4)
    assert tour.splitlines()[-6:] == ["TOUR_SECTION", "7", "5", "3", "-1", "EOF"]
    (tmp_path / "three.opt.tour").write_text(tour)
    assert read(tmp_path, "three.tsp", text)[0]["labels"] == [0, 2, 1]
    assert len(load_points(tmp_path, "tsp")) == 1
    assert "\n1\n3\n2\n" in format_tour(Instance(instance.points), [0, 2, 1], 4)


@pytest.mark.parametrize(
    ("problem", "text", "message"),
    [
        ("tsp", TSPLIB.replace("EUC_2D", "EXPLICIT"), "in.txt:4: .*needs coordinates"),
        ("tsp", TSPLIB.replace("NODE_", "FIXED_EDGES_SECTION\n1 2\n-1\nNODE_"), "in.txt:5: .*fixed edges"),
        ("tsp", TSPLIB.replace(": TSP", ": CVRP"), "in.txt:2: the TYPE is CVRP"),
        ("tsp", TSPLIB.replace("EUC_2D", "MAN_2D"), "in.txt:4: .*not MAN_2D"),
        ("tsp", TSPLIB.replace(": 3", ": 4"), "in.txt:3: the DIMENSION is 4, but 3"),
        ("tsp", TSPLIB.replace("2 3 -1", "2 nan -1"), "in.txt:7: .*nan"),
        ("tsp", TSPLIB.replace("2 3 -1", "2 3"), "in.txt:7: expected a city"),
        ("tsp", TSPLIB.replace("2 3 -1", "1 3 -1"), "in.txt:7: city 1 is listed twice"),
        ("tsp", TSPLIB.replace(CITIES, ""), "no coordinates"),
        ("tsp", TSPLIB + TSPLIB, "in.txt:10: there is more after EOF"),
        ("tsp", "0 0 1 1 2 0\n0 0 1 1 2\n", "in.txt:2: 5 numbers do not make points"),
        ("tsp", "0 0 1 1 2 0 output 0 1 2\n", "in.txt:1: the output 0 .* count from 1"),
        ("tsp", "0 0 1 1 2 0 output 1 2\n", "in.txt:1: a tour of 3 points needs 3 labels"),
        ("tsp", "0 0\n1 1 1\n", "in.txt:2: expected a point of 2 numbers"),
        ("tsp", "1,0,0,10\n2,3,0,20\n", "in.txt:1: expected a point of 2 numbers, not 3"),
        ("tsp", "1 0 0 1 1 1\n2 3 0 1 1 1\n3 4 4 1 1 1", "in.txt:1: expected a point of 2 numbers, not 5"),
        ("tsp", "0,1\n0.5,0.25\n", "in.txt:1: 0,1 could be headings"),
        ("tsp", "x,y,z\n0,0,1\n", "in.txt:2: the column z would be left out"),
        ("tsp", TSPLIB.replace("2 3 -1", "2 3,000 -1"), "in.txt:7: the comma in 3,000"),
        ("hull", "0 0 1 0 1 1 0 1 output 1 2 4 3 1", "in.txt:1: the labels are no hull"),
        ("tsp", "name,x,y\na,1,1\nTotal,1,1\n", "in.txt:3: the last row looks like a total"),
        ("tsp", "nan 0\n1 1\n2 0\n", "in.txt:1: .*nan"),
        ("tsp", "x,y\n0,0\n1,\n", "in.txt:3: a number is missing"),
        ("tsp", "x,y\n0,0\n1,NaN\n", "in.txt:3: .*finite"),
        ("tsp", "x;y\n1,234;0\n2;1\n", "in.txt:2: the comma in 1,234"),
        ("tsp", "a,b\n0,0\n", "in.txt:1: expected a header with x and y.*--point_columns"),
        ("tsp", "lat,lon\n120,0\n", "latitude"),
        ("tsp", "x,y\n" + "0,0\n" * 5001, "in.txt:5002: over the limit of 5,000"),
        ("tsp", '{"points": [[0, 0]]}\n{"points": [[0, 0], [1]]}', "in.txt:2: .*all of one length"),
        ("tsp", '{"points": [[0, null]]}', "in.txt:1: .*finite"),
        ("tsp", '{"points": [[0, 0, 0]]}', "in.txt:1: each point must have 2 numbers"),
        ("tsp", '{"points": []}', "in.txt:1: tsp needs at least 1 point"),
        ("tsp", "\n", "no instances"),
        ("hull", '{"points": [[0, 0], [1, 1]]}', "in.txt:1: hull needs at least 3 points"),
        ("delaunay", '{"points": [[0, 0], [1, 1], [2, 0]], "labels": [[0, 1, 1]]}', "in.txt:1: the labels repeat"),
        ("pointer", '{"points": [[0], [1]], "labels": [1, 2]}', "in.txt:1: the label 2 .* from 0"),
        ("pointer", '{"points": [[0], [1]], "labels": [1, 1]}', "in.txt:1: .*index 1 more than once"),
        ("pointer", '{"points": [[0], [1]], "labels": [0.5]}', "in.txt:1: .*whole numbers"),
        ("pointer", '{"points": [[0], [1]]}', 'in.txt:1: the "labels" are missing'),
        ("pointer", '{"items": ["a", "b"], "indices": [0]}', "in.txt:1: .*lists of numbers"),
        (
            "pointer",
            '{"items": [[0]], "indices": []}\n{"items": [[0, 1]], "indices": []}',
            "in.txt:2: these items have 2",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_is_named_with_its_line(tmp_path, problem, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "in.txt", text, problem)


PIECES = ["1", "2.5", "-3", "1,5", "e", " ", ",", ";", "\n", "\n", '"', "x", "y", "output", "[", "]", '{"points":', "}"]


@given(
    st.lists(st.sampled_from([*PIECES, *TSPLIB.splitlines(keepends=True)]), max_size=14),
    st.sampled_from(["tsp", "sort"]),
)
def test_any_text_gives_instances_or_an_input_error(tmp_path, pieces, problem):
    try:
        rows = read(tmp_path, "in.txt", "".join(pieces), problem)
    except InputError as error:
        assert "in.txt" in str(error)
    else:
        assert all(np.isfinite(row["points"]).all() for row in rows)
