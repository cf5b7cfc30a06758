"""Chooses among a function's `@overload`s, and among the members of a union, for one call.

Calls in kernels and calls on the host both use `choose`. It only compares the shapes of types:
TypeVars are decided afterwards, and the arguments are then converted or refused as in any call.
"""

from __future__ import annotations

import enum
import typing
from collections.abc import Iterable, Mapping, Sequence
from types import UnionType
from typing import TypeAlias

from kernelabi.lang.typesystem import generics, scopes, types, widening
from kernelabi.lang.typesystem.annotations import type_of
from kernelabi.lang.typesystem.types import AnnotationError, NumberType, Type

# An argument is described by its type, by the literal that it is, or by its items. None is unknown.
Given: TypeAlias = "Type | complex | tuple[Given, ...] | None"
Overload = Mapping[str, Sequence[Type]]  # The alternatives for each parameter, and for "return".


class Fit(enum.IntEnum):
    NONE = 0
    CONVERTED = 1
    EXACT = 2


def alternatives(annotation: object, scope: scopes.Scope) -> list[Type]:
    """Return the types that a parameter may have. `Ptr[T] | None` is one type."""
    named = scopes.evaluate(annotation, scope)
    if typing.get_origin(named) not in (UnionType, typing.Union):
        return [type_of(named, scope)]
    members = [type_of(each, scope) for each in typing.get_args(named)]
    is_nullable = any(isinstance(member, types.PointerType) for member in members)
    return [member for member in members if member != types.NONE or not is_nullable]


def is_plain(overloads: Sequence[Overload]) -> bool:
    return len(overloads) == 1 and all(len(each) == 1 for each in overloads[0].values())


def choose(
    function: str, overloads: Sequence[Overload], given: Mapping[str, Given], starred: str | None
) -> dict[str, Type]:
    """Return the types of the first overload that fits best. `*starred` becomes a tuple."""

    if is_plain(overloads) and not starred:
        return {name: each[0] for name, each in overloads[0].items()}

    def picked(overload: Overload) -> dict[str, Type]:
        chosen = {name: _best(each, given.get(name)) for name, each in overload.items()}
        if starred and starred in overload and isinstance(items := given[starred], tuple):
            chosen[starred] = types.TupleType(tuple(_best(overload[starred], i) for i in items))
        return chosen

    def fit(chosen: Mapping[str, Type]) -> Fit:
        return _all(_fit(type, given[name]) for name, type in chosen.items() if name in given)

    best = max(map(picked, overloads), key=fit)
    if is_plain(overloads) or fit(best):
        return best
    offered = (
        ", ".join(
            f"{'*' * (name == starred)}{name}: {' | '.join(map(str, each))}"
            for name, each in overload.items()
            if name not in ("self", "return")
        )
        for overload in overloads
    )
    passed = ", ".join(_shown(value) for name, value in given.items() if name != "self")
    raise AnnotationError(
        f"`{function}` does not take {passed}.",
        f"Call it as {' or '.join(f'`{function}({each})`' for each in offered)}.",
    )


def _shown(given: Given) -> str:
    if isinstance(given, tuple):
        return f"({', '.join(map(_shown, given))})"
    return (
        "this"
        if given is None
        else f"a `{given if isinstance(given, Type) else type(given).__name__}`"
    )


def _best(choices: Sequence[Type], given: Given) -> Type:
    return max(choices, key=lambda each: _fit(each, given))


def _all(fits: Iterable[Fit]) -> Fit:
    return min(fits, default=Fit.EXACT)


def _fit(declared: Type | None, given: Given) -> Fit:
    if isinstance(given, types.TupleType):
        given = given.items
    if isinstance(declared, types.Container) and isinstance(given, types.Container):
        is_alike = _form(declared) == _form(given)
        if not isinstance(declared, types.ConstExprType):
            return _fit_element(declared.element, given.element) if is_alike else Fit.NONE
    match declared, given:
        case types.GenericType(variable), _:
            return _fit_within_bound(variable, given)
        case types.ConstExprType(), _:
            return _fit(declared.element, given)
        case types.CallableType() | types.ClassType(), _:
            return Fit.EXACT if given is None or type(given) is type(declared) else Fit.NONE
        case types.TupleType(items=items), tuple() if len(items) == len(given):
            return _all(map(_fit, items, given))
        case types.VectorType() | types.ArrayType(), tuple() if declared.length == len(given):
            return _all([Fit.CONVERTED, *(_fit(declared.element, item) for item in given)])
        case NumberType() | types.ComplexType(), _:
            return _fit_number(declared, given)
        case types.RecordType(), types.RecordType() if declared.template is given.template:
            if generics.within(declared):
                return _all(map(_fit_element, declared.arguments, given.arguments))
        case types.DataclassType(), types.DataclassType():
            return Fit.EXACT if declared.cls is given.cls else Fit.NONE
    return Fit.EXACT if declared == given else Fit.NONE


def _form(container: types.Container) -> tuple[object, ...]:
    match container:
        case types.SliceType():
            return types.SliceType, container.ndim
        case types.VectorType() | types.ArrayType():
            return type(container), container.length
    return (isinstance(container, types.RefType),)


def _fit_element(declared: Type | None, given: Type | None) -> Fit:
    """Elements are never converted."""
    return Fit.EXACT if _fit(declared, given) == Fit.EXACT else Fit.NONE


def _fit_within_bound(variable: typing.TypeVar, given: Given) -> Fit:
    if not variable.__bound__ and not variable.__constraints__:
        return Fit.EXACT
    if isinstance(given, int | float):
        candidates: Sequence[Type] = [n for n in types.NUMBERS if _fit_number(n, given)]
    else:
        candidates = [given] if isinstance(given, Type) else []
    return Fit.EXACT if any(generics.admits(variable, each) for each in candidates) else Fit.NONE


def _fit_number(declared: NumberType | types.ComplexType, given: Given) -> Fit:
    if declared == given:
        return Fit.EXACT
    if isinstance(declared, types.ComplexType):
        if isinstance(given, complex):
            return Fit.EXACT
        real = given.part if isinstance(given, types.ComplexType) else given
        return min(Fit.CONVERTED, _fit_number(declared.part, real))
    if isinstance(given, int | float):
        is_same_kind = isinstance(given, float) == declared.is_float and declared != types.BOOL
        return Fit.EXACT if is_same_kind else Fit.CONVERTED if declared.is_float else Fit.NONE
    number = types.number_in(given) if isinstance(given, Type) else None
    return Fit.CONVERTED if number and widening.widens(number, declared) else Fit.NONE
