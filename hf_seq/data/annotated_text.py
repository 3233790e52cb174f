"""An utterance as the user wrote it, with its slots as character offsets."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .blank_text import is_invisible
from .tags import find_spans

if TYPE_CHECKING:
    from datasets import Dataset


class CharacterSpan(NamedTuple):
    slot: str
    start: int
    end: int


class AnnotatedText(NamedTuple):
    text: str
    spans: list[CharacterSpan]


def locate_words(words: Sequence[str], text: str) -> list[tuple[int, int]] | None:
    """Return the start and end of each word in `text`, or None if they are not its words.

    The words may differ from the text in letter case, and may omit its punctuation.
    """
    offsets = []
    position = 0
    for word in map(str.strip, words):
        while text[position : position + len(word)].lower() != word.lower():
            if position == len(text) or text[position].isalnum():
                return None
            position += 1
        offsets.append((position, position + len(word)))
        position = min(position + len(word), len(text))
    return None if any(map(str.isalnum, text[position:])) else offsets


def annotate_text(words: Sequence[str], tags: Sequence[str], text: str | None) -> AnnotatedText:
    """Convert `tags` to offsets into `text`. Without a `text` that contains `words`, join those with spaces."""
    offsets = None if text is None else locate_words(words, text)
    if text is None or offsets is None:
        text = " ".join(words)
        offsets = []
        position = 0
        for word in words:
            offsets.append((position, position + len(word)))
            position += len(word) + 1
    spans = [CharacterSpan(slot, offsets[start][0], offsets[end - 1][1]) for slot, start, end in find_spans(tags)]
    return AnnotatedText(text, [_trim_span(span, text) for span in spans])


def iterate_slot_rows(dataset: "Dataset") -> Iterator[tuple[list[str], list[str], str | None]]:
    """Yield the words, the tags and the optional text of each row."""
    texts = dataset["text"][:] if "text" in dataset.column_names else [None] * len(dataset)
    return zip(dataset["words"][:], dataset["tags"][:], texts, strict=True)


def _trim_span(span: CharacterSpan, text: str) -> CharacterSpan:
    """Exclude spaces and direction marks at the ends of `span`, where they are not part of the value."""
    slot, start, end = span
    while start < end and is_invisible(text[start]):
        start += 1
    while start < end and is_invisible(text[end - 1]):
        end -= 1
    return CharacterSpan(slot, start, end)
