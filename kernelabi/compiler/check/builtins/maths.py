"""Rules for `ka.math`, and for the functions of `math` and numpy that mean the same."""

from __future__ import annotations

import cmath
import contextlib
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from kernelabi.compiler import tree
from kernelabi.compiler.check import calls, conversions, numbers, operands
from kernelabi.compiler.check.builtins import complexes
from kernelabi.compiler.check.conversions import once, unpack, with_default_type
from kernelabi.compiler.check.operands import (
    CompileTimeValue,
    Items,
    Operand,
    Untyped,
    describe,
)
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake
from kernelabi.lang import math as kernel_math
from kernelabi.lang import rounding
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import BOOL, F64, I32, I64, U64

# These take floats and return one of the same type. The key is the number of arguments.
_PLAIN = {
    1: "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 fabs gamma lgamma "
    "log10 log1p log2 rsqrt sin sinh sqrt tan tanh",
    2: "atan2 copysign fmod nextafter pow remainder",
    3: "fma",
}
_ARITY = {name: count for count, names in _PLAIN.items() for name in names.split()}
# numpy's functions of these names mean something else, at least for integers.
_NUMPY_DIFFERS = ("remainder", "pow", "fmod", "dot", "cross", "isclose")
_NOT_BY_ELEMENT = (*kernel_math.NOT_BY_ELEMENT, "isclose", "dot", "cross", "ldexp")
_MOST_FACTORS = 1000
_MOST_DIGITS = 400  # No float has this many digits before or after its point.


def _plain(name: str, scope: FunctionScope, *x: Operand) -> Operand:
    _require(name, x, _ARITY.get(name, len(x)))
    return numbers.in_common_type(
        scope, x, lambda *t: tree.Operation(t[0].type, name, t), floating=True
    )


def _rounding(name: str, scope: FunctionScope, x: Operand, /) -> Operand:
    _require(name, [x], 1)
    return _plain(name, scope, x) if operands.is_float(x) else x


def _classify(name: str, scope: FunctionScope, x: Operand, /) -> Operand:
    return tree.Operation(BOOL, name, (_float(scope, name, x),))


def _log(name: str, scope: FunctionScope, x: Operand, base: Operand | None = None, /) -> Operand:
    result = _plain(name, scope, x)
    return numbers.operate(scope, "/", result, _plain(name, scope, base)) if base else result


def _hypot(name: str, scope: FunctionScope, x: Operand, y: Operand, /, *more: Operand) -> Operand:
    return functools.reduce(lambda a, b: _plain(name, scope, a, b), (y, *more), x)


def _angle(name: str, scope: FunctionScope, x: Operand, /) -> Operand:
    _require(name, [x], 1)
    factor = math.degrees(1) if name == "degrees" else math.radians(1)
    return numbers.operate(scope, "*", x, CompileTimeValue(factor))


def _ldexp(name: str, scope: FunctionScope, x: Operand, i: Operand, /) -> Operand:
    narrow = _within(scope, i, 1 << 16, "An exponent")
    if numbers.has_vector([x]):

        def scaled(vector: Operand, n: Operand) -> Operand:
            return numbers.by_element(scope, name, [vector], lambda e: _ldexp(name, scope, e, n))

        return once(scope, [x, narrow], scaled)
    _require(name, [x], 1)
    return numbers.in_common_type(
        scope, [x], lambda t: tree.Operation(t.type, name, (t, narrow)), floating=True
    )


def round_to_digits(scope: FunctionScope, x: Operand, ndigits: Operand) -> Operand:
    """Check Python's `round` with two arguments, which keeps the number's type."""
    _require("round", [x], 1)
    digits = _within(scope, ndigits, _MOST_DIGITS, "The number of digits")
    if (value := operands.literal(x)) is not None and isinstance(digits, tree.ConstantValue):
        with contextlib.suppress(OverflowError):
            return CompileTimeValue(round(value, int(digits.value)))

    def make(typed: tree.Expression) -> tree.Expression:
        assert isinstance(typed.type, types.NumberType)
        wide = F64 if typed.type.is_float else U64 if typed.type == U64 else I64
        function = rounding.round_float if wide == F64 else rounding.round_integer
        arguments = operands.Arguments([conversions.as_number(scope, typed, wide), digits])
        rounded = calls.call(scope, CompileTimeValue(function), arguments)
        return conversions.as_number(scope, rounded, typed.type)

    if operands.is_untyped(x) and operands.is_float(x):  # An f32 might change its digits.
        result = make(conversions.as_number(scope, x, F64))
        return Untyped(True, functools.partial(conversions.as_number, scope, result))
    return numbers.in_common_type(scope, [x], make)


def _within(scope: FunctionScope, number: Operand, limit: int, what: str) -> tree.Expression:
    """Convert an integer to an i32, clamped to a limit beyond which the result is the same."""
    if operands.number_type(number) == U64 or isinstance(operands.literal(number), int):
        number = numbers.operate(scope, "min", number, CompileTimeValue(limit))
    number = conversions.integer(scope, number, what)
    for name, bound in (("min", limit), ("max", -limit)):
        number = numbers.operate(scope, name, number, CompileTimeValue(bound))
    return conversions.as_number(scope, number, I32)


def _split(name: str, scope: FunctionScope, x: Operand, /) -> Operand:
    typed = _float(scope, name, x)
    second = I64 if name == "frexp" else typed.type
    return tree.Operation(types.TupleType((typed.type, second)), name, (typed,))


def _algorithm(name: str, scope: FunctionScope, *values: Operand, **named: Operand) -> Operand:
    function = CompileTimeValue(getattr(kernel_math, name))
    return calls.call(scope, function, operands.Arguments(values, named))


def _count_bits(name: str, scope: FunctionScope, x: Operand, /) -> Operand:
    """Count in the type that `x` has met. `popcount` also counts a value that has outgrown it."""
    met = operands.plain(operands.met_type(x) or I64)
    wide = conversions.integer(scope, x, f"The argument of `{name}`")

    def count(value: Operand, type: types.NumberType) -> tree.Expression:
        counted = tree.Operation(type, name, (conversions.as_number(scope, value, type),))
        return conversions.as_number(scope, counted, met)

    def in_either(value: tree.Expression) -> tree.Expression:
        size = tree.Operation(I64, "max", (value, tree.Operation(I64, "~", (value,))))
        fits = tree.Operation(BOOL, "<", (size, tree.ConstantValue(I64, met.range.stop)))
        return tree.Conditional(met, fits, count(value, met), count(value, I64))

    may_have_grown = name == "popcount" and met.size < 4 and operands.number_type(x) == I64
    return once(scope, [wide], in_either) if may_have_grown else count(x, met)


def _dot(name: str, scope: FunctionScope, a: Operand, b: Operand, /) -> Operand:
    def total(products: Operand) -> Operand:
        add = functools.partial(numbers.operate, scope, "+")
        return functools.reduce(add, unpack(products).items)

    _vector(name, a, b)
    return once(scope, [numbers.operate(scope, "*", a, b)], total)


def _cross(name: str, scope: FunctionScope, a: Operand, b: Operand, /) -> Operand:
    vector = _vector(name, a, b)
    if vector.length != 3:
        raise Mistake(f"`cross` takes two Vec3, not `{vector}`.", "Build a `ka.Vec3` first.")

    def product(left: Operand, right: Operand) -> tree.Expression:
        u, v = unpack(left).items, unpack(right).items
        operate = functools.partial(numbers.operate, scope)
        pairs = ((1, 2), (2, 0), (0, 1))
        terms = (operate("-", operate("*", u[i], v[j]), operate("*", u[j], v[i])) for i, j in pairs)
        return conversions.coerce(scope, Items(tuple(terms)), vector)

    return once(scope, [a, b], product)


def _vector(name: str, a: Operand, b: Operand) -> types.VectorType:
    type = operands.own_type(a)
    if not isinstance(type, types.VectorType) or operands.own_type(b) != type:
        problem = f"`{name}` was given {describe(a)} and {describe(b)}."
        raise Mistake(problem, "Pass two vectors of one type.")
    return type


def _float(scope: FunctionScope, name: str, x: Operand) -> tree.Expression:
    _require(name, [x], 1)
    as_float = numbers.in_common_type(scope, [x], lambda typed: typed, floating=True)
    return with_default_type(scope, as_float)


def _require(name: str, values: Sequence[Operand], count: int) -> None:
    if len(values) != count:
        raise Mistake(f"`{name}` has {count} parameters, not {len(values)}.", "Check the call.")
    for value in values:
        if not operands.is_number(value):
            fix = conversions.TAKE_A_PART if operands.is_complex(value) else ""
            problem = f"`{name}` takes numbers, not {describe(value)}."
            raise Mistake(problem, fix or "Pass one element.")


def _widening(name: str, rule: Callable[..., Operand]) -> Callable[..., Operand]:
    """Wrap a rule for real numbers, so that it also takes vectors or a complex number."""

    @functools.wraps(rule)
    def apply(scope: FunctionScope, *values: Operand, **named: Operand) -> Operand:
        if name in kernel_math.ON_COMPLEX and len(values) == 1 and operands.is_complex(values[0]):
            return complexes.function(name, scope, *values)
        if numbers.has_vector(values) and name not in _NOT_BY_ELEMENT:
            return numbers.by_element(scope, name, values, functools.partial(rule, scope, **named))
        return rule(scope, *values, **named)

    return apply


def _folding(
    function: Callable[..., object], rule: Callable[..., Operand]
) -> Callable[..., Operand]:
    """Wrap a rule, so that a call on literals is evaluated by Python and gives a literal."""

    @functools.wraps(rule)
    def fold(scope: FunctionScope, *values: Operand, **named: Operand) -> Operand:
        result = rule(scope, *values, **named)
        literals = [each for each in map(operands.literal, values) if each is not None]
        if named or len(literals) < len(values):
            return result
        if function.__name__ in ("factorial", "perm", "comb") and max(literals) > _MOST_FACTORS:
            return result  # Python would take too long to work out every digit.
        with contextlib.suppress(ArithmeticError, ValueError, TypeError), np.errstate(all="ignore"):
            return operands.capture(function(*literals))
        return result

    return fold


_BY_NAME: dict[str, Callable[..., Operand]] = {
    **dict.fromkeys(_ARITY, _plain),
    **dict.fromkeys(["ceil", "floor", "trunc", "rint"], _rounding),
    **dict.fromkeys(["isfinite", "isinf", "isnan"], _classify),
    **dict.fromkeys(["degrees", "radians"], _angle),
    **dict.fromkeys(["popcount", "clz"], _count_bits),
    **dict.fromkeys(["gcd", "lcm", "isqrt", "factorial", "perm", "comb", "isclose"], _algorithm),
    "log": _log,
    "hypot": _hypot,
    "ldexp": _ldexp,
    **dict.fromkeys(["frexp", "modf"], _split),
    "dot": _dot,
    "cross": _cross,
}
RULES = {
    function: _widening(name, _folding(function, functools.partial(rule, name)))
    for name, rule in _BY_NAME.items()
    for module in (kernel_math, math, np)
    if (function := vars(module).get(name)) and not (module is np and name in _NUMPY_DIFFERS)
}
RULES |= {
    vars(cmath)[name]: functools.partial(complexes.function, name)
    for name in kernel_math.ON_COMPLEX
}
RULES |= dict.fromkeys([cmath.phase, np.angle], complexes.phase)
