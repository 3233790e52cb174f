"""The flags of `hf-seq train`, made from dataclasses."""

import argparse
import dataclasses
import difflib
from collections.abc import Sequence
from dataclasses import field
from typing import Any

from transformers import HfArgumentParser, TrainingArguments

from .data.options import ReadOptions
from .errors import InputError
from .models.options import option_fields
from .tasks import Task

# Flags that would be without effect here, or would break a promise, with what holds in their place.
FIXED_FLAGS = {
    "label_smoothing_factor": "it would replace the model's own loss. A translator takes --label_smoothing",
    "resume_from_checkpoint": "repeat the command to resume, or start from other weights with --model",
    "save_strategy": "resuming and the best weights need checkpoints. Space them with --save_steps",
    "save_only_model": "a checkpoint must hold all that resuming needs",
    "train_sampling_strategy": "batches are always built by length",
    "dataloader_persistent_workers": "they would make resuming inexact",
    "dataloader_drop_last": "every example is trained on",
    "gradient_checkpointing": "these models are small enough without it",
    "activation_checkpointing": "these models are small enough without it",
    "ignore_data_skip": "resuming skips no data by hand, and takes no time",
    "auto_find_batch_size": "batches are laid out before the run starts",
    "save_on_each_node": "all machines share one output folder",
    "deepspeed": "these models are small enough without it",
    "fsdp": "these models are small enough without it",
    "fsdp_config": "these models are small enough without FSDP",
    "parallelism_config": "each process needs a complete model",
    "bf16_full_eval": "the model is scored in the precision in which it is saved",
    "fp16_full_eval": "the model is scored in the precision in which it is saved",
    "enable_jit_checkpoint": "SIGTERM always saves a checkpoint",
    "hub_strategy": "only the finished model is uploaded",
}
SHOWN_FLAGS = {
    "output_dir": "The folder for the model. Required.",
    "num_train_epochs": "Default: by the size of the data.",
    "max_steps": "In place of epochs.",
    "per_device_train_batch_size": "Default: by the task and the size of the data.",
    "learning_rate": "The peak rate. Default: by the task.",
    "seed": "For the weights, the order of the examples and any hold-out.",
    "push_to_hub": "Upload the finished model.",
    "hub_model_id": "Where to, as user/name. Default: the folder's name.",
}


class _Parser(HfArgumentParser):
    def error(self, message: str) -> Any:
        raise InputError(message)


def model_options_class(task: Task) -> type:
    return dataclasses.make_dataclass(
        "ModelOptions",
        [
            # The config lets a rate be an integer, but a flag has one type.
            (
                own.name,
                float if own.type == float | int else own.type,
                field(default=own.default, metadata=own.metadata),
            )
            for own in option_fields(task.config_class)
        ],
    )


def build_flags(task: Task, classes: list[Any]) -> argparse.ArgumentParser:
    parser = _Parser(
        classes,
        prog=f"hf-seq train {task.name}",
        allow_abbrev=False,
        usage="%(prog)s --output_dir DIR [flags]",
        description="Other flags of transformers' TrainingArguments work too.",
    )
    for action in parser._actions:
        if action.type is not None and getattr(action.type, "__name__", "") == "string_to_bool":
            action.nargs, action.const = "?", True

    _tidy_help(parser, task)
    return parser


def _tidy_help(parser: argparse.ArgumentParser, task: Task) -> None:
    """Trainer's own help runs to hundreds of lines, with defaults that do not hold here."""
    hidden = {own.name for kind in (TrainingArguments, ReadOptions) for own in dataclasses.fields(kind)}
    for action in parser._actions:
        if action.dest in SHOWN_FLAGS:
            action.help, action.default = SHOWN_FLAGS[action.dest], argparse.SUPPRESS
        elif action.dest in hidden and action.dest not in ("encoding", *task.reading_flags):
            action.help = argparse.SUPPRESS
        action.metavar = action.metavar or (None if action.choices or action.nargs == 0 else "VALUE")


def parse_flags(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> dict[str, Any]:
    """The settings that `arguments` give, without any defaults."""
    unset = object()
    namespace = argparse.Namespace(**{action.dest: unset for action in parser._actions})
    _, unknown = parser.parse_known_args(arguments, namespace)
    if unknown:
        # Only the name is repeated, since a value might be a token.
        name = unknown[0].partition("=")[0]
        if not name.startswith("--"):
            raise InputError("A value stands without its flag. Name the data with --train.")
        close = difflib.get_close_matches(name, [f"--{action.dest}" for action in parser._actions], n=1)
        raise InputError(f"Unknown setting {name}." + (f" Did you mean {close[0]}?" if close else ""))
    return {name: value for name, value in vars(namespace).items() if value is not unset}


def refuse_fixed(given: dict[str, Any]) -> None:
    for name in given.keys() & FIXED_FLAGS.keys():
        raise InputError(f"--{name} is not supported: {FIXED_FLAGS[name]}.")
