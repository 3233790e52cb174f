import signal
import threading
from contextvars import copy_context

import numba
import numpy as np
import pytest
import torch

from hf_seq.problems import Instance, local_search
from hf_seq.problems.cancellation import cancellation_event
from hf_seq.problems.distances import distance_matrix
from hf_seq.threads import map_in_threads

TIMEOUT_SECONDS = 60
INSTANCE = Instance(np.random.default_rng(0).random((20, 2)))


@pytest.mark.parametrize("thread_count", [1, 2])
def test_sigint_stops_polishing_after_the_current_kernel_call(monkeypatch, thread_count):
    apply_kicks = local_search._apply_kicks
    signal_lock = threading.Lock()
    kick_counts = []

    def apply_kicks_and_interrupt(*arguments):
        kick_counts.append(len(arguments[5]))
        excess = apply_kicks(*arguments)
        if signal_lock.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert cancellation_event.get().wait(TIMEOUT_SECONDS)
        return excess

    def polish_instance(instance):
        return local_search.polish(distance_matrix(instance), np.arange(20)[None], 10**7)

    monkeypatch.setattr(local_search, "_apply_kicks", apply_kicks_and_interrupt)
    monkeypatch.setattr(torch, "get_num_threads", lambda: thread_count)
    with pytest.raises(KeyboardInterrupt):
        list(map_in_threads(polish_instance, [INSTANCE] * 100))
    assert 0 < sum(kick_counts) <= thread_count * local_search.KICKS_PER_CALL


@pytest.mark.parametrize(
    "solve", [lambda: distance_matrix(INSTANCE), lambda: local_search._find_neighbours(np.ones((20, 20)))]
)
def test_quadratic_steps_check_for_cancellation(solve):
    event = threading.Event()
    event.set()
    context = copy_context()
    context.run(cancellation_event.set, event)
    with pytest.raises(KeyboardInterrupt):
        context.run(solve)


def test_error_in_one_thread_cancels_compilation_in_another(monkeypatch):
    increment = numba.njit(lambda value: value + 1)
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def fail_or_compile(index):
        barrier.wait()
        if index == 0:
            raise ValueError("first item")
        cancellation_event.get().wait(TIMEOUT_SECONDS)
        return increment(index)

    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    with pytest.raises(ValueError, match="first item"):
        list(map_in_threads(fail_or_compile, [0, 1]))
    assert increment.signatures == []
