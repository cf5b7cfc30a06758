"""Copies between arrays of one shape and element, wherever they are and whatever their strides.

A source that is elsewhere goes through the host, and one that overlaps its target through a
temporary array. `strided` does the rest.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernelabi.abi.diagnostics.context import ArgumentContext
from kernelabi.arrays.views import ArrayView, DType, Place, address_of, c_strides, on_host
from kernelabi.devices import protocol
from kernelabi.runtime import streams
from kernelabi.runtime.device import Device, resolve
from kernelabi.runtime.memory import imports, slicing, strided
from typelayout import Layout

_MOST_REPEATED_BYTES = 1 << 16  # the host broadcasts so many, which saves a kernel
# numpy's exact test can take exponential time. It takes any limit, although its stubs do not.
_MOST_OVERLAP_WORK: Any = 1000


def allocate(
    shape: tuple[int, ...],
    element: Layout,
    device: protocol.Device,
    stream: protocol.Stream | None,
    kind: protocol.MemoryKind = "device",
) -> ArrayView:
    memory = device.allocate(math.prod(shape) * element.size, kind, stream)
    strides = c_strides(shape, element.size)
    return ArrayView(memory, memory.address, shape, strides, element, True, Place.on(device.name))


def transfer(
    target: ArrayView,
    source: ArrayView,
    device: Device,
    stream: protocol.Stream | None,
    context: ArgumentContext,
) -> None:
    """Copy into an array on `device`. The source may be anywhere."""
    backend = device._backend
    place = imports.locate_anywhere(source, backend)
    if place.is_unknown_gpu:
        imports.require_on(backend, source, context.call.subject, context.name)
    if not target.size * target.element.size:
        return
    if place.device != backend.name:
        _through_host(target, source, place.device, device, stream)
    elif source.export:
        retained = source._replace(owner=backend.retain(source.owner))
        with imports.in_order([source], backend, stream):
            _on_device(target, retained, device, stream)
    else:
        _on_device(target, source, device, stream)


def _through_host(
    target: ArrayView,
    source: ArrayView,
    owning_device: str | None,
    device: Device,
    stream: protocol.Stream | None,
) -> None:
    streams.refuse_in_capture(stream, f"A copy to {device.name} from elsewhere")
    backend, distinct = device._backend, slicing.without_repeats(source)
    is_direct = target.is_contiguous() and (
        (target.size - distinct.size) * target.element.size <= _MOST_REPEATED_BYTES
    )
    if owning_device is None:
        host = on_host(distinct)
        host = host.copy() if _may_overlap(target, distinct) else host  # as pinned memory can
    else:
        streams.finish(other := resolve(owning_device), None)
        host = download(distinct, np.dtype((np.void, source.element.size)), other._backend)
    arrival = target if is_direct else allocate(distinct.shape, target.element, backend, stream)
    packed = np.ascontiguousarray(np.broadcast_to(host, arrival.shape))
    backend.copy(arrival.address, address_of(packed), packed.nbytes, "to-device", stream)
    streams.finish(device, stream)
    if not is_direct:
        strided.copy(target, slicing.repeated(arrival, target.shape), device, stream)


def _on_device(
    target: ArrayView, source: ArrayView, device: Device, stream: protocol.Stream | None
) -> None:
    if _may_overlap(target, source):
        distinct = slicing.without_repeats(source)
        temporary = allocate(distinct.shape, source.element, device._backend, stream)
        strided.copy(temporary, distinct, device, stream)
        source = slicing.repeated(temporary, target.shape)
    strided.copy(target, source, device, stream)


def _may_overlap(one: ArrayView, other: ArrayView) -> bool:
    """Two fields or columns of one array do not. numpy reads only addresses to tell that."""
    (low, high), (other_low, other_high) = one.extent, other.extent
    if high <= other_low or other_high <= low:
        return False
    return np.may_share_memory(on_host(one), on_host(other), _MOST_OVERLAP_WORK)


def download(source: ArrayView, dtype: DType, device: protocol.Device) -> np.ndarray:
    host = np.empty(source.shape, dtype)
    low, high = source.extent
    span = host if source.is_contiguous() else np.empty(high - low, np.uint8)
    device.copy(address_of(span), low, high - low, "to-host", None)
    device.synchronize()
    if span is not host:
        elements = on_host(source._replace(address=address_of(span) + source.address - low))
        np.copyto(host.view(elements.dtype), elements)
    return host
