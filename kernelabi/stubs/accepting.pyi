"""What the host may pass, as protocols that the language's types are built on."""

# mypy: disable-error-code="misc, override, type-var, explicit-override"

import ctypes
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from kernelabi.runtime.launch.config import LaunchConfig
from kernelabi.runtime.memory.arrays import DeviceArray

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_T_contra = TypeVar("_T_contra", contravariant=True)

MYPY: bool  # mypy treats this as true. pyright uses whichever branch is declared last.

class Accepts(Protocol[_T_co]):
    """A union that can be a base class. An object matches if its `__class__` is in the union."""

    @property
    def __class__(self) -> type[_T_co]: ...

class Convertible(Protocol):
    def __kernel_arg__(self, config: LaunchConfig, /) -> object: ...

class Addable(Protocol):
    def __add__(self, other: Any, /) -> object: ...

class Holds(Generic[_T_co]):
    """Device memory of any shape."""

class Writable(Holds[_T]):
    """Device memory that the kernel may write."""

class Exactly(Generic[_T]):
    """A base class that identifies a number type exactly, whatever else that type accepts."""

class Aggregate:
    """An element that is not a number and not a ctypes type."""

# An element type that does not name one dtype. Any numpy array may hold it, until it is launched.
_Vague: TypeAlias = Accepts[complex | np.generic | ctypes._CData] | Aggregate | None

class _BaseOf(Protocol[_T_contra]):
    """`np.float32` is a base of `f32`, and `np.float64`, which `f32` merely accepts, is not."""

    @property
    def __class__(self) -> type[Any]: ...
    @__class__.setter
    def __class__(self, derived: type[_T_contra], /) -> None: ...

class _NumpyArray(Protocol[_T]):
    @property
    def dtype(self) -> np.dtype[_BaseOf[_T] | Exactly[_T]]: ...
    @property
    def flags(self) -> object: ...  # A DeviceArray lacks this, and so does not match.

class _DeviceArray(Protocol[_T_contra]):
    @property
    def _element(self) -> _BaseOf[_T_contra]: ...

# These two match an array only if its element type is one of `_Vague`.
class _VagueNumpyArray(Protocol[_T_contra]):
    def __array_wrap__(
        self, array: np.ndarray[Any, np.dtype[_T_contra]], /
    ) -> np.ndarray[Any, np.dtype[_Vague]]: ...
    def __len__(self) -> int: ...

class _VagueDeviceArray(Protocol[_T_contra]):
    def _identity(self, element: _T_contra, /) -> _Vague: ...
    @property
    def _element(self) -> np.generic: ...

class _ExternalArray(Protocol):
    """A DeviceArray gives a Mapping here, so it is not one of these."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...

UntypedArray: TypeAlias = _ExternalArray | ctypes.Array[Any] | Convertible
Array: TypeAlias = (
    DeviceArray[_T]
    | _VagueNumpyArray[_T]
    | _VagueDeviceArray[_T]
    | _NumpyArray[_T]
    | _DeviceArray[_T]
    | UntypedArray
)
