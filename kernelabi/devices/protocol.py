"""All that the runtime asks of a device. A device sees code, addresses and bytes, never types.

Work is queued on a stream, where `None` is the default one. A kernel's fault is raised by the
next `synchronize` of the device, a stream or an event, and by nothing else. A device that knows
which thread launched the kernel raises it in that thread.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Literal, NamedTuple, Protocol

from kernelabi.arrays import views
from kernelabi.artifact import Artifact
from kernelabi.devices.plans import Plan
from kernelabi.devices.textures import Sampling, Texels
from kernelabi.errors import DeviceFault
from kernelabi.target import Target

Dim3 = tuple[int, int, int]
MemoryKind = Literal["device", "pinned", "managed"]
Direction = Literal["to-device", "to-host", "on-device"]

ALIGNMENT = 256  # of every allocation, as the CUDA driver promises
# No device's `best_block_size` is larger, so a kernel that was tested on one fits on all.
LARGEST_CHOSEN_BLOCK = 256

# CU_STREAM_LEGACY. Unlike 0, it means the same when per-thread default streams are switched on.
DEFAULT_STREAM = views.LEGACY_STREAM
PER_THREAD_STREAM = views.PER_THREAD_STREAM


class Limits(NamedTuple):
    threads_per_block: int
    block: Dim3
    grid: Dim3
    shared_bytes: int  # static and dynamic together, after opting in


class BufferRange(NamedTuple):
    """The bytes of one array that a launch may touch."""

    name: str  # the parameter, for a fault's message
    address: int
    size: int
    owner: object  # the device keeps this alive until the launch ends
    mutable: bool = True


class CheckedLaunch(NamedTuple):
    """A launch that has passed every check."""

    grid: Dim3
    block: Dim3
    shared_bytes: int
    stream: Stream | None
    cooperative: bool
    sanitize: bool  # look for races and uninitialised reads too; only the CPU device is asked
    parameters: Sequence[bytes]  # one for each `.param`
    buffers: Sequence[BufferRange]
    describe: Callable[[], object] | None = None  # the arguments by name, for a trace
    is_awaited: bool = False  # the caller waits for it at once, so no other thread gets its fault
    waived: Collection[str] = ()  # the kinds of finding that the sanitizer keeps to itself
    is_copy: bool = False  # the runtime's own kernel, which writes a strided array
    restricted: Collection[int] = ()  # which `parameters` are `__restrict__` pointers


class Allocation(Protocol):
    """Uninitialised memory, freed once nothing refers to it and no queued work uses it."""

    @property
    def address(self) -> int: ...


class Texture(Protocol):
    """A texture or surface object with its texels, which are released as an `Allocation` is."""

    @property
    def handle(self) -> int: ...

    def copy_to(self, target: int) -> None:
        """Queue a copy of a surface's texels to device memory, on the default stream."""


class Function(Protocol):
    @property
    def max_threads(self) -> int: ...

    @property
    def static_shared_bytes(self) -> int: ...

    def best_block_size(self, shared_bytes: int) -> int: ...

    def launch(self, launch: CheckedLaunch) -> None: ...


class Program(Protocol):
    """Loaded code, with its own copy of each variable. Its functions keep it loaded."""

    def function(self, entry: str) -> Function: ...

    def variable(self, symbol: str) -> tuple[int, int]:
        """The address and size of a `.global` or `.const` variable, for `Device.copy`."""


class Event(Protocol):
    def record(self, stream: Stream | None) -> None: ...

    def is_done(self) -> bool: ...

    def synchronize(self) -> None: ...

    def milliseconds_since(self, start: Event) -> float: ...


class Graph(Protocol):
    """Captured work. It keeps alive the memory that it uses."""

    def launch(self, stream: Stream | None) -> None: ...


class Stream(Protocol):
    @property
    def handle(self) -> int: ...

    @property
    def capture(self) -> object:
        """`None` unless the stream's work is going into a graph."""

    @property
    def is_tracked(self) -> bool:
        """True if the device keeps memory alive for this stream's work without any `hold`."""

    def wait(self, event: Event) -> None: ...

    def is_done(self) -> bool: ...

    def synchronize(self) -> None: ...

    def begin_capture(self) -> None: ...

    def end_capture(self) -> Graph: ...


class FastPath(Protocol):
    """Repeats launches in machine code, where a plan shows them to be like an accepted one."""

    @property
    def is_available(self) -> bool:
        """False while every launch must go through Python, as during a trace."""

    def load(self) -> bool:
        """Load the machine code. False, now and ever after, if that fails for any reason."""

    def prepare(self, function: Function, plan: Plan) -> object:
        """The plan in the form that `launcher` reads. It keeps alive all that it points to."""

    def launcher(self, state: list[object]) -> Callable[..., object]:
        """A function of a `RawConfig` or a tuple, and the arguments.

        `state` is a list of the function to call if no plan fits, and a tuple of prepared plans.
        """


class Device(Hashable, Protocol):
    @property
    def name(self) -> str:
        """Such as "cpu" or "cuda:0"."""

    @property
    def target(self) -> Target:
        """What to compile for."""

    @property
    def limits(self) -> Limits: ...

    @property
    def is_host(self) -> bool:
        """Whether it is the host's own processor, whose memory the host reads in place."""

    @property
    def fast_path(self) -> FastPath | None: ...

    def dlpack_device(self, kind: MemoryKind) -> tuple[int, int]:
        """The type and number by which DLPack names this kind of its memory."""

    def choose(self, artifacts: Sequence[Artifact]) -> Artifact | None:
        """The one that suits this device best. None if it can run none of them."""

    def load(self, artifact: Artifact) -> Program: ...

    def allocate(self, size: int, kind: MemoryKind, stream: Stream | None) -> Allocation:
        """The host may also read and write pinned and managed memory, at the same address."""

    def copy(
        self, target: int, source: int, size: int, direction: Direction, stream: Stream | None
    ) -> None:
        """Queue a copy. The caller keeps the host's memory alive until it has synchronised."""

    def fill(self, address: int, pattern: bytes, count: int, stream: Stream | None) -> None:
        """Queue `count` repeats of 1, 2 or 4 bytes, from an address that is aligned for them."""

    def create_texture(self, texels: Texels, sampling: Sampling | None, source: int) -> Texture:
        """A texture, or a surface without `sampling`. The default stream copies the texels into it.

        They lie in device memory at `source`, without gaps, here as for `Texture.copy_to`.
        """

    def define(self, address: int, size: int) -> None:
        """Tell a sanitizer that others may write these bytes, without its seeing that."""

    def hold(self, allocations: object, stream: Stream | None) -> None:
        """Name the memory of the work just queued, so that a captured graph keeps it alive."""

    def locate(self, address: int) -> str | None:
        """The name of the device whose memory this is, if this device knows of it."""

    def retain(self, owner: object) -> object:
        """Wrap the owner of external memory, so that it is released only after queued work ends."""

    def join_streams(self) -> None:
        """Make the default stream wait for what we have queued on other libraries' streams too."""

    def create_stream(self) -> Stream: ...

    def borrow_stream(self, handle: int) -> Stream:
        """Wrap another library's stream, without owning it."""

    def create_event(self) -> Event: ...

    def synchronize(self) -> None: ...

    def take_over_faults(self) -> None:
        """Let the next `synchronize` raise the faults of other threads' launches too."""

    def after_each_kernel(self, recorded: Callable[[], DeviceFault | None]) -> bool:
        """Call `recorded` for a fault whenever a kernel ends. False if the device cannot do so."""
