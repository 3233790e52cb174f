"""The encoder and the decoder of the translators. `docs/translation.md` has their equations."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput

from .backends import check_shape
from .configuration_nse_seq2seq import NSESeq2SeqConfig
from .linear import Dense
from .lstm import State, run_lstm_over, step_lstm
from .nse import MAX_SLOTS, NSE, Encoded, Memory, expand_batch
from .nse_scan import Slots, read_slots

READ_SCALE = 0.5  # Brings normalised states near the size of the LSTM output that reads them.


@dataclass
class SourceOutput(BaseModelOutput):
    """
    Attributes:
        attention_keys, memory: `(batch_size, source_length, hidden_size)`, for the decoder's attention and its reads.
        memory_mask: `(batch_size, source_length)`, false in padding.
    """

    attention_keys: Any = None
    memory: Any = None
    memory_mask: Any = None


def drop(values: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout that cuts each random number into four, since drawing them is most of its cost on a CPU."""
    if not training or not rate or not values.is_cpu:
        return functional.dropout(values, rate, training)
    draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    kept = draws[: values.numel()].view(values.shape) >= int(rate * 2**16) - 2**15
    return values * kept.to(values.dtype).div_(1 - rate)


def embed(table: nn.Module, ids: Tensor, config: NSESeq2SeqConfig) -> Tensor:
    vectors = table(ids)
    if table.training and config.word_dropout:
        vectors = vectors * (torch.rand(*ids.shape, 1, device=ids.device) >= config.word_dropout)
    return drop(vectors, config.dropout, table.training)


class SourceEncoder(nn.Module):
    main_input_name = "input_ids"

    def __init__(self, config: NSESeq2SeqConfig) -> None:
        super().__init__()
        self.config, size = config, config.hidden_size
        self.embed_tokens = nn.Embedding(config.vocab_size, size)
        self.backward = nn.LSTM(size, size, batch_first=True) if config.bidirectional else None
        self.core = nn.LSTM(size, size, 2, batch_first=True) if config.form == "lstm_lstm" else NSE(size, 0, size)
        self.norm, self.key = nn.LayerNorm(size), Dense(size, size, bias=False)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        output_attentions: bool | None = False,
        output_hidden_states: bool | None = False,
        return_dict: bool | None = True,
    ) -> SourceOutput:
        config = self.config
        if input_ids.shape[1] > MAX_SLOTS:
            raise ValueError(f"A source has {input_ids.shape[1]:,} tokens, over {MAX_SLOTS:,}. The pipeline splits it.")
        mask = input_ids != config.pad_token_id if attention_mask is None else attention_mask.bool()
        check_shape("attention_mask", mask, input_ids.shape)
        inputs = embedded = embed(self.embed_tokens, input_ids, config)
        if self.backward is not None:
            inputs = inputs + run_lstm_over(self.backward, inputs.flip(1), mask.flip(1)).flip(1)
        memory, reads = None, None
        if config.form != "lstm_lstm":
            encoded = self.core(inputs, mask, keep_weights=bool(output_attentions))
            outputs = encoded.outputs
            memory = encoded.memory
            reads = encoded.read_weights
        else:
            outputs = run_lstm_over(self.core, inputs, mask)
        states = self.norm(inputs + drop(outputs, config.dropout, self.training)) * mask[..., None]
        return SourceOutput(
            last_hidden_state=states,
            hidden_states=(embedded, states) if output_hidden_states else None,
            attentions=tuple(own[:, None] for own in reads or ()) if output_attentions else None,
            attention_keys=self.key(states),
            memory=memory.slots if memory and config.form == "nse_nse" else states * READ_SCALE,
            memory_mask=mask,
        )


class AttendingLstm(nn.Module):
    """The baselines' decoder: an NSE's two LSTMs and its read, with no compose layer and no write."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.lower = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.upper = nn.LSTM(2 * hidden_size, hidden_size, batch_first=True)

    def forward(
        self, inputs: Tensor, mask: Tensor, memory: Memory, keep_weights: bool = False, state: State | None = None
    ) -> Encoded:
        """Decode a whole sequence, or with `state` one step. The arguments are those of `NSE.forward`."""
        slots = Slots(*memory, [memory.slots.shape[1]])
        if state is None:
            joined, weights = read_slots(run_lstm_over(self.lower, inputs, mask), slots)
            return Encoded(run_lstm_over(self.upper, joined, mask), memory, (), (weights,))
        lower_state = step_lstm(self.lower, inputs[:, 0], state[2:])
        joined, weights = read_slots(lower_state[0][:, None], slots)
        upper_state = step_lstm(self.upper, joined[:, 0], state[:2])
        return Encoded(upper_state[0][:, None], memory, (), (weights,), (*upper_state, *lower_state))


@dataclass
class DecoderCache:
    """The decoder between two steps. A step makes a new one, so an earlier one can be taken up again."""

    keys: Tensor  # `(batch_size, num_heads, source_length, head_size)`, as are the values.
    values: Tensor
    memory: Memory
    state: State
    is_written: bool
    rows: Tensor  # Those of the whole batch that it holds, in order.

    def narrowed(self, is_kept: Tensor) -> "DecoderCache":
        if is_kept.all() or not is_kept.any():
            return self
        keys, values, slots, mask, rows, *state = (
            own[is_kept] for own in (self.keys, self.values, *self.memory, self.rows, *self.state)
        )
        return DecoderCache(keys, values, Memory(slots, mask), tuple(state), self.is_written, rows)

    def reorder_cache(self, rows: Tensor) -> None:
        """A beam goes on from one of the same source, so only what the decoder has changed needs to move."""
        rows = torch.searchsorted(self.rows, rows[self.rows].long())
        self.state = tuple(own.index_select(0, rows) for own in self.state)
        if self.is_written:
            self.memory = Memory(self.memory.slots.index_select(0, rows), self.memory.mask)


class TargetDecoder(nn.Module):
    def __init__(self, config: NSESeq2SeqConfig) -> None:
        super().__init__()
        self.config, size = config, config.hidden_size
        self.core = NSE(size, 0, size) if config.form == "nse_nse" else AttendingLstm(size)
        self.query, self.context = Dense(size, size), Dense(size, size, bias=False)
        self.widen, self.narrow = Dense(size, config.intermediate_size), Dense(config.intermediate_size, size)
        self.query_norm, self.context_norm, self.output_norm = (nn.LayerNorm(size) for _ in range(3))

    def start(self, source: SourceOutput, batch_size: int) -> DecoderCache:
        """Return the cache before the first step. A single source is shared by all `batch_size` targets."""
        shape = (batch_size, source.memory_mask.shape[-1], self.config.hidden_size)
        keys, values, slots = (
            expand_batch(f"For {batch_size} targets, the encoder's {name}", source[name], shape)
            for name in ("attention_keys", "last_hidden_state", "memory")
        )
        mask = expand_batch("The encoder's memory_mask", source.memory_mask, shape[:2])
        return DecoderCache(
            keys=self._heads(keys).contiguous(),
            values=self._heads(values).contiguous(),
            memory=Memory(slots, mask),
            state=(slots.new_zeros(batch_size, self.config.hidden_size),) * 4,
            is_written=self.config.form == "nse_nse",
            rows=torch.arange(batch_size, device=slots.device),
        )

    def forward(
        self, inputs: Tensor, mask: Tensor, cache: DecoderCache, stepwise: bool, keep_weights: bool | None
    ) -> tuple[Tensor, DecoderCache, Tensor | None, Tensor]:
        """The final states, the cache after them, the read weights and the attention weights.

        Unless `stepwise`, all positions go at once from a fresh cache, and only its memory is brought up to date.
        """
        memory, state = cache.memory, cache.state
        if stepwise:
            steps = []
            for step_inputs in inputs.split(1, dim=1):
                encoded = self.core(step_inputs, mask[:, :1], memory, state=state)
                memory = encoded.memory
                state = encoded.state
                steps.append((encoded.outputs, encoded.read_weights[0]))
            outputs, reads = (torch.cat(tensors, 1) for tensors in zip(*steps, strict=True))
        else:
            encoded = self.core(inputs, mask, memory, keep_weights=bool(keep_weights))
            outputs = encoded.outputs
            memory = encoded.memory
            reads = encoded.read_weights and encoded.read_weights[0]
        states = self.query_norm(inputs + self._drop(outputs))
        scores = self._heads(self.query(states) * cache.keys.shape[3] ** -0.5) @ cache.keys.mT
        attention = scores.masked_fill(~memory.mask[:, None, None], torch.finfo(scores.dtype).min).softmax(3)
        context = (attention @ cache.values).transpose(1, 2).flatten(2)
        states = self.context_norm(states + self._drop(self.context(context)))
        states = self.output_norm(states + self._drop(self.narrow(self.widen(states).relu())))
        return states, replace(cache, memory=memory, state=state), reads, attention

    def _heads(self, values: Tensor) -> Tensor:
        return values.unflatten(2, (self.config.num_attention_heads, -1)).transpose(1, 2)

    def _drop(self, values: Tensor) -> Tensor:
        return drop(values, self.config.dropout, self.training)
