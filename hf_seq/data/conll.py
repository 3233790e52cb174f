"""CoNLL columns: a word on each line, and a blank line after each utterance."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from hf_seq.errors import InputError

from .options import ReadOptions
from .tags import is_tag
from .utterances import Utterance

INTENT_COMMENT = re.compile(r"#\s*intent\s*[:=]\s*(.*)", re.IGNORECASE)
TEXT_COMMENT = re.compile(r"#\s*text\s*[:=]\s*(.*)", re.IGNORECASE)
INTENT_NAME = re.compile(r"[A-Za-z]+(_[A-Za-z#+;]+)+")
TAG_HEADINGS = {"tag", "tags", "label", "labels", "slot", "slots", "ner", "ner_tag", "ner_tags", "bio"}

Line = tuple[int, str]


def _fields(line: str) -> list[str]:
    line = line.strip(" \t")
    return [field.strip(" ") for field in re.split(r"\t+" if "\t" in line else " +", line)]


def read_conll(path: Path, lines: Iterable[Line], options: ReadOptions) -> list[Utterance]:
    lines = [(number, "" if line.startswith("-DOCSTART-") else line) for number, line in lines]
    blocks = [list(block) for filled, block in groupby(lines, key=lambda line: bool(line[1].strip())) if filled]
    if not blocks:
        return []
    width, word_column, tag_column = _find_columns(path, blocks, options)
    # A title and a heading may stand above the first word.
    for index, (_, line) in enumerate(blocks[0]):
        if is_tag(_fields(line)[-1]):
            break
        if _fields(line)[-1].lower() in TAG_HEADINGS and not line.startswith("#"):
            blocks[0] = blocks[0][index + 1 :]
            break
    utterances = [found for block in blocks for found in _read_block(path, block, width, word_column, tag_column)]
    if _open_with_intents(utterances):
        return [Utterance(row.where, row.words[1:], row.tags[1:], row.words[0], row.text) for row in utterances]
    return utterances


def _find_columns(path: Path, blocks: list[list[Line]], options: ReadOptions) -> tuple[int, int, int]:
    """The usual number of fields, and which of them hold the word and the tag."""
    sample = [[_fields(line) for _, line in block if not line.startswith("#")] for block in blocks[:200]]
    rows = [row for block in sample for row in block if any(map(is_tag, row[1:]))]
    if not rows:
        number, line = blocks[0][0]
        raise InputError(
            f"{path}:{number}: found no table header and no column of tags such as O and B-city in {line[:80]!r}. "
            "For a table, name the columns with --text_column and --label_column."
        )
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    numbered = width > 2 and all(row[0].isdecimal() for row in rows)
    tagged = [column for column in range(1, width) if 2 * sum(is_tag(row[column]) for row in rows) > len(rows)]
    columns = []
    for flag, chosen, usual in (
        ("--text_column", options.text_column, int(numbered)),
        ("--label_column", options.label_column, max(tagged, default=width - 1)),
    ):
        if chosen is not None and not (chosen.isdecimal() and 1 <= int(chosen) <= width):
            raise InputError(f"{path}: no header names {chosen!r}. In CoNLL columns, {flag} is from 1 to {width}.")
        columns.append(usual if chosen is None else int(chosen) - 1)
    return width, columns[0], columns[1]


def _read_block(path: Path, block: list[Line], width: int, word_column: int, tag_column: int) -> Iterator[Utterance]:
    words, tags, intent = [], [], None
    text = None
    last = max((number for number, line in block if not line.startswith("# ")), default=0)
    for number, line in block:
        fields = _fields(line)
        # `#` can be a word, but not in a column that holds none.
        if len(fields) == width and is_tag(fields[tag_column]) and not (word_column and line.startswith("#")):
            words.append(fields[word_column])
            tags.append(fields[tag_column])
        elif comment := INTENT_COMMENT.match(line):
            intent = comment[1]
        elif comment := TEXT_COMMENT.match(line):
            text = comment[1].strip()
        elif line.startswith("#") and (not words or (line.startswith("# ") and len(fields) not in (1, width))):
            continue
        elif len(fields) == 1 and words and number == last and not line.startswith("#"):
            intent = fields[0]
        else:
            raise InputError(
                f"{path}:{number}: expected {width} columns with a tag such as O or B-city in column "
                f"{tag_column + 1}, not {line[:80]!r}."
            )
    if words:
        yield Utterance(f"{path}:{block[0][0]}", words, tags, intent, text)


def _open_with_intents(utterances: list[Utterance]) -> bool:
    """Whether each block's first row is no word but a name such as `atis_flight`."""
    return all(
        row.intent is None and len(row.words) > 1 and row.tags[0] == "O" and INTENT_NAME.fullmatch(row.words[0])
        for row in utterances
    )
