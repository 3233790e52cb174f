"""Rows from the formats that name their own columns: JSON, JSON Lines, Parquet and `datasets`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_seq.errors import InputError

from .batches import BATCH_ROWS
from .columns import Row
from .json_values import json_values

if TYPE_CHECKING:
    from datasets import Dataset


def dataset_rows(dataset: "Dataset", name: str) -> Iterator[Row]:
    return _named_rows(dataset.iter(BATCH_ROWS), dataset.features, name)


def _named_rows(batches: Iterable[Mapping[str, list[Any]]], features: Mapping[str, Any], name: str) -> Iterator[Row]:
    """Class numbers are given back as their names."""
    classes = {column: getattr(feature, "feature", feature) for column, feature in features.items()}
    classes = {column: dict(enumerate(kind.names)) for column, kind in classes.items() if hasattr(kind, "names")}
    rows = (dict(zip(batch, cells, strict=True)) for batch in batches for cells in zip(*batch.values(), strict=True))
    for number, row in enumerate(rows, start=1):
        for column, names in classes.items():
            value = row[column]
            row[column] = [names.get(item) for item in value] if isinstance(value, list) else names.get(value)
        yield f"{name}, row {number}", row


def json_row(line: str, where: str) -> dict[str, Any]:
    """One line of JSON Lines, for input that is answered as it arrives."""
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not valid JSON: {getattr(error, 'msg', error)}.") from None
    if not isinstance(row, dict):
        raise InputError(f"{where}: expected a JSON object.")
    return row


def is_json_row(line: str) -> bool:
    try:
        return json_row(line, "") is not None
    except InputError:
        return False


def parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow.parquet
    from datasets import Features

    try:
        file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
        batches = (batch.to_pydict() for batch in file.iter_batches(BATCH_ROWS))
        yield from _named_rows(batches, Features.from_arrow_schema(file.schema_arrow), str(path))
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def json_rows(path: Path, encoding: str, bare_column: str | None) -> Iterator[Row]:
    """One object after another, as in JSON Lines, or one document that holds a list of them."""
    for place, value in json_values(path, encoding):
        if isinstance(value, dict) and isinstance(value.get("rasa_nlu_data"), dict):
            rows = value["rasa_nlu_data"].get("common_examples") or []
            if not isinstance(rows, list):
                raise InputError(f"{place}: expected a list of common_examples.")
            value = [{"entities": []} | row if isinstance(row, dict) else row for row in rows]
        if bare_column and isinstance(value, list) and value and not isinstance(value[0], dict):
            value = {bare_column: value}
        for number, row in enumerate(value if isinstance(value, list) else [value], start=1):
            where = place + (f", item {number}" if isinstance(value, list) else "")
            if not isinstance(row, dict):
                raise InputError(f"{where}: expected a JSON object.")
            yield where, row
