"""`DeviceArray`, and the functions that make one of another array.

An array is an `ArrayView` with a dtype and a device. The view holds the layout of the elements,
which a launch compares with the kernel's. The modules beside this one do the copying and sharing.
"""

from __future__ import annotations

import builtins
import ctypes
import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar, get_args, overload

import numpy as np
import numpy.typing as npt

import typelayout
from kernelabi.abi import numbers
from kernelabi.abi.diagnostics.context import ArgumentContext, CallContext, Fix, describe
from kernelabi.abi.kinds import SliceKind
from kernelabi.abi.verify import memory
from kernelabi.arrays import dlpack
from kernelabi.arrays.views import ArrayView, DescribedArray, DType, Place, on_host
from kernelabi.devices import protocol
from kernelabi.devices.protocol import MemoryKind
from kernelabi.lang.typesystem import annotations as types
from kernelabi.runtime import streams
from kernelabi.runtime.device import Device, resolve
from kernelabi.runtime.memory import assignment, copies, descriptions, exports, imports, slicing
from kernelabi.runtime.streams import AnyStream
from typelayout import Layout
from typelayout.printing import format_type

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")
ScalarT = TypeVar("ScalarT", bound=np.generic)
RecordT = TypeVar("RecordT", bound=ctypes.Structure | ctypes.Union)


class DeviceArray(DescribedArray, Generic[T]):
    """An array in a device's memory, from `to_device`, `view`, `empty` and their kin."""

    __slots__ = ("__dict__", "__weakref__", "_description")  # the fast path reads the last

    if TYPE_CHECKING:  # the protocols in stubs/accepting.pyi match on these

        @property
        def _element(self) -> T: ...
        def _identity(self, element: U, /) -> U: ...

    def __init__(
        self, view: ArrayView, dtype: DType, device: Device, memory: MemoryKind = "device"
    ) -> None:
        self._view = view
        self._dtype = dtype
        self._device = device
        self._memory = memory

    def _describe(self) -> bytes:
        description = self._description = descriptions.describe(self._view)
        return description

    @property
    def ptr(self) -> int:
        """The device address of the first element."""
        return self._view.address

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._view.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """The step along each axis, in bytes."""
        return self._view.strides

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The numpy dtype of an element."""
        return self._dtype

    @property
    def device(self) -> Device:
        """Where it is."""
        return self._device

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._view.size

    @property
    def nbytes(self) -> int:
        """The bytes that its elements take."""
        return self.size * self._view.element.size

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An array with no axes has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[DeviceArray[T]]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: slicing.Index) -> DeviceArray[T]: ...
    @overload
    def __getitem__(self, index: str) -> DeviceArray[Any]: ...
    def __getitem__(self, index: slicing.Index | str) -> DeviceArray[Any]:
        """Part of the same memory, or one field of it. One element is an array with no axes."""
        if isinstance(index, str):
            field, dtype = slicing.field(self._view, self._dtype, index)
            return DeviceArray(field, dtype, self._device, self._memory)
        return self._with_view(slicing.select(self._view, index))

    def __setitem__(self, index: slicing.Index | str, value: Value) -> None:
        """`self[index].fill(value)`, on the default stream."""
        self[index]._assign("An assignment", value, None)

    def fill(self, value: Value, *, stream: AnyStream | None = None) -> None:
        """Queue a write of a value to every element. An array is verified, and broadcast."""
        self._assign("`fill`", value, stream)

    def _assign(self, subject: str, value: Value, stream: AnyStream | None) -> None:
        device, queue = streams.place(self._device, stream)
        context = _context(subject, "value", format_type(self._view.element), queue)
        assignment.assign(self._view, self._dtype, value, device, queue, context)

    def reshape(self, shape: slicing.Shape) -> DeviceArray[T]:
        """The same memory in another shape, of which one extent may be -1."""
        return self._with_view(slicing.reshape(self._view, slicing.extents(shape)))

    def transpose(self) -> DeviceArray[T]:
        """The same memory, with the axes reversed."""
        return self._with_view(self._view.transposed())

    def _with_view(self, view: ArrayView) -> DeviceArray[T]:
        return DeviceArray(view, self._dtype, self._device, self._memory)

    def copy(self, *, stream: AnyStream | None = None) -> DeviceArray[T]:
        """Queue a copy into a new array in C order."""
        return _copy_of(self, self._device, stream, self._memory)

    def copy_from(self, source: object, *, stream: AnyStream | None = None) -> None:
        """Verify an array of this shape, and copy its elements here.

        Within a device the copy is only queued. From anywhere else, this waits for it.
        """
        device, queue = streams.place(self._device, stream)
        context = _context("`copy_from`", "source", format_type(self._view.element), queue)
        source = context.unwrap(source)
        assignment.require_same_unit(self._dtype, source, context)
        given = memory.require_view(source, self._view.element, context)
        given = memory.as_elements(given, self._view.element, context, flat=False)
        if given.shape != self.shape:
            fix = Fix("Slice or reshape one of the two.")
            raise context.refusal(f"It has shape {given.shape}, and the target {self.shape}.", fix)
        assignment.require_writable(self._view, context)
        copies.transfer(self._view, given, device, queue, context)

    @overload
    def to_numpy(self: DeviceArray[ScalarT]) -> npt.NDArray[ScalarT]: ...
    @overload
    def to_numpy(self: DeviceArray[RecordT]) -> npt.NDArray[np.void]: ...
    @overload
    def to_numpy(self) -> npt.NDArray[Any]: ...
    def to_numpy(self) -> npt.NDArray[Any]:
        """Wait for the device, and copy the elements to the host."""
        return copies.download(self._view, self._dtype, self._device)

    def __bool__(self) -> bool:
        return bool(self.shape[0] if self.shape else self.to_numpy())

    def __complex__(self) -> complex:
        return complex(self.to_numpy())

    def __float__(self) -> float:
        return float(self.to_numpy())

    def __int__(self) -> int:
        return int(self.to_numpy())

    def __eq__(self, other: object) -> Any:
        """With a number, compare by element, so that `x[0] == 0` is not False in silence."""
        return NotImplemented if numbers.as_number(other) is None else self.to_numpy() == other

    def __ne__(self, other: object) -> Any:
        return NotImplemented if numbers.as_number(other) is None else self.to_numpy() != other

    __hash__ = object.__hash__

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        """Waits for the device. Pinned and managed memory is shared, and any other is copied."""
        if self._memory == "device" or not self.nbytes:
            if copy is False:
                raise ValueError('The host can share only memory="pinned" and memory="managed".')
            return np.asarray(self.to_numpy(), dtype)
        self._device.synchronize()
        return np.array(on_host(self._view).view(self._dtype), dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> Mapping[str, object]:
        return exports.cuda_array_interface(self._view, self._dtype, self._device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device._backend.dlpack_device(self._memory)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        here = self.__dlpack_device__()
        if dl_device not in (None, here):
            if dl_device != (dlpack.CPU, 0) or (copy is False and self._memory == "device"):
                raise BufferError(f"The array is on {self._device.name}, not on {dl_device}.")
            return self.__array__(copy=copy).__dlpack__(max_version=max_version)
        is_reversed = exports.is_reversed(self._view)
        if is_reversed and copy is False:
            raise BufferError("An array with negative strides is exported only as a copy.")
        array = self.copy() if copy or is_reversed else self
        shared = array._view._replace(owner=array)
        if is_reversed and not copy and max_version:  # so that no write to it is lost in silence
            shared = shared._replace(writable=False)
        if self._memory == "managed" and stream is None and not self._device._backend.is_host:
            here = exports.managed_for_the_host(here)  # numpy names no stream
        if shared.writable:
            low, high = shared.extent
            self._device._backend.define(low, high - low)
        capsule = dlpack.write(shared, array.dtype, here, array is not self, max_version)
        exports.make_ready(self._device, self._memory, stream)
        return capsule

    def __reduce__(self) -> tuple[object, ...]:
        """By value: an address means nothing to another process."""
        restore = functools.partial(to_device, device=self._device, memory=self._memory)
        return restore, (self.to_numpy(),)

    def __repr__(self) -> str:
        element = format_type(self._view.element)
        return f"<DeviceArray of {element}, shape {self.shape}, on {self._device.name}>"


class _HasInterface(Protocol):
    @property
    def __cuda_array_interface__(self) -> object: ...


class _HasDLPack(Protocol):
    def __dlpack_device__(self) -> object: ...


class DTypeOf(Protocol[T_co]):
    """Matches a numpy dtype. `np.dtype[T]` will not do, since its T must be a numpy scalar."""

    @property
    def type(self) -> builtins.type[T_co]: ...
    @property
    def isnative(self) -> bool: ...


class _HasKernelArg(Protocol):
    def __kernel_arg__(self, config: Any, /) -> object: ...


class _HasArray(Protocol):  # numpy's scalars too
    def __array__(self) -> object: ...


ExternalArray = _HasInterface | _HasDLPack
Value: TypeAlias = "complex | ctypes._CData | ExternalArray | _HasArray | _HasKernelArg"


@overload
def to_device(
    host: npt.NDArray[ScalarT],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind = "device",
) -> DeviceArray[ScalarT]: ...
@overload
def to_device(
    host: DeviceArray[T],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind = "device",
) -> DeviceArray[T]: ...
@overload
def to_device(
    host: ExternalArray | ctypes.Array[Any],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind = "device",
) -> DeviceArray[Any]: ...
def to_device(
    host: object,
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
    memory: MemoryKind = "device",
) -> DeviceArray[Any]:
    """A copy of any array, in C order."""
    return _copy_of(host, device, stream, memory)


def view(
    array: ExternalArray,
    dtype: type[T] | DTypeOf[T],
    *,
    device: Device | str | None = None,
    stream: AnyStream | None = None,
) -> DeviceArray[T]:
    """Check another library's array once, and give its memory as a DeviceArray.

    Later work waits for what that library has queued until now.
    """
    element = types.layout_of(dtype)
    queue = None if stream is None else streams.place(device, stream)[1]
    context = _context("`view`", "array", format_type(element), queue)
    given = memory.require_view(context.unwrap(array), element, context)
    if device is None and stream is None:
        default = resolve(None)
        device = imports.device_at(imports.locate(given, default._backend), default)
    target = streams.place(device, stream)[0]
    backend = target._backend
    # DLPack calls the CPU device's memory the host's.
    if given.place.is_host and backend.is_host and backend.locate(given.address):
        given = given._replace(place=Place.on(backend.name))
    imports.require_on(backend, given, context.call.subject, context.name)
    typed = memory.as_elements(given, element, context, flat=len(given.shape) == 1)
    memory.array_argument(typed, SliceKind(element, mutable=False), context)
    with imports.in_order([given], backend, queue):
        owner = backend.retain(given.owner) if given.export else given.owner
    typed = typed._replace(owner=owner, element=element, place=Place.on(backend.name), export=None)
    return DeviceArray(typed, types.dtype(dtype), target)


def _copy_of(
    source: object, device: Device | str | None, stream: AnyStream | None, kind: MemoryKind
) -> DeviceArray[Any]:
    target, queue = streams.place(device, stream)
    context = _context("`to_device`", "host", "an array", queue)
    given, dtype = read(source, context)
    array = allocate(given.shape, given.element, dtype, target, queue, kind)
    copies.transfer(array._view, given, target, queue, context)
    return array


def read(source: object, context: ArgumentContext) -> tuple[ArrayView, DType]:
    """Any array, and the dtype of its elements."""
    given = memory.try_view(source, context)
    if given is None:
        array = f"np.array({context.variable}, np.float32)"
        fix = Fix("Make an array of it, with the dtype that you mean.", array)
        raise context.refusal(f"It is {describe(source)}.", fix)
    if given.export:
        return given, given.export.dtype
    if isinstance(source, np.ndarray | DeviceArray):
        return given, source.dtype
    return given, typelayout.to_dtype(given.element)


def allocate(
    shape: tuple[int, ...],
    element: Layout,
    dtype: DType,
    device: Device,
    stream: protocol.Stream | None,
    kind: MemoryKind,
) -> DeviceArray[Any]:
    if kind not in get_args(MemoryKind):
        raise ValueError(f"`memory` is one of {get_args(MemoryKind)}, not {kind!r}.")
    if min(shape, default=0) < 0:
        raise ValueError(f"An array cannot have the negative extent in {shape}.")
    view = copies.allocate(shape, element, device._backend, stream, kind)
    return DeviceArray(view, dtype, device, kind)


def _context(
    subject: str, name: str, expected: str, stream: protocol.Stream | None
) -> ArgumentContext:
    call = CallContext(subject, stream=imports.consumer(stream), receiver="the array")
    return ArgumentContext(call, name, expected)
