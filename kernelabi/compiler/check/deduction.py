"""Works out from a call's arguments which overload it means, and what its TypeVars are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from kernelabi.compiler import tree
from kernelabi.compiler.check import conversions, numbers, operands, writing
from kernelabi.compiler.check.operands import (
    Arguments,
    Items,
    Operand,
    Untyped,
    UntypedComplex,
    describe,
)
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake
from kernelabi.lang import host_calls
from kernelabi.lang.typesystem import generics, overloads, types
from kernelabi.lang.typesystem.annotations import substitute
from kernelabi.lang.typesystem.generics import Bindings
from kernelabi.lang.typesystem.types import F32, F64, Type

Call = Callable[[FunctionScope, Operand, Arguments], Operand]


def for_overloads(value: Operand) -> overloads.Given:
    match value:
        case Items():
            return tuple(map(for_overloads, value.items))
        case Untyped():
            return 0.0 if value.is_float else 0
        case UntypedComplex():
            return 0j
    if operands.is_inferred(value):
        return operands.met_type(value)
    known = operands.python_value(value)
    if known is None:
        return types.NONE
    if isinstance(known, str):
        return types.TEXT
    return operands.own_type(value) or (known if isinstance(known, int | float | complex) else None)


def try_call(
    scope: FunctionScope, call: Call, wanted: types.CallableType, function: Operand, what: str
) -> Bindings:
    """Refuse a function that cannot be called as `wanted`. Return what its result decides."""
    for generic in generics.within(types.TupleType(wanted.parameters)):
        fix = "Use it in the type of another parameter."
        raise Mistake(f"Nothing decides `{generic}` for {what}, which is a `{wanted}`.", fix)
    try:
        result = call(scope, function, Arguments(list(map(writing.scratch, wanted.parameters))))
        found = dict(generics.pair(wanted.result, operands.own_type(result)))
        if wanted.result != types.NONE:
            conversions.coerce(scope, result, substitute(wanted.result, found), "the result")
    except Mistake as mistake:
        problem = f"{what} is a `{wanted}`, which {describe(function)} is not. {mistake.problem}"
        raise Mistake(problem, "Pass a `@ka.function` with those types.") from None
    return found


def decide(
    scope: FunctionScope,
    declared: dict[str, Type],
    given: dict[str, Operand],
    result: Type,
    instance: Callable[[Bindings], tree.Expression],
) -> Operand:
    """Decide the TypeVars and make the call.

    If only untyped numbers decide the result's TypeVar, the call is made once its use gives a type.
    """
    elements, values = _candidates(declared, given)
    decided: dict[TypeVar, Type] = {}
    waiting = waiting_complex = None
    for variable in elements | values:
        scalars = values.get(variable, [])
        like = None if variable in elements else _complex_like(scope, scalars)
        if like and result == types.GenericType(variable):
            waiting_complex = variable, like
        evidence = [] if variable in elements else _evidence(scope, scalars)
        type = generics.decide(variable.__bound__, elements.get(variable, []), evidence)
        decided[variable] = type
        if type == F64 and variable not in elements and F64 not in evidence:
            if result == types.GenericType(variable):
                waiting = variable
            else:
                decided[variable] = scope.inference.default_type(operands.variables_of(*scalars))
    bindings = {variable: operands.plain(type) for variable, type in decided.items()}
    if waiting_complex:
        variable, like = waiting_complex
        return conversions.complex_like(
            scope, like, lambda part: instance(bindings | {variable: types.complex_of(part)})
        )
    if waiting is None:
        call, inferred = instance(bindings), substitute(result, decided)
        return call if generics.within(inferred) else operands.retyped(call, inferred)
    if not generics.admits(waiting, F32):
        generics.require_within_bound(waiting, F64)
    variables = operands.variables_of(*values[waiting])
    return Untyped(True, lambda type: instance(bindings | {waiting: type}), variables)


def _complex_like(scope: FunctionScope, values: Sequence[Operand]) -> Operand | None:
    """If the values are numbers, and one is complex, return a float of their parts' type."""
    is_complex = any(map(operands.is_complex, values)) and all(map(conversions.real_like, values))
    return numbers.complex_parts(scope, "this call", values) if is_complex else None


def _evidence(scope: FunctionScope, values: Sequence[Operand]) -> list[Type | float]:
    """Describe values for `generics.decide`. Inferred numbers combine as they do in arithmetic."""
    if like := _complex_like(scope, values):
        return [types.complex_of(operands.number_type(like) or F64)]
    if any(map(operands.is_inferred, values)) and all(map(operands.is_number, values)):
        values = [numbers.in_common_type(scope, values, lambda first, *_: first)]
    elif any(operands.is_inferred(value) or isinstance(value, Items) for value in values):
        values = [numbers.in_one_type(scope, values, lambda first, *_: first)]
    elif all(map(operands.is_number, values)):
        numbers.common_type(values)  # A kernel may not mix f32 with f64, even in a call.

    def stand_in(value: Operand) -> Type | float:
        if isinstance(value, Untyped):
            return 0.0 if value.is_float else 0
        number = None if operands.own_type(value) else operands.literal(value)
        return conversions.with_default_type(scope, value).type if number is None else number

    return list(map(stand_in, values))


def _candidates(
    declared: dict[str, Type], given: dict[str, Operand]
) -> tuple[dict[TypeVar, list[Type]], dict[TypeVar, list[Operand]]]:
    """Collect the element types of arrays, and the values, that stand in each TypeVar's place."""
    elements: dict[TypeVar, list[Type]] = {}
    values: dict[TypeVar, list[Operand]] = {}
    pending = [(type, given[name]) for name, type in declared.items()]
    pending.sort(key=lambda pair: isinstance(pair[0], types.CallableType))  # Arrays decide first.
    for type, value in pending:
        own = operands.own_type(value)
        is_tuple = isinstance(value, Items) or isinstance(own, types.TupleType)
        if isinstance(type, types.GenericType):
            values.setdefault(type.variable, []).append(value)
        elif isinstance(type, types.ConstExprType):
            pending.append((type.element, value))
        elif isinstance(type, types.TupleType) and is_tuple:
            pending += zip(type.items, conversions.unpack(value).items, strict=False)
        else:
            if isinstance(type, types.CallableType):
                own = host_calls.callable_type(operands.python_value(value))
            for variable, element in generics.pair(type, own):
                elements.setdefault(variable, []).append(element)
    return elements, values
