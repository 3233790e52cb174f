"""Kills, Ctrl-C, divergence and full disks."""

import json
import os
import re
import resource
import signal
from contextlib import contextmanager

import pytest
from safetensors.torch import load_file

from hf_seq import generate_flights
from hf_seq.checkpoints import load_checkpoint
from hf_seq.cli import main
from hf_seq.tasks.slots import SlotsTask
from hf_seq.trainer import TaskTrainer
from tests.support.processes import ROOT, run_python

SMALL = "--hidden_size 16 --embedding_size 16 --trigram_buckets 64 --per_device_train_batch_size 4".split()


def build_command(directory):
    generate_flights(30).to_json(directory / "flights.jsonl")
    flags = ["--max_steps", "9", "--save_steps", "3", "--eval_steps", "6"]
    return ["train", "slots", "--train", str(directory / "flights.jsonl"), *SMALL, *flags]


@pytest.fixture
def command(tmp_path):
    return build_command(tmp_path)


@pytest.fixture(scope="module")
def uninterrupted_weights(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    assert main([*build_command(directory), "--output_dir", str(directory)]) == 0
    return weights(directory)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def before_step(monkeypatch, step, act):
    original = TaskTrainer.training_step

    def training_step(self, *arguments):
        if self.state.global_step == step:
            act(self)
        return original(self, *arguments)

    monkeypatch.setattr(TaskTrainer, "training_step", training_step)


@contextmanager
def files_up_to(size):
    """Writes then fail as on a full disk, in every library's own way."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize(("processes", "stride"), [(1, 53), (2, 131)])
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_weights(command, tmp_path, processes, stride):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    run_python(ROOT / "tests/support/killed.py", processes, stride, *command, cwd=tmp_path, env=env, timeout=300)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    assert len({frozenset(path.name for path in (tmp_path / name).iterdir()) for name in ("broken", "whole")}) == 1
    left = json.loads((tmp_path / "left.json").read_text())
    assert any(set(checkpoints.values()) == {True, False} for checkpoints in left), "No kill fell within a save."


def test_a_refused_command_leaves_the_run_that_it_would_overwrite(command, tmp_path, monkeypatch, refusal):
    command = [*command, "--output_dir", str(tmp_path / "out")]
    before_step(monkeypatch, 4, lambda _: signal.raise_signal(signal.SIGINT))
    assert main(command) == 130
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    assert "wandb" in refusal(*command, "--seed", 2, "--overwrite_output_dir", "--report_to", "wandb").lower()
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_step_under_way(command, uninterrupted_weights, tmp_path, monkeypatch, number):
    usual = signal.getsignal(number)
    with monkeypatch.context() as patch:
        before_step(patch, 4, lambda _: signal.raise_signal(number))
        assert main([*command, "--output_dir", str(tmp_path / "broken")]) == 130
    assert (tmp_path / "broken/checkpoint-5/trainer_state.json").is_file() and signal.getsignal(number) is usual
    assert main([*command, "--output_dir", str(tmp_path / "broken")]) == 0
    assert weights(tmp_path / "broken") == uninterrupted_weights


@pytest.mark.parametrize("factor", [float("nan"), 1e5])
def test_a_diverging_run_names_its_last_good_checkpoint(command, tmp_path, monkeypatch, refusal, factor):
    before_step(monkeypatch, 7, lambda trainer: trainer.model.intent_classifier.weight.data.normal_().mul_(factor))
    message = refusal(*command, "--output_dir", tmp_path / "out")
    kept = re.search(r"Lower --learning_rate.* --model (\S+checkpoint-6) ", message)[1]
    assert all(own.abs().max() < 100 for own in load_checkpoint(kept, "cpu")[1].model.parameters())


@pytest.mark.parametrize("size", [100, 30_000, 60_000])
def test_a_full_disk_leaves_a_run_that_resumes(command, uninterrupted_weights, tmp_path, monkeypatch, refusal, size):
    with monkeypatch.context() as patch, files_up_to(size) as fill_the_disk:
        before_step(patch, 4, fill_the_disk)
        message = refusal(*command, "--output_dir", tmp_path / "broken")
    assert re.search("Cannot write to .* MB are free.* resumes from checkpoint-3", message)
    assert main([*command, "--output_dir", str(tmp_path / "broken")]) == 0
    assert weights(tmp_path / "broken") == uninterrupted_weights


def test_an_old_model_stays_until_the_new_one_is_whole(command, tmp_path, monkeypatch, refusal):
    out = tmp_path / "out"
    assert main([*command, "--output_dir", str(out)]) == 0
    old = weights(out)
    with monkeypatch.context() as patch, files_up_to(30_000) as fill_the_disk:
        patch.setattr(SlotsTask, "finish", fill_the_disk)
        assert "Cannot write" in refusal(*command, "--output_dir", out, "--seed", 1, "--overwrite_output_dir")
    assert weights(out) == old and load_checkpoint(str(out), "cpu")[1]("to Oslo")["intent"]

    sizes = ["--train_instances", "8", "--test_instances", "2", "--max_steps", "1"]
    assert main(["train", "sort", *sizes, "--output_dir", str(out), "--overwrite_output_dir"]) == 0
    assert not [*out.glob("token*"), *out.glob(".*"), *out.glob("checkpoint*")]
    assert all(name.startswith("network.") for name in load_file(out / "model.safetensors"))


def test_a_run_stopped_after_its_last_step_takes_no_more(command, uninterrupted_weights, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(SlotsTask, "finish", lambda *_: signal.raise_signal(signal.SIGINT))
        assert main([*command, "--output_dir", str(tmp_path / "broken")]) == 130
    assert main([*command, "--output_dir", str(tmp_path / "broken")]) == 0
    assert weights(tmp_path / "broken") == uninterrupted_weights


def test_a_stop_at_an_epochs_end_loses_no_validation(command, tmp_path, monkeypatch):
    command += ["--eval_strategy", "epoch", "--output_dir", str(tmp_path)]
    with monkeypatch.context() as patch:
        before_step(patch, 6, lambda _: signal.raise_signal(signal.SIGINT))
        assert main(command) == 130
    assert main(command) == 0
    history = json.loads((tmp_path / "results.json").read_text("utf-8"))["history"]
    assert [entry["step"] for entry in history if "eval_slot_f1" in entry] == [7, 9]


def test_a_refused_command_removes_nothing(command, tmp_path, monkeypatch, refusal):
    command += ["--output_dir", str(tmp_path), "--overwrite_output_dir"]
    before_step(monkeypatch, 4, lambda _: signal.raise_signal(signal.SIGINT))
    assert main(command) == 130
    files = sorted(tmp_path.rglob("*"))
    assert "its own start" in refusal(*command, "--model", tmp_path / "checkpoint-5")
    assert "no such folder" in refusal(*command, "--model", "missing")
    assert "must be odd" in refusal(*command, "--context_window", 2)
    assert sorted(tmp_path.rglob("*")) == files


def test_an_outlier_in_a_regression_is_no_divergence(tmp_path, run):
    rows = [f"word {at % 5},{10_000.5 if at == 7 else at % 5}" for at in range(400)]
    (path := tmp_path / "prices.csv").write_text("\n".join(["text,label", *rows]))
    flags = ["--problem_type", "regression", "--hidden_size", 8, "--num_train_epochs", 1, "--eval_steps", 100]
    run("train", "classify", "--train", path, "--validation", path, *flags, "--output_dir", tmp_path / "out")
    losses = [
        own["loss"] for own in json.loads((tmp_path / "out/results.json").read_text())["history"] if "loss" in own
    ]
    assert max(losses) > 50 * max(losses[0], 1)
