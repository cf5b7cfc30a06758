"""The sanitizer's bookkeeping: its clock, a hash table, an arena, and the report of a finding.

When memory or time runs out, these functions set `is_exhausted` and return 0. The launch goes on
with fewer checks, and Python reports that at its end.
"""

from __future__ import annotations

from kernelabi.devices.cpu.support.records import FINDING, LANES, Block
from kernelabi.devices.cpu.support.requests import ask
from kernelabi.devices.cpu.support.watched import (
    CHUNK_BITS,
    LAST_TIME,
    THREAD_BYTES,
    WARP_STATE_BYTES,
    BlockState,
    Sanitizer,
    ThreadState,
    WarpState,
)
from kernelabi.native.language import WORD, Words, address_of, calloc, free, realloc

# The table maps an address, or this bit with the index of a block, to its latest `Release`.
BLOCK_KEY = 1 << 61
OBSERVED_KEY = 1 << 60  # with a `thread_key`, it leads to what the thread last saw there

_FINDING_KEY = 1 << 62
_FIRST_SIZE = 1 << 8
_ARENA_BYTES, _MOST_ARENA_BYTES = 1 << 16, 1 << 30
_GOLDEN_RATIO = 0x61C8864680B583EB


def sanitizer_of(block: Block) -> Sanitizer:
    return Sanitizer.at(block.grid.sanitizer)


def state_of(block: Block) -> BlockState:
    return BlockState.at(block.state)


def thread_state(block: Block, thread: int) -> ThreadState:
    return ThreadState.at(state_of(block).threads + thread * THREAD_BYTES)


def warp_state(block: Block, thread: int) -> WarpState:
    return WarpState.at(state_of(block).warps + thread // LANES * WARP_STATE_BYTES)


def new_chunk(sanitizer: Sanitizer, owner: int) -> int:
    """Return a time later than all so far, which belongs to the block with this index."""
    chunk = sanitizer.next_chunk
    if chunk >= sanitizer.capacity and chunk < LAST_TIME >> CHUNK_BITS:
        capacity = min(2 * chunk + _FIRST_SIZE, LAST_TIME >> CHUNK_BITS)
        owners = realloc(address_of(sanitizer.owners), capacity * WORD)
        if owners:
            sanitizer.owners, sanitizer.capacity = Words.at(owners), capacity
    if chunk >= sanitizer.capacity:
        sanitizer.is_exhausted = 1
        return 0
    sanitizer.owners[chunk] = owner
    sanitizer.next_chunk = chunk + 1
    return chunk << CHUNK_BITS


def tick(block: Block) -> int:
    """A time later than the block's accesses so far, and no later than any to come."""
    state = state_of(block)
    state.time += 1
    if not state.time & (1 << CHUNK_BITS) - 1:
        state.time = new_chunk(sanitizer_of(block), block.index)
    return state.time


def allocate(sanitizer: Sanitizer, size: int) -> int:
    """Zeroed memory that lasts until the launch ends."""
    if sanitizer.arena_left < size:
        sanitizer.arena_bytes += _ARENA_BYTES
        fresh = calloc(1, _ARENA_BYTES) if sanitizer.arena_bytes <= _MOST_ARENA_BYTES else 0
        if not fresh:
            sanitizer.is_exhausted = 1
            return 0
        Words.at(fresh)[0] = sanitizer.arena
        sanitizer.arena, sanitizer.arena_left = fresh, _ARENA_BYTES - WORD
    sanitizer.arena_left -= size
    return sanitizer.arena + WORD + sanitizer.arena_left


def end_launch(sanitizer: Sanitizer) -> None:
    while sanitizer.arena:
        following = Words.at(sanitizer.arena)[0]
        free(sanitizer.arena)
        sanitizer.arena = following
    free(address_of(sanitizer.table))
    sanitizer.table = Words.at(0)
    sanitizer.table_size = sanitizer.table_used = sanitizer.arena_left = 0
    sanitizer.arena_bytes = sanitizer.releases = 0


def thread_key(address: int, thread: int) -> int:
    """It leads to that thread's latest `Release` of the address."""
    return address | thread + 1 << 48


def look_up(sanitizer: Sanitizer, key: int) -> int:
    return _entry(sanitizer.table, sanitizer.table_size, key)[1] if sanitizer.table_size else 0


def enter(sanitizer: Sanitizer, key: int, value: int) -> None:
    if 2 * sanitizer.table_used >= sanitizer.table_size and not _grow(sanitizer):
        return
    entry = _entry(sanitizer.table, sanitizer.table_size, key)
    sanitizer.table_used += not entry[0]
    entry[0], entry[1] = key, value


def _entry(table: Words, size: int, key: int) -> Words:
    index = key * _GOLDEN_RATIO >> 32 & size - 1
    while table[2 * index] and table[2 * index] != key:
        index = index + 1 & size - 1
    return Words.at(address_of(table) + 2 * WORD * index)


def _grow(sanitizer: Sanitizer) -> int:
    size, old = max(2 * sanitizer.table_size, _FIRST_SIZE), sanitizer.table
    table = Words.at(calloc(size, 2 * WORD))
    if not table:
        sanitizer.is_exhausted = 1
        return 0
    for index in range(sanitizer.table_size):
        if old[2 * index]:
            entry = _entry(table, size, old[2 * index])
            entry[0], entry[1] = old[2 * index], old[2 * index + 1]
    free(address_of(old))
    sanitizer.table, sanitizer.table_size = table, size
    return 1


def is_reported(block: Block, cause: int, site: int, other_site: int) -> int:
    return look_up(sanitizer_of(block), _key(cause, site, other_site))


def report(block: Block, cause: int, site: int, other_site: int, thread: int) -> None:
    """Hand `Sanitizer.finding` to Python. The caller has filled in the rest of it."""
    sanitizer = sanitizer_of(block)
    enter(sanitizer, _key(cause, site, other_site), 1)
    finding = sanitizer.finding
    finding.cause, finding.site, finding.thread = cause, site, thread
    finding.block_index = block.index
    if not block.worker.halted and not sanitizer.is_exhausted:
        ask(block.worker, FINDING)


def _key(cause: int, site: int, other_site: int) -> int:
    return _FINDING_KEY | cause << 48 | site << 24 | other_site
