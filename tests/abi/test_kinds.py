"""What tables store of each kind of parameter."""

from __future__ import annotations

from dataclasses import dataclass

import pytest

from kernelabi.abi.kinds import KINDS, Kind
from kernelabi.abi.tables.encoding import stored_fields


def test_stored_names_never_change():
    stored = {name: [field for field, *_ in stored_fields(kind)] for name, kind in KINDS.items()}
    assert stored == {
        "Value": ["element"],
        "Undescribed": ["element", "reason"],
        "Unverified": ["element"],
        "RawPointer": ["element", "mutable", "reference", "restrict"],
        "Ref": ["element", "mutable"],
        "ThreadSlice": ["element", "mutable"],
        "Slice": ["element", "mutable", "ndim"],
        "Slice1D": ["element", "mutable", "ndim"],
        "SharedSlice": ["element"],
        "Text": [],
        "ConstExpr": ["element", "data"],
        "Bundle": ["name", "members"],
        "Callable": ["declared", "function"],
    }


def test_a_field_that_tables_cannot_store_is_named():
    @dataclass(frozen=True)
    class TextureKind(Kind):
        scale: float

    with pytest.raises(TypeError, match=r"cannot store `TextureKind\.scale: float`.*add a codec"):
        list(stored_fields(TextureKind))
