from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A fault in the user's files or options. The command line shows it without a traceback."""


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put `where` before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
