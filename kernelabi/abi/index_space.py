"""How the shape of `forall` reaches a kernel that calls `ka.index`: as `.param`s after its own.

Threads are numbered in a row, and each divides its number by the extents to find its index. A GPU
has no instruction for that, so every extent comes with a reciprocal to multiply by.
"""

from __future__ import annotations

import math

from kernelabi.abi.kinds import I64, Slot
from typelayout import Scalar

Shape = tuple[int, ...]

MAX_AXES = 4
MAX_INDICES = 1 << 46
# Up to this many indices, the grid has only its x axis, and a thread's number fits in 32 bits.
MAX_NARROW = (1 << 31) - 1
ALL_ONES = (1 << 64) - 1  # An extent's reciprocal is this divided by it, rounded down.

_U64 = Scalar("uint", 8, 8)


def slots(ndim: int) -> list[Slot]:
    """The first axis needs none, since it takes whatever the divisions leave."""
    found = [Slot("count", I64)]
    for axis in range(1, ndim):
        found += Slot(f"shape{axis}", I64), Slot(f"reciprocal{axis}", _U64)
    return found


def slot_values(shape: Shape) -> list[bytes]:
    numbers = [math.prod(shape)]
    for extent in shape[1:]:
        numbers += extent, ALL_ONES // extent
    return [number.to_bytes(8, "little") for number in numbers]


def call_for(ndim: int) -> str:
    """The call that gives an index of so many axes, for messages."""
    return f"ka.index({ndim})" if ndim > 1 else "ka.index()"
