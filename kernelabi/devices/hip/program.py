"""A code object that the runtime has loaded, and its kernels.

A launch hands the runtime one pointer for each argument. The runtime copies each to the offset that
the code object's metadata gives, and fills in the hidden arguments itself.
"""

from __future__ import annotations

import ctypes
import functools
import math

from kernelabi.devices.gpu.failures import require_room, without_cooperation
from kernelabi.devices.gpu.streams import Queues
from kernelabi.devices.hip.calls import HIP, native
from kernelabi.devices.hip.context import HipContext
from kernelabi.devices.hip.wrapper import binding, runtime
from kernelabi.devices.protocol import LARGEST_CHOSEN_BLOCK, CheckedLaunch
from kernelabi.errors import LaunchError, UnsupportedError

# The GPU is told a grid's size in threads, in 32 bits. The runtime lets some larger ones wrap.
_MOST_THREADS_ON_AN_AXIS = (1 << 32) - 1


class HipProgram:
    def __init__(self, context: HipContext, queues: Queues, code_object: bytes) -> None:
        self.context, self.queues = context, queues
        with context.current(), HIP.outside_capture():
            queues.lifetimes.collect()
            self._handle = int(runtime.hipModuleLoadData(code_object))
            unload = functools.partial(runtime.hipModuleUnload, self._handle)
            queues.lifetimes.after(self, unload, keep=code_object)  # The runtime makes no copy.

    def function(self, entry: str) -> HipFunction:
        with self.context.current(), HIP.outside_capture():
            handle = runtime.hipModuleGetFunction(self._handle, entry.encode())
            return HipFunction(self, entry, int(handle))

    def variable(self, symbol: str) -> tuple[int, int]:
        with self.context.current(), HIP.outside_capture():
            address, size = runtime.hipModuleGetGlobal(self._handle, symbol.encode())
        return int(address or 0), size


class HipFunction:
    def __init__(self, program: HipProgram, entry: str, handle: int) -> None:
        self._program, self._context = program, program.context
        self._entry = entry
        self._handle = handle
        self.max_threads = self._attribute("MAX_THREADS_PER_BLOCK")
        self.static_shared_bytes = self._attribute("SHARED_SIZE_BYTES")

    def best_block_size(self, shared_bytes: int) -> int:
        """The runtime's advice is the same, but it may round up beyond the kernel's own bound."""
        return min(LARGEST_CHOSEN_BLOCK, self.max_threads)

    def launch(self, launch: CheckedLaunch) -> None:
        stream = self._program.queues.own(launch.stream)
        self._check_threads(launch)
        values = (ctypes.c_char_p * len(launch.parameters))(*launch.parameters)
        shape = (*launch.grid, *launch.block, launch.shared_bytes)
        arguments = (self._handle, *shape, native(stream.handle), values)
        with self._context.current():
            if launch.cooperative:
                self._check_cooperation(launch, stream.handle)
                runtime.hipModuleLaunchCooperativeKernel(*arguments)
            else:
                runtime.hipModuleLaunchKernel(*arguments, None)
            stream.hold_launch(self, launch.buffers)

    def _attribute(self, name: str) -> int:
        attribute = binding().hipFunction_attribute[f"HIP_FUNC_ATTRIBUTE_{name}"]
        return int(runtime.hipFuncGetAttribute(attribute, self._handle))

    def _check_threads(self, launch: CheckedLaunch) -> None:
        for axis, blocks, threads in zip("xyz", launch.grid, launch.block, strict=True):
            if blocks * threads > _MOST_THREADS_ON_AN_AXIS:
                raise LaunchError(
                    f"{blocks} blocks of {threads} threads along {axis} are too many for "
                    f"{self._context.name}, which allows {_MOST_THREADS_ON_AN_AXIS} threads along "
                    "an axis. Launch fewer, and let each thread loop over the rest of the work."
                )

    def _check_cooperation(self, launch: CheckedLaunch, stream: int) -> None:
        gpu = self._context.name
        if not self._context.properties.cooperativeLaunch:
            raise without_cooperation(gpu)
        if HIP.streams.is_capturing(stream):  # ROCm 6 would run the kernel now, and not capture it.
            raise UnsupportedError(f"{gpu} cannot capture a cooperative launch in a graph.")
        # The runtime judges the launch by this number.
        room, _ = runtime.hipModuleOccupancyMaxPotentialBlockSize(
            self._handle, launch.shared_bytes, math.prod(launch.block)
        )
        require_room(launch, room, gpu, self._entry)
