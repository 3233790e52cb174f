"""An order-independent self-attention encoder: over all points, or over each point's nearest neighbours."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .configuration_pointer_net import PointerNetConfig
from .point_geometry import NUM_DISTANCE_FEATURES, describe, distances, nearest
from .rows import pick_rows

PLAIN_UNIT = 0.25  # The unit of length, where there are no neighbours to take it from.
BLOCK_DISTANCES = 1 << 22


class Encoding(NamedTuple):
    """Each is `(batch_size, num_columns, ...)`. The column of `END` stands at the points' mean."""

    states: Tensor
    positions: Tensor  # With at least two coordinates, in at least single precision.
    neighbours: Tensor | None
    links: Tensor | None  # A state for each point's link to each of its neighbours.


class NeighbourLayer(nn.Module):
    """Each channel attends over a point's neighbours, by scores that also update the links' own states."""

    def __init__(self, config: PointerNetConfig) -> None:
        super().__init__()
        width, link_size = config.hidden_size, config.link_size
        self.norm, self.link_norm = nn.LayerNorm(width), nn.LayerNorm(link_size)
        self.query, self.value = nn.Linear(width, link_size), nn.Linear(width, link_size)
        self.key, self.link = nn.Linear(width, link_size, bias=False), nn.Linear(link_size, link_size, bias=False)
        self.output, self.dropout = nn.Linear(link_size, width), nn.Dropout(config.dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, states: Tensor, links: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(states)
        scores = self.link(links) + self.query(normed)[:, :, None] + pick_rows(self.key(normed), neighbours)
        links = links + nn.functional.silu(self.link_norm(scores))
        attended = (scores.softmax(2) * (pick_rows(self.value(normed), neighbours) + links)).sum(2)
        states = states + self.dropout(self.output(attended))
        return states + self.dropout(self.feed_forward(states)), links


class SelfAttention(nn.Module):
    """Multi-head self-attention with the parameter names of `nn.MultiheadAttention`."""

    def __init__(self, config: PointerNetConfig) -> None:
        super().__init__()
        self.num_heads = config.num_attention_heads
        self.dropout = config.dropout
        self.in_proj_weight = nn.Parameter(torch.empty(3 * config.hidden_size, config.hidden_size))
        self.in_proj_bias = nn.Parameter(torch.empty(3 * config.hidden_size))
        self.out_proj = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, states: Tensor, is_point: Tensor) -> Tensor:
        projected = nn.functional.linear(states, self.in_proj_weight, self.in_proj_bias)
        queries, keys, values = projected.unflatten(2, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(
            queries, keys, values, attn_mask=is_point[:, None, None], dropout_p=self.dropout * self.training
        )
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class SelfAttentionLayer(nn.Module):
    """A pre-norm `nn.TransformerEncoderLayer` that calls its submodules.

    Torch's own reads their weights directly, which bypasses adapters, pruning and hooks.
    """

    def __init__(self, config: PointerNetConfig) -> None:
        super().__init__()
        self.self_attn = SelfAttention(config)
        self.linear1 = nn.Linear(config.hidden_size, 2 * config.hidden_size)
        self.linear2 = nn.Linear(2 * config.hidden_size, config.hidden_size)
        self.norm1 = nn.LayerNorm(config.hidden_size)
        self.norm2 = nn.LayerNorm(config.hidden_size)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, states: Tensor, is_point: Tensor) -> Tensor:
        states = states + self.dropout(self.self_attn(self.norm1(states), is_point))
        intermediate = self.dropout(self.linear1(self.norm2(states)).relu())
        return states + self.dropout(self.linear2(intermediate))


class PointEncoder(nn.Module):
    def __init__(self, config: PointerNetConfig) -> None:
        super().__init__()
        width, link_size, depth = config.hidden_size, config.link_size, config.num_hidden_layers
        self.coordinate_size, self.num_neighbours = config.coordinate_size, config.num_neighbours
        self.middle = 0.0 if config.scaling == "standard" else 0.5
        self.embedding = nn.Linear(config.input_size, width)
        # Without layers the states stay linear in the input, so that an extreme point is exactly the best scored.
        self.norm = nn.LayerNorm(width) if depth else nn.Identity()
        if config.num_neighbours:
            features = max(2, config.coordinate_size) + NUM_DISTANCE_FEATURES
            self.link_embedding = nn.Sequential(
                nn.Linear(features, link_size), nn.ReLU(), nn.Linear(link_size, link_size)
            )
            self.layers = nn.ModuleList(NeighbourLayer(config) for _ in range(depth))
            self.link_norm = nn.LayerNorm(link_size)
        else:
            self.layers = nn.ModuleList(SelfAttentionLayer(config) for _ in range(depth))

    def forward(self, points: Tensor, is_point: Tensor) -> Encoding:
        """`points` are zero where they are padding."""
        sizes = is_point.sum(1)[:, None, None]
        points = torch.cat([points.sum(1, keepdim=True) / sizes, points], 1)
        states = self.embedding((2 * (points - self.middle)).to(self.embedding.weight.dtype))
        positions = points[..., : self.coordinate_size].detach()
        positions = nn.functional.pad(positions, (0, int(self.coordinate_size == 1)))
        if not self.num_neighbours:
            for layer in self.layers:
                states = layer(states, is_point)
            return Encoding(self.norm(states), positions / PLAIN_UNIT, None, None)

        neighbours = self._find_neighbours(positions, is_point)
        offsets = pick_rows(positions, neighbours) - positions[:, :, None]
        # With lengths in units of the usual link, a thousand points look locally like fifty.
        unit = (offsets.norm(dim=-1).mean(-1, keepdim=True) * is_point[..., None]).sum(1, keepdim=True) / sizes
        unit = unit.clamp(min=1e-6)
        features = torch.cat(describe((offsets / unit[..., None]).movedim(-1, 0).contiguous()))
        links = self.link_embedding(features.movedim(0, -1).to(self.embedding.weight.dtype))
        for layer in self.layers:
            states, links = layer(states, links, neighbours)
        return Encoding(self.norm(states), positions / unit, neighbours, self.link_norm(links))

    def _find_neighbours(self, positions: Tensor, is_point: Tensor) -> Tensor:
        """Where there are too few others, a point is its own neighbour."""
        columns, count = torch.arange(is_point.shape[1], device=is_point.device), self.num_neighbours
        blocks = []
        for own in columns.split(max(1, BLOCK_DISTANCES // is_point.numel())):
            eligible = is_point[:, None] & (own[:, None] != columns)
            found = nearest(distances(positions[:, own], positions), eligible, count)
            found = nn.functional.pad(found, (0, count - found.shape[-1]))
            blocks.append(torch.where(eligible.gather(-1, found), found, own[:, None]))
        return torch.cat(blocks, 1)
