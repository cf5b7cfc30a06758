"""The module that CuPy or PyCUDA makes of a source, for the hooks and the stand-ins alike.

Programs compile the same text anew for each launch, so modules are remembered by text and options.
The sources come from `cxx.dialects`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from pathlib import Path

from kernelabi import cxx
from kernelabi.cxx import unit
from kernelabi.runtime.module import Module


def cupy_module(source: cxx.Source, name_expressions: Iterable[str] | None = None) -> Module:
    """Like CuPy, this keeps a module for the life of the process, even if a header changes."""
    return _compiled(source, tuple(sorted(name_expressions or ())), str(Path.cwd()))


def pycuda_module(source: cxx.Source) -> Module:
    """Like PyCUDA, this reads the headers again each time."""
    return _compiled(source, (), unit.prepare(source).key)


@functools.cache
def _compiled(source: cxx.Source, name_expressions: tuple[str, ...], context: str) -> Module:
    build = cxx.build(source, name_expressions)
    return Module(build.ptx, source, instantiated=build.entries)
