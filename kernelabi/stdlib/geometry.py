"""Lengths of vectors and quaternions, and distances."""

from __future__ import annotations

from typing import TypeVar

from kernelabi.lang.functions import function
from kernelabi.lang.math import dot, sqrt
from kernelabi.lang.typesystem.scalars import Float
from kernelabi.lang.vectors import Vec2, Vec3, Vec4
from kernelabi.stdlib.quaternions import Quat

F = TypeVar("F", bound=Float)
V = TypeVar("V")

Vector = Vec2[F] | Vec3[F] | Vec4[F]


@function
def length(v: Vector[F] | Quat[F]) -> F:
    """The Euclidean length."""
    if isinstance(v, Quat):
        return length(Vec4[F](v.x, v.y, v.z, v.w))
    return sqrt(dot(v, v))


@function
def distance(a: Vector[F], b: Vector[F]) -> F:
    """The length of `a - b`."""
    return length(a - b)


@function
def normalize(v: V) -> V:
    """A vector or a quaternion, scaled to a length of 1. One of length 0 stays as it is."""
    size = length(v)
    return v / size if size != 0 else v
