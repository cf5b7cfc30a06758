"""Streams, events and captured graphs.

Our streams are blocking ones, as in Numba and CuPy: they overlap with each other, and work on the
default stream waits for them all, as they do for it. `lifetimes` relies on that.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field

from kernelabi.devices import protocol
from kernelabi.devices.gpu.lifetimes import Lifetimes
from kernelabi.devices.gpu.pool import GpuAllocation
from kernelabi.devices.gpu.vendor import GpuContext, GraphCalls
from kernelabi.devices.protocol import DEFAULT_STREAM, PER_THREAD_STREAM
from kernelabi.errors import DriverError, LaunchError, UnsupportedError


@dataclass
class _Capture:
    """A capture in progress, and what it keeps alive. Streams join it by waiting for an event."""

    kept: list[object] = field(default_factory=list)
    streams: list[GpuStream] = field(default_factory=list)
    is_open: bool = True


class Queues:
    """Makes one GPU's streams and events, and checks that those it is given are its own."""

    def __init__(self, context: GpuContext, lifetimes: Lifetimes) -> None:
        self.context, self.vendor = context, context.vendor
        self.lifetimes = lifetimes
        self._default = GpuStream(self, DEFAULT_STREAM, blocking=True)
        # One object for each handle, or a second wrapper would not know of the first's capture.
        self._streams = weakref.WeakValueDictionary[int, GpuStream]()

    def create_stream(self) -> GpuStream:
        with self.context.current():
            self.lifetimes.collect()
            handle = self.vendor.streams.create()
            stream = self._streams[handle] = GpuStream(self, handle, blocking=True)
            self.lifetimes.after(stream, functools.partial(self.vendor.streams.destroy, handle))
        return stream

    def borrow_stream(self, handle: int) -> GpuStream:
        if handle in (0, DEFAULT_STREAM, PER_THREAD_STREAM):
            return GpuStream(self, handle or DEFAULT_STREAM, blocking=True)
        if known := self._streams.get(handle):
            return known
        self.context.require_stream(handle)
        return self._streams.setdefault(handle, GpuStream(self, handle, blocking=False))

    def create_event(self) -> GpuEvent:
        with self.context.current():
            self.lifetimes.poll_in_bulk()
            handle = self.vendor.events.create(True)
            event = GpuEvent(self, handle)
            self.lifetimes.soon_after(event, functools.partial(self.vendor.events.destroy, handle))
        return event

    def own(self, stream: protocol.Stream | None) -> GpuStream:
        if stream is None:
            return self._default
        if not isinstance(stream, GpuStream) or stream.queues is not self:
            raise LaunchError(f"The stream belongs to another device than {self.context.name}.")
        return stream

    def usable(self, event: protocol.Event) -> GpuEvent:
        """The event, if it is on this GPU or another of its vendor."""
        if not isinstance(event, GpuEvent):
            raise LaunchError("The event belongs to the CPU device, and a GPU cannot use it.")
        if event.queues.vendor is not self.vendor:
            raise LaunchError(
                f"The event belongs to {event.queues.context.name}, and {self.context.name} cannot "
                "use it. Wait for it on the host, with `synchronize`."
            )
        return event

    @property
    def graphs(self) -> GraphCalls:
        if self.vendor.graphs is None:
            raise UnsupportedError(
                f"{self.context.name} does not support graphs. Queue the work on a stream instead."
            )
        return self.vendor.graphs


class GpuStream:
    def __init__(self, queues: Queues, handle: int, *, blocking: bool) -> None:
        self.queues = queues
        self.handle = handle
        self._calls = queues.vendor.streams
        self._blocking = blocking
        self.capture: _Capture | None = None
        # True if the default stream waits for this one, so that one event there covers its work.
        self.is_tracked = blocking

    def _join(self, capture: _Capture | None) -> None:
        self.capture, self.is_tracked = capture, self._blocking and not capture
        if capture:
            capture.streams.append(self)

    def hold(self, owners: Sequence[tuple[object, int]]) -> None:
        """Keep owners of some bytes alive for the work queued so far. The context is current."""
        if self.capture:
            self.capture.kept.append(owners)
        elif self._blocking or not self._calls.is_capturing(self.handle):
            self.queues.lifetimes.hold(owners, self.handle, self if self._blocking else None)
        # Otherwise the graph is another library's, and only its user knows how long it lives.

    def hold_launch(self, function: object, buffers: Sequence[protocol.BufferRange]) -> None:
        """Hold those of a queued launch's code and arrays that could be released before it ends."""
        held: list[tuple[object, int]] = [] if self.is_tracked else [(function, 0)]
        for buffer in buffers:
            if type(buffer.owner) is not GpuAllocation:
                held.append((buffer.owner, buffer.size))
            elif not self.is_tracked:
                held.append((buffer.owner, 0))
        if held:
            self.hold(held)

    def wait(self, event: protocol.Event) -> None:
        event = self.queues.usable(event)
        with self.queues.context.current():
            self._calls.wait(self.handle, event.handle)
        if event.capture and event.capture.is_open and not self.capture:
            self._join(event.capture)

    def is_done(self) -> bool:
        with self.queues.context.current(), self.queues.vendor.outside_capture():
            return self._calls.is_done(self.handle)

    def synchronize(self) -> None:
        with self.queues.context.current(), self.queues.vendor.outside_capture():
            self._calls.synchronize(self.handle)
            self.queues.lifetimes.collect()

    def begin_capture(self) -> None:
        graphs = self.queues.graphs
        if self.capture:
            raise LaunchError("This stream is already being captured.")
        if self.handle == DEFAULT_STREAM:
            raise LaunchError("The default stream cannot be captured. Use a kernelabi.Stream().")
        with self.queues.context.current(), self.queues.lifetimes.lock:
            graphs.begin_capture(self.handle)
            self._join(_Capture())

    def end_capture(self) -> GpuGraph:
        if not (capture := self.capture):
            raise LaunchError("This stream is not being captured.")
        kept, capture.kept, capture.is_open = capture.kept, [], False
        while capture.streams:
            capture.streams.pop()._join(None)
        try:
            template = self._end(capture)
        except DriverError:
            with contextlib.suppress(DriverError):  # a capture left open blocks the default stream
                self._end(capture)
            raise
        with self.queues.context.current(), self.queues.vendor.outside_capture():
            graph = GpuGraph(self.queues, self.queues.graphs.instantiate(template))
            destroy = functools.partial(self.queues.graphs.destroy, graph.handle)
            self.queues.lifetimes.after(graph, destroy, keep=kept)
        return graph

    def _end(self, capture: _Capture) -> int:
        with self.queues.context.current():
            template = self.queues.graphs.end_capture(self.handle)
            destroy = functools.partial(self.queues.graphs.destroy_template, template)
            self.queues.lifetimes.after(capture, destroy)
        return template


class GpuEvent:
    def __init__(self, queues: Queues, handle: int) -> None:
        self.queues = queues
        self.handle = handle
        self.capture: _Capture | None = None
        self._calls = queues.vendor.events
        self._stream: GpuStream | None = None  # HIP reads it whenever it is asked about the event

    def record(self, stream: protocol.Stream | None) -> None:
        stream = self.queues.own(stream)
        with self.queues.context.current():
            self._calls.record(self.handle, stream.handle)
        self.capture, self._stream = stream.capture, stream

    def is_done(self) -> bool:
        with self.queues.context.current(), self.queues.vendor.outside_capture():
            return self._calls.is_done(self.handle)

    def synchronize(self) -> None:
        with self.queues.context.current(), self.queues.vendor.outside_capture():
            self._calls.synchronize(self.handle)
            self.queues.lifetimes.collect()

    def milliseconds_since(self, start: protocol.Event) -> float:
        start = self.queues.usable(start)
        if start.queues is not self.queues:
            raise LaunchError("Time can be measured only between two events of one device.")
        if not (self._stream and start._stream):
            raise LaunchError("Both events must have been recorded.")
        start.synchronize()
        self.synchronize()
        with self.queues.context.current(), self.queues.vendor.outside_capture():
            return self._calls.milliseconds(start.handle, self.handle)


class GpuGraph:
    def __init__(self, queues: Queues, handle: int) -> None:
        self.queues = queues
        self.handle = handle

    def launch(self, stream: protocol.Stream | None) -> None:
        stream = self.queues.own(stream)
        if stream.capture:
            raise LaunchError("A graph cannot be launched on a stream that is being captured.")
        with self.queues.context.current():
            self.queues.graphs.launch(self.handle, stream.handle)
            if not stream.is_tracked:
                stream.hold([(self, 0)])
