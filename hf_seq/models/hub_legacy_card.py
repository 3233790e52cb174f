"""Redact cards without a manifest: those of hf_seq 0.1.0 and of the stock `Trainer` contain private text."""

import html
import json
import re
import shlex
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants

from .hub_card import METRICS_KEY, Card, Manifest, hash_value
from .hub_paths import HUB_SOURCE, LOCAL_PATH, redact_arguments

DEFAULT_UTTERANCE = "I need a flight from Denver to Boston on Monday morning."
CUSTOM_DATASET = "custom"  # The name, in metadata, of a dataset that has no public name.
SUMMARY = re.compile(r" parameters\b.*, (trained|built) with `hf_seq`")
COMMAND = re.compile(r"^    hf-seq train .*$", re.MULTILINE)
UTTERANCE = re.compile(r'^(print\((?:tagger|pipeline\("slot-filling", model=model_id\))\()".*"(\)\))$', re.MULTILINE)
DATA_ROW = re.compile(r"^(\| (?:train|validation|test) \| [\d,]+ \| )(.*)( \|)$", re.MULTILINE)
MODEL_SOURCE = re.compile(
    r"^(Fine-tuned from |Its word vectors started from )(.*?)((?:, and stayed fixed [\w ]+)?\.)$", re.MULTILINE
)
NON_PATH_SOURCE = re.compile(
    r"bundled:\w+|held out of the training data, seed \d+|the training data itself, [\w ]+"
    r"|[\w ,-]+ that hf_seq generates[\w ,-]*"
)
TRAINER_BASE_MODEL = re.compile(r"(?<=fine-tuned version of )\[(.*?)\]\(https://huggingface\.co/\1\)")
# Paragraphs that become false with other weights, and that an edit would not match.
GENERATED_BLOCK = re.compile(
    r"A `\w+` with [\d,]+ parameters, built with `hf_seq`\. No scores were recorded for these weights\."
    r"|!\[Training loss and validation scores\]\(training_curve\.png\)"
)


def is_legacy_card(card: Card) -> bool:
    return card.manifest is None and any(SUMMARY.search(block) for block in card.get_blocks())


def redact_trainer_card(card: Card, repo_id: str) -> None:
    """Remove the names of the output directory and of a local base model from a card of the stock `Trainer`."""

    def redact_link(match: re.Match[str]) -> str:
        return LOCAL_PATH if _redact_recorded_source(match[1]) == LOCAL_PATH else match[0]

    _replace_directory_name(card, repo_id)
    card.map_blocks(lambda block: TRAINER_BASE_MODEL.sub(redact_link, block))
    base_model = card.metadata.get("base_model")
    if isinstance(base_model, str) and _redact_recorded_source(base_model) == LOCAL_PATH:
        del card.metadata["base_model"]


def redact_legacy_card(card: Card, repo_id: str, recipe_example: str | None = None) -> None:
    """Remove the local paths and the training utterance from `card`. `recipe_example` is public, and is kept."""
    data_sources = [html.unescape(row[2]) for block in card.get_blocks() for row in DATA_ROW.finditer(block)]
    with suppress(LookupError, TypeError):  # The metrics may be absent, or edited into another shape.
        for result in card.metadata[METRICS_KEY][0]["results"]:
            dataset_name = " ".join(str(result["dataset"]["name"]).split())
            if dataset_name in data_sources and _redact_recorded_source(dataset_name) == LOCAL_PATH:
                result["dataset"].update(name=CUSTOM_DATASET, type=CUSTOM_DATASET)
    utterance = json.dumps(recipe_example or DEFAULT_UTTERANCE, ensure_ascii=False).replace("`", "\\u0060")

    def redact_block(block: str) -> str:
        block = COMMAND.sub(_redact_command, block)
        block = UTTERANCE.sub(lambda match: match[1] + utterance + match[2], block)
        block = DATA_ROW.sub(_redact_source_match, block)
        return MODEL_SOURCE.sub(_redact_source_match, block)

    _replace_directory_name(card, repo_id)
    card.map_blocks(redact_block)
    card.set_repo_id(repo_id)


def infer_legacy_manifest(card: Card) -> Manifest:
    """Return a manifest of only that content of `card` which is certainly unedited."""
    manifest = Manifest("")
    for section in card.sections:
        if hashes := [hash_value(block) for block in section.blocks if GENERATED_BLOCK.fullmatch(block)]:
            manifest.sections[section.heading] = hashes
    if "pipeline_tag" in card.metadata:
        manifest.metadata["pipeline_tag"] = hash_value(card.metadata["pipeline_tag"])
    return manifest


def _replace_directory_name(card: Card, repo_id: str) -> None:
    """Replace the output directory's name by `repo_id` in the metrics, and in the title unless that was edited."""
    with suppress(LookupError, TypeError):
        metrics = card.metadata[METRICS_KEY][0]
        title_words = ["#", *str(metrics["name"]).split()]
        metrics["name"] = repo_id
        card.map_blocks(lambda block: f"# {repo_id}" if html.unescape(block).split() == title_words else block)


def _redact_command(match: re.Match[str]) -> str:
    try:
        arguments = shlex.split(match[0])
    except ValueError:  # An edit left a quotation mark open.
        arguments = match[0].split()[:3]
    return "    " + shlex.join(redact_arguments(arguments, _redact_recorded_source))


def _redact_source_match(match: re.Match[str]) -> str:
    is_local = _redact_recorded_source(html.unescape(match[2])) == LOCAL_PATH
    return match[1] + LOCAL_PATH + match[3] if is_local else match[0]


def _redact_recorded_source(source: str) -> str:
    """Return `LOCAL_PATH` unless `source` is certainly no path.

    The run's working directory is unknown, so `data/atis` may be a path or a Hub id. Asking the Hub would disclose it,
    so the local Hub cache decides.
    """
    if hub_source := HUB_SOURCE.fullmatch(source):
        cache_name = hub_source["repo_id"].replace("/", "--")
        if any(Path(constants.HF_HUB_CACHE, f"{kind}--{cache_name}").is_dir() for kind in ("models", "datasets")):
            return source
    return source if NON_PATH_SOURCE.fullmatch(source) else LOCAL_PATH
