"""The rules by which a host layout may be passed for a device layout.

The host must supply each of the device's fields at its offset. Names and nesting may differ, but if
the host has a field's name at another offset, in any naming style, that is a difference. A member
with a padding name is compared only if both sides have it as a number, or both as a struct.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from typelayout.comparison import flexible, leaves
from typelayout.comparison.arms import candidates
from typelayout.comparison.exchanges import exchanges
from typelayout.comparison.names import are_comparable, is_bytes, is_padding
from typelayout.comparison.overlay import (
    DifferenceStream,
    Overlay,
    as_array,
    has_data,
    holds,
    inside,
    may_be_data,
    own_name,
)
from typelayout.comparison.waivers import Waived, waive
from typelayout.differences import Difference, Differences
from typelayout.model import (
    Array,
    BitField,
    Field,
    Function,
    Layout,
    Opaque,
    Pointer,
    RecordLayout,
    Scalar,
    Union,
    is_anonymous,
    members,
)
from typelayout.reading import of
from typelayout.storage import bit_range

MAX_DIFFERENCES = 100

_SOME_BITS = Scalar("uint", 1, 1, name="part of a bit-field")


def compare(host: object, device: object, ignore: Iterable[str] = ()) -> list[Difference]:
    """List the differences that keep the device from reading the host's bytes.

    Fields come in the device's order, and the size comes last. Each side is a Layout, or what `of`
    takes. `ignore` holds paths such as "header.flags", whose meaning and offset are not compared.
    Only the first hundred differences are listed.
    """
    layouts = of(host), of(device)
    ours, theirs = (Field("", 0, layout) for layout in waive(*layouts, ignore))
    return Differences(_Comparison().differences(ours, theirs), *layouts)


def unread(host: Layout, device: Layout, ignore: Iterable[str] = ()) -> list[str]:
    """List the paths of the host's data that lies where the device has only padding."""
    host, device = waive(host, device, ignore)
    differences = _Coverage().visit(Field("", 0, device), Field("", 0, host))
    return [difference.path for difference in itertools.islice(differences, MAX_DIFFERENCES)]


def omitted(host: Layout, device: Layout, ignore: Iterable[str] = ()) -> list[str]:
    """List the paths of the device's numbers named `padding` for which the host has nothing."""
    comparison = _Comparison()
    comparison.differences(*(Field("", 0, layout) for layout in waive(host, device, ignore)))
    return comparison.omitted[:MAX_DIFFERENCES]


class _Scope(NamedTuple):
    """The device struct that bounds the search for a name, which keeps `from.x` from `to.x`."""

    record: Field
    is_whole: bool  # For the whole type, the search also covers any further bytes of the host's.

    def covers(self, offset: int) -> bool:
        return self.is_whole or self.record.offset <= offset < self.record.end


class _Comparison(Overlay):
    def __init__(self) -> None:
        super().__init__()
        self.omitted: list[str] = []
        self._targets: list[tuple[Field, Field]] = []  # It also keeps the caches' ids alive.
        self._followed: set[tuple[int, int]] = set()

    def differences(self, host: Field, device: Field) -> list[Difference]:
        found = self._compare_types(host, device) or exchanges(host, device, self)[:MAX_DIFFERENCES]
        for ours, theirs in self._targets:  # This list grows in the loop, which avoids recursion.
            if len(found) >= MAX_DIFFERENCES:
                break
            found += self._compare_types(ours, theirs)
        return sorted(found, key=lambda each: each.kind == "size" and not each.path)

    def _compare_types(self, host: Field, device: Field) -> list[Difference]:
        if isinstance(host.layout, Function) and isinstance(device.layout, Function):
            return self._signatures(host, host.layout, device, device.layout)
        if _is_leaf(host) and _is_leaf(device) and not isinstance(device.layout, Opaque):
            found = list(self._compare_leaves(host, device))
            if found:
                return found
        elif isinstance(host.layout, Opaque) and isinstance(device.layout, RecordLayout):
            found = [Difference("type", host, device)]
        elif isinstance(device.layout, RecordLayout):
            differences = self._fields(host, device, _Scope(device, is_whole=True))
            found = list(itertools.islice(differences, MAX_DIFFERENCES))
        else:
            found = list(itertools.islice(self.visit(host, device), MAX_DIFFERENCES))
        if host.layout.size != device.layout.size:
            found[MAX_DIFFERENCES - 1 :] = []
            found.append(Difference("size", host, device))
        return found

    def _signatures(
        self, host: Field, ours: Function, device: Field, theirs: Function
    ) -> list[Difference]:
        """Compare the arity of two functions, and queue their parameters and results."""
        surplus = len(ours.parameters) - len(theirs.parameters)
        if (
            surplus < 0
            or (surplus and not theirs.variadic)
            or bool(ours.result) != bool(theirs.result)
        ):
            return [Difference("signature", host, device)]
        pairs = zip(ours.parameters, theirs.parameters, strict=False)
        parts = {f"(parameter {number})": pair for number, pair in enumerate(pairs, 1)}
        if ours.result and theirs.result:
            parts["(result)"] = ours.result, theirs.result
        self._targets += (
            (Field(host.name + part, 0, mine), Field(device.name + part, 0, other))
            for part, (mine, other) in parts.items()
            if not isinstance(mine, Opaque) and not isinstance(other, Opaque)
        )
        return []

    def record(self, have: Field, want: Field) -> DifferenceStream:
        return self._fields(have, want, _Scope(want, is_whole=False))

    def _fields(self, host: Field, device: Field, scope: _Scope) -> DifferenceStream:
        fields = list(filter(may_be_data, device.layout.fields))
        if isinstance(device.layout, Union):
            arms = [f for f in fields if not is_padding(f.name) and has_data(f.layout)]
            fields = self._arms(host, device, arms, scope) if arms else []
        for field in fields:
            member = inside(device, field)
            if is_anonymous(field):
                yield from self._fields(host, member, scope)
            elif counterpart := self._same_named(
                host, member, field.name, scope
            ) or self._array_over_same_bytes(host, member):
                yield from self._counterparts(host, counterpart, member)
            elif not is_padding(field.name):
                yield from self.visit(host, member)
            elif field.name == "padding" and not self.trials and self._lacks(host, member):
                self.omitted.append(member.name)

    def _lacks(self, host: Field, device: Field) -> bool:
        """Return whether the host has neither data here, nor matching padding of this name."""
        *_, innermost = self.nested_at(host, device.offset)
        is_hole = isinstance(innermost.layout, RecordLayout) or not holds(innermost, device)
        padding = self.named_at(host, own_name(device), device.offset)
        return (
            is_hole
            and not self.fits(host, device)
            and not any(
                holds(field, device) and (is_bytes(field.layout) or self.fits(field, device))
                for field in padding
            )
        )

    def _arms(self, host: Field, union: Field, arms: list[Field], scope: _Scope) -> list[Field]:
        """Choose the arms to compare: all that the host names, or else any one that matches."""
        named = [
            arm
            for arm in arms
            for each in ([arm] if arm.name else members(arm.layout, arm.offset))
            if self._same_named(host, inside(union, each), each.name, scope)
        ]
        if named:
            return list({id(arm): arm for arm in named}.values())
        fitting = (a for a in candidates(host, union, arms) if self.fits(host, inside(union, a)))
        return [next(fitting, arms[0])]

    def _same_named(self, host: Field, device: Field, name: str, scope: _Scope) -> Field | None:
        """Find the host's field of this name in a struct around these bytes.

        A field at the device's offset is preferred to one elsewhere.
        """
        elsewhere = None
        while True:
            for counterpart in self.named(host, name):
                has_padding_name = is_padding(name) or is_padding(own_name(counterpart))
                if has_padding_name and not are_comparable(counterpart.layout, device.layout, name):
                    continue
                if counterpart.offset == device.offset:
                    return counterpart
                # A loose match may belong to another device member, as `t` does beside `T`.
                is_loose = has_padding_name or own_name(counterpart) != name
                others = self.named_at(scope.record, own_name(counterpart), counterpart.offset)
                if scope.covers(counterpart.offset) and not (is_loose and any(others)):
                    elsewhere = elsewhere or counterpart
            part = self.first_at(host, device.offset)
            # No other step compares a number with a padding name, so it is sought at any depth,
            # and also in a host struct that ends before it.
            if not part and is_padding(name):
                part = self.first_at(host, scope.record.offset)
            if not part or not (is_padding(name) or _may_contain(part.layout, device.layout)):
                return elsewhere
            host = part

    def _array_over_same_bytes(self, host: Field, device: Field) -> Field | None:
        """Find a host array that covers exactly the device's, as a renamed member would."""
        if not isinstance(device.layout, Array) or len(parts := self.at(host, device.offset)) != 1:
            return None
        arrays = (part for part in (host, *parts) if isinstance(part.layout, Array))
        return next((part for part in arrays if holds(part, device) and holds(device, part)), None)

    def _counterparts(self, around: Field, host: Field, device: Field) -> DifferenceStream:
        """Compare a host field and a device field that are meant to be the same member."""
        ours, theirs = host.layout, device.layout
        if isinstance(theirs, Waived):
            has_bits = isinstance(ours, BitField) or isinstance(theirs.original, BitField)
            if ours.size != theirs.size and not has_bits:
                yield Difference("size", host, Field(device.name, device.offset, theirs.original))
        elif isinstance(ours, Waived) or (
            isinstance(theirs, BitField) and self._covers(host, device)
        ):
            return
        elif host.offset != device.offset:
            yield Difference("offset", host, device)
        elif _is_leaf(host) and _is_leaf(device):
            yield from self._compare_leaves(host, device)
        elif isinstance(ours, Array) and isinstance(theirs, Array) and _reshaped(ours, theirs):
            if ours.length != theirs.length:
                yield Difference("length", host, device)
            else:
                first = (
                    Field(f"{f.name}[0]", f.offset, a.element)
                    for f, a in ((host, ours), (device, theirs))
                )
                yield from self._compare_types(*first)
        elif (
            isinstance(ours, Array) and isinstance(theirs, RecordLayout) and ours.size > theirs.size
        ):
            yield next(self.visit(host, device), Difference("length", host, device))
        else:
            # A shorter member may go on in the fields after it, unless it has a padding name.
            is_all = ours.size >= theirs.size or is_padding(own_name(host))
            yield from self.visit(host if is_all else around, device)

    def leaf(self, have: Field, want: Field) -> DifferenceStream:
        if isinstance(have.layout, Waived) and holds(have, want):
            return
        if isinstance(want.layout, BitField) and self._covers(have, want):
            return
        if (
            leaves.is_integer(want.layout)
            and want.layout is not _SOME_BITS
            and self._is_bit_fields(have, want)
        ):
            return
        if not isinstance(have.layout, RecordLayout) and not as_array(have.layout):
            if not have.offset <= want.offset < have.end:
                yield Difference("missing", None, want)
            elif want.layout is not _SOME_BITS or not leaves.is_integer(have.layout):
                yield from self._compare_leaves(have, want)
            return
        parts = self.at(have, want.offset)
        if not parts:
            yield Difference("missing", None, want)
        elif len(parts) == 1 or not any(self.fits(part, want) for part in parts):
            yield from self.visit(max(parts, key=lambda part: _similarity(part, want)), want)

    def _compare_leaves(self, host: Field, device: Field) -> DifferenceStream:
        ours, theirs = host.layout, device.layout
        if isinstance(ours, Waived):
            yield Difference("width", Field(host.name, host.offset, ours.original), device)
        elif kind := "type" if theirs is _SOME_BITS else leaves.disagreement(host, device):
            yield Difference(kind, host, device)
        elif isinstance(ours, Pointer) and isinstance(theirs, Pointer) and not self.trials:
            if _are_code_and_data(ours.target, theirs.target):
                yield Difference("type", host, device)
            self._follow(host.name, ours.target, device.name, theirs.target)

    def _follow(self, our_path: str, ours: Layout, their_path: str, theirs: Layout) -> None:
        pair = id(ours), id(theirs)
        are_functions = isinstance(ours, Function) and isinstance(theirs, Function)
        if not (are_functions or (ours.size and theirs.size)) or pair in self._followed:
            return
        self._followed.add(pair)
        theirs = flexible.fitted(theirs, ours)
        if isinstance(ours, Scalar) and isinstance(theirs, RecordLayout | Array) and ours.size > 1:
            ours = Array(ours, max(theirs.size // ours.size, 1))  # As `float*` for `float4*`.
        self._targets.append(
            (
                Field(f"{_shortened(our_path)}->", 0, ours),
                Field(f"{_shortened(their_path)}->", 0, theirs),
            )
        )

    def _covers(self, host: Field, bits: Field) -> bool:
        """Return whether each byte of a bit-field lies in one of the host's integers."""
        offsets = range(bits.offset, bits.end)
        return all(self.fits(host, Field(bits.name, offset, _SOME_BITS)) for offset in offsets)

    def _is_bit_fields(self, host: Field, integer: Field) -> bool:
        """Return whether the host divides one of the device's integers into bit-fields."""
        parts = list(self.overlapping(host, integer.offset, integer.end))
        return bool(parts) and all(
            isinstance(p.layout, BitField) and holds(integer, p) for p in parts
        )


class _Coverage(Overlay):
    """Finds host fields that the device never reads. Here `want` is the host, `have` the device."""

    def record(self, have: Field, want: Field) -> DifferenceStream:
        fields = [inside(want, f) for f in want.layout.fields if not is_padding(f.name)]
        if not isinstance(want.layout, Union) or not any(self.fits(have, f) for f in fields):
            for field in fields:
                yield from self.visit(self._under_padding_name(have, field) or have, field)

    def _under_padding_name(self, device: Field, host: Field) -> Field | None:
        """Find the device's `padding` for the host's `Padding`, which is not a padding name."""
        for counterpart in self.named_at(device, own_name(host), host.offset):
            name = own_name(counterpart)
            if is_padding(name) and are_comparable(host.layout, counterpart.layout, name):
                return counterpart
        return None

    def leaf(self, have: Field, want: Field) -> DifferenceStream:
        if isinstance(have.layout, RecordLayout | Array):
            is_read = any(self.fits(p, want) for p in self.overlapping(have, want.offset, want.end))
        else:
            (start, end), (low, high) = bit_range(have), bit_range(want)
            is_read = start < high and low < end
        if not is_read:
            yield Difference("missing", None, want)


def _are_code_and_data(*targets: Layout) -> bool:
    """Return whether one target is a function and the other is data. `void` may be either."""
    return any(isinstance(t, Function) for t in targets) and any(t.size for t in targets)


def _is_leaf(field: Field) -> bool:
    return not isinstance(field.layout, RecordLayout | Array)


def _may_contain(outer: Layout, member: Layout) -> bool:
    """Return whether `outer` may hold the member, as opposed to being that member itself."""
    if outer.size != member.size:
        return outer.size > member.size
    return isinstance(outer, Union) or (len(outer.fields) == 1 and isinstance(member, Array))


def _reshaped(host: Array, device: Array) -> bool:
    """Return whether two arrays differ in shape, other than by one of them being flat."""
    both_have_rows = all(isinstance(each.element, RecordLayout | Array) for each in (host, device))
    return host.size != device.size or (both_have_rows and host.length != device.length)


def _similarity(host: Field, device: Field) -> tuple[bool, bool]:
    """Rank a host field among overlapping ones, to report the one that was most likely meant."""
    return bit_range(host)[0] == bit_range(device)[0], host.end == device.end


def _shortened(path: str) -> str:
    """Keep only the end of a long path, which would grow without bound along a pointer chain."""
    return path if len(path) < 200 else "…" + path[-100:]
