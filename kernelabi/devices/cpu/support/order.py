"""Whether one access comes before another, by PTX's memory model.

Barriers order the threads that pass them. Between any others it takes a release, which is a fence
and then a strong write, and an acquire, which is a strong read of that write and then a fence. Both
fences must have a scope that holds both threads.

Where exact bookkeeping would be costly, this assumes order, and so may miss a race.
"""

from __future__ import annotations

from kernelabi.devices.cpu.support.findings import (
    BLOCK_KEY,
    OBSERVED_KEY,
    allocate,
    enter,
    look_up,
    sanitizer_of,
    state_of,
    thread_key,
    thread_state,
    tick,
    warp_state,
)
from kernelabi.devices.cpu.support.records import LANES, LOADS, STORES, Block, Warp
from kernelabi.devices.cpu.support.watched import (
    ACQUIRES,
    CHUNK_BITS,
    IS_ASYNC,
    IS_STRONG,
    KNOWLEDGE_BYTES,
    NARROW,
    RELEASE_BYTES,
    THREAD_SHIFT,
    THREADS,
    TIME_SHIFT,
    Knowledge,
    Release,
    Sanitizer,
)
from kernelabi.native.language import U32, Words, address_of, stack_pointer, trailing_zeros

# A search through releases assumes order once it exceeds either of these.
_MOST_STEPS = 1 << 16
_MOST_STACK_BYTES = 256 << 10  # It recurses, on a thread whose stack may be small.


def order_block(block: Block) -> None:
    state = state_of(block)
    state.synced = state.any_barrier = tick(block)
    _share(block, 0, block.threads)


def order_warps(block: Block, waiting: int, come: int) -> None:
    state = state_of(block)
    state.any_barrier = tick(block)
    _join(state.clocks, waiting, come, state.time)
    _share(block, 0, block.threads)


def order_lanes(block: Block, warp: Warp, site: int, mask: int, members: U32) -> int:
    state = warp_state(block, warp.first_thread)
    time = state.any_barrier = tick(block)
    while mask:
        group = members[trailing_zeros(mask)] & warp.lanes | mask & -mask
        if group == warp.lanes:
            state.synced = time
        else:
            _join(state.clocks, group, group, time)
        mask &= ~group
    _share(block, warp.first_thread, min(warp.first_thread + LANES, block.threads))
    return 0


def _join(clocks: Words, waiting: int, come: int, time: int) -> None:
    for other in range(LANES):
        known = time if come >> other & 1 else 0
        rest = come
        while rest:
            known = max(known, clocks[trailing_zeros(rest) * LANES + other])
            rest &= rest - 1
        rest = waiting
        while rest:
            clocks[trailing_zeros(rest) * LANES + other] = known
            rest &= rest - 1


def _share(block: Block, first: int, end: int) -> None:
    """After a barrier, the fences and acquires of some threads serve the whole block."""
    state = state_of(block)
    state.published = state.fenced
    if state.has_news:
        for thread in range(first, end):
            own = thread_state(block, thread)
            if own.known:
                state.known = _knowledge(block, Release.at(0), own.known, state.known, 0)
                own.known = Knowledge.at(0)
        state.has_news = end - first < block.threads


def fence(block: Block, warp: Warp, site: int, mask: int, mode: int) -> int:
    """`mode` has STORES if the fence releases, LOADS if it acquires, and perhaps NARROW."""
    state, time = state_of(block), tick(block)
    state.is_dirty = 1
    while mask:
        thread = warp.first_thread + trailing_zeros(mask)
        mask &= mask - 1
        own = thread_state(block, thread)
        if mode & STORES:
            own.fenced = time
        if mode & STORES and not mode & NARROW:
            own.own_wide = state.fenced = time
            own.warp_wide, own.block_wide = warp_state(block, thread).any_barrier, state.any_barrier
        if mode & LOADS and own.observed:
            own.known = _knowledge(block, Release.at(0), own.observed, own.known, mode & NARROW)
            state.has_news = 1
            if not mode & NARROW:
                own.observed = Knowledge.at(0)
    return 0


def synchronise(block: Block, thread: int, location: int, mode: int) -> None:
    """Note what a strong access of this host address observes, and what it releases."""
    sanitizer, state, own = sanitizer_of(block), state_of(block), thread_state(block, thread)
    latest = Release.at(look_up(sanitizer, location) if sanitizer.releases else 0)
    if latest and mode & LOADS:
        state.is_dirty = 1
        if own.observed and own.observed.release.first == latest.first:
            own.observed.release, own.observed.serial = latest, sanitizer.releases
        elif _is_news(block, thread, location, latest):
            own.observed = _knowledge(block, latest, Knowledge.at(0), own.observed, 0)
        if mode & ACQUIRES and not (own.known and own.known.release == latest):
            own.known = _knowledge(block, latest, Knowledge.at(0), own.known, mode & NARROW)
            state.has_news = 1
    if mode & STORES and (own.fenced or state.published):
        _publish(block, thread, location, latest if mode & LOADS else Release.at(0))
    elif latest and not mode & LOADS:
        enter(sanitizer, location, 0)


def _is_news(block: Block, thread: int, location: int, latest: Release) -> int:
    """Whether the thread observes this release for the first time."""
    key = OBSERVED_KEY | thread_key(location, thread)
    seen = latest.serial << 32 | block.index & 0xFFFFFFFF
    if look_up(sanitizer_of(block), key) == seen:
        return 0
    enter(sanitizer_of(block), key, seen)
    return 1


def _publish(block: Block, thread: int, location: int, previous: Release) -> None:
    sanitizer, state, own = sanitizer_of(block), state_of(block), thread_state(block, thread)
    if previous and _adds_nothing(block, thread, location, previous):
        return
    release = Release.at(allocate(sanitizer, RELEASE_BYTES))
    if not release:
        return
    release.thread, release.time = thread, state.time
    release.own_wide, release.warp_wide = own.own_wide, own.warp_wide
    release.block_wide = max(own.block_wide, state.published)
    release.own_narrow, release.block_narrow = own.fenced, state.any_barrier
    release.warp_narrow = warp_state(block, thread).any_barrier
    release.thread_knew, release.block_knew = own.known, state.known
    release.previous, release.first = previous, previous.first if previous else release
    release.position = previous.position + 1 if previous else 0
    release.earlier_in_block = Release.at(look_up(sanitizer, BLOCK_KEY | block.index))
    enter(sanitizer, BLOCK_KEY | block.index, address_of(release))
    enter(sanitizer, location, address_of(release))
    sanitizer.releases += 1
    release.serial = sanitizer.releases
    if previous:
        enter(sanitizer, thread_key(location, thread), address_of(release))


def _adds_nothing(block: Block, thread: int, location: int, previous: Release) -> int:
    """Whether an atomic would only repeat a release that its sequence already has."""
    state, own = state_of(block), thread_state(block, thread)
    if not own.fenced and not own.known:
        return previous.time == state.time and previous.block_knew == state.known
    last = Release.at(look_up(sanitizer_of(block), thread_key(location, thread)))
    if not last or last.first != previous.first or last.time != state.time:
        return 0
    return last.thread_knew == own.known and last.block_knew == state.known


def _knowledge(
    block: Block, release: Release, other: Knowledge, rest: Knowledge, is_narrow: int
) -> Knowledge:
    made = Knowledge.at(allocate(sanitizer_of(block), KNOWLEDGE_BYTES))
    if not made:
        return rest
    made.release, made.other, made.next, made.is_narrow = release, other, rest, is_narrow
    made.serial = sanitizer_of(block).releases
    return made


def is_unordered_launch(sanitizer: Sanitizer, time: int) -> int:
    for index in range(sanitizer.unordered_count):
        if sanitizer.unordered[2 * index] <= time <= sanitizer.unordered[2 * index + 1]:
            return 1
    return 0


def is_behind_barrier(block: Block, thread: int, record: int) -> int:
    """Whether a record is of this thread, or is ordered by a barrier or by streams."""
    sanitizer, state, time = sanitizer_of(block), state_of(block), record >> TIME_SHIFT
    if record & IS_ASYNC:
        return 0
    if time < sanitizer.start:
        return not is_unordered_launch(sanitizer, time)
    if sanitizer.owners[time >> CHUNK_BITS] != block.index:
        return 0
    other = record >> THREAD_SHIFT & THREADS
    between_warps = state.clocks[thread // LANES * LANES + other // LANES]
    if other == thread or time < max(state.synced, between_warps):
        return 1
    warp = warp_state(block, thread)
    between_lanes = warp.clocks[thread % LANES * LANES + other % LANES]
    return other // LANES == thread // LANES and time < max(warp.synced, between_lanes)


def is_acquired(block: Block, thread: int, record: int) -> int:
    """Whether the thread has acquired a release that covers this record."""
    sanitizer, time = sanitizer_of(block), record >> TIME_SHIFT
    if not sanitizer.releases or record & IS_ASYNC or time < sanitizer.start:
        return 0
    owner = sanitizer.owners[time >> CHUNK_BITS]
    newest, is_near = Release.at(look_up(sanitizer, BLOCK_KEY | owner)), owner == block.index
    while newest and newest.time >= time and not _covers(newest, record, is_near):
        newest = newest.earlier_in_block
    if not newest or newest.time < time:
        return 0
    oldest = newest
    while oldest.earlier_in_block and oldest.earlier_in_block.time >= time:
        oldest = oldest.earlier_in_block
    sanitizer.oldest = oldest.serial
    sanitizer.stack_limit = stack_pointer() - _MOST_STACK_BYTES
    own, shared = thread_state(block, thread).known, state_of(block).known
    # The release is nearly always one that was acquired directly, so those are searched first.
    for is_deep in range(2):
        sanitizer.searches += 1
        sanitizer.steps_left = _MOST_STEPS
        if _search(sanitizer, own, newest, record, is_near, is_deep):
            return 1
        if _search(sanitizer, shared, newest, record, is_near, is_deep):
            return 1
    return 0


def _covers(release: Release, record: int, is_near: int) -> int:
    time, thread = record >> TIME_SHIFT, record >> THREAD_SHIFT & THREADS
    before = max(release.block_wide, release.block_narrow if is_near else 0)
    if thread // LANES == release.thread // LANES:
        before = max(before, release.warp_narrow if is_near else release.warp_wide)
    if thread == release.thread:
        before = max(before, release.own_narrow if is_near else release.own_wide)
    return time < before or (
        record & IS_STRONG and (thread == release.thread or time == release.time)
    )


def _search(
    sanitizer: Sanitizer, node: Knowledge, newest: Release, record: int, is_near: int, is_deep: int
) -> int:
    """`newest` is the latest release that covers the record. Earlier ones of its block may too."""
    while node and node.visited != sanitizer.searches and node.serial >= sanitizer.oldest:
        node.visited = sanitizer.searches
        sanitizer.steps_left -= 1
        if sanitizer.steps_left < 0 or stack_pointer() < sanitizer.stack_limit:
            return 1
        if is_near or not node.is_narrow:
            if node.release and _includes(sanitizer, node.release, newest, record, is_near):
                return 1
            if _search(sanitizer, node.other, newest, record, is_near, is_deep):
                return 1
        if is_deep and _search_behind(sanitizer, node.release, newest, record, is_near):
            return 1
        node = node.next
    return 0


def _includes(
    sanitizer: Sanitizer, acquired: Release, release: Release, record: int, is_near: int
) -> int:
    while release and release.time >= record >> TIME_SHIFT and sanitizer.steps_left >= 0:
        is_in_sequence = release.first == acquired.first and release.position <= acquired.position
        if is_in_sequence and _covers(release, record, is_near):
            return 1
        release = release.earlier_in_block
        sanitizer.steps_left -= 1
    return sanitizer.steps_left < 0


def _search_behind(
    sanitizer: Sanitizer, release: Release, newest: Release, record: int, is_near: int
) -> int:
    """Search what the threads of a release sequence had themselves acquired."""
    while release and release.visited != sanitizer.searches and release.serial >= sanitizer.oldest:
        release.visited = sanitizer.searches
        sanitizer.steps_left -= 1
        if sanitizer.steps_left < 0:
            return 1
        if _search(sanitizer, release.thread_knew, newest, record, is_near, 1):
            return 1
        if _search(sanitizer, release.block_knew, newest, record, is_near, 1):
            return 1
        release = release.previous
    return 0
