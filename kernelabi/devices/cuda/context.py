"""One GPU's primary context, which CuPy, PyTorch and the CUDA runtime use too.

The driver keeps a current context for each thread, and other libraries read their current device
from it. So ours is made current only around our own calls.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from kernelabi.devices.cuda.memory import MEMORY
from kernelabi.devices.cuda.streams import EVENTS, GRAPHS, LOWEST_HANDLE, STREAMS
from kernelabi.devices.cuda.wrapper import bindings, driver
from kernelabi.devices.gpu.vendor import Vendor
from kernelabi.errors import LaunchError

_UNCHANGED = contextlib.nullcontext()


class PrimaryContext:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.name = f"cuda:{ordinal}"
        self.vendor = _CUDA
        self.device = driver.cuDeviceGet(ordinal)
        self._handle = 0

    @property
    def handle(self) -> int:
        """The context costs GPU memory, so it is retained only at first use. It is never freed."""
        if not self._handle:
            self._handle = int(driver.cuDevicePrimaryCtxRetain(self.device))
        return self._handle

    @property
    def total_memory(self) -> int:
        return int(driver.cuDeviceTotalMem(self.device))

    def attribute(self, name: str) -> int:
        attribute = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(driver.cuDeviceGetAttribute(attribute, self.device))

    def current(self) -> contextlib.AbstractContextManager[None]:
        """Makes it current at once, until the end of the `with` block."""
        previous = int(driver.cuCtxGetCurrent())
        if previous == self.handle:
            return _UNCHANGED
        if not previous and self.ordinal == 0:  # the CUDA runtime would also leave this current
            driver.cuCtxSetCurrent(self.handle)
            return _UNCHANGED
        driver.cuCtxPushCurrent(self.handle)
        return _popping()

    def require_stream(self, handle: int) -> None:
        if handle < LOWEST_HANDLE:
            raise LaunchError(f"{handle} is not the handle of a CUDA stream.")
        with self.current():
            if int(driver.cuStreamGetCtx(handle)) != self.handle:
                raise LaunchError(
                    f"The stream {handle:#x} is not on {self.name}: it belongs to another GPU, or "
                    "to a context other than the primary one."
                )

    def mark(self, event: int, stream: int) -> None:
        driver.cuEventRecord(event, stream)


@contextlib.contextmanager
def _popping() -> Iterator[None]:
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


@contextlib.contextmanager
def outside_capture() -> Iterator[None]:
    """Make the enclosed calls in relaxed mode, so that they cannot invalidate a capture."""
    relaxed = bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    previous = driver.cuThreadExchangeStreamCaptureMode(relaxed)
    try:
        yield
    finally:
        driver.cuThreadExchangeStreamCaptureMode(previous)


_CUDA = Vendor(MEMORY, STREAMS, EVENTS, GRAPHS, outside_capture)
