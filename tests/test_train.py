import json
import re

import pytest
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import pipeline

from hf_seq import generate_flights
from hf_seq.cli import main
from hf_seq.output_directory import TEMPORARY_NAME
from hf_seq.tasks.slots import SlotsTask
from hf_seq.trainer import TaskTrainer
from tests.support.fake_hub import TOKEN
from tests.support.processes import WITHOUT_PACKAGE, run_python

SMALL = ["--hidden_size", "16", "--embedding_size", "16", "--trigram_buckets", "64"]


@pytest.fixture
def flights(tmp_path):
    generate_flights(50).to_json(tmp_path / "flights.jsonl")
    return tmp_path / "flights.jsonl"


def train(data, folder, *flags):
    return main(["train", "slots", "--train", str(data), "--output_dir", str(folder), *map(str, flags)])


def results(folder):
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))


def interrupt_at(monkeypatch, step):
    original = TaskTrainer.training_step

    def training_step(self, *arguments):
        if self.state.global_step == step:
            raise KeyboardInterrupt
        return original(self, *arguments)

    monkeypatch.setattr(TaskTrainer, "training_step", training_step)


@pytest.mark.parametrize(("accumulation", "stops"), [(1, [15]), (1, [13]), (1, [4, 19]), (5, [5])])
def test_an_interrupted_run_resumes_exactly(flights, tmp_path, monkeypatch, capsys, accumulation, stops):
    # 45 examples in batches of 4 make 12 batches an epoch, the last one short.
    flags = [*SMALL, "--per_device_train_batch_size", 4, "--gradient_accumulation_steps", accumulation]
    flags += ["--num_train_epochs", 3, "--save_steps", 2, "--eval_steps", 5, "--overwrite_output_dir"]
    assert train(flights, tmp_path / "whole", *flags) == 0
    for stop in stops:
        with monkeypatch.context() as patch:
            interrupt_at(patch, stop)
            assert train(flights, tmp_path / "broken", *flags) == 130
    torn = tmp_path / "broken" / TEMPORARY_NAME / f"checkpoint-{stops[-1] + 1}"
    torn.mkdir(parents=True)
    (torn / "trainer_state.json").write_text("{")
    capsys.readouterr()
    assert train(flights, tmp_path / "broken", *flags) == 0
    assert "Resuming from" in capsys.readouterr().err
    whole, broken = (tmp_path / name for name in ("whole", "broken"))
    assert_close(load_file(broken / "model.safetensors"), load_file(whole / "model.safetensors"), atol=0, rtol=0)
    last_losses = [
        [entry["loss"] for entry in results(run)["history"] if "loss" in entry][-1] for run in (whole, broken)
    ]
    assert last_losses[0] == last_losses[1]


def test_the_best_checkpoint_is_kept_and_ties_go_to_the_later(flights, tmp_path, monkeypatch):
    scores, seen = iter([0.5, 0.9, 0.9, 0.2]), []

    def evaluate(self, pipeline, dataset):
        seen.append(pipeline.model.classifier.weight.clone())
        return {"mean_score": next(scores, 0), "slot_f1": 0}

    monkeypatch.setattr(SlotsTask, "evaluate", evaluate)
    assert train(flights, tmp_path / "out", *SMALL, "--max_steps", 8, "--eval_steps", 2, "--save_steps", 100) == 0
    assert results(tmp_path / "out")["best_step"] == 6
    saved = load_file(tmp_path / "out" / "model.safetensors")["classifier.weight"]
    assert [torch.equal(saved, weights) for weights in seen[:4]] == [False, False, True, False]


def test_seeds_decide_the_weights(flights, tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        assert train(flights, tmp_path / name, *SMALL, "--max_steps", 1, "--warmup_steps", 0, "--seed", seed) == 0
    a, b, c = ((tmp_path / name / "model.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_a_finished_model_is_not_overwritten_unasked(flights, tmp_path, capsys):
    out, flags = tmp_path / "out", [*SMALL, "--max_steps", 2]
    assert train(flights, out, *flags) == 0
    stamp = (out / "model.safetensors").stat().st_mtime_ns
    assert train(flights, out, *flags) == 0
    assert train(flights, out, *flags, "--seed", 7) == 2
    generate_flights(50, seed=1).to_json(flights)
    assert train(flights, out, *flags) == 2
    assert "differs in train data" in capsys.readouterr().err
    assert (out / "model.safetensors").stat().st_mtime_ns == stamp
    assert train(flights, out, *flags, "--overwrite_output_dir") == 0
    assert (out / "model.safetensors").stat().st_mtime_ns != stamp
    assert not [path for path in out.iterdir() if path.is_dir() or path.suffix in (".bin", ".pt", ".pth")]


def test_a_changed_base_model_or_lost_weights_are_noticed(flights, tmp_path):
    tuning = [flights, tmp_path / "tuned", "--model", tmp_path / "base", "--max_steps", 1]
    assert train(flights, tmp_path / "base", *SMALL, "--max_steps", 1) == train(*tuning) == 0
    (tmp_path / "tuned" / "model.safetensors").unlink()
    assert train(*tuning) == 0 and (tmp_path / "tuned" / "model.safetensors").is_file()
    assert train(flights, tmp_path / "base", *SMALL, "--max_steps", 1, "--seed", 1, "--overwrite_output_dir") == 0
    assert train(*tuning) == 2


def test_frozen_vectors_from_a_file_come_through_training(flights, tmp_path):
    (tmp_path / "vectors.txt").write_text("to 3 4\nzurich 0 1\n")
    flags = [*SMALL, "--max_steps", 5, "--vectors", tmp_path / "vectors.txt", "--freeze_word_embeddings"]
    assert train(flights, tmp_path / "out", *flags) == 0
    fill = pipeline("slot-filling", model=str(tmp_path / "out"), device="cpu")
    to, zurich = fill.model.get_input_embeddings().weight[fill.tokenizer.convert_tokens_to_ids(["to", "zurich"])]
    assert_close(to / zurich[1], torch.tensor([3.0, 4.0] + [0.0] * 14))


def test_a_flag_overrides_the_recipe_and_the_recipe_the_defaults(flights, tmp_path):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        "task: slots\ntrain: user/other\ncell: gru\ncrf: false\n"
        "hidden_size: 8\nlearning_rate: 2e-3\nmax_steps: 2\neval_strategy: no"
    )
    assert train(flights, tmp_path / "out", "--recipe", recipe, "--hidden_size", 4) == 0
    config = json.loads((tmp_path / "out" / "config.json").read_text())
    assert (config["cell"], config["crf"], config["hidden_size"]) == ("gru", False, 4)
    assert results(tmp_path / "out")["learning_rate"] == 2e-3


@pytest.mark.parametrize(
    ("recipe", "flags", "message"),
    [
        ("seed: 1\nhiden_size: 3", [], r"recipe.yaml:2: Unknown setting --hiden_size\. Did you mean --hidden_size"),
        ("cell: rnn", [], "recipe.yaml:1: .*invalid choice"),
        ("seed: 1\n  cell: x", [], "recipe.yaml:2: not valid YAML"),
        ("card: {published: 3}", [], "recipe.yaml:1: .*published"),
        ("", ["--seed", -1], "--seed must be"),
        ("", ["--max_steps", 0], "--max_steps must be above 0"),
        ("", ["--learning_rate", 0], "--learning_rate must be above 0"),
        ("", ["--output_dir", "my model", "--push_to_hub", "--hub_token", "x"], "--hub_model_id"),
        ("", ["--hidden", 3], "Unknown setting --hidden"),
        ("", ["--context_window", 4], "must be odd"),
        ("", ["--label_smoothing_factor", 0.1], "not supported"),
        ("", ["--test", "missing.csv"], "no such file"),
        ("", ["--model", "missing"], "no such folder"),
        ("", ["--push_to_hub"], "needs a token"),
        ("", ["--metric_for_best_model", "bleu"], "must be one of"),
        ("", ["--learning_rate", 1e30, "--max_steps", 20], "Lower --learning_rate"),
    ],
)
def test_wrong_settings_get_one_clear_error(flights, tmp_path, capsys, recipe, flags, message):
    (tmp_path / "recipe.yaml").write_text(recipe)
    assert train(flights, tmp_path / "out", *SMALL, "--recipe", tmp_path / "recipe.yaml", *flags) == 2
    assert re.search(f"hf-seq: error: .*{message}", capsys.readouterr().err)


def test_fine_tuning_learns_new_labels_in_a_script_without_spaces(demo_model, tmp_path):
    rows = [
        {"text": f"{verb}{city}吧", "intent": intent, "slots": [[len(verb), len(verb) + len(city), slot]]}
        for verb, intent, slot in [("飞往", "go", "to-city"), ("我要离开", "leave", "from-city")]
        for city in ["北京", "上海", "台北", "哈尔滨"]
    ]
    (tmp_path / "zh.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert train(tmp_path / "zh.jsonl", tmp_path / "out", "--model", demo_model) == 0
    answer = pipeline("slot-filling", model=str(tmp_path / "out"), device="cpu")("飞往北京。")
    assert (answer["intent"], [(slot["slot"], slot["start"], slot["end"]) for slot in answer["slots"]]) == (
        "go",
        [("to-city", 2, 4)],
    )


def test_users_text_stays_text_in_the_card(tmp_path):
    nasty = "<script>x</script>|![a](http://b)```{{7*7}}"
    row = {"words": ["```", '"', "$x"], "tags": ["O", "O", f"B-{nasty}"], "intent": nasty}
    (tmp_path / "<b>.jsonl").write_text((json.dumps(row) + "\n") * 4)
    assert train(tmp_path / "<b>.jsonl", tmp_path / "out", *SMALL, "--max_steps", 1) == 0
    text = ModelCard.load(tmp_path / "out" / "README.md").text
    prose = re.sub(r"^    .*", "", text, flags=re.MULTILINE)
    assert not re.search(r"<script|<b>|!\[a|http://", prose) and "{{7&#42;7}}" in prose and text.count("```") == 4
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        compile(example, "card", "exec")


def test_push_uploads_the_model_and_a_working_card_and_never_the_token(hub, flights, tmp_path):
    command = ["-m", "hf_seq", "train", "slots", "--train", flights, "--output_dir", "out", *SMALL, "--push_to_hub"]
    command += ["--hub_model_id", "user/tagger", "--hub_private_repo", "--max_steps", 150, "--learning_rate", 0.03]
    refused = run_python(*command, f"--hub_token={TOKEN}x", cwd=tmp_path, env=hub.env, check=False)
    assert refused.returncode == 2 and "Repeat the command to retry" in refused.stderr and not hub.repos
    done = run_python(*command, "--hub_token", TOKEN, cwd=tmp_path, env=hub.env)

    files = hub.repos["user/tagger"]
    assert hub.private["user/tagger"]
    assert {name for name in files if not name.endswith(".py")} == {
        "README.md",
        "training_curve.png",
        "config.json",
        "model.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
    }
    outputs = [*files.values(), *(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())]
    outputs += [text.encode() for run in (refused, done) for text in (run.stdout, run.stderr)]
    assert not any(TOKEN.encode() in output for output in outputs)

    card, scores = ModelCard(files["README.md"].decode()), json.loads(done.stdout)
    assert {result.metric_type: result.metric_value for result in card.data.eval_results} == {
        name: round(scores[f"validation_{name}"], 4) for name in SlotsTask.score_names
    }
    with_package, without_package = re.findall(r"```python\n(.*?)```", card.text, re.DOTALL)
    assert 'model_id = "user/tagger"' in with_package
    hub.env["HF_TOKEN"] = TOKEN  # The repository is private.
    assert "'slot':" in run_python("-c", with_package, cwd=tmp_path, env=hub.env).stdout
    assert "'entity_group':" in run_python("-c", WITHOUT_PACKAGE + without_package, cwd=tmp_path, env=hub.env).stdout


def test_no_checkpoint_holds_the_token(flights, tmp_path, monkeypatch):
    interrupt_at(monkeypatch, 3)
    assert train(flights, tmp_path / "out", *SMALL, "--max_steps", 9, "--save_steps", 1, "--hub_token", TOKEN) == 130
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert any(path.name == "optimizer.pt" for path in files)
    assert not any(TOKEN.encode() in path.read_bytes() for path in files)


def test_changed_weights_are_not_pushed_with_the_old_scores(hub, demo_model, tmp_path):
    script = f"""
import hf_seq
model = hf_seq.RnnTaggerForTokenClassification.from_pretrained({str(demo_model)!r})
model.push_to_hub("user/same", tags=["flights"])
model.classifier.bias.data += 1
model.push_to_hub("user/changed")
"""
    run_python("-c", script, cwd=tmp_path, env=hub.env | {"HF_TOKEN": TOKEN})
    assert [b"model-index" in hub.repos[f"user/{name}"]["README.md"] for name in ("same", "changed")] == [True, False]
    assert "flights" in ModelCard(hub.repos["user/same"]["README.md"].decode()).data.tags
