"""Builds the layout of a type from its DWARF entry.

DWARF does not state every alignment, and CUDA's omits more. A caller that can probe the compiler
passes `CompilerFacts`. Without them, alignments are inferred from the members. Along with each type
go `expressions`: pieces of C++ that may name its innermost struct or enum, for use in probes.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelabi.dwarf import scalars, symbols
from kernelabi.dwarf.entries import POINTERS, RECORDS, Die
from kernelabi.dwarf.scalars import Indescribable
from typelayout import Array, BitField, Enum, Field, Layout, Opaque, Pointer, Scalar, Struct, Union
from typelayout.model import MAX_MEMBERS, Function, LayoutError, unwrapped
from typelayout.serialization import MAX_SIZE

TypeExpressions = Sequence[str]

_UNNAMED = re.compile(r"__C\d+|\{.*|_Z.*")
_SUBOBJECT = re.compile(r"^_*SO__\d*")  # CUDA 13.0's name for a base without its tail padding
_VIRTUAL_MEMBER = re.compile(r"__vptr$|__v_|_vptr[.$]")
_VIRTUAL = "has virtual functions or bases, so it holds addresses that only the device knows"


class ProbedFacts(NamedTuple):
    state: str  # "value", "incomplete" or "abstract"
    align: int
    base: Die | None  # the underlying type of an enum


class CompilerFacts:
    """Supplies the facts that DWARF omits. This base class knows none."""

    def facts_of(
        self, die: Die, expressions: TypeExpressions
    ) -> tuple[ProbedFacts | None, str | None]:
        """Returns the known facts of a struct or enum, and the best expression for it."""
        return None, None

    def expressions_for(self, member: Die, owner: str | None) -> TypeExpressions:
        return ()

    def name_of(self, die: Die) -> str:
        return name_of(die)


class LayoutReader:
    def __init__(self, compiler: CompilerFacts | None = None) -> None:
        self._compiler = compiler or CompilerFacts()
        self._known: dict[int, Layout | Indescribable] = {}
        self._untied: list[tuple[Pointer, Die, TypeExpressions]] = []

    def layout(self, die: Die, expressions: TypeExpressions = ()) -> Layout:
        """Raises `Indescribable` if the type, or the target of a pointer, has no layout."""
        try:
            real = die.aliases[-1]
            if real.tag in POINTERS:
                return Pointer(self._target(real.type, expressions), _is_const(real.type))
            return self._layout(die, expressions)
        except (RecursionError, LayoutError):
            raise Indescribable("its members are nested too deeply") from None
        finally:
            self._tie_pointers()

    def _tie_pointers(self) -> None:
        """Reads the targets of member pointers, which were put off because of cycles."""
        while self._untied:
            pointer, target, expressions = self._untied.pop()
            try:
                pointer.tie(self._target(target, expressions))
                unwrapped(pointer)  # This refuses a cycle that passes through no struct.
            except (Indescribable, RecursionError, LayoutError):
                pointer.tie(Opaque(name=self._name(target.aliases[-1])))

    def _target(self, die: Die, expressions: TypeExpressions) -> Layout:
        return self._layout(die, expressions)

    def _name(self, die: Die) -> str:
        return self._compiler.name_of(die)

    def _layout(self, die: Die, expressions: TypeExpressions) -> Layout:
        if die.offset not in self._known:
            try:
                self._known[die.offset] = self._read(die, expressions)
            except Indescribable as error:
                self._known[die.offset] = error
        known = self._known[die.offset]
        if isinstance(known, Indescribable):
            raise known
        return known

    def _read(self, die: Die, expressions: TypeExpressions) -> Layout:
        *aliases, real = die.aliases
        if real.tag == "base_type":
            return scalars.fundamental(real, aliases)
        if aliases:
            return _as_declared(self._layout(real, expressions), aliases)
        match die.tag:
            case "array_type":
                layout = self._layout(die.type, expressions)
                for length in reversed(lengths(die)):
                    layout = Array(layout, length)
                if max(layout.size, *lengths(die), 0) > MAX_SIZE:
                    raise Indescribable("it is larger than memory")
                return layout
            case "enumeration_type":
                return self._enum(die, expressions)
            case tag if tag in RECORDS:
                return scalars.LIBRARY.get(die.name) or self._record(die, expressions)
            case tag if tag in POINTERS:
                pointer = Pointer(Opaque(), _is_const(die.type))
                self._untied.append((pointer, die.type, expressions))
                return pointer
            case "subroutine_type":
                return self._function(die)
            case "unspecified_type":
                return Opaque()
        raise Indescribable(f"a {die.tag.replace('_', ' ')} has no layout that a host could match")

    def _function(self, die: Die) -> Function:
        return Function(
            parameters=tuple(self._in_signature(p.type) for p in die.children("formal_parameter")),
            result=None if die.returns_void else self._in_signature(die.type),
            variadic=any(die.children("unspecified_parameters")),
        )

    def _in_signature(self, die: Die) -> Layout:
        try:
            return self._layout(die, ())
        except Indescribable:
            return Opaque(name="?")

    def _enum(self, die: Die, expressions: TypeExpressions) -> Enum:
        facts, _ = self._compiler.facts_of(die, expressions)
        base = self._layout(facts.base if facts and facts.base else die.type, ())
        if not scalars.is_integer(base):
            base = scalars.integer(die)
        assert isinstance(base, Scalar)
        modulus = 1 << 8 * base.size
        lowest = -modulus // 2 if base.kind in ("int", "char") else 0
        values = tuple(
            (symbols.unqualified(each.name), (_value(each) - lowest) % modulus + lowest)
            for each in die.children("enumerator")
        )
        return Enum(base, values, self._name(die))

    def _record(self, die: Die, expressions: TypeExpressions) -> Layout:
        name = self._name(die)
        facts, expression = self._compiler.facts_of(die, expressions)
        if facts and facts.state == "incomplete":
            return Opaque(name=name)
        if facts and facts.state == "abstract":
            raise Indescribable(f"`{name}` {_VIRTUAL}")
        if die.size == 0 and not any(die.children("member")):
            raise Indescribable(f"the compiler could not be asked for the members of `{name}`")
        align = facts.align if facts else declared_alignment([die])
        record = self._members(die, name, expression, align or die.size)
        return scalars.simplified(replace(record, align=align) if align else record)

    def _members(self, die: Die, name: str, expression: str | None, most: int) -> Struct | Union:
        """Builds a struct or union, with an alignment from its members, up to `most`."""
        inherited = list(
            itertools.islice(self._fields(die, name, expression, most), MAX_MEMBERS + 1)
        )
        uses = Counter(field.name for _, field in inherited)
        fields = tuple(
            # A base's member can be hidden by another of its name.
            replace(field, name=f"{base}_{field.name}")
            if base and field.name and uses[field.name] > 1
            else field
            for base, field in inherited
        )
        if not 0 <= die.size <= MAX_SIZE or any(f.offset < 0 or f.end > die.size for f in fields):
            raise Indescribable(f"the compiler places a member of `{name}` outside it")
        if die.tag != "union_type":
            _require_true_places(fields)
        align = max(_natural_alignment(fields, die.size, most), self._forced_alignment(die))
        return (Union if die.tag == "union_type" else Struct)(fields, die.size, align, name)

    def _forced_alignment(self, record: Die) -> int:
        """Returns the alignment forced by `alignas` on a member, a vector or a base class."""
        forced = [1]
        for member in _data_members(record):
            if _is_base(member):
                base = self._definition(member.type.aliases[-1])
                asked = declared_alignment([base]) or self._forced_alignment(base)
            else:
                asked = declared_alignment([member]) or _alignment_of_type(member.type)
            if asked and record.size % asked == 0 and _offset(member) % asked == 0:
                forced.append(asked)
        return max(forced)

    def _definition(self, record: Die) -> Die:
        return record

    def _fields(
        self, die: Die, owner: str, expression: str | None, most: int
    ) -> Iterator[tuple[str, Field]]:
        """Yields each member with the name of the base class that it comes from, or ""."""
        for member in _data_members(die):
            if _VIRTUAL_MEMBER.match(member.name) or member.get("virtuality"):
                raise Indescribable(f"`{owner}` {_VIRTUAL}")
            offset = _offset(member)
            real = member.type.aliases[-1]
            expressions = self._compiler.expressions_for(member, expression)
            if _is_base(member):
                base = re.sub(r"\W+", "_", _SUBOBJECT.sub("", name_of(real))).strip("_")
                for inner, field in self._fields(self._definition(real), owner, expression, most):
                    yield inner or base, replace(field, offset=offset + field.offset)
            elif member.get("bit_size") is not None:
                if member.name:
                    yield "", self._bit_field(member, expressions)
            elif not member.name:  # No probe can name the type of an anonymous struct or union.
                yield "", Field("", offset, self._members(real, "", expression, most))
            else:
                yield "", Field(member.name, offset, self._layout(member.type, expressions))

    def _bit_field(self, member: Die, expressions: TypeExpressions) -> Field:
        base, width = self._layout(member.type, expressions), int(member.get("bit_size"))
        if not (isinstance(base, Enum) or scalars.is_integer(base)) or width < 1:
            raise Indescribable(f"the bit-field `{member.name}` is no integer")
        assert isinstance(base, Scalar | Enum)
        offset, shift = divmod(_first_bit(member), 8)
        return Field(member.name, offset, BitField(base, shift, min(width, 8 * base.size)))


def name_of(die: Die) -> str:
    name = symbols.unqualified(die.name)
    return "" if _UNNAMED.fullmatch(name) else name


def lengths(array: Die) -> list[int]:
    return [_length(axis) for axis in array.children("subrange_type")]


def declared_alignment(entries: Sequence[Die]) -> int:
    """Returns the first valid alignment that one of the entries states, or 0."""
    stated = (die.get("alignment") for die in entries)
    return next((n for n in stated if n and 0 < n <= 1 << 30 and n.bit_count() == 1), 0)


def _length(axis: Die) -> int:
    """Clang and CUDA state a count, and GCC the last index, which wraps round for `T[0]`."""
    for attribute, more in (("count", 0), ("upper_bound", 1)):
        if (bound := axis.get(attribute)) is not None:
            if not axis.is_constant(attribute):
                raise Indescribable("the length of an array is known only at run time")
            return int(bound + more) % 2**64
    return 0


def _data_members(record: Die) -> Iterator[Die]:
    """DWARF 4 lists static members among the others, as declarations."""
    members = record.children("member", "inheritance")
    return (member for member in members if not member.get("declaration"))


def _is_base(member: Die) -> bool:
    return member.tag == "inheritance" or member.name.startswith("__b_")


def _offset(member: Die) -> int:
    location = member.get("data_member_location", 0)
    if isinstance(location, int):
        return int(location)  # In a damaged file it may be a bool.
    _plus_uconst, *uleb128 = location
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(uleb128))


def _first_bit(member: Die) -> int:
    """Returns a bit-field's offset in bits from the start of its struct."""
    if (start := member.get("data_bit_offset")) is not None:
        return int(start)
    # This counts down from the top of a storage unit, and wraps round if the field overhangs it.
    from_top = (int(member.get("bit_offset")) + 2**63) % 2**64 - 2**63
    return 8 * (_offset(member) + member.size) - from_top - int(member.get("bit_size"))


def _value(enumerator: Die) -> int:
    value = enumerator.get("const_value")
    return value if isinstance(value, int) else int.from_bytes(bytes(value), "little")


def _is_const(die: Die) -> bool:
    *aliases, real = die.aliases
    if any(alias.tag == "const_type" for alias in aliases):
        return True
    return real.tag == "array_type" and _is_const(real.type)


def _as_declared(layout: Layout, aliases: Sequence[Die]) -> Layout:
    """A typedef may give a struct another alignment."""
    align = declared_alignment(aliases)
    if align and isinstance(layout, Struct | Union) and layout.size % align == 0:
        return replace(layout, align=align)
    return layout


def _alignment_of_type(die: Die) -> int:
    """Returns an alignment that the layout would not show, such as an atomic's, or 0."""
    *aliases, real = die.aliases
    if declared := declared_alignment(aliases):
        return declared
    if real.get("GNU_vector"):
        size = real.size or real.type.aliases[-1].size * sum(lengths(real))
    elif real.tag == "array_type":
        return _alignment_of_type(real.type)
    else:
        size = real.size if real.size <= 16 and any(a.tag == "atomic_type" for a in aliases) else 0
    return size if 0 < size <= 1 << 30 and size.bit_count() == 1 else 0


def _require_true_places(fields: Sequence[Field]) -> None:
    """Refuses a full-width bit-field that starts mid-byte, since DWARF omits its bit offset."""
    for bits, after in itertools.pairwise(fields):
        is_number = isinstance(after.layout, Scalar | Enum)
        if isinstance(bits.layout, BitField) and is_number and after.offset < bits.end:
            raise Indescribable(f"the compiler does not say where the bits of `{after.name}` lie")


def _natural_alignment(fields: Sequence[Field], size: int, most: int) -> int:
    units = (f.layout.base if isinstance(f.layout, BitField) else f.layout for f in fields)
    align = max((unit.align for unit in units), default=1)
    while align > 1 and (
        align > most or size % align or any(f.offset % min(align, f.layout.align) for f in fields)
    ):
        align //= 2  # The struct must be packed.
    return align
