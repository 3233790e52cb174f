"""Pretrained word vectors, from a GloVe or word2vec text file or from a model's input embeddings."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from hf_seq.errors import InputError

from .text_files import read_lines

# Typical size of an entry, near that of trained vectors.
SCALE = 0.3
FAINTEST = 0.05  # Directions with less of the mean variance are mostly noise.


def load_vectors(
    source: str, words: Iterable[str], num_extra: int, size: int, lowercase: bool, whiten: bool = False
) -> dict[str, Tensor]:
    """Vectors of width `size` for those of `words` that `source` covers, and for its first `num_extra` words."""
    path = Path(source).expanduser()
    if path.is_file():
        vectors = _file_vectors(path, set(words), num_extra, lowercase)
    else:
        vectors = _model_vectors(source, list(words), num_extra, lowercase)
    if not vectors:
        raise InputError(f"{source} has a vector for none of the training words.")
    return dict(zip(vectors, _fit(torch.stack(list(vectors.values())).float(), size, whiten), strict=True))


def _fit(table: Tensor, size: int, whiten: bool) -> Tensor:
    """Narrow the vectors to their principal components, or pad them with zeros; then set their scale.

    Whitened, all directions and all words weigh alike, and a projection learns the faint ones as fast as the loud.
    """
    if table.shape[1] > size or whiten:
        table = table - table.mean(0)
        variances, axes = torch.linalg.eigh(table.T @ table)
        table = table @ axes[:, -size:]
        if whiten:
            table = functional.normalize(table / variances[-size:].clamp(min=FAINTEST * variances.mean()).sqrt())
    table = table * SCALE / table.square().mean().sqrt().clamp(min=1e-12)
    return functional.pad(table, (0, size - table.shape[1]))


def _file_vectors(path: Path, words: set[str], num_extra: int, lowercase: bool) -> dict[str, Tensor]:
    vectors: dict[str, Tensor] = {}
    width = None
    for number, line in read_lines(path, None):
        parts = re.split("[ \t]+", line.strip(" \t"), maxsplit=1)
        if len(parts) < 2 and not parts[0]:
            continue
        if width is None:
            if re.fullmatch(r"\d+[ \t]+\d{1,9}", line.strip(" \t")):  # word2vec's header
                width = int(parts[1])
                continue
            width = len(parts[-1].split())
        word = parts[0].lower() if lowercase else parts[0]
        # These files run from common to rare, so the first spelling of a word is its usual one.
        if word in vectors or (word not in words and number > num_extra):
            continue
        values = "".join(parts[1:]).split()
        if len(values) > width and not re.fullmatch(r"-?\d[\d.eE+-]*", values[0]):
            continue  # GloVe has a few entries with spaces in them, which no word can match.
        try:
            vector = np.array(values, dtype=np.float32)
        except ValueError:
            vector = np.empty(0, np.float32)
        if not width or len(vector) != width or not np.isfinite(vector).all():
            raise InputError(f"{path}:{number}: expected a word and {width} numbers, not {line[:60]!r}.")
        vectors[word] = torch.from_numpy(vector)
    return vectors


def _model_vectors(source: str, words: list[str], num_extra: int, lowercase: bool) -> dict[str, Tensor]:
    """A word's vector is the mean of those of its pieces."""
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        table = AutoModel.from_pretrained(source, trust_remote_code=False).get_input_embeddings().weight.detach()
    except (OSError, ValueError, AttributeError, NotImplementedError) as error:
        raise InputError(f"{source} is neither a vector file nor a model with input embeddings: {error}") from None
    pieces = tokenizer.convert_ids_to_tokens(list(range(min(len(tokenizer), len(table)))))
    # A piece that opens a word has one of these marks in a byte-level or SentencePiece vocabulary, and none in BERT's.
    marked = [piece[1:] for piece in pieces if piece and piece[0] in "Ġ▁"]
    extra = [piece for piece in (marked if len(marked) > len(pieces) / 10 else pieces) if piece and piece.isalpha()]
    words = list(dict.fromkeys([*words, *(word.lower() if lowercase else word for word in extra[:num_extra])]))
    encoded = tokenizer([" " + word for word in words], add_special_tokens=False)["input_ids"]
    return {
        word: table[ids].mean(0)
        for word, ids in zip(words, encoded, strict=True)
        if ids and tokenizer.unk_token_id not in ids
    }
