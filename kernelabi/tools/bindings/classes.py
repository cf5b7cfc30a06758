"""Writes layouts as Python annotations, and the classes that they need, in dependency order.

A Struct is laid out by C's rules, so each class gets the fewest extras that reproduce the device's
offsets: first `align=`, then `pack=`, and a padding field only for a gap that remains.
"""

from __future__ import annotations

import ctypes
import enum
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import typelayout
from kernelabi.abi.kinds import DataclassKind
from kernelabi.dwarf.scalars import VECTOR_PREFIX
from kernelabi.lang import structs
from kernelabi.lang.typesystem import scalars, types
from kernelabi.lang.typesystem.annotations import layout_of
from kernelabi.tools.bindings import names
from typelayout import Array, BitField, Enum, Field, Layout, Pointer, Scalar, Union, storage
from typelayout.model import RecordLayout
from typelayout.printing import format_type

_PREFIXES = {"int": "i", "uint": "u", "char": "u", "float": "f", "bfloat": "bf"}
_VECTOR = re.compile(rf"{VECTOR_PREFIX}[234]|__half2|__nv_bfloat162")
_LIBRARY = re.compile(
    r"(?P<template>Mat[234]|Quat(?=\[b?f))\[(?P<number>[iu]8|[iuf](16|32|64)|bf16)\]"
    r"|complex(?P<bits>64|128)|Philox"
)
_BYTE = Scalar("uint", 1, 1)
_OF_STRUCTS = {*dir(structs.Struct), *dir(type(ctypes.Structure)), "self", "ka", "np", "Literal"}
_OF_ENUMS = {*dir(enum.IntEnum), "mro", "name", "value"}

BITS = '''class _Bits:
    """A bit-field: `width` bits, from bit `start` of its struct."""

    def __init__(self, start: int, width: int, signed: bool = False) -> None:
        self.start, self.mask = start, (1 << width) - 1
        self.least = -(1 << width - 1) if signed else 0

    def __get__(self, struct: ka.Struct | ka.Union | None, owner: object) -> int:
        if struct is None:
            return self  # type: ignore[return-value]
        whole = int.from_bytes(bytes(struct), "little")
        return ((whole >> self.start) - self.least & self.mask) + self.least

    def __set__(self, struct: ka.Struct | ka.Union, value: int) -> None:
        if not 0 <= int(value) - self.least <= self.mask:
            raise OverflowError(f"The bit-field holds {self.least} to {self.least + self.mask}.")
        whole = int.from_bytes(bytes(struct), "little") & ~(self.mask << self.start)
        whole |= (int(value) & self.mask) << self.start
        size = ctypes.sizeof(struct)
        ctypes.memmove(ctypes.addressof(struct), whole.to_bytes(size, "little"), size)'''

_FLOAT8 = '''class {name}(ctypes.Structure):
    """One `ml_dtypes.{kind}`."""

    _fields_ = (("bits", ctypes.c_uint8),)
    __typelayout__ = typelayout.of(np.dtype([("bits", ml_dtypes.{kind})]))'''


class AnnotationText(NamedTuple):
    text: str
    align: int  # its alignment on the host
    remark: str = ""  # the C++ type, where `text` does not say it


class _Member(NamedTuple):
    field: Field
    annotation: AnnotationText


class Classes:
    def __init__(self, scope: names.Namespace, full_names: Mapping[Layout, str]) -> None:
        self.blocks: list[str] = []
        self.records: list[str] = []
        self._scope = scope
        self._full_names = full_names
        self._written: dict[object, AnnotationText] = {}

    def annotation(self, layout: Layout, suggestion: str) -> AnnotationText:
        """Returns a layout's annotation. `suggestion` names the class of an unnamed type."""
        match layout:
            case Array():
                element = self.annotation(layout.element, suggestion)
                text = f"ka.FixedArray[{element.text}, Literal[{layout.length}]]"
                return element._replace(text=text)
            case Pointer():
                return AnnotationText("ka.u64", 8, format_type(layout))
            case Scalar():
                return self._scalar(layout)
            case storage.BitUnit():
                return self.annotation(layout.storage, suggestion)
            case RecordLayout() | Enum():
                if layout not in self._written:
                    name = self._full_names.get(layout) or layout.name or suggestion
                    self._written[layout] = (
                        self._enum(layout, name)
                        if isinstance(layout, Enum)
                        else _of_library(layout)
                        or self._vector(layout)
                        or self._record(layout, name)
                    )
                return self._written[layout]
        return self.annotation(Array(_BYTE, layout.size), "")._replace(remark=format_type(layout))

    def dataclass(self, kind: DataclassKind, lines: Sequence[str]) -> str:
        if kind not in self._written:
            name = self._scope.claim(kind.name)
            body = "".join(f"\n    {line}" for line in lines or ["pass"])
            self.blocks.append(f"@dataclasses.dataclass\nclass {name}:{body}")
            self._written[kind] = AnnotationText(name, 1)
        return self._written[kind].text

    def _scalar(self, scalar: Scalar) -> AnnotationText:
        if scalar.kind == "bool":
            return AnnotationText("bool", 1)
        if scalar.kind == "complex":
            return AnnotationText(f"np.complex{8 * scalar.size}", scalar.size // 2)
        if scalar.size == 16:
            return AnnotationText("ka.FixedArray[ka.u64, Literal[2]]", 8, format_type(scalar))
        if scalar.kind in _PREFIXES:
            remark = "char" if scalar.kind == "char" else ""
            return AnnotationText(
                f"ka.{_PREFIXES[scalar.kind]}{8 * scalar.size}", scalar.size, remark
            )
        if scalar.kind not in self._written:
            name = self._scope.claim(scalar.kind)
            self.blocks.append(_FLOAT8.format(name=name, kind=scalar.kind))
            self._written[scalar.kind] = AnnotationText(name, 1)
        return self._written[scalar.kind]

    def _vector(self, record: RecordLayout) -> AnnotationText | None:
        axes = "".join(field.name for field in record.fields)
        if not _VECTOR.fullmatch(record.name) or axes not in ("xy", "xyz", "xyzw"):
            return None
        element = record.fields[0].layout
        align = types.VectorType(types.NumberType("uint", element.size), len(axes)).record.align
        if not isinstance(element, Scalar) or record.size != len(axes) * element.size:
            return None
        text = f"ka.Vec{len(axes)}[{self._scalar(element).text}]"
        return AnnotationText(text, max(align, element.size))

    def _enum(self, layout: Enum, original: str) -> AnnotationText:
        """Writes an IntEnum. That is passed as an i32, so other enums use their integer type."""
        name = self._scope.claim(original)
        members = names.python_names([member for member, _ in layout.values], _OF_ENUMS)
        values = tuple(zip(members, (value for _, value in layout.values), strict=True))
        lines = [f"{member} = {value}" for member, value in values]
        self.blocks.append(_class(f"{name}(enum.IntEnum)", layout, original, lines))
        as_i32 = Enum(Scalar("int", 4, 4), values, name)
        fits = values and all(value in types.I32.range for _, value in values)
        if fits and not typelayout.compare(as_i32, layout):
            return AnnotationText(name, 4)
        return self._scalar(layout.base)._replace(remark=name)

    def _record(self, record: RecordLayout, original: str) -> AnnotationText:
        name = self._scope.claim(original)
        fields = _fields(record)
        members = [
            _Member(field, self.annotation(field.layout, f"{name}_{field.name}"))
            for field in fields
        ]
        pack = _pack(record, members)
        natural = max((min(each.annotation.align, pack) for each in members), default=1)
        align = max(natural, min(record.align, structs.MAX_ALIGN))
        options = [f"ka.{'Union' if isinstance(record, Union) else 'Struct'}"]
        options += [f"align={align}"] * (align > natural)
        options += [f"pack={pack}"] * any(each.annotation.align > pack for each in members)
        lines = self._lines(list(self._padded(record, members, pack, align)))
        self.blocks.append(_class(f"{name}({', '.join(options)})", record, original, lines))
        self.records.append(name)
        return AnnotationText(name, align)

    def _padded(
        self, record: RecordLayout, members: Sequence[_Member], pack: int, align: int
    ) -> Iterator[_Member]:
        end, is_union = 0, isinstance(record, Union)
        for member in members:
            if member.field.offset > end + -end % min(member.annotation.align, pack):
                yield self._padding(end, member.field.offset)
            yield member
            end = max(end, member.field.end)
        if record.size > end + -end % align:
            yield self._padding(0 if is_union else end, record.size)

    def _padding(self, start: int, end: int) -> _Member:
        field = Field(f"_pad{start}", start, Array(_BYTE, end - start))
        return _Member(field, self.annotation(field.layout, ""))

    def _lines(self, members: Sequence[_Member]) -> list[str]:
        bits = [
            Field(bit.name, field.offset + bit.offset, bit.layout)
            for field, _ in members
            if isinstance(field.layout, storage.BitUnit)
            for bit in field.layout.fields
        ]
        originals = [field.name for field in (*(member.field for member in members), *bits)]
        # In a class, a field would hide a type of its name from the annotations.
        mentioned = {
            word for _, each in members for word in re.findall(r"(?<![.\w])\w+", each.text)
        }
        identifiers = names.python_names(originals, _OF_STRUCTS | mentioned | {"_Bits"})
        lines = [
            f"{name}: {each.text}" + (f"  # {names.escaped(each.remark)}" if each.remark else "")
            for name, (_, each) in zip(identifiers, members, strict=False)
        ]
        return lines + list(map(self._bit_field, identifiers[len(members) :], bits))

    def _bit_field(self, name: str, field: Field) -> str:
        assert isinstance(field.layout, BitField)
        base, start = field.layout.base, storage.bit_range(field)[0]
        self.annotation(base, name)  # This writes its enum's class, if it has one.
        signed = (base.base if isinstance(base, Enum) else base).kind == "int"
        return f"{name} = _Bits({start}, {field.layout.width}{', signed=True' * signed})"


def _of_library(record: RecordLayout) -> AnnotationText | None:
    """Recognises a type such as `Mat3[f32]` by its name, if its layout is the library's too."""
    if not (named := _LIBRARY.fullmatch(record.name)):
        return None
    from kernelabi.stdlib import matrices, quaternions, random

    if number := named["number"]:
        home = quaternions if named["template"] == "Quat" else matrices
        text = f"ka.{named['template']}[ka.{number}]"
        annotation = vars(home)[named["template"]][getattr(scalars, number)]
    elif bits := named["bits"]:
        text, annotation = f"ka.c{bits}", getattr(scalars, f"c{bits}")
    else:
        text, annotation = "ka.random.Philox", random.Philox
    own = layout_of(annotation)
    return None if typelayout.compare(own, record) else AnnotationText(text, own.align)


def _fields(record: RecordLayout) -> list[Field]:
    """Returns fields that a class can have: named, in order, not overlapping and not empty."""
    flat = storage.disjoint(record, [each for each in _flattened(record, 0) if each.layout.size])
    return [Field(_name(field), field.offset, field.layout) for field in flat]


def _flattened(record: RecordLayout, start: int) -> Iterator[Field]:
    for field in storage.with_bit_units(record):
        inner = field.layout
        if not field.name and type(inner) is type(record) and isinstance(inner, RecordLayout):
            yield from _flattened(inner, start + field.offset)
        else:
            yield Field(field.name, start + field.offset, inner)


def _name(field: Field) -> str:
    if isinstance(field.layout, storage.BitUnit):
        return f"{field.name}_bits"
    return field.name or ("union" if isinstance(field.layout, Union) else "struct")


def _pack(record: RecordLayout, members: Sequence[_Member]) -> int:
    """Returns the largest `pack=` at which no member's alignment pushes it past its offset."""
    pack = structs.MAX_ALIGN
    while any(
        (member.field.offset | record.size) % min(member.annotation.align, pack)
        for member in members
    ):
        pack //= 2
    return min(pack, max(record.align, 1))


def _class(head: str, layout: Layout, original: str, lines: Sequence[str]) -> str:
    summary = f'"""`{names.escaped(original)}`: {layout.size} byte{"s" * (layout.size != 1)}."""'
    body = "".join(f"\n    {line}" for line in lines)
    return f"class {head}:\n    {summary}" + (f"\n{body}" if lines else "")
