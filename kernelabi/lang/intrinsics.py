"""Thread indices, barriers, static arrays and casts. The compiler recognises each by identity.

Most are only declarations, which raise on the host. `stubs` has their exact types.
"""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np

from kernelabi.errors import DeviceOnlyError
from kernelabi.lang import cells
from kernelabi.lang.host_calls import present_type
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.layouts import host_layout
from kernelabi.lang.typesystem.parameters import MutSlice

P = ParamSpec("P")
T = TypeVar("T")


def device_only(declaration: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(declaration)
    def refuse(*args: P.args, **kwargs: P.kwargs) -> T:
        raise _on_the_host(declaration.__name__)

    return refuse


def _on_the_host(name: str) -> DeviceOnlyError:
    return DeviceOnlyError(f"`{name}` exists only in a running kernel, and this is the host.")


class Position:
    """A thread's place in its launch, as `.x`, `.y` and `.z`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _refuse(self) -> int:
        raise _on_the_host(self.name)

    x = y = z = property(_refuse)

    def __repr__(self) -> str:
        return f"kernelabi.{self.name}"


thread_idx = Position("thread_idx")
block_idx = Position("block_idx")
block_dim = Position("block_dim")
grid_dim = Position("grid_dim")


class WarpSize:
    """The number of lanes in a warp, which the compiler replaces with its target's.

    The host has no target. Were it 32 there, a constant computed from it would be wrong on AMD.
    """

    def _refuse(self, *others: object) -> NoReturn:
        raise DeviceOnlyError(
            "`warp_size` depends on the GPU, so it has a value only in a kernel. Compute with it "
            "there, or ask a device: `ka.device().warp_size`."
        )

    __index__ = __bool__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _refuse
    __lshift__ = __rshift__ = __rlshift__ = __rrshift__ = __and__ = __rand__ = _refuse
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self._refuse() if isinstance(other, numbers.Number) else self is other

    def __reduce__(self) -> str:
        return "warp_size"

    def __repr__(self) -> str:
        return "kernelabi.warp_size"


warp_size = WarpSize()


@device_only
def index(ndim: int = 1) -> int | tuple[int, ...]:
    """This thread's index in the shape that `forall` was given: an int, or a tuple of 2 to 4."""


@device_only
def global_id(axis: int = 0) -> int:
    """`block_idx * block_dim + thread_idx` along an axis."""


@device_only
def global_size(axis: int = 0) -> int:
    """`grid_dim * block_dim` along an axis."""


@device_only
def lane_id() -> int:
    """The thread's place in its warp, below `warp_size`."""


@device_only
def shared(shape: int | tuple[int, ...], element: type) -> MutSlice:
    """Uninitialised memory of a constant shape, one copy for each block."""


@device_only
def local(shape: int | tuple[int, ...], element: type) -> MutSlice:
    """Uninitialised memory of a constant shape, one copy for each thread."""


@device_only
def syncthreads() -> None:
    """Wait for every thread of the block, and see what they wrote."""


@device_only
def grid_sync() -> None:
    """Wait for every thread of a cooperative launch, and see what they wrote."""


@device_only
def threadfence() -> None:
    """Make this thread's earlier writes visible to the whole device before its later ones."""


def multiply_wide(a: np.uint32, b: int) -> np.uint64:
    """The whole product of two `u32`, for the library. LLVM would often multiply in 64 bits."""
    return np.uint64(a) * np.uint64(b)


def cast(value: Any, to: Any) -> Any:
    """Convert a number. Integers wrap, and floats truncate."""
    target = present_type(to)
    if not isinstance(target, types.NumberType):
        return to(*value) if isinstance(target, types.VectorType) else to(value)
    return target.host(target.wrap(int(value)) if target.is_integer else value)


def bitcast(value: Any, to: object) -> object:
    """Read a value's bytes as another type of the same size."""
    target = present_type(to)
    is_plain = np.isscalar(value) or isinstance(value, cells.FixedArray)
    data = bytearray(np.array(value).tobytes() if is_plain else value)
    if len(data) != host_layout(target).size:
        raise TypeError(f"A value of {len(data)} bytes cannot be read as `{target}`.")
    return cells.read(target, data, 0)
