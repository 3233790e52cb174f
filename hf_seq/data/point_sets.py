"""Instances as a `datasets.Dataset`, as generated data, and as training examples."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow
import torch
from torch import Tensor
from tqdm import tqdm

from hf_seq.errors import InputError
from hf_seq.models.hub_model import IGNORED
from hf_seq.models.pointer_history import min_points
from hf_seq.problems import Instance, Problem, find_problem
from hf_seq.problems.distances import on_plane
from hf_seq.problems.instance import MAX_POINTS
from hf_seq.processes import share
from hf_seq.threads import map_in_threads

from .batches import in_batches
from .spool import as_dataset

if TYPE_CHECKING:
    from datasets import Dataset

ROWS_PER_CHUNK = 10_000


def to_dataset(instances: Sequence[Instance]) -> "Dataset":
    """With the columns `points`, `labels` and `metric`."""

    def table(chunk: Sequence[Instance]) -> pyarrow.Table:
        flat = np.concatenate([own.points for own in chunk])
        rows = pyarrow.ListArray.from_arrays(np.arange(0, flat.size + 1, flat.shape[1]), flat.ravel())
        columns = {
            "points": pyarrow.ListArray.from_arrays(np.cumsum([0, *(len(own.points) for own in chunk)]), rows),
            "labels": pyarrow.array([own.labels for own in chunk], pyarrow.list_(pyarrow.int64())),
            "metric": [own.metric for own in chunk],
        }
        return pyarrow.table(columns)

    return as_dataset(pyarrow.concat_tables(map(table, in_batches(instances, ROWS_PER_CHUNK))))


def to_instances(dataset: "Dataset") -> list[Instance]:
    """The reverse of `to_dataset`, without a Python number for every coordinate."""
    instances: list[Instance] = []
    for table in dataset.with_format("arrow").iter(ROWS_PER_CHUNK):
        points, labels = (table[name].combine_chunks() for name in ("points", "labels"))
        flat = points.flatten().flatten().to_numpy().reshape(len(points.flatten()), -1)
        each_points = [flat[start:end] for start, end in pairwise([0, *accumulate(points.value_lengths().to_pylist())])]
        each_labels = labels.to_numpy(zero_copy_only=False)
        instances += map(Instance, each_points, each_labels, table["metric"].to_pylist())
    return instances


def with_labels(problem: Problem, instances: Sequence[Instance], quickly: bool = False) -> list[Instance]:
    """Any missing labels come from the problem's classical method."""

    def solve(part: Sequence[Instance]) -> list[Any]:
        answers = (map_in_threads if problem.searches else map)(partial(problem.solve, quickly=quickly), part)
        return list(tqdm(answers, "Solving", len(part), unit=" instances", delay=2, disable=None))

    found = iter(share(solve, [own for own in instances if own.labels is None]))
    return [own if own.labels is not None else own.labelled(next(found)) for own in instances]


def random_instances(problem: Problem, count: int, sizes: Sequence[int], seed: int | Sequence[int]) -> list[Instance]:
    """Unlabelled points, uniform in the unit square or interval, in each of `sizes` by turns."""
    least = min_points(problem.structure)
    if count < 1 or not sizes or not least <= min(sizes) <= max(sizes) <= MAX_POINTS:
        raise InputError(f"Generated data needs at least one instance, and sizes from {least} to {MAX_POINTS:,}.")
    if problem.width is None:
        raise InputError("Only tsp, hull, delaunay and sort instances can be generated.")
    rng = np.random.default_rng(seed)
    return [Instance(rng.random((sizes[index % len(sizes)], problem.width))) for index in range(count)]


def generate_points(problem: str, count: int, sizes: Sequence[int], seed: int = 0) -> "Dataset":
    """`count` random instances of `tsp`, `hull`, `delaunay` or `sort`, labelled in the paper's order."""
    rules = find_problem(problem)
    solved = with_labels(rules, random_instances(rules, count, sizes, seed))
    return to_dataset([own.labelled(rules.usual_order(own.points, own.labels)) for own in solved])  # type: ignore[arg-type]


class PointExamples:
    """Training examples that are turned and mirrored afresh, with their labels in the order that is learnt best."""

    def __init__(self, problem: Problem, instances: Sequence[Instance], vary: bool, easiest_order: bool) -> None:
        self.problem, self.instances, self.vary, self.easiest_order = problem, instances, vary, easiest_order

    def __len__(self) -> int:
        return len(self.instances)

    def draw(self, indices: Iterable[int], rng: random.Random) -> tuple[list[dict[str, Any]], list[int]]:
        examples = [self._example(self.instances[index], rng) for index in indices]
        return examples, [len(example["points"]) for example in examples]

    def _example(self, instance: Instance, rng: random.Random) -> dict[str, Any]:
        points = self.problem.vary(on_plane(instance), rng) if self.vary else on_plane(instance)
        if instance.labels is None:
            return {"points": points}
        if self.easiest_order:
            return {"points": points, "labels": self.problem.easiest_order(points, instance.labels, rng)}
        return {"points": points, "labels": self.problem.usual_order(points, instance.labels)}


@dataclass
class DataCollatorForPointing:
    """Pads examples with `points`, and `labels` if they have them, for `PointerNetModel`."""

    def __call__(self, examples: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        rows = [np.asarray(example["points"], np.float64) for example in examples]
        rows = [row[:, None] if row.ndim == 1 else row for row in rows]
        # Double precision keeps a large offset from costing digits, but Apple's GPUs lack it.
        flat = np.concatenate(rows, dtype=np.float32 if torch.backends.mps.is_available() else np.float64)
        points, mask = _pad(flat, list(map(len, rows)), 0)
        batch = {"points": points, "attention_mask": mask}
        if labels := [np.asarray(own["labels"]) for own in examples if own.get("labels") is not None]:
            if len(labels) < len(examples):
                raise InputError("Some examples in the batch have labels and others have none.")
            flat = np.concatenate(labels, axis=None, dtype=np.int64, casting="unsafe")
            batch["labels"], _ = _pad(flat, [own.size for own in labels], IGNORED)
        return batch


def _pad(flat: np.ndarray, lengths: list[int], padding: int) -> tuple[Tensor, Tensor]:
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    padded = np.full((*mask.shape, *flat.shape[1:]), padding, flat.dtype)
    padded[mask] = flat
    return torch.from_numpy(padded), torch.from_numpy(mask)
