"""Strict JSON files, which contain no NaN or Infinity."""

import json
from pathlib import Path
from typing import Any


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the object in `path`, or an empty one if the file is missing, truncated or contains anything else."""
    try:
        value = json.loads(path.read_text(encoding="utf-8"), parse_constant=str) if path.is_file() else None
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(replace_non_finite(value), indent=1, ensure_ascii=False)
    # A file name that is not UTF-8 contains surrogates, whose backslash form is a JSON escape.
    path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def replace_non_finite(value: Any) -> Any:
    """Return a copy of `value` with None for each NaN and infinity."""
    return json.loads(json.dumps(value), parse_constant=lambda _: None)
