"""Loads and stores, lane by lane, each checked against the memory that the launch may touch.

A site is one load or store instruction of the kernel. Each caches the bounds of the region that it
last touched. Optimised kernels test those bounds inline, and call `transfer` only when that fails.
"""

from __future__ import annotations

from kernelabi.devices.cpu.support.barriers import use_grid_barrier
from kernelabi.devices.cpu.support.records import (
    IN_GLOBAL,
    IN_LOCAL,
    IN_SHARED,
    LANES,
    LOADS,
    MISALIGNED,
    OUT_OF_BOUNDS,
    READ_ONLY,
    REGION_BYTES,
    STORES,
    Block,
    Region,
    Warp,
)
from kernelabi.devices.cpu.support.requests import fail
from kernelabi.native.language import (
    WORD,
    Words,
    address_of,
    memcpy,
    trailing_zeros,
)

ADDRESSES_BYTES = LANES * WORD  # a buffer has each lane's address, then each lane's bytes
MAX_ACCESS_BYTES = 32
CELLS_BYTES = LANES * MAX_ACCESS_BYTES


def transfer(
    block: Block, warp: Warp, site: int, mask: int, buffer: Words, size: int, mode: int
) -> int:
    """Move `size` bytes for each lane. Returns whether that faulted.

    An atomic both loads and stores; it moves nothing here, and gets host addresses in `buffer`.
    """
    grid = block.grid
    base = block.window if mode & IN_SHARED else 0
    while mask:
        lane = trailing_zeros(mask)
        address = buffer[lane]
        if (
            not mode & (IN_SHARED | IN_GLOBAL)
            and 0 <= address - warp.local < LANES * grid.local_stride
        ):
            low = warp.local
            room = grid.local_bytes
            stride = grid.local_stride
        else:
            low = block.bounds[2 * site]
            room = block.bounds[2 * site + 1] - low
            stride = 0
        if room >= size:
            mask = _move(mask, buffer, size, mode, base, low, room - size, stride)
        if mask >> lane & 1:
            if _check(block, warp, site, lane, address, size, mode):
                return 1
            _move(1 << lane, buffer, size, mode, base, address, 0, 0)
            mask &= mask - 1
    return 0


def _move(
    mask: int, buffer: Words, size: int, mode: int, base: int, low: int, last: int, stride: int
) -> int:
    """Serve lanes for as long as they lie within bounds, and return those that are left."""
    if size == 4:
        return _move_inline(mask, buffer, 4, mode, base, low, last, stride)
    if size == 8:
        return _move_inline(mask, buffer, 8, mode, base, low, last, stride)
    if size == 16:
        return _move_inline(mask, buffer, 16, mode, base, low, last, stride)
    if size == 2:
        return _move_inline(mask, buffer, 2, mode, base, low, last, stride)
    if size == 1:
        return _move_inline(mask, buffer, 1, mode, base, low, last, stride)
    return _move_inline(mask, buffer, MAX_ACCESS_BYTES, mode, base, low, last, stride)


def _move_inline(
    mask: int, buffer: Words, size: int, mode: int, base: int, low: int, last: int, stride: int
) -> int:
    while mask:
        lane = trailing_zeros(mask)
        address = buffer[lane]
        if address & size - 1 or not 0 <= address - low - lane * stride <= last:
            break
        cell = address_of(buffer) + ADDRESSES_BYTES + lane * size
        if not mode & STORES:
            memcpy(cell, base + address, size)
        elif not mode & LOADS:
            memcpy(base + address, cell, size)
        else:
            buffer[lane] = base + address
        mask &= mask - 1
    return mask


def _check(
    block: Block, warp: Warp, site: int, lane: int, address: int, size: int, mode: int
) -> int:
    """Find the region of an access that its site's bounds do not cover."""
    grid = block.grid
    thread = warp.first_thread + lane
    shift = 0  # from the region's addresses to the site's
    if not mode & (IN_SHARED | IN_LOCAL | IN_GLOBAL):
        if 0 <= address - block.window < grid.window_bytes:
            shift = block.window
            mode |= IN_SHARED
        elif 0 <= address - warp.local < LANES * grid.local_stride:
            mode |= IN_LOCAL
    address -= shift
    region = Region.at(0)
    if mode & IN_LOCAL:
        address -= warp.local + lane * grid.local_stride
    elif mode & IN_SHARED:
        region = find_region(grid.shared_regions, grid.shared_region_count, 0, address, size)
    else:
        region = find_region(grid.regions, grid.region_count, 0, address, size)

    cause = 0
    if not region:
        is_own = mode & IN_LOCAL and 0 <= address <= grid.local_bytes - size
        cause = MISALIGNED if is_own else OUT_OF_BOUNDS
    elif address & size - 1:
        cause = MISALIGNED
    elif mode & STORES and not region.writable:
        cause = READ_ONLY
    elif grid.workspace and region.low == grid.workspace:  # Never cached, so each use comes here.
        return use_grid_barrier(block, site, thread, mode & STORES)
    else:
        # Unsanitized stores are not tracked, so the whole region then counts as written.
        if mode & STORES and not grid.sanitizer:
            region.undefined = 0
        block.bounds[2 * site] = region.low + shift
        block.bounds[2 * site + 1] = region.high + shift
    if not cause:
        return 0
    fault = block.worker.fault
    fault.address = address
    fault.size = size
    fault.mode = mode
    return fail(block, cause, site, thread)


def find_region(table: int, count: int, guess: int, address: int, size: int) -> Region:
    """The region that holds an access, or null. `guess` is an offset in the table to try first."""
    region = Region.at(table + guess)
    if guess < count * REGION_BYTES and region.low <= address <= region.high - size:
        return region
    while count > 1:
        half = count // 2
        if Region.at(table + half * REGION_BYTES).low <= address:
            table += half * REGION_BYTES
        count -= half
    region = Region.at(table)
    return region if count and region.low <= address <= region.high - size else Region.at(0)
