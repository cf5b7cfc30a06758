"""Square matrices and quaternions."""

# mypy: disable-error-code="misc, override, overload-overlap"

from collections.abc import Iterator
from typing import ClassVar, Generic, Literal, Self, SupportsIndex, TypeAlias, TypeVar, overload

from kernelabi.stubs.structs import Component, Factor, FixedArray, Struct, Vec2, Vec3, Vec4

_T = TypeVar("_T")
_Row = TypeVar("_Row")
_Size = TypeVar("_Size", bound=int)
_Cell: TypeAlias = tuple[SupportsIndex, SupportsIndex]

class Linear(Struct, Generic[_T]):
    """What can be added to its like, and scaled by a number."""

    __array_ufunc__: ClassVar[None]
    def __neg__(self) -> Self: ...
    def __pos__(self) -> Self: ...
    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Factor[_T], /) -> Self: ...
    def __rmul__(self, other: Factor[_T], /) -> Self: ...
    def __truediv__(self, other: Factor[_T], /) -> Self: ...

class Mat(Linear[_T], Generic[_T, _Row, _Size]):
    rows: FixedArray[FixedArray[_T, _Size], _Size]
    @property
    def shape(self) -> tuple[int, int]: ...
    @classmethod
    def identity(cls) -> Self: ...
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: _Cell, /) -> _T: ...
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> _Row: ...
    @overload
    def __setitem__(self, index: _Cell, value: Component[_T], /) -> None: ...
    @overload
    def __setitem__(self, index: SupportsIndex, value: _Row, /) -> None: ...
    @overload
    def __matmul__(self, other: Self, /) -> Self: ...
    @overload
    def __matmul__(self, other: _Row, /) -> _Row: ...
    def __rmatmul__(self, other: _Row, /) -> _Row: ...

class Mat2(Mat[_T, Vec2[_T], Literal[2]]):
    """Laid out as `T[2][2]`. Call it with two rows or four numbers, or none for zero."""

    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, r0: Vec2[_T], r1: Vec2[_T], /) -> None: ...
    @overload
    def __init__(
        self, m00: Component[_T], m01: Component[_T], m10: Component[_T], m11: Component[_T], /
    ) -> None: ...

class Mat3(Mat[_T, Vec3[_T], Literal[3]]):
    """Laid out as `T[3][3]`. Call it with three rows or nine numbers, or none for zero."""

    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, r0: Vec3[_T], r1: Vec3[_T], r2: Vec3[_T], /) -> None: ...
    @overload
    def __init__(
        self,
        m00: Component[_T],
        m01: Component[_T],
        m02: Component[_T],
        m10: Component[_T],
        m11: Component[_T],
        m12: Component[_T],
        m20: Component[_T],
        m21: Component[_T],
        m22: Component[_T],
        /,
    ) -> None: ...

class Mat4(Mat[_T, Vec4[_T], Literal[4]]):
    """Laid out as `T[4][4]`. Call it with four rows or sixteen numbers, or none for zero."""

    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, r0: Vec4[_T], r1: Vec4[_T], r2: Vec4[_T], r3: Vec4[_T], /) -> None: ...
    @overload
    def __init__(
        self,
        m00: Component[_T],
        m01: Component[_T],
        m02: Component[_T],
        m03: Component[_T],
        m10: Component[_T],
        m11: Component[_T],
        m12: Component[_T],
        m13: Component[_T],
        m20: Component[_T],
        m21: Component[_T],
        m22: Component[_T],
        m23: Component[_T],
        m30: Component[_T],
        m31: Component[_T],
        m32: Component[_T],
        m33: Component[_T],
        /,
    ) -> None: ...

class Quat(Linear[_T]):
    """A rotation, as Hamilton's quaternion. `q * r` applies `r` first."""

    x: _T
    y: _T
    z: _T
    w: _T
    def __init__(
        self, x: Component[_T] = 0, y: Component[_T] = 0, z: Component[_T] = 0, w: Component[_T] = 0
    ) -> None: ...
    @classmethod
    def identity(cls) -> Self: ...
    @classmethod
    def from_axis_angle(cls, axis: Vec3[_T], angle: Component[_T]) -> Self:
        """A right-handed turn about `axis`, in radians."""

    def rotate(self, v: Vec3[_T]) -> Vec3[_T]: ...
    def conjugate(self) -> Self: ...
    def to_matrix(self) -> Mat3[_T]: ...
    def __mul__(self, other: Self | Factor[_T], /) -> Self: ...
    def __iter__(self) -> Iterator[_T]: ...
