"""Blocking without being deaf to Ctrl-C.

Python handles a signal only on the main thread, and only once that has returned from C. So a wait
that has a time-out is cut into slices, and a call that cannot be abandoned runs on another thread.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from . import _native
from ._errors import ArgumentError, Timeout

T = TypeVar("T")

SLICE_NS = 20_000_000
_RETRY_SECONDS = 0.002
_LONGEST_SECONDS = 1e9


def nanoseconds(timeout: float) -> int:
    if not timeout >= 0:
        raise ArgumentError(f"a time-out cannot be {timeout} seconds")
    return int(min(timeout, _LONGEST_SECONDS) * 1e9)


def slices(timeout: float | None, what: str) -> Iterator[int]:
    """Yields at least one slice of time, and raises Timeout after the last."""
    left = nanoseconds(_LONGEST_SECONDS if timeout is None else timeout)
    deadline = time.monotonic_ns() + left
    yield min(left, SLICE_NS)
    while (left := deadline - time.monotonic_ns()) > 0:
        yield min(left, SLICE_NS)
    raise Timeout(f"the time-out passed while waiting for {what}")


class Call(Generic[T]):
    """Runs a function on another thread, which does not keep the interpreter from exiting."""

    _result: T

    def __init__(self, function: Callable[[], T], then: Callable[[], None] = lambda: None) -> None:
        self._function = function
        self._then = then
        self._error: BaseException | None = None
        self._running = threading.Lock()
        self._running.acquire()
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=_serve, args=(inbox,), name="farside", daemon=True).start()
        inbox.put(self)

    def _run(self, inbox: "SimpleQueue[Call[Any]]") -> bool:
        """Returns whether the thread is kept for the next call. One is."""
        try:
            self._result = self._function()
        except BaseException as error:
            self._error = error
        del self._function
        is_kept = not _idle
        if is_kept:
            _idle.append(inbox)
        self._running.release()
        self._then()
        return is_kept

    def result(self) -> T:
        while not self._running.acquire(timeout=SLICE_NS / 1e9):
            pass
        try:
            if self._error:
                raise self._error
            return self._result
        finally:
            # The other thread may hold this object a little longer, and must not keep these alive.
            self._error = None
            vars(self).pop("_result", None)


_idle: "list[SimpleQueue[Call[Any]]]" = []
os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: "SimpleQueue[Call[Any]]") -> None:
    while inbox.get()._run(inbox):
        pass


def interruptibly(function: Callable[[], T]) -> T:
    """After an interruption the function still runs to its end, and keeps its buffers until then."""
    # No other thread runs once the interpreter is finalizing, but a destructor may still call.
    if sys.is_finalizing() or threading.current_thread() is not threading.main_thread():
        return function()
    return Call(function).result()


def start_retrying(job: _native.Handle) -> None:
    """Has the job's backlog posted even if the program never waits."""
    def retry() -> None:
        while _native.keep_retrying(job):
            time.sleep(_RETRY_SECONDS)
            _native.progress(job)

    if not sys.is_finalizing():
        threading.Thread(target=retry, name="farside-retry", daemon=True).start()
