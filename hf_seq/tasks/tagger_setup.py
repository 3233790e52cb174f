"""A tagger and its tokenizer for a data set: new, or adapted from a checkpoint."""

import logging
from collections.abc import Sequence
from itertools import starmap
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import TokenizersBackend

from hf_seq.data.affixes import add_affix_patterns, learn_affix_patterns, split_affixes
from hf_seq.data.annotated_text import annotate_text, iterate_slot_rows
from hf_seq.data.limits import MAX_LABELS, check_text
from hf_seq.data.tags import split_tag
from hf_seq.errors import InputError
from hf_seq.models.configuration_rnn_tagger import RnnTaggerConfig
from hf_seq.models.modeling_rnn_tagger import RnnTaggerForTokenClassification

from .base import config_fields
from .vocabulary import Vocabulary, VocabularyOptions

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)

Tagger = tuple[RnnTaggerForTokenClassification, TokenizersBackend]

TRAINING_ONLY_OPTIONS = {"dropout", "word_dropout", "intent_loss_weight", "freeze_word_embeddings"}
# The axes that run over tags, by the end of a parameter's name.
TAG_AXES = {
    ".classifier.weight": (0,),
    ".classifier.bias": (0,),
    ".intent_signal.weight": (0,),
    ".transitions.start": (0,),
    ".transitions.pairs": (0, 1),
    ".output.weight": (0,),
    ".output.bias": (0,),
    ".feedback.weight": (1,),
}


def build_tagger(
    dataset: "Dataset",
    start: Tagger | None = None,
    *,
    min_count: int = 2,
    lowercase: bool | None = None,
    vectors: str | None = None,
    extra_vector_words: int = 20_000,
    keep_labels: bool | None = None,
    **config_options: Any,
) -> Tagger:
    """A model and a tokenizer that fit `dataset`, ready to train.

    Args:
        start: a trained model and its tokenizer. The result knows the new words too, and keeps the weights of every
            word, tag and intent that it shares with them.
        min_count: how often a word must occur to get a vector of its own.
        lowercase: whether to ignore letter case. By default a new model does.
        vectors: a GloVe or word2vec text file, or a model whose input embeddings to start from.
        extra_vector_words: how many of the commonest words of `vectors` to know besides those in `dataset`.
        keep_labels: whether to keep the labels of `start` that `dataset` lacks. By default they stay if most of
            the labels in `dataset` are known, and go if it is about something else. No intent stays if
            `dataset` has none.
        config_options: fields of `RnnTaggerConfig`.
    """
    fields = config_fields(RnnTaggerConfig, config_options, start and start[0].config, TRAINING_ONLY_OPTIONS)
    config = RnnTaggerConfig(**fields)
    base = None if start is None else start[1]
    annotations = list(starmap(annotate_text, iterate_slot_rows(dataset)))
    texts = [check_text(annotation.text, f"dataset[{index}]") for index, annotation in enumerate(annotations)]
    affix_patterns = learn_affix_patterns(annotations, base)
    texts = split_affixes(texts, affix_patterns)
    vocabulary = Vocabulary(texts, VocabularyOptions(min_count, lowercase, vectors, extra_vector_words), config, base)
    tokenizer = vocabulary.tokenizer
    add_affix_patterns(tokenizer.backend_tokenizer, affix_patterns)

    # Every slot gets an I- tag, which the later letters of an unknown word need even if no value has two words.
    slots = sorted({split_tag(tag)[1] for tags in dataset["tags"][:] for tag in tags} - {""})
    tags = ["O", *(f"{prefix}-{slot}" for slot in slots for prefix in "BI")]
    intents = sorted(set(dataset["intent"][:])) if "intent" in dataset.column_names else []
    if max(len(tags), len(intents)) > MAX_LABELS:
        raise InputError(
            f"{len(tags)} tags and {len(intents)} intents: over {MAX_LABELS} of either. Check the columns."
        )
    if len(tags) == 1 and not intents:
        raise InputError("The training data has no slots and no intents, so there is nothing to learn.")
    if start is not None:
        tags, intents = _merge_labels(start[0].config, tags, intents, keep_labels)
        if start[0].config.has_intent_signal and not intents:
            fields["intent_signal"] = True  # The checkpoint's tag scores depend on it.
    logger.info("The model has %d slots, %d intents and %d tokens.", len(tags) // 2, len(intents), len(tokenizer))
    fields |= {"vocab_size": len(base or tokenizer), "id2label": dict(enumerate(tags)), "intents": intents}
    model = RnnTaggerForTokenClassification(RnnTaggerConfig(**fields))
    if start is not None:
        _carry_weights(start[0], model)
    vocabulary.install(model)
    return model, tokenizer


def _merge_labels(
    old: RnnTaggerConfig, tags: list[str], intents: list[str], keep: bool | None
) -> tuple[list[str], list[str]]:
    new = {tag for tag in tags if tag.startswith("B-")} | set(intents)
    if keep is None:
        keep = 2 * len(new & {*old.tags, *old.intents}) > len(new)
    kept_tags = [tag for tag in old.tags if keep or tag in tags]
    # Without intents in the data, the encoder would drift away from the intent head.
    kept_intents = [intent for intent in old.intents if keep or intent in intents] if intents else []
    logger.info(
        "Keeping %d of the checkpoint's %d tags and %d of its %d intents (see --keep_labels).",
        *map(len, (kept_tags, old.tags, kept_intents, old.intents)),
    )
    return list(dict.fromkeys(kept_tags + tags)), list(dict.fromkeys(kept_intents + intents))


def _carry_weights(old: RnnTaggerForTokenClassification, new: RnnTaggerForTokenClassification) -> None:
    """Copy `old` into `new`, matching tags and intents by name."""
    tags, intents = _shared(old.config.tags, new.config.tags), _shared(old.config.intents, new.config.intents)
    targets = new.state_dict()
    if "intent_signal.weight" in targets:
        targets["intent_signal.weight"].zero_()  # If `old` had none, the tags start out as they were.
    for name, source in old.state_dict().items():
        if name not in targets:
            continue
        places: list[Tensor] = [torch.arange(size) for size in targets[name].shape]
        shared, axes = tags, next((axes for end, axes in TAG_AXES.items() if f".{name}".endswith(end)), ())
        if name.startswith("intent_classifier"):
            shared, axes = intents, (0,)
        for axis in axes:
            source, places[axis] = source.cpu().index_select(axis, shared[0]), shared[1]
        targets[name][torch.meshgrid(places, indexing="ij")] = source.to(targets[name])


def _shared(old: Sequence[str], new: Sequence[str]) -> list[Tensor]:
    """Where the names in both stand in `old`, and where in `new`."""
    names = [name for name in new if name in old]
    return [torch.tensor([own.index(name) for name in names], dtype=torch.long) for own in (old, new)]
