"""The Neural Semantic Encoder of Munkhdalai and Yu (2017), as a layer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .backends import check_shape
from .linear import Dense
from .lstm import State, run_lstm, step_lstm
from .nse_scan import Slots, scan, take_step
from .rows import pick_rows, real_first

MAX_SLOTS = 5000  # For the models: the cost is quadratic in them.


class Memory(NamedTuple):
    slots: Tensor  # `(batch_size, num_slots, hidden_size)`
    mask: Tensor  # `(batch_size, num_slots)`; false for padding, which is neither read nor written.


class Encoded(NamedTuple):
    outputs: Tensor  # `(batch_size, sequence_length, hidden_size)`, zero in padding.
    memory: Memory
    extra_memories: tuple[Memory, ...] = ()
    read_weights: tuple[Tensor, ...] | None = None  # `(batch_size, sequence_length, num_slots)` for each memory.
    state: State | None = None  # The LSTM states after a decoding step.


def expand_batch(name: str, tensor: Tensor, expected_shape: Sequence[int]) -> Tensor:
    """Return `tensor` with `expected_shape`. A batch of one is broadcast, and any other mismatch is a `ValueError`."""
    if tensor.shape == (1, *expected_shape[1:]):
        return tensor.expand(expected_shape)
    check_shape(name, tensor, expected_shape)
    return tensor


def _expand_memory(name: str, memory: Memory, inputs: Tensor) -> Memory:
    """Return `memory` with the batch size of `inputs`, and a boolean mask."""
    slots, mask = memory
    batch_size, _, hidden_size = inputs.shape
    if slots.dim() != 3:
        raise ValueError(f"{name} must have shape ({batch_size}, num_slots, {hidden_size}), got {tuple(slots.shape)}.")
    slots = expand_batch(name, slots, (batch_size, slots.shape[1], hidden_size))
    mask = expand_batch(f"The mask of {name}", mask, slots.shape[:2])
    return Memory(slots, mask.bool())


class NSE(nn.Module):
    """At each step, for the memory `M` and alike for each extra memory:

    read      o = LSTM_r(x)      z = softmax_j(o . M[j])      m = sum_j z[j] M[j]
    compose   c = W [o; m; ...] + b
    write     h = LSTM_w(c)      M[j] = (1 - z[j]) M[j] + z[j] h
    """

    def __init__(self, hidden_size: int, num_extra_memories: int = 0, compose_size: int | None = None) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.num_extra_memories = num_extra_memories
        joined = (2 + num_extra_memories) * hidden_size
        self.read = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.compose = Dense(joined, compose_size or joined)
        self.write = nn.LSTMCell(compose_size or joined, hidden_size)

    def forward(
        self,
        inputs: Tensor,
        mask: Tensor,
        memory: Memory | None = None,
        extra_memories: Sequence[Memory] = (),
        keep_weights: bool = False,
        state: State | None = None,
    ) -> Encoded:
        """Encode `inputs`, which are `(batch_size, sequence_length, hidden_size)`.

        Args:
            mask: `(batch_size, sequence_length)`, false for padding.
            memory: the initial memory. Default: `inputs`. A memory or mask with one row is shared by the batch.
            extra_memories: `num_extra_memories` further memories.
            keep_weights: whether to return the read weights.
            state: for one decoding step on a `memory` that is zero in padding, the hidden state and cell of the
                write LSTM, then those of the read LSTM. The result has the next state.
        """
        if inputs.dim() != 3 or inputs.shape[2] != self.hidden_size:
            expected_shape = f"(batch_size, sequence_length, {self.hidden_size})"
            raise ValueError(f"inputs must have shape {expected_shape}, got {tuple(inputs.shape)}.")
        if len(extra_memories) != self.num_extra_memories:
            raise ValueError(
                f"This NSE was built for {self.num_extra_memories} extra memories, not {len(extra_memories)}."
            )
        if state is not None:
            if memory is None or extra_memories or inputs.shape[1] != 1:
                raise ValueError("state requires inputs of length 1, a memory and no extra_memories.")
            return self._decode_step(inputs[:, 0], memory, state)
        mask = expand_batch("mask", mask, inputs.shape[:2]).bool()
        memories = [Memory(inputs, mask) if memory is None else _expand_memory("memory", memory, inputs)]
        for index, extra_memory in enumerate(extra_memories):
            memories.append(_expand_memory(f"extra_memories[{index}]", extra_memory, inputs))
        masks = [entry.mask for entry in memories]
        sizes = [entry.slots.shape[1] for entry in memories]
        is_slot = torch.cat(masks, 1)
        slots = torch.cat([own[0] for own in memories], 1).masked_fill(~is_slot[..., None], 0)
        inputs = slots[:, : sizes[0]] if memory is None else inputs.masked_fill(~mask[..., None], 0)

        # Padding on the left or within a row is moved to its end, and back afterwards.
        order = real_first(mask)
        queries, _ = run_lstm(self.read, inputs if order is None else pick_rows(inputs, order))
        initial_slots = Slots(slots.to(queries.dtype), is_slot, sizes)
        outputs, slots, weights = scan(self, queries, mask.sum(1), initial_slots, keep_weights)
        if order is not None:
            outputs = pick_rows(outputs, order.argsort(1))
            weights = None if weights is None else pick_rows(weights, order.argsort(1))
        own, *extra = map(Memory, slots.split(sizes, 1), masks)
        return Encoded(outputs, own, tuple(extra), None if weights is None else weights.split(sizes, 2))

    def _decode_step(self, inputs: Tensor, memory: Memory, state: State) -> Encoded:
        read_state = step_lstm(self.read, inputs, state[2:])
        slots = Slots(*memory, [memory.slots.shape[1]])
        values, write_state, weights = take_step(self, read_state[0], slots, state[:2])
        outputs = write_state[0][:, None]
        return Encoded(outputs, Memory(values, memory.mask), (), (weights[:, None],), (*write_state, *read_state))
