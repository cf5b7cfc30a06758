"""Decides a Python kernel's TypeVars and ConstExprs, from `specialize` and then from arguments.

This module finds the type of each argument, and `lang.typesystem.generics` decides among them. An
argument that disagrees with the decision is refused later, when the launch is verified.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple, TypeVar

import numpy as np

import typelayout
from kernelabi.abi.diagnostics.context import ArgumentContext, CallContext, Fix, describe
from kernelabi.abi.verify import memory, values
from kernelabi.abi.verify.arguments import function_name
from kernelabi.errors import AbiError
from kernelabi.lang.functions import DeviceFunction
from kernelabi.lang.host_calls import callable_type
from kernelabi.lang.typesystem import generics, host_types, types
from kernelabi.lang.typesystem.annotations import element_of, stored, substitute, type_of
from kernelabi.lang.typesystem.layouts import host_layout
from kernelabi.lang.typesystem.types import AnnotationError, Type
from kernelabi.runtime.launch.config import LaunchConfig

GenericParameter = TypeVar | str  # a string is the path of a ConstExpr, such as "settings.radius"
# A constant is its bytes, or for a function a `CallableType` that holds it.
Substitution = Mapping[GenericParameter, Type | bytes]

_AXES = [list("xy"), list("xyz"), list("xyzw")]
_MEMORY = types.SliceType | types.RefType | types.PointerType
_ANY_LAUNCH = LaunchConfig(1, 1)


class _Leaf(NamedTuple):
    """An argument, or a member of a dataclass argument, whose type is generic."""

    declared: Type
    value: object
    context: ArgumentContext


def generic_parameters(declared: Mapping[str, Type]) -> list[GenericParameter]:
    """The TypeVars in the order of their first use, and then the constants."""
    variables = (g.variable for type in declared.values() for g in generics.within(type))
    return [*dict.fromkeys(variables), *constants(declared)]


def constants(declared: Mapping[str, Type], prefix: str = "") -> dict[str, types.ConstExprType]:
    found = {}
    for name, type in declared.items():
        if isinstance(type, types.ConstExprType):
            found[prefix + name] = type
        elif isinstance(type, types.DataclassType):
            found |= constants({m.name: m.type for m in type.members}, f"{prefix}{name}.")
    return found


def bindings(substitution: Substitution) -> dict[TypeVar, Type]:
    return {k: v for k, v in substitution.items() if isinstance(k, TypeVar) and isinstance(v, Type)}


def apply(
    declared: Mapping[str, Type], substitution: Substitution, prefix: str = ""
) -> dict[str, Type]:
    decided = {}
    for name, generic in declared.items():
        type = substitute(generic, bindings(substitution))
        data = substitution.get(prefix + name)
        if isinstance(type, types.ConstExprType) and isinstance(data, bytes):
            type = types.ConstExprType(type.element, data)
        elif isinstance(type, types.ConstExprType) and isinstance(data, types.CallableType):
            assert isinstance(type.element, types.CallableType)
            element = dataclasses.replace(type.element, function=data.function)
            type = types.ConstExprType(element, _name_of(data).encode())
        elif isinstance(type, types.DataclassType):
            inner = apply({m.name: m.type for m in type.members}, substitution, f"{prefix}{name}.")
            type = dataclasses.replace(type, members=tuple(starmap(types.Member, inner.items())))
        decided[name] = type
    return decided


def format_arguments(declared: Mapping[str, Type], substitution: Substitution) -> tuple[str, ...]:
    # Lockfiles hold these names, and know a complex type by numpy's name for it.
    shown = {k: v.name if isinstance(v, types.ComplexType) else v for k, v in substitution.items()}
    for path, constant in constants(apply(declared, substitution)).items():
        if isinstance(constant.element, types.CallableType):
            shown[path] = _name_of(constant.element).rpartition(".")[2]
        else:
            shown[path] = values.unpack(host_layout(constant.element), constant.data or b"")
    return tuple(str(shown[each]) for each in generic_parameters(declared))


def _name_of(chosen: types.CallableType) -> str:
    assert isinstance(chosen.function, DeviceFunction)
    return chosen.function._kernel_function_


def undecided(
    declared: Mapping[str, Type], substitution: Substitution
) -> dict[str, GenericParameter]:
    """The generic parameters that have no value yet, by their names in `specialize`."""
    left = (each for each in generic_parameters(declared) if each not in substitution)
    return {each if isinstance(each, str) else each.__name__: each for each in left}


def given(
    subject: str,
    declared: Mapping[str, Type],
    chosen: Substitution,
    ordered: Sequence[object],
    named: Mapping[str, object],
) -> Substitution:
    """Extend `chosen` with the arguments of `specialize`."""
    left = undecided(declared, chosen)
    if len(ordered) > len(left) or not set(named) <= set([*left][len(ordered) :]):
        raise AbiError(
            f"{subject} cannot be specialised so.\n\nFix: call it as specialize({', '.join(left)})."
        )
    substitution, arguments = dict(chosen), dict(zip(left, ordered, strict=False)) | dict(named)
    for name, parameter in left.items():
        context = ArgumentContext(CallContext(subject), name, name)
        if name not in arguments:
            continue
        if isinstance(parameter, TypeVar):
            _bind(substitution, parameter, arguments[name], context)
        else:
            substitution[parameter] = _pack(
                constants(declared)[name], arguments[name], substitution, context
            )
    return substitution


def deduced(
    subject: str, declared: Mapping[str, Type], chosen: Substitution, arguments: Sequence[object]
) -> Substitution:
    """Extend `chosen` with what can be deduced from the arguments of a launch."""
    call, substitution = CallContext(subject, _ANY_LAUNCH), dict(chosen)
    leaves = [
        leaf
        for (name, type), argument in zip(declared.items(), arguments, strict=True)
        for leaf in _generic_leaves(type, argument, ArgumentContext(call, name, type))
    ]
    for variable in (each for each in generic_parameters(declared) if each not in chosen):
        if isinstance(variable, TypeVar) and (decision := _decision(variable, leaves)):
            _bind(substitution, variable, *decision)
    for type, value, context in leaves:
        if _takes_function(type):
            function_name(value, context)
        for generic in generics.within(type):
            if generic.variable not in substitution:
                found = "None" if value is None else describe(value)
                problem = f"It is {found}, which does not decide `{generic}`."
                raise context.refusal(problem, Fix("Use `specialize`."))
        if isinstance(type, types.ConstExprType) and context.path not in substitution:
            substitution[context.path] = _pack(type, value, substitution, context)
    return substitution


def _generic_leaves(type: Type, argument: object, context: ArgumentContext) -> Iterator[_Leaf]:
    if not generic_parameters({"": type}):
        return
    value = context.unwrap(argument)
    if not isinstance(type, types.DataclassType):
        yield _Leaf(type, value, context)
        return
    for member in type.members:
        if not hasattr(value, member.name):
            problem = f"It is {describe(value)}, with no `{member.name}`."
            raise context.refusal(problem, Fix(f"Pass a `{type}`."))
        yield from _generic_leaves(
            member.type, getattr(value, member.name), context.member(member.name, member.type)
        )


def _decision(variable: TypeVar, leaves: Sequence[_Leaf]) -> tuple[Type, ArgumentContext] | None:
    """An array decides a TypeVar. Failing that a function does, and failing that the numbers."""
    generic = types.GenericType(variable)
    uses = [u for u in leaves if u.value is not None and generic in generics.within(u.declared)]
    functions = [use for use in uses if _takes_function(use.declared)]
    data = [use for use in uses if not _takes_function(use.declared)]
    typed = [use for use in data if not isinstance(use.declared, types.SharedSliceType)]
    if arrays := [use for use in typed if _is_array(use.declared, use.value)]:
        first = next((use for use in arrays if isinstance(use.declared, _MEMORY)), arrays[0])
        found = _evidence(first, variable)
        elements = [found] if isinstance(found, Type) else []
        return generics.decide(variable.__bound__, elements, [found]), first.context
    for declared, value, context in functions:
        assert isinstance(declared, types.ConstExprType)
        if paired := dict(generics.pair(declared.element, callable_type(value))).get(variable):
            return paired, context
    if typed:
        evidence = [_evidence(use, variable) for use in typed]
        return generics.decide(variable.__bound__, [], evidence), typed[0].context
    if data:
        problem = f"Its length does not decide `{variable.__name__}`."
        raise data[0].context.refusal(problem, Fix("Use `specialize`."))
    return None


def _takes_function(declared: Type) -> bool:
    inner = declared.element if isinstance(declared, types.ConstExprType) else None
    return isinstance(inner, types.CallableType)


def require_same_functions(
    subject: str, declared: Mapping[str, Type], chosen: Substitution, arguments: Sequence[object]
) -> None:
    """The table knows a function only by its name, which two from one factory share."""
    call = CallContext(subject, _ANY_LAUNCH)
    for (name, type), argument in zip(declared.items(), arguments, strict=False):
        for _, value, context in _generic_leaves(type, argument, ArgumentContext(call, name, type)):
            known = chosen.get(context.path)
            if isinstance(known, types.CallableType) and value is not known.function:
                raise context.refusal(
                    f"It is `{function_name(value, context)}`, and the kernel was specialised for "
                    f"another function, `{_name_of(known)}`.",
                    Fix("Pass that one, or launch the kernel without `specialize`."),
                )


def _is_array(declared: Type, value: object) -> bool:
    """Whether the TypeVar is an element type here. A launch converts numbers, not elements."""
    inner = declared.element if isinstance(declared, types.ConstExprType) else declared
    is_number = isinstance(value, int | float | np.number)
    return not isinstance(inner, types.GenericType) and not (
        isinstance(inner, types.RefType) and is_number
    )


def _evidence(leaf: _Leaf, variable: TypeVar) -> Type | float:
    """The type that an argument has in the place of the TypeVar, or the literal that it is."""
    declared, value, context = leaf
    is_memory = isinstance(declared, _MEMORY)
    view = memory.try_view(value, context)
    if (
        view is None
        and is_memory
        and (not isinstance(declared, types.RefType) or declared.mutable)
        and not isinstance(value, values.CTYPES_VALUES)
    ):
        raise context.refusal(f"It is {describe(value)}.", Fix("Pass an array."))
    if type(value) is int or type(value) is float:
        return value
    try:
        actual = (
            host_types.type_of(view.element)
            if view
            else type_of(getattr(value, "dtype", type(value)))
        )
    except AnnotationError as error:
        raise context.refusal(error.problem, Fix(error.fix)) from None
    if view and isinstance(dtype := getattr(value, "dtype", None), np.dtype) and dtype.names:
        actual = known if types.is_library(known := element_of(dtype)) else actual
    inner = declared.element if isinstance(declared, _MEMORY | types.ConstExprType) else declared
    if not (found := dict(generics.pair(inner, actual)).get(variable)):
        problem = f"It holds `{actual}`, which does not decide `{variable.__name__}`."
        raise context.refusal(problem, Fix(f"Pass a `{declared}`."))
    return _with_class(found, variable)


def _with_class(actual: Type, variable: TypeVar) -> Type:
    """Find a class for a bare dtype: a vector, or a Struct in the TypeVar's bound, that fits it."""
    if not isinstance(actual, types.RecordType) or actual.cls or not actual.members:
        return actual
    limits = variable.__constraints__ or [variable.__bound__]
    candidates = [type_of(limit) for limit in limits if hasattr(limit, "_fields_")]
    names, first = [member.name for member in actual.members], actual.members[0].type
    if names in _AXES and isinstance(first, types.NumberType) and first != types.BOOL:
        candidates.append(types.VectorType(first, len(actual.members)))
    layout = host_layout(actual)
    fitting = (each for each in candidates if not typelayout.compare(layout, host_layout(each)))
    return next(fitting, actual)


def _bind(
    substitution: dict[GenericParameter, Type | bytes],
    variable: TypeVar,
    annotation: object,
    context: ArgumentContext,
) -> None:
    try:
        type = annotation if isinstance(annotation, Type) else type_of(annotation)
        generics.require_within_bound(variable, stored(type))
        host_layout(type)
    except AnnotationError as error:
        raise context.refusal(error.problem, Fix(error.fix)) from None
    substitution[variable] = type


def _pack(
    type: types.ConstExprType, value: object, substitution: Substitution, context: ArgumentContext
) -> bytes | Type:
    if isinstance(type.element, types.CallableType):
        function_name(value, context)
        assert isinstance(value, DeviceFunction)
        return dataclasses.replace(type.element, function=value)
    element = substitute(type.element, bindings(substitution))
    if generics.within(element):
        raise context.refusal(f"`{element}` is not decided yet.", Fix("Give the types first."))
    return values.pack(value, host_layout(element), context)
