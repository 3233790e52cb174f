"""Cards contain no local directory, and merging one into a repository's card keeps that card's edits."""

import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import cards
from hf_seq.models.hub_card import Card
from hf_seq.models.hub_card_merge import ARCHIVE_HEADING, merge_cards
from hf_seq.models.hub_paths import redact_arguments, redact_source

TEMPLATE = """---
license: mit
tags:
- hf-seq
model-index:
- name: run {run}
---

# Title

Summary of run {run}.

## Usage

```python
import hf_seq

## No heading
```

## Scores

| Run {run} | 9{run}.0 |

Scores are optimistic.

## Data

Labels: a, b

## Limits

- First limit.
"""


def generate_card(run):
    card = Card.parse(TEMPLATE.format(run=run))
    card.mark_generated(f"weights {run}")
    return card.to_markdown()


def merge_texts(remote_text, new_text, weights_changed=True):
    return merge_cards(Card.parse(remote_text), Card.parse(new_text), weights_changed, ["license"]).to_markdown()


def remove_manifest(text):
    return text.partition("\n<!--")[0]


@pytest.fixture
def local_files(tmp_path, monkeypatch):
    for name in (
        "project/private/a.csv",
        "project/private/b.csv",
        "project/private, too/c d.csv",
        "home/private/a.csv",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("private/a.csv", "a.csv"),
        ("~/private/a.csv", "a.csv"),
        ("../project/private, too/c d.csv", "c d.csv"),
        ("private/a.csv, private/b.csv", "a.csv, b.csv"),
        ("private", "LOCAL_PATH"),
        ("private (train)", "LOCAL_PATH"),
        ("private/train", "LOCAL_PATH"),
        ("/srv/private/train", "LOCAL_PATH"),
        ("~nobody-by-this-name", "LOCAL_PATH"),
        (r"C:\Users\private\data", "LOCAL_PATH"),
        (r"\\server\private", "LOCAL_PATH"),
        ("org/name", "org/name"),
        ("org/name:config (train)", "org/name:config (train)"),
        ("roberta-base", "roberta-base"),
        ("bundled:hull", "bundled:hull"),
    ],
)
def test_redact_source_removes_directories(local_files, source, expected):
    assert redact_source(source) == expected


def test_command_has_no_directory_or_token(local_files):
    command = (
        "--train=private --test 'private, too/c d.csv' --model org/name --output-dir runs/new --run_name private "
        r"--accelerator_config 'D:\private\a.json' --hub-token=x --hub_token x --hub_model_id a/b --text_column q/a"
    )
    assert shlex.join(redact_arguments(shlex.split(command))) == (
        "--train=TRAIN --test 'c d.csv' --model org/name --output-dir OUTPUT_DIR --run_name RUN_NAME "
        "--accelerator_config ACCELERATOR_CONFIG --hub_model_id a/b --text_column q/a"
    )


def test_unedited_card_is_replaced():
    assert merge_texts(generate_card(1), generate_card(2)) == generate_card(2)
    assert merge_texts(generate_card(1).replace("\n", "\r\n"), generate_card(2)) == generate_card(2)
    assert merge_texts("", generate_card(2)) == generate_card(2)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("license: mit", "license: apache-2.0"),
        ("license: mit\n", ""),
        ("- hf-seq\n", "- hf-seq\n- nlu\n"),
        ("# Title", "# My title"),
        ("## Usage", "A note.\n\n## Usage"),
        ("## Scores", "## Citation\n\nCite me.\n\n## Scores"),
        ("## Scores", "## Results"),
        ("## Data\n\nLabels: a, b\n\n", ""),
        ("Scores are optimistic.\n\n", ""),
        ("- First limit.", "- First limit.\n- Second limit."),
        ("import hf_seq", "import hf_seq, torch"),
    ],
)
def test_edit_commutes_with_later_runs(old, new):
    def edit_card(text):
        body, separator, manifest = text.partition("<!--")
        return body.replace(old, new) + separator + manifest

    text = edit_card(generate_card(1))
    for run in (2, 3):
        text = merge_texts(text, generate_card(run))
        assert remove_manifest(text) == remove_manifest(edit_card(generate_card(run)))


def test_edited_scores_move_to_the_archive_only_for_other_weights():
    edited = generate_card(1).replace("91.0 |", "91.0 |\n| Mine | 50.0 |").replace("name: run 1", "name: my metrics")
    assert remove_manifest(merge_texts(edited, generate_card(1), weights_changed=False)) == remove_manifest(edited)
    for_run_3 = merge_texts(merge_texts(edited, generate_card(2)), generate_card(3))
    current, _, archive = for_run_3.partition("\n" + ARCHIVE_HEADING)
    assert current == remove_manifest(generate_card(3))
    assert "| Mine | 50.0 |" in archive and "my metrics" in archive


def test_deletions_outlive_a_card_without_their_sections():
    short_card = Card.parse("# Title")
    short_card.mark_generated("weights 2")
    deletions = ["## Data\n\nLabels: a, b\n\n", "Scores are optimistic.\n\n"]
    text = generate_card(1).replace(deletions[0], "").replace(deletions[1], "")
    text = merge_texts(merge_texts(text, short_card.to_markdown()), generate_card(3))
    expected = generate_card(3).replace(deletions[0], "").replace(deletions[1], "")
    assert remove_manifest(text) == remove_manifest(expected)


def test_source_edits_are_replaced_by_their_revision_and_outlive_the_weights():
    text = merge_texts("", generate_card(1) + "\nA tpyo.\n")
    text = merge_texts(text, generate_card(1) + "\nA typo.\n", weights_changed=False)
    text = merge_texts(text, generate_card(2))
    assert remove_manifest(text) == remove_manifest(generate_card(2)) + "\nA typo.\n"


@given(st.lists(st.tuples(st.integers(8, 32), st.sampled_from(["{}", "\n{}\n", "## {}", "- {}"])), max_size=6))
def test_inserted_lines_survive_exactly_once(insertions):
    lines = generate_card(1).splitlines()
    for number, (index, line_format) in enumerate(insertions):
        lines.insert(index, line_format.format(f"edit-{number}"))
    text = merge_texts("\n".join(lines), generate_card(2))
    assert [text.count(f"edit-{number}") for number in range(len(insertions))] == [1] * len(insertions)
    assert "92.0" in text
    assert merge_texts(text, generate_card(2), weights_changed=False) == text


def test_norwegian_language_code_is_not_read_as_boolean():
    edited = generate_card(1).replace("license: mit", "language:\n- no\ninference: false")
    metadata = Card.parse(merge_texts(edited, generate_card(2))).metadata
    assert metadata["language"] == ["no"]
    assert metadata["inference"] is False


def test_invalid_metadata_is_an_error():
    with pytest.raises(ValueError, match=r"metadata of README\.md is not valid YAML"):
        Card.parse("---\ntags: [\n---\n")


@pytest.mark.parametrize(
    "directory", sorted(Path(__file__).parents[1].glob("model_cards/*")), ids=lambda path: path.name
)
def test_committed_card_matches_its_template(directory, tmp_path, monkeypatch):
    """After a template changes, run `benchmarks/recipe_scores.py STUDY --card_only`."""
    monkeypatch.setattr(cards, "plot_training_curve", lambda *arguments: None)
    results = json.loads((directory / "results.json").read_text("utf-8"))
    cards.write_card(tmp_path, results, directory.name, f"runs/{directory.name}/seed-1")
    # Ruff rewraps the code blocks of committed cards.
    actual, expected = ("".join((path / "README.md").read_text("utf-8").split()) for path in (tmp_path, directory))
    assert actual == expected
