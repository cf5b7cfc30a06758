"""Reads the types and functions of host code from its DWARF.

A library is read as a whole, so one type without a layout must not stop the rest. Such a type
becomes `Opaque` with its true size, and a pointer to it points to an `Opaque` of size 0.
"""

from __future__ import annotations

import math
from dataclasses import replace

from kernelabi.dwarf.entries import POINTERS, RECORDS, Die
from kernelabi.dwarf.functions import CFunction, CParameter
from kernelabi.dwarf.index import Index
from kernelabi.dwarf.layouts import (
    LayoutReader,
    TypeExpressions,
    declared_alignment,
    lengths,
    name_of,
)
from kernelabi.dwarf.scalars import Indescribable
from typelayout import Array, Layout, Opaque, Pointer, Scalar, Struct
from typelayout.model import axes
from typelayout.serialization import MAX_SIZE

MAX_CALLBACK_DEPTH = 3  # Callbacks nested deeper than this are plain pointers.

_DOUBLE = Scalar("float", 8, 8, name="double")
_C_DIALECTS = {0x01, 0x02, 0x0C, 0x1D, 0x2C}  # In these languages a function needs no prototype.


class HostReader(LayoutReader):
    def __init__(self, index: Index, hides_private_types: bool = False) -> None:
        """A private struct is declared in a header, but defined only in a source file."""
        super().__init__()
        self._index = index
        self._hides_private_types = hides_private_types

    def layout(self, die: Die, expressions: TypeExpressions = ()) -> Layout:
        try:
            return super().layout(die)
        except Indescribable:
            return Pointer(Opaque()) if die.aliases[-1].tag in POINTERS else self._opaque(die)

    def function(self, die: Die, name: str, depth: int = 0) -> CFunction:
        """Describes the entry of a function, or of a function type."""
        listed = [
            parameter
            for child in die.children("formal_parameter", "GNU_formal_parameter_pack")
            for parameter in (
                [child] if child.tag == "formal_parameter" else child.children("formal_parameter")
            )
        ]
        parameters = [self._passed(self.declared(each, depth)) for each in listed]
        is_c = die.unit.root.get("language") in _C_DIALECTS
        if is_c and not die.source_of("prototyped").get("prototyped"):
            parameters = [_promoted(parameter) for parameter in parameters]
        returned = self._passed(CParameter("", self.layout(die.type)))
        result = None if die.returns_void else returned.layout
        variadic = any(die.children("unspecified_parameters"))
        return CFunction(name, tuple(parameters), result, variadic, *die.place)

    def declared(self, die: Die, depth: int = 0) -> CParameter:
        """Describes a parameter or a variable, and the function that it points to, if any."""
        real = die.type.aliases[-1]
        target = real.type.aliases[-1] if real.tag in POINTERS else real
        callback = None
        if target.tag == "subroutine_type" and depth < MAX_CALLBACK_DEPTH:
            callback = self.function(target, die.name, depth + 1)
        layout, is_restrict = self.layout(die.type), die.has_qualifier("restrict")
        return CParameter(die.name, layout, callback, die.is_reference, is_restrict)

    @staticmethod
    def _passed(parameter: CParameter) -> CParameter:
        """Makes an array opaque. By value it must be a SIMD vector, which has its own ABI."""
        layout = parameter.layout
        if isinstance(layout, Array):
            return replace(parameter, layout=Opaque(layout.size, layout.align, "vector"))
        return parameter

    def _read(self, die: Die, expressions: TypeExpressions) -> Layout:
        if die.tag == "unspecified_type" and "nullptr" in die.name:
            return Pointer(Opaque())
        if die.tag in RECORDS and die.get("declaration"):
            return self._layout(self._definition(die), ())
        if die.tag in RECORDS and die.get("byte_size") == 0 and not any(die.children("member")):
            # Only C has this.
            return Struct((), 0, declared_alignment([die]) or 1, self._name(die))
        try:
            return super()._read(die, expressions)
        except Indescribable:
            if (opaque := self._opaque(die)).size:
                return opaque
            raise

    def _definition(self, record: Die) -> Die:
        found = self._index.definition(record) if record.get("declaration") else record
        if found is None:
            raise Indescribable(f"`{record.name}` is only declared")
        return found

    def _is_private(self, target: Die) -> bool:
        *aliases, real = target.aliases
        definition = self._index.definition(real) or real
        if real.tag not in RECORDS or not _is_in_a_source_file(definition):
            return False
        typedefs = (alias for alias in aliases if alias.tag == "typedef" and alias.place[0])
        return definition is not real or not all(map(_is_in_a_source_file, typedefs))

    def _target(self, die: Die, expressions: TypeExpressions) -> Layout:
        if self._hides_private_types and self._is_private(die):
            return Opaque(name=self._name(die.aliases[-1]))
        try:
            layout = self._layout(die, ())
        except Indescribable:
            return Opaque(name=self._name(die.aliases[-1]))
        _, core = axes(layout)
        # This is C's idiom for a handle.
        if isinstance(core, Struct) and not (core.fields or core.size):
            return Opaque(name=core.name)
        return Opaque(name=core.name) if type(core) is Opaque else layout

    def _name(self, die: Die) -> str:
        return name_of(die) or self._index.typedef_name(die)

    def _opaque(self, die: Die) -> Opaque:
        """Describes a type by its size, or 0, and the largest alignment that this allows."""
        real = die.aliases[-1]
        real = self._index.definition(real) or real
        size = real.size
        if real.tag == "ptr_to_member_type":
            size = 16 if real.type.aliases[-1].tag == "subroutine_type" else 8
        elif real.tag == "array_type" and real.get("GNU_vector"):
            size = real.type.aliases[-1].size * math.prod(lengths(real))
        size = size if 0 <= size <= MAX_SIZE else 0
        natural = math.gcd(size, 16 if real.tag == "base_type" else 8) if size else 1
        return Opaque(size, declared_alignment([real]) or natural, self._name(real) or "?")


def _is_in_a_source_file(die: Die) -> bool:
    return (die.place[0] or "").endswith((".c", ".cc", ".cpp", ".cxx", ".cu", ".hip"))


def _promoted(parameter: CParameter) -> CParameter:
    """Turns `float` into `double`, as a call to a function without a prototype does."""
    layout = parameter.layout
    is_float = isinstance(layout, Scalar) and (layout.kind, layout.size) == ("float", 4)
    return replace(parameter, layout=_DOUBLE) if is_float else parameter
