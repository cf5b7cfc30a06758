"""Checks arithmetic: chooses the type of each operation, and folds constants at compile time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from kernelabi.compiler import tree
from kernelabi.compiler.check import conversions, operands
from kernelabi.compiler.check.conversions import as_number, once, unpack, with_default_type
from kernelabi.compiler.check.operands import (
    CompileTimeValue,
    Items,
    Operand,
    Untyped,
    describe,
)
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake
from kernelabi.lang.typesystem import types, widening
from kernelabi.lang.typesystem.types import BOOL, F32, F64, I32, I64, U32, U64, NumberType

MAX_LITERAL_BITS = 4096

PYTHON: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "**": operator.pow,
    "<<": operator.lshift, ">>": operator.rshift,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge,
    "negate": operator.neg, "~": operator.invert, "abs": abs, "min": min, "max": max,
}  # fmt: skip
_BITWISE = ("&", "|", "^", "~", "<<", ">>")
_WITH_ITEMS = types.VectorType | types.TupleType | types.ComplexType
_FOR_BOOLS = ("&", "|", "^", "~", "min", "max", "abs")
_FOR_VECTORS = ("+", "-", "*", "/", "//", "%", "**", "negate", "abs", "min", "max")


def common_type(numbers: Sequence[Operand]) -> NumberType | None:
    """Return the type of an operation on these numbers, or None if its result stays untyped."""
    typed = list(dict.fromkeys(filter(None, map(operands.met_type, numbers))))
    if any(type.is_float for type in typed):
        declared = (operands.number_type(n) for n in numbers if not operands.inferred_type(n))
        floats = list(dict.fromkeys(type for type in declared if type and type.is_float))
        if len(floats) > 1:
            raise _mixed(floats)
    elif not typed or any(map(operands.is_float, numbers)):
        return None
    if typed == [BOOL] and any(operands.own_type(number) != BOOL for number in numbers):
        return None
    if type := widening.holding(typed):
        return type
    if all(U64 in operands.fitting_types(number) for number in numbers):
        return U64
    raise _mixed(typed)


def _working_type(numbers: Sequence[Operand], common: NumberType) -> NumberType:
    """Return the type to compute in, which is wider than `common` if an operand needs that."""
    if common.is_float:
        is_rounded = common.size < F32.size and not all(_is_kept(n, common) for n in numbers)
        return F32 if is_rounded else common
    inferred = [number for number in numbers if operands.is_inferred(number)]
    is_wide = any(operands.number_type(number) in (I64, None) for number in inferred)
    return I64 if inferred and common != U64 and (is_wide or common.size < 4) else common


def _is_kept(number: Operand, half: NumberType) -> bool:
    """Whether a number may be converted to a 16-bit float. As in numpy, a float literal may."""
    value = operands.known(number)
    if isinstance(value, int):
        return conversions.rounded(value, half) == value
    return isinstance(number, CompileTimeValue) or operands.number_type(number) == half


def _result(
    scope: FunctionScope, value: tree.Expression, numbers: Sequence[Operand], common: NumberType
) -> tree.Expression:
    """Give a result its type. One that is computed from inferred numbers stays as wide as it is."""
    if not any(map(operands.is_inferred, numbers)):
        return as_number(scope, value, common) if isinstance(value.type, NumberType) else value
    fits = frozenset.intersection(*map(operands.fitting_types, numbers))
    return operands.with_inferred_type(value, common, fits, operands.variables_of(*numbers))


def _wrapped(scope: FunctionScope, number: Operand, type: NumberType) -> Operand:
    """Narrow a number that has met `type`, but is held in 64 bits to keep an earlier value."""
    inferred = operands.inferred_type(number)
    if not inferred or inferred.met != type:
        return number
    narrow = as_number(scope, number, type)
    return operands.with_inferred_type(narrow, type, inferred.fits, inferred.variables)


def _mixed(some: Sequence[types.Type]) -> Mistake:
    casts = " or ".join(f"`{type}(...)`" for type in some)
    names = " and ".join(f"`{type}`" for type in some)
    return Mistake(f"This mixes {names}.", f"Convert one side with {casts}.")


def in_common_type(
    scope: FunctionScope,
    numbers: Sequence[Operand],
    make: Callable[..., tree.Expression],
    *,
    floating: bool = False,
    exact_in_any_type: bool = False,
) -> Operand:
    """Call `make` with the numbers in one type. If they are untyped, wait for the result's use."""

    def build(type: NumberType) -> tree.Expression:
        return make(*(as_number(scope, number, type) for number in numbers))

    def build_float(type: NumberType) -> tree.Expression:
        is_small = type.size < F32.size and not exact_in_any_type  # An integer could overflow it.
        return as_number(scope, build(F32), type) if is_small else build(type)

    is_float = floating or any(map(operands.is_float, numbers))
    type = None if floating and not any(map(operands.is_float, numbers)) else common_type(numbers)
    variables = operands.variables_of(*numbers)
    if type == I32 and scope.inference.is_beyond_i32(variables):
        type = I64
    if type in (I32, U32) and not exact_in_any_type:  # The result wraps, as a hash must.
        numbers = [_wrapped(scope, number, type) for number in numbers]
        wrapped = as_number(scope, build(_working_type(numbers, type)), type)
        return _result(scope, wrapped, numbers, type)
    if type:
        return _result(scope, build(_working_type(numbers, type)), numbers, type)
    if is_float:
        return Untyped(True, build_float, variables)
    if exact_in_any_type:
        return Untyped(False, build, variables)
    return Untyped(False, lambda type: as_number(scope, build(I64), type), variables)


def complex_parts(scope: FunctionScope, name: str, values: Sequence[Operand]) -> Operand:
    """Return a float whose type is that of the parts of a complex operation's result."""
    reals = []
    for value in values:
        if not (real := conversions.real_like(value)):
            raise Mistake(f"`{name}` does not apply to {describe(value)}.", "Apply it to numbers.")
        reals.append(real)
    typed = (v for v in values if isinstance(v, tree.Expression) and not operands.is_inferred(v))
    floats = {v.type: operands.number_type(conversions.real_like(v) or v) for v in typed}
    floats = {type: part for type, part in floats.items() if part and part.is_float}
    if len(set(floats.values())) > 1:
        raise _mixed([*floats])
    return in_common_type(scope, reals, lambda first, *_: first, floating=True)


def operate(scope: FunctionScope, name: str, *values: Operand) -> Operand:
    """Check arithmetic on numbers and vectors."""
    line = scope.line
    if has_vector(values):
        return _on_vectors(scope, name, values)
    _require_numbers(name, values)
    if _are_literals(values) or _is_known_float(name, values):
        return CompileTimeValue(_fold(name, *map(operands.known, values)))
    if name in _BITWISE and any(map(operands.is_float, values)):
        raise Mistake(f"`{name}` takes integers, not floats.", "Convert with `int(...)` first.")
    if name in ("<<", ">>"):
        values = _shift_operands(scope, *values)
    if name == "**" and _is_float_to_integer(*values):
        exponent = with_default_type(scope, values[1])  # As a float, it could lose its parity.
        return in_common_type(
            scope, values[:1], lambda base: tree.Operation(base.type, name, (base, exponent), line)
        )

    def make(*typed: tree.Expression) -> tree.Expression:
        type = typed[0].type
        assert isinstance(type, NumberType)
        if type == BOOL and name not in _FOR_BOOLS:
            raise Mistake(f"Bools have no `{name}`.", "Convert one with `int(...)`.")
        if name == "**" and type.is_integer and (operands.known(typed[1]) or 0) < 0:
            raise Mistake("An integer has no negative powers.", "Make the base a float.")
        return _folded(name, type, typed) or tree.Operation(type, name, typed, line)

    return in_common_type(scope, values, make, floating=name == "/")


def _are_literals(values: Sequence[Operand]) -> bool:
    return all(isinstance(value, CompileTimeValue) for value in values)


def _is_known_float(name: str, values: Sequence[Operand]) -> bool:
    """Whether it is like `size * 1.5` for an integer constant, which then acts as a literal."""
    known = [operands.known(value) for value in values]
    floats = [value for value in values if operands.is_float(value)]
    if None in known or known[-1] == 0 or not _are_literals(floats):
        return False
    return name == "/" or bool(floats)


def _is_float_to_integer(base: Operand, exponent: Operand) -> bool:
    is_large = abs(operands.known(exponent) or 0) > 1 << 24
    is_integer = not operands.is_float(exponent) and (is_large or operands.known(exponent) is None)
    return operands.is_float(base) and is_integer


def _shift_operands(scope: FunctionScope, value: Operand, count: Operand) -> tuple[Operand, ...]:
    """A u64 may be shifted by a signed count, and an untyped count does not widen an i32."""
    type = operands.number_type(value)
    if type == U64 and operands.number_type(count):
        return value, as_number(scope, count, U64)
    if type == I32 and isinstance(count, Untyped):
        return value, as_number(scope, count, I32)
    return value, count


def compare(scope: FunctionScope, name: str, left: Operand, right: Operand) -> Operand:
    if name in ("==", "!=") and (equal := _equality(scope, left, right)):
        return equal if name == "==" else negation(scope, equal)
    _require_numbers(name, (left, right))
    sides = (left, right)
    if not any(map(operands.is_float, sides)) or _are_literals(sides):
        if None not in (values := [operands.known(side) for side in sides]):
            return CompileTimeValue(PYTHON[name](*values))
        # Integers of any two types compare by value.
        return tree.Operation(BOOL, name, tuple(with_default_type(scope, side) for side in sides))
    common = common_type(sides)
    type = _working_type(sides, common) if common else conversions.default_type(scope, sides)

    def typed(side: Operand) -> tree.Expression:
        is_exact = operands.is_float(side) or isinstance(side, CompileTimeValue) or type == F64
        return as_number(scope, side, type) if is_exact else with_default_type(scope, side)

    return tree.Operation(BOOL, name, tuple(map(typed, sides)))


def _equality(scope: FunctionScope, left: Operand, right: Operand) -> Operand | None:
    """Check `==` for tuples, vectors and Python objects. Return None for anything else."""
    if operands.is_number(left) and operands.is_number(right):
        return None
    if isinstance(left, CompileTimeValue) and isinstance(right, CompileTimeValue):
        a, b = left.value, right.value
        is_comparable = isinstance(a, str | int | float | complex)
        return CompileTimeValue(a is b or (is_comparable and bool(a == b)))
    if operands.is_complex(left) or operands.is_complex(right):
        like = complex_parts(scope, "==", [left, right])
        part = operands.number_type(like) or conversions.default_type(scope, [like])
        left, right = (
            conversions.as_complex(scope, side, conversions.complex_part(part))
            for side in (left, right)
        )
    for side in left, right:
        has_items = isinstance(operands.own_type(side), _WITH_ITEMS)
        if not has_items and not isinstance(side, Items):
            return None
    if len(unpack(left).items) != len(unpack(right).items):
        return None

    def all_equal(a: Operand, b: Operand) -> tree.Expression:
        result: tree.Expression = tree.ConstantValue(BOOL, 1)
        for pair in zip(unpack(a).items, unpack(b).items, strict=True):
            is_equal = with_default_type(scope, compare(scope, "==", *pair))
            result = tree.Operation(BOOL, "&", (result, is_equal))
        return result

    return once(scope, [left, right], all_equal)


def negation(scope: FunctionScope, operand: Operand) -> Operand:
    test = conversions.truth(scope, operand)
    if isinstance(test, CompileTimeValue):
        return CompileTimeValue(not test.value)
    return tree.Operation(BOOL, "~", (test,))


def choose(scope: FunctionScope, test: tree.Expression, then: Operand, other: Operand) -> Operand:
    """Check a conditional expression."""
    return in_one_type(scope, [then, other], lambda a, b: tree.Conditional(a.type, test, a, b))


def in_one_type(
    scope: FunctionScope, values: Sequence[Operand], make: Callable[..., tree.Expression]
) -> Operand:
    """Convert alternatives of any kind to one type for `make`, which picks one of them."""
    own = [operands.own_type(value) for value in values]
    differ = None in own or len(set(own)) > 1 or any(map(operands.is_inferred, values))
    if differ and all(map(operands.is_number, values)):
        return in_common_type(scope, values, make, exact_in_any_type=True)
    if differ and any(map(operands.is_complex, values)) and all(map(conversions.real_like, values)):
        return conversions.complex_like(
            scope,
            complex_parts(scope, "if", values),
            lambda part: make(*(conversions.as_complex(scope, each, part) for each in values)),
        )
    candidates = [type for type in own if type] or [_tuple_type(scope, values)]
    type = min(candidates, key=types.is_mutable)
    return make(*(conversions.coerce(scope, v, type, "the other alternative") for v in values))


def _tuple_type(scope: FunctionScope, values: Sequence[Operand]) -> types.Type:
    tuples = [value.items for value in values if isinstance(value, Items)]
    if len(tuples) < len(values) or len(set(map(len, tuples))) > 1:
        return with_default_type(scope, values[0]).type
    items = (in_one_type(scope, each, lambda a, *_: a) for each in zip(*tuples, strict=True))
    return types.TupleType(tuple(with_default_type(scope, item).type for item in items))


def has_vector(values: Sequence[Operand]) -> bool:
    return any(isinstance(operands.own_type(value), types.VectorType) for value in values)


def _on_vectors(scope: FunctionScope, name: str, values: Sequence[Operand]) -> tree.Expression:
    vector = next(t for t in map(operands.own_type, values) if isinstance(t, types.VectorType))
    if name == "/" and not operands.is_float(tree.Expression(vector.element)):
        raise Mistake(f"A `{vector}` cannot hold a quotient.", "Use `//`, or a vector of floats.")
    if name not in _FOR_VECTORS:
        raise Mistake(f"Vectors have no `{name}`.", "Apply it to `.x`, `.y` and so on.")
    return by_element(scope, name, values, lambda *row: operate(scope, name, *row))


def by_element(
    scope: FunctionScope, name: str, values: Sequence[Operand], apply: Callable[..., Operand]
) -> tree.Expression:
    """Apply a function of numbers to the elements of vectors. Other numbers are repeated."""
    vector, *others = (t for t in map(operands.own_type, values) if isinstance(t, types.VectorType))
    if other := next((each for each in others if each != vector), None):
        fix = f"Convert one with `ka.cast(..., ka.{vector})`, or build a new one."
        raise Mistake(f"This mixes `{vector}` and `{other}`.", fix)

    def prepared(value: Operand) -> Operand:
        if operands.own_type(value) == vector:
            return value
        _require_numbers(name, [value])
        pair = [tree.Expression(vector.element), value]
        common = common_type(pair)  # This refuses an f64 with an f32.
        element = conversions.coerce(scope, value, vector.element, f"an element of `{vector}`")
        if not common or (working := _working_type(pair, common)) == vector.element:
            return element
        fits = operands.fitting_types(pair[0])
        return operands.with_inferred_type(as_number(scope, value, working), common, fits)

    def combine(*whole: tree.Expression) -> tree.Expression:
        columns = [unpack(w).items if w.type == vector else [w] * vector.length for w in whole]
        results = tuple(map(apply, *columns))
        if operands.is_float(results[0]) and not operands.is_float(tree.Expression(vector.element)):
            fix = f"Convert it with `ka.cast(..., ka.Vec{vector.length}[f32])`."
            raise Mistake(f"`{name}` gives floats, which a `{vector}` cannot hold.", fix)
        return conversions.coerce(scope, Items(results), vector, "the result")

    return once(scope, [prepared(value) for value in values], combine)


def _require_numbers(name: str, values: Sequence[Operand]) -> None:
    for value in values:
        if operands.is_number(value):
            continue
        type = operands.own_type(value)
        fix = "Apply it to numbers."
        if isinstance(type, types.SliceType | types.ArrayType | types.PointerType):
            fix = "Apply it to one element at a time, as in `x[i]`."
        elif isinstance(type, types.RefType):
            fix = "Read the element with `.value`."
        elif operands.is_complex(value):
            fix = conversions.TAKE_A_PART
        raise Mistake(f"`{name}` does not apply to {describe(value)}.", fix)


def _fold(name: str, *values: Any) -> int | float:
    """Apply Python's own arithmetic to literals."""
    if name in ("**", "<<") and all(isinstance(value, int) for value in values):
        bits_each = abs(values[0]).bit_length() - 1 if name == "**" else 1
        if values[1] * bits_each > MAX_LITERAL_BITS:
            raise Mistake("This number is too large for any type.", "Use a smaller one.")
    if name == "~" and isinstance(values[0], bool):
        return not values[0]  # A kernel's `~` negates a bool, as numpy's does.
    try:
        result = PYTHON[name](*values)
    except (ArithmeticError, ValueError, TypeError) as error:
        raise Mistake(f"This cannot be computed: {error}.", "Change its operands.") from None
    if not isinstance(result, int | float):
        raise Mistake("This is not a real number.", "Change its operands.")
    return result


def _folded(name: str, type: NumberType, typed: Sequence[Operand]) -> tree.ConstantValue | None:
    """Arithmetic on typed integer constants is constant too, so that it can size an array."""
    values = [value for value in map(operands.known, typed) if value is not None]
    if len(values) < len(typed) or not type.is_integer or (name in ("//", "%") and values[1] == 0):
        return None
    if name in ("<<", ">>", "**") and not 0 <= values[1] < type.bits:
        return None
    return tree.ConstantValue(type, type.wrap(PYTHON[name](*values)))
