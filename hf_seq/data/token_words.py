"""The words into which a tokenizer splits a text, with their offsets."""

from typing import NamedTuple

from tokenizers import Tokenizer


class TokenWord(NamedTuple):
    start: int
    end: int
    ids: list[int]


def encode_words(backend: Tokenizer, text: str) -> list[TokenWord]:
    encoding = backend.encode(text, add_special_tokens=False)
    words: list[TokenWord] = []
    previous_word_id = None
    for token_id, word_id, (start, end) in zip(encoding.ids, encoding.word_ids, encoding.offsets, strict=True):
        if word_id == previous_word_id:
            start, _, ids = words.pop()
        else:
            ids = []
        ids.append(token_id)
        words.append(TokenWord(start, end, ids))
        previous_word_id = word_id
    return words
