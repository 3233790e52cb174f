"""The standard library's CSV parser, with a field size limit that no other code shares."""

import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .text_files import MAX_LINE_CHARACTERS


def _load_parser() -> ModuleType:
    """Create a second instance of `_csv`, the extension module behind `csv`.

    The limit is module state. Raising and restoring the limit of `csv` would be visible to other threads.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_LINE_CHARACTERS)
    return parser


_parser = _load_parser()
csv_reader: Callable[..., Any] = _parser.reader
CsvError: type[Exception] = _parser.Error
