"""The stronger pointer network, whose scores see each candidate relative to the points just chosen.

It keeps no recurrent state: a step's scores depend on the answer so far through `History` alone.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .configuration_pointer_net import PointerNetConfig
from .point_encoder import PointEncoder
from .point_geometry import NUM_DISTANCE_FEATURES, angles_between, describe, distances, nearest
from .pointer_history import History
from .rows import pick_rows

GLIMPSES = 2
OPEN_LINK_SIZE = 8
START_GAIN = 10  # Neighbouring extremes differ little, so the first choice needs steep scores.
FAR_HANDICAP = 10


class AttentionMemory(NamedTuple):
    states: Tensor
    positions: Tensor
    keys: Tensor
    start_scores: Tensor
    neighbours: Tensor | None = None
    link_keys: Tensor | None = None  # What a link from the last point adds to its far end's key.
    open_links: Tensor | None = None  # What a link tells its point while its far end is unused.


class AttentionNetwork(nn.Module):
    """With `z_j = relu(key_j + query + W features_j)`, the score is `v . relu(U z_j + G glimpse(z))`.

    The query reads the last points chosen, the first one, and the mean of those unused. The features are the
    directions and distances from those points to the candidate, and the angles between the directions.
    Those need single precision, so autocast is left off.
    """

    def __init__(self, config: PointerNetConfig) -> None:
        super().__init__()
        width, size = config.hidden_size, config.pointer_size
        self.in_triples, self.num_candidates = config.structure == "triples", config.num_candidates
        self.num_recent = 3 if self.in_triples else 2
        per_offset = max(2, config.coordinate_size) + NUM_DISTANCE_FEATURES
        num_features = (self.num_recent + 1) * per_offset + 6 + self.in_triples * (per_offset + 5)

        self.encoder = PointEncoder(config)
        self.start, self.key = nn.Linear(width, 1, bias=False), nn.Linear(width, size, bias=False)
        context_size = (self.num_recent + 2) * width + 2 * per_offset + 1 + 3 * self.in_triples
        self.query = nn.Sequential(nn.Linear(context_size, width), nn.ReLU(), nn.Linear(width, size))
        self.features = nn.Linear(num_features, size, bias=False)
        self.glimpse, self.glimpsed = nn.Linear(size, GLIMPSES, bias=False), nn.Linear(GLIMPSES * size, size)
        self.hidden, self.score = nn.Linear(size, size, bias=False), nn.Linear(size, 1, bias=False)
        self.end = (
            nn.Sequential(nn.Linear(2 * size, size), nn.ReLU(), nn.Linear(size, 1)) if config.scores_end else None
        )
        if config.num_neighbours:
            self.link_key = nn.Linear(config.link_size, size)
            self.open_link = nn.Linear(config.link_size, OPEN_LINK_SIZE)
            self.open_links = nn.Linear(OPEN_LINK_SIZE, size, bias=False)
        if config.num_candidates:
            self.far = nn.Linear(1, 1)

    def elements_per_step(self, num_columns: int) -> int:
        return num_columns + (self.num_candidates or num_columns) * self.hidden.in_features

    def encode(self, points: Tensor, is_point: Tensor) -> AttentionMemory:
        with torch.autocast(points.device.type, enabled=False):
            return self._encode(points, is_point)

    def _encode(self, points: Tensor, is_point: Tensor) -> AttentionMemory:
        states, positions, neighbours, links = self.encoder(points, is_point)
        memory = AttentionMemory(states, positions, self.key(states), START_GAIN * self.start(states).mT)
        if links is None:
            return memory
        return memory._replace(
            neighbours=neighbours, link_keys=self.link_key(links).flatten(1, 2), open_links=self.open_link(links)
        )

    def forward(
        self, memory: AttentionMemory, history: History, wanted: Tensor, num_rollouts: int, state: None
    ) -> tuple[Tensor, None]:
        with torch.autocast(wanted.device.type, enabled=False):
            return self._score(memory, history, wanted), None

    def _score(self, memory: AttentionMemory, history: History, wanted: Tensor) -> Tensor:
        dtype = self.key.weight.dtype
        anchors = torch.cat([history.recent[..., : self.num_recent], history.prefixes[..., :1]], -1)
        origins = pick_rows(memory.positions, anchors)
        candidates, eligible = None, wanted & history.is_point
        if self.num_candidates:
            lengths = distances(origins[:, :, 0], memory.positions)
            candidates = nearest(lengths, eligible, self.num_candidates)
            eligible = eligible.gather(-1, candidates)

        # From here on coordinates and features lie on the first axis, where elementwise work is fast.
        origins = origins.permute(3, 2, 0, 1).contiguous()[..., None]
        # The last move, and the way back to the first point.
        bearings = describe(torch.stack([origins[:, 0] - origins[:, 1], origins[:, -1] - origins[:, 0]], 1))
        query = self.query(self._context(memory, history, anchors, bearings).to(dtype))
        features = self._features(memory, history, candidates, origins, bearings[0])
        hidden = self.features(features.flatten(1).T.to(dtype)).view(*eligible.shape, -1)
        hidden = hidden + _of_candidates(memory.keys, candidates)
        if memory.neighbours is not None:
            hidden = hidden + self._links(memory, history, anchors[..., 0], candidates)
        hidden = hidden.add_(query[:, :, None]).relu_()

        attention = self.glimpse(hidden).mT
        attention = attention.masked_fill(~eligible[:, :, None], torch.finfo(attention.dtype).min).softmax(-1)
        glimpsed = self.glimpsed((attention @ hidden).flatten(2) * eligible.any(-1, keepdim=True))
        scores = self.score((self.hidden(hidden) + glimpsed[:, :, None]).relu_())[..., 0]
        if candidates is not None:
            far = self.far(lengths.log1p()[..., None].to(dtype))[..., 0] - FAR_HANDICAP
            scores = far.scatter(-1, candidates, scores)
        scores = torch.where(history.steps == 0, memory.start_scores, scores)
        end = torch.zeros_like(scores[..., :1]) if self.end is None else self.end(torch.cat([query, glimpsed], -1))
        return torch.cat([end, scores[..., 1:]], -1)

    def _context(
        self, memory: AttentionMemory, history: History, anchors: Tensor, bearings: tuple[Tensor, Tensor]
    ) -> Tensor:
        unused = history.unused.to(memory.states.dtype)
        remaining = unused.sum(-1, keepdim=True).clamp(min=1)
        parts = [pick_rows(memory.states, anchors).flatten(2), unused @ memory.states / remaining]
        parts += [torch.cat(bearings).flatten(0, 1)[..., 0].permute(1, 2, 0), remaining.rsqrt()]
        if self.in_triples:
            parts.append(nn.functional.one_hot(history.steps[..., 0] % 3, 3))
        return torch.cat(parts, -1)

    def _features(
        self, memory: AttentionMemory, history: History, candidates: Tensor | None, origins: Tensor, bearings: Tensor
    ) -> Tensor:
        targets = _of_candidates(memory.positions, candidates).movedim(-1, 0).contiguous()
        directions, lengths = describe(targets[:, None] - origins)
        others = (bearings[:, 0], bearings[:, 1], directions[:, 1])
        angles = angles_between(directions[:, :1], torch.stack(torch.broadcast_tensors(*others), 1))
        features = [directions.flatten(0, 1), lengths.flatten(0, 1), angles]
        if self.in_triples:
            used = _use_in_triples(memory.positions, history)
            features.append(used if candidates is None else used.gather(-1, candidates.expand(len(used), -1, -1, -1)))
            features.append(angles[-1:].sign())
        return torch.cat(features)

    def _links(self, memory: AttentionMemory, history: History, last: Tensor, candidates: Tensor | None) -> Tensor:
        """The link from the last point to each candidate, and the candidate's own links to unused points."""
        assert memory.neighbours is not None and memory.link_keys is not None and memory.open_links is not None
        if candidates is None:
            candidates = torch.arange(memory.keys.shape[1], device=last.device).expand(*last.shape, -1)
        linked, slot = (candidates[..., None] == pick_rows(memory.neighbours, last)[:, :, None]).max(-1)
        direct = pick_rows(memory.link_keys, last[..., None] * memory.neighbours.shape[-1] + slot) * linked[..., None]
        onward = pick_rows(memory.neighbours, candidates)
        is_open = history.unused.gather(-1, onward.flatten(2)).view(onward.shape).to(memory.open_links.dtype)
        open_links = (pick_rows(memory.open_links, candidates) * is_open[..., None]).sum(-2)
        return direct + self.open_links(open_links)


def _of_candidates(table: Tensor, candidates: Tensor | None) -> Tensor:
    return table[:, None] if candidates is None else pick_rows(table, candidates)


def _use_in_triples(positions: Tensor, history: History) -> Tensor:
    """How the finished triples hold each point: in which places, with the last point, and all the way round or not."""
    corners = history.corners
    first, second, third = pick_rows(positions, corners.movedim(0, 1)).permute(1, 4, 0, 2, 3)
    # Summed over a point's triangles, the sides opposite it cancel once they surround it.
    sides = torch.stack([third - second, first - third, second - first], 1)
    gaps = history.tally(corners.expand_as(sides), sides).sum(1)
    directions, lengths = describe(gaps * (gaps.abs().amax(0) > 1e-4))
    return torch.cat(
        [history.tally(corners).clamp(max=2), history.shared_with_last.clamp(max=3)[None], directions, lengths]
    )
