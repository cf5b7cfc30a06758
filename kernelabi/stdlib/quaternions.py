"""Hamilton's quaternions, as rotations in a right-handed space."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Generic, Self, TypeVar

from kernelabi.stdlib.language import Float, Struct, Vec3, function, math, on_host
from kernelabi.stdlib.matrices import Mat3

T = TypeVar("T", bound=Float)


class Quat(Struct, Generic[T]):
    """`xi + yj + zk + w`. One of length 1 is a rotation."""

    x: T
    y: T
    z: T
    w: T

    __array_ufunc__ = None  # Without this, numpy would make `f32(2) * q` an array.

    @classmethod
    @function
    def identity(cls) -> Self:
        """No turn."""
        return cls(0, 0, 0, 1)

    @classmethod
    @function
    def from_axis_angle(cls, axis: Vec3[T], angle: T) -> Self:
        """The turn by `angle` radians about `axis`, of any length. An axis of 0 gives no turn."""
        size = math.sqrt(math.dot(axis, axis))
        if size == 0:
            return cls.identity()
        x, y, z = axis * (math.sin(angle / 2) / size)
        return cls(x, y, z, math.cos(angle / 2))

    @function
    def conjugate(self) -> Self:
        """For a rotation, this is its inverse."""
        return type(self)(-self.x, -self.y, -self.z, self.w)

    @function
    def rotate(self, v: Vec3[T]) -> Vec3[T]:
        """The vector `v`, turned by this quaternion of length 1."""
        axis = Vec3[T](self.x, self.y, self.z)
        twice = 2 * math.cross(axis, v)
        return v + self.w * twice + math.cross(axis, twice)

    @function
    def to_matrix(self) -> Mat3[T]:
        """The matrix `m` for which `m @ v` is `rotate(v)`."""
        x, y, z, w = self.x, self.y, self.z, self.w
        return Mat3[T](
            Vec3[T](1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)),
            Vec3[T](2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)),
            Vec3[T](2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)),
        )

    @function
    def __mul__(self, other: Self | T) -> Self:
        """With a quaternion, this is the rotation that applies `other` first."""
        x, y, z, w = self.x, self.y, self.z, self.w
        if not isinstance(other, Quat):
            return type(self)(x * other, y * other, z * other, w * other)
        return type(self)(
            w * other.x + x * other.w + y * other.z - z * other.y,
            w * other.y - x * other.z + y * other.w + z * other.x,
            w * other.z + x * other.y - y * other.x + z * other.w,
            w * other.w - x * other.x - y * other.y - z * other.z,
        )

    @function
    def __rmul__(self, factor: T) -> Self:
        return self * factor

    @function
    def __truediv__(self, divisor: T) -> Self:
        return type(self)(self.x / divisor, self.y / divisor, self.z / divisor, self.w / divisor)

    @function
    def __add__(self, other: Self) -> Self:
        return type(self)(self.x + other.x, self.y + other.y, self.z + other.z, self.w + other.w)

    @function
    def __sub__(self, other: Self) -> Self:
        return self + -other

    @function
    def __pos__(self) -> Self:
        return self

    @function
    def __neg__(self) -> Self:
        return type(self)(-self.x, -self.y, -self.z, -self.w)

    @on_host(Struct.__eq__)
    @function
    def __eq__(self, other: Self) -> bool:
        return (self.x, self.y, self.z, self.w) == (other.x, other.y, other.z, other.w)

    def __iter__(self) -> Iterator[T]:
        return iter((self.x, self.y, self.z, self.w))
