"""Running an `nn.LSTM`: over padded rows, or a step at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .backends import are_unmodified, kernel, kernels_infer
from .kernel_math import run_cell
from .linear import are_few, autocast_dtype, linear, linear_kernel, matches_linear_layer
from .rows import pick_rows, real_first

MAX_CELL_ROWS = 24  # For a single step of so few rows, setting up the fused LSTM costs more than it saves.
WEIGHT_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")

State = tuple[Tensor, ...]  # Each is `(layers, rows, hidden_size)`.


def run_lstm(lstm: Any, inputs: Tensor, state: State | None = None) -> tuple[Tensor, State]:
    is_small_step = inputs.shape[1] == 1 and inputs.shape[0] <= MAX_CELL_ROWS
    if state and is_small_step and are_unmodified([lstm]) and lstm.num_layers == 1:
        hidden, cell = step_lstm(lstm, inputs[:, 0], (state[0][0], state[1][0]))
        return hidden[:, None], (hidden[None], cell[None])
    dtype = next(lstm.parameters()).dtype
    with torch.autocast("cpu", enabled=dtype == torch.float32 != autocast_dtype(dtype)):
        outputs, state = lstm(inputs.to(dtype), state and tuple(own.to(dtype) for own in state))
    return outputs.to(dtype), tuple(own.to(dtype) for own in state)


def run_lstm_over(lstm: Any, inputs: Tensor, mask: Tensor) -> Tensor:
    """The outputs from a zero state, passing over padding wherever it lies."""
    if (order := real_first(mask)) is None:
        return run_lstm(lstm, inputs)[0]
    return pick_rows(run_lstm(lstm, pick_rows(inputs, order))[0], order.argsort(1))


def step_lstm(lstm: Any, inputs: Tensor, state: State) -> State:
    """One step of an `nn.LSTMCell` or a one-layer `nn.LSTM`, on tensors of shape `(rows, width)`."""
    if not are_unmodified([lstm]):
        return _call_for_one_step(lstm, inputs, state)
    layer = "_l0" if isinstance(lstm, nn.LSTM) else ""
    from_inputs, from_hidden, *biases = [getattr(lstm, name + layer) for name in WEIGHT_NAMES]
    if not kernels_infer(inputs) or not _matches_cell_kernel(inputs, state, from_inputs, from_hidden, biases):
        return torch.lstm_cell(inputs, state, from_inputs, from_hidden, *biases)
    parts: State
    if are_few(inputs.shape[0]):
        run, parts = _step_few, (inputs, from_inputs, biases[0], state[0], from_hidden, biases[1])
    else:
        run, parts = _run_cells, (linear(inputs, from_inputs, biases[0]), linear(state[0], from_hidden, biases[1]))
    return tuple(map(torch.from_numpy, run(*[own.contiguous().numpy(force=True) for own in (*parts, state[1])])))


def _call_for_one_step(lstm: nn.Module, inputs: Tensor, state: State) -> State:
    """Run one step through `lstm.__call__`, so that its hooks and adapters apply."""
    if any(isinstance(module, nn.LSTMCell) for module in lstm.modules()):
        return lstm(inputs, state)
    outputs, (_, cell) = run_lstm(lstm, inputs[:, None], (state[0][None], state[1][None]))
    return outputs[:, 0], cell[0]


def _matches_cell_kernel(
    inputs: Tensor, state: State, input_weight: Tensor, hidden_weight: Tensor, biases: list[Tensor]
) -> bool:
    """Return whether all operands have the shapes and the dtype that the kernels index without checks."""
    hidden, cell = state
    return (
        inputs.dim() == 2
        and hidden.shape == cell.shape == (inputs.shape[0], hidden_weight.shape[-1])
        and input_weight.shape[0] == hidden_weight.shape[0] == 4 * hidden.shape[1]
        and cell.dtype == torch.float32
        and matches_linear_layer(inputs, input_weight, biases[0])
        and matches_linear_layer(hidden, hidden_weight, biases[1])
    )


@kernel
def _step_few(
    inputs: Any, from_inputs: Any, bias: Any, hidden: Any, from_hidden: Any, other_bias: Any, old: Any
) -> Any:
    return _run_cells(linear_kernel(inputs, from_inputs, bias), linear_kernel(hidden, from_hidden, other_bias), old)


@kernel
def _run_cells(inputs: Any, products: Any, old: Any) -> Any:
    hidden, new, gates = np.empty_like(old), np.empty_like(old), np.empty_like(inputs[0])
    for row in range(len(old)):
        run_cell(inputs[row], products[row], gates, old[row], new[row], hidden[row])
    return hidden, new
