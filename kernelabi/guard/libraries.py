"""Finds the C prototype of a loaded function from its address.

The dynamic linker says which library holds an address, which need not be the one that the program
opened. Prototypes come from that library's DWARF, through the disk cache, or else from the sources
that the settings name.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi import cache, locks
from kernelabi.dwarf.functions import CFunction
from kernelabi.dwarf.library import Library
from kernelabi.errors import Error
from kernelabi.project.settings import Settings

_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/cuda", "/usr/local/nvidia")
_INSTALLED = {"site-packages", "dist-packages"}
_DELETED = " (deleted)"


class Lookup(NamedTuple):
    """A call must fit one of the `functions`. If there are none, it goes ahead unverified."""

    functions: Sequence[CFunction] = ()
    subject: str = ""  # This names the library or function that cannot be verified.
    reason: str = ""  # This says why. It is empty where nothing is to be reported.


class _DlInfo(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


class _LoadedLibrary:
    def __init__(self, path: str) -> None:
        self.path = Path(path.removesuffix(_DELETED))
        self.is_deleted = path.endswith(_DELETED)
        self.stamp = _stamp(self.path)
        self.lookups: dict[str, Lookup] = {}

    @functools.cached_property
    def library(self) -> Library:
        return Library(self.path)

    def function(self, symbol: str) -> CFunction | None:
        key = cache.key("host function", str(self.path), self.stamp, symbol)
        payload = cache.cached(key, lambda: self._read(symbol))
        function: CFunction | None = pickle.loads(payload)
        return function

    def _read(self, symbol: str) -> bytes:
        """The collector is off, because a finaliser may call the library that is being read."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return pickle.dumps(self.library.function(symbol))
        finally:
            if was_collecting:
                gc.enable()


class Libraries:
    def __init__(self, settings: Settings, call: Callable[..., object]) -> None:
        """`call` calls a ctypes function without going through the hook."""
        self._settings = settings
        self._dladdr = functools.partial(call, ctypes.CDLL(None).dladdr)
        self._loaded: dict[tuple[int, bytes], _LoadedLibrary] = {}
        self._reading = locks.new()

    def look_up(self, address: int, name: str | None) -> Lookup:
        """`name` is the one that the program used. It comes first, as two may share an address."""
        info = _DlInfo()
        if not self._dladdr(ctypes.c_void_p(address), ctypes.byref(info)):
            return Lookup()  # It is a callback, or code that was compiled in memory.
        loaded = self._loaded.get((info.base, info.file))
        if loaded is None or loaded.is_deleted or loaded.stamp != _stamp(loaded.path):
            loaded = self._loaded[info.base, info.file] = _LoadedLibrary(_file_at(address))
        symbol = os.fsdecode(info.symbol) if info.address == address else ""
        key = f"{name} {symbol}"
        if key not in loaded.lookups:
            loaded.lookups[key] = self._find(loaded, [each for each in (name, symbol) if each])
        return loaded.lookups[key]

    def _find(self, loaded: _LoadedLibrary, symbols: Sequence[str]) -> Lookup:
        if _is_system_library(loaded.path):
            return Lookup()
        subject = loaded.path.name
        try:
            has_dwarf = not loaded.is_deleted and loaded.library.has_dwarf
            if has_dwarf and (function := next(filter(None, map(loaded.function, symbols)), None)):
                return Lookup([function])
        except (Error, OSError) as error:
            return Lookup((), subject, str(error))
        try:
            if functions := self._declared(symbols):
                return Lookup(functions)
        except (Error, OSError) as error:
            reason = f"It has no DWARF, and its sources could not be read. {error}"
            return Lookup((), subject, reason)
        sources = "name its sources in `sources` of [tool.kernelabi]"
        if loaded.is_deleted:
            reason = f"Its file was deleted or replaced after it was loaded. Keep it, or {sources}."
        elif not has_dwarf:
            reason = f"It has no DWARF. Build it with `-g` and do not strip it, or {sources}."
        elif not symbols:
            reason = "A function that it does not export was called."
        else:
            reason = f"{subject} has no DWARF for it. Compile its file with `-g`, or {sources}."
            subject = symbols[0]
        return Lookup((), subject, reason)

    def _declared(self, symbols: Sequence[str]) -> Sequence[CFunction]:
        """The declarations of the first of `symbols` that the settings' sources have."""
        if not self._settings.sources and not self._settings.scan:
            return ()
        with self._reading:
            return next(filter(None, map(self._prototypes, symbols)), ())

    @functools.cached_property
    def _prototypes(self) -> Callable[[str], Sequence[CFunction]]:
        from kernelabi.project import files, prototypes  # This loads the compilers.

        return prototypes.Prototypes(files.Project(self._settings)).of


def _file_at(address: int) -> str:
    """The absolute path of the file mapped at an address. `dladdr` may give a relative one."""
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).split("\n")[:-1]:
        span, _permissions, _offset, _device, _inode, *path = line.split(maxsplit=5)
        start, _, end = span.partition("-")
        if path and int(start, 16) <= address < int(end, 16):
            return path[0]
    return ""


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _is_system_library(path: Path) -> bool:
    """Libraries of the system, Python and LLVM are skipped, since their DWARF is slow to read."""
    is_system = str(path).startswith(tuple(f"{s}{end}" for s in _SYSTEM for end in "/-"))
    is_python = path == Path(sys.executable).resolve() or "lib-dynload" in path.parts
    is_system &= not _INSTALLED.intersection(path.parts)
    is_system |= not path.is_absolute()  # Linux's vDSO has no file.
    return is_system or is_python or path.name.startswith(("libpython", "libllvmlite"))
