import unicodedata
from collections.abc import Iterable, Iterator, Mapping

from hf_seq.errors import InputError

MAX_LABELS = 2000
MAX_TEXT_CHARACTERS = 200_000
MAX_CHUNK_CHARACTERS = 1_000_000  # Tokenized in one call, at up to a few hundred bytes of memory for each.
MAX_NFKC_EXPANSION = 18  # That of U+FDFA.
NORMALIZATION_WINDOW = 256


def check_text(text: str, where: str) -> str:
    """`text`, if a tokenizer can take it."""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"{where}: the text has over {MAX_TEXT_CHARACTERS:,} characters. Split it.")
    if len(text) * MAX_NFKC_EXPANSION > MAX_TEXT_CHARACTERS and get_normalized_length(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"{where}: the text has over {MAX_TEXT_CHARACTERS:,} characters after NFKC normalization. Split it."
        )
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{where}: the text holds half of a surrogate pair, which is no character.") from None
    return text


def get_normalized_length(text: str) -> int:
    """Return the length of `text` in NFKC. Counting stops once it exceeds `MAX_TEXT_CHARACTERS`."""
    if text.isascii():
        return len(text)
    length = 0
    # Windows also bound the cost of reordering a run of combining marks, which is quadratic.
    for start in range(0, len(text), NORMALIZATION_WINDOW):
        length += len(unicodedata.normalize("NFKC", text[start : start + NORMALIZATION_WINDOW]))
        if length > MAX_TEXT_CHARACTERS:
            break
    return length


def split_by_length[Item](items: Iterable[Item]) -> Iterator[list[Item]]:
    """Split texts, or pairs of texts, into chunks of at most `MAX_CHUNK_CHARACTERS` normalized characters."""
    chunk: list[Item] = []
    chunk_length = 0
    for item in items:
        length = _count_characters(item)
        if chunk and chunk_length + length > MAX_CHUNK_CHARACTERS:
            yield chunk
            chunk = []
            chunk_length = 0
        chunk.append(item)
        chunk_length += length
    if chunk:
        yield chunk


def _count_characters(item: object) -> int:
    if isinstance(item, str):
        return get_normalized_length(item)
    if isinstance(item, Mapping):
        item = tuple(item.values())
    return sum(map(_count_characters, item)) if isinstance(item, tuple) else 0
