"""cffi: the text of each `cdef` goes to a real FFI, which measures its types and opens nothing."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from kernelabi.scan.facts import CffiFunction, Facts, Mirror, Omission
from kernelabi.scan.models.foreign import library_at
from kernelabi.scan.models.table import Invocation, function, method
from kernelabi.scan.values import (
    UNKNOWN,
    Handle,
    Place,
    SharedLibrary,
    Symbol,
    is_known,
    place_of,
)

_WORD = re.compile(r"\w+")


@dataclass(eq=False)
class Builder(Handle):
    """An FFI object. What it declares is known only at the end, when all its calls are read."""

    ffi: Any
    places: dict[str, Place] = field(default_factory=dict)  # of each word's first use
    library: SharedLibrary = field(default_factory=SharedLibrary)
    is_compiled: bool = False


@dataclass(frozen=True)
class _OpenLibrary(Handle):
    """cffi checks the calls of its functions against the `cdef`, so they need no model."""


@function("cffi.FFI")
def _builder(call: Invocation) -> object:
    import cffi

    call.facts.builders.append(made := Builder(cffi.FFI()))
    return made


@method(Builder, "cdef")
def _cdef(builder: Builder, call: Invocation) -> object:
    import cffi

    text = call.get(0, "csource")
    reason = "its text is not constant"
    if isinstance(text, str) and is_known(dict(call.keywords)):
        file, first = place_of(text) or call.place
        for number, line in enumerate(text.splitlines(), first):
            for word in _WORD.findall(line):
                builder.places.setdefault(word, Place(file, number))
        try:
            with warnings.catch_warnings(action="ignore"):
                builder.ffi.cdef(
                    str(text), **{k: v for k, v in call.keywords.items() if "pack" in k}
                )
            return None
        except (cffi.CDefError, cffi.FFIError, NotImplementedError, ValueError) as error:
            reason = f"cffi refuses it: {' '.join(str(error).split())}"
    call.facts.omissions.append(Omission("cdef", reason, call.place))
    return None


@method(Builder, "include")
def _include(builder: Builder, call: Invocation) -> object:
    return builder.ffi.include(other.ffi) if isinstance(other := call[0], Builder) else UNKNOWN


@method(Builder, "dlopen")
def _dlopen(builder: Builder, call: Invocation) -> object:
    builder.library = library_at(call[0])
    return _OpenLibrary()


@method(Builder, "set_source", "set_source_pkgconfig")
def _set_source(builder: Builder, call: Invocation) -> object:
    builder.is_compiled = call.get(1, "source") is not None
    return None


@method(Builder, "verify")
def _verify(builder: Builder, call: Invocation) -> object:
    builder.is_compiled = True
    return _OpenLibrary()


def note_declarations(facts: Facts) -> None:
    for builder in facts.builders:
        if isinstance(builder, Builder):
            _note_declarations(builder, facts)


def _note_declarations(builder: Builder, facts: Facts) -> None:
    import cffi

    # cffi has no public way to list the functions of a `cdef` without opening their library.
    declarations = builder.ffi._parser._declarations
    for key, (declared, _) in declarations.items():
        kind, _, name = key.partition(" ")
        if name not in builder.places or kind not in ("function", "typedef", "struct", "union"):
            continue
        place = builder.places[name]
        if kind != "function" and not getattr(declared, "fldnames", None):
            continue
        if builder.is_compiled:
            reason = "in cffi's API mode, the C compiler checks it when the module is built"
            facts.omissions.append(Omission(name, reason, place))
            continue
        try:
            with builder.ffi._lock:
                ctype = builder.ffi._get_cached_btype(declared)
        except (cffi.VerificationMissing, cffi.FFIError, NotImplementedError, TypeError) as error:
            facts.omissions.append(Omission(name, f"cffi cannot lay it out: {error}", place))
            continue
        if kind == "function":
            facts.cffi_functions.append(CffiFunction(Symbol(name, builder.library), ctype, place))
        else:
            facts.mirrors.append(Mirror(name, place, ctype))
