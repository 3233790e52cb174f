"""Text to answer, from a file or a pipe: as lines, or as the rows of a table."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from hf_seq.errors import InputError

from .batches import in_batches
from .columns import Column, Row, plain_heading
from .options import ReadOptions
from .records import is_json_row, json_row
from .standard_input import saved_input, until_filled
from .tables import MAX_TITLE_LINES, TABLE_TYPES
from .text_files import STDIN, file_type, read_line_batches, with_places

logger = logging.getLogger(__name__)

TABLE_BATCH = 4096
JSON_OPENING = re.compile(r'\s*\[?\s*(\{\s*"[^"]*"\s*:|\{\s*$)|\s*\[\s*$')
SEPARATOR, TIGHT_SEPARATOR = re.compile(r"[\t,;|]"), re.compile(r"\t|[,;|](?! )")  # In a sentence, a space follows.
IDENTIFIER_LIST = re.compile(r'"?\w+"?([\t,;|] ?"?\w+"?)+')

Placed = tuple[str, str | Mapping[str, Any]]
Layouts = Sequence[Sequence[Column]]
TableReader = Callable[[Path, ReadOptions], Iterator[Row] | None]


def read_inputs(
    path: Path | None, options: ReadOptions, layouts: Layouts, read_table: TableReader
) -> Iterator[Sequence[Placed]]:
    """Batches of lines or rows, each after its place. Lines come as they arrive, and a blank one is an empty text.

    `layouts` are the sets of columns that may hold the texts. Where `read_table` gives None, the file is lines.
    """
    if path is not None and file_type(path) in TABLE_TYPES and (rows := read_table(path, options)) is not None:
        yield from _table_batches(rows)
        return
    name, (head, rest) = str(path or STDIN), until_filled(read_line_batches(path, options.encoding), str.strip)
    opening = next(filter(_is_json_content, head), "")
    if is_json_row(opening):
        for lines in with_places(chain([head], rest), path):
            yield from _table_batches((where, json_row(line, where)) for where, line in lines if _is_json_content(line))
        return
    may_be_table = any(_is_header(line, layouts) for line in head[:MAX_TITLE_LINES])
    while may_be_table and len(head) < MAX_TITLE_LINES and (more := next(rest, None)):
        head += more
    batches, top = chain([head], rest), [line for line in head[:MAX_TITLE_LINES] if line.strip()]
    suffix = ".json" if JSON_OPENING.match(opening) else ".csv"
    if suffix == ".json" or options.text_column or _open_table(top, layouts):
        logger.info("Reading %s as a table.", name)
        with saved_input(batches, suffix, name) as (saved, relocate):
            rows = read_table(saved, replace(options, encoding="utf-8"))
            yield from _table_batches((relocate(where), cells) for where, cells in rows or ())
    else:
        _check_lines(top, layouts, lambda line: f"{name}:{head.index(line) + 1}")
        yield from filter(None, with_places(batches, path))


def _is_json_content(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(("#", "//"))


def _is_header(line: str, layouts: Layouts) -> bool:
    names = [cell.strip(' "') for cell in TIGHT_SEPARATOR.split(line)]
    return len(names) > 1 and any(all(column.find(names) for column in layout) for layout in layouts)


def _is_column_name(line: str, layouts: Layouts) -> bool:
    """Return whether `line` is the header of a table that has only the text column."""
    return any(len(layout) == 1 and plain_heading(line.strip(' "')) in layout[0].usual for layout in layouts)


def _open_table(lines: list[str], layouts: Layouts) -> bool:
    """Whether `lines` are a header and rows with its cells. Where each opens `review<TAB>`, there is no header."""
    if len(lines) < 2 or not _is_header(lines[0], layouts):
        return False
    header_count = sum(line != lines[0] and _is_header(line, layouts) for line in lines[1:])
    if 2 * header_count > len(lines) - 1:
        return False
    rows = [line for line in lines[1:] if not line.startswith("#")] or lines[1:]
    width, *widths = (len(TIGHT_SEPARATOR.split(line)) for line in [lines[0], *rows])
    return 2 * sum(own >= width for own in widths) >= len(widths)


def _mentions_text_column(line: str, layouts: Layouts) -> bool:
    usual_names = {name for layout in layouts for column in layout for name in column.usual}
    return any(plain_heading(cell.strip(' "').rpartition("_")[2]) in usual_names for cell in SEPARATOR.split(line))


def _is_unclear_header(line: str, layouts: Layouts) -> bool:
    """Return whether `line` is like `id, text` or `id,review_text`, which do not identify a text column."""
    is_identifier_list = IDENTIFIER_LIST.fullmatch(line) is not None
    return is_identifier_list and _mentions_text_column(line, layouts) and not _is_header(line, layouts)


def _check_lines(lines: list[str], layouts: Layouts, place_of: Callable[[str], str]) -> None:
    """Reject what may be a table under a title or an unclear header, and warn of a line that may be a header."""
    for index, line in enumerate(lines[:-1]):
        if index:
            is_table = _open_table(lines[index:], layouts) and not _is_header(lines[index - 1], layouts)
        else:
            cell_count, *row_cell_counts = (len(SEPARATOR.split(row)) for row in lines)
            is_table = _is_unclear_header(line, layouts) and min(row_cell_counts) >= cell_count
        if is_table:
            raise InputError(f"{place_of(line)}: this looks like a header. Name its texts with --text_column.")
    for index, line in enumerate(lines):
        if _is_column_name(line, layouts) or (index == 0 and _mentions_text_column(line, layouts)):
            logger.warning("%s: answering this as a text. If it is a header, add --text_column.", place_of(line))
            break


def _table_batches(rows: Iterable[Row]) -> Iterator[Sequence[Placed]]:
    return in_batches(((location, _replace_nan(cells)) for location, cells in rows), TABLE_BATCH)


def _replace_nan(cells: Mapping[str, Any]) -> dict[str, Any]:
    """Replace NaN, which pandas stores for a missing value, so that it is not read as the text "nan"."""
    return {name: None if isinstance(cell, float) and math.isnan(cell) else cell for name, cell in cells.items()}
