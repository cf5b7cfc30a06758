"""Which native declaration Python is held to, where one name has several."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from kernelabi import ffi
from kernelabi.cxx.host.declarations import folded
from kernelabi.dwarf.functions import CFunction
from kernelabi.findings import Finding
from kernelabi.project.inventory import Inventory
from kernelabi.project.prototypes import Natives, Origin
from kernelabi.scan.facts import ForeignCall, KernelLaunch
from kernelabi.scan.values import Place, Symbol


class Objection(Protocol):
    @property
    def severity(self) -> str: ...


T = TypeVar("T", bound=Objection)


class Undecided(Exception):
    """It is right under some macros that the build may define, and wrong under others."""


def mildest(verdicts: Iterable[Sequence[T]]) -> Sequence[T]:
    return min(verdicts, key=lambda verdict: ffi.gravity(each.severity for each in verdict))


def by_place(verdicts: Iterable[tuple[ForeignCall | KernelLaunch, list[Finding]]]) -> list[Finding]:
    """A call that goes to one of several functions or kernels must fit one of them."""
    found: list[Finding] = []
    uncertain: defaultdict[Place, list[list[Finding]]] = defaultdict(list)
    for call, verdict in verdicts:
        if call.is_certain:
            found += verdict
        else:
            uncertain[call.place].append(verdict)
    return found + [each for options in uncertain.values() for each in mildest(options)]


def best(verdicts: Mapping[Origin, Sequence[T]]) -> Sequence[T]:
    """It must fit one of the files. Raises `Undecided` if that hangs on a guess."""
    outcomes: defaultdict[Path, set[bool]] = defaultdict(set)
    for origin, verdict in verdicts.items():
        outcomes[origin.file].add(all(each.severity != "error" for each in verdict))
    if {True} not in outcomes.values() and {True, False} in outcomes.values():
        macros = sorted({macro for origin in verdicts for macro in origin.macros})
        raise Undecided(
            f"whether it fits depends on {', '.join(macros)}, which the build may or may not pass. "
            "State that under `defines`, or give a compile_commands.json"
        )
    return mildest(verdicts.values())


class Exports:
    """Tells which of the project's files belong to the library that a function is called on."""

    def __init__(self, inventory: Inventory, natives: Natives, used: Iterable[Symbol]) -> None:
        self._functions = natives.functions
        self._built_from = functools.cache(inventory.sources_of)
        self._root = inventory.root
        # A name that only one file declares shows that this file is in the library.
        self._known_parts: defaultdict[frozenset[str], set[Path]] = defaultdict(set)
        for symbol in used:
            files = {origin.file for origin in natives.functions.get(symbol.name, ())}
            if symbol.library and len(files) == 1:
                self._known_parts[symbol.library.stems] |= files

    def of(self, symbol: Symbol) -> Mapping[Origin, CFunction]:
        candidates = self._functions.get(symbol.name, {})
        stems = symbol.library.stems if symbol.library else None
        if not stems or len({origin.file for origin in candidates}) < 2:
            return candidates
        wanted = set(map(folded, stems))
        clues: list[Callable[[Path], bool]] = [
            lambda file: any(map(file.match, self._built_from(stems))),
            lambda file: any(Path(each).name == file.name for each in self._built_from(stems)),
            lambda file: _bare(file.name) in wanted,
            lambda file: not wanted.isdisjoint(map(_bare, self._folders(file))),
            lambda file: file in self._known_parts[stems],
        ]
        for belongs in clues:
            if chosen := {o: function for o, function in candidates.items() if belongs(o.file)}:
                return chosen
        return candidates

    def _folders(self, file: Path) -> Sequence[str]:
        inside = file.relative_to(self._root) if file.is_relative_to(self._root) else file
        return inside.parent.parts


def _bare(name: str) -> str:
    return folded(name.partition(".")[0].removeprefix("lib"))
