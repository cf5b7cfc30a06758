"""Turns a program's ctypes types and numpy dtypes into a kernel's types.

A ctypes structure gives only its fields' types, and the device works out the offsets by itself, so
that the two can be compared. A dtype is defined by its offsets, which are therefore kept.
"""

from __future__ import annotations

import ctypes
import dataclasses

import typelayout
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import AnnotationError, Member, RecordType, StoredType
from typelayout import Layout
from typelayout.printing import format_type


def type_of(source: object) -> StoredType:
    """Return the type for a ctypes type, a dtype, a numpy scalar type or a layout."""
    if isinstance(declared := getattr(source, "_kernel_type_", None), StoredType):
        return declared
    try:
        layout = typelayout.of(source)
    except typelayout.LayoutError as error:
        raise AnnotationError(str(error)) from None
    return dataclasses.replace(_declared(source, layout) or _read(layout, ()), measured=layout)


def _declared(source: object, layout: Layout) -> StoredType | None:
    """Read a ctypes class from its declaration, or return None if only its layout can be used."""
    if not isinstance(source, type):
        return None
    if issubclass(source, ctypes.Array) and isinstance(layout, typelayout.Array):
        return types.ArrayType(type_of(source._type_), layout.length)
    if not issubclass(source, ctypes.Structure | ctypes.Union):
        return None
    # A class with bit-fields, bases or anonymous members is read from its layout.
    whole = [f.name for f in layout.fields if not isinstance(f.layout, typelayout.BitField)]
    if not whole or whole != [name for name, *_ in source._fields_]:
        return None
    return RecordType(
        source.__name__,
        tuple(Member(name, type_of(member)) for name, member, *_ in source._fields_),
        is_union=issubclass(source, ctypes.Union),
        align=min(getattr(source, "_align_", 1), layout.align),
        pack=getattr(source, "_pack_", None) or None,
        cls=source,
    )


def _read(layout: Layout, enclosing: tuple[int, ...]) -> StoredType:
    match layout:
        case typelayout.Scalar(kind="complex"):
            return types.complex_of(_number(typelayout.Scalar("float", layout.size // 2, 1)))
        case typelayout.Scalar():
            return _number(layout)
        case typelayout.Enum():
            return types.EnumType(layout.name or "enum", _number(layout.base), layout.values)
        case typelayout.Array():
            return types.ArrayType(_read(layout.element, enclosing), layout.length)
        case typelayout.Pointer(target=target):
            is_void = isinstance(target, typelayout.Opaque) or id(target) in enclosing
            element = None if is_void else _read(target, enclosing)
            return types.PointerType(element, not layout.const)
        case typelayout.Struct() | typelayout.Union():
            fields = _members(layout, 0, (*enclosing, id(layout)))
            name, is_union = layout.name or "record", isinstance(layout, typelayout.Union)
            return RecordType(name, fields, is_union, layout.align, pack=1, size=layout.size)
    if layout.size == 0:
        raise AnnotationError(f"`{format_type(layout)}` has no bytes.", "Use a type with fields.")
    return types.ArrayType(types.U8, layout.size)


def _members(layout: Layout, start: int, enclosing: tuple[int, ...]) -> tuple[Member, ...]:
    members: list[Member] = []
    for field in layout.fields:
        inner, offset = field.layout, start + field.offset
        if isinstance(inner, typelayout.BitField):
            bits = inner.shift, inner.width
            members.append(Member(field.name, _read(inner.base, enclosing), offset, bits))
        elif field.name:
            members.append(Member(field.name, _read(inner, enclosing), offset))
        else:
            members += _members(inner, offset, enclosing)
    return tuple(members)


def _number(scalar: typelayout.Scalar) -> types.NumberType:
    family = "uint" if scalar.kind == "char" else scalar.kind
    for number in types.NUMBERS:
        if (number.family, number.size) == (family, scalar.size):
            return number
    fix = "Pass its bits as unsigned integers."
    raise AnnotationError(f"Python kernels have no `{format_type(scalar)}`.", fix)
