"""One AMD GPU as the runtime sees it.

The runtime keeps a current GPU for each thread, which PyTorch and CuPy take for theirs. So ours is
made current only around our own calls.
"""

from __future__ import annotations

import contextlib
import functools

from kernelabi.devices.hip.calls import HIP
from kernelabi.devices.hip.wrapper import binding, runtime
from kernelabi.devices.protocol import DEFAULT_STREAM
from kernelabi.errors import DriverError, LaunchError

_UNKNOWN_STREAM = ("hipErrorContextIsDestroyed", "hipErrorInvalidHandle", "hipErrorInvalidValue")


class HipContext:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.name = f"hip:{ordinal}"
        self.vendor = HIP
        self.properties = runtime.hipGetDeviceProperties(ordinal)
        self.total_memory: int = self.properties.totalGlobalMem

    def current(self) -> contextlib.AbstractContextManager[object]:
        """Makes it current at once, until the end of the `with` block."""
        restoring = contextlib.ExitStack()
        if (previous := runtime.hipGetDevice()) != self.ordinal:
            runtime.hipSetDevice(self.ordinal)
            restoring.callback(runtime.hipSetDevice, previous)
        return restoring

    def require_stream(self, handle: int) -> None:
        try:
            gpu = runtime.hipStreamGetDevice(handle)  # It looks the handle up before following it.
        except DriverError as error:
            if error.name not in _UNKNOWN_STREAM:
                raise
            raise LaunchError(
                f"{handle:#x} is not the handle of a HIP stream. If it is PyTorch's, import torch "
                f"before {self.name} is first used, so that both share one HIP runtime."
            ) from None
        if gpu != self.ordinal:
            raise LaunchError(f"The stream {handle:#x} is on hip:{gpu}, and not on {self.name}.")

    def mark(self, event: int, stream: int) -> None:
        """The runtime reads an event's stream whenever it is asked about the event.

        That stream may be freed by then, or in a capture, which the question would spoil. So the
        event goes on a stream of our own, which waits for the other.
        """
        if stream != DEFAULT_STREAM:
            relay, baton = self._relay
            HIP.events.record(baton, stream)
            HIP.streams.wait(relay, baton)
            stream = relay
        HIP.events.record(event, stream)

    @functools.cached_property
    def _relay(self) -> tuple[int, int]:
        """A stream and an event. `Lifetimes` holds its lock while it uses them."""
        stream = runtime.hipStreamCreateWithFlags(binding().hipStreamNonBlocking)
        return int(stream), HIP.events.create(False)
