"""Sums and extremes over the lanes of a warp that `mask` names, and that have not ended."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, Self, TypeVar

from kernelabi.stdlib.blending import maximum, minimum
from kernelabi.stdlib.language import (
    ALL_LANES,
    Hint,
    Integer,
    Number,
    function,
    math,
    warp,
    warp_size,
)


class Summable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


T = TypeVar("T")
Summed = TypeVar("Summed", bound=Hint[Summable])
Ordered = TypeVar("Ordered", bound=Hint[Number])  # A vector is compared by element.
Mask = TypeVar("Mask", bound=Integer)


@function(device_only=True)
def sum(value: Summed, mask: Mask = ALL_LANES) -> Summed:
    """The sum over the lanes, which each of them gets."""
    return _reduce(add, value, mask)


@function(device_only=True)
def min(value: Ordered, mask: Mask = ALL_LANES) -> Ordered:
    """The least value among the lanes, which each of them gets."""
    return _reduce(minimum, value, mask)


@function(device_only=True)
def max(value: Ordered, mask: Mask = ALL_LANES) -> Ordered:
    """The greatest value among the lanes, which each of them gets."""
    return _reduce(maximum, value, mask)


@function
def add(a: Summed, b: Summed) -> Summed:
    return a + b


@function
def _reduce(combine: Callable[[T, T], T], value: T, mask: Mask) -> T:
    lanes = warp.ballot(True) if mask == ALL_LANES else warp.ballot(True, mask)
    if math.popcount(lanes) == warp_size:
        for step in range(math.popcount(warp_size - 1)):  # That is log2(warp_size) steps.
            value = combine(value, warp.shuffle_xor(value, 1 << step))
        return value
    # Some lanes are missing, as in a block's last warp, so take the others one at a time.
    result, left = warp.shuffle(value, _lowest(lanes), lanes), lanes & (lanes - 1)
    while left:
        result = combine(result, warp.shuffle(value, _lowest(left), lanes))
        left &= left - 1
    return result


@function
def _lowest(lanes: Mask) -> Mask:
    """The number of the first lane whose bit is set."""
    return math.popcount(~lanes & (lanes - 1))
