"""Rasa's YAML, in which slots are marked in the text: `fly to [Boston](city)`."""

import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from hf_seq.errors import InputError

from .columns import Row
from .limits import check_text
from .text_files import file_type, visible_entries
from .yaml_nodes import read_yaml

logger = logging.getLogger(__name__)

YAML_TYPES = (".yml", ".yaml")
MARK = re.compile(r"\[(?P<value>[^][]*)\](?:\((?P<slot>[^():]*)(?::[^()]*)?\)|(?P<json>\{[^{}]*\}|\[\{[^][]*\}\]))")
BROKEN_MARK = re.compile(r"\][({]|\] \(\w+\)")
UNUSED_KINDS = ("synonym", "regex", "lookup")


def rasa_files(path: Path) -> list[Path]:
    """The YAML file that `path` is, or those in the folder."""
    return [own for own in (visible_entries(path) if path.is_dir() else [path]) if file_type(own) in YAML_TYPES]


def rasa_rows(paths: list[Path], encoding: str) -> Iterator[Row]:
    """Rows of `text`, `entities` and `intent`. Files without an `nlu` section, such as stories, are passed over."""
    sections = {path: _fields(read_yaml(path, encoding), path).get("nlu") for path in paths}
    if not any(isinstance(section, yaml.SequenceNode) for section in sections.values()):
        raise InputError(f"{paths[0]}: expected Rasa's `nlu:`, with a list of intents and their examples under it.")
    for path, section in sections.items():
        if section is None:
            logger.info("%s has no `nlu` section, and is not used.", path)
            continue
        seen: set[int] = set()
        for entry in section.value if isinstance(section, yaml.SequenceNode) else [section]:
            fields, where = _fields(entry, path), f"{path}:{entry.start_mark.line + 1}"
            intent, examples = fields.get("intent"), fields.get("examples")
            if intent is None and (kinds := fields.keys() & UNUSED_KINDS):
                logger.info("%s: the model has no use for a %s.", where, min(kinds))
            elif not isinstance(intent, yaml.ScalarNode) or examples is None or id(examples) in seen:
                raise InputError(f"{where}: expected an `intent` with its own `examples`.")
            else:
                seen.add(id(examples))
                for place, text in _examples(examples, path):
                    yield place, _unmark(check_text(text, place), place) | {"intent": intent.value}


def _fields(node: Any, path: Path) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
        if isinstance(key, yaml.ScalarNode) and fields.setdefault(key.value.lower(), value) is not value:
            raise InputError(f"{path}:{key.start_mark.line + 1}: `{key.value}` stands twice. Is a `- ` missing?")
    return fields


def _examples(node: Any, path: Path) -> Iterator[tuple[str, str]]:
    if isinstance(node, yaml.ScalarNode) and node.style == "|":
        for number, line in enumerate(map(str.strip, node.value.split("\n")), start=node.start_mark.line + 2):
            if line.startswith("-"):
                yield f"{path}:{number}", line[1:].strip()
            elif line and not line.startswith("#"):
                raise InputError(f"{path}:{number}: expected `- ` before each example.")
        return
    for item in node.value if isinstance(node, yaml.SequenceNode) else [None]:
        text, where = _fields(item, path).get("text", item), f"{path}:{(item or node).start_mark.line + 1}"
        if not isinstance(text, yaml.ScalarNode):
            raise InputError(f"{where}: expected `examples: |`, with an example on each line below it.")
        yield where, text.value.strip()


def _unmark(marked: str, where: str) -> dict[str, Any]:
    if broken := BROKEN_MARK.search(MARK.sub("_", marked)):
        raise InputError(f"{where}: a slot's mark is broken at {broken[0]!r}. Write it as [Boston](city).")
    text, entities, done = "", [], 0
    for mark in MARK.finditer(marked):
        text, done = text + marked[done : mark.start()], mark.end()
        try:
            named = json.loads(mark["json"]) if mark["json"] else {"entity": mark["slot"].strip()}
        except (ValueError, RecursionError):
            raise InputError(f"{where}: {mark['json'][:80]} is not valid JSON.") from None
        place = {"start": len(text), "end": len(text) + len(mark["value"]), "value": None}
        entities += [
            own | place if isinstance(own, dict) else own for own in (named if isinstance(named, list) else [named])
        ]
        text += mark["value"]
    return {"text": text + marked[done:], "entities": entities}
