"""Compares one lane's access of one word with that word's records, and then records it."""

from __future__ import annotations

from kernelabi.devices.cpu.support.findings import is_reported, report, sanitizer_of, state_of
from kernelabi.devices.cpu.support.order import is_acquired, is_behind_barrier
from kernelabi.devices.cpu.support.records import (
    ALIASING,
    EARLY_ACCESS,
    IN_SHARED,
    LANES,
    RACE,
    STORES,
    STRONG,
)
from kernelabi.devices.cpu.support.shadows import (
    LOADS_PLANE,
    OLDER_LOADS_PLANE,
    STORES_PLANE,
    plane,
)
from kernelabi.devices.cpu.support.watched import (
    ASYNC,
    BYTES,
    CHUNK_BITS,
    IN_LIBRARY,
    IS_ASYNC,
    IS_NARROW,
    IS_STRONG,
    LAST_TIME,
    NARROW,
    NONCOHERENT,
    SITE_SHIFT,
    SITES,
    THREAD_SHIFT,
    THREADS,
    TIME_SHIFT,
    WAS_STORE,
    WarpAccess,
)


def check_word(
    access: WarpAccess, thread: int, offset: int, word: int, touched: int, mode: int, changes: int
) -> None:
    """`changes` is 0 for a plain store of the bytes that are there already."""
    stores = plane(access.region, STORES_PLANE)
    store, load = stores[word], plane(access.region, LOADS_PLANE)[word]
    older_load = plane(access.region, OLDER_LOADS_PLANE)[word] if load >= access.floor else 0
    mine = thread << THREAD_SHIFT | (access.site & SITES) << SITE_SHIFT | touched
    if mode & STRONG:
        mine |= IS_STRONG | (IS_NARROW if mode & NARROW else 0)
    # Threads that all store one value, as in `found = true`, do each other no harm.
    if changes and _races(access, thread, mine, store):
        if not _has_observed(access, thread, store, load, older_load):
            _report(access, EARLY_ACCESS if store & IS_ASYNC else RACE, thread, offset, store, 1)
    elif not mode & STORES and _aliases(access, mine, store):
        _report(access, ALIASING, thread, offset, store, 1)
    if not mode & STORES:
        _keep_among_loads(access, word, state_of(access.block).time << TIME_SHIFT | mine)
        return
    if _races(access, thread, mine, load) and not _is_in_step(mode, thread, load):
        _report(access, RACE, thread, offset, load, 0)
    if _races(access, thread, mine, older_load) and not _is_in_step(mode, thread, older_load):
        _report(access, RACE, thread, offset, older_load, 0)
    # Atomics do not race with each other, so a plain store must outlive the first of them.
    if mode & STRONG and store >= access.floor and not store & (IS_STRONG | IS_ASYNC):
        _keep_among_loads(access, word, store | WAS_STORE)
    # No barrier comes after a pending copy, so its time is the last.
    time = LAST_TIME if mode & ASYNC else state_of(access.block).time
    stores[word] = time << TIME_SHIFT | mine | (IS_ASYNC if mode & ASYNC else 0)


def _keep_among_loads(access: WarpAccess, word: int, record: int) -> None:
    """The latest load becomes the older one, unless the record has its thread and time."""
    loads = plane(access.region, LOADS_PLANE)
    if loads[word] >= access.floor and (loads[word] ^ record) >> THREAD_SHIFT:
        plane(access.region, OLDER_LOADS_PLANE)[word] = loads[word]
    loads[word] = record


def _races(access: WarpAccess, thread: int, mine: int, record: int) -> int:
    block = access.block
    if record < access.floor or not record & mine & BYTES:
        return 0
    if record & mine & IS_STRONG and not ((record | mine) & IS_NARROW and _is_far(access, record)):
        return 0
    if is_behind_barrier(block, thread, record):
        return 0
    if is_reported(block, RACE, access.site, _key_of(access, record)):
        return 0
    # In CUDA's own headers a warp's first lane acquires for all, and tells them with a shuffle.
    is_trusted = access.mode & IN_LIBRARY and access.mode & IN_SHARED and thread % LANES
    if is_trusted and is_acquired(block, thread - thread % LANES, record):
        return 0
    return not is_acquired(block, thread, record)


def _is_in_step(mode: int, thread: int, load: int) -> int:
    """CUDA's own headers rely on a shuffle to end a warp's earlier loads of shared memory."""
    is_same_warp = (load >> THREAD_SHIFT & THREADS) // LANES == thread // LANES
    return mode & IN_LIBRARY and mode & IN_SHARED and is_same_warp


def _is_far(access: WarpAccess, record: int) -> int:
    """Whether a record is of another block, and so outside a narrow scope."""
    sanitizer, time = sanitizer_of(access.block), record >> TIME_SHIFT
    return time < sanitizer.start or sanitizer.owners[time >> CHUNK_BITS] != access.block.index


def _has_observed(access: WarpAccess, thread: int, store: int, load: int, older_load: int) -> int:
    """A strong store comes before whatever follows a strong load that saw it, as of a flag."""
    block = access.block
    if not store & IS_STRONG:
        return 0
    if load >= access.floor and load & IS_STRONG and is_behind_barrier(block, thread, load):
        return 1
    return older_load & IS_STRONG and is_behind_barrier(block, thread, older_load)


def _aliases(access: WarpAccess, mine: int, store: int) -> int:
    """Whether a load reads this launch's store, although the compiler was told that it cannot."""
    sanitizer = sanitizer_of(access.block)
    if access.mode & IN_SHARED or store >> TIME_SHIFT < sanitizer.start or not store & mine & BYTES:
        return 0
    if access.mode & NONCOHERENT:
        return 1
    if not sanitizer.parameters:
        return 0
    ours = sanitizer.parameters[access.site]
    theirs = sanitizer.parameters[store >> SITE_SHIFT & SITES]
    return ours and theirs and ours != theirs and (ours | theirs) & 1


def _key_of(access: WarpAccess, record: int) -> int:
    """An earlier launch has other sites, so it is told apart by the bit above them."""
    is_earlier = record >> TIME_SHIFT < sanitizer_of(access.block).start
    return record >> SITE_SHIFT & SITES | (SITES + 1 if is_earlier else 0)


def _report(
    access: WarpAccess, cause: int, thread: int, offset: int, record: int, stores: int
) -> None:
    block, key = access.block, _key_of(access, record)
    sanitizer = sanitizer_of(block)
    if is_reported(block, cause, access.site, key):
        return
    finding, time = sanitizer.finding, record >> TIME_SHIFT
    finding.address = access.region.low + offset
    finding.size, finding.mode = access.size, access.mode
    stores |= record & (IS_STRONG | WAS_STORE) == WAS_STORE
    finding.other_site, finding.other_stores = record >> SITE_SHIFT & SITES, stores
    finding.other_thread, finding.other_time = record >> THREAD_SHIFT & THREADS, time
    finding.other_block = block.index if record & IS_ASYNC else sanitizer.owners[time >> CHUNK_BITS]
    report(block, cause, access.site, key, thread)
