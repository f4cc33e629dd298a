"""The exceptions, and which of the library's codes each stands for."""


class Error(Exception):
    """What every exception of Farside derives from. Its text is the library's message."""


class ArgumentError(Error, ValueError):
    """An unfit buffer, a rank or range that does not exist, or members that disagree."""


class StateError(Error):
    """The object is closed, is still in use, or belongs to the parent of this process."""


class OutOfMemoryError(Error, MemoryError):
    """Memory or address space has run out."""


class PeerError(Error, ConnectionError):
    """A process that the call depends on has died, or the connection to it was closed."""


class Timeout(Error, TimeoutError):
    """The time-out passed. An operation that was waited for is still under way."""


class ReadOnlyError(Error):
    """The target's part can only be read."""


class DescriptorError(Error):
    """The descriptor is damaged, stale or withdrawn."""


# The keys are the FAR_ERR_ codes of farside.h.
_CLASSES: dict[int, type[Error]] = {
    -1: ArgumentError, -2: ArgumentError, -3: ArgumentError, -4: ArgumentError, -5: StateError,
    -7: OutOfMemoryError, -10: PeerError, -11: Timeout, -13: ReadOnlyError, -14: DescriptorError,
}


def make_error(code: int, message: str) -> Error:
    return _CLASSES.get(code, Error)(message)
