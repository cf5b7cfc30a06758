"""Models of cffi. Each `cdef` goes to a real FFI, which measures its types and opens nothing."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelabi.scan.facts import CffiFunction, Facts, HostDeclaration, Omission
from kernelabi.scan.models.foreign import library_at
from kernelabi.scan.models.table import EVALUATION_ERRORS, Invocation, function, method
from kernelabi.scan.values import (
    Handle,
    NativeSymbol,
    SharedLibrary,
    SourceLine,
    is_known,
    place_of,
)

Words = dict[str, SourceLine]  # The words of one statement, and where each first appears.

_TOKEN = re.compile(r"//[^\n]*|/\*.*?\*/|\w+|[{};]", re.DOTALL)
_WORD = re.compile(r"(?<!\\)\w+|(?<=\\[nt])\w+")
_LEFT_OPEN = "in cffi's API mode, the C compiler completes it when the module is built"
_LOOKAHEAD = 200  # The most words of the file that may lie between two words of the string.


@dataclass(eq=False)
class FfiObject(Handle):
    """An FFI object. What it declares is known only at the end, when all its calls are read."""

    ffi: Any
    statements: list[Words] = field(default_factory=list)
    library: SharedLibrary = field(default_factory=SharedLibrary)
    is_compiled: bool = False
    lines_of: Callable[[str], list[str]] = field(default_factory=lambda: functools.cache(_lines))


@dataclass(frozen=True)
class _OpenLibrary(Handle):
    """cffi checks the calls of its functions against the `cdef`, so they need no model."""


@function("cffi.FFI")
def _builder(call: Invocation) -> object:
    import cffi

    call.facts.builders.append(made := FfiObject(cffi.FFI()))
    return made


@method(FfiObject, "cdef")
def _cdef(builder: FfiObject, call: Invocation) -> object:
    text = call.get(0, "csource")
    reason = "its text is not constant"
    if isinstance(text, str) and is_known(dict(call.keywords)):
        start = place_of(text) or call.place
        builder.statements += _statements(text, start, builder.lines_of(start.file))
        packing = {name: value for name, value in call.keywords.items() if "pack" in name}
        try:
            with warnings.catch_warnings(action="ignore"):
                builder.ffi.cdef(str(text), **packing)
            return None
        except _cffi_errors() as error:
            reason = _refusal(error)
    call.facts.omissions.append(Omission("cdef", reason, call.place))
    return None


def _cffi_errors() -> tuple[type[Exception], ...]:
    """What cffi raises for a wrong declaration. Its own errors have no base class in common."""
    import cffi

    return cffi.CDefError, cffi.FFIError, cffi.VerificationMissing, *EVALUATION_ERRORS


def _refusal(error: Exception) -> str:
    return f"cffi refuses it: {' '.join(str(error).split())}"


def _lines(file: str) -> list[str]:
    return Path(file).read_text("utf-8", "replace").split("\n")


def _statements(text: str, start: SourceLine, lines: Sequence[str]) -> list[Words]:
    """Split a `cdef` into statements, and find each word in the file, as it may be in pieces."""
    numbered = (
        (word, n)
        for n, line in enumerate(lines[start.line - 1 :], start.line)
        for word in _WORD.findall(line)
    )
    written = list(itertools.islice(numbered, len(text) + _LOOKAHEAD))
    words = [word for word, _ in written]
    statements: list[Words] = [{}]
    position = depth = 0
    for token in _TOKEN.findall(text):
        for word in _WORD.findall(token):
            with contextlib.suppress(ValueError):
                position = words.index(word, position, position + _LOOKAHEAD) + 1
        depth += (token == "{") - (token == "}")
        if token == ";" and not depth:
            statements.append({})
        line = written[position - 1][1] if position else start.line
        statements[-1].setdefault(token, SourceLine(start.file, line))
    return statements


@method(FfiObject, "include")
def _include(builder: FfiObject, call: Invocation) -> object:
    if isinstance(other := call[0], FfiObject):
        try:
            builder.ffi.include(other.ffi)
        except _cffi_errors() as error:
            call.facts.omissions.append(Omission("include", _refusal(error), call.place))
    return None


@method(FfiObject, "dlopen")
def _dlopen(builder: FfiObject, call: Invocation) -> object:
    builder.library = library_at(call[0])
    return _OpenLibrary()


@method(FfiObject, "set_source", "set_source_pkgconfig")
def _set_source(builder: FfiObject, call: Invocation) -> object:
    builder.is_compiled = call.get(1, "source") is not None
    return None


@method(FfiObject, "verify")
def _verify(builder: FfiObject, call: Invocation) -> object:
    builder.is_compiled = True
    return _OpenLibrary()


def note_declarations(facts: Facts) -> None:
    for builder in facts.builders:
        if isinstance(builder, FfiObject):
            _note_declarations(builder, facts)


def _note_declarations(builder: FfiObject, facts: Facts) -> None:
    # cffi has no public way to list the functions of a `cdef` without opening their library.
    declarations = builder.ffi._parser._declarations
    mentions = defaultdict(list)
    for statement in builder.statements:
        for word in statement:
            mentions[word].append(statement)
    for key, (declared, _) in declarations.items():
        kind, _, name = key.partition(" ")
        if name not in mentions or kind not in ("function", "typedef", "struct", "union"):
            continue
        fields = getattr(declared, "fldnames", None)
        if kind != "function" and not fields:
            continue
        definitions = (each for each in mentions[name] if ("{" in each) == bool(fields))
        words = next(definitions, mentions[name][0])
        place = words[name]
        try:
            with builder.ffi._lock:
                ctype = builder.ffi._get_cached_btype(declared)
        except _cffi_errors() as error:
            reason = _LEFT_OPEN if builder.is_compiled else f"cffi cannot lay it out: {error}"
            facts.omissions.append(Omission(name, reason, place))
            continue
        if kind == "function":
            facts.cffi_functions.append(
                CffiFunction(NativeSymbol(name, builder.library), ctype, place, builder.is_compiled)
            )
        else:
            lines = {each: words[each].line for each in fields or () if each in words}
            facts.host_types.append(HostDeclaration(name, place, ctype, lines))
