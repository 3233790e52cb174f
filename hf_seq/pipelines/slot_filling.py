import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Encoding
from torch import Tensor

from hf_seq.data.blank_text import is_blank
from hf_seq.data.token_rows import plain_backend
from hf_seq.models.backends import check_shape, kernel
from hf_seq.models.bio import bio_rules
from hf_seq.models.kernel_math import NEGLIGIBLE, exp
from hf_seq.models.words import Words

from .text import TextPipeline


class TagTable(NamedTuple):
    slot_names: list[str]  # By tag id.
    inside_ids: np.ndarray  # For each tag, the id of the tag that continues its slot, or -1.
    outside_id: int  # The id of O, or -1.


class SlotFillingPipeline(TextPipeline):
    """Text to `{"text", "intent", "intent_score", "slots": [{"slot", "value", "start", "end", "score"}]}`.

    Offsets index the text as given. For a blank text, or without an intent head, `intent` and `intent_score` are None.
    """

    max_batch_rows = 256
    max_batch_cells = 3072
    max_padding_cells = 384

    def __init__(self, model: Any, tokenizer: Any, **kwargs: Any) -> None:
        super().__init__(model, tokenizer, **kwargs)
        if len(tokenizer) > model.config.vocab_size:
            raise ValueError(
                f"tokenizer has {len(tokenizer)} tokens, but the model's vocab_size is {model.config.vocab_size}. "
                "Load the tokenizer that was saved with the model."
            )

    def encode(self, inputs: Sequence[Any]) -> tuple[Sequence[tuple[str, Encoding]], Sequence[int]]:
        self.check_texts(inputs)
        backend = plain_backend(self.tokenizer)
        texts = ["" if is_blank(text) else text for text in inputs]
        if len(texts) == 1:
            encodings = [backend.encode(texts[0], add_special_tokens=False)]
        else:
            encodings = backend.encode_batch(texts, add_special_tokens=False)
        sizes = [1 + (encoding.token_to_word(max(len(encoding) - 1, 0)) or 0) for encoding in encodings]
        return list(zip(inputs, encodings, strict=True)), sizes

    def preprocess(self, batch: Sequence[Any]) -> Any:
        return batch, super().preprocess([encoding.ids for _, encoding in batch])

    def _forward(self, inputs: Any) -> Any:
        (batch, input_ids), model = inputs, self.model.eval() if self.model.training else self.model
        return batch, *model.decode_words(input_ids)

    def postprocess(self, outputs: Any) -> list[dict[str, Any]]:
        batch, words, logits, intent_logits = outputs
        answers: list[Any] = [{"text": text, "intent": None, "intent_score": None, "slots": []} for text, _ in batch]
        if intent_logits is not None:
            intents = self.model.config.intents
            check_shape(
                "intent_logits, with a column for each of config.intents,", intent_logits, (len(batch), len(intents))
            )
            probabilities = intent_logits.float().softmax(-1).numpy(force=True)
            for row, intent_id in enumerate(probabilities.argmax(-1).tolist()):
                if len(batch[row][1]):
                    answers[row]["intent"] = intents[intent_id]
                    answers[row]["intent_score"] = probabilities.item(row, intent_id)
        tag_table = _build_tag_table(self.model.config.tags)
        for row, tag, first, after, score in _find_slots(logits, words, tag_table):
            text, encoding = batch[row]
            start, end = encoding.token_to_chars(first)[0], encoding.token_to_chars((after or len(encoding)) - 1)[1]
            if not text.isascii():
                end = _past_accents(text, end, encoding.token_to_chars(after)[0] if after else len(text))
            slot = {
                "slot": tag_table.slot_names[tag],
                "value": text[start:end],
                "start": start,
                "end": end,
                "score": score,
            }
            answers[row]["slots"].append(slot)
        return answers


def _past_accents(text: str, end: int, limit: int) -> int:
    """An accent that normalisation folded into a letter lies past that letter's offsets."""
    while end < limit and unicodedata.category(text[end])[0] in "LM":
        end += 1
    return end


@lru_cache(maxsize=32)
def _build_tag_table(tags: tuple[str, ...]) -> TagTable:
    slot_names = [tag[2:] if tag[:2] in ("B-", "I-") else tag for tag in tags]
    continuing = bio_rules(tags, torch.device("cpu")).continuing.tolist()
    inside_ids = np.array([-1 if tags[tag_id].startswith("B-") else tag_id for tag_id in continuing])
    return TagTable(slot_names, inside_ids, tags.index("O") if "O" in tags else -1)


def _find_slots(logits: Tensor, words: Words, tag_table: TagTable) -> list[tuple[int, int, int, int, float]]:
    """Validate the operands of `_find_slots_kernel`, which does not check its array bounds, and run it."""
    batch_size, word_count = words.first_token.shape
    tag_count = len(tag_table.slot_names)
    check_shape("logits, with a column for each label of config.id2label,", logits, (batch_size, word_count, tag_count))
    check_shape("words.lengths", words.lengths, (batch_size,))
    lengths = words.lengths.numpy(force=True)
    if (max_length := max(lengths.tolist())) > word_count:
        raise ValueError(f"words.lengths must be at most {word_count}, got {max_length}.")
    first_token = words.first_token.numpy(force=True)
    return _find_slots_kernel(
        logits.float().numpy(force=True), lengths, first_token, tag_table.inside_ids, tag_table.outside_id
    )


@kernel
def _softmax_total(logits: Any) -> Any:
    total = np.float32(0)
    for tag in range(len(logits)):
        total += exp(max(logits[tag], NEGLIGIBLE))
    return total


@kernel
def _find_slots_kernel(logits: Any, lengths: Any, first_token: Any, continuing: Any, outside: int) -> Any:
    """Each slot's row, tag, first token, the token after it (0 at the end) and score. A chosen tag's logit is 0.

    The score is that of the slot's least certain decision: one of its tags, or ending where it does.
    """
    slots = []
    for row, length in enumerate(lengths):
        word = 0
        while word < length:
            opening, tag = word, 0
            while tag + 1 < logits.shape[2] and logits[row, word, tag] < 0:
                tag += 1
            word += 1
            if tag == outside:
                continue
            score, inside = 1 / _softmax_total(logits[row, opening]), continuing[tag]
            while word < length and inside >= 0:
                carries_on = math.exp(logits[row, word, inside]) / _softmax_total(logits[row, word])
                if logits[row, word, inside] < 0:
                    score = min(score, 1 - carries_on)
                    break
                score = min(score, carries_on)
                word += 1
            slots.append((row, tag, first_token[row, opening], first_token[row, word] if word < length else 0, score))
    return slots
