"""What CuPy, PyCUDA and cuda.core really send to a kernel for an argument.

None of them knows the kernel's parameters. CuPy and cuda.core give the driver the address of each
value, and the driver takes as many bytes from there as the parameter has. PyCUDA packs all values
into one buffer, each at its own alignment.

Each rule raises one of `REFUSALS`, as its library does, for an argument that the library refuses.
Classes are recognised by name, so that those of the stand-ins count as the real ones do.
"""

from __future__ import annotations

import ctypes
import functools
import operator
import re
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

REFUSALS = (AttributeError, OverflowError, TypeError, ValueError)

_ADDRESS = np.dtype(np.uint64)
_FORMAT_CODES = "bBhHiIlLnNqQ?fdFD"  # PyCUDA's `struct` and numpy read these alike.
_FORMAT_ITEM = re.compile(r"\s*(\d*)(\S)")
_CTYPES_NUMBERS = "?bBhHiIlLqQfd"


class Sent(NamedTuple):
    """One argument as its library sends it."""

    value: NDArray[np.generic]  # Its bytes are sent. It has axes only if an array goes by value.
    is_address: bool = False  # The value is an address, or the handle of a texture.
    array: Any = None  # The library's array at that address, if there is one.
    is_python: bool = False  # The argument was a Python number, whose width the library chose.
    offset: int | None = None  # PyCUDA puts the value at this byte of its buffer.
    handle_of: str | None = None  # This is "texture" or "surface".

    @property
    def data(self) -> bytes:
        return self.value.tobytes()


def by_cupy(argument: Any) -> Sent:
    """CuPy sends an array as a `CArray`. The result has its address; `carray_tail` has the rest."""
    if argument is None:
        return _address(0)
    if type(argument) in (bool, int, float, complex):
        return _python_number(argument)
    if isinstance(argument, np.generic):
        return Sent(np.asarray(argument))
    if _is_a(argument, "ndarray") and hasattr(argument.data, "ptr"):
        return _address(argument.data.ptr, argument)
    if _is_a(argument, "MemoryPointer"):
        return _address(argument.ptr)
    if _is_a(argument, "TextureObject", "SurfaceObject"):
        noun = "texture" if _is_a(argument, "TextureObject") else "surface"
        return _address(argument.ptr)._replace(handle_of=noun)
    if not isinstance(argument, np.ndarray):
        raise TypeError(f"Unsupported type {type(argument)}")
    if argument.size != 1:
        raise TypeError(
            f"A numpy.ndarray of shape {argument.shape} cannot be a kernel's argument. Only one of "
            "size one is passed, by value. For a pointer, pass a cupy.ndarray."
        )
    return Sent(np.asarray(argument))


def carray_tail(array: Any) -> bytes:
    """The size, shape and strides that CuPy puts after an array's address."""
    return np.array([array.size, *array.shape, *array.strides], np.int64).tobytes()


def by_cuda_core(argument: Any) -> Sent:
    if _is_a(argument, "Buffer"):
        return _address(int(argument.handle))
    if isinstance(argument, np.number | np.bool_):
        return Sent(np.asarray(argument))
    if isinstance(argument, int | float | complex):
        return _python_number(argument)
    if isinstance(argument, ctypes._SimpleCData) and type(argument)._type_ in _CTYPES_NUMBERS:  # type: ignore[attr-defined]
        return Sent(np.asarray(argument))
    raise TypeError(f"the argument is of unsupported type: {type(argument)}")


def by_pycuda(arguments: Sequence[object]) -> list[Sent]:
    """A plain call, `function(...)`, packs each argument by its own type."""
    return in_one_buffer([_by_pycuda(argument, index) for index, argument in enumerate(arguments)])


def in_one_buffer(sent: Sequence[Sent]) -> list[Sent]:
    """Give each value its offset. PyCUDA aligns a number, but not a record or an array."""
    placed, end = [], 0
    for each in sent:
        dtype = each.value.dtype
        end += 0 if each.value.ndim or dtype.names else -end % dtype.alignment
        placed.append(each._replace(offset=end))
        end += each.value.nbytes
    return placed


def _by_pycuda(argument: Any, index: int) -> Sent:
    if isinstance(argument, np.number) and argument.dtype.char not in _FORMAT_CODES:
        raise TypeError(f"PyCUDA has no format for the {argument.dtype} of parameter #{index}")
    if isinstance(argument, np.number | np.void):
        return Sent(np.asarray(argument))
    if is_pycuda_allocation(argument):
        return _address(int(argument))
    if _is_a(argument, "ArgumentHandler"):  # In, Out and InOut keep their allocation.
        return _address(int(argument.get_device_alloc()), argument.array)
    if isinstance(argument, np.ndarray) and _is_a(argument.base, "ManagedAllocation"):
        return _address(int(argument.base), argument)  # type: ignore[arg-type]
    if interface := getattr(argument, "__cuda_array_interface__", None):
        return _address(interface["data"][0], argument)
    if isinstance(argument, np.ndarray):
        return Sent(np.atleast_1d(argument))
    if hasattr(argument, "gpudata"):
        return _address(int(argument.gpudata), argument)
    raise TypeError(f"invalid type on parameter #{index} (0-based)")


def is_pycuda_allocation(argument: object) -> bool:
    return _is_a(argument, "DeviceAllocation", "PooledDeviceAllocation")


def by_pycuda_format(format: str, arguments: Sequence[object]) -> list[Sent]:
    """A prepared call converts each argument to what `function.arg_format` says."""
    items = format_items(format)
    if len(items) != len(arguments):
        raise TypeError(f"pack requires exactly {len(items)} arguments")
    return [
        _converted(argument, code, dtype)._replace(offset=offset)
        for argument, (code, dtype, offset) in zip(arguments, items, strict=True)
    ]


@functools.lru_cache(maxsize=256)
def format_items(format: str) -> tuple[tuple[str, np.dtype[np.generic], int], ...]:
    """The code, type and offset of each value that a format of PyCUDA's packs."""
    items, end = [], 0
    for digits, code in _FORMAT_ITEM.findall(format.removeprefix("@")):
        count = int(digits or 1)
        if code not in _FORMAT_CODES + "Pcsx" or count > 1 << 15:
            raise TypeError("bad char in struct format")
        if code == "x":
            end += count
            continue
        dtype = np.dtype({"P": "u8", "c": "S1", "s": f"V{count}"}.get(code, code))
        end += -end % dtype.alignment
        for _ in range(1 if code == "s" else count):
            items.append((code, dtype, end))
            end += dtype.itemsize
    return tuple(items)


def _converted(argument: Any, code: str, dtype: np.dtype[np.generic]) -> Sent:
    if code == "P":
        return _address(int(argument) % (1 << 64))
    if code == "s":
        if isinstance(argument, np.void | np.ndarray) and argument.nbytes == dtype.itemsize:
            return Sent(np.asarray(argument))
        data = struct.pack(f"{dtype.itemsize}s", bytes(memoryview(argument)))
        return Sent(np.frombuffer(data, dtype).reshape(()))
    if dtype.kind in "iu":
        argument = operator.index(argument)
    with np.errstate(over="ignore"):
        return Sent(np.array(argument, dtype))


def packed(sent: Sequence[Sent]) -> bytes:
    """PyCUDA's buffer, which has zeros between the values."""
    buffer = b""
    for each in sent:
        buffer = buffer.ljust(each.offset or 0, b"\0") + each.data
    return buffer


def _address(address: int, array: object = None) -> Sent:
    return Sent(np.array(address, _ADDRESS), is_address=True, array=array)


def _python_number(number: complex) -> Sent:
    dtype: type = complex if isinstance(number, complex) else float
    if isinstance(number, int):
        dtype = bool if type(number) is bool else np.uint64 if number >= 1 << 63 else np.int64
    return Sent(np.array(number, dtype), is_python=True)


def _is_a(value: object, *class_names: str) -> bool:
    return any(cls.__name__ in class_names for cls in type(value).__mro__)
