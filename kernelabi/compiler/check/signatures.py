"""Reads the types that a `def` declares for its parameters and its result."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kernelabi.compiler.parse import Mistake, ParsedFunction, at
from kernelabi.lang.typesystem import overloads, scopes, types
from kernelabi.lang.typesystem.annotations import substitute, type_of
from kernelabi.lang.typesystem.generics import Bindings
from kernelabi.lang.typesystem.types import Type

_Read = Callable[[object], Sequence[Type]]


class Overloads(NamedTuple):
    """All the ways to call a function, and the TypeVars that its receiver has decided."""

    each: list[overloads.Overload]
    starred: str | None
    inherited: Bindings


def parameters(source: ParsedFunction) -> list[ast.arg]:
    arguments = source.syntax.args
    if starred := arguments.kwarg:
        raise Mistake("Starred parameters are not supported.", "Declare each one by name.", starred)
    items = filter(None, [arguments.vararg])
    return [*arguments.posonlyargs, *arguments.args, *items, *arguments.kwonlyargs]


def declared(source: ParsedFunction) -> tuple[dict[str, Type], Type]:
    """Read a kernel or a C function, which has one list of parameters."""
    definition = source.definition
    if starred := source.syntax.args.vararg:
        raise Mistake("Starred parameters are not supported.", "Declare each one by name.", starred)
    written = scopes.annotations_of(definition.function)
    found = _overload(source, written, lambda each: [type_of(each, definition)], None)
    single = {name: each[0] for name, each in found.items()}
    return single, single.pop("return")


def of_function(source: ParsedFunction, receiver: Type | None) -> Overloads:
    """A method's first parameter needs no annotation if its `receiver` is given."""
    definition = source.definition
    instance = type_of(receiver.cls) if isinstance(receiver, types.ClassType) else receiver
    scope, inherited = definition.for_receiver(instance)
    if isinstance(receiver, types.DataclassType):
        receiver = type_of(receiver.cls, scope)

    def read(annotation: object) -> list[Type]:
        return [substitute(each, inherited) for each in overloads.alternatives(annotation, scope)]

    written = definition.overloads or [scopes.annotations_of(definition.function)]
    starred = source.syntax.args.vararg
    found = [_overload(source, each, read, receiver) for each in written]
    return Overloads(found, starred.arg if starred else None, inherited)


def _overload(
    source: ParsedFunction, written: Mapping[str, object], read: _Read, receiver: Type | None
) -> overloads.Overload:
    found: dict[str, Sequence[Type]] = {}
    for parameter in parameters(source):
        name = parameter.arg
        with at(parameter):
            if name in written:
                found[name] = read(written[name])
            elif receiver and not found:
                found[name] = [receiver]
            elif source.definition.overloads:
                fix = "Give every overload the same parameters, and annotate each."
                raise Mistake(f"An overload has no annotation for `{name}`.", fix)
            else:
                fix = f"Annotate it, as in `{name}: f32` or `{name}: ka.Slice[f32]`."
                raise Mistake(f"`{name}` has no annotation.", fix)
            if found[name] == [types.NONE] and not source.definition.overloads:
                raise Mistake(f"`{name}` can hold nothing.", "Give it another type.")
    with at(source.syntax.returns):
        found["return"] = read(written.get("return"))
        if len(found["return"]) > 1:
            fix = "Choose one. If the arguments decide it, declare an `@overload` for each."
            raise Mistake("A result has one type.", fix)
        if isinstance(found["return"][0], types.CallableType):
            raise Mistake("A function cannot return a function.", "Call it here instead.")
    return found
