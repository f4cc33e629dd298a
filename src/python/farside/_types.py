"""The types of arguments, and their translation for the library."""

import array
import struct
from typing import Any, Literal, SupportsIndex, TypeAlias, get_args

from ._errors import ArgumentError

# Before Python 3.12 no type describes every object with the buffer protocol, and NumPy's arrays do
# not declare it.
Buffer: TypeAlias = Any
Offset: TypeAlias = SupportsIndex
Way: TypeAlias = Literal["direct", "agent", "wire"]
# In the order of far_op.
Op: TypeAlias = Literal["read", "replace", "sum", "product", "min", "max", "and", "or", "xor",
                        "logical_and", "logical_or", "logical_xor"]
Integer: TypeAlias = Literal["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
Float: TypeAlias = Literal["float32", "float64"]

_OPS = {name: number for number, name in enumerate(get_args(Op))}
_TYPE_CODES = dict(zip(get_args(Integer) + get_args(Float), "bhiqBHIQfd"))


def number_of(op: Op) -> int:
    if op not in _OPS:
        raise ArgumentError(f"the op is one of {', '.join(_OPS)}, not {op!r}")
    return _OPS[op]


def elements_of(dtype: Integer | Float, *values: float) -> "array.array[Any]":
    if dtype not in _TYPE_CODES:
        raise ArgumentError(f"the dtype is one of the strings {', '.join(_TYPE_CODES)}, not {dtype!r}")
    try:
        if dtype == "float32":  # an array would make too large a value infinite, whereas this raises
            struct.pack(f"={len(values)}f", *map(float, values))
        return array.array(_TYPE_CODES[dtype], values)
    except OverflowError:
        raise ArgumentError(f"an operand does not fit in {dtype}") from None
