"""What the five pointer tasks share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from transformers import PreTrainedConfig

from hf_seq.data import point_files
from hf_seq.data.options import ReadOptions
from hf_seq.data.point_sets import DataCollatorForPointing, PointExamples, to_dataset, to_instances
from hf_seq.data.sources import Split
from hf_seq.errors import InputError, located
from hf_seq.models.configuration_pointer_net import PointerNetConfig
from hf_seq.models.modeling_pointer_net import PointerNetModel
from hf_seq.models.options import option_fields
from hf_seq.muon import Muon
from hf_seq.pipelines.pointing import PointingPipeline
from hf_seq.problems import Instance, find_problem

from .base import Scores, Setup, Task, config_fields

if TYPE_CHECKING:
    from datasets import Dataset

# Options that leave the weights' shapes and meaning alone.
FINE_TUNING_OPTIONS = ("policy_starts", "dropout")
# Clipped this hard, every gradient has the same norm, so batches of small and of large instances weigh alike.
OPTIMIZING = {"adam_beta2": 0.98, "max_grad_norm": 0.02, "warmup_steps": 0.03}


class PointingTask(Task):
    model_class = PointerNetModel
    config_class = PointerNetConfig
    reading_flags = ("point_columns", "label_column", "group_column")
    pipeline_class = PointingPipeline
    hub_task = "other"
    template = "pointing.md"
    attention_defaults: ClassVar[dict[str, Any]]  # The sizes of the attention form, which is a task's default.

    def owns(self, config: PreTrainedConfig) -> bool:
        return super().owns(config) and config.problem == self.name

    def read(self, split: Split, options: ReadOptions) -> "Dataset":
        return to_dataset(point_files.read_split(split, find_problem(self.name), options))

    def build(
        self, instances: Sequence[Instance], defaults: dict[str, Any], given: dict[str, Any], start: Any
    ) -> PointerNetModel:
        """A new model for `instances`, or the one in the pipeline `start`."""
        sizes, width = {len(own.points) for own in instances}, instances[0].points.shape[1]
        if start is not None:
            config = start.model.config
            given = config_fields(PointerNetConfig, {"policy_starts": 0} | given, config, FINE_TUNING_OPTIONS)
            if width != config.input_size:
                raise InputError(f"The model takes items of {config.input_size} numbers, and the data has {width}.")
            config.update(given)
            config.validate()
            model = start.model
        else:
            architecture = given.get("architecture", "attention")
            chosen = defaults | (self.attention_defaults if architecture == "attention" else {}) | given
            chosen |= {"architecture": architecture, "num_points": max(sizes) if "seq2seq" in architecture else None}
            if chosen.get("scaling") == "standard":
                features = np.concatenate([own.points for own in instances])
                deviations = np.where(np.ptp(features, 0) > 0, features.std(0), 1)
                chosen |= {"feature_means": features.mean(0).tolist(), "feature_deviations": deviations.tolist()}
            model = PointerNetModel(PointerNetConfig(problem=self.name, input_size=width, **chosen))
        if model.config.num_points and sizes != {model.config.num_points}:
            found = f"{min(sizes)} to {max(sizes)}" if len(sizes) > 1 else max(sizes)
            raise InputError(f"A seq2seq baseline serves {model.config.num_points} points only; the data has {found}.")
        return model

    def assemble(self, model: PointerNetModel, examples: PointExamples) -> Setup:
        # An encoder learns several times faster under Muon; a bare scorer grows steeper under AdamW.
        optimizer = Muon if model.config.num_hidden_layers else None
        return Setup(model, None, examples, DataCollatorForPointing(), optimizer=optimizer)

    def check(self, pipeline: Any, dataset: "Dataset") -> None:
        for number, instance in enumerate(to_instances(dataset), start=1):
            with located(f"example {number}"):
                pipeline.network_input(pipeline.problem.check(instance))

    def evaluate(self, pipeline: Any, dataset: "Dataset") -> Scores:
        # `datasets` takes most of a second to import, which predicting need not pay.
        from .pointing_scores import score_pointing

        return score_pointing(pipeline, dataset)

    def read_inputs(self, pipeline: Any, path: Path | None, options: ReadOptions) -> Iterator[list[Any]]:
        return point_files.read_inputs(path, pipeline.problem, options)

    def show(self, answer: Any) -> str:
        shown, gap = (answer["point_names"], ", ") if "point_names" in answer else (answer["indices"], " ")
        parts = ["-".join(map(str, own)) if isinstance(own, list) else str(own) for own in shown]
        notes = [f"{name.replace('_', ' ')}: {value}" for name, value in answer.items() if not isinstance(value, list)]
        return "\n  ".join([gap.join(parts) or "(nothing)", *notes])

    def plot(self, pipeline: Any, given: Any, answer: Any, path: Path) -> None:
        from hf_seq.pointer_plots import plot_answer

        choices, attention = pipeline.attend(given)
        plot_answer(pipeline.problem, given, answer, choices, attention, path)

    def card_details(self, pipeline: Any, splits: dict[str, "Dataset"]) -> dict[str, Any]:
        config = pipeline.model.config
        shown = ("input_size", "num_points", *(own.name for own in option_fields(PointerNetConfig)))
        sizes = [len(own.points) for own in to_instances(splits["train"])]
        return {"config": {name: getattr(config, name) for name in shown}, "sizes": [min(sizes), max(sizes)]}
