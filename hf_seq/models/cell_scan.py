"""A tagger's layer through `cell_kernels`: Elman and Jordan always, and an LSTM where it needs no gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .backends import are_unmodified, check_shape, has_hooks, kernels_apply, reject_double_backward
from .cell_kernels import backward, find_equals, forward
from .linear import linear, product, round_size

# The kernels have one thread. Where a step has more work than this, torch's threads are faster.
MAX_WIDTH, MAX_WIDE_ROWS = 256, 4
MIN_SEARCHED_WORDS = 64  # Fewer hardly repeat.
TORCH_MODES = {"elman": "RNN_TANH", "lstm": "LSTM"}
NO_OUTPUT_LAYER = torch.from_numpy(np.empty((0, 0), np.float32)), torch.from_numpy(np.empty(0, np.float32))


def scan_applies(kind: str, hidden_size: int, cells: Sequence[Any], inputs: Tensor) -> bool:
    return (
        (kind in ("elman", "jordan") or (kind == "lstm" and not torch.is_grad_enabled()))
        and (hidden_size <= MAX_WIDTH or inputs.shape[0] <= MAX_WIDE_ROWS)
        and kernels_apply(inputs)
        and not torch.is_autocast_enabled("cpu")
        and all(_is_stock_cell(kind, cell) for cell in cells)
        and (cells[0].input.weight if kind == "jordan" else cells[0].weight_ih_l0).dtype == inputs.dtype
    )


def _is_stock_cell(kind: str, cell: nn.Module) -> bool:
    """Return whether calling `cell` would compute what the kernels do."""
    if kind == "jordan":
        return "forward" not in cell.__dict__ and not has_hooks(cell) and are_unmodified(cell._modules.values())
    if not are_unmodified([cell]):
        return False
    options = (cell.mode, cell.num_layers, cell.bias, cell.bidirectional, cell.proj_size)
    return options == (TORCH_MODES[kind], 1, True, False, 0)


def scan_cells(kind: str, cells: Sequence[Any], inputs: Tensor, lengths: Tensor) -> list[Tensor]:
    """The states of a cell that reads forwards, and of any second one, which reads backwards.

    The caller has validated `inputs` and `lengths`.
    """
    vectors, learns = inputs.flatten(0, 1), torch.is_grad_enabled()
    places = np.arange(len(vectors))
    if not learns and len(places) >= MIN_SEARCHED_WORDS:
        # A batch has far fewer distinct words than words, and each is projected once.
        array = vectors.detach().contiguous().numpy()
        firsts, places, count = find_equals(array.view(np.uint32))
        vectors = torch.from_numpy(array[firsts[: round_size(count)]])
    row_lengths = lengths.numpy().copy()  # The backward kernel must see the validated values too.
    states, order = [], (-row_lengths).argsort()
    for index, cell in enumerate(cells):
        layout = (places.reshape(inputs.shape[:2]), (order, row_lengths, index == 1))
        from_inputs, bias, *weights = _get_weights(kind, cell, inputs.shape[2])
        tensors = (linear(vectors, from_inputs, bias), *weights)
        states.append(_Scan.apply(layout, *tensors) if learns else _run(layout, *tensors, keep_fed=False)[0])
    return states


def _get_weights(kind: str, cell: Any, input_size: int) -> tuple[Tensor, ...]:
    """Return the validated input weight and bias, recurrent weight, and output weight and bias."""
    if kind == "jordan":
        input_layer, feedback_layer, output_layer = cell._modules.values()  # Faster than attribute access.
        hidden_size = input_layer.out_features
        return (
            _validate_weight("input.weight", input_layer.weight, hidden_size, input_size),
            _validate_weight("input.bias", input_layer.bias, hidden_size),
            _validate_weight("feedback.weight", feedback_layer.weight, hidden_size, cell.num_labels),
            _validate_weight("output.weight", output_layer.weight, cell.num_labels, hidden_size),
            _validate_weight("output.bias", output_layer.bias, cell.num_labels),
        )
    gate_size = 4 * cell.hidden_size if kind == "lstm" else cell.hidden_size
    input_bias = _validate_weight("bias_ih_l0", cell.bias_ih_l0, gate_size)
    recurrent_bias = _validate_weight("bias_hh_l0", cell.bias_hh_l0, gate_size)
    return (
        _validate_weight("weight_ih_l0", cell.weight_ih_l0, gate_size, input_size),
        input_bias + recurrent_bias,
        _validate_weight("weight_hh_l0", cell.weight_hh_l0, gate_size, cell.hidden_size),
        *NO_OUTPUT_LAYER,
    )


def _validate_weight(name: str, weight: Tensor, *expected_shape: int) -> Tensor:
    check_shape(name, weight, expected_shape)
    if weight.dtype != torch.float32:
        raise ValueError(f"{name} must have dtype torch.float32, got {weight.dtype}.")
    return weight.contiguous()


def _run(layout: Any, driven: Tensor, *weights: Tensor, keep_fed: bool) -> list[Tensor]:
    arrays = forward(driven.numpy(force=True), *layout, *(own.numpy(force=True) for own in weights), keep_fed)
    return list(map(torch.from_numpy, arrays))


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layout: Any, driven: Tensor, recurrent: Tensor, output: Tensor, bias: Tensor) -> Tensor:
        states, fed = _run(layout, driven, recurrent, output, bias, keep_fed=True)
        context.save_for_backward(states, fed, recurrent, output)
        context.rows = layout[1]
        return states

    @staticmethod
    @reject_double_backward
    def backward(context: Any, for_states: Tensor) -> Any:
        states, fed, recurrent, output = context.saved_tensors
        arrays = [own.detach().contiguous().numpy() for own in (for_states, states, fed, recurrent.T, output.T)]
        gradients = backward(*arrays[:3], context.rows, *arrays[3:])
        for_driven, for_scores = (torch.from_numpy(own).flatten(0, 1) for own in gradients)
        for_head = (product(for_scores.T, states.flatten(0, 1)), for_scores.sum(0)) if len(output) else (None, None)
        return None, for_driven, product(for_driven.T, fed.flatten(0, 1)), *for_head
