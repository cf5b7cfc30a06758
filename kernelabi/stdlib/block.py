"""Sums, extremes and scans over a block of any shape. Every thread must make the same call."""

# Each warp first combines its own lanes by shuffles. It leaves its total in shared memory, from
# where every thread takes what it needs. A second barrier lets the next call reuse that memory.

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from kernelabi.stdlib.blending import maximum, minimum
from kernelabi.stdlib.lanes import Ordered, Summed, add
from kernelabi.stdlib.language import (
    block_dim,
    function,
    math,
    shared,
    syncthreads,
    thread_idx,
    u32,
    warp,
    warp_size,
)

__all__ = ["exclusive_sum", "inclusive_sum", "max", "min", "sum"]

T = TypeVar("T")

MAX_THREADS = 1024


@function(device_only=True)
def sum(value: Summed) -> Summed:
    """The sum over the block, which every thread gets."""
    return _reduce(add, value)


@function(device_only=True)
def min(value: Ordered) -> Ordered:
    """The least value in the block, which every thread gets."""
    return _reduce(minimum, value)


@function(device_only=True)
def max(value: Ordered) -> Ordered:
    """The greatest value in the block, which every thread gets."""
    return _reduce(maximum, value)


@function(device_only=True)
def inclusive_sum(value: Summed) -> Summed:
    """The sum over this thread and those before it, counting with x fastest."""
    within = _scan_warp(value)
    return _add_earlier_warps(within, within)


@function(device_only=True)
def exclusive_sum(value: Summed) -> Summed:
    """The sum over the threads before this one. The first thread gets zero."""
    within = _scan_warp(value)
    below = warp.shuffle_up(within, 1)
    return _add_earlier_warps(below if _rank() % warp_size else Summed(), within)


@function
def _rank() -> u32:
    """This thread's place in its block, counting with x fastest."""
    x, y, z = u32(thread_idx.x), u32(thread_idx.y), u32(thread_idx.z)
    return x + u32(block_dim.x) * (y + u32(block_dim.y) * z)


@function
def _reduce(combine: Callable[[T, T], T], value: T) -> T:
    totals = shared(MAX_THREADS // warp_size, T)
    rank, size = _rank(), u32(block_dim.x) * u32(block_dim.y) * u32(block_dim.z)
    for step in range(math.popcount(warp_size - 1)):  # That is log2(warp_size) steps.
        above = warp.shuffle_down(value, 1 << step)
        if 1 << step < size - rank:  # The last warp may lack some lanes.
            value = combine(value, above)
    if rank % warp_size == 0:
        totals[rank // warp_size] = value
    syncthreads()
    result, other = totals[0], u32(1)
    while other * warp_size < size:
        result = combine(result, totals[other])
        other += 1
    syncthreads()
    return result


@function
def _scan_warp(value: Summed) -> Summed:
    """The sum over this lane and those before it."""
    for step in range(math.popcount(warp_size - 1)):
        below = warp.shuffle_up(value, 1 << step)
        if 1 << step <= _rank() % warp_size:
            value = below + value
    return value


@function
def _add_earlier_warps(value: Summed, scanned: Summed) -> Summed:
    """`scanned` is the inclusive sum within this warp, which in its last lane is its total."""
    totals = shared(MAX_THREADS // warp_size, Summed)
    earlier, lane = divmod(_rank(), warp_size)
    if lane == warp_size - 1:
        totals[earlier] = scanned
    syncthreads()
    while earlier:
        earlier -= 1
        value = totals[earlier] + value
    syncthreads()
    return value
