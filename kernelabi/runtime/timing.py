"""`timer`, which measures a block of queued work with two events."""

from __future__ import annotations

import contextlib
from types import TracebackType
from typing import Self

from kernelabi.errors import Error, LaunchError
from kernelabi.runtime import streams
from kernelabi.runtime.device import Device
from kernelabi.runtime.streams import AnyStream, Event


class Timer:
    """Made by `timer`. Each `with` block starts it afresh."""

    def __init__(self, stream: AnyStream | None, device: Device | str | None) -> None:
        self._stream = stream  # keeps another library's stream alive
        self._device, self._queue = streams.place(device, stream)
        self._start: Event | None = None  # only while a block runs
        self._measured: tuple[Event, Event] | None = None

    def __enter__(self) -> Self:
        if self._start:
            raise LaunchError("This timer is already running. Use another for an inner block.")
        self._start, self._measured = self._now(), None
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        start, self._start = self._start, None
        assert start
        # A second error would hide the block's own.
        with contextlib.suppress(Error) if kind else contextlib.nullcontext():
            self._measured = start, self._now()

    @property
    def milliseconds(self) -> float:
        """How long the stream took from the block's start to its end. Waits for that work."""
        if not self._measured:
            raise LaunchError(
                "The timer has no time until its `with` block has ended. Read `milliseconds` "
                "after the block."
            )
        start, end = self._measured
        return end.milliseconds_since(start)

    def _now(self) -> Event:
        if not self._queue:
            self._device._backend.join_streams()
        elif self._queue.capture:
            raise LaunchError(
                "A stream that is being captured runs nothing, so there is nothing to time. "
                "Put the timer around `graph.launch(stream)`."
            )
        event = Event(self._device)
        event._backend.record(self._queue)
        return event


def timer(stream: AnyStream | None = None, *, device: Device | str | None = None) -> Timer:
    """Time the work that a `with` block queues on a stream. The default one waits for all."""
    return Timer(stream, device)
