"""Pointer networks: models whose answer is a sequence of positions in their input."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import initialization
from transformers.utils import ModelOutput, can_return_tuple

from .backends import check_shape
from .configuration_pointer_net import PointerNetConfig
from .hub_model import IGNORED, HubModel, mean_loss
from .point_geometry import fit_unit_box, symmetric_copies, tour_lengths
from .pointer_attention import AttentionNetwork
from .pointer_history import END, History, min_points, to_columns, to_indices
from .pointer_lstm import LstmNetwork
from .pointer_search import MAX_ROLLOUT_POINTS, Search, check_search_size
from .rows import pick_rows, real_first

PAPER_INIT_RANGE = 0.08
CHUNK_ELEMENTS = 1 << 25  # Past this, steps are scored in chunks, and recomputed in the backward pass.
# Estimates of memory for `generate`, in units of what one rollout needs for one point.
ROLLOUT_STATE_COST = 16  # For each rollout.
ENCODING_COST = 16  # For each point.
SELF_ATTENTION_COST = 1 / 64  # For each pair of points and each head.


@dataclass
class PointerNetOutput(ModelOutput):
    """`logits` are `(batch_size, num_steps, 1 + num_points)`: column 0 is the end, and column `j + 1` is point `j`.

    `choices` are each step's likeliest index, or -100 for the end. Unlike the logits, `Trainer` can gather them.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    choices: Tensor | None = None
    last_hidden_state: Tensor | None = None


@dataclass
class PointerNetGeneration(ModelOutput):
    sequences: Tensor | None = None
    sequences_scores: Tensor | None = None  # Log-probabilities.


class PointerNetModel(HubModel):
    """Points into `points`, which are `(batch_size, num_points, input_size)`, where `attention_mask` is not 0.

    Labels and generated answers are indices from 0, padded with -100. A ring is not closed, and triples are flat.
    """

    config: PointerNetConfig
    main_input_name = "points"
    auto_classes: ClassVar = {"AutoModel": "PointerNetModel"}
    accepts_loss_kwargs = True
    # The attention form tells apart angles of a ten-thousandth, which half precision cannot hold.
    _keep_in_fp32_modules_strict: ClassVar = ["network"]

    def __init__(self, config: PointerNetConfig) -> None:
        super().__init__(config)
        self.network = (AttentionNetwork if config.architecture == "attention" else LstmNetwork)(config)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        for name, parameter in module.named_parameters(recurse=False):
            if self.config.architecture != "attention":
                initialization.uniform_(parameter, -PAPER_INIT_RANGE, PAPER_INIT_RANGE)
            elif isinstance(module, nn.LayerNorm):
                initialization.constant_(parameter, float(name == "weight"))
            else:
                bound = getattr(module, "in_features", self.config.hidden_size) ** -0.5
                initialization.uniform_(parameter, -bound, bound)

    @can_return_tuple
    def forward(
        self,
        points: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
    ) -> PointerNetOutput:
        """With `labels`, the logits of each of their steps and of the end, and the negative log-likelihood per label.

        Without, the logits of the first step; and in training with `config.policy_starts`, the policy-gradient loss.
        """
        points, mask = self._check(points, attention_mask)
        is_point, structure = nn.functional.pad(mask, (1, 0)), self.config.structure
        scaled = self._scale(points, mask)
        memory = self.network.encode(scaled, is_point)
        if labels is not None and (labels.is_floating_point() or labels.shape[:-1] != points.shape[:1]):
            raise ValueError(
                f"labels must be integers of shape ({len(points)}, num_steps), "
                f"got {labels.dtype} of shape {tuple(labels.shape)}."
            )
        indices = points.new_zeros(len(points), 0, dtype=torch.long) if labels is None else labels.long()
        is_label = indices != IGNORED
        if (is_label & ((indices < 0) | (indices >= points.shape[1]))).any() or real_first(is_label) is not None:
            raise ValueError(f"labels must be indices from 0 to {points.shape[1] - 1}, followed by any {IGNORED}.")
        columns = to_columns(indices, structure)[:, None, : 1 if labels is None else None]
        logits = self._teach(memory, columns, is_point)
        loss = None
        if labels is not None:
            losses = -_log_probabilities(logits, columns)
            if losses.isposinf().any():
                row = int(losses.isposinf().flatten(1).any(1).nonzero()[0])
                raise ValueError(f"The labels in row {row} are no {structure} of its points: {labels[row].tolist()}")
            loss = mean_loss(losses.sum(), is_label, num_items_in_batch)
        elif self.training and self.config.policy_starts:
            loss = self._policy_loss(memory, scaled, is_point)
        best = logits[:, 0].argmax(-1)
        choices = (best - 1).masked_fill(best == END, IGNORED)
        return PointerNetOutput(loss=loss, logits=logits[:, 0], choices=choices, last_hidden_state=memory.states[:, 1:])

    @torch.no_grad()
    def generate(
        self,
        points: Tensor,
        attention_mask: Tensor | None = None,
        *,
        num_beams: int = 1,
        do_sample: bool = False,
        num_samples: int = 1,
        temperature: float = 1.0,
        top_k: int = 0,
        num_starts: int = 1,
        num_symmetries: int = 1,
        num_return_sequences: int = 1,
        return_dict_in_generate: bool = False,
        generator: torch.Generator | None = None,
    ) -> Any:
        """`(batch_size * num_return_sequences, length)`: each instance's best answers, best first.

        Each symmetry and each start gets its own beams or samples. The best tour is the shortest, and of other
        answers the likeliest. An instance may have 50,000 rollouts, and 1,000,000 rollouts times points. A batch
        whose search is larger than that is decoded in chunks.
        """
        do_sample, config = do_sample or num_samples > 1, self.config
        if min(num_beams, num_samples, num_starts, num_symmetries, num_return_sequences) < 1 or not temperature > 0:
            raise ValueError("Numbers of beams, samples, starts and symmetries, and the temperature, must be above 0.")
        if do_sample and num_beams > 1:
            raise ValueError("Choose either beams or samples.")
        if num_symmetries > 1 and (config.input_size != 2 or config.structure not in ("tour", "ring", "triples")):
            raise ValueError("num_symmetries is for tours, rings and triples of points in the plane.")
        groups = num_starts * num_symmetries
        width = max(num_samples, -(-num_return_sequences // groups)) if do_sample else num_beams
        if num_return_sequences > groups * width:
            raise ValueError(f"num_return_sequences is more than the {groups * width} answers that are searched.")

        points, mask = self._check(points, attention_mask)
        check_search_size(groups * width, points.shape[1])
        search = Search(width, num_starts, do_sample, temperature, top_k, generator)
        max_copies = self._count_copies_per_chunk(len(points), points.shape[1], num_starts * width)
        chunk_size = max(1, max_copies // num_symmetries)
        chunk_sequences = []
        chunk_scores = []
        for chunk_points, chunk_mask in zip(points.split(chunk_size), mask.split(chunk_size), strict=True):
            answers, scores = self._decode_copies(chunk_points, chunk_mask, search, num_symmetries, max_copies)
            merit = scores
            if config.structure == "tour" and groups * width > 1:
                merit = -tour_lengths(chunk_points, answers).masked_fill(scores.isneginf(), torch.inf)
            best = merit.argsort(dim=1, descending=True, stable=True)[:, :num_return_sequences]
            chunk_sequences.append(pick_rows(answers, best).flatten(0, 1))
            chunk_scores.append(scores.gather(1, best).flatten())
        sequences = _concatenate_padded(chunk_sequences)
        sequences = sequences[:, : int((sequences != IGNORED).sum(1).max())]
        if return_dict_in_generate:
            return PointerNetGeneration(sequences=sequences, sequences_scores=torch.cat(chunk_scores))
        return sequences

    def _count_copies_per_chunk(self, batch_size: int, num_points: int, rollouts_per_copy: int) -> int:
        """Return how many symmetric copies to decode at once. Greedy decoding never splits the caller's batch."""
        config = self.config
        cost = rollouts_per_copy * (num_points + ROLLOUT_STATE_COST) + num_points * ENCODING_COST
        if config.architecture == "attention" and config.num_hidden_layers and not config.num_neighbours:
            cost += int(num_points**2 * config.num_attention_heads * SELF_ATTENTION_COST)
        return max(1, MAX_ROLLOUT_POINTS // cost, batch_size // rollouts_per_copy)

    def _decode_copies(
        self, points: Tensor, mask: Tensor, search: Search, num_symmetries: int, max_copies: int
    ) -> tuple[Tensor, Tensor]:
        """Return the indices of all rollouts, `(batch_size, num_rollouts, length)`, and their log-probabilities."""
        copies = symmetric_copies(points, mask, num_symmetries) if num_symmetries > 1 else points
        copy_masks = mask.repeat_interleave(num_symmetries, 0)
        chunk_answers = []
        chunk_scores = []
        for chunk_points, chunk_mask in zip(copies.split(max_copies), copy_masks.split(max_copies), strict=True):
            is_point = nn.functional.pad(chunk_mask, (1, 0))
            memory = self.network.encode(self._scale(chunk_points, chunk_mask), is_point)
            columns, scores = self._search(memory, is_point, search)
            if scores.isnan().any():
                raise ValueError(
                    "The scores overflowed: the input is far from the training data, or the precision too low."
                )
            chunk_answers.append(to_indices(columns, self.config.structure))
            chunk_scores.append(scores)
        answers = _concatenate_padded(chunk_answers).unflatten(0, (len(points), -1)).flatten(1, 2)
        return answers, torch.cat(chunk_scores).view(len(points), -1)

    def _check(self, points: Tensor, attention_mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """`points` in at least single precision and zero where they are padding, and the mask as booleans."""
        if points.dim() != 3 or points.shape[2] != self.config.input_size:
            shape = f"(batch_size, num_points, {self.config.input_size})"
            raise ValueError(f"points must have the shape {shape}, not {tuple(points.shape)}.")
        mask = torch.ones_like(points[..., 0], dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        check_shape("attention_mask", mask, points.shape[:2])
        if (mask.sum(1) < (least := min_points(self.config.structure))).any():
            raise ValueError(f"A {self.config.structure} needs at least {least} point{'s' * (least > 1)}.")
        points = points.masked_fill(~mask[..., None], 0).to(torch.promote_types(points.dtype, torch.float32))
        if not points.isfinite().all():
            raise ValueError("points must be finite, without NaN.")
        return points, mask

    def _scale(self, points: Tensor, mask: Tensor) -> Tensor:
        """Before rounding to the weights' precision, so that a large offset costs no digits."""
        if self.config.scaling == "box":
            points = fit_unit_box(points, mask)
        elif self.config.scaling == "standard":
            means, deviations = map(points.new_tensor, (self.config.feature_means, self.config.feature_deviations))
            points = (points - means) / deviations
        return points.masked_fill(~mask[..., None], 0).to(torch.promote_types(self.dtype, torch.float32))

    def _logits(self, memory: Any, history: History, wanted: Tensor, rollouts: int, state: Any) -> tuple[Tensor, Any]:
        logits, state = self.network(memory, history, wanted, rollouts, state)
        return torch.where(wanted, logits if logits.element_size() > 2 else logits.float(), -torch.inf), state

    def _teach(self, memory: Any, columns: Tensor, is_point: Tensor) -> Tensor:
        """The logits before each of `columns`, which are `(batch_size, num_rollouts, num_steps)`."""
        batch_size, num_rollouts, num_steps = columns.shape
        places = torch.arange(num_steps, device=columns.device)

        def score(steps: Tensor, state: Any) -> tuple[Tensor, Any]:
            prefixes = (columns[:, :, None] * (places < steps[:, None])).flatten(1, 2)
            history = History(prefixes, is_point, self.config.structure)
            if self.config.constrain_training:
                wanted = history.allowed
            else:
                wanted = is_point.index_fill(1, places.new_tensor(END), True)[:, None].expand(-1, prefixes.shape[1], -1)
            logits, state = self._logits(memory, history, wanted, num_rollouts, state)
            return logits.unflatten(1, (num_rollouts, -1)), state

        per_step = batch_size * num_rollouts * (num_steps + self.network.elements_per_step(is_point.shape[1]))
        chunks = places.split(max(1, CHUNK_ELEMENTS // per_step))
        if len(chunks) == 1:
            return score(places, None)[0]
        pieces, state = [], None
        for steps in chunks:
            logits, state = checkpoint(score, steps, state, use_reentrant=False)
            pieces.append(logits)
        return torch.cat(pieces, 2)

    def _search(self, memory: Any, is_point: Tensor, search: Search) -> tuple[Tensor, Tensor]:
        def step_logits(history: History, state: Any) -> tuple[Tensor, Any]:
            return self._logits(memory, history, history.allowed, history.prefixes.shape[1], state)

        with torch.inference_mode():
            columns, scores = search.run(step_logits, is_point, self.config.structure)
        return columns.clone(), scores.clone()

    def _policy_loss(self, memory: Any, points: Tensor, is_point: Tensor) -> Tensor:
        """REINFORCE, with the mean length over an instance's starts as baseline. Its value is the mean length."""
        with torch.no_grad():
            columns, _ = self._search(memory, is_point, Search(num_starts=self.config.policy_starts, do_sample=True))
            lengths = tour_lengths(points, columns - 1)
        # The start was dealt out, not chosen.
        likelihood = _log_probabilities(self._teach(memory, columns, is_point), columns)[..., 1:].sum(-1)
        surrogate = ((lengths - lengths.mean(1, keepdim=True)) * likelihood).mean()
        return lengths.mean() + surrogate - surrogate.detach()


def _concatenate_padded(chunks: list[Tensor]) -> Tensor:
    """Concatenate `chunks` of indices along the first axis, padding the last one to the longest."""
    if len(chunks) == 1:
        return chunks[0]
    length = max(chunk.shape[-1] for chunk in chunks)
    return torch.cat([nn.functional.pad(chunk, (0, length - chunk.shape[-1]), value=IGNORED) for chunk in chunks])


def _log_probabilities(logits: Tensor, columns: Tensor) -> Tensor:
    """Of each choice up to the first `END`; later ones count as certain."""
    ended = nn.functional.pad(columns == END, (1, -1)) & (columns == END)
    return logits.log_softmax(-1).gather(-1, columns[..., None])[..., 0].masked_fill(ended, 0)
