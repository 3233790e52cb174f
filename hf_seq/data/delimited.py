"""Cells between separators, whose quotes may be a spreadsheet's or plain text."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from hf_seq.errors import InputError

from .columns import Row, plain_heading
from .csv_parser import CsvError, csv_reader
from .text_files import read_lines

logger = logging.getLogger(__name__)

QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
BARE_QUOTE = re.compile(r'(?:^|\t)"[^"\t]+"[^"\t]')
MARKDOWN_RULE = re.compile(r"\s*:?-+:?\s*")
MARKDOWN_FENCE = "```"


class Record(NamedTuple):
    location: str
    cells: list[str]
    last_line: str  # Unparsed. A record with a quoted line break has several lines.


def delimited_rows(
    path: Path, encoding: str, separator: str, header_line: int, keep_all_rows: bool = False
) -> Iterator[Row]:
    """Yield the rows below the header.

    Args:
        header_line: the header's line number, or 0 if there is no header.
        keep_all_rows: whether blank rows, comments and repeated headers are rows, as in a spreadsheet. Predictions
            are matched to rows by position, so a skipped row would shift every later prediction.
    """
    records = _read_records(path, encoding, separator, max(header_line - 1, 0))
    header = next(records) if header_line else Record(str(path), [], "")
    plain = [plain_heading(name) for name in header.cells if name.strip()]
    if len(set(plain)) < len(plain):
        raise InputError(f"{header.location}: two columns have the same name.")
    select_rows = _select_all_rows if keep_all_rows else _select_data_rows
    yield from select_rows(header, records, separator)


def _read_records(path: Path, encoding: str, separator: str, skipped_line_count: int) -> Iterator[Record]:
    last_line = ""
    lines = ((last_line := line) + "\n" for _, line in islice(read_lines(path, encoding), skipped_line_count, None))
    is_bare = separator == "\t" and _has_bare_quotes(path, encoding, skipped_line_count)
    quoting = csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL
    reader = csv_reader(lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)
    filename = str(path)
    location = f"{filename}:{skipped_line_count + 1}"
    try:
        for cells in reader:
            if separator == last_line[:1] == "|":  # Markdown pads its cells.
                cells = [cell.rstrip(" ") for cell in cells]
            if separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise CsvError("a quoted cell runs over other rows")
            yield Record(location, cells, last_line)
            location = f"{filename}:{skipped_line_count + reader.line_num + 1}"
    except CsvError as error:
        raise InputError(f'{location}: {error}. Put a cell that holds " in quotes, with the " doubled.') from None


def _select_data_rows(header: Record, records: Iterable[Record], separator: str) -> Iterator[Row]:
    """Skip blank rows, comments, repeated headers and Markdown's syntax."""
    names = header.cells
    is_tight = separator != "\t" and len(names) != 1 and f"{separator} " not in header.last_line
    rule_index = 0 if names else 1
    for index, record in enumerate(records):
        location, cells, line = record
        # Punctuation has a space after it, which this file's separators do not.
        if is_tight and line[:2] == "# " == cells[0][:2] and 0 < len(cells) - 1 == line.count(f"{separator} "):
            logger.info("%s: skipping a comment.", location)
            continue
        names = names or _number_columns(record)
        if cells == names and len(names) > 1:
            rule_index = index + 1
            continue
        # Under a single heading, a quoted empty cell is a row; a blank line is not.
        is_blank = not any(map(str.strip, cells)) and (len(names) > 1 or cells != [""])
        is_comment = len(cells) == 1 < len(names) and (cells[0].startswith("#") or cells[0].strip() == MARKDOWN_FENCE)
        is_rule = index == rule_index and _is_markdown_rule(record, separator)
        if names and not (is_blank or is_comment or is_rule):
            yield _build_row(location, names, cells, separator)


def _select_all_rows(header: Record, records: Iterator[Record], separator: str) -> Iterator[Row]:
    """Skip only Markdown's rule, and the empty lines or the fence that end a table of several columns."""
    names = header.cells
    if not names:
        leading_records = []
        for record in records:
            leading_records.append(record)
            if names := _number_columns(record):
                break
        names = names or ["1"]
        records = chain(leading_records, records)
    empty_line_count = 0
    for index, record in enumerate(records):
        location, cells, line = record
        if index == 0 and header.cells and _is_markdown_rule(record, separator):
            continue
        if len(cells) < 2 <= len(names) and line.strip() in ("", MARKDOWN_FENCE):
            empty_line_count += 1
            continue
        for _ in range(empty_line_count):
            yield _build_row(location, names, [], separator)
        empty_line_count = 0
        has_extra_cells = any(cells[len(names) :])
        if has_extra_cells and len(header.cells) == 1 and not line.startswith('"') and "\n" not in "".join(cells):
            cells = [line]  # A table of one column has no separator, so its writer need not have quoted one.
        elif has_extra_cells and line.startswith("# "):
            logger.info("%s: reading a comment as a blank row.", location)
            cells = []
        yield _build_row(location, names, cells, separator)


def _number_columns(record: Record) -> list[str]:
    """Name the columns of a table without a header, unless `record` is blank or a comment."""
    if not any(record.cells) or (len(record.cells) == 1 and record.last_line.startswith("# ")):
        return []
    return [str(number) for number in range(1, len(record.cells) + 1)]


def _is_markdown_rule(record: Record, separator: str) -> bool:
    non_blank_cells = [cell for cell in record.cells if cell.strip()]
    min_cell_count = 1 if record.last_line.startswith("|") else 2
    is_markdown = separator == "|" and len(non_blank_cells) >= min_cell_count
    return is_markdown and all(map(MARKDOWN_RULE.fullmatch, non_blank_cells))


def _build_row(location: str, names: list[str], cells: list[str], separator: str) -> Row:
    if any(map(str.strip, cells[len(names) :])):
        raise InputError(f"{location}: {len(cells)} cells under {len(names)} headings. Quote any {separator!r}.")
    return location, dict(zip(names, cells + [""] * len(names), strict=False))


def _has_bare_quotes(path: Path, encoding: str, skipped: int) -> bool:
    """Whether the quotes in a tab-separated file are text: a cell goes on after one, or one never closes in its row."""
    tabs, has_open_quote = set(), False
    for _, line in islice(read_lines(path, encoding), skipped, None):
        if '"' in line:
            if BARE_QUOTE.search(line):
                return True
            has_open_quote |= any(cell.startswith('"') and not QUOTED.fullmatch(cell) for cell in line.split("\t"))
        if line.strip() and ("\t" in line or not line.startswith("#")):
            tabs.add(line.count("\t"))
    # A quoted tab or line break would give some line another number of tabs.
    return has_open_quote and len(tabs) == 1 and tabs != {0}


def tabbed_rows(path: Path, encoding: str) -> Iterator[tuple[str, list[str]]]:
    """The cells between tabs in a file without a header. Blank lines, and `#` comments without a tab, are skipped."""
    return _tabbed_rows(path, encoding, _is_quoted(path, encoding))


def _tabbed_rows(path: Path, encoding: str, is_quoted: bool) -> Iterator[tuple[str, list[str]]]:
    lines = read_lines(path, encoding)
    for number, line in lines:
        if line.strip() and ("\t" in line or not line.startswith("#")):
            # The reader takes further lines only while a quote is open.
            rest = (own + "\n" for own in chain([line], (own for _, own in lines)))
            cells = next(csv_reader(rest, delimiter="\t", strict=True)) if is_quoted else line.split("\t")
            yield f"{path}:{number}", cells


def _is_quoted(path: Path, encoding: str) -> bool:
    """Whether a spreadsheet put the quotes there: they are around every cell, or around one that needs them."""
    if not any(line.startswith('"') or '\t"' in line for _, line in read_lines(path, encoding)):
        return False
    is_needed = False
    try:
        for _, cells in _tabbed_rows(path, encoding, is_quoted=True):
            if len(cells) < 2 or any("\t" in cell and "\n" in cell for cell in cells):
                return False
            is_needed = is_needed or any(mark in cell for cell in cells for mark in "\t\n")
    except CsvError:
        return False
    is_everywhere, is_doubled = True, False
    for _, cells in _tabbed_rows(path, encoding, is_quoted=False):
        is_everywhere = is_everywhere and all(map(QUOTED.fullmatch, filter(None, cells)))
        is_doubled = is_doubled or any(QUOTED.fullmatch(cell) and '"' in cell[1:-1] for cell in cells)
    return is_needed or is_everywhere or is_doubled
