"""The numpy dtype of a layout, with explicit offsets.

numpy has no enums, pointers or bit-fields, so each becomes the integer that holds it.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator

import numpy as np

from typelayout import storage
from typelayout.model import (
    Array,
    Enum,
    Field,
    Layout,
    LayoutError,
    Pointer,
    RecordLayout,
    Scalar,
    axes,
    is_anonymous,
)
from typelayout.printing import format_type
from typelayout.readers.from_numpy import ML_DTYPES, Dtype
from typelayout.reading import of

_MAX_SIZE = (1 << 31) - 1
_CODES = {"bool": "b", "char": "S", "int": "i", "uint": "u", "float": "f", "complex": "c"}
_ML_NAMES = {kind: name for name, kind in ML_DTYPES.items()}


def to_dtype(layout: object) -> Dtype:
    """A dtype with the same offsets and size."""
    return _dtype(of(layout), {})


def _dtype(layout: Layout, seen: dict[int, Dtype]) -> Dtype:
    if layout.size > _MAX_SIZE:
        raise LayoutError(
            f"`{format_type(layout)}` takes {layout.size} bytes, more than a dtype can."
        )
    if isinstance(layout, storage.BitUnit):
        return _dtype(layout.storage, {})
    if id(layout) not in seen:
        seen[id(layout)] = (
            _record(layout, seen) if isinstance(layout, RecordLayout) else _plain(layout, seen)
        )
    return seen[id(layout)]


def _plain(layout: Layout, seen: dict[int, Dtype]) -> Dtype:
    match layout:
        case Array():
            shape, layout = axes(layout)
            try:
                return np.dtype((_dtype(layout, seen), shape))
            except ValueError as error:
                raise LayoutError(
                    f"numpy has no such array of `{format_type(layout)}`: {error}"
                ) from None
        case Enum():
            return _dtype(layout.base, seen)
        case Pointer():
            return np.dtype(np.uint64)
        case Scalar(kind="int" | "uint", size=16):
            return np.dtype((np.uint64, 2))
        case Scalar(kind, size, _, order):
            # ml_dtypes is imported late, because only users of its small floats need it.
            dtype: Dtype = np.dtype(
                vars(importlib.import_module("ml_dtypes"))[_ML_NAMES[kind]]
                if kind in _ML_NAMES
                else f"{_CODES[kind]}{size}"
            )
            return dtype.newbyteorder(">") if order == "big" else dtype
    return np.dtype(f"V{layout.size}")


def _record(layout: RecordLayout, seen: dict[int, Dtype]) -> Dtype:
    fields = list(_flat_fields(layout, 0))
    formats = [_dtype(field.layout, seen) for field in fields]
    align = max((member.alignment for member in formats), default=1)
    is_aligned = (
        layout.size % align == 0
        and align <= layout.align
        and all(
            field.offset % member.alignment == 0
            for field, member in zip(fields, formats, strict=True)
        )
    )
    names = storage.distinct([field.name or "unnamed" for field in fields])
    return structured(names, formats, [field.offset for field in fields], layout.size, is_aligned)


def structured(
    names: list[str], formats: list[Dtype], offsets: list[int], size: int, align: bool = False
) -> Dtype:
    return np.dtype(
        {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}, align=align
    )


def _flat_fields(record: Layout, offset: int) -> Iterator[Field]:
    for field in storage.with_bit_units(record):
        if is_anonymous(field) and not isinstance(field.layout, storage.BitUnit):
            yield from _flat_fields(field.layout, offset + field.offset)
        else:
            yield Field(field.name, offset + field.offset, field.layout)
