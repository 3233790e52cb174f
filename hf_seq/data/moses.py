"""Text as Moses and subword-nmt leave it: tokenised, with escapes and split words."""

import re
from collections.abc import Sequence

# In order: an escaped escape must not be undone twice.
MARKUP = {
    "@@ ": "",
    "&apos;": "'",
    "&quot;": '"',
    "&lt;": "<",
    "&gt;": ">",
    "&#124;": "|",
    "&#91;": "[",
    "&#93;": "]",
    "&amp;": "&",
}
SPACED_MARK, CLINGING_MARK = re.compile(r" [.,](?= |$)"), re.compile(r"\w,(?= |$)|\w\.\s*$")
SUBWORD_MARK = re.compile(r"\w@@ \w")
MIN_SUBWORD_FRACTION = 0.1


def remove_markup(text: str) -> str:
    for mark, meaning in MARKUP.items():
        text = text.replace(mark, meaning)
    return text


def is_tokenised(texts: Sequence[str]) -> bool:
    """Whether commas and closing full stops stand apart."""
    spaced, clinging = (sum(len(mark.findall(text)) for text in texts) for mark in (SPACED_MARK, CLINGING_MARK))
    return spaced > 4 * clinging


def is_preprocessed(texts: Sequence[str]) -> bool:
    """Return whether `texts` are tokenised or split into subwords, so that `MARKUP` in them is an encoding."""
    num_split_texts = sum(SUBWORD_MARK.search(text) is not None for text in texts)
    return num_split_texts > MIN_SUBWORD_FRACTION * len(texts) or is_tokenised(texts)
