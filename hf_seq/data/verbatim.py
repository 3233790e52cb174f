"""Masking of verbatim spans before translation, and their reinsertion afterwards. No torch.

1. `mask_spans` replaces each span by one marker character, so that splitting the text cannot split a span.
2. `build_segment` turns a piece of the masked text into the network's source: a noun becomes a placeholder, and a
   decoration is removed.
3. `restore_spans` writes each span into the translation exactly once, whatever the translation contains.
"""

import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
import regex

from .verbatim_spans import ALPHANUMERIC, DECORATION_MARKER, NOUN_MARKER, UNSPACED, find_verbatim_spans

FIRST_PLACEHOLDER = 25  # Above the hours of a day, so that "at 25" is not translated as a time.
MIN_ATTENTION = 0.3  # A word is the translation of a placeholder if it attends to it with at least this weight.
MIN_SIGNIFICANT_DIGITS = 3  # A translation may spell out a number with fewer, such as 12 or 2,000.
MAX_SCALE_ZEROS = 12

_MARKER = regex.compile(f"[{NOUN_MARKER}{DECORATION_MARKER}]")
_LIST_SEPARATOR = regex.compile(r"[ \t,;:|/-]*+")
_LETTER = regex.compile(r"\p{L}")
_SPACED_ALPHANUMERIC = regex.compile(ALPHANUMERIC, regex.VERSION1)
_UNSPACED_LETTER = regex.compile(UNSPACED)
_SHORT_CODE = regex.compile(r"[A-Za-z][A-Za-z0-9]{1,3}")  # Such as MP3, which the network may know as a word.
_NUMBER = r"(?:\d{1,2}:\d\d(?!\d)|(?:\d{1,3}(?:[ ]\d{3}(?!\d))++|\d++)(?:[.,]\d++)*+)"
_TIME = regex.compile(r"(?P<hour>[01]?\d|2[0-4])(?:(?P<separator>[:.])(?P<minute>[0-5]\d))?")
_DIGIT = regex.compile(r"\d")
_SOURCE_NUMBER = regex.compile(rf"(?<!{ALPHANUMERIC}){_NUMBER}", regex.VERSION1)
_WORD = regex.compile(rf"{_NUMBER}|{ALPHANUMERIC}++|{UNSPACED}\p{{M}}*+|\S", regex.VERSION1)
_MYRIAD = regex.compile(r"\d ?[千万萬億亿천만억]")  # The same amount has other digits in this notation.
# Next to a word such as "million", the same amount may have more or fewer zeros.
_SCALE_WORD = regex.compile(r"\d ?(?i:[mb]il(?!es?\b)|mio|mrd|thousand|tausend|тыс|мил|млн|млрд|(?:k|m|bn)\b)")
# If only one of the two texts has a non-metric unit, the translation may have converted it.
_NON_METRIC_UNIT = regex.compile(
    r"\d[ -]?(?:square |degrees )?(?:°? ?F|(?i:miles?|mph|f(?:oo|ee)?t|inch(?:es)?|yards?|acres?|pounds?|lbs?"
    r"|ounces?|oz|gallons?|fahrenheit|meilen?|fuß|zoll|pfund|unzen?|gallonen?"
    r"|milles?|pieds?|pouces?|millas?|pies|pulgadas?))\b"
)


@dataclass(frozen=True)
class Anchor:
    """Text for the translation, and the characters of the source that represent it. A decoration has none."""

    text: str
    start: int
    end: int
    has_space_before: bool = True
    has_space_after: bool = True


@dataclass(frozen=True)
class Segment:
    """The network's source, and the spans that were taken out of it."""

    source: str
    anchors: Sequence[Anchor] = ()


@dataclass(frozen=True)
class Alignment:
    """Attention `weights` of shape `(target_tokens, source_tokens)`, with each token's end offset in its text."""

    weights: np.ndarray
    source_ends: np.ndarray
    target_ends: np.ndarray


def has_words(masked_text: str) -> bool:
    return _LETTER.search(masked_text) is not None


def mask_spans(text: str, decodes_escapes: bool = False) -> tuple[str, list[str]]:
    """Return `text` with a marker for each span, and the spans. A list of adjacent spans counts as one."""
    groups: list[tuple[int, int, bool]] = []
    for start, end, is_noun in find_verbatim_spans(text, decodes_escapes):
        if groups and _LIST_SEPARATOR.fullmatch(text, groups[-1][1], start):
            start, _, has_noun = groups.pop()
            is_noun |= has_noun
        groups.append((start, end, is_noun))
    pieces = []
    offset = 0
    for start, end, is_noun in groups:
        pieces += [text[offset:start], NOUN_MARKER if is_noun else DECORATION_MARKER]
        offset = end
    return "".join(pieces) + text[offset:], [text[start:end] for start, end, _ in groups]


def unmask_spans(masked_text: str, spans: Iterator[str]) -> str:
    """Replace each marker by the next of `spans`."""
    return _MARKER.sub(lambda _: next(spans), masked_text)


def replace_markers_by_digits(masked_text: str) -> str:
    """Return a text with the same offsets and about as many tokens as the source that `build_segment` makes."""
    return _MARKER.sub("2", masked_text)


def build_segment(masked_text: str, spans: Iterator[str]) -> Segment:
    """Build the network's source for `masked_text`, taking the next of `spans` for each marker."""
    source, *pieces = _MARKER.split(masked_text)
    if not pieces:
        return Segment(masked_text)
    used_numbers = {_get_key(number) for number in _SOURCE_NUMBER.findall(masked_text)}
    placeholders = (number for number in map(str, count(FIRST_PLACEHOLDER)) if number not in used_numbers)
    anchors = []
    for marker, following in zip(_MARKER.findall(masked_text), pieces, strict=True):
        span = next(spans)
        spacing = source[-1:].isspace(), following[:1].isspace()
        if marker == NOUN_MARKER:
            placeholder = span if _SHORT_CODE.fullmatch(span) else next(placeholders)
            source += " " * _is_spaced_alphanumeric(source[-1:])
            anchors.append(Anchor(span, len(source), len(source) + len(placeholder), *spacing))
            source += placeholder
        else:
            source = source.rstrip()
            anchors.append(Anchor(span, len(source), len(source), *spacing))
        lost_space = marker == DECORATION_MARKER and spacing[0] and not regex.match(r"[\s.,;:!?]", following)
        if lost_space or (_is_spaced_alphanumeric(source[-1:]) and _is_spaced_alphanumeric(following[:1])):
            source += " "
        source += following
    return Segment(source, anchors)


def restore_spans(segment: Segment, translation: str, align: Callable[[str, str], Alignment]) -> str:
    """Return `translation` with each span of `segment` exactly once, and with altered numbers corrected.

    Args:
        segment: The segment whose source was translated.
        translation: The network's output.
        align: Aligns a source with its translation. It is called at most once, and only if a position is unknown.
    """
    numbers = _find_numbers(segment, translation)
    if not segment.anchors and not numbers:
        return translation
    editor = _TranslationEditor(segment.source, translation, align)
    nouns = [anchor for anchor in segment.anchors if anchor.end > anchor.start]
    missing_numbers = [number for number in numbers if not editor.claim_copy(number, is_noun=False)]
    missing_nouns = [noun for noun in nouns if not editor.claim_copy(noun, is_noun=True)]
    editor.delete_repetitions(nouns)
    for number in missing_numbers:
        editor.correct_number(number)
    for noun in missing_nouns:
        editor.place_noun(noun)
    editor.place_decorations([anchor for anchor in segment.anchors if anchor.end == anchor.start])
    return editor.render()


def _find_numbers(segment: Segment, translation: str) -> list[Anchor]:
    placeholder_starts = {anchor.start for anchor in segment.anchors if anchor.end > anchor.start}
    matches = [match for match in _SOURCE_NUMBER.finditer(segment.source) if match.start() not in placeholder_starts]
    if matches and (_MYRIAD.search(segment.source) or _MYRIAD.search(translation)):
        return []
    if matches and bool(_NON_METRIC_UNIT.search(segment.source)) != bool(_NON_METRIC_UNIT.search(translation)):
        return []
    return [Anchor(match[0], *match.span()) for match in matches]


def _get_key(word: str) -> str:
    """Return what a copy of `word` preserves: the digits of a number in any notation, or the letters in any case."""
    if word[0].isdecimal():
        return "".join(str(unicodedata.decimal(character)) for character in word if character.isdecimal())
    return word.lower()


def _get_time_keys(number: str) -> set[str]:
    """Return the keys of `number` as a time, on the 12-hour and the 24-hour clock. Other numbers have none."""
    time = _TIME.fullmatch(number)
    if time is None:
        return set()
    hour = int(time["hour"]) % 12
    minute = time["minute"] or "00"
    keys = set()
    for equivalent_hour in (hour, hour + 12):
        keys |= {f"{equivalent_hour}{minute}", f"{equivalent_hour:02}{minute}"}
        if time["separator"] == ":" or minute == "00":
            keys.add(str(equivalent_hour))  # As in "17 Uhr" and "17 h 30".
    return keys


def _is_spaced_alphanumeric(character: str) -> bool:
    return _SPACED_ALPHANUMERIC.match(character) is not None


def _copy_digits(number: str, altered_number: str) -> str:
    """Return `number`, with the separators of `altered_number` if both group their digits alike."""
    if [*map(str.isdecimal, number)] != [*map(str.isdecimal, altered_number)]:
        return number
    digits = filter(str.isdecimal, number)
    return _DIGIT.sub(lambda _: next(digits), altered_number)


class _TranslationEditor:
    """Collects replacements of words and insertions between words, and applies them in `render`."""

    def __init__(self, source: str, translation: str, align: Callable[[str, str], Alignment]) -> None:
        self.source = source
        self.translation = translation
        self.align = align
        self.words = list(_WORD.finditer(translation))
        self.replacements: dict[int, str] = {}
        self.noun_indices: set[int] = set()
        self.insertions: dict[int, list[Anchor]] = defaultdict(list)  # By the index of the following word.
        self.indices_by_key: dict[str, deque[int]] = defaultdict(deque)
        for index, word in enumerate(self.words):
            self.indices_by_key[_get_key(word[0])].append(index)

    @cached_property
    def alignment(self) -> Alignment:
        return self.align(self.source, self.translation)

    @cached_property
    def has_scale_word(self) -> bool:
        return any(map(_SCALE_WORD.search, (self.source, self.translation)))

    def claim_copy(self, anchor: Anchor, is_noun: bool) -> bool:
        """Assign the first unassigned copy of the anchor's source text to it. Return whether there is one."""
        indices = self._get_copies(anchor)
        if not indices:
            return False
        index = indices.popleft()
        self.replacements[index] = anchor.text if is_noun else self.words[index][0]
        if is_noun and anchor.text != self.source[anchor.start : anchor.end]:
            self.noun_indices.add(index)
        return True

    def delete_repetitions(self, nouns: Sequence[Anchor]) -> None:
        for noun in nouns:
            self.replacements |= dict.fromkeys(self._get_copies(noun), "")

    def correct_number(self, number: Anchor) -> None:
        """Replace the number that the network wrote for `number`, or else place it if it cannot be spelled out."""
        key = _get_key(number.text)
        equivalent_keys = _get_time_keys(number.text)
        if self.has_scale_word:
            equivalent_keys.update(key.rstrip("0") + "0" * zero_count for zero_count in range(MAX_SCALE_ZEROS + 1))
        for equivalent_key in sorted(equivalent_keys):
            if indices := self.indices_by_key[equivalent_key]:
                equivalent_index = indices.popleft()
                self.replacements[equivalent_index] = self.words[equivalent_index][0]
                return
        if (index := self._find_invented_number(number)) is not None:
            self.replacements[index] = _copy_digits(number.text, self.words[index][0])
            return
        has_suffix = _is_spaced_alphanumeric(self.source[number.end : number.end + 1])
        is_time = ":" in number.text
        if len(key.strip("0")) >= MIN_SIGNIFICANT_DIGITS and not has_suffix and not is_time:
            self.place_noun(number)

    def place_noun(self, noun: Anchor) -> None:
        """Replace the translation of the placeholder, or insert the noun if the network omitted it."""
        index = self._find_invented_number(noun)
        indices = self._find_aligned_words(noun) if index is None else [index]
        if indices:
            self.replacements |= dict.fromkeys(indices, "")
            self.replacements[indices[0]] = noun.text
            self.noun_indices.add(indices[0])
        else:
            self.insertions[self._find_boundary(noun)].append(Anchor(noun.text, noun.start, noun.end))

    def place_decorations(self, decorations: Sequence[Anchor]) -> None:
        """Insert `decorations` in their original order, so that tags stay nested."""
        index = 0
        for decoration in decorations:
            index = max(index, self._find_boundary(decoration))
            self.insertions[index].append(decoration)

    def render(self) -> str:
        output = ""
        needs_separator = False  # Whether a directly following word would read as part of a noun.
        for index in range(len(self.words) + 1):
            is_word = index < len(self.words)
            word = self.replacements.get(index, self.words[index][0]) if is_word else ""
            has_space = is_word and index > 0 and self.words[index - 1].end() < self.words[index].start()
            for anchor in sorted(self.insertions.get(index, ()), key=lambda anchor: (anchor.start, anchor.end)):
                output += " " * (anchor.has_space_before and bool(output)) + anchor.text
                if anchor.has_space_after:
                    has_space = has_space or word not in ".,;:!?"
                elif anchor.has_space_before:
                    has_space = False
                needs_separator = anchor.end > anchor.start
            if word:
                is_noun = index in self.noun_indices
                has_space |= is_noun and (needs_separator or _is_spaced_alphanumeric(output[-1:]) or output[-1:] == "-")
                has_space |= needs_separator and (_is_spaced_alphanumeric(word[0]) or word == "-")
                output += " " * (has_space and bool(output)) + word
                needs_separator = is_noun
        return output

    def _get_copies(self, anchor: Anchor) -> deque[int]:
        return self.indices_by_key[_get_key(self.source[anchor.start : anchor.end])]

    def _compute_attention(self, start: int, end: int) -> np.ndarray:
        """Return each word's mean attention to the source's characters from `start` to `end`."""
        alignment = self.alignment
        is_selected = (alignment.source_ends > start) & (alignment.source_ends <= end)
        token_weights = alignment.weights[:, is_selected].sum(1)
        word_indices = np.searchsorted([word.end() for word in self.words], alignment.target_ends)
        totals = np.bincount(word_indices, token_weights, minlength=len(self.words))
        counts = np.bincount(word_indices, minlength=len(self.words))
        # A token may cover several words, such as Chinese characters. Those take the weight of that token.
        covering = np.searchsorted(alignment.target_ends, [word.end() for word in self.words])
        covering_weights = np.append(token_weights, 0)[covering]
        size = len(self.words)
        return np.where(counts[:size] > 0, totals[:size] / np.maximum(counts[:size], 1), covering_weights)

    def _find_invented_number(self, anchor: Anchor) -> int | None:
        """Return the index of the unassigned number that is best aligned with `anchor`."""
        indices = [
            index for index, word in enumerate(self.words) if word[0][0].isdecimal() and index not in self.replacements
        ]
        if not indices:
            return None
        attention = self._compute_attention(anchor.start, anchor.end)
        index = max(indices, key=attention.__getitem__)
        # A number with little attention translates something else, such as "twenty".
        return index if attention[index] >= MIN_ATTENTION else None

    def _find_aligned_words(self, anchor: Anchor) -> list[int]:
        """Return the indices of the word, or of the run of unspaced characters, that translates `anchor`."""
        indices = [
            index for index, word in enumerate(self.words) if word[0][0].isalnum() and index not in self.replacements
        ]
        if not indices:
            return []
        attention = self._compute_attention(anchor.start, anchor.end)
        first = last = max(indices, key=attention.__getitem__)
        if attention[first] < MIN_ATTENTION:
            return []
        extensions = {
            index
            for index in indices
            if _UNSPACED_LETTER.match(self.words[index][0]) and attention[index] >= MIN_ATTENTION
        }
        while {first - 1, first} <= extensions:
            first -= 1
        while {last, last + 1} <= extensions:
            last += 1
        return list(range(first, last + 1))

    def _find_boundary(self, anchor: Anchor) -> int:
        """Return the index of the word before which `anchor` belongs."""
        following = self.source[anchor.end :].strip()
        if not self.words or not self.source[: anchor.start].strip():
            return 0
        if not any(character.isalnum() for character in following):
            index = len(self.words)
            while following and index > 0 and not self.words[index - 1][0][0].isalnum():
                index -= 1
            return index
        # The boundary that best separates words that attend to the left of the anchor from those to its right.
        balance = self._compute_attention(0, anchor.start) - self._compute_attention(anchor.end, len(self.source))
        return int(np.argmax(np.append(0, balance.cumsum())))
