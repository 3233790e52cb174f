import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from hf_seq.adversary import Adversary
from hf_seq.data.collate import pad_rows
from hf_seq.data.flights import generate_flights
from hf_seq.data.options import ReadOptions
from hf_seq.data.slot_examples import SlotExamples
from hf_seq.data.slot_files import read_slots
from hf_seq.data.slot_inputs import read_utterances
from hf_seq.data.sources import Split
from hf_seq.models.configuration_rnn_tagger import RnnTaggerConfig
from hf_seq.models.hub_model import IGNORED
from hf_seq.models.modeling_rnn_tagger import RnnTaggerForTokenClassification
from hf_seq.pipelines.batched import BatchedPipeline
from hf_seq.pipelines.slot_filling import SlotFillingPipeline

from .base import Scores, Setup, Task, without_shares
from .tagger_setup import build_tagger
from .vocabulary import VocabularyOptions

if TYPE_CHECKING:
    from datasets import Dataset


@dataclass
class SlotOptions(VocabularyOptions):
    keep_labels: bool | None = field(
        default=None,
        metadata={"help": "With --model, keep labels that the data lacks. Default: if most of the data's are known."},
    )
    value_swap: float = field(default=0.5, metadata={"help": "Chance that a slot takes another of its values."})
    punctuation_noise: float = field(default=0.1, metadata={"help": "Chance of each kind of added punctuation."})
    repeat_rare_intents: bool = field(default=True, metadata={"help": "Show rare intents several times an epoch."})
    adversarial_step: float = field(
        default=0.1, metadata={"help": "Relative size of the adversarial change to word vectors. 0 halves the time."}
    )


class SlotsTask(Task):
    name = "slots"
    model_class = RnnTaggerForTokenClassification
    config_class = RnnTaggerConfig
    options_class = SlotOptions
    reading_flags = ("text_column", "label_column", "intent_column")
    pipeline_class = SlotFillingPipeline
    hub_task = "token-classification"
    score_names: ClassVar = {
        "slot_f1": "Slot F1",
        "intent_accuracy": "Intent accuracy",
        "sentence_accuracy": "Sentence accuracy",
    }
    template = "slots.md"
    exports_to_onnx = True
    selection_score = "mean_score"
    generated_data = "a small flight-booking corpus that hf_seq generates"

    def read(self, split: Split, options: ReadOptions) -> "Dataset":
        return read_slots(split, options)

    def generate(self, options: SlotOptions, seed: int, roles: Sequence[str]) -> dict[str, "Dataset"]:
        corpus = generate_flights(1400)
        parts = {"train": range(1000), "validation": range(1000, 1200), "test": range(1200, 1400)}
        return {role: corpus.select(parts[role]) for role in roles}

    def labels_of(self, dataset: "Dataset") -> list[set[Hashable]]:
        return [{*row["tags"], ("intent", row.get("intent"))} for row in dataset.to_list()]

    def training_defaults(self, num_examples: int) -> dict[str, Any]:
        is_small = num_examples < 500
        # Few examples need many passes over them, and many examples few.
        epochs = max(10, math.ceil(min(200, 1500 / math.sqrt(num_examples))))
        return {
            "per_device_train_batch_size": 16 if is_small else 32,
            # A handful of held-out utterances would often favour a half-trained model by luck.
            "eval_steps": 0.5 if is_small else 0.1,
            "num_train_epochs": epochs,
            "learning_rate": 8e-3,
            "weight_decay": 0.1,
        }

    def set_up(
        self, train: "Dataset", options: SlotOptions, model_options: dict[str, Any], start: BatchedPipeline | None
    ) -> Setup:
        building = without_shares(options, "value_swap", "punctuation_noise", "adversarial_step")
        repeat = building.pop("repeat_rare_intents")
        previous: Any = start and (start.model, start.tokenizer)
        model, tokenizer = build_tagger(train, previous, **building, **model_options)
        examples = SlotExamples(train, tokenizer, model.config, options.value_swap, options.punctuation_noise, repeat)
        padding = {"input_ids": model.config.pad_token_id, "labels": IGNORED}
        adversary = Adversary(model.tagger.embeddings, options.adversarial_step) if options.adversarial_step else None
        return Setup(model, tokenizer, examples, partial(pad_rows, padding=padding), adversary)

    def evaluate(self, pipeline: BatchedPipeline, dataset: "Dataset") -> Scores:
        # `evaluate` takes a second to import, which predicting need not pay.
        from .slot_scores import score_slots

        return score_slots(pipeline, dataset)

    def read_inputs(self, pipeline: BatchedPipeline, path: Path | None, options: ReadOptions) -> Iterator[list[Any]]:
        return read_utterances(path, options)

    def show(self, answer: Any) -> str:
        rows = [(slot["slot"], slot["value"], slot["score"]) for slot in answer["slots"]]
        if answer["intent"] is not None:
            rows.insert(0, ("intent", answer["intent"], answer["intent_score"]))
        width = max((len(name) for name, _, _ in rows), default=0)
        return "\n".join(
            [answer["text"], *(f"  {name:{width}}  {value}  ({score:.2f})" for name, value, score in rows)]
        )

    def card_details(self, pipeline: BatchedPipeline, splits: dict[str, "Dataset"]) -> dict[str, Any]:
        config = pipeline.model.config
        return {
            "config": config.to_dict() | {"num_directions": config.num_directions},
            "slots": [tag[2:] for tag in config.tags if tag.startswith("B-")],
        }
