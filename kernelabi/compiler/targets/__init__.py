"""All that differs between GPU vendors. `protocol` lists it, and each vendor has its own module."""

import functools

from kernelabi.compiler.targets.nvptx import Nvptx
from kernelabi.compiler.targets.protocol import Backend
from kernelabi.target import Target

DEFAULT: Backend = Nvptx()


def backend_for(target: Target) -> Backend:
    """Targets that have the same back end share one checked and lowered module."""
    return _amdgpu(target.warp_size) if target.vendor == "amd" else DEFAULT


@functools.cache
def _amdgpu(warp_size: int) -> Backend:
    from kernelabi.compiler.targets.amdgpu import Amdgpu

    return Amdgpu(warp_size)
