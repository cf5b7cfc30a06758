"""Lengths of vectors and quaternions, and distances."""

from __future__ import annotations

from typing import Any, TypeVar

from kernelabi.stdlib.language import Float, Hint, Vec2, Vec3, Vec4, function, math
from kernelabi.stdlib.quaternions import Quat

F = TypeVar("F", bound=Float)
V = TypeVar("V", bound=Hint["Vector[Any] | Quat[Any]"])

Vector = Vec2[F] | Vec3[F] | Vec4[F]


@function
def length(v: Vector[F] | Quat[F]) -> F:
    """The Euclidean length."""
    if isinstance(v, Quat):
        return length(Vec4[F](v.x, v.y, v.z, v.w))
    return math.sqrt(math.dot(v, v))


@function
def distance(a: Vector[F], b: Vector[F]) -> F:
    """The length of `a - b`."""
    return length(a - b)  # type: ignore[operator]  # The compiler refuses two lengths.


@function
def normalize(v: V) -> V:
    """A vector or a quaternion, scaled to a length of 1. One of length 0 stays as it is."""
    size = length(v)
    return v / size if size != 0 else v
