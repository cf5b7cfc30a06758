"""Small square matrices, which lie in memory row by row, as C's `T[n][n]` does.

Loops over rows and columns have constant bounds, so they are unrolled and work in registers.
"""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, TypeVar, overload

from kernelabi.stdlib.language import (
    AnnotationError,
    FixedArray,
    Float,
    Hint,
    Number,
    Struct,
    Vec,
    Vec2,
    Vec3,
    Vec4,
    bitcast,
    function,
    math,
    on_host,
)

T = TypeVar("T", bound=Number)
F = TypeVar("F", bound=Float)
Row = TypeVar("Row", bound=Hint["Vec[Any]"])
M = TypeVar("M", bound=Hint["Matrix[Any, Any]"])


def _item_in_place(matrix: Matrix[T, Row], index: int | tuple[int, int]) -> object:
    """On the host a row is a view, as a Struct's member is, so that `m[i][j] = x` is not lost."""
    if isinstance(index, tuple):
        i, j = index
        return matrix.rows[i][j]
    row: Any = (Vec2, Vec3, Vec4)[len(matrix) - 2][type(matrix.rows[index][0])]
    return row.from_buffer(matrix, index % len(matrix) * ctypes.sizeof(row))


class Matrix(Struct, Generic[T, Row]):
    """What the three sizes have in common. Each adds `rows`, which is n by n numbers."""

    shape: ClassVar[tuple[int, int]]
    if TYPE_CHECKING:
        rows: FixedArray[FixedArray[T, Any], Any]

    __array_ufunc__ = None  # Without this, numpy would make `f32(2) * m` an array.

    @overload
    def __init__(self, *parts: T) -> None: ...
    @overload
    def __init__(self, *parts: Row) -> None: ...
    @function
    def __init__(self, *parts: T | Row) -> None:
        """Build it from n rows, from n² numbers row by row, or from nothing as zeros."""
        n = self.shape[0]
        if len(parts) == n and isinstance(parts[0], Vec):
            for i in range(n):
                self[i] = parts[i]  # type: ignore[assignment]  # All are like the first.
        elif len(parts) == n * n and not isinstance(parts[0], Vec):
            for k in range(n * n):
                self.rows[k // n][k % n] = parts[k]  # type: ignore[assignment]
        elif len(parts):
            raise AnnotationError(
                f"A `{type(self).__name__}` cannot be built from {len(parts)} of these.",
                f"Give {n} rows or {n * n} numbers. `identity()` has ones on the diagonal.",
            )

    @classmethod
    @function
    def identity(cls) -> Self:
        """Ones on the diagonal, and zeros elsewhere."""
        result = cls()
        for i in range(cls.shape[0]):
            result.rows[i][i] = 1
        return result

    @function
    def __len__(self) -> int:
        return self.shape[0]

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: tuple[int, int]) -> T: ...
    @on_host(_item_in_place)
    @function
    def __getitem__(self, index: int | tuple[int, int]) -> Row | T:
        if isinstance(index, tuple):
            return self.rows[index[0]][index[1]]
        return bitcast(self.rows[index], Row)

    @overload
    def __setitem__(self, index: int, value: Row) -> None: ...
    @overload
    def __setitem__(self, index: tuple[int, int], value: T) -> None: ...
    @function(mutates="self")
    def __setitem__(self, index: int | tuple[int, int], value: Row | T) -> None:
        if isinstance(index, tuple):
            assert not isinstance(value, Vec)
            self.rows[index[0]][index[1]] = value
        else:
            assert isinstance(value, Vec)
            for j in range(self.shape[1]):
                self.rows[index][j] = value[j]

    @on_host(Struct.__eq__)
    @function
    def __eq__(self, other: Self) -> bool:
        is_equal = True
        for i in range(self.shape[0]):
            is_equal &= self[i] == other[i]
        return is_equal

    @function
    def __add__(self, other: Self) -> Self:
        result: Self = type(self)()
        for i in range(self.shape[0]):
            result[i] = self[i] + other[i]
        return result

    @function
    def __sub__(self, other: Self) -> Self:
        return self + -other

    @function
    def __pos__(self) -> Self:
        return self

    @function
    def __neg__(self) -> Self:
        result: Self = type(self)()
        for i in range(self.shape[0]):
            result[i] = -self[i]
        return result

    @function
    def __mul__(self, factor: T | Row | Self) -> Self:
        if isinstance(factor, Struct):
            raise AnnotationError(
                "`*` multiplies a matrix by a number.", "Write `@` for a product."
            )
        result: Self = type(self)()
        for i in range(self.shape[0]):
            result[i] = self[i] * factor
        return result

    __rmul__ = __mul__

    @function
    def __truediv__(self, divisor: T) -> Self:
        result: Self = type(self)()
        for i in range(self.shape[0]):
            result[i] = self[i] / divisor
        return result

    @overload
    def __matmul__(self, other: Row) -> Row: ...
    @overload
    def __matmul__(self, other: Self) -> Self: ...
    @function
    def __matmul__(self, other: Row | Self) -> Row | Self:
        """The product with a matrix, or with a vector as a column."""
        n = self.shape[0]
        if isinstance(other, Vec):
            column = type(other)()
            for i in range(n):
                column[i] = math.dot(bitcast(self.rows[i], Row), other)
            return column
        result = type(self)()
        for i in range(n):
            for j in range(n):
                total = self.rows[i][0] * other.rows[0][j]
                for k in range(1, n):
                    total += self.rows[i][k] * other.rows[k][j]
                result.rows[i][j] = total
        return result

    @function
    def __rmatmul__(self, row: Row) -> Row:
        """The product with a vector as a row, which weighs the rows of the matrix."""
        result: Row = self[0] * row[0]
        for i in range(1, self.shape[0]):
            result += self[i] * row[i]
        return result


class Mat2(Matrix[T, Vec2[T]]):
    """`Mat2[f32]` is laid out as `float[2][2]`."""

    rows: FixedArray[FixedArray[T, Literal[2]], Literal[2]]
    shape = 2, 2


class Mat3(Matrix[T, Vec3[T]]):
    """`Mat3[f32]` is laid out as `float[3][3]`."""

    rows: FixedArray[FixedArray[T, Literal[3]], Literal[3]]
    shape = 3, 3


class Mat4(Matrix[T, Vec4[T]]):
    """`Mat4[f32]` is laid out as `float[4][4]`."""

    rows: FixedArray[FixedArray[T, Literal[4]], Literal[4]]
    shape = 4, 4


@function
def transpose(m: M) -> M:
    """The matrix with its rows as columns."""
    if not isinstance(m, Matrix):
        raise AnnotationError("`transpose` takes a matrix.", "Pass a `ka.Mat2`, `Mat3` or `Mat4`.")
    result = type(m)()
    for i in range(m.shape[0]):
        for j in range(m.shape[1]):
            result.rows[j][i] = m.rows[i][j]
    return result


@overload
def outer(a: Vec2[T], b: Vec2[T]) -> Mat2[T]: ...
@overload
def outer(a: Vec3[T], b: Vec3[T]) -> Mat3[T]: ...
@overload
def outer(a: Vec4[T], b: Vec4[T]) -> Mat4[T]: ...
@function
def outer(a: Vec[T], b: Vec[T]) -> Matrix[T, Any]:
    """The matrix whose element `[i, j]` is `a[i] * b[j]`."""
    result = Mat2[T]() if len(a) == 2 else Mat3[T]() if len(a) == 3 else Mat4[T]()
    for i in range(len(a)):
        for j in range(len(b)):
            result.rows[i][j] = a[i] * b[j]
    return result


@function
def trace(m: Mat2[T] | Mat3[T] | Mat4[T]) -> T:
    """The sum of the diagonal."""
    total = m.rows[0][0]
    for i in range(1, m.shape[0]):
        total += m.rows[i][i]
    return total


@function
def determinant(m: Mat2[T] | Mat3[T] | Mat4[T]) -> T:
    """The determinant, by expanding along the first row."""
    return math.dot(m[0], _cofactors(m)[0])


@overload
def inverse(m: Mat2[F]) -> Mat2[F]: ...
@overload
def inverse(m: Mat3[F]) -> Mat3[F]: ...
@overload
def inverse(m: Mat4[F]) -> Mat4[F]: ...
@function
def inverse(m: Matrix[F, Row]) -> Matrix[F, Row]:
    """The inverse, by Cramer's rule with no pivoting. A singular matrix gives infinities or NaN."""
    cofactors = _cofactors(m)
    scale: F = 1 / math.dot(m[0], cofactors[0])
    return transpose(cofactors) * scale


@function
def _cofactors(m: M) -> M:
    """Each row of the result is at right angles to all the other rows of `m`."""
    if isinstance(m, Mat2):
        return type(m)(m[1, 1], -m[1, 0], -m[0, 1], m[0, 0])
    a, b, c = m[0], m[1], m[2]
    if isinstance(m, Mat3):
        return type(m)(math.cross(b, c), math.cross(c, a), math.cross(a, b))
    d = m[3]
    return type(m)(_cross4(b, c, d), -_cross4(a, c, d), _cross4(d, a, b), -_cross4(c, a, b))


@function
def _cross4(u: Vec4[T], v: Vec4[T], w: Vec4[T]) -> Vec4[T]:
    """The cofactors of a first row that stands above these three."""
    xy, xz, xw = v.x * w.y - v.y * w.x, v.x * w.z - v.z * w.x, v.x * w.w - v.w * w.x
    yz, yw, zw = v.y * w.z - v.z * w.y, v.y * w.w - v.w * w.y, v.z * w.w - v.w * w.z
    return Vec4[T](
        u.y * zw - u.z * yw + u.w * yz,
        u.z * xw - u.x * zw - u.w * xz,
        u.x * yw - u.y * xw + u.w * xy,
        u.y * xz - u.x * yz - u.z * xy,
    )
