"""Settings from a YAML file."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import yaml

from .data.yaml_nodes import read_yaml
from .errors import InputError
from .flags import parse_flags
from .tasks import Task

FRACTION = re.compile(r"0?\.\d+|[01](\.0*)?")
NUMBER = re.compile(r"\d+(\.\d+)?")
CARD_TEXTS = ("dataset", "language", "license", "credit", "notes", "example")


def read_recipe(parser: argparse.ArgumentParser, task: Task, path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A recipe's settings, checked as flags are, and what it says for the model card."""
    node = read_yaml(path, None)
    try:
        recipe = yaml.BaseLoader("").construct_document(node) if node else {}
    except yaml.YAMLError:  # Such as a list in a name's place.
        recipe = None
    if not isinstance(recipe, dict):
        raise InputError(f"{path}: expected lines of the form `setting: value`.")
    lines = {key.value: key.start_mark.line + 1 for key, _ in getattr(node, "value", [])}
    card = recipe.pop("card", None) or {}
    if not isinstance(card, dict) or not all(_fits_card(task, *item) for item in card.items()):
        raise InputError(
            f"{path}:{lines['card']}: `card` takes text under {', '.join(CARD_TEXTS)}, and under published "
            f"a name for each system with its fractions for {', '.join(task.score_names)}."
        )
    for scores in card.get("published", {}).values():
        scores |= {name: float(value) for name, value in scores.items()}
    if recipe.pop("task", task.name) != task.name:
        raise InputError(f"{path}:{lines['task']}: this recipe is for another task than {task.name}.")
    settings: dict[str, Any] = {}
    for name, value in recipe.items():
        values = value if isinstance(value, list) else [json.dumps(value) if isinstance(value, dict) else value]
        try:
            parsed = parse_flags(parser, [f"--{name}", *map(str, values)]) if value not in ("", "null", "~") else {}
        except InputError as error:
            raise InputError(f"{path}:{lines.get(name, 1)}: {error}") from None
        settings |= parsed
    return settings, card


def _fits_card(task: Task, key: str, value: Any) -> bool:
    if key != "published" or not isinstance(value, dict):
        return key in CARD_TEXTS and isinstance(value, str)
    return all(
        isinstance(row, dict)
        and all(
            name.partition("@")[0] in task.score_names
            and (NUMBER if name in task.plain_scores else FRACTION).fullmatch(str(row[name]))
            for name in row
        )
        for row in value.values()
    )
