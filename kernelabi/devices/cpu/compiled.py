"""A kernel's machine code, and the support library that it calls.

A kernel is first compiled quickly. Once it has run for about as long as optimising it would take,
or is launched on a large grid, optimised code takes over, even in the middle of a launch. Both
versions are cached on disk. Each `KernelVariant` is compiled apart, and one for whole rows is
optimised from the start.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from kernelabi import cache
from kernelabi.devices.cpu.codegen import ENTRY
from kernelabi.devices.cpu.support import (
    access,
    barriers,
    findings,
    order,
    races,
    requests,
    scheduler,
    shadows,
    watching,
)
from kernelabi.devices.cpu.textures import lookup
from kernelabi.devices.cpu.translation import KernelVariant, Manifest, translate
from kernelabi.errors import UnsupportedError
from kernelabi.native import compiler, jit
from kernelabi.ptx import syntax

QUICK = jit.OptimisationLevel("sroa simplify_cfg", 0)
# PTX has been through an optimiser already. More passes than these cost time and gain nothing.
OPTIMISED = jit.OptimisationLevel(
    "sroa instruction_combine simplify_cfg jump_threading aggressive_dce always_inliner", 2
)
SECONDS_PER_OPERATION = 5e-4  # how long the quick code runs before the kernel is optimised

# A kernel with more branches than this is compiled one level lower. Promoting its variables to
# registers takes quadratic time, and allocating those well would take minutes.
_MAX_BRANCHES = 1200
_LINEAR = jit.OptimisationLevel("simplify_cfg", 0)


class SupportLibrary(NamedTuple):
    work: Callable[[int], None]
    end_launch: Callable[[int], None]
    new_chunk: Callable[[int, int], int]
    watch_copy: Callable[[int, int, int, int, int, int], int]


@functools.cache
def support_library() -> SupportLibrary:
    """Load it. Kernels that are loaded afterwards can call its functions."""
    modules = (
        access,
        barriers,
        findings,
        lookup,
        order,
        races,
        requests,
        scheduler,
        shadows,
        watching,
    )
    library = jit.load_library(modules, compiler.public_functions(modules))

    def function(name: str, arguments: int) -> Any:
        # The call keeps the GIL. `work` releases it itself, so that it can hand an exception back.
        return ctypes.PYFUNCTYPE(*[ctypes.c_int64] * (1 + arguments))(library[name])

    return SupportLibrary(*map(function, SupportLibrary._fields, (1, 1, 2, 6)))


class TranslatedKernel:
    def __init__(
        self, module: syntax.Module, module_key: str, name: str, variant: KernelVariant
    ) -> None:
        self.name, self._variant = name, variant
        self._module, self._module_key = module, module_key
        self._code: list[jit.MachineCode] = []  # other workers may still be running the quick code
        self.is_optimised = variant.has_whole_rows or bool(cache.load(self._key(optimised=True)))
        self.manifest = self._load(self.is_optimised)
        self._seconds_left = SECONDS_PER_OPERATION * self.manifest.operations

    def as_variant(self, variant: KernelVariant) -> TranslatedKernel:
        return TranslatedKernel(self._module, self._module_key, self.name, variant)

    def optimise(self) -> None:
        if not self.is_optimised:
            self._load(optimised=True)
            self.is_optimised = True

    def note_run(self, seconds: float) -> None:
        """Count time spent in the quick code, and optimise once it is enough."""
        self._seconds_left -= seconds
        if self._seconds_left < 0:
            self.optimise()

    def _key(self, optimised: bool) -> str:
        variant = f"{optimised} {self._variant}"
        return cache.key("cpu kernel", self._module_key, self.name, *jit.host(), variant)

    def _load(self, optimised: bool) -> Manifest:
        def build() -> bytes:
            features = jit.host().features.split(",")
            text, manifest = translate(self._module, self.name, optimised, self._variant, features)
            levels = (QUICK, OPTIMISED) if manifest.branches <= _MAX_BRANCHES else (_LINEAR, QUICK)
            try:
                return manifest.dumps() + b"\n" + jit.compile_ir(text, levels[optimised])
            except RuntimeError as error:
                message = f"The CPU device cannot run `{self.name}`: its PTX is not well typed."
                raise UnsupportedError(message) from error

        support_library()
        manifest, _, object_file = cache.cached(self._key(optimised), build).partition(b"\n")
        self._code.append(jit.load(object_file))
        self.address = self._code[-1].address(ENTRY)
        return Manifest.loads(manifest)
