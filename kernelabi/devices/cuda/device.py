"""One NVIDIA GPU behind the `Device` protocol. It adds code, textures and the fast path."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from kernelabi.arrays import dlpack
from kernelabi.artifact import Artifact
from kernelabi.devices.cuda import images
from kernelabi.devices.cuda.context import PrimaryContext
from kernelabi.devices.cuda.fastpath.loading import CudaFastPath
from kernelabi.devices.cuda.memory import owning_gpu
from kernelabi.devices.cuda.program import CudaProgram
from kernelabi.devices.cuda.textures import CudaTexture
from kernelabi.devices.gpu.device import GpuDevice
from kernelabi.devices.protocol import Dim3, Limits, MemoryKind
from kernelabi.devices.textures import Sampling, Texels
from kernelabi.errors import DriverError, UnsupportedError
from kernelabi.nvidia import targets
from kernelabi.target import Target


class CudaDevice(GpuDevice):
    def __init__(self, ordinal: int) -> None:
        self.context = PrimaryContext(ordinal)
        super().__init__(self.context)
        self.target = Target.named(self._arch())
        self.limits = Limits(
            threads_per_block=self.context.attribute("MAX_THREADS_PER_BLOCK"),
            block=self._extent("BLOCK"),
            grid=self._extent("GRID"),
            shared_bytes=self.context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )
        self.fast_path = CudaFastPath(self._queues)

    def dlpack_device(self, kind: MemoryKind) -> tuple[int, int]:
        # PyTorch takes neither DLPack's type for pinned memory nor that for managed memory.
        return (dlpack.CPU, 0) if kind == "pinned" else (dlpack.CUDA, self.context.ordinal)

    def choose(self, artifacts: Sequence[Artifact]) -> Artifact | None:
        return targets.best(self.target.arch, artifacts)

    def load(self, artifact: Artifact) -> CudaProgram:
        arch = self._arch_for(artifact.target.arch)
        return images.load(artifact, arch, partial(CudaProgram, self.context, self._queues))

    def create_texture(self, texels: Texels, sampling: Sampling | None, source: int) -> CudaTexture:
        return CudaTexture(self.context, self.lifetimes, self._pool, texels, sampling, source)

    def locate(self, address: int) -> str | None:
        gpu = owning_gpu(address)
        return None if gpu is None else self.name if gpu == "any" else f"cuda:{gpu}"

    def _arch(self) -> str:
        major, minor = (
            self.context.attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR")
        )
        if 10 * major + minor < targets.OLDEST:
            raise DriverError(
                f"{self.name} is too old: it has compute capability {major}.{minor}, and kernelabi "
                "needs 7.5. Choose another GPU, or set KERNELABI_DEVICE=cpu.",
                code=801,
                name="CUDA_ERROR_NOT_SUPPORTED",
            )
        return f"sm_{major}{minor}"

    def _arch_for(self, written_for: str) -> str:
        """The architecture to assemble PTX for."""
        if not targets.runs_on(self.target.arch, written_for, is_machine_code=False):
            raise UnsupportedError(
                f"This code was compiled for {written_for}, which {self.name} cannot run. Compile "
                f'it with arch="{self.target}", or without arch=.'
            )
        return written_for if targets.parse(written_for).scope else self.target.arch

    def _extent(self, of: str) -> Dim3:
        x, y, z = (self.context.attribute(f"MAX_{of}_DIM_{axis}") for axis in "XYZ")
        return x, y, z
