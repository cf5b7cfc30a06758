"""The results of checking an expression, such as typed values and untyped numbers.

Most expressions become a typed `tree.Expression` at once. The others get a type only where they
are used. A `CompileTimeValue` is a Python object, an `Untyped` number takes the type of the number
that it is combined with, and `Items` is a tuple whose items may be of any of these kinds.
"""

from __future__ import annotations

import ast
import ctypes
import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from kernelabi.compiler import tree
from kernelabi.lang import cells
from kernelabi.lang.typesystem import host_types, types, widening
from kernelabi.lang.typesystem.annotations import type_of
from kernelabi.lang.typesystem.types import NumberType, Type
from kernelabi.lang.variables import DeviceVariable

T = TypeVar("T", bound=Type)

ANY_NUMBER = frozenset(types.NUMBERS)


@dataclass(frozen=True)
class CompileTimeValue:
    value: Any  # It may be any object that a kernel captures.


@dataclass(frozen=True)
class Untyped:
    """A number such as `i * 0.5`, which is computed at run time in whatever type it is used as."""

    is_float: bool
    build: Callable[[NumberType], tree.Expression]
    variables: frozenset[str] = frozenset()  # The variables of inferred type that it reads.
    is_variable: bool = False  # A plain variable can be read twice at no cost.


@dataclass(frozen=True)
class UntypedComplex:
    """A complex number such as `1j * i`, or a variable that started as `0j`.

    It follows the rules of the float `like`, which is only there for its type.
    """

    build: Callable[[NumberType], tree.Expression]  # It takes the type of the two parts.
    like: Operand
    is_variable: bool = False


@dataclass(frozen=True, eq=False)
class Inferred(NumberType):
    """The type of a number that started as a literal. It equals the plain type that holds it.

    A sum of bytes is an i64 that has met u8, and an item of `range(10)` is an i64 that fits an i32.
    """

    met: NumberType  # The type that it counts as when the type of an operation is chosen.
    fits: frozenset[NumberType]  # The types that it may be stored in with no cast.
    variables: frozenset[str]  # The variables of inferred type that the value is computed from.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NumberType) and plain(self) == plain(other)

    __hash__ = NumberType.__hash__


@dataclass(frozen=True)
class Items:
    items: tuple[Operand, ...]


@dataclass(frozen=True)
class MethodRef:
    function: Any  # It is whatever the class has, which may be no `@function`.
    receiver: tree.Expression | CompileTimeValue  # A class method's is its class.


@dataclass(frozen=True)
class Full:
    """`Vec3[f32].full`, before it is called."""

    vector: object

    __name__ = "full"


@dataclass(frozen=True)
class BoundRule:
    """A built-in method such as `z.conjugate`, before it is called."""

    rule: Callable[..., Operand]

    __name__ = "method"


Operand = tree.Expression | CompileTimeValue | Untyped | UntypedComplex | Items | MethodRef
CONSTANTS = CompileTimeValue | tree.ConstantValue | tree.ModuleArray


@dataclass(frozen=True)
class Arguments:
    positional: Sequence[Operand]
    named: dict[str, Operand] = field(default_factory=dict)
    nodes: dict[int, ast.expr] = field(default_factory=dict)  # Each operand's syntax, by its id.
    is_reflected: bool = False  # As for `__radd__`, the last is evaluated first.


def capture(value: object, name: str = "") -> Operand:
    """Freeze a Python object. numpy's default types, such as float64, count as literals."""
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return Items(tuple(map(capture, value)))
    if isinstance(value, np.int64 | np.float64 | np.complex128 | np.bool_):
        return CompileTimeValue(value.item())
    if isinstance(value, DeviceVariable):
        type = types.SliceType(value._element, value._space == "global", len(value.shape))
        return tree.ModuleArray(type, value, name)
    if isinstance(value, np.generic) and not isinstance(value, np.character):
        return constant(host_types.type_of(value.dtype), value.tobytes())
    if isinstance(value, ctypes.Structure | ctypes.Union | ctypes._SimpleCData):
        return constant(host_types.type_of(value.__class__), bytes(value))
    return CompileTimeValue(value)


def constant(type: Type, data: bytes) -> tree.ConstantValue:
    if isinstance(type, types.PointerType):
        return tree.ConstantValue(type, int.from_bytes(data, "little"))
    if number := types.number_in(type):
        value = cells.read(number, data, 0)
        return tree.ConstantValue(type, float(value) if number.is_float else int(value))
    return tree.ConstantValue(type, data)


def python_value(operand: Operand) -> object:
    """Return the object that an operand is at compile time, or else the operand itself."""
    return operand.value if isinstance(operand, CompileTimeValue) else operand


def literal(operand: Operand) -> int | float | None:
    """Return the value of a Python number."""
    return value if isinstance(value := python_value(operand), int | float) else None


def known(operand: Operand) -> int | float | None:
    """Return the value of a number that is known at compile time, whether or not it has a type."""
    if isinstance(operand, tree.ConstantValue) and not isinstance(operand.value, bytes):
        return operand.value if number_type(operand) else None
    return literal(operand)


def number_type(operand: Operand) -> NumberType | None:
    """Return the type of a number that has one. An enum counts as its integer."""
    return types.number_in(operand.type) if isinstance(operand, tree.Expression) else None


def is_untyped(operand: Operand) -> bool:
    return isinstance(operand, Untyped) or literal(operand) is not None


def is_number(operand: Operand) -> bool:
    return is_untyped(operand) or number_type(operand) is not None


def is_float(operand: Operand) -> bool:
    if isinstance(operand, Untyped):
        return operand.is_float
    type = number_type(operand)
    return type.is_float if type else isinstance(literal(operand), float)


def is_integer(operand: Operand) -> bool:
    return is_number(operand) and not is_float(operand)


def is_complex(operand: Operand) -> bool:
    if isinstance(operand, tree.Expression):
        return isinstance(operand.type, types.ComplexType)
    return isinstance(python_value(operand), complex | UntypedComplex)


def is_pure(operand: Operand) -> bool:
    """Whether evaluating it twice, or never, does the same as once."""
    match operand:
        case Items():
            return all(map(is_pure, operand.items))
        case Untyped() | UntypedComplex():
            return operand.is_variable
        case tree.MemberAccess() | tree.Length():
            return is_pure(operand.base)
        case tree.Element(base=base, indices=(tree.ConstantValue(),)):
            return isinstance(base.type, types.ArrayType | types.VectorType) and is_pure(base)
    return isinstance(operand, CONSTANTS | tree.Local)


def variables_of(*operands: Operand) -> frozenset[str]:
    sources = (each if isinstance(each, Untyped) else inferred_type(each) for each in operands)
    return frozenset().union(*(each.variables for each in sources if each))


def inferred_type(operand: Operand) -> Inferred | None:
    type = number_type(operand)
    return type if isinstance(type, Inferred) else None


def is_inferred(operand: Operand) -> bool:
    """Whether it comes from a variable that started as a literal, or from a range."""
    return bool(operand.variables if isinstance(operand, Untyped) else inferred_type(operand))


def met_type(operand: Operand) -> NumberType | None:
    inferred = inferred_type(operand)
    return inferred.met if inferred else number_type(operand)


def fitting_types(operand: Operand) -> frozenset[NumberType]:
    """Return the types that a number may be stored in with no cast."""
    type = number_type(operand)
    if isinstance(type, Inferred):
        return type.fits | _wider_than(plain(type))
    return _wider_than(type) if type else ANY_NUMBER


@functools.cache
def _wider_than(type: NumberType) -> frozenset[NumberType]:
    return frozenset(each for each in types.NUMBERS if widening.widens(type, each))


def plain(type: T) -> T | NumberType:
    return NumberType(type.family, type.size) if isinstance(type, Inferred) else type


def retyped(value: tree.Expression, type: Type) -> tree.Expression:
    """Give a value an equal type, which differs only in whether it is `Inferred`."""
    return value if value.type is type else replace(value, type=type)


def with_inferred_type(
    value: tree.Expression,
    met: NumberType,
    fits: frozenset[NumberType] = frozenset(),
    variables: frozenset[str] = frozenset(),
) -> tree.Expression:
    assert isinstance(value.type, NumberType)
    return replace(value, type=Inferred(value.type.family, value.type.size, met, fits, variables))


def own_type(operand: Operand) -> Type | None:
    """Return the type of an expression, or of a bool or enum literal. Other operands have none."""
    if isinstance(operand, tree.Expression):
        return operand.type
    value = python_value(operand)
    return type_of(type(value)) if isinstance(value, bool | enum.IntEnum | enum.IntFlag) else None


def describe(operand: Operand) -> str:
    match operand:
        case tree.Expression():
            return "None" if operand.type == types.NONE else f"a value of type `{operand.type}`"
        case Untyped():
            return "a float" if operand.is_float else "an integer"
        case UntypedComplex():
            return "a complex number"
        case Items():
            return f"a tuple of {len(operand.items)}"
        case MethodRef():
            return "a method that is not called"
        case CompileTimeValue(int() | float() | complex() | str() | None as value):
            return f"`{value!r:.40}`"
    name = getattr(operand.value, "__name__", None)
    return f"`{name}`" if isinstance(name, str) else f"a Python `{type(operand.value).__name__}`"
