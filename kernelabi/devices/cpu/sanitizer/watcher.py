"""Sets up the native sanitizer for each launch, and checks copies against what it has recorded.

Records stay from launch to launch, since work on another stream may race with them, and fresh pages
would cost more than the checks. They are dropped once they are many and no work overlaps.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator, Sequence

from kernelabi.devices import protocol
from kernelabi.devices.cpu import faults
from kernelabi.devices.cpu.compiled import TranslatedKernel, support_library
from kernelabi.devices.cpu.memory import CpuMemory
from kernelabi.devices.cpu.sanitizer import wording
from kernelabi.devices.cpu.sanitizer.timeline import CopiedRange, Launched, Timeline, Work
from kernelabi.devices.cpu.support import watched
from kernelabi.devices.cpu.support.records import OUT_OF_MEMORY, Fault
from kernelabi.errors import DeviceFault
from kernelabi.native.language import point

_MOST_CHUNKS = 1 << 22
_MOST_SHADOW_BYTES = 1 << 30


class Watch:
    """One sanitized launch."""

    def __init__(self, state: watched.Sanitizer, finding: Fault, unordered: Sequence[Work]) -> None:
        self.address = ctypes.addressof(state)
        self._state, self._finding, self._unordered = state, finding, unordered
        self._findings: list[Fault] = []

    def note_finding(self) -> None:
        self._findings.append(Fault.from_buffer_copy(self._finding))

    def summary(self, stop: DeviceFault | None, context: faults.FaultContext) -> DeviceFault | None:
        if self._state.is_exhausted and not stop:
            stop = faults.describe(Fault(cause=OUT_OF_MEMORY), context, ())
        return wording.summary(self._findings, stop, context, self._unordered)


class Watcher:
    """One for the device. Its lock must be held."""

    def __init__(self, memory: CpuMemory, timeline: Timeline) -> None:
        self._memory, self._timeline = memory, timeline
        self._finding = Fault()
        self._state = watched.Sanitizer(next_chunk=1, finding=ctypes.addressof(self._finding))
        self._address = ctypes.addressof(self._state)
        self._unordered: object = None  # keeps the native array alive
        memory.delays_reuse = True

    @contextlib.contextmanager
    def watching(
        self,
        kernel: TranslatedKernel,
        launch: protocol.CheckedLaunch,
        stream: protocol.Stream | None,
    ) -> Iterator[Watch]:
        sites, site_parameters = kernel.manifest.sites, kernel.manifest.site_parameters
        name = faults.source_name(kernel.name)
        work = Work(Launched(name, sites, launch.grid, launch.block, "race" in launch.waived))
        unordered = [each for each in self._timeline.start(stream, work) if not _is_waived(each)]
        state = self._state
        is_large = state.next_chunk > _MOST_CHUNKS or state.shadow_bytes > _MOST_SHADOW_BYTES
        if (is_large or state.is_exhausted) and not unordered:
            self._memory.drop_shadows()
            self._timeline.forget_times()
            state.next_chunk, state.shadow_bytes = 1, 0
        state.is_exhausted, state.is_copy = False, launch.is_copy
        if launch.is_copy and any(self._memory.flags_at(each.address) for each in launch.buffers):
            for buffer in launch.buffers:
                self._memory.track(buffer.address)
        self._set_unordered(())
        for each in unordered:
            if not each.times:
                self._record_copy(each)
        self._set_unordered(unordered)
        tags = (2 * (1 + n) + (n in launch.restricted) if n >= 0 else 0 for n in site_parameters)
        parameters = (ctypes.c_uint32 * len(site_parameters))(*tags) if launch.restricted else None
        point(state, "parameters", parameters)
        try:
            yield Watch(state, self._finding, unordered)
        finally:
            work.times = range(state.start, state.next_chunk << watched.CHUNK_BITS)
            support_library().end_launch(self._address)

    def check_copy(
        self, ranges: Sequence[CopiedRange], stream: protocol.Stream | None
    ) -> DeviceFault | None:
        unordered = self._timeline.start(stream, copy := Work(ranges))
        launches = [w for w in unordered if isinstance(w.what, Launched) and not _is_waived(w)]
        if not launches:
            return None
        self._set_unordered(launches)
        if not (found := self._record_copy(copy)):
            return None
        record, is_written = found
        other = next(each for each in launches if record >> watched.TIME_SHIFT in each.times)
        assert isinstance(other.what, Launched)
        fault = Fault.from_buffer_copy(self._finding)
        fault.thread = record >> watched.THREAD_SHIFT & watched.THREADS
        fault.site = record >> watched.SITE_SHIFT & watched.SITES
        return wording.race_with_copy(fault, other.what, is_written)

    def _record_copy(self, copy: Work) -> tuple[int, bool] | None:
        """Returns a record that it races with, and whether the copy writes there."""
        if isinstance(copy.what, Launched):
            return None
        library = support_library()
        time = library.new_chunk(self._address, 0)
        copy.times = range(time, time + 1)
        for allocation, address, size, is_written in copy.what if time else ():
            if owner := allocation():
                where = self._memory.region_at(address), address - owner.address, size
                if record := library.watch_copy(self._address, *where, time, is_written):
                    return record, is_written
        return None

    def _set_unordered(self, unordered: Sequence[Work]) -> None:
        state = self._state
        bounds = [
            time for each in unordered if each.times for time in (each.times[0], each.times[-1])
        ]
        self._unordered = array = (ctypes.c_int64 * len(bounds))(*bounds)
        point(state, "unordered", array)
        state.unordered_count = len(bounds) // 2
        state.start = state.next_chunk << watched.CHUNK_BITS
        state.floor = min([state.start, *bounds]) << watched.TIME_SHIFT


def _is_waived(work: Work) -> bool:
    return isinstance(work.what, Launched) and work.what.waives_races
