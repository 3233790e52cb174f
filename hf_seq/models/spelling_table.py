"""The spelling table of a model that is built from a checkpoint's config, without the checkpoint's weights."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import PreTrainedConfig
from transformers.utils import cached_file, logging

from .hub_source import TOKENIZER_NAME
from .word_embeddings import WordEmbeddings
from .words import CONTINUATION, spell

logger = logging.get_logger(__name__)


def find_continuation_ranges(tokens: Sequence[str]) -> list[list[int]]:
    """Return `[start, stop]` for each range of token ids that continue a word."""
    ranges = []
    start = 0
    for is_continuation, group in groupby(tokens, lambda token: token.startswith(CONTINUATION)):
        stop = start + len(list(group))
        if is_continuation:
            ranges.append([start, stop])
        start = stop
    return ranges


def build_spelling_table(config: PreTrainedConfig) -> Tensor:
    """Return the spellings of the tokenizer that is saved with `config`.

    Without that tokenizer, `config.continuation_token_ranges` still gives the word boundaries.
    """
    ranges = getattr(config, "continuation_token_ranges", None)
    tokens = _load_saved_tokens(config.name_or_path)
    if len(tokens) == config.vocab_size and ranges in (None, find_continuation_ranges(tokens)):
        return torch.tensor([spell(token) for token in tokens], dtype=torch.int32)

    spellings = WordEmbeddings.opaque_spellings(config.vocab_size)
    for start, stop in ranges or ():
        spellings[start:stop, 0] = 1
    has_tokenizer = config.eos_token_id is not None
    if has_tokenizer and (ranges is None or config.word_input != "word"):
        logger.warning_once(
            f"No matching {TOKENIZER_NAME} is saved with this config, so the new model does not have the tokens' "
            "letters. Call model.set_vocabulary(tokenizer)."
        )
    return spellings


def _load_saved_tokens(name_or_path: str | None) -> list[str]:
    """Return the tokens of a local or cached checkpoint in id order, or an empty list. Nothing is downloaded."""
    if not name_or_path:
        return []
    source = Path(name_or_path).parent if Path(name_or_path).is_file() else name_or_path
    try:
        path = cached_file(str(source), TOKENIZER_NAME, local_files_only=True)
    except (OSError, ValueError):
        return []
    token_ids = Tokenizer.from_file(path).get_vocab() if path else {}
    return sorted(token_ids, key=token_ids.__getitem__)
