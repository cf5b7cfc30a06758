"""One AMD GPU behind the `Device` protocol."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from kernelabi.amd import targets
from kernelabi.arrays import dlpack
from kernelabi.artifact import Artifact
from kernelabi.devices.gpu.device import GpuDevice
from kernelabi.devices.hip.context import HipContext
from kernelabi.devices.hip.program import HipProgram
from kernelabi.devices.hip.wrapper import binding, runtime
from kernelabi.devices.protocol import Limits, MemoryKind
from kernelabi.devices.textures import Sampling, Texels
from kernelabi.errors import DriverError, UnsupportedError
from kernelabi.target import Target


class HipDevice(GpuDevice):
    fast_path = None

    def __init__(self, ordinal: int) -> None:
        self.context = HipContext(ordinal)
        super().__init__(self.context)
        properties = self.context.properties
        self._arch: str = properties.gcnArchName  # with its modes, as in "gfx90a:sramecc+:xnack-"
        self.target = Target.named(self._arch.partition(":")[0])
        self.limits = Limits(
            threads_per_block=properties.maxThreadsPerBlock,
            block=tuple(properties.maxThreadsDim),
            grid=tuple(properties.maxGridSize),
            shared_bytes=properties.sharedMemPerBlock,
        )

    def dlpack_device(self, kind: MemoryKind) -> tuple[int, int]:
        # PyTorch does not take DLPack's type for pinned memory.
        return (dlpack.CPU, 0) if kind == "pinned" else (dlpack.ROCM, self.context.ordinal)

    def choose(self, artifacts: Sequence[Artifact]) -> Artifact | None:
        return targets.best(self._arch, artifacts)

    def load(self, artifact: Artifact) -> HipProgram:
        if artifact.format != "hsaco":
            raise UnsupportedError(
                f"{self.name} is an AMD GPU, and cannot run {artifact}. Compile its source "
                f'with arch="{self.target}", or without arch=.'
            )
        if not targets.runs_on(self._arch, artifact.target.arch):
            raise UnsupportedError(
                f"This code was compiled for {artifact.target}, and {self.name} is a {self._arch}. "
                f'Compile it with arch="{self.target}", or without arch=.'
            )
        return HipProgram(self.context, self._queues, artifact.data)

    def create_texture(self, texels: Texels, sampling: Sampling | None, source: int) -> NoReturn:
        raise UnsupportedError(f"{self.name} has no textures or surfaces. Pass an array instead.")

    def locate(self, address: int) -> str | None:
        try:
            found = runtime.hipPointerGetAttributes(address)
        except DriverError as error:
            if error.name != "hipErrorInvalidValue":  # the documented answer for other memory
                raise
            return None
        kinds = binding().hipMemoryType
        if found.type == kinds.hipMemoryTypeDevice and not found.isManaged:
            return f"hip:{found.device}"
        return None if found.type == kinds.hipMemoryTypeUnregistered else self.name
