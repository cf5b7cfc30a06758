"""The runtime's calls for memory, streams and events, as `devices/gpu/` makes them.

There are none for graphs. In ROCm 6, a capture that has failed cannot be ended, and its stream is
lost.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from kernelabi.devices.gpu.vendor import EventCalls, MemoryCalls, StreamCalls, Vendor
from kernelabi.devices.hip.wrapper import binding, runtime
from kernelabi.devices.protocol import DEFAULT_STREAM, MemoryKind

_NOT_READY = "hipErrorNotReady"


def native(stream: int) -> int:
    """HIP's null stream is our default one. ROCm 6 follows the handle 1 as if it were a pointer."""
    return 0 if stream == DEFAULT_STREAM else stream


def _allocate(size: int, kind: MemoryKind) -> int:
    hip = binding()
    if kind == "pinned":  # Only coherent memory allows the atomics that claim a fault record.
        flags = hip.hipHostMallocPortable | hip.hipHostMallocMapped | hip.hipHostMallocCoherent
        return int(runtime.hipHostMalloc(size, flags))
    if kind == "managed":
        return int(runtime.hipMallocManaged(size, hip.hipMemAttachGlobal))
    return int(runtime.hipMalloc(size))


def _free(address: int, kind: MemoryKind) -> None:
    (runtime.hipHostFree if kind == "pinned" else runtime.hipFree)(address)


def _copy(target: int, source: int, size: int, stream: int) -> None:
    by_address = binding().hipMemcpyKind.hipMemcpyDefault
    runtime.hipMemcpyAsync(target, source, size, by_address, native(stream))


def _fill(address: int, pattern: bytes, count: int, stream: int) -> None:
    memset = getattr(runtime, f"hipMemsetD{8 * len(pattern)}Async")
    value = int.from_bytes(pattern, "little", signed=len(pattern) == 4)  # as each one declares it
    memset(address, value, count, native(stream))


def _create_event(is_timed: bool) -> int:
    return int(runtime.hipEventCreateWithFlags(0 if is_timed else binding().hipEventDisableTiming))


@contextlib.contextmanager
def _outside_capture() -> Iterator[None]:
    relaxed = binding().hipStreamCaptureMode.hipStreamCaptureModeRelaxed
    previous = runtime.with_enum("hipThreadExchangeStreamCaptureMode", given=relaxed)
    try:
        yield
    finally:
        runtime.with_enum("hipThreadExchangeStreamCaptureMode", given=previous)


HIP = Vendor(
    MemoryCalls(
        allocate=_allocate,
        free=_free,
        free_and_total=runtime.hipMemGetInfo,
        copy=_copy,
        fill=_fill,
    ),
    StreamCalls(
        create=lambda: int(runtime.hipStreamCreateWithFlags(binding().hipStreamDefault)),
        destroy=runtime.hipStreamDestroy,
        wait=lambda stream, event: runtime.hipStreamWaitEvent(native(stream), event, 0),
        is_done=lambda stream: runtime.answer("hipStreamQuery", native(stream), unless=_NOT_READY),
        is_capturing=lambda stream: bool(runtime.with_enum("hipStreamIsCapturing", native(stream))),
        synchronize=lambda stream: runtime.hipStreamSynchronize(native(stream)),
        synchronize_all=runtime.hipDeviceSynchronize,
    ),
    EventCalls(
        create=_create_event,
        destroy=runtime.hipEventDestroy,
        record=lambda event, stream: runtime.hipEventRecord(event, native(stream)),
        is_done=lambda event: runtime.answer("hipEventQuery", event, unless=_NOT_READY),
        synchronize=runtime.hipEventSynchronize,
        milliseconds=runtime.hipEventElapsedTime,
    ),
    graphs=None,
    outside_capture=_outside_capture,
)
