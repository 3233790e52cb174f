import logging
import os
from typing import Any

import torch
from transformers import TrainingArguments

from .errors import InputError
from .tasks import Task

logger = logging.getLogger(__name__)

DEFAULTS: dict[str, Any] = {
    "warmup_steps": 0.1,
    "eval_strategy": "steps",
    "eval_steps": 0.1,
    "save_steps": 0.1,
    "save_total_limit": 2,
    "logging_steps": 0.02,
    "logging_nan_inf_filter": False,
    "logging_first_step": True,
    "ddp_broadcast_buffers": False,
    "disable_tqdm": False,
    "seed": 42,
}
# The best weights are always restored, without the limits that Trainer's flag for it puts on the saving schedule.
FIXED = {"load_best_model_at_end": False, "remove_unused_columns": False}
POSITIVE = ("per_device_train_batch_size", "gradient_accumulation_steps", "learning_rate", "num_train_epochs")


def data_seed(given: dict[str, Any]) -> int:
    for name in ("seed", "data_seed"):
        if not 0 <= given.get(name, 0) < 2**32:
            raise InputError(f"--{name} must be from 0 to 4294967295.")
    return given.get("data_seed", given.get("seed", DEFAULTS["seed"]))


def training_arguments(task: Task, given: dict[str, Any], num_examples: int) -> TrainingArguments:
    """What the user gave, over what suits the task and this much data."""
    chosen: dict[str, Any] = DEFAULTS | {
        "metric_for_best_model": task.selection_score,
        "dataloader_pin_memory": torch.cuda.is_available(),
        "use_cpu": not torch.accelerator.is_available(),  # Without it, processes on a CPU would not meet.
    }
    chosen |= task.training_defaults(num_examples)
    if given.get("fp16"):
        chosen["bf16"] = False  # Overrides only the task's default.
    chosen |= given | FIXED
    chosen["data_seed"] = data_seed(given)
    chosen.setdefault(
        "greater_is_better", chosen["metric_for_best_model"].removeprefix("eval_") not in task.error_scores
    )
    try:
        args = TrainingArguments(**chosen)
    except ValueError as error:
        raise InputError(str(error)) from None
    for name in [name for name in POSITIVE if not getattr(args, name) > 0] + ["max_steps"] * (args.max_steps == 0):
        raise InputError(f"--{name} must be above 0.")
    if args.world_size != int(os.environ.get("WORLD_SIZE", 1)):
        raise InputError(f"The launched processes cannot work together on {args.device.type}. Add --use_cpu.")
    if args.n_gpu > 1:
        logger.info("Using one of %d GPUs. For more, start the command with `accelerate launch`.", args.n_gpu)
        args._n_gpu = 1
    if args.fp16 and args.device.type == "cpu":
        logger.warning("fp16 mixed precision requires a GPU. Training in float32 on the CPU.")
        args.fp16 = False
    # Accelerate reads this attribute, which falls back to the launcher's value even after `--bf16 false`.
    args.mixed_precision = "bf16" if args.bf16 else "fp16" if args.fp16 else "no"
    args.metric_for_best_model = "eval_" + args.metric_for_best_model.removeprefix("eval_")
    return args
