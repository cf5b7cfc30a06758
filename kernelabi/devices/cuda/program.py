"""A module that the driver has loaded, and its kernels."""

from __future__ import annotations

import ctypes
import functools
import math
from typing import NoReturn

from kernelabi.devices.cuda import failures
from kernelabi.devices.cuda.calls import Described
from kernelabi.devices.cuda.context import PrimaryContext, outside_capture
from kernelabi.devices.cuda.wrapper import bindings, driver
from kernelabi.devices.gpu.failures import require_room, without_cooperation
from kernelabi.devices.gpu.streams import Queues
from kernelabi.devices.protocol import LARGEST_CHOSEN_BLOCK, CheckedLaunch


class CudaProgram:
    def __init__(self, context: PrimaryContext, queues: Queues, cubin: bytes) -> None:
        self.context, self.queues = context, queues
        with context.current(), outside_capture():
            queues.lifetimes.collect()
            self._handle = driver.cuModuleLoadData(cubin)
            queues.lifetimes.after(self, functools.partial(driver.cuModuleUnload, self._handle))

    def function(self, entry: str) -> CudaFunction:
        with self.context.current(), outside_capture():
            return CudaFunction(
                self, entry, driver.cuModuleGetFunction(self._handle, entry.encode())
            )

    def variable(self, symbol: str) -> tuple[int, int]:
        with self.context.current(), outside_capture():
            address, size = driver.cuModuleGetGlobal(self._handle, symbol.encode())
        return int(address), int(size)


class CudaFunction:
    def __init__(self, program: CudaProgram, entry: str, handle: int) -> None:
        self._program = program
        self.context = program.context
        self._entry = entry
        self.handle = int(handle)
        self.max_threads = self._attribute("MAX_THREADS_PER_BLOCK")
        self.static_shared_bytes = self._attribute("SHARED_SIZE_BYTES")
        self.allowed_shared_bytes = self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
        self._best_block_sizes: dict[int, int] = {}

    def best_block_size(self, shared_bytes: int) -> int:
        if shared_bytes not in self._best_block_sizes:
            with self.context.current():
                self._allow(shared_bytes)
                _, size = driver.cuOccupancyMaxPotentialBlockSize(
                    self.handle, 0, shared_bytes, min(LARGEST_CHOSEN_BLOCK, self.max_threads)
                )
            # 0 means that no block fits. The launch's own checks then report why.
            self._best_block_sizes[shared_bytes] = int(size) or self.max_threads
        return self._best_block_sizes[shared_bytes]

    def launch(self, launch: CheckedLaunch) -> None:
        stream = self._program.queues.own(launch.stream)
        values = launch.parameters
        arguments = (
            Described(self.handle, lambda: self._entry),
            *launch.grid,
            *launch.block,
            launch.shared_bytes,
            stream.handle,
            Described((ctypes.c_char_p * len(values))(*values), launch.describe or values.__repr__),
        )
        with self.context.current():
            self._allow(launch.shared_bytes)
            if launch.cooperative:
                self._check_residence(launch)
                driver.cuLaunchCooperativeKernel(*arguments)
            else:
                driver.cuLaunchKernel(*arguments, 0)
            stream.hold_launch(self, launch.buffers)

    def raise_launch_error(self, status: int) -> NoReturn:
        raise failures.from_status(f"cuLaunchKernel(f={self._entry})", bindings().CUresult(status))

    def _attribute(self, name: str) -> int:
        return int(driver.cuFuncGetAttribute(_function_attribute(name), self.handle))

    def _allow(self, shared_bytes: int) -> None:
        """Opt in to over 48 KB of shared memory. We ask for the maximum, so threads cannot race."""
        if shared_bytes > self.allowed_shared_bytes:
            limit = self.context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
            most = limit - self.static_shared_bytes
            attribute = _function_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
            driver.cuFuncSetAttribute(self.handle, attribute, most)
            self.allowed_shared_bytes = most

    def _check_residence(self, launch: CheckedLaunch) -> None:
        if not self.context.attribute("COOPERATIVE_LAUNCH"):
            raise without_cooperation(self.context.name)
        each = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
            self.handle, math.prod(launch.block), launch.shared_bytes
        )
        room = each * self.context.attribute("MULTIPROCESSOR_COUNT")
        require_room(launch, room, self.context.name, self._entry)


def _function_attribute(name: str) -> object:
    return getattr(bindings().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
