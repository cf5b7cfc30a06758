"""Models of the libraries that ctypes loads, their functions' attributes, and calls of those.

A library often arrives as a parameter or through an unknown object. So `a.lib.f` is recorded as a
possible function `f` of the holder `lib`. The caller, which knows the native names, filters those.
"""

from __future__ import annotations

import ctypes
import dataclasses
import re

from kernelabi.scan.facts import Facts, ForeignCall, Omission, Setting
from kernelabi.scan.models.table import Invocation, attributes, function, method
from kernelabi.scan.scopes import PythonClass, Scope
from kernelabi.scan.values import (
    HOLE,
    UNKNOWN,
    CValue,
    External,
    NativeSymbol,
    Number,
    OneOf,
    SharedLibrary,
    SourceLine,
    Unknown,
    as_template,
    concatenate,
    fingerprint,
    items_of,
    place_of,
)

PROTOTYPE = ("argtypes", "restype")

_OPENERS = ("CDLL", "PyDLL", "WinDLL", "OleDLL")
_LOADERS = ("cdll", "pydll", "windll", "oledll")
_SUFFIX = re.compile(rf"[.{HOLE}].*", re.DOTALL)
_MAY_BE_MEANT = re.compile(r"(?i)arg|res|ret|err")


def constant(dotted: str) -> SharedLibrary | None:
    """Return the library for a name such as `ctypes.cdll.msvcrt`."""
    match dotted.split("."):
        case ["ctypes", "pythonapi"]:
            return library_at("python")
        case ["ctypes", loader, name] if loader in _LOADERS and name != "LoadLibrary":
            return library_at(name)
    return None


def library_at(path: object) -> SharedLibrary:
    if path is None:  # None opens the program itself, and with it the C library.
        return SharedLibrary(frozenset(["c"]))
    *folders, name = re.split(r"[/\\]", as_template(path))
    stem = _SUFFIX.sub("", name).removeprefix("lib")
    is_local = bool(folders) and not as_template(path).startswith(("/usr/", "/lib"))
    return SharedLibrary(frozenset(filter(None, [stem])), is_local)


@function(*(f"ctypes.{name}" for name in _OPENERS))
@function(*(f"ctypes.{name}.LoadLibrary" for name in _LOADERS))
def _load(call: Invocation) -> object:
    return library_at(call.get(0, "name"))


@function("numpy.ctypeslib.load_library")
def _load_from_folder(call: Invocation) -> object:
    return library_at(concatenate(call.get(1, "loader_path"), "/", call.get(0, "libname")))


@function("ctypes.LibraryLoader")
def _loader(call: Invocation) -> object:
    return External("ctypes.cdll")


def is_library_class(value: object) -> bool:
    if isinstance(value, PythonClass):
        return value.is_library
    return isinstance(value, External) and value.name.removeprefix("ctypes.") in _OPENERS


@function("ctypes.util.find_library")
def _find_library(call: Invocation) -> object:
    return call[0]


@attributes(SharedLibrary)
def _function_of(library: SharedLibrary, name: str) -> object:
    return UNKNOWN if name in ("_name", "_handle") else NativeSymbol(name, library)


@attributes(Unknown)
def _attribute_of(value: Unknown, name: str) -> object:
    if (value.name, name) in (("ctypes", "data"), ("data", "ptr")):
        return Number(int)  # This is the address of an array.
    return Unknown(name, value.name or "?")


@method(Unknown, "data_ptr")
def _data_ptr(tensor: Unknown, call: Invocation) -> object:
    return Number(int)


def named_by(value: object, name: str, place: SourceLine) -> object:
    """Record where the name for a `getattr` or an index is written, to report findings there."""
    symbol = _symbol(value)
    if symbol is None or place_of(name) in (None, place):
        return value
    return dataclasses.replace(symbol, named_at=place_of(name))


def with_computed_name(holder: object, name: object, facts: Facts) -> object:
    """Model a `getattr` or an index whose name is computed, and so at most partly known."""
    is_library = isinstance(holder, SharedLibrary) or (
        isinstance(holder, Unknown) and any(holder.name == each for each, _ in facts.holders)
    )
    if not is_library:
        return UNKNOWN
    facts.patterns.add(as_template(name))
    return NativeSymbol(as_template(name), holder if isinstance(holder, SharedLibrary) else None)


def store(
    owner: object, name: str, value: object, place: SourceLine, scope: Scope, facts: Facts
) -> None:
    symbol = _symbol(owner)
    if symbol is None or HOLE in symbol.name:
        if name in PROTOTYPE and (symbol or isinstance(owner, Unknown | OneOf)):
            pattern = symbol.name if symbol else ""
            offered = owner.options if isinstance(owner, OneOf) else frozenset()
            options = sorted((o for o in offered if isinstance(o, NativeSymbol)), key=repr)
            facts.escaped.update(each.name for each in options)
            is_known = len(options) == len(offered) and all(HOLE not in o.name for o in options)
            known = tuple(options) if is_known else ()
            facts.settings.append(
                Setting(None, name, value, place, place, scope.is_called, pattern, known)
            )
        return
    if name in PROTOTYPE:
        if symbol.holder.isidentifier():
            facts.holders.add((symbol.holder, place.file))
        facts.triggers |= {word.encode() for word in (symbol.name, symbol.holder) if word}
        _withdraw_if_extended(fetch(symbol, name, scope), value, facts)
        scope.names.set(_key(symbol, name), value)
    if _MAY_BE_MEANT.search(name):
        shown = symbol.named_at or place
        facts.settings.append(Setting(symbol, name, value, shown, place, scope.is_called))


def _withdraw_if_extended(before: object, now: object, facts: Facts) -> None:
    """Drop the setting that `argtypes += [...]` extends, unless a call has already used it."""
    start, whole = items_of(before), items_of(now)
    if start is None or whole is None or len(whole) <= len(start):
        return
    is_last = any(each.value is before for each in facts.settings[-1:])
    was_used = any(each.argtypes is before for each in facts.calls[-1:])
    if is_last and not was_used and fingerprint(whole[: len(start)]) == fingerprint(start):
        facts.settings.pop()


def fetch(owner: object, name: str, scope: Scope) -> object:
    """Return a function's `argtypes` or `restype`, if the same scope has just set it."""
    symbol = _symbol(owner)
    return scope.names.get(_key(symbol, name), UNKNOWN) if symbol else UNKNOWN


@method(NativeSymbol, "__call__")
@method(Unknown, "__call__")
def note_call(callee: object, call: Invocation, is_certain: bool = True) -> object:
    if (symbol := _symbol(callee)) and HOLE in symbol.name:
        call.scope.has_open_call = True
        if not call.scope.is_called:
            name = symbol.name.replace(HOLE, "*")
            call.facts.omissions.append(Omission(name, "its name is made at run time", call.place))
    elif symbol and not call.keywords:
        arguments = tuple(call.arguments or ()) if call.is_whole else None
        argtypes = fetch(symbol, "argtypes", call.scope)
        place = call.reported_at() if symbol.library else call.place
        if symbol.library and arguments is None:
            call.scope.has_open_call = True
        call.facts.calls.append(
            ForeignCall(symbol, arguments, argtypes, call.uses_result, place, is_certain)
        )
    return UNKNOWN


@method(type(ctypes.CFUNCTYPE(None)), "__call__")
def _from_prototype(prototype: type, call: Invocation) -> object:
    """`prototype(("f", lib))` declares a foreign function, and `prototype(function)` a callback."""
    match call[0]:
        case (str() as name, library):
            symbol = NativeSymbol(
                name, library if isinstance(library, SharedLibrary) else SharedLibrary()
            )
            declare(symbol, prototype, place_of(name) or call.place, call)
            return symbol if len(call.arguments or ()) == 1 else UNKNOWN  # Flags change its calls.
    return CValue(prototype)


def declare(symbol: NativeSymbol, prototype: type, place: SourceLine, call: Invocation) -> None:
    """Give a function the types of a CFUNCTYPE."""
    for attribute in PROTOTYPE:
        store(symbol, attribute, vars(prototype)[f"_{attribute}_"], place, call.scope, call.facts)


def _symbol(value: object) -> NativeSymbol | None:
    if isinstance(value, Unknown) and value.holder:
        return NativeSymbol(value.name, None, value.holder, value.named_at)
    if isinstance(value, External) and value.name.count(".") > 1:  # Its module is missing.
        holder, name = value.name.split(".")[-2:]
        return NativeSymbol(name, None, holder)
    return value if isinstance(value, NativeSymbol) else None


def _key(symbol: NativeSymbol, attribute: str) -> str:
    """Name an attribute like a variable, so that a scope can store it."""
    return f"{symbol.library or symbol.holder}.{symbol.name}.{attribute}"
