"""Structs, unions, vectors and arrays in place."""

# mypy: disable-error-code="misc, override, assignment, overload-overlap"

import ctypes
from collections.abc import Iterator
from typing import (
    Any,
    ClassVar,
    Generic,
    Literal,
    Never,
    Self,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    overload,
)

import numpy as np
import numpy.typing as npt

from kernelabi.stubs.accepting import Accepts, Aggregate, Exactly
from kernelabi.stubs.parameters import Index, Line, Stores
from kernelabi.stubs.scalars import FloatLiteral

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_Scalar = TypeVar("_Scalar", bound=np.generic)
_Length = TypeVar("_Length", bound=int)

class Fields:
    """The constructor is open because any field may be omitted. The plugin gives the exact one."""

    # ctypes' own would make any misspelt name a field.
    __getattr__: ClassVar[None]
    __setattr__: ClassVar[None]
    def __init_subclass__(cls, *, align: int = 1, pack: int | None = None) -> None: ...
    def __init__(self, /, *args: object, **kwargs: object) -> None: ...

class Struct(Fields, ctypes.Structure):
    """Annotated fields, laid out as CUDA C++ would. Takes `align=` and `pack=`."""

class Union(Fields, ctypes.Union):
    """Annotated fields that all start at the first byte. Takes `align=` and `pack=`."""

Component: TypeAlias = _T | FloatLiteral
Factor: TypeAlias = Exactly[_T] | int | Accepts[float | np.integer | np.floating]

class MadeOf(Generic[_T_co]):
    """A base by which a bound can ask for floats, or for integers, as the elements."""

class Coordinates(Generic[_T_co, _Length]):
    """A base by which an index can ask for so many integers, of any one type."""

class Vec(Struct, MadeOf[_T]):
    x: _T
    y: _T
    @classmethod
    def full(cls, value: Component[_T]) -> Self:
        """The vector with `value` in every element."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_T]: ...
    def __getitem__(self, index: SupportsIndex, /) -> _T: ...
    def __setitem__(self, index: SupportsIndex, value: Component[_T], /) -> None: ...
    def __neg__(self) -> Self: ...
    def __pos__(self) -> Self: ...
    def __abs__(self) -> Self: ...
    def __add__(self, other: Self | Factor[_T], /) -> Self: ...
    def __radd__(self, other: Factor[_T], /) -> Self: ...
    def __sub__(self, other: Self | Factor[_T], /) -> Self: ...
    def __rsub__(self, other: Factor[_T], /) -> Self: ...
    def __mul__(self, other: Self | Factor[_T], /) -> Self: ...
    def __rmul__(self, other: Factor[_T], /) -> Self: ...
    def __truediv__(self, other: Self | Factor[_T], /) -> Self: ...
    def __rtruediv__(self, other: Factor[_T], /) -> Self: ...
    def __floordiv__(self, other: Self | Factor[_T], /) -> Self: ...
    def __rfloordiv__(self, other: Factor[_T], /) -> Self: ...
    def __mod__(self, other: Self | Factor[_T], /) -> Self: ...
    def __rmod__(self, other: Factor[_T], /) -> Self: ...
    def __pow__(self, other: Self | Factor[_T], /) -> Self: ...
    def __rpow__(self, other: Factor[_T], /) -> Self: ...
    def __gt__(self, other: Never, /) -> bool:
        """Vectors have no order. `min` and `max`, which work by element, ask for this."""

class Vec2(Vec[_T], Coordinates[_T, Literal[2]]):
    """`Vec2[f32]` is CUDA's `float2`."""

    def __init__(self, x: Component[_T] = 0, y: Component[_T] = 0) -> None: ...

class Vec3(Vec[_T], Coordinates[_T, Literal[3]]):
    """`Vec3[f32]` is CUDA's `float3`."""

    z: _T
    def __init__(
        self, x: Component[_T] = 0, y: Component[_T] = 0, z: Component[_T] = 0
    ) -> None: ...

class Vec4(Vec[_T], Coordinates[_T, Literal[4]]):
    """`Vec4[f32]` is CUDA's `float4`."""

    z: _T
    w: _T
    def __init__(
        self,
        x: Component[_T] = 0,
        y: Component[_T] = 0,
        z: Component[_T] = 0,
        w: Component[_T] = 0,
    ) -> None: ...

class FixedArray(Stores[_T, Index], Line[_T], Aggregate, Generic[_T, _Length]):
    """`FixedArray[f32, Literal[4]]` is four floats in place. Call it with the first elements."""

    def __init__(self, *items: _T) -> None: ...
    def __array__(self, dtype: object = None, copy: bool | None = None) -> npt.NDArray[Any]: ...

@overload
def dtype(annotation: type[ctypes.Structure | ctypes.Union]) -> np.dtype[np.void]:
    """The numpy dtype for arrays of a Struct, a vector or any other element type."""

@overload
def dtype(annotation: type[_Scalar] | np.dtype[_Scalar]) -> np.dtype[_Scalar]: ...
@overload
def dtype(annotation: object) -> np.dtype[Any]: ...
