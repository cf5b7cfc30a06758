"""Right uses of the library, in which no checker may find fault, with or without the plugin."""

from collections.abc import Callable
from typing import Generic, Literal, Self, TypeVar, assert_type, overload

import numpy as np
import numpy.typing as npt

import kernelabi as ka
from kernelabi import c64, c128, f32, f64, i16, i32, u32, u64
from kernelabi.math import lerp, sqrt, trace
from kernelabi.random import Philox

F = TypeVar("F", bound=ka.Float)
N = TypeVar("N", bound=ka.Number)
T = TypeVar("T")

Vector = ka.Vec3[f32]
Matrix = ka.Mat3[f32]
Rotation = ka.Quat[f32]
VISITS = ka.Global(np.zeros((2, 2), np.float32))
ROOTS = ka.Constant(np.array([1, 1j, -1, -1j], np.complex64))


@ka.function
def reflect(ray: ka.Vec3[F], normal: ka.Vec3[F]) -> ka.Vec3[F]:
    return ka.math.normalize(ray - 2 * ka.math.dot(ray, normal) * normal)


@ka.function
def saturate(x: N) -> N:
    return ka.math.clamp(x, 0, 1) * ka.math.sign(x)


@ka.function
def ease(a: F, b: F, t: F) -> F:
    return ka.math.lerp(a, b, ka.math.smoothstep(0, 1, t)) + ka.math.maximum(0, t)


@ka.kernel
def vectors(
    points: ka.MutSlice[Vector], x: ka.MutSlice[f32], cells: ka.MutSlice[ka.Vec2[i32]]
) -> None:
    i = ka.index()
    v, w, t, cell = points[i], Vector(0, 1, 0), x[i], cells[i]
    x[i] = ka.math.length(v) + ka.math.distance(v, w) + saturate(t) + ease(t, t, t)
    x[i] += ka.math.clamp(0.5, t, 1) + ka.math.lerp(0, 1, t) + ka.math.lerp(0, 10, 0.5)
    v = (
        ka.math.lerp(v, w, t)
        + ka.math.lerp(v, w, w)
        + ka.math.lerp(0, 1, w)
        + ka.math.lerp(t, w, 0.5)
    )
    v += ka.math.clamp(v, 0, 1) * ka.math.clamp(v, -w, w) * ka.math.smoothstep(0, t, v)
    v -= ka.math.pow(v, 2.2) + ka.math.pow(2, v) + v**2 + 2**v + v**w + abs(v) + ka.math.sign(v)
    v *= ka.math.floor(v) + ka.math.exp(-v) + ka.math.log(v) + ka.math.sqrt(v) + ka.math.sin(v)
    v /= ka.math.atan2(v, w) + ka.math.fma(v, t, w) + ka.math.hypot(v, w) + ka.math.fmod(v, 1)
    points[i] = min(max(v, -w), w) + ka.math.minimum(v, 1) + ka.math.maximum(0, reflect(v, w))
    cells[i] = ka.math.clamp(cell, 0, 63) + ka.math.minimum(cell, cell) + ka.math.popcount(cell)
    x[ka.math.clamp(i - 1, 0, len(x) - 1)] = x[ka.math.minimum(cell.x, 0)]


@ka.function
def symmetric(m: ka.Mat3[F]) -> ka.Mat3[F]:
    return (m + ka.math.transpose(m)) / 2 - m[0, 0] * ka.Mat3[F].identity()


@ka.kernel
def matrices(gradients: ka.MutSlice[Matrix], view: ka.Mat4[f32], x: ka.MutSlice[f32]) -> None:
    i = ka.index()
    f, v = gradients[i], Vector(1, 2, 3)
    turn = ka.Mat2[f32](ka.math.cos(x[i]), -ka.math.sin(x[i]), ka.math.sin(x[i]), 1)
    total = Matrix()
    total += Matrix(v, v, f @ v) @ ka.math.inverse(f) - 2 * f + f * x[i] + x[i] * -f
    total[0, 1] = 1
    total[1, 1] *= ka.math.determinant(turn)
    total[2] = v @ total + f[0]
    total @= ka.math.outer(v, v)
    rows, columns = total.shape
    x[i] = (
        (view @ ka.Vec4[f32](0, 0, 0, 1)).w
        + total[0].x
        + total[0][1]
        + f.rows[rows - 1][columns - 1]
    )
    gradients[i] = total if f == total else symmetric(total)
    gradients[i][0, 0] = 0.5


@ka.kernel
def rotations(attitudes: ka.MutSlice[Rotation], spins: ka.MutSlice[Vector], dt: f32) -> None:
    i = ka.index()
    q, spin = attitudes[i], spins[i]
    q += 0.5 * dt * Rotation(spin.x, spin.y, spin.z, 0) * q - Rotation.identity() / 2 + -q * dt
    q = ka.math.normalize(q) * Rotation.from_axis_angle(spin, ka.math.pi / 2)
    spins[i] = q.rotate(spin) + q.conjugate().to_matrix() @ spin * ka.math.length(q) * q.w
    attitudes[i] = q


@ka.function
def square(z: complex) -> complex:
    return z * z


@ka.kernel
def waves(z: ka.MutSlice[c64], wide: ka.MutSlice[c128], x: ka.MutSlice[f32], gain: c64) -> None:
    i = ka.index()
    total = 0j
    for k, value in enumerate(z):
        total += value * ka.math.exp(-2j * ka.math.pi * x[k] * k) * ROOTS[k % 4]
    z[i] = total / len(z) + gain**2 - 1 / gain + x[i] * gain - gain * i + (1 + 2j)
    z[i] *= (
        complex(x[i], 0) + c64(x[i], x[i]) + c64(wide[i]) + ka.math.log(gain) + ka.math.sqrt(-gain)
    )
    x[i] = abs(z[i]) + z[i].real * z[i].conjugate().imag + abs(total) + (z[i] == gain)
    z[0], z[1], wide[0], wide[1] = 0, x[i], z[i], x[i]
    wide[i] = square(wide[i]) * f64(x[i]) + abs(wide[i])


@ka.function(mutates="rng")
def jitter(rng: ka.random.Philox) -> Vector:
    return Vector(rng.normal(), rng.normal(), 2 * rng.uniform() - 1)


@ka.kernel
def draws(
    seed: u64, states: ka.MutSlice[ka.random.Philox], n: ka.MutSlice[i32], x: ka.MutSlice[f32]
) -> None:
    i = ka.index()
    rng = ka.random.Philox(seed, i)
    states[i] = ka.random.Philox(7, n[i])
    x[rng.integer(0, len(x))] = jitter(rng).x + jitter(states[i]).y + states[i].uniform()
    n[i] = rng.integer(0, n[i] + 1) + i32(rng.u32() >> 8) + i32(rng.integer(1, 7))


class Moments(ka.Struct, Generic[N]):
    count: N
    total: N

    @ka.function
    def __add__(self, other: Self) -> "Moments[N]":
        return Moments[N](self.count + other.count, self.total + other.total)

    @ka.function(mutates="self")
    def include(self, value: N) -> None:
        self.count += 1
        self.total += value


@ka.kernel
def together(x: ka.MutSlice[f32], n: ka.MutSlice[i32], out: ka.MutSlice[Moments[f32]]) -> None:
    t = ka.thread_idx.x
    v, own = Vector.full(x[t]), Moments[f32]()
    own.include(x[t])
    x[t] = ka.block.sum(x[t]) + ka.block.max(v).x + ka.warp.min(v, mask=0xFFFFFFFF).y
    n[t] = ka.block.exclusive_sum(n[t]) + ka.block.inclusive_sum(n[t]) + ka.warp.max(n[t])
    x[t] += ka.warp.sum(Matrix.identity())[0, 0] + ka.block.sum(c64(x[t])).real
    out[t] = ka.block.sum(own)


class Either(ka.Union, Generic[T]):
    value: T
    bits: u32


class Polynomial(ka.Struct):
    terms: ka.FixedArray[f32, Literal[3]]

    @ka.function
    def __init__(self, constant: f32) -> None:
        self.terms[0] = constant

    @classmethod
    @ka.function
    def line(cls, slope: f32) -> Self:
        made = cls(0)
        made[1] = slope
        return made

    @ka.function
    def __len__(self) -> int:
        return 3

    @ka.function
    def __getitem__(self, power: int) -> f32:
        return self.terms[power]

    @ka.function(mutates="self")
    def __setitem__(self, power: int, value: f32) -> None:
        self.terms[power] = value

    @ka.function
    def __call__(self, x: f32) -> f32:
        return self[0] + x * (self[1] + x * self[len(self) - 1])


@ka.function
def halve(x: F) -> F:
    return x / 2


@ka.function
def twice(f: Callable[[f32], f32], x: f32) -> f32:
    return f(f(x))


@ka.function(mutates=("a", "b"))
def swap(a: Moments[N], b: Moments[N]) -> None:
    a.total, b.total = b.total, a.total


@overload
def magnitude(x: f32) -> f32: ...
@overload
def magnitude(x: Vector) -> f32: ...
@ka.function
def magnitude(x: f32 | Vector) -> f32:
    if isinstance(x, ka.Vec3):
        return ka.math.length(x)
    return abs(x)


@ka.function
def total_of(first: F, *others: F) -> F:
    total = type(first)(0) + first
    for value in others:
        total += value
    return total


@ka.kernel
def abstract(
    f: ka.ConstExpr[Callable[[f32], f32]], x: ka.MutSlice[f32], pairs: ka.MutSlice[Moments[f32]]
) -> None:
    curve = Polynomial.line(x[0])
    curve[2] += 1
    x[0] = twice(f, x[0]) + twice(halve, x[0]) + twice(curve, curve(1)) + Polynomial(2)[0]
    x[1] = magnitude(x[1]) + magnitude(Vector()) + total_of(x[0], x[1], x[0])
    x[2] = Either[f32](bits=1).value
    swap(pairs[0], pairs[1])


@ka.kernel
def generic(first: Moments[N], others: ka.MutSlice[Moments[N]], x: ka.Slice[N]) -> None:
    others[0] = first + Moments[N](x[0], total=x[1])
    others[0].include(x[0])


@ka.kernel
def transform(m: ka.Mat3[F], turns: ka.Slice[ka.Quat[F]], points: ka.MutSlice[ka.Vec3[F]]) -> None:
    points[0] = m @ turns[0].rotate(points[0])


@ka.kernel
def deposit(v: ka.MutSlice[Vector], m: ka.MutSlice[Matrix], z: ka.MutSlice[c64], x: f32) -> None:
    v[1] = ka.atomic.add(v, 0, v[1])
    m[1] = +ka.atomic.max(m, 0, m[1])
    z[1] = ka.atomic.sub(z, 0, z[1])
    ka.atomic.add(z, 0, 1j)
    ka.atomic.add(z, 0, x)
    ka.atomic.min(z, 0, sqrt(trace(m[0])) + Philox(1, 2).uniform(), field="real")


@ka.kernel
def grids(a: ka.MutSlice2D[f32], b: ka.MutSlice3D[f32], c: ka.MutSlice4D[f32], v: Vector) -> None:
    pixel, voxel, texel = ka.Vec2[u32](), ka.Vec3[i16](), ka.Vec4[i32]()
    a[pixel] = b[voxel] + c[texel] + VISITS[pixel]
    b[voxel] += lerp(*v)
    c[texel] = VISITS[pixel] = ka.math.hypot(*v)
    ka.atomic.add(a, pixel, 1)


@ka.kernel
def votes(wide: ka.MutSlice[u64]) -> None:
    lanes = ka.warp.ballot(wide[0] > 0)
    wide[1] = ka.math.popcount(lanes)
    wide[0] = lanes & wide[0]


def results(
    x: f32, n: i32, z: c64, v: Vector, m: Matrix, q: Rotation, rng: ka.random.Philox
) -> None:
    assert_type(ka.math.clamp(x, 0, 1), f32)
    assert_type(ka.math.clamp(n, 0, 1), i32)
    assert_type(ka.math.maximum(0, n), i32)
    assert_type(ka.math.lerp(0, 1, x), f32)
    assert_type(ka.math.lerp(v, v, x), Vector)
    assert_type(ka.math.length(q), f32)
    assert_type(ka.math.sqrt(v), Vector)
    assert_type(ka.math.exp(z), c64)
    assert_type(ka.math.pow(x, n), f32)
    assert_type(ka.math.outer(v, v), Matrix)
    assert_type(ka.math.determinant(m), f32)
    assert_type(v @ m, Vector)
    assert_type(x * m @ m, Matrix)
    assert_type(m[0], Vector)
    assert_type(x * z, c64)
    assert_type(abs(z), f32)
    assert_type(rng.integer(0, n), i32)
    assert_type(rng.integer(n, 9), i32)
    assert_type(rng.integer(0, 9), int)
    assert_type(ka.block.sum(m), Matrix)
    assert_type(ka.warp.max(n), i32)
    assert_type(list(q), list[f32])


x: npt.NDArray[np.float32] = np.ones(32, np.float32)
n: npt.NDArray[np.int32] = np.ones(32, np.int32)
z: npt.NDArray[np.complex64] = np.ones(32, np.complex64)
wide: npt.NDArray[np.complex128] = np.ones(32, np.complex128)
points, moments = ka.zeros(32, Vector), ka.zeros(32, Moments[f32])

vectors.forall(1)(points, x, np.ones((1, 2), np.int32))
matrices.forall(1)(np.ones((1, 3, 3), np.float32), ka.Mat4[f32].identity(), x)
matrices.check(ka.zeros(1, Matrix), ka.Mat4[f32](*range(16)), x)
rotations.forall(1)(np.ones((1, 4), np.float32), points, 0.1)
waves.forall(1)(z, wide, x, 1 - 2j)
waves.check(ka.zeros(1, c64), ka.to_device(wide), x, np.complex64(1))
waves.check(ka.to_device(z), ka.zeros(1, c128), x, 2)
draws.forall(1)(1, ka.zeros(1, ka.random.Philox), n, x)
together[1, 32](x, n, moments)
abstract[1, 1](halve, x, moments)
generic[1, 1](Moments[f32](1, 2), moments, x)
counts: Moments[i32] = Moments[i32]()
generic.check(counts, np.zeros(1, ka.dtype(Moments[i32])), n)
transform[1, 1](Matrix.identity(), ka.zeros(1, Rotation), points)
deposit[1, 1](points, ka.zeros(2, Matrix), z, 1)
grids[1, 1](ka.zeros((1, 1), f32), ka.zeros((1, 1, 1), f32), ka.zeros((1, 1, 1, 1), f32), Vector())
votes[1, 32](ka.zeros(2, u64))
ka.synchronize()
assert +Matrix.identity() == Matrix.identity() and +Rotation.identity() == Rotation.identity()
assert_type(float(ka.zeros(1, f32)[0]), float)
