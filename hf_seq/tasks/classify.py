import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch

from hf_seq.adversary import Adversary
from hf_seq.data.class_files import read_labelled
from hf_seq.data.class_inputs import read_unlabelled
from hf_seq.data.class_tables import as_number, label_names
from hf_seq.data.collate import pad_rows
from hf_seq.data.limits import MAX_LABELS
from hf_seq.data.options import ReadOptions
from hf_seq.data.reviews import generate_reviews
from hf_seq.data.sources import Split
from hf_seq.data.spool import column_values
from hf_seq.errors import InputError
from hf_seq.models.configuration_nse import DOCUMENT_FORMS, PAIR_FORMS, NSEConfig
from hf_seq.models.modeling_nse import NSEForSequenceClassification
from hf_seq.models.nse import MAX_SLOTS
from hf_seq.muon import Muon
from hf_seq.pipelines.classifying import ClassifyingPipeline

from .base import Scores, Setup, Task, without_shares
from .classifier_setup import ClassExamples, build_classifier
from .vocabulary import VocabularyOptions

if TYPE_CHECKING:
    from datasets import Dataset


@dataclass
class ClassifyOptions(VocabularyOptions):
    problem_type: Literal["single_label_classification", "multi_label_classification", "regression"] | None = field(
        default=None,
        metadata={"help": "Default: lists are several labels, and over 21 values with fractions a regression."},
    )
    adversarial_step: float = field(
        default=0.05, metadata={"help": "Relative size of the adversarial change to word vectors. 0 halves the time."}
    )
    adversarial_start: float = field(
        default=0.0, metadata={"help": "Share of the run to train without it first, since it slows early learning."}
    )


class ClassifyTask(Task):
    name = "classify"
    model_class = NSEForSequenceClassification
    config_class = NSEConfig
    options_class = ClassifyOptions
    reading_flags = ("text_column", "text_pair_column", "label_column", "group_column")
    pipeline_class = ClassifyingPipeline
    hub_task = "text-classification"
    template = "classify.md"
    score_names: ClassVar = {
        "accuracy": "Accuracy",
        "macro_f1": "Macro F1",
        "micro_f1": "Micro F1",
        "map": "MAP",
        "mrr": "MRR",
        "pearson": "Pearson",
        "mse": "MSE",
    }
    selection_score = "mean_score"
    error_scores = plain_scores = ("mse",)
    generated_data = "one-line reviews that hf_seq generates"

    def read(self, split: Split, options: ReadOptions) -> "Dataset":
        return read_labelled(split, options)

    def generate(self, options: ClassifyOptions, seed: int, roles: Sequence[str]) -> dict[str, "Dataset"]:
        return {role: generate_reviews(2000 if role == "train" else 300, role) for role in roles}

    def labels_of(self, dataset: "Dataset") -> Iterable[Iterable[Hashable]]:
        names = {name for label in column_values(dataset, "label") for name in label_names(label)}
        # A regression's values are nearly all unique, and none needs keeping.
        is_continuous = len(names) > min(MAX_LABELS, len(dataset) / 4) and None not in map(as_number, names)
        return super().labels_of(dataset) if is_continuous else map(label_names, column_values(dataset, "label"))

    def groups_of(self, dataset: "Dataset") -> Iterable[Hashable]:
        return column_values(dataset, "group") if "group" in dataset.column_names else super().groups_of(dataset)

    def training_defaults(self, num_examples: int) -> dict[str, Any]:
        return {
            "per_device_train_batch_size": 16 if num_examples < 500 else 32,
            "eval_steps": 0.5 if num_examples < 500 else 0.1,
            "num_train_epochs": max(3, math.ceil(min(60, 500 / math.sqrt(num_examples)))),
            "learning_rate": 4e-3,
            "weight_decay": 0.1,
        }

    def set_up(self, train: "Dataset", options: ClassifyOptions, model_options: dict[str, Any], start: Any) -> Setup:
        building = without_shares(options, "adversarial_step", "adversarial_start")
        model, tokenizer = build_classifier(
            train, start and (start.model, start.tokenizer), **building, **model_options
        )
        examples = ClassExamples(train, tokenizer, model.config)
        for index in (
            np.flatnonzero(examples.rows.lengths() > MAX_SLOTS) if model.config.form not in DOCUMENT_FORMS else []
        ):
            row = examples.rows[int(index)]
            if model.nse.read(torch.tensor([row]), None).parts.bincount().max() > MAX_SLOTS:
                opening = tokenizer.decode(row[:12])
                raise InputError(f"The example that opens {opening!r} has a text of over {MAX_SLOTS:,} words.")
        collator = partial(pad_rows, padding={"input_ids": model.config.pad_token_id})
        adversary = Adversary(model.nse.embeddings, options.adversarial_step, options.adversarial_start)
        return Setup(model, tokenizer, examples, collator, adversary if adversary.step else None, Muon)

    def finish(self, model: NSEForSequenceClassification) -> None:
        model.nse.embeddings.fold_projection()

    def check(self, pipeline: Any, dataset: "Dataset") -> None:
        config, labels = pipeline.model.config, dataset["label"][:]
        if (is_paired := "text_pair" in dataset.column_names) != (config.form in PAIR_FORMS):
            raise InputError(
                f"it has {'pairs' if is_paired else 'no pairs'}, unlike the model. See --text_pair_column."
            )
        if isinstance(labels[0], list) and config.problem_type != "multi_label_classification":
            raise InputError("it has lists of labels, and the model gives one.")
        for label in labels if config.problem_type == "regression" else []:
            if as_number(label) is None:
                raise InputError(f"the model gives numbers, and {label!r} is none.")

    def evaluate(self, pipeline: Any, dataset: "Dataset") -> Scores:
        # `evaluate` takes a second to import, which predicting need not pay.
        from .class_scores import score_classes

        return score_classes(pipeline, dataset)

    def read_inputs(self, pipeline: Any, path: Path | None, options: ReadOptions) -> Iterator[list[Any]]:
        return read_unlabelled(path, options, pipeline.model.config.form in PAIR_FORMS)

    def show(self, answer: Any) -> str:
        if None in answer.values():
            return "null"
        if "value" in answer:
            return str(answer["value"])
        return ", ".join(f"{own['label']} ({own['score']:.2f})" for own in answer.get("labels", [answer])) or "(none)"

    def plot(self, pipeline: Any, given: Any, answer: Any, path: Path) -> None:
        from hf_seq.nse_plots import plot_reads

        plot_reads(pipeline, given, self.show(answer), path)

    def card_details(self, pipeline: Any, splits: dict[str, "Dataset"]) -> dict[str, Any]:
        config = pipeline.model.config
        return {"config": config.to_dict() | {"problem_type": config.problem_type}, "labels": config.label_names}
