"""Streams, events and graphs. Each wraps a device's own, and checks what users pass to it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Protocol

from kernelabi.devices import protocol
from kernelabi.errors import Error, LaunchError
from kernelabi.runtime.device import Device, launch_gate, resolve


class ExternalStream(Protocol):
    """A stream of CuPy, PyTorch, Numba or cuda.core."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


class Stream:
    """A queue of work that runs in order."""

    def __init__(self, device: Device | str | None = None) -> None:
        self._device = resolve(device)
        self._backend = self._device._backend.create_stream()
        self._external: object = None  # keeps another library's stream alive

    @classmethod
    def wrap(cls, stream: ExternalStream | int, device: Device | str | None = None) -> Stream:
        """Another library's stream, or its handle as a number that the caller keeps valid."""
        if isinstance(stream, Stream):
            return stream
        wrapper = cls.__new__(cls)
        wrapper._device = resolve(device)
        wrapper._backend = wrapper._device._backend.borrow_stream(handle_of(stream))
        wrapper._external = stream
        return wrapper

    @property
    def device(self) -> Device:
        """Where its work runs."""
        return self._device

    @property
    def handle(self) -> int:
        """The `CUstream` or `hipStream_t`, for other libraries."""
        return self._backend.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def wait(self, event: Event) -> None:
        """Hold later work on this stream until `event` has happened."""
        self._backend.wait(_backend_of(event))

    def is_done(self) -> bool:
        """Whether all its work has ended. This does not wait."""
        return self._backend.is_done()

    def synchronize(self) -> None:
        """Wait for its work, and raise the first fault."""
        refuse_in_capture(self._backend, "`synchronize`")
        finish(self._device, self._backend)

    @contextlib.contextmanager
    def capture(self) -> Iterator[Graph]:
        """Verify the work that the `with` block queues here, and keep it for later."""
        graph = Graph(self._device)
        self._backend.begin_capture()
        try:
            yield graph
        except BaseException:
            with contextlib.suppress(Error):  # a second error would hide the first
                self._backend.end_capture()
            raise
        graph._backend = self._backend.end_capture()

    def __repr__(self) -> str:
        return f"<stream {self.handle:#x} on {self._device.name}>"


AnyStream = Stream | ExternalStream


class Event:
    """A point in a stream."""

    def __init__(self, device: Device | str | None = None) -> None:
        self._device = resolve(device)
        self._backend = self._device._backend.create_event()

    def record(self, stream: AnyStream | None = None) -> None:
        """Mark the end of the work that `stream` has been given so far."""
        self._backend.record(place(self._device, stream)[1])

    def is_done(self) -> bool:
        """Whether the work before the mark has ended. This does not wait."""
        return self._backend.is_done()

    def synchronize(self) -> None:
        """Wait for the work before the mark."""
        self._device._wait_for(self._backend)

    def milliseconds_since(self, start: Event) -> float:
        """Wait for this event, and give the time from `start` to it."""
        self.synchronize()
        return self._backend.milliseconds_since(_backend_of(start))


class Graph:
    """Work captured by `Stream.capture`. It keeps its arrays and kernels alive."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._backend: protocol.Graph | None = None

    def launch(self, stream: AnyStream | None = None) -> None:
        """Queue all of it again, with the arguments that it was captured with."""
        if self._backend is None:
            raise LaunchError("A graph can be launched only after its capture has ended well.")
        queue = place(self._device, stream)[1]
        with launch_gate(self._device._backend):
            self._backend.launch(queue)


def place(
    device: Device | str | None, stream: AnyStream | None
) -> tuple[Device, protocol.Stream | None]:
    """Where work goes: to the device named, else to the stream's, else to the default one."""
    if stream is None or is_default(stream):
        return resolve(device), None
    if isinstance(stream, int):  # more likely a misplaced number than a handle
        raise LaunchError(
            f"The stream must be a stream or None, not {stream!r}. For a handle, use Stream.wrap."
        )
    if not isinstance(stream, Stream):
        stream = Stream.wrap(stream, device)
    chosen = stream.device if device is None else resolve(device)
    if chosen._backend is not stream.device._backend:
        raise LaunchError(
            f"The stream belongs to {stream.device.name}, and the work is for {chosen.name}. "
            f'Use Stream("{chosen.name}").'
        )
    return chosen, stream._backend


def is_default(stream: object) -> bool:
    """0 is the default stream too, as in Numba and in CUDA itself."""
    return stream is None or (isinstance(stream, int) and not stream)


def finish(device: Device, stream: protocol.Stream | None) -> None:
    """Wait for one stream's work, and raise its first fault."""
    device._wait_for(stream or device._backend)


def refuse_in_capture(stream: protocol.Stream | None, what: str) -> None:
    if stream and stream.capture:
        raise LaunchError(
            f"{what} makes the host wait, which a graph cannot do. While a stream is being "
            "captured, use only arrays that are already on the device."
        )


def _backend_of(event: Event) -> protocol.Event:
    if not isinstance(event, Event):
        raise LaunchError(f"The event must be a kernelabi.Event, not {event!r}.")
    return event._backend


def handle_of(stream: object) -> int:
    handle = stream
    if (described := getattr(stream, "__cuda_stream__", None)) is not None:
        handle = described()[1]
    elif hasattr(stream, "synchronize"):  # an older stream of PyTorch or CuPy
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", None))
    if not isinstance(handle, int) or not 0 <= handle < 1 << 63:
        raise LaunchError(
            f"The stream must be a kernelabi.Stream, another library's or None, not {stream!r}."
        )
    return int(handle)
