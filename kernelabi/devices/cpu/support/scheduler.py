"""A worker's loop: claim a block, and run its fibers in rounds until none is left.

A fiber runs until its lanes end or are suspended. Between rounds, `wake_fibers` wakes those whose
wait is over. A block that only polls memory may be waiting for one that has not begun, so the
worker then takes on another; that is also all that a cooperative launch needs.
"""

from __future__ import annotations

from kernelabi.devices.cpu.support.barriers import copy_fiber, leave_grid, wake_fibers
from kernelabi.devices.cpu.support.records import (
    ALL_LANES,
    BARRIERS,
    BLOCK_BYTES,
    LANES,
    OUT_OF_MEMORY,
    POLLING,
    READY,
    WARP_BYTES,
    Block,
    Fiber,
    Grid,
    Warp,
    Worker,
)
from kernelabi.devices.cpu.support.requests import (
    forget_bounds,
    heartbeat,
    is_too_late,
    now,
)
from kernelabi.devices.cpu.support.shadows import begin_watching, stop_watching
from kernelabi.native.cpython import PyEval_RestoreThread, PyEval_SaveThread
from kernelabi.native.language import (
    U32,
    WORD,
    Words,
    address_of,
    call,
    fetch_add,
    free,
    malloc,
    memset,
    offset_of,
    sched_yield,
    stack_pointer,
)

MAX_RESIDENT_THREADS = 1 << 18  # about what the largest GPUs hold
RECURSION_STACK_BYTES = 16 << 20

_ROUNDS_AT_ONCE = 16
_ROUNDS_PER_HEARTBEAT = 32
_PATIENCE = 1 << 14  # after this many rounds, a block is assumed to be polling memory
_ALIGNMENT = 1024
_NEXT_BLOCK = offset_of(Grid, "next_block")


def work(worker: Worker) -> None:
    """Called with the GIL."""
    worker.thread_state = PyEval_SaveThread()
    worker.stack_limit = stack_pointer() - RECURSION_STACK_BYTES
    worker.next_heartbeat = now(worker) + worker.interval
    _run_blocks(worker)
    _free_blocks(worker.blocks)
    _free_blocks(worker.spares)
    PyEval_RestoreThread(worker.thread_state)


def _free_blocks(block: Block) -> None:
    while block:
        following = block.next
        stop_watching(block)
        free(address_of(block))
        block = following


def _run_blocks(worker: Worker) -> None:
    resident = rounds = passes = progress = 0
    while not worker.halted:
        passes += 1
        if not resident or not progress or passes > _PATIENCE:
            if resident and worker.grid.faulted:
                return  # these may be waiting for the block that faulted
            resident = _admit_more(worker, resident)
            passes = 0
        if not resident:
            return
        progress = 0
        block = worker.blocks
        worker.blocks = Block.at(0)
        while block:
            following = block.next
            progress |= _advance(block)
            if block.fibers_end == block.fibers:
                if worker.grid.workspace and not worker.halted:
                    leave_grid(block)
                resident -= block.threads
                block.next = worker.spares
                worker.spares = block
            else:
                block.next = worker.blocks
                worker.blocks = block
            block = following
            rounds += 1
            if rounds < _ROUNDS_PER_HEARTBEAT or not rounds % _ROUNDS_PER_HEARTBEAT:
                heartbeat(worker)


def _advance(block: Block) -> int:
    """Run rounds while plain barriers part them. Returns whether the block did more than poll."""
    worker = block.worker
    worker.block_index = block.index
    for _ in range(_ROUNDS_AT_ONCE):
        if (
            worker.halted
            or _run_round(block)
            or block.suspended_end == block.suspended
            or wake_fibers(block)
        ):
            block.fibers_end = block.fibers
            return 1
        if not block.all_ready:
            return not _polls(block)
    return 1


def _run_round(block: Block) -> int:
    grid = block.grid
    forget_bounds(block)
    block.suspended_end = block.suspended
    at = block.fibers
    block.suspended_sites = 0 if block.all_ready else -1
    if block.all_ready:
        return call(grid.kernel, at, block.fibers_end, grid.fiber_bytes)
    while at < block.fibers_end:
        fiber = Fiber.at(at)
        if fiber.wait > POLLING:
            copy_fiber(grid, block.suspended_end, fiber)
            block.suspended_end += grid.fiber_bytes
        elif call(grid.kernel, at, at, grid.fiber_bytes):
            return 1
        at += grid.fiber_bytes
    return 0


def _polls(block: Block) -> int:
    """Whether every fiber polls, or waits for one that does."""
    at = block.fibers
    while at < block.fibers_end:
        if Fiber.at(at).wait == READY:
            return 0
        at += block.grid.fiber_bytes
    return 1


def _admit_more(worker: Worker, resident: int) -> int:
    """Double the resident threads, so that a whole grid that waits is reached in linear time."""
    wanted = min(2 * resident + 1, MAX_RESIDENT_THREADS)
    while resident < wanted:
        admitted = _admit(worker)
        if not admitted:
            if resident:
                sched_yield()  # what these blocks wait for may be another worker's
            break
        resident += admitted
    return resident


def _admit(worker: Worker) -> int:
    """Begin the next block, if there is one, and return its number of threads."""
    grid = worker.grid
    if worker.claimed == worker.claim_end:
        batch = grid.batch
        worker.claimed = fetch_add(address_of(grid) + _NEXT_BLOCK, batch)
        worker.claim_end = worker.claimed + batch
    blocks = grid.grid_x * grid.grid_y * grid.grid_z
    if worker.claimed >= blocks or is_too_late(grid, worker.claimed):
        return 0
    block = worker.spares if worker.spares else _new_block(worker)
    if block:
        worker.spares = block.next
        block.next = worker.blocks
        worker.blocks = block
    if not block or (grid.sanitizer and not begin_watching(block, worker.claimed)):
        worker.fault.cause = OUT_OF_MEMORY
        worker.halted = grid.stopped = 1
        return 0
    _begin(block, worker.claimed)
    worker.claimed += 1
    return block.threads


def _begin(block: Block, index: int) -> None:
    grid = block.grid
    block.all_ready = 1
    block.index = index
    block.grid_arrivals = 0
    if index < grid.grid_x:
        block.x = index
        block.y = block.z = 0
    else:
        block.x = index % grid.grid_x
        block.y = index // grid.grid_x % grid.grid_y
        block.z = index // grid.grid_x // grid.grid_y
    memset(address_of(block.arrived), 0, BARRIERS * WORD)
    if grid.reserved_bytes:
        memset(block.window, 0, grid.reserved_bytes)
    at = block.fibers
    for number in range((block.threads + LANES - 1) // LANES):
        fiber = Fiber.at(at)
        fiber.warp = Warp.at(block.warps + number * WARP_BYTES)
        fiber.mask = fiber.warp.lanes
        fiber.site = 0
        at += grid.fiber_bytes
    block.fibers_end = at


def _new_block(worker: Worker) -> Block:
    """One allocation holds a block and all that it points to."""
    grid = worker.grid
    threads = grid.block_x * grid.block_y * grid.block_z
    warps = (threads + LANES - 1) // LANES
    zeroed = BLOCK_BYTES + warps * WARP_BYTES + (BARRIERS + 2 * grid.site_count) * WORD
    fibers = threads * grid.fiber_bytes
    local = _aligned(warps * LANES * grid.local_stride)
    each_warp = grid.frame_bytes + 3 * 4 * LANES
    rest = _aligned(grid.window_bytes) + local + warps * each_warp + 2 * fibers
    start = malloc(zeroed + _ALIGNMENT + rest)
    block = Block.at(start)
    if not block:
        return block
    memset(start, 0, zeroed)
    block.grid = grid
    block.worker = worker
    block.threads = threads
    block.bounds = Words.at(start + BLOCK_BYTES)  # where kernels expect them
    block.warps = start + BLOCK_BYTES + 2 * WORD * grid.site_count
    block.arrived = Words.at(block.warps + warps * WARP_BYTES)
    block.window = _aligned(start + zeroed)
    at = block.window + _aligned(grid.window_bytes) + local
    for number in range(warps):
        _new_warp(block, number, at)
        at += each_warp
    block.fibers = at
    block.suspended = at + fibers
    return block


def _new_warp(block: Block, number: int, memory: int) -> None:
    grid = block.grid
    warp = Warp.at(block.warps + number * WARP_BYTES)
    first = warp.first_thread = number * LANES
    warp.lanes = ALL_LANES >> max(0, first + LANES - block.threads)
    warp.block = block
    warp.frame = memory
    warp.thread_ids = U32.at(memory + grid.frame_bytes)
    warp.local = block.window + _aligned(grid.window_bytes) + first * grid.local_stride
    x = first % grid.block_x
    y = first // grid.block_x % grid.block_y
    z = first // grid.block_x // grid.block_y
    for lane in range(LANES):
        warp.thread_ids[lane] = x
        warp.thread_ids[LANES + lane] = y
        warp.thread_ids[2 * LANES + lane] = z
        x += 1
        if x == grid.block_x:
            x = 0
            y += 1
        if y == grid.block_y:
            y = 0
            z += 1


def _aligned(size: int) -> int:
    return size + (-size & _ALIGNMENT - 1)
