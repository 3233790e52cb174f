"""The output directory of a run: its lock, its checkpoints and its finished model.

Every file is written to a temporary directory, recorded in the manifest, and then renamed. A run that is killed at
any point therefore leaves only complete files, all of which the next run recognizes.
"""

import logging
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME

from .directory_lock import lock_directory
from .errors import InputError
from .json_files import read_json_object, write_json
from .manifest import (
    LEFT_OUT_NAME,
    MANIFEST_KEY,
    RESULTS_NAME,
    RUN_NAME,
    STATE_NAME,
    Manifest,
    get_step,
    list_checkpoints,
    load_identity,
    load_manifest,
)
from .model_files import LOADED_NAMES, SOURCE_PATHS, find_model_files
from .models.hub_model import CARD_NAME, CURVE_NAME
from .run_identity import differences

logger = logging.getLogger(__name__)

LEFT_OUT_SHOWN = 10
TEMPORARY_NAME = ".hf-seq.tmp"
RESERVED_NAMES = (*LOADED_NAMES, *SOURCE_PATHS, CARD_NAME, CURVE_NAME, RESULTS_NAME, LEFT_OUT_NAME)


class OutputDirectory:
    """Only the first process may call the methods that write.

    Args:
        path: The value of `--output_dir`.
        identity: All that decides the weights, from `run_identity`.
        overwrite: Whether another run or model may be replaced.
    """

    def __init__(self, path: Path, identity: dict[str, Any], overwrite: bool) -> None:
        self.path = path
        self.identity = identity
        self.overwrite = overwrite
        self.temporary_path = path / TEMPORARY_NAME
        self._exit_stack = ExitStack()
        self._lock_error: OSError | None = None

    def lock(self) -> None:
        """Exclude other runs until `close`."""
        try:
            self._exit_stack.enter_context(lock_directory(self.path))
        except OSError as error:
            self._lock_error = error  # The results in a read-only directory can still be reported.
        else:
            self._exit_stack.callback(self._remove_temporary_files)

    def close(self) -> None:
        self._exit_stack.close()

    def is_claimed(self) -> bool:
        return load_identity(self.path) == self.identity

    def inspect(self) -> dict[str, Any] | None:
        """Return the results if this run is finished. Otherwise check that it can write without destroying anything."""
        manifest = load_manifest(self.path)
        is_finished = {RESULTS_NAME, SAFE_WEIGHTS_NAME} <= manifest.find_unchanged_files(self.path)
        if is_finished and self.is_claimed() and not self.overwrite:
            if manifest.checkpoints and self._lock_error is None:
                with self.report_write_errors():
                    self._remove_checkpoints(manifest.find_checkpoints(self.path))
            return read_json_object(self.path / RESULTS_NAME)
        if self._lock_error is not None:
            raise InputError(f"Cannot write to {self.path}: {self._lock_error.strerror}.")
        self._plan_claim()
        return None

    def claim(self) -> None:
        """Make the directory this run's. An interrupted run of the same command is kept, to be resumed."""
        manifest, obsolete_checkpoints = self._plan_claim()
        with self.report_write_errors():
            if self.temporary_path.exists():
                shutil.rmtree(self.temporary_path)
            self.temporary_path.mkdir()
            if RESULTS_NAME in manifest.files or not self.is_claimed():
                # Without an identity, so that a kill cannot attribute what remains to either run.
                self._save_manifest(manifest, identity={})
            self._remove_files(manifest, [RESULTS_NAME])
            for checkpoint in obsolete_checkpoints:
                self._remove_checkpoint(manifest, checkpoint)
            self._save_manifest(manifest, self.identity)

    def check_claim(self) -> None:
        if not self.is_claimed():
            raise InputError(f"{self.path / RUN_NAME} was removed or replaced during the run.")

    @contextmanager
    def report_write_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # Torch, safetensors and tokenizers each have their own for a full disk.
            reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
            free = f", where {shutil.disk_usage(self.path).free >> 20:,} MB are free" if self.path.is_dir() else ""
            checkpoint = self.find_last_checkpoint()
            hint = f" Make room and repeat the command, which resumes from {checkpoint.name}." if checkpoint else ""
            raise InputError(f"Cannot write to {self.path}{free}: {reason}.{hint}") from None

    def list_left_out(self, examples: Sequence[tuple[str, str]]) -> None:
        """List the location of each example that is not trained on, with the reason."""
        lines = [f"{location}: {reason}" for location, reason in examples]
        with self.report_write_errors():
            manifest = load_manifest(self.path)
            self._remove_files(manifest, [LEFT_OUT_NAME])
            if not lines:
                return
            staged_path = self.temporary_path / LEFT_OUT_NAME
            staged_path.write_text("\n".join([*lines, ""]), encoding="utf-8")
            self._publish_files(manifest, [staged_path])
        logger.warning(
            "Leaving out %s training examples, all listed in %s:\n  %s",
            f"{len(lines):,}",
            self.path / LEFT_OUT_NAME,
            "\n  ".join(lines[:LEFT_OUT_SHOWN]),
        )

    def get_checkpoint_path(self, step: int) -> Path:
        return self.path / f"checkpoint-{step}"

    def find_last_checkpoint(self) -> Path | None:
        checkpoints = load_manifest(self.path).find_checkpoints(self.path)
        return next(filter(_is_complete, reversed(checkpoints)), None)

    def publish_checkpoint(self, step: int, best_step: int | None, limit: int | None) -> None:
        """Move the checkpoint of `step` out of the temporary directory, and remove the oldest beyond `limit`."""
        checkpoint = self.get_checkpoint_path(step)
        staged_path = self.temporary_path / checkpoint.name
        if os.path.lexists(checkpoint):
            raise InputError(self._describe_late_conflicts([checkpoint.name]))
        with self.report_write_errors():
            manifest = load_manifest(self.path)
            manifest.add_checkpoint(staged_path)
            self._save_manifest(manifest, self.identity)
            staged_path.rename(checkpoint)

            checkpoints = manifest.find_checkpoints(self.path)
            if limit is not None and 0 < limit < len(checkpoints):
                unprotected = [path for path in checkpoints if get_step(path) not in (step, best_step)]
                self._remove_checkpoints(unprotected[: len(checkpoints) - limit])

    @contextmanager
    def stage_model(self, results: dict[str, Any]) -> Iterator[Path]:
        """Yield a directory for the finished model. It replaces any previous model only when it is complete."""
        self.check_claim()
        staging_path = self.temporary_path / "model"
        with self.report_write_errors():
            staging_path.mkdir(parents=True)
            yield staging_path
            write_json(staging_path / RESULTS_NAME, results)

            manifest = load_manifest(self.path)
            previous_names = manifest.find_unchanged_files(self.path)
            staged_paths = list(staging_path.iterdir())
            required_names = [*LOADED_NAMES, *(path.name for path in staged_paths)]
            if conflicts := self._find_conflicts(required_names, previous_names):
                raise InputError(self._describe_late_conflicts(conflicts))

            # Without its config, a directory cannot be loaded as a mixture of two models. The results mark the end.
            self._remove_files(manifest, [CONFIG_NAME, *previous_names - {CONFIG_NAME, LEFT_OUT_NAME}])
            staged_paths.sort(key=lambda path: (path.name == RESULTS_NAME, path.name == CONFIG_NAME))
            self._publish_files(manifest, staged_paths)
            self._remove_checkpoints(manifest.find_checkpoints(self.path))

    def _plan_claim(self) -> tuple[Manifest, list[Path]]:
        """Return all that this run may replace, and the checkpoints that it removes at once, or reject the run."""
        manifest = load_manifest(self.path)
        unchanged_names = manifest.find_unchanged_files(self.path)
        model_names = find_model_files(self.path, edited_names=manifest.files.keys() - unchanged_names)
        checkpoints = manifest.find_checkpoints(self.path)
        is_resuming = self.is_claimed() and RESULTS_NAME not in unchanged_names
        resumable = list(filter(_is_complete, checkpoints)) if is_resuming else []
        obsolete = [path for path in checkpoints if path not in resumable and manifest.is_removable(path)]

        start = self.identity["model"]
        if start and Path(start).expanduser().resolve() in map(Path.resolve, obsolete):
            raise InputError(f"This run would remove {start}, its own start. Choose another --output_dir.")

        conflicts = self._find_conflicts(RESERVED_NAMES, unchanged_names | model_names)
        if load_identity(self.path) is None:
            conflicts += self._find_conflicts([RUN_NAME], ())
        if self.temporary_path.is_symlink() or self.temporary_path.is_file():
            conflicts.append(TEMPORARY_NAME)
        first_step = get_step(resumable[-1]) if resumable else 0
        conflicts += [
            path.name for path in list_checkpoints(self.path) if get_step(path) > first_step and path not in obsolete
        ]

        previous_names = model_names - unchanged_names
        if not self.is_claimed():
            previous_names |= (unchanged_names - {LEFT_OUT_NAME}) | {path.name for path in obsolete}
        messages = [self._describe_previous_output(previous_names)] if previous_names and not self.overwrite else []
        if conflicts:
            messages.append(self._describe_conflicts(conflicts) + " Move them, or choose another --output_dir.")
        if messages:
            raise InputError(" ".join(messages))

        manifest.files = {name: manifest.files[name] for name in unchanged_names}
        for name in model_names - unchanged_names:
            manifest.add_file(self.path / name)
        manifest.checkpoints = {path.name: manifest.checkpoints[path.name] for path in (*resumable, *obsolete)}
        return manifest, obsolete

    def _find_conflicts(self, names: Iterable[str], replaceable_names: Collection[str]) -> list[str]:
        return [name for name in set(names) if name not in replaceable_names and os.path.lexists(self.path / name)]

    def _describe_previous_output(self, names: Collection[str]) -> str:
        identity = load_identity(self.path)
        description = "another model"
        if identity and identity != self.identity:
            is_same_task = identity.get("task") == self.identity["task"]
            difference = differences(identity, self.identity) if is_same_task else "its task"
            description = f"another run, which differs in {difference}"
        return (
            f"{self.path} contains {description}. Choose another --output_dir, "
            f"or add --overwrite_output_dir to replace {', '.join(sorted(names))}."
        )

    def _describe_conflicts(self, names: Collection[str]) -> str:
        return (
            f"{self.path} contains files whose names this run needs, and which were edited or are not part of a model "
            f"saved there: {', '.join(sorted(names))}."
        )

    def _describe_late_conflicts(self, names: Collection[str]) -> str:
        return self._describe_conflicts(names) + " Move them and repeat the command to resume."

    def _save_manifest(self, manifest: Manifest, identity: dict[str, Any]) -> None:
        self.temporary_path.mkdir(exist_ok=True)
        staged_path = self.temporary_path / RUN_NAME
        write_json(staged_path, identity | {MANIFEST_KEY: asdict(manifest)})
        staged_path.replace(self.path / RUN_NAME)

    def _publish_files(self, manifest: Manifest, staged_paths: Sequence[Path]) -> None:
        for path in staged_paths:
            manifest.add_file(path)
        self._save_manifest(manifest, self.identity)
        for path in staged_paths:
            path.replace(self.path / path.name)

    def _remove_files(self, manifest: Manifest, names: Iterable[str]) -> None:
        """Remove those of `names` that `manifest` records."""
        for name in names:
            if manifest.files.pop(name, None):
                (self.path / name).unlink(missing_ok=True)

    def _remove_checkpoints(self, checkpoints: Sequence[Path]) -> None:
        manifest = load_manifest(self.path)
        for checkpoint in checkpoints:
            self._remove_checkpoint(manifest, checkpoint)
        manifest.checkpoints = {
            path.name: manifest.checkpoints[path.name] for path in manifest.find_checkpoints(self.path)
        }
        self._save_manifest(manifest, self.identity)

    def _remove_checkpoint(self, manifest: Manifest, checkpoint: Path) -> None:
        if manifest.is_removable(checkpoint):
            # Renamed first, so that a kill cannot leave part of it.
            discarded_path = self.temporary_path / f"discarded-{checkpoint.name}"
            self.temporary_path.mkdir(exist_ok=True)
            checkpoint.rename(discarded_path)
            shutil.rmtree(discarded_path)
        else:
            logger.warning("Keeping %s, which was modified after it was saved.", checkpoint)
        del manifest.checkpoints[checkpoint.name]

    def _remove_temporary_files(self) -> None:
        if self.is_claimed():
            shutil.rmtree(self.temporary_path, ignore_errors=True)


def _is_complete(checkpoint: Path) -> bool:
    # Version 0.1.0 wrote checkpoints in place, with the trainer's state last.
    return bool(read_json_object(checkpoint / STATE_NAME))
