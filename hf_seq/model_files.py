"""Which files of a directory belong to the model that `save_pretrained` wrote there."""

import filecmp
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_imports
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME

from .json_files import read_json_object

SOURCE_PATHS = {path.name: path for path in Path(__file__).with_name("models").glob("[!_]*.py")}
WEIGHTS_NAMES = (SAFE_WEIGHTS_NAME, "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
# `from_pretrained` reads any of these that exists, whichever model it came from.
LOADED_NAMES = (
    CONFIG_NAME,
    "generation_config.json",
    *WEIGHTS_NAMES,
    "adapter_config.json",
    "adapter_model.safetensors",
    "adapter_model.bin",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)
AUXILIARY_NAMES = ("training_args.bin", "preprocessor_config.json", "processor_config.json")
VOCABULARY_NAMES = (
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
    "source.spm",
    "target.spm",
)
SINGLE_FILE_TOKENIZERS = (None, "TokenizersBackend", "PreTrainedTokenizerFast")
SHARD_PATTERN = re.compile(r"(model-\d{5}-of-\d{5}\.safetensors|pytorch_model-\d{5}-of-\d{5}\.bin)")


def find_model_files(directory: Path, edited_names: Collection[str] = ()) -> set[str]:
    """Return the file names of the model or adapter in `directory`, if there is one.

    Code in `edited_names` is the user's, as is whatever only that code imports.
    """
    config = read_json_object(directory / CONFIG_NAME)
    has_model = "model_type" in config and any((directory / name).is_file() for name in WEIGHTS_NAMES)
    has_adapter = "peft_type" in read_json_object(directory / "adapter_config.json")
    if not has_model and not has_adapter:
        return set()

    names = {*LOADED_NAMES, *AUXILIARY_NAMES}
    names.update(path.name for path in directory.iterdir() if SHARD_PATTERN.fullmatch(path.name))
    if read_json_object(directory / "tokenizer_config.json").get("tokenizer_class") not in SINGLE_FILE_TOKENIZERS:
        names.update(VOCABULARY_NAMES)
    if not has_model:
        names -= {CONFIG_NAME, *WEIGHTS_NAMES}

    # The code is found through its imports, since each release copies a different set of files.
    auto_map = config.get("auto_map") or {}
    entry_names = [f"{str(reference).rpartition('.')[0]}.py" for reference in auto_map.values()]
    names |= find_code_files(directory, entry_names, edited_names)
    for name, source_path in SOURCE_PATHS.items():
        if (directory / name).is_file() and filecmp.cmp(directory / name, source_path, shallow=False):
            names.add(name)
    return {name for name in names if (directory / name).is_file()}


def find_code_files(directory: Path, entry_names: Iterable[str], edited_names: Collection[str] = ()) -> set[str]:
    """Return those of `entry_names` that are in `directory`, and the sibling files that they import."""
    unvisited = {path.name for path in directory.glob("*.py") if path.is_file()} - set(edited_names)
    names = set()
    queue = list(entry_names)
    while queue:
        name = queue.pop()
        if name not in unvisited:
            continue
        unvisited.remove(name)
        try:
            queue.extend(f"{module}.py" for module in get_relative_imports(directory / name))
        except (OSError, UnicodeDecodeError):
            continue
        names.add(name)
    return names
