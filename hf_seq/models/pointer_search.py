"""Greedy, sampled and beam decoding in one loop. All rollouts of an instance share its encoding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .pointer_history import END, FULL_STRUCTURES, History, max_steps

STEPS_PER_SYNC, CPU_STEPS_PER_SYNC = 16, 1  # Asking an accelerator whether all rollouts have ended makes it wait.
MAX_ROLLOUTS = 50_000  # For one instance.
MAX_ROLLOUT_POINTS = 1_000_000  # Rollouts times points. A decoding step allocates up to about a kilobyte for each.


def check_search_size(num_rollouts: int, num_points: int) -> None:
    """Raise `ValueError` if the rollouts of one instance exceed the limits that bound a step's memory."""
    max_rollouts = min(MAX_ROLLOUTS, MAX_ROLLOUT_POINTS // max(num_points, 1))
    if num_rollouts > max_rollouts:
        raise ValueError(
            f"num_beams * num_samples * num_starts * num_symmetries must be at most {max_rollouts:,} for "
            f"{num_points:,} points, got {num_rollouts:,}. The limits for an instance are {MAX_ROLLOUTS:,} rollouts, "
            f"and {MAX_ROLLOUT_POINTS:,} for rollouts times points."
        )


@dataclass(frozen=True)
class Search:
    """`width` beams, or independent samples, from each of the `num_starts` likeliest first choices."""

    width: int = 1
    num_starts: int = 1
    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 0
    generator: torch.Generator | None = None

    def run(
        self, step_logits: Callable[[History, Any], tuple[Tensor, Any]], is_point: Tensor, structure: str
    ) -> tuple[Tensor, Tensor]:
        """The choices of each rollout, `(batch_size, num_rollouts, num_steps)`, and their log-probability."""
        batch_size, num_rollouts = len(is_point), self.num_starts * self.width
        limit = max_steps(structure, is_point.shape[1] - 1)
        columns = is_point.new_zeros(batch_size, num_rollouts, limit, dtype=torch.long)
        totals = is_point.new_zeros(batch_size, num_rollouts, dtype=torch.float32)
        has_beams = self.width > 1 and not self.do_sample
        if has_beams:
            totals.view(batch_size, -1, self.width)[..., 1:] = -torch.inf
        only_end = totals.new_full(is_point.shape[1:], -torch.inf).index_fill_(0, columns.new_tensor(END), 0)
        state, may_end_early = None, structure not in FULL_STRUCTURES
        steps_per_sync = CPU_STEPS_PER_SYNC if is_point.is_cpu else STEPS_PER_SYNC

        for step in range(limit):
            logits, state = step_logits(History(columns[..., : max(step, 1)], is_point, structure), state)
            scores = logits.log_softmax(-1)
            if step == 0 and self.num_starts > 1:
                scores = self._one_start_each(scores)
            if step and may_end_early:
                scores = torch.where(columns[..., step - 1, None] == END, only_end, scores)
            if has_beams:
                totals, parents, choices = self._extend_beams(totals, scores)
                columns[..., :step] = columns[..., :step].flatten(0, 1)[parents].view(batch_size, num_rollouts, step)
                state = state and tuple(own[:, parents] for own in state)
            elif self.do_sample:
                choices = self._perturb(scores).max(-1).indices
                totals += scores.gather(-1, choices[..., None])[..., 0]
            else:
                best, choices = scores.max(-1)
                totals += best
            columns[..., step] = choices
            if may_end_early and step % steps_per_sync == 0 and not choices.any():
                return columns[..., : step + 1], totals
        return columns, totals

    def _one_start_each(self, scores: Tensor) -> Tensor:
        """With fewer possible starts than asked for, they repeat."""
        first = scores[:, 0]
        ranks = torch.arange(self.num_starts, device=scores.device) % first.isfinite().sum(-1, keepdim=True)
        starts = first.argsort(dim=-1, descending=True, stable=True).gather(-1, ranks)
        starts = starts.repeat_interleave(self.width, 1)[..., None]
        return torch.full_like(scores, -torch.inf).scatter(-1, starts, scores.gather(-1, starts))

    def _perturb(self, scores: Tensor) -> Tensor:
        """With Gumbel noise, the largest score is a sample."""
        if 0 < self.top_k < scores.shape[-1]:
            scores = scores.masked_fill(scores < scores.topk(self.top_k).values[..., -1:], -torch.inf)
        uniform = torch.rand(scores.shape, generator=self.generator, device=scores.device)
        return scores / self.temperature - uniform.clamp_(min=1e-20).log_().neg_().log_()

    def _extend_beams(self, totals: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        num_columns = scores.shape[-1]
        best, places = (totals[..., None] + scores).view(-1, self.width * num_columns).topk(self.width)
        # Beams beyond the number of possible answers shadow the best one, so that they too stay valid.
        places = torch.where(best.isfinite(), places, places[:, :1])
        groups = torch.arange(len(places), device=places.device)[:, None] * self.width
        return best.view_as(totals), (groups + places // num_columns).flatten(), (places % num_columns).view_as(totals)
