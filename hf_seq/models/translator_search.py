"""What the translators hand to stock `generate`."""

from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, StoppingCriteria


class EndAtLimit(LogitsProcessor):
    """Each source has a limit of its own, so that a translation does not depend on the others in its batch."""

    def __init__(self, limits: Tensor, eos_token_id: int) -> None:
        self.limits, self.least, self.eos_token_id = limits, int(limits.min()), eos_token_id

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        if input_ids.shape[1] < self.least:
            return scores
        is_due = self.limits.repeat_interleave(len(scores) // len(self.limits)) <= input_ids.shape[1]
        is_other = torch.arange(scores.shape[1], device=scores.device) != self.eos_token_id
        return torch.where(is_due[:, None], torch.where(is_other, -torch.inf, scores.clamp(min=-1e4)), scores)


class OpenSources(StoppingCriteria):
    """Stops nothing, but tells the decoder which rows still matter. `generate` would carry all to the batch's end.

    With early stopping, a source is settled once `num_beams` of its best candidates have ended.
    """

    def __init__(self, source: Tensor, num_beams: int, eos_token_id: int) -> None:
        self.ended, self.num_beams, self.eos_token_id = source.new_zeros(len(source)), num_beams, eos_token_id

    def __call__(self, input_ids: Any, scores: Any, **options: Any) -> Any:
        best = input_ids[:, -1].view(len(self.ended), -1)[:, : self.num_beams]
        self.ended += (best == self.eos_token_id).sum(1)
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)

    def holds(self, rows: Tensor) -> Tensor:
        return self.ended[rows // self.num_beams] < self.num_beams
