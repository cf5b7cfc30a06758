"""Runs one launch: fills in its `Grid`, calls the native scheduler, and serves its requests.

The launch starts on the calling thread. Helper threads join once it has lasted long enough.
"""

from __future__ import annotations

import ctypes
import functools
import math
import time
from array import array
from collections.abc import Sequence

from kernelabi.devices import protocol
from kernelabi.devices.cpu import faults, printf, workers
from kernelabi.devices.cpu.compiled import TranslatedKernel, support_library
from kernelabi.devices.cpu.memory import CpuMemory
from kernelabi.devices.cpu.sanitizer.watcher import Watch
from kernelabi.devices.cpu.support import records
from kernelabi.devices.cpu.support.requests import FIRST_HEARTBEAT_NS, MAX_HEARTBEAT_NS
from kernelabi.devices.cpu.support.scheduler import RECURSION_STACK_BYTES
from kernelabi.devices.cpu.translation import Manifest
from kernelabi.errors import DeviceFault
from kernelabi.native.language import WORD

_LOCAL_ALIGNMENT = 256
_WINDOW_MARGIN = 256
_MAX_BATCH_THREADS = 1 << 14
_WORKSPACE_BYTES = 8
_SECONDS_PER_HELPER = 2e-4  # waking a helper pays if this much work is left for it
_STACK_PER_OPERATION = 1024  # bytes, which is several times what quick code was measured to need
_MAX_CALLER_STACK = 2 << 20  # a kernel that may need more gets a thread of its own


class LaunchTemplate:
    """What all the launches of a kernel have in common."""

    def __init__(self, memory: CpuMemory, manifest: Manifest, variables: Sequence[int]) -> None:
        self.parameters = memory.allocate(
            manifest.parameter_bytes, "the parameters", defined=True, writable=False
        )
        self._variables = array("q", variables)
        places = [(0, manifest.reserved_bytes), *(place[1:] for place in manifest.shared)]
        places.append((manifest.dynamic_offset, 0))
        regions = [records.Region(low, low + size, writable=True) for low, size in places]
        self._shared = (records.Region * len(regions))(*regions)
        self.dynamic_region: records.Region = self._shared[-1]
        local = manifest.local_bytes
        self.grid = records.Grid(
            parameters=self.parameters.address,
            variables=self._variables.buffer_info()[0],
            shared_regions=ctypes.addressof(self._shared),
            shared_region_count=len(regions),
            reserved_bytes=manifest.reserved_bytes,
            frame_bytes=manifest.frame_bytes,
            local_bytes=local,
            # An odd multiple spreads the threads over the sets of the host's cache.
            local_stride=local and (local + -local % _LOCAL_ALIGNMENT) | _LOCAL_ALIGNMENT,
            fiber_bytes=records.FIBER_REGISTERS + WORD * manifest.saved_words,
            site_count=len(manifest.sites),
            batch=1,
        )


class Execution:
    def __init__(
        self,
        kernel: TranslatedKernel,
        template: LaunchTemplate,
        memory: CpuMemory,
        launch: protocol.CheckedLaunch,
        watch: Watch | None = None,
    ) -> None:
        manifest, self._watch = kernel.manifest, watch
        self._kernel, self._memory, self._launch = kernel, memory, launch
        self._blocks = math.prod(launch.grid)
        self._faults: list[records.Fault] = []
        self._assertions: list[faults.Assertion] = []
        self._stack_bytes = _STACK_PER_OPERATION * manifest.operations
        self._stack_bytes += RECURSION_STACK_BYTES * manifest.is_recursive
        self._helpers = workers.Helpers(self._stack_bytes)
        self._worker_count = 1
        self._began = self._counted = time.perf_counter()

        parameters = bytearray(manifest.parameter_bytes)
        for offset, data in zip(manifest.parameter_offsets, launch.parameters, strict=True):
            parameters[offset : offset + len(data)] = data
        ctypes.memmove(template.parameters.address, bytes(parameters), manifest.parameter_bytes)
        template.dynamic_region.high = end = manifest.dynamic_offset + launch.shared_bytes
        grid = self._grid = records.Grid.from_buffer_copy(template.grid)
        grid.kernel = kernel.address
        grid.grid_x, grid.grid_y, grid.grid_z = launch.grid
        grid.block_x, grid.block_y, grid.block_z = launch.block
        grid.dynamic_shared_bytes, grid.window_bytes = launch.shared_bytes, end + _WINDOW_MARGIN
        if launch.cooperative:
            self._workspace = self._memory.allocate(_WORKSPACE_BYTES, defined=True)
            ctypes.memset(self._workspace.address, 0, _WORKSPACE_BYTES)
            grid.workspace = self._workspace.address
        if watch:
            grid.sanitizer = watch.address
        self._pin_table()

    def _pin_table(self) -> None:
        """View the table of regions, so that an allocation in a signal handler cannot move it."""
        self._pin = memoryview(self._memory.table)
        self._grid.regions = self._memory.table.buffer_info()[0]
        self._grid.region_count = self._pin.nbytes // records.REGION_BYTES

    def run(self) -> DeviceFault | None:
        try:
            if self._stack_bytes > _MAX_CALLER_STACK:
                self._helpers.start(functools.partial(self._work, is_first=True))
            else:
                self._work(is_first=True)
            self._helpers.join()
        except BaseException:
            self._grid.stopped = True
            self._helpers.abandon()
            raise
        finally:
            self._pin.release()
        self._count_time()
        if not self._faults and not self._watch:
            return None
        context = faults.FaultContext(
            self._kernel.name, self._kernel.manifest, self._launch, self._memory
        )
        first = min(self._faults, key=lambda fault: fault.block_index, default=None)
        stop = faults.describe(first, context, self._assertions) if first else None
        return self._watch.summary(stop, context) if self._watch else stop

    def _work(self, is_first: bool) -> None:
        fault = records.Fault()
        worker = records.Worker(ctypes.addressof(self._grid), ctypes.addressof(fault))
        host = functools.partial(self._serve, worker, is_first)
        worker.host = id(host)
        worker.interval = FIRST_HEARTBEAT_NS if is_first else MAX_HEARTBEAT_NS
        support_library().work(ctypes.addressof(worker))
        if fault.cause:
            self._faults.append(fault)

    def _serve(self, worker: records.Worker, is_first: bool) -> None:
        match worker.request:
            case records.HEARTBEAT if is_first:
                self._count_time()
                self._add_workers()
            case records.FINDING if self._watch:
                self._watch.note_finding()
            case records.PRINTF:
                worker.reply = printf.write(self._reader(worker), worker.first, worker.second)
            case records.ASSERT:
                read = self._reader(worker)
                text, file = (printf.string(read, at) for at in (worker.first, worker.second))
                self._assertions.append(
                    faults.Assertion(worker.block_index, text, file, worker.third)
                )
            case records.MALLOC | records.FREE:
                self._pin.release()
                if worker.request == records.MALLOC:
                    worker.reply = self._memory.heap_allocate(worker.first)
                else:
                    worker.reply = self._memory.heap_free(worker.first)
                self._pin_table()

    def _reader(self, worker: records.Worker) -> printf.Reader:
        """A function that reads the requesting thread's memory, and stops where that ends."""
        own = (worker.local, self._grid.local_bytes), (worker.window, self._grid.window_bytes)

        def read(address: int, size: int) -> bytes:
            rooms = (start + length - address for start, length in own if start <= address)
            room = max([self._memory.room_at(address), *rooms])
            return ctypes.string_at(address, min(size, room)) if room > 0 else b""

        return read

    def _count_time(self) -> None:
        """Add to the kernel's running time, and switch to its optimised code if that now exists."""
        if not self._kernel.is_optimised:
            self._kernel.note_run((time.perf_counter() - self._counted) * self._worker_count)
            self._grid.kernel = self._kernel.address
            self._counted = time.perf_counter()

    def _add_workers(self) -> None:
        manifest, begun = self._kernel.manifest, self._grid.next_block
        left = self._blocks - begun
        # The sanitizer and the heap both change shared tables as they go.
        if left <= 0 or self._launch.sanitize or manifest.uses_heap:
            return
        seconds = (time.perf_counter() - self._began) * self._worker_count * left / max(1, begun)
        wanted = min(workers.cores(), 1 + left, 1 + int(seconds / _SECONDS_PER_HELPER))
        if wanted > self._worker_count and not manifest.polls:
            most = _MAX_BATCH_THREADS // math.prod(self._launch.block)
            self._grid.batch = max(1, min(left // (32 * wanted), most))
        while self._worker_count < wanted:
            self._worker_count += 1
            self._helpers.start(functools.partial(self._work, is_first=False))
