from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .backends import are_unmodified, check_shape, kernel, kernels_infer
from .index_checks import validate_indices
from .words import CODE_POINTS, MAX_TOKEN_LETTERS, Words, read_words


class WordEmbeddings(nn.Module):
    """A word's vector: its 1-of-N row, the mean of its letter trigrams' rows, or their sum."""

    spellings: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.words: nn.Embedding | None = None
        self.trigrams: nn.EmbeddingBag | None = None
        self.projection: nn.Linear | None = None
        if config.word_input != "trigram":
            width = config.table_size or config.embedding_size
            self.words = nn.Embedding(config.vocab_size, width, padding_idx=config.pad_token_id)
            self.projection = nn.Linear(width, config.embedding_size, bias=False) if config.table_size else None
        if config.word_input != "word":
            self.trigrams = nn.EmbeddingBag(config.trigram_buckets, config.embedding_size, mode="mean")
        self.register_buffer("spellings", self.opaque_spellings(config.vocab_size))

    @staticmethod
    def opaque_spellings(vocab_size: int) -> Tensor:
        """Until it is shown a tokenizer, a model takes each token for a whole word with a letter of its own."""
        spellings = torch.zeros(vocab_size, 1 + MAX_TOKEN_LETTERS, dtype=torch.int32)
        spellings[:, 1] = torch.arange(vocab_size) % (CODE_POINTS - 1) + 1
        return spellings

    @torch.no_grad()
    def fold_projection(self) -> None:
        """Project the whole table once, which gives the same outputs from a smaller model."""
        if self.words is not None and self.projection is not None:
            # The modules are called, without dropout, so that the table includes any adapter, mask or hook.
            ids = torch.arange(len(self.spellings), device=self.spellings.device)
            table = self.projection.eval()(self.words.eval()(ids))
            self.words = nn.Embedding.from_pretrained(table, freeze=False, padding_idx=self.config.pad_token_id)
            self.projection = self.config.table_size = None

    def read(self, input_ids: Tensor, mask: Tensor) -> Words:
        config = self.config
        return read_words(
            input_ids, mask, self.spellings, config.trigram_buckets, config.pad_token_id, config.unk_token_id
        )

    def forward(self, words: Words, owners: Tensor | None = None) -> Tensor:
        """Returns `(batch_size, num_words, embedding_size)`, zero past the end of each row.

        Where texts lie end to end in one row, `owners` tells any hook on this module which text each word is from.
        """
        words = _validate_words(words, self.spellings.shape[0])
        if not self.training and (tables := self._get_kernel_tables()):
            trigrams = validate_indices("words.trigrams", words.trigrams, tables[1].shape[0])
            tensors = (words.ids, words.mask, trigrams, words.trigram_starts, *tables)
            return torch.from_numpy(_embed(*[tensor.numpy(force=True) for tensor in tensors]))
        vectors = None
        if self.words is not None:
            ids = words.ids
            if self.training and self.config.word_dropout:
                dropped = torch.rand(ids.shape, device=ids.device) < self.config.word_dropout
                ids = ids.masked_fill(dropped, self.config.unk_token_id)
            # Each distinct word is projected once.
            distinct, places = (ids, ids) if self.projection is None else ids.unique(return_inverse=True)
            vectors = self.words(distinct)
            # An adapter replaces the class and freezes the table itself. Its own parameters must get gradients.
            if self.config.freeze_word_embeddings and isinstance(self.words, nn.Embedding):
                vectors = vectors.detach()
            if self.projection is not None:
                vectors = functional.embedding(places, self.projection(vectors).to(vectors.dtype))
        if self.trigrams is not None:
            hashed = self.trigrams(words.trigrams, words.trigram_starts).unflatten(0, words.ids.shape)
            vectors = hashed if vectors is None else vectors + hashed
        assert vectors is not None
        return vectors * words.mask[..., None]

    def _get_kernel_tables(self) -> tuple[Tensor, Tensor] | None:
        """Return the word table and the trigram table if `_embed` computes what the modules would."""
        words, trigrams = self.words, self.trigrams
        if words is None or trigrams is None or self.projection is not None or not are_unmodified([words, trigrams]):
            return None
        if (words.max_norm, trigrams.max_norm, trigrams.padding_idx, trigrams.mode) != (None, None, None, "mean"):
            return None
        word_table, trigram_table = words.weight, trigrams.weight
        if not kernels_infer(word_table) or trigram_table.dtype != word_table.dtype:
            return None
        if word_table.shape != (self.spellings.shape[0], trigram_table.shape[1]):
            return None
        return word_table, trigram_table


def _validate_words(words: Words, vocab_size: int) -> Words:
    """Return `words` with int64 indices, or raise if its fields disagree. Each backend checks the trigram values."""
    ids, lengths, mask, first_token, trigrams, starts = words
    if ids.dim() != 2:
        raise ValueError(f"words.ids must have shape (batch_size, num_words), got {tuple(ids.shape)}.")
    check_shape("words.mask", mask, ids.shape)
    check_shape("words.trigrams", trigrams, (trigrams.numel(),))
    check_shape("words.trigram_starts", starts, (ids.numel(),))
    ids = validate_indices("words.ids", ids, vocab_size)
    starts = validate_indices("words.trigram_starts", starts, trigrams.shape[0] + 1)
    return Words(ids, lengths, mask.bool().contiguous(), first_token, trigrams, starts)


@kernel
def _embed(ids: Any, mask: Any, trigrams: Any, starts: Any, table: Any, trigram_table: Any) -> Any:
    """Calling the two layers takes a tenth of a short utterance's time."""
    vectors = np.zeros((*ids.shape, table.shape[1]), np.float32)
    for place, start in enumerate(starts):
        row, word = divmod(place, ids.shape[1])
        if not mask[row, word]:
            continue
        end = starts[place + 1] if place + 1 < len(starts) else len(trigrams)
        vector, own = vectors[row, word], trigrams[start:end]
        for trigram in own:
            for unit in range(len(vector)):
                vector[unit] += trigram_table[trigram, unit]
        share = np.float32(1 / max(len(own), 1))
        for unit in range(len(vector)):
            vector[unit] = table[ids[row, word], unit] + share * vector[unit]
    return vectors


def context_windows(vectors: Tensor, size: int) -> Tensor:
    """Join each word's vector with its neighbours', left to right. Beyond the utterance they are zero."""
    if size == 1:
        return vectors
    padded = functional.pad(vectors, (0, 0, size // 2, size // 2))
    return torch.cat([padded[:, shift : shift + vectors.shape[1]] for shift in range(size)], dim=-1)
