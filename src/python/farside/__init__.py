"""Read, write and atomically update the memory of other processes without their help.

The manual is docs/python.md in Farside's source, or share/doc/farside/docs/python.md in an install.
"""

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import (ArgumentError, DescriptorError, Error, OutOfMemoryError, PeerError,
                      ReadOnlyError, StateError, Timeout)
from ._job import Job, Notification, Region, Team, join
from ._part import Connection, Operation, Part

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

__all__ = ["ArgumentError", "Connection", "DescriptorError", "Error", "Job", "Notification",
           "Operation", "OutOfMemoryError", "Part", "PeerError", "ReadOnlyError", "Region",
           "StateError", "Team", "Timeout", "alloc", "join", "zeros"]
__version__ = _native.version


def alloc(size: int) -> memoryview:
    """Zeroed bytes that are direct for members on this node. They last as long as any view of them."""
    return _native.alloc(size)


def zeros(shape: int | Sequence[int], dtype: "DTypeLike" = float) -> "NDArray[Any]":
    """A NumPy array in memory from `alloc`. Nothing else in the package needs NumPy."""
    import numpy

    element = numpy.dtype(dtype)
    if element.hasobject:
        raise ArgumentError("an array that other processes use cannot hold Python objects")
    lengths = [operator.index(length) for length in numpy.atleast_1d(shape)]
    # NumPy would keep a view's base but not its export, so it gets the object that owns the memory.
    memory: Any = alloc(math.prod(lengths) * element.itemsize).obj
    return numpy.ndarray(lengths, element, memory)


for _name in __all__:
    globals()[_name].__module__ = __name__  # for tracebacks, help and pickle
