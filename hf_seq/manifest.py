"""The record of what runs wrote to an output directory. Nothing else in it may be deleted or replaced."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from .json_files import read_json_object
from .model_files import AUXILIARY_NAMES, LOADED_NAMES, SOURCE_PATHS, find_code_files, find_model_files
from .models.hub_model import CARD_NAME, CURVE_NAME
from .run_identity import hash_file

RUN_NAME = "run.json"
RESULTS_NAME = "results.json"
LEFT_OUT_NAME = "left_out.txt"
STATE_NAME = "trainer_state.json"
MANIFEST_KEY = "output files"
CHECKPOINT_PATTERN = re.compile(r"checkpoint-([0-9]+)")
# The training state in a checkpoint of version 0.1.0, and the temporary file of an interrupted safetensors write.
TRAINING_FILE_PATTERN = re.compile(
    r"(optimizer|scheduler|scaler)\.pt|rng_state(_\d+)?\.pth|average\.safetensors|trainer_state\.json|\.tmp\w+"
)


class CheckpointRecord(TypedDict):
    state_digest: str | None
    file_names: list[str]


@dataclass
class Manifest:
    files: dict[str, str | None] = field(default_factory=dict)  # Name -> SHA-256 digest.
    checkpoints: dict[str, CheckpointRecord] = field(default_factory=dict)

    def add_file(self, path: Path) -> None:
        self.files[path.name] = hash_file(path)

    def add_checkpoint(self, path: Path) -> None:
        file_names = sorted(file_path.name for file_path in path.iterdir())
        self.checkpoints[path.name] = {"state_digest": hash_file(path / STATE_NAME), "file_names": file_names}

    def find_unchanged_files(self, directory: Path) -> set[str]:
        return {name for name, digest in self.files.items() if digest and hash_file(directory / name) == digest}

    def find_checkpoints(self, directory: Path) -> list[Path]:
        """Return the recorded checkpoints that have not been removed or replaced, oldest first."""
        return [
            path
            for path in list_checkpoints(directory)
            if path.name in self.checkpoints
            and hash_file(path / STATE_NAME) == self.checkpoints[path.name]["state_digest"]
        ]

    def is_removable(self, checkpoint: Path) -> bool:
        """Return whether the recorded `checkpoint` is still a directory to which nothing was added."""
        if checkpoint.is_symlink() or not checkpoint.is_dir():
            return False
        return {path.name for path in checkpoint.iterdir()} <= set(self.checkpoints[checkpoint.name]["file_names"])


def get_step(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


def list_checkpoints(directory: Path) -> list[Path]:
    """Return every entry that has the name of a checkpoint, whoever created it, in the order of their steps."""
    paths = [path for path in directory.glob("checkpoint-*") if CHECKPOINT_PATTERN.fullmatch(path.name)]
    return sorted(paths, key=get_step)


def load_identity(directory: Path) -> dict[str, Any] | None:
    """Return the identity of the run in `directory`, or None if no run wrote its `run.json`."""
    content = read_json_object(directory / RUN_NAME)
    if MANIFEST_KEY not in content and "train data" not in content:
        return None
    content.pop(MANIFEST_KEY, None)
    return content


def load_manifest(directory: Path) -> Manifest:
    content = read_json_object(directory / RUN_NAME)
    if MANIFEST_KEY not in content:
        return _infer_manifest(directory) if "train data" in content else Manifest()
    manifest = Manifest(**content[MANIFEST_KEY])
    # A directory can come from anyone, so its manifest must not reach outside it.
    manifest.files = {name: digest for name, digest in manifest.files.items() if Path(name).name == name}
    return manifest


def _infer_manifest(directory: Path) -> Manifest:
    """Recognize the output of version 0.1.0, which recorded no manifest."""
    # That version also left behind the code of any model that it overwrote.
    names = find_model_files(directory) | _find_package_code(directory) | {LEFT_OUT_NAME}
    is_finished = "scores" in read_json_object(directory / RESULTS_NAME)
    if is_finished:
        names.add(RESULTS_NAME)

    card_path = directory / CARD_NAME
    if card_path.is_file() and b"- hf-seq" in card_path.read_bytes():
        last_write_time = (directory / (RESULTS_NAME if is_finished else RUN_NAME)).stat().st_mtime_ns
        names.add(CURVE_NAME)
        if card_path.stat().st_mtime_ns <= last_write_time:
            names.add(CARD_NAME)

    manifest = Manifest()
    for name in names:
        manifest.add_file(directory / name)
    if not is_finished:
        for path in filter(_is_unrecorded_checkpoint, list_checkpoints(directory)):
            manifest.add_checkpoint(path)
            # Any other file was added by the user.
            manifest.checkpoints[path.name]["file_names"] = sorted(_find_checkpoint_files(path))
    return manifest


def _is_unrecorded_checkpoint(path: Path) -> bool:
    if not path.is_dir():
        return False
    if state := read_json_object(path / STATE_NAME):
        return state.get("global_step") == get_step(path) and (path / "average.safetensors").is_file()
    # An interrupted save. The code is written first.
    return bool(_find_package_code(path)) or not any(path.iterdir())


def _find_checkpoint_files(checkpoint: Path) -> set[str]:
    names = {path.name for path in checkpoint.iterdir()}
    training_names = set(filter(TRAINING_FILE_PATTERN.fullmatch, names))
    return training_names | _find_package_code(checkpoint) | (names & {*LOADED_NAMES, *AUXILIARY_NAMES})


def _find_package_code(directory: Path) -> set[str]:
    entry_names = [name for name in SOURCE_PATHS if name.startswith(("modeling_", "configuration_"))]
    return find_code_files(directory, entry_names)
