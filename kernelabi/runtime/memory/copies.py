"""Copies between arrays of one shape and element, wherever they are and whatever their strides.

A source that is elsewhere goes through the host, and one that overlaps its target through a
temporary array. `strided` does the rest.
"""

from __future__ import annotations

import math

import numpy as np

from kernelabi.abi.diagnostics.context import ArgumentContext
from kernelabi.arrays.views import (
    ArrayView,
    DType,
    Place,
    address_of,
    c_strides,
    may_overlap,
    on_host,
)
from kernelabi.devices import protocol
from kernelabi.runtime import streams
from kernelabi.runtime.device import Device, resolve
from kernelabi.runtime.memory import imports, slicing, strided
from typelayout import Layout

_MOST_REPEATED_BYTES = 1 << 16  # the host broadcasts so many, which saves a kernel
# A download takes the gaps along too, unless it would then be large and mostly gaps.
_MOST_SPARSE_BYTES, _SPARSE = 1 << 24, 4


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
        host = host.copy() if may_overlap(target, distinct) else host  # as pinned memory can
    else:
        host = download(distinct, np.dtype((np.void, source.element.size)), resolve(owning_device))
    arrival = target if is_direct else allocate(distinct.shape, target.element, backend, stream)
    packed = np.ascontiguousarray(np.broadcast_to(host, arrival.shape))
    backend.copy(arrival.address, address_of(packed), packed.nbytes, "to-device", stream)
    streams.finish(device, stream)
    if not is_direct:
        strided.copy(target, slicing.repeated(arrival, target.shape), device, stream)


def _on_device(
    target: ArrayView, source: ArrayView, device: Device, stream: protocol.Stream | None
) -> None:
    if may_overlap(target, source):
        distinct = slicing.without_repeats(source)
        temporary = allocate(distinct.shape, source.element, device._backend, stream)
        strided.copy(temporary, distinct, device, stream)
        source = slicing.repeated(temporary, target.shape)
    strided.copy(target, source, device, stream)


def download(source: ArrayView, dtype: DType, device: Device) -> np.ndarray:
    """Wait for the device, and copy an array's elements to the host."""
    streams.finish(device, None)
    backend, host = device._backend, np.empty(source.shape, dtype)
    low, high = source.extent
    if high - low > max(_MOST_SPARSE_BYTES, _SPARSE * host.nbytes):
        gathered = allocate(source.shape, source.element, backend, None)
        strided.copy(gathered, source, device, None)
        source, (low, high) = gathered, gathered.extent
    span = host if source.is_contiguous() else np.empty(high - low, np.uint8)
    backend.copy(address_of(span), low, high - low, "to-host", None)
    backend.synchronize()
    if span is not host:
        elements = on_host(source._replace(address=address_of(span) + source.address - low))
        np.copyto(host.view(elements.dtype), elements)
    return host
