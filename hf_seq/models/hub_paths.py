"""Remove local directories from text that may be uploaded."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath

LOCAL_PATH = "LOCAL_PATH"  # Replaces a path that has no public form.
# A Hub id, optionally with a dataset's configuration and split names: `org/name:config (train)`.
HUB_SOURCE = re.compile(r"(?P<repo_id>\w[\w.-]*/\w[\w.-]*)(:[\w.-]+)?( \([^/\\]*\))?")
PATH_SYNTAX = re.compile(r"[/\\]|^~|^[A-Za-z]:")
SOURCE_FLAGS = ("train", "validation", "test", "model", "vectors", "recipe")
PRIVATE_FLAGS = ("output_dir", "run_name")
NON_PATH_FLAG_SUFFIXES = ("_column", "_columns", "hub_model_id", "hub_revision")


def redact_source(source: str) -> str:
    """Return a Hub id unchanged, a file's base name, or `LOCAL_PATH` for any other local path.

    `source` may list shards, separated by ", ", and may end with split names in parentheses.
    """
    shards = [source] if _test_path(Path.is_file, source) else source.split(", ")
    if all(_test_path(Path.is_file, shard) for shard in shards):
        # A Windows path splits on both kinds of separator.
        return ", ".join(PureWindowsPath(shard).name for shard in shards)
    if any(_test_path(Path.exists, path) for path in (source, source.rpartition(" (")[0], *shards)):
        return LOCAL_PATH
    if HUB_SOURCE.fullmatch(source):
        is_file_prefix = _test_path(Path.is_dir, source.partition("/")[0])
        return LOCAL_PATH if is_file_prefix else source
    return LOCAL_PATH if PATH_SYNTAX.search(source) else source


def redact_arguments(arguments: Sequence[str], redact: Callable[[str], str] = redact_source) -> list[str]:
    """Return command-line arguments without `--hub_token`, and with `redact` applied to data and model sources.

    A value that has no public form is replaced by its flag's name in upper case.
    """
    public_arguments = []
    flag_name = ""
    for argument in arguments:
        prefix = ""
        value: str | None = argument
        if argument.startswith("--"):
            flag, separator, inline_value = argument.partition("=")
            flag_name = flag.removeprefix("--").replace("-", "_")
            prefix = flag + separator
            value = inline_value if separator else None
        if flag_name == "hub_token":
            continue
        public_arguments.append(prefix if value is None else prefix + _redact_flag_value(flag_name, value, redact))
    return public_arguments


def redact_config_file(path: Path) -> None:
    """Set to null every top-level setting of a JSON config that names a local file or directory."""
    config = json.loads(path.read_text(encoding="utf-8"))
    local_keys = [
        key
        for key, value in config.items()
        if key.endswith(("_path", "_file", "_dir")) and isinstance(value, str) and redact_source(value) != value
    ]
    if local_keys:
        config.update(dict.fromkeys(local_keys))
        path.write_text(json.dumps(config, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _redact_flag_value(flag_name: str, value: str, redact: Callable[[str], str]) -> str:
    if flag_name in SOURCE_FLAGS:
        public_value = redact(value)
        return flag_name.upper() if public_value == LOCAL_PATH else public_value
    is_path = PATH_SYNTAX.search(value) and not flag_name.endswith(NON_PATH_FLAG_SUFFIXES)
    return flag_name.upper() if is_path or flag_name in PRIVATE_FLAGS else value


def _test_path(predicate: Callable[[Path], bool], text: str) -> bool:
    try:
        return bool(text) and predicate(Path(text).expanduser())
    except (OSError, RuntimeError):  # The name is too long, or `~user` names no user.
        return False
