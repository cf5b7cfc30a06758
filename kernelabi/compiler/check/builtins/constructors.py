"""Rules for calling a type: casts, and building structs, vectors and fixed arrays."""

from __future__ import annotations

import dataclasses
import inspect
import typing

from kernelabi.compiler import tree
from kernelabi.compiler.check import calls, conversions, deduction, operands, writing
from kernelabi.compiler.check.conversions import coerce
from kernelabi.compiler.check.operands import Arguments, Items, Operand
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake, at
from kernelabi.lang import templates, vectors
from kernelabi.lang.structs import Struct
from kernelabi.lang.typesystem import generics, scopes, types
from kernelabi.lang.typesystem.types import NumberType, Type


def call(scope: FunctionScope, callee: Operand, arguments: Arguments) -> Operand | None:
    """Return None if `callee` is no type that a kernel has."""
    has_arguments = arguments.positional or arguments.named
    match cls := operands.python_value(callee):
        case operands.Full(vector):
            return _full(scope, scope.type_of(vector), arguments)
        case type(__module__="builtins"):
            return None
        case type() if (fields := templates.deducible(cls)) and has_arguments:
            return _deduced(scope, fields, arguments)
        case _ if isinstance(cls, type | typing.TypeVar) or typing.get_origin(cls):
            return _construct(scope, scope.type_of(cls), arguments)
    return None


def _deduced(scope: FunctionScope, generic: types.RecordType, arguments: Arguments) -> Operand:
    """Check `Pair(a, b)`, whose fields decide its TypeVars as a function's parameters would."""
    given = calls.bind(arguments, _constructor(generic), generic.name)
    declared = {member.name: member.type for member in generic.members}
    declared = {
        n: t
        for n, t in declared.items()
        if operands.python_value(given[n]) is not dataclasses.MISSING
    }

    def build(bindings: generics.Bindings) -> tree.Expression:
        type = templates.decided(generic, bindings)
        return conversions.with_default_type(scope, _construct(scope, type, arguments))

    return deduction.decide(scope, declared, given, generic, build)


def _construct(scope: FunctionScope, type: Type, arguments: Arguments) -> Operand:
    new = writing.scratch(type)
    if initialise := calls.method(new, "__init__"):
        call = conversions.with_default_type(scope, calls.call(scope, initialise, arguments))
        steps = (new.variable, tree.Construct(type, ())), (tree.LocalVariable("", call.type), call)
        if not isinstance(type, types.StoredType):
            fix = "Remove it, and let the dataclass take its fields."
            raise Mistake(f"`{type}` is no Struct, so its `__init__` cannot run in a kernel.", fix)
        return tree.Let(type, steps, new)
    is_lone = len(arguments.positional) == 1 and not arguments.named
    if isinstance(type, types.ComplexType) and is_lone:
        return conversions.cast(scope, arguments.positional[0], type)
    if isinstance(type, types.ComplexType):
        cast = [conversions.cast(scope, each, type.part) for each in arguments.positional]
        arguments = dataclasses.replace(arguments, positional=cast)
    if isinstance(type, NumberType) and not arguments.positional and not arguments.named:
        return tree.ConstantValue(type, 0)
    if isinstance(type, NumberType | types.EnumType):
        if not is_lone:
            raise Mistake(f"`{type}` converts one number.", f"Call it as `{type}(x)`.")
        return conversions.cast(scope, arguments.positional[0], type)
    if isinstance(type, types.ArrayType):
        if len(arguments.positional) > type.length or arguments.named:
            problem = f"A `{type}` takes up to {type.length} elements."
            raise Mistake(problem, "Give them by position.")
        items = (
            _part(scope, arguments, v, type.element, "an element") for v in arguments.positional
        )
        return tree.Construct(type, tuple(enumerate(items)))
    if not isinstance(type, types.WithFields):
        raise Mistake(f"A `{type}` cannot be built in a kernel.", "Take it as a parameter.")
    positions = {member.name: position for position, member in enumerate(type.members)}
    given = calls.bind(arguments, _constructor(type), str(type))
    given = {n: v for n, v in given.items() if operands.python_value(v) is not dataclasses.MISSING}
    if isinstance(type, types.RecordType) and type.is_union and len(given) > 1:
        raise Mistake(f"`{type}` is a union.", "Give one of its fields.")
    if isinstance(type, types.VectorType) and is_lone and operands.known(given["x"]) != 0:
        scope.function.warn(*vectors.only_x(type), scope.line)
    parts = []
    for name, value in given.items():
        member = type.members[positions[name]]
        parts.append((positions[name], _part(scope, arguments, value, member.type, f"`{name}`")))
    return tree.Construct(type, tuple(parts))


def _part(
    scope: FunctionScope, arguments: Arguments, value: Operand, to: Type, what: str
) -> tree.Expression:
    """Convert one of the arguments, and point at it if that fails."""
    with at(arguments.nodes.get(id(value))):
        return coerce(scope, value, to, what)


def _full(scope: FunctionScope, type: Type, arguments: Arguments) -> tree.Expression:
    assert isinstance(type, types.VectorType)
    (given,) = calls.bind(arguments, inspect.signature(vectors.Vec.full), f"{type}.full").values()
    element = _part(scope, arguments, given, type.element, f"an element of `{type}`")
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
        raise Mistake(problem, "Decorate that with `@ka.function`.")
    kind, default = inspect.Parameter.POSITIONAL_OR_KEYWORD, dataclasses.MISSING
    try:
        fields = [inspect.Parameter(member.name, kind, default=default) for member in type.members]
        return inspect.Signature(fields)
    except ValueError as error:
        raise Mistake(f"`{type}` cannot be built: {error}.", "Rename that field.") from None
