"""Generic Structs: `Pair` is a template, and `Pair[f32]` is a class that is made on first use.

`Pair[T]` stays an alias until a kernel, or a `@function` that runs on the host, decides `T`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from types import GenericAlias, MethodType
from typing import Any

from kernelabi import locks
from kernelabi.lang import cells
from kernelabi.lang.functions import DeviceFunction
from kernelabi.lang.host_calls import present_type
from kernelabi.lang.typesystem import generics
from kernelabi.lang.typesystem.annotations import MAX_DEPTH, stored, substitute
from kernelabi.lang.typesystem.types import AnnotationError, GenericType, Member, RecordType, Type

_lock = locks.new()


class TemplateAlias(GenericAlias):
    """`Pair[T]` or `Vec3[T]`, which becomes a class when the host calls it or its class methods."""

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return _present_class(self)(*args, **kwargs)

    def __getattribute__(self, name: str) -> object:
        found = super().__getattribute__(name)
        if name.startswith("_") or not isinstance(found, MethodType):
            return found
        return lambda *args, **kwargs: getattr(_present_class(self), name)(*args, **kwargs)


def _present_class(alias: TemplateAlias) -> Any:
    return cells.class_of(present_type(alias))


def fields_of(cls: type) -> RecordType | None:
    """Return the declaration of a template, whose members mention its TypeVars."""
    return vars(cls).get("_template_")


def inherited_fields(cls: type) -> RecordType | None:
    """Return the declaration of a template that `cls` derives from, in `cls`'s own TypeVars."""
    for base in cls.__mro__[1:]:
        if declared := fields_of(base):
            return _substituted(declared, generics.inherited(cls, base))
    return None


def type_for(template: Any, arguments: Sequence[Type]) -> RecordType:
    """Return the type `template[arguments]`. It has a layout only if they mention no TypeVar."""
    declared, variables = fields_of(template), template.__parameters__
    assert declared
    if len(arguments) != len(variables):
        problem = f"`{template.__name__}` takes {len(variables)} types, not {len(arguments)}."
        raise AnnotationError(problem, f"Write one like `{example(template)}`.")
    bindings = dict(zip(variables, map(stored, arguments), strict=True))
    for variable, argument in bindings.items():
        if not generics.within(argument):
            generics.require_within_bound(variable, argument)
    if max(str(each).count("[") for each in arguments) > MAX_DEPTH:
        problem = f"`{template.__name__}` is nested more than {MAX_DEPTH} deep here."
        raise AnnotationError(problem, "Let a function that recurses pass on the type that it got.")
    record = dataclasses.replace(
        _substituted(declared, bindings),
        name=f"{template.__name__}[{', '.join(map(str, arguments))}]",
        cls=template,
        template=template,
        arguments=tuple(arguments),
    )
    return record if generics.within(record) else _instance(template, record)._kernel_type_


def deducible(cls: type) -> RecordType | None:
    """Return the type `Pair[T]`, if calling `Pair` itself is to decide `T` from the fields."""
    if not fields_of(cls) or isinstance(getattr(cls, "__init__", None), DeviceFunction):
        return None
    return type_for(cls, [GenericType(each) for each in vars(cls)["__parameters__"]])


def decided(generic: RecordType, bindings: generics.Bindings) -> Type:
    for left in generics.within(type := substitute(generic, bindings)):
        fix = f"Write one like `{example(generic.template)}`."
        raise AnnotationError(f"Nothing here decides `{left}` of `{generic}`.", fix)
    return type


def example(template: Any) -> str:
    return f"{template.__name__}[{', '.join('f32' for _ in template.__parameters__)}]"


def _substituted(record: RecordType, bindings: generics.Bindings) -> RecordType:
    members = (Member(each.name, substitute(each.type, bindings)) for each in record.members)
    return dataclasses.replace(record, members=tuple(members))


def _instance(template: type, record: RecordType) -> Any:
    """Each class is an attribute of its template, so that it lives and is pickled along with it."""
    key = "_" + record.name.replace(".", "_")
    with _lock:
        while (known := vars(template).get(key)) and known._arguments_ != record.arguments:
            key += "'"  # Two types have one name.
        if not known:
            namespace = {
                "__module__": template.__module__,
                "__qualname__": f"{template.__qualname__}.{key}",
                "__doc__": template.__doc__,
                "__annotations__": {member.name: member.type for member in record.members},
                "__orig_bases__": (GenericAlias(template, record.arguments),),
                "_origin_": template,
                "_arguments_": record.arguments,
            }
            make: Callable[..., type] = type(template)
            known = make(record.name, (template,), namespace, align=record.align, pack=record.pack)
            setattr(template, key, known)
        return known


def reduce_class(cls: type) -> str | tuple[Callable[..., Any], tuple[object, ...]]:
    """Pickle `Pair[f32]` as a subscript, since another process may not have made it yet."""
    if "_origin_" not in vars(cls):
        return cls.__qualname__
    return _rebuilt, (vars(cls)["_origin_"], vars(cls)["_arguments_"])


def _rebuilt(template: type, arguments: Sequence[Type]) -> object:
    return type_for(template, arguments).cls
