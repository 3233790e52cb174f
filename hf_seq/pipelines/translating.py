import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch

from hf_seq.data.moses import remove_markup
from hf_seq.data.sentences import split_sentences
from hf_seq.data.token_rows import plain_backend, token_rows
from hf_seq.data.verbatim import (
    Alignment,
    Segment,
    build_segment,
    has_words,
    mask_spans,
    replace_markers_by_digits,
    restore_spans,
    unmask_spans,
)
from hf_seq.data.verbatim_spans import DECORATION_MARKER
from hf_seq.errors import InputError

from .text import TextPipeline

logger = logging.getLogger(__name__)

# In tokenised text, these follow a full stop after a space, but belong to its sentence.
CLOSING_PUNCTUATION = " \"'“”«»)].?!"
MAX_BEAMS = 100
MAX_LENGTH_PENALTY = 5  # Beam search divides by length ** length_penalty, which must stay finite in float32.


@dataclass
class TranslatingOptions:
    num_beams: int | None = field(default=None, metadata={"help": "Beams to search with. 1 is greedy."})
    length_penalty: float | None = field(
        default=None,
        metadata={"help": f"From -{MAX_LENGTH_PENALTY} to {MAX_LENGTH_PENALTY}. Higher favours longer translations."},
    )

    def __post_init__(self) -> None:
        num_beams = self.num_beams
        if num_beams is not None and not (isinstance(num_beams, Integral) and 1 <= num_beams <= MAX_BEAMS):
            raise InputError(f"num_beams must be an integer from 1 to {MAX_BEAMS}, got {num_beams!r}.")
        penalty = self.length_penalty
        limit = MAX_LENGTH_PENALTY
        if penalty is not None and not (isinstance(penalty, Real) and abs(penalty) <= limit):  # Also rejects NaN.
            raise InputError(f"length_penalty must be a number from -{limit} to {limit}, got {penalty!r}.")


@dataclass(frozen=True)
class TextPart:
    """A part of a text, and the `separator` that precedes it in the output. Without `input_ids`, it is copied."""

    segment: Segment
    input_ids: list[int] | None
    separator: str


class TranslatingPipeline(TextPipeline):
    """Text to `{"translation_text"}`. Text that is longer than the model knows goes in parts.

    Text without words, URLs, e-mail addresses, emoji and codes are copied unchanged.
    """

    options_class = TranslatingOptions
    max_batch_rows = 64
    max_batch_cells = 2048
    max_padding_cells = 256
    reports_loops = True

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        sanitized = super()._sanitize_parameters(**parameters)
        TranslatingOptions(**parameters)  # Validates the values.
        return sanitized

    def parts_of(self, texts: Sequence[str]) -> list[list[list[int]]]:
        """Return the token ids of the parts that the network translates. A text without words has none."""
        return [[part.input_ids for part in parts if part.input_ids] for parts in self._split_texts(texts)]

    def _split_texts(self, texts: Sequence[str]) -> list[list[TextPart]]:
        self.check_texts(texts)
        normalizer = self.tokenizer.backend_tokenizer.normalizer
        decodes_escapes = normalizer is not None and normalizer.normalize_str("&apos;") == "'"
        return [list(self._split_text(text, decodes_escapes)) for text in texts]

    def _split_text(self, text: str, decodes_escapes: bool) -> Iterator[TextPart]:
        masked_text, span_list = mask_spans(text, decodes_escapes)
        spans = iter(span_list)
        if decodes_escapes:
            masked_text = remove_markup(masked_text)  # Otherwise the digits of "&#124;" would count as a number.
        offset = 0
        for piece, input_ids in self._split_masked_text(masked_text):
            stripped = piece.strip()
            start = masked_text.index(stripped, offset)
            is_copied = not has_words(piece)
            is_attached = start == offset and (is_copied or masked_text[start - 1 : start] == DECORATION_MARKER)
            separator = "" if is_attached else " "
            offset = start + len(stripped)
            if is_copied:
                yield TextPart(Segment(unmask_spans(stripped, spans)), None, separator)
            else:
                segment = build_segment(stripped, spans)
                yield TextPart(segment, self._tokenize(segment.source) if segment.anchors else input_ids, separator)

    def _split_masked_text(self, masked_text: str) -> Iterator[tuple[str, list[int]]]:
        """Yield the text and the token ids of each part. A sentence without words is a part of its own."""
        config = self.model.config
        sentences = split_sentences(masked_text)
        is_translatable = [has_words(sentence) for sentence in sentences]
        if not any(is_translatable):
            yield masked_text, []
            return
        has_wordless_sentence = any(
            not has_word and sentence.strip(CLOSING_PUNCTUATION)
            for sentence, has_word in zip(sentences, is_translatable, strict=True)
        )
        if 1 < len(sentences) <= config.most_sentences and not has_wordless_sentence:
            input_ids = self._tokenize(replace_markers_by_digits(masked_text))
            if len(input_ids) <= config.longest_source:
                yield masked_text, input_ids
                return
        for sentence, has_word in zip(sentences, is_translatable, strict=True):
            yield from self._cut_sentence(sentence) if has_word else [(sentence, [])]

    def _tokenize(self, text: str) -> list[int]:
        return token_rows(self.tokenizer, [text])[0]

    def _cut_sentence(self, masked_sentence: str) -> list[tuple[str, list[int]]]:
        """Return the text and the token ids of each part of a sentence."""
        encoding = plain_backend(self.tokenizer).encode(replace_markers_by_digits(masked_sentence))
        rows = self._cut(encoding.ids)
        token_offsets = encoding.offsets
        cuts = [token_offsets[index][0] for index in accumulate(len(row) - 1 for row in rows[:-1])]
        boundaries = pairwise([0, *cuts, len(masked_sentence)])
        return [(masked_sentence[start:end], row) for (start, end), row in zip(boundaries, rows, strict=True)]

    def _cut(self, row: list[int]) -> list[list[int]]:
        """Near-equal parts of an overlong sentence, parted after a comma if one is near, or else between words."""
        room, parts, start = self.model.config.longest_source - 1, [], 0
        pieces = self.tokenizer.convert_ids_to_tokens(row) if len(row) > room + 1 else []
        while (left := len(row) - 1 - start) > room:
            even = start + -(-left // -(-left // room))
            cut = max(
                range(start + (even - start + 1) // 2, start + room + 1),
                key=lambda at: (pieces[at][0] == "▁", pieces[at - 1][-1] in ",;:，、", -abs(at - even)),
            )
            parts.append([*row[start:cut], row[-1]])
            start = cut
        return [*parts, row[start:]]

    def _answer(self, inputs: Sequence[Any], rows: int, options: dict[str, Any]) -> list[Any]:
        parts_by_text = self._split_texts(inputs)
        sources = [part.input_ids for parts in parts_by_text for part in parts if part.input_ids]
        translations = iter(self._translate_sources(sources, rows, options))
        answers = []
        loops = 0
        for parts in parts_by_text:
            pieces = []
            has_loop = False
            for part in parts:
                text = part.segment.source
                if part.input_ids:
                    translation, was_stopped = next(translations)
                    text = restore_spans(part.segment, " ".join(translation.split()), self._align)
                    has_loop |= was_stopped
                if text:
                    pieces += [part.separator, text]
            answers.append({"translation_text": "".join(pieces[1:])})
            loops += has_loop
        if loops and self.reports_loops:
            logger.warning("%d of %d translations ran on, and were ended at their length limit.", loops, len(inputs))
        return answers

    def _translate_sources(
        self, sources: Sequence[list[int]], batch_size: int, options: dict[str, Any]
    ) -> list[tuple[str, bool]]:
        """Return each source's translation, and whether the length limit ended it. Decode an empty one again."""
        translations = super()._answer(sources, batch_size, options)
        empty_indices = [index for index, (text, _) in enumerate(translations) if not text.strip()]
        if empty_indices:
            # Suppressing tokens in the first search would disable the fast path of `generate`.
            blank_ids = [*self.tokenizer.all_special_ids, self.tokenizer.convert_tokens_to_ids("▁")]
            empty_sources = [sources[index] for index in empty_indices]
            retries = super()._answer(empty_sources, batch_size, options | {"begin_suppress_tokens": blank_ids})
            for index, translation in zip(empty_indices, retries, strict=True):
                translations[index] = translation
        return translations

    def _align(self, source: str, translation: str) -> Alignment:
        """Return the attention of `translation` to `source`, averaged over the heads, without their end tokens."""
        encodings = [plain_backend(self.tokenizer).encode(text) for text in (source, translation)]
        input_ids, labels = (torch.tensor([encoding.ids], device=self.device) for encoding in encodings)
        with torch.inference_mode():
            outputs = self.model(input_ids=input_ids, labels=labels, output_attentions=True)
        weights = outputs.cross_attentions[0][0, :, :-1, :-1].mean(0).float().cpu().numpy()
        source_ends, target_ends = (np.array([end for _, end in encoding.offsets[:-1]]) for encoding in encodings)
        return Alignment(weights, source_ends, target_ends)

    def encode(self, inputs: Sequence[list[int]]) -> tuple[Sequence[list[int]], list[int]]:
        return inputs, [len(row) for row in inputs]

    def batch_cells(self, num_beams: int | None = None, **options: Any) -> int:
        return self.max_batch_cells * 5 // max(5, num_beams or 0)

    def _forward(self, input_ids: torch.Tensor, **options: Any) -> tuple[list[list[int]], list[bool]]:
        model = self.model.eval()
        mask, given = input_ids != model.config.pad_token_id, {k: v for k, v in options.items() if v is not None}
        written = model.generate(input_ids, attention_mask=mask, **given)[:, 1:]
        has_ended = (written == model.config.eos_token_id).cumsum(1) > 0
        return written.tolist(), (torch.sum(~has_ended, 1) + 1 >= model.length_limits(mask.sum(1))).tolist()

    def postprocess(self, outputs: tuple[list[list[int]], list[bool]]) -> list[tuple[str, bool]]:
        return list(zip(self.tokenizer.backend_tokenizer.decode_batch(outputs[0]), outputs[1], strict=True))
