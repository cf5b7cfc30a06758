"""Finds ROCm's libraries and bitcode, and says what to install if they are missing.

`ROCM_PATH` names the one installation to use. Without it, the usual places are searched.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from kernelabi.errors import UnsupportedError

_SYSTEM = ("/opt/rocm", "/usr")
_LIBRARIES = ("lib", "lib64", "lib/*-linux-gnu")
_BITCODE = (
    "amdgcn/bitcode",
    "lib*/amdgcn/bitcode",
    "lib*/llvm/amdgcn/bitcode",
    "lib*/llvm*/lib/clang/*/lib/amdgcn/bitcode",
)


def find_library(name: str) -> Path | None:
    """Finds a library by a name such as "hiprtc" or "amdhip64"."""
    return _first(f"{folder}/lib{name}.so*" for folder in _LIBRARIES)


def find_bitcode(name: str) -> Path | None:
    """Finds a part of the device library by a name such as "ocml"."""
    return _first(f"{folder}/{name}.bc" for folder in _BITCODE)


def library(name: str, purpose: str) -> Path:
    """Works like `find_library`. `purpose` opens the error, as in "HIP C++ needs ..."."""
    if found := find_library(name):
        return found
    raise UnsupportedError(f"{purpose} needs ROCm's lib{name}. {how_to_get('hip-runtime-amd')}")


def bitcode(name: str, purpose: str) -> Path:
    if found := find_bitcode(name):
        return found
    raise UnsupportedError(f"{purpose} needs ROCm's {name}.bc. {how_to_get('rocm-device-libs')}")


def how_to_get(package: str) -> str:
    if named := os.environ.get("ROCM_PATH"):
        return f"ROCM_PATH is {named}, which lacks it. Install conda-forge's `{package}` there."
    return (
        f"Install ROCm, or conda-forge's `{package}`, and set ROCM_PATH unless it is in /opt/rocm."
    )


def include_folders() -> list[Path]:
    """Returns the folders that have HIP's own headers. conda-forge's ROCm has none."""
    return [home / "include" for home in _homes() if (home / "include/hip").is_dir()]


def is_include_folder(folder: Path) -> bool:
    """True for /opt/rocm/include, but not for /usr/include, which holds other headers too."""
    return os.path.isdir(folder / "hip/amd_detail") and not os.path.isfile(folder / "stdio.h")  # noqa: PTH112, PTH113


def is_header(file: str) -> bool:
    folder, found, _ = file.rpartition("/include/")
    return bool(found) and is_include_folder(Path(folder, "include"))


def stamp(file: Path | None) -> str:
    """Returns text for a cache key, which changes when the file is installed or replaced."""
    return f"{file.resolve()} {file.stat().st_size} {file.stat().st_mtime_ns}" if file else ""


def _homes() -> list[Path]:
    if named := os.environ.get("ROCM_PATH"):
        return [Path(named).absolute()]
    return [Path(home) for home in (os.environ.get("CONDA_PREFIX"), sys.prefix, *_SYSTEM) if home]


def _first(patterns: Iterable[str]) -> Path | None:
    wanted = list(patterns)
    found = (file for home in _homes() for each in wanted for file in sorted(home.glob(each)))
    return next(filter(Path.is_file, found), None)
