"""`RawModule`: several kernels and their variables, from one source.

Every kernel that `get_function` returns shares the module's `ModuleArguments`, so the source is
compiled once and the kernels see the same variables.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable
from typing import Any

from kernelabi.cupy import current
from kernelabi.cupy.kernel import RawKernel, refuse_log, strings
from kernelabi.cupy.module_arguments import Backend, ModuleArguments
from kernelabi.errors import UnsupportedError
from kernelabi.runtime.modules.module import Module


class RawModule:
    """Takes the place of `cupy.RawModule`."""

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | os.PathLike[str] | None = None,
        options: Iterable[str] = (),
        backend: Backend = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Iterable[str] | None = None,
        jitify: bool = False,
    ) -> None:
        self.code, self.file_path = code, None if path is None else os.fspath(path)
        self.options, self.backend = strings("options", options), backend
        self.enable_cooperative_groups = enable_cooperative_groups
        self.name_expressions = strings("name_expressions", name_expressions or ()) or None
        flags = enable_cooperative_groups, jitify
        self._module_arguments = ModuleArguments(
            code, self.file_path, self.options, backend, *flags, self.name_expressions or ()
        )

    @property
    def module(self) -> Module:
        """The kernelabi module behind this one, whose `globals` are verified."""
        return self._module_arguments.module

    def compile(self, log_stream: None = None) -> None:
        """Compile now rather than on first use."""
        refuse_log(log_stream)
        _ = self.module

    def get_function(self, name: str) -> RawKernel:
        """The kernel of that name, or of one of the `name_expressions`."""
        kernel = RawKernel.__new__(RawKernel)
        kernel._attach(self._module_arguments, name)
        kernel.compile()
        return kernel

    def get_global(self, name: str) -> Any:
        """A variable's memory, for `xp.ndarray(shape, dtype, memory)` with CuPy or numpy as `xp`.

        It is CuPy's `MemoryPointer` on a GPU, and a buffer with a `ptr` on the CPU device.
        """
        device = current.device()
        address, size = self.module.globals[name]._locate(device)
        owner = self.module._builds.image_for(device._backend)
        if cuda := current.cupy_cuda(device):
            return cuda.MemoryPointer(cuda.UnownedMemory(address, size, owner), 0)
        if not device._backend.is_host:
            raise UnsupportedError(
                f"`get_global` needs CuPy on {device.name}. Import it, or use "
                f".module.globals[{name!r}].set(value) and .get()."
            )
        memory = (ctypes.c_ubyte * size).from_address(address)
        vars(memory).update(ptr=address, owner=owner)
        return memory
