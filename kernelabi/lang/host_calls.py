"""Calls a `@function` on the host, converting its arguments to their declared types first.

So a literal that is passed as an `f32` takes part in f32 arithmetic, as in a kernel, and an array
of a Struct's dtype has elements with attributes. Any other argument passes unchanged.
"""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import functools
from collections.abc import Callable, Collection, Mapping, MutableSequence, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

import typelayout
from kernelabi.lang import cells
from kernelabi.lang.definitions import Definition
from kernelabi.lang.typesystem import generics, overloads, scopes, types
from kernelabi.lang.typesystem.annotations import element_of, substitute, type_of
from kernelabi.lang.typesystem.layouts import host_layout
from kernelabi.lang.typesystem.types import AnnotationError, Type

_RECORDS = ctypes.Structure | ctypes.Union
_bindings: contextvars.ContextVar[Mapping[TypeVar, Type]] = contextvars.ContextVar("bindings")


@dataclass
class _Reference:
    """The value of a `Ref` parameter on the host. It reads and writes the first element."""

    elements: MutableSequence[object]

    @property
    def value(self) -> object:
        return self.elements[0]

    @value.setter
    def value(self, value: object) -> None:
        self.elements[0] = value


class _Structs(np.recarray[Any, Any]):
    """An array with any axes and strides, whose elements are instances that share its memory."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if not isinstance(found, np.void):
            return found
        element = np.asarray(found)
        return self._element.from_buffer(element if self.flags.writeable else element.copy())

    def __setitem__(self, index: Any, value: Any) -> None:
        is_instance = isinstance(value, _RECORDS)
        super().__setitem__(index, np.frombuffer(value, self.dtype)[0] if is_instance else value)


@functools.cache
def _structs_of(cls: type) -> type[_Structs]:
    return type(f"ArrayOf{cls.__name__}", (_Structs,), {"_element": cls})


def converting(definition: Definition, mutates: Collection[str]) -> Callable[..., object]:
    """Wrap a function, so that its arguments and its result are converted."""
    signature = definition.signature
    starred = next((n for n, p in signature.parameters.items() if p.kind is p.VAR_POSITIONAL), None)
    declare = functools.cache(functools.partial(_declare, definition))

    def call(*args: object, **kwargs: object) -> object:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = dict(bound.arguments)
        choices, sized, inherited = declare(
            _class_of(args[0]) if definition.owner and args else None
        )
        declared = _choose(definition.name, choices, given, starred)
        bindings = {**inherited, **deduce(declared, given)}

        def converted(name: str, value: object) -> object:
            type = substitute(declared[name], bindings) if name in declared else None
            is_generic = isinstance(declared.get(name), types.GenericType) and type != types.BOOL
            is_sized = name in sized or (is_generic and isinstance(value, np.generic))
            if is_sized and isinstance(type, types.NumberType):
                return _number(value, type, name)
            if name in mutates and type and isinstance(value, np.void):
                return _with_fields(np.asarray(value)[None], type)[0]
            return value if name in mutates else _convert(value, type, name)

        for name, value in given.items():
            bound.arguments[name] = converted(name, value)
        outer = _bindings.set(bindings)
        try:
            with np.errstate(over="ignore"):  # Integers may wrap on purpose, as in a hash.
                result = definition.function(*bound.args, **bound.kwargs)
        finally:
            _bindings.reset(outer)
        return converted("return", result)

    return call


class _Annotated(NamedTuple):
    overloads: list[overloads.Overload]
    sized: set[str]  # These say `i64` or `f64`, and so get numpy's numbers rather than Python's.
    inherited: generics.Bindings


def _declare(definition: Definition, cls: type | None) -> _Annotated:
    """Read a function's annotations, for a receiver of class `cls` if it is a method."""
    scope, inherited = definition.for_receiver(type_of(cls) if cls else None)
    declared = _Annotated([], set(), inherited)
    for written in definition.overloads or [scopes.annotations_of(definition.function)]:
        overload = {}
        for name, annotation in written.items():
            with contextlib.suppress(AnnotationError):  # Only the compiler reports these.
                choices = overloads.alternatives(annotation, scope)
                overload[name] = [substitute(each, inherited) for each in choices]
                if scopes.evaluate(annotation, scope) in (np.int64, np.float64):
                    declared.sized.add(name)
        declared.overloads.append(overload)
    return declared


def _choose(
    function: str,
    choices: Sequence[overloads.Overload],
    given: Mapping[str, object],
    starred: str | None,
) -> dict[str, Type]:
    """The host converts any number, so failing a fit by type, numbers are taken by value."""
    with contextlib.suppress(AnnotationError):
        is_needed = starred or not overloads.is_plain(choices)
        by_type = {name: _describe(value) for name, value in given.items() if is_needed}
        return overloads.choose(function, choices, by_type, starred)
    by_value = {name: _describe(_plain(value)) for name, value in given.items()}
    return overloads.choose(function, choices, by_value, starred)


def _plain(value: object) -> object:
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    if isinstance(value, np.ndarray) and value.shape in ((2,), (3,), (4,)):  # It may be a vector.
        return value.tolist()
    return value.item() if isinstance(value, np.number) else value


def _class_of(receiver: object) -> type | None:
    cls = receiver if isinstance(receiver, type) else type(receiver)
    return cls if issubclass(cls, _RECORDS) else None


def callable_type(function: object) -> types.CallableType | None:
    """Return the type of a `@function` that is passed to another, if it declares just one."""
    definition = getattr(function, "definition", None)
    if not isinstance(definition, Definition):
        return None
    choices = _declare(definition, None).overloads
    names = list(definition.signature.parameters)
    if not overloads.is_plain(choices) or not set(names) <= set(choices[0]):
        return None
    (result,) = choices[0].get("return", [types.NONE])
    return types.CallableType(tuple(choices[0][name][0] for name in names), result)


def present_type(annotation: object) -> Type:
    """Resolve an annotation, using the TypeVars that the running `@function` has decided."""
    type = substitute(type_of(annotation), _bindings.get({}))
    for generic in generics.within(type):
        raise TypeError(f"No argument decides `{generic}`. Pass a number or an array for it.")
    return type


def deduce(declared: Mapping[str, Type], arguments: Mapping[str, object]) -> dict[TypeVar, Type]:
    found: dict[TypeVar, tuple[list[Type], list[Type | float]]] = {}
    pending = [(declared.get(name), value) for name, value in arguments.items()]
    pending.sort(key=lambda pair: isinstance(pair[0], types.CallableType))  # Arrays decide first.
    for type, value in pending:
        if not generics.within(type):
            continue
        if isinstance(type, types.TupleType) and isinstance(value, tuple):
            pending += zip(type.items, value, strict=False)
            continue
        if isinstance(type, types.DataclassType):
            pending += [(m.type, getattr(value, m.name, None)) for m in type.members]
            continue
        actual = callable_type(value) or _describe(value)
        element = type.element if isinstance(type, types.Memory | types.ConstExprType) else type
        is_array = isinstance(actual, types.SliceType)
        actual = actual.element if isinstance(actual, types.SliceType) else actual
        if isinstance(element, types.GenericType) and not is_array:
            if isinstance(actual, Type | int | float | complex):
                evidence = types.C128 if isinstance(actual, complex) else actual
                found.setdefault(element.variable, ([], []))[1].append(evidence)
        elif isinstance(actual, Type):
            for variable, part in generics.pair(element, actual):
                found.setdefault(variable, ([], []))[0].append(part)
    return {each: generics.decide(each.__bound__, *given) for each, given in found.items()}


def _describe(value: Any) -> overloads.Given:
    if type(value) in (int, float, complex):
        return cast("complex", value)
    if isinstance(value, tuple | list):
        return tuple(map(_describe, value))
    with contextlib.suppress(AnnotationError):
        if isinstance(value, np.ndarray) and value.ndim:
            return types.SliceType(element_of(value.dtype), value.flags.writeable, value.ndim)
        if isinstance(value, cells.FixedArray):
            return value._type
        return (
            element_of(value.dtype)
            if isinstance(value, np.ndarray | np.generic)
            else type_of(type(value))
        )
    return None


def _convert(value: object, type: Type | None, name: str) -> Any:
    match type:
        case types.NumberType() if type not in types.PYTHON_NUMBERS.values():
            return _number(value, type, name)
        case types.F64 if isinstance(value, int):
            return float(value)
        case types.ComplexType() if isinstance(value, int | float | complex | np.number):
            return type.host(value)
        case types.VectorType(element=types.NumberType()) if isinstance(value, tuple | list) or (
            isinstance(value, np.ndarray) and value.ndim == 1
        ):
            cls = cells.class_of(type)
            return cls.from_buffer_copy(cells.pack(type, value, name)) if cls else value
        case types.TupleType() if isinstance(value, tuple) and len(value) == len(type.items):
            return tuple(_convert(*pair, name) for pair in zip(value, type.items, strict=True))
        case types.StringType() if isinstance(value, str):
            return np.frombuffer(value.encode(), np.uint8)
        case types.RecordType() | types.VectorType() if isinstance(value, np.void):
            return _convert(np.array([value]), types.SliceType(type, mutable=False), name)[0]
        case types.RecordType() | types.VectorType() if isinstance(value, _RECORDS):
            return value.__class__.from_buffer_copy(value)
        case types.SliceType(element=types.RecordType() | types.VectorType() as element):
            return _with_fields(value, element) if isinstance(value, np.ndarray) else value
        case types.RefType() if isinstance(value, np.ndarray):
            elements = types.SliceType(type.element, type.mutable)
            return _Reference(_convert(np.atleast_1d(value), elements, name))
        case types.RefType() if isinstance(value, _RECORDS):
            return _Reference((value.__class__ * 1).from_buffer(value))  # type: ignore[arg-type]
        case types.RefType(mutable=False) if not hasattr(value, "value"):
            return _Reference([_convert(value, type.element, name)])
        case types.DataclassType() if isinstance(value, type.cls):
            copy = object.__new__(value.__class__)
            for member in type.members:
                part = _convert(getattr(value, member.name), member.type, member.name)
                object.__setattr__(copy, member.name, part)
            return copy
    return value


def _number(value: object, type: types.NumberType, name: str) -> object:
    is_float = isinstance(value, float | np.floating)
    converts = isinstance(value, int | np.integer) or (is_float and type.is_float)
    return cells.as_number(type, value, name) if converts else value


def _with_fields(array: Any, element: Type) -> Any:
    """View an array of records so that its elements have attributes, and methods if possible."""
    cls, layout = cells.class_of(element), host_layout(element)
    if cls and isinstance(element, types.RecordType) and not array.dtype.names:
        array = _as_records(array, layout)
    if not cls or typelayout.compare(typelayout.of(array.dtype), layout):
        return array.view(np.recarray) if array.dtype.names else array
    if array.ndim == 1 and array.flags.c_contiguous:
        return (cls * len(array)).from_buffer(array if array.flags.writeable else array.copy())
    return array.view(_structs_of(cls))


def _as_records(array: Any, layout: typelayout.Layout) -> Any:
    """Take the last axes of plain numbers for one element, as a launch takes (k, 4) for a Quat."""
    for axis in range(1, array.ndim):
        rows = np.dtype((array.dtype, array.shape[axis:]))
        if not typelayout.compare(typelayout.of(rows), layout):
            flat = array.reshape(*array.shape[:axis], -1, copy=False)
            return flat.view(typelayout.to_dtype(layout))[..., 0]
    return array
