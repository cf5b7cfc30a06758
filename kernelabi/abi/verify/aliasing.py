"""Finds arrays that share memory although a `__restrict__` parameter promises that they do not.

Working in place is common and often right, so this only warns.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelabi.arrays.views import HOST, ArrayView, Place, may_overlap
from typelayout import Layout, Opaque

FIX = "pass separate arrays, or take `__restrict__` off both."


class Access(NamedTuple):
    """What a pointer parameter may do, and what it promises."""

    mutable: bool
    restrict: bool


def exclusive_pairs(parameters: Sequence[Access | None]) -> list[tuple[int, int]]:
    """List the positions of pointers that must not overlap. None is any other parameter."""
    pointers = [(position, access) for position, access in enumerate(parameters) if access]
    if not any(access.restrict for _, access in pointers):
        return []
    return [
        (first, second)
        for (first, a), (second, b) in itertools.combinations(pointers, 2)
        if (a.restrict or b.restrict) and (a.mutable or b.mutable)
    ]


def at_address(address: int, element: Layout, place: Place = HOST) -> ArrayView | None:
    """Return a view of one element, which is all that a bare address is known to point to."""
    element = element if element.size else Opaque(1)
    return ArrayView(None, address, (), (), element, True, place) if address else None


def overlapping(
    pairs: Sequence[tuple[int, int]], views: Sequence[ArrayView | None]
) -> Iterator[tuple[int, int]]:
    """A host array is copied for a launch, so it never overlaps a device array."""
    for first, second in pairs:
        a, b = views[first], views[second]
        if a and b and a.place.is_host == b.place.is_host and may_overlap(a, b):
            yield first, second


def problem(other: str) -> str:
    return (
        f"it shares memory with `{other}`, and one of them is `__restrict__`, so the compiler may "
        "reorder their reads and writes"
    )
