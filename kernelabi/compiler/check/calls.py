"""Checks calls of `@function`s and constructors. A function is compiled for each set of types."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from kernelabi.compiler import tree
from kernelabi.compiler.check import conversions, numbers, operands, signatures
from kernelabi.compiler.check.conversions import coerce
from kernelabi.compiler.check.operands import (
    CompileTimeValue,
    Items,
    Operand,
    Untyped,
    describe,
)
from kernelabi.compiler.check.scope import Bindings, FunctionScope
from kernelabi.compiler.parse import Mistake, at
from kernelabi.lang import cells, vectors
from kernelabi.lang.functions import DeviceFunction
from kernelabi.lang.structs import Struct
from kernelabi.lang.typesystem import generics, scopes, types
from kernelabi.lang.typesystem.annotations import substitute
from kernelabi.lang.typesystem.types import F64, NumberType, Type


@dataclass(frozen=True)
class Arguments:
    positional: Sequence[Operand]
    named: dict[str, Operand] = field(default_factory=dict)
    nodes: dict[int, ast.expr] = field(default_factory=dict)  # Each operand's syntax, by its id.

    def bind(self, signature: inspect.Signature, callee: str) -> dict[str, Operand]:
        """Match arguments to parameters, in the order of evaluation, with any defaults last."""
        try:
            given = signature.bind(*self.positional, **self.named).arguments
        except TypeError as error:
            fix = f"Call it as `{callee}({', '.join(signature.parameters)})`."
            raise Mistake(f"This call does not fit `{callee}`: {error}.", fix) from None
        defaults = {
            name: operands.capture(parameter.default, name)
            for name, parameter in signature.parameters.items()
            if name not in given and parameter.default is not parameter.empty
        }
        ordered = {name: value for name, value in given.items() if name not in self.named}
        return ordered | {name: given[name] for name in self.named if name in given} | defaults

    def coerce(self, scope: FunctionScope, value: Operand, to: Type, what: str) -> tree.Expression:
        with at(self.nodes.get(id(value))):
            return coerce(scope, value, to, what)


@dataclass(frozen=True)
class Full:
    """`Vec3[f32].full`, before it is called."""

    vector: object

    __name__ = "full"


def call(scope: FunctionScope, callee: Operand, arguments: Arguments) -> Operand:
    match callee:
        case operands.MethodRef(function, receiver):
            with_self = dataclasses.replace(arguments, positional=[receiver, *arguments.positional])
            return call(scope, CompileTimeValue(function), with_self)
        case CompileTimeValue(DeviceFunction() as function):
            return _call_function(scope, function, arguments)
        case CompileTimeValue(Full(vector)):
            return _full(scope, scope.type_of(vector), arguments)
        case CompileTimeValue(type(__module__="builtins")):
            pass
        case CompileTimeValue(cls) if isinstance(cls, type | TypeVar) or typing.get_origin(cls):
            return _construct(scope, scope.type_of(cls), arguments)
    raise _not_callable(callee)


def _not_callable(callee: Operand) -> Mistake:
    value = operands.python_value(callee)
    if inspect.isfunction(value):
        fix = f"Decorate `{value.__name__}` with `@ka.function`, and annotate it."
        return Mistake(f"`{value.__name__}` is a plain Python function.", fix)
    if hasattr(value, "forall"):
        fix = "Move the shared part to a `@ka.function`."
        return Mistake("A kernel cannot call a kernel.", fix)
    fix = "Call a `@ka.function`, a type, or something from `ka` or `math`."
    return Mistake(f"A kernel cannot call {describe(callee)}.", fix)


def _call_function(scope: FunctionScope, function: DeviceFunction, arguments: Arguments) -> Operand:
    source, line = scope.program.parse(function), scope.line
    name = source.definition.name
    trail = f", called from `{scope.function.name}` at line {line}"
    is_method = signatures.is_method(source) and arguments.positional
    receiver = operands.own_type(arguments.positional[0]) if is_method else None
    with source.reporting(trail):
        declared, result = signatures.declared(source, receiver)
    given = arguments.bind(scopes.signature_of(function.definition.function), name)
    given = {key: scope.for_target(value) for key, value in given.items()}  # It may be a default.

    def instance(bindings: Bindings) -> tree.Expression:
        for variable, type in bindings.items():
            generics.require_within_bound(variable, type)
        returned = substitute(result, bindings)
        for generic in generics.within(returned):
            raise Mistake(f"No argument of `{name}` decides `{generic}`.", "Use it in a parameter.")
        actual = {key: substitute(type, bindings) for key, type in declared.items()}
        values = {}
        for key, value in given.items():
            type = actual[key]
            if isinstance(type, types.ConstExprType):
                actual[key] = _with_value(scope, type, value, f"`{key}`")
            elif isinstance(value, tree.Expression) and _is_same_dataclass(value.type, type):
                actual[key], values[key] = value.type, value  # This type has the constants' values.
            else:
                values[key] = arguments.coerce(scope, value, type, f"`{key}` of `{name}`")
        callee = scope.program.instantiate(function, actual, returned, bindings, trail)
        return _invoke(scope, callee, values, line)

    return _decide(scope, declared, given, result, instance)


def _invoke(
    scope: FunctionScope,
    callee: tree.FunctionInstance,
    values: dict[str, tree.Expression],
    line: int,
) -> tree.Expression:
    """Arguments are evaluated in the order in which they were written."""
    names = [parameter.name for parameter in callee.parameters]

    def make(*evaluated: tree.Expression) -> tree.Expression:
        by_name = dict(zip(values, evaluated, strict=True))
        arguments = tuple(by_name[name] for name in names)
        return tree.FunctionCall(callee.result, callee, arguments, line)

    written = list(values.values())
    return make(*written) if list(values) == names else conversions.once(scope, written, make)


def _decide(
    scope: FunctionScope,
    declared: dict[str, Type],
    given: dict[str, Operand],
    result: Type,
    instance: Callable[[Bindings], tree.Expression],
) -> Operand:
    """Decide the TypeVars and make the call.

    If only untyped floats decide the result's TypeVar, the call is made once its use gives a type.
    """
    elements, values = _candidates(declared, given)
    decided: dict[TypeVar, Type] = {}
    waiting = None
    for variable in elements | values:
        scalars = values.get(variable, [])
        evidence = [] if variable in elements else _evidence(scope, scalars)
        type = generics.decide(variable.__bound__, elements.get(variable, []), evidence)
        decided[variable] = type
        if type == F64 and variable not in elements and F64 not in evidence:
            if result == types.GenericType(variable):
                waiting = variable
            else:
                decided[variable] = scope.inference.default_type(operands.variables_of(*scalars))
    bindings = {variable: operands.plain(type) for variable, type in decided.items()}
    if waiting is None:
        return operands.retyped(instance(bindings), substitute(result, decided))
    variables = operands.variables_of(*values[waiting])
    return Untyped(True, lambda type: instance(bindings | {waiting: type}), variables)


def _evidence(scope: FunctionScope, values: Sequence[Operand]) -> list[Type | float]:
    """Describe values for `generics.decide`. Inferred numbers combine as they do in arithmetic."""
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
            for variable, element in generics.pair(type, own):
                elements.setdefault(variable, []).append(element)
    return elements, values


def _is_same_dataclass(actual: Type, declared: Type) -> bool:
    if not isinstance(actual, types.DataclassType) or not isinstance(declared, types.DataclassType):
        return False
    return actual.cls is declared.cls and all(
        a.type == d.type
        or isinstance(d.type, types.ConstExprType)
        or _is_same_dataclass(a.type, d.type)
        for a, d in zip(actual.members, declared.members, strict=True)
    )


def _with_value(
    scope: FunctionScope, type: types.ConstExprType, value: Operand, what: str
) -> types.ConstExprType:
    number = operands.known(value)
    is_plain = number is not None and isinstance(type.element, NumberType)
    typed = coerce(scope, CompileTimeValue(number) if is_plain else value, type.element, what)
    if not isinstance(typed, tree.ConstantValue):
        fix = "Pass a literal, a module-level number or another `ConstExpr`."
        raise Mistake(f"{what} is a `{type}`, and this is not known at compile time.", fix)
    if isinstance(typed.value, bytes):
        return types.ConstExprType(type.element, typed.value)
    return types.ConstExprType(type.element, cells.pack(type.element, typed.value, what))


def constant_operand(type: types.ConstExprType) -> Operand:
    """`ConstExpr[int]` and `ConstExpr[float]` act as literals, like captured Python numbers."""
    if type.data is None:
        raise Mistake(f"The value of this `{type}` is not known here.", "Pass it as a parameter.")
    value = operands.constant(type.element, type.data)
    if type.element == types.BOOL:
        return CompileTimeValue(bool(value.value))
    return CompileTimeValue(value.value) if type.element in (types.I64, types.F64) else value


def _construct(scope: FunctionScope, type: Type, arguments: Arguments) -> Operand:
    if isinstance(type, NumberType | types.EnumType):
        if len(arguments.positional) != 1 or arguments.named:
            raise Mistake(f"`{type}` converts one number.", f"Call it as `{type}(x)`.")
        return conversions.cast(scope, arguments.positional[0], type)
    if isinstance(type, types.ArrayType):
        if len(arguments.positional) > type.length or arguments.named:
            problem = f"A `{type}` takes up to {type.length} elements."
            raise Mistake(problem, "Give them by position.")
        given_items = arguments.positional
        items = (arguments.coerce(scope, item, type.element, "an element") for item in given_items)
        return tree.Construct(type, tuple(enumerate(items)))
    if not isinstance(type, types.WithFields):
        raise Mistake(f"A `{type}` cannot be built in a kernel.", "Take it as a parameter.")
    positions = {member.name: position for position, member in enumerate(type.members)}
    given = arguments.bind(_constructor(type), str(type))
    given = {n: v for n, v in given.items() if operands.python_value(v) is not dataclasses.MISSING}
    if isinstance(type, types.RecordType) and type.is_union and len(given) > 1:
        raise Mistake(f"`{type}` is a union.", "Give one of its fields.")
    is_lone = len(arguments.positional) == len(given) == 1
    if isinstance(type, types.VectorType) and is_lone and operands.known(given["x"]) != 0:
        scope.function.warn(*vectors.only_x(type), scope.line)
    parts = []
    for name, value in given.items():
        member = type.members[positions[name]]
        parts.append((positions[name], arguments.coerce(scope, value, member.type, f"`{name}`")))
    return tree.Construct(type, tuple(parts))


def _full(scope: FunctionScope, type: Type, arguments: Arguments) -> tree.Expression:
    assert isinstance(type, types.VectorType)
    (given,) = arguments.bind(inspect.signature(vectors.Vec.full), f"{type}.full").values()
    element = arguments.coerce(scope, given, type.element, f"an element of `{type}`")
    repeat = type.length
    return conversions.once(scope, [element], lambda e: coerce(scope, Items((e,) * repeat), type))


def _has_own_init(cls: type) -> bool:
    library = "builtins", "_ctypes", "typing", Struct.__module__
    return any("__init__" in vars(base) for base in cls.__mro__ if base.__module__ not in library)


def _constructor(type: types.WithFields) -> inspect.Signature:
    if isinstance(type, types.DataclassType):
        signature = scopes.signature_of(type.cls)
        is_plain = [*signature.parameters] == [member.name for member in type.members]
        if not is_plain or hasattr(type.cls, "__post_init__"):
            raise Mistake(f"`{type}` runs host code when it is built.", "Take it as a parameter.")
        return signature
    if isinstance(type, types.RecordType) and type.cls and _has_own_init(type.cls):
        problem = f"`{type}` has an `__init__`, which a kernel cannot run."
        raise Mistake(problem, "Use a `@ka.function`.")
    kind, default = inspect.Parameter.POSITIONAL_OR_KEYWORD, dataclasses.MISSING
    try:
        fields = [inspect.Parameter(member.name, kind, default=default) for member in type.members]
        return inspect.Signature(fields)
    except ValueError as error:
        raise Mistake(f"`{type}` cannot be built: {error}.", "Rename that field.") from None
