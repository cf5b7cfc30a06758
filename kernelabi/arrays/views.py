"""`ArrayView`, the one description of an array, wherever it lives and whoever made it."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import typelayout
from typelayout import Layout

FIRST_PAGE = 4096  # no allocation has an address below this
LEGACY_STREAM = 1  # CUDA's default stream, as both GPU protocols and the driver name it
PER_THREAD_STREAM = 2  # like our own streams, it synchronises with the default stream

# numpy's exact test can take exponential time. It takes any limit, although its stubs do not.
_MOST_OVERLAP_WORK: Any = 10_000

DType = np.dtype[np.generic]


class Place(NamedTuple):
    """Where an array's memory is."""

    platform: str  # "host", or the prefix of a device's name, such as "cuda"
    device: str | None = None  # its name, if known. The driver can tell it from an address

    @classmethod
    def on(cls, device: str) -> Place:
        return cls(device.partition(":")[0], device)

    @property
    def is_host(self) -> bool:
        return self.platform == "host"

    @property
    def is_unknown_gpu(self) -> bool:
        return self.device is None and not self.is_host

    def __str__(self) -> str:
        return self.device or ("the host" if self.is_host else "a GPU")


HOST = Place("host")  # a launch copies such an array to its device
SOME_GPU = Place("cuda")  # as the CUDA Array Interface has it, which ROCm's libraries offer too


class Export(NamedTuple):
    """What another library says of its array, besides where the elements are."""

    dtype: DType
    stream: int | None = None  # the stream on which that library may still be using the array

    @property
    def has_lost_fields(self) -> bool:
        return self.dtype.type is np.void and not self.dtype.names


class ArrayView(NamedTuple):
    owner: object  # keeps the memory alive
    address: int  # of the first element
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    element: Layout
    writable: bool
    place: Place = HOST
    export: Export | None = None  # only for another library's array

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> tuple[int, int]:
        """The address of the lowest byte, and the one past the highest."""
        if self.strides == (self.element.size,):
            return self.address, self.address + self.shape[0] * self.element.size
        if 0 in self.shape:
            return self.address, self.address
        low, high = self.address, self.address + self.element.size
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        return low, high

    @property
    def dtype(self) -> DType | None:
        """The dtype that the array's own library gives it, if it has one."""
        return self.export.dtype if self.export else getattr(self.owner, "dtype", None)

    def is_contiguous(self, first_axis: int = 0) -> bool:
        """Whether the axes from `first_axis` on are in C order, without gaps."""
        expected = self.element.size
        for axis in range(len(self.shape) - 1, first_axis - 1, -1):
            if self.shape[axis] != 1 and self.strides[axis] != expected:
                return 0 in self.shape
            expected *= self.shape[axis]
        return True

    def transposed(self) -> ArrayView:
        return self._replace(shape=self.shape[::-1], strides=self.strides[::-1])


class DescribedArray:
    """An array that keeps its own view, as the runtime's arrays do."""

    __slots__ = ("_view",)
    _view: ArrayView


def exported(
    owner: object,
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None,
    writable: bool,
    place: Place,
    export: Export,
) -> ArrayView:
    """The view of another library's array. Without `strides`, it is in C order."""
    element = host_layout(export.dtype)
    strides = strides or c_strides(shape, element.size)
    return ArrayView(owner, address, shape, strides, element, writable, place, export)


def on_host(view: ArrayView) -> np.ndarray:
    """The elements of a view that the host can reach, as raw bytes."""
    low, high = view.extent
    memory = (ctypes.c_byte * (high - low)).from_address(low)
    vars(memory)["owner"] = view.owner
    raw = np.dtype((np.void, view.element.size))
    elements = np.ndarray(view.shape, raw, memoryview(memory), view.address - low, view.strides)
    elements.flags.writeable = view.writable
    return elements


def may_overlap(one: ArrayView, other: ArrayView) -> bool:
    """Two fields or columns of one array do not. numpy reads only addresses to tell that."""
    (low, high), (other_low, other_high) = one.extent, other.extent
    if max(low, other_low) >= min(high, other_high):
        return False
    return np.may_share_memory(on_host(one), on_host(other), _MOST_OVERLAP_WORK)


def c_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def address_of(host: np.ndarray) -> int:
    return host.ctypes.data


def structured_parts(dtype: DType) -> Iterator[DType]:
    """Each dtype within this one that has fields."""
    if dtype.base.names:
        yield dtype.base
        for name in dtype.base.names:
            yield from structured_parts(dtype.base[name])


def host_layout(dtype: DType) -> Layout:
    # Only a plain dtype is cached: the fields of a structured one can be renamed in place.
    return _plain_layout(dtype) if dtype.isbuiltin == 1 else typelayout.of(dtype)


@functools.cache
def _plain_layout(dtype: DType) -> Layout:
    return typelayout.of(dtype)
