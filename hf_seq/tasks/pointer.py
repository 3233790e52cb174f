"""The user's own items, to select from or to order."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hf_seq.data.pages import generate_pages
from hf_seq.data.point_sets import PointExamples, to_instances
from hf_seq.errors import InputError, located
from hf_seq.problems import Instance, find_problem
from hf_seq.problems.base import ITEM_STRUCTURES

from .base import Setup
from .pointing import OPTIMIZING, PointingTask

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)


@dataclass
class PointerOptions:
    """The task has no flags beyond the model's."""


class PointerTask(PointingTask):
    name = "pointer"
    options_class = PointerOptions
    attention_defaults: ClassVar = {"hidden_size": 64, "num_hidden_layers": 2}
    score_names: ClassVar = {"accuracy": "Exact answers", "link_accuracy": "Right successions", "item_f1": "Item F1"}
    selection_score = "mean_score"
    generated_data = "pages of text boxes, with their reading order, that hf_seq generates"

    def generate(self, options: PointerOptions, seed: int, roles: Sequence[str]) -> dict[str, "Dataset"]:
        return {role: generate_pages(2000 if role == "train" else 500, role) for role in roles}

    def training_defaults(self, num_examples: int) -> dict[str, Any]:
        return OPTIMIZING | {
            "per_device_train_batch_size": 16 if num_examples < 2000 else 32,
            "num_train_epochs": max(3, math.ceil(min(200, 1200 / math.sqrt(num_examples)))),
            "learning_rate": 5e-3,
            "weight_decay": 0.05,
        }

    def set_up(self, train: "Dataset", options: PointerOptions, model_options: dict[str, Any], start: Any) -> Setup:
        # Latitudes and longitudes must not be projected, since the pipeline passes items to the network as written.
        instances = [replace(instance, metric="EUCLIDEAN") for instance in to_instances(train)]
        model = self.build(instances, {"structure": _structure(instances), "scaling": "standard"}, model_options, start)
        structure = model.config.structure
        if structure not in ITEM_STRUCTURES:
            raise InputError(f"The --structure of your own items must be one of {', '.join(ITEM_STRUCTURES)}.")
        logger.info("An answer is %s (--structure %s).", ITEM_STRUCTURES[structure], structure)
        problem = find_problem(self.name, structure)
        for number, instance in enumerate(instances, start=1):
            with located(f"Training example {number}"):
                problem.check(instance)
        return self.assemble(model, PointExamples(problem, instances, vary=False, easiest_order=True))


def _structure(instances: Sequence[Instance]) -> str:
    """The narrowest that all the labels fit. Labels that always ascend say nothing about order."""
    labels: list[Any] = [own.labels for own in instances]
    if all(len(chosen) == len(own.points) for chosen, own in zip(labels, instances, strict=True)):
        return "permutation"
    return "subset" if all((np.diff(chosen) > 0).all() for chosen in labels) else "selection"
