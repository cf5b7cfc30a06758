"""The descriptions that a front end gives of its kernels, variables and device functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kernelabi.abi import index_space
from kernelabi.abi.kinds import Parameter, PointerKind, Slot
from kernelabi.abi.verify import aliasing
from typelayout import Layout
from typelayout.model import Function


@dataclass(frozen=True)
class LaunchLimits:
    """The constraints that a kernel puts on a launch. `None` means no constraint."""

    max_threads: int | None = None
    block: tuple[int, int, int] | None = None
    grid_ndim: int | None = None
    block_ndim: int | None = None
    collective: bool = False  # With barriers or warp operations, `forall` must not split a block.
    index_ndim: int | None = None  # It calls `ka.index`, so `forall` must give this many axes.
    cooperative: bool = False  # It calls `ka.grid_sync`.

    @classmethod
    def of_bounds(cls, most: Sequence[int] | None, exactly: Sequence[int] | None) -> LaunchLimits:
        """Build the limits from a block's largest extents, or from its required extents."""
        x, y, z, *_ = (*(exactly or ()), 1, 1, 1)
        return cls(math.prod(most) if most else None, (x, y, z) if exactly else None)


class RequiredShape(NamedTuple):
    """What the code for one architecture demands of a launch. Tables do not store it."""

    block: tuple[int, int, int] | None
    cluster: tuple[int, int, int] | None  # It divides the grid. None if the launch must choose it.


def cluster_of(
    extents: Sequence[int] | None, is_explicit: bool, counts_clusters: bool
) -> tuple[int, int, int] | None:
    """Read `.reqnctapercluster`, `.explicitcluster` and `.blocksareclusters`."""
    if is_explicit and not extents:
        return None
    x, y, z, *_ = (*(extents if extents and not counts_clusters else ()), 1, 1, 1)
    return max(x, 1), max(y, 1), max(z, 1)


@dataclass(frozen=True)
class Signature:
    """A kernel. `name` is the source's, such as "geo::step<double>"; `entry` is the PTX's."""

    name: str
    entry: str
    parameters: tuple[Parameter, ...]
    limits: LaunchLimits = LaunchLimits()

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    @functools.cached_property
    def _exclusive_pairs(self) -> Sequence[tuple[int, int]]:
        """The positions of parameters that must not overlap. Only C++ has any."""
        kinds = (parameter.kind for parameter in self.parameters)
        return aliasing.exclusive_pairs(
            [
                aliasing.Access(kind.mutable, kind.restrict)
                if isinstance(kind, PointerKind) and not isinstance(kind.element, Function)
                else None
                for kind in kinds
            ]
        )


def index_slots(kernel: Signature) -> list[Slot]:
    return index_space.slots(ndim) if (ndim := kernel.limits.index_ndim) else []


def slots_of(kernel: Signature) -> list[Slot]:
    """Return the `.param`s of a kernel's entry."""
    return [slot for each in kernel.parameters for slot in each.kind.slots] + index_slots(kernel)


def sizes_of(kernel: Signature) -> list[int]:
    return [slot.layout.size for slot in slots_of(kernel)]


def restricted_slots(kernel: Signature) -> list[int]:
    """Return the positions of the `.param`s that are `__restrict__` pointers."""
    kinds = (each.kind for each in kernel.parameters for _ in each.kind.slots)
    return [n for n, kind in enumerate(kinds) if isinstance(kind, PointerKind) and kind.restrict]


@dataclass(frozen=True)
class VariableDeclaration:
    """A `__constant__` or `__device__` variable. `name` is the source's; `symbol` is the PTX's."""

    name: str
    symbol: str
    space: Literal["const", "global"]
    layout: Layout


class Storage(NamedTuple):
    space: str  # The PTX state space.
    size: int


@dataclass(frozen=True)
class Declarations:
    """What a binary's code defines, whether or not it has tables."""

    target: str  # The oldest architecture, if there are several.
    entries: Mapping[str, Signature]  # These have only what the code itself says.
    variables: Mapping[str, Storage]  # The keys are symbols.
    clusters: Mapping[str, tuple[int, int, int] | None]  # By entry, as in `RequiredShape`.


@dataclass(frozen=True)
class Prototype:
    """A device function that C++ and Python link through. `result` is `None` for void."""

    name: str
    symbol: str
    parameters: tuple[Parameter, ...]
    result: Layout | None
