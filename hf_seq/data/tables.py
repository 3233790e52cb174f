"""Which kind of table a file is, and where its header stands."""

from collections.abc import Collection, Iterator, Sequence
from itertools import dropwhile, islice
from pathlib import Path

from hf_seq.errors import InputError

from .columns import Column, Row, plain_heading
from .csv_parser import csv_reader
from .delimited import delimited_rows
from .options import ReadOptions
from .records import json_rows, parquet_rows
from .text_files import file_type, read_lines

JSON_TYPES = (".json", ".jsonl", ".ndjson")
TABLE_TYPES = (*JSON_TYPES, ".parquet", ".csv", ".tsv")
SEPARATORS = ",\t;|"
MAX_TITLE_LINES = 30


def read_table(
    path: Path, encoding: str, columns: Sequence[Column], keep_all_rows: bool = False
) -> Iterator[Row] | None:
    """The rows of `path`, or None if it is text without a header that names `columns`.

    For `keep_all_rows`, see `delimited_rows`.
    """
    kind = file_type(path)
    if kind == ".parquet":
        return parquet_rows(path)
    head = list(islice(read_lines(path, encoding), MAX_TITLE_LINES)) if kind not in JSON_TYPES else []
    if kind in JSON_TYPES or "".join(line for _, line in head).lstrip().startswith('{"'):
        return json_rows(path, encoding, next((own.usual[0] for own in columns if own.may_be_bare), None))
    filled = [(number, line) for number, line in head if line.strip() and "\r" not in line]
    if all((column.chosen or "").isdecimal() for column in columns):
        headings = {"id", *(name for column in columns for name in column.usual)}
        return numbered_rows(path, encoding, headings, columns, keep_all_rows)
    # A comment may list the columns too, so it is the header only if no other line is.
    filled.sort(key=lambda own: own[1].startswith("# "))
    tops = [number for number, _ in filled[:2]]
    has_explicit_names = all(column.chosen for column in columns)
    for number, line in filled:
        # Further down, a lone word is likelier data than a heading, unless a flag names it.
        is_top = number == tops[0] or (number == tops[1] and not head[number - 2][1].strip())
        for separator in sorted(SEPARATORS, key=lambda separator: kind == ".tsv" and separator != "\t"):
            names: list[str] = next(csv_reader([line], delimiter=separator, skipinitialspace=True), [])
            if (len(names) > 1 or is_top or has_explicit_names) and all(column.find(names) for column in columns):
                return delimited_rows(path, encoding, separator, number, keep_all_rows)
    return None


def read_input_table(path: Path, options: ReadOptions, columns: Sequence[Column]) -> Iterator[Row]:
    """Return every row of a table to predict on."""
    encoding = options.encoding
    if (rows := read_table(path, encoding, columns, keep_all_rows=True)) is None:
        raise missing_header(path, encoding, columns)
    return rows


def numbered_rows(
    path: Path, encoding: str, headings: Collection[str], columns: Sequence[Column] = (), keep_all_rows: bool = False
) -> Iterator[Row]:
    """The rows of a table whose columns are chosen by number.

    Its first row is a header only if it has one of `headings`, or what one of `columns` cannot hold.
    """
    head = [(number, line) for number, line in islice(read_lines(path, encoding), MAX_TITLE_LINES) if line.strip()]
    head = [own for own in head if not own[1].startswith("# ")] or head
    separators = SEPARATORS if file_type(path) == ".csv" else "\t" + SEPARATORS
    # Lines of one cell above the others are a title.
    head = list(dropwhile(lambda own: not any(mark in own[1] for mark in separators), head)) or head
    first = head[0][1].replace("\r", " ") if head else ""
    splits: dict[str, list[str]] = {own: next(csv_reader([first], delimiter=own), []) for own in separators}
    in_every_line = (own for own in separators if len(splits[own]) > 1 and all(own in line for _, line in head))
    separator = next(in_every_line, max(separators, key=lambda own: len(splits[own])))
    cells = splits[separator]
    if len(cells) > 1 and cells == [str(number) for number in range(len(cells))]:
        raise InputError(f"{path}:{head[0][0]}: this could be headings or a row. Give the columns a header of names.")
    misfits = (own.holds and (cell := own.find(cells)) and not own.holds(cell) for own in columns)
    has_header = any(plain_heading(cell) in headings for cell in cells) or any(misfits)
    return delimited_rows(path, encoding, separator, head[0][0] if has_header else 0, keep_all_rows)


def missing_header(path: Path, encoding: str, columns: Sequence[Column]) -> InputError:
    number, line = next(((number, line) for number, line in read_lines(path, encoding) if line.strip()), (1, ""))
    wanted = " and ".join(column.chosen or column.usual[0] for column in columns)
    flags = " and ".join(dict.fromkeys(column.flag for column in columns))
    return InputError(
        f"{path}:{number}: expected a header with {wanted}, not {line[:80]!r}. Name columns with {flags}, "
        "which also take numbers from 1."
    )
