"""The other Hugging Face libraries work with these models."""

import json
import re

import evaluate
import pytest
from datasets import ClassLabel, Dataset, Features, List, Value
from transformers import TrainerCallback
from transformers.integrations import integration_utils

from hf_seq import generate_flights, generate_reviews
from hf_seq.checkpoints import load_checkpoint
from hf_seq.cli import main
from hf_seq.metrics import SpanF1
from tests.support.fake_hub import TOKEN
from tests.support.processes import WITHOUT_PACKAGE, run_python

BRIEF = {
    "classify": "--hidden_size 32 --max_steps 200 --eval_steps 200 --adversarial_step 0 --learning_rate 0.01",
    "translate": "--hidden_size 16 --intermediate_size 16 --max_steps 2 --eval_steps 2",
    "hull": "--train_instances 20 --test_instances 2 --max_steps 2 --eval_steps 2",
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    for task, flags in BRIEF.items():
        assert main(["train", task, *flags.split(), "--output_dir", str(folder / task)]) == 0
    return folder


class Accuracy(evaluate.Metric):
    """Stands in for `evaluate.load("accuracy")`, which needs the Hub."""

    def _info(self):
        return evaluate.MetricInfo("", "", Features(predictions=Value("int32"), references=Value("int32")))

    def _compute(self, predictions, references):
        return {"accuracy": sum(a == b for a, b in zip(predictions, references, strict=True)) / len(references)}


def test_the_evaluator_for_tokens_gives_the_packages_score(demo_model):
    flights, (task, fill) = generate_flights(60, seed=5), load_checkpoint(str(demo_model), "cpu")
    # An unknown word is spelled out, and some references are made wrong.
    rows = {"words": [["Qxzv", *own] for own in flights["words"]], "tags": [["O", *own] for own in flights["tags"]]}
    rows["tags"][:10] = [["O"] * len(own) for own in rows["tags"][:10]]
    features = Features(words=List(Value("string")), tags=List(ClassLabel(names=list(fill.model.config.tags))))
    found = evaluate.evaluator("token-classification").compute(
        str(demo_model), Dataset.from_dict(rows, features), metric=SpanF1(), input_column="words", label_column="tags"
    )
    assert 0.5 < found["f1"] == pytest.approx(task.evaluate(fill, Dataset.from_dict(rows))["slot_f1"]) != 1


def test_the_evaluator_for_texts_gives_the_packages_score(trained):
    reviews, (task, classify) = generate_reviews(100, seed=5), load_checkpoint(str(trained / "classify"), "cpu")
    numbers = classify.model.config.label2id
    data = Dataset.from_dict({"text": reviews["text"][:], "label": [numbers[own] for own in reviews["label"]]})
    found = evaluate.evaluator("text-classification").compute(
        str(trained / "classify"), data, metric=Accuracy(), label_mapping=numbers
    )
    assert 0.6 < found["accuracy"] == task.evaluate(classify, reviews)["accuracy"]


def test_report_to_reaches_the_tracker(run, tmp_path, monkeypatch):
    logged = []

    class Tracker(TrainerCallback):
        def on_log(self, args, state, control, logs=None, **options):
            logged.append(logs)

    monkeypatch.setitem(integration_utils.INTEGRATION_TO_CALLBACK, "tensorboard", Tracker)
    [scores] = run("train", "hull", *BRIEF["hull"].split(), "--output_dir", tmp_path, "--report_to", "tensorboard")
    history = json.loads((tmp_path / "results.json").read_text("utf-8"))["history"]
    assert [own["loss"] for own in logged if "loss" in own] == [own["loss"] for own in history if "loss" in own] != []
    assert [own["eval_accuracy"] for own in logged if "eval_accuracy" in own] == [scores["validation_accuracy"]]


def test_each_cards_example_runs_from_the_hub_without_the_package(trained, demo_model, hub, tmp_path, capsys):
    folders = {"slots": str(demo_model)} | {task: str(trained / task) for task in BRIEF}
    push = "from hf_seq.checkpoints import load_checkpoint\n" + "".join(
        f"load_checkpoint({folder!r}, 'cpu')[1].push_to_hub('user/{task}', token={TOKEN!r})\n"
        for task, folder in folders.items()
    )
    run_python("-c", push, cwd=tmp_path, env=hub.env)
    script = ""
    for task, folder in folders.items():
        card = hub.repos[f"user/{task}"]["README.md"].decode()
        [example] = [code for code in re.findall(r"```python\n(.*?)```", card, re.DOTALL) if "hf_seq" not in code]
        example = f"import torch; torch.manual_seed(0)\n{example}"
        exec(example.replace(f'"user/{task}"', repr(folder)), {})
        script += example
    without = run_python("-c", WITHOUT_PACKAGE + script, cwd=tmp_path, env=hub.env).stdout
    rounded = [
        re.sub(r"\d+\.\d+", lambda own: f"{float(own[0]):.2f}", out) for out in (without, capsys.readouterr().out)
    ]
    assert rounded[0] == rounded[1] and without.count("\n") >= len(folders)
