"""Rearranges a record's fields for the writers, whose targets cannot express every layout.

Bit-fields are grouped into integers, overlapping fields into unions, and names are made unique.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from typelayout.model import Array, BitField, Field, Layout, Scalar, Struct, Union


class BitUnit(Struct):
    """Bit-fields that share one integer, or a few bytes if no integer fits."""

    @property
    def storage(self) -> Layout:
        if self.size in (1, 2, 4, 8):
            return Scalar("uint", self.size, self.size)
        return Array(Scalar("uint", 1, 1), self.size)


def bit_range(field: Field) -> tuple[int, int]:
    if isinstance(field.layout, BitField):
        start = 8 * field.offset + field.layout.shift
        return start, start + field.layout.width
    return 8 * field.offset, 8 * field.end


def with_bit_units(record: Layout) -> list[Field]:
    """Return the fields, with each run of bit-fields as one `BitUnit` under their joined names."""
    if not any(isinstance(field.layout, BitField) for field in record.fields):
        return list(record.fields)
    is_union = isinstance(record, Union)
    groups = (
        [[f] for f in record.fields] if is_union else _runs(sorted(record.fields, key=bit_range))
    )
    fields: list[Field] = []
    for group, following in itertools.zip_longest(groups, groups[1:]):
        floor = fields[-1].end if fields and not is_union else 0
        ceiling = following[0].offset if following and not is_union else record.size
        first = group[0].layout
        fields.append(
            _unit(group, first, floor, ceiling) if isinstance(first, BitField) else group[0]
        )
    return fields


def _runs(fields: Iterable[Field]) -> list[list[Field]]:
    runs: list[list[Field]] = []
    for field in fields:
        run = runs[-1] if runs else []
        if run and isinstance(field.layout, BitField) and isinstance(run[0].layout, BitField):
            unit = max(field.layout.base.size, run[0].layout.base.size)
            if field.offset < run[-1].end or field.offset // unit == run[0].offset // unit:
                run.append(field)
                continue
        runs.append([field])
    return runs


def _unit(bits: Sequence[Field], first: BitField, floor: int, ceiling: int) -> Field:
    low, high = bits[0].offset, max(field.end for field in bits)
    sizes = (min(first.base.size, 8), 1, 2, 4, 8)
    windows = [(low - low % size, size) for size in sizes] + [(low, size) for size in sizes]
    fitting = ((at, size) for at, size in windows if floor <= at and high <= at + size <= ceiling)
    start, size = next(fitting, (low, high - low))
    fields = tuple(Field(field.name, field.offset - start, field.layout) for field in bits)
    return Field("_".join(field.name for field in bits), start, BitUnit(fields, size, 1))


def disjoint(record: Layout, fields: Sequence[Field]) -> list[Field]:
    """Sort the fields by offset, and wrap those that overlap in an anonymous union, as C needs."""
    if isinstance(record, Union):
        return [_arm(field, 0) for field in fields]
    ordered = sorted(fields, key=bit_range)
    spans: list[list[Field]] = []
    reach = 0
    for field in ordered:
        start, end = bit_range(field)
        if spans and start < reach:
            spans[-1].append(field)
        else:
            spans.append([field])
        reach = max(reach, end)
    return [span[0] if len(span) == 1 else _union(span) for span in spans]


def _union(fields: Sequence[Field]) -> Field:
    start, end = fields[0].offset, max(field.end for field in fields)
    return Field("", start, Union(tuple(_arm(field, start) for field in fields), end - start, 1))


def _arm(field: Field, start: int) -> Field:
    moved = Field(field.name, field.offset - start, field.layout)
    return moved if bit_range(moved)[0] == 0 else Field("", 0, Struct((moved,), moved.end, 1))


def distinct(names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """Make names unique. The last of equal names is kept, as a derived class hides its base's."""
    used, wanted, chosen = set(taken), set(names), []
    suffixes: dict[str, Iterator[int]] = {}
    for name in reversed(names):
        unique = name
        while unique in used or (unique != name and unique in wanted):
            unique = f"{name}_{next(suffixes.setdefault(name, itertools.count(1)))}"
        used.add(unique)
        chosen.append(unique)
    return chosen[::-1]
