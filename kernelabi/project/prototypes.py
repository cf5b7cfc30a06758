"""Finds the C functions and the types that Python names, among a project's native files.

The text of the files says where to look, and a compiler says what is there. Few files are compiled:
first those that declare a name with C linkage, then others that mention one that is still missing.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from kernelabi import cxx
from kernelabi.cxx import outline
from kernelabi.cxx.host import declarations, gcc
from kernelabi.cxx.host.declarations import Declarations, Question, folded
from kernelabi.dwarf.functions import CFunction
from kernelabi.dwarf.library import CType
from kernelabi.errors import Error
from kernelabi.findings import Finding, from_error
from kernelabi.project.files import Project
from kernelabi.project.headers import HEADERS, SOURCES
from kernelabi.project.inventory import Inventory
from typelayout.model import Record

_MOST_VALUES = 3
_MOST_SINGLE_MACROS = 8
_USES_CUDA = re.compile(r"\b(__(device|global|host|align)__|(float|double|u?int)[234]|cuda\w+_t)\b")


class Job(NamedTuple):
    source: cxx.Source
    language: gcc.Language
    question: Question
    generated: Mapping[str, str]
    macros: tuple[str, ...] = ()  # guessed from the build files, and already among the options


Answer = Declarations | Finding
Runner = Callable[[Callable[[Job], Any], Sequence[Job]], Iterable[Any]]


class Origin(NamedTuple):
    file: Path  # that was compiled
    macros: tuple[str, ...] = ()


@dataclass
class Natives:
    functions: dict[str, dict[Origin, CFunction]] = field(default_factory=lambda: defaultdict(dict))
    types: dict[str, dict[Origin, list[CType]]] = field(default_factory=lambda: defaultdict(dict))
    obstacles: dict[str, str] = field(default_factory=dict)  # why a name has no answer
    failures: dict[Path, Finding] = field(default_factory=dict)
    missing_headers: dict[Path, Sequence[str]] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)  # all that the compiler read


def declared(project: Project) -> Mapping[str, Sequence[CFunction]]:
    """Every C function of the project's sources. Raises `Error` if none of them compiles."""
    search = _Search(inventory := Inventory(project), map)
    search.read({file: Question(None) for file in inventory.native_files})
    if search.found.failures and not search.found.functions:
        file, failure = next(iter(search.found.failures.items()))
        raise Error(f"{file.name} does not compile: {failure.message}")
    return {name: list(found.values()) for name, found in search.found.functions.items()}


def find(
    inventory: Inventory, functions: Collection[str], types: Collection[str], run: Runner = map
) -> Natives:
    """`types` are `folded` names. `run` may spread the work over processes."""
    search, graph = _Search(inventory, run), inventory.include_graph
    mentions = {
        file: question
        for file in inventory.native_files
        if (question := _mentioned(graph.text(file), functions, types))
    }
    plain = [f for f in mentions if f.suffix == ".c" or '"C"' in graph.text(f) or mentions[f].types]
    for files in (plain, [file for file in mentions if file not in plain]):
        for suffixes in (HEADERS, SOURCES):
            group = (file for file in files if file.suffix in suffixes)
            search.read({f: search.unanswered(mentions[f], f, files is plain) for f in group})

    rest = [f for f in inventory.native_files if f.suffix in SOURCES and f not in search.compiled]
    everything = Question(frozenset(functions), frozenset(types))
    search.skim(rest, search.unanswered(everything, None, False))
    return search.found


def _mentioned(text: str, functions: Collection[str], types: Collection[str]) -> Question | None:
    words = set(re.findall(r"\w+", text))
    if words.isdisjoint(functions) and not any(folded(word) in types for word in words):
        return None
    statements = list(outline.statements(text))
    called = {name for each in statements for name in each.functions() if name in functions}
    defined = {folded(name) for each in statements for name in (*each.tags(), *each.aliases())}
    defined = {name for name in defined if name in types}
    return Question(frozenset(called), frozenset(defined)) if called or defined else None


class _Search:
    def __init__(self, inventory: Inventory, run: Runner) -> None:
        self.found = Natives()
        self.compiled: set[Path] = set()
        self._inventory, self._run = inventory, run
        self._declaring: defaultdict[str, set[Path]] = defaultdict(set)  # files, by name

    def unanswered(self, question: Question, file: Path | None, for_own_sake: bool) -> Question:
        """A file asked `for_own_sake` may be another library's, with its own use of a name."""
        seen = {file, *self._inventory.include_graph.headers(file)} if file else set()

        def is_open(name: str) -> bool:
            homes = self._declaring.get(name, set())
            return seen.isdisjoint(homes) if for_own_sake else not homes

        functions = frozenset(filter(is_open, question.functions or ()))
        return Question(functions, frozenset(filter(is_open, question.types)))

    def read(self, questions: Mapping[Path, Question]) -> None:
        """A header is read through a source that includes it, which may define what it needs."""
        graph = self._inventory.include_graph
        merged: dict[Path, Question] = {}
        for file, question in questions.items():
            unit = (graph.includer(file) if file.suffix in HEADERS else None) or file
            merged[unit] = _union(merged[unit], question) if unit in merged else question
        self._ask(merged)
        # The source may include it under an `#if`, or fail for reasons of its own.
        alone = {f: q for f, q in questions.items() if f not in self.compiled and _asks(q)}
        alone = {
            f: self.unanswered(q, f, True) for f, q in alone.items() if q.functions is not None
        }
        self._ask(alone)

    def skim(self, files: Sequence[Path], question: Question) -> None:
        """Notes missing headers, and reads the files in which a macro makes a name that is open."""
        jobs = [self._job(file, question) for file in files]
        chosen: dict[Path, Question] = {}
        for file, (seen, missing) in zip(files, self._run(_skim, jobs), strict=True):
            if missing:
                self.found.missing_headers[file] = missing
            if seen and _asks(seen := _within(seen, question)):
                chosen[file], question = seen, _without(question, seen)
        self.read(chosen)

    def _job(self, file: Path, question: Question, macros: Sequence[str] = ()) -> Job:
        inventory, graph = self._inventory, self._inventory.include_graph
        source, text = inventory.host_source(file), graph.text(file)
        language: gcc.Language = "c" if file.suffix == ".c" else "c++"
        if file.suffix in (".cu", ".cuh") or (file.suffix in HEADERS and _USES_CUDA.search(text)):
            language = "cuda"
        if file.suffix == ".h" and '"C"' not in text and not graph.includer(file):
            question = dataclasses.replace(question, any_linkage=True)
        source = dataclasses.replace(source, options=(*source.options, *macros))
        return Job(source, language, question, inventory.generated_for(file), tuple(macros))

    def _ask(self, questions: Mapping[Path, Question]) -> None:
        """Without the macros that the build may define and with all, and if need be, with each."""
        guesses = {f: self._inventory.guessed_macros(f) for f, q in questions.items() if _asks(q)}
        self._measure(
            [
                self._job(file, questions[file], macros)
                for file, choices in guesses.items()
                for macros in ((), *_all_at_once(choices))
            ]
        )
        # They may exclude each other, as CUDA and HIP do.
        left = {
            f: self.unanswered(questions[f], None, False) for f in guesses if len(guesses[f]) > 1
        }
        self._measure(
            [
                self._job(file, question, [options[0]])
                for file, question in left.items()
                if not self.found.obstacles.keys().isdisjoint(question.functions or ())
                for options in guesses[file][:_MOST_SINGLE_MACROS]
            ]
        )

    def _measure(self, jobs: Sequence[Job]) -> None:
        answers: dict[Path, list[tuple[Job, Answer]]] = defaultdict(list)
        for job, answer in zip(jobs, self._run(_answer, jobs), strict=True):
            answers[Path(job.source.path or "")].append((job, answer))
        for file, variants in answers.items():
            is_again = any(job.macros for job, _ in variants[:1])
            self.compiled.add(file)
            read = [(job, each) for job, each in variants if isinstance(each, Declarations)]
            for job, answer in read:
                self._note(Origin(file, job.macros), answer)
            if is_again:  # the first attempt has said what is wrong with the file
                continue
            job, first = variants[0]
            if not read and isinstance(first, Finding):
                self.found.failures[file] = first
                self.found.missing_headers.pop(file, None)
                for name in (*(job.question.functions or ()), *job.question.types):
                    if re.search(rf"(?i)\b{name}\b", job.source.text) or job.question.types:
                        self.found.obstacles.setdefault(name, f"{file.name} does not compile")
            elif missing := min((answer.missing_headers for _, answer in read), key=len):
                self.found.missing_headers[file] = missing

    def _note(self, origin: Origin, answer: Declarations) -> None:
        found = self.found
        found.files.update(answer.files)
        found.obstacles |= answer.obstacles
        for name, function in answer.functions.items():
            found.functions[name][origin] = function
            self._declaring[name].add(_normal(function.file or origin.file))
        for each in answer.types:
            found.types[folded(each.name)].setdefault(origin, []).append(each)
            self._declaring[folded(each.name)].add(_normal(each.file or origin.file))


def _answer(job: Job) -> Answer:
    question = job.question
    on_device = device_types(job.source, question.types) if job.language == "cuda" else []
    if on_device:
        rest = set(question.types) - {folded(each.name) for each in on_device}
        question = dataclasses.replace(question, types=rest)
    try:
        found = Declarations()
        if _asks(question) or not on_device:
            found = declarations.read(job.source, job.language, question, job.generated)
        if job.source.path and job.source.path.endswith(".h") and found.obstacles:
            as_c = declarations.read(job.source, "c", question, job.generated)
            found = max(found, as_c, key=lambda each: len(each.functions) + len(each.types))
    except (Error, OSError) as error:
        if not on_device and not (on_device := device_types(job.source, question.types)):
            return from_error(error, job.source.path)
        found = Declarations(obstacles=dict.fromkeys(question.functions or (), str(error)))
    found.types += on_device
    return found


def _skim(job: Job) -> tuple[Question | None, Sequence[str]]:
    try:
        text, missing = gcc.skim(job.source, job.language, job.generated)
    except (Error, OSError):  # which matters only for a file that is needed, and is then reported
        return None, ()
    return _mentioned(text, job.question.functions or (), job.question.types), missing


def device_types(source: cxx.Source, types: Collection[str]) -> list[CType]:
    """The structs with these `folded` names, as kernels see them. A file must suit NVRTC."""
    if not types:
        return []
    try:
        unit = cxx.unit.prepare(source)
        texts = {Path(unit.name): unit.body, **unit.includes.headers}
        names = {
            each.prefix + name: (str(file), text.count("\n", 0, text.find(name, each.start)) + 1)
            for file, text in texts.items()
            for each in outline.statements(text)
            for name in (*each.tags(), *each.aliases())
            if folded(name) in types and not each.is_template
        }
        backend = "nvrtc" if source.path and source.backend == "auto" else source.backend
        answers = cxx.search(dataclasses.replace(source, backend=backend), names)
    except Error:
        return []
    return [CType(n, a, *names[n]) for n, a in answers.items() if isinstance(a, Record)]


def _all_at_once(choices: Sequence[Sequence[str]]) -> list[list[str]]:
    """Every macro with its first value, then every macro with its second, and so on."""
    count = min(max(map(len, choices), default=0), _MOST_VALUES)
    return [[each[min(n, len(each) - 1)] for each in choices] for n in range(count)]


def _asks(question: Question) -> bool:
    return question.functions is None or bool(question.functions or question.types)


def _within(question: Question, other: Question) -> Question:
    functions = {*(question.functions or ())}.intersection(other.functions or ())
    return Question(functions, {*question.types}.intersection(other.types))


def _without(question: Question, other: Question) -> Question:
    functions = {*(question.functions or ())}.difference(other.functions or ())
    return Question(functions, {*question.types}.difference(other.types))


def _union(first: Question, second: Question) -> Question:
    if first.functions is None or second.functions is None:
        return Question(None)
    return Question({*first.functions, *second.functions}, {*first.types, *second.types})


@functools.cache
def _normal(file: str | Path) -> Path:
    return Path(file).resolve()
