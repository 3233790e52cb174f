"""Sequences laid end to end, so that a long one costs the others nothing."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .linear import round_size

GROUP_RATIO = 0.6  # Runs that are encoded together are at least this share of the longest one's length.
FREE_PADDING = 512  # Costs about as much as another group.
MAX_GROUP_CELLS = 1 << 15


def pad_runs(flat: Tensor, lengths: Tensor, starts: Tensor, rounded: bool = True) -> tuple[Tensor, Tensor]:
    """`(num_runs, length, ...)` and its mask, with at least one column. Padding holds arbitrary rows."""
    longest = max(int(lengths.max()), 1)
    steps = torch.arange(round_size(longest) if rounded else longest, device=flat.device)
    mask = steps < lengths[:, None]
    return flat.index_select(0, ((starts[:, None] + steps) * mask).flatten()).unflatten(0, mask.shape), mask


def map_runs(encode: Callable[[Tensor, Tensor], Tensor], flat: Tensor, lengths: Tensor) -> Tensor:
    """`encode`'s output for each row of `flat`, from padded groups of runs of similar length."""
    by_length, order = lengths.sort(descending=True, stable=True)
    starts, positions = (lengths.cumsum(0) - lengths)[order], torch.arange(len(flat), device=flat.device)
    counts = _group_sizes(by_length.tolist())
    groups = []
    for own_lengths, own_starts in zip(by_length.split(counts), starts.split(counts), strict=True):
        empty = (0, round_size(len(own_lengths)) - len(own_lengths))
        groups.append(pad_runs(positions, functional.pad(own_lengths, empty), functional.pad(own_starts, empty)))
    # One gather and one scatter in all, since each costs the backward pass a pass over `flat`.
    sources = torch.cat([places.flatten() for places, _ in groups])
    inputs = flat.index_select(0, sources).split([mask.numel() for _, mask in groups])
    outputs = [
        encode(own.unflatten(0, mask.shape), mask).flatten(0, 1) for own, (_, mask) in zip(inputs, groups, strict=True)
    ]
    real = torch.cat([mask.flatten() for _, mask in groups]).nonzero()[:, 0]
    return torch.cat(outputs).index_select(0, torch.zeros_like(positions).scatter(0, sources[real], real))


def _group_sizes(descending: list[int]) -> list[int]:
    sizes, longest, padding = [0], descending[0], 0
    for length in descending:
        padding += longest - length
        is_wasteful = length < GROUP_RATIO * longest and padding > FREE_PADDING
        if sizes[-1] and (is_wasteful or (sizes[-1] + 1) * longest > MAX_GROUP_CELLS):
            sizes.append(0)
            longest, padding = length, 0
        sizes[-1] += 1
    return sizes


def split_runs(lengths: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """The lengths of near-equal parts of at most `limit`, and the run that each comes from. An empty run has none."""
    counts = -(-lengths // limit)
    owners = torch.repeat_interleave(counts)
    rank = torch.arange(len(owners), device=lengths.device) - (counts.cumsum(0) - counts)[owners]
    return (lengths[owners] + rank) // counts[owners], owners


def pool_runs(flat: Tensor, lengths: Tensor, pooling: str) -> Tensor:
    """`(num_runs, width)`, which is zero for an empty run."""
    if pooling == "last":
        return flat.index_select(0, (lengths.cumsum(0) - 1).clamp(min=0)) * (lengths > 0)[:, None]
    # Rows past the last run are filler. `segment_reduce` is no faster, and has no backward pass on MPS.
    row_indices = torch.arange(int(lengths.sum()), device=flat.device)
    return functional.embedding_bag(row_indices, flat, lengths.cumsum(0) - lengths, mode=pooling)
