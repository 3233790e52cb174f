"""Settings that `accelerate launch` passes to its processes as environment variables."""

import os
from typing import Any

from accelerate.utils import parse_flag_from_env

from .errors import InputError

PRECISION_FLAGS = ("bf16", "fp16")
SHARDING_OPTIONS = ("use_fsdp", "use_deepspeed", "use_megatron_lm", "use_parallelism_config")


def reject_sharding() -> None:
    """Reject the launcher modes that split a model, since the first process validates and saves a complete copy."""
    for option in SHARDING_OPTIONS:
        variable = f"ACCELERATE_{option.upper()}"
        if parse_flag_from_env(variable):
            raise InputError(
                f"accelerate launch --{option} ({variable}) is not supported: each process needs a complete model. "
                "Use --multi_gpu, or distributed_type: MULTI_GPU in the Accelerate config."
            )


def get_launcher_overrides(overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the `TrainingArguments` that the launcher sets, except those that the user's `overrides` decide."""
    precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "no").lower()
    if precision == "no" or precision in overrides or any(overrides.get(name) for name in PRECISION_FLAGS):
        return {}
    if precision not in PRECISION_FLAGS:
        raise InputError(f"accelerate launch --mixed_precision must be no, bf16 or fp16, got {precision}.")
    return {precision: True}
