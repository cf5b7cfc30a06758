"""Launch plans: how machine code can tell that a launch is like one which Python has accepted.

The runtime writes a plan, and a device's fast path runs it. A plan is plain data. It is a list of
steps, each of which checks one Python object, fetches another from it, or writes its bytes into
the parameters. Every number is a 64-bit word, and an object is its address. No plan is ever stored.
"""

from __future__ import annotations

import ctypes
import enum
import time
from collections.abc import Sequence
from typing import NamedTuple

from kernelabi.native.language import WordStruct, word_struct

MAX_OBJECTS = 256
MAX_SLOTS = 256
MAX_AXES = 32  # of another library's array
MAX_BYTES = 8192  # of the buffer in which a launch's parameters are gathered

# A launch's objects are its stream, its device, its arguments, and then what the steps fetch.
STREAM, DEVICE, FIRST_ARGUMENT = range(3)
NOWHERE = 0  # the buffer opens with a word for values that no parameter takes
# An array is described by bytes that hold these words, and then its extents and its strides. FORM
# stands for its element type, device and order. END is right only for a contiguous array.
FORM, ADDRESS, END, SIZE, FIRST_EXTENT = range(5)

epoch = ctypes.c_int64()  # incrementing this invalidates every plan
in_flight = ctypes.c_int64()  # how many threads are inside the driver, launching by a plan


def invalidate() -> None:
    """Call this after a change that no step would notice, such as of the default device."""
    epoch.value += 1


def stop_launches() -> None:
    """Invalidate every plan, and wait until the launches that had passed theirs are queued."""
    invalidate()
    while in_flight.value:
        time.sleep(0)


def bytes_in(description: bytes) -> int:
    words = memoryview(description).cast("q")
    return words[END] - words[ADDRESS]


class RawConfig(NamedTuple):
    """The long form of `[grid, block, stream, shared_bytes]`, unchecked, as the user wrote it."""

    grid: object
    block: object  # None under `forall`, where `grid` is the shape
    stream: object = None
    shared_bytes: object = 0
    device: object = None
    config: object = None  # the LaunchConfig, if there was one


class PlanOp(enum.IntEnum):
    """What a step does with its object and its operands `a` and `b`. A failed check is a miss."""

    SAME = enum.auto()  # it is the object `a`
    EQUAL = enum.auto()  # it equals the object `a`
    CONSTANT = enum.auto()  # fetch the object `a`
    ATTRIBUTE = enum.auto()  # fetch its attribute named `a`
    GETTER = enum.auto()  # fetch an attribute through the descriptor `a`, which saves its lookup
    CALL = enum.auto()  # fetch what the function `a` returns for it
    INVOKE = enum.auto()  # fetch what the function `a` returns for no argument
    GET = enum.auto()  # it is a dict: fetch its value for the key `a`, or None
    ITEM = enum.auto()  # it is a tuple of `b` items: fetch the item `a`
    SLOT = enum.auto()  # fetch the pointer at its byte `b`, or do as CALL while that is null
    INTEGER = enum.auto()  # it lies from `a` to `b`: write it
    ALIGNED = enum.auto()  # the word that was just written has none of the bits `a`
    FLOAT32 = enum.auto()  # write it, if it does not overflow
    FLOAT64 = enum.auto()
    BYTES = enum.auto()  # it is a buffer of `a` bytes: write them
    SHARED = enum.auto()  # it is a length: reserve shared elements of alignment `a` and size `b`
    INDEX_SPACE = enum.auto()  # `forall` was given `a` axes: write the slots of `abi.index_space`
    STREAM = enum.auto()  # it is the handle of the launch's stream, another library's if `a`
    ORDERED = enum.auto()  # it is None, or the handle of a stream that the launch's is ordered with
    # These two fetch the description of another library's array, which has the `ArrayForm` `a`.
    DESCRIBE = enum.auto()  # it is the address, and the next two objects are the shape and strides
    TENSOR = enum.auto()  # it is the array, which is read through DLPack's exchange table
    # For the rest, the object is the description of an array.
    LOCATED = enum.auto()  # its address is in the device's memory
    ADDRESS = enum.auto()  # its form is `a`, and its address & `b` is 0: write the address
    WORD = enum.auto()  # write the word `a`
    WORD_IS = enum.auto()  # the word `a` is `b`
    WORD_IS_NOT = enum.auto()
    WORD_MULTIPLE = enum.auto()  # the word `a` is a multiple of `b`
    THREADS = enum.auto()  # it has `b` elements for each thread: write the number of threads
    APART = enum.auto()  # it shares no byte with the array that the object at index `a` describes


@word_struct
class PlanStep(WordStruct):
    op: int
    source: int  # the index of its object
    type: int  # the exact type that the object must have, or 0
    a: int
    b: int
    target: int  # where in the buffer it writes


@word_struct
class ArrayForm(WordStruct):
    """What another library's array must be like, to be described with the number `form`."""

    form: int
    ndim: int
    itemsize: int
    is_contiguous: int
    # For DLPack: two words of the `DLTensor`, and two functions of the exchange table.
    device: int
    element: int
    fill_tensor: int
    current_stream: int


class HeldArray(NamedTuple):
    """The indices of an array and of its description, among a launch's objects."""

    array: int
    description: int


@word_struct
class ShapeLimits(WordStruct):
    """The grids and blocks for which a plan holds."""

    max_grid_x: int
    max_grid_y: int
    max_grid_z: int
    cluster_x: int  # each divides the grid's extent
    cluster_y: int
    cluster_z: int
    min_block_x: int
    min_block_y: int
    min_block_z: int
    max_block_x: int
    max_block_y: int
    max_block_z: int
    max_threads: int
    max_shared_bytes: int
    warp_size: int
    forall_block: int  # the largest block that `forall` picks, or 0 if the plan does not know
    forall_shared_bytes: int  # the amount for which it picked that block
    forall_axes: int  # the most that its shape may have
    forall_threads: int  # the most that it lays along x


class Plan(NamedTuple):
    epoch: int
    arguments: int  # their number
    limits: ShapeLimits
    steps: Sequence[PlanStep]
    buffer: bytes  # the parameters of the accepted launch, which the steps overwrite
    offsets: Sequence[int]  # of each parameter in the buffer
    external_arrays: Sequence[HeldArray]  # the device keeps these alive until the launch ends
    own_arrays: Sequence[HeldArray]  # and these too, on another library's stream
    kept: object  # all that the steps point to, so that no address in them is ever reused
