"""Utterances as model inputs, varied afresh in each epoch."""

import logging
import math
import random
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from transformers import TokenizersBackend

from hf_seq.models.configuration_rnn_tagger import RnnTaggerConfig
from hf_seq.models.hub_model import IGNORED
from hf_seq.models.words import CONTINUATION

from .annotated_text import AnnotatedText, annotate_text, iterate_slot_rows
from .tags import find_spans
from .token_rows import plain_backend
from .token_words import encode_words

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)

# Repeats make the usual marks likelier. The emoji stands for any sign that the tokenizer lacks.
FINAL_MARKS = "....????!!。؟।🙂"
INNER_MARKS = ",,,,,,..?!;:-、،"
QUOTES = list(zip("\"'(“«「", "\"')”»」", strict=True))
RARE_SHARE = 1 / 8


class Phrase(NamedTuple):
    """A slot's value, or one word outside any slot, whose `slot` is None."""

    slot: str | None
    ids: tuple[int, ...]


def _encode_phrases(dataset: "Dataset", tokenizer: TokenizersBackend) -> Iterator[list[Phrase]]:
    rows = list(iterate_slot_rows(dataset))
    distinct = list({word for words, _, _ in rows for word in words})
    ids = dict(zip(distinct, tokenizer(distinct, add_special_tokens=False)["input_ids"], strict=True))
    unaligned_values = []
    for words, tags, text in rows:
        if text is None or text.split() == words:
            phrases = [Phrase(None, tuple(ids[word])) for word in words]
            for slot, start, end in reversed(find_spans(tags)):
                slot_ids = chain.from_iterable(part.ids for part in phrases[start:end])
                phrases[start:end] = [Phrase(slot, tuple(slot_ids))]
        else:
            phrases, values = _encode_text(annotate_text(words, tags, text), tokenizer)
            unaligned_values += values
        yield [phrase for phrase in phrases if phrase.ids]
    if unaligned_values:
        logger.warning(
            "%d slot values, such as %r, start or end inside a word that the tokenizer does not split. The model "
            "learns to tag the whole word, which the metrics count as an error.",
            len(unaligned_values),
            unaligned_values[0],
        )


def _encode_text(annotation: AnnotatedText, tokenizer: TokenizersBackend) -> tuple[list[Phrase], list[str]]:
    """Tokenize the text as the pipeline does. Also return the slot values that start or end inside a word."""
    text, spans = annotation
    words = encode_words(plain_backend(tokenizer), text)
    phrases = []
    unaligned_values = []
    word_index = 0
    for slot, start, end in spans:
        first_index = bisect_right(words, start, key=attrgetter("end"))
        end_index = bisect_left(words, end, key=attrgetter("start"))
        if first_index < end_index and (words[first_index].start < start or words[end_index - 1].end > end):
            unaligned_values.append(text[start:end])
        first_index = max(first_index, word_index)
        phrases += [Phrase(None, tuple(word.ids)) for word in words[word_index:first_index]]
        phrases.append(Phrase(slot, tuple(chain.from_iterable(word.ids for word in words[first_index:end_index]))))
        word_index = max(first_index, end_index)
    phrases += [Phrase(None, tuple(word.ids)) for word in words[word_index:]]
    return phrases, unaligned_values


def _with_repeats(intents: list[str]) -> list[int]:
    """Row numbers that bring each rare intent halfway, on a log scale, to `RARE_SHARE` of the commonest."""
    counts = Counter(intents)
    level = RARE_SHARE * max(counts.values())
    return [row for row, intent in enumerate(intents) for _ in range(max(1, round(math.sqrt(level / counts[intent]))))]


class SlotExamples:
    """A data set of `input_ids`, `labels` and `intent_ids` for `DataCollatorForTokenClassification`.

    Args:
        value_swap: the chance that a slot takes another value that it has somewhere in `dataset`.
        punctuation_noise: the chance of each of a final mark, an inner mark and quotes around a value. It teaches
            a model trained on bare words that the marks in raw text belong to no slot.
        repeat_rare_intents: whether to list an intent's utterances several times if it is rare beside the commonest.
    """

    def __init__(
        self,
        dataset: "Dataset",
        tokenizer: TokenizersBackend,
        config: RnnTaggerConfig,
        value_swap: float = 0.0,
        punctuation_noise: float = 0.0,
        repeat_rare_intents: bool = False,
    ) -> None:
        self.value_swap, self.punctuation_noise = value_swap, punctuation_noise
        self._utterances = list(_encode_phrases(dataset, tokenizer))
        intents = dataset["intent"][:] if "intent" in dataset.column_names else []
        if repeat_rare_intents and intents:
            row_indices = _with_repeats(intents)
            self._utterances = [self._utterances[row_index] for row_index in row_indices]
            intents = [intents[row_index] for row_index in row_indices]
        self._continuations = {
            index for token, index in tokenizer.get_vocab().items() if token.startswith(CONTINUATION)
        }
        self._tag_ids = {tag: index for index, tag in enumerate(config.tags)}
        self._intent_ids = None
        if config.intents and intents:
            index = {intent: position for position, intent in enumerate(config.intents)}
            self._intent_ids = [index.get(intent, IGNORED) for intent in intents]
        marks = chain(FINAL_MARKS, INNER_MARKS, *QUOTES)
        self._marks = {
            mark: Phrase(None, tuple(tokenizer.encode(mark, add_special_tokens=False))) for mark in set(marks)
        }

        values = defaultdict(set)
        for phrase in chain.from_iterable(self._utterances):
            values[phrase.slot].add(phrase)
        self._values = {slot: sorted(found) for slot, found in values.items() if slot is not None}

    def __len__(self) -> int:
        return len(self._utterances)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """Under a stock `Trainer`, the variations come from the `random` module, which it seeds."""
        return self.draw([index], random)[0][0]  # type: ignore[arg-type]

    def draw(self, indices: Iterable[int], rng: random.Random) -> tuple[list[dict[str, Any]], list[int]]:
        """A variation of each of these utterances, and its number of words."""
        examples = [self._example(index, self._vary(self._utterances[index], rng)) for index in indices]
        return examples, [len(example["labels"]) - example["labels"].count(IGNORED) for example in examples]

    def _vary(self, phrases: list[Phrase], rng: random.Random) -> list[Phrase]:
        phrases = [
            rng.choice(self._values[phrase.slot]) if phrase.slot and rng.random() < self.value_swap else phrase
            for phrase in phrases
        ]
        if phrases and rng.random() < self.punctuation_noise:
            at = rng.randrange(len(phrases))
            if phrases[at].slot:
                opening, closing = rng.choice(QUOTES)
                phrases[at : at + 1] = [self._marks[opening], phrases[at], self._marks[closing]]
        if phrases and rng.random() < self.punctuation_noise:
            phrases.insert(rng.randrange(len(phrases)) + 1, self._marks[rng.choice(INNER_MARKS)])
        if rng.random() < self.punctuation_noise:
            phrases.append(self._marks[rng.choice(FINAL_MARKS)])
        return phrases

    def _example(self, index: int, phrases: list[Phrase]) -> dict[str, Any]:
        input_ids: list[int] = []
        labels: list[int] = []
        for slot, ids in phrases:
            # A tag that the model lacks, as in validation data, leaves its word unlabelled.
            opening, inside = (self._tag_ids.get(f"{prefix}-{slot}" if slot else "O", IGNORED) for prefix in "BI")
            input_ids += ids
            labels += [opening, *(IGNORED if token in self._continuations else inside for token in ids[1:])]
        example: dict[str, Any] = {"input_ids": input_ids, "labels": labels}
        if self._intent_ids is not None:
            example["intent_ids"] = self._intent_ids[index]
        return example
