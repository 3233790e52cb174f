"""Input that can be read only once."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hf_seq.errors import InputError


def until_filled(
    batches: Iterator[list[str]], is_filled: Callable[[str], object]
) -> tuple[list[str], Iterator[list[str]]]:
    """The lines that have arrived once one of them is filled, and the later batches."""
    arrived: list[str] = []
    for lines in batches:
        arrived += lines
        if any(map(is_filled, lines)):
            break
    return arrived, batches


@contextmanager
def saved_input(batches: Iterable[list[str]], suffix: str, name: str) -> Iterator[tuple[Path, Callable[[str], str]]]:
    """The lines as a UTF-8 file, and a function that puts `name` for its path in a place. Errors get that too."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input").with_suffix(suffix)
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(line + "\n" for lines in batches for line in lines)
        try:
            yield path, lambda where: where.replace(str(path), name)
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None
