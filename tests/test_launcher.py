"""Mixed precision and sharding, set by flags or through the environment variables of `accelerate launch`."""

import importlib.metadata
import json
import math

import pytest
import torch

import hf_seq
from hf_seq.tasks import TASKS
from hf_seq.trainer import TaskTrainer

PRECISION_VARIABLE = "ACCELERATE_MIXED_PRECISION"


@pytest.fixture
def command(tmp_path):
    flags = "--hidden_size 16 --num_hidden_layers 1 --train_instances 8 --test_instances 2 --eval_steps 100"
    return ["train", "sort", *flags.split(), "--max_steps", 1, "--output_dir", tmp_path]


@pytest.fixture
def trainers(monkeypatch):
    """Record each trainer that runs."""
    instances = []
    train = TaskTrainer.train

    def record_trainer(self, **options):
        instances.append(self)
        return train(self, **options)

    monkeypatch.setattr(TaskTrainer, "train", record_trainer)
    return instances


@pytest.fixture
def inject_overflows(monkeypatch):
    """Install the loss scaler that Accelerate uses on a GPU, and make the gradients of the first steps infinite."""

    def inject_overflows(step_count):
        train = TaskTrainer.train

        def train_with_scaler(self, **options):
            self.accelerator.scaler = torch.amp.GradScaler("cpu")

            def overflow(gradient):
                return gradient + math.inf if self.state.global_step < step_count else gradient

            next(self.model.parameters()).register_hook(overflow)
            return train(self, **options)

        monkeypatch.setattr(TaskTrainer, "train", train_with_scaler)

    return inject_overflows


def read_strict_json(path):
    return json.loads(path.read_text(encoding="utf-8"), parse_constant=pytest.fail)


def test_training_continues_after_overflow_and_writes_valid_json(run, command, tmp_path, inject_overflows):
    inject_overflows(2)
    run(*command, "--max_steps", 4, "--max_grad_norm", "inf")
    history = read_strict_json(tmp_path / "results.json")["history"]
    assert ["grad_norm" in entry for entry in history if "loss" in entry] == [False, False, True, True]
    assert read_strict_json(tmp_path / "run.json")["max_grad_norm"] == "Infinity"
    run(*command, "--max_steps", 4, "--max_grad_norm", "inf")


def test_overflow_at_every_loss_scale_is_divergence(refusal, command, inject_overflows):
    inject_overflows(40)
    assert "after step 30. Lower --learning_rate" in refusal(*command, "--max_steps", 40, "--save_steps", 100)


def test_undefined_metric_is_null(run, command, tmp_path, monkeypatch):
    task_class = type(TASKS["sort"])
    evaluate = task_class.evaluate
    monkeypatch.setattr(task_class, "evaluate", lambda *arguments: evaluate(*arguments) | {"ratio": math.nan})
    assert run(*command)[0]["test_ratio"] is None
    assert read_strict_json(tmp_path / "results.json")["scores"]["test"]["ratio"] is None


@pytest.mark.parametrize(
    ("launcher_precision", "flags", "task_default", "expected"),
    [
        ("bf16", "", False, "bf16"),
        ("bf16", "--bf16 false", False, "no"),
        ("fp16", "--bf16", False, "bf16"),
        ("no", "", True, "bf16"),
        # A CPU has no fp16 autocast in Accelerate.
        ("fp16", "", True, "no"),
        ("no", "--fp16", True, "no"),
    ],
)
def test_flags_override_launcher_and_launcher_overrides_task(
    run, command, tmp_path, monkeypatch, trainers, launcher_precision, flags, task_default, expected
):
    monkeypatch.setenv(PRECISION_VARIABLE, launcher_precision)
    monkeypatch.setattr(type(TASKS["sort"]), "training_defaults", lambda *_: {"bf16": task_default})
    run(*command, *flags.split(), "--use_cpu")
    [trainer] = trainers
    assert trainer.accelerator.mixed_precision == expected
    assert trainer.args.bf16 == (expected == "bf16")
    assert read_strict_json(tmp_path / "results.json")["precision"] == {"bf16": "bfloat16", "no": None}[expected]


def test_launcher_precision_is_part_of_run_identity(run, refusal, command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv(PRECISION_VARIABLE, "bf16")
        scores = run(*command)
    assert "differs in bf16" in refusal(*command)
    assert run(*command, "--bf16") == scores


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("ACCELERATE_USE_FSDP", "true", "--use_fsdp"),
        ("ACCELERATE_USE_DEEPSPEED", "true", "--use_deepspeed"),
        ("ACCELERATE_USE_MEGATRON_LM", "true", "--use_megatron_lm"),
        ("ACCELERATE_USE_PARALLELISM_CONFIG", "true", "--use_parallelism_config"),
        (PRECISION_VARIABLE, "fp8", "got fp8"),
    ],
)
def test_unsupported_launcher_mode_is_rejected_before_reading_data(
    refusal, command, monkeypatch, variable, value, message
):
    monkeypatch.setenv(variable, value)
    assert message in refusal(*command, "--train", "missing.jsonl")


@pytest.mark.parametrize("flag", ["--fsdp true", "--fsdp_config a.json", "--deepspeed a.json", "--fp16_full_eval"])
def test_unsupported_flag_is_rejected(refusal, command, flag):
    assert f"{flag.split()[0]} is not supported" in refusal(*command, *flag.split())


def test_training_needs_no_package_metadata(run, command, tmp_path, monkeypatch):
    get_distribution = importlib.metadata.distribution
    monkeypatch.setattr(importlib.metadata, "distribution", lambda name: get_distribution(name.replace("hf-seq", "x")))
    run(*command)
    assert read_strict_json(tmp_path / "results.json")["versions"]["hf-seq"] == hf_seq.__version__
