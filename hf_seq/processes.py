"""Several processes on one run. All must make the same calls here. With one process, each is a plain call."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from torch import distributed

from .errors import InputError

_is_sharing = ContextVar("is_sharing", default=False)


def is_first_process() -> bool:
    """By the launcher's word, so that it can be asked before the processes have met."""
    return int(os.environ.get("RANK", 0)) == 0


def rank_and_count() -> tuple[int, int]:
    is_joined = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if is_joined else (0, 1)


def from_each[Result](work: Callable[[], Result]) -> list[Result]:
    """What `work` returns in each process. An `InputError` in one is raised in all, so that none is left waiting."""
    if (count := rank_and_count()[1]) == 1:
        return [work()]
    outcomes: list[Any] = [None] * count
    try:
        own: Any = work()
    except InputError as error:
        own = error
    distributed.all_gather_object(outcomes, own)
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            raise outcome
    return outcomes


def from_first[Result](work: Callable[[], Result]) -> Result:
    """`work` is done by the first process, while the others wait for its result."""
    outcomes: list[Any] = from_each(lambda: None if rank_and_count()[0] else work())
    return outcomes[0]


@contextmanager
def sharing_work() -> Iterator[None]:
    """Turns `share` on. Elsewhere it is off, since a user's processes may each have inputs of their own."""
    token = _is_sharing.set(True)
    try:
        yield
    finally:
        _is_sharing.reset(token)


def share[Result](work: Callable[[Sequence[Any]], list[Result]], items: Sequence[Any]) -> list[Result]:
    """`work(items)`, which gives a result for each item, with each item done by one process."""
    rank, count = rank_and_count()
    if count == 1 or not _is_sharing.get():
        return work(items)
    parts = from_each(lambda: work(items[rank::count]) if rank < len(items) else [])
    return [parts[at % count][at // count] for at in range(len(items))]
