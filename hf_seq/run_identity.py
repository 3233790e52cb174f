"""All that decides a run's weights, by which a repeated command is known for the same run."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from datasets import Dataset

from .settings import Settings

# Trainer's flags that leave the weights alone, and so may change between an interruption and the rest of the run.
INCIDENTAL = {"output_dir", "disable_tqdm", "log_level", "logging_steps", "report_to", "run_name", "save_steps"}


def run_identity(settings: Settings, splits: dict[str, Dataset], num_processes: int) -> dict[str, Any]:
    identity = {"task": settings.task.name, "model": settings.run.model, **asdict(settings.task_options)}
    identity["weight_averaging"] = settings.run.weight_averaging
    if num_processes > 1:
        identity["number of processes"] = num_processes
    for name in ("model", "vectors"):
        path = Path(identity.get(name) or "").expanduser()
        path = path / "model.safetensors" if identity.get(name) and path.is_dir() else path
        if digest_text := hash_file(path):
            identity[f"{name} contents"] = digest_text
    identity |= settings.model_options | {
        name: value for name, value in settings.training.items() if name not in INCIDENTAL
    }
    for role, dataset in splits.items():
        digest = hashlib.sha256()
        for table in dataset.with_format("arrow").iter(batch_size=1000):
            for batch in table.combine_chunks().to_batches():
                digest.update(batch.serialize())
        identity[f"{role} data"] = digest.hexdigest()
    # JSON has no infinity, so a value such as `--max_grad_norm inf` becomes a string.
    return json.loads(json.dumps(identity), parse_constant=str)


def hash_file(path: Path) -> str | None:
    """Return the SHA-256 digest of `path`, or None if it is not a readable file."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def differences(identity: dict[str, Any], other: dict[str, Any]) -> str:
    return ", ".join(sorted(name for name in identity | other if identity.get(name) != other.get(name)))
