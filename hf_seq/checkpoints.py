"""From MODEL, a folder, a Hub id or `bundled:NAME`, to its task and pipeline."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer

from .errors import InputError
from .pipelines.batched import BatchedPipeline
from .tasks import TASKS, Task

BUNDLED_FOLDER = Path(__file__).parent / "pretrained"
BUNDLED_PREFIX = "bundled:"


def bundled(name: str) -> str:
    """The folder of a model that comes with the package, for `from_pretrained` and `pipeline`."""
    names = sorted(config.parent.name for config in BUNDLED_FOLDER.glob("*/config.json"))
    if name not in names:
        raise InputError(f"No model named {name} is bundled. There are {', '.join(names)}.")
    return str(BUNDLED_FOLDER / name)


def load_checkpoint(
    name: str, device: str | None = None, token: str | None = None, **options: Any
) -> tuple[Task, BatchedPipeline]:
    """`options` are the pipeline's."""
    path = Path(bundled(name.removeprefix(BUNDLED_PREFIX)) if name.startswith(BUNDLED_PREFIX) else name).expanduser()
    if path.exists() and not (path / "config.json").is_file():
        raise InputError(f"{name} holds no finished model. If its training was interrupted, repeat that command.")
    if not path.exists() and (path.parent.is_dir() or name.count("/") != 1):
        raise InputError(f"{name}: no such folder. A Hub id has the form user/name.")
    source = str(path) if path.exists() else name
    try:
        config = AutoConfig.from_pretrained(source, trust_remote_code=False, token=token)
        task = next((task for task in TASKS.values() if task.owns(config)), None)
        if task is None:
            raise ValueError(f"it is a {config.model_type} model, not one of hf_seq's")
        model, loading = task.model_class.from_pretrained(
            source, config=config, use_safetensors=True, output_loading_info=True, token=token
        )
        if loading["missing_keys"]:
            raise ValueError(f"it has no weights for {', '.join(sorted(loading['missing_keys']))}")
        tokenizer = None
        if task.pipeline_class._load_tokenizer:
            tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False, token=token)
    except (OSError, ValueError, RuntimeError, SafetensorError, StrictDataclassError) as error:
        raise InputError(f"Cannot load {name}: {error}") from None
    for option in options.keys() - {own.name for own in fields(task.pipeline_class.options_class)}:
        raise InputError(f"--{option} does not apply to a {task.name} model.")
    return task, task.pipeline_class(model, tokenizer, device=device, **options)
