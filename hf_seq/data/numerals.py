"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from typing import Any

from hf_seq.errors import InputError

COMMA_NUMBER = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
GROUPED_NUMBER = re.compile(r"[+-]?\d{1,3}(?:([,.])\d{3})+(?!\1)[,.]\d+")  # 1,234.5 or 1.234,5
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_number(cell: Any) -> float:
    if isinstance(cell, str) and not cell.isascii():
        cell = re.sub(r"(?<=\d) (?=\d{3})", "", unicodedata.normalize("NFKC", cell)).replace("\u2212", "-")
    if isinstance(cell, str) and "," in cell and (grouped := GROUPED_NUMBER.fullmatch(cell.strip())):
        cell = cell.replace(grouped[1], "")
    try:
        return float(cell.replace(",", ".") if isinstance(cell, str) and COMMA_NUMBER.fullmatch(cell.strip()) else cell)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"expected a number, not {str(cell)[:40]!r}." if cell else "a number is missing.") from None


def check_commas(rows: list[tuple[str, list[Any]]]) -> None:
    """A comma is a decimal one, unless every comma could as well mark thousands."""
    marked = [(where, cell.strip()) for where, cells in rows for cell in cells if isinstance(cell, str) and "," in cell]
    marked = [(where, cell) for where, cell in marked if "." not in cell.partition(",")[2]]
    if marked and all(THOUSANDS.fullmatch(cell) for _, cell in marked):
        where, cell = marked[0]
        raise InputError(f"{where}: the comma in {cell} could mark decimals or thousands. Write a point, or nothing.")
