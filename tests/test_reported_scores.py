"""The metrics of a run equal those of `hf-seq evaluate` on the model that it saved."""

import pytest
import torch

from hf_seq import generate_flights, generate_phrases, generate_points, generate_reviews
from hf_seq.tasks import TASKS

TASK_CASES = {
    "slots": (lambda: generate_flights(24), "--embedding_size 16"),
    "classify": (lambda: generate_reviews(24), ""),
    "translate": (lambda: generate_phrases(12), "--source_lang en --target_lang de"),
    "sort": (lambda: generate_points("sort", 24, [8]), "--num_hidden_layers 1"),
}


@pytest.mark.parametrize("task_name", TASK_CASES)
def test_run_reports_scores_of_saved_model(run, tmp_path, monkeypatch, task_name):
    generate_dataset, flags = TASK_CASES[task_name]
    data_path = tmp_path / "data.jsonl"
    generate_dataset().to_json(data_path)
    task_class = type(TASKS[task_name])
    evaluate = task_class.evaluate

    def evaluate_with_checksum(self, pipeline, dataset):
        """Add a metric that changes with any rounding, since accuracies rarely do."""
        model = pipeline.model
        inputs = {"input_ids": torch.arange(4, 12)[None]}
        if task_name == "translate":
            inputs["decoder_input_ids"] = inputs["input_ids"]
        if task_name == "sort":
            inputs = {"points": torch.arange(4.0).view(1, 4, 1).sin(), "labels": torch.arange(4)[None]}
        with torch.no_grad():
            checksum = model(**inputs).logits.clamp(min=-100).double().sum().item()
        return evaluate(self, pipeline, dataset) | {"checksum": checksum}

    monkeypatch.setattr(task_class, "evaluate", evaluate_with_checksum)
    flags += " --hidden_size 16 --max_steps 8 --eval_steps 4 --save_steps 8 --bf16 --weight_averaging 1"
    data_flags = ["--train", data_path, "--test", data_path]
    [reported] = run("train", task_name, *data_flags, *flags.split(), "--output_dir", tmp_path / "output")
    [evaluated] = run("evaluate", tmp_path / "output", "--test", data_path)
    del evaluated["examples"]
    for name, value in evaluated.items():
        assert reported[f"test_{name}"] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-6)), name


def test_final_scores_are_computed_without_tf32(run, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.training_args.is_torch_tf32_available", lambda: True)
    task_class = type(TASKS["sort"])
    evaluate = task_class.evaluate
    precisions = []

    def record_precision(*arguments):
        precisions.append(torch.backends.fp32_precision)
        return evaluate(*arguments)

    monkeypatch.setattr(task_class, "evaluate", record_precision)
    flags = "--hidden_size 16 --train_instances 8 --test_instances 2 --max_steps 1 --tf32 true".split()
    run("train", "sort", *flags, "--output_dir", tmp_path)
    assert precisions[:3] == ["tf32", "none", "none"]
