"""Config fields that `hf-seq train` also offers as flags."""

from dataclasses import Field, field, fields
from typing import Any


def option(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


def option_fields(config_class: Any) -> list[Field[Any]]:
    return [own for own in fields(config_class) if "help" in own.metadata]


def check_least(config: Any, bounds: dict[str, int]) -> None:
    for name, bound in bounds.items():
        if getattr(config, name) is not None and getattr(config, name) < bound:
            raise ValueError(f"{name} must be at least {bound}, not {getattr(config, name)}.")


def check_rates(config: Any, *names: str) -> None:
    for name in names:
        if not 0 <= getattr(config, name) < 1:
            raise ValueError(f"{name} must be at least 0 and below 1, not {getattr(config, name)}.")
