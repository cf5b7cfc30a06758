"""Runs the audit, which is the part of `kernelabi check` that reads Python without running it.

It scans the Python for prototypes, structures and launches, has the compilers measure the native
names that those use, and compares the two. The result is a `Tally` of findings, which is cached.
The imports inside functions are slow, and a cache hit needs none of them.
"""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
import shutil
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from kernelabi import cache, watching
from kernelabi.amd import hiprtc
from kernelabi.cxx import includes
from kernelabi.errors import Error
from kernelabi.findings import from_error
from kernelabi.nvidia import toolkit
from kernelabi.project.inventory import Inventory
from kernelabi.tools.analysis import parallel
from kernelabi.tools.reports.tally import Tally, unread

if TYPE_CHECKING:
    from kernelabi.project.prototypes import NativeDeclarations


def run(inventory: Inventory, jobs: int | None) -> Tally:
    """Returns the audit's result, which is cached by the contents of the project's files.

    A hit also requires that the other files that were read, such as system headers, have the same
    times and sizes, and that no new file in an include folder shadows a header.
    """
    key = _key(inventory)
    if payload := cache.load(key):
        stamps, folders, names, candidates, tally = pickle.loads(payload)
        if stamps == _stamps(stamps) and candidates == set(includes.matches(folders, names)):
            assert isinstance(tally, Tally)
            return tally
    start = time.time_ns()
    with watching.watch() as seen:
        tally, others = _audit(inventory, jobs)
    stamps = _stamps(others | seen.files)
    candidates = set(includes.matches(seen.folders, seen.names))
    times = (stamp[0] for stamp in (*stamps.values(), *_stamps(candidates).values()) if stamp)
    # A file that changed during the audit may have been read in either state.
    if seen.may_be_cached and max(times, default=0) <= start and key == _key(inventory):
        cache.store(key, pickle.dumps((stamps, seen.folders, seen.names, candidates, tally)))
    return tally


def _audit(inventory: Inventory, jobs: int | None) -> tuple[Tally, set[str]]:
    """Returns the result, and the files and folders on which it depends."""
    from kernelabi.cxx.host import gcc
    from kernelabi.cxx.host.declarations import pairing_key
    from kernelabi.project import prototypes
    from kernelabi.scan import interpreter
    from kernelabi.tools.audit import choices, functions, host_types, launches

    project, tally = inventory.project, Tally()
    roots = [inventory.root, inventory.root / "src", *project.python_path]
    with parallel.progress("Reading", len(inventory.python_files)) as advance:
        facts = interpreter.read(inventory.python_files, roots, advance)
    for each in facts.omissions:
        tally.omit(each.name, each.reason, each.place)
    # The types that the settings pair by hand are checked elsewhere, so leave them out.
    paired = {
        pairing_key(name)
        for p in project.settings.types
        for name in (p.device, p.host.rpartition(":")[2])
    }
    unpaired = [each for each in facts.host_types if paired.isdisjoint(host_types.names_of(each))]

    names = {symbol.name for symbol in functions.symbols(facts)}
    types = {name for each in unpaired for name in host_types.names_of(each)}
    natives = prototypes.find(inventory, names, types, functools.partial(parallel.run, jobs=jobs))
    _add_libraries(inventory, names, types, natives, tally)
    _note_unread(inventory, natives, tally)

    comparison = functions.Comparison(inventory, facts, natives, tally)
    comparison.run()
    launches.compare(inventory, facts, types, natives, tally, jobs)
    # Of a type's several builds, keep those for the libraries that the Python loads.
    stems = {stem for s in functions.symbols(facts) if s.library for stem in s.library.stems}
    for name, definitions in natives.types.items():
        natives.types[name] = dict(choices.of_libraries(definitions, stems))
    host_types.compare(unpaired, natives, comparison.types_reached, tally)

    tally.findings = list(dict.fromkeys(tally.findings))
    tally.sources -= {*natives.missing_headers, *inventory.python_files}
    folders = (
        each for file in sorted(tally.sources) for each in inventory.include_graph.folders(file)
    )
    tally.include_dirs = list(dict.fromkeys(folders))
    others = {*natives.files, *map(str, facts.files)}
    # Installing a missing header changes one of g++'s folders, which then invalidates the cache.
    is_incomplete = (natives.missing_headers or natives.failures) and shutil.which("g++")
    return tally, others | set(gcc.search_folders() if is_incomplete else ())


def _add_libraries(
    inventory: Inventory,
    names: Collection[str],
    types: Collection[str],
    natives: NativeDeclarations,
    tally: Tally,
) -> None:
    """Adds the declarations in the DWARF of shared libraries.

    A library that the user did not name may be stale, so it only supplies what no source has.
    """
    from kernelabi.cxx.host.declarations import pairing_key
    from kernelabi.dwarf.library import Library
    from kernelabi.project.prototypes import Origin
    from typelayout.model import RecordLayout

    unknown_names = set(names) - set(natives.functions)
    unknown_types = set(types) - set(natives.types)
    for file in inventory.libraries:
        is_named = file in inventory.explicit
        try:
            library = Library(file)
            exported = library.exported.intersection(names if is_named else unknown_names)
            for name in exported:
                if function := library.has_dwarf and library.function(name):
                    natives.functions[name][Origin(file)] = function
                else:
                    natives.obstacles[name] = (
                        f"{file.name} has no DWARF for it. Build that with `-g`"
                    )
            for name in library.type_names if library.has_dwarf and (exported or is_named) else ():
                if pairing_key(name) in (types if is_named else unknown_types):
                    for each in library.types(name):
                        if isinstance(each.layout, RecordLayout):
                            natives.types[pairing_key(name)].setdefault(Origin(file), []).append(
                                each
                            )
        except (Error, OSError) as error:
            natives.failures[file] = from_error(error, file)


def _note_unread(inventory: Inventory, natives: NativeDeclarations, tally: Tally) -> None:
    """Reports each native file that did not compile, or compiled only in part."""
    for file, failure in natives.failures.items():
        tally.findings.append(failure if file in inventory.explicit else unread(file, failure))
    for file, headers in natives.missing_headers.items():
        reason = f"{headers[0]} is missing, so only what compiles without it was read"
        if advice := toolkit.how_to_get(headers[0]):
            reason += f". {advice.removesuffix('.')}"
        tally.omit(file.name, reason, (str(file), None))


def _key(inventory: Inventory) -> str:
    project = inventory.project
    files = [*inventory.python_files, *inventory.native_files, *inventory.supporting_files]
    digests = (f"{file} {_digest(file)}" for file in dict.fromkeys([*files, *inventory.libraries]))
    paths = [os.environ.get(name, "") for name in ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")]
    shaping = (
        project.settings,
        project.database.commands,
        inventory.root,
        inventory.explicit,
        Path.cwd(),
        paths,
    )
    return cache.key(
        "audit", toolkit.toolchain_key(), hiprtc.toolchain_key(), repr(shaping), *digests
    )


def _digest(file: Path) -> str:
    try:
        with file.open("rb") as contents:
            return hashlib.file_digest(contents, "sha256").hexdigest()
    except OSError:
        return ""


def _stamps(paths: Iterable[str]) -> dict[str, tuple[int, int] | None]:
    """Returns each file's time of change and size, or None if it cannot be read."""

    def stamp(path: Path) -> tuple[int, int] | None:
        return (path.stat().st_ctime_ns, path.stat().st_size) if os.access(path, os.R_OK) else None

    return {path: stamp(Path(path)) for path in paths}
