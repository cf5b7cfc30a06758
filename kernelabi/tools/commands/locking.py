"""`lock` stores the interfaces of sources, and `check --locked` and `diff` compare them.

A lockfile's entries are keyed by file, with a suffix after " @ " for a further build or an
architecture whose interface differs.
"""

from __future__ import annotations

import copy
import dataclasses
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from kernelabi.cxx.source import Source
from kernelabi.cxx.unit import prepare
from kernelabi.dwarf import escapes
from kernelabi.findings import Failure, Finding, Severity, counted, exit_status, shown
from kernelabi.project.files import Project, is_binary, is_cxx, is_ptx, is_python
from kernelabi.target import Target
from kernelabi.tools.analysis.file_analysis import count, of_project, run
from kernelabi.tools.analysis.model import Analyses, AnalysisRequest
from kernelabi.tools.lockfile import changes, document
from kernelabi.tools.lockfile.document import Table
from kernelabi.tools.lockfile.interface import Interface
from kernelabi.tools.reports import output, places
from kernelabi.tools.reports.tally import omission

_Side = dict[str, tuple[Table, Source | None]]  # one side of a diff; a lockfile has no source
_ARCHITECTURE = re.compile(r"( @) (?:sm_|compute_|gfx)\d\S*")  # as `_keys` writes it


def lock(project: Project, jobs: int | None) -> tuple[list[Finding], str]:
    """Writes the lockfile. If files are named, only their entries are replaced."""
    file = project.lockfile
    kept = document.read(file) if project.named and file.exists() else {}
    analyses = of_project(project, jobs)
    if problems := _problems(analyses):
        return problems, f"{shown(file)} was not written."
    if not any(found.interface for _, found in analyses):
        raise Failure("There is nothing to lock: these files have no kernel, variable or type.")
    names = {_name(source, file) for source, _ in analyses}
    kept = {
        key: document.encode(document.decode(table, file))
        for key, table in kept.items()
        if _file_of(key) not in names and (file.parent / _file_of(key)).exists()
    }
    output.write(document.dumps(kept | _entries(analyses, file)), file)
    kernels, functions = count(analyses, "kernels"), count(analyses, "functions")
    counts = [counted(kernels, "kernel")] * bool(kernels or not functions)
    counts += [counted(functions, "function")] * bool(functions)
    locked = f"{' and '.join(counts)} of {counted(len(names), 'file')}"
    return _unknowns(analyses), f"Locked {locked} in {shown(file)}."


def check(project: Project, analyses: Analyses) -> Iterator[Finding]:
    """Compares with the lockfile. Any change is an error, since the file would be out of date."""
    file = project.lockfile
    try:
        current = _entries(analyses, file)
        if file.is_file() and file.read_text("utf-8", "replace") == document.dumps(current):
            return  # This is the usual case, and it needs no parsing.
        locked = document.read(file)
        for key in locked.keys() - current.keys():
            # This reports damage in entries that are not compared.
            document.decode(locked[key], file)
        listed = {_name(source, file) for source, _ in analyses}
        keyed = list(zip(analyses, _keys(analyses, file), strict=True))
        vendors = {(usual, source.vendor) for (source, each), (usual, _) in keyed if each.interface}
        for (source, analysis), (usual, own) in keyed:
            key = own if own in locked else usual
            if not analysis.is_whole or analysis.interface == locked.get(key, {}):
                continue
            if key not in locked and _file_of(key) in locked:
                message = (
                    f"its build `{source.build}` is not in {shown(file)}. Run `kernelabi lock`"
                )
                yield omission(source.file.name, message, (source.path, None))
            elif key not in locked:
                yield Finding("error", "changed", f"It is not in {shown(file)}.", source.path)
            elif key != own and not analysis.interface and (usual, source.vendor) in vendors:
                # Earlier releases wrote no empty entry, so this may always have been so.
                message = (
                    f"it holds nothing for {source.arch}, and {shown(file)} does not say whether "
                    "it once did. If that is right, run `kernelabi lock`"
                )
                yield omission(source.file.name, message, (source.path, None))
            else:
                now = _as_locked(project, source, analysis.interface, locked[key])
                if source.command:
                    now = _with_names_of(document.decode(locked[key], file), now)
                yield from _changes(locked[key], now, key, file, source, "error")
        for name in sorted(set(map(_file_of, locked)) - listed) if not project.named else ():
            message = f"`{name}` is locked, but the project no longer has it."
            if (file.parent / name).exists():
                message = (
                    f"`{name}` is locked, but is not among the project's files. Add it to "
                    "`sources`, or name the files to check."
                )
            yield Finding("error", "changed", message, str(file))
    except Failure as failure:
        yield Finding("failure", "failure", str(failure), failure.file, failure.line)


def _as_locked(project: Project, source: Source, now: Table, locked: Table) -> Table:
    """Returns `locked` if the first release would still write it, and otherwise `now`.

    That release wrote `ß` as `_u00df`, and could not describe some structs with such names.
    """
    if not is_cxx(source) or not prepare(source).has_names_beyond_ascii:
        return now
    escaped = dataclasses.replace(source, keeps_escapes=True)
    (earlier,) = run([AnalysisRequest(escaped, project.instantiations(source.file))])
    return locked if earlier.interface == locked else now


def _with_names_of(locked: Interface, table: Table) -> Table:
    """Restores the locked name of a large unused parameter, which nvcc leaves unnamed."""
    table = copy.deepcopy(table)
    for name, kernel in table.get("kernels", {}).items():
        before = locked.kernels[name].arguments if name in locked.kernels else ()
        for index, (now, was) in enumerate(zip(kernel.get("parameters", ()), before, strict=False)):
            if now["name"] == f"arg{index}":
                now["name"] = was.name
    return table


def diff(project: Project) -> tuple[list[Finding], str]:
    """Compares the two files that the project names. Only a breaking change is an error.

    A source is compiled for the first architecture of each vendor.
    """
    firsts = {Target.named(arch).vendor: arch for arch in reversed(project.settings.architectures)}
    arches = sorted(firsts.values(), key=project.settings.architectures.index) or [""]
    results = [(arch, *_diff(project, arch)) for arch in arches]
    if not (compared := [result for result in results if result[2]]):
        nothing = "There is nothing to compare: neither side has a kernel, variable or type."
        raise Failure(" ".join([nothing, *(each.message for each in results[0][1])]))
    _, found, verdict = compared[0]
    for arch, more, other_verdict in (each for each in results if each is not compared[0]):
        more = [each for each in more if each not in found]
        if more and other_verdict and exit_status(more) >= exit_status(found):
            verdict = other_verdict
        found += [dataclasses.replace(f, message=f"For {arch}: {f.message}") for f in more]
    return found, verdict


def _diff(project: Project, arch: str) -> tuple[list[Finding], str]:
    """Compares for one architecture, or for each file's own if `arch` is empty.

    The verdict is empty if neither side holds anything.
    """
    settings = dataclasses.replace(project.settings, architectures=(arch,) * bool(arch))
    sides: list[_Side] = []
    unknowns: list[Finding] = []
    are_folders = all(Path(name).is_dir() for name in project.named)
    locks = [Path(name) for name in project.named if name.endswith(".lock")]
    for name in project.named:
        if name.endswith(".lock"):
            tables = document.read(Path(name))
            # A source is compiled for one architecture, so only two lockfiles have the rest.
            keys = [key for key in tables if len(locks) == 2 or key == _file_of(key)]
            own = {key: key if len(locks) == 2 else f"{key} @ {arch}" for key in keys}
            sides.append({key: (tables.get(own[key], tables[key]), None) for key in keys})
            continue
        analyses = of_project(
            dataclasses.replace(project, settings=settings, named=[name]), jobs=None
        )
        if problems := _problems(analyses):
            return problems, "Nothing was compared."
        unknowns += _unknowns(analyses)
        origin = Path(name, "*") if are_folders else project.lockfile
        sides.append({_name(s, origin): (found.interface, s) for s, found in analyses[::-1]})

    old, new = sides
    if len(locks) == 2:
        old, new = _with_architectures_of(old, new), _with_architectures_of(new, old)
    if len(old) == len(new) == 1:
        old = dict(zip(new, old.values(), strict=True))
    elif len(new) == 1 and new.keys() <= old.keys() and not project.named[1].endswith(".lock"):
        old = {key: old[key] for key in new}
    unknowns += _drop_functions_beside_sources(old, new)
    if not any(table for side in (old, new) for table, _ in side.values()):
        return unknowns, ""
    found: list[Finding] = []
    is_partial = False
    for key in sorted({*old, *new}):
        (was, _), (now, source) = old.get(key, ({}, None)), new.get(key, ({}, None))
        for table, name in zip((was, now), project.named, strict=True):
            # Decoding here blames the right file, if it is damaged.
            is_partial |= document.decode(table, Path(name)).is_partial
        now = _as_locked(project, source, now, was) if source else now
        found += _changes(was, now, key, Path(project.named[0]), source, "note")
    if exit_status(found):
        return [*unknowns, *found], "Old callers break."
    verdict = "Old callers still work" if found else "Nothing changed"
    if unknowns or is_partial:
        verdict += ", as far as the types are known"
    return [*unknowns, *found], f"{verdict}."


def _with_architectures_of(side: _Side, other: _Side) -> _Side:
    """Where only `other` has an entry for an architecture, the usual one stands for it here."""
    usual = {key: _ARCHITECTURE.sub(r"\1", key).removesuffix(" @") for key in other}
    return {key: side[each] for key, each in usual.items() if each in side and each in other} | side


def _drop_functions_beside_sources(old: _Side, new: _Side) -> Iterator[Finding]:
    """Ignores a library's C functions in a diff with a source, whose interface has none."""
    for key in sorted(old.keys() & new.keys()):
        for side, (_, other) in ((old, new[key]), (new, old[key])):
            table, source = side[key]
            if other and not is_binary(other) and "functions" in table:
                rest = dataclasses.replace(document.decode(table, Path(key)), functions={})
                side[key] = document.encode(rest), source
                message = "To compare C functions, build the source into a library with -g."
                yield Finding("warning", "undescribed", message, other.path)


def _unknowns(analyses: Analyses) -> list[Finding]:
    """Collects the warnings about what binaries do not describe, and what hiprtc left out."""
    every = ((source, each) for source, found in analyses for each in found.findings)
    return [each for source, each in every if is_binary(source) or each.rule == "not-compared"]


def _problems(analyses: Analyses) -> list[Finding]:
    found = (finding for _, analysis in analyses for finding in analysis.findings)
    return [finding for finding in found if exit_status([finding])]


def _entries(analyses: Analyses, file: Path) -> dict[str, Table]:
    """Makes an entry for each build, and one for each architecture that differs from its first."""
    entries: dict[str, Table] = {}
    keyed = list(zip(analyses, _keys(analyses, file), strict=True))
    for (_, analysis), (usual, own) in keyed:
        if (table := analysis.interface) and entries.setdefault(usual, table) != table:
            entries[own] = table
    for (_, analysis), (usual, own) in keyed:
        if usual in entries and not analysis.interface:
            entries[own] = {}  # The file holds nothing for this one, and that is locked too.
    return entries


def _keys(analyses: Analyses, file: Path) -> Iterator[tuple[str, str]]:
    """Yields each analysis's usual key, and the key to use if its architecture differs."""
    first: dict[str, str] = {}
    for source, _ in analyses:
        name, build = _name(source, file), _storable(source.build).replace(" @", " ")
        if first.setdefault(name, build) == build:
            yield name, f"{name} @ {source.arch}"
        else:
            yield f"{name} @ {build}", f"{name} @ {source.arch} {build}"


def _name(source: Source, file: Path) -> str:
    return _storable(Path(os.path.relpath(source.path or "", file.parent.resolve())).as_posix())


def _storable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()  # TOML holds only UTF-8.


def _file_of(key: str) -> str:
    return key.rpartition(" @ ")[0] or key


def _with_letters_of(table: Table, other: Table) -> Table:
    """Rewrites `_u00df` as `ß` where `other` has it so, since releases stored both forms."""
    texts = (json.dumps(each, ensure_ascii=False, default=str) for each in (table, other))
    restored: Table = json.loads(escapes.as_in(*texts))
    return restored


def _changes(
    old: Table, new: Table, key: str, file: Path, source: Source | None, harmless: Severity
) -> Iterator[Finding]:
    old, new = _with_letters_of(old, new), _with_letters_of(new, old)
    for change in changes.between(document.decode(old, file), document.decode(new, file)):
        name, member = change.name.partition(".")[0], change.edits[0].member
        if source is None or is_ptx(source) or is_binary(source):
            place: places.Place = source.path if source else _file_of(key), None
        elif is_python(source):
            place = places.in_python(source.path, name, member)
        else:
            place = places.in_cxx(source, name, member)
        # With no source, only the key tells a file's entries apart.
        suffix = "" if source else key.removeprefix(_file_of(key)).removeprefix(" @ ")
        message = f"For {suffix}: {change}" if suffix else str(change)
        yield Finding("error" if change.breaks else harmless, "changed", message, *place)
