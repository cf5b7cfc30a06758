"""Floating-point formats, and rounding.

Formats that the host lacks are widened and narrowed with integer operations, which gives every
rounding mode and needs nothing of the processor or of a compiler's runtime library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernelabi.native import ir
from kernelabi.native.ir import F32, F64, U32, IrValue


class Format(NamedTuple):
    exponent: int  # bits
    fraction: int
    copies: int = 1  # in a register
    has_infinity: bool = True

    @property
    def bits(self) -> int:
        return 1 + self.exponent + self.fraction

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1

    @property
    def nan(self) -> int:
        return (1 << self.bits - 1) - 1

    @property
    def largest(self) -> int:
        return self.nan - (1 << self.fraction if self.has_infinity else 1)


FORMATS = {
    "f64": Format(11, 52),
    "f32": Format(8, 23),
    "tf32": Format(8, 10),
    "f16": Format(5, 10),
    "f16x2": Format(5, 10, 2),
    "bf16": Format(8, 7),
    "bf16x2": Format(8, 7, 2),
    "e5m2x2": Format(5, 2, 2),
    "e4m3x2": Format(4, 3, 2, has_infinity=False),
}
ROUNDINGS = {"rz": 0, "rn": 1, "rp": 2, "rm": 3}  # as `llvm.set.rounding` numbers them


def unpack(value: IrValue, name: str, flush: bool = False) -> list[IrValue]:
    """The numbers in a register, lowest first, as floats of the host."""
    format = FORMATS[name]
    if name not in ("f32", "f64"):
        raw = value.to(U32)
        numbers = [_widen(raw >> index * format.bits, format) for index in range(format.copies)]
    else:
        numbers = [value]
    return [_flush(number, format) for number in numbers] if flush else numbers


def pack(
    numbers: Sequence[IrValue],
    name: str,
    rounding: str = "rn",
    *,
    flush: bool = False,
    finite: bool = False,
) -> IrValue:
    format = FORMATS[name]
    if name in ("f32", "f64"):
        (number,), type = numbers, F32 if name == "f32" else F64
        if number.type.bits > type.bits:
            number = rounded(rounding, lambda wide: wide.to(type), number)
        return _flush(number.to(type), format) if flush else number.to(type)
    packed = numbers[0].code.constant(0, U32)
    for index, number in enumerate(numbers):
        bits = _narrow(number, format, rounding, flush, finite)
        packed |= bits << index * format.bits
    if name == "tf32":
        return packed << 32 - format.bits
    return packed.to(ir.unsigned(format.bits * format.copies))


def rounded(rounding: str, compute: Callable[..., IrValue], *operands: IrValue) -> IrValue:
    """Compute under a rounding mode. Volatile memory keeps LLVM from moving the work out of it."""
    if rounding == "rn":
        return compute(*operands)
    code = operands[0].code

    def spill(value: IrValue) -> IrValue:
        slot = code.reserve(value.type.bits // 8 * (ir.LANES if value.varying else 1))
        code.store(slot, value, volatile=True)
        return slot

    slots = [spill(operand) for operand in operands]
    code.perform("llvm.set.rounding", [code.constant(ROUNDINGS[rounding], U32)])
    pairs = zip(slots, operands, strict=True)
    result = compute(*(code.load(slot, v.type, v.varying, volatile=True) for slot, v in pairs))
    spill(result)
    code.perform("llvm.set.rounding", [code.constant(ROUNDINGS["rn"], U32)])
    return result


def _flush(number: IrValue, format: Format) -> IrValue:
    is_subnormal = abs(number) < 2.0 ** (1 - format.bias)
    return ir.select(is_subnormal, ir.intrinsic("copysign", number.like(0), number), number)


def _widen(raw: IrValue, format: Format) -> IrValue:
    if format.exponent == 8:
        return (raw << 32 - format.bits).view(F32)
    magnitude = raw & format.nan
    aligned = magnitude << 23 - format.fraction
    finite = (aligned.view(F32) * 2.0 ** (127 - format.bias)).bits()
    bits = ir.select(magnitude > format.largest, aligned | 0x7F800000, finite)
    return (bits | raw >> format.bits - 1 << 31).view(F32)


def _narrow(number: IrValue, format: Format, rounding: str, flush: bool, finite: bool) -> IrValue:
    source = FORMATS[f"f{number.type.bits}"]
    raw = number.view(ir.IrType("s", source.bits))
    is_negative, magnitude = raw < 0, raw & source.nan
    exponent = (magnitude >> source.fraction).max(1)
    significand = magnitude - (exponent - 1 << source.fraction)
    exponent += format.bias - source.bias
    dropped = (exponent.like(1) - exponent).max(0) + (source.fraction - format.fraction)
    dropped = dropped.min(source.fraction + 2)
    last_place = raw.like(1) << dropped

    is_away = is_negative if rounding == "rm" else ~is_negative
    if rounding in ("rm", "rp"):
        significand += ir.select(is_away, last_place - 1, 0)
    elif rounding == "rn":
        significand += (last_place >> 1) - 1 + (significand >> dropped & 1)
    elif rounding == "rna":
        significand += last_place >> 1
    bits = (exponent.max(1) - 1 << format.fraction) + (significand >> dropped)

    infinity = raw.like(format.largest + (not finite))
    limit = infinity
    if rounding in ("rz", "rm", "rp"):
        overflows = magnitude > source.largest
        limit = ir.select(
            overflows if rounding == "rz" else overflows | is_away, infinity, format.largest
        )
    bits = ir.select(magnitude > source.largest, infinity, bits.min(limit)).to(U32)
    if flush:
        bits = ir.select(bits < 1 << format.fraction, 0, bits)
    return ir.select(number.is_nan(), format.nan, bits | is_negative.to(U32) << format.bits - 1)
