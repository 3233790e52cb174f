"""Texts to translate."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from .batches import in_batches
from .input_rows import TABLE_BATCH, Placed, read_inputs
from .limits import check_text
from .options import ReadOptions
from .parallel_files import is_segmented, read_segments
from .parallel_tables import cell_text, flat_cells, pair_columns
from .tables import read_input_table


def read_sources(path: Path | None, options: ReadOptions) -> Iterator[list[str]]:
    """Batches of lines, of a table's source column, or of XML segments."""
    column = pair_columns(options)[0]
    batches: Iterable[Sequence[Placed]]
    if path is not None and is_segmented(path):
        segments = read_segments(path, options.encoding)
        batches = in_batches(((f"{path}:{line}", text) for line, _, text in segments), TABLE_BATCH)
    else:
        batches = read_inputs(path, options, [[column]], partial(read_input_table, columns=[column]))
    for batch in batches:
        yield [
            check_text(row if isinstance(row, str) else cell_text(flat_cells(row), column, where), where)
            for where, row in batch
        ]
