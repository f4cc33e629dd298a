"""Operations, and what they are made on."""

from collections.abc import Generator, Iterable
from typing import Any, Generic, Self, TypeVar, overload

from . import _native
from ._blocking import SLICE_NS, slices
from ._loop import Completions
from ._types import Buffer, Float, Integer, Offset, Op, Way, elements_of, number_of

T = TypeVar("T", covariant=True)


class Operation(_native.Operation, Generic[T]):
    """An operation under way: call `wait`, or await it.

    It runs to its end and keeps its buffers until then, even if it is dropped, if a wait for it is
    interrupted, or if an await is cancelled.
    """

    __slots__ = ()

    def done(self) -> bool:
        """Whether it has completed or failed, so that its buffers are the caller's again."""
        return self._poll(0)

    def wait(self, timeout: float | None = None) -> T:
        """Returns the old value of an atomic, or else None. Raises the operation's failure."""
        if timeout is None:
            while not self._poll(SLICE_NS):
                pass
        else:
            finish([self], timeout)
        result: T = self._result()
        return result

    def __await__(self) -> Generator[Any, None, T]:
        if not self._poll(0) and (part := self._owner()):
            yield from part._completions.wait(self).__await__()
        return self.wait()


def finish(operations: list[_native.Operation], timeout: float | None = None) -> None:
    times = slices(timeout, "an operation")
    time = next(times)
    for operation in operations:
        while not operation._poll(time):
            time = next(times)


class Part:
    """One process's memory in a region. Offsets are in bytes, and no operation blocks.

    With `notify`, the target receives that value once the transfer is complete there.
    """

    size: int
    """In bytes."""
    way: Way
    read_only: bool

    def __init__(self, region: _native.Handle, rank: int, completions: Completions) -> None:
        self._native, self.size, self.way, self.read_only = _native.open_part(region, rank, Operation)
        self._completions = completions

    def put(self, offset: Offset, source: Buffer, *, notify: int | None = None) -> Operation[None]:
        """Writes all of `source` at `offset`."""
        return _native.transfer(self._native, self, True, offset, source, notify)

    def get(self, offset: Offset, destination: Buffer, *,
            notify: int | None = None) -> Operation[None]:
        """Fills `destination` from `offset` on."""
        return _native.transfer(self._native, self, False, offset, destination, notify)

    def put_list(self, pieces: Iterable[tuple[Offset, Buffer]], *,
                 notify: int | None = None) -> Operation[None]:
        """Many puts as one operation. Each piece is an offset and a source."""
        return _native.transfer_list(self._native, self, True, tuple(pieces), notify)

    def get_list(self, pieces: Iterable[tuple[Offset, Buffer]], *,
                 notify: int | None = None) -> Operation[None]:
        """Many gets as one operation. Each piece is an offset and a destination."""
        return _native.transfer_list(self._native, self, False, tuple(pieces), notify)

    @overload
    def atomic(self, offset: Offset, op: Op, operand: int = 0, *,
               dtype: Integer = "int64") -> Operation[int]: ...

    @overload
    def atomic(self, offset: Offset, op: Op, operand: float = 0, *,
               dtype: Float) -> Operation[float]: ...

    def atomic(self, offset: Offset, op: Op, operand: float = 0, *,
               dtype: Integer | Float = "int64") -> Operation[float]:
        """Updates one element. The result is its old value."""
        elements = elements_of(dtype, 0, operand)
        return _native.atomic(self._native, self, offset, elements, number_of(op))

    def compare_swap(self, offset: Offset, expected: int, desired: int, *,
                     dtype: Integer = "int64") -> Operation[int]:
        """Stores `desired` if the element is `expected`. The result is its old value."""
        elements = elements_of(dtype, 0, expected, desired)
        return _native.atomic(self._native, self, offset, elements)

    def accumulate(self, offset: Offset, op: Op, source: Buffer, *,
                   old: Buffer | None = None) -> Operation[None]:
        """Updates as many elements as `source` has, of its type, and each atomically."""
        return _native.accumulate(self._native, self, offset, source, number_of(op), old)

    def flush(self, timeout: float | None = None) -> None:
        """Waits for all operations so far. Raises the first failure since the last flush."""
        finish(self._native.unfinished(), timeout)
        self._native.check()
        self.get_list(())  # a direct store to a dead process succeeds, but this does not

    async def flush_async(self) -> None:
        """The same as `flush`, for an event loop."""
        for operation in self._native.unfinished():
            await self._completions.wait(operation)
        self._native.check()
        self.get_list(())


class Connection(Part):
    """A part that another process has published. It is closed when it is collected."""

    def __init__(self, job: _native.Handle, handle: _native.Handle, completions: Completions,
                 connections: set[_native.Handle]) -> None:
        super().__init__(handle, 0, completions)
        self._job = job
        self._handle = handle
        self._connections = connections
        connections.add(handle)

    def close(self) -> None:
        """Disconnects without waiting for the peer. Operations under way fail with PeerError."""
        was_open = _native.is_open(self._handle)
        _native.close(self._handle)
        self._connections.discard(self._handle)
        if was_open:
            finish(self._native.unfinished())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_connections") and _native.is_open(self._handle):
            self.close()
