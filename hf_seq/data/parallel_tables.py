"""Pairs of a text and its translation from the rows of a table."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from hf_seq.errors import InputError

from .columns import Column, Row
from .delimited import tabbed_rows
from .options import ReadOptions
from .tables import MAX_TITLE_LINES, missing_header, numbered_rows, read_table
from .text_files import file_type, read_lines

Pair = tuple[str, str, str]  # Where it stands, the source and the target.

USUAL_NAMES = (
    ("source", "src", "source_text", "input", "text"),
    ("target", "tgt", "trg", "target_text", "output", "translation"),
)
LANGUAGE_NAMES = dict(
    own.split(":")
    for own in (
        "ar:arabic cs:czech de:german en:english es:spanish fr:french hi:hindi it:italian ja:japanese ko:korean "
        "nl:dutch pl:polish pt:portuguese ro:romanian ru:russian sv:swedish tr:turkish vi:vietnamese zh:chinese"
    ).split()
)


def pair_names(options: ReadOptions) -> tuple[str, str]:
    source, target = options.source_lang, options.target_lang
    if not source and not target:
        return "source", "target"
    if not source or not target or len({source.lower(), target.lower(), "place"}) < 3:
        raise InputError("Give both --source_lang and --target_lang, as two different languages.")
    return source, target


def pair_columns(options: ReadOptions) -> list[Column]:
    columns = []
    for language, chosen, usual, flags in zip(
        pair_names(options),
        (options.text_column, options.label_column),
        USUAL_NAMES,
        ("--source_lang or --text_column", "--target_lang or --label_column"),
        strict=True,
    ):
        code = language.lower().replace("-", "_")
        columns.append(Column(flags, chosen, tuple(dict.fromkeys([code, LANGUAGE_NAMES.get(code, code), *usual]))))
    return columns


def flat_cells(cells: Mapping[str, Any]) -> Mapping[str, Any]:
    """The Hub's sets keep their languages within a `translation` column."""
    nested = next((value for name, value in cells.items() if name.lower() == "translation"), None)
    return nested if isinstance(nested, Mapping) else cells


def cell_text(cells: Mapping[str, Any], column: Column, where: str) -> str:
    value = cells[column.require(list(cells), where)]
    if isinstance(value, list | Mapping | bytes):
        raise InputError(f"{where}: expected one text, not {str(value)[:60]!r}.")
    return "" if value is None else str(value)


def table_pairs(rows: Iterable[Row], options: ReadOptions) -> Iterator[Pair]:
    source, target = pair_columns(options)
    for where, nested in rows:
        cells = flat_cells(nested)
        if source.require(list(cells), where) == target.require(list(cells), where):
            raise InputError(f"{where}: the source and the target are the same column.")
        yield where, cell_text(cells, source, where), cell_text(cells, target, where)


def read_pair_table(path: Path, options: ReadOptions) -> Iterator[Pair]:
    """Under a header, by the columns' numbers, or as `source<TAB>target`."""
    columns = pair_columns(options)
    if all((column.chosen or "").isdecimal() for column in columns) and file_type(path) in (".tsv", ".csv", ".txt"):
        headings = {*LANGUAGE_NAMES, *LANGUAGE_NAMES.values(), *columns[0].usual, *columns[1].usual}
        return table_pairs(numbered_rows(path, options.encoding, headings), options)
    if (rows := read_table(path, options.encoding, columns)) is not None:
        return table_pairs(rows, options)
    head = [line for _, line in islice(read_lines(path, options.encoding), MAX_TITLE_LINES) if "\t" in line.strip()]
    if not head or any(column.chosen for column in columns) or all(map(_is_heading, head[0].split("\t"))):
        raise missing_header(path, options.encoding, columns)
    return _tabbed_pairs(path, options.encoding)


def _is_heading(cell: str) -> bool:
    name = re.sub(r"[\s\"]", "", cell.lower())
    return name in (*LANGUAGE_NAMES, *LANGUAGE_NAMES.values(), *USUAL_NAMES[0], *USUAL_NAMES[1], "id", "")


def _tabbed_pairs(path: Path, encoding: str) -> Iterator[Pair]:
    for where, cells in tabbed_rows(path, encoding):
        # Tatoeba's third column is a credit.
        others = [cell for cell in cells[2:] if cell.strip() and not cell.startswith("CC-BY")]
        if len(cells) < 2 or others:
            raise InputError(
                f"{where}: expected a source and a target around one tab. "
                "Name other columns with --text_column and --label_column."
            )
        yield where, cells[0], cells[1]
