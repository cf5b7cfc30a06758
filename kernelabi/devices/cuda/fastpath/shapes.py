"""Native code that reads `[grid, block, stream, shared_bytes]`, and checks it against a plan.

Each function returns whether the plan still fits.
"""

from __future__ import annotations

from kernelabi.devices.cuda.fastpath.structs import MAX_EXTENT, Attempt
from kernelabi.devices.plans import DEVICE, STREAM, RawConfig, ShapeLimits
from kernelabi.native.cpython import PyType_IsSubtype
from kernelabi.native.language import LinkedAddress
from kernelabi.native.objects import NONE, TUPLE, integer_between, items_of, length_of, type_of

_RAW_CONFIG, _INT = LinkedAddress(id(RawConfig)), LinkedAddress(id(int))
_GRID, _BLOCK, _STREAM, _SHARED_BYTES, _DEVICE, _ = range(len(RawConfig._fields))
_MAX_BLOCKS = 1 << 52  # so that the number of threads fits a word


def read_config(attempt: Attempt, limits: ShapeLimits, raw: int) -> int:
    is_long = type_of(raw) == _RAW_CONFIG
    if not is_long and not (type_of(raw) == TUPLE and 2 <= length_of(raw) <= 4):
        return 0
    parts, length = items_of(raw), length_of(raw)
    attempt.objects[STREAM] = parts[_STREAM] if length > _STREAM else NONE
    attempt.objects[DEVICE] = parts[_DEVICE] if length > _DEVICE else NONE
    attempt.shared_bytes = 0
    if length > _SHARED_BYTES:
        attempt.shared_bytes = integer_between(parts[_SHARED_BYTES], 0, MAX_EXTENT)
    if attempt.shared_bytes < 0:
        return 0
    extents = attempt.extents
    for axis in range(6):
        extents[axis] = 1
    if is_long and parts[_BLOCK] == NONE:
        return _cover(attempt, limits, parts[_GRID]) and _is_within(attempt, limits)
    if not _read_extents(attempt, 0, parts[_GRID]) or not _read_extents(attempt, 3, parts[_BLOCK]):
        return 0
    attempt.threads = extents[0] * extents[1] * extents[2] * extents[3] * extents[4] * extents[5]
    return _is_within(attempt, limits)


def _cover(attempt: Attempt, limits: ShapeLimits, shape: int) -> int:
    """Choose the grid and block for `forall`, as the runtime does."""
    if not limits.forall_block or limits.forall_shared_bytes != attempt.shared_bytes:
        return 0
    if not _read_shape(attempt, limits, shape):
        return 0
    threads = attempt.threads
    whole_warps = (threads + limits.warp_size - 1) & -limits.warp_size
    block = attempt.extents[3] = max(min(whole_warps, limits.forall_block), limits.min_block_x)
    span = block * limits.cluster_x
    attempt.extents[0] = (threads + span - 1) // span * limits.cluster_x
    return 1


def _read_shape(attempt: Attempt, limits: ShapeLimits, given: int) -> int:
    """A subclass of tuple counts too, since the shape of a PyTorch tensor is one."""
    is_tuple = type_of(given) != _INT and PyType_IsSubtype(type_of(given), TUPLE)
    axes = attempt.axes = length_of(given) if is_tuple else 1
    if not 1 <= axes <= limits.forall_axes:
        return 0
    attempt.threads = 1
    for axis in range(axes):
        most = limits.forall_threads // attempt.threads if axis else limits.forall_threads
        extent = integer_between(items_of(given)[axis] if is_tuple else given, 1, most)
        if extent < 0:
            return 0
        attempt.shape[axis] = extent
        attempt.threads *= extent
    return 1


def _read_extents(attempt: Attempt, first: int, given: int) -> int:
    is_tuple = type_of(given) == TUPLE
    axes = length_of(given) if is_tuple else 1
    if not 1 <= axes <= 3:
        return 0
    for axis in range(axes):
        extent = integer_between(items_of(given)[axis] if is_tuple else given, 1, MAX_EXTENT)
        if extent < 0:
            return 0
        attempt.extents[first + axis] = extent
    return 1


def _is_within(attempt: Attempt, limits: ShapeLimits) -> int:
    extents = attempt.extents
    if (limits.cluster_x | limits.cluster_y | limits.cluster_z) > 1 and (
        extents[0] % limits.cluster_x
        or extents[1] % limits.cluster_y
        or extents[2] % limits.cluster_z
    ):
        return 0
    return (
        extents[0] <= limits.max_grid_x
        and extents[1] <= limits.max_grid_y
        and extents[2] <= limits.max_grid_z
        and limits.min_block_x <= extents[3] <= limits.max_block_x
        and limits.min_block_y <= extents[4] <= limits.max_block_y
        and limits.min_block_z <= extents[5] <= limits.max_block_z
        and 0 < extents[0] * extents[1] * extents[2] <= _MAX_BLOCKS
        and extents[3] * extents[4] * extents[5] <= limits.max_threads
    )
