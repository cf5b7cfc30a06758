"""What a vendor supplies to the shared parts: a table of its driver's calls, and a GPU's context.

Handles and addresses are numbers, and the default stream is `protocol.DEFAULT_STREAM`. Each call
raises `DriverError` if it fails, and expects the context to be current.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from kernelabi.devices.protocol import MemoryKind

# Both drivers have these numbers for their statuses.
OUT_OF_MEMORY = 2
IMPLICIT_USE_OF_A_CAPTURE = 906


class MemoryCalls(NamedTuple):
    allocate: Callable[[int, MemoryKind], int]
    free: Callable[[int, MemoryKind], object]
    free_and_total: Callable[[], tuple[int, int]]
    copy: Callable[[int, int, int, int], object]  # target, source, size, stream
    fill: Callable[[int, bytes, int, int], object]  # address, pattern, count, stream
    is_overridden: Callable[[MemoryKind], bool] = lambda kind: False  # by a user's allocator


class StreamCalls(NamedTuple):
    create: Callable[[], int]  # one that synchronises with the default stream
    destroy: Callable[[int], object]
    wait: Callable[[int, int], object]  # stream, event
    is_done: Callable[[int], bool]
    is_capturing: Callable[[int], bool]
    synchronize: Callable[[int], object]
    synchronize_all: Callable[[], object]


class EventCalls(NamedTuple):
    create: Callable[[bool], int]  # whether it can be timed
    destroy: Callable[[int], object]
    record: Callable[[int, int], object]  # event, stream
    is_done: Callable[[int], bool]
    synchronize: Callable[[int], object]
    milliseconds: Callable[[int, int], float]  # start, end


class GraphCalls(NamedTuple):
    begin_capture: Callable[[int], object]
    end_capture: Callable[[int], int]  # gives a template
    destroy_template: Callable[[int], object]
    instantiate: Callable[[int], int]
    launch: Callable[[int, int], object]  # graph, stream
    destroy: Callable[[int], object]


class Vendor(NamedTuple):
    memory: MemoryCalls
    streams: StreamCalls
    events: EventCalls
    graphs: GraphCalls | None
    # Makes the enclosed calls in relaxed mode, so that they cannot invalidate a capture.
    outside_capture: Callable[[], AbstractContextManager[None]]


class GpuContext(Protocol):
    name: str
    ordinal: int
    vendor: Vendor

    @property
    def total_memory(self) -> int: ...

    def current(self) -> AbstractContextManager[object]:
        """Direct this thread's calls to this GPU at once, until the end of the `with` block."""

    def require_stream(self, handle: int) -> None:
        """Raise `LaunchError` unless another library's stream is on this GPU."""

    def mark(self, event: int, stream: int) -> None:
        """Record an event that stays usable if the stream is then destroyed or captured."""
