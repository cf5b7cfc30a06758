"""Gives an operand a type: its default one, another that loses nothing, or any other by a cast."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from kernelabi.compiler import tree
from kernelabi.compiler.check import operands
from kernelabi.compiler.check.operands import (
    CompileTimeValue,
    Items,
    Operand,
    Untyped,
    UntypedComplex,
    describe,
)
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.flow import places
from kernelabi.compiler.parse import Mistake
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import BOOL, F64, I64, U64, NumberType, Type

TAKE_A_PART = "Use the `.real`, `.imag` or `abs` of a complex number."


def with_default_type(scope: FunctionScope, operand: Operand) -> tree.Expression:
    """Convert an operand to the type that it has when its context asks for none."""
    if type := operands.own_type(operand):
        return coerce(scope, operand, type)
    match operand:
        case Untyped():
            return operand.build(default_type(scope, [operand]))
        case CompileTimeValue(int() | float()):
            return coerce(scope, operand, default_type(scope, [operand]))
        case UntypedComplex(like=like):
            return operand.build(operands.number_type(like) or default_type(scope, [like]))
        case CompileTimeValue(complex()):
            return coerce(scope, operand, types.C128)
        case Items():
            items = [with_default_type(scope, item) for item in operand.items]
            whole = types.TupleType(tuple(item.type for item in items))
            return tree.Construct(whole, tuple(enumerate(items)))
        case CompileTimeValue(str()):
            return coerce(scope, operand, types.TEXT)
        case CompileTimeValue(None):
            return tree.NOTHING
    raise not_a_value(operand)


def not_a_value(operand: Operand) -> Mistake:
    fix = "Use numbers, tuples, Structs and slices."
    if isinstance(operands.python_value(operand), np.ndarray | list):
        fix = "Pass it as an argument, or wrap it at module level in `ka.Constant(np.array(...))`."
    if isinstance(operands.python_value(operand), list):
        fix += " A short list may be a tuple instead."
    return Mistake(f"A kernel cannot hold {describe(operand)} as a value.", fix)


def default_type(scope: FunctionScope, numbers: Sequence[Operand]) -> NumberType:
    if any(map(operands.is_float, numbers)):
        return scope.inference.default_type(operands.variables_of(*numbers))
    is_huge = any((operands.literal(number) or 0) >= I64.range.stop for number in numbers)
    return U64 if is_huge else I64


def coerce(scope: FunctionScope, operand: Operand, to: Type, what: str = "this") -> tree.Expression:
    """Convert implicitly, or refuse. `what` names the destination in the error."""
    if isinstance(operand, tree.Expression) and operand.type == to:
        return operand
    if isinstance(to, NumberType) and operands.is_number(operand):
        fits = to in operands.fitting_types(operand)
        fits &= to.is_float or not operands.is_float(operand)
        if to == I64 and isinstance(operand, Untyped) and not operand.is_variable:
            scope.inference.widen(operand.variables)
        if fits and (to != BOOL or operands.literal(operand) in (0, 1)):
            return as_number(scope, operand, to)
        raise _lossy(operand, to, what)
    if isinstance(to, types.ComplexType) and (like := real_like(operand)):
        if to.part in operands.fitting_types(like):
            return as_complex(scope, operand, to.part)
        raise _lossy(operand, to, what)
    if converted := _coerce_other(scope, operand, to, what):
        return converted
    fix = TAKE_A_PART if operands.is_complex(operand) else f"Use a `{to}`."
    if isinstance(to, types.EnumType):
        fix = f"Use one of its members, or convert with `{to}(...)`."
    elif isinstance(operand, tree.Expression) and str(operand.type) == str(to):
        fix = "These are two types of one name. Use the same class for both."
    elif isinstance(operands.python_value(operand), np.ndarray):
        fix = not_a_value(operand).fix
    raise Mistake(f"{what[0].upper()}{what[1:]} takes a `{to}`, not {describe(operand)}.", fix)


def _lossy(operand: Operand, to: Type, what: str) -> Mistake:
    return Mistake(
        f"Storing {describe(operand)} in {what}, which is `{to}`, could lose something.",
        f"Convert it with `{to}(...)`, or make {what} wider.",
    )


def _coerce_other(
    scope: FunctionScope, operand: Operand, to: Type, what: str
) -> tree.Expression | None:
    match operand, to:
        case CompileTimeValue(int(value)), types.EnumType():
            is_member = type(value) is int and value in dict(to.values).values()
            if is_member or operands.own_type(operand) == to:
                return tree.ConstantValue(to, int(value))
        case CompileTimeValue(None), types.PointerType():
            return tree.ConstantValue(to, 0)
        case CompileTimeValue(None), types.NONE:
            return tree.NOTHING
        case CompileTimeValue(str(text)), types.SliceType(element=types.U8, mutable=False, ndim=1):
            return tree.ConstantValue(to, text.encode(errors="replace"))
        case Items(items), types.TupleType() if len(items) == len(to.items):
            return _from_items(scope, items, to, to.items, what)
        case Items(items), types.ArrayType() | types.VectorType() if len(items) == to.length:
            return _from_items(scope, items, to, [to.element] * to.length, what)
        case tree.Expression(type=types.TupleType()), types.TupleType() | types.VectorType():
            return once(scope, [operand], lambda whole: coerce(scope, unpack(whole), to, what))
        case tree.Expression(type=source), _ if _can_view(source, to):
            return tree.Convert(to, operand)
    return None


def _from_items(
    scope: FunctionScope, items: Sequence[Operand], to: Type, slots: Sequence[Type], what: str
) -> tree.Expression:
    parts = (coerce(scope, item, slots[n], f"item {n} of {what}") for n, item in enumerate(items))
    return tree.Construct(to, tuple(enumerate(parts)))


def _can_view(source: Type, to: Type) -> bool:
    """Whether a slice, reference or pointer converts to another, which may be read-only."""
    match source, to:
        case types.SliceType(), types.SliceType():
            same = source.element == to.element and source.ndim == to.ndim
        case types.RefType(), types.RefType():
            same = source.element == to.element
        case types.PointerType(), types.PointerType():
            same = to.element in (source.element, None)
        case _:
            return False
    return same and source.mutable >= to.mutable


def as_number(scope: FunctionScope, operand: Operand, to: NumberType) -> tree.Expression:
    """Convert a number, even if that narrows it. Only a literal must fit."""
    to = operands.plain(to)
    if isinstance(operand, Untyped):
        if operand.is_float != to.is_float or to == BOOL:
            return as_number(scope, with_default_type(scope, operand), to)
        scope.inference.meet(operand.variables, to)
        return operand.build(to)
    if isinstance(operand, CompileTimeValue):
        return tree.ConstantValue(to, _fitted(operand.value, to))
    assert isinstance(operand, tree.Expression)
    if operand.type == to:
        return operands.retyped(operand, to)
    if isinstance(value := operands.known(operand), int) and not to.is_float:
        return tree.ConstantValue(to, to.wrap(value))
    return tree.Convert(to, operand)


def real_like(operand: Operand) -> Operand | None:
    """Return a real number that has a complex one's rules of type, or a real number itself."""
    match operand:
        case UntypedComplex():
            return operand.like
        case CompileTimeValue(complex()):
            return CompileTimeValue(1.0)
        case tree.Expression(type=types.ComplexType(part=part)):
            return tree.Expression(part)
    return operand if operands.is_number(operand) else None


def complex_like(
    scope: FunctionScope, like: Operand, build: Callable[[NumberType], tree.Expression]
) -> Operand:
    """Build a complex number from the type of its parts: now if that is settled, or else on use."""
    if not (own := operands.number_type(like)):
        return UntypedComplex(lambda part: build(complex_part(part)), like)
    value = build(complex_part(own))
    if not operands.is_inferred(like):
        return value
    return UntypedComplex(functools.partial(as_complex, scope, value), like)


def complex_part(type: NumberType) -> NumberType:
    """There are no complex numbers of 16-bit floats."""
    return type if type == F64 else types.F32


def joined(scope: FunctionScope, real: Operand, imag: Operand, part: NumberType) -> tree.Expression:
    parts = (as_number(scope, each, part) for each in (real, imag))
    return tree.Construct(types.complex_of(part), tuple(enumerate(parts)))


def as_complex(scope: FunctionScope, operand: Operand, part: NumberType) -> tree.Expression:
    """Convert a real or a complex number, even if that narrows it."""
    from_parts = functools.partial(joined, scope, part=part)
    match operand:
        case UntypedComplex():
            if isinstance(operand.like, Untyped):
                scope.inference.meet(operand.like.variables, part)
            return operand.build(part)
        case CompileTimeValue(complex(real=real, imag=imag)):
            return from_parts(CompileTimeValue(real), CompileTimeValue(imag))
        case tree.Expression(type=types.ComplexType()):
            if operand.type == types.complex_of(part):
                return operand
            return once(scope, [operand], lambda whole: from_parts(*unpack(whole).items))
    return from_parts(operand, CompileTimeValue(0.0))


def cast(scope: FunctionScope, operand: Operand, to: Type) -> tree.Expression:
    if isinstance(to, types.ComplexType) and real_like(operand):
        return as_complex(scope, operand, to.part)
    if isinstance(to, types.EnumType) and operands.is_integer(operand):
        return tree.Convert(to, cast(scope, operand, to.base))
    if isinstance(to, NumberType) and operands.is_number(operand):
        value = operands.literal(operand)
        if to == BOOL:
            return with_default_type(scope, truth(scope, operand))
        if value is not None and to.is_float:
            return tree.ConstantValue(to, rounded(value, to))
        if value is not None and (isinstance(value, int) or math.isfinite(value)):
            return tree.ConstantValue(to, to.wrap(int(value)))
        if isinstance(operand, Untyped) and not operand.is_float:
            with contextlib.suppress(Mistake):  # This fails if its literals need a u64.
                operand = operand.build(I64)
        return as_number(scope, operand, to)
    if isinstance(operand, tree.Expression):
        if isinstance(operand.type, types.VectorType) and isinstance(to, types.VectorType):
            element = to.element

            def by_element(vector: Operand) -> Operand:
                items = tuple(cast(scope, item, element) for item in unpack(vector).items)
                return coerce(scope, Items(items), to, "the result")

            return once(scope, [operand], by_element)
        if isinstance(operand.type, types.PointerType) and isinstance(to, types.PointerType):
            return tree.Convert(to, operand)
        if operand.type == to:
            return operand
    fix = TAKE_A_PART if operands.is_complex(operand) else "Pass a number."
    raise Mistake(f"There is no conversion from {describe(operand)} to `{to}`.", fix)


def truth(scope: FunctionScope, operand: Operand) -> CompileTimeValue | tree.Expression:
    if (value := operands.known(operand)) is not None:
        return CompileTimeValue(bool(value))
    if isinstance(other := operands.python_value(operand), str | None) or callable(other):
        return CompileTimeValue(bool(other))
    if operands.is_number(operand) or isinstance(operands.own_type(operand), types.PointerType):
        number = with_default_type(scope, operand)
        return number if number.type == BOOL else tree.Convert(BOOL, number)
    problem = f"{describe(operand).capitalize()} is neither true nor false."
    raise Mistake(problem, "Compare a number.")


def integer(scope: FunctionScope, operand: Operand, what: str) -> tree.Expression:
    """Convert an index, a count or a lane to an i64. A u64 that is too large turns negative."""
    if not operands.is_integer(operand):
        for_float = "Divide with `//`, or convert with `int(...)`."
        fix = for_float if operands.is_float(operand) else "Use an integer."
        raise Mistake(f"{what} is an integer, not {describe(operand)}.", fix)
    return as_number(scope, operand, I64)


def constant_integer(operand: Operand, what: str) -> int:
    value = operands.known(operand)
    if not isinstance(value, int):
        raise Mistake(
            f"{what} is an integer that is known at compile time, not {describe(operand)}.",
            "Use a literal, a module-level number or a `ka.ConstExpr[int]` parameter.",
        )
    return int(value)


def _fitted(value: int | float, to: NumberType) -> int | float:
    if to.is_float:
        nearest = rounded(value, to)
        if math.isfinite(nearest) or (isinstance(value, float) and not math.isfinite(value)):
            return nearest
    elif isinstance(value, int) and int(value) in to.range:
        return int(value)
    shown = value if isinstance(value, float) or abs(value) < 10**40 else "This number"
    fix = "Use a wider type." if to.is_float else f"Use a wider type, or wrap it with `{to}(...)`."
    raise Mistake(f"{shown} does not fit in `{to}`.", fix)


def rounded(value: int | float, to: NumberType) -> float:
    if isinstance(value, int) and value.bit_length() > 1023:
        return math.inf if value > 0 else -math.inf
    with np.errstate(all="ignore"):
        return float(to.host(F64.host(value)))


class Held:
    """Values that are evaluated once, in order, ahead of the expression that reads them."""

    def __init__(self, scope: FunctionScope) -> None:
        self._scope = scope
        self._bindings: list[tuple[tree.LocalVariable, tree.Expression]] = []

    def add(self, value: tree.Expression) -> tree.Expression:
        if is_stable(self._scope, value):
            return value
        self._bindings.append((tree.LocalVariable("", value.type), value))
        return tree.local(self._bindings[-1][0])

    def around(self, body: tree.Expression) -> tree.Expression:
        return tree.Let(body.type, tuple(self._bindings), body) if self._bindings else body


def once(
    scope: FunctionScope, values: Sequence[Operand], use: Callable[..., Operand]
) -> tree.Expression:
    """Evaluate each value once, in order, and let `use` read them as often as it likes."""
    held = Held(scope)

    def bound(value: Operand) -> Operand:
        if scope.has_lent and isinstance(value, Items):
            return Items(tuple(map(bound, value.items)))
        is_ordered = scope.has_lent and isinstance(value, Untyped)
        if (is_ordered or isinstance(value, UntypedComplex)) and not operands.is_pure(value):
            return untyped_copy(scope, value, held.add(with_default_type(scope, value)))
        return held.add(value) if isinstance(value, tree.Expression) else value

    return held.around(with_default_type(scope, use(*map(bound, values))))


def is_stable(scope: FunctionScope, value: Operand) -> bool:
    """Whether it is pure, and no call in this statement can change it before it is read."""
    if isinstance(value, tree.Expression) and isinstance(owner := tree.owner(value), tree.Local):
        variable = owner.variable  # A loop's struct may be another name for any struct.
        may_change = variable.is_lent or (scope.loop_structs and places.is_struct(variable.type))
        return operands.is_pure(value) and not (scope.has_lent and may_change)
    return operands.is_pure(value)


def untyped_copy(scope: FunctionScope, value: Operand, copy: Operand) -> Operand:
    """Let a variable that holds a value stand for it, and stay untyped if that was."""
    if isinstance(value, UntypedComplex):
        return UntypedComplex(functools.partial(as_complex, scope, copy), value.like, True)
    if isinstance(value, Untyped):
        read = functools.partial(as_number, scope, copy)
        return Untyped(value.is_float, read, value.variables, is_variable=True)
    return copy


def unpack(whole: Operand) -> Items:
    """Return the items of a tuple or a vector, which must be safe to read more than once."""
    if isinstance(whole, Items):
        return whole
    assert isinstance(whole, tree.Expression) and isinstance(whole.type, types.Composite)
    members = enumerate(whole.type.members)
    return Items(tuple(tree.MemberAccess(member.type, whole, n) for n, member in members))


def unpack_copy(whole: tree.Expression) -> Sequence[Operand]:
    """Return the items of a copy, which evaluating the first of them makes."""
    copy = tree.local(tree.LocalVariable("", whole.type))
    first, *others = unpack(copy).items
    assert isinstance(first, tree.Expression)
    return tree.Let(first.type, ((copy.variable, whole),), first), *others


def spread(whole: Operand) -> Sequence[Operand] | None:
    """Return the items of any tuple or vector. Each must be evaluated once, and in order."""
    if not isinstance(whole, tree.Expression):
        return whole.items if isinstance(whole, Items) else None
    if not isinstance(whole.type, types.TupleType | types.VectorType) or whole.type == types.NONE:
        return None
    return unpack(whole).items if operands.is_pure(whole) else unpack_copy(whole)
