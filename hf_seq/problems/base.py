import random
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hf_seq.errors import InputError
from hf_seq.models.pointer_history import FULL_STRUCTURES, max_steps, min_points

from .distances import GEOGRAPHIC_METRICS, METRICS, on_plane
from .instance import Instance, as_labels

Measures = dict[str, float]
ITEM_STRUCTURES = {
    "permutation": "an order of all the items",
    "selection": "some of the items, in an order",
    "subset": "some of the items, in no order",
}


class Problem:
    """The rules for choosing among the user's own items. The other problems add what is known about them."""

    name: ClassVar[str] = "pointer"
    is_solvable: ClassVar[bool] = False  # Whether `solve` can stand in for labels.
    is_verifiable: ClassVar[bool] = False  # Whether `is_solution` is implemented.
    searches: ClassVar[bool] = False  # Whether it takes long enough to be worth threads.

    def __init__(self, structure: str, width: int | None) -> None:
        self.structure, self.width = structure, width

    def check(self, instance: Instance) -> Instance:
        """`instance`, with any ring opened. Raises `InputError` for what has no answer, and for impossible labels."""
        size, width = instance.points.shape
        if size < (least := min_points(self.structure)):
            raise InputError(f"{self.name} needs at least {least} point{'s' * (least > 1)}, not {size}.")
        if width != (self.width or width) or not width:
            raise InputError(
                f"each point must have {self.width or 'some'} number{'s' * (self.width != 1)}, not {width}."
            )
        if instance.metric not in METRICS:
            raise InputError(f"the metric must be one of {', '.join(METRICS)}, not {instance.metric[:40]!r}.")
        if instance.metric in GEOGRAPHIC_METRICS and width != 2:
            raise InputError(f"the metric {instance.metric} requires points of 2 numbers, got {width}.")
        if instance.metric == "GREAT_CIRCLE" and abs(instance.points[:, 0]).max() > 90:
            raise InputError("a latitude is beyond 90 degrees.")
        return instance if instance.labels is None else instance.labelled(self.check_labels(instance.labels, size))

    def check_labels(self, labels: np.ndarray, size: int) -> np.ndarray:
        if self.structure in ("tour", "ring") and len(labels) > 1 and labels[0] == labels[-1]:
            labels = labels[:-1]
        if len(outside := labels[(labels < 0) | (labels >= size)]):
            raise InputError(f"the label {outside[0]} is no index of {size} points. Indices count from 0.")
        if self.structure == "triples":
            if len(labels) % 3 or not 0 < len(labels) <= max_steps("triples", size):
                raise InputError(f"the labels must be from 1 to {2 * size - 5} triples.")
            triples = {frozenset(triple) for triple in labels.reshape(-1, 3).tolist()}
            if sum(map(len, triples)) < len(labels):
                raise InputError("the labels repeat a triple, or a point within one.")
        elif len(set(labels.tolist())) < len(labels):
            raise InputError(f"the labels hold the index {np.bincount(labels).argmax()} more than once.")
        elif len(labels) < (least := size if self.structure in FULL_STRUCTURES else 3 * (self.structure == "ring")):
            raise InputError(f"a {self.structure} of {size} points needs {least} labels, not {len(labels)}.")
        return labels

    def check_prediction(self, instance: Instance, indices: ArrayLike) -> np.ndarray:
        """Return `indices` in the form of checked labels. Raise `InputError` if they lack the problem's structure."""
        return self.check_labels(as_labels(indices), len(instance.points))

    def is_solution(self, instance: Instance, indices: np.ndarray) -> bool:
        """Return whether `indices`, which have the problem's structure, are exactly correct. Any tie is correct."""
        raise NotImplementedError(f"Predictions for {self.name} cannot be verified.")

    def solve(self, instance: Instance, quickly: bool = False) -> np.ndarray:
        """The right answer, by a classical method. Where that is a search, training data takes it `quickly`."""
        raise InputError("the labels are missing.")

    def network_input(self, instance: Instance) -> tuple[np.ndarray, np.ndarray]:
        """The points to show the network, and their indices in `instance`."""
        return instance.points, np.arange(len(instance.points))

    def reshape(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A training instance made from uniform `points`, before it is solved."""
        return points

    def vary(self, points: np.ndarray, rng: random.Random) -> np.ndarray:
        """Other points with the same answer."""
        return points

    def easiest_order(self, points: np.ndarray, labels: np.ndarray, rng: random.Random) -> np.ndarray:
        """Of the sequences that spell this answer, one that a network learns well."""
        if self.structure == "subset":
            return labels[rng.sample(range(len(labels)), len(labels))]
        return labels

    def usual_order(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Of the sequences that spell this answer, the one that users get, and that the paper trains on."""
        return np.sort(labels) if self.structure == "subset" else labels

    def describe(self, instance: Instance, answer: np.ndarray) -> dict[str, Any]:
        return {"indices": answer.reshape(-1, 3).tolist() if self.structure == "triples" else answer.tolist()}

    def judge(self, instance: Instance, indices: ArrayLike) -> Measures:
        """How good the answer `indices`, in any order that spells it, is beside the instance's labels."""
        assert instance.labels is not None
        points = on_plane(instance)
        answer = self.check_prediction(instance, indices)
        return self.measure(instance, self.usual_order(points, answer), self.usual_order(points, instance.labels))

    def measure(self, instance: Instance, answer: np.ndarray, truth: np.ndarray) -> Measures:
        """Both sequences are in the usual order. Equal items stand for each other."""
        name = "link_accuracy" if self.structure in FULL_STRUCTURES else "item_f1"
        if answer.tolist() == truth.tolist():
            return dict.fromkeys(("accuracy", name, "mean_score"), 1.0)
        _, kinds = np.unique(instance.points, axis=0, return_inverse=True)
        answer, truth = kinds[answer], kinds[truth]
        if self.structure == "subset":
            answer, truth = np.sort(answer), np.sort(truth)
        found, wanted = (
            _links(own, len(kinds)) if self.structure in FULL_STRUCTURES else own for own in (answer, truth)
        )
        exact, overlap = float(np.array_equal(answer, truth)), _overlap(found, wanted)
        return {"accuracy": exact, name: overlap, "mean_score": (exact + overlap) / 2}

    def summarise(self, measures: Sequence[Measures]) -> dict[str, float | str]:
        return {name: fmean(own[name] for own in measures) for name in measures[0]}


def _links(sequence: np.ndarray, size: int) -> np.ndarray:
    """One number for each pair of successive items."""
    return sequence[:-1] * size + sequence[1:]


def _overlap(found: np.ndarray, wanted: np.ndarray) -> float:
    """The F1 of two multisets."""
    shared = (Counter(found.tolist()) & Counter(wanted.tolist())).total()
    return 2 * shared / (len(found) + len(wanted)) if len(found) + len(wanted) else 1.0
