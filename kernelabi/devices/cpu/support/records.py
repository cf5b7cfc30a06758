"""The state that Python, native code and translated kernels share.

A launch is run by workers, one for each core. A worker holds a few blocks, a block holds warps,
and the lanes of a warp that wait at one place in the kernel are a fiber. A meeting is a warp-level
operation, such as a shuffle, at which lanes wait for the other members of its mask. A site is the
number of an instruction that accesses memory, waits or may fault, and leads to its source line.
"""

from __future__ import annotations

from ctypes import sizeof

from kernelabi.native import ir
from kernelabi.native.language import U8, U32, WORD, Words, WordStruct, word_struct

LANES = ir.LANES
ALL_LANES = (1 << LANES) - 1
BARRIERS = 16

# Fiber.wait: what it waits for.
READY, POLLING, MEETING, BARRIER, ARRIVING = range(5)

# Bits of the `mode` of an access. A strong one is atomic or volatile, and cannot race with another.
LOADS, STORES, STRONG, IN_SHARED, IN_LOCAL, IN_GLOBAL = (1 << bit for bit in range(6))

# Bits of Fiber.style.
ALIGNED, ORDERS_MEMORY, PLAIN = 1, 2, 4  # a plain barrier is `__syncthreads()`

# Fault.cause.
(
    OUT_OF_BOUNDS,
    MISALIGNED,
    READ_ONLY,
    DIVERGENT_BARRIER,
    DEADLOCK,
    GRID_DEADLOCK,
    BAD_BARRIER,
    NOT_A_MEMBER,
    PARTIAL_WARP,
    TRAP,
    ASSERTION,
    BAD_CALL,
    BAD_FREE,
    BAD_TEXTURE,
    OUTSIDE_SURFACE,
    STACK_OVERFLOW,
    OUT_OF_MEMORY,
    RACE,
    UNINITIALIZED,
    EARLY_ACCESS,
    ALIASING,
    LOCAL_OVERRUN,
) = range(1, 23)

# Worker.request: what native code asks of Python.
HEARTBEAT, PRINTF, MALLOC, FREE, ASSERT, FINDING = range(6)


@word_struct
class Region(WordStruct):
    """Memory that kernels may touch. Tables of regions are sorted by address."""

    low: int
    high: int
    writable: int
    undefined: int  # whether some bytes may never have been written
    defined: U8  # if so, a bit for each bit; null while none has been written
    shadow: int  # the sanitizer's records of accesses


@word_struct
class Fault(WordStruct):
    cause: int
    site: int
    block_index: int
    thread: int
    address: int  # an offset, if `mode` has IN_SHARED or IN_LOCAL
    size: int
    mode: int
    x: int  # with the next two, a place outside a surface
    y: int
    z: int
    other_site: int  # the other party to a race or a barrier
    other_block: int
    other_thread: int
    other_stores: int
    other_time: int
    use: int  # what an undefined value decided


@word_struct
class Grid(WordStruct):
    """One launch."""

    kernel: int  # may be replaced by a faster translation while the launch runs
    parameters: int
    variables: Words  # the address of each module variable that the kernel names
    grid_x: int
    grid_y: int
    grid_z: int
    block_x: int
    block_y: int
    block_z: int
    dynamic_shared_bytes: int
    workspace: int  # the address of the grid's barrier, in a cooperative launch
    ended: int  # 0, or of a block that has ended: (1 + its `grid_arrivals`) << 32 | its index
    regions: int
    region_count: int
    shared_regions: int  # as offsets into a block's window
    shared_region_count: int
    window_bytes: int
    reserved_bytes: int  # the first bytes of the window, which are zero when a block begins
    frame_bytes: int  # of each warp
    local_bytes: int  # of each thread
    local_stride: int
    fiber_bytes: int
    site_count: int
    sanitizer: int  # the address of its state, or 0
    next_block: int
    batch: int  # how many blocks a worker claims at once
    stopped: int  # set when Python has raised an exception
    faulted: int  # one more than the lowest block that has faulted, or 0
    frees: int  # how often a kernel has called `free`


@word_struct
class Worker(WordStruct):
    grid: Grid
    fault: Fault
    host: int  # a Python callable that serves `request`
    thread_state: int
    stack_limit: int
    next_heartbeat: int
    interval: int
    seconds: int  # with the next field, a `struct timespec`
    nanoseconds: int
    calls: int  # counted, since recursion can be endless too
    halted: int
    claimed: int
    claim_end: int
    blocks: Block  # a linked list of the running blocks
    spares: Block  # a linked list of ended blocks, for reuse
    request: int
    first: int
    second: int
    third: int
    reply: int
    block_index: int  # of the block that is running
    window: int  # where the shared and local memory of the thread that asks lie
    local: int


@word_struct
class Block(WordStruct):
    """The state of one running block. A worker reuses its memory for the next."""

    grid: Grid
    worker: Worker
    next: Block
    index: int
    x: int
    y: int
    z: int
    threads: int
    warps: int
    window: int  # shared memory
    bounds: Words  # for each site, the low and high end of the region that it last touched
    frees: int  # Grid.frees, when the bounds were last cleared
    fibers: int  # the fibers to run, in the order of their warps
    fibers_end: int
    all_ready: int  # if set, all fibers run, whatever their `wait` says
    suspended: int  # the fibers that have run in this round, in the same order
    suspended_end: int
    suspended_sites: int  # the union of their site << 32 | ~site; -1 if warps may be split
    arrived: Words  # for each barrier, the warps that have arrived without waiting
    grid_arrivals: int  # how often it has arrived at the grid's barrier
    state: int  # the address of the sanitizer's


@word_struct
class Warp(WordStruct):
    block: Block
    first_thread: int
    lanes: int
    thread_ids: U32  # every lane's x, then y, then z
    frame: int  # registers that outlive a wait
    local: int


@word_struct
class Fiber(WordStruct):
    """Followed by a value and a member mask for each lane, then by its uniform registers."""

    warp: Warp
    mask: int
    site: int  # where it resumes; 0 is the kernel's start
    wait: int
    style: int
    barrier: int
    expected: int  # threads; 0 for the whole block
    votes: int  # how many threads brought a true predicate to the barrier
    present: int  # how many threads came to the barrier, or which lanes to the meeting


REGION_BYTES = sizeof(Region)
BLOCK_BYTES = sizeof(Block)
WARP_BYTES = sizeof(Warp)
FIBER_VALUES = sizeof(Fiber)
FIBER_MEMBERS = FIBER_VALUES + LANES * WORD
FIBER_REGISTERS = FIBER_MEMBERS + LANES * 4
