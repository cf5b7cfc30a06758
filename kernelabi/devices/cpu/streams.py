"""Streams, events and graphs. Work is done as it is queued, so only capturing defers anything."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kernelabi.devices import protocol
from kernelabi.devices.cpu.pending import PendingFaults
from kernelabi.devices.cpu.sanitizer.timeline import Clock, Timeline
from kernelabi.errors import DeviceFault, LaunchError

if TYPE_CHECKING:  # it loads LLVM
    from kernelabi.devices.cpu.sanitizer.watcher import Watcher

_BRANCH = 1 << 62  # no stream has a handle as large

# It is given the stream that it runs on.
_Task = Callable[[protocol.Stream | None], None]


@dataclass
class Queue:
    """What all the streams of the device share."""

    faults: PendingFaults = field(default_factory=PendingFaults)
    recorded_fault: Callable[[], DeviceFault | None] | None = None
    timeline: Timeline = field(default_factory=Timeline)
    sanitizer: Watcher | None = None  # there is none until the first sanitized launch

    def submit(self, work: _Task, stream: protocol.Stream | None) -> None:
        if isinstance(stream, CpuStream) and stream.capture:
            stream.capture.work.append((work, stream.handle))
        else:
            work(stream)


@dataclass
class CpuGraph:
    queue: Queue
    work: list[tuple[_Task, int]] = field(default_factory=list)  # with the handle of its stream
    kept: list[object] = field(default_factory=list)  # the memory that its copies use
    streams: list[CpuStream] = field(default_factory=list)  # those that are capturing into it

    def launch(self, stream: protocol.Stream | None) -> None:
        self.queue.submit(self._replay, stream)

    def _replay(self, stream: protocol.Stream | None) -> None:
        """Each captured stream gets a stand-in, so that the sanitizer sees branches overlap."""
        timeline, start = self.queue.timeline, self.queue.timeline.now(stream)
        branches = {handle: CpuStream(self.queue, _BRANCH + handle) for _, handle in self.work}
        for branch in branches.values():
            timeline.wait(branch, start)
        try:
            for work, handle in list(self.work):
                work(branches[handle])
        finally:
            for branch in branches.values():
                timeline.wait(stream, timeline.now(branch))


@dataclass(eq=False)
class CpuStream:
    queue: Queue
    handle: int
    capture: CpuGraph | None = None

    @property
    def is_tracked(self) -> bool:
        return not self.capture

    def wait(self, event: protocol.Event) -> None:
        """Waiting for an event of a capture joins that capture, as in CUDA."""
        graph = event.capture if isinstance(event, CpuEvent) else None
        if graph and graph.streams and not self.capture:
            self.capture = graph
            graph.streams.append(self)
        if isinstance(event, CpuEvent):
            self.queue.submit(lambda on: self.queue.timeline.wait(on, event.clock), self)

    def is_done(self) -> bool:
        self.queue.timeline.host_waits(self.queue.timeline.now(self))
        return True

    def synchronize(self) -> None:
        if self.capture:
            raise LaunchError("A stream cannot be waited for while it captures a graph.")
        self.is_done()
        self.queue.faults.take_over_stream(self)
        self.queue.faults.raise_own()

    def begin_capture(self) -> None:
        if self.capture:
            raise LaunchError("This stream is already capturing a graph.")
        self.capture = CpuGraph(self.queue, streams=[self])

    def end_capture(self) -> CpuGraph:
        graph = self.capture
        if not graph:
            raise LaunchError("This stream is not capturing a graph.")
        while graph.streams:
            graph.streams.pop().capture = None
        return graph


@dataclass
class CpuEvent:
    queue: Queue
    seconds: float | None = None
    thread: threading.Thread | None = None
    capture: CpuGraph | None = None
    clock: Clock = field(default_factory=dict)

    def record(self, stream: protocol.Stream | None) -> None:
        self.capture = stream.capture if isinstance(stream, CpuStream) else None
        self.queue.submit(self._stamp, stream)

    def _stamp(self, stream: protocol.Stream | None) -> None:
        self.clock = self.queue.timeline.now(stream)
        self.seconds, self.thread = time.perf_counter(), threading.current_thread()

    def is_done(self) -> bool:
        self.queue.timeline.host_waits(self.clock)
        return True

    def synchronize(self) -> None:
        self.is_done()
        self.queue.faults.take_over_thread(self.thread)
        self.queue.faults.raise_own()

    def milliseconds_since(self, start: protocol.Event) -> float:
        if not isinstance(start, CpuEvent) or start.seconds is None or self.seconds is None:
            raise LaunchError("Both events must have been recorded, on the same device.")
        return 1000 * (self.seconds - start.seconds)
