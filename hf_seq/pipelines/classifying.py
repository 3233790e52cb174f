"""Batched classification. Unlike the stock `text-classification` pipeline, it predicts None for a blank text."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch

from hf_seq.data.blank_text import is_blank
from hf_seq.data.token_rows import token_rows
from hf_seq.errors import InputError
from hf_seq.models.configuration_nse import PAIR_FORMS

from .text import TextPipeline

MAX_BATCH_TOKENS, MAX_BATCH_IDS = 1 << 15, 1 << 20


class ClassifierOutputs(NamedTuple):
    logits: np.ndarray
    has_words: list[bool]


class ClassifyingPipeline(TextPipeline):
    """Takes a text, or a dictionary of `text` and `text_pair`; or many such.

    A prediction has `label` and `score`, `labels`, or `value`. Each is None if the input has no words.
    """

    max_batch_rows = 512
    max_batch_cells = 8192
    max_padding_cells = 1024

    def check_input(self, item: object, number: int) -> None:
        if isinstance(item, Mapping) and "text" not in item:
            raise TypeError(f'Input {number} must have the key "text", got {list(item)}.')
        for text in _get_texts(item):
            super().check_input(text, number)

    def encode(self, inputs: Sequence[Any]) -> tuple[list[list[int]], list[int]]:
        self.check_texts(inputs)
        rows = token_rows(self.tokenizer, [_build_tokenizer_input(item) for item in inputs])
        return rows, [len(row) for row in rows]

    def count_fitting(self, sizes: list[int], cells: int) -> int:
        if self.model.config.form in PAIR_FORMS:
            return super().count_fitting(sizes, cells)
        # The other forms lay their texts end to end, so padding costs them only its ids.
        return min(bisect(list(accumulate(sizes)), MAX_BATCH_TOKENS), MAX_BATCH_IDS // sizes[0])

    def _forward(self, input_ids: torch.Tensor) -> ClassifierOutputs:
        try:
            logits = self.model(input_ids).logits
        except ValueError as error:
            raise InputError(str(error)) from None
        config = self.model.config
        is_word_token = input_ids != config.pad_token_id
        for token_id in (config.eos_token_id, config.sentence_token_id):
            if token_id is not None:
                is_word_token &= input_ids != token_id
        return ClassifierOutputs(logits.cpu().to(torch.float64).numpy(), is_word_token.any(1).tolist())

    def postprocess(self, outputs: ClassifierOutputs) -> list[Any]:
        return [
            prediction if has_words else dict.fromkeys(prediction)
            for prediction, has_words in zip(self._decode_logits(outputs.logits), outputs.has_words, strict=True)
        ]

    def _decode_logits(self, logits: np.ndarray) -> list[dict[str, Any]]:
        config = self.model.config
        if config.problem_type == "regression" or (config.num_labels == 1 and config.problem_type is None):
            return [{"value": row[0] if len(row) == 1 else row} for row in logits.tolist()]
        names, scores = config.label_names, probabilities(logits, config.problem_type)
        if config.problem_type != "multi_label_classification":
            return [{"label": names[row.argmax()], "score": float(row.max())} for row in scores]
        return [
            {"labels": [{"label": names[at], "score": float(row[at])} for at in (-row).argsort() if row[at] > 0.5]}
            for row in scores
        ]


class LogitsPipeline(ClassifyingPipeline):
    """Returns each prediction together with its logits."""

    def postprocess(self, outputs: ClassifierOutputs) -> list[Any]:
        return list(zip(super().postprocess(outputs), outputs.logits, strict=True))


def _get_texts(item: Any) -> tuple[Any, ...]:
    if isinstance(item, Mapping):
        return (item["text"], item["text_pair"]) if "text_pair" in item else (item["text"],)
    return item if isinstance(item, tuple) and len(item) == 2 else (item,)


def _build_tokenizer_input(item: object) -> str | tuple[str, ...]:
    """Empty a blank input, since the tokenizer would read a control character as a word."""
    texts = _get_texts(item)
    if all(map(is_blank, texts)):
        texts = ("",) * len(texts)
    return texts[0] if len(texts) == 1 else texts


def probabilities(logits: np.ndarray, problem_type: str | None) -> np.ndarray:
    values = torch.from_numpy(logits)
    return (values.sigmoid() if problem_type == "multi_label_classification" else values.softmax(-1)).numpy()
