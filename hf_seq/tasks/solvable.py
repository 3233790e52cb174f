"""The tasks whose data can be generated and solved: `hull`, `delaunay` and `sort`, and the ground for `tsp`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from hf_seq.data.point_sets import PointExamples, random_instances, to_dataset, to_instances, with_labels
from hf_seq.errors import InputError
from hf_seq.problems import Instance, find_problem

from .base import Setup
from .pointing import OPTIMIZING, PointingTask

if TYPE_CHECKING:
    from datasets import Dataset

VALIDATION_INSTANCES = 1000
MAX_GENERATED_POINTS = 200_000_000


def generating_options(smallest: int, largest: int, count: int) -> type:
    @dataclass
    class GeneratingOptions:
        min_points: int = field(default=smallest, metadata={"help": "Generated data: the smallest training size."})
        max_points: int = field(default=largest, metadata={"help": "Generated data: the largest training size."})
        train_instances: int = field(default=count, metadata={"help": "Generated data: instances to train on."})
        test_sizes: list[int] | None = field(default=None, metadata={"help": "Generated data. Default: --max_points."})
        test_instances: int = field(default=200, metadata={"help": "Generated data: instances of each test size."})
        target_order: Literal["easiest", "paper"] = field(
            default="easiest", metadata={"help": "The order in which an answer's points are taught."}
        )
        vary: bool = field(default=True, metadata={"help": "Turn, mirror and reshape the training instances."})

    return GeneratingOptions


class SolvableTask(PointingTask):
    generated_data = "random points that hf_seq generates and solves"
    default_examples: ClassVar[int]  # How many a run shows the model, however many there are.
    batch_size: ClassVar[int] = 32
    learning_rate: ClassVar[float]

    def generate(self, options: Any, seed: int, roles: Sequence[str]) -> dict[str, "Dataset"]:
        """Unsolved, since policy gradient needs no labels. Validation and test data are the same for every seed."""
        sizes, tested = range(options.min_points, options.max_points + 1), options.test_sizes or [options.max_points]
        if not sizes:
            raise InputError(f"--min_points is {options.min_points}, above --max_points.")
        plans: dict[str, Any] = {
            "train": (options.train_instances, sizes, (0, seed)),
            "validation": (min(VALIDATION_INSTANCES, options.train_instances), sizes, (1, 0)),
            "test": (options.test_instances * len(tested), tested, (2, 0)),
        }
        if any(count * max(own[0], own[-1]) > MAX_GENERATED_POINTS for count, own, _ in plans.values()):
            raise InputError(f"A generated split has at most {MAX_GENERATED_POINTS:,} points. Add epochs instead.")
        problem, rng = find_problem(self.name), np.random.default_rng((3, seed))
        splits = {role: random_instances(problem, *plans[role]) for role in roles}
        if options.vary:
            splits["train"] = [Instance(problem.reshape(own.points, rng)) for own in splits["train"]]
        return {role: to_dataset(instances) for role, instances in splits.items()}

    def training_defaults(self, num_examples: int) -> dict[str, Any]:
        return OPTIMIZING | {
            "per_device_train_batch_size": self.batch_size,
            "num_train_epochs": min(500, math.ceil(self.default_examples / num_examples)),
            "learning_rate": self.learning_rate,
        }

    def set_up(self, train: "Dataset", options: Any, model_options: dict[str, Any], start: Any) -> Setup:
        problem, instances = find_problem(self.name), to_instances(train)
        if model_options.get("structure", problem.structure) != problem.structure:
            raise InputError(f"The --structure of {self.name} is {problem.structure}.")
        model = self.build(instances, {"structure": problem.structure}, model_options, start)
        if model.config.policy_starts:
            instances = [own.labelled(None) for own in instances]
        else:
            instances = with_labels(problem, instances, quickly=True)
        return self.assemble(model, PointExamples(problem, instances, options.vary, options.target_order == "easiest"))


class HullTask(SolvableTask):
    name = "hull"
    options_class = generating_options(5, 50, 50_000)
    attention_defaults: ClassVar = {"hidden_size": 32, "num_hidden_layers": 0, "pointer_size": 32}
    default_examples, learning_rate = 250_000, 0.02
    score_names: ClassVar = {"accuracy": "Exact hulls", "area_coverage": "Area coverage"}
    selection_score = "accuracy"


class DelaunayTask(SolvableTask):
    name = "delaunay"
    options_class = generating_options(5, 50, 50_000)
    attention_defaults: ClassVar = {"hidden_size": 64, "num_hidden_layers": 0}
    default_examples, learning_rate, batch_size = 50_000, 0.01, 8
    score_names: ClassVar = {"triangle_coverage": "Triangle coverage", "accuracy": "Exact triangulations"}
    selection_score = "triangle_coverage"


class SortTask(SolvableTask):
    name = "sort"
    options_class = generating_options(5, 15, 50_000)
    attention_defaults: ClassVar = {"hidden_size": 32, "num_hidden_layers": 0, "pointer_size": 32}
    default_examples, learning_rate = 100_000, 0.01
    score_names: ClassVar = {"accuracy": "Exact orders"}
    selection_score = "accuracy"
