"""How the process treats freed memory. The heap is tuned only under glibc."""

import ctypes
import platform
from pathlib import Path
from typing import Any

MAX_GROWTH = 1.5
_GLIBC: Any = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Let this process reuse freed memory, as the `hf-seq` command does.

    Left alone, glibc hands each step's tensors back to the system, and faulting them in again costs up to a third.
    """
    if _GLIBC is not None:
        trim_threshold, max_mapped_blocks = -1, -4
        _GLIBC.mallopt(trim_threshold, 1 << 29)
        _GLIBC.mallopt(max_mapped_blocks, 0)
        _Heap.is_kept = True


class _Heap:
    is_kept = False
    needed = 0  # Resident pages after one batch on a heap without holes, or 0 until that is known.


def trim_heap() -> None:
    """Call it before each batch. Kept memory that fits no new shape of batch would add up to gigabytes."""
    if _Heap.is_kept:
        resident = int(Path("/proc/self/statm").read_bytes().split()[1])
        _Heap.needed = _Heap.needed or resident
        if resident > MAX_GROWTH * _Heap.needed:
            _GLIBC.malloc_trim(0)
            _Heap.needed = 0
