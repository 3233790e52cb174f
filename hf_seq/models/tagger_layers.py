"""The tagger's cells. All read rows padded on the right, so padding never reaches a real word."""

from functools import reduce
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from .backends import are_unmodified, check_shape
from .cell_scan import scan_applies, scan_cells
from .configuration_rnn_tagger import RnnTaggerConfig
from .index_checks import validate_indices
from .linear import Dense, linear
from .time_scan import State, scan_time_steps

TORCH_CELLS = {"elman": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


class Jordan(nn.Module):
    """`h_t = tanh(W x_t + U y_{t-1} + b)` and `y_t = softmax(V h_t + c)`, with `y_0 = 0`."""

    def __init__(self, input_size: int, hidden_size: int, num_labels: int) -> None:
        super().__init__()
        self.num_labels = num_labels
        self.input = nn.Linear(input_size, hidden_size)
        self.feedback = nn.Linear(num_labels, hidden_size, bias=False)
        self.output = nn.Linear(hidden_size, num_labels)

    def forward(self, inputs: Tensor) -> Tensor:
        input_projection = self.input(inputs)
        probabilities = input_projection.new_zeros(inputs.shape[0], self.num_labels)
        return scan_time_steps(self._run_step, (probabilities,), (input_projection,))

    def _run_step(self, state: State, inputs: tuple[Tensor, ...]) -> tuple[State, Tensor]:
        (probabilities,) = state
        (input_projection,) = inputs
        hidden = (input_projection + self.feedback(probabilities)).tanh()
        return (self.output(hidden).softmax(-1),), hidden


def jordan_scores(cells: Any, states: Tensor) -> Tensor:
    """The sum of the directions' output layers, each on its part of `states`."""
    layers = [cell.output for cell in cells]
    if not are_unmodified(layers):
        return torch.stack([own(part) for own, part in zip(layers, states.chunk(len(layers), -1), strict=True)]).sum(0)
    weights, biases = [own.weight for own in layers], [own.bias for own in layers]
    return linear(states, torch.cat(weights, 1), reduce(torch.add, biases))


def reverse_rows(values: Tensor, lengths: Tensor) -> Tensor:
    """Reverse each row within its own length. Unlike packing, this keeps torch's fused CPU LSTM."""
    batch_size, num_words, _ = values.shape
    position = torch.arange(num_words, device=values.device)
    source = torch.where(position < lengths[:, None], lengths[:, None] - 1 - position, position)
    source = source + torch.arange(batch_size, device=values.device)[:, None] * num_words
    return values.flatten(0, 1).index_select(0, source.flatten()).view_as(values)


class TaggerLayer(nn.Module):
    """One network for each direction, with their states joined."""

    def __init__(self, config: RnnTaggerConfig, input_size: int) -> None:
        super().__init__()
        self.kind = config.cell
        self.input_size = input_size
        self.hidden_size = config.hidden_size
        self.directions = nn.ModuleList(self._new_cell(config, input_size) for _ in range(config.num_directions))

    @staticmethod
    def _new_cell(config: RnnTaggerConfig, input_size: int) -> nn.Module:
        if config.cell == "feedforward":
            return Dense(input_size, config.hidden_size)
        if config.cell == "jordan":
            return Jordan(input_size, config.hidden_size, config.num_labels)
        return TORCH_CELLS[config.cell](input_size, config.hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Return the states for `inputs`, `(batch_size, num_words, input_size)`. Those past `lengths` are undefined."""
        if inputs.dim() != 3 or inputs.shape[1] == 0 or inputs.shape[2] != self.input_size:
            raise ValueError(
                f"inputs must have shape (batch_size, num_words, {self.input_size}) with at least one word, "
                f"got {tuple(inputs.shape)}."
            )
        check_shape("lengths", lengths, inputs.shape[:1])
        lengths = validate_indices("lengths", lengths, inputs.shape[1] + 1)

        cells = list(self.directions)
        if scan_applies(self.kind, self.hidden_size, cells, inputs):
            return torch.cat(scan_cells(self.kind, cells, inputs, lengths), dim=-1)
        states = [self._run_cell(cells[0], inputs)]
        for cell in cells[1:]:
            states.append(reverse_rows(self._run_cell(cell, reverse_rows(inputs, lengths)), lengths))
        return torch.cat(states, dim=-1)

    def _run_cell(self, cell: nn.Module, inputs: Tensor) -> Tensor:
        if self.kind == "feedforward":
            # The activation is outside the module, since an adapter adds its term to the module's output.
            return cell(inputs).tanh()
        if self.kind == "jordan":
            return cell(inputs)
        dtype = next(chain(cell.parameters(), [inputs])).dtype
        # The fused LSTM has no half-precision form on most CPUs.
        with torch.autocast("cpu", enabled=False):
            return cell(inputs.to(dtype))[0]
