"""Utterances to tag."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .input_rows import read_inputs
from .limits import check_text
from .options import ReadOptions
from .slot_tables import cell_items, slot_columns
from .tables import read_input_table


def read_utterances(path: Path | None, options: ReadOptions) -> Iterator[list[str]]:
    column, _ = slot_columns(options)

    def text_of(where: str, row: Any) -> str:
        cell = row if isinstance(row, str) else row[column.require(list(row), where)]
        return check_text(cell if isinstance(cell, str) else " ".join(cell_items(cell, where)), where)

    for batch in read_inputs(path, options, [[column]], partial(read_input_table, columns=[column])):
        yield [text_of(*placed) for placed in batch]
