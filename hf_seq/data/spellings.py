from collections.abc import Callable, Iterable

from hf_seq.errors import InputError


def spelled_as(known: Iterable[str]) -> Callable[[str], str]:
    """Gives a label the letter case that it has among a model's."""
    exact = dict.fromkeys(known)
    by_letters = {name.casefold(): name for name in exact}
    return lambda name: name if name in exact else by_letters.get(name.casefold(), name)


class Spellings:
    """Two labels that differ only in letter case are likelier a slip than two labels."""

    def __init__(self) -> None:
        self.first: dict[tuple[str, str], tuple[str, str]] = {}  # Each label's spelling, and where it first stands.

    def check(self, kind: str, name: str, where: str) -> str:
        """`name`, as the one string that all its uses share."""
        usual, place = self.first.setdefault((kind, name.casefold()), (name, where))
        if usual != name:
            raise InputError(f"{where}: the {kind} {name!r} is {usual!r} at {place}. They differ only in letter case.")
        return usual
