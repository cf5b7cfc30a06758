"""Loads hip-python, and makes it use the right copy of AMD's runtime, libamdhip64.

A process can work with only one copy. PyTorch brings its own, which therefore wins if it is loaded
already, or may yet be and ROCM_PATH names no other.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from kernelabi import locks
from kernelabi.amd import rocm
from kernelabi.errors import UnsupportedError

INSTALL_BINDING = "`pip install 'kernelabi[hip]'`"

_NAME = "amdhip64"
_LOADED = re.compile(rf" (/.*/lib{_NAME}[^/\n]*\.so[.\w-]*)$", re.MULTILINE)
_loading = locks.new()


class HipLibrary(NamedTuple):
    binding: Any  # the module `rocm.bindings.hip`
    native: ctypes.CDLL  # the same library, for the calls that the binding cannot make
    path: str
    version: tuple[int, int]  # of HIP


@functools.cache
def load() -> HipLibrary:
    """Raises `UnsupportedError`, which says what to install. This starts the runtime."""
    with _loading:
        try:
            from rocm.bindings import hip
            from rocm.bindings.util import paths
        except ImportError:
            raise UnsupportedError(
                f"An AMD GPU needs hip-python 10 or later. On Linux, {INSTALL_BINDING} brings it."
            ) from None
        search = paths.get_library_path
        path = _loaded() or _pytorchs() or _installed(os.fsdecode(search(_NAME)))
        try:
            native = ctypes.CDLL(path)
        except OSError as error:
            raise _unloadable(Path(path), error) from None
        # The binding asks for the path once, at its first call.
        paths.get_library_path = lambda name: os.fsencode(path) if name == _NAME else search(name)
        try:
            _, version = hip.hipRuntimeGetVersion()
        finally:
            paths.get_library_path = search
        return HipLibrary(hip, native, path, divmod(version // 100_000, 100))


def _loaded() -> str | None:
    with contextlib.suppress(OSError):
        if found := _LOADED.search(os.fsdecode(Path("/proc/self/maps").read_bytes())):
            return found[1]
    return None


def _pytorchs() -> str | None:
    if os.environ.get("ROCM_PATH") or "torch" in sys.modules or not (torch := find_spec("torch")):
        return None
    bundled = Path(torch.origin or "").parent / "lib" / f"lib{_NAME}.so"
    return str(bundled) if bundled.is_file() else None


def _installed(the_bindings_choice: str) -> str:
    """The binding knows ROCm's wheels too. Where it finds nothing, it gives a bare name."""
    if Path(the_bindings_choice).is_absolute():
        return the_bindings_choice
    return str(rocm.find_library(_NAME) or the_bindings_choice)


def _unloadable(path: Path, error: OSError) -> UnsupportedError:
    if not path.is_absolute():
        advice = rocm.how_to_get("hip-runtime-amd")
        return UnsupportedError(f"An AMD GPU needs ROCm's lib{_NAME}. {advice}")
    return UnsupportedError(
        f"ROCm's {path} cannot be loaded: {error}. If it needs the libraries beside it, put "
        f"{path.parent} in LD_LIBRARY_PATH."
    )
