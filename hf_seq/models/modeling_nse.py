"""Neural Semantic Encoders for sentences, pairs and documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_outputs import SequenceClassifierOutput
from transformers.utils import ModelOutput, can_return_tuple

from .backends import check_shape
from .configuration_nse import DOCUMENT_FORMS, PAIR_FORMS, NSEConfig
from .hub_model import IGNORED, mean_loss
from .lstm import run_lstm
from .nse import MAX_SLOTS, NSE, Encoded, Memory
from .runs import map_runs, pad_runs, pool_runs, split_runs
from .word_embeddings import WordEmbeddings
from .word_model import WordModel
from .words import Words

SAME_WORD = 0.999


@dataclass
class NSEOutput(ModelOutput):
    """
    Attributes:
        last_hidden_state: `(batch_size, sequence_length, hidden_size)`; each token has its word's output.
        memory, memory_mask: the final memory, `(batch_size, num_slots, hidden_size)`, with a slot for each word.
        hidden_states: each token's word vector, then its output.
        attentions: for each memory, the read weights `(batch_size, num_words, num_slots)`.
    """

    last_hidden_state: Tensor | None = None
    pooler_output: Tensor | None = None
    memory: Tensor | None = None
    memory_mask: Tensor | None = None
    extra_memories: tuple[Tensor, ...] | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


class Texts(NamedTuple):
    """A batch's words end to end, without its marks. Where there are none at all, there is one row of filler."""

    vectors: Tensor
    rows: Tensor  # Each word's row in the batch.
    parts: Tensor  # Its text within the row: 0, or 1 for the second of a pair.
    sentences: Tensor  # Its sentence, by a number that rises through the batch.
    word_of_token: Tensor  # `(batch_size, sequence_length)`; -1 for marks and padding.

    @property
    def lengths(self) -> Tensor:
        return self.rows.bincount(minlength=len(self.word_of_token))

    def spread(self, flat: Tensor) -> Tensor:
        """For each token its word's row of `flat`, or zeros."""
        return flat[self.word_of_token.clamp(min=0)] * (self.word_of_token >= 0)[..., None]


class LstmEncoder(nn.Module):
    """An LSTM in an NSE's place. Rows are padded on the right."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(hidden_size, hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, mask: Tensor, *unused: Any, **ignored: Any) -> Encoded:
        outputs = run_lstm(self.lstm, inputs)[0] * mask[..., None]
        return Encoded(outputs, Memory(outputs, mask))


def _build_encoder(config: NSEConfig, kind: str, num_extra_memories: int = 0) -> nn.Module:
    if kind == "lstm":
        return LstmEncoder(config.hidden_size)
    return NSE(config.hidden_size, num_extra_memories, config.compose_size)


def _encode_runs(encoder: nn.Module, flat: Tensor, lengths: Tensor) -> Tensor:
    return map_runs(lambda inputs, mask: encoder(inputs, mask).outputs, flat, lengths) if len(lengths) else flat


def _check_lengths(lengths: Tensor) -> Tensor:
    if (longest := int(lengths.max())) > MAX_SLOTS:
        raise ValueError(
            f"A text has {longest:,} words, and one NSE reads {MAX_SLOTS:,}. The document forms read more."
        )
    return lengths


class NSEPreTrainedModel(WordModel):
    config: NSEConfig
    base_model_prefix = "nse"
    init_gain = 3**0.5  # At the authors' width of 300, that is their range of 0.1.
    auto_classes: ClassVar = {
        "AutoModel": "NSEModel",
        "AutoModelForSequenceClassification": "NSEForSequenceClassification",
    }

    def _drop(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.config.dropout, self.training)


class NSEModel(NSEPreTrainedModel):
    """Word vectors and one NSE. In a document form, it reads each sentence apart."""

    def __init__(self, config: NSEConfig) -> None:
        super().__init__(config)
        self.embeddings = WordEmbeddings(config)
        self.encoder = _build_encoder(config, config.word_encoder, config.num_extra_memories)
        self.post_init()

    def read(self, input_ids: Tensor, attention_mask: Tensor | None) -> Texts:
        config = self.config
        if input_ids.dim() != 2 or input_ids.is_floating_point():
            raise ValueError(
                "input_ids must be integers of shape (batch_size, sequence_length), "
                f"got {input_ids.dtype} of shape {tuple(input_ids.shape)}."
            )
        input_ids = input_ids.long()
        mask = input_ids != config.pad_token_id if attention_mask is None else attention_mask.bool()
        check_shape("attention_mask", mask, input_ids.shape)
        rows, columns = mask.nonzero(as_tuple=True)
        tokens = input_ids[rows, columns]
        ends, stops = (
            tokens == (-1 if own is None else own) for own in (config.eos_token_id, config.sentence_token_id)
        )
        opens_row = rows != functional.pad(rows, (1, -1), value=-1) if len(rows) else ends
        ended = ends.cumsum(0) - ends.long()
        parts = ended - ended[opens_row][opens_row.cumsum(0) - 1]
        sentences = (ends | stops | opens_row).cumsum(0)

        kept = ~(ends | stops)
        line = functional.pad(tokens[kept], (0, 1))[None]
        words: Words = self.embeddings.read(line, torch.arange(line.shape[1], device=line.device)[None] < kept.sum())
        firsts = words.first_token[words.mask]
        word_of_token = torch.full_like(input_ids, -1)
        opens_word = torch.zeros_like(tokens[kept]).index_fill(0, firsts, 1)
        word_of_token[rows[kept], columns[kept]] = opens_word.cumsum(0) - 1
        rows, parts, sentences = (own[kept][firsts] for own in (rows, parts, sentences))
        return Texts(self.embeddings(words, rows)[0], rows, parts, sentences, word_of_token)

    def drop_words(self, texts: Texts) -> Tensor:
        """One dropout mask for each text, which scores as well as one for each word and costs far less."""
        if not self.training or not len(texts.rows):
            return texts.vectors
        return (
            texts.vectors
            * self._drop(texts.vectors.new_ones(len(texts.word_of_token), texts.vectors.shape[1]))[texts.rows]
        )

    def sentence_lengths(self, texts: Texts) -> Tensor:
        return split_runs(texts.sentences.unique_consecutive(return_counts=True)[1], self.config.max_sentence_words)[0]

    def read_sentences(self, texts: Texts) -> tuple[Tensor, Tensor, Tensor]:
        """Each word's output, the length of each sentence or part of one, and the row that it is in."""
        lengths = self.sentence_lengths(texts)
        return _encode_runs(self.encoder, self.drop_words(texts), lengths), lengths, texts.rows[lengths.cumsum(0) - 1]

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
        extra_memories: Sequence[Tensor] = (),
        extra_memory_masks: Sequence[Tensor] | None = None,
        output_attentions: bool = False,
        output_hidden_states: bool = False,
    ) -> NSEOutput:
        """
        Args:
            memory: another encoder's final memory, to carry on with in place of the word vectors.
            extra_memories: `config.num_extra_memories` further ones to read and write, each of any length.
        """
        texts, pooling = self.read(input_ids, attention_mask), self.config.pooling
        if self.config.form in DOCUMENT_FORMS and memory is None and not (extra_memories or output_attentions):
            flat, details = self.read_sentences(texts)[0], {}
        else:
            lengths = _check_lengths(texts.lengths)
            inputs, mask = pad_runs(self.drop_words(texts), lengths, lengths.cumsum(0) - lengths, rounded=False)
            masks: list[Any] = [memory_mask, *(extra_memory_masks or (None for _ in extra_memories))]
            shared, *extra = (
                None if slots is None else Memory(slots, torch.ones_like(slots[..., 0]) if own is None else own)
                for slots, own in zip([memory, *extra_memories], masks, strict=True)
            )
            encoded = self.encoder(inputs, mask, shared, extra, keep_weights=output_attentions)
            flat = encoded.outputs[mask] if len(texts.rows) else texts.vectors
            details = {
                "memory": encoded.memory.slots,
                "memory_mask": encoded.memory.mask,
                "extra_memories": tuple(own.slots for own in encoded.extra_memories) or None,
                "attentions": encoded.read_weights,
            }
        states = texts.spread(flat)
        details["hidden_states"] = (texts.spread(texts.vectors), states) if output_hidden_states else None
        return NSEOutput(last_hidden_state=states, pooler_output=pool_runs(flat, texts.lengths, pooling), **details)


class NSEForSequenceClassification(NSEPreTrainedModel):
    """Single labels, several labels or regression, by `config.problem_type`."""

    accepts_loss_kwargs = True

    def __init__(self, config: NSEConfig) -> None:
        super().__init__(config)
        # Here, not in the config, since `from_pretrained` replaces `id2label` after the config is made.
        config.label2id = {name: index for index, name in enumerate(config.label_names)}
        size, form = config.hidden_size, config.form
        self.nse = NSEModel(config)
        if form in PAIR_FORMS:
            self.second = _build_encoder(config, config.word_encoder, int(form != "pair"))
            self.matches = nn.Linear(2, size, bias=False) if config.mark_matches else None
        if form == "mma_attention":
            self.key, self.query = nn.Linear(size, size, bias=False), nn.Linear(size, size)
            self.score = nn.Linear(size, 1, bias=False)
        if form in DOCUMENT_FORMS:
            self.document = _build_encoder(config, form.removeprefix("nse_"))
        features = size * (4 if form in PAIR_FORMS else 1)
        self.hidden = nn.Linear(features, config.classifier_size) if config.classifier_size else None
        self.classifier = nn.Linear(config.classifier_size or features, config.num_labels)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        output_hidden_states: bool = False,
    ) -> SequenceClassifierOutput:
        texts = self.nse.read(input_ids, attention_mask)
        if self.config.form in PAIR_FORMS:
            features, outputs = self._read_pairs(texts, input_ids)
        elif self.config.form in DOCUMENT_FORMS:
            outputs, lengths, rows = self.nse.read_sentences(texts)
            features = self._read_documents(outputs, lengths, rows.bincount(minlength=len(input_ids)))
        else:
            outputs = _encode_runs(self.nse.encoder, self.nse.drop_words(texts), _check_lengths(texts.lengths))
            features = pool_runs(outputs, texts.lengths, self.config.pooling)
        if self.hidden is not None:
            features = self.hidden(self._drop(features)).relu()
        # Without words, the biases alone would give a confident label.
        logits = self.classifier(self._drop(features)).masked_fill((texts.lengths == 0)[:, None], 0)
        if self.config.problem_type == "regression":
            logits = logits.float() * self.config.value_deviation + self.config.value_mean
        loss = None
        if labels is not None:
            loss = mean_loss(self._total_loss(logits.float(), labels), labels != IGNORED, num_items_in_batch)
        states = (texts.spread(texts.vectors), texts.spread(outputs)) if output_hidden_states else None
        return SequenceClassifierOutput(loss=loss, logits=logits, hidden_states=states)

    def _read_documents(self, outputs: Tensor, lengths: Tensor, counts: Tensor) -> Tensor:
        """From the words' `outputs`, the sentences' `lengths`, and the documents' `counts` of sentences."""
        config, batch_size = self.config, len(counts)
        sentences = self._drop(pool_runs(outputs, lengths, config.pooling)) if len(lengths) else outputs
        limit = config.max_document_sentences if config.form == "nse_nse" else len(sentences)
        sections, owners = split_runs(counts, limit)
        outputs = _encode_runs(self.document, sentences, sections)
        if config.pooling != "last" or not len(sections):
            return pool_runs(outputs, counts, config.pooling)
        # The last output of the last section alone would drop the others.
        return pool_runs(pool_runs(outputs, sections, "last"), owners.bincount(minlength=batch_size), "mean")

    def _read_pairs(self, texts: Texts, input_ids: Tensor) -> tuple[Tensor, Tensor]:
        """The features of each pair, and the words' outputs."""
        if (input_ids.eq(self.config.eos_token_id or -1).sum(1) < 2).any():
            raise ValueError("This model reads pairs: call the tokenizer with two texts, the second not empty.")
        lengths = _check_lengths((2 * texts.rows + texts.parts.clamp(max=1)).bincount(minlength=2 * len(input_ids)))
        starts = lengths.cumsum(0) - lengths

        def sides(flat: Tensor) -> list[tuple[Tensor, Tensor]]:
            return [pad_runs(flat, lengths[part::2], starts[part::2]) for part in (0, 1)]

        (first, first_mask), (second, second_mask) = sides(self.nse.drop_words(texts))
        if self.matches is not None:
            (own, _), (other, _) = sides(functional.normalize(texts.vectors.detach(), dim=-1))
            cosines = (own @ other.mT) * (first_mask[:, :, None] & second_mask[:, None])
            nearest = [cosines.amax(axis).clamp(min=0) for axis in (2, 1)]
            marks = [self.matches(torch.stack([own, own > SAME_WORD], -1)) for own in nearest]
            first, second = first + marks[0], second + marks[1]
        premise = self.nse.encoder(first, first_mask)
        hypothesis = self.second(second, second_mask, None, [premise.memory] * (self.config.form != "pair"))
        padded = torch.cat([premise.outputs, hypothesis.outputs], 1)
        outputs = padded[torch.cat([first_mask, second_mask], 1)] if len(texts.rows) else padded[0, :1]
        p, h = pool_runs(outputs, lengths, self.config.pooling).unflatten(0, (-1, 2)).unbind(1)
        if self.config.form == "mma_attention":
            scores = self.score((self.key(premise.outputs) + self.query(h)[:, None]).relu()).mT
            p = (
                scores.masked_fill(~first_mask[:, None], torch.finfo(scores.dtype).min).softmax(-1)
                @ premise.outputs.to(scores.dtype)
            )[:, 0]
        return torch.cat([p, h, p - h, p * h], -1), outputs

    def _total_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        config = self.config
        if config.problem_type is None:
            kind = "multi" if labels.is_floating_point() or labels.dim() > 1 else "single"
            config.problem_type = "regression" if config.num_labels == 1 else f"{kind}_label_classification"
        if config.problem_type == "regression":
            return functional.mse_loss(logits, labels.view_as(logits).float(), reduction="sum")
        if config.problem_type == "multi_label_classification":
            return functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="sum")
        labels = labels.flatten().long()
        if not config.rating_smoothing:
            return functional.cross_entropy(logits, labels, reduction="sum")
        steps = (torch.arange(config.num_labels, device=labels.device) - labels[:, None]).abs()
        targets = (config.rating_smoothing ** steps.square()) * (labels != IGNORED)[:, None]
        return functional.cross_entropy(logits, functional.normalize(targets, 1), reduction="sum")
