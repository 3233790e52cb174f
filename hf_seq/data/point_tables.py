"""Instances from rows with named columns: a whole instance in each row, or one point in each."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from hf_seq.errors import InputError, located
from hf_seq.problems import Instance
from hf_seq.problems.instance import MAX_POINTS, as_labels, as_points

from .columns import Column, Row, refuse_total
from .numerals import check_commas, read_number
from .options import ReadOptions

Found = tuple[str, Instance]  # Where it stands, and the instance.

POINTS = Column("--point_columns", None, ("points", "items", "coordinates", "numbers", "values"), may_be_bare=True)
POINT_NAME = Column("", None, ("name", "city", "town", "place", "location", "stop", "address", "id"))
PLANE_NAMES = (("x", "x_coord", "x_coordinate", "easting"), ("y", "y_coord", "y_coordinate", "northing"))
GLOBE_NAMES = (("latitude", "lat"), ("longitude", "lon", "lng", "long"))
LAYOUTS: dict[int | None, list[Any]] = {1: [[("value", "number", "x")]], 2: [PLANE_NAMES, GLOBE_NAMES]}


def point_layouts(width: int | None, options: ReadOptions) -> list[list[Column]]:
    """The sets of columns that may hold the points, in order of preference."""
    if options.point_columns:
        return [
            [Column(POINTS.flag, name.strip(), (), holds=_has_no_words) for name in options.point_columns.split(",")]
        ]
    usual = LAYOUTS.get(width, [])
    return [[POINTS], *([Column(POINTS.flag, None, names) for names in layout] for layout in usual)]


def _has_no_words(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not cell.lstrip()[:1].isalpha()


def table_instances(rows: Iterable[Row], width: int | None, options: ReadOptions) -> Iterator[Found]:
    remaining = iter(rows)
    if (first := next(remaining, None)) is None:
        return
    where, cells = first
    layouts, names = point_layouts(width, options), list(cells)
    layout = next((own for own in layouts if all(column.find(names) for column in own)), layouts[0])
    columns = [column.require(names, where) for column in layout]
    if len(columns) == 1 and _is_list(cells[columns[0]]):
        for where, cells in chain([first], remaining):
            yield where, row_instance(cells, options, where)
    else:
        yield from _gather_points(first, remaining, columns, options)


def row_instance(cells: Mapping[str, Any], options: ReadOptions, where: str) -> Instance:
    names = list(cells)
    points = cells[point_layouts(None, options)[0][0].require(names, where)]
    label_column = Column("--label_column", options.label_column, ("labels", "indices", "tour", "order"))
    label_name = label_column.optional(names, where)
    labels, name = cells[label_name] if label_name else None, cells.get("name", cells.get("id"))
    with located(where):
        return Instance(
            as_points(_as_list(points)),
            None if labels is None or (isinstance(labels, str) and not labels) else as_labels(_as_list(labels)),
            _metric(cells, "EUCLIDEAN"),
            None if name is None else str(name),
        )


def _is_list(cell: Any) -> bool:
    return cell.lstrip().startswith("[") if isinstance(cell, str) else isinstance(cell, list)


def _as_list(cell: Any) -> Any:
    """A spreadsheet holds a list as JSON text."""
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        raise InputError(f"expected a list such as [1, 2], not {cell[:40]!r}.") from None


def _gather_points(first: Row, others: Iterable[Row], columns: list[str], options: ReadOptions) -> Iterator[Found]:
    """One instance of all the rows, or one for each value in the group column, in order of first appearance."""
    where, names = first[0], list(first[1])
    group = Column("--group_column", options.group_column, ("instance", "instance_id")).optional(names, where)
    place = Column("--label_column", options.label_column, ()).optional(names, where)
    naming = POINT_NAME.find([name for name in names if name not in (group, place, *columns)])
    globe = [Column("", None, usual).find(columns) for usual in GLOBE_NAMES]
    if len(columns) == 2 and all(globe):
        columns = list(map(str, globe))
    if not options.point_columns and (height := Column("", None, ("z",)).find(names)):
        raise InputError(f"{where}: the column {height} would be left out. To allow that, give --point_columns.")
    groups: dict[str | None, list[Row]] = {}
    for where, cells in chain([first], others):
        members = groups.setdefault(group and str(cells.get(group)).strip(), [])
        members.append((where, cells))
        if len(members) > MAX_POINTS:
            raise InputError(f"{where}: over the limit of {MAX_POINTS:,} points. --group_column tells instances apart.")
    refuse_total(where, cells)

    def numbers(members: Iterable[Row], names: list[str]) -> list[tuple[str, list[Any]]]:
        return [(where, [cells.get(name) for name in names]) for where, cells in members]

    check_commas(numbers(chain.from_iterable(groups.values()), columns))
    for name, members in groups.items():
        where, cells = members[0]
        metric = _metric(cells, "GREAT_CIRCLE" if columns == globe else "EUCLIDEAN")
        labels = _labels_from_places(numbers(members, [place])) if place else None
        point_names = tuple(str(own.get(naming, "")).strip() for _, own in members) if naming else None
        yield where, Instance(number_rows(numbers(members, columns)), labels, metric, name, None, point_names)


def _labels_from_places(rows: list[tuple[str, list[Any]]]) -> np.ndarray:
    """Each row gives its point's place in the answer, or nothing if it is left out."""
    chosen: dict[float, int] = {}
    for index, (where, cells) in enumerate(rows):
        if cells[0] is not None and str(cells[0]).strip():
            [[place]] = number_rows([(where, cells)])
            if chosen.setdefault(place, index) != index:
                raise InputError(f"{where}: another point also has the place {place:g}. Leave unchosen points blank.")
    return np.array([chosen[place] for place in sorted(chosen)], dtype=np.int64)


def _metric(cells: Mapping[str, Any], default: str) -> str:
    return str(cells.get(Column("", None, ("metric",)).find(list(cells)) or "") or default).strip().upper()


def number_rows(rows: list[tuple[str, list[Any]]]) -> Any:
    points = []
    for where, cells in rows:
        with located(where):
            points.append(as_points([read_number(cell) for cell in cells])[:, 0])
    with located(rows[0][0]):
        return as_points(points)
