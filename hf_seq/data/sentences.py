"""Where sentences end."""

import re

from tokenizers import Regex, pre_tokenizers

from .verbatim_spans import DECORATION_MARKER, NOUN_MARKER

NOT_ABBREVIATED = "".join(
    rf"(?<![\s.(]{short}\.)(?<!^{short}\.)" for short in ("mr", "mrs", "ms", "dr", "st", "vs", "prof", "[a-z]")
)
# Each opens with its mark, which `\K` then keeps, so that the search can skip to the next mark.
AFTER_STOP = rf"""[.!?؟।](?i:{NOT_ABBREVIATED})\K[ \t]|[.!?]["')”]\K |(?:[。！？]|[!?](?<=\p{{Han}}.))\K(?=\w)"""
# With the breaks of HTML and of Tang et al.'s files.
SENTENCE_BREAK = rf"<(?i:br */?|sssss)>|\n|{AFTER_STOP}"
# For translation, where markup is text, and where a cut after an ordinal such as German's "3." would do harm.
CLINGING_STOP = re.compile(r"\w\. ")
NOT_ORDINAL = r"(?!\.(?<=[\s(]\d\.|[\s(]\d\d\.|^\d\.|^\d\d\.)[ \t])"
AT_MARKER = rf"[.!?。！？]{DECORATION_MARKER}\K ?|[。！？]\K(?={NOUN_MARKER})"
_SPLITTER = pre_tokenizers.Split(Regex(rf"\n|{NOT_ORDINAL}(?:{AFTER_STOP})|{AT_MARKER}"), "removed")


def split_sentences(text: str) -> list[str]:
    """In text with capitals, a stop that clings to its word before a small letter or a digit ends an abbreviation."""
    spans: list[tuple[int, int]] = []
    has_capitals = text != text.lower()
    for part, (start, end) in _SPLITTER.pre_tokenize_str(text):
        goes_on = has_capitals and (part.removeprefix(f"{NOUN_MARKER} ")[:1].islower() or part[0].isdecimal())
        if spans and goes_on and CLINGING_STOP.fullmatch(text, max(start - 3, 0), start):
            start = spans.pop()[0]
        spans.append((start, end))
    return [text[start:end] for start, end in spans if text[start:end].strip()]
