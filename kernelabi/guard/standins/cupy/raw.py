"""`RawKernel` and `RawModule`. They compile and pack as CuPy does, and check no more than it.

As in CuPy, both compile on first use into a `Module`, whose `Function` does the launch. Kernels
with the same source and options share one module, and so its variables.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

from kernelabi.cupy.kernel import ATTRIBUTES as _ATTRIBUTES
from kernelabi.errors import CompileError
from kernelabi.guard import library_modules, sending
from kernelabi.guard.standins import hardware, launching
from kernelabi.guard.standins.cupy import errors, pools
from kernelabi.guard.standins.cupy.streams import _Stream
from kernelabi.runtime.modules import module as modules

_Extents = tuple[SupportsIndex, ...]


class Module:
    _loaded: launching.LoadedModule | None = None

    def __init__(self, compiled: modules.Module | None = None) -> None:
        self.mapping = dict(compiled._first.instantiated) if compiled else {}
        if compiled:
            self._loaded = launching.LoadedModule(compiled, errors._of_driver)

    def load_file(self, filename: library_modules.CompiledCode) -> None:
        compiled = library_modules.load_compiled(filename)
        self._loaded = launching.LoadedModule(compiled, errors._of_driver)

    def load(self, cubin: bytes) -> None:
        self.load_file(cubin)

    def get_function(self, name: str) -> Function:
        return Function(self, name)

    def get_global_var(self, name: str) -> int:
        return self._require_loaded().variable(name)[0]

    def _require_loaded(self) -> launching.LoadedModule:
        if self._loaded is None:
            raise errors._of_driver(launching.invalid_value("The module has not been loaded."))
        return self._loaded


class Function:
    def __init__(self, module: Module, funcname: str) -> None:
        self.module, self._kernel = module, module._require_loaded().kernel(funcname)

    def __call__(
        self,
        grid: _Extents,
        block: _Extents,
        args: Sequence[object],
        shared_mem: SupportsIndex = 0,
        stream: _Stream = None,
        enable_cooperative_groups: bool = False,
    ) -> None:
        __tracebackhide__ = True
        _require(tuple, grid=grid, block=block)
        if stream is not None and not hasattr(stream, "ptr"):
            raise AttributeError(f"{type(stream).__name__!r} object has no attribute 'ptr'")
        blocks, threads = ([max(1, int(n)) for n in (*each, 1, 1)[:3]] for each in (grid, block))
        if enable_cooperative_groups:
            _shrink_to_fit(blocks, threads[0] * threads[1] * threads[2], int(shared_mem))
        sent = [sending.by_cupy(argument) for argument in args]
        values = [s.data + (b"" if s.array is None else sending.carray_tail(s.array)) for s in sent]
        with launching.raising(errors._of_driver):
            shared, cooperative = int(shared_mem), enable_cooperative_groups
            self._kernel.launch(blocks, threads, shared, values, sent, cooperative=cooperative)


def _shrink_to_fit(grid: list[int], threads: int, shared_bytes: int) -> None:
    """Shrink the grid of a cooperative launch until all its blocks are resident, as CuPy does."""
    multiprocessors = hardware.attributes()["MultiProcessorCount"]
    most = hardware.resident_blocks(threads, shared_bytes) * multiprocessors
    if grid[0] * grid[1] * grid[2] > most:
        if grid[1:] != [1, 1]:
            raise ValueError(f"The specified grid size {tuple(grid)} exceeds the limit ({most}).")
        warnings.warn(f"The grid size will be reduced from {grid[0]} to {most}.", stacklevel=3)
        grid[0] = most


class RawKernel(hardware.HasKernelAttributes):
    __module__ = "cupy"

    def __init__(
        self,
        code: str | None,
        name: str,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: bool | None = None,
    ) -> None:
        _require(str, code=code, name=name, backend=backend)
        _require(tuple, options=options)
        self.code, self.options, self.backend, self.jitify = code, options, backend, jitify
        self.name = self.__name__ = name
        self.translate_cucomplex = translate_cucomplex
        self.enable_cooperative_groups = enable_cooperative_groups
        self.file_path: str | None = None
        self.name_expressions: tuple[str, ...] | None = None

    def __call__(
        self, grid: _Extents, block: _Extents, args: Sequence[object], **kwargs: Any
    ) -> None:
        cooperative = self.enable_cooperative_groups
        self.kernel(grid, block, args, enable_cooperative_groups=cooperative, **kwargs)

    @functools.cached_property
    def kernel(self) -> Function:
        return _module_of(self).get_function(self.name)

    def compile(self, log_stream: _Stream = None) -> None:
        _ = self.kernel

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "kernel"}

    @property
    def attributes(self) -> dict[str, int]:
        return {name: self._attribute(name) for name in _ATTRIBUTES}

    _kernel = property(lambda self: self.kernel._kernel)

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        return self.kernel._kernel.max_dynamic_shared_size_bytes

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: int) -> None:
        with launching.raising(errors._of_driver):
            self.kernel._kernel.max_dynamic_shared_size_bytes = size


class RawModule:
    __module__ = "cupy"

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Iterable[str] | None = None,
        jitify: bool | None = None,
    ) -> None:
        _require(str, code=code, path=path, backend=backend)
        _require(tuple, options=options)
        if (code is None) == (path is None):
            raise TypeError("Exactly one of `code` and `path` keyword arguments must be given.")
        if name_expressions is not None and (code is None or backend != "nvrtc"):
            raise ValueError("name_expressions need CUDA C++ code, and the backend nvrtc")
        self.code, self.file_path, self.options, self.backend = code, path, options, backend
        self.translate_cucomplex, self.jitify = translate_cucomplex, jitify
        self.enable_cooperative_groups = enable_cooperative_groups
        self.name_expressions = None if name_expressions is None else tuple(name_expressions)

    @functools.cached_property
    def module(self) -> Module:
        return _module_of(self)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "module"}

    def compile(self, log_stream: _Stream = None) -> None:
        _ = self.module

    def get_function(self, name: str) -> RawKernel:
        kernel = RawKernel(
            self.code,
            self.module.mapping.get(name, name),
            self.options,
            self.backend,
            translate_cucomplex=self.translate_cucomplex,
            enable_cooperative_groups=self.enable_cooperative_groups,
            jitify=self.jitify,
        )
        kernel.file_path, kernel.name_expressions = self.file_path, self.name_expressions
        kernel.kernel = self.module.get_function(kernel.name)
        return kernel

    def get_global(self, name: str) -> pools.MemoryPointer:
        memory = pools.UnownedMemory(self.module.get_global_var(name), 0, self.module)
        return pools.MemoryPointer(memory, 0)


def _module_of(raw: RawKernel | RawModule) -> Module:
    if raw.code is None:
        return _module_for(_load_file(raw.file_path))
    if raw.backend not in ("nvrtc", "nvcc"):
        raise ValueError(f"Invalid backend {raw.backend}")
    try:
        return _module_for(library_modules.cupy_module(vars(raw)))
    except CompileError as error:
        raise errors.CompileException(str(error), file=error.file, line=error.line) from None


# Equal sources, and equal paths, give the same `Module`.
_module_for = functools.cache(Module)
_load_file = functools.cache(library_modules.load_compiled)


def _require(kind: type, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None and not isinstance(value, kind):
            expected = f"expected {kind.__name__}, got {type(value).__name__}"
            raise TypeError(f"Argument {name!r} has incorrect type ({expected})")
