"""Decides TypeVars. Launches, calls in kernels, calls on the host and mypy all use `decide`.

Each of them reads its own kind of arguments, and passes on what stands in each TypeVar's place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar, get_args, get_origin

from kernelabi.lang.typesystem import scalars, types, widening
from kernelabi.lang.typesystem.annotations import substitute, type_of
from kernelabi.lang.typesystem.types import AnnotationError, NumberType, Type

Bindings = Mapping[TypeVar, Type]

_BOUNDS: dict[object, tuple[str, Callable[[NumberType], bool]]] = {
    scalars.Float: ("a float type", lambda number: number.is_float),
    scalars.Integer: ("an integer type", lambda number: number.is_integer),
    scalars.Number: ("a number type", lambda number: number != types.BOOL),
}


def decide(bound: object, elements: Sequence[Type], values: Sequence[Type | float]) -> Type:
    """Return the type for a TypeVar with this bound.

    The first array decides, since `elements` cannot be converted. Failing that, it is the smallest
    type that holds all the `values`, each of which is a type or a literal. If there is no such type
    it is the first, and the caller refuses whatever does not convert to it.
    """
    if elements:
        return elements[0]
    typed = [value for value in values if isinstance(value, Type)]
    literals = [value for value in values if not isinstance(value, Type)]
    numbers = [number for number in map(types.number_in, typed) if number]
    if len(numbers) < len(typed) or (len(set(typed)) == 1 and not literals):
        return typed[0]
    has_float = any(isinstance(literal, float) for literal in literals)
    if has_float or (not typed and bound is scalars.Float):
        numbers = [number for number in numbers if number.is_float] or [types.F64]
    elif literals and set(numbers) <= {types.BOOL}:
        numbers = [types.U64 if max(literals) >= types.I64.range.stop else types.I64]
    return widening.holding(numbers) or numbers[0]


def within(type: Type | None) -> list[types.GenericType]:
    """Return the TypeVars that a type mentions."""
    if isinstance(type, types.GenericType):
        return [type]
    if isinstance(type, types.Group):
        return [generic for member in type.members for generic in within(member.type)]
    if isinstance(type, types.RecordType | types.CallableType):
        return [generic for part in _parts(type) for generic in within(part)]
    return within(type.element) if isinstance(type, types.Container) else []


def _parts(type: types.RecordType | types.CallableType) -> tuple[Type, ...]:
    return type.arguments if isinstance(type, types.RecordType) else (*type.parameters, type.result)


def pair(declared: Type | None, actual: Type | None) -> Iterator[tuple[TypeVar, Type]]:
    """Yield each TypeVar in `declared`, with what stands in its place in `actual`.

    A host's array may hold a bare dtype, or plain numbers, where a Struct or a vector is declared.
    """
    if not actual or not within(declared):
        return
    if isinstance(declared, types.GenericType):
        yield from [] if within(actual) else [(declared.variable, actual)]
    for formal, given in _corresponding(declared, actual):
        yield from pair(formal, given)


def _corresponding(
    declared: Type | None, actual: Type
) -> Iterable[tuple[Type | None, Type | None]]:
    if isinstance(declared, types.CallableType) and isinstance(actual, types.CallableType):
        return zip(_parts(declared), _parts(actual), strict=False)
    if isinstance(declared, types.RecordType):
        if not isinstance(actual, types.RecordType | types.VectorType):
            return [(member.type, actual) for member in declared.members]
        if isinstance(actual, types.RecordType) and declared.template is actual.template:
            return zip(declared.arguments, actual.arguments, strict=True)
    if isinstance(declared, types.RecordType | types.Group) and isinstance(actual, types.Composite):
        both = zip(declared.members, actual.members, strict=False)
        return [(formal.type, given.type) for formal, given in both]
    if isinstance(declared, types.Container) and isinstance(actual, types.Container):
        return [(declared.element, actual.element)]
    if isinstance(declared, types.VectorType | types.ArrayType):
        members = actual.members if isinstance(actual, types.RecordType) else ()
        return [(declared.element, members[0].type if members else actual)]
    return []


def inherited(cls: type, owner: type) -> dict[TypeVar, Type]:
    """Return what a class has decided for the TypeVars of its generic base `owner`."""
    bindings: dict[TypeVar, Type] = {}
    while cls is not owner:
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            origin = get_origin(base) or base
            if owner in origin.__mro__:
                given = [substitute(type_of(each), bindings) for each in get_args(base)]
                variables = vars(origin).get("__parameters__", ())
                cls, bindings = origin, dict(zip(variables, given, strict=False))
                break
        else:
            return {}
    return bindings


def admits(variable: TypeVar, type: Type) -> bool:
    if variable.__bound__ in _BOUNDS:
        return isinstance(type, NumberType) and _BOUNDS[variable.__bound__][1](type)
    return not _limits(variable) or type in _limits(variable)


def _limits(variable: TypeVar) -> list[Type]:
    limits = variable.__constraints__ or [variable.__bound__] * bool(variable.__bound__)
    return [type_of(limit) for limit in limits]


def require_within_bound(variable: TypeVar, type: Type) -> None:
    if admits(variable, type):
        return
    if variable.__bound__ in _BOUNDS:
        expected = _BOUNDS[variable.__bound__][0]
    else:
        expected = " or ".join(f"`{each}`" for each in _limits(variable))
    name = variable.__name__
    fix = f"Convert the argument, or loosen the bound of `{name}`."
    raise AnnotationError(f"`{name}` is {expected}, not `{type}`.", fix)
