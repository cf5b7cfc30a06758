"""Compares the scanned Structures, dtypes and cffi structs with the native types of the same names.

Names are matched loosely (see `pairing_key`), so a pair that has nothing else in common is skipped.
"""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

import typelayout
from kernelabi.cxx.host.declarations import pairing_key
from kernelabi.dwarf.library import CType
from kernelabi.ffi import fixes
from kernelabi.ffi.problems import compared
from kernelabi.findings import Finding, exit_status, shown
from kernelabi.project.headers import DEVICE_SOURCES
from kernelabi.project.prototypes import NativeDeclarations, Origin
from kernelabi.scan.facts import HostDeclaration
from kernelabi.tools.analysis import pairs
from kernelabi.tools.audit import choices
from kernelabi.tools.reports import vendors
from kernelabi.tools.reports.tally import Tally, omission
from typelayout import Layout, LayoutError
from typelayout.comparison import flexible, names
from typelayout.model import members, reachable

_DTYPE_AFFIX = re.compile(r"^dtype|dtype$")


def names_of(declared: HostDeclaration) -> list[str]:
    """Lists the pairing keys of a host type. `particle_dtype` also pairs with `Particle`."""
    name = pairing_key(declared.name)
    is_dtype = isinstance(declared.type, np.dtype | None)
    return list(dict.fromkeys(filter(None, [name, _DTYPE_AFFIX.sub("", name) * is_dtype])))


def compare(
    declarations: Iterable[HostDeclaration],
    natives: NativeDeclarations,
    reached: Iterable[object],
    tally: Tally,
) -> None:
    """Compares each host type. Those `reached` through a prototype need no native name."""
    covered = {part for each in reached for part in _parts(each)}
    versions: defaultdict[tuple[str, str, str], list[HostDeclaration]] = defaultdict(list)
    unpaired: dict[object, HostDeclaration] = {}
    for declared in declarations:
        if name := next((name for name in names_of(declared) if name in natives.types), None):
            versions[name, declared.name, declared.place.file].append(declared)
        else:
            unpaired.setdefault(declared.type or declared.place, declared)
    seen: set[tuple[str, object]] = set()  # A type may have several names and variables.
    for (name, _, _), group in versions.items():
        group = [m for m in group if (name, id(m.type)) not in seen or m.type is None]
        seen.update((name, id(declared.type)) for declared in group)
        if group:
            _compare_versions(group, natives, name, tally)
            covered.update(part for declared in group for part in _parts(declared.type))
    for declared in unpaired.values():
        if (parts := _parts(declared.type)) and (parts[0] in covered or not parts[0].fields):
            continue
        reasons = (natives.obstacles.get(name) for name in names_of(declared))
        reason = next(filter(None, reasons), "no native type has this name")
        tally.omit(declared.name, reason, declared.place)


def _parts(host: object) -> list[Layout]:
    with contextlib.suppress(LayoutError):
        return reachable(typelayout.of(host))
    return []


def _compare_versions(
    group: Sequence[HostDeclaration], natives: NativeDeclarations, name: str, tally: Tally
) -> None:
    """Compares the definitions of one name in a file's branches, of which one must fit."""
    verdicts = []
    for declared in group:
        try:
            verdict = _verdict(declared, natives.types[name], tally, every_build=len(group) == 1)
            if name in natives.caveats and not exit_status(verdict):
                raise choices.Undecided(natives.caveats[name])
            verdicts.append(verdict)
        except (LayoutError, choices.Undecided) as error:
            tally.omit(declared.name, str(error).removesuffix("."), declared.place)
    if verdicts:
        tally.count("host type", group[0].name, group[0].place.file)
        tally.findings += choices.mildest(verdicts) if len(verdicts) == len(group) else ()


def _verdict(
    declared: HostDeclaration,
    definitions: dict[Origin, list[CType]],
    tally: Tally,
    every_build: bool,
) -> list[Finding]:
    if declared.type is None:
        raise LayoutError("the text does not show all of its fields")
    host = typelayout.of(declared.type)
    own = {o: types for o, types in definitions.items() if o.file == Path(declared.place.file)}
    related = {
        origin: alike
        for origin, types in (own or definitions).items()
        if (alike := [each for each in types if _are_related(host, each.layout)])
    }
    if not related:
        raise LayoutError("it shares only its name with the native type, and none of its fields")
    tally.sources.update(origin.file for origin in related)
    verdicts = {
        origin: choices.mildest(_findings(declared, host, each, origin) for each in types)
        for origin, types in related.items()
    }
    fitting, failing = (
        [o.arch for o, found in verdicts.items() if o.arch and bool(exit_status(found)) == fails]
        for fails in (False, True)
    )
    found = choices.in_build(*choices.best(verdicts, every_build))
    return vendors.contrasted(found, fitting, failing)


def _are_related(host: Layout, native: Layout) -> bool:
    ours, theirs = (
        [names.folded(field.name) for field in members(each)] for each in (host, native)
    )
    is_alike = len(ours) == len(theirs) or not set(ours).isdisjoint(theirs)
    return bool(ours) and (is_alike or not typelayout.compare(host, native))


def _findings(
    declared: HostDeclaration, host: Layout, native: CType, origin: Origin
) -> list[Finding]:
    def place(path: str) -> tuple[str, int]:
        return declared.place.file, declared.lines.get(
            re.split(r"[.\[]", path)[0], declared.place.line
        )

    where = f" ({shown(native.file)}:{native.line})" if native.file else ""
    is_dtype = isinstance(declared.type, np.dtype)
    found = list(
        pairs.compare(
            pairs.Host(declared.name, place, host, not is_dtype), native.name, native.layout, where
        )
    )
    is_for_device = is_dtype or origin.file.suffix in (*DEVICE_SOURCES, ".cuh", ".py")
    if not is_for_device and (mismatch := compared(host, flexible.fitted(native.layout, host))):
        if mismatch.severity == "note":
            return [omission(declared.name, f"all agrees, but {mismatch.reason}", declared.place)]
        # Neither side is a device here, so use the wording and the fix for host functions.
        is_ctypes = isinstance(declared.type, type)
        fix = fixes.struct(host, native.layout) if is_ctypes else fixes.cdef_struct(native.layout)
        facts = f"`{declared.name}` does not match `{native.name}`{where}"
        message = mismatch.problem(facts, fix).message
        found = [dataclasses.replace(found[0], message=message)]
    return found
