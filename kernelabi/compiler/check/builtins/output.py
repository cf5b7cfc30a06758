"""The rule for `print` and its f-strings, which become one call of the device's printf."""

from __future__ import annotations

import re
from dataclasses import dataclass

from kernelabi.compiler import tree
from kernelabi.compiler.check import conversions, operands
from kernelabi.compiler.check.operands import CompileTimeValue, Items, Operand, describe
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake
from kernelabi.lang.typesystem import types

Parts = list[str | tuple[str, tree.Expression]]

MAX_FIELDS = 32  # CUDA's printf reads no more arguments than this.
_DIGITS = {2: 4, 4: 7, 8: 16}  # The significant digits to show, by a float's size.
_SPECIFICATION = re.compile(r"([+ ]?0?\d{0,3}(?:\.\d{1,2})?)([dxXeEfgG]?)")
_C_STRING = types.PointerType(types.U8, mutable=False)
_ENDINGS = tree.ConstantValue(_C_STRING, b".0"), tree.ConstantValue(_C_STRING, b"")
_SPACE, _NEWLINE = CompileTimeValue(" "), CompileTimeValue("\n")


@dataclass(frozen=True)
class Formatted:
    """An f-string, which only `print` can use."""

    parts: Parts

    __name__ = "f-string"


def print_call(
    scope: FunctionScope, *values: Operand, sep: Operand = _SPACE, end: Operand = _NEWLINE
) -> Operand:
    def make(*reads: Operand) -> tree.Expression:
        parts: Parts = []
        for position, value in enumerate(reads):
            parts += field(scope, sep) * bool(position) + field(scope, value)
        parts += field(scope, end)
        if sum(not isinstance(part, str) for part in parts) > MAX_FIELDS:
            raise Mistake("This is more than one `print` can show.", "Split it in two.")
        return tree.Print(types.NONE, tuple(parts))

    return conversions.once(scope, values, make)


def field(scope: FunctionScope, value: Operand, specification: str = "") -> Parts:
    match value:
        case CompileTimeValue(Formatted(parts)) if not specification:
            return list(parts)
        case CompileTimeValue(str() | int() | float() | complex() | None as known):
            try:
                return [format(known, specification)]
            except (ValueError, TypeError) as error:
                raise Mistake(f"This cannot be formatted: {error}.", "Change the format.") from None
    if operands.is_complex(value):
        return _complex(scope, conversions.with_default_type(scope, value), specification)
    type = operands.own_type(value)
    if isinstance(type, types.ArrayType) and type.length <= MAX_FIELDS and operands.is_pure(value):
        assert isinstance(value, tree.Expression)
        indices = (tree.ConstantValue(types.I64, n) for n in range(type.length))
        value = Items(tuple(tree.Element(type.element, value, (n,), scope.line) for n in indices))
    if isinstance(value, Items) or (isinstance(type, types.Composite) and operands.is_pure(value)):
        return _composite(scope, value, specification)
    typed = conversions.with_default_type(scope, value)
    if isinstance(type, types.Composite):
        fix = "Assign it to a variable first."
        raise Mistake(f"This `{type}` has no name to print it by.", fix)
    if typed.type in (types.BOOL, types.TEXT) and not specification:
        return [("%s", typed)]
    number, form = operands.number_type(typed), _SPECIFICATION.fullmatch(specification)
    if number is None:
        raise Mistake(f"`print` cannot show {describe(value)}.", "Print its elements one by one.")
    if form is None or (form[2] in ("d", "x", "X") and number.is_float):
        problem = f"A kernel cannot format `{number}` as `{specification}`."
        raise Mistake(problem, "Use one like `8.3f` or `04x`.")
    flags, letter = form.groups()
    if number.is_float and not letter and "." not in flags:
        return _shortest(scope, typed, number, flags)
    if number.is_float or letter not in ("", "d", "x", "X"):
        return [(f"%{flags}{letter or 'g'}", conversions.as_number(scope, typed, types.F64))]
    wide = types.U64 if number == types.U64 else types.I64
    letter = letter if letter in ("x", "X") else "ud"[wide.is_signed]
    return [(f"%{flags}ll{letter}", conversions.as_number(scope, typed, wide))]


def _shortest(
    scope: FunctionScope, value: tree.Expression, type: types.NumberType, flags: str
) -> Parts:
    """Format a float with `%g`, and add the `.0` that Python puts after a whole number."""
    digits, exact = _DIGITS[type.size], types.F64 if type == types.F64 else types.F32
    if flags:
        return [(f"%{flags}.{digits}g", conversions.as_number(scope, value, types.F64))]
    held = tree.local(tree.LocalVariable("", exact))
    binding = held.variable, conversions.as_number(scope, value, exact)
    size = tree.Operation(exact, "abs", (held,))
    whole = tree.Operation(exact, "floor", (size,))
    capped = tree.Operation(exact, "min", (whole, tree.ConstantValue(exact, 10.0**digits - 2)))
    is_whole = tree.Operation(types.BOOL, "==", (size, capped))  # `%g` shows it with no exponent.
    shown = tree.Let(types.F64, (binding,), conversions.as_number(scope, held, types.F64))
    return [(f"%.{digits}g", shown), ("%s", tree.Conditional(_C_STRING, is_whole, *_ENDINGS))]


def _complex(scope: FunctionScope, value: tree.Expression, specification: str) -> Parts:
    """Format a complex number as Python does. The first field computes it for both."""
    assert isinstance(value.type, types.ComplexType)
    real, imag = conversions.unpack_copy(value)
    form = specification or f".{_DIGITS[value.type.part.size]}g"
    parts = [*field(scope, real, form), *field(scope, imag, "+" + form.lstrip("+ ")), "j"]
    return parts if specification else ["(", *parts, ")"]


def _composite(scope: FunctionScope, value: Operand, specification: str) -> Parts:
    type, items = operands.own_type(value), conversions.unpack(value).items
    name, labels = "", [""] * len(items)
    if isinstance(type, types.WithFields):
        name, labels = str(type), [f"{member.name}=" for member in type.members]
    parts: Parts = [f"{name}("]
    for position, (label, item) in enumerate(zip(labels, items, strict=True)):
        parts += [", " * bool(position) + label, *field(scope, item, specification)]
    return [*parts, ")"]
