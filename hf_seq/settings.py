"""The settings of `hf-seq train`: flags over a recipe over the task's defaults."""

import dataclasses
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from transformers import TrainingArguments

from .data.options import ReadOptions
from .errors import InputError
from .flags import build_flags, model_options_class, parse_flags, refuse_fixed
from .models.hub_paths import redact_arguments
from .recipes import read_recipe
from .tasks import Task


@dataclass
class RunOptions:
    train: str | None = field(default=None, metadata={"help": "A file, folder or Hub id. Default: generated data."})
    validation: str | None = field(default=None, metadata={"help": "Default: the split in --train, or a hold-out."})
    test: str | None = field(default=None, metadata={"help": "Scored once, at the end. Default: the split in --train."})
    model: str | None = field(default=None, metadata={"help": "A checkpoint to fine-tune."})
    recipe: str | None = field(default=None, metadata={"help": "A YAML file of settings, which flags override."})
    weight_averaging: float = field(
        default=0.1, metadata={"help": "Share of the run's steps over which the weights are averaged. 0 for none."}
    )
    overwrite_output_dir: bool = field(default=False, metadata={"help": "Replace another run or model."})


@dataclass
class HubOptions:
    """Kept out of `TrainingArguments`, which Trainer would pickle and upload."""

    push_to_hub: bool = False
    hub_model_id: str | None = None
    hub_token: str | None = field(default=None, repr=False)
    hub_private_repo: bool | None = None
    hub_revision: str | None = None


@dataclass
class Settings:
    task: Task
    run: RunOptions
    reading: ReadOptions
    hub: HubOptions
    task_options: Any
    model_options: dict[str, Any]  # Only those that were given, as in `training`.
    training: dict[str, Any]
    card: dict[str, Any]
    command: str  # Without the token or any local directory.


def parse_settings(task: Task, arguments: Sequence[str]) -> Settings:
    classes: list[Any] = [RunOptions, ReadOptions, task.options_class, model_options_class(task), TrainingArguments]
    parser = build_flags(task, classes)
    given = parse_flags(parser, arguments)
    card: dict[str, Any] = {}
    if "recipe" in given:
        from_recipe, card = read_recipe(parser, task, Path(given["recipe"]).expanduser())
        if "num_train_epochs" in given:
            from_recipe.pop("max_steps", None)
        given = from_recipe | given
    if "output_dir" not in given:
        raise InputError("--output_dir is required.")
    refuse_fixed(given)

    def take(options_class: Any) -> dict[str, Any]:
        return {own.name: given.pop(own.name) for own in dataclasses.fields(options_class) if own.name in given}

    run, reading, hub = RunOptions(**take(RunOptions)), ReadOptions(**take(ReadOptions)), HubOptions(**take(HubOptions))
    task_options, model_options = task.options_class(**take(task.options_class)), take(classes[3])
    command = shlex.join(["hf-seq", "train", task.name, *redact_arguments(arguments)])
    return Settings(task, run, reading, hub, task_options, model_options, given, card, command)
