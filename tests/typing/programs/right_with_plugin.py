"""Right, and flagged by a checker that has no plugin. docs/typing.md lists each kind."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Self, TypeVar, assert_type

import numpy as np

import kernelabi as ka
from kernelabi import f16, f32, f64, i8, i32, u8

F = TypeVar("F", bound=ka.Float)
N = TypeVar("N", bound=ka.Number)
T = TypeVar("T")
EDGES = ka.Constant(np.array([[1, -1], [1, -1]], f32))

module = ka.Module.from_cuda('extern "C" __device__ float halve(float x) { return x / 2; }')


@module.extern
def halve(x: f32) -> f32: ...


@ka.function
def narrowed(x: f64) -> f32:
    return f32(x)


@ka.function
def norm(x: ka.Slice[F]) -> F:
    total = 0.0
    for value in x:
        total += value * value
    return total / len(x)


@ka.function
def largest(x: ka.Slice[F]) -> F:
    best: F = -1.0
    ka.local(1, F)[0] = best
    for value in x:
        best = max(best, abs(value))
    return abs(best)


@ka.function
def smooth(x: F, low: F) -> F:
    return math.exp(max(x, 0)) + low if x > low else 0.0


@dataclass
class Work:
    scratch: ka.SharedSlice[f32]
    is_last: bool


@ka.kernel
def edges(x: ka.MutSlice[F], work: Work, is_first: bool) -> None:
    x[0] = smooth(x[0], 0.5)
    for row in EDGES:
        total = 0
        total += row[0] * EDGES[0][1]
        work.scratch[0] = np.sqrt(total)


edges[1, 1](np.ones(1), Work(1, True), np.True_)


def inner_functions() -> None:
    @module.extern("halve")
    def half(x: f32) -> f32: ...

    @ka.function
    def positive(x: F) -> F:
        if x < 0:
            return 0
        return x


@ka.kernel
def measure(x: ka.MutSlice[f32], n: int, scale: f32, scratch: ka.SharedSlice[f32]) -> None:
    x[0] = halve(norm(x)) + largest(x) + narrowed(1.0)


@ka.kernel
def count_spaces(text: str, count: ka.MutRef[i32]) -> None:
    count.value = text[0]
    for byte in text:
        if byte == 32:
            count.value += 1


@ka.kernel
def copy(x: ka.Slice[F], y: ka.MutSlice[F]) -> None: ...


for dtype in (np.float32, np.float64):
    copy.check(np.ones(1, dtype), np.ones(1, dtype))


def results(scratch: ka.SharedSlice[f32]) -> None:
    assert_type(scratch[0], f32)


@ka.function
def add(a: N, b: N) -> N:
    return a + b


@ka.kernel
def totals(
    b: ka.MutSlice[u8], h: ka.MutSlice[f16], x: ka.MutSlice[f32], d: ka.MutSlice[f64], n: i32
) -> None:
    count, halves, mixed, late, whole = 0, 0.0, 0.0, 0.1, i32(0)
    both = 0
    d[0] = late * 3
    for i in range(n):
        count += b[i]
        halves += h[i]
        mixed += x[i]
        mixed += d[i]
        both += x[i]
        both += d[i]
        whole += i * i
    late = x[0]
    b[0], h[0], d[0], d[1] = count // 3, halves / n, mixed, both
    x[0], x[1] = halves * x[1], late
    h[1], x[2], d[2] = h[0] / len(h), round(x[0], 2), round(d[0], n) ** n
    whole = round(whole, -1) + add(i8(100), n)


totals[1, 1](np.ones(3, np.uint8), np.ones(3, np.float16), np.ones(3, np.float32), np.ones(3), 3)


class Ray(ka.Struct):
    origin: ka.Vec3[f32]


class Lazy:
    def __kernel_arg__(self, config: ka.LaunchConfig) -> object:
        return np.ones(4, np.float32)


measure[1, 1](Lazy(), np.int32(4), f64(2), 1)
count_spaces[1, 1]("a b", ka.zeros(1, i32))
ka.synchronize()
Ray(origin=[0, 1, 2]).origin = (3, 4, 5)

assert_type(ka.zeros(1, f32), ka.DeviceArray[f32])
assert_type(ka.full((4, 4), 1, f32), ka.DeviceArray[f32])
assert_type(str(1)[0], str)
assert_type(i32(1), i32)


Vector, Real = ka.Vec3[f32], ka.f32
WEIGHTS = ka.Constant(np.arange(8).reshape([2, 4]).astype(np.float32))
CUBE = ka.Global(np.ones([2, 2, 2], np.float32))


@ka.function
def first(x: ka.Slice[Real]) -> Real:
    return x[0]


@ka.kernel
def shapeless(x: ka.MutSlice[f32]) -> None:
    row = WEIGHTS[1]
    x[0] = WEIGHTS[0][1] + WEIGHTS[0, 1] + row[2] + first(WEIGHTS[0]) + len(WEIGHTS[0])
    CUBE[0][1][1] = CUBE[0][1, 1] + CUBE[0, 1][1]
    for each in WEIGHTS:
        for weight in each:
            x[0] += weight


@ka.function
def mean(x: ka.Slice[F]) -> tuple[F, F]:
    total, best, count = 0, 0, 0
    for value in x:
        total = total + value
        if value > best:
            best = value
        count += 1
    return total / count + x[count - 1], best


@ka.function
def double(x: F) -> F:
    return 2 * x


@ka.kernel
def open_variables(x: ka.MutSlice[F], n: ka.MutSlice[i32], v: ka.MutSlice[Vector]) -> None:
    total = 0
    for value in x:
        total += value
        total += 0.5
    x[0] = ka.math.sqrt(total) + mean(x)[0] + at_one(double, x[0])
    i = ka.global_id()
    for k in range(2):
        place, limit = n[0] + k, ka.math.clamp(n[0], 0, k)
        limit += ka.block_dim.x
        place += limit * ka.block_dim.x
        x[place] = i * x[i] + i / len(x)
    v[0] = max(v[0], 0) + min(1.0, v[0], v[0].x)
    own = v[0]
    if isinstance(own, ka.Vec3[f32]):
        v[0] = math.sqrt(own) + np.sin(own)


class Tally(ka.Struct, Generic[N]):
    total: N

    @ka.function(mutates="self")
    def restart(self, value: N) -> N:
        self.total = 0
        self.total += value
        return self.total

    @classmethod
    @ka.function
    def zero(cls) -> Self:
        return cls(0)


@ka.function
def at_one(f: Callable[[N], N], x: N) -> N:
    return f(1) + N(2) * x


@ka.kernel
def generic_fields(out: ka.MutSlice[Tally[N]], rays: ka.Slice[Ray]) -> None:
    out[0], out[1] = Tally[N](0), Tally[N].zero()
    scratch = out[0]
    scratch.total = out[0].restart(1)
    out[1].total = scratch.total


class Pair(ka.Struct, Generic[N]):
    first: N
    second: N

    @ka.function
    def __eq__(self, other: Self) -> bool:
        return self.first == other.first


class Filled(ka.Struct):
    @ka.function
    def __init__(self, a: f32, b: f32) -> None:
        self.fill(a + b)

    @ka.function(mutates="self")
    def fill(self, value: f32) -> None: ...


class Level(Filled):
    height: f32

    @ka.function(mutates="self")
    def fill(self, value: f32) -> None:
        self.height = value


@ka.function
def staged(value: T) -> T:
    slot = ka.local(1, T)
    slot[0] = value
    return ka.bitcast(slot[0], T)


@ka.function
def padded(a: N, b: N = 1) -> Pair[N]:
    pair = Pair(a + b, 0)
    return pair if a > 0 else Pair(b, a)


@ka.function
def never_called(a: N, value: T, x: f32, n: i32) -> None:
    assert_type(N(2), N)
    assert_type(ka.shared(8, T)[0], T)
    assert_type(Pair(x, x), Pair[f32])
    assert_type(Pair(0.5, second=x), Pair[f32])
    assert_type(Pair(n, 1), Pair[i32])
    assert_type(Pair[f64](x, 1), Pair[f64])


@ka.kernel
def deduced(out: ka.MutSlice[Pair[f32]], v: Vector, x: f32) -> None:
    out[0] = Pair(ka.Vec4[f32](*v, 1).w, ka.math.atan2(*ka.Vec2[f32](x, x)))
    if out[0] == padded(x):
        out[0].second = staged(Level(x, 1)).height


deduced[1, 1](ka.zeros(1, Pair[f32]), Vector(), 1)


@ka.kernel
def phases(z: ka.MutSlice[ka.c64], wide: ka.MutSlice[ka.c128], x: f32) -> None:
    total, late = 0j, 0
    total += z[0]
    total += wide[0]
    late += z[0]
    wide[0], z[0] = total, late
    turn = 1j * x
    z[0] *= math.exp(turn) * np.abs(turn)


@ka.kernel
def copy_any(x: ka.Slice[T], y: ka.MutSlice[T], value: T) -> None: ...


class Beam(ka.Struct):
    origin: ka.Vec3[f32]


rows = np.ones([1, 3], np.float32)
generic_fields[1, 1](ka.zeros(2, Tally[f32]), rows)
generic_fields.check(ka.zeros(2, Tally[i32]), ka.zeros((1, 3), f32))
generic_fields.check(ka.zeros(2, Tally[i32]), ka.to_device(rows))
generic_fields.check(ka.zeros(2, Tally[i32]), np.zeros(1, ka.dtype(Beam)))
shapeless[1, 1](np.ones(1, np.float32))
open_variables[1, 1](np.ones(4), np.zeros(1, np.int32), rows)
copy_any.check(np.ones(1, np.complex64), ka.zeros(1, ka.c64), 1j)
phases[1, 1](np.ones(1, np.complex64), np.ones(1, complex), 1)

for kind in (f32, f64):
    print(kind(1), ka.math.sqrt(kind(2)))
for whole in (i32, ka.u32):
    print(1 + whole(1))
for number in [f32, i32, u8]:
    print(number(1) + 1, ka.zeros(1, number))
casts: list[Callable[[int], float]] = [f32, f64, float]
for name, made in {"single": f32, "whole": i32, "byte": u8}.items():
    print(name, made(1) + 1)
