"""The driver's calls for streams, events and graphs."""

from __future__ import annotations

import functools

from kernelabi.devices.cuda.wrapper import bindings, driver
from kernelabi.devices.gpu.vendor import EventCalls, GraphCalls, StreamCalls

LOWEST_HANDLE = 1 << 12  # a handle is a pointer, which the driver dereferences unchecked

_NOT_READY = ("CUDA_ERROR_NOT_READY",)


def _create_event(is_timed: bool) -> int:
    flags = bindings().CUevent_flags
    chosen = flags.CU_EVENT_DEFAULT if is_timed else flags.CU_EVENT_DISABLE_TIMING
    return int(driver.cuEventCreate(chosen))


def _begin_capture(stream: int) -> None:
    """Relaxed, so that a kernel's first launch may load it, and the pool may grow."""
    relaxed = bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    driver.cuStreamBeginCapture(stream, relaxed)


STREAMS = StreamCalls(
    create=lambda: int(driver.cuStreamCreate(bindings().CUstream_flags.CU_STREAM_DEFAULT)),
    destroy=driver.cuStreamDestroy,
    wait=lambda stream, event: driver.cuStreamWaitEvent(stream, event, 0),
    is_done=functools.partial(driver.answer, "cuStreamQuery", unless=_NOT_READY),
    is_capturing=lambda stream: bool(driver.cuStreamIsCapturing(stream)),
    synchronize=driver.cuStreamSynchronize,
    synchronize_all=driver.cuCtxSynchronize,
)
EVENTS = EventCalls(
    create=_create_event,
    destroy=driver.cuEventDestroy,
    record=driver.cuEventRecord,
    is_done=functools.partial(driver.answer, "cuEventQuery", unless=_NOT_READY),
    synchronize=driver.cuEventSynchronize,
    milliseconds=driver.cuEventElapsedTime,
)
GRAPHS = GraphCalls(
    begin_capture=_begin_capture,
    end_capture=lambda stream: int(driver.cuStreamEndCapture(stream)),
    destroy_template=driver.cuGraphDestroy,
    instantiate=lambda template: int(driver.cuGraphInstantiate(template, 0)),
    launch=driver.cuGraphLaunch,
    destroy=driver.cuGraphExecDestroy,
)
