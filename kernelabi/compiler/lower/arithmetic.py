"""Lowers conversions and arithmetic, giving numpy's results where LLVM would leave them undefined.

A 16-bit float is computed in f32 and rounded after each operation, as numpy does it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from kernelabi.compiler.bounds import symbols
from kernelabi.compiler.ir import FunctionWriter, Value, constant, i32
from kernelabi.compiler.lower import faults
from kernelabi.compiler.lower.builder import Builder
from kernelabi.compiler.lower.datalayout import in_register
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import BOOL, F32, F64, NumberType, Type

Typed = tuple[Value, NumberType]  # LLVM's own types do not say whether an integer is signed.

COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

_FLAGS = {False: "", "contract": "contract ", True: "reassoc nsz arcp contract afn "}
_FLOAT_OPCODES = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_INTEGER_OPCODES = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
# GPUs have instructions for these. LLVM would abort the process on an intrinsic such as `llvm.sin`.
_INTRINSICS = ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "fma", "copysign")
_C_NAMES = {"gamma": "tgamma", "abs": "fabs"}
# The masks that `llvm.is.fpclass` takes.
_CLASSES = {"isnan": 0b11, "isinf": 0b10_0000_0100, "isfinite": 0b01_1111_1000}


def number_of(type: Type) -> NumberType:
    number = types.number_in(type)
    assert number
    return number


def convert(out: Builder, value: Value, source: NumberType, to: NumberType) -> Value:
    llvm_type = in_register(to)
    if source == to:
        return value
    if source.is_float and source.size == 2:
        return convert(out, out.cast("fpext", value, "float"), F32, to)
    if to == BOOL:
        return out.binary("fcmp une" if source.is_float else "icmp ne", value, 0)
    if to.is_float and to.size == 2 and source != F64:  # A double must be rounded only once.
        return out.cast("fptrunc", convert(out, value, source, F32), llvm_type)
    if to.is_float:
        from_float = "fpext" if source.size < to.size else "fptrunc"
        from_integer = "sitofp" if source.is_signed else "uitofp"
        return out.cast(from_float if source.is_float else from_integer, value, llvm_type)
    if source.is_float:  # `fptosi` would be undefined for a value that is out of range.
        wide = out.backend.float_to_integer(out, value, to if to.size >= 4 else types.I32)
        return out.cast("trunc", wide, llvm_type)
    extension = "sext" if source.is_signed else "zext"
    return out.cast("trunc" if to.size < source.size else extension, value, llvm_type)


def compare(out: Builder, name: str, left: Typed, right: Typed) -> Value:
    relation, sides = COMPARISONS[name], (left, right)
    if left[1].is_float != right[1].is_float:
        return _compare_with_integer(out, name, left, right)
    if left[1].is_float:
        wide = F64 if left[1] == F64 else F32
        floats = (convert(out, *side, wide) for side in sides)
        return out.binary(f"fcmp {'u' if name == '!=' else 'o'}{relation}", *floats)
    is_signed = any(type.is_signed for _, type in sides)
    is_mixed = is_signed and any(type == types.U64 for _, type in sides)
    a, b = (convert(out, *side, types.I64) for side in sides)
    sign = "" if name in ("==", "!=") else "s" if is_signed and not is_mixed else "u"
    result = out.binary(f"icmp {sign}{relation}", a, b)
    if not is_mixed:
        return result
    # No type holds both, but a negative number is below every u64.
    below = ("<", "<=") if left[1].is_signed else (">", ">=")
    is_negative = out.binary("icmp slt", a if left[1].is_signed else b, 0)
    return out.select(is_negative, constant("i1", name in ("!=", *below)), result)


def _compare_with_integer(out: Builder, name: str, *sides: Typed) -> Value:
    """Compare exactly. Rounding the integer to f32 keeps the order, unless that makes a tie."""
    a, b = ((convert(out, *side, F32), F32) for side in sides)
    rough = compare(out, name, a, b)
    integer = next(type for _, type in sides if not type.is_float)
    if integer.size < 4:
        return rough
    exact = compare(out, name, *((convert(out, *side, integer), integer) for side in sides))
    is_tie = compare(out, "==", a, b)
    is_beyond = out.binary("fcmp oge", a[0], integer.range.stop)  # The conversion saturates there.
    float_is_greater = ("!=", ">", ">=") if sides[0][1].is_float else ("!=", "<", "<=")
    tied = out.select(is_beyond, constant("i1", name in float_is_greater), exact)
    return out.select(is_tie, tied, rough)


def operate(out: Builder, name: str, type: NumberType, *values: Value) -> Value:
    """Lower an operation whose operands all have one `type`."""
    if not type.is_float:
        if name in _INTEGER_OPCODES:
            return out.binary(_INTEGER_OPCODES[name], *values)
        return _ON_INTEGERS[name](out, type, *values)
    if type.size == 2:
        widened = (convert(out, v, type, F32) if v.type != "i32" else v for v in values)
        if name == "nextafter":
            return _next_small_float(out, type, *values)
        result = operate(out, name, F32, *widened)
        return result if name in _CLASSES else convert(out, result, F32, type)
    flags, name = _FLAGS[out.function.options.fastmath], _C_NAMES.get(name, name)
    if name in _FLOAT_OPCODES:
        return out.binary(f"{_FLOAT_OPCODES[name]} {flags}".strip(), *values)
    if name in _INTRINSICS:
        return out.external(values[0].type, f"llvm.{name}.{type}", *values, flags=flags)
    if name in _CLASSES:
        return out.external("i1", f"llvm.is.fpclass.{type}", *values, i32(_CLASSES[name]))
    if name in _ON_FLOATS:
        return _ON_FLOATS[name](out, type, *values)
    return library(out, name, type, *values)


def library(out: Builder, name: str, type: NumberType, *values: Value) -> Value:
    symbol = out.backend.maths_symbol(name, type, out.function.options.fastmath is True)
    out.module.maths.add(symbol)
    stack = out.backend.stack_pointer  # The library writes a second result to the stack.
    given = (out.cast("addrspacecast", v, stack) if v.type == "ptr" else v for v in values)
    return out.external(values[0].type, symbol, *given)


def _divide_integers(name: str, out: Builder, type: NumberType, a: Value, b: Value) -> Value:
    """Return the floored quotient, or a remainder with the divisor's sign, as Python does."""
    is_quotient, known = name == symbols.QUOTIENT, int(b.text) if b.text.isdigit() else 0
    if not known:
        is_nonzero = out.binary("icmp ne", b, 0)
        faults.require(out, is_nonzero, "division-by-zero", "an integer is divided by zero")
    if not type.is_signed:
        return out.binary("udiv" if is_quotient else "urem", a, b)
    if known.bit_count() == 1 and is_quotient:
        return out.binary("ashr", a, known.bit_length() - 1)
    if known.bit_count() == 1:
        return out.binary("and", a, known - 1)
    symbol = name + a.type  # It is a function, so that `bounds` can recognise it.
    if symbol not in out.module.definitions:
        _define_division(FunctionWriter(out.module.definitions, symbol), a.type, is_quotient)
    return out.call(a.type, symbol, a, b)


def _define_division(out: FunctionWriter, type: str, is_quotient: bool) -> None:
    a, b = Value(type, "%a"), Value(type, "%b")
    is_minus_one = out.binary("icmp eq", b, -1)  # `sdiv` is undefined for the minimum over -1.
    divisor = out.select(is_minus_one, constant(type, 1), b)
    remainder = out.binary("srem", a, divisor)
    signs_differ = out.binary("icmp slt", out.binary("xor", a, b), 0)
    rounds_down = out.binary("and", signs_differ, out.binary("icmp ne", remainder, 0))
    if is_quotient:
        quotient = out.binary("sdiv", a, divisor)
        floored = out.binary("sub", quotient, out.cast("zext", rounds_down, type))
        result = out.select(is_minus_one, out.binary("sub", constant(type, 0), a), floored)
    else:
        result = out.select(rounds_down, out.binary("add", remainder, b), remainder)
    out.end(f"ret {result}")
    out.define(f"internal {type}", [a, b], "inlinehint nounwind")


def _divide_floats(out: Builder, type: NumberType, a: Value, b: Value) -> tuple[Value, Value]:
    def signed_zero(sign: Value) -> Value:
        return operate(out, "copysign", type, constant(a.type, 0), sign)

    remainder, plain = library(out, "fmod", type, a, b), out.binary("fdiv", a, b)
    exact = out.binary("fdiv", out.binary("fsub", a, remainder), b)
    signs = (out.binary("fcmp olt", each, 0) for each in (b, remainder))
    signs_differ = out.binary("xor", *signs)
    is_inexact = out.binary("fcmp une", remainder, 0)
    rounds_down = out.binary("and", is_inexact, signs_differ)
    exact = out.select(rounds_down, out.binary("fsub", exact, 1), exact)
    floor = operate(out, "floor", type, exact)
    is_nearer_above = out.binary("fcmp ogt", out.binary("fsub", exact, floor), 0.5)
    nearest = out.select(is_nearer_above, out.binary("fadd", floor, 1), floor)
    quotient = out.select(out.binary("fcmp une", exact, 0), nearest, signed_zero(plain))
    remainder = out.select(rounds_down, out.binary("fadd", remainder, b), remainder)
    return (
        out.select(out.binary("fcmp oeq", b, 0), plain, quotient),
        out.select(is_inexact, remainder, signed_zero(b)),
    )


def _shift(opcode: str, out: Builder, type: NumberType, value: Value, count: Value) -> Value:
    """A count that is negative or too large shifts every bit out."""
    fits = out.binary("icmp ult", count, type.bits)
    if opcode == "lshr" and type.is_signed:
        last = constant(count.type, type.bits - 1)
        return out.binary("ashr", value, out.select(fits, count, last))
    if type.size == 8:  # LLVM 22 would fuse the test into PTX's shift, which reads only 32 bits.
        count = out.binary("and", count, 63)
    return out.select(fits, out.binary(opcode, value, count), constant(value.type, 0))


def _negate(out: Builder, type: NumberType, value: Value) -> Value:
    if type.is_float:
        return out.value(value.type, f"fneg {value}")
    return out.binary("sub", constant(value.type, 0), value)


def _absolute(out: Builder, type: NumberType, value: Value) -> Value:
    if not type.is_signed:
        return value
    return out.external(value.type, f"llvm.abs.{value.type}", value, constant("i1", 0))


def _extreme(name: str, out: Builder, type: NumberType, a: Value, b: Value) -> Value:
    """Lower `min` or `max`. As in Python, the first operand wins a tie or a comparison with NaN."""
    if type.is_float and out.function.options.fastmath is True:
        return out.external(a.type, f"llvm.{name}num.{type}", a, b)
    return out.select(compare(out, "<" if name == "min" else ">", (b, type), (a, type)), b, a)


def _next_small_float(out: Builder, type: NumberType, start: Value, towards: Value) -> Value:
    """Lower `nextafter` for a 16-bit float, by stepping its bits."""

    def holds(relation: str, a: Value, b: Value) -> Value:
        return compare(out, relation, (a, type), (b, type))

    zero, bits = constant(start.type, 0), out.cast("bitcast", start, "i16")
    is_outward = out.binary("icmp eq", holds("<", start, towards), holds(">", start, zero))
    stepped = out.select(is_outward, out.binary("add", bits, 1), out.binary("sub", bits, 1))
    least = out.select(holds("<", towards, zero), constant("i16", 0x8001), constant("i16", 1))
    moved = out.cast("bitcast", out.select(holds("==", start, zero), least, stepped), start.type)
    differs = out.binary("or", holds("<", start, towards), holds(">", start, towards))
    return out.select(differs, moved, out.select(holds("!=", start, start), start, towards))


Lowering = Callable[..., Value]
_ON_BOTH: dict[str, Lowering] = {
    "negate": _negate,
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
}
_ON_INTEGERS: dict[str, Lowering] = _ON_BOTH | {
    "//": partial(_divide_integers, symbols.QUOTIENT),
    "%": partial(_divide_integers, symbols.REMAINDER),
    "<<": partial(_shift, "shl"),
    ">>": partial(_shift, "lshr"),
    "~": lambda out, type, x: out.binary("xor", x, -1),
    "abs": _absolute,
    "multiply_wide": lambda out, type, a, b: out.backend.intrinsic(out, "multiply_wide", a, b),
    "popcount": lambda out, type, x: out.external(x.type, f"llvm.ctpop.{x.type}", x),
    "clz": lambda out, type, x: out.external(x.type, f"llvm.ctlz.{x.type}", x, constant("i1", 0)),
}
_ON_FLOATS: dict[str, Lowering] = _ON_BOTH | {
    "//": lambda *arguments: _divide_floats(*arguments)[0],
    "%": lambda *arguments: _divide_floats(*arguments)[1],
    "rsqrt": lambda out, type, x: out.backend.intrinsic(out, "rsqrt", x),
}
