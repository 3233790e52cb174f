"""Uploads disclose no training text or local directory, keep the repository's edits, and match their weights."""

import importlib.util
import json
import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from huggingface_hub.errors import HfHubHTTPError
from peft import LoraConfig
from torch.testing import assert_close
from transformers import AutoModelForTokenClassification, AutoTokenizer
from transformers.modelcard import TrainingSummary

from hf_seq import generate_flights
from hf_seq.cli import main
from tests.support.fake_hub import TOKEN

REPO = "user/tagger"
PRIVATE_TEXT = "my name is jane roe and my pin is 4921"
BRIEF = ["--max_steps", "1", "--eval_steps", "1", "--hidden_size", "16"]
SMALL_TAGGER = [*BRIEF, "--embedding_size", "16", "--trigram_buckets", "64"]
OTHER_TAGGER = Path(__file__).parent / "checkpoints/tagger"
# The parts of a card of hf_seq 0.1.0 that depend on the run.
LEGACY_CARD = f"""---
library_name: transformers
pipeline_tag: token-classification
tags:
- hf-seq
- rnn_tagger
model-index:
- name: _marker_out
  results:
  - task:
      type: token-classification
    dataset:
      name: ~/marker data/train.jsonl
      type: marker-data-train-jsonl
      split: validation
    metrics:
    - type: slot_f1
      value: 0.8765
      name: Slot F1
---

# &#95;marker_out

A slot tagger with 1,234 parameters, trained with `hf_seq`.
Its word vectors started from org/vectors.

## Usage

```python
model_id = "/srv/_marker_out"
print(pipeline("slot-filling", model=model_id)("{PRIVATE_TEXT}"))
```

```python
model_id = "/srv/_marker_out"
print(tagger("{PRIVATE_TEXT}"))
```

## Scores

| Percent | Slot F1 |
|---|---|
| This run, validation | 87.6 |

## Data

| Split | Examples | Source |
|---|---|---|
| train | 1,000 | &#126;/marker data/train.jsonl |
| validation | 20 | held out of the training data, seed 42 |

## Training

    hf-seq train slots --train '~/marker data/train.jsonl' --model=marker/base --vectors org/vectors --output_dir marker

Fine-tuned from marker/base.

![Training loss and validation scores](training_curve.png)
"""


@pytest.fixture(autouse=True)
def _redirect_hub_client(hub, monkeypatch):
    hub.redirect_client(monkeypatch)


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("upload")
    generate_flights(20).to_json(directory / "flights.jsonl")
    (directory / "recipe.yaml").write_text("card:\n  license: mit\n  language: en\n  example: A public example.\n")
    arguments = ["--train", directory / "flights.jsonl", "--recipe", directory / "recipe.yaml"]
    assert main(["train", "slots", *SMALL_TAGGER, *map(str, arguments), "--output_dir", str(directory / "out")]) == 0
    return directory / "out"


@pytest.fixture
def model_directory(trained_directory, tmp_path):
    return shutil.copytree(trained_directory, tmp_path / "marker-model")


def load_model(source, **options):
    return AutoModelForTokenClassification.from_pretrained(source, **options)


def change_weight(model):
    model.classifier.bias.data += 1
    return model


def read_files(directory, prefix=""):
    return {prefix + path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def parse_card(files):
    return ModelCard(files["README.md"].decode())


def edit_card(files):
    card = parse_card(files)
    card.data.license = "apache-2.0"
    card.text = card.text.replace("## Usage", "My introduction.\n\n## Usage") + "\n## Contact\n\nWrite to me.\n"
    files["README.md"] = card.content.encode()


def assert_edits_are_kept(card):
    assert card.data.license == "apache-2.0"
    assert card.text.count("My introduction.") == card.text.count("## Contact\n\nWrite to me.") == 1


def get_vocabulary(files):
    return json.loads(files["tokenizer.json"])["model"]["vocab"]


def find_private_text(contents):
    return [match for content in contents for match in re.findall(rb"(?i).{0,40}(?:marker|jane roe|pin is)", content)]


PRIVATE_ROWS = {
    "slots": {"words": PRIVATE_TEXT.split(), "tags": [*"OOO", "B-name", "I-name", *"OOOO", "B-pin"], "intent": "login"},
    "classify": {"text": PRIVATE_TEXT},
    "translate": {"en": PRIVATE_TEXT, "de": PRIVATE_TEXT},
    "hull": {"points": [[0, 0], [1, 0], [0, 1], [0.2, 0.2]]},
}


@pytest.mark.parametrize("task", PRIVATE_ROWS)
def test_nothing_private_is_uploaded_or_written_to_the_card(task, hub, run, tmp_path, monkeypatch):
    directory = tmp_path / "marker home" / "marker data"
    directory.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(directory.parent))
    monkeypatch.chdir(directory.parent)
    labels = [{"label": label} if task == "classify" else {} for label in "aabb"]
    (directory / "train.jsonl").write_text("".join(json.dumps(PRIVATE_ROWS[task] | label) + "\n" for label in labels))
    (directory / "vectors.txt").write_text("name 1 2\npin 3 4\n")
    (directory / "recipe.yaml").write_text(f"test: {directory / 'train.jsonl'}\n")
    flags = {
        "slots": ["--model", shutil.copytree(OTHER_TAGGER, "marker data-base")],
        "classify": [f"--vectors={directory / 'vectors.txt'}"],
        "translate": ["--source_lang", "en", "--target_lang", "de", "--intermediate_size", "16"],
        "hull": ["--model", shutil.copytree(Path(__file__).parents[1] / "hf_seq/pretrained/hull", "marker-base")],
    }[task]
    flags += BRIEF[:4] if "--model" in flags else BRIEF
    flags += ["--train", "marker data", "--validation=~/marker data/train.jsonl", "--recipe", directory / "recipe.yaml"]
    run("train", task, *flags, "--output_dir", "marker-out", "--push_to_hub", "--hub_model_id", REPO)

    assert parse_card(hub.repos[REPO]).data.model_name == REPO
    local_files = [Path("marker-out", name) for name in (*hub.repos[REPO], "results.json")]
    contents = [*hub.received, *map(Path.read_bytes, local_files)]
    assert find_private_text(contents) == []


def test_legacy_card_is_redacted(hub, model_directory):
    (model_directory / "README.md").write_text(LEGACY_CARD)
    (hub.home / "hub/models--org--vectors").mkdir(parents=True)
    load_model(model_directory).push_to_hub(REPO)
    assert 'tagger("A public example.")' in parse_card(hub.repos[REPO]).text

    (model_directory / "results.json").unlink()
    load_model(model_directory).push_to_hub(REPO)
    card = parse_card(hub.repos[REPO])
    assert find_private_text(hub.received) == []
    assert card.data.eval_results[0].metric_value == 0.8765
    assert "started from org/vectors." in card.text and "held out of the training data" in card.text


@pytest.mark.parametrize("weights_changed", [False, True])
def test_legacy_card_on_the_hub_keeps_its_edits(hub, model_directory, weights_changed):
    files = hub.repos[REPO] = read_files(model_directory) | {"README.md": LEGACY_CARD.encode()}
    edit_card(files)
    model = load_model(REPO)
    (change_weight(model) if weights_changed else model).push_to_hub(REPO)
    card = parse_card(files)
    assert_edits_are_kept(card)
    assert find_private_text(hub.received) == []
    assert bool(card.data.eval_results) != weights_changed
    for figure in ("87.6", "1,234 parameters"):
        assert figure in card.text
        assert (figure in card.text.partition("## Notes on earlier weights")[0]) != weights_changed


def test_stock_trainer_card_is_redacted(hub, model_directory):
    summary = TrainingSummary(
        model_name="marker-out",
        license="mit",
        finetuned_from="marker/base",
        tags=["generated_from_trainer"],
        eval_results={"F1": 0.5},
    )
    (model_directory / "README.md").write_text(summary.to_model_card())
    load_model(model_directory).push_to_hub(REPO)
    assert "F1: 0.5" in parse_card(hub.repos[REPO]).text
    assert find_private_text(hub.received) == []


def test_adapter_upload_has_no_base_directory_and_keeps_the_model(hub, model_directory):
    model = load_model(model_directory)
    model.push_to_hub(REPO)
    model.add_adapter(LoraConfig(target_modules=["classifier"], init_lora_weights=False))
    model.push_to_hub(REPO)
    assert_close(load_model(REPO).state_dict(), model.state_dict())
    assert find_private_text(hub.received) == []


@pytest.mark.parametrize("revision", [None, "release/v2"])
def test_edits_survive_changed_weights_and_scores_do_not(hub, model_directory, revision):
    model = load_model(model_directory)
    model.push_to_hub(REPO, revision=revision)
    files = hub.get_files(REPO, revision or "main")
    assert "A public example." in parse_card(files).text
    edit_card(files)
    files["LICENSE"] = b"My licence."

    model.push_to_hub(REPO, revision=revision)
    assert_edits_are_kept(parse_card(files))
    assert parse_card(files).data.eval_results

    change_weight(model).push_to_hub(REPO, revision=revision)
    card = parse_card(files)
    assert_edits_are_kept(card)
    assert (card.data.language, card.data.eval_results) == ("en", None)
    assert "This run" not in card.text and "training_curve.png" not in files
    assert files["LICENSE"] == b"My licence."


def test_new_run_replaces_generated_text_and_keeps_edits(hub, run, trained_directory, tmp_path):
    load_model(trained_directory).push_to_hub(REPO, revision="v2")
    edit_card(hub.branches[REPO, "v2"])
    flags = ["--train", trained_directory.parent / "flights.jsonl", "--seed", 7, "--output_dir", tmp_path / "out"]
    run("train", "slots", *SMALL_TAGGER, *flags, "--push_to_hub", "--hub_model_id", REPO, "--hub_revision", "v2")
    load_model(tmp_path / "out").push_to_hub("user/empty")

    card = parse_card(hub.branches[REPO, "v2"])
    assert_edits_are_kept(card)
    unedited_text = card.text.replace("My introduction.\n\n", "").replace("## Contact\n\nWrite to me.\n\n", "")
    expected_text = parse_card(hub.repos["user/empty"]).text.replace("user/empty", REPO)
    assert unedited_text.partition("<!--")[0] == expected_text.partition("<!--")[0]
    assert hub.repos[REPO] == {}


def test_card_created_with_the_repository_is_extended(hub, model_directory):
    hub.repos[REPO] = {"README.md": b"---\nlicense: cc0-1.0\n---\n# Mine\n\nMy text.\n"}
    load_model(model_directory).push_to_hub(REPO)
    card = parse_card(hub.repos[REPO])
    assert card.data.license == "cc0-1.0" and card.data.eval_results
    assert card.text.strip().startswith("# Mine\n\nMy text.\n\nA slot tagger")


def test_same_weights_without_a_card_keep_the_repository_card(hub, model_directory):
    load_model(model_directory).push_to_hub(REPO)
    expected = dict(hub.repos[REPO])
    (model_directory / "README.md").unlink()
    load_model(model_directory).push_to_hub(REPO)
    assert hub.repos[REPO] == expected


def test_weights_saved_over_a_run_do_not_get_its_scores(hub, model_directory):
    change_weight(load_model(model_directory)).save_pretrained(model_directory)
    load_model(model_directory).push_to_hub(REPO)
    assert parse_card(hub.repos[REPO]).data.eval_results is None


def test_unreadable_remote_card_stops_the_upload(hub, model_directory):
    hub.repos[REPO] = {"README.md": b"My card."}
    hub.failing_files["README.md"] = 403
    with pytest.raises(OSError, match=r"Cannot read README\.md from user/tagger"):
        load_model(model_directory).push_to_hub(REPO)
    assert hub.repos[REPO] == {"README.md": b"My card."}


def test_edit_during_the_upload_is_not_overwritten(hub, model_directory):
    hub.before_commit = lambda: hub.repos[REPO].update({"README.md": b"My card."})
    with pytest.raises(HfHubHTTPError, match="412"):
        load_model(model_directory).push_to_hub(REPO)
    assert hub.repos[REPO] == {"README.md": b"My card."}


def test_stale_files_are_deleted_and_shards_load(hub, model_directory):
    stale_files = {"added_tokens.json": b'{"x": 99999}', "adapter_config.json": b"{}", "generation_config.json": b"{}"}
    files = hub.repos[REPO] = read_files(OTHER_TAGGER) | stale_files | {"app.py": b""}
    model = load_model(model_directory)
    model.push_to_hub(REPO, max_shard_size="10KB")
    assert not files.keys() & {*stale_files, "model.safetensors"} and "app.py" in files
    assert parse_card(files).data.eval_results
    assert_close(load_model(REPO).state_dict(), model.state_dict())

    load_model(REPO).push_to_hub(REPO)
    assert [name for name in files if "safetensors" in name] == ["model.safetensors"]


@pytest.mark.parametrize("location", [{"revision": "v2"}, {"subfolder": "v2"}], ids=["revision", "subfolder"])
@pytest.mark.parametrize("local_files_only", [False, True])
def test_tokenizer_and_card_come_from_the_loaded_commit(
    hub, model_directory, tmp_path, monkeypatch, location, local_files_only
):
    hub.repos[REPO] = read_files(OTHER_TAGGER) | read_files(model_directory, "v2/")
    hub.branches[REPO, "v2"] = read_files(model_directory)
    hub.private[REPO] = True
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.chdir(tmp_path)
    model = load_model(REPO, cache_dir="cache", token=TOKEN, **location)
    if local_files_only:
        model = load_model(REPO, cache_dir="cache", local_files_only=True, **location)
    hub.repos[REPO] = read_files(OTHER_TAGGER) | read_files(OTHER_TAGGER, "v2/")
    hub.branches[REPO, "v2"] = read_files(OTHER_TAGGER)
    monkeypatch.chdir(model_directory)

    model.push_to_hub("user/copy", token=TOKEN)
    assert get_vocabulary(hub.repos["user/copy"]) == get_vocabulary(read_files(model_directory))
    assert parse_card(hub.repos["user/copy"]).data.eval_results
    assert not (model_directory / "cache").exists()
    assert TOKEN not in repr(vars(model))


def test_source_is_located_with_explicit_config(hub, model_directory):
    hub.repos[REPO] = read_files(model_directory)
    model = load_model(model_directory)
    type(model).from_pretrained(REPO, config=model.config).push_to_hub("user/copy")
    assert get_vocabulary(hub.repos["user/copy"]) == get_vocabulary(hub.repos[REPO])


@pytest.mark.parametrize("name", ["hub_model", "hub_source"])
def test_saved_code_imports_without_resolve_revision(name, monkeypatch):
    """Transformers 5.17 lacks this function."""
    monkeypatch.delattr("transformers.utils.hub.resolve_revision")
    spec = importlib.util.find_spec(f"hf_seq.models.{name}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert module.TOKENIZER_HINT


def test_unreadable_source_tokenizer_is_an_error(hub, model_directory):
    hub.repos[REPO] = read_files(model_directory)
    hub.failing_files["tokenizer_config.json"] = 403
    with pytest.raises(OSError, match=r"Cannot read tokenizer_config\.json"):
        load_model(REPO).push_to_hub("user/copy")
    assert "user/copy" not in hub.repos


def test_relative_source_is_resolved_at_load_time(hub, model_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    model = load_model(tmp_path.name, subfolder=model_directory.name)
    monkeypatch.chdir(shutil.copytree(OTHER_TAGGER, tmp_path / "other" / tmp_path.name).parent)
    model.push_to_hub(REPO)
    assert get_vocabulary(hub.repos[REPO]) == get_vocabulary(read_files(model_directory))


def test_overwritten_source_tokenizer_is_an_error(hub, model_directory):
    model = load_model(model_directory)
    tokenizer = AutoTokenizer.from_pretrained(model_directory)
    tokenizer(["a", "b c"], padding=True)
    tokenizer.save_pretrained(model_directory)
    model.push_to_hub("user/same-tokenizer")

    shutil.copytree(OTHER_TAGGER, model_directory, dirs_exist_ok=True)
    with pytest.raises(ValueError, match=r"tokenizer\.json has changed since the model was loaded"):
        model.push_to_hub(REPO)
    assert REPO not in hub.repos
    model.push_to_hub(REPO, tokenizer=tokenizer)
    assert get_vocabulary(hub.repos[REPO]) == get_vocabulary(hub.repos["user/same-tokenizer"])


def test_extended_vocabulary_needs_its_tokenizer(model_directory):
    model = load_model(model_directory)
    model.resize_token_embeddings(model.config.vocab_size + 1, mean_resizing=False)
    with pytest.raises(ValueError, match="vocab_size has changed"):
        model.push_to_hub(REPO)


def test_tags_behave_as_in_the_stock_method(hub, model_directory):
    model = load_model(model_directory)
    model.add_model_tags("flights")
    model.push_to_hub(REPO, tags="nlu")
    change_weight(load_model(model_directory)).push_to_hub(REPO, tags=["small"])
    assert parse_card(hub.repos[REPO]).data.tags == ["hf-seq", "rnn_tagger", "flights", "nlu", "small"]


@pytest.mark.parametrize("has_write_access", [True, False])
def test_pull_request_against_a_branch(hub, model_directory, has_write_access):
    model = load_model(model_directory)
    model.push_to_hub(REPO, revision="v2")
    edit_card(hub.branches[REPO, "v2"])
    expected_branch = dict(hub.branches[REPO, "v2"])
    if not has_write_access:
        hub.read_only_repos.add(REPO)
    commit = change_weight(model).push_to_hub(REPO, revision="v2", create_pr=True)
    assert hub.branches[REPO, "v2"] == expected_branch
    assert hub.branches[REPO, commit.pr_revision]["model.safetensors"] != expected_branch["model.safetensors"]
    assert_edits_are_kept(parse_card(hub.branches[REPO, commit.pr_revision]))
