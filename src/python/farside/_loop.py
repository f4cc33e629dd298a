"""Waiting in an event loop of asyncio. That module is slow to import, so it is imported on first use."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    import asyncio


def running_loop() -> "asyncio.AbstractEventLoop":
    import asyncio
    return asyncio.get_running_loop()


def call_in(loop: "asyncio.AbstractEventLoop", function: Callable[[], None]) -> None:
    """From any thread. A loop that is closed has nobody left to tell."""
    import asyncio
    if asyncio._get_running_loop() is loop:
        function()
    else:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(function)


class Wakeup:
    """A future that any thread may complete, any number of times."""

    def __init__(self) -> None:
        self.future: asyncio.Future[None] = running_loop().create_future()

    def __call__(self) -> None:
        call_in(self.future.get_loop(), self._complete)

    def _complete(self) -> None:
        if not self.future.done():
            self.future.set_result(None)


class Reader:
    """Has the running loop call a function when a queue has events. The loop owns this object."""

    def __init__(self, handle: _native.Handle, on_events: Callable[[], None]) -> None:
        self.loop = running_loop()
        self._on_events = on_events
        self._descriptor = _native.open_descriptor(handle)
        self._close = weakref.finalize(self, os.close, self._descriptor)
        self._close.atexit = False
        self.loop.add_reader(self._descriptor, self._on_readable)

    def _on_readable(self) -> None:
        self._on_events()  # through this method the loop holds the reader

    def stop(self) -> None:
        """Only on the loop's own thread."""
        if self._close.alive and not self.loop.is_closed():
            self.loop.remove_reader(self._descriptor)
        self._close()


class Completions:
    """Lets any number of loops await a job's operations.

    A loop goes on reading the job's queue after the last await, and so releases the buffers of
    operations whose awaits were cancelled.
    """

    def __init__(self, job: _native.Handle) -> None:
        self._job = job
        self._readers: weakref.WeakValueDictionary[int, Reader] = weakref.WeakValueDictionary()

    async def wait(self, operation: _native.Operation) -> None:
        if operation._poll(0):
            return
        wakeup = Wakeup()
        operation._when_finished(wakeup)
        key = id(wakeup.future.get_loop())
        if key not in self._readers and _native.is_open(self._job):
            self._readers[key] = Reader(self._job, lambda: _native.progress(self._job))
        await wakeup.future

    def stop(self) -> None:
        for reference in self._readers.valuerefs():
            if reader := reference():
                call_in(reader.loop, reader.stop)
