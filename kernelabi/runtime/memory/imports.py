"""Other libraries' arrays: where they are, and the order between their streams and ours."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from kernelabi.abi.verify.textures import HandleArgument
from kernelabi.arrays import dlpack
from kernelabi.arrays.views import ArrayView, Place
from kernelabi.devices import protocol
from kernelabi.devices.protocol import DEFAULT_STREAM, PER_THREAD_STREAM
from kernelabi.errors import AbiError
from kernelabi.runtime.device import Device, first_gpu, resolve


def locate(view: ArrayView, device: protocol.Device) -> Place:
    """The array's place, as exactly as `device` can tell it."""
    if not view.place.is_unknown_gpu:
        return view.place
    name = device.name if 0 in view.shape else device.locate(view.address)
    return Place.on(name) if name else view.place


def locate_anywhere(view: ArrayView, device: protocol.Device) -> Place:
    """The same, but where the CPU device cannot tell, a GPU is asked."""
    place = locate(view, device)
    if place.is_unknown_gpu and device.is_host and (gpu := first_gpu()):
        return locate(view, gpu._backend)
    return place


def device_at(place: Place, default: Device) -> Device:
    """The device of a place. The default one stands for the host, and keeps its sanitizer."""
    return default if place.device in (None, default.name) else resolve(place.device)


def require_on(device: protocol.Device, view: ArrayView, subject: str, name: str) -> None:
    found = locate(view, device)
    if found.device == device.name:
        return
    if found.is_host:
        problem, fix = "in host memory", "Copy it over with kernelabi.to_device"
    elif found.device or device.is_host:
        problem, there = f"on {found}", found.device or f"{found.platform}:0"
        fix = f'Work there, as with LaunchConfig(..., device="{there}"), or copy it with to_device'
    else:
        problem = f"at {view.address:#x}, where no GPU has memory"
        fix = "Make sure that its __cuda_array_interface__ names device memory that is still alive"
    raise AbiError(
        f"{subject} cannot take this `{name}`: it is {problem}, and the work is for "
        f"{device.name}.\n\nFix: {fix}."
    )


def require_object_on(device: protocol.Device, argument: HandleArgument, subject: str) -> None:
    """The same for a texture or a surface."""
    if (found := argument.owner._device_name) != device.name:
        raise AbiError(
            f"{subject} cannot take this `{argument.name}`: it is on {found}, and the work is for "
            f'{device.name}.\n\nFix: Work there, as with LaunchConfig(..., device="{found}"), or '
            f'make the {argument.owner._noun} with device="{device.name}".'
        )


def consumer(stream: protocol.Stream | None) -> int | None:
    """The `stream` argument of `__dlpack__` for an array that this stream will use."""
    if stream is None:
        return None
    if stream.handle == PER_THREAD_STREAM:  # PyTorch refuses this handle
        return DEFAULT_STREAM
    return dlpack.NO_WAITING if stream.capture else stream.handle


def unordered(views: Iterable[ArrayView], stream: protocol.Stream | None) -> set[int]:
    """The arrays' streams that need events, to be put in order with `stream`."""
    handles = (view.export.stream for view in views if view.export)
    return {handle for handle in handles if handle and not is_ordered(handle, stream)}


def is_ordered(producer: int, stream: protocol.Stream | None) -> bool:
    """Whether work on two streams runs in the order of queueing, with no event between them."""
    ours = stream.handle if stream else DEFAULT_STREAM
    if producer == DEFAULT_STREAM:
        return stream is None or stream.is_tracked
    return producer == ours or (producer, ours) == (PER_THREAD_STREAM, DEFAULT_STREAM)


@contextlib.contextmanager
def in_order(
    views: Iterable[ArrayView], device: protocol.Device, stream: protocol.Stream | None
) -> Iterator[None]:
    """Order the enclosed work after what is queued on the arrays' streams, and before the rest."""
    if stream and stream.capture:  # a graph can wait only for its own work
        views = ()
    producers = [device.borrow_stream(handle) for handle in unordered(views, stream)]
    for producer in producers:
        order(device, producer, stream)
    yield
    for producer in producers:
        order(device, stream, producer)


def order(
    device: protocol.Device, first: protocol.Stream | None, then: protocol.Stream | None
) -> None:
    """Make later work on one stream wait for what is now queued on another. The host goes on."""
    event = device.create_event()
    event.record(first)
    (then or device.borrow_stream(DEFAULT_STREAM)).wait(event)
