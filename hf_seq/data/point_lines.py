"""Instances from bare numbers: the paper's format of an instance on each line, or a point on each line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

import numpy as np

from hf_seq.errors import InputError, located
from hf_seq.problems import Instance
from hf_seq.problems.instance import MAX_POINTS, as_labels, as_points

from .numerals import COMMA_NUMBER, check_commas, read_number
from .point_tables import Found, number_rows

HEAD_LINES = 5
LEAST_POINTS_ON_A_LINE = 3
ADVICE = "For a table with further columns, add a header that names x and y."
OUTPUT = re.compile(r"\boutput\b", re.IGNORECASE)
NUMERIC = re.compile(r"""(?:[\d\s.,;|"+-]|(?<=[\d.])e|nan|inf|output)*+""", re.IGNORECASE)


def is_filled(line: str) -> bool:
    return bool(line.strip(" \t,;|")) and not line.lstrip().startswith("#")


def is_numeric(line: str) -> bool:
    return NUMERIC.fullmatch(line) is not None and any(map(str.isdigit, line))


def hold_instances(lines: Sequence[str], width: int) -> bool:
    """Whether each of a file's first lines is an instance, and not a point or some other row of a table."""
    rows = [_cells(line) for line in lines]
    has_outputs = any(OUTPUT.search(line) for line in lines)
    return has_outputs or (
        len(rows[0]) >= LEAST_POINTS_ON_A_LINE * width and not (len(rows) > 2 and _are_numbered(rows))
    )


def _are_numbered(rows: Sequence[list[str]]) -> bool:
    return all(cells[:1] == [str(number)] for number, cells in enumerate(rows, int(rows[0][:1] == ["1"])))


def after_title(head: list[tuple[int, str]], width: int) -> int | None:
    """Where bare numbers start below a title. None if the line above them could be headings or a faulty row."""
    for (above, title), (number, line) in pairwise(head):
        if is_numeric(line):
            words, is_set_off = _cells(title.lower()), number > above + 1
            could_be_row = len(words) == len(_cells(line)) or any(map(is_numeric, words))
            return number if words[-width:] == ["x", "y"][:width] or is_set_off or not could_be_row else None
    return None


def line_instances(lines: Iterable[tuple[int, str]], name: str, width: int) -> Iterator[Found]:
    filled = ((f"{name}:{number}", line) for number, line in lines if is_filled(line))
    if not (head := list(islice(filled, HEAD_LINES))):
        return
    if hold_instances([line for _, line in head], width):
        for where, line in chain(head, filled):
            yield where, paper_instance(line, width, where)
        return
    rows = [(where, _cells(line, width)) for where, line in islice(chain(head, filled), MAX_POINTS + 1)]
    if len(rows) > MAX_POINTS:
        raise InputError(f"{rows[-1][0]}: over the limit of {MAX_POINTS:,} points.")
    if head[0][1].strip() == "0,1" and len(rows) > 1 and all("." in cell for _, cells in rows[1:] for cell in cells):
        raise InputError(f"{head[0][0]}: 0,1 could be headings or a point. Write x,y or 0.0,1.0.")
    skipped = int(len(rows[0][1]) > width and _are_numbered([cells for _, cells in rows]))
    for where, cells in rows:
        if len(cells) != width + skipped:
            raise InputError(f"{where}: expected a point of {width} numbers, not {len(cells) - skipped}. {ADVICE}")
    check_commas(rows)
    yield head[0][0], Instance(number_rows([(where, cells[skipped:]) for where, cells in rows]))


def paper_instance(line: str, width: int, where: str) -> Instance:
    """`x1 y1 x2 y2 ...`, and optionally `output` and indices from 1."""
    inputs, *outputs = (_cells(part) for part in OUTPUT.split(line, maxsplit=1))
    if len(inputs) > MAX_POINTS * width:
        raise InputError(f"{where}: {len(inputs) // width:,} points are over the limit of {MAX_POINTS:,}.")
    if "," in line:
        check_commas([(where, inputs)])
    with located(where):
        if len(inputs) % width:
            raise InputError(f"{len(inputs)} numbers do not make points of {width} each.")
        points = as_points(np.reshape([read_number(cell) for cell in inputs], (-1, width)))
        if not outputs or not outputs[0]:
            return Instance(points)
        labels = as_labels([read_number(cell) for cell in outputs[0]])
        if len(outside := labels[(labels < 1) | (labels > len(points))]):
            raise InputError(f"the output {outside[0]} is none of the {len(points)} points, which count from 1 here.")
        return Instance(points, labels - 1)


def _cells(line: str, width: int | None = None) -> list[str]:
    """Commas separate numbers only where nothing else does, and where a line may hold more than one."""
    line = line.strip(" \t,;|")
    if '"' in line:
        return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^\s,;|"]+)', line)]
    has_other_separator = re.search(r"[;|]|[^,\s]\s+[^,\s]", line)
    keeps_commas = has_other_separator or (width == 1 and COMMA_NUMBER.fullmatch(line))
    return [cell for cell in re.split(r"[\s;|]+" if keeps_commas else r"[\s;|,]+", line) if cell]
