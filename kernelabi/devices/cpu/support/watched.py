"""The sanitizer's state, which only sanitized kernels and their scheduler touch.

Time is logical. Each block counts its own, in chunks of ticks that it takes from one counter, so a
time also tells which block, or which earlier launch, it belongs to. A record of an access is one
word: its time, thread, site and flags, and which bytes of a 4-byte word it touched.
"""

from __future__ import annotations

from ctypes import sizeof

from kernelabi.devices.cpu.support.records import LANES, Block, Fault, Region, Warp
from kernelabi.native.language import U8, U32, WORD, Words, WordStruct, word_struct

# The parts of a record.
BYTES, IS_STRONG, IS_NARROW, IS_ASYNC = 15, 16, 32, 64
WAS_STORE = IS_NARROW  # without IS_STRONG, it marks a plain store that is kept among the loads
SITE_SHIFT, THREAD_SHIFT, TIME_SHIFT = 7, 23, 33
SITES, THREADS, LAST_TIME = (1 << 16) - 1, (1 << 10) - 1, (1 << 30) - 1
CHUNK_BITS = 4

# Further bits of the `mode` of an access.
(
    NARROW,  # its scope is the block
    ACQUIRES,
    VOLATILE,  # and it is no flag that a loop polls, so in shared memory it is plain data
    ASYNC,  # it is the store of a `cp.async`
    NONCOHERENT,  # it is a load of what must not change during the launch
    COMPARES,  # it is a compare-and-swap, whose cells hold the bits that it would change
    EXCHANGES,  # it is an atomic that ignores the old value
    UNCHECKED,  # it is the load that opens a compare-and-swap loop
    IN_LIBRARY,  # it lies in CUDA's own headers
    OF_MATRIX,  # it is part of a `wmma`, which the headers only wrap
    HAS_UNDEFINED,  # it is a store of some undefined bits
    PADDING,  # it is a store of what may be only a struct's padding
    FROM_SHUFFLE,  # for an origin only
) = (1 << bit for bit in range(8, 21))

# What an undefined value decided.
BRANCH, ADDRESS, RESULT = range(3)


@word_struct
class WarpAccess(WordStruct):
    """One instruction's access, while its lanes are being watched."""

    block: Block
    warp: Warp
    site: int
    mask: int
    buffer: Words
    size: int
    bytes: int
    has_undefined: int
    # These are of the current lane.
    mode: int
    region: Region
    low: int  # where the region starts, in the addresses that the instruction uses
    floor: int  # every record below this is ordered before the access


@word_struct
class BitsOrigin(WordStruct):
    """Where a thread last got undefined bits from."""

    mode: int  # 0 if it has got none
    site: int
    address: int
    size: int


@word_struct
class Release(WordStruct):
    """A strong write after a fence. Whoever acquires it comes after the accesses that it covers.

    Those are the accesses before the times given here: of its thread, of its warp, and of its whole
    block. The wide times hold for other blocks, and the narrow ones within its own.
    """

    thread: int
    time: int
    own_wide: int
    warp_wide: int
    block_wide: int
    own_narrow: int
    warp_narrow: int
    block_narrow: int
    thread_knew: Knowledge
    block_knew: Knowledge
    # Atomics continue a release sequence, so acquiring one acquires all that came before it.
    previous: Release
    first: Release
    position: int
    earlier_in_block: Release
    serial: int  # counts the launch's releases, across blocks
    visited: int


@word_struct
class Knowledge(WordStruct):
    """The releases that a thread has acquired: this one, and those of the two other nodes."""

    release: Release
    other: Knowledge
    next: Knowledge
    is_narrow: int  # whether `release` and `other` were acquired with the block's scope
    serial: int  # no release that it leads to has a higher one
    visited: int


@word_struct
class ThreadState(WordStruct):
    origin_mode: int  # these four are a `BitsOrigin`
    origin_site: int
    origin_address: int
    origin_size: int
    fenced: int  # the time of its latest fence
    own_wide: int  # these three are as in a `Release`, for its latest wide fence
    warp_wide: int
    block_wide: int
    observed: Knowledge  # what its strong loads have seen, and its next fence will acquire
    known: Knowledge
    groups: int  # how many groups of asynchronous copies it has committed


@word_struct
class WarpState(WordStruct):
    synced: int  # the time of the latest barrier of all its lanes
    any_barrier: int  # and of any of them
    clocks: Words  # as `BlockState.clocks`, for lanes
    copies: Words  # for each pending `cp.async`: its records, their number, its thread and group
    copy_count: int
    copy_capacity: int


@word_struct
class BlockState(WordStruct):
    time: int
    synced: int  # the time of the latest barrier of all threads
    any_barrier: int  # and of any warps
    fenced: int  # the time of the latest wide fence of any thread
    published: int  # the same, if a barrier has followed it
    known: Knowledge  # what threads had acquired before a barrier
    has_news: int  # whether some thread knows more than `known`
    is_dirty: int  # whether some thread's state is not all zeros
    clocks: Words  # [a * LANES + b]: warp a comes after all that warp b did before this time
    threads: int
    warps: int
    shared_regions: int  # its own copy of the table
    site_regions: Words  # the region that each site last touched
    local_defined: U8
    latest_origin: BitsOrigin  # of any thread, for one that got its undefined bits from another
    stored_origin: BitsOrigin  # of the undefined bits that were last stored
    stored_at: int  # one more than the site of that store, or 0


@word_struct
class Sanitizer(WordStruct):
    """One for the device. The fields from `start` on are those of the current launch."""

    next_chunk: int
    owners: Words  # for each chunk of time, the index of its block
    capacity: int
    shadow_bytes: int  # that have been reserved since all records were last dropped
    start: int  # the launch's first time
    floor: int  # every record below this is ordered before the launch
    unordered: Words  # the first and last time of each earlier launch or copy that is not
    unordered_count: int
    parameters: U32  # for each site, 2 * (1 + its pointer's parameter) + whether that is restricted
    is_copy: int  # whether it is the runtime's copy, which passes undefined bits on as they are
    finding: Fault
    is_exhausted: int  # whether memory or time ran out
    table: Words
    table_size: int
    table_used: int
    arena: int  # a linked list of blocks of memory, of which the first has `arena_left` bytes free
    arena_left: int
    arena_bytes: int
    releases: int
    oldest: int  # the current search needs no release with a lower serial
    searches: int
    steps_left: int  # in the current search
    stack_limit: int


ORIGIN_BYTES = sizeof(BitsOrigin)
RELEASE_BYTES, KNOWLEDGE_BYTES = sizeof(Release), sizeof(Knowledge)
THREAD_BYTES, WARP_STATE_BYTES = sizeof(ThreadState), sizeof(WarpState)
BLOCK_STATE_BYTES = sizeof(BlockState)
CLOCKS_BYTES = LANES * LANES * WORD
