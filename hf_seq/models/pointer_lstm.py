"""The networks of Vinyals, Fortunato and Jaitly (2015): the pointer network and its two baselines."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .additive_scores import AdditiveScores
from .configuration_pointer_net import PointerNetConfig
from .linear import Dense
from .lstm import State, run_lstm
from .pointer_history import History
from .rows import pick_rows, real_first


class LstmMemory(NamedTuple):
    states: Tensor  # `(batch_size, num_columns, hidden_size)`
    inputs: Tensor  # What the decoder is fed after each column is chosen; for `END`, its start symbol.
    places: Tensor  # Each column's place among the real points, from 1.
    final: State
    attention: AdditiveScores | None


class LstmNetwork(nn.Module):
    """`u_ij = v . tanh(W1 e_j + W2 d_i)`, over encoder states `e`, of which `e_0` is the end, and decoder states `d`.

    The pointer network's logits are `u`. The plain baseline's are `W d_i`. The baseline with attention joins
    `sum_j softmax(u_i)_j e_j` to `d_i`, and also feeds that sum to the next step.
    """

    def __init__(self, config: PointerNetConfig) -> None:
        super().__init__()
        width, layers = config.hidden_size, config.num_hidden_layers
        self.architecture, self.num_points = config.architecture, config.num_points
        context_size = width * (config.architecture == "seq2seq_attention")
        self.encoder = nn.LSTM(config.input_size, width, layers, batch_first=True)
        self.decoder = nn.LSTM(config.input_size + context_size, width, layers, batch_first=True)
        self.start = nn.Parameter(torch.empty(config.input_size))
        sees_end = config.scores_end if config.architecture == "lstm" else config.architecture == "seq2seq_attention"
        self.end = nn.Parameter(torch.empty(width)) if sees_end else None
        if config.architecture != "seq2seq":
            self.key, self.query = Dense(width, width, bias=False), Dense(width, width, bias=False)
            self.v = nn.Parameter(torch.empty(width))
        if config.architecture != "lstm":
            self.output = nn.Linear(width + context_size, (config.num_points or 0) + 1)

    def elements_per_step(self, num_columns: int) -> int:
        return num_columns

    def encode(self, points: Tensor, is_point: Tensor) -> LstmMemory:
        points, sizes = points.to(self.start.dtype), is_point.sum(1)
        distinct = sizes.unique().tolist()
        if self.architecture != "lstm" and distinct != [self.num_points]:
            other = next(size for size in distinct if size != self.num_points)
            raise ValueError(f"This seq2seq baseline was built for exactly {self.num_points} points, not {other}.")
        order = real_first(is_point[:, 1:])
        states, final = self._read(points if order is None else pick_rows(points, order), sizes, distinct)
        end = states.new_zeros(states.shape[-1]) if self.end is None else self.end
        places = is_point.cumsum(1) * is_point
        states = pick_rows(torch.cat([end.expand(len(points), 1, -1), states], 1), places)
        inputs = torch.cat([self.start.expand(len(points), 1, -1), points], 1)
        attention = None if self.architecture == "seq2seq" else AdditiveScores(self.key(states), self.v)
        return LstmMemory(states, inputs, places, final, attention)

    def _read(self, points: Tensor, sizes: Tensor, distinct: list[int]) -> tuple[Tensor, State]:
        """One call for each distinct size, to catch the final cell states. Packing would forgo the fused CPU kernel."""
        pieces: list[Tensor] = []
        final: State = ()
        state = None
        for start, stop in zip([0, *distinct], distinct, strict=False):
            outputs, state = run_lstm(self.encoder, points[:, start:stop], state)
            pieces.append(outputs)
            going = (sizes >= stop)[:, None]
            final = tuple(torch.where(going, new, old) for new, old in zip(state, final, strict=False)) or state
        return torch.cat(pieces, 1), final

    def forward(
        self, memory: LstmMemory, history: History, wanted: Tensor, num_rollouts: int, state: State | None
    ) -> tuple[Tensor, State]:
        """The logits for `history`, whose prefixes are `num_rollouts` runs of consecutive steps, and the next state."""
        batch_size, num_prefixes, _ = wanted.shape
        state = state or tuple(own.repeat_interleave(num_rollouts, 1) for own in memory.final)
        inputs = pick_rows(memory.inputs, history.recent[..., 0]).view(
            batch_size * num_rollouts, num_prefixes // num_rollouts, -1
        )
        if self.architecture == "seq2seq_attention":
            outputs, state = self._decode_attending(memory, inputs, state)
        else:
            outputs, state = run_lstm(self.decoder, inputs, state)
        outputs = outputs.reshape(batch_size, num_prefixes, -1)
        if memory.attention is not None and self.architecture == "lstm":
            return memory.attention(self.query(outputs), wanted), state
        return self.output(outputs).gather(-1, memory.places[:, None].expand_as(wanted)), state

    def _decode_attending(self, memory: LstmMemory, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        assert memory.attention is not None
        batch_size, _, width = memory.states.shape
        context = state[2][0] if len(state) > 2 else inputs.new_zeros(len(inputs), width)
        seen = (memory.places > 0).index_fill(1, memory.places.new_zeros(1), True)
        seen = seen[:, None].expand(-1, len(inputs) // batch_size, -1)
        outputs = []
        for point in inputs.unbind(1):
            decoded, state = run_lstm(self.decoder, torch.cat([point, context], -1)[:, None], state[:2])
            scores = memory.attention(self.query(decoded.reshape(batch_size, -1, width)), seen)
            context = (scores.masked_fill(~seen, -torch.inf).softmax(-1) @ memory.states).flatten(0, 1)
            outputs.append(torch.cat([decoded[:, 0], context], -1))
        return torch.stack(outputs, 1), (*state, context[None])
