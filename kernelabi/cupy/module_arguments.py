"""The constructor arguments of a `RawKernel` or a `RawModule`.

They are validated at once, and compiled into a kernelabi module on first use, as CuPy does.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernelabi import cxx
from kernelabi.binaries import files, tables
from kernelabi.cxx import dialects
from kernelabi.errors import UnsupportedError
from kernelabi.runtime.device import default_ptx_target
from kernelabi.runtime.modules.module import Module

Backend = Literal["nvrtc", "nvcc"]


@dataclass
class ModuleArguments:
    code: str | None
    path: str | None
    options: tuple[str, ...]
    backend: Backend
    cooperative: bool
    jitify: bool
    name_expressions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (self.code is None) == (self.path is None):
            raise TypeError("Give either `code` or `path`.")
        if not isinstance(self.code, str | None):
            raise TypeError("`code` takes CUDA C++ as a string.")
        if not all(isinstance(option, str) for option in self.options):
            raise TypeError('`options` takes strings, as in options=("-DN=4",).')
        if self.backend not in ("nvrtc", "nvcc"):
            raise ValueError(f'`backend` is "nvrtc" or "nvcc", not {self.backend!r}.')
        if self.jitify:
            raise UnsupportedError(
                "`jitify=True` is not supported. Leave it out: the usual standard headers are "
                'found without it, and backend="nvcc" takes any other.'
            )
        if self.path is not None and not _may_be_verified(Path(self.path)):
            raise UnsupportedError(
                f"`path` takes PTX, or a cubin or fatbin with layout tables, and there is none at "
                f"{self.path}. Make it with `kernelabi build`, or pass the source as `code`."
            )

    @functools.cached_property
    def module(self) -> Module:
        if self.code is None:
            return Module.load(str(self.path))
        source = cxx.Source(
            self.code,
            None,
            self._options(),
            _include_dirs(),
            default_ptx_target().arch,
            self.backend,
            written_for=self.backend,
        )
        return Module._compile(source, (), is_portable=True, expressions=self.name_expressions)

    def _options(self) -> tuple[str, ...]:
        options = self.options
        if "cupy/complex.cuh" in str(self.code):
            options = tuple(o for o in options if not dialects.OLD_STANDARD.fullmatch(o))
        return dialects.flushing(options)


def _may_be_verified(path: Path) -> bool:
    if path.is_file() and files.is_binary(path):
        return bool(tables.read(files.load(path, str(path))).signatures)
    return path.suffix.lower() == ".ptx"


def _include_dirs() -> tuple[str, ...]:
    """Our `complex.cuh` comes before CuPy's headers."""
    return str(Path(__file__).with_name("include")), *dialects.installed_cupy_headers()
