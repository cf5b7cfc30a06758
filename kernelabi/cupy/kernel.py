"""`RawKernel`: a launch written as for CuPy, and the attributes that CuPy reads of a kernel.

The call becomes an ordinary kernelabi launch, which verifies and converts the arguments. The
attributes come from the compiled code, or from NVIDIA's assembler.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, SupportsInt, cast

import numpy as np

from kernelabi.abi.kinds import Kind, PointerKind, ValueKind
from kernelabi.abi.verify.textures import noun_of
from kernelabi.abi.waiver import reinterpret
from kernelabi.arrays.views import FIRST_PAGE
from kernelabi.binaries import costs
from kernelabi.cupy import current
from kernelabi.cupy.module_arguments import Backend, ModuleArguments
from kernelabi.devices import protocol
from kernelabi.devices.plans import RawConfig
from kernelabi.errors import LaunchError, UnsupportedError
from kernelabi.nvidia import ptxas_options, targets
from kernelabi.nvidia.cubin import Resources
from kernelabi.runtime.image import Entry
from kernelabi.runtime.launch.config import Extent, LaunchConfig, count
from kernelabi.runtime.launch.fast.launcher import Launcher
from kernelabi.runtime.launch.kernel import Kernel
from kernelabi.runtime.streams import AnyStream, Stream

ATTRIBUTES = (
    "max_threads_per_block",
    "shared_size_bytes",
    "const_size_bytes",
    "local_size_bytes",
    "num_regs",
    "ptx_version",
    "binary_version",
    "cache_mode_ca",
    "max_dynamic_shared_size_bytes",
    "preferred_shared_memory_carveout",
)
DEFAULT_SHARED_BYTES = 48 << 10  # A block may use this much without opting in to more.
_DRIVERS_CHOICE = -1
_SEQUENCES = (tuple, list)


class KernelAttributes(abc.ABC):
    """What the CUDA driver reports about a kernel. The guard's stand-ins share this class."""

    _dynamic_shared_bytes: int | None = None

    @property
    @abc.abstractmethod
    def _entry(self) -> Entry: ...

    @property
    @abc.abstractmethod
    def _device(self) -> protocol.Device: ...

    @property
    def max_threads_per_block(self) -> int:
        """The largest block that can be launched."""
        loaded = self._entry.function(self._device)
        declared = self._entry.signature.limits.max_threads
        return min(loaded.max_threads, declared or loaded.max_threads)

    @property
    def shared_size_bytes(self) -> int:
        """The static shared memory of a block."""
        return self._resources.shared_bytes

    @property
    def const_size_bytes(self) -> int:
        """The size of the module's `__constant__` variables."""
        variables = self._entry.image.tables.module.variables.values()
        return sum(variable.size for variable in variables if variable.space == "const")

    @property
    def local_size_bytes(self) -> int:
        """The local memory of a thread."""
        return self._resources.stack_bytes

    @property
    def num_regs(self) -> int:
        """The registers of a thread."""
        return self._resources.registers

    @property
    def ptx_version(self) -> int:
        """The architecture of the PTX, such as 80."""
        return targets.parse(self._entry.image.tables.module.target).number

    @property
    def binary_version(self) -> int:
        """The architecture of the machine code, such as 90."""
        return targets.parse(self._arch).number

    @property
    def cache_mode_ca(self) -> int:
        """1 if it was assembled with `-dlcm=ca`, or else 0."""
        code = self._entry.image.code
        return int(isinstance(code, str) and "--def-load-cache=ca" in ptxas_options.of(code))

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        """The limit on dynamic shared memory. It may be set, up to what the device has."""
        if self._dynamic_shared_bytes is None:
            return DEFAULT_SHARED_BYTES - self.shared_size_bytes
        return self._dynamic_shared_bytes

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: SupportsIndex) -> None:
        wanted, device = count("max_dynamic_shared_size_bytes", size, least=0), self._device
        room = device.limits.shared_bytes - self.shared_size_bytes
        if wanted > room:
            raise LaunchError(
                f"`max_dynamic_shared_size_bytes` is at most {room} for "
                f"`{self._entry.signature.name}` on {device.name}, not {wanted}."
            )
        self._dynamic_shared_bytes = wanted

    @property
    def _arch(self) -> str:
        device = self._device
        return self._entry.image.tables.module.target if device.is_host else device.target.arch

    @property
    def _resources(self) -> Resources:
        return costs.of(self._entry.image.code, self._arch)[self._entry.signature.entry]


class RawKernel(KernelAttributes):
    """Takes the place of `cupy.RawKernel`. A launch opts in to the shared memory it needs."""

    def __init__(
        self,
        code: str,
        name: str,
        options: Iterable[str] = (),
        backend: Backend = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: bool = False,
    ) -> None:
        flags = enable_cooperative_groups, jitify
        arguments = ModuleArguments(code, None, strings("options", options), backend, *flags)
        self._attach(arguments, name)

    def _attach(self, arguments: ModuleArguments, name: str) -> None:
        self._module_arguments = arguments
        self.name = self.__name__ = name
        self.code, self.file_path = arguments.code, arguments.path
        self.options, self.backend = arguments.options, arguments.backend
        self.enable_cooperative_groups = arguments.cooperative

    def __call__(
        self,
        grid: Extent,
        block: Extent,
        args: Sequence[object],
        *,
        shared_mem: SupportsIndex = 0,
        stream: AnyStream | None = None,
    ) -> None:
        """Verify the tuple `args`, and launch."""
        if not isinstance(args, _SEQUENCES):
            raise LaunchError(
                f"`args` takes a tuple. For one argument, write {self.name}(grid, block, (x,))."
            )
        launcher = self._launcher
        launch = launcher.in_python if self.enable_cooperative_groups else launcher.launch
        launch((grid, block, stream, shared_mem), *args)

    def _in_python(self, shape: tuple[Any, ...], /, *args: object) -> None:
        grid, block, stream, shared_mem = shape
        device = current.device(args)  # first, so that the source is compiled for it alone
        kernel = self.kernel
        surroundings = current.surroundings(device)
        if stream is None and surroundings.stream:
            stream = surroundings.stream()
        elif not hasattr(stream, "__cuda_stream__") and hasattr(stream, "ptr"):
            stream = Stream.wrap(stream.ptr, device)
        parameters = kernel._entry(None, device).signature.parameters
        kinds = [parameter.kind for parameter in parameters]
        arguments = list(map(_as_cupy_takes, args, kinds)) if len(args) == len(kinds) else args
        extents = _at_least_one(grid), _at_least_one(block)
        cooperative = self.enable_cooperative_groups
        config = LaunchConfig(*extents, stream, shared_mem, device, cooperative=cooperative)
        if accepted := kernel._submit(config, arguments):
            self._launcher.learn(accepted, RawConfig(*shape), args, surroundings)

    @functools.cached_property
    def _launcher(self) -> Launcher:
        """It is not the kernel's own, since its plans also take what only CuPy's rules accept."""
        return Launcher(self._in_python)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_launcher"}

    @functools.cached_property
    def kernel(self) -> Kernel[...]:
        """The kernelabi kernel behind this one."""
        return self._module_arguments.module[self.name]

    def compile(self, log_stream: None = None) -> None:
        """Compile now rather than at the first launch."""
        refuse_log(log_stream)
        _ = self.kernel

    @property
    def attributes(self) -> dict[str, int]:
        """The numbers that describe the assembled kernel, such as `num_regs`, by name."""
        return {name: getattr(self, name) for name in ATTRIBUTES}

    @property
    def preferred_shared_memory_carveout(self) -> int:
        """Always -1, which leaves the choice to the driver."""
        return _DRIVERS_CHOICE

    @preferred_shared_memory_carveout.setter
    def preferred_shared_memory_carveout(self, percent: int) -> None:
        if percent != _DRIVERS_CHOICE:
            raise UnsupportedError(
                "`preferred_shared_memory_carveout` cannot be set. Leave it out: it is only a "
                "hint, and the driver then chooses by what the launch needs."
            )

    @property
    def _entry(self) -> Entry:
        device = current.device()
        return self.kernel._entry(None, device)

    @property
    def _device(self) -> protocol.Device:
        return current.device()._backend


def _at_least_one(extent: Extent) -> Extent:
    """CuPy takes an extent of 0 as 1."""
    if not isinstance(extent, tuple):
        return extent
    return tuple(1 if isinstance(each, int | np.integer) and not each else each for each in extent)


def _as_cupy_takes(argument: object, kind: Kind) -> object:
    """A numpy array of one element is a value, and an integer for a pointer is an address.

    CuPy's `TextureObject` and `SurfaceObject` stand for their handles.
    """
    if isinstance(kind, ValueKind) and isinstance(argument, np.ndarray) and argument.size == 1:
        return argument.reshape(())
    if noun_of(kind) and type(argument).__name__.lower() == f"{noun_of(kind)}object":
        return getattr(argument, "ptr", argument)
    if isinstance(kind, PointerKind):
        if type(argument).__name__ == "MemoryPointer":
            return reinterpret(int(cast(SupportsInt, argument)))
        if type(argument) is int or isinstance(argument, np.int64 | np.uint64):
            return argument if 0 < argument < FIRST_PAGE else reinterpret(argument)
    return argument


def strings(what: str, given: Iterable[str]) -> tuple[str, ...]:
    if isinstance(given, str):
        raise TypeError(f"`{what}` takes a tuple: write {what}=({given!r},).")
    return tuple(given)


def refuse_log(log_stream: object) -> None:
    if log_stream is not None:
        raise UnsupportedError(
            "`log_stream` is not supported. Leave it out: a CompileError holds the compiler's "
            "words, and `kernelabi inspect` shows registers and memory."
        )
