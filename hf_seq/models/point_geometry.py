"""Scaling, symmetries, and the features of one point as seen from another."""

import math

import torch
from torch import Tensor

from .rows import pick_rows

NUM_DISTANCE_FEATURES = 3


def bounds(points: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    hidden = ~mask[..., None]
    lowest = points.masked_fill(hidden, torch.inf).amin(1, keepdim=True)
    return lowest, points.masked_fill(hidden, -torch.inf).amax(1, keepdim=True)


def fit_unit_box(points: Tensor, mask: Tensor) -> Tensor:
    """Move and scale each instance, keeping its proportions, so that it starts at 0 and its longest side is 1."""
    lowest, highest = bounds(points, mask)
    side = (highest - lowest).amax(-1, keepdim=True)
    return (points - lowest) / side.masked_fill(side == 0, 1)


def symmetric_copies(points: Tensor, mask: Tensor, count: int) -> Tensor:
    """`(batch_size * count, num_points, 2)`: turned and mirrored copies. The first 8 are the symmetries of a square."""
    matrices = []
    for copy in range(count):
        # With its binary digits reversed, each turn halves a gap between the earlier ones.
        angle = 2 * math.pi * int(f"{copy // 2:032b}"[::-1], 2) / 2**32
        cos, sin, side = round(math.cos(angle), 15), round(math.sin(angle), 15), (-1) ** copy
        matrices.append([[side * cos, sin], [-side * sin, cos]])
    lowest, highest = bounds(points, mask)
    centre = ((lowest + highest) / 2)[:, None]
    return ((points[:, None] - centre) @ points.new_tensor(matrices) + centre).flatten(0, 1)


def tour_lengths(points: Tensor, tours: Tensor) -> Tensor:
    """`(batch_size, num_tours)`, for tours whose padding is negative."""
    stops = pick_rows(points, torch.where(tours < 0, tours[..., :1], tours))
    return (stops - stops.roll(1, -2)).norm(dim=-1).sum(-1)


def distances(sources: Tensor, targets: Tensor) -> Tensor:
    # The default, by matrix product, loses the digits that separate close points.
    return torch.cdist(sources, targets, compute_mode="donot_use_mm_for_euclid_dist")


def nearest(lengths: Tensor, eligible: Tensor, count: int) -> Tensor:
    """Where the `count` least eligible `lengths` are. Ties go to the earlier place, whatever the padding."""
    size = lengths.shape[-1]
    # Floats that are not negative have the order of their bits.
    bits = lengths.float().masked_fill(~eligible, torch.inf).view(torch.int32)
    keys = torch.arange(size, device=lengths.device).add(bits, alpha=size)
    return keys.topk(min(count, size), largest=False).indices


def describe(offsets: Tensor) -> tuple[Tensor, Tensor]:
    """The directions of `offsets`, and features of their lengths. Coordinates and features are on the first axis."""
    lengths = offsets.square().sum(0).sqrt()
    return offsets / lengths.clamp(min=1e-12), torch.stack(
        [lengths.log1p(), lengths.clamp(max=4), (-2 * lengths).exp()]
    )


def angles_between(direction: Tensor, others: Tensor) -> Tensor:
    """For each of `others`, along the second axis, the cosine and then the sine in the first two coordinates' plane."""
    return torch.stack([(direction * others).sum(0), direction[0] * others[1] - direction[1] * others[0]], 1).flatten(
        0, 1
    )
