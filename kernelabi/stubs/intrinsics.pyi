"""Thread indices, barriers, static arrays, casts and the `@function` decorator."""

from collections.abc import Callable
from typing import Any, Final, Literal, Protocol, TypeAlias, TypeVar, overload

from kernelabi.runtime.memory.arrays import DTypeOf
from kernelabi.stubs.parameters import MutSlice, MutSlice2D, MutSlice3D, MutSlice4D

_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=Callable[..., object])

# This is a union so that mypy accepts a protocol, such as `f32`, as the class.
_Class: TypeAlias = type[_T] | DTypeOf[_T]

class Position:
    @property
    def x(self) -> int: ...
    @property
    def y(self) -> int: ...
    @property
    def z(self) -> int: ...

thread_idx: Final[Position]
block_idx: Final[Position]
block_dim: Final[Position]
grid_dim: Final[Position]
warp_size: Final[int]

@overload
def index(ndim: Literal[1] = 1) -> int:
    """This thread's index in the shape that `forall` was given: an int, or a tuple of 2 to 4."""

@overload
def index(ndim: Literal[2]) -> tuple[int, int]: ...
@overload
def index(ndim: Literal[3]) -> tuple[int, int, int]: ...
@overload
def index(ndim: Literal[4]) -> tuple[int, int, int, int]: ...
@overload
def index(ndim: int) -> Any: ...
def global_id(axis: int = 0) -> int:
    """`block_idx * block_dim + thread_idx` along an axis."""

def global_size(axis: int = 0) -> int:
    """`grid_dim * block_dim` along an axis."""

def lane_id() -> int:
    """The thread's place in its warp, below `warp_size`."""

def syncthreads() -> None:
    """Wait for every thread of the block, and see what they wrote."""

def grid_sync() -> None:
    """Wait for every thread of a cooperative launch, and see what they wrote."""

def threadfence() -> None:
    """Make this thread's earlier writes visible to the whole device before its later ones."""

class _Allocator(Protocol):
    """Uninitialised memory of a constant shape. For a TypeVar, its type takes the plugin."""

    @overload
    def __call__(self, shape: int | tuple[int], element: _Class[_T]) -> MutSlice[_T]: ...
    @overload
    def __call__(self, shape: tuple[int, int], element: _Class[_T]) -> MutSlice2D[_T]: ...
    @overload
    def __call__(self, shape: tuple[int, int, int], element: _Class[_T]) -> MutSlice3D[_T]: ...
    @overload
    def __call__(self, shape: tuple[int, int, int, int], element: _Class[_T]) -> MutSlice4D[_T]: ...
    @overload
    def __call__(self, shape: int | tuple[int], element: TypeVar) -> MutSlice[Any]: ...
    @overload
    def __call__(self, shape: tuple[int, int], element: TypeVar) -> MutSlice2D[Any]: ...
    @overload
    def __call__(self, shape: tuple[int, int, int], element: TypeVar) -> MutSlice3D[Any]: ...
    @overload
    def __call__(self, shape: tuple[int, int, int, int], element: TypeVar) -> MutSlice4D[Any]: ...

shared: _Allocator
local: _Allocator

@overload
def cast(value: object, to: _Class[_T]) -> _T:
    """Convert a number. Integers wrap, and floats truncate."""

@overload
def cast(value: object, to: TypeVar) -> Any: ...
@overload
def bitcast(value: object, to: _Class[_T]) -> _T:
    """Read a value's bytes as another type of the same size."""

@overload
def bitcast(value: object, to: TypeVar) -> Any: ...
@overload
def function(target: _Function, /) -> _Function:
    """Let kernels call a typed function."""

@overload
def function(
    *, device_only: bool = False, export: bool = False, mutates: str | tuple[str, ...] = ()
) -> Callable[[_Function], _Function]: ...
