"""Verifies arguments that are passed by value.

`convert` turns a number into the device's type. `verbatim` takes anything else as it is, and checks
its layout. `pack` does both in turn, for kernelabi's own launches.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

import typelayout
from kernelabi.abi import numbers
from kernelabi.abi.diagnostics import fixes, matching
from kernelabi.abi.diagnostics.context import ArgumentContext, Fix, describe
from kernelabi.abi.kinds import ValueKind
from kernelabi.abi.verify import scalars, textures
from kernelabi.arrays.reading import ExternalArrayError, view_of
from kernelabi.arrays.views import host_layout
from kernelabi.errors import AbiError
from typelayout import Enum, Layout, Scalar

CTYPES_VALUES = (ctypes._SimpleCData, ctypes.Structure, ctypes.Union, ctypes.Array, ctypes._Pointer)


def pack(value: object, device: Layout, context: ArgumentContext) -> bytes:
    if isinstance(value, np.ndarray):
        if value.ndim == 0 and not value.dtype.hasobject:
            value = value[()]
        elif isinstance(device, typelayout.Array):
            value = as_record(value)
    try:
        return convert(value, device, context) or verbatim(value, device, context)
    except typelayout.LayoutError as error:
        raise matching.no_plain_bytes(error, context) from None


def unpack(layout: Layout, data: bytes) -> Any:
    """Read bytes as a numpy scalar, or as an array for an array type."""
    return np.frombuffer(bytearray(data), typelayout.to_dtype(layout))[0]


def as_record(array: np.ndarray) -> np.void:
    """Wrap a whole array in one record, so that it can be passed by value."""
    return np.array([(array,)], [("elements", array.dtype, array.shape)])[0]  # type: ignore[no-any-return]


def convert(value: object, device: Layout, context: ArgumentContext) -> bytes | None:
    """Convert a number by value into the device's bytes. Return None for anything else."""
    if isinstance(device, Scalar | Enum):
        number = _number(value, device, context)
        return None if number is None else scalars.pack(number, device, context)
    number = numbers.as_number(value)
    is_complex = isinstance(number, complex) or (
        isinstance(device, typelayout.Struct) and device.name in ("complex64", "complex128")
    )
    if is_complex and number is not None and device.size in (8, 16):
        pair = Scalar("complex", device.size, device.size // 2)
        return verbatim(unpack(pair, scalars.pack(number, pair, context)), device, context)
    return None


def verbatim(value: object, device: Layout, context: ArgumentContext) -> bytes:
    """Return a value's own bytes, after checking that its layout matches the device's."""
    if context.reinterpreted and isinstance(value, bytes | bytearray):
        value = np.void(bytes(value))

    data = raw_bytes(value)
    if data is None:
        raise _not_a_value(value, device, context)
    host = host_layout(value.dtype) if isinstance(value, np.generic) else typelayout.of(type(value))
    found = matching.match(host, device, context)
    if found.differences:
        fix = fixes.for_value(value, host, device, context)
        raise matching.mismatch(host, device, found.differences, context, fix)
    matching.warn_of_padding(found, device, context)
    return data


def _number(
    value: object, device: Scalar | Enum, context: ArgumentContext
) -> numbers.Number | None:
    if context.reinterpreted and isinstance(value, np.generic):
        return None
    if type(value) is bytes and len(value) == 1 and device.size == 1:
        return value[0]
    return numbers.as_number(value)


def raw_bytes(value: object) -> bytes | None:
    """Return the bytes of a numpy scalar or a ctypes instance, or None for anything else."""
    if isinstance(value, np.generic):
        return None if value.dtype.hasobject else value.tobytes()
    if isinstance(value, CTYPES_VALUES):
        return ctypes.string_at(ctypes.addressof(value), ctypes.sizeof(value))
    return None


def _not_a_value(value: object, device: Layout, context: ArgumentContext) -> AbiError:
    if isinstance(value, textures.TexelObject):
        fix = Fix("Pass its handle, and keep it alive.", f"{context.variable}.handle")
        return context.refusal(f"It is a {value._noun}, which only a launch takes.", fix)
    try:
        view = view_of(value)
    except ExternalArrayError:
        view = None
    if view is not None and (noun := textures.noun_of(ValueKind(device))):
        fix = Fix(f"Make a {noun} of it.", f"ka.{noun.title()}({context.variable})")
        return context.refusal(f"It is an array, and the kernel takes a {noun}.", fix)
    if view is not None:
        return context.refusal(
            f"It is an array of shape {view.shape}, and the kernel takes one value, not a pointer.",
            fixes.for_array_as_value(view, device, context),
        )
    remark = ", which has no fields to check" * bool(device.fields)
    fix = fixes.for_untyped_value(value, device, context)
    return context.refusal(f"It is {describe(value)}{remark}.", fix)
