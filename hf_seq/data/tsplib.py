"""TSPLIB's files (Reinelt 1991): instances with coordinates, and tours."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from hf_seq.errors import InputError, located
from hf_seq.problems import Instance
from hf_seq.problems.distances import TSPLIB_METRICS
from hf_seq.problems.instance import MAX_POINTS, as_points

from .numerals import check_commas, read_number

KEYWORD = re.compile(r"([A-Za-z][A-Za-z_]+)(?:(?:\s*+:|\s)\s*+(.*))?")
FIRST_LINE = re.compile(
    r"\s*(?:(?:NAME|TYPE|COMMENT|DIMENSION|EDGE_WEIGHT_TYPE)\s*:|(?:NODE_COORD|TOUR)_SECTION)", re.IGNORECASE
)
SECTIONS = ("NODE_COORD_SECTION", "DISPLAY_DATA_SECTION", "TOUR_SECTION")
REFUSED = {
    "FIXED_EDGES_SECTION": "the instance has fixed edges, which a tour from here would not respect",
    "EDGE_WEIGHT_SECTION": "the instance lists its distances, and a pointer network needs coordinates",
    "EDGE_DATA_SECTION": "the instance allows only some edges, which a tour from here would not respect",
}

Lines = Iterable[tuple[int, str]]


class TsplibFile:
    """A file's `KEY : value` lines, and the rows of numbers in its sections, each with its place."""

    def __init__(self, lines: Lines, name: str) -> None:
        self.name = name
        self.header: dict[str, tuple[str, str]] = {}
        self.sections: dict[str, list[tuple[str, list[str]]]] = {}
        rows, ended = None, False
        for number, line in lines:
            where = f"{name}:{number}"
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            keyword = KEYWORD.fullmatch(line.strip()[:1000])
            if ended and keyword and keyword[1].upper() == "EOF":
                continue
            if ended:
                raise InputError(f"{where}: there is more after EOF. Give each instance a file of its own.")
            if keyword is None and rows is not None:
                rows.append((where, line.split()))
                if len(rows) > 2 * MAX_POINTS:
                    raise InputError(f"{where}: the instance is over the limit of {MAX_POINTS:,} points.")
            elif keyword is None:
                raise InputError(f"{where}: expected `KEY : value` or a section's name, not {line[:60]!r}.")
            elif (key := keyword[1].upper()) in SECTIONS:
                rows = self.sections.setdefault(key, [])
            else:
                self._set(key, keyword[2] or "", where)
                rows, ended = None, key == "EOF"

    def _set(self, key: str, value: str, where: str) -> None:
        word = value.upper().partition(" ")[0]
        if key in REFUSED or (key == "EDGE_WEIGHT_TYPE" and word == "EXPLICIT"):
            raise InputError(f"{where}: {REFUSED.get(key, REFUSED['EDGE_WEIGHT_SECTION'])}.")
        if key == "TYPE" and word not in ("TSP", "TOUR"):
            raise InputError(f"{where}: the TYPE is {word[:20]}, and only a symmetric TSP can be solved.")
        if key == "EDGE_WEIGHT_TYPE" and word not in TSPLIB_METRICS:
            raise InputError(f"{where}: the EDGE_WEIGHT_TYPE must be {', '.join(TSPLIB_METRICS)}, not {word[:20]}.")
        if key.endswith("_SECTION"):
            raise InputError(f"{where}: a {key} is no part of a travelling salesman problem.")
        self.header[key] = (where, value if key == "NAME" else word)

    def instance(self) -> Instance:
        rows = self.sections.get("NODE_COORD_SECTION")
        if not rows and "TOUR_SECTION" in self.sections:
            stem = re.fullmatch(r"(.+?)(?:\.opt)?\.tour(?:\.\w+)?", self.name, re.IGNORECASE)
            wanted = f"{stem[1]}.tsp" if stem else "its .tsp file"
            raise InputError(f"{self.name}: this is a tour, which has no coordinates. Give {wanted} instead.")
        if not rows:
            raise InputError(f"{self.name}: there are no coordinates: the NODE_COORD_SECTION is missing or empty.")
        if "EDGE_WEIGHT_TYPE" not in self.header:
            raise InputError(f"{self.name}: the EDGE_WEIGHT_TYPE is missing. Plain coordinates take EUC_2D.")
        check_commas(rows)
        cities: dict[int, np.ndarray] = {}
        for where, cells in rows:
            try:
                number, x, y = cells
                city, point = int(number), [read_number(x), read_number(y)]
            except ValueError:
                raise InputError(f"{where}: expected a city's number and two coordinates.") from None
            if city in cities:
                raise InputError(f"{where}: city {city} is listed twice.")
            with located(where):
                cities[city] = as_points(point)[:, 0]
        where, stated = self.header.get("DIMENSION", ("", str(len(cities))))
        if stated.lstrip("0") != str(len(cities)):
            raise InputError(f"{where}: the DIMENSION is {stated[:20]}, but {len(cities)} cities are listed.")
        with located(self.name):
            points = as_points(list(cities.values()))
        name = self.header.get("NAME", ("", None))[1]
        return Instance(points, None, self.header["EDGE_WEIGHT_TYPE"][1], name, tuple(cities))

    def tour(self, ids: Sequence[int]) -> np.ndarray:
        """As indices into `ids`."""
        places = {str(city): index for index, city in enumerate(ids)}
        tour: list[int] = []
        for where, cells in self.sections.get("TOUR_SECTION", []):
            for cell in cells:
                if cell == "-1":
                    return np.array(tour, dtype=np.int64)
                if cell not in places:
                    raise InputError(f"{where}: the instance has no city {cell[:20]}.")
                tour.append(places[cell])
        return np.array(tour, dtype=np.int64)


def format_tour(instance: Instance, indices: Sequence[int], length: float) -> str:
    ids = instance.ids or range(1, len(indices) + 1)
    name = " ".join((instance.name or "instance").split())
    header = [f"NAME : {name}.tour", f"COMMENT : Length {length}", "TYPE : TOUR", f"DIMENSION : {len(indices)}"]
    return "\n".join([*header, "TOUR_SECTION", *(str(ids[index]) for index in indices), "-1", "EOF"])
