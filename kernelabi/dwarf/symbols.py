"""Mangled symbols back into C++, with the C++ runtime's own demangler."""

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
# Variables of the compiler and of CUDA's libraries, cuRAND's tables, and statics inside functions.
_NOT_THE_USERS = re.compile(
    r"[$]|__|(cuda|cub|thrust|cooperative_groups)::|precalc_xorwow_|mrg32k3aM[12]|.*\)::"
)
_NESTING = {"(": 1, "<": 1, "[": 1, "{": 1, ")": -1, ">": -1, "]": -1, "}": -1}


class Declaration(NamedTuple):
    name: str  # qualified, with template arguments
    parameters: list[str] | None  # types; a C symbol does not say


def demangle(symbol: str) -> str:
    """As the source would spell it. What is not mangled is returned as it is."""
    if static := _RELOCATABLE_STATIC.match(symbol):
        symbol = symbol[static.end() + int(static[1]) + 1 :]
    if not symbol.startswith("_Z"):
        return symbol
    spelled = _INVISIBLE.sub("", _demangler()(symbol))
    return re.sub(r"(?<=>) (?=>)", "", spelled)


def stable(symbol: str) -> str:
    """The same for one entity in every compile, which the symbol of a static one is not."""
    return demangle(symbol) if _LOCAL.search(symbol) else symbol


def is_library_kernel(symbol: str) -> bool:
    """Whether it is one that Thrust or CUB launches for itself."""
    return declaration(symbol).name.startswith(("cub::", "thrust::", "cuda::"))


def is_users_variable(symbol: str) -> bool:
    return not _NOT_THE_USERS.match(demangle(symbol))


def declaration(symbol: str) -> Declaration:
    """Splits a function's "void geo::step<double>(float*, int)" into name and parameters."""
    spelled = demangle(symbol)
    if not spelled.endswith(")"):
        return Declaration(spelled, None)
    depth = 0
    for opening in reversed(range(len(spelled))):
        depth += {")": 1, "(": -1}.get(spelled[opening], 0)
        if depth == 0:
            break
    parameters = spelled[opening + 1 : -1]
    name = _split(spelled[:opening], " ")[-1]
    return Declaration(name, _split(parameters, ",") if parameters else [])


def unqualified(name: str) -> str:
    """The last part of a name that debug information may have left mangled."""
    return _split(demangle(name), ":")[-1]


def _split(text: str, separator: str) -> list[str]:
    """At the separators that no bracket encloses, counting from the end."""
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
        return str  # kernels then go by their symbols
    function, free = runtime["__cxa_demangle"], runtime["free"]
    function.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
    function.restype = ctypes.c_void_p
    free.argtypes, free.restype = [ctypes.c_void_p], None

    def call(symbol: str) -> str:
        address = function(symbol.encode(), None, None, ctypes.byref(ctypes.c_int()))
        if not address:
            return symbol
        spelled = ctypes.string_at(address).decode(errors="replace")
        free(address)
        return spelled

    return call
