"""One labelled utterance, checked, whichever layout it came from."""

import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow

from hf_seq.errors import InputError

from .annotated_text import locate_words
from .limits import check_text
from .spellings import Spellings
from .spool import as_dataset
from .tags import bio_tags, find_spans
from .word_tokenizer import length_in_words

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)


class Utterance(NamedTuple):
    where: str
    words: Sequence[str]
    tags: Sequence[str]
    intent: str | None = None
    text: str | None = None  # As written, if the format records it.


def _checked(utterance: Utterance) -> Utterance:
    """The utterance with BIO tags and without its BOS and EOS marks."""
    where, words, tags, intent, text = utterance
    if len(words) == 1 != len(tags) == len(words[0]) and not words[0].isascii():
        text = words[0]  # Text without spaces, tagged by the character.
        words = list(text)
    if len(words) != len(tags):
        raise InputError(f"{where}: {len(words)} words but {len(tags)} tags.")
    if len(words) > 2 and (words[0], words[-1], tags[0], tags[-1]) == ("BOS", "EOS", "O", "O"):
        words, tags = words[1:-1], tags[1:-1]
        text = text and text.strip().removeprefix("BOS").removesuffix("EOS").strip()
    if not check_text(" ".join(words), where).strip():
        raise InputError(f"{where}: the text is empty.")
    text = _join_words(words) if text is None else check_text(text, where)
    try:
        "".join([*tags, intent or ""]).encode()
        tags = bio_tags(find_spans([tag.strip() for tag in tags]), len(tags))
        return Utterance(where, words, tags, (intent or "").strip() or None, text)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None


def _join_words(words: Sequence[str]) -> str:
    """Join `words` with spaces, unless they are the single characters of a script without spaces."""
    if all(len(word) == 1 and not word.isspace() for word in words) and length_in_words("".join(words)) > 1:
        return "".join(words)
    return " ".join(words)


def _get_texts(utterances: Sequence[Utterance]) -> list[str] | None:
    """Return the texts as written, or None if each is its words joined with spaces."""
    texts = []
    mismatch_locations = []
    is_redundant = True
    for utterance in utterances:
        text = " ".join(utterance.words)
        if utterance.text is not None and utterance.text != text:
            if locate_words(utterance.words, utterance.text) is None:
                mismatch_locations.append(utterance.where)
            else:
                text = utterance.text
                is_redundant = False
        texts.append(text)
    if mismatch_locations:
        logger.warning(
            "%s: the words do not match the text. In %d such utterances, the text is the words joined with spaces.",
            mismatch_locations[0],
            len(mismatch_locations),
        )
    return None if is_redundant else texts


def to_dataset(utterances: Iterable[Utterance], name: str) -> "Dataset":
    """Columns `words`, `tags` and, if the data has them, `intent` and `text`."""
    checked = [_checked(utterance) for utterance in utterances]
    if not checked:
        raise InputError(f"{name}: no utterances found.")
    spellings = Spellings()
    for row in checked:
        for kind, label in [("intent", row.intent or ""), *(("slot", tag[2:]) for tag in row.tags if tag != "O")]:
            spellings.check(kind, label, row.where)
    columns: dict[str, list[object]] = {"words": [row.words for row in checked], "tags": [row.tags for row in checked]}
    if labelled := next((row for row in checked if row.intent), None):
        for row in checked:
            if row.intent is None:
                raise InputError(
                    f"{row.where}: the intent is missing, though {labelled.where} has {labelled.intent!r}."
                )
        columns["intent"] = [row.intent for row in checked]
    if texts := _get_texts(checked):
        columns["text"] = list(texts)
    return as_dataset(pyarrow.table(columns))
