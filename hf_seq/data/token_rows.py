from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer

from .limits import split_by_length


def plain_backend(tokenizer: Any) -> Tokenizer:
    """The backend keeps any padding or cutting from its last use. It is changed only if so, as threads may share it."""
    backend = tokenizer.backend_tokenizer
    if backend.truncation or backend.padding or not backend.encode_special_tokens:
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True
    return backend


def token_rows(tokenizer: Any, texts: Sequence[Any]) -> list[list[int]]:
    """The ids of texts, or of tuples of two, whole."""
    backend = plain_backend(tokenizer)
    return [encoding.ids for chunk in split_by_length(texts) for encoding in backend.encode_batch_fast(chunk)]
