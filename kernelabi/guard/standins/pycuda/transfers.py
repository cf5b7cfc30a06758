"""`pycuda.driver`'s memory: allocations, host memory that kernels can reach, and copies.

All of it lies in the CPU device's memory. A copy views both sides as numpy arrays of bytes, and
making the device's view checks that it lies within one allocation.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import SupportsInt

import numpy as np

from kernelabi.arrays.views import address_of
from kernelabi.guard.standins import launching, memory
from kernelabi.guard.standins.memory import DType, Host, Order, Shape
from kernelabi.guard.standins.pycuda import contexts, errors
from kernelabi.guard.standins.pycuda.contexts import _Stream

_PITCH = 512
_Buffer = Host | bytes | bytearray | memoryview


class host_alloc_flags:
    PORTABLE, DEVICEMAP, WRITECOMBINED = 1, 2, 4


class mem_attach_flags:
    GLOBAL, HOST, SINGLE = 1, 2, 4


class PointerHolderBase:
    def get_pointer(self) -> int:
        raise NotImplementedError

    def __int__(self) -> int:
        return self.get_pointer()

    __index__ = __int__


class DeviceAllocation:
    def __init__(self, size: int, *, host_writes: bool = False) -> None:
        contexts._require_context()
        with launching.raising(errors._of_driver):
            if size <= 0:
                raise launching.invalid_value(f"{size} bytes cannot be allocated.")
            allocation = memory.allocate(size, host_writes=host_writes)
        self._allocation: object = allocation
        self._address = allocation.address

    def __int__(self) -> int:
        return self._address

    __index__ = __int__

    def free(self) -> None:
        if self._allocation is None:
            raise errors.LogicError("device_allocation::free failed: invalid resource handle")
        self._allocation = None

    def as_buffer(self, size: int, offset: int = 0) -> memoryview:
        return memory.view(int(self) + offset, (size,), np.dtype(np.uint8), (1,)).data


class HostAllocation(memory.ByteRange):
    """The `base` of an array in host memory that kernels can reach."""

    def get_device_pointer(self) -> int:
        return self.address

    __int__ = get_device_pointer

    def free(self) -> None:
        """Do nothing, since the memory is freed with the last array that views it."""

    unregister = free

    def attach(self, flags: int, stream: _Stream = None) -> None:
        pass


class ManagedAllocation(HostAllocation):
    pass


def mem_alloc(size: SupportsInt) -> DeviceAllocation:
    return DeviceAllocation(int(size))


def mem_alloc_like(ary: Host) -> DeviceAllocation:
    return mem_alloc(ary.nbytes)


def mem_alloc_pitch(width: int, height: int, access_size: int) -> tuple[DeviceAllocation, int]:
    pitch = width + -width % _PITCH
    return mem_alloc(pitch * height), pitch


def mem_get_info() -> tuple[int, int]:
    contexts._require_context()
    return memory.free_bytes(), memory.total_bytes()


def _mapped_array(kind: type[HostAllocation], model: Host) -> Host:
    """A new array like `model`, whose `base` is its allocation."""
    allocation = DeviceAllocation(max(1, model.nbytes), host_writes=True)
    base = kind(int(allocation), model.nbytes, allocation)
    # A `view` would have another base. With a `typestr` of raw bytes, `descr` gives the dtype.
    base.__array_interface__.update(
        shape=model.shape, strides=model.strides, typestr=f"|V{model.itemsize}", descr=model.dtype
    )
    return np.asarray(base)


def pagelocked_empty(shape: Shape, dtype: DType, order: Order = "C", mem_flags: int = 0) -> Host:
    return _mapped_array(HostAllocation, np.empty(shape, dtype, order))


def managed_empty(shape: Shape, dtype: DType, order: Order = "C", mem_flags: int = 0) -> Host:
    return _mapped_array(ManagedAllocation, np.empty(shape, dtype, order))


def aligned_empty(shape: Shape, dtype: DType, order: Order = "C", alignment: int = 4096) -> Host:
    model = np.empty(shape, dtype, order)
    room = np.empty(model.nbytes + alignment, np.uint8)
    return np.ndarray(model.shape, dtype, room, -address_of(room) % alignment, model.strides)


def register_host_memory(ary: Host, flags: int = 0) -> Host:
    """Copies accept any host memory, so nothing is done. Kernels still cannot reach it."""
    return ary


def _zeros(empty: Callable[..., Host]) -> Callable[..., Host]:
    def zeros(*args: object, **options: object) -> Host:
        array = empty(*args, **options)
        array.fill(0)
        return array

    return zeros


def _like(make: Callable[..., Host]) -> Callable[..., Host]:
    def like(array: Host, *args: object, **options: object) -> Host:
        return make(array.shape, array.dtype, "F" if np.isfortran(array) else "C", *args, **options)

    return like


pagelocked_zeros, pagelocked_empty_like = _zeros(pagelocked_empty), _like(pagelocked_empty)
managed_zeros, managed_empty_like = _zeros(managed_empty), _like(managed_empty)
aligned_zeros, aligned_empty_like = _zeros(aligned_empty), _like(aligned_empty)
pagelocked_zeros_like, managed_zeros_like = _like(pagelocked_zeros), _like(managed_zeros)
aligned_zeros_like = _like(aligned_zeros)


def _host_bytes(buffer: _Buffer) -> Host:
    if not isinstance(buffer, np.ndarray):
        return np.frombuffer(buffer, np.uint8)
    if not buffer.flags.forc:
        raise ValueError("ndarray is not contiguous")
    return buffer.ravel("K").view(np.uint8)


def _device_bytes(
    pointer: SupportsInt, shape: tuple[int, ...], strides: tuple[int, ...] = (1,)
) -> Host:
    contexts._require_context()
    if isinstance(pointer, np.ndarray) or not hasattr(pointer, "__index__"):
        raise TypeError(f"A device pointer is an allocation or an integer, not {type(pointer)}")
    with launching.raising(errors._of_driver):
        return memory.view(int(pointer), shape, np.dtype(np.uint8), strides)


def memcpy_htod(dest: SupportsInt, src: _Buffer, stream: _Stream = None) -> None:
    source = _host_bytes(src)
    memory.assign(_device_bytes(dest, source.shape), source)


def memcpy_dtoh(dest: _Buffer, src: SupportsInt, stream: _Stream = None) -> None:
    target = _host_bytes(dest)
    target[...] = _device_bytes(src, target.shape)


def memcpy_dtod(dest: SupportsInt, src: SupportsInt, size: int, stream: _Stream = None) -> None:
    target, source = (address_of(_device_bytes(each, (size,))) for each in (dest, src))
    memory.copy(target, source, size)


memcpy_htod_async, memcpy_dtoh_async, memcpy_dtod_async = memcpy_htod, memcpy_dtoh, memcpy_dtod


def _memset(itemsize: int) -> Callable[..., None]:
    def memset(dest: SupportsInt, data: int, count: int, stream: _Stream = None) -> None:
        with launching.raising(errors._of_driver):
            memory.fill(int(dest), int(data), int(count), itemsize)

    return memset


memset_d8 = memset_d8_async = _memset(1)
memset_d16 = memset_d16_async = _memset(2)
memset_d32 = memset_d32_async = _memset(4)


def to_device(bf_obj: _Buffer) -> DeviceAllocation:
    allocation = mem_alloc(_host_bytes(bf_obj).size)
    memcpy_htod(allocation, bf_obj)
    return allocation


def from_device(devptr: SupportsInt, shape: Shape, dtype: DType, order: Order = "C") -> Host:
    return from_device_like(devptr, np.empty(shape, dtype, order))


def from_device_like(devptr: SupportsInt, other_ary: Host) -> Host:
    array = np.empty_like(other_ary)
    memcpy_dtoh(array, devptr)
    return array


class Memcpy2D:
    width_in_bytes = height = src_pitch = dst_pitch = src_height = dst_height = 0
    src_x_in_bytes = src_y = src_z = dst_x_in_bytes = dst_y = dst_z = 0
    depth = 1

    def _set(self, side: str, is_on_device: bool, place: _Buffer | SupportsInt) -> None:
        vars(self)[f"_{side}"] = is_on_device, place

    set_src_host = functools.partialmethod(_set, "src", False)
    set_dst_host = functools.partialmethod(_set, "dst", False)
    set_src_device = functools.partialmethod(_set, "src", True)
    set_dst_device = functools.partialmethod(_set, "dst", True)

    def _region(self, side: str, *geometry: SupportsInt) -> Host:
        x, y, z, pitch, rows = map(int, geometry)
        shape, strides = (self.depth, self.height, self.width_in_bytes), (rows * pitch, pitch, 1)
        offset = z * strides[0] + y * pitch + x
        is_on_device, place = vars(self)[f"_{side}"]
        if is_on_device:
            return _device_bytes(int(place) + offset, shape, strides)
        return np.ndarray(shape, np.uint8, _host_bytes(place), offset, strides)

    def __call__(self, stream: _Stream = None, aligned: bool = False) -> None:
        target = self.dst_x_in_bytes, self.dst_y, self.dst_z, self.dst_pitch, self.dst_height
        source = self.src_x_in_bytes, self.src_y, self.src_z, self.src_pitch, self.src_height
        memory.assign(self._region("dst", *target), self._region("src", *source))


class Memcpy3D(Memcpy2D):
    pass


class ArgumentHandler:
    def __init__(self, ary: Host) -> None:
        self.array = ary
        self.dev_alloc: DeviceAllocation | None = None

    def get_device_alloc(self) -> DeviceAllocation:
        if not hasattr(self.array, "nbytes"):
            raise TypeError(f"could not determine array length of {type(self.array)}")
        self.dev_alloc = self.dev_alloc or mem_alloc_like(self.array)
        return self.dev_alloc

    def pre_call(self, stream: _Stream) -> None:
        pass

    def post_call(self, stream: _Stream) -> None:
        pass


class In(ArgumentHandler):
    def pre_call(self, stream: _Stream) -> None:
        memcpy_htod(self.get_device_alloc(), self.array)


class Out(ArgumentHandler):
    def post_call(self, stream: _Stream) -> None:
        memcpy_dtoh(self.array, self.get_device_alloc())


class InOut(In, Out):
    pass
