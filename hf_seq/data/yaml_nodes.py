from pathlib import Path
from typing import Any

import yaml

from hf_seq.errors import InputError

from .text_files import read_chunks


def read_yaml(path: Path, encoding: str | None) -> Any:
    """Nodes, which know their lines, and in which `no` and `007` stay text."""
    try:
        return yaml.compose("".join(read_chunks(path, encoding)), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:  # The last two from bad escapes.
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise InputError(f"{path}:{line}: not valid YAML: {getattr(error, 'problem', None) or 'bad text'}.") from None
