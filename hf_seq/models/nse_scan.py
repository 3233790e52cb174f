"""The part of an NSE that must go step by step: read the memories, compose, run the write LSTM, and write.

On the CPU a step is one matrix product and one kernel, in each direction, and each weight gradient is one product
after the loop. Elsewhere it is a loop in torch.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .backends import aligned, are_unmodified, check_shape, kernels_apply, reject_double_backward
from .linear import MIN_ROWS, Multiplier, autocast_dtype, product, round_size
from .lstm import State, step_lstm
from .nse_fold import fold, kept_fold
from .nse_kernels import MIN_FADE, Gradients, Scan, backward_step, forward_step

STEPS_PER_CHECKPOINT = 16
MAX_SAVED_ELEMENTS = 1 << 27  # 512 MB of float32. Above it, the torch loop recomputes the memory of each step.

Scanned = tuple[Tensor, Tensor, Tensor | None]  # The outputs, the final memory and the read weights.


class Slots(NamedTuple):
    """Memories side by side."""

    values: Tensor  # Zero in padding.
    is_slot: Tensor
    sizes: Sequence[int]


def scan(layer: Any, queries: Tensor, lengths: Tensor, slots: Slots, keep_weights: bool) -> Scanned:
    """`layer` has `compose` and `write`. Rows are padded on the right."""
    batch_size, _, hidden_size = queries.shape
    check_shape("lengths", lengths, (batch_size,))
    check_shape("memory", slots.values, (batch_size, sum(slots.sizes), hidden_size))
    check_shape("memory_mask", slots.is_slot, slots.values.shape[:2])
    if not _can_use_kernels(layer, queries, slots):
        return _scan_in_torch(layer, queries, lengths, slots, keep_weights)
    dtype, memory = autocast_dtype(torch.float32), slots.values
    with torch.autocast("cpu", enabled=False):
        bounds, rows = np.array([0, *accumulate(slots.sizes)]), queries.flatten(0, 1)
        layout = (lengths.numpy(), bounds, slots.is_slot.contiguous().numpy(), keep_weights)
        if not torch.is_grad_enabled():
            folded = kept_fold(layer, dtype)
            input_gates = folded.from_queries(len(rows))(rows).add_(folded.bias).unflatten(0, queries.shape[:2])
            state = _run_forward(input_gates, folded.from_fed(len(queries)), queries, memory, layout, False)
            return _results(state, keep_weights)
        from_queries, from_fed, bias = fold(layer, dtype)
        input_gates = product(rows.to(dtype), from_queries).float().add_(bias).unflatten(0, queries.shape[:2])
        return _KernelScan.apply(input_gates, from_fed, queries, memory, layout)


def _can_use_kernels(layer: Any, queries: Tensor, slots: Slots) -> bool:
    if not kernels_apply(queries) or not are_unmodified([layer.compose, layer.write]):
        return False
    hidden_size = queries.shape[2]
    compose_weight = layer.compose.weight
    return (
        compose_weight.dtype == slots.values.dtype == torch.float32
        and compose_weight.shape[1] == (1 + len(slots.sizes)) * hidden_size
        and layer.write.weight_hh.shape == (4 * hidden_size, hidden_size)
        # The kernels' fast math does not propagate NaN.
        and math.isfinite(queries.detach().sum() + slots.values.detach().sum())
    )


def read_slots(queries: Tensor, slots: Slots) -> tuple[Tensor, Tensor]:
    """For `(batch_size, num_steps, hidden_size)`, the queries joined with each memory's read, and the read weights."""
    scores, is_slot = queries @ slots.values.mT, slots.is_slot[:, None]
    scores = scores.masked_fill(~is_slot, torch.finfo(scores.dtype).min)
    weights = torch.cat([own.softmax(2) for own in scores.split(slots.sizes, 2)], 2) * is_slot
    parts = zip(weights.split(slots.sizes, 2), slots.values.split(slots.sizes, 1), strict=True)
    return torch.cat([queries, *(own @ values for own, values in parts)], 2), weights


def take_step(
    layer: Any, query: Tensor, slots: Slots, state: State, running: Tensor | None = None
) -> tuple[Tensor, State, Tensor]:
    """The new memory, the write LSTM's new state, and the read weights. A row that is not `running` writes nothing."""
    joined, weights = (own[:, 0] for own in read_slots(query[:, None], slots))
    weights, memory = weights if running is None else weights * running, slots.values
    state = step_lstm(layer.write, layer.compose(joined), state)
    return memory.lerp(state[0][:, None].to(memory.dtype), weights[..., None].to(memory.dtype)), state, weights


def _scan_in_torch(layer: Any, queries: Tensor, lengths: Tensor, slots: Slots, keep_weights: bool) -> Scanned:
    is_running = torch.arange(queries.shape[1], device=lengths.device) < lengths[:, None]

    def run(queries: Tensor, is_running: Tensor, memory: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        outputs, all_weights = [], []
        for query, running in zip(queries.unbind(1), is_running[..., None].unbind(1), strict=True):
            memory, state, weights = take_step(layer, query, slots._replace(values=memory), state, running)
            outputs.append(state[0] * running)
            all_weights.append(weights if keep_weights else weights[:, :0])
        return torch.stack(outputs, 1), torch.stack(all_weights, 1), memory, *state

    state, pieces = [slots.values, *[torch.zeros_like(queries[:, 0])] * 2], []
    # Recomputing each stretch in the backward pass keeps a memory for each stretch, not for each step.
    recompute = torch.is_grad_enabled() and queries.shape[1] * slots.values.numel() > MAX_SAVED_ELEMENTS
    for stretch in zip(*(own.split(STEPS_PER_CHECKPOINT, 1) for own in (queries, is_running)), strict=True):
        outputs, weights, *state = (
            checkpoint(run, *stretch, *state, use_reentrant=False) if recompute else run(*stretch, *state)
        )
        pieces.append((outputs, weights))
    outputs, weights = (torch.cat(own, 1) for own in zip(*pieces, strict=True))
    return outputs, state[0], weights if keep_weights else None


def _running_rows(lengths: np.ndarray, num_steps: int) -> list[int]:
    counts = (lengths > np.arange(num_steps)[:, None]).sum(1)
    return [min(round_size(max(count, MIN_ROWS)), len(lengths)) for count in counts.tolist()]


def _run_forward(
    input_gates: Tensor, multiply: Callable[..., Tensor], queries: Tensor, memory: Tensor, layout: Any, training: bool
) -> Scan:
    lengths, bounds, is_slot, keep_weights = layout
    (batch_size, num_steps, size), num_slots = queries.shape, memory.shape[1]
    kept, log_size = (num_steps, int((len(bounds) - 1) * num_steps / (1 - MIN_FADE)) + 2) if training else (1, 0)

    def zeros(*shape: int) -> np.ndarray:
        return aligned(batch_size, *shape)

    state = Scan(
        order=np.argsort(-lengths, kind="stable"),
        lengths=lengths,
        bounds=bounds,
        is_slot=is_slot,
        queries=queries.detach().contiguous().numpy(),
        memory=_copy(memory),
        outputs=zeros(num_steps, size),
        weights=zeros(num_steps if keep_weights else kept, num_slots),
        fed=zeros(kept, len(bounds) * size),
        gates=aligned(batch_size, kept, 4 * size, zeroed=False),
        cells=zeros(kept + 1, size),
        fade=zeros(num_slots) + 1,
        logged=aligned(batch_size, log_size, size, zeroed=False),
        log_places=np.empty((batch_size, log_size), np.int64),
        log_sizes=np.zeros(batch_size, np.int64),
    )
    fed, gates = torch.from_numpy(zeros(len(bounds) * size)), input_gates.detach().numpy()
    products = zeros(0)
    for step, count in enumerate(_running_rows(lengths, num_steps)):
        forward_step(state, step, gates, products, fed.numpy())
        products = multiply(fed[:count]).numpy()
    forward_step(state, num_steps, gates, products, fed.numpy())
    return state


def _copy(values: Tensor) -> np.ndarray:
    return values.detach().clone(memory_format=torch.contiguous_format).numpy()


def _results(state: Scan, keep_weights: bool) -> Scanned:
    weights = torch.from_numpy(state.weights) if keep_weights else None
    return torch.from_numpy(state.outputs), torch.from_numpy(state.memory), weights


class _KernelScan(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, input_gates: Tensor, recurrent: Tensor, queries: Tensor, memory: Tensor, layout: Any
    ) -> Scanned:
        state = _run_forward(input_gates, Multiplier(recurrent, len(queries)), queries, memory, layout, True)
        results = _results(state, layout[-1])
        # Saved as tensors, the arrays are freed after the backward pass, and a result changed in place is noticed.
        shared = {"outputs": results[0], "memory": results[1], "weights": results[2]}
        arrays = [
            torch.from_numpy(own) if shared.get(name) is None else shared[name] for name, own in state._asdict().items()
        ]
        context.save_for_backward(recurrent, *arrays)
        return results

    @staticmethod
    @reject_double_backward
    def backward(context: Any, for_outputs: Tensor, for_memory: Tensor, for_weights: Tensor | None) -> Any:
        recurrent, *arrays = context.saved_tensors
        state = Scan(*(own.detach().numpy() for own in arrays))
        state = state._replace(memory=_copy(torch.from_numpy(state.memory)))
        batch_size, num_steps, size = state.queries.shape
        gradients = Gradients(
            outputs=for_outputs.contiguous().numpy(),
            weights=np.zeros((0, 0, 0), np.float32) if for_weights is None else for_weights.contiguous().numpy(),
            memory=_copy(for_memory),
            queries=aligned(*state.queries.shape),
            gates=aligned(*state.gates.shape),
            hidden=aligned(batch_size, size),
            cell=aligned(batch_size, size),
            read_weights=np.zeros_like(state.fade),
            log_sizes=state.log_sizes.copy(),
        )
        multiply, for_gates = (
            Multiplier(recurrent.T, batch_size),
            torch.zeros(batch_size, 4 * size, dtype=torch.float32),
        )
        for_fed = np.zeros((0, 0), np.float32)
        for step, count in reversed(list(enumerate(_running_rows(state.lengths, num_steps), start=1))):
            backward_step(state, gradients, step, for_fed, for_gates.numpy())
            for_fed = multiply(for_gates[:count]).numpy()
        backward_step(state, gradients, 0, for_fed, for_gates.numpy())
        all_gates, fed = torch.from_numpy(gradients.gates), torch.from_numpy(state.fed)
        for_recurrent = product(fed.flatten(0, 1).to(recurrent.dtype).T, all_gates.flatten(0, 1).to(recurrent.dtype))
        return all_gates, for_recurrent, *map(torch.from_numpy, (gradients.queries, gradients.memory)), None
