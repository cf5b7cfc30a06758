"""Sums and extremes over the lanes of a warp that `mask` names, and that have not ended."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from kernelabi.lang.functions import function
from kernelabi.lang.intrinsics import warp_size
from kernelabi.lang.math import popcount
from kernelabi.lang.typesystem.scalars import Integer
from kernelabi.lang.warp import ALL_LANES, ballot, shuffle, shuffle_xor
from kernelabi.stdlib.blending import maximum, minimum

T = TypeVar("T")
Mask = TypeVar("Mask", bound=Integer)


@function(device_only=True)
def sum(value: T, mask: Mask = ALL_LANES) -> T:
    """The sum over the lanes, which each of them gets."""
    return _reduce(add, value, mask)


@function(device_only=True)
def min(value: T, mask: Mask = ALL_LANES) -> T:
    """The least value among the lanes, which each of them gets."""
    return _reduce(minimum, value, mask)


@function(device_only=True)
def max(value: T, mask: Mask = ALL_LANES) -> T:
    """The greatest value among the lanes, which each of them gets."""
    return _reduce(maximum, value, mask)


@function
def add(a: T, b: T) -> T:
    return a + b


@function
def _reduce(combine: Callable[[T, T], T], value: T, mask: Mask) -> T:
    lanes = ballot(True) if mask == ALL_LANES else ballot(True, mask)
    if popcount(lanes) == warp_size:
        for step in range(popcount(warp_size - 1)):
            value = combine(value, shuffle_xor(value, 1 << step))
        return value
    # Some lanes are missing, as in a block's last warp, so take the others one at a time.
    result, left = shuffle(value, _lowest(lanes), lanes), lanes & (lanes - 1)
    while left:
        result = combine(result, shuffle(value, _lowest(left), lanes))
        left &= left - 1
    return result


@function
def _lowest(lanes: Mask) -> Mask:
    return popcount(~lanes & (lanes - 1))
