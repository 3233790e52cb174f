"""The one path from settings to a finished model that every task takes."""

import logging
import os
import platform
from collections import Counter
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from datasets import Dataset
from huggingface_hub.errors import StrictDataclassError
from transformers import AutoTokenizer, TrainingArguments, set_seed

from . import __version__
from .cards import write_card
from .checkpoints import load_checkpoint
from .data.holdout import FEW_EXAMPLES
from .errors import InputError, located
from .json_files import replace_non_finite
from .launcher import get_launcher_overrides, reject_sharding
from .models.hub_paths import SOURCE_FLAGS, redact_source
from .output_directory import OutputDirectory
from .pipelines.batched import BatchedPipeline
from .processes import from_each, from_first, is_first_process, sharing_work
from .run_data import ROLES, hold_out, load_splits
from .run_identity import differences, run_identity
from .settings import Settings
from .tasks.base import Scores, Setup
from .trainer import TaskTrainer
from .training_arguments import data_seed, training_arguments
from .upload import check_upload, upload

logger = logging.getLogger(__name__)


def train(settings: Settings) -> dict[str, Any]:
    """Run, resume or find finished the run that `settings` describe. Only the first process is sure of all results."""
    reject_sharding()
    settings = replace(settings, training=settings.training | get_launcher_overrides(settings.training))
    output_path = Path(settings.training["output_dir"]).expanduser()
    if settings.hub.push_to_hub and is_first_process():
        check_upload(output_path, settings.hub)
    splits, sources = load_splits(settings, data_seed(settings.training))
    args = training_arguments(settings.task, settings.training, len(splits["train"]))
    if "validation" not in splits:
        hold_out(settings, splits, sources, args.data_seed)
    identity = run_identity(settings, splits, args.world_size)
    for other in from_each(lambda: identity):
        if changed := differences(identity, other):
            raise InputError(f"The processes differ in {changed}. All need the same files and flags.")
    with closing(OutputDirectory(output_path, identity, settings.run.overwrite_output_dir)) as directory:
        from_first(directory.lock)
        results = from_first(directory.inspect)
        if results is None:
            run = Run(settings, args, splits, directory)
            run.claim()
            results = run.finish(run.train(), sources)
        else:
            logger.info("%s already holds this run's finished model.", output_path)
        if settings.hub.push_to_hub and args.should_save:
            upload(output_path, settings.hub)
    return replace_non_finite(results)


class Run:
    """Once it is built, the data and all options are accepted, and the output directory is unchanged."""

    def __init__(
        self, settings: Settings, args: TrainingArguments, splits: dict[str, Dataset], directory: OutputDirectory
    ) -> None:
        self.settings, self.args, self.splits, self.directory = settings, args, splits, directory
        self.setup, self.pipeline = _set_up(settings, args, splits)
        validate = partial(settings.task.validate, self.pipeline, splits["validation"])
        try:
            self.trainer = TaskTrainer(self.setup, args, directory, validate, settings.run.weight_averaging)
        except (RuntimeError, ImportError) as error:  # Such as --report_to without that tracker's package.
            raise InputError(str(error)) from None

    def claim(self) -> None:
        from_first(self.directory.claim)
        if not all(from_each(self.directory.is_claimed)):
            raise InputError(f"{self.directory.path} must be on storage that all the machines share.")
        from_first(lambda: self.directory.list_left_out(self.setup.left_out))

    def train(self) -> dict[str, Scores]:
        """The best weights' scores on each split but the training one."""
        task, model, tokenizer = self.settings.task, self.setup.model, self.setup.tokenizer
        checkpoint = from_first(self.directory.find_last_checkpoint)
        if checkpoint:
            if tokenizer and AutoTokenizer.from_pretrained(checkpoint).get_vocab() != tokenizer.get_vocab():
                raise InputError(f"{checkpoint} has another vocabulary than these libraries build. Go on with --model.")
            logger.info("Resuming from %s.", checkpoint)
        with sharing_work():
            self.trainer.train_to_best(checkpoint)
            # Scored as it will be loaded: without the autocast that Accelerate wraps around `forward`.
            model.__dict__.pop("forward", None)
            if self.args.tf32 is not None or self.args.torch_compile:
                # Restore torch's default, which these flags change for the whole process.
                torch.backends.fp32_precision = "none"  # type: ignore[attr-defined]
            task.finish(model.eval())
            return {role: task.evaluate(self.pipeline, self.splits[role]) for role in ROLES[1:] if role in self.splits}

    def finish(self, scores: dict[str, Scores], sources: dict[str, str]) -> dict[str, Any]:
        """Save the model with its card, and return the results."""
        if not self.args.should_save:
            return {"scores": scores}
        settings, args, setup, splits, state = self.settings, self.args, self.setup, self.splits, self.trainer.state
        results = {
            "task": settings.task.name,
            "command": settings.command,
            "start": settings.run.model and redact_source(settings.run.model),
            "data": {
                role: {"source": sources[role], "examples": len(splits[role])} for role in ROLES if role in splits
            },
            "left_out": dict(Counter(reason for _, reason in setup.left_out)),
            "scores": scores,
            "parameters": setup.model.num_parameters(),
            "seed": args.seed,
            "epochs": state.epoch,
            "steps": state.global_step,
            "best_step": state.best_global_step or state.global_step,
            "batch_size": args.train_batch_size * args.gradient_accumulation_steps * args.world_size,
            "learning_rate": args.learning_rate,
            "precision": "bfloat16" if args.bf16 else "float16" if args.fp16 else None,
            "optimizer": setup.optimizer.__name__ if setup.optimizer else args.optim.value,
            "seconds": state.log_history[-1]["seconds"],
            "hardware": _describe_hardware(args),
            "versions": {
                "hf-seq": __version__,
                "torch": str(torch.__version__),
                "transformers": transformers.__version__,
            },
            "options": {
                name: redact_source(value) if name in SOURCE_FLAGS and value else value
                for name, value in asdict(settings.task_options).items()
            },
            "card": settings.card,
            "details": settings.task.card_details(self.pipeline, splits),
            "history": state.log_history[:-1],
        }
        with self.directory.stage_model(results) as staging:
            self.trainer.save_model(str(staging))
            # The card may be uploaded, so it does not name the output directory.
            write_card(staging, results, name=settings.task.model_class.__name__, model_id=".")
        logger.info("Saved the model and its card to %s.", self.directory.path)
        for role in scores:
            if (count := len(splits[role])) < FEW_EXAMPLES:
                logger.warning("The %s scores say little, being from so few examples: %d.", role, count)
        return results


def _set_up(settings: Settings, args: TrainingArguments, splits: dict[str, Dataset]) -> tuple[Setup, BatchedPipeline]:
    task, start = settings.task, None
    if settings.run.model:
        owner, start = load_checkpoint(settings.run.model, "cpu", settings.hub.hub_token)
        if owner is not task:
            raise InputError(f"{settings.run.model} is a model for {owner.name}, not for {task.name}.")
    set_seed(args.seed)
    try:
        with sharing_work():
            setup = task.set_up(splits["train"], settings.task_options, settings.model_options, start)
    except StrictDataclassError as error:
        raise InputError(str(error.__cause__ or error)) from None
    if "optim" in settings.training:
        setup.optimizer = None
    # Among several processes, a pipeline takes its model's device whatever it is told.
    pipeline = task.pipeline_class(setup.model.to(args.device), setup.tokenizer, device=args.device)
    for role in sorted(splits.keys() - {"train"}):
        with located(f"The {role} data"):
            task.check(pipeline, splits[role])
    return setup, pipeline


def _describe_hardware(args: TrainingArguments) -> str:
    if args.device.type == "cuda":
        return f"{args.world_size} x {torch.cuda.get_device_name(args.device)}"
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{processor} ({args.device.type}), {args.world_size * torch.get_num_threads()} of {os.cpu_count()} threads"
