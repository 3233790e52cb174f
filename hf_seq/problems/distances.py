"""The length of a leg: exactly, or with the rounding that each of TSPLIB's types prescribes (Reinelt 1991)."""

from collections.abc import Callable

import numpy as np

from .cancellation import raise_if_cancelled
from .instance import Instance

EARTH_RADIUS_KM = 6371.0088
# TSPLIB's own constants, without which its optimal lengths come out differently.
TSPLIB_PI, TSPLIB_RADIUS_KM = 3.141592, 6378.388
BLOCK_ROWS = 256
GEOGRAPHIC_METRICS = ("GEO", "GREAT_CIRCLE")


def _squared(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return (start[..., 0] - end[..., 0]) ** 2 + (start[..., 1] - end[..., 1]) ** 2


def _geo_degrees(points: np.ndarray) -> np.ndarray:
    """TSPLIB writes 12 degrees and 30 minutes as 12.30."""
    degrees = np.trunc(points)
    return degrees + (points - degrees) * 5 / 3


def _arc(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The angle between places given as latitude and longitude in radians."""
    halves = np.sin((start - end) / 2) ** 2
    haversine = halves[..., 0] + np.cos(start[..., 0]) * np.cos(end[..., 0]) * halves[..., 1]
    return 2 * np.arcsin(np.sqrt(haversine.clip(0, 1)))


def _geo(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    radians = [_geo_degrees(points) * TSPLIB_PI / 180 for points in (start, end)]
    return np.floor(TSPLIB_RADIUS_KM * _arc(*radians) + 1)


TSPLIB_METRICS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "EUC_2D": lambda start, end: np.floor(np.sqrt(_squared(start, end)) + 0.5),
    "CEIL_2D": lambda start, end: np.ceil(np.sqrt(_squared(start, end))),
    "ATT": lambda start, end: np.ceil(np.sqrt(_squared(start, end) / 10)),
    "GEO": _geo,
}
METRICS = TSPLIB_METRICS | {
    "EUCLIDEAN": lambda start, end: np.sqrt(_squared(start, end)),
    "GREAT_CIRCLE": lambda start, end: EARTH_RADIUS_KM * _arc(np.radians(start), np.radians(end)),
}


def distance_matrix(instance: Instance) -> np.ndarray:
    points, measure = instance.points, METRICS[instance.metric]
    matrix = np.empty((len(points), len(points)))
    for first in range(0, len(points), BLOCK_ROWS):
        raise_if_cancelled()
        matrix[first : first + BLOCK_ROWS] = measure(points[first : first + BLOCK_ROWS, None], points)
    return matrix


def tour_length(instance: Instance, tour: np.ndarray) -> float:
    if not np.array_equal(np.sort(tour), np.arange(len(instance.points))):
        raise ValueError("A tour must visit each point once.")
    stops = instance.points[tour]
    length = METRICS[instance.metric](stops, np.roll(stops, 1, axis=0)).sum()
    return int(length) if instance.metric in TSPLIB_METRICS else float(length)


def on_plane(instance: Instance) -> np.ndarray:
    """The points as a map would show them: latitudes and longitudes become east and north, in proportion."""
    if instance.metric not in GEOGRAPHIC_METRICS:
        return instance.points
    north, east = (_geo_degrees(instance.points) if instance.metric == "GEO" else instance.points).T
    # The map is cut along the widest band of longitudes without a point.
    around = np.sort(east % 360)
    west = around[np.diff(around, prepend=around[-1] - 360).argmax()]
    # With a single-precision factor, the products of whole degrees are exact, and collinear points stay collinear.
    east_scale = np.float32(np.cos(np.radians(north.mean())))
    return np.stack([(east % 360 - west) % 360 * east_scale, north], axis=1)
