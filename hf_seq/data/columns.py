"""Rows with named cells, and finding a column among the names."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hf_seq.errors import InputError

Row = tuple[str, Mapping[str, Any]]  # Where it stands, and its cells.
TOTALS = ("total", "totals", "sum", "grand_total")


def plain_heading(name: str) -> str:
    return re.sub(r"[\s._-]+", "_", name.strip().casefold())


def refuse_total(where: str, cells: Mapping[str, Any]) -> None:
    """For the last row of a table of numbers, where a spreadsheet keeps its sums."""
    if any(isinstance(cell, str) and plain_heading(cell).rstrip(":") in TOTALS for cell in cells.values()):
        raise InputError(f"{where}: the last row looks like a total. Remove it, or if it is data move it up.")


@dataclass(frozen=True)
class Column:
    """A column by the name that the user chose, or else by its usual names, in order of preference."""

    flag: str
    chosen: str | None
    usual: tuple[str, ...]
    may_be_bare: bool = False  # Whether a JSON list that holds no objects is this column of one row.
    holds: Callable[[str], bool] | None = None  # Tells a value from a heading, where that can be told.

    def find(self, names: Sequence[str]) -> str | None:
        by_plain_name = {plain_heading(name): name for name in names}
        if self.chosen is None:
            return next((by_plain_name[name] for name in self.usual if name in by_plain_name), None)
        if self.chosen.isdecimal() and self.chosen not in names and 1 <= int(self.chosen) <= len(names):
            return names[int(self.chosen) - 1]
        return by_plain_name.get(plain_heading(self.chosen))

    def optional(self, names: Sequence[str], where: str) -> str | None:
        """Required only if the user named it."""
        return self.require(names, where) if self.chosen else self.find(names)

    def require(self, names: Sequence[str], where: str) -> str:
        found = self.find(names)
        if found is None:
            wanted = self.chosen or " or ".join(self.usual[:3])
            raise InputError(f"{where}: no column named {wanted} among {list(names)}. Name it with {self.flag}.")
        return found
