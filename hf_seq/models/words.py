"""From token ids to words and their letter trigrams.

The tokenizer gives a known word one token and spells any other word out: `b ##o ##n ##n`. The model reads
words, so it joins those tokens again, using a table of each token's letters.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .backends import check_shape, kernel, kernels_apply
from .index_checks import validate_indices

CONTINUATION = "##"
MAX_TOKEN_LETTERS = 20
CODE_POINTS = 0x110000
PRIME = 2**31 - 1


class Words(NamedTuple):
    """The words of a batch, moved to the left of their rows. There is always at least one column."""

    ids: Tensor  # (batch_size, num_words); the unknown id for a spelled word, the pad id past the end
    lengths: Tensor  # (batch_size,)
    mask: Tensor  # (batch_size, num_words)
    first_token: Tensor  # (batch_size, num_words)
    trigrams: Tensor  # (num_letters,); the hashed trigram centred on each letter
    trigram_starts: Tensor  # (batch_size * num_words,); where each word's trigrams begin


def spell(token: str) -> list[int]:
    """A token's row in the spelling table: 1 if it continues a word, then its code points with digits folded."""
    letters = token.removeprefix(CONTINUATION)[:MAX_TOKEN_LETTERS]
    codes = [ord("0" if letter.isdecimal() else letter) for letter in letters]
    return [int(token.startswith(CONTINUATION)), *codes] + [0] * (MAX_TOKEN_LETTERS - len(codes))


def hash_trigram(before: Any, letter: Any, after: Any, buckets: int) -> Any:
    """The bucket of three code points, as integers or tensors. 0 stands for the edge of the word."""
    return ((before * CODE_POINTS + letter) * CODE_POINTS + after) % PRIME * 48271 % PRIME % buckets


def read_words(input_ids: Tensor, mask: Tensor, spellings: Tensor, buckets: int, pad_id: int, unk_id: int) -> Words:
    """Join the tokens that `mask` selects into words, and hash each word's trigrams into `buckets` buckets."""
    if input_ids.dim() != 2:
        raise ValueError(f"input_ids must have shape (batch_size, sequence_length), got {tuple(input_ids.shape)}.")
    if buckets < 1:
        raise ValueError(f"trigram_buckets must be at least 1, got {buckets}.")
    check_shape("mask", mask, input_ids.shape)
    check_shape("spellings", spellings, (spellings.shape[0], 1 + MAX_TOKEN_LETTERS))
    if spellings.is_floating_point():
        raise ValueError(f"spellings must have an integer dtype, got {spellings.dtype}.")
    input_ids = validate_indices("input_ids", input_ids, spellings.shape[0])
    mask = mask.bool().contiguous()
    spellings = spellings.int().contiguous()

    if kernels_apply(input_ids):
        arrays = _read_words_kernel(input_ids.numpy(), mask.numpy(), spellings.numpy(), buckets, pad_id, unk_id)
        return Words(*map(torch.from_numpy, arrays))

    input_ids, mask = functional.pad(input_ids, (0, 1)), functional.pad(mask.long(), (0, 1))
    rows = spellings[input_ids].long() * mask[..., None]
    opens = mask * ((rows[..., 0] == 0) | (mask.cumsum(1) == 1))
    lengths, word = opens.sum(1), (opens.cumsum(1) - 1).clamp(min=0)
    num_words: Any = functional.pad(lengths, (0, 1), value=1).max().item()  # Symbolic under `torch.export`.
    torch._check(num_words >= 1)
    is_word = torch.arange(num_words, device=mask.device) < lengths[:, None]

    def per_word(values: Tensor) -> Tensor:
        return torch.zeros_like(is_word, dtype=torch.long).scatter_add(1, word, values)

    ids = per_word(opens * input_ids).masked_fill(per_word(mask) > 1, unk_id).masked_fill(~is_word, pad_id)
    first_token = per_word(opens * torch.arange(mask.shape[1], device=mask.device))

    is_letter = rows[..., 1:] > 0
    token_starts = is_letter.long().cumsum(2) == 1
    letters, follows = rows[..., 1:][is_letter], 1 - (opens[..., None] * token_starts)[is_letter]
    before, after = functional.pad(letters, (1, 0))[:-1] * follows, functional.pad(letters * follows, (0, 1))[1:]
    counts = per_word(is_letter.long().sum(2)).flatten()
    trigrams = hash_trigram(before, letters, after, buckets)
    return Words(ids, lengths, is_word, first_token, trigrams, counts.cumsum(0) - counts)


def word_of_each_token(words: Words, token_mask: Tensor) -> tuple[Tensor, Tensor]:
    """For each token, the index of its word and whether it opens that word."""
    opens = functional.pad(torch.zeros_like(token_mask, dtype=torch.long), (0, 1))
    opens = opens.scatter_add(1, words.first_token, words.mask.long())[:, :-1]
    return (opens.cumsum(1) - 1).clamp(min=0), opens > 0


def spread_over_tokens(values: Tensor, word_index: Tensor, token_mask: Tensor) -> Tensor:
    rows = torch.arange(values.shape[0], device=values.device)[:, None]
    return values[rows, word_index] * token_mask[..., None]


def gather_first_tokens(values: Tensor, words: Words) -> Tensor:
    """Invert `spread_over_tokens`: return the values of each word's first token."""
    rows = torch.arange(values.shape[0], device=values.device)[:, None]
    return functional.pad(values, (0, 0, 0, 1))[rows, words.first_token] * words.mask[..., None]


_hash_trigram_kernel = kernel(hash_trigram)


@kernel
def _read_words_kernel(input_ids: Any, mask: Any, spellings: Any, buckets: int, pad_id: int, unk_id: int) -> Any:
    batch_size, num_tokens = input_ids.shape
    lengths = np.zeros(batch_size, np.int64)
    num_words = 1
    for row in range(batch_size):
        for column in range(num_tokens):
            token = input_ids[row, column]
            if mask[row, column] and (lengths[row] == 0 or spellings[token, 0] == 0):
                lengths[row] += 1
        num_words = max(num_words, lengths[row])

    ids = np.full((batch_size, num_words), pad_id, np.int64)
    real = np.zeros((batch_size, num_words), np.bool_)
    first_token = np.zeros((batch_size, num_words), np.int64)
    starts = np.zeros(batch_size * num_words + 1, np.int64)
    letters = np.empty(input_ids.size * MAX_TOKEN_LETTERS, np.int64)
    num_letters = 0
    for row in range(batch_size):
        word = -1
        for column in range(num_tokens):
            if not mask[row, column]:
                continue
            token = input_ids[row, column]
            if word < 0 or spellings[token, 0] == 0:
                word += 1
                ids[row, word], real[row, word], first_token[row, word] = token, True, column
            else:
                ids[row, word] = unk_id
            for code in spellings[token, 1:]:
                if code == 0:
                    break
                letters[num_letters] = code
                num_letters += 1
            starts[row * num_words + word + 1] = num_letters

    trigrams = np.empty(num_letters, np.int64)
    for place in range(batch_size * num_words):
        start = starts[place]
        end = starts[place + 1] = max(start, starts[place + 1])
        for at in range(start, end):
            before = letters[at - 1] if at > start else 0
            after = letters[at + 1] if at + 1 < end else 0
            trigrams[at] = _hash_trigram_kernel(before, letters[at], after, buckets)
    return ids, lengths, real, first_token, trigrams, starts[:-1]
