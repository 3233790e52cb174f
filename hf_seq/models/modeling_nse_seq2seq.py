"""The LSTM-LSTM, NSE-LSTM and NSE-NSE translators, as encoder-decoder models."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import GenerationMixin, LogitsProcessorList, StoppingCriteriaList, initialization
from transformers.modeling_outputs import Seq2SeqLMOutput, Seq2SeqModelOutput
from transformers.utils import can_return_tuple

from .backends import are_unmodified, check_shape
from .configuration_nse_seq2seq import NSESeq2SeqConfig
from .hub_model import IGNORED, HubModel, mean_loss
from .linear import Dense
from .softmax_loss import softmax_loss
from .translator_layers import DecoderCache, SourceEncoder, SourceOutput, TargetDecoder, embed
from .translator_search import EndAtLimit, OpenSources

GENERATION = {"num_beams": 5, "length_penalty": 1.0, "early_stopping": True, "max_length": 1024}
LENGTH_SETTINGS = ("max_length", "max_new_tokens", "min_length", "min_new_tokens", "generation_config")
SPARE_TOKENS = 10
PLAIN_SETTINGS = {"input_ids", "attention_mask", "num_beams", "length_penalty"}


@dataclass
class TranslatorOutput(Seq2SeqModelOutput):
    """
    Attributes:
        memory: `(batch_size, source_length, hidden_size)`, as the decoder leaves it.
        encoder_attentions, decoder_attentions: the memory reads, as one layer of one head. An LSTM encoder has none.
    """

    memory: Tensor | None = None


class NSESeq2SeqPreTrainedModel(HubModel):
    config: NSESeq2SeqConfig
    base_model_prefix = "model"
    auto_classes: ClassVar = {"AutoModel": "NSESeq2SeqModel", "AutoModelForSeq2SeqLM": "NSEForConditionalGeneration"}

    def get_input_embeddings(self) -> Any:
        return self.base_model.encoder.embed_tokens

    def set_input_embeddings(self, value: Any) -> None:
        self.base_model.encoder.embed_tokens = value

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        for parameter in module.parameters(recurse=False):
            if parameter.dim() == 2:
                initialization.normal_(parameter, std=parameter.shape[1] ** -0.5)
            elif isinstance(module, nn.LayerNorm) and parameter is module.weight:
                initialization.ones_(parameter)
            else:
                initialization.zeros_(parameter)

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        """The start token stands at the first label, so padding may lie on either side."""
        previous = functional.pad(labels, (1, -1), value=IGNORED)
        is_first = (labels != IGNORED).cumsum(1) == (labels != IGNORED).long()
        previous = previous.masked_fill(previous == IGNORED, self.config.pad_token_id)
        return previous.masked_fill(is_first, self.config.decoder_start_token_id)


class NSESeq2SeqModel(NSESeq2SeqPreTrainedModel):
    def __init__(self, config: NSESeq2SeqConfig) -> None:
        super().__init__(config)
        self.encoder, self.decoder = SourceEncoder(config), TargetDecoder(config)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: SourceOutput | None = None,
        cache: DecoderCache | None = None,
        use_cache: bool | None = False,
        output_attentions: bool | None = False,
        output_hidden_states: bool | None = False,
    ) -> TranslatorOutput:
        """Without `decoder_input_ids`, the decoder takes its first step."""
        source = encoder_outputs or self.encoder(input_ids, attention_mask, output_attentions, output_hidden_states)
        if decoder_input_ids is None:
            decoder_input_ids = torch.full_like(source.memory_mask[:, :1], 0, dtype=torch.long)
            decoder_input_ids = decoder_input_ids + self.config.decoder_start_token_id
        stepwise = bool(use_cache) or cache is not None
        if stepwise and decoder_attention_mask is not None and not decoder_attention_mask.all():
            raise ValueError("Decoding with a cache takes no padding in decoder_input_ids. Pass use_cache=False.")
        mask = torch.ones_like(decoder_input_ids) if decoder_attention_mask is None else decoder_attention_mask
        check_shape("decoder_attention_mask", mask, decoder_input_ids.shape)
        cache = cache or self.decoder.start(source, len(decoder_input_ids))
        check_shape("decoder_input_ids", decoder_input_ids, (len(cache.rows), decoder_input_ids.shape[-1]))
        inputs = embed(self.encoder.embed_tokens, decoder_input_ids, self.config)
        states, cache, reads, attention = self.decoder(inputs, mask.bool(), cache, stepwise, output_attentions)
        return TranslatorOutput(
            last_hidden_state=states,
            cache=cache if use_cache else None,
            decoder_hidden_states=(inputs, states) if output_hidden_states else None,
            decoder_attentions=(reads[:, None],) if output_attentions else None,
            cross_attentions=(attention,) if output_attentions else None,
            encoder_last_hidden_state=source.last_hidden_state,
            encoder_hidden_states=source.hidden_states,
            encoder_attentions=source.attentions,
            memory=cache.memory.slots,
        )


class NSEForConditionalGeneration(NSESeq2SeqPreTrainedModel, GenerationMixin):
    accepts_loss_kwargs = True
    _tied_weights_keys: ClassVar = {"lm_head.weight": "model.encoder.embed_tokens.weight"}

    def __init__(self, config: NSESeq2SeqConfig) -> None:
        super().__init__(config)
        self.model = NSESeq2SeqModel(config)
        self.lm_head = Dense(config.hidden_size, config.vocab_size, bias=False)
        self.generation_config.update(**GENERATION, _from_model_config=False)
        self.post_init()

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False

    def length_limits(self, source_lengths: Tensor) -> Tensor:
        """The most tokens that `generate` writes for each source, the last included, unless it is given a length."""
        return (source_lengths * self.config.max_length_ratio).long() + SPARE_TOKENS

    def generate(self, inputs: Tensor | None = None, *arguments: Any, **options: Any) -> Any:
        """The stock method. Given no lengths, it takes them from the sources."""
        source, saved = options.get("input_ids", inputs), self.generation_config
        # Other settings might look at the scores of a settled source, or settle it otherwise.
        is_plain = options.keys() <= PLAIN_SETTINGS and saved.early_stopping is True
        is_plain &= saved.to_diff_dict().keys() <= {
            *GENERATION,
            *self.config.to_dict(),
            "_from_model_config",
            "use_cache",
        }
        is_given = arguments or any(options.get(name) is not None for name in (*LENGTH_SETTINGS, "decoder_input_ids"))
        if source is not None and not (is_given or saved.max_new_tokens or saved.min_new_tokens or saved.min_length):
            mask = options.get("attention_mask")
            limits = self.length_limits((source != self.config.pad_token_id if mask is None else mask).sum(1))
            ending = EndAtLimit(limits, self.config.eos_token_id)
            options["logits_processor"] = LogitsProcessorList([*(options.get("logits_processor") or []), ending])
            # Beam search copies buffers of this length at every step.
            longest, is_own = int(limits.max()) + 1, saved.max_length not in (None, GENERATION["max_length"])
            options["max_length"] = min(longest, saved.max_length) if is_own else longest
            if is_plain and len(source) > 1:
                watcher = OpenSources(source, options.get("num_beams") or saved.num_beams or 1, ending.eos_token_id)
                options |= {"open_sources": watcher, "stopping_criteria": StoppingCriteriaList([watcher])}
        return super().generate(inputs, *arguments, **options)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: SourceOutput | None = None,
        cache: DecoderCache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = False,
        output_attentions: bool | None = False,
        output_hidden_states: bool | None = False,
        output_logits: bool = True,
        num_items_in_batch: Tensor | int | None = None,
        open_sources: OpenSources | None = None,
        tokenizer: Any = None,  # Unused, but `generate` hands it on when given `stop_strings`.
    ) -> Seq2SeqLMOutput:
        """With `labels` and without `output_logits`, only the loss is computed, in less time and memory."""
        if labels is not None and decoder_input_ids is None:
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        if labels is not None and decoder_attention_mask is None:
            # Labels that are padded on the left.
            decoder_attention_mask = (labels != IGNORED).cummax(1).values
        if open_sources is not None and cache is not None and decoder_input_ids is not None:
            cache = cache.narrowed(open_sources.holds(cache.rows))
            step = self(None, None, decoder_input_ids[cache.rows], None, encoder_outputs, cache, use_cache=True)
            logits = step.logits.new_zeros(len(decoder_input_ids), *step.logits.shape[1:])
            return Seq2SeqLMOutput(logits=logits.index_copy_(0, cache.rows, step.logits), cache=step.cache)
        outputs = self.model(
            input_ids,
            attention_mask,
            decoder_input_ids,
            decoder_attention_mask,
            encoder_outputs,
            cache,
            use_cache,
            output_attentions,
            output_hidden_states,
            return_dict=True,
        )
        states, loss = outputs.last_hidden_state, None
        is_loss_fused = labels is not None and not output_logits and are_unmodified([self.lm_head])
        logits = None if is_loss_fused else self.lm_head(states)
        if labels is not None:
            check_shape("labels", labels, states.shape[:2])
            labels = labels.long()
            is_label, smoothing = labels != IGNORED, self.config.label_smoothing * self.training
            if logits is None:
                total = softmax_loss(states[is_label], self.lm_head.weight, labels[is_label], smoothing)
            else:
                flat = logits.flatten(0, 1).float()
                total = functional.cross_entropy(flat, labels.flatten(), reduction="sum", label_smoothing=smoothing)
            loss = mean_loss(total, is_label, num_items_in_batch)
        others = {name: value for name, value in outputs.items() if name not in ("last_hidden_state", "memory")}
        return Seq2SeqLMOutput(loss=loss, logits=logits, **others)
