"""Muon (Jordan et al. 2024) for weight matrices, and AdamW for the rest, as the one optimizer that `Trainer` takes.

`torch.optim.Muon` treats one matrix at a time in bfloat16, which on a CPU costs more than a small model's step.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from .models.linear import MIN_PRODUCTS, product

MIN_SIDE = 16  # Thinner matrices read raw features or give scores, and do better under AdamW.
MAX_ASPECT = 16  # So do tables of word vectors.
MOMENTUM = 0.95
NEWTON_SCHULZ, STEPS = (3.4445, -4.775, 2.0315), 5
ADAM_UPDATE_SIZE = 0.2  # Updates are scaled to AdamW's usual size, so that one learning rate serves both.


class Muon(torch.optim.AdamW):
    def __init__(self, params: Any, update_dtype: torch.dtype = torch.float32, **options: Any) -> None:
        super().__init__(params, fused=True, **options)
        self.update_dtype = update_dtype
        self._step_supports_amp_scaling = False  # So that under fp16 the scaler itself skips a step that overflowed.

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        hidden = []
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weights in group["params"]:
                if weights.grad is not None and _is_matrix(weights):
                    by_shape[weights.shape].append(weights)
            for matrices in by_shape.values():
                self._step_matrices(matrices, group["lr"], group["weight_decay"])
                hidden += [(weights, weights.grad) for weights in matrices]
        # AdamW passes over whatever has no gradient.
        for weights, _ in hidden:
            weights.grad = None
        super().step()
        for weights, gradient in hidden:
            weights.grad = gradient

    def _step_matrices(self, matrices: list[Any], rate: float, decay: float) -> None:
        for weights in matrices:
            if not self.state[weights]:
                # AdamW looks for a step count in every state that it loads.
                self.state[weights].update(step=torch.zeros(()), momentum=torch.zeros_like(weights))
        gradients, momenta = [own.grad for own in matrices], [self.state[own]["momentum"] for own in matrices]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        nesterov = torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)
        updates = orthogonalise(nesterov.to(self.update_dtype)).to(nesterov.dtype)
        torch._foreach_mul_(matrices, 1 - rate * decay)
        torch._foreach_add_(matrices, updates.unbind(), alpha=-rate * ADAM_UPDATE_SIZE * max(updates.shape[1:]) ** 0.5)


def _is_matrix(weights: Tensor) -> bool:
    return weights.dim() == 2 and min(weights.shape) >= max(MIN_SIDE, max(weights.shape) / MAX_ASPECT)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Each of `matrices` with its singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    # Steps can be taken on the small Gram matrix alone, but that squares the rounding errors.
    stays_small = matrices.dtype == torch.float32 and matrices.shape[2] >= 2 * matrices.shape[1]
    for count in [STEPS] if stays_small else [1] * STEPS:
        gram, total = _times(matrices, matrices.mT), None
        for step in range(1, count + 1):
            factor = _times(gram, gram).mul_(quintic).add_(gram, alpha=cubic)
            factor.diagonal(dim1=1, dim2=2).add_(linear)
            total = factor if total is None else _times(factor, total)
            gram = _times(_times(factor, gram), factor) if step < count else gram
        matrices = _times(total, matrices)
    return matrices


def _times(lefts: Any, rights: Tensor) -> Tensor:
    is_large = lefts.is_cpu and lefts.dtype == torch.float32 and lefts[0].numel() * rights.shape[2] >= MIN_PRODUCTS
    return torch.stack(list(map(product, lefts, rights))) if is_large else lefts @ rights
