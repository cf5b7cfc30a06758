"""Copies a launch's host arrays to the device, and back if the kernel may write them.

Arrays that overlap share one allocation, so they alias on the device as they do on the host.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TypeGuard

import numpy as np

from kernelabi.abi.verify.memory import ArrayArgument
from kernelabi.arrays.views import ArrayView, address_of, on_host
from kernelabi.devices import protocol
from kernelabi.errors import AbiError


@dataclass(slots=True)
class Stage:
    """A range of host memory, and its copy on the device."""

    low: int
    high: int
    arrays: list[ArrayArgument]
    allocation: protocol.Allocation = field(init=False)
    shift: int = 0  # add it to a host address to get the device's


def copy_in(
    arrays: Iterable[ArrayArgument], device: protocol.Device, stream: protocol.Stream | None
) -> list[Stage]:
    stages: list[Stage] = []
    for (low, high), array in sorted([(a.view.extent, a) for a in arrays], key=itemgetter(0)):
        if stages and low < stages[-1].high:
            stages[-1].high = max(stages[-1].high, high)
            stages[-1].arrays.append(array)
        else:
            stages.append(Stage(low, high, [array]))
    for stage in stages:
        margin, size = _margin(stage), stage.high - stage.low
        stage.allocation = device.allocate(margin + size, "device", stream)
        stage.shift = stage.allocation.address + margin - stage.low
        device.copy(stage.low + stage.shift, stage.low, size, "to-device", stream)
    return stages


def _margin(stage: Stage) -> int:
    """How far into its allocation the copy must start, for each array in it to be aligned."""
    if len(stage.arrays) == 1 and stage.arrays[0].view.address == stage.low:
        return 0
    strictest = max(stage.arrays, key=lambda array: array.align)
    margin = (stage.low - strictest.view.address) % strictest.align
    for array in stage.arrays:
        if (margin + array.view.address - stage.low) % array.align:
            raise AbiError(
                f"`{array.name}` and `{strictest.name}` overlap, at a distance that leaves one of "
                "them misaligned.\n\nFix: pass a copy of either."
            )
    return margin


def copy_out(
    stages: Sequence[Stage], device: protocol.Device, stream: protocol.Stream | None
) -> None:
    for stage in stages:
        for array in stage.arrays:
            if array.mutable:
                _download(array.view, array.view.address + stage.shift, device, stream)


def _download(
    host: ArrayView, source: int, device: protocol.Device, stream: protocol.Stream | None
) -> None:
    """Copy back the elements, but not the gaps. `source` is the first one's device address."""
    low, high = host.extent
    before = host.address - low
    is_dense = host.is_contiguous() or host.transposed().is_contiguous()
    if is_dense and not _selects_fields(host.owner):
        device.copy(low, source, high - low, "to-host", stream)
        (stream or device).synchronize()
        return
    span = np.empty(high - low, np.uint8)
    device.copy(address_of(span), source - before, high - low, "to-host", stream)
    (stream or device).synchronize()
    ours, copied = on_host(host), on_host(host._replace(address=address_of(span) + before))
    dtype = host.owner.dtype if _selects_fields(host.owner) else ours.dtype
    np.copyto(ours.view(dtype), copied.view(dtype))


def _selects_fields(owner: object) -> TypeGuard[np.ndarray]:
    """Whether this is `table[["a", "c"]]`, whose holes are the table's other columns."""
    if not isinstance(owner, np.ndarray) or owner.dtype.names is None:
        return False
    base = owner.base
    return isinstance(base, np.ndarray) and base.dtype.names not in (None, owner.dtype.names)
