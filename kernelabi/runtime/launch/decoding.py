"""Decodes a launch's parameter bytes into named Python values, which `driver.trace` shows."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

import typelayout
from kernelabi.abi.signature import Signature, index_slots
from kernelabi.abi.verify import values
from typelayout import Enum, Layout, Pointer
from typelayout.comparison.names import is_padding


def decode(signature: Signature, parameters: Sequence[bytes]) -> dict[str, object]:
    """Each argument by name. One with several slots, such as a slice, is a dict of them."""
    remaining = iter(parameters)
    decoded: dict[str, object] = {}
    for parameter in signature.parameters:
        slots = parameter.kind.slots
        parts = {
            slot.name: _value(slot.layout, data)
            for slot, data in zip(slots, itertools.islice(remaining, len(slots)), strict=True)
        }
        if parts:
            decoded[parameter.name] = parts if len(parts) > 1 else parts[slots[0].name]
    for slot, data in zip(index_slots(signature), remaining, strict=False):
        decoded[f"index.{slot.name}"] = _value(slot.layout, data)
    return decoded


def _value(layout: Layout, data: bytes) -> object:
    if isinstance(layout, Pointer):
        return int.from_bytes(data, "little")
    try:
        value = _plain(values.unpack(layout, data))
    except typelayout.LayoutError:
        return data.hex()
    if isinstance(layout, Enum):
        return next((name for name, number in layout.values if number == value), value)
    return value


def _plain(value: np.ndarray | np.generic) -> object:
    if isinstance(value, np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.void) and value.dtype.names:
        return {name: _plain(value[name]) for name in value.dtype.names if not is_padding(name)}
    if isinstance(value, np.floating):
        return float(str(value))  # the shortest number that gives these bits
    return value.tobytes().hex() if isinstance(value, np.void) else value.item()
