"""The input of the C++ front end: a source's text, and how it is to be compiled."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kernelabi.nvidia import targets
from kernelabi.nvidia.options import Option
from kernelabi.target import Target

Language = Literal["c", "c++", "cuda"]  # For an AMD architecture, the last means HIP.


@dataclass(frozen=True)
class Command:
    """The parts of a compilation database's command that affect types and device code."""

    options: tuple[Option, ...] = ()  # in the order in which they take effect
    architectures: tuple[str, ...] = ()  # such as "sm_90", or a word such as "native"
    language: Language = "cuda"
    by_nvcc: bool = False
    is_hip: bool = False  # whether hipcc or clang builds it for AMD's GPUs
    is_whole_program: bool = False  # whether all device code must be defined in the file
    other_compiler: str = ""  # the compiler's name, unless it is this machine's gcc
    obstacle: str = ""  # why we cannot reproduce the command, if we cannot
    outputs: tuple[str, ...] = field(default=(), compare=False)  # the values of `-o`


@dataclass(frozen=True)
class Source:
    """CUDA or HIP C++, and how to compile it."""

    text: str  # Bytes that are not UTF-8 appear as surrogate escapes.
    path: str | None = None  # It names the source in errors, and locates "quoted" headers.
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    arch: str = targets.DEFAULT  # unless `options` name one
    backend: Literal["auto", "nvrtc", "nvcc"] = "auto"
    relocatable: bool = False  # True keeps device functions and allows undefined ones.
    written_for: Literal["nvcc", "nvrtc"] | None = None  # the compiler that the user's library runs
    language: Language = "cuda"  # C and C++ go to the host's compiler.
    command: Command | None = None  # Its options come before `options`.
    build: str = ""  # a label for the command, if the file has several
    macro_splits: tuple[tuple[str, tuple[str, ...]], ...] = ()  # see `frontend.unambiguous`
    keeps_escapes: bool = False  # True describes `ß` as `_u00df`, as the first release did.

    @property
    def vendor(self) -> str:
        return Target.named(self.arch).vendor

    @property
    def file(self) -> Path:
        return Path(self.path or "")
