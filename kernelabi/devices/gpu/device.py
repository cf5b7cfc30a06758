"""The part of the `Device` protocol that is the same on every GPU: memory, streams and events."""

from __future__ import annotations

from collections.abc import Callable

from kernelabi.devices import protocol
from kernelabi.devices.gpu.lifetimes import Lifetimes
from kernelabi.devices.gpu.pool import GpuAllocation, Pool
from kernelabi.devices.gpu.streams import GpuEvent, GpuStream, Queues
from kernelabi.devices.gpu.vendor import GpuContext
from kernelabi.devices.protocol import Direction, MemoryKind
from kernelabi.errors import DeviceFault


class GpuDevice:
    """A vendor's subclass adds its target and limits, and loads code."""

    is_host = False

    def __init__(self, context: GpuContext) -> None:
        self.name = context.name
        self._current, self._vendor = context.current, context.vendor
        self.lifetimes = Lifetimes(context)
        self._pool = Pool(context, self.lifetimes)
        self._queues = Queues(context, self.lifetimes)

    def allocate(
        self, size: int, kind: MemoryKind, stream: protocol.Stream | None
    ) -> GpuAllocation:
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
            with self._current():  # the driver infers the direction from the addresses
                self._vendor.memory.copy(target, source, size, self._queues.own(stream).handle)

    def fill(
        self, address: int, pattern: bytes, count: int, stream: protocol.Stream | None
    ) -> None:
        if count:
            with self._current():
                self._vendor.memory.fill(address, pattern, count, self._queues.own(stream).handle)

    def define(self, address: int, size: int) -> None:
        """There is no sanitizer to tell."""

    def hold(self, allocations: object, stream: protocol.Stream | None) -> None:
        queue = self._queues.own(stream)
        if not queue.is_tracked:
            with self._current():
                queue.hold([(allocations, 0)])

    def retain(self, owner: object) -> GpuAllocation:
        return self._pool.retain(owner)

    def join_streams(self) -> None:
        self.lifetimes.join_streams()

    def create_stream(self) -> GpuStream:
        return self._queues.create_stream()

    def borrow_stream(self, handle: int) -> GpuStream:
        return self._queues.borrow_stream(handle)

    def create_event(self) -> GpuEvent:
        return self._queues.create_event()

    def synchronize(self) -> None:
        with self._current():
            self._vendor.streams.synchronize_all()
            self.lifetimes.drain()
            self._pool.shrink()

    def take_over_faults(self) -> None:
        """Nothing is needed: after a crash, the driver fails the calls of every thread."""

    def after_each_kernel(self, recorded: Callable[[], DeviceFault | None]) -> bool:
        return False
