"""The little of an argument's value that the rules look at, so that a verdict can be kept.

Two calls get one verdict if their prototypes, the types of their arguments and these traits agree.
"""

from __future__ import annotations

import bisect
import ctypes
import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from kernelabi.dwarf.functions import CFunction
from kernelabi.ffi import operands
from kernelabi.ffi.operands import BYREF, NUMPY_CTYPES
from typelayout import Pointer, ctypes_reader

Trait = Callable[[Any], Hashable]

# Where a Python int stops fitting one C type or another.
_BOUNDS = (-(1 << 31), -(1 << 15), -(1 << 7), 0, 1, 2, 1 << 8, 1 << 16, 1 << 31, 1 << 32)

_magnitude: Trait = functools.partial(bisect.bisect, _BOUNDS)
_referent: Trait = operator.attrgetter("_obj.__class__")


def traits(
    functions: Sequence[CFunction], arguments: Sequence[object], argtypes: Sequence[object]
) -> list[tuple[int, Trait]]:
    """The positions where more than an argument's type matters, each with what reads that."""
    found = []
    for position, value in enumerate(arguments):
        if position >= len(argtypes):
            trait = _of_undeclared(value)
        elif any(_has_pointee(function, position) for function in functions):
            trait = _of_declared(value, argtypes[position])
        else:
            trait = None
        if trait:
            found.append((position, trait))
    return found


def _has_pointee(function: CFunction, position: int) -> bool:
    return any(
        isinstance(each.layout, Pointer) and (each.layout.target.size or each.callback)
        for each in function.parameters[position : position + 1]
    )


def _of_declared(value: object, argtype: object) -> Trait | None:
    if isinstance(value, np.ndarray):
        is_open = getattr(argtype, "_dtype_", None) is None
        return operator.attrgetter("dtype") if is_open else None
    if isinstance(value, operands.MAY_HOLD_ARRAY):
        return _of_undeclared(value)
    is_seen = argtype is ctypes.c_void_p and not isinstance(value, int)
    return _of_undeclared(value) if is_seen else None


def _of_undeclared(value: object) -> Trait | None:
    if isinstance(value, BYREF):
        return _referent
    if isinstance(value, int):
        return _magnitude
    if isinstance(value, NUMPY_CTYPES):
        return operator.attrgetter("_arr.dtype")
    if isinstance(value, operands.MAY_HOLD_ARRAY):
        return _elements
    is_plain = value is None or isinstance(value, (bytes, str, *ctypes_reader.CTYPES))
    return None if is_plain else _wrapped


def _elements(pointer: Any) -> Hashable:
    array = getattr(pointer, "_arr", None)
    return array.dtype if isinstance(array, np.ndarray) else None


def _wrapped(wrapper: Any) -> tuple[object, ...]:
    value = operands.unwrapped(wrapper)
    trait = _of_undeclared(value)
    return type(value), trait(value) if trait and trait is not _wrapped else None
