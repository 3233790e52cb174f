"""A running average of the weights, which is what a run validates and keeps."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import TrainerCallback

AVERAGE_NAME = "average.safetensors"


class WeightAverage(TrainerCallback):
    """An exponential average over about `span` of the run's steps.

    The weights of a single step carry the noise of the learning rate, and a small validation set can be fooled by it.
    """

    def __init__(self, model: nn.Module, span: float) -> None:
        self.span = span
        self.live = {name: weights for name, weights in model.named_parameters() if weights.requires_grad}
        self.average = {name: weights.data.clone() for name, weights in self.live.items()}

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        rate = 1 / max(1, min(state.global_step / 4, self.span * state.max_steps))
        torch._foreach_lerp_(list(self.average.values()), [weights.data for weights in self.live.values()], rate)

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        kept = {name: weights.data.clone() for name, weights in self.live.items()}
        self.apply()
        try:
            yield
        finally:
            _copy(kept, self.live)

    def apply(self) -> None:
        _copy(self.average, self.live)

    def save(self, checkpoint: Path) -> None:
        save_file(self.average, checkpoint / AVERAGE_NAME)

    def load(self, checkpoint: Path) -> None:
        _copy(load_file(checkpoint / AVERAGE_NAME), self.average)


def _copy(sources: Mapping[str, Tensor], targets: Mapping[str, Tensor]) -> None:
    for name, target in targets.items():
        target.data.copy_(sources[name])
