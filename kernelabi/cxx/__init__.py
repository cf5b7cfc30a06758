"""Compiles CUDA and HIP C++, and measures their types by asking the compiler, not by parsing.

frontend            the entry points, behind the cache
source, options     the input, and its parsed options
unit                a source with a snapshot of its headers
includes, reads     take that snapshot, and remember what compilers read
snapshots           compiles a snapshot, even after its files have changed
compiler, backends  choose and run NVRTC or nvcc
dependence          tells whether a source's types may depend on that choice
diagnostics         parses compile errors
dialects            what CuPy and PyCUDA add to a source
outline             guesses which names a text declares
hip/                runs hiprtc for AMD's GPUs
measuring/          device layouts, from debug information and probes
host/               C functions and types, as g++ sees them
"""

from kernelabi.cxx.frontend import (
    CompiledUnit,
    build,
    declared_types,
    layout,
    layouts,
    prototype,
    search,
    unambiguous,
)
from kernelabi.cxx.source import Source

__all__ = [
    "CompiledUnit",
    "Source",
    "build",
    "declared_types",
    "layout",
    "layouts",
    "prototype",
    "search",
    "unambiguous",
]
