"""Wakes the fibers of a block whose barrier or warp-level operation is complete.

A fiber is the lanes of one warp that wait at one site, which is an instruction of the kernel. A
meeting is a warp-level operation, such as a shuffle, and its members are the lanes in its mask.
After each round the fibers are in `block.suspended`, and this module moves them to `block.fibers`.

Threads that have ended are in no fiber, and nobody waits for them, as on a GPU. Fibers of one
warp that wake at the same site with the same uniform registers are merged into one.

This is compiled to machine code, so `at`, `start` and `end` are addresses, and `Fiber.at(0)` is
null. A function that can fault returns nonzero if it did.
"""

from __future__ import annotations

from kernelabi.devices.cpu.support.order import order_block, order_lanes, order_warps
from kernelabi.devices.cpu.support.records import (
    ALIGNED,
    ARRIVING,
    BAD_BARRIER,
    BARRIER,
    BARRIERS,
    DEADLOCK,
    DIVERGENT_BARRIER,
    FIBER_MEMBERS,
    FIBER_REGISTERS,
    FIBER_VALUES,
    GRID_DEADLOCK,
    LANES,
    MEETING,
    ORDERS_MEMORY,
    PLAIN,
    POLLING,
    READY,
    Block,
    Fiber,
    Grid,
)
from kernelabi.devices.cpu.support.requests import fail, fail_lanes
from kernelabi.native.language import (
    U32,
    Words,
    address_of,
    memcpy,
    popcount,
    trailing_zeros,
)


def copy_fiber(grid: Grid, target: int, fiber: Fiber) -> Fiber:
    return Fiber.at(memcpy(target, address_of(fiber), grid.fiber_bytes))


def wake_fibers(block: Block) -> int:
    """Make the suspended fibers the next to run. Returns whether the block faulted."""
    block.all_ready = _is_one_plain_barrier(block)
    if not block.all_ready:
        return _wake_each(block)
    if block.grid.sanitizer:
        order_block(block)
    _swap_lists(block)
    return 0


def _wake_each(block: Block) -> int:
    """Complete each warp's meetings and then each barrier. A warp's fibers are adjacent."""
    block.fibers_end = block.fibers
    barriers = 0
    start = block.suspended
    while start < block.suspended_end:
        end = start
        while end < block.suspended_end and Fiber.at(end).warp == Fiber.at(start).warp:
            fiber = Fiber.at(end)
            if fiber.wait >= BARRIER:
                if fiber.barrier >= BARRIERS or fiber.expected % LANES:
                    return fail_lanes(block, fiber.warp, fiber.site, fiber.mask, BAD_BARRIER)
                barriers |= 1 << fiber.barrier
            end += block.grid.fiber_bytes
        _complete_meetings(block, start, end)
        start = end
    for barrier in range(BARRIERS):
        if barriers >> barrier & 1 and _complete_barrier(block, barrier):
            return 1
    _merge(block)
    return _check_progress(block)


def _swap_lists(block: Block) -> None:
    spare = block.fibers
    block.fibers = block.suspended
    block.fibers_end = block.suspended_end
    block.suspended = spare


def _is_one_plain_barrier(block: Block) -> int:
    """Detect the usual case, in which whole warps all wait at one `__syncthreads()`."""
    first = previous = Fiber.at(block.suspended)
    # The halves are the OR of all sites and of their complements. If no bit is set in both, there
    # is only one site and no warp is split, so the fibers need not be read.
    if not block.suspended_sites >> 32 & block.suspended_sites:
        return first.style & PLAIN
    at = block.suspended + block.grid.fiber_bytes
    while at < block.suspended_end:
        fiber = Fiber.at(at)
        if fiber.site != first.site or fiber.warp == previous.warp:
            return 0
        previous = fiber
        at += block.grid.fiber_bytes
    return first.style & PLAIN


def _complete_meetings(block: Block, start: int, end: int) -> None:
    """Move one warp's fibers to `block.fibers`, and wake the lanes whose members all wait."""
    grid = block.grid
    collector = Fiber.at(0)  # The first waiting fiber receives every lane's value and member mask.
    alive = meeting = 0
    at = start
    while at < end:
        fiber = Fiber.at(at)
        alive |= fiber.mask
        if fiber.wait == MEETING:
            meeting |= fiber.mask
            if not collector:
                collector = fiber
            _copy_lanes(collector, fiber, fiber.mask)
        at += grid.fiber_bytes
    met = _lanes_that_met(collector, alive, meeting) if collector else 0
    at = start
    while at < end:
        fiber = Fiber.at(at)
        if fiber.mask & met:
            woken = _append_lanes(block, fiber, fiber.mask & met)
            _copy_lanes(woken, collector, met)
            woken.wait = READY
            woken.present = met
            if grid.sanitizer and fiber.style & ORDERS_MEMORY:
                members = U32.at(address_of(collector) + FIBER_MEMBERS)
                order_lanes(block, fiber.warp, 0, woken.mask, members)
        if fiber.mask & ~met:
            _append_lanes(block, fiber, fiber.mask & ~met)
        at += grid.fiber_bytes


def _append_lanes(block: Block, fiber: Fiber, mask: int) -> Fiber:
    """Append a copy of a fiber to `block.fibers`, with only the lanes in `mask`."""
    kept = copy_fiber(block.grid, block.fibers_end, fiber)
    kept.mask = mask
    block.fibers_end += block.grid.fiber_bytes
    return kept


def _copy_lanes(target: Fiber, source: Fiber, mask: int) -> None:
    while mask:
        lane = trailing_zeros(mask)
        mask &= mask - 1
        value = Words.at(address_of(source) + FIBER_VALUES)[lane]
        Words.at(address_of(target) + FIBER_VALUES)[lane] = value
        members = U32.at(address_of(source) + FIBER_MEMBERS)[lane]
        U32.at(address_of(target) + FIBER_MEMBERS)[lane] = members


def _lanes_that_met(collector: Fiber, alive: int, meeting: int) -> int:
    """Return the lanes whose live members are all waiting, with the same member mask."""
    members = U32.at(address_of(collector) + FIBER_MEMBERS)
    met = 0
    while meeting:
        wanted = members[trailing_zeros(meeting)]
        group = 0
        for lane in range(LANES):
            group |= (members[lane] == wanted) << lane & meeting
        if not wanted & alive & ~group:
            met |= group
        meeting &= ~group
    return met


def _complete_barrier(block: Block, barrier: int) -> int:
    """Release a barrier's warps if enough have arrived.

    Like the hardware, this counts warps, and one has arrived when all its live lanes have.
    """
    first = Fiber.at(0)
    alive = absent = waiting = 0
    at = block.fibers
    while at < block.fibers_end:
        fiber = Fiber.at(at)
        alive |= _warp_bit(fiber)
        if not _is_at(fiber, barrier):
            absent |= _warp_bit(fiber)
        elif not first:
            first = fiber
        elif _diverge(first, fiber):
            return _fail_with(block, DIVERGENT_BARRIER, first, fiber)
        at += block.grid.fiber_bytes

    votes = threads = 0
    at = block.fibers
    while at < block.fibers_end:
        fiber = Fiber.at(at)
        if not absent & _warp_bit(fiber):
            if fiber.wait == ARRIVING:  # `bar.arrive` counts, but does not wait.
                block.arrived[barrier] |= _warp_bit(fiber)
                fiber.wait = READY
            else:
                waiting |= _warp_bit(fiber)
                votes += fiber.votes
                threads += popcount(fiber.mask)
        at += block.grid.fiber_bytes

    arrived = waiting | block.arrived[barrier]
    is_full = not alive & ~waiting
    if is_full or (first.expected and popcount(arrived) * LANES >= first.expected):
        block.arrived[barrier] = 0
        _release(block, waiting, votes, threads)
        if block.grid.sanitizer:
            if first.expected:
                order_warps(block, waiting, arrived)
            else:
                order_block(block)
    return 0


def _release(block: Block, warps: int, votes: int, threads: int) -> None:
    at = block.fibers
    while at < block.fibers_end:
        fiber = Fiber.at(at)
        if warps & _warp_bit(fiber):
            fiber.wait = READY
            fiber.votes = votes
            fiber.present = threads
        at += block.grid.fiber_bytes


def _diverge(one: Fiber, other: Fiber) -> int:
    """Return whether two fibers must reach a barrier by the same instruction, and did not.

    A barrier with a thread count lets whole warps come from different instructions.
    """
    must_agree = one.style & other.style & ALIGNED and (not one.expected or one.warp == other.warp)
    return must_agree and one.site != other.site


def _is_at(fiber: Fiber, barrier: int) -> int:
    return fiber.wait >= BARRIER and fiber.barrier == barrier


def _warp_bit(fiber: Fiber) -> int:
    return 1 << fiber.warp.first_thread // LANES


def _merge(block: Block) -> None:
    """Reconverge the fibers that can run as one, which keeps the vectors full."""
    grid = block.grid
    block.suspended_end = block.suspended
    at = block.fibers
    while at < block.fibers_end:
        fiber = Fiber.at(at)
        twin = _find_twin(block, fiber)
        if twin:
            twin.mask |= fiber.mask
        else:
            copy_fiber(grid, block.suspended_end, fiber)
            block.suspended_end += grid.fiber_bytes
        at += grid.fiber_bytes
    _swap_lists(block)


def _find_twin(block: Block, fiber: Fiber) -> Fiber:
    """Find a runnable fiber already kept that has the same warp, site and uniform registers."""
    step = block.grid.fiber_bytes
    at = block.suspended_end - step
    while fiber.wait <= POLLING and at >= block.suspended and Fiber.at(at).warp == fiber.warp:
        other = Fiber.at(at)
        if other.wait == fiber.wait and other.site == fiber.site:
            mine = Words.at(address_of(fiber) + FIBER_REGISTERS)
            theirs = Words.at(at + FIBER_REGISTERS)
            differences = 0
            for index in range(1, mine[0] + 1):  # The first word says how many follow.
                differences |= mine[index] ^ theirs[index]
            if not differences:
                return other
        at -= step
    return Fiber.at(0)


def _check_progress(block: Block) -> int:
    """Fault with a deadlock if no fiber can run, naming two sites if there are two."""
    first = other = Fiber.at(block.fibers)
    at = block.fibers
    while at < block.fibers_end:
        if Fiber.at(at).wait <= POLLING:
            return 0
        if Fiber.at(at).site != first.site:
            other = Fiber.at(at)
        at += block.grid.fiber_bytes
    return _fail_with(block, DEADLOCK, first, other)


def _fail_with(block: Block, cause: int, fiber: Fiber, other: Fiber) -> int:
    fault = block.worker.fault
    fault.other_site = other.site
    fault.other_block = block.index
    fault.other_thread = other.warp.first_thread + trailing_zeros(other.mask)
    return fail_lanes(block, fiber.warp, fiber.site, fiber.mask, cause)


def use_grid_barrier(block: Block, site: int, thread: int, stores: int) -> int:
    """Count a block's arrival. Fault if it polls for one that ended without arriving as often."""
    ended = block.grid.ended
    if stores:
        block.grid_arrivals += 1
    elif ended and block.grid_arrivals >= ended >> 32:
        block.worker.fault.other_block = ended & 0xFFFFFFFF
        return fail(block, GRID_DEADLOCK, site, thread)
    return 0


def leave_grid(block: Block) -> None:
    """Note that a block of a cooperative launch has ended, and will never arrive again."""
    ended = block.grid_arrivals + 1 << 32 | block.index
    if not 0 < block.grid.ended < ended:
        block.grid.ended = ended
