"""Adversarial training on word vectors (Miyato, Dai and Goodfellow, 2017)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass
class Adversary:
    """Moves each text in the output of `embeddings` up the loss, by `step` times that text's own norm."""

    embeddings: nn.Module
    step: float
    start: float = 0.0  # The share of a run that goes without it.

    def train_twice(self, forward_and_backward: Callable[[], Tensor]) -> Tensor:
        """Add the gradients of the batch as it is and as moved, and return the first loss."""
        gradients: list[Tensor] = []

        def watch(module: nn.Module, inputs: Any, vectors: Tensor) -> None:
            vectors.requires_grad_().register_hook(gradients.append)

        def move(module: nn.Module, inputs: Any, vectors: Tensor) -> Tensor:
            owners = inputs[1] if len(inputs) > 1 else None
            uphill = gradients[0] / _norms(gradients[0], owners).clamp(min=1e-20)
            return (vectors + self.step * _norms(vectors.detach(), owners) * uphill).to(vectors.dtype)

        with self.embeddings.register_forward_hook(watch):
            loss = forward_and_backward()
        with self.embeddings.register_forward_hook(move):
            forward_and_backward()
        return loss


def _norms(vectors: Tensor, owners: Tensor | None) -> Tensor:
    """The norm of the text that each word is in: its row, or with `owners` its stretch of the one row."""
    squares = vectors.to(torch.float32 if vectors.is_mps else torch.float64).square().sum(-1, keepdim=True)
    dtype = torch.promote_types(vectors.dtype, torch.float32)  # A norm can overflow or underflow in float16.
    if owners is None or not len(owners):
        return squares.sum(1, keepdim=True).sqrt().to(dtype)
    return owners.bincount(squares.flatten()).sqrt()[owners, None].to(dtype)
