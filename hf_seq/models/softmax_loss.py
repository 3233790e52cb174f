"""An output layer and its cross-entropy in one step, which never holds all the logits."""

from typing import Any

import torch
from torch import Tensor

from .linear import product

CHUNK_LOGITS = 1 << 23


def softmax_loss(states: Tensor, table: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """`cross_entropy(states @ table.T, labels, reduction="sum", label_smoothing=smoothing)`, with no label ignored."""
    device = states.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else table.dtype
    with torch.autocast(device, enabled=False):
        return _SoftmaxLoss.apply(states, table, labels, smoothing, dtype)


class _SoftmaxLoss(torch.autograd.Function):
    """The loss is a scalar, so the gradients are formed while each chunk is at hand, and only scaled later."""

    @staticmethod
    def forward(
        context: Any, states: Tensor, table: Tensor, labels: Tensor, smoothing: float, dtype: torch.dtype
    ) -> Tensor:
        exact, cast = torch.promote_types(table.dtype, torch.float32), table.to(dtype)
        # The uniform share of the targets is linear in both, and is added whole.
        mean_row, total_state = table.mean(0, dtype=exact), states.sum(0, dtype=exact)
        loss, for_states = -smoothing * mean_row @ total_state, []
        for_table = (-smoothing / len(table) * total_state)[:, None].repeat(1, len(table))
        rows = max(1, CHUNK_LOGITS // len(table))
        for chunk, wanted in zip(states.to(dtype).split(rows), labels.split(rows), strict=True):
            logits = product(chunk, cast.T)
            errors, at = logits.softmax(1), (torch.arange(len(wanted), device=wanted.device), wanted)
            log_totals = logits.amax(1).to(exact) - errors.amax(1).to(exact).log()
            loss += log_totals.sum() - (1 - smoothing) * logits[at].sum(dtype=exact)
            errors[at] = (errors[at].to(exact) - (1 - smoothing)).to(dtype)
            for_states.append(product(errors, cast))
            for_table += product(chunk.T, errors)
        grad_states = torch.cat(for_states).to(exact) - smoothing * mean_row
        context.save_for_backward(states, table, labels, grad_states, for_table.T.contiguous())
        context.smoothing = smoothing
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> Any:
        states, table, labels, grad_states, grad_table = context.saved_tensors
        if torch.is_grad_enabled():  # With `create_graph=True`, the gradients must be differentiable.
            states = states.to(table.dtype)
            one_hot = torch.nn.functional.one_hot(labels, len(table)).to(table.dtype)
            targets = (1 - context.smoothing) * one_hot + context.smoothing / len(table)
            grad_logits = (states @ table.T).softmax(1) - targets
            grad_states = grad_logits @ table
            grad_table = grad_logits.T @ states
        return scale * grad_states, scale * grad_table, None, None, None
