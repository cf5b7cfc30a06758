"""Decides a TypeVar in a call, by translating mypy's types for the language's own rule."""

from __future__ import annotations

from collections.abc import Sequence

from mypy.plugin import CheckerPluginInterface
from mypy.types import Type, TypeVarType

from kernelabi.tools.mypy import queries
from kernelabi.tools.mypy.queries import STUBS, derives, numbers_of

_LITERALS = {"builtins.int": 0, "builtins.float": 0.0}


def decide(
    api: CheckerPluginInterface,
    variable: TypeVarType,
    elements: Sequence[Type],
    values: Sequence[Type],
) -> Type | None:
    """Return the type that array elements and values give, or None if they are too vague."""
    # These load numpy, which a run of mypy that meets no generic kernel can do without.
    from kernelabi.lang.typesystem import generics, scalars, types

    numbers = {str(number): number for number in types.NUMBERS}
    others: dict[types.Type, Type] = {}

    def translated(type: Type) -> types.Type | None:
        found, names = queries.instance(type), numbers_of(api, type)
        if len(names) == 1 and min(names) in numbers:
            return numbers[min(names)]
        if found is None or is_unknown(type) or (len(names) > 1 and derives(type, "numpy.number")):
            return None
        opaque = types.EnumType(str(found), types.I32, ())  # The rule only tells it from a number.
        others[opaque] = type
        return opaque

    def evidence(type: Type) -> types.Type | float | None:
        found = queries.instance(type)
        return _LITERALS.get(found.type.fullname, translated(type)) if found else None

    arrays = [each for each in map(translated, elements) if each]
    given = [each for each in map(evidence, values) if each is not None]
    if not arrays and (elements or not values or len(given) < len(values)):
        return None
    is_float = derives(variable.upper_bound, f"{STUBS}.scalars.Float")
    decided = generics.decide(scalars.Float if is_float else None, arrays, given)
    if decided == types.BOOL:
        return api.named_generic_type("builtins.bool", [])
    return others.get(decided) or queries.scalar(api, str(decided))


def is_unknown(element: Type) -> bool:
    found = queries.instance(element)
    return found is None or found.type.fullname in ("numpy.void", "numpy.generic")
