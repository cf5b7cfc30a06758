"""The structs that Python and the trampoline's functions share."""

from __future__ import annotations

from ctypes import sizeof

from kernelabi.devices.plans import PlanStep, ShapeLimits
from kernelabi.native.language import Words, WordStruct, word_struct

STATUS = 0xFFFFFFFF  # C functions return an int, so the high half of the word is undefined
MAX_EXTENT = (1 << 32) - 1  # the driver takes extents and sizes of shared memory in 32 bits


@word_struct
class NativePlan(WordStruct):
    """A `Plan`, and all that it takes to launch its kernel."""

    epoch: int
    arguments: int
    limits: ShapeLimits
    steps: int
    step_count: int
    buffer: int
    buffer_bytes: int
    offsets: Words
    slot_count: int
    held: Words  # indices of the objects to keep alive: first the external arrays, then ours
    external_count: int
    held_count: int
    open_batches: int  # `Lifetimes.open`
    hold: int  # a Python function of the objects and the stream, for what that batch lacks
    owner: int  # the Python object that keeps `function` loaded
    ordinal: int
    function: int
    context: int
    fail: int  # a Python function that raises the error for a status
    # Entry points of the driver.
    launch: int
    get_context: int
    push_context: int
    pop_context: int
    is_capturing: int
    context_of_stream: int
    record_event: int
    pointer_attributes: int


@word_struct
class Attempt(WordStruct):
    """One launch that is being tried against one plan. It lies on the trampoline's stack."""

    plan: NativePlan
    objects: Words
    object_count: int
    buffer: int
    extents: Words  # three of the grid, and then three of the block
    threads: int  # those that have work
    shape: Words  # of `forall`
    axes: int  # of that shape, or 0 for a launch with a grid and a block
    shared_bytes: int
    stream: int
    is_external_stream: int


STEP_BYTES = sizeof(PlanStep)
ATTEMPT_BYTES = sizeof(Attempt)
