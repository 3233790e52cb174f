import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import ModelOutput, can_return_tuple

from .backends import check_shape, has_hooks
from .bio import BioRules, bio_rules, repair_tags
from .configuration_rnn_tagger import RnnTaggerConfig
from .crf import LOWEST_LOGIT, crf_loss, max_marginals
from .head_monitor import BackwardMonitor, IntentSupervision
from .hub_model import IGNORED, mean_loss
from .linear import Dense
from .tagger_layers import TaggerLayer, jordan_scores
from .word_embeddings import WordEmbeddings, context_windows
from .word_model import WordModel
from .words import Words, gather_first_tokens, spread_over_tokens, word_of_each_token

EMPTY_POOLED_STATE = -1.0  # For a row without words: the lower bound of every cell's output.


@dataclass
class RnnTaggerOutput(ModelOutput):
    """
    Attributes:
        logits: `(batch_size, sequence_length, num_labels)`. In evaluation mode they are decoded, so their argmax is
            the best valid BIO sequence. In training mode they are the raw scores, which carry gradients.
        intent_logits: `(batch_size, num_intents)`, if the model has intents. A stale head has them in training only.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    intent_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


class Transitions(nn.Module):
    """The CRF's learned scores for the first tag and for each pair of neighbours, from row to column."""

    def __init__(self, num_labels: int) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.empty(num_labels))
        self.pairs = nn.Parameter(torch.empty(num_labels, num_labels))

    def forward(self, start: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Add the learned scores to those of the BIO rules."""
        check_shape("The start scores of config.id2label", start, self.start.shape)
        return start + self.start, pairs + self.pairs


class RnnTaggerPreTrainedModel(WordModel):
    config: RnnTaggerConfig
    base_model_prefix = "tagger"
    auto_classes: ClassVar = {
        "AutoModel": "RnnTaggerModel",
        "AutoModelForTokenClassification": "RnnTaggerForTokenClassification",
    }

    def _token_mask(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        if attention_mask is not None:
            check_shape("attention_mask", attention_mask, input_ids.shape)
        mask = input_ids != self.config.pad_token_id if attention_mask is None else attention_mask.bool()
        return mask if self.config.eos_token_id is None else mask & (input_ids != self.config.eos_token_id)

    def _dropout(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        # One mask for all the words of a row scores as well, and drawing one for each word takes a tenth of a step.
        shape = (len(values), *[1] * (values.dim() - 2), values.shape[-1])
        return values * functional.dropout(values.new_ones(shape), self.config.dropout)


class RnnTaggerModel(RnnTaggerPreTrainedModel):
    """Word vectors, a context window, and layers of one kind of cell."""

    def __init__(self, config: RnnTaggerConfig) -> None:
        super().__init__(config)
        self.embeddings = WordEmbeddings(config)
        sizes = [config.embedding_size * config.context_window]
        sizes += [config.hidden_size * config.num_directions] * (config.num_hidden_layers - 1)
        self.layers = nn.ModuleList(TaggerLayer(config, size) for size in sizes)
        self.post_init()

    def encode(self, words: Words) -> tuple[list[Tensor], Tensor]:
        """The word vectors followed by each layer's states, and the last layer's maximum over the words."""
        states = [self.embeddings(words)]
        inputs = context_windows(self._dropout(states[0]), self.config.context_window)
        for index, layer in enumerate(self.layers):
            states.append(layer(self._dropout(states[-1]) if index else inputs, words.lengths))
        pooled = torch.where(words.mask[..., None], states[-1], -math.inf).amax(1)
        return states, torch.where(words.mask[:, :1], pooled, EMPTY_POOLED_STATE)

    @can_return_tuple
    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, output_hidden_states: bool = False
    ) -> BaseModelOutputWithPooling:
        """Each token gets the state of its word, `(batch_size, sequence_length, num_directions * hidden_size)`."""
        token_mask = self._token_mask(input_ids, attention_mask)
        words = self.embeddings.read(input_ids, token_mask)
        states, pooled = self.encode(words)
        word_index, _ = word_of_each_token(words, token_mask)
        spread = tuple(spread_over_tokens(layer, word_index, token_mask) for layer in states)
        return BaseModelOutputWithPooling(
            last_hidden_state=spread[-1],
            pooler_output=pooled,
            hidden_states=spread if output_hidden_states else None,
        )


class RnnTaggerForTokenClassification(RnnTaggerPreTrainedModel):
    """A tag for each word, from a softmax or a CRF, and the intent of the utterance."""

    accepts_loss_kwargs = True

    def __init__(self, config: RnnTaggerConfig) -> None:
        super().__init__(config)
        # Here, not in the config, since `from_pretrained` replaces `id2label` after the config is made.
        config.label2id = {tag: index for index, tag in enumerate(config.tags)}
        width = config.hidden_size * config.num_directions
        self.tagger = RnnTaggerModel(config)
        # A Jordan network's output layers are part of its recurrence.
        self.classifier = None if config.cell == "jordan" else Dense(width, config.num_labels)
        self.intent_classifier = nn.Linear(width, config.intent_head_size) if config.intent_head_size else None
        self.intent_signal = nn.Linear(width, config.num_labels, bias=False) if config.has_intent_signal else None
        self.transitions = Transitions(config.num_labels) if config.crf else None
        self.intent_supervision = IntentSupervision()
        self.post_init()

    def score_words(self, words: Words) -> tuple[Tensor, Tensor | None, list[Tensor]]:
        """Tag scores `(batch_size, num_words, num_labels)`, intent logits and the encoder's states."""
        return self._run_heads(*self.tagger.encode(words))

    def _run_heads(self, states: list[Tensor], pooled: Tensor) -> tuple[Tensor, Tensor | None, list[Tensor]]:
        hidden, pooled = self._dropout(states[-1]), self._dropout(pooled)
        if self.classifier is None:
            scores = jordan_scores(self.tagger.layers[0].directions, hidden)
        else:
            scores = self.classifier(hidden)
        if self.intent_signal is not None:
            scores = scores + self.intent_signal(pooled)[:, None]
        if self.intent_classifier is None or not (self.config.intents or self.training):
            return scores, None, states
        return scores, self.intent_classifier(pooled), states

    def _score_batch(
        self, input_ids: Tensor, token_mask: Tensor, words: Words
    ) -> tuple[Tensor, Tensor | None, list[Tensor]]:
        """Return what `score_words` does, through the base model's `forward` if it has hooks."""
        if not has_hooks(self.tagger):
            return self.score_words(words)
        output = self.tagger(input_ids, token_mask, output_hidden_states=True, return_dict=True)
        token_states = (*output.hidden_states[:-1], output.last_hidden_state)
        return self._run_heads([gather_first_tokens(states, words) for states in token_states], output.pooler_output)

    def decode_words(self, input_ids: Tensor) -> tuple[Words, Tensor, Tensor | None]:
        """For rows without end marks: the words, their decoded logits, and the intent logits."""
        token_mask = input_ids != self.config.pad_token_id
        words = self.tagger.embeddings.read(input_ids, token_mask)
        if has_hooks(self):
            output = self(input_ids, token_mask, return_dict=True)
            logits = gather_first_tokens(output.logits, words).float()
            # The best tag's logit must be 0, also after a hook has changed it.
            return words, logits - logits.amax(2, keepdim=True), output.intent_logits
        scores, intent_logits, _ = self._score_batch(input_ids, token_mask, words)
        rules = bio_rules(self.config.tags, scores.device)
        return words, max_marginals(scores, words.lengths, *self._chain(rules), rules.opening), intent_logits

    def _chain(self, rules: BioRules) -> tuple[Tensor, Tensor]:
        if self.transitions is None:
            return rules.start, rules.transitions
        return self.transitions(rules.start, rules.transitions)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        intent_ids: Tensor | None = None,
        output_hidden_states: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> RnnTaggerOutput:
        """
        Args:
            labels: `(batch_size, sequence_length)`. A word's tag is that of its first token; -100 leaves it unlabelled.
            intent_ids: `(batch_size,)`, indices into `config.intents`, or -100.
            num_items_in_batch: labelled tokens in all the batches of one update, as `Trainer` counts them.
        """
        token_mask = self._token_mask(input_ids, attention_mask)
        words = self.tagger.embeddings.read(input_ids, token_mask)
        scores, intent_logits, states = self._score_batch(input_ids, token_mask, words)
        rules = bio_rules(self.config.tags, scores.device)
        chain = self._chain(rules)
        monitor = None
        if self.training:
            trains_encoder = states[-1].requires_grad
            monitor = BackwardMonitor(
                self.config, self.intent_supervision, self.transitions, intent_ids, trains_encoder
            )
            scores, intent_logits = monitor.watch_heads(scores, intent_logits)

        loss = None
        if labels is not None:
            check_shape("labels", labels, input_ids.shape)
            losses = self._tag_losses(scores, labels, words, rules, chain)
            if monitor is not None:
                monitor.watch_tag_losses(losses)
            counts = ((labels != IGNORED) & token_mask).sum(1)
            if intent_ids is not None and intent_logits is not None:
                # Weighting by length puts both losses over one denominator, which keeps accumulation exact.
                intent_losses = functional.cross_entropy(intent_logits.float(), intent_ids.long(), reduction="none")
                losses = losses + self.config.intent_loss_weight * counts * intent_losses
            loss = mean_loss(losses.sum(), counts, num_items_in_batch)

        word_index, opens_word = word_of_each_token(words, token_mask)
        if self.training:
            logits = spread_over_tokens(scores, word_index, token_mask)
        else:
            decoded = max_marginals(scores, words.lengths, *chain, rules.opening).to(scores.dtype)
            logits = spread_over_tokens(decoded, word_index, token_mask)
            # The later letters of a spelled word carry on the slot that its first letter opens.
            is_opener = rules.continuing != torch.arange(len(rules.continuing), device=logits.device)
            carried = logits.maximum(logits.index_select(2, rules.opening)).masked_fill(is_opener, LOWEST_LOGIT)
            logits = torch.where(opens_word[..., None], logits, carried)
        return RnnTaggerOutput(
            loss=loss,
            logits=logits,
            intent_logits=intent_logits,
            hidden_states=tuple(spread_over_tokens(layer, word_index, token_mask) for layer in states)
            if output_hidden_states
            else None,
        )

    def _tag_losses(
        self, scores: Tensor, labels: Tensor, words: Words, rules: BioRules, chain: tuple[Tensor, Tensor]
    ) -> Tensor:
        tags = functional.pad(labels.long(), (0, 1)).gather(1, words.first_token).masked_fill(~words.mask, IGNORED)
        tags = repair_tags(tags, rules)
        if self.transitions is None:
            return functional.cross_entropy(scores.float().transpose(1, 2), tags, reduction="none").sum(1)
        return crf_loss(scores, tags, words.mask, *chain)
