"""Module-level arrays on the device. A kernel indexes one as a slice."""

# mypy: disable-error-code="misc, override, overload-overlap"

from collections.abc import Iterator
from typing import Any, Generic, Self, SupportsIndex, TypeAlias, overload

import numpy as np
import numpy.typing as npt
from typing_extensions import TypeVar

from kernelabi.runtime.device import Device
from kernelabi.stubs import scalars
from kernelabi.stubs.parameters import MutSlice, MutSlice2D, MutSlice3D, Slice, Slice2D, Slice3D
from kernelabi.stubs.structs import MadeOf

_T = TypeVar("_T")
_Row = TypeVar("_Row")
_Plane = TypeVar("_Plane")
_Volume = TypeVar("_Volume")
_Array = TypeVar("_Array", default=Any, covariant=True)
_1D: TypeAlias = np.ndarray[tuple[int], np.dtype[np.generic]]
_2D: TypeAlias = np.ndarray[tuple[int, int], np.dtype[np.generic]]
_3D: TypeAlias = np.ndarray[tuple[int, int, int], np.dtype[np.generic]]
_4D: TypeAlias = np.ndarray[tuple[int, int, int, int], np.dtype[np.generic]]
_Key: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | MadeOf[int]

# Given a plain NDArray as context, mypy would fit any `np.array(...)` to the first overload.
# An array of unknown dtype does fit that one, so that one gives elements of type `Any`.
_Records = TypeVar("_Records", bound=npt.NDArray[np.void])
_Other = TypeVar("_Other", bound=npt.NDArray[np.generic])
_I8 = TypeVar("_I8", bound=npt.NDArray[np.int8])
_I16 = TypeVar("_I16", bound=npt.NDArray[np.int16])
_I32 = TypeVar("_I32", bound=npt.NDArray[np.int32])
_I64 = TypeVar("_I64", bound=npt.NDArray[np.int64])
_U8 = TypeVar("_U8", bound=npt.NDArray[np.uint8])
_U16 = TypeVar("_U16", bound=npt.NDArray[np.uint16])
_U32 = TypeVar("_U32", bound=npt.NDArray[np.uint32])
_U64 = TypeVar("_U64", bound=npt.NDArray[np.uint64])
_F16 = TypeVar("_F16", bound=npt.NDArray[np.float16])
_F32 = TypeVar("_F32", bound=npt.NDArray[np.float32])
_F64 = TypeVar("_F64", bound=npt.NDArray[np.float64])
_C64 = TypeVar("_C64", bound=npt.NDArray[np.complex64])
_C128 = TypeVar("_C128", bound=npt.NDArray[np.complex128])

class _Variable(Slice[_T], Generic[_T, _Row, _Plane, _Volume, _Array]):
    """An array whose type does not say how many axes it has is taken to have one."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @overload
    def __iter__(self: _Variable[_T, _Row, _Plane, _Volume, _1D]) -> Iterator[_T]: ...
    @overload
    def __iter__(self: _Variable[_T, _Row, _Plane, _Volume, _2D]) -> Iterator[_Row]: ...
    @overload
    def __iter__(self: _Variable[_T, _Row, _Plane, _Volume, _3D]) -> Iterator[_Plane]: ...
    @overload
    def __iter__(self: _Variable[_T, _Row, _Plane, _Volume, _4D]) -> Iterator[_Volume]: ...
    @overload
    def __iter__(self) -> Iterator[_T]: ...
    @overload
    def __getitem__(self: _Variable[_T, _Row, _Plane, _Volume, _1D], index: _Key, /) -> _T: ...
    @overload
    def __getitem__(
        self: _Variable[_T, _Row, _Plane, _Volume, _2D], index: SupportsIndex, /
    ) -> _Row: ...
    @overload
    def __getitem__(
        self: _Variable[_T, _Row, _Plane, _Volume, _3D], index: SupportsIndex, /
    ) -> _Plane: ...
    @overload
    def __getitem__(
        self: _Variable[_T, _Row, _Plane, _Volume, _4D], index: SupportsIndex, /
    ) -> _Volume: ...
    @overload
    def __getitem__(self, index: _Key, /) -> _T: ...
    @overload
    def __getitem__(self, index: slice, /) -> Self: ...
    def get(self, *, device: Device | str | None = None) -> npt.NDArray[Any]:
        """Wait for the device, and read its copy."""

    def set(self, value: object, *, device: Device | str | None = None) -> None:
        """Verify the value, wait for the device, and write its copy."""

class Constant(_Variable[_T, Slice[_T], Slice2D[_T], Slice3D[_T], _Array]):
    """An array in constant memory, which kernels read and the host sets."""

    @overload
    def __init__(self: Constant[Any, _Records], array: _Records) -> None: ...
    @overload
    def __init__(self: Constant[scalars.i8, _I8], array: _I8) -> None: ...
    @overload
    def __init__(self: Constant[scalars.i16, _I16], array: _I16) -> None: ...
    @overload
    def __init__(self: Constant[scalars.i32, _I32], array: _I32) -> None: ...
    @overload
    def __init__(self: Constant[scalars.i64, _I64], array: _I64) -> None: ...
    @overload
    def __init__(self: Constant[scalars.u8, _U8], array: _U8) -> None: ...
    @overload
    def __init__(self: Constant[scalars.u16, _U16], array: _U16) -> None: ...
    @overload
    def __init__(self: Constant[scalars.u32, _U32], array: _U32) -> None: ...
    @overload
    def __init__(self: Constant[scalars.u64, _U64], array: _U64) -> None: ...
    @overload
    def __init__(self: Constant[scalars.f16, _F16], array: _F16) -> None: ...
    @overload
    def __init__(self: Constant[scalars.f32, _F32], array: _F32) -> None: ...
    @overload
    def __init__(self: Constant[scalars.f64, _F64], array: _F64) -> None: ...
    @overload
    def __init__(self: Constant[scalars.c64, _C64], array: _C64) -> None: ...
    @overload
    def __init__(self: Constant[scalars.c128, _C128], array: _C128) -> None: ...
    @overload
    def __init__(self: Constant[Any, _Other], array: _Other) -> None: ...
    @overload
    def __init__(self, array: _Array, element: type[_T]) -> None: ...

class Global(_Variable[_T, MutSlice[_T], MutSlice2D[_T], MutSlice3D[_T], _Array], MutSlice[_T]):
    """An array that all kernels on a device read and write."""

    def __setitem__(self, index: _Key, value: _T | scalars.FloatLiteral, /) -> None: ...
    @overload
    def __init__(self: Global[Any, _Records], array: _Records) -> None: ...
    @overload
    def __init__(self: Global[scalars.i8, _I8], array: _I8) -> None: ...
    @overload
    def __init__(self: Global[scalars.i16, _I16], array: _I16) -> None: ...
    @overload
    def __init__(self: Global[scalars.i32, _I32], array: _I32) -> None: ...
    @overload
    def __init__(self: Global[scalars.i64, _I64], array: _I64) -> None: ...
    @overload
    def __init__(self: Global[scalars.u8, _U8], array: _U8) -> None: ...
    @overload
    def __init__(self: Global[scalars.u16, _U16], array: _U16) -> None: ...
    @overload
    def __init__(self: Global[scalars.u32, _U32], array: _U32) -> None: ...
    @overload
    def __init__(self: Global[scalars.u64, _U64], array: _U64) -> None: ...
    @overload
    def __init__(self: Global[scalars.f16, _F16], array: _F16) -> None: ...
    @overload
    def __init__(self: Global[scalars.f32, _F32], array: _F32) -> None: ...
    @overload
    def __init__(self: Global[scalars.f64, _F64], array: _F64) -> None: ...
    @overload
    def __init__(self: Global[scalars.c64, _C64], array: _C64) -> None: ...
    @overload
    def __init__(self: Global[scalars.c128, _C128], array: _C128) -> None: ...
    @overload
    def __init__(self: Global[Any, _Other], array: _Other) -> None: ...
    @overload
    def __init__(self, array: _Array, element: type[_T]) -> None: ...
