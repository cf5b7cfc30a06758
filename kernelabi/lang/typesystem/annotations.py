"""Turns an annotation into a kernel's type, and from there into a layout, a dtype or a `Kind`.

`type_of` is the entry. It evaluates a string, and then dispatches on what the annotation names.
"""

from __future__ import annotations

import copy
import dataclasses
import enum
import functools
import typing
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar

import numpy as np

import typelayout
from kernelabi.abi.kinds import FunctionKind, Kind, Parameter
from kernelabi.abi.verify import textures
from kernelabi.abi.verify.values import CTYPES_VALUES
from kernelabi.errors import AbiError
from kernelabi.lang.typesystem import host_types, layouts, parameters, scopes, types
from kernelabi.lang.typesystem.scopes import Scope
from kernelabi.lang.typesystem.types import AnnotationError, Type

MAX_DEPTH = 32
SELF = TypeVar("SELF")  # It stands for `typing.Self`, which a method's receiver decides.
_NUMBERS = {each.host: each for each in types.NUMBERS if each != types.BF16} | types.PYTHON_NUMBERS
_CHOICES = "Use a number type such as `f32`, a `ka.Struct`, or a slice such as `ka.Slice[f32]`."

# `dtype` gives each class its own dtype object. An array keeps that object, which tells its class
# from others of the same layout. A dtype's metadata could hold the class, but `np.save` would warn.
_dtypes = weakref.WeakKeyDictionary[type, np.dtype]()


def dtype(annotation: object) -> np.dtype:
    """The numpy dtype for arrays of a Struct, a vector or any other element type."""
    if isinstance(annotation, np.dtype):
        return annotation
    if typing.get_origin(annotation) is Annotated and (given := _record_dtype(annotation)):
        return given
    made = typelayout.to_dtype(layout_of(annotation))
    if not (made.names and isinstance(annotation, type)):
        return made
    if annotation not in _dtypes or _dtypes[annotation] != made:  # A user can rename its fields.
        _dtypes[annotation] = copy.copy(made)
    return _dtypes[annotation]


def element_of(array: np.dtype) -> Type:
    """Return the type of an array's elements. It has a class only if no other class could be it."""
    alike = {cls: own for cls, own in list(_dtypes.items()) if own == array.newbyteorder("=")}
    classes = [cls for cls, own in alike.items() if own is array] or list(alike)
    return type_of(classes[0]) if len(classes) == 1 else host_types.type_of(array.newbyteorder("="))


def layout_of(annotation: object) -> typelayout.Layout:
    """Return the host's layout of an element type, or of anything that names a dtype."""
    if isinstance(annotation, str | list):
        annotation = np.dtype(annotation)
    if isinstance(annotation, np.dtype | typelayout.Layout) or (
        isinstance(annotation, type) and issubclass(annotation, (np.generic, *CTYPES_VALUES))
    ):
        if isinstance(annotation, type) and "_template_" in vars(annotation):
            type_of(annotation)  # This refuses a generic Struct that lacks its arguments.
        return typelayout.of(annotation)
    return layouts.host_layout(type_of(annotation))


def kind_of(annotation: object, scope: Scope | None = None) -> Kind:
    """Return a parameter's kind, with the host's layouts."""
    named = scopes.evaluate(annotation, scope or {})
    if isinstance(named, type) and issubclass(named, textures.TexelObject):
        return textures.kind_of(named)
    origins = [typing.get_origin(each) for each in (named, *typing.get_args(named))]
    if origins == [parameters.ConstExpr, Callable]:  # The compiler has checked its types.
        return FunctionKind("Callable", "")
    return type_of(named, scope).kind(layouts.host_layout)


def parameters_of(function: Callable[..., object]) -> Sequence[Parameter]:
    """Return the parameters that a function declares, with the host's layouts."""
    declared, scope = [], scope_of(function)
    for name, parameter in scopes.signature_of(function).parameters.items():
        try:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise AnnotationError("It is starred.", "Declare each parameter by name.")
            if parameter.annotation is parameter.empty:
                raise AnnotationError("It has no annotation.", _CHOICES)
            declared.append(Parameter(name, kind_of(parameter.annotation, scope)))
        except AnnotationError as error:
            raise AbiError(
                f"`{function.__name__}` cannot declare this `{name}`. {error.problem}\n\n"
                f"Fix: {error.fix or _CHOICES}"
            ) from None
    return declared


def scope_of(owner: Callable[..., object]) -> Scope:
    """Return the names that a function's or class's annotations see. Call it while defining one."""
    mentioned = scopes.names_in(scopes.annotations_of(owner).values())
    return scopes.chain(
        scopes.type_parameters(owner),
        scopes.enclosing_locals(owner.__qualname__, mentioned),
        getattr(owner, "__globals__", None) or scopes.globals_of(owner.__module__),
    )


def type_of(annotation: object, scope: Scope | None = None, depth: int = 0) -> Type:
    if depth > MAX_DEPTH:
        problem = f"The type contains itself, or is nested more than {MAX_DEPTH} deep."
        raise AnnotationError(problem, "Flatten it.")
    named: Any = scopes.evaluate(annotation, scope or {})
    if isinstance(named, Type):
        return named
    if isinstance(named, typing.NewType):
        return type_of(named.__supertype__, scope, depth + 1)
    if type(named).__name__ == "TypeAliasType":  # Before Python 3.12, `typing` lacks this class.
        return type_of(named.__value__, scope, depth + 1)
    if typing.get_origin(named) is not None:
        return _subscripted(named, lambda inner: type_of(inner, scope, depth + 1))
    if named is None or named is NoneType:
        return types.NONE
    if isinstance(variable := SELF if named is typing.Self else named, TypeVar):
        return types.GenericType(variable)
    if isinstance(named, np.dtype):
        return host_types.type_of(named)
    if isinstance(named, type):
        return _plain(named, scope or {}, depth)
    raise AnnotationError(f"`{named!r}` is not a type.", _CHOICES)


def stored(type: Type) -> Type:
    """Return `type`, or refuse it if an array or a struct cannot hold it."""
    if not isinstance(type, types.StoredType):
        raise AnnotationError(
            f"An array or a struct cannot hold a `{type}`.",
            "Use a number, an IntEnum, a vector or a Struct. Only a dataclass can hold slices.",
        )
    return type


def _plain(cls: type, scope: Scope, depth: int) -> Type:
    if cls in _NUMBERS:
        return _NUMBERS[cls]
    if cls is str:
        return types.TEXT
    if cls is complex:
        return types.C128
    if issubclass(cls, enum.IntEnum | enum.IntFlag):
        return _enum(cls)
    if issubclass(cls, parameters.Annotation) or vars(cls).get("_subscripted_") is cls:
        example = "f32, Literal[4]" if cls.__name__ == "FixedArray" else "f32"
        name = cls.__name__
        raise AnnotationError(f"`{name}` needs an element type.", f"Write `{name}[{example}]`.")
    if issubclass(cls, (np.generic, *CTYPES_VALUES)):
        return host_types.type_of(cls)
    if issubclass(cls, textures.TexelObject):
        problem = f"Only a kernel in CUDA C++ takes a `{cls.__name__}`, and only as a parameter."
        raise AnnotationError(problem, "Use `u64`, and pass its `handle`.")
    if dataclasses.is_dataclass(cls):
        return _dataclass(cls, scope, depth)
    raise AnnotationError(f"A kernel has no `{cls.__name__}`.", _CHOICES)


def _subscripted(alias: object, inner: Callable[[object], Type]) -> Type:
    origin, arguments = typing.get_origin(alias), typing.get_args(alias)
    if origin is Annotated:
        given = _record_dtype(alias)
        return inner(arguments[0] if given is None else given)
    if origin is tuple and ... not in arguments:
        return types.TupleType(tuple(map(inner, arguments)))
    if origin is Callable:
        if not arguments or not isinstance(arguments[0], list):
            fix = "Write one like `Callable[[f32, f32], f32]`."
            raise AnnotationError("A `Callable` lists the types of its parameters.", fix)
        return types.CallableType(tuple(map(inner, arguments[0])), inner(arguments[1]))
    if origin in (UnionType, typing.Union) and len(arguments) == 2 and NoneType in arguments:
        pointer = inner(arguments[arguments[0] is NoneType])
        if isinstance(pointer, types.PointerType):
            return pointer
    if isinstance(origin, type) and issubclass(origin, parameters.Annotation):
        if len(arguments) != 1:
            name = origin.__name__
            raise AnnotationError(f"`{name}` takes one element type.", f"Write `{name}[f32]`.")
        element = inner(arguments[0])
        if origin is parameters.ConstExpr and isinstance(element, types.CallableType):
            return types.ConstExprType(element)
        if origin is parameters.ConstExpr and not isinstance(element, types.StoredType):
            fix = "Use a number, a bool, a vector or a Struct, and an IntEnum for a choice."
            raise AnnotationError(f"A `ConstExpr` cannot be a `{element}`.", fix)
        is_void = element == types.NONE and origin in (parameters.Ptr, parameters.MutPtr)
        return origin._type(None if is_void else stored(element))
    if isinstance(origin, types.Subscriptable):
        return origin._type_for(arguments, inner)
    if dataclasses.is_dataclass(origin) and (variables := getattr(origin, "__parameters__", ())):
        return substitute(inner(origin), dict(zip(variables, map(inner, arguments), strict=True)))
    raise AnnotationError(f"A kernel has no `{alias}`.", _CHOICES)


def substitute(type: Type, bindings: Mapping[TypeVar, Type]) -> Type:
    """Replace the TypeVars in a type."""
    match type:
        case types.GenericType():
            return bindings.get(type.variable, type)
        case types.TupleType():
            return types.TupleType(tuple(substitute(item, bindings) for item in type.items))
        case types.DataclassType():
            members = (types.Member(m.name, substitute(m.type, bindings)) for m in type.members)
            return dataclasses.replace(type, members=tuple(members))
        case types.CallableType():
            *taken, result = (substitute(t, bindings) for t in (*type.parameters, type.result))
            return types.CallableType(tuple(taken), result, type.function)
        case types.RecordType(template=template, arguments=arguments) if template:
            given = tuple(substitute(argument, bindings) for argument in arguments)
            return type if given == arguments else template._type_for(given, type_of)
    if isinstance(type, types.Container) and type.element:
        element = substitute(type.element, bindings)
        return type if element is type.element else dataclasses.replace(type, element=element)
    return type


def literal_length(length: object) -> int:
    if typing.get_origin(length) is Literal and len(typing.get_args(length)) == 1:
        length = typing.get_args(length)[0]
    if not isinstance(length, int | np.integer) or not 0 < length < 1 << 31:
        raise AnnotationError(f"`{length}` is not a length.", "Write one like `Literal[4]`.")
    return int(length)


def _record_dtype(annotated: object) -> np.dtype | None:
    base, *notes = typing.get_args(annotated)
    if base is not parameters.Record:
        return None
    for note in notes:
        if isinstance(note, np.dtype) and note.names:
            return note
    fix = "Write `Annotated[ka.Record, np.dtype([...])]`."
    raise AnnotationError("A `Record` needs a structured dtype.", fix)


@functools.lru_cache(maxsize=256)
def _enum(cls: type[enum.IntEnum | enum.IntFlag]) -> Type:
    values = tuple((name, int(member)) for name, member in cls.__members__.items())
    for name, value in values:
        if value not in types.I32.range:
            problem = f"`{cls.__name__}.{name}` is {value}, and an enum is an i32."
            raise AnnotationError(problem, "Use a plain integer.")
    return types.EnumType(cls.__name__, types.I32, values, cls)


def _dataclass(cls: type, outer: Scope, depth: int) -> Type:
    members = []
    for field in dataclasses.fields(cls):
        owner = next(base for base in cls.__mro__ if field.name in scopes.annotations_of(base))
        scope = scopes.chain(scope_of(owner), outer)
        try:
            members.append(types.Member(field.name, type_of(field.type, scope, depth + 1)))
        except AnnotationError as error:
            where = f"In `{cls.__name__}.{field.name}`: " * (depth < 3)
            raise AnnotationError(where + error.problem, error.fix) from None
    return types.DataclassType(cls.__name__, tuple(members), cls)
