"""The table's mistakes in other forms, which take the plugin. Never run."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

import kernelabi as ka
from kernelabi import f32, f64, i32, i64

F = TypeVar("F", bound=ka.Float)
TABLE = ka.Constant(np.ones((2, 2), f32))


class Particle(ka.Struct):
    position: ka.Vec3[f32]
    mass: f32


@dataclass
class Sizes:
    each: list[int]


@ka.function
def mean(a: F, b: F) -> F:
    return (a + b) / 2


@ka.function
def grow(particle: Particle) -> None:
    particle.position.x += 1  # wrong


@ka.kernel
def body(x: ka.MutSlice[f32], d: ka.MutSlice[f64], n: ka.MutSlice[i32], big: i64) -> None:
    x[0] = math.sqrt(d[0])  # wrong
    x[0] = max(d[0], 0.0)  # wrong
    d[0] = min(x[0], d[0])  # wrong
    d[0] = mean(x[0], d[0])  # wrong
    d[0] = ka.math.atan2(d[0], x[0])  # wrong
    d[0] = (ka.Vec3[f64]() * x[0]).x  # wrong
    n[0] = x[0] == d[0]  # wrong
    n[0] += big  # wrong
    ka.atomic.add(n, 0, 0.5)  # wrong
    TABLE[0][1] = 0  # wrong


@ka.kernel
def move(particles: ka.Slice[Particle], count: ka.MutRef[i32]) -> None:
    particles[0].position[2] = 0  # wrong


@ka.kernel(unsafe=True)
def point(particle: ka.Ptr[Particle]) -> None: ...


@ka.kernel
def lengths(points: ka.Slice[ka.Vec3[F]], out: ka.MutSlice[F]) -> None: ...


@ka.kernel
def bundled(sizes: Sizes) -> None: ...  # wrong


@ka.kernel(max_threads=8)
def result(x: f32) -> f32:  # wrong
    return x


count = ka.zeros(1, i32)
move[1, 1](np.zeros((2, 4), f32), count)
move[1, 1](ka.zeros(8, f32), count)  # wrong
move[1, 1](np.zeros((2, 4), f64), count)  # wrong
move[1, 1](ka.zeros(8, Particle), 0)  # wrong
point[1, 1](Particle())  # wrong
lengths[1, 1](ka.zeros(8, ka.Vec3[f64]), np.zeros(8))
lengths[1, 1](ka.zeros(8, ka.Vec3[f32]), np.zeros(8))  # wrong


@ka.function(mutates=("particle", "others"))  # wrong
def misnamed(particle: Particle) -> None: ...


@ka.kernel
def apply(f: Callable[[f32], f32]) -> None: ...  # wrong


@ka.function
def widened(x: F, d: f64) -> F:
    count = 0
    count += x
    TABLE[count]  # wrong
    return d  # wrong
