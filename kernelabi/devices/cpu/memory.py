"""The device's memory: blocks of the host's heap, in a sorted table that kernels check against.

Each block has a margin that no other can lie in, so that a small overrun is always caught. The
table changes only under the device's lock. An allocation that is dropped while a kernel holds the
lock is freed when the lock is released.
"""

from __future__ import annotations

import bisect
import collections
import ctypes
import threading
import weakref
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from kernelabi import locks
from kernelabi.devices.cpu.support.records import REGION_BYTES, Region
from kernelabi.devices.protocol import ALIGNMENT
from kernelabi.errors import DriverError
from kernelabi.native.language import WORD, offset_of

MARGIN = 1024
DEFINED = 0xFF  # the sanitizer's flags for a byte whose every bit has been written
HEAP_BYTES = 8 << 20  # for `malloc` in kernels; a GPU's default

_QUARANTINE_BYTES = 64 << 20
_FIELDS = REGION_BYTES // WORD
_HIGH, _UNDEFINED, _DEFINED, _SHADOW = (
    offset_of(Region, name) // WORD for name in ("high", "undefined", "defined", "shadow")
)

_libc = ctypes.PyDLL(None)
_libc.calloc.argtypes, _libc.calloc.restype = (ctypes.c_size_t, ctypes.c_size_t), ctypes.c_void_p
_libc.malloc.argtypes, _libc.malloc.restype = (ctypes.c_size_t,), ctypes.c_void_p
_libc.free.argtypes, _libc.free.restype = (ctypes.c_void_p,), None


class NamedRange(NamedTuple):
    name: str  # for a fault's message, or empty
    address: int
    size: int


@dataclass(frozen=True, eq=False)
class CpuAllocation:
    address: int


class CpuMemory:
    """`with memory:` holds the lock."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a fork cannot wait for it, as a kernel may never end
        self._resizing = locks.new()
        self._depth = 0
        self.table = array("q")  # of `Region`
        self._addresses: list[int] = []
        self._blocks: dict[int, tuple[int, str]] = {}  # what malloc returned, and a name
        self._allocations = weakref.WeakValueDictionary[int, CpuAllocation]()
        self._dropped: collections.deque[int] = collections.deque()
        self._heap: dict[int, tuple[CpuAllocation, int]] = {}
        self._heap_bytes = 0
        # The sanitizer sets this, so that a stale pointer does not land in a newer allocation.
        self.delays_reuse = False
        self._quarantine: collections.deque[tuple[int, NamedRange]] = collections.deque()
        self._quarantined_bytes = 0

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth += 1

    def __exit__(self, *exception: object) -> None:
        try:
            if self._dropped and self._depth == 1:
                self.collect()
        finally:
            self._depth -= 1
            self._lock.release()

    def break_lock(self) -> bool:
        """In a forked child, abandon the launch or copy of another thread, if there was one."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
            return False
        self._lock, self._depth = threading.RLock(), 0
        self.table = array("q", self.table)  # a launch keeps the old one from being resized
        for row in range(0, len(self.table), _FIELDS):
            self.table[row + _SHADOW] = 0
        return True

    def allocate(
        self,
        size: int,
        name: str = "",
        *,
        defined: bool,
        writable: bool = True,
        align: int = ALIGNMENT,
    ) -> CpuAllocation:
        block = _libc.malloc(size + MARGIN + align) if size < 1 << 62 else None
        if not block:
            message = f"The CPU device could not allocate {size:,} bytes."
            raise DriverError(message, code=2, name="CUDA_ERROR_OUT_OF_MEMORY")
        address = block + -block % align
        region = array("q", bytes(Region(address, address + size, writable, not defined)))
        with self, self._resizing:
            index = bisect.bisect(self._addresses, address)
            self.table[index * _FIELDS : index * _FIELDS] = region
            self._addresses.insert(index, address)
            self._blocks[address] = block, name
            allocation = self._allocations[address] = CpuAllocation(address)
        weakref.finalize(allocation, self._drop, address).atexit = False
        return allocation

    def _drop(self, address: int) -> None:
        """Finalisers call this at any time and on any thread, so it must never block."""
        self._dropped.append(address)
        if self._lock.acquire(blocking=False):
            self._depth += 1
            self.__exit__()

    def collect(self) -> None:
        """Free what was dropped. No kernel may be touching the table."""
        while self._dropped:
            address = self._dropped.popleft()
            index = bisect.bisect_left(self._addresses, address)
            region = self.table[index * _FIELDS : (index + 1) * _FIELDS]
            with self._resizing:
                del self._addresses[index], self.table[index * _FIELDS : (index + 1) * _FIELDS]
            _libc.free(region[_DEFINED])
            _libc.free(region[_SHADOW])
            block, name = self._blocks.pop(address)
            self._retire(block, NamedRange(name, address, region[_HIGH] - address))

    def _retire(self, block: int, extent: NamedRange) -> None:
        self._quarantine.append((block, extent))
        self._quarantined_bytes += extent.size + MARGIN
        while self._quarantined_bytes > _QUARANTINE_BYTES * self.delays_reuse:
            block, extent = self._quarantine.popleft()
            self._quarantined_bytes -= extent.size + MARGIN
            _libc.free(block)

    def freed_at(self, address: int) -> NamedRange | None:
        extents = (extent for _, extent in self._quarantine)
        return next((x for x in extents if 0 <= address - x.address < x.size), None)

    def drop_shadows(self) -> None:
        """Free the sanitizer's records of accesses."""
        for row in range(0, len(self.table), _FIELDS):
            _libc.free(self.table[row + _SHADOW])
            self.table[row + _SHADOW] = 0

    def region_at(self, address: int) -> int:
        """The address of the `Region` that holds this one, until the table next changes."""
        row = self._row(address)
        assert row is not None
        return self.table.buffer_info()[0] + row * WORD

    def heap_allocate(self, size: int) -> int:
        if not 0 < size <= HEAP_BYTES - self._heap_bytes:
            return 0
        allocation = self.allocate(size, "a block from malloc", defined=False)
        self._heap[allocation.address] = allocation, size
        self._heap_bytes += size
        return allocation.address

    def heap_free(self, address: int) -> bool:
        """Free a block from `heap_allocate`. Returns False if the address is not one."""
        if address not in self._heap:
            return address == 0
        self._heap_bytes -= self._heap.pop(address)[1]
        self.collect()
        return True

    def extents(self) -> list[NamedRange]:
        return [
            NamedRange(
                self._blocks[address][1], address, self.table[index * _FIELDS + _HIGH] - address
            )
            for index, address in enumerate(self._addresses)
        ]

    def room_at(self, address: int) -> int:
        """How many bytes from here on are the device's."""
        row = self._row(address)
        return 0 if row is None else self.table[row + _HIGH] - address

    def allocation_at(self, address: int) -> CpuAllocation | None:
        row = self._row(address)
        return None if row is None else self._allocations.get(self.table[row])

    def allocations_at(self, addresses: Iterable[int]) -> list[CpuAllocation]:
        return list(filter(None, map(self.allocation_at, addresses)))

    def flags_at(self, address: int) -> int | None:
        """Where the flags that say which bytes are defined start, unless all of them are."""
        row = self._row(address)
        if row is None or not self.table[row + _UNDEFINED]:
            return None
        return self._flags(row) + address - self.table[row]

    def track(self, address: int) -> None:
        """Let bytes of this allocation become undefined again."""
        if (row := self._row(address)) is not None:
            self._flags(row)

    def _row(self, address: int) -> int | None:
        row = (bisect.bisect(self._addresses, address) - 1) * _FIELDS
        return row if row >= 0 and address < self.table[row + _HIGH] else None

    def define(self, address: int, size: int, source: int | None = None) -> None:
        """Note a write. A copy within the device is only as defined as its source."""
        row = self._row(address)
        assert row is not None
        origin = None if source is None else self._row(source)
        if origin is not None and not self.table[origin + _UNDEFINED]:
            origin = None
        low, high = self.table[row], self.table[row + _HIGH]
        if origin is None and (size == high - low or not self.table[row + _UNDEFINED]):
            self.table[row + _UNDEFINED] = False
        elif origin is None or source is None:
            ctypes.memset(self._flags(row) + address - low, DEFINED, size)
        else:
            flags = self._flags(origin) + source - self.table[origin]
            ctypes.memmove(self._flags(row) + address - low, flags, size)

    def _flags(self, row: int) -> int:
        """Start to track this region byte by byte, and return the address of its flags."""
        size = self.table[row + _HIGH] - self.table[row]
        if not self.table[row + _DEFINED]:
            flags = _libc.calloc(size, 1)
            if not flags:
                raise MemoryError
            self.table[row + _DEFINED] = flags
        if not self.table[row + _UNDEFINED]:
            ctypes.memset(self.table[row + _DEFINED], DEFINED, size)
            self.table[row + _UNDEFINED] = True
        return self.table[row + _DEFINED]
