"""Which number types convert to which with no cast."""

from __future__ import annotations

from collections.abc import Collection

from kernelabi.lang.typesystem.types import NUMBERS, NumberType


def widens(source: NumberType, to: NumberType) -> bool:
    """Whether a number converts with no cast. Every integer converts to every float."""
    if to.is_float:
        return not source.is_float or source == to or source.size < to.size
    if source.is_float:
        return False
    return to.range.start <= source.range.start and source.range.stop <= to.range.stop


def holding(numbers: Collection[NumberType]) -> NumberType | None:
    """Return the smallest type that all widen to. A u64 and a signed integer have none."""
    is_float = any(number.is_float for number in numbers)
    candidates = (each for each in NUMBERS if each.is_float == is_float)
    return next((each for each in candidates if all(widens(n, each) for n in numbers)), None)
