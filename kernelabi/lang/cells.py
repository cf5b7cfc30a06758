"""Reads and writes typed values in host memory, for the fields of a Struct and for `FixedArray`.

Unlike ctypes, a write refuses an integer that does not fit, and a read gives a numpy scalar.
"""

from __future__ import annotations

import ctypes
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import GenericAlias
from typing import Any, ClassVar, SupportsIndex

import numpy as np
import numpy.typing as npt

import typelayout
from kernelabi.abi import numbers
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.annotations import literal_length, stored, type_of
from kernelabi.lang.typesystem.layouts import host_layout
from kernelabi.lang.typesystem.types import AnnotationError, Type


def read(type: Type, memory: Any, offset: int) -> Any:
    """Numbers are copied out. Structs and arrays stay views, so `p.position.x = 1` writes."""
    match type:
        case types.NumberType():
            return np.frombuffer(memory, type.host, 1, offset)[0]
        case types.EnumType():
            number = read(type.base, memory, offset)
            return type.cls(number) if type.cls and number in dict(type.values).values() else number
        case types.ArrayType():
            return FixedArray._over(type, memory, offset)
        case types.PointerType():
            return read(types.U64, memory, offset)
        case types.ComplexType():
            return np.frombuffer(memory, type.host, 1, offset)[0]
    if cls := class_of(type):
        return cls.from_buffer(memory, offset)
    return np.frombuffer(memory, typelayout.to_dtype(host_layout(type)), 1, offset)[0]


def write(type: Type, memory: Any, offset: int, value: object, name: str) -> None:
    data = pack(type, value, name)
    np.frombuffer(memory, np.uint8, len(data), offset)[:] = np.frombuffer(data, np.uint8)


def pack(type: Type, value: object, name: str) -> bytes:
    match type:
        case types.NumberType():
            return bytes(as_number(type, value, name).tobytes())
        case types.EnumType():
            return pack(type.base, value, name)
        case types.PointerType():
            if isinstance(value, ctypes.c_void_p | ctypes._Pointer):
                return bytes(value)
            return pack(types.U64, getattr(value, "ptr", value) or 0, name)
        case types.ComplexType() if (number := numbers.as_number(value)) is not None:
            return bytes(type.host(number).tobytes())
        case types.ArrayType() | types.VectorType() if isinstance(value, _SEQUENCES):
            if len(value) != type.length:
                raise ValueError(f"`{name}` takes {type.length} elements, not {len(value)}.")
            return b"".join(pack(type.element, item, name) for item in value)
    cls, layout = class_of(type), host_layout(type)
    if cls and isinstance(value, cls):
        return bytes(value)[: layout.size]
    if isinstance(value, np.generic) and not typelayout.compare(typelayout.of(value.dtype), layout):
        return value.tobytes()
    raise TypeError(f"`{name}` takes a `{type}`, not a `{value.__class__.__name__}`.")


def as_number(type: types.NumberType, value: object, name: str) -> Any:
    number = numbers.as_number(value.value if isinstance(value, ctypes._SimpleCData) else value)
    if not isinstance(number, int | float if type.is_float else int):
        raise TypeError(f"`{name}` takes a `{type}`, not a `{value.__class__.__name__}`.")
    if not type.is_float and int(number) not in type.range:
        limits = f"{type.range[0]} to {type.range[-1]}"
        raise OverflowError(f"`{name}` is a `{type}`, which holds {limits}, not {number}.")
    return type.host(float(number) if type.is_float else number)


def class_of(type: Type) -> types.CtypesRecord | None:
    """Return the ctypes class whose instances represent a struct or a vector, if it has one."""
    if isinstance(type, types.VectorType):
        return type.make_class(type) if type.make_class else None
    return type.cls if isinstance(type, types.RecordType) else None


@functools.lru_cache(maxsize=1024)
def ctype_of(type: Type) -> Any:
    """Return a ctypes type of the same size, with the same meaning where ctypes has one."""
    match type:
        case types.NumberType():
            carrier = types.U16 if type.is_float and type.size == 2 else type
            return np.ctypeslib.as_ctypes_type(carrier.host)
        case types.EnumType():
            return ctype_of(type.base)
        case types.ArrayType():
            return ctype_of(type.element) * type.length
        case types.PointerType():
            return ctypes.c_void_p
    return class_of(type) or ctypes.c_ubyte * host_layout(type).size


class _FixedArrayAlias(GenericAlias):
    def __call__(self, *items: object) -> FixedArray:
        type = type_of(self)
        assert isinstance(type, types.ArrayType)
        array = FixedArray._over(type, bytearray(host_layout(type).size), 0)
        for index, item in enumerate(items):
            array[index] = item
        return array


class FixedArray(Sequence[object]):
    """`FixedArray[f32, Literal[4]]` is four floats in place. Call it with the first elements."""

    _subscripted_: ClassVar[type]
    _type: types.ArrayType
    _bytes: npt.NDArray[np.uint8]

    def __class_getitem__(cls, arguments: tuple[object, ...]) -> GenericAlias:
        return _FixedArrayAlias(cls, arguments)

    @staticmethod
    def _type_for(arguments: Sequence[object], inner: Callable[[object], Type]) -> Type:
        if len(arguments) != 2:
            raise AnnotationError(
                "`FixedArray` takes an element type and a length.",
                "Write `FixedArray[f32, Literal[4]]`.",
            )
        element = stored(inner(arguments[0]))
        return types.ArrayType(element, literal_length(arguments[1]))

    def __init__(self, *items: object) -> None:
        raise TypeError("`FixedArray` needs a type. Write `FixedArray[f32, Literal[4]](...)`.")

    @classmethod
    def _over(cls, type: types.ArrayType, memory: Any, offset: int) -> FixedArray:
        array = cls.__new__(cls)
        array._type = type
        array._bytes = np.frombuffer(memory, np.uint8, host_layout(type).size, offset)
        return array

    def __len__(self) -> int:
        return self._type.length

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return read(self._type.element, self._bytes, self._offset(index))

    def __setitem__(self, index: SupportsIndex | slice, value: Any) -> None:
        if isinstance(index, slice):
            for position, item in zip(range(len(self))[index], value, strict=True):
                self[position] = item
        else:
            write(self._type.element, self._bytes, self._offset(index), value, str(self._type))

    def __iter__(self) -> Iterator[object]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _SEQUENCES) and list(self) == list(other)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        elements = np.frombuffer(self._bytes, typelayout.to_dtype(host_layout(self._type)))[0]
        return np.array(elements, dtype, copy=copy)

    def __kernel_arg__(self, config: object) -> object:
        whole = np.dtype([("elements", typelayout.to_dtype(host_layout(self._type)))])
        return np.frombuffer(self._bytes, whole)[0]

    def __repr__(self) -> str:
        return f"[{', '.join(map(str, self))}]"

    def _offset(self, index: SupportsIndex) -> int:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"Index {index} is outside a `{self._type}`.")
        return operator.index(index) % len(self) * (len(self._bytes) // len(self))


FixedArray._subscripted_ = FixedArray
_SEQUENCES = (tuple, list, np.ndarray, ctypes.Array, FixedArray)
