"""Device, pinned and managed memory, from one pool for each GPU.

The driver's allocators are slow and its `free` waits for the whole GPU, so blocks are kept for
reuse, sorted into size classes. A block returns to the pool only when no queued work can be using
it, which makes every allocation valid on every stream at once, and inside a capture too.
"""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from kernelabi import locks
from kernelabi.devices.gpu.lifetimes import Lifetimes
from kernelabi.devices.gpu.vendor import OUT_OF_MEMORY, GpuContext
from kernelabi.devices.protocol import ALIGNMENT, MemoryKind
from kernelabi.errors import DriverError

T = TypeVar("T")

_CLASS_BITS = 4  # the significant bits of a size class, so that rounding up wastes under an eighth
_LARGEST = 1 << 62  # still fails as out of memory, but fits a size_t


class GpuAllocation:
    """Memory whose release `Lifetimes` delays, so a launch on our streams need not hold it."""

    __slots__ = ("__weakref__", "address")

    def __init__(self, address: int) -> None:
        self.address = address


class _SizeClass(NamedTuple):
    kind: MemoryKind
    size: int


class Pool:
    def __init__(self, context: GpuContext, lifetimes: Lifetimes) -> None:
        self._context = context
        self._memory, self._outside_capture = context.vendor.memory, context.vendor.outside_capture
        self._lifetimes = lifetimes
        self._budget = lifetimes.budget
        self._lock = locks.new()
        self._idle: dict[_SizeClass, list[int]] = {}  # the class that was used last comes last
        self._idle_bytes = 0

    def allocate(self, size: int, kind: MemoryKind) -> GpuAllocation:
        wanted = _SizeClass(kind, self._rounded(size))
        may_reuse = not self._memory.is_overridden(kind)  # an override must see each call
        if may_reuse and (address := self._take(wanted)):
            return self._own(wanted, address)
        with self._context.current():
            if may_reuse and (address := self._reclaim(wanted)):
                return self._own(wanted, address)
            return self._obtain(wanted)

    def retain(self, owner: object) -> GpuAllocation:
        with self._context.current():
            self._lifetimes.collect()
        allocation = GpuAllocation(0)
        self._lifetimes.after(allocation, keep=owner)
        return allocation

    def shrink(self, budget: int | None = None) -> None:
        """Return idle blocks to the driver, oldest first. The context must be current."""
        with self._lock:
            while self._idle_bytes > (self._budget if budget is None else budget):
                oldest = next(iter(self._idle))
                with self._outside_capture():
                    self._memory.free(self._idle[oldest][-1], oldest.kind)
                    self._take(oldest)

    def _own(self, block: _SizeClass, address: int) -> GpuAllocation:
        allocation = GpuAllocation(address)
        give_back = functools.partial(self._put, block, address)
        self._lifetimes.after(allocation, give_back, size=block.size)
        return allocation

    def _rounded(self, size: int) -> int:
        step = max(1 << max(size.bit_length() - _CLASS_BITS, 0), ALIGNMENT)
        return size if size > self._budget else -(-max(size, 1) // step) * step

    def _take(self, wanted: _SizeClass) -> int | None:
        with self._lock:
            if wanted not in self._idle:
                return None
            self._idle_bytes -= wanted.size
            address = self._idle[wanted].pop()
            if not self._idle[wanted]:
                del self._idle[wanted]
            return address

    def _put(self, block: _SizeClass, address: int) -> None:
        with self._lock:
            addresses = self._idle[block] = self._idle.pop(block, [])
            addresses.append(address)
            self._idle_bytes += block.size

    def _reclaim(self, wanted: _SizeClass) -> int | None:
        self._lifetimes.collect()
        if wanted not in self._idle and self._lifetimes.bytes_waiting > self._budget:
            self._lifetimes.drain()  # a loop that runs ahead of the GPU must not fill it
        return self._take(wanted)

    def _obtain(self, wanted: _SizeClass) -> GpuAllocation:
        kind, size = wanted
        allocate = functools.partial(self._memory.allocate, min(size, _LARGEST), kind)
        return self.making_room(lambda: self._own(wanted, allocate()), size, kind)

    def making_room(self, allocate: Callable[[], T], size: int, kind: MemoryKind = "device") -> T:
        """Call the driver's allocator, and again after freeing all that can be, if it must."""
        self.shrink()
        for last_try in (False, True):
            try:
                with self._outside_capture():
                    return allocate()
            except DriverError as error:
                if error.code != OUT_OF_MEMORY:
                    raise
                status = error.name
            if not last_try:
                gc.collect()
                self._lifetimes.drain()
                self.shrink(0)
        raise self._out_of_memory(_SizeClass(kind, size), status)

    def _out_of_memory(self, wanted: _SizeClass, status: str) -> DriverError:
        free, total = self._memory.free_and_total()
        room = f"{_bytes(free)} of its {_bytes(total)} are free"
        return DriverError(
            f"{self._context.name} is out of memory ({status}): {_bytes(wanted.size)} of "
            f"{wanted.kind} memory were asked for, and "
            f"{room if wanted.kind == 'device' else 'the host has no room for them'}. Drop arrays "
            "that are no longer needed, or empty the caches of other libraries, such as with "
            "torch.cuda.empty_cache(). The device is still usable.",
            code=OUT_OF_MEMORY,
            name=status,
        )


def _bytes(count: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >> shift:
            return f"{count / (1 << shift):,.1f} {unit}"
    return f"{count} bytes"
