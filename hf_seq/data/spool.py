"""Arrow tables of any size: in memory if they are small, and else mapped from a file."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow

from hf_seq.errors import InputError

from .batches import BATCH_ROWS, in_batches

if TYPE_CHECKING:
    from datasets import Dataset

MAX_MEMORY_BYTES = 1 << 24


def column_values(dataset: "Dataset", name: str) -> Iterator[Any]:
    return chain.from_iterable(batch[name] for batch in dataset.select_columns(name).iter(BATCH_ROWS))


def spool(batches: Iterable[dict[str, Any]], schema: pyarrow.Schema) -> pyarrow.Table:
    """The file lies in the cache of `datasets` and has no name, so it goes with the process, however that ends."""
    from datasets import config

    tables, first, size = (pyarrow.table(own, schema) for own in batches), [schema.empty_table()], 0
    for table in tables:
        first.append(table)
        if (size := size + table.nbytes) > MAX_MEMORY_BYTES:
            break
    else:
        return pyarrow.concat_tables(first)
    folder = Path(config.HF_DATASETS_CACHE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            with pyarrow.ipc.new_stream(file, schema) as writer:
                for table in chain(first, tables):
                    writer.write_table(table)
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(
            f"Cannot keep the data in {folder}: {reason}. Choose a place with HF_DATASETS_CACHE."
        ) from None
    return pyarrow.ipc.open_stream(pyarrow.py_buffer(mapped)).read_all()


def spool_texts(rows: Iterable[tuple[str, ...]], names: list[str]) -> pyarrow.Table:
    batches = (dict(zip(names, zip(*batch, strict=True), strict=True)) for batch in in_batches(rows))
    return spool(batches, pyarrow.schema(dict.fromkeys(names, pyarrow.string())))


def as_dataset(table: pyarrow.Table) -> "Dataset":
    from datasets import Dataset
    from datasets.fingerprint import generate_random_fingerprint

    # Its own fingerprint would be a hash of all the rows.
    return Dataset(table, fingerprint=generate_random_fingerprint())


class StoredRows:
    """Rows of token ids."""

    def __init__(self, rows: Iterable[list[int]]) -> None:
        schema = pyarrow.schema({"ids": pyarrow.list_(pyarrow.int32())})
        self.column = spool(({"ids": batch} for batch in in_batches(rows)), schema)["ids"]

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, index: int) -> list[int]:
        return self.column[index].values.to_numpy().tolist()

    def lengths(self) -> np.ndarray:
        return np.concatenate([np.diff(chunk.offsets) for chunk in self.column.chunks])
