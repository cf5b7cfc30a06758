"""Wrong uses of the library. Every checker flags each marked line, or the mark names the plugin.

Each marked statement is also given alone to the compiler, or launched, and must be refused.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

import kernelabi as ka
from kernelabi import c64, c128, f32, f64, i32, u8

N = TypeVar("N", bound=ka.Number)
Vector, Flat, Wide = ka.Vec3[f32], ka.Vec2[f32], ka.Vec3[f64]


class Pair(ka.Struct, Generic[N]):
    first: N
    second: N

    @ka.function(mutates="self")
    def clear(self) -> None:
        self.first = self.first - self.first


class Body(ka.Struct):
    position: ka.Vec3[f32]
    pose: ka.Mat3[f32]
    rng: ka.random.Philox


def plain(x: f32) -> f32:
    return x


@ka.function
def product(a: f32, b: f32) -> f32:
    return a * b


@ka.function
def twice(f: Callable[[f32], f32], x: f32) -> f32:
    return f(f(x))


@ka.function(mutates="pair")
def clear(pair: Pair[f32]) -> None:
    pair.clear()


@ka.kernel
def vectors(
    x: ka.MutSlice[f32], out: ka.MutSlice[ka.Vec3[f32]], n: ka.MutSlice[i32], d: f64
) -> None:
    v = out[0]
    x[0] = ka.math.normalize(v)  # wrong
    x[0] = ka.math.trace(v)  # wrong
    x[0] = product(*v)  # wrong, by the plugin
    x[0] = ka.shared((2, 2), f32)[ka.Vec3[i32]()]  # wrong
    x[0] = ka.shared((2, 2), f32)[Flat()]  # wrong
    ka.atomic.add(out, 0, Flat())  # wrong
    x[0] = ka.math.length(x[0])  # wrong
    x[0] = ka.math.length(Wide())  # wrong
    x[0] = ka.math.distance(v, Wide())  # wrong
    x[0] = ka.math.distance(v, Flat())  # wrong, by the plugin
    x[0] = ka.math.dot(v, Flat())  # wrong, by the plugin
    x[0] = ka.math.clamp(v, 0, 1)  # wrong
    x[0] = ka.math.clamp(x[0], 0)  # wrong
    x[0] = ka.math.clamp(x[0], 0, d)  # wrong
    x[0] = ka.math.lerp(x[0], x[1], d)  # wrong
    x[0] = ka.math.minimum(d, 0)  # wrong
    x[0] = ka.math.isnan(v)  # wrong
    x[0] = v < v  # wrong
    x[0] = v > v  # wrong
    n[0] = ka.math.clamp(n[0], 0, 0.5)  # wrong
    n[0] = ka.math.lerp(n[0], n[1], 0.5)  # wrong
    out[0] = ka.math.lerp(v, Flat(), 0.5)  # wrong
    out[0] = ka.math.lerp(v, v, d)  # wrong, by the plugin
    out[0] = ka.math.pow(v, d)  # wrong, by the plugin
    out[0] = max(v, d)  # wrong
    out[0] = ka.math.sqrt(Wide())  # wrong
    out[0] = v**d  # wrong
    x[0] = ka.math.length(ka.Vec3[i32]())  # wrong
    x[0] = ka.math.sqrt(ka.Vec3[i32]()).x  # wrong
    x[0] = ka.math.popcount(v).x  # wrong
    x[0] = (ka.Vec3[i32]() * 0.5).x  # wrong, by the plugin
    x[0] = (ka.Vec3[i32]() / 2).x  # wrong, by the plugin
    x[0] = ka.math.clamp(ka.Vec3[i32](), 0, x[0]).x  # wrong, by the plugin


@ka.kernel
def matrices(x: ka.MutSlice[f32], out: ka.MutSlice[ka.Mat3[f32]], q: ka.Quat[f32], d: f64) -> None:
    m, v = out[0], Vector()
    out[0] = m * m  # wrong
    out[0] = m * v  # wrong
    out[0] = m + 1  # wrong
    out[0] = 1 / m  # wrong
    out[0] = m * d  # wrong
    out[0] = m @ v  # wrong
    out[0] = m @ ka.Mat2[f32]()  # wrong
    out[0] = m @ ka.Mat3[f64]()  # wrong
    out[0] = ka.Mat3[f32](1, 2, 3)  # wrong
    out[0] = ka.Mat3[f32](v, v)  # wrong
    out[0] = ka.math.outer(v, Flat())  # wrong
    out[0] = ka.math.transpose(v)  # wrong
    out[0] = ka.math.sqrt(m)  # wrong
    out[0] = q  # wrong
    out[0][0] = 1  # wrong
    out[0][0, 0] = d  # wrong
    x[0] = m[0]  # wrong
    x[0] = m[0, 0, 0]  # wrong
    x[0] = v @ v  # wrong
    x[0] = (m @ Wide()).x  # wrong
    x[0] = (q * v).x  # wrong
    x[0] = (q / q).x  # wrong
    x[0] = q.rotate(Flat()).x  # wrong
    x[0] = (q * ka.Quat[f64]()).x  # wrong
    x[0] = ka.Quat[f32].from_axis_angle(0.5, v).x  # wrong


@ka.kernel
def waves(x: ka.MutSlice[f32], z: ka.MutSlice[c64], wide: ka.MutSlice[c128], d: f64) -> None:
    x[0] = z[0]  # wrong
    x[0] = 1j  # wrong
    x[0] = abs(wide[0])  # wrong
    x[0] = wide[0].real  # wrong
    x[0] = z[0] < z[1]  # wrong
    x[0] = z[0] == wide[0]  # wrong, by the plugin
    z[0] = wide[0]  # wrong
    z[0] = d  # wrong
    z[0] = z[0] // 2  # wrong
    z[0] = ka.math.sin(z[0])  # wrong
    z[0] = ka.math.clamp(z[0], 0, 1)  # wrong
    z[0] = ka.block.max(z[0])  # wrong
    z[0] = 1j * d  # wrong, by the plugin
    z[0] = d + 1j  # wrong, by the plugin
    z[0] = complex(d, d)  # wrong, by the plugin
    wide[0] = z[0] * d  # wrong
    wide[0] = z[0] + wide[0]  # wrong
    wide[0] = x[0] * wide[0]  # wrong
    wide[0] = complex(x[0], d)  # wrong, by the plugin


@ka.kernel
def others(
    x: ka.MutSlice[f32], n: ka.MutSlice[u8], bodies: ka.Slice[Body], pairs: ka.Slice[Pair[f32]]
) -> None:
    rng = ka.random.Philox(1, 2)
    x[0] = ka.random.Philox(0.5, 2).uniform()  # wrong
    x[0] = rng.integer(0, 1.5)  # wrong
    x[0] = rng.uniform(0, 1)  # wrong
    n[0] = rng.u32()  # wrong
    n[0] = rng.uniform()  # wrong
    n[0] = ka.warp.sum(x[0])  # wrong
    n[0] = ka.thread_idx.x  # wrong, by the plugin
    n[0] = len(x)  # wrong, by the plugin
    n[0] = x.shape[0] - 1  # wrong, by the plugin
    x[0] = ka.block.sum(x)  # wrong
    x[0] = ka.block.sum(x[0] > 0)  # wrong, by the plugin
    x[0] = ka.block.sum(pairs[0]).first  # wrong
    x[0] = ka.block.min(bodies[0].pose)[0, 0]  # wrong
    x[0] = Pair[f64]().first  # wrong
    x[0] = Pair[i32](0.5).first  # wrong, by the plugin
    x[0] = twice(product, 1)  # wrong
    x[0] = twice(pairs[0], 1)  # wrong
    x[0] = twice(plain, 1)  # wrong, by the plugin
    x[0] = twice(lambda x: x, 1)  # wrong, by the plugin
    x[0] = bodies[0].rng.uniform()  # wrong, by the plugin
    x[0] = bodies[0].rng.integer(0, 2)  # wrong, by the plugin
    bodies[0].pose[0, 0] = 1  # wrong, by the plugin
    pairs[0].clear()  # wrong, by the plugin
    clear(pairs[0])  # wrong, by the plugin


@ka.function(mutates="pair")
def writes(pair: Pair[f32], body: Body, rng: ka.random.Philox, other: Pair[f32]) -> None:
    pair.first = 1
    body.position.x = 1  # wrong, by the plugin
    body.pose[0] = body.position  # wrong, by the plugin
    pair.first = rng.normal()  # wrong, by the plugin
    other.clear()  # wrong, by the plugin
    clear(other)  # wrong, by the plugin


@ka.kernel
def calls(pairs: ka.MutSlice[Pair[f32]], body: Body) -> None:
    writes(pairs[0], body, body.rng, pairs[1])


@ka.kernel
def move(bodies: ka.MutSlice[Body], dt: f32) -> None:
    body = bodies[0]
    body.position += dt * ka.math.normalize(body.position)  # wrong, by the plugin


@ka.kernel
def apply(f: ka.ConstExpr[Callable[[f32], f32]]) -> None: ...


@ka.kernel
def combine(first: Pair[N], others: ka.Slice[Pair[N]]) -> None: ...


@ka.kernel
def turn(m: ka.Mat3[f32], poses: ka.Slice[ka.Mat3[f32]]) -> None: ...


@ka.kernel
def scale(gain: f32, z: ka.Slice[c64]) -> None: ...


@ka.kernel
def paint(image: ka.MutSlice2D[ka.Vec3[f32]], level: u8) -> None: ...


def launches() -> None:
    poses, image = ka.zeros(1, ka.Mat3[f32]), ka.zeros((2, 2), ka.Vec3[f32])
    flat, records = ka.zeros(9, f32), np.zeros(1, ka.dtype(Pair[f64]))
    apply.check(product)  # wrong
    apply.check(plain)  # wrong, by the plugin
    apply.check(lambda x: x)  # wrong, by the plugin
    combine.check(Pair[f32](), ka.zeros(1, Pair[f64]))  # wrong
    combine.check(Pair[f32](), records)  # wrong, by the plugin
    turn.check(ka.Mat4[f32](), poses)  # wrong
    turn.check(ka.Mat3[f64](), poses)  # wrong
    turn.check(ka.Mat3[f32](), ka.zeros(1, ka.Quat[f32]))  # wrong
    turn.check(ka.Mat3[f32](), np.zeros((1, 3, 3)))  # wrong, by the plugin
    turn.check(ka.Mat3[f32](), flat)  # wrong, by the plugin
    scale.check(1j, ka.zeros(1, c64))  # wrong
    scale.check(1, np.zeros(1, np.complex128))  # wrong
    scale.check(1, np.zeros(2, np.float32))  # wrong
    scale.check(1, ka.zeros((2, 2), c64))  # wrong, by the plugin
    paint.check(np.zeros((2, 3), np.float32), 0)  # wrong, by the plugin
    paint.check(ka.zeros(4, ka.Vec3[f32]), 0)  # wrong, by the plugin
    paint.check(image, -1)  # wrong, by the plugin
    paint.check(image, 1 << 8)  # wrong, by the plugin
