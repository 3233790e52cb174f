"""Labelled texts and pairs from rows with named columns."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hf_seq.errors import InputError

from .columns import Column, Row, refuse_total
from .limits import check_text
from .numerals import read_number
from .options import ReadOptions

TEXT_NAMES = ("text", "sentence", "review", "content", "document", "utterance", "comment", "body", "message", "tweet")
PAIR_NAMES = (
    ("text", "text_pair"),
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentence_a", "sentence_b"),
    ("text_a", "text_b"),
    ("text1", "text2"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("question", "answer"),
    ("query", "passage"),
)
LABEL_NAMES = ("label", "labels", "class", "category", "sentiment", "entailment_judgment", "gold_label", "intent")
RATING_NAMES = ("stars", "rating", "score", "target")
GROUP_NAMES = ("question_id", "questionid", "query_id", "qid")


HEADINGS = {*TEXT_NAMES, *LABEL_NAMES, *RATING_NAMES, *GROUP_NAMES, *(name for pair in PAIR_NAMES for name in pair)}


class Item(NamedTuple):
    where: str
    text: str
    text_pair: str | None = None
    label: str | list[str] | None = None
    group: str | None = None


def text_layouts(options: ReadOptions) -> list[list[Column]]:
    """The sets of columns that may hold the texts, in order of preference. `--text_pair_column none` means no pairs."""
    first, second = options.text_column, options.text_pair_column
    single = [Column("--text_column", first, TEXT_NAMES)]
    if (second or "").lower() == "none":
        return [single]
    pairs = [[Column("--text_column", first, (a,)), Column("--text_pair_column", second, (b,))] for a, b in PAIR_NAMES]
    if second:
        return [*pairs, [*single, pairs[0][1]]]
    return [pairs[0], single] if first else [*pairs, single]


def label_column(options: ReadOptions) -> Column:
    return Column("--label_column", options.label_column, (*LABEL_NAMES, *RATING_NAMES))


def table_items(rows: Iterable[Row], options: ReadOptions, labelled: bool) -> Iterator[Item]:
    layouts, names, columns, label_value = text_layouts(options), None, [], None
    for where, cells in rows:
        if names != list(cells):
            names = list(cells)
            layout = next((own for own in layouts if all(column.find(names) for column in own)), layouts[-1])
            columns = [column.require(names, where) for column in layout]
            label = label_column(options).require(names, where) if labelled else None
            group = Column("--group_column", options.group_column, GROUP_NAMES).optional(names, where)
        text, *pair = (_text(cells[column], where) for column in columns)
        label_value = _label(cells[label], where) if label else None
        question = _text(cells[group], where).strip() if group else None
        yield Item(where, text, pair[0] if pair else None, label_value, question)
    if isinstance(label_value, str) and as_number(label_value) is not None:
        refuse_total(where, cells)


def _text(cell: Any, where: str) -> str:
    if isinstance(cell, dict) or (isinstance(cell, list) and not all(isinstance(own, str) for own in cell)):
        raise InputError(f"{where}: expected text, not {str(cell)[:40]}.")
    return check_text(" ".join(cell) if isinstance(cell, list) else "" if cell is None else str(cell), where)


def _label(cell: Any, where: str) -> str | list[str]:
    """A list, also as text in a spreadsheet's cell, is several labels."""
    if isinstance(cell, str) and cell.strip().startswith("[") and cell.strip().endswith("]"):
        try:
            cell = json.loads(cell if '"' in cell else cell.replace("'", '"'))
        except (ValueError, RecursionError):
            raise InputError(f'{where}: expected a list of labels such as ["a", "b"], not {cell[:40]!r}.') from None
    if isinstance(cell, list):
        return [label_name(own, where) for own in cell]
    return label_name(cell, where)


def label_name(cell: Any, where: str) -> str:
    """One spelling for each number, since spreadsheets write 5 as 5.0."""
    name = "" if cell is None else str(cell).strip()
    if not name or isinstance(cell, dict | list) or (isinstance(cell, float) and not math.isfinite(cell)):
        raise InputError(f"{where}: the label is missing.")
    whole, point, zeros = name.replace(",", ".").partition(".")
    is_whole = point and whole.lstrip("-").isdecimal() and not zeros.strip("0") and not name.endswith(",000")
    return check_text(whole if is_whole else name, where)


def label_names(label: Any) -> list[str]:
    return list(map(str, label)) if isinstance(label, list) else [str(label)]


def as_number(name: str) -> float | None:
    """The finite number that a label is, if it is one."""
    try:
        number = read_number(name)
    except InputError:
        return None
    return number if math.isfinite(number) else None


def without_indicators(labels: list[list[Any]]) -> list[list[Any]]:
    """Rows of equal length that hold only 0 and 1 mark labels by their places, which become their names."""
    if len({len(row) for row in labels}) > 1 or len(labels[0]) < 2:
        return labels
    if not all(as_number(str(mark)) in (0, 1) for row in labels for mark in row):
        return labels
    return [[str(place) for place, mark in enumerate(row) if as_number(str(mark))] for row in labels]
