import json
import random
import re

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from safetensors.torch import load_file
from torch.testing import assert_close

from hf_seq import generate_pages, generate_points, load_points
from hf_seq.cards import write_card
from hf_seq.cli import main
from hf_seq.metrics import PointingScores
from hf_seq.pointer_plots import _title
from hf_seq.problems import find_problem
from hf_seq.tasks import TASKS
from hf_seq.trainer import TaskTrainer

SMALL = ["--max_points", "10", "--min_points", "5", "--train_instances", "640", "--test_instances", "50"]
QUIET = ["--eval_steps", "0.5", "--save_steps", "0.5"]
TSPLIB = (
    "NAME : $\\box$ \x1b\nTYPE : TSP\nEDGE_WEIGHT_TYPE : EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 30 40\n3 30 0\n4 0 40\n"
)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("task", "steps", "score", "least"),
    [
        ("hull", 200, "accuracy", 0.8),
        ("sort", 100, "accuracy", 0.9),
        ("delaunay", 400, "triangle_coverage", 0.6),
        ("tsp", 100, "gap", -0.04),
    ],
)
def test_a_task_learns_from_nothing_but_its_name(run, tmp_path, task, steps, score, least):
    [scores] = run("train", task, "--output_dir", tmp_path, "--max_steps", steps, *SMALL, *QUIET)
    assert scores[f"test_{score}"] * (-1 if score == "gap" else 1) >= least
    assert scores["test_decoding"] == "greedy, the network alone"
    card = (tmp_path / "README.md").read_text()
    assert f"| **This model** | {100 * scores[f'test_{score}']:.2f} |" in card
    assert ("SciPy" in card) == (task in ("hull", "delaunay")) and ("Greedy start" in card) == (task == "tsp")
    for code in re.findall(r"```python\n(.*?)```", card, re.DOTALL):
        exec(code.replace('model_id = "."', f"model_id = {str(tmp_path)!r}"), {})


def test_policy_gradient_needs_no_labels_and_keeps_the_least_gap(run, tmp_path, monkeypatch):
    batches, step = [], TaskTrainer.training_step
    monkeypatch.setattr(TaskTrainer, "training_step", lambda *own: batches.append(set(own[2])) or step(*own))
    flags = ["--policy_starts", 4, "--num_hidden_layers", 1, "--max_steps", 120, "--eval_steps", 0.25]
    [scores] = run("train", "tsp", "--output_dir", tmp_path, *flags, *SMALL)
    history = json.loads((tmp_path / "results.json").read_text())["history"]
    assert batches == [{"points", "is_filler", "attention_mask"}] * 120 and scores["test_gap"] < 0.08
    assert scores["validation_gap"] == min(entry["eval_gap"] for entry in history if "eval_gap" in entry)


@pytest.mark.parametrize("flags", [[], ["--policy_starts", 3]])
def test_an_interrupted_run_ends_with_the_same_weights(run, tmp_path, monkeypatch, flags):
    command = ["train", "tsp", *flags, "--num_hidden_layers", 1, "--max_steps", 8, *SMALL, *QUIET, "--output_dir"]
    run(*command, tmp_path / "whole")
    step = TaskTrainer.training_step

    def interrupt(trainer, *rest):
        if trainer.state.global_step == 6:
            raise KeyboardInterrupt
        return step(trainer, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(TaskTrainer, "training_step", interrupt)
        assert main([*map(str, command), str(tmp_path / "broken")]) == 130
    run(*command, tmp_path / "broken")
    assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in ("whole", "broken")), atol=0, rtol=0)


def test_a_baseline_trains_on_one_size_and_refuses_others(run, refusal, tmp_path):
    command = ["train", "hull", "--architecture", "seq2seq", "--hidden_size", 8, "--max_steps", 2, *SMALL]
    assert "serves 10 points only; the data has 5 to 10" in refusal(*command, "--output_dir", tmp_path / "a")
    assert "test data: example 1: this seq2seq" in refusal(
        *command, "--min_points", 10, "--test_sizes", 12, "--output_dir", tmp_path / "b"
    )
    [scores] = run(*command, "--min_points", 10, "--max_steps", 30, "--output_dir", tmp_path / "c")
    assert scores["test_accuracy"] < 0.2
    results = json.loads((tmp_path / "c/results.json").read_text())
    results["scores"]["test"] |= {"area_coverage": "FAIL", "area_coverage@10": "FAIL"}
    write_card(tmp_path / "c", results, "baseline", "c")
    assert "| FAIL |" in (tmp_path / "c/README.md").read_text()
    inputs = write_lines(tmp_path / "in.jsonl", generate_points("hull", 1, [7]))
    assert "built for exactly 10 points, not 7" in refusal("predict", tmp_path / "c", inputs)


def test_reading_order_is_learnt_from_a_users_file(run, tmp_path):
    generate_pages(300).select_columns(["points", "labels"]).to_json(tmp_path / "pages.jsonl")
    run(
        "train",
        "pointer",
        "--train",
        tmp_path / "pages.jsonl",
        "--max_steps",
        250,
        *QUIET,
        "--output_dir",
        tmp_path / "out",
    )
    pages = generate_pages(40, seed=1)
    answers = run("predict", tmp_path / "out", write_lines(tmp_path / "new.jsonl", pages), "--plot", tmp_path / "a.png")
    assert sum(answer["indices"] == page["labels"] for answer, page in zip(answers, pages, strict=True)) >= 28
    assert len(list(tmp_path.glob("a*.png"))) == 20


@pytest.mark.parametrize("structure", ["subset", "selection"])
def test_a_selection_is_learnt_with_or_without_its_order(run, refusal, tmp_path, structure):
    rng, rows = np.random.default_rng(0), []
    for size in rng.integers(1, 7, 500):
        # A price, a time stamp that needs double precision, a flag, and a constant.
        items = np.stack(
            [rng.uniform(0, 900, size), 1.7e9 + rng.random(size), rng.integers(2, size=size), [7] * size], 1
        )
        order = np.arange(size) if structure == "subset" else items[:, 1].argsort()
        rows.append({"items": items.tolist(), "indices": [int(index) for index in order if items[index, 2]]})
    data, out = write_lines(tmp_path / "train.jsonl", rows), tmp_path / "out"
    [scores] = run("train", "pointer", "--train", data, "--max_steps", 300, *QUIET, "--output_dir", out)
    assert json.loads((out / "config.json").read_text())["structure"] == structure
    assert scores["validation_accuracy"] >= 0.9
    narrow = write_lines(tmp_path / "narrow.jsonl", [{"items": [[1, 2]], "indices": [0]}])
    assert "narrow.jsonl:1: each point must have 4 numbers" in refusal("predict", out, narrow)
    assert "must have 4 numbers" in refusal("evaluate", out, "--test", narrow)
    assert "needs" in refusal(
        "train", "pointer", "--train", data, "--structure", "permutation", "--output_dir", tmp_path / "b"
    )


def test_a_bundled_model_can_be_fine_tuned_but_not_reshaped(run, refusal, tmp_path):
    command = ["train", "tsp", "--model", "bundled:tsp", "--max_steps", 2, "--learning_rate", 1e-5, *SMALL]
    assert run(*command, "--policy_starts", 2, "--output_dir", tmp_path / "a")[0]["test_gap"] < 0.005
    assert "cannot change" in refusal(*command, "--hidden_size", 8, "--output_dir", tmp_path / "b")


def test_tsplib_in_and_out(run, refusal, tmp_path):
    (path := tmp_path / "box.tsp").write_text(TSPLIB)
    [answer] = run("predict", "bundled:tsp", "--no_polish", path)
    assert (answer["indices"], answer["length"]) == ([0, 2, 1, 3], 140) and "network_length" not in answer
    tour = run("predict", "bundled:tsp", path, "--output_format", "tsplib")
    assert tour[1:] == ["COMMENT : Length 140", "TYPE : TOUR", "DIMENSION : 4", "TOUR_SECTION", *"1324", "-1", "EOF"]
    assert "does not apply" in refusal("predict", "bundled:hull", path, "--output_format", "tsplib")


def test_evaluate_says_what_it_scored(run, tmp_path):
    data = write_lines(tmp_path / "test.jsonl", generate_points("tsp", 6, [40, 60]).remove_columns("labels"))
    [[greedy], [searched], [polished]] = (
        run("evaluate", "bundled:tsp", "--test", data, *flags) for flags in ([], ["--num_beams", 16], ["--polish"])
    )
    assert greedy["gap"] > searched["gap"] > polished["gap"] - 1e-9 and polished["gap"] < 1e-4
    assert greedy["gap"] == pytest.approx((greedy["gap@40"] + greedy["gap@60"]) / 2)
    assert searched["decoding"] == "best of 16 rollouts, the network alone" and "polished" in polished["decoding"]


@pytest.mark.parametrize("name", ["hull", "delaunay"])
def test_evaluate_accuracy_is_the_fraction_that_predict_does_not_repair(run, tmp_path, name):
    instances = [
        [[8, 4], [0, 0], [8, 1], [7, 2], [2, 1], [9000, 9000]],
        [[x, y] for x in range(3) for y in range(3)],
        *([[0, 0], [0, 0], [width, 0], [width, 1], [0, 1]] for width in (1, 2, 3, 1e14)),
        *np.random.default_rng(0).random((4, 12, 2)).tolist(),
    ]
    data = write_lines(tmp_path / "test.jsonl", [{"points": points} for points in instances])
    repaired_fraction = np.mean([prediction["repaired"] for prediction in run("predict", f"bundled:{name}", data)])
    assert 0 < repaired_fraction < 1

    [network_scores] = run("evaluate", f"bundled:{name}", "--test", data)
    assert network_scores["accuracy"] == pytest.approx(1 - repaired_fraction)
    assert network_scores["decoding"] == "greedy, the network alone"

    [polished_scores] = run("evaluate", f"bundled:{name}", "--test", data, "--polish")
    assert polished_scores["accuracy"] == 1
    assert polished_scores["repaired"] == pytest.approx(repaired_fraction)
    assert polished_scores["decoding"] == "greedy, verified and repaired by a classical algorithm"


@pytest.mark.parametrize("metric", ["EUCLIDEAN", "GREAT_CIRCLE", "ATT"])
def test_tour_metrics_equal_the_predicted_lengths(run, tmp_path, metric):
    instances = (80 * np.random.default_rng(0).random((3, 30, 2))).tolist()
    labels = list(range(30))
    rows = [{"points": points, "labels": labels, "metric": metric} for points in instances]
    data = write_lines(tmp_path / "test.jsonl", rows)
    predictions = run("predict", "bundled:tsp", data, "--no_polish", "--num_beams", 1)
    [scores] = run("evaluate", "bundled:tsp", "--test", data)
    assert scores["length"] == pytest.approx(np.mean([prediction["length"] for prediction in predictions]))
    metric_scores = PointingScores("tsp", keep_in_memory=True).compute(
        predictions=[prediction["indices"] for prediction in predictions],
        references=[labels] * 3,
        points=instances,
        metric=load_points(data, "tsp")["metric"],
    )
    assert metric_scores.items() <= scores.items()


def test_evaluate_rejects_a_large_search_before_solving_for_labels(refusal, tmp_path, monkeypatch):
    monkeypatch.setattr(find_problem("tsp"), "solve", lambda *_, **__: pytest.fail("The labels were solved for."))
    data = write_lines(tmp_path / "test.jsonl", [{"points": np.random.default_rng(0).random((5000, 2)).tolist()}])
    message = refusal("evaluate", "bundled:tsp", "--test", data, "--num_beams", 4096)
    assert "at most 200 for 5,000 points, got 4,096" in message


def test_text_output_and_plot_title_report_a_repair(run, tmp_path):
    data = write_lines(tmp_path / "in.jsonl", [{"points": [[8, 4], [0, 0], [8, 1], [7, 2], [2, 1], [9000, 9000]]}])
    assert run("predict", "bundled:hull", data, "--output_format", "text") == ["1 2 5", "  repaired: True"]
    [prediction] = run("predict", "bundled:hull", data)
    assert _title(find_problem("hull"), prediction) == "Repaired prediction: 3 corners"


def test_custom_items_with_latitudes_are_trained_on_as_written(tmp_path):
    points = [[60.0, 10.0], [61.0, 14.0]]
    data = write_lines(tmp_path / "train.jsonl", [{"points": points, "labels": [1, 0], "metric": "GREAT_CIRCLE"}])
    task = TASKS["pointer"]
    setup = task.set_up(load_points(data), task.options_class(), {}, None)
    [example], _ = setup.examples.draw([0], random.Random(0))
    assert example["points"].tolist() == points


@pytest.mark.parametrize("name", ["tsp", "hull", "delaunay"])
def test_plots_are_drawn_with_the_users_name_as_text(run, refusal, tmp_path, name):
    (path := tmp_path / "box.tsp").write_text(TSPLIB)
    run("predict", f"bundled:{name}", path, "--plot", tmp_path / "out.png")
    assert torch.tensor(imread(tmp_path / "out.png")).std() > 0.05
    assert "Cannot write" in refusal("predict", f"bundled:{name}", path, "--plot", tmp_path / "no/out.png")


def test_options_of_other_tasks_are_refused(refusal, demo_model, tmp_path):
    assert "--num_beams does not apply to a slots model" in refusal("predict", demo_model, "--num_beams", 2)
    assert "--plot does not apply" in refusal("predict", demo_model, "--plot", tmp_path / "a.png")
