"""A translator and its tokenizer for a data set: new, or carried on from a checkpoint."""

import copy
import random
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from transformers import TokenizersBackend

from hf_seq.data.batches import BATCH_ROWS
from hf_seq.data.sentences import split_sentences
from hf_seq.data.spool import StoredRows
from hf_seq.data.subword_tokenizer import MIN_VOCABULARY, SAMPLE_SIZE, build_subword_tokenizer
from hf_seq.data.token_rows import token_rows
from hf_seq.errors import InputError
from hf_seq.models.configuration_nse_seq2seq import NSESeq2SeqConfig
from hf_seq.models.modeling_nse_seq2seq import SPARE_TOKENS, NSEForConditionalGeneration

from .base import config_fields

if TYPE_CHECKING:
    from datasets import Dataset

Translator = tuple[NSEForConditionalGeneration, TokenizersBackend]

TRAINING_ONLY_OPTIONS = ("dropout", "word_dropout", "label_smoothing")
VOCABULARY_SIZE, MAX_PIECES = 8000, 256
MIN_PART, MIN_RATIO = 16, 1.5
SEVERAL_SENTENCES = 0.02  # A model learns to translate so many at once if this share of its sources has them.
VOCABULARY_PAIRS = 200_000  # The pieces are learnt from an even sample of at most so many.


def sides_of(dataset: "Dataset") -> tuple[list[str], list[str]]:
    """The sources and the targets, which are the first two columns."""
    source, target = dataset.select_columns(dataset.column_names[:2]).to_dict().values()
    return source, target


def build_translator(
    dataset: "Dataset",
    start: Translator | None = None,
    *,
    vocab_size: int | None = None,
    max_pieces: int = MAX_PIECES,
    **config_options: Any,
) -> Translator:
    """A model and a tokenizer for `dataset`, whose first column is the source and whose second is the target.

    The options are those of `hf-seq train translate`. With `start`, the result has its tokenizer and weights.
    """
    fields = config_fields(NSESeq2SeqConfig, config_options, start and start[0].config, TRAINING_ONLY_OPTIONS)
    if vocab_size is not None and (start is not None or vocab_size < MIN_VOCABULARY):
        raise InputError(f"--vocab_size is for a new model, and must be at least {MIN_VOCABULARY}.")
    sources, targets = sides_of(dataset.select(range(0, len(dataset), -(-len(dataset) // VOCABULARY_PAIRS))))
    tokenizer = start[1] if start else build_subword_tokenizer(sources, targets, vocab_size or VOCABULARY_SIZE)
    shown = _measure(sources, targets, tokenizer, max_pieces)
    if start is not None:
        shown = {name: max(value, getattr(start[0].config, name)) for name, value in shown.items()}
    if dataset.column_names[:2] != ["source", "target"]:
        fields["source_lang"], fields["target_lang"] = dataset.column_names[:2]
    elif start is not None:
        fields |= {name: getattr(start[0].config, name) for name in ("source_lang", "target_lang")}
    model = NSEForConditionalGeneration(NSESeq2SeqConfig(vocab_size=len(tokenizer), **fields, **shown))
    if start is not None:
        model.load_state_dict(start[0].state_dict())
        model.generation_config = copy.deepcopy(start[0].generation_config)
    return model, tokenizer


def _measure(sources: list[str], targets: list[str], tokenizer: TokenizersBackend, max_pieces: int) -> dict[str, Any]:
    """The lengths that all but the oddest of the pairs that are trained on stay within."""
    pairs = random.Random(0).sample(list(zip(sources, targets, strict=True)), min(len(sources), 4 * SAMPLE_SIZE))
    lengths = np.array([list(map(len, token_rows(tokenizer, side))) for side in zip(*pairs, strict=True)])
    kept = np.flatnonzero(((lengths > 1) & (lengths <= max_pieces + 1)).all(0)).tolist() or [0]
    (source, target), sentences = lengths[:, kept], [len(split_sentences(pairs[at][0])) for at in kept[:SAMPLE_SIZE]]
    longest, ratio = (np.quantile(own, 0.999, method="higher") for own in (source, (target - SPARE_TOKENS) / source))
    return {
        "longest_source": int(np.clip(1.25 * longest, MIN_PART, max(MIN_PART, max_pieces))),
        "max_length_ratio": round(max(MIN_RATIO, 1.25 * float(ratio)), 2),
        "most_sentences": max(1, int(np.quantile(sentences, 1 - SEVERAL_SENTENCES, method="lower"))),
    }


class PairExamples:
    """Tokenised pairs, for `Seq2SeqTrainer` and `DataCollatorForSeq2Seq` too.

    `left_out` has the place and the reason of each pair that cannot be learnt from.
    """

    def __init__(self, dataset: "Dataset", tokenizer: TokenizersBackend, max_pieces: int = MAX_PIECES) -> None:
        self.left_out: list[tuple[str, str]] = []
        self.rows = StoredRows(self._kept_rows(dataset, tokenizer, max_pieces))

    def _kept_rows(self, dataset: "Dataset", tokenizer: TokenizersBackend, max_pieces: int) -> Iterator[list[int]]:
        """Sources and targets by turns."""
        for count, batch in enumerate(dataset.iter(BATCH_ROWS)):
            sides = [token_rows(tokenizer, batch[name]) for name in dataset.column_names[:2]]
            for at, pair in enumerate(zip(*sides, strict=True)):
                faults = [
                    f"the {side} is blank" if len(row) == 1 else f"the {side} has over {max_pieces} pieces"
                    for side, row in zip(("source", "target"), pair, strict=True)
                    if not 1 < len(row) <= max_pieces + 1
                ]
                if faults:
                    place = batch["place"][at] if "place" in batch else f"row {count * BATCH_ROWS + at + 1}"
                    self.left_out.append((place, faults[0]))
                else:
                    yield from pair

    def __len__(self) -> int:
        return len(self.rows) // 2

    def __getitem__(self, index: int) -> dict[str, list[int]]:
        return {"input_ids": self.rows[2 * index], "labels": self.rows[2 * index + 1]}

    def draw(self, indices: Iterable[int], rng: random.Random) -> tuple[list[dict[str, list[int]]], list[int]]:
        examples = [self[index] for index in indices]
        return examples, [max(map(len, example.values())) for example in examples]
