"""Slices, references and pointers: what a body can do with each, and what a launch may pass."""

# mypy: disable-error-code="misc, override, assignment, overload-overlap"

import ctypes
from collections.abc import Iterator
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    Never,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    overload,
)

import numpy as np

from kernelabi.stubs.accepting import MYPY, Accepts, Aggregate, Array, Convertible, Holds, Writable
from kernelabi.stubs.scalars import FloatLiteral, IntLiteral, Real
from kernelabi.stubs.structs import Coordinates

_T = TypeVar("_T")
_Key = TypeVar("_Key")
_Self = TypeVar("_Self", bound=Holds[object])

Index: TypeAlias = SupportsIndex
_Index2D: TypeAlias = tuple[Index, Index] | Coordinates[int, Literal[2]]
_Cut: TypeAlias = tuple[Index, slice] | tuple[slice, Index]
_Index3D: TypeAlias = tuple[Index, Index, Index] | Coordinates[int, Literal[3]]
_Index4D: TypeAlias = tuple[Index, Index, Index, Index] | Coordinates[int, Literal[4]]

class Stores(Writable[_T], Generic[_T, _Key]):
    """The last two overloads let a generic kernel store a literal in its `T`."""

    @overload
    def __setitem__(self, index: _Key, value: _T, /) -> None: ...
    @overload
    def __setitem__(self: Holds[int], index: _Key, value: _T | IntLiteral, /) -> None: ...
    @overload
    def __setitem__(self: Holds[Real], index: _Key, value: _T | int | FloatLiteral, /) -> None: ...

class _Value(Holds[_T]):
    """`x.value`, which is assigned as an element of a slice is."""

    def __get__(self, instance: object, owner: object, /) -> _T: ...
    @overload
    def __set__(self, instance: object, value: _T, /) -> None: ...
    @overload
    def __set__(self: Holds[int], instance: object, value: _T | IntLiteral, /) -> None: ...
    @overload
    def __set__(self: Holds[Real], instance: object, value: _T | int | FloatLiteral, /) -> None: ...

if MYPY:
    # mypy lets a protocol stand for another only through its declared members, so `len`, `zip` and
    # `reversed` need these. Arrays must then have them too, which `self: object` below allows.
    class _Sized(Protocol):
        def __len__(self) -> int: ...
        def __iter__(self) -> object: ...
        def __getitem__(self, index: Never, /) -> object: ...

else:
    class _Sized: ...

class Line(Holds[_T], _Sized):
    @property
    def shape(self) -> tuple[int]: ...
    @property
    def size(self) -> int: ...
    @property
    def ndim(self) -> int: ...
    def __len__(self) -> int: ...
    @overload
    def __iter__(self: Holds[_T]) -> Iterator[_T]: ...
    @overload
    def __iter__(self: object) -> object: ...
    @overload
    def __getitem__(self: Holds[_T], index: Index, /) -> _T: ...
    @overload
    def __getitem__(self: _Self, index: slice, /) -> _Self: ...
    @overload
    def __getitem__(self: object, index: Never, /) -> object: ...

class _Plane(Holds[_T], _Sized, Generic[_T, _Key]):
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def size(self) -> int: ...
    @property
    def ndim(self) -> int: ...
    def __len__(self) -> int: ...
    @overload
    def __iter__(self: Holds[_T]) -> Iterator[_Key]: ...
    @overload
    def __iter__(self: object) -> object: ...
    @overload
    def __getitem__(self: Holds[_T], index: _Index2D, /) -> _T: ...
    @overload
    def __getitem__(self: Holds[_T], index: Index | _Cut, /) -> _Key: ...
    @overload
    def __getitem__(self: _Self, index: slice | tuple[slice, slice], /) -> _Self: ...
    @overload
    def __getitem__(self: object, index: Never, /) -> object: ...

class _Volume(Holds[_T], _Sized, Generic[_T, _Key]):
    @property
    def shape(self) -> tuple[int, int, int]: ...
    @property
    def size(self) -> int: ...
    @property
    def ndim(self) -> int: ...
    def __len__(self) -> int: ...
    @overload
    def __iter__(self: Holds[_T]) -> Iterator[_Key]: ...
    @overload
    def __iter__(self: object) -> object: ...
    @overload
    def __getitem__(self: Holds[_T], index: _Index3D, /) -> _T: ...
    @overload
    def __getitem__(self: Holds[_T], index: Index, /) -> _Key: ...
    @overload
    def __getitem__(self: _Self, index: slice | tuple[slice, ...], /) -> _Self: ...
    @overload
    def __getitem__(self: Holds[_T], index: tuple[Index | slice, ...], /) -> Any: ...
    @overload
    def __getitem__(self: object, index: Never, /) -> object: ...

class _Batch(Holds[_T], _Sized, Generic[_T, _Key]):
    @property
    def shape(self) -> tuple[int, int, int, int]: ...
    @property
    def size(self) -> int: ...
    @property
    def ndim(self) -> int: ...
    def __len__(self) -> int: ...
    @overload
    def __iter__(self: Holds[_T]) -> Iterator[_Key]: ...
    @overload
    def __iter__(self: object) -> object: ...
    @overload
    def __getitem__(self: Holds[_T], index: _Index4D, /) -> _T: ...
    @overload
    def __getitem__(self: Holds[_T], index: Index, /) -> _Key: ...
    @overload
    def __getitem__(self: _Self, index: slice | tuple[slice, ...], /) -> _Self: ...
    @overload
    def __getitem__(self: Holds[_T], index: tuple[Index | slice, ...], /) -> Any: ...
    @overload
    def __getitem__(self: object, index: Never, /) -> object: ...

class _Referent(Holds[_T]):
    @property
    def value(self) -> _T: ...

class _MutReferent(Writable[_T]):
    value: _Value[_T]

class _Pointee(Holds[_T]):
    def __getitem__(self, index: Index, /) -> _T: ...

class Slice(Accepts[Array[_T] | Line[_T]], Line[_T], Protocol[_T]):
    """A contiguous 1-D array to read: `x[i]`, `len(x)`, `x[a:b]`."""

class MutSlice(Stores[_T, Index], Slice[_T], Protocol[_T]):
    """A contiguous 1-D array to read and write."""

    @property
    def __class__(self) -> type[Array[_T] | Stores[_T, Index]]: ...

# Only a launch tells these from the two above, and an array's type does not say if it has gaps.
Slice1D = Slice
MutSlice1D = MutSlice

class _MutRows2D(_Plane[_T, MutSlice[_T]]): ...

class Slice2D(Accepts[Array[_T] | _Plane[_T, Any]], _Plane[_T, Slice[_T]], Protocol[_T]):
    """A 2-D array with any strides, to read: `m[i, j]`, `m[i]`, `m.shape`."""

class MutSlice2D(Stores[_T, _Index2D], _MutRows2D[_T], Slice2D[_T], Protocol[_T]):
    """A 2-D array with any strides, to read and write."""

    @property
    def __class__(self) -> type[Array[_T] | Stores[_T, _Index2D]]: ...

class _MutRows3D(_Volume[_T, MutSlice2D[_T]]): ...

class Slice3D(Accepts[Array[_T] | _Volume[_T, Any]], _Volume[_T, Slice2D[_T]], Protocol[_T]):
    """A 3-D array with any strides, to read."""

class MutSlice3D(Stores[_T, _Index3D], _MutRows3D[_T], Slice3D[_T], Protocol[_T]):
    """A 3-D array with any strides, to read and write."""

    @property
    def __class__(self) -> type[Array[_T] | Stores[_T, _Index3D]]: ...

class _MutRows4D(_Batch[_T, MutSlice3D[_T]]): ...

class Slice4D(Accepts[Array[_T] | _Batch[_T, Any]], _Batch[_T, Slice3D[_T]], Protocol[_T]):
    """A 4-D array with any strides, to read."""

class MutSlice4D(Stores[_T, _Index4D], _MutRows4D[_T], Slice4D[_T], Protocol[_T]):
    """A 4-D array with any strides, to read and write."""

    @property
    def __class__(self) -> type[Array[_T] | Stores[_T, _Index4D]]: ...

class Ref(Accepts[Array[_T] | _T | np.void | _Referent[_T]], _Referent[_T], Protocol[_T]):
    """One element in device memory, read as `x.value`."""

class MutRef(_MutReferent[_T], Ref[_T], Protocol[_T]):
    """One element in device memory, read and written as `x.value`."""

    @property
    def __class__(self) -> type[Array[_T] | ctypes._CData | _MutReferent[_T]]: ...

class MutThreadSlice(Accepts[Array[_T] | _MutReferent[_T]], _MutReferent[_T], Protocol[_T]):
    """An array with an element for each thread, which sees only its own: `x.value`."""

if MYPY:
    # To mypy, a length is not Sized, and None fits no protocol that asks for anything. So these two
    # take whatever is passed, and the plugin checks them.
    class Shared(MutSlice[_T]): ...
    SharedSlice: TypeAlias = Shared[_T] | Any
    class _Addressed(Protocol[_T]): ...

else:
    class SharedSlice(MutSlice[_T], Protocol[_T]):
        """Dynamic shared memory. The host passes its length."""

        @property
        def __class__(self) -> type[int | np.integer | Convertible]: ...

    class _Addressed(Accepts[Array[_T] | ctypes._CData | Holds[_T] | None], Protocol[_T]): ...

class Ptr(_Addressed[_T], _Pointee[_T], Protocol[_T]):
    """A raw pointer to read through, unchecked. `Ptr[None]` is `const void*`."""

class MutPtr(Stores[_T, Index], Ptr[_T], Protocol[_T]):
    """A raw pointer to read and write through, unchecked."""

ConstExpr: TypeAlias = Annotated[_T, "The kernel is compiled once for each value."]

class _Fields(Aggregate):
    def __getattr__(self, name: str, /) -> Any: ...
    def __setattr__(self, name: str, value: object, /) -> None: ...
    def __getitem__(self, name: str, /) -> Any: ...
    def __setitem__(self, name: str, value: object, /) -> None: ...

class Record(Accepts[np.void | ctypes._CData | Convertible | Aggregate], _Fields, Protocol):
    """`Annotated[Record, dtype]` is a struct whose fields are those of a numpy dtype."""
