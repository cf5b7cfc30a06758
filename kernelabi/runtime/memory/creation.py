"""The functions that make a `DeviceArray` from a shape and a type, or after another array."""

from __future__ import annotations

import ctypes
from typing import Any, TypeVar, overload

import numpy as np
import numpy.typing as npt

from kernelabi.abi.diagnostics.context import ArgumentContext, CallContext
from kernelabi.arrays import dlpack
from kernelabi.devices.protocol import MemoryKind
from kernelabi.lang.typesystem import annotations as types
from kernelabi.runtime import streams
from kernelabi.runtime.device import Device, resolve
from kernelabi.runtime.memory import arrays, imports, slicing
from kernelabi.runtime.memory.arrays import DeviceArray, DTypeOf, ExternalArray, Value
from kernelabi.runtime.memory.slicing import Shape
from kernelabi.runtime.streams import AnyStream, Stream
from typelayout.model import axes

T = TypeVar("T")
ScalarT = TypeVar("ScalarT", bound=np.generic)


def empty(
    shape: Shape,
    dtype: type[T] | DTypeOf[T],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind = "device",
) -> DeviceArray[T]:
    """An array of uninitialised elements. The host can reach "pinned" and "managed" memory too."""
    element, numpy_dtype = types.layout_of(dtype), types.dtype(dtype)
    inner, element = axes(element)  # numpy, too, turns an array element into axes
    extents, where = slicing.extents(shape) + inner, streams.place(device, stream)
    return arrays.allocate(extents, element, numpy_dtype.base, *where, memory)


def zeros(
    shape: Shape,
    dtype: type[T] | DTypeOf[T],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind = "device",
) -> DeviceArray[T]:
    """As `empty`, with every byte zero."""
    return _zeroed(empty(shape, dtype, device=device, stream=stream, memory=memory), stream)


def full(
    shape: Shape,
    value: Value,
    dtype: type[T] | DTypeOf[T],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind = "device",
) -> DeviceArray[T]:
    """An array with `value` in every element, as after `DeviceArray.fill`."""
    array = empty(shape, dtype, device=device, stream=stream, memory=memory)
    array._assign("`full`", value, stream)
    return array


@overload
def empty_like(
    array: npt.NDArray[ScalarT],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind | None = None,
) -> DeviceArray[ScalarT]: ...
@overload
def empty_like(
    array: DeviceArray[T],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind | None = None,
) -> DeviceArray[T]: ...
@overload
def empty_like(
    array: ExternalArray | ctypes.Array[Any],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind | None = None,
) -> DeviceArray[Any]: ...
def empty_like(
    array: object,
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind | None = None,
) -> DeviceArray[Any]:
    """An uninitialised array in C order, with the shape, elements and place of any other."""
    return _like("`empty_like`", array, device, stream, memory)


@overload
def zeros_like(
    array: npt.NDArray[ScalarT],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind | None = None,
) -> DeviceArray[ScalarT]: ...
@overload
def zeros_like(
    array: DeviceArray[T],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind | None = None,
) -> DeviceArray[T]: ...
@overload
def zeros_like(
    array: ExternalArray | ctypes.Array[Any],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind | None = None,
) -> DeviceArray[Any]: ...
def zeros_like(
    array: object,
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind | None = None,
) -> DeviceArray[Any]:
    """As `empty_like`, with every byte zero."""
    return _zeroed(_like("`zeros_like`", array, device, stream, memory), stream)


def _like(
    subject: str,
    array: object,
    device: Device | str | None,
    stream: AnyStream | None,
    kind: MemoryKind | None,
) -> DeviceArray[Any]:
    unordered = CallContext(subject, stream=dlpack.NO_WAITING)  # no element is read
    model, dtype = arrays.read(array, ArgumentContext(unordered, "array", "an array"))
    if isinstance(array, DeviceArray):
        home, kind = array.device, kind or array._memory
    else:
        default = resolve(device)
        home = imports.device_at(imports.locate_anywhere(model, default._backend), default)
    if device is None and not (isinstance(stream, Stream) and stream.device.name != home.name):
        device = home
    where = streams.place(device, stream)
    return arrays.allocate(model.shape, model.element, dtype, *where, kind or "device")


def _zeroed(array: DeviceArray[T], stream: AnyStream | None) -> DeviceArray[T]:
    device, queue = streams.place(array.device, stream)
    device._backend.fill(array.ptr, b"\0", array.nbytes, queue)
    device._backend.hold(array, queue)
    return array
