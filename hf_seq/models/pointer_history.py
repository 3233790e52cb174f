"""What has been chosen so far, and what the answer's structure therefore allows next.

Choices are columns of the logits: `END` is column 0, and point `j` is column `j + 1`.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .backends import check_shape, kernel, kernels_apply
from .hub_model import IGNORED

END = 0
NUM_RECENT = 3
FULL_STRUCTURES = ("permutation", "tour")  # Those that use every point.


def min_points(structure: str) -> int:
    return 3 if structure in ("ring", "triples") else 1


def max_steps(structure: str, num_points: int) -> int:
    """The most choices that come before the end."""
    return {"ring": num_points + 1, "triples": 3 * (2 * num_points - 5)}.get(structure, num_points)


def to_columns(indices: Tensor, structure: str) -> Tensor:
    """Padded indices as the choices that spell them out: a ring closes, and at least one `END` follows."""
    is_ring = structure == "ring"
    columns = nn.functional.pad((indices + 1).masked_fill(indices == IGNORED, END), (0, 1 + is_ring))
    if is_ring:
        columns = columns.scatter(-1, columns.count_nonzero(-1)[..., None], columns[..., :1])
    return columns


def to_indices(columns: Tensor, structure: str) -> Tensor:
    lengths = columns.count_nonzero(-1) - int(structure == "ring")
    beyond = torch.arange(columns.shape[-1], device=columns.device) >= lengths[..., None]
    return (columns - 1).masked_fill(beyond, IGNORED)[..., : int(lengths.max())]


class History:
    """Many prefixes of answers at once: all steps of a known answer, or one step of many rollouts.

    `prefixes` is `(batch_size, num_prefixes, length)`, padded with `END`. `is_point` is `(batch_size, num_columns)`.
    """

    def __init__(self, prefixes: Tensor, is_point: Tensor, structure: str) -> None:
        self.prefixes, self.is_point, self.structure = prefixes, is_point[:, None], structure
        # The number of choices; the last `NUM_RECENT`, latest first and `END` before the first; and each column's uses.
        self.steps, self.recent, self.counts, self.unused = _summarise(prefixes, is_point)

    def tally(self, columns: Tensor, amounts: Tensor | None = None) -> Tensor:
        return _tally(columns, self.is_point.shape[-1], amounts)

    @cached_property
    def corners(self) -> Tensor:
        """`(3, ..., num_triples)`: the first, second and third members of the finished triples, and else `END`."""
        padded = nn.functional.pad(self.prefixes, (0, -self.prefixes.shape[-1] % 3))
        members = padded.unflatten(-1, (-1, 3)).movedim(-1, 0).contiguous()
        return members * (members[2] != END)

    @cached_property
    def shared_with_last(self) -> Tensor:
        """For each column, the finished triples that hold both it and the last choice."""
        return self._tally_triples(self._holding_last)

    @cached_property
    def allowed(self) -> Tensor:
        """`(batch_size, num_prefixes, num_columns)`. Every prefix that keeps to it can be finished."""
        if self.structure == "triples":
            points, may_end = self._allowed_in_triples()
        elif self.structure == "ring":
            first = self.prefixes[..., :1]
            may_end = (self.counts.gather(-1, first) == 2) & (self.steps > 0) & (first != END)
            points = self.unused.scatter(-1, first, self.steps >= 3) & ~may_end
        else:
            points = self.unused
            may_end = ~points.any(-1, keepdim=True) if self.structure in FULL_STRUCTURES else self.steps >= 0
        return torch.cat([may_end, points[..., 1:]], -1)

    def _allowed_in_triples(self) -> tuple[Tensor, Tensor]:
        size, place = self.is_point.sum(-1, keepdim=True), self.steps % 3
        last, before = self.recent[..., :1], self.recent[..., 1:2]
        # A point or a pair whose every triple is used up would be a dead end.
        as_first = (self.counts < (size - 1) * (size - 2) // 2) & (self.steps < 3 * (2 * size - 5))
        as_second = (self.shared_with_last < size - 2).scatter(-1, last, False)
        as_third = self._tally_triples(self._holding_last & self._holding(before)) == 0
        as_third = as_third.scatter(-1, self.recent[..., :2], False)
        points = torch.where(place == 0, as_first, torch.where(place == 1, as_second, as_third))
        return points & self.is_point, (place == 0) & (self.steps > 0)

    @cached_property
    def _holding_last(self) -> Tensor:
        return self._holding(self.recent[..., :1])

    def _holding(self, column: Tensor) -> Tensor:
        first, second, third = self.corners == column
        return first | second | third

    def _tally_triples(self, chosen: Tensor) -> Tensor:
        return self.tally(self.corners, chosen.float().expand_as(self.corners)).sum(0)


def _tally(columns: Tensor, num_columns: int, amounts: Tensor | None = None) -> Tensor:
    """For each column, how often it is along the last axis of `columns`, or the sum of its `amounts`."""
    amounts = torch.ones((), device=columns.device).expand(columns.shape) if amounts is None else amounts
    return amounts.new_zeros(*columns.shape[:-1], num_columns).scatter_add_(-1, columns, amounts)


def _summarise(prefixes: Tensor, is_point: Tensor) -> tuple[Tensor, ...]:
    if prefixes.dim() != 3 or prefixes.dtype != torch.int64 or not prefixes.shape[2]:
        raise ValueError(
            "prefixes must be int64 of shape (batch_size, num_prefixes, length > 0), "
            f"got {prefixes.dtype} of shape {tuple(prefixes.shape)}."
        )
    check_shape("is_point", is_point, (len(prefixes), max(1, is_point.shape[-1])))
    if kernels_apply(prefixes) and is_point.dtype == torch.bool:
        return tuple(map(torch.from_numpy, _summarise_kernel(prefixes.numpy(), is_point.numpy())))
    steps, counts = prefixes.count_nonzero(-1)[..., None], _tally(prefixes, is_point.shape[1])
    places = steps - torch.arange(1, NUM_RECENT + 1, device=steps.device)
    return steps, prefixes.gather(-1, places.clamp(min=0)) * (places >= 0), counts, is_point[:, None] & (counts == 0)


@kernel
def _summarise_kernel(prefixes: Any, is_point: Any) -> Any:
    batch_size, num_prefixes, width = prefixes.shape
    steps = np.zeros((batch_size, num_prefixes, 1), np.int64)
    recent = np.full((batch_size, num_prefixes, NUM_RECENT), END, np.int64)
    counts = np.zeros((batch_size, num_prefixes, is_point.shape[1]), np.float32)
    unused = np.empty(counts.shape, np.bool_)
    for row in range(batch_size):
        for prefix in range(num_prefixes):
            length = 0
            while length < width and prefixes[row, prefix, length] != END:
                if not 0 < prefixes[row, prefix, length] < is_point.shape[1]:
                    raise IndexError("A prefix has an index outside the points.")
                counts[row, prefix, prefixes[row, prefix, length]] += 1
                length += 1
            steps[row, prefix, 0], counts[row, prefix, END] = length, width - length
            for back in range(min(length, NUM_RECENT)):
                recent[row, prefix, back] = prefixes[row, prefix, length - 1 - back]
            for column in range(is_point.shape[1]):
                unused[row, prefix, column] = is_point[row, column] & (counts[row, prefix, column] == 0)
    return steps, recent, counts, unused
