"""Demangles symbols with libstdc++'s demangler, and splits the results into their parts."""

from __future__ import annotations

import ctypes
import functools
import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

_RELOCATABLE_STATIC = re.compile(r"__nv_static_(\d+)_")
_INVISIBLE = re.compile(r"\(anonymous namespace\)::|\b_INTERNAL_\w+::|\[abi:\w+\]")
_LOCAL = re.compile("__nv_static_|_INTERNAL_|_GLOBAL__N_")
# This matches the variables of the compiler and CUDA's libraries, and statics in functions.
_NOT_THE_USERS = re.compile(
    r"[$]|__|(cuda|cub|thrust|cooperative_groups)::|precalc_xorwow_|mrg32k3aM[12]|.*\)::"
)
_NESTING = {"(": 1, "<": 1, "[": 1, "{": 1, ")": -1, ">": -1, "]": -1, "}": -1}


class Declaration(NamedTuple):
    name: str  # qualified, with template arguments
    parameters: list[str] | None  # their types, or None for a C symbol


def demangle(symbol: str) -> str:
    """Returns a symbol as the source would write it. An unmangled one is unchanged."""
    if static := _RELOCATABLE_STATIC.match(symbol):
        symbol = symbol[static.end() + int(static[1]) + 1 :]
    if not symbol.startswith("_Z"):
        return symbol
    text = _INVISIBLE.sub("", _demangler()(symbol))
    return re.sub(r"(?<=>) (?=>)", "", text)


def stable(symbol: str) -> str:
    """Returns a name that is the same in every compile, unlike a static function's symbol."""
    return demangle(symbol) if _LOCAL.search(symbol) else symbol


def is_library_kernel(symbol: str) -> bool:
    """Whether a kernel is one that Thrust, CUB or rocPRIM launches internally."""
    return declaration(symbol).name.startswith(("cub::", "thrust::", "cuda::", "rocprim::"))


def is_users_variable(symbol: str) -> bool:
    return not _NOT_THE_USERS.match(demangle(symbol))


def declaration(symbol: str) -> Declaration:
    """Splits a function's "void geo::step<double>(float*, int)" into name and parameters."""
    text = demangle(symbol)
    if not text.endswith(")"):
        return Declaration(text, None)
    depth = 0
    for opening in reversed(range(len(text))):
        depth += {")": 1, "(": -1}.get(text[opening], 0)
        if depth == 0:
            break
    parameters = text[opening + 1 : -1]
    name = _split(text[:opening], " ")[-1]
    return Declaration(name, _split(parameters, ",") if parameters else [])


def unqualified(name: str) -> str:
    """Returns the last part of a name, which may be mangled."""
    return _split(demangle(name), ":")[-1]


def _split(text: str, separator: str) -> list[str]:
    """Splits at the separators outside all brackets, which are matched from the end."""
    cuts = [len(text)]
    depth = 0
    for position in reversed(range(len(text))):
        depth += _NESTING.get(text[position], 0)
        if depth == 0 and text[position] == separator:
            cuts.append(position)
    cuts.append(-1)
    return [text[start + 1 : end].strip() for end, start in itertools.pairwise(cuts)][::-1]


@functools.cache
def _demangler() -> Callable[[str], str]:
    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return str  # Kernels are then known by their symbols.
    function, free = runtime["__cxa_demangle"], runtime["free"]
    function.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
    function.restype = ctypes.c_void_p
    free.argtypes, free.restype = [ctypes.c_void_p], None

    def call(symbol: str) -> str:
        address = function(symbol.encode(), None, None, ctypes.byref(ctypes.c_int()))
        if not address:
            return symbol
        text = ctypes.string_at(address).decode(errors="replace")
        free(address)
        return text

    return call
