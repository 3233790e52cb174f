"""Cooperative cancellation of solvers on worker threads, which never receive `KeyboardInterrupt`."""

from contextvars import ContextVar
from threading import Event

cancellation_event: ContextVar[Event | None] = ContextVar("cancellation_event", default=None)


def raise_if_cancelled() -> None:
    """Raise `KeyboardInterrupt` if this thread's `cancellation_event` is set. Call it between short units of work."""
    event = cancellation_event.get()
    if event is not None and event.is_set():
        raise KeyboardInterrupt
