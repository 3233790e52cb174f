"""An exclusive lock on a directory, which ends with its process."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from .errors import InputError

LOCK_NAME = ".hf-seq.lock"
SOFT_LOCK_NAME = ".hf-seq.pid"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`. Afterwards remove the lock file, and any new directory that is still empty.

    Raises:
        InputError: Another process holds the lock.
        OSError: The directory is not writable.
    """
    new_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = _acquire_lock(directory)
    except Timeout:
        raise InputError(
            f"{directory} is locked by a run that is still alive. Wait for it to end, or choose another --output_dir."
        ) from None
    lock_path = directory / LOCK_NAME
    lock_status = lock_path.stat()
    try:
        yield
    finally:
        # Before the release, so that the file is never another run's. filelock rejects an unlinked file.
        with suppress(OSError):
            if os.path.samestat(lock_status, lock_path.stat()):
                lock_path.unlink()
        lock.release()
        with suppress(OSError):
            for path in new_directories:
                path.rmdir()


def _acquire_lock(directory: Path) -> BaseFileLock:
    lock: BaseFileLock = FileLock(directory / LOCK_NAME)
    try:
        lock.acquire(timeout=0)
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        # Some network filesystems have no `flock`. This file records its process id, so a stale one is detected.
        lock = SoftFileLock(directory / SOFT_LOCK_NAME)
        lock.acquire(timeout=1)
    return lock
