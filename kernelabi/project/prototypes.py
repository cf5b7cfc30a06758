"""Searches a project's native files for the C functions and types that its Python names.

A text search says where to look, and a compiler says what is there. To compile few files, the
search goes in rounds: first the files that declare a name with C linkage, then others that mention
a name that is still missing, and last those in which a macro generates such a name.

The build may define macros that change a declaration. Where they are not known, they are guessed,
and a file is compiled both with and without them. So one name can have several `Origin`s.
"""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from kernelabi.cxx.hip import sources as hip
from kernelabi.cxx.host.declarations import HostDeclarations, WantedNames, pairing_key
from kernelabi.cxx.source import Language, Source
from kernelabi.dwarf.functions import CFunction
from kernelabi.dwarf.library import CType
from kernelabi.errors import Error
from kernelabi.findings import Finding
from kernelabi.project import jobs
from kernelabi.project.files import Project
from kernelabi.project.headers import DEVICE_SOURCES, HEADERS, SOURCES
from kernelabi.project.inventory import Inventory
from kernelabi.project.jobs import Job

T = TypeVar("T")
R = TypeVar("R")

BY_NVCC = "nvcc"

_MOST_VALUES = 3  # At most this many values are tried for one guessed macro.
_MOST_SINGLE_MACROS = 8  # At most this many guessed macros are tried one at a time.
_USES_CUDA = re.compile(
    r"\b(__(device|global|host|align)__|(float|double|u?int)[234]|(cuda|hip)\w+_t)\b"
)


class Runner(Protocol):
    """Works like `map`, and may use other processes."""

    def __call__(self, work: Callable[[T], R], items: Sequence[T], /) -> Iterable[R]: ...


class Origin(NamedTuple):
    """The compile in which a declaration was found."""

    file: Path  # the file that was compiled
    macros: tuple[str, ...] = ()  # the guessed macros, or BY_NVCC for nvcc's version of a type
    build: str = ""  # the build's label, if the file has several
    declared_in: Path | None = None  # the declaring file, if a database has this build
    outputs: tuple[str, ...] = ()  # the output files of its command
    arch: str = ""  # empty unless a device compiler builds it


@dataclass
class NativeDeclarations:
    """The results of the search, by name and then by origin."""

    functions: dict[str, dict[Origin, CFunction]] = field(default_factory=lambda: defaultdict(dict))
    types: dict[str, dict[Origin, list[CType]]] = field(default_factory=lambda: defaultdict(dict))
    obstacles: dict[str, str] = field(default_factory=dict)  # why a name was not measured
    caveats: dict[str, str] = field(default_factory=dict)  # why a layout may not be the real one
    failures: dict[Path, Finding] = field(default_factory=dict)
    missing_headers: dict[Path, Sequence[str]] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)  # all the files that compilers read


class Prototypes:
    """Finds a project's C functions one by one, as a running program calls them."""

    def __init__(self, project: Project) -> None:
        settings = project.settings
        self._scanned = _Search(Inventory(project), map)
        self._named = self._scanned
        if settings.sources:
            self._named = _Search(Inventory(Project(dataclasses.replace(settings, scan=()))), map)

    def of(self, name: str) -> list[CFunction]:
        """Prefers `sources` to `scan`. Raises `Error` if the name is missing and nothing compiles.

        Only a name that a macro generates, or that is nowhere, makes all of `scan` compile.
        """
        searches = [(self._scanned, name), (self._named, None)]
        for search, mentioned in searches if self._named is self._scanned else searches[::-1]:
            search.read_whole(mentioned)
            if name in search.found.functions:
                return list(search.found.functions[name].values())
        if (found := self._named.found).failures and not found.functions:
            file, failure = next(iter(found.failures.items()))
            raise Error(f"{file.name} does not compile: {failure.message}")
        return []


def find(
    inventory: Inventory, functions: Collection[str], types: Collection[str], run: Runner = map
) -> NativeDeclarations:
    """Searches for these functions and types. Each type is named by its `pairing_key`."""
    search, text = _Search(inventory, run), inventory.include_graph.text
    asked = {file: jobs.mentioned(text(file), functions, types) for file in inventory.native_files}
    # Round 1 takes every file that defines a wanted type or may have C linkage.
    likely = {f: q for f, q in asked.items() if f.suffix == ".c" or q.types or '"C"' in text(f)}
    for suffixes in (HEADERS, SOURCES):
        search.read(
            {f: search.unanswered_in(f, q) for f, q in likely.items() if q and f.suffix in suffixes}
        )
    # Round 2 takes the other files, but only for the names that are still missing.
    for suffixes in (HEADERS, SOURCES):
        others = (file for file in asked if file not in likely and file.suffix in suffixes)
        search.read({file: search.unanswered(asked[file]) for file in others})
    # Round 3 preprocesses the remaining sources, to find names that a macro generates.
    unexplained = WantedNames(functions, types).keeping(lambda n: n not in search.found.obstacles)
    rest = [file for file in asked if file.suffix in SOURCES and file not in search.compiled]
    search.read_generated(rest, search.unanswered(unexplained))
    return search.found


class _Search:
    """Compiles files on request, and accumulates what they declare in `found`."""

    def __init__(self, inventory: Inventory, run: Runner) -> None:
        self.found = NativeDeclarations()
        self.compiled: set[Path] = set()
        self._inventory, self._graph, self._run = inventory, inventory.include_graph, run
        self._declaring_files: defaultdict[str, set[Path]] = defaultdict(set)
        self._read_whole: set[Path] = set()

    def unanswered(self, wanted: WantedNames) -> WantedNames:
        """Keeps the names that have not been found yet."""
        return wanted.keeping(lambda name: name not in self._declaring_files)

    def unanswered_in(self, file: Path, wanted: WantedNames) -> WantedNames:
        """Keeps the names not yet found in this file or its headers, ignoring other files."""
        seen = {file, *self._graph.headers(file)}
        return wanted.keeping(lambda name: seen.isdisjoint(self._declaring_files.get(name, ())))

    def read(self, wanted_in: Mapping[Path, WantedNames]) -> None:
        """Compiles each file for its wanted names.

        A header is compiled through a source that includes it, which may define what it needs.
        """
        wanted_in = {file: wanted for file, wanted in wanted_in.items() if wanted}
        merged: dict[Path, WantedNames] = {}
        for file, wanted in wanted_in.items():
            includers = self._inventory.includers(file) if file.suffix in HEADERS else ()
            for unit in includers or [file]:
                merged[unit] = merged[unit] | wanted if unit in merged else wanted
        self._compile(merged)
        # Try a header alone if its includer skipped it or failed to compile.
        left = ((f, self.unanswered_in(f, q)) for f, q in wanted_in.items() if f not in merged)
        self._compile({file: wanted for file, wanted in left if wanted})

    def read_whole(self, name: str | None) -> None:
        """Reads every function of the files that mention `name`, or of all files for None."""
        files = [file for file in self._inventory.native_files if file not in self._read_whole]
        files = [f for f in files if not name or name in self._graph.text(f)]
        self._read_whole.update(files)
        self.read(dict.fromkeys(files, WantedNames(None)))

    def read_generated(self, files: Sequence[Path], wanted: WantedNames) -> None:
        """Preprocesses the files, and compiles the first that declares each wanted name."""
        chosen: dict[Path, WantedNames] = {}
        unassigned = wanted.names
        asked = [self._job(s, wanted) for f in files for s in self._inventory.host_sources(f)]
        for job, (seen, missing) in zip(asked, self._run(jobs.skim, asked), strict=True):
            file = job.source.file
            if missing:
                self.found.missing_headers[file] = missing
            chosen[file] = seen.keeping(unassigned.__contains__) | chosen.get(file, WantedNames(()))
            unassigned -= seen.names
        self.read(chosen)

    def _job(self, source: Source, wanted: WantedNames, macros: Sequence[str] = ()) -> Job:
        file, text = source.file, source.text
        language: Language = "c" if file.suffix == ".c" else "c++"
        if source.command and file.suffix not in HEADERS:
            language = source.language
        elif (
            file.suffix in (*DEVICE_SOURCES, ".cuh")
            or (file.suffix in HEADERS and _USES_CUDA.search(text))
            or (file.suffix != ".c" and source.vendor == "amd" and hip.is_hip(source))
        ):
            language = "cuda"
        # A header that nothing includes may be C, although it is compiled as C++ here.
        if file.suffix == ".h" and '"C"' not in text and not self._graph.includer(file):
            wanted = dataclasses.replace(wanted, any_linkage=True)
        source = dataclasses.replace(source, options=(*source.options, *macros))
        return Job(source, language, wanted, self._inventory.generated_for(file), tuple(macros))

    def _compile(self, wanted_in: Mapping[Path, WantedNames]) -> None:
        """Compiles with no guessed macro, with all of them, and if that fails with each alone."""
        guesses = {file: self._inventory.guessed_macros(file) for file in wanted_in}
        variants = [
            [self._job(source, wanted_in[file], macros) for macros in ((), *_all_at_once(choices))]
            for file, choices in guesses.items()
            for source in self._inventory.host_sources(file)
        ]
        distinct = [job for each in self._run(jobs.distinct, variants) for job in each]
        for (file, _), answers in self._measure(distinct).items():
            self._record_failure(file, wanted_in[file], answers)

        # The guessed macros may exclude each other, as those for CUDA and HIP do.
        obstacles, single_macro_jobs = self.found.obstacles, []
        for file, choices in guesses.items():
            broken = self.unanswered(wanted_in[file]).keeping(
                lambda n: "compile" in obstacles.get(n, "")
            )
            if broken.functions and len(choices) > 1:
                single_macro_jobs += [
                    self._job(source, broken, each[:1])
                    for source in self._inventory.host_sources(file)
                    for each in choices[:_MOST_SINGLE_MACROS]
                ]
        self._measure(single_macro_jobs)

    def _measure(
        self, batch: Sequence[Job]
    ) -> dict[tuple[Path, str], list[HostDeclarations | Finding]]:
        """Runs the jobs, and returns their answers by file and build."""
        answers = defaultdict(list)
        for job, answer in zip(batch, self._run(jobs.answer, batch), strict=True):
            file = job.source.file
            answers[file, job.source.build].append(answer)
            self.compiled.add(file)
            if isinstance(answer, HostDeclarations):
                self._record(job, answer)
        return answers

    def _record(self, job: Job, answer: HostDeclarations) -> None:
        found, source = self.found, job.source
        arch = source.arch if job.language == "cuda" else ""

        def origin(name: str, declared: CFunction | CType, *more: str) -> Origin:
            file = source.file
            declaring_file = Path(declared.file or file).resolve()
            self._declaring_files[name].add(declaring_file)
            if source.command is None:
                return Origin(file, (*job.macros, *more), source.build, arch=arch)
            outputs = source.command.outputs
            return Origin(file, job.macros, source.build, declaring_file, outputs, arch)

        found.files.update(answer.files)
        found.obstacles |= answer.obstacles
        if arch and source.vendor == "amd":  # Fitting CUDA's definition must not pass for this one.
            found.caveats |= {
                n: why for n, why in answer.obstacles.items() if n in job.wanted.types
            }
        for name, function in answer.functions.items():
            found.functions[name][origin(name, function)] = function
        for types, more in ((answer.types, ()), (answer.types_by_nvcc, (BY_NVCC,))):
            for each in types:
                name = pairing_key(each.name)
                found.types[name].setdefault(origin(name, each, *more), []).append(each)
                if answer.caveat:
                    found.caveats[name] = answer.caveat

    def _record_failure(
        self, file: Path, wanted: WantedNames, answers: Sequence[HostDeclarations | Finding]
    ) -> None:
        """Records a build's failure or missing headers, if every set of macros has them."""
        missing = [each.missing_headers for each in answers if isinstance(each, HostDeclarations)]
        if missing and all(missing):
            self.found.missing_headers[file] = missing[0]
        elif not missing and isinstance(answers[0], Finding):
            self.found.failures[file] = answers[0]
            self.found.missing_headers.pop(file, None)
            for name in wanted.names:
                self.found.obstacles.setdefault(name, f"{file.name} does not compile")


def _all_at_once(choices: Sequence[Sequence[str]]) -> list[list[str]]:
    """Returns all macros with their first values, then all with their second, and so on."""
    count = min(max(map(len, choices), default=0), _MOST_VALUES)
    return [[each[min(n, len(each) - 1)] for each in choices] for n in range(count)]
