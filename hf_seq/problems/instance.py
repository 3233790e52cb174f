from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_seq.errors import InputError

MAX_POINTS = 5000
MAX_MAGNITUDE = 1e100  # Squares of differences must stay finite.
MAX_LABEL = 2**31


@dataclass(frozen=True)
class Instance:
    """One set of points or items, in the user's units."""

    points: np.ndarray  # `(num_points, width)`, in double precision.
    labels: np.ndarray | None = None  # Indices from 0. A ring is not closed, and triples are flat.
    metric: str = "EUCLIDEAN"  # How a tour is measured: a key of `distances.METRICS`.
    name: str | None = None
    ids: tuple[int, ...] | None = None  # The points' numbers in a TSPLIB file.
    point_names: tuple[str, ...] | None = None  # From a table with a point in each row.

    def labelled(self, labels: np.ndarray | None) -> "Instance":
        return Instance(self.points, labels, self.metric, self.name, self.ids, self.point_names)


def as_points(values: Any) -> np.ndarray:
    """A list of points, or of single numbers, as a matrix."""
    try:
        points = np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values)
        if points.dtype.kind not in "fiubOU":
            raise ValueError
        points = points.astype(np.float64, copy=False)
    except (ValueError, TypeError, OverflowError):
        raise InputError("the points must be lists of numbers, all of one length.") from None
    if points.ndim not in (1, 2):
        raise InputError("expected a list of points, each a list of numbers.")
    if len(points) > MAX_POINTS:
        raise InputError(f"{len(points):,} points are over the limit of {MAX_POINTS:,}.")
    points = points[:, None] if points.ndim == 1 else points
    if not (usable := np.abs(points) < MAX_MAGNITUDE).all():
        index = usable.all(1).argmin()
        value = points[index][~usable[index]][0]
        raise InputError(f"the point at index {index} holds {value}. Numbers must be finite and below {MAX_MAGNITUDE}.")
    return points


def as_labels(values: Any) -> np.ndarray:
    """A list of indices, or of triples of them, as a flat array."""
    try:
        labels = np.asarray(values)
        is_shaped = labels.ndim == 1 or labels.shape[1:] == (3,)
        if not is_shaped or labels.dtype.kind not in "fiu" or not (abs(labels) < MAX_LABEL).all() or (labels % 1).any():
            raise ValueError
    except ValueError:
        raise InputError("the labels must be a list of whole numbers, or of triples of them.") from None
    return labels.astype(np.int64).ravel()
