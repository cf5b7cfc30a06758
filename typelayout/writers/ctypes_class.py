"""The ctypes type of a layout. Explicit padding fields put each member at its offset.

ctypes has no enums, small floats or complex numbers, so they become integers, bits and pairs.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from typelayout import storage
from typelayout.comparison.overlay import as_array
from typelayout.model import (
    Array,
    BitField,
    Enum,
    Field,
    Layout,
    Pointer,
    RecordLayout,
    Scalar,
    Union,
    is_anonymous,
    unwrapped,
)
from typelayout.printing import format_type
from typelayout.readers.from_ctypes import GAP, Record
from typelayout.reading import of

if TYPE_CHECKING:
    CType = type[ctypes._CDataType]
    Declaration = tuple[str, CType] | tuple[str, CType, int]

_SCALARS: dict[tuple[str, int], CType] = {
    ("bool", 1): ctypes.c_bool,
    ("char", 1): ctypes.c_char,
    ("float", 4): ctypes.c_float,
    ("float", 8): ctypes.c_double,
    **{(k, n): vars(ctypes)[f"c_{k}{8 * n}"] for k in ("int", "uint") for n in (1, 2, 4, 8)},
}
_RESERVED = ("_fields_", "_anonymous_", "_pack_", "_align_", "_layout_", "_swappedbytes_")


def to_ctypes(layout: object) -> Any:
    """A ctypes type with the same offsets and size."""
    writer = _ClassWriter()
    ctype = writer.ctype(of(layout))
    for record in writer.pointed_to:  # This list grows in the loop, which avoids recursion.
        writer.ctype(record)
    return ctype


class _ClassWriter:
    def __init__(self) -> None:
        # Holding the record keeps its id from being reused.
        self.classes: dict[int, tuple[RecordLayout, Record]] = {}
        self.pointed_to: list[RecordLayout] = []

    def ctype(self, layout: Layout) -> CType:
        match layout:
            case Scalar():
                return _scalar(layout)
            case Enum():
                return _scalar(layout.base)
            case Array():
                return self.ctype(layout.element) * layout.length
            case Pointer():
                return self._pointer(layout) or ctypes.c_void_p
            case RecordLayout():
                ctype = self._class(layout)
                if "_fields_" not in vars(ctype):
                    self._fill(ctype, layout)
                return ctype
        return ctypes.c_ubyte * layout.size

    def _pointer(self, pointer: Pointer) -> CType | None:
        wrappers, base = unwrapped(pointer)
        ctype: CType | None = None
        if isinstance(base, RecordLayout):
            if any(isinstance(wrapper, Array) for wrapper in wrappers):
                return ctypes.c_void_p  # ctypes cannot make an array of an incomplete struct.
            self.pointed_to.append(base)
            ctype = self._class(base)
        elif base.size:
            return ctypes.POINTER(self.ctype(pointer.target))
        for wrapper in wrappers:
            if isinstance(wrapper, Pointer):
                ctype = ctypes.POINTER(ctype) if ctype else ctypes.c_void_p
        return ctype

    def _class(self, record: RecordLayout) -> Record:
        if id(record) not in self.classes:
            base = ctypes.Union if isinstance(record, Union) else ctypes.Structure
            name = record.name if record.name.isprintable() and record.name else base.__name__
            self.classes[id(record)] = record, type(name, (base,), {})
        return self.classes[id(record)][1]

    def _fill(self, ctype: Any, record: RecordLayout) -> None:
        if isinstance(record, storage.BitUnit):
            ctype._fields_ = list(_bits(record))
            return
        is_union = isinstance(record, Union)
        fields = storage.disjoint(record, storage.with_bit_units(record))
        units = {field.layout.size for field in fields if _has_bits(field)}
        names = storage.distinct([field.name or "anonymous" for field in fields], _RESERVED)
        declared: list[Declaration] = []
        anonymous, end, align, is_packed = [], 0, 1, False
        for name, field in zip(names, fields, strict=True):
            layout = field.layout
            if isinstance(layout, storage.BitUnit) and not _has_bits(field):
                layout = layout.storage
            member = self.ctype(layout)
            align = max(align, ctypes.alignment(member))
            is_packed |= field.offset % max(ctypes.alignment(member), 1) != 0
            if field.offset > end:
                declared.append((f"{GAP}{end}", ctypes.c_ubyte * (field.offset - end)))
            end = max(end, field.end)
            # ctypes would merge units of different sizes, so those stay in structs of their own.
            if _has_bits(field) and len(units) == 1 and not is_union:
                assert isinstance(layout, storage.BitUnit)
                declared += _bits(layout, f"@{field.offset}")
                continue
            declared.append((name, member))
            if _has_bits(field) or is_anonymous(field):
                anonymous.append(name)
        if end < record.size:
            padding = record.size if is_union else record.size - end
            declared.append((f"{GAP}{end}", ctypes.c_ubyte * padding))
        if is_packed or record.size % align or align > record.align:
            ctype._pack_, ctype._layout_ = 1, "ms"
        if record.size % record.align == 0:
            ctype._align_ = record.align  # ctypes ignores this before Python 3.13.
        if anonymous:
            ctype._anonymous_ = anonymous
        ctype._fields_ = declared


def _has_bits(field: Field) -> bool:
    """Return whether a field is a unit of disjoint bit-fields that fits a ctypes integer."""
    unit = field.layout
    if not isinstance(unit, storage.BitUnit) or not isinstance(unit.storage, Scalar):
        return False
    spans = [storage.bit_range(each) for each in unit.fields]
    return all(a[1] <= b[0] for a, b in itertools.pairwise(spans))


def _bits(unit: storage.BitUnit, suffix: str = "") -> Iterator[Declaration]:
    """Declare the bit-fields. `suffix` keeps the padding of several units apart by name."""
    padding, end = _SCALARS["uint", unit.size], 0
    for field in unit.fields:
        assert isinstance(field.layout, BitField)
        start = storage.bit_range(field)[0]
        if start > end:
            yield f"{GAP}{end}{suffix}", padding, start - end
        base = field.layout.base
        kind = (base.base if isinstance(base, Enum) else base).kind
        ctype = _SCALARS["int", unit.size] if kind in ("int", "char") else padding
        yield field.name, ctype, field.layout.width
        end = start + field.layout.width
    if end < 8 * unit.size:
        yield f"{GAP}{end}{suffix}", padding, 8 * unit.size - end


def _scalar(scalar: Scalar) -> CType:
    if (halves := as_array(scalar)) and isinstance(halves.element, Scalar):
        return _scalar(halves.element) * 2
    if (scalar.kind, scalar.size) not in _SCALARS:
        # A small float is an integer that states its layout.
        bits = _SCALARS["uint", scalar.size]
        return type(format_type(scalar), (bits,), {"__typelayout__": scalar})
    ctype = _SCALARS[scalar.kind, scalar.size]
    is_big = scalar.byte_order == "big" and scalar.size > 1
    return getattr(ctype, "__ctype_be__", ctype) if is_big else ctype
