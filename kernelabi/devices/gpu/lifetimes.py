"""Delays each release until the GPU has finished with the resource, at no cost to a launch.

A finaliser may run in any thread at any moment, so it never calls the driver: it only queues a
release. Later, one event is recorded on the default stream for the whole queue. That stream waits
for every stream of ours, so once the event is done, no work can be using those resources.

Other libraries' memory has no finaliser of ours, and the default stream does not wait for their
streams. So work that involves either puts its owners in the open batch of its own stream, through
`hold`. Now and then the batch is closed, and waits for an event on that stream alone.

Methods that call the driver expect the context to be current, unless they say otherwise.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelabi import locks
from kernelabi.devices.gpu.vendor import IMPLICIT_USE_OF_A_CAPTURE, GpuContext
from kernelabi.devices.protocol import DEFAULT_STREAM, PER_THREAD_STREAM
from kernelabi.errors import DriverError

_BUDGET_SHARE = 8  # an eighth of the GPU's memory may await release, and an eighth lie in the pool
_BULK = 64  # a batch is closed once it has 64 owners, or a 64th of the budget
_LONGEST_CHAIN = 4  # releasing a graph drops its views, and releasing those drops their arrays


class _Release(NamedTuple):
    action: Callable[[], object] | None
    kept: object = None
    size: int = 0


@dataclass(eq=False)
class _Batch:
    """Releases that wait for one event. The event is reused only once this object is gone."""

    stream: int
    event: int
    is_external: bool = False  # whether the stream is another library's
    releases: list[_Release] = field(default_factory=list)
    size: int = 0


class OpenBatch(NamedTuple):
    """What the latest work on one stream holds. The fast path reads the first two items."""

    owners: dict[int, object]  # by identity
    # Another library may destroy its stream at any time, so this event is recorded there after each
    # launch. It is 0 for a stream of ours, where one record at the close is enough.
    event: int
    batch: _Batch


class Lifetimes:
    def __init__(self, context: GpuContext) -> None:
        self.lock = locks.new()  # also keeps a capture from beginning during `collect`
        self.budget = context.total_memory // _BUDGET_SHARE
        self.bytes_waiting = 0
        self.open: dict[int, OpenBatch] = {}  # by stream
        self._context = context
        self._streams, self._events = context.vendor.streams, context.vendor.events
        self._outside_capture = context.vendor.outside_capture
        self._dropped: deque[_Release] = deque()
        self._waiting: deque[_Batch] = deque()
        self._due: deque[_Release] = deque()
        self._spare_events: list[int] = []

    def after(
        self,
        owner: object,
        action: Callable[[], object] | None = None,
        *,
        keep: object = None,
        size: int = 0,
    ) -> None:
        """Run `action` and drop `keep`, once `owner` is gone and all work until then has ended."""
        weakref.finalize(owner, self._dropped.append, _Release(action, keep, size)).atexit = False

    def soon_after(self, owner: object, action: Callable[[], object]) -> None:
        """Run `action` once `owner` is gone, for a release that the driver itself defers."""
        weakref.finalize(owner, self._due.append, _Release(action)).atexit = False

    def hold(self, owners: Iterable[tuple[object, int]], stream: int, ours: object) -> None:
        """Keep owners of some bytes alive until the work now queued on a stream has ended.

        `ours` keeps the stream alive, and is None if another library owns it. Needs no context.
        """
        if stream == PER_THREAD_STREAM:  # another thread could not record on it
            stream = DEFAULT_STREAM
        with self.lock:
            owned, event, batch = self.open.get(stream) or self._begin(stream, ours)
            for owner, size in owners:
                if id(owner) not in owned:
                    owned[id(owner)] = owner
                    batch.size += size
            is_full = len(owned) >= _BULK or batch.size > self.budget // _BULK
            if not (event or is_full):
                return
            with self._context.current():
                if event:
                    self._context.mark(event, stream)
                if is_full:
                    self._close(stream)
        del owned, batch
        if is_full:
            with self._context.current():
                self.poll()
                self._keep_pace()

    def join_streams(self) -> None:
        """Make the default stream wait for our work on other libraries' streams."""
        with self.lock:
            batches = [*self._waiting, *(each.batch for each in self.open.values())]
            last = {batch.stream: batch.event for batch in batches if batch.is_external}
            if not last:
                return
            with self._context.current():
                for event in last.values() if self._may_record_on(DEFAULT_STREAM) else ():
                    self._streams.wait(DEFAULT_STREAM, event)

    def collect(self) -> None:
        """Record events for all that is dropped or held, and release what has waited enough."""
        with self.lock:
            for stream in list(self.open):
                self._close(stream)
            if self._dropped and self._may_record_on(DEFAULT_STREAM):
                self._await_dropped()
        self.poll()

    def poll(self) -> None:
        if not (self._waiting or self._due):
            return
        with self._outside_capture():
            with self.lock:
                while self._waiting and self._events.is_done(self._waiting[0].event):
                    batch = self._waiting.popleft()
                    self.bytes_waiting -= batch.size
                    self._due.extend(batch.releases)
                    batch.releases.clear()
            self._release_due()

    def poll_in_bulk(self) -> None:
        """Poll only if much is due. Launches call this, so it must seldom call the driver."""
        if len(self._due) >= _BULK:
            self.poll()

    def drain(self) -> None:
        """Wait until all that has been dropped so far can be released, and release it."""
        for _ in range(_LONGEST_CHAIN):
            self.collect()
            with self.lock:
                batches = list(self._waiting)
            for batch in batches:
                with self._outside_capture():
                    self._events.synchronize(batch.event)
            self.poll()
            if not self._dropped:
                return

    def _keep_pace(self) -> None:
        """Block while too much memory awaits release, as when a loop runs ahead of the GPU."""
        while True:
            with self.lock:
                if self.bytes_waiting <= self.budget or len(self._waiting) < 2:
                    return
                oldest = self._waiting[0]
            with self._outside_capture():
                self._events.synchronize(oldest.event)
            self.poll()

    def _begin(self, stream: int, ours: object) -> OpenBatch:
        with self._context.current():
            batch = self._new_batch(stream, is_external=ours is None)
        owners: dict[int, object] = {}
        batch.releases.append(_Release(owners.clear, ours))
        self.open[stream] = OpenBatch(owners, batch.event * batch.is_external, batch)
        return self.open[stream]

    def _close(self, stream: int) -> None:
        if not (self.open[stream].event or self._may_record_on(stream)):
            return
        # It leaves `open` first, or the fast path could rely on it for a launch after the event.
        closed = self.open.pop(stream)
        try:
            if not closed.event:
                self._context.mark(closed.batch.event, stream)
        except BaseException:
            self.open[stream] = closed
            raise
        self._await(closed.batch)

    def _await_dropped(self) -> None:
        batch = self._new_batch(DEFAULT_STREAM)
        releases = [self._dropped.popleft() for _ in range(len(self._dropped))]
        try:
            self._context.mark(batch.event, DEFAULT_STREAM)
        except BaseException:
            self._dropped.extend(releases)
            raise
        batch.releases, batch.size = releases, sum(release.size for release in releases)
        self._await(batch)

    def _await(self, batch: _Batch) -> None:
        self._waiting.append(batch)
        self.bytes_waiting += batch.size

    def _new_batch(self, stream: int, is_external: bool = False) -> _Batch:
        if not self._spare_events:
            self._spare_events.append(self._events.create(False))
        batch = _Batch(stream, self._spare_events.pop(), is_external)
        weakref.finalize(batch, self._spare_events.append, batch.event).atexit = False
        return batch

    def _release_due(self) -> None:
        """This runs outside the lock, since dropping another library's array runs its code."""
        while True:
            try:
                release = self._due.popleft()
            except IndexError:
                return
            try:
                if release.action:
                    release.action()
            except BaseException:
                self._due.append(release)
                raise

    def _may_record_on(self, stream: int) -> bool:
        """False during a capture of it, or, for the default stream, of any blocking one."""
        try:
            return not self._streams.is_capturing(stream)
        except DriverError as error:
            if error.code == IMPLICIT_USE_OF_A_CAPTURE:
                return False
            raise
