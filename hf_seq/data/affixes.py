"""Prefixes and suffixes that a tagger's tokenizer splits off, because slots end inside words: `[Apfel]kuchen`.

The patterns are steps of the pre-tokenizer, so `tokenizer.json` saves them, and training and every pipeline see the
same words. A split only offers a boundary. The model decides whether a slot ends there.
"""

import json
import logging
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from tokenizers import Regex, Tokenizer, pre_tokenizers
from transformers import TokenizersBackend

from .annotated_text import AnnotatedText
from .token_words import encode_words
from .word_tokenizer import build_word_tokenizer

logger = logging.getLogger(__name__)

MAX_ROUNDS = 3  # Each splits at most one prefix and one suffix off a word.
MAX_AFFIXES_PER_ROUND = 500
MAX_AFFIX_LENGTH = 20
# The fraction of an affix's occurrences that must border a slot. Below it, an annotation error is likelier.
MIN_AFFIX_PRECISION = 0.1


class Affix(NamedTuple):
    side: Literal["prefix", "suffix"]
    borders_digit: bool  # The "m" of "5m" is another affix than that of "from".
    text: str


def learn_affix_patterns(annotations: Sequence[AnnotatedText], base: TokenizersBackend | None) -> list[str]:
    """Return the patterns of `base`, followed by new ones that split words at the slot edges in `annotations`."""
    patterns = [] if base is None else _get_affix_patterns(base)
    candidates = list(filter(_has_unspaced_edge, annotations))
    if not candidates:
        return patterns
    texts = [annotation.text for annotation in annotations]
    backend = _build_backend(texts, patterns)
    for _ in range(MAX_ROUNDS):
        edge_counts = Counter(affix for annotation in candidates for affix in _find_affixes(annotation, backend))
        if not (affixes := _select_affixes(edge_counts, texts, backend)):
            break
        examples = ", ".join(repr(affix.text) for affix in affixes[:5])
        logger.info(
            "Slots end inside words, so the tokenizer splits off %d affixes, such as %s.", len(affixes), examples
        )
        patterns.append(_build_pattern(affixes))
        add_affix_patterns(backend, patterns[-1:])
    return patterns


def split_affixes(texts: list[str], patterns: Sequence[str]) -> list[str]:
    """Return `texts` with spaces around the affixes, for counting the vocabulary."""
    if not patterns:
        return texts
    backend = _build_backend(texts, patterns)
    return [" ".join(_split_words(text, backend)) for text in texts]


def add_affix_patterns(backend: Tokenizer, patterns: Sequence[str]) -> None:
    if patterns:
        steps = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
        backend.pre_tokenizer = pre_tokenizers.Sequence([backend.pre_tokenizer, *steps])


def _get_affix_patterns(tokenizer: TokenizersBackend) -> list[str]:
    patterns: list[str] = []
    step = json.loads(tokenizer.backend_tokenizer.to_str())["pre_tokenizer"]
    while step["type"] == "Sequence":
        step, *affix_steps = step["pretokenizers"]
        patterns[:0] = [affix_step["pattern"]["Regex"] for affix_step in affix_steps]
    return patterns


def _build_backend(texts: Iterable[str], patterns: Sequence[str]) -> Tokenizer:
    backend = build_word_tokenizer(texts, lowercase=False).backend_tokenizer
    backend.encode_special_tokens = True
    add_affix_patterns(backend, patterns)
    return backend


def _split_words(text: str, backend: Tokenizer) -> list[str]:
    return [word for word, _ in backend.pre_tokenizer.pre_tokenize_str(backend.normalizer.normalize_str(text))]


def _has_unspaced_edge(annotation: AnnotatedText) -> bool:
    text, spans = annotation
    return any(text[max(start - 1, 0) : start].strip() or text[end : end + 1].strip() for _, start, end in spans)


def _find_affixes(annotation: AnnotatedText, backend: Tokenizer) -> Iterator[Affix]:
    """Yield the part of a word before its first slot edge if only a start, and the part after its last if an end."""
    text, spans = annotation
    ends = {span.end for span in spans}
    edges = sorted(ends | {span.start for span in spans})
    for start, end, _ in encode_words(backend, text):
        inner_edges = edges[bisect_right(edges, start) : bisect_left(edges, end)]
        # A combining mark stays with its base character.
        inner_edges = [edge for edge in inner_edges if not unicodedata.category(text[edge]).startswith("M")]
        if inner_edges and (edge := inner_edges[0]) not in ends:
            yield Affix("prefix", text[edge].isdecimal(), backend.normalizer.normalize_str(text[start:edge]).lower())
        if inner_edges and (edge := inner_edges[-1]) in ends:
            yield Affix("suffix", text[edge - 1].isdecimal(), backend.normalizer.normalize_str(text[edge:end]).lower())


def _select_affixes(edge_counts: Counter[Affix], texts: Iterable[str], backend: Tokenizer) -> list[Affix]:
    if not edge_counts:
        return []
    match_counts: Counter[Affix] = Counter()
    for word, count in Counter(word.lower() for text in texts for word in _split_words(text, backend)).items():
        for length in range(1, min(len(word), MAX_AFFIX_LENGTH + 1)):
            prefix = Affix("prefix", word[length].isdecimal(), word[:length])
            suffix = Affix("suffix", word[-length - 1].isdecimal(), word[-length:])
            match_counts.update({affix: count for affix in (prefix, suffix) if affix in edge_counts})
    affixes = []
    for affix, count in edge_counts.most_common():
        may_be_offset_error = count == 1 and len(affix.text) == 1 and not affix.borders_digit
        if count >= MIN_AFFIX_PRECISION * match_counts[affix] > 0 and not may_be_offset_error:
            affixes.append(affix)
    return affixes[:MAX_AFFIXES_PER_ROUND]


def _build_pattern(affixes: Iterable[Affix]) -> str:
    """Build a regular expression that matches the longest prefix and the longest suffix of a word."""
    groups: dict[tuple[str, bool], list[str]] = {}
    for affix in sorted(affixes, key=lambda affix: (-len(affix.text), affix)):
        groups.setdefault((affix.side, affix.borders_digit), []).append(re.escape(affix.text))
    alternatives = []
    for (side, borders_digit), texts in groups.items():
        choice = f"(?i:{'|'.join(texts)})"
        if side == "prefix":
            alternatives.append(rf"\A{choice}(?=\d)" if borders_digit else rf"\A{choice}(?=[^\d\p{{M}}])")
        else:
            alternatives.append(rf"(?<=\d){choice}\z" if borders_digit else rf"(?<=\D){choice}\z")
    return "|".join(alternatives)
