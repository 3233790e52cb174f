"""Tag strings and the spans that they mark."""

import re
from collections.abc import Sequence
from functools import lru_cache

Span = tuple[str, int, int]  # The slot, its first word, and the word after its last.

TAG = re.compile(r"[Oo]|(?P<prefix>[BIESLUMbieslum])[-_](?P<slot>\S.*)")
PREFIX_SYNONYMS = {"L": "E", "U": "S", "M": "I"}


def is_tag(text: str) -> bool:
    return TAG.fullmatch(text) is not None


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str]:
    """`B-to-city` is `("B", "to-city")`. The prefix is one of B, I, O, E and S."""
    match = TAG.fullmatch(tag)
    if match is None:
        raise ValueError(f"{tag!r} is not a tag. Tags are O, or a slot's name after B-, I-, E- or S-.")
    prefix = (match["prefix"] or "O").upper()
    return PREFIX_SYNONYMS.get(prefix, prefix), match["slot"] or ""


def find_spans(tags: Sequence[str], strict: bool = False) -> list[Span]:
    """The spans of BIO, IOB1 or BIOES tags.

    As in conlleval, an `I-x` that continues nothing opens a span. With `strict`, such a span is left out.
    """
    spans: list[Span] = []
    open_slot = None
    for index, tag in enumerate(tags):
        prefix, slot = split_tag(tag)
        if prefix in "IE" and slot == open_slot:
            spans[-1] = (slot, spans[-1][1], index + 1)
        elif prefix == "O" or (strict and prefix in "IE"):
            open_slot = None
        else:
            spans.append((slot, index, index + 1))
            open_slot = slot
        if prefix in "ES":
            open_slot = None
    return spans


def bio_tags(spans: Sequence[Span], length: int) -> list[str]:
    tags = ["O"] * length
    for slot, start, end in spans:
        tags[start:end] = [f"B-{slot}"] + [f"I-{slot}"] * (end - start - 1)
    return tags
