"""An NSE classifier and its tokenizer for a data set: new, or adapted from a checkpoint."""

import logging
import random
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any

from transformers import TokenizersBackend

from hf_seq.data.batches import in_batches
from hf_seq.data.class_tables import as_number, label_names, without_indicators
from hf_seq.data.limits import MAX_LABELS, check_text
from hf_seq.data.records import dataset_rows
from hf_seq.data.spool import StoredRows, column_values
from hf_seq.data.token_rows import token_rows
from hf_seq.data.word_tokenizer import SENTENCE_END, length_in_words
from hf_seq.errors import InputError
from hf_seq.models.configuration_nse import DOCUMENT_FORMS, PAIR_FORMS, NSEConfig
from hf_seq.models.modeling_nse import NSEForSequenceClassification

from .base import config_fields
from .vocabulary import Vocabulary, VocabularyOptions

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)

Classifier = tuple[NSEForSequenceClassification, TokenizersBackend]

SHOWN_LABELS = 8
MAX_RATINGS = 21  # Half points from 0 to 10.
DOCUMENT_MEAN_WORDS, DOCUMENT_LONGEST_WORDS = 50, 500
TRAINING_ONLY_OPTIONS = ("dropout", "word_dropout", "rating_smoothing", "freeze_word_embeddings")
DEFAULTS = {"hidden_size": 128, "classifier_size": 128, "word_input": "both"}


def build_classifier(
    dataset: "Dataset",
    start: Classifier | None = None,
    *,
    problem_type: str | None = None,
    min_count: int = 2,
    lowercase: bool | None = None,
    vectors: str | None = None,
    extra_vector_words: int = 20_000,
    **config_options: Any,
) -> Classifier:
    """A model and a tokenizer that fit `dataset`, which has `text`, `label` and for pairs `text_pair`.

    The options are those of `hf-seq train classify`. With `start`, the result keeps its weights, but for the
    classifier's rows of labels that are new.
    """
    labels, is_paired = _labels(dataset), "text_pair" in dataset.column_names
    texts = (
        check_text(text, f"dataset[{index}][{name!r}]")
        for name in ["text", "text_pair"][: 1 + is_paired]
        for index, text in enumerate(column_values(dataset, name))
    )
    fields = config_fields(NSEConfig, config_options, start and start[0].config, TRAINING_ONLY_OPTIONS)
    if start is None:
        form = fields.get("form") or ("mma_attention" if is_paired else _form(column_values(dataset, "text")))
        pooling = "mean" if form in DOCUMENT_FORMS else "max"
        fields = DEFAULTS | {"form": form, "pooling": pooling, "mark_matches": is_paired} | fields
    if (fields["form"] in PAIR_FORMS) != is_paired:
        forms = "pairs, which need one of" if is_paired else "single texts, which need none of"
        raise InputError(f"The data has {forms} the forms {', '.join(PAIR_FORMS)}. The model's is {fields['form']}.")
    problem_type, names = _read_labels(labels, problem_type)
    if fields.get("rating_smoothing") and not ratings_of(names):
        raise InputError("--rating_smoothing needs three or more labels that are numbers.")
    options = VocabularyOptions(min_count, lowercase, vectors, extra_vector_words)
    vocabulary = Vocabulary(texts, options, NSEConfig(**fields), start and start[1], mark_sentences=True)
    tokenizer = vocabulary.tokenizer
    shown = ", ".join(repr(name[:30]) for name in names[:SHOWN_LABELS]) + ", ..." * (len(names) > SHOWN_LABELS)
    kind = problem_type.replace("_", " ")
    logger.info("The model's form is %s, for %s, with %d labels: %s.", fields["form"], kind, len(names), shown)
    fields |= {"vocab_size": len(start[1] if start else tokenizer), "id2label": dict(enumerate(names))}
    fields |= {"problem_type": problem_type, "sentence_token_id": tokenizer.convert_tokens_to_ids(SENTENCE_END)}
    model = NSEForSequenceClassification(NSEConfig(**fields))
    if start is not None:
        _carry_weights(start[0], model)
    if problem_type == "regression":
        values, config = encode_labels(labels, model.config), model.config
        config.value_mean, config.value_deviation = fmean(values), pstdev(values) or 1.0
        if start is not None and start[0].config.problem_type == problem_type:
            config.update({name: getattr(start[0].config, name) for name in ("value_mean", "value_deviation")})
    vocabulary.install(model)
    return model, tokenizer


def texts_of(dataset: "Dataset") -> Iterator[Any]:
    """Each text, or each pair as a tuple."""
    texts = column_values(dataset, "text")
    return (
        zip(texts, column_values(dataset, "text_pair"), strict=True) if "text_pair" in dataset.column_names else texts
    )


def ratings_of(names: Sequence[str]) -> list[float]:
    """The labels' values, if there are three or more and all are numbers."""
    numbers: list[Any] = [as_number(name) for name in names]
    return numbers if len(numbers) > 2 and None not in numbers else []


def encode_labels(labels: Sequence[Any], config: NSEConfig) -> list[Any]:
    """The `labels` that the model takes: class numbers, rows of 0 and 1, or values."""
    if config.problem_type == "regression":
        return [as_number(str(label)) for label in labels]
    if config.problem_type == "multi_label_classification":
        names = config.label_names
        return [[float(name in present) for name in names] for present in map(set, map(label_names, labels))]
    ids = {name: index for index, name in enumerate(config.label_names)}
    return [ids[str(label)] for label in labels]


def _labels(dataset: "Dataset") -> list[Any]:
    """By name, also where the data set holds class numbers or rows of 0 and 1."""
    labels = [row["label"] for _, row in dataset_rows(dataset.select_columns("label"), "")]
    return without_indicators(labels) if isinstance(labels[0], list) else labels


def _form(texts: Iterable[str]) -> str:
    lengths = list(map(length_in_words, texts))
    return "nse_lstm" if fmean(lengths) > DOCUMENT_MEAN_WORDS or max(lengths) > DOCUMENT_LONGEST_WORDS else "sentence"


def _read_labels(labels: Sequence[Any], problem_type: str | None) -> tuple[str, list[str]]:
    names = sorted({name for label in labels for name in label_names(label)})
    numbers, are_lists = [as_number(name) for name in names], isinstance(labels[0], list)
    if problem_type is None:
        is_continuous = None not in numbers and len(names) > MAX_RATINGS and any((own or 0) % 1 for own in numbers)
        kind = "multi" if are_lists else "single"
        problem_type = "regression" if is_continuous and not are_lists else f"{kind}_label_classification"
    if are_lists and problem_type != "multi_label_classification":
        raise InputError(f"The labels are lists, which {problem_type} cannot take.")
    if problem_type == "regression":
        if None in numbers:
            raise InputError(f"Regression needs numbers as labels, not {names[numbers.index(None)]!r}.")
        return problem_type, ["value"]
    if len(names) > MAX_LABELS:
        raise InputError(
            f"There are {len(names):,} labels, over {MAX_LABELS:,}. Check --label_column and --problem_type."
        )
    if len(names) < 2:
        raise InputError(f"The training data has {len(names)} distinct label, so there is nothing to learn.")
    return problem_type, names if None in numbers else sorted(names, key=lambda name: as_number(name) or 0)


def _carry_weights(old: NSEForSequenceClassification, new: NSEForSequenceClassification) -> None:
    weights, fresh = old.state_dict(), new.state_dict()
    for name in ("classifier.weight", "classifier.bias"):
        for row, label in enumerate(new.config.label_names):
            if label in old.config.label2id:
                fresh[name][row] = weights[name][old.config.label2id[label]]
        weights[name] = fresh[name]
    new.load_state_dict(weights)


class ClassExamples:
    """Tokenised examples, for `Trainer` and `DataCollatorWithPadding` too."""

    def __init__(self, dataset: "Dataset", tokenizer: TokenizersBackend, config: NSEConfig) -> None:
        self.labels = encode_labels(_labels(dataset), config)
        self.rows = StoredRows(row for batch in in_batches(texts_of(dataset)) for row in token_rows(tokenizer, batch))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"input_ids": self.rows[index], "labels": self.labels[index]}

    def draw(self, indices: Iterable[int], rng: random.Random) -> tuple[list[dict[str, Any]], list[int]]:
        examples = [self[index] for index in indices]
        return examples, [len(example["input_ids"]) for example in examples]
