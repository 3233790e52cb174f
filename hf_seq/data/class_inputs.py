"""Unlabelled texts and pairs to classify."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from hf_seq.errors import InputError

from .class_files import find_table
from .class_tables import Item, table_items, text_layouts
from .columns import Row
from .input_rows import read_inputs
from .limits import check_text
from .options import ReadOptions
from .tables import read_table
from .text_files import file_type


def read_unlabelled(path: Path | None, options: ReadOptions, wants_pairs: bool) -> Iterator[list[Any]]:
    """Batches of texts or pairs, in order. A line is a text, a JSON object, or for pairs two texts around a tab."""
    if not wants_pairs:
        options = replace(options, text_pair_column="none")
    layouts = text_layouts(options)

    def table_rows(file: Path, own: ReadOptions) -> Iterator[Row] | None:
        may_be_bare = wants_pairs and file_type(file) == ".tsv" and not own.text_column
        if may_be_bare and not any(read_table(file, own.encoding, layout) for layout in layouts):
            return None
        return find_table(file, own, labelled=False)

    for batch in read_inputs(path, options, [own for own in layouts if len(own) == 1 + wants_pairs], table_rows):
        # One pass over the rows, since finding the columns costs more than reading a row.
        items = table_items(((where, row) for where, row in batch if not isinstance(row, str)), options, labelled=False)
        yield [
            _as_input(_line_input(where, row, wants_pairs) if isinstance(row, str) else next(items), wants_pairs)
            for where, row in batch
        ]


def _line_input(where: str, line: str, wants_pairs: bool) -> Item:
    text, tab, pair = line.partition("\t") if wants_pairs else (line, "", "")
    if "\t" in pair:
        raise InputError(
            f"{where}: expected two texts around one tab. Name other columns with --text_column and --text_pair_column."
        )
    is_blank_pair = wants_pairs and not line.strip()
    return Item(where, check_text(text, where), check_text(pair, where) if tab or is_blank_pair else None)


def _as_input(item: Item, wants_pairs: bool) -> Any:
    if wants_pairs and item.text_pair is None:
        raise InputError(f"{item.where}: this model reads pairs: give text and text_pair, or two texts around a tab.")
    return {"text": item.text, "text_pair": item.text_pair} if wants_pairs else item.text
