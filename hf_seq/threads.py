"""Several threads on searches whose kernels let go of the interpreter's lock."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import torch
from numba.core import event as numba_events

from .data.batches import in_batches
from .problems.cancellation import cancellation_event, raise_if_cancelled

MAX_THREADS = 8  # Each may hold a matrix of distances.
MAX_CHUNK, CHUNKS_PER_THREAD = 32, 16


class _CancellationListener(numba_events.Listener):
    """Checks for cancellation between compiler passes, since a kernel takes seconds to compile on its first call."""

    def on_start(self, event: numba_events.Event) -> None:
        raise_if_cancelled()

    def on_end(self, event: numba_events.Event) -> None:
        pass


def map_in_threads[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `map`, on as many threads as torch has. After an interrupt or an error, the remaining work is cancelled."""
    if (count := min(torch.get_num_threads(), MAX_THREADS, len(items))) < 2:
        yield from map(work, items)
        return
    chunks = in_batches(items, min(MAX_CHUNK, 1 + len(items) // (count * CHUNKS_PER_THREAD)))
    cancelled = Event()
    pool = ThreadPoolExecutor(count, initializer=cancellation_event.set, initargs=(cancelled,))
    with numba_events.install_listener("numba:run_pass", _CancellationListener()):
        try:
            for results in pool.map(lambda chunk: list(map(work, chunk)), chunks):
                yield from results
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
