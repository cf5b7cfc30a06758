"""Leaves out the host code that hiprtc cannot compile, for want of HIP's host API or a library.

Errors decide what goes. A host function loses its body, whatever its error. The new body calls a
function that device code cannot call, so the compiler confirms that it was host code. A declaration
goes only if it needs something that is absent, and then whatever depends on it fails too, instead
of being measured wrongly. If it hid a name of an outer scope, a name that cannot be used takes its
place. Lines and preprocessor directives stay as they are.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi.cxx import outline
from kernelabi.cxx.diagnostics import APPENDIX
from kernelabi.cxx.outline import TopLevelStatement
from kernelabi.cxx.unit import Unit, cleaned, line_directive

HOST_ONLY = "__ka_left_out"

_MESSAGE = re.compile(r"(?m)^(\S.*?):(\d+):(\d+): (?:fatal )?(error|note): (.*)")
_CAUSED_HERE = re.compile(r"(requested|required) here|called by")
_OF_A_LIBRARY = re.compile(
    r"(hip|HIP|roc|ROC|cuda|CU|MPI_|omp_|nccl|miopen|nvtx|__m\d).*|cu[a-z]+[A-Z].*|thrust|cub"
)
_QUOTED = re.compile(r"'(?:const |struct )*(\w+)")
_MACRO = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)((?:\\\n|.)*)")
_KEPT = re.compile(r"\n(?:[ \t]*#(?:\\\n|.)*)?")
_UNNAMED_NAMESPACE = re.compile(r"\bnamespace\s*\{")
_VARIABLE = re.compile(r"(?:using [\w\s:]*::|(?!using\b)[^(={\[;]*[\s*&])(\w+)\s*[={\[;]")
_OF_THE_SYSTEM = re.compile(r"half|complex|pair|tuple|array|byte|u(int|long|short)|[a-z]+\d|\w+_t")
_SPECIALISATION = re.compile(r"\b(?:struct|class|union)\s+[\w:]+\s*<")


class Spot(NamedTuple):
    file: str
    line: int
    column: int  # in bytes, from 1


class CompilerError(NamedTuple):
    message: str
    spots: list[Spot]  # where it is, and then the uses of templates that led there
    text: str  # its part of the log


class LeftOut(NamedTuple):
    file: str
    line: int
    reason: str  # the compiler's error
    words: frozenset[str]  # all the names in the text that went


def errors_in(log: str) -> list[CompilerError]:
    messages = list(_MESSAGE.finditer(log))
    starts = [each.start() for each in messages if each[4] == "error"]
    ends = dict(zip(starts, [*starts[1:], len(log)], strict=False))
    found: list[CompilerError] = []
    for each in messages:
        spot = Spot(each[1], int(each[2]), int(each[3]))
        if each[4] == "error":
            found.append(CompilerError(each[5], [spot], log[each.start() : ends[each.start()]]))
        elif found and _CAUSED_HERE.search(each[5]):
            found[-1].spots.append(spot)
    return found


class HostPruner:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit  # without what has been left out so far
        self.left_out: list[LeftOut] = []
        self.removed: dict[str, str] = {}  # the error for each name that is no longer declared
        self._whole = unit

    def prune(self, errors: Sequence[CompilerError]) -> bool:
        """Leaves out the host code that has these errors. Returns whether there was any."""
        cuts: dict[str, dict[tuple[int, int], str]] = {}
        for error in errors:
            spot = next((each for each in error.spots if self._text(each.file) is not None), None)
            if spot and all(each.file != APPENDIX for each in error.spots):
                file, text = self._key(spot.file), self._text(spot.file) or ""
                for start, end, new in self._cut(text, _offset(text, spot), error.message):
                    if (start, end) not in cuts.setdefault(file, {}):
                        cuts[file][start, end] = new
                        words = frozenset(re.findall(r"\w+", text[start:end]))
                        self.left_out.append(LeftOut(file, spot.line, error.message, words))
        for file, spans in cuts.items():
            self._replace(file, _without(self._text(file) or "", spans))
        return bool(cuts)

    def lost_launches(self) -> Iterator[tuple[str, LeftOut]]:
        """Yields each kernel template that host code which was left out may have instantiated."""
        texts = (self._whole.body, *self._whole.includes.headers.values()) if self.left_out else ()
        templates = [
            (each, set(re.findall(r"\w+", text[each.start : each.end])))
            for text in texts
            for each in outline.statements(text)
            if each.is_template
        ]
        for kernel, _ in templates:
            if names := self._kernels.search(kernel.text) and self._names(kernel)[:1]:
                for name in names:  # It grows by the templates that use one of them.
                    users = (each for each, words in templates if name in words)
                    names += {n for each in users for n in self._names(each)[:1]} - set(names)
                if lost := next((each for each in self.left_out if each.words & set(names)), None):
                    yield names[0], lost

    def _cut(self, text: str, at: int, message: str) -> Iterator[tuple[int, int, str]]:
        """Yields the span to replace for an error at an offset, unless it must stay."""
        statement = next((each for each in _statements(text) if each.start <= at < each.end), None)
        if statement is None:
            return
        body = next((each for each in statement.bodies if each.start <= at <= each.end), None)
        if body and not body.may_decide_types:
            before = outline.without_comments(text[statement.start : body.start - 1])
            code = outline.without_comments(text[body.start : body.end])
            if self._is_for_the_host(re.split("[;{}]", before)[-1], code):
                yield body.start, body.end, f"{HOST_ONLY}();"
        elif self._needs_what_is_absent(message) and self._may_go(statement, text):
            self.removed |= dict.fromkeys(self._names(statement), message)
            hiding = self._hiding(statement, text)
            new = "".join(f"typedef int {name} __attribute__((unavailable));" for name in hiding)
            yield statement.start, statement.end, new

    def _is_for_the_host(self, head: str, body: str) -> bool:
        if self._device_code.search(head) or self._kernels.search(body) or HOST_ONLY in body:
            return False
        # Without a device lambda, this is a kernel that lacks its `__global__`.
        return not re.search(r"\b(thread|block)Idx\b", body) or bool(self._device_code.search(body))

    def _needs_what_is_absent(self, message: str) -> bool:
        names = _QUOTED.findall(message)
        return any(name in self.removed or _OF_A_LIBRARY.fullmatch(name) for name in names)

    def _may_go(self, statement: TopLevelStatement, text: str) -> bool:
        """Rules out device code, and what the compiler would silently do without."""
        code = outline.without_comments(text[statement.start : statement.end])
        if self._device_code.search(code) or _SPECIALISATION.search(statement.text):
            return False
        if self._pragmas.search(statement.text) or self._has_rivals(statement):
            return False
        also_declared = (rf"\b(?:struct|class|union)\s+{tag}\s*[;*&]" for tag in statement.tags())
        return not any(map(self._whole.words, also_declared))

    def _has_rivals(self, statement: TopLevelStatement) -> bool:
        """Whether an overload or a general template could give a constant in its place."""
        if not re.search(r"\bconst(expr|eval)\b", statement.text):
            return False
        if re.search(r"\btemplate\s*<\s*>|\w\s*<[^=(]*>\s*=", statement.text):
            return True
        names = set(self._names(statement)[:1]).intersection(statement.functions())
        defined = (each.functions() for each in self._all_statements if each.bodies)
        return sum(not names.isdisjoint(each) for each in defined) > 1

    def _hiding(self, statement: TopLevelStatement, text: str) -> list[str]:
        """Lists a statement's names whose uses might find an outer declaration without it."""
        if not (statement.prefix or _UNNAMED_NAMESPACE.search(text, 0, statement.start)):
            return []
        names = sorted(_declared_by(statement))
        return [n for n in names if self._declarations[n] > 1 or _OF_THE_SYSTEM.fullmatch(n)]

    @functools.cached_property
    def _declarations(self) -> Counter[str]:
        """Counts each name's declarations. `using app::Solver;` only repeats one."""
        own = (each for each in self._all_statements if not re.match("using [^=]*;", each.text))
        return Counter(name for each in own for name in _declared_by(each))

    @functools.cached_property
    def _all_statements(self) -> list[TopLevelStatement]:
        texts = (self._whole.body, *self._whole.includes.headers.values())
        return [each for text in texts for each in outline.statements(text)]

    def _names(self, statement: TopLevelStatement) -> list[str]:
        """Guesses what a statement declares: its types, or else a function or a variable."""
        head = statement.text.partition("{")[0]
        functions = [name for name in statement.functions() if not name.startswith("__")]
        variables = re.findall(r"(\w+)\s*[=;\[]", head)
        return (
            statement.types() * ("(" not in head) or statement.aliases() or functions or variables
        )

    @functools.cached_property
    def _kernels(self) -> re.Pattern[str]:
        return self._with_macros_for("__global__")

    @functools.cached_property
    def _device_code(self) -> re.Pattern[str]:
        return self._with_macros_for("__global__", "__device__", "__constant__", "__managed__")

    @functools.cached_property
    def _pragmas(self) -> re.Pattern[str]:
        """A macro for `#pragma pack` has no semicolon, and so joins the statement after it."""
        return self._with_macros_for("_Pragma")

    def _with_macros_for(self, *words: str) -> re.Pattern[str]:
        """Matches the words, and every macro that may expand to one of them."""
        unit, names = self._whole, list(words)
        given = "".join(f"#define {m[2:].replace('=', ' ')}\n" for m in unit.options.command_macros)
        texts = (given, unit.text, *map(cleaned, unit.includes.headers.values()))
        macros = [(m[1], set(re.findall(r"\w+", m[2]))) for t in texts for m in _MACRO.finditer(t)]
        for name in names:
            names += {macro for macro, value in macros if name in value} - set(names)
        return re.compile(rf"\b(?:{'|'.join(names)})\b")

    def _key(self, file: str) -> str:
        return file if file == self.unit.name else self.unit.includes.resolved(file)

    def _text(self, file: str) -> str | None:
        if file == self.unit.name:
            return self.unit.body
        text = self.unit.includes.header_at(file)
        return text and cleaned(text)

    def _replace(self, file: str, text: str) -> None:
        unit = dataclasses.replace(self.unit, is_edited=True)
        if file == unit.name:
            opening = line_directive(file)
            whole = unit.text.replace(opening + unit.body, opening + text, 1)
            unit = dataclasses.replace(unit, body=text, text=whole)
        if unit.includes.header_at(file) is not None:
            headers = {**unit.includes.headers, Path(unit.includes.resolved(file)): text}
            snapshot = dataclasses.replace(unit.includes, headers=headers)
            unit = dataclasses.replace(unit, includes=snapshot)
        self.unit = unit


def _declared_by(statement: TopLevelStatement) -> set[str]:
    """Guesses the types that a statement puts in its own scope, or else its variable."""
    variable = _VARIABLE.match(re.sub(r"^template\s*<[^<>]*>\s*", "", statement.text))
    return {*statement.tags(), *statement.aliases()} or ({variable[1]} if variable else set())


@functools.lru_cache(maxsize=16)
def _statements(text: str) -> list[TopLevelStatement]:
    return list(outline.statements(text))


@functools.lru_cache(maxsize=16)
def _line_starts(text: str) -> list[int]:
    return [0, *(each.end() for each in re.finditer("\n", text))]


def _offset(text: str, spot: Spot) -> int:
    if not 1 <= spot.line <= len(starts := _line_starts(text)):
        return -1
    start = starts[spot.line - 1]
    before = text[start : start + spot.column].encode(errors="surrogateescape")[: spot.column - 1]
    return start + len(before.decode(errors="surrogateescape"))


def _without(text: str, spans: dict[tuple[int, int], str]) -> str:
    pieces, position = [], 0
    for (start, end), new in sorted(spans.items()):
        if start >= position:  # Otherwise it is a body within a statement that has gone.
            old = outline.without_comments(text[start:end], "\n")
            pieces += [text[position:start], new, *_KEPT.findall(old)]
            position = end
    return "".join([*pieces, text[position:]])
