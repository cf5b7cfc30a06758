"""A C function of the host, as its compiler describes it."""

from __future__ import annotations

from dataclasses import dataclass

from typelayout import Layout


@dataclass(frozen=True)
class CParameter:
    """A reference is a `Pointer`. A type with no plain bytes is `Opaque`, with its true size."""

    name: str  # empty if it has none
    layout: Layout
    callback: CFunction | None = None  # what a function pointer points to


@dataclass(frozen=True)
class CFunction:
    name: str
    parameters: tuple[CParameter, ...]
    result: Layout | None  # None for void
    variadic: bool = False  # also for C's `int f();`, which says nothing of its parameters
    file: str | None = None
    line: int | None = None
