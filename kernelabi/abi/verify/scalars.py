"""Converts Python and numpy numbers by value into the scalar that a kernel takes."""

from __future__ import annotations

import enum
import math
import struct

import numpy as np

import typelayout
from kernelabi.abi.diagnostics.context import ArgumentContext, Fix
from kernelabi.abi.numbers import INTEGER_KINDS, Number
from kernelabi.errors import AbiError
from typelayout import Enum, Layout, Scalar
from typelayout.printing import format_type

_IEEE = {2: struct.Struct("<e"), 4: struct.Struct("<f"), 8: struct.Struct("<d")}


def integer_range(scalar: Scalar) -> range:
    count = 1 << 8 * scalar.size
    match scalar.kind:
        case "bool":
            return range(2)
        case "uint":
            return range(count)
        case "char":  # A plain char may be signed or unsigned.
            return range(-count // 2, count)
        case _:
            return range(-count // 2, count // 2)


def pack(number: Number, device: Scalar | Enum, context: ArgumentContext) -> bytes:
    if isinstance(device, Enum):
        _check_enumerator(number, device, context)
        device = device.base
    if device.kind == "complex":
        part = Scalar("float", device.size // 2, device.size // 2)
        return pack(number.real, part, context) + pack(number.imag, part, context)
    if isinstance(number, complex):
        fix = Fix("Pass the part that you mean.", f"{context.variable}.real")
        raise context.refusal(f"It is the complex number {number}.", fix)
    if device.kind in INTEGER_KINDS:
        return _pack_integer(number, device, context)
    try:
        if device.kind == "float":
            return _IEEE[device.size].pack(float(number))
        return _pack_small_float(float(number), device)
    except OverflowError:
        raise _out_of_range(number, device, "would make it infinite", context) from None


def _pack_integer(number: int | float, device: Scalar, context: ArgumentContext) -> bytes:
    if isinstance(number, float):
        whole = f"int({context.variable})" if math.isfinite(number) else None
        raise context.refusal(
            f"It is the float {number}, and {context.call.receiver} takes an integer.",
            Fix("Round it as you mean to, or divide with `//` rather than `/`.", whole),
        )
    allowed = integer_range(device)
    if not allowed.start <= number < allowed.stop:
        raise _out_of_range(number, device, f"holds {allowed.start} to {allowed[-1]}", context)
    return int.to_bytes(number, device.size, "little", signed=number < 0)


def _pack_small_float(number: float, device: Layout) -> bytes:
    with np.errstate(all="ignore"):
        converted = np.array(number).astype(typelayout.to_dtype(device))
    if math.isfinite(number) and not math.isfinite(float(converted)):
        raise OverflowError
    return converted.tobytes()


def _check_enumerator(number: Number, device: Enum, context: ArgumentContext) -> None:
    if isinstance(number, enum.Enum) and not context.reinterpreted:
        expected = dict(device.values).get(number.name, number)
        if expected != number:
            raise context.refusal(
                f"`{number.name}` is {number.value} on the host and {expected} on the device.",
                Fix(f"Give `{type(number).__name__}` the device's values.", str(expected)),
            )


def _out_of_range(
    number: int | float, device: Scalar, limit: str, context: ArgumentContext
) -> AbiError:
    shown = number if abs(number) < 10**100 or isinstance(number, float) else "This value"
    return context.refusal(
        f"{shown} is out of range: `{format_type(device)}` {limit}.",
        Fix(f"Pass a value that fits, or make {context.call.receiver} take a wider type."),
    )
