"""Jobs, teams and regions."""

import array
import atexit
import operator
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self, TypeVar

from . import _native
from ._blocking import Call, interruptibly, nanoseconds, slices, start_retrying
from ._errors import ArgumentError
from ._loop import Completions, Reader, Wakeup
from ._part import Connection, Part, finish
from ._types import Buffer, Op, number_of

T = TypeVar("T")


class Notification(NamedTuple):
    value: int
    rank: int | None
    """The origin's rank in the region's team, or None if it has connected from outside."""


class _Collective:
    """An object that the members of a team close together."""

    _members: int

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        # After an exception the other members may be in any other call, and would never come.
        if kind is None or self._members == 1:
            self.close()


class Region(_Collective):
    """Memory that each member of a team exposes. `region[rank]` is that member's part."""

    def __init__(self, job: "Job", handle: _native.Handle, members: int) -> None:
        self._job = job
        self._handle = handle
        self._members = members
        self._parts: dict[int, Part] = {}
        self._receivers: set[Wakeup] = set()
        job._regions.add(self)

    def __getitem__(self, rank: int) -> Part:
        if rank not in self._parts:
            self._parts.setdefault(rank, Part(self._handle, rank, self._job._completions))
        return self._parts[rank]

    __iter__ = None  # or Python would iterate by index, until an ArgumentError

    def publish(self) -> bytes:
        """Returns a descriptor, with which any process can connect to this member's part."""
        return _native.publish(self._handle)

    def withdraw(self) -> None:
        """From its return on, no connected process touches the part, and descriptors are refused."""
        interruptibly(lambda: _native.withdraw(self._handle))

    def receive(self, timeout: float | None = None) -> Notification:
        """Takes the next notification. Raises PeerError once for each member that dies."""
        times = slices(timeout, "a notification")
        while not (event := _native.receive(self._handle, next(times))):
            pass
        return Notification(*event)

    async def receive_async(self) -> Notification:
        """The same as `receive`, for an event loop. Cancelling it loses no notification."""
        while not (event := _native.receive(self._handle, 0)):
            wakeup = Wakeup()
            self._receivers.add(wakeup)
            reader = None
            try:
                reader = Reader(self._handle, wakeup)
                await wakeup.future
            finally:
                self._receivers.discard(wakeup)
                if reader:
                    reader.stop()
        return Notification(*event)

    def flush(self, timeout: float | None = None) -> None:
        """Flushes the part of every member that this process has used."""
        finish(self._unfinished(), timeout)
        for part in self._parts.copy().values():
            part.flush(timeout)

    async def flush_async(self) -> None:
        """The same as `flush`, for an event loop."""
        for operation in self._unfinished():
            await self._job._completions.wait(operation)
        for part in self._parts.copy().values():
            await part.flush_async()

    def close(self) -> None:
        """Collective. Completes the operations on the region, and releases its buffer."""
        if _native.is_open(self._handle):
            finish(self._unfinished())
            interruptibly(self._destroy)

    def _unfinished(self) -> list[_native.Operation]:
        return [operation for part in self._parts.copy().values()
                for operation in part._native.unfinished()]

    def _destroy(self) -> None:
        try:
            _native.close(self._handle)
        finally:
            self._forget()

    def _forget(self) -> None:
        self._job._regions.discard(self)
        for wakeup in self._receivers.copy():
            wakeup()


class Team(_Collective):
    """An ordered subset of a job. All members call each method, in the same order."""

    rank: int
    size: int

    def __init__(self, job: "Job", handle: _native.Handle) -> None:
        self._job = job
        self._handle = handle
        self.rank, self.size = _native.rank_and_size(handle)
        self._members = self.size

    def _together(self, function: Callable[[], T]) -> T:
        return function() if self.size == 1 else interruptibly(function)

    def subteam(self, ranks: Iterable[int], *, tag: int = 0) -> "Team":
        """A team of these members, in this order. Only they call."""
        listed = array.array("i", ranks).tobytes()
        return self._together(lambda: Team(self._job, _native.create_team(self._handle, listed, tag)))

    def expose(self, buffer: Buffer, *, read_only: bool = False, notifications: int = 0,
               locked_atomics: bool = False) -> Region:
        """Makes a region of each member's buffer, with room for so many unread notifications."""
        return self._together(lambda: Region(self._job, _native.expose(
            self._handle, buffer, read_only, locked_atomics, notifications), self.size))

    def barrier(self) -> None:
        """Returns once every member has called it. It does not flush."""
        self._together(lambda: _native.barrier(self._handle))

    def broadcast(self, buffer: Buffer, root: int = 0) -> None:
        """Copies the root's buffer to the others'."""
        self._together(lambda: _native.broadcast(self._handle, buffer, root))

    def reduce(self, destination: Buffer, source: Buffer, op: Op = "sum") -> None:
        """Every member gets the combination of all sources. The buffers may be the same."""
        self._together(lambda: _native.reduce(self._handle, destination, source, number_of(op)))

    def scan(self, destination: Buffer, source: Buffer, op: Op = "sum", *,
             exclusive: bool = False) -> None:
        """Combines the members up to this one, or those before it, when rank 0 gets zeros."""
        self._together(
            lambda: _native.reduce(self._handle, destination, source, number_of(op), exclusive))

    def gather(self, destination: Buffer, source: Buffer) -> int:
        """Every member gets all sources, end to end. Returns how many bytes they have."""
        return self._together(lambda: _native.gather(self._handle, destination, source))

    def alltoall(self, destination: Buffer, source: Buffer) -> None:
        """Block j of member i's source becomes block i of member j's destination."""
        self._together(lambda: _native.alltoall(self._handle, destination, source))

    def close(self) -> None:
        """Its regions must be closed. The job's own two teams end only with the job."""
        if self is self._job.team or self is self._job.node_team:
            raise ArgumentError("this team belongs to the job, and ends with it")
        self._together(lambda: _native.close(self._handle))


class Job(_Collective):
    """A set of processes, from `join`."""

    team: Team
    """All of them."""
    node_team: Team
    """Those on this node."""

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle
        self._completions = Completions(handle)
        self._regions: set[Region] = set()
        self._connections: set[_native.Handle] = set()
        self._connecting: set[object] = set()
        self.team = Team(self, _native.job_team(handle, False))
        self.node_team = Team(self, _native.job_team(handle, True))
        self._members = self.team.size
        _open_jobs.add(self)

    def _connector(self, descriptor: bytes, timeout: float) -> Callable[[], Connection]:
        copy, timeout_ns = memoryview(descriptor).tobytes(), nanoseconds(timeout)
        # A close must find this even if the thread that connects has not run yet.
        self._connecting.add(token := object())

        def connect() -> Connection:
            try:
                return Connection(self._handle, _native.connect(self._handle, copy, timeout_ns),
                                  self._completions, self._connections)
            finally:
                self._connecting.discard(token)

        return connect

    def connect(self, descriptor: bytes, timeout: float = 10) -> Connection:
        """Connects to the part that a descriptor from `Region.publish` names."""
        return interruptibly(self._connector(descriptor, timeout))

    async def connect_async(self, descriptor: bytes, timeout: float = 10) -> Connection:
        """The same as `connect`, for an event loop."""
        wakeup = Wakeup()
        call = Call(self._connector(descriptor, timeout), wakeup)
        await wakeup.future
        return call.result()

    def close(self) -> None:
        """Collective. Closes connections, completes other operations, and closes all the rest."""
        self._close(interruptibly)

    def _close(self, run: Callable[[Callable[[], None]], None]) -> None:
        if not _native.is_open(self._handle):
            return
        for connection in self._connections.copy():
            _native.close(connection)
        if self._members == 1 and self._connecting:
            # An abandoned connect uses the job until its time-out, which nobody should wait for.
            for region in self._regions.copy():
                region.withdraw()
            Call(self._leave)
            while _native.is_open(self._handle):
                time.sleep(0.001)
        else:
            run(self._leave)

    def _leave(self) -> None:
        try:
            _native.close(self._handle)
        finally:
            _open_jobs.discard(self)
            self._connections.clear()
            self._completions.stop()
            for region in self._regions.copy():
                region._forget()


def join() -> Job:
    """Joins the processes that the launcher started, or with no launcher makes a job of this one."""
    return interruptibly(lambda: Job(_native.join(start_retrying)))


_open_jobs: set[Job] = set()


@atexit.register
def _close_jobs_of_one() -> None:
    """A larger job is not left, since its other members may be waiting for this one elsewhere."""
    for job in _open_jobs.copy():
        if job._members == 1 and not job._connecting:
            job._close(operator.call)
