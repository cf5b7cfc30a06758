"""The CPU device: memory, streams, and programs whose PTX it translates when it is launched."""

from __future__ import annotations

import ctypes
import itertools
import os
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from kernelabi.arrays import dlpack
from kernelabi.artifact import Artifact
from kernelabi.devices import protocol
from kernelabi.devices.cpu.memory import CpuAllocation, CpuMemory
from kernelabi.devices.cpu.program import CpuProgram
from kernelabi.devices.cpu.sanitizer.timeline import CopiedRange
from kernelabi.devices.cpu.streams import CpuEvent, CpuStream, Queue
from kernelabi.devices.cpu.textures.objects import CpuTexture, TexelRows, copied
from kernelabi.devices.textures import Sampling, Texels
from kernelabi.errors import DeviceFault, DriverError
from kernelabi.target import Target

_FIRST_STREAM = 0x10  # 0, 1 and 2 are CUDA's names for default streams


class CpuDevice:
    name = "cpu"
    target = Target.named("sm_80")
    is_host = True
    fast_path = None
    limits = protocol.Limits(1024, (1024, 1024, 64), (2**31 - 1, 65535, 65535), 163 << 10)

    def __init__(self) -> None:
        self._memory = CpuMemory()
        self._queue = Queue()
        self._handles = itertools.count(_FIRST_STREAM)
        os.register_at_fork(after_in_child=self._forget_other_threads)

    def dlpack_device(self, kind: protocol.MemoryKind) -> tuple[int, int]:
        return dlpack.CPU, 0

    def choose(self, artifacts: Sequence[Artifact]) -> Artifact | None:
        return next((each for each in artifacts if each.format == "ptx"), None)

    def load(self, artifact: Artifact) -> CpuProgram:
        return CpuProgram(artifact.text, self._memory, self._queue)

    def allocate(
        self, size: int, kind: protocol.MemoryKind, stream: protocol.Stream | None
    ) -> CpuAllocation:
        # The sanitizer cannot see the host's direct writes, so shared kinds start as initialised.
        return self._memory.allocate(size, defined=kind != "device")

    def copy(
        self,
        target: int,
        source: int,
        size: int,
        direction: protocol.Direction,
        stream: protocol.Stream | None,
    ) -> None:
        def work(on: protocol.Stream | None) -> None:
            with self._memory:
                if direction != "to-device":
                    self._check(source, size)
                if direction != "to-host":
                    self._check(target, size)
                    self._memory.define(target, size, source)
                ctypes.memmove(target, source, size)
                self._note_copy(on, size, target, source)
                if faults := self._queue.faults:
                    find = self._memory.allocations_at
                    faults.note_work(find([source]), find([target]), stream)

        if size:
            self._queue.submit(work, stream)

    def fill(
        self, address: int, pattern: bytes, count: int, stream: protocol.Stream | None
    ) -> None:
        size, value = count * len(pattern), np.frombuffer(pattern, f"u{len(pattern)}")[0]

        def work(on: protocol.Stream | None) -> None:
            with self._memory:
                self._check(address, size)
                self._memory.define(address, size)
                target = memoryview((ctypes.c_byte * size).from_address(address))
                np.frombuffer(target, value.dtype).fill(value)
                self._note_copy(on, size, address)

        if size:
            self._queue.submit(work, stream)

    def _note_copy(self, stream: protocol.Stream | None, size: int, *addresses: int) -> None:
        """Show the sanitizer a copy, which writes to the first address and reads any other."""
        if sanitizer := self._queue.sanitizer:
            ranges = [
                CopiedRange(weakref.ref(owner), address, size, is_written=not index)
                for index, address in enumerate(addresses)
                if (owner := self._memory.allocation_at(address))
            ]
            if fault := sanitizer.check_copy(ranges, stream):
                self._queue.faults.note_launch(fault)

    def create_texture(self, texels: Texels, sampling: Sampling | None, source: int) -> CpuTexture:
        return copied(self._memory, texels, sampling, source)

    def allocate_texels(self, texels: Texels) -> TexelRows:
        """A CUDA array, which several textures and surfaces may then share."""
        return TexelRows.allocate(self._memory, texels)

    def texture_over(self, rows: TexelRows, sampling: Sampling | None, gathers: bool) -> CpuTexture:
        """A texture or a surface that uses these texels in place."""
        return CpuTexture(self._memory, rows, sampling, gathers)

    def share(self, address: int, size: int) -> CpuAllocation | None:
        """The allocation of these bytes, which the host must hold while it uses them in place."""
        with self._memory:
            self._check(address, size)
            return self._memory.allocation_at(address)

    def define(self, address: int, size: int) -> None:
        """Note that the host has written these bytes in place, if they are the device's."""
        with self._memory:
            if self._memory.room_at(address) >= size > 0:
                self._memory.define(address, size)

    def defined_flags(self, address: int) -> int | None:
        """The address of the sanitizer's "initialised" flags for the bytes from here on.

        The caller sets them after a scattered write. None if the whole allocation is initialised.
        """
        with self._memory:
            return self._memory.flags_at(address)

    def allocated_bytes(self) -> int:
        with self._memory:
            return sum(extent.size for extent in self._memory.extents())

    def _check(self, address: int, size: int) -> None:
        if self._memory.room_at(address) < size:
            message = f"The {size:,} bytes at {address:#x} are not memory of the CPU device."
            raise DriverError(message, code=1, name="CUDA_ERROR_INVALID_VALUE")

    def hold(self, allocations: object, stream: protocol.Stream | None) -> None:
        if isinstance(stream, CpuStream) and stream.capture:
            stream.capture.kept.append(allocations)

    def locate(self, address: int) -> str | None:
        with self._memory:
            return self.name if self._memory.room_at(address) else None

    def retain(self, owner: object) -> object:
        return owner

    def join_streams(self) -> None:
        self._queue.timeline.end_all()

    def create_stream(self) -> CpuStream:
        return CpuStream(self._queue, next(self._handles))

    def borrow_stream(self, handle: int) -> CpuStream:
        return CpuStream(self._queue, handle)

    def create_event(self) -> CpuEvent:
        return CpuEvent(self._queue)

    def synchronize(self) -> None:
        with self._memory:  # another thread's launch may be running
            self._queue.timeline.end_all()
            self._queue.faults.raise_own()

    def take_over_faults(self) -> None:
        with self._memory:
            self._queue.faults.take_over_any()

    def after_each_kernel(self, recorded: Callable[[], DeviceFault | None]) -> bool:
        self._queue.recorded_fault = recorded
        return True

    def _forget_other_threads(self) -> None:
        self._queue.faults.forget_other_threads()
        if self._memory.break_lock() and self._queue.recorded_fault:
            self._queue.recorded_fault()  # the abandoned kernel may have left one
