"""Utterances from the rows of a table: words with tags, or text with character offsets."""

import ast
import json
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from hf_seq.errors import InputError

from .columns import Column, Row
from .limits import check_text
from .options import ReadOptions
from .tags import bio_tags, is_tag
from .utterances import Utterance

logger = logging.getLogger(__name__)

TEXT_NAMES = ("text", "utterance", "sentence", "query", "input", "seq_in", "utt")
WORD_NAMES = ("tokens", "words")
TAG_NAMES = ("tags", "slots", "ner_tags", "slot_tags", "slot_labels", "slot", "seq_out", "bio", "iob", "tag")
SPAN_NAMES = ("entities", "spans", "labels", "label")
INTENT_NAMES = ("intent", "intents", "intent_label", "intent_labels", "intent_name", "label")

QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
PRINTED_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED})[,\s]*)+\]")


def slot_columns(options: ReadOptions) -> tuple[Column, Column]:
    return (
        Column("--text_column", options.text_column, TEXT_NAMES + WORD_NAMES),
        Column("--label_column", options.label_column, TAG_NAMES + SPAN_NAMES, holds=_has_marks),
    )


def _has_marks(cell: str) -> bool:
    return cell.startswith("[") or any(map(is_tag, cell.split()))


def cell_items(cell: Any, where: str) -> list[str]:
    """A list, a list as pandas prints one into a CSV file, or items between spaces."""
    if isinstance(cell, str) and PRINTED_LIST.fullmatch(cell.strip()):
        try:
            return [ast.literal_eval(item) for item in re.findall(QUOTED, cell)]
        except (SyntaxError, ValueError):
            raise InputError(f"{where}: cannot read the list {cell[:80]!r}.") from None
    items = cell if isinstance(cell, list) else [] if cell is None else str(cell).split()
    if not all(isinstance(item, str | int | float) for item in items):
        raise InputError(f"{where}: expected a list of strings, not {str(cell)[:80]}.")
    return [str(item) for item in items]


def utterances_from_rows(rows: Iterable[Row], options: ReadOptions) -> Iterator[Utterance]:
    text_column, tag_column = slot_columns(options)
    word_column = Column("--text_column", options.text_column, WORD_NAMES)
    intent_column = Column("--intent_column", options.intent_column, INTENT_NAMES)
    names: list[str] | None = None
    for where, row in rows:
        if names != list(row):
            names = list(row)
            text_name, tag_name = text_column.require(names, where), tag_column.require(names, where)
            word_name = word_column.find(names) or text_name
            intent_name = intent_column.find([name for name in names if name != tag_name])
            if options.intent_column not in (None, "none"):
                intent_name = intent_column.require(names, where)
        marks = _read_json_cell(row[tag_name], where)
        # An empty list is a text without slots, unless its column can only mean tags.
        has_offsets = isinstance(marks, list) and not any(map(_is_scalar, marks))
        if has_offsets and isinstance(row[text_name], str) and (marks or "tag" not in tag_name.lower()):
            text = check_text(row[text_name], where)
            words, tags = _tag_offsets(text, marks, where)
        else:
            words, tags = cell_items(row[word_name], where), cell_items(marks, where)
            text = row[text_name]
            if not isinstance(text, str) or PRINTED_LIST.fullmatch(text.strip()):
                text = None
            elif text_name == word_name:
                text = " ".join(words)
        intent = None if intent_name is None else row[intent_name]
        if isinstance(intent, list):
            intent = "#".join(cell_items(intent, where))
        if intent is not None and not _is_scalar(intent):
            raise InputError(f"{where}: the intent must be a name, not {str(intent)[:80]}.")
        yield Utterance(where, words, tags, None if intent is None else str(intent), text)


def _read_json_cell(cell: Any, where: str) -> Any:
    if not (isinstance(cell, str) and re.match(r"\s*\[\s*[]{[]", cell)):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise InputError(f"{where}: slots with offsets must be JSON, not {cell[:80]!r}.") from None


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float)


def _tag_offsets(text: str, marks: list[Any], where: str) -> tuple[list[str], list[str]]:
    """Split `text` at its spaces and at the edges of its slots."""
    words: list[str] = []
    spans = []
    done = 0
    for start, end, slot in sorted(_read_mark(mark, text, where) for mark in marks):
        if start < done:
            raise InputError(f"{where}: the slot at {start}:{end} overlaps another.")
        words += text[done:start].split()
        value = text[start:end].split()
        spans.append((slot, len(words), len(words) + len(value)))
        words += value
        done = end
    words += text[done:].split()
    return words, bio_tags(spans, len(words))


def _read_mark(mark: Any, text: str, where: str) -> tuple[int, int, str]:
    value = None
    if isinstance(mark, dict):
        value, name = mark.get("value"), mark.get("slot") or mark.get("entity") or mark.get("label")
        mark = [mark.get("start"), mark.get("end"), f"{name}.{mark['role']}" if name and mark.get("role") else name]
    match mark:
        case [int(start), int(end), str(slot)] if 0 <= start < end <= len(text) and text[start:end].strip():
            return *_settle_offsets(text, start, end, value, where), slot
    raise InputError(f"{where}: a slot needs a name, and a start and an end within the text, not {str(mark)[:80]}.")


def _settle_offsets(text: str, start: int, end: int, value: Any, where: str) -> tuple[int, int]:
    """Offsets that cut a word and miss their own value are a slip. Any other value may be a synonym."""
    cuts_word = any(re.fullmatch(r"[\dA-Za-zÀ-ӿ]{2}", text[edge - 1 : edge + 1]) for edge in (start, end) if edge)
    if not (cuts_word and isinstance(value, str) and value.strip()) or text[start:end] == value:
        return start, end
    found = text.find(value, max(start - len(value) + 1, 0), end + len(value) - 1)
    if found < 0:
        raise InputError(f"{where}: {start}:{end} is {text[start:end]!r}, which cuts a word and is not {value!r}.")
    logger.warning("%s: %d:%d misses %r; using %d:%d.", where, start, end, value, found, found + len(value))
    return found, found + len(value)
