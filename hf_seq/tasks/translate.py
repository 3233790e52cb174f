import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch

from hf_seq.data.collate import pad_rows
from hf_seq.data.options import ReadOptions
from hf_seq.data.parallel_files import find_parallel_splits, read_pairs
from hf_seq.data.parallel_inputs import read_sources
from hf_seq.data.phrases import generate_phrases
from hf_seq.data.sources import Split
from hf_seq.data.spool import column_values
from hf_seq.errors import InputError
from hf_seq.models.configuration_nse_seq2seq import NSESeq2SeqConfig
from hf_seq.models.hub_model import IGNORED
from hf_seq.models.linear import HAS_BFLOAT16
from hf_seq.models.modeling_nse_seq2seq import NSEForConditionalGeneration
from hf_seq.models.nse import MAX_SLOTS
from hf_seq.muon import Muon
from hf_seq.pipelines.translating import TranslatingPipeline

from .base import Scores, Setup, Task
from .translator_setup import MAX_PIECES, VOCABULARY_SIZE, PairExamples, build_translator, sides_of

if TYPE_CHECKING:
    from datasets import Dataset

VALIDATION_PAIRS = 1500
LABEL_SMOOTHING = 0.1
# The fields that the card shows. The complete config also contains the directory that the model was loaded from.
CARD_CONFIG_FIELDS = (
    "form",
    "hidden_size",
    "vocab_size",
    "source_lang",
    "target_lang",
    "longest_source",
    "most_sentences",
    "max_length_ratio",
)


@dataclass
class TranslateOptions:
    vocab_size: int | None = field(
        default=None, metadata={"help": f"Pieces for both languages together. Default: up to {VOCABULARY_SIZE}."}
    )
    max_pieces: int = field(default=MAX_PIECES, metadata={"help": "Longer training pairs are left out, and listed."})


def collate_pairs(examples: Sequence[Any], pad_token_id: int) -> dict[str, Any]:
    return pad_rows(examples, {"input_ids": pad_token_id, "labels": IGNORED}) | {"output_logits": False}


def _greedy(pipeline: Any) -> TranslatingPipeline:
    greedy = TranslatingPipeline(pipeline.model, pipeline.tokenizer, device=pipeline.device, num_beams=1)
    greedy.reports_loops = False
    return greedy


class TranslateTask(Task):
    name = "translate"
    model_class = NSEForConditionalGeneration
    config_class = NSESeq2SeqConfig
    options_class = TranslateOptions
    reading_flags = ("source_lang", "target_lang", "text_column", "label_column")
    pipeline_class = TranslatingPipeline
    hub_task = "translation"
    template = "translate.md"
    score_names: ClassVar = {
        "bleu": "BLEU",
        "bleu_lowercase": "BLEU, lower-cased",
        "bleu_short": "BLEU, up to 25 words",
        "chrf": "chrF",
    }
    selection_score = "mean_score"
    plain_scores = tuple(score_names)
    plain_digits = 1
    generated_data = "English and German sentences that hf_seq generates"

    def find(self, source: str, role: str, options: ReadOptions) -> dict[str, Split]:
        return find_parallel_splits(source, role, options)

    def read(self, split: Split, options: ReadOptions) -> "Dataset":
        return read_pairs(split, options)

    def read_options(self, config: Any, given: ReadOptions) -> ReadOptions:
        own = {"source_lang": config.source_lang, "target_lang": config.target_lang}
        if config.source_lang and (given.target_lang, given.source_lang) == tuple(own.values()):
            raise InputError(f"This model translates from {config.source_lang} to {config.target_lang}.")
        return replace(given, **{name: getattr(given, name) or value for name, value in own.items()})

    def generate(self, options: TranslateOptions, seed: int, roles: Sequence[str]) -> dict[str, "Dataset"]:
        return {role: generate_phrases(2000 if role == "train" else 200, role) for role in roles}

    def groups_of(self, dataset: "Dataset") -> Iterable[Hashable]:
        return column_values(dataset, dataset.column_names[0])

    def training_defaults(self, num_examples: int) -> dict[str, Any]:
        return {
            "per_device_train_batch_size": 16 if num_examples < 500 else 32 if num_examples < 10_000 else 128,
            "num_train_epochs": max(10, math.ceil(min(100, 4000 / num_examples))),
            "learning_rate": 6e-3,
            "warmup_steps": 0.05,
            "weight_decay": 0.1,
            "adam_beta2": 0.98,
        } | ({"bf16": True} if HAS_BFLOAT16 and not torch.accelerator.is_available() else {})

    def set_up(self, train: "Dataset", options: TranslateOptions, model_options: dict[str, Any], start: Any) -> Setup:
        if not 0 < options.max_pieces < MAX_SLOTS:
            raise InputError(f"--max_pieces must be from 1 to {MAX_SLOTS - 1}.")
        fields = model_options if start else {"label_smoothing": LABEL_SMOOTHING} | model_options
        model, tokenizer = build_translator(
            train, start and (start.model, start.tokenizer), **asdict(options), **fields
        )
        examples = PairExamples(train, tokenizer, options.max_pieces)
        if not len(examples):
            raise InputError("No pair is left to train on. At {}, {}. See --max_pieces.".format(*examples.left_out[0]))
        collator = partial(collate_pairs, pad_token_id=model.config.pad_token_id)
        return Setup(model, tokenizer, examples, collator, None, Muon, even_batches=True, left_out=examples.left_out)

    def validate(self, pipeline: Any, dataset: "Dataset") -> Scores:
        """Greedy and on a sample, which ranks checkpoints alike in a small part of the time."""
        scores = self.evaluate(
            _greedy(pipeline), dataset.select(range(0, len(dataset), -(-len(dataset) // VALIDATION_PAIRS)))
        )
        # BLEU alone is 0 for texts of under four words.
        return scores | {"mean_score": (float(scores["bleu"]) + float(scores["chrf"])) / 2}

    def evaluate(self, pipeline: Any, dataset: "Dataset") -> Scores:
        # `evaluate` takes a second to import, which predicting need not pay.
        from hf_seq.metrics import TranslationScores

        sources, references = sides_of(dataset)
        found = [answer["translation_text"] for answer in pipeline(sources)]
        return TranslationScores(keep_in_memory=True).compute(predictions=found, references=references, sources=sources)

    def read_inputs(self, pipeline: Any, path: Path | None, options: ReadOptions) -> Iterator[list[str]]:
        return read_sources(path, options)

    def show(self, answer: Any) -> str:
        return " ".join(answer["translation_text"].splitlines())

    def plot(self, pipeline: Any, given: str, answer: Any, path: Path) -> None:
        from hf_seq.translation_plots import plot_translation

        plot_translation(pipeline, given, path)

    def card_details(self, pipeline: Any, splits: dict[str, "Dataset"]) -> dict[str, Any]:
        return {
            "config": {name: getattr(pipeline.model.config, name) for name in CARD_CONFIG_FIELDS},
            "num_beams": pipeline.model.generation_config.num_beams,
            "greedy": self.evaluate(_greedy(pipeline), splits.get("test", splits["validation"])),
            "validation_pairs": min(VALIDATION_PAIRS, len(splits["validation"])),
        }
