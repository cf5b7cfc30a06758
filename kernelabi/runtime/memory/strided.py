"""Writes the elements of a view on one device, in one piece of queued work.

Views are first reduced to the fewest axes. What is then one run of bytes needs only the device's
plain copy or fill. All else takes a small kernel, so it too is asynchronous and can be captured.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from kernelabi.arrays.views import ArrayView
from kernelabi.devices import protocol
from kernelabi.runtime.device import Device

_BLOCK = 256
_MOST_BLOCKS = 1 << 20  # beyond these each thread loops, as some GPUs count threads in 32 bits
_ROOM = 64  # the length of each of the kernel's array parameters


class _Axis(NamedTuple):
    extent: int
    target_stride: int
    source_stride: int


class _PairedWalk(NamedTuple):
    """A path through two views in step. It goes up the target's bytes, fastest axis first."""

    target: int
    source: int
    axes: Sequence[_Axis]

    @property
    def unit(self) -> int:
        """The size of the widest integer that moves these bytes with aligned accesses."""
        run, *outer = self.axes
        strides = (stride for axis in outer for stride in axis[1:])
        return math.gcd(8, run.extent, self.target, self.source, *strides)


def copy(
    target: ArrayView, source: ArrayView, device: Device, stream: protocol.Stream | None
) -> None:
    """The views have one shape, and share no byte."""
    walk = _walk(target, source)
    if len(walk.axes) == 1:
        device._backend.copy(walk.target, walk.source, walk.axes[0].extent, "on-device", stream)
        device._backend.hold((target.owner, source.owner), stream)
    else:
        buffers = [_range("target", target, mutable=True), _range("source", source, mutable=False)]
        _launch(walk, b"", buffers, device, stream)


def try_fill(
    target: ArrayView,
    data: bytes,
    strides: tuple[int, ...],
    device: Device,
    stream: protocol.Stream | None,
) -> bool:
    """Repeat a value, whose elements lie at `strides` in `data`. False if it is too large.

    The value is part of the queued work, so it needs no memory on the device and nothing waits.
    """
    walk = _walk(target, target._replace(address=0, strides=strides))
    run = _walk(target, target)
    if len(run.axes) == 1 and (pattern := _pattern(data, run.target, target.element.size)):
        device._backend.fill(run.target, pattern, run.axes[0].extent // len(pattern), stream)
        device._backend.hold(target.owner, stream)
    elif len(data) <= _ROOM * walk.unit:
        _launch(walk, data, [_range("target", target, mutable=True)], device, stream)
    else:
        return False
    return True


def _pattern(data: bytes, address: int, element_size: int) -> bytes | None:
    """The bytes that every element repeats, if the device can fill with them from this address."""
    for size in (1, 2, 4):
        if not (address % size or element_size % size) and data[size:] == data[:-size]:
            return data[:size]
    return None


def _walk(target: ArrayView, source: ArrayView) -> _PairedWalk:
    to, origin, outer = target.address, source.address, []
    for extent, step, source_step in zip(target.shape, target.strides, source.strides, strict=True):
        if step <= 0:
            to, origin = to + (extent - 1) * step, origin + (extent - 1) * source_step
            step, source_step = -step, -source_step
        if step and extent > 1:  # of the writes to one place, only the last counts
            outer.append(_Axis(extent, step, source_step))
    axes = [_Axis(target.element.size, 1, 1)]
    for axis in sorted(outer, key=lambda axis: axis.target_stride):
        extent, step, source_step = axes[-1]
        if axis[1:] == (extent * step, extent * source_step):
            axes[-1] = _Axis(extent * axis.extent, step, source_step)
        else:
            axes.append(axis)
    return _PairedWalk(to, origin, axes)


def _range(name: str, view: ArrayView, *, mutable: bool) -> protocol.BufferRange:
    low, high = view.extent
    return protocol.BufferRange(name, low, high - low, view.owner, mutable)


def _launch(
    walk: _PairedWalk,
    value: bytes,
    buffers: Sequence[protocol.BufferRange],
    device: Device,
    stream: protocol.Stream | None,
) -> None:
    from kernelabi.runtime.memory import strided_kernel  # it loads the compiler

    unit, (run, *outer) = walk.unit, walk.axes
    axes = [_Axis(extent, step // unit, source_step // unit) for extent, step, source_step in outer]
    if run.extent > unit or not axes:
        axes.insert(0, _Axis(run.extent // unit, 1, 1))
    units = math.prod(axis.extent for axis in axes)
    source, first = (0, walk.source // unit) if value else (walk.source, 0)
    parameters = [
        *(struct.pack("<q", word) for word in (walk.target, source, first, units, len(axes) - 1)),
        *(
            struct.pack(f"<{_ROOM}q", *column, *[0] * (_ROOM - len(axes)))
            for column in zip(*axes, strict=True)
        ),
        value.ljust(_ROOM * unit, b"\0"),
    ]
    grid, block = (min(-(-units // _BLOCK), _MOST_BLOCKS), 1, 1), (_BLOCK, 1, 1)
    launch = protocol.CheckedLaunch(
        grid, block, 0, stream, False, device.sanitize, parameters, buffers, is_copy=True
    )
    strided_kernel.load(device._backend, unit).launch(launch)
