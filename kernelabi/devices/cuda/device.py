"""One NVIDIA GPU behind the `Device` protocol. It joins a context, a memory pool and streams."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelabi.arrays import dlpack
from kernelabi.artifact import Artifact
from kernelabi.devices import protocol
from kernelabi.devices.cuda import images
from kernelabi.devices.cuda.context import PrimaryContext
from kernelabi.devices.cuda.fastpath.loading import CudaFastPath
from kernelabi.devices.cuda.lifetimes import Lifetimes
from kernelabi.devices.cuda.memory import CudaAllocation, Pool, owning_gpu
from kernelabi.devices.cuda.program import CudaProgram
from kernelabi.devices.cuda.streams import CudaEvent, CudaStream, Queues
from kernelabi.devices.cuda.textures import CudaTexture
from kernelabi.devices.cuda.wrapper import driver
from kernelabi.devices.protocol import Dim3, Direction, Limits, MemoryKind
from kernelabi.devices.textures import Sampling, Texels
from kernelabi.errors import DeviceFault, DriverError, UnsupportedError
from kernelabi.nvidia import targets
from kernelabi.target import Target


class CudaDevice:
    is_host = False

    def __init__(self, ordinal: int) -> None:
        self.context = PrimaryContext(ordinal)
        self.name = self.context.name
        self.target = Target.named(self._arch())
        self.limits = Limits(
            threads_per_block=self.context.attribute("MAX_THREADS_PER_BLOCK"),
            block=self._extent("BLOCK"),
            grid=self._extent("GRID"),
            shared_bytes=self.context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )
        self.lifetimes = Lifetimes(self.context)
        self._pool = Pool(self.context, self.lifetimes)
        self._queues = Queues(self.context, self.lifetimes)
        self.fast_path = CudaFastPath(self._queues)

    def dlpack_device(self, kind: MemoryKind) -> tuple[int, int]:
        # PyTorch takes neither DLPack's type for pinned memory nor that for managed memory.
        return (dlpack.CPU, 0) if kind == "pinned" else (dlpack.CUDA, self.context.ordinal)

    def choose(self, artifacts: Sequence[Artifact]) -> Artifact | None:
        return targets.best(self.target.arch, artifacts)

    def load(self, artifact: Artifact) -> CudaProgram:
        arch = self._arch_for(artifact.target.arch)
        return images.load(artifact, arch, lambda image: CudaProgram(self._queues, image))

    def allocate(
        self, size: int, kind: MemoryKind, stream: protocol.Stream | None
    ) -> CudaAllocation:
        return self._pool.allocate(size, kind)

    def copy(
        self,
        target: int,
        source: int,
        size: int,
        direction: Direction,
        stream: protocol.Stream | None,
    ) -> None:
        if size:
            with self.context.current():  # the driver infers the direction from the addresses
                driver.cuMemcpyAsync(target, source, size, self._queues.own(stream).handle)

    def fill(
        self, address: int, pattern: bytes, count: int, stream: protocol.Stream | None
    ) -> None:
        if count:
            memset = getattr(driver, f"cuMemsetD{8 * len(pattern)}Async")
            value = int.from_bytes(pattern, "little")
            with self.context.current():
                memset(address, value, count, self._queues.own(stream).handle)

    def create_texture(self, texels: Texels, sampling: Sampling | None, source: int) -> CudaTexture:
        return CudaTexture(self.context, self.lifetimes, self._pool, texels, sampling, source)

    def define(self, address: int, size: int) -> None:
        """There is no sanitizer to tell."""

    def hold(self, allocations: object, stream: protocol.Stream | None) -> None:
        queue = self._queues.own(stream)
        if not queue.is_tracked:
            with self.context.current():
                queue.hold([(allocations, 0)])

    def locate(self, address: int) -> str | None:
        gpu = owning_gpu(address)
        return None if gpu is None else self.name if gpu == "any" else f"cuda:{gpu}"

    def retain(self, owner: object) -> CudaAllocation:
        return self._pool.retain(owner)

    def join_streams(self) -> None:
        self.lifetimes.join_streams()

    def create_stream(self) -> CudaStream:
        return self._queues.create_stream()

    def borrow_stream(self, handle: int) -> CudaStream:
        return self._queues.borrow_stream(handle)

    def create_event(self) -> CudaEvent:
        return self._queues.create_event()

    def synchronize(self) -> None:
        with self.context.current():
            driver.cuCtxSynchronize()
            self.lifetimes.drain()
            self._pool.shrink()

    def take_over_faults(self) -> None:
        """Nothing is needed: after a crash, the driver fails the calls of every thread."""

    def after_each_kernel(self, recorded: Callable[[], DeviceFault | None]) -> bool:
        return False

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
