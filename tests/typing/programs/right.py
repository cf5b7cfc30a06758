"""Kernels and launches in which no checker may find fault, with or without the plugin."""

import ctypes
import enum
import math
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar, assert_type

import numpy as np
import numpy.typing as npt

import kernelabi as ka
from kernelabi import f16, f32, f64, i32, i64, u8, u32

F = TypeVar("F", bound=ka.Float)
N = TypeVar("N", bound=ka.Number)
W = TypeVar("W", bound=ka.Integer)
T = TypeVar("T")
Either = TypeVar("Either", f32, f64)

READING = np.dtype([("level", "f4"), ("uses", "u2")])
TAPS = ka.Constant(np.array([0.25, 0.5, 0.25], np.float32))
GAINS = ka.Global(np.ones((2, 2), np.float32))
HITS = ka.Global(np.zeros(1, np.int32))


class Phase(enum.IntEnum):
    SOLID = 0
    LIQUID = 1


class Body(ka.Struct, align=16):
    position: ka.Vec3[f32]
    mass: f32
    history: ka.FixedArray[f32, Literal[4]]
    phase: Phase
    pinned: bool

    @ka.function
    def weight(self) -> f32:
        return self.mass * 9.81


class Word(ka.Union):
    real: f32
    bits: u32


@dataclass
class Rows:
    starts: ka.Slice[i32]
    values: ka.MutSlice[f32]
    scale: f32


@ka.function
def total_of(x: ka.Slice[f32]) -> f32:
    total = 0.0
    for value in x:
        total += value
    return total


@ka.function
def corner(m: ka.Slice2D[F]) -> F:
    return m[0, 0]


@ka.function(device_only=True)
def split(value: f32) -> tuple[bool, f32]:
    return value > 0, ka.warp.shuffle_xor(value, 1)


@ka.kernel
def literals(x: ka.MutSlice[f32], n: ka.MutRef[i32], half: ka.MutThreadSlice[f16]) -> None:
    i = ka.global_id()
    best = 0.0
    for k in range(n.value):
        best = max(best, abs(x[k]))
    phase: f32 = i / len(x)
    x[i] = min(best, 1) if i % 2 else 2 * math.sin(math.pi * phase) + 1 / (x[i] ** 2 + 0.5)
    x[i] -= n.value * x[i] + i
    half.value = 1
    half.value *= 0.5
    x[i] = ka.math.fma(2, x[i], 1.0) + ka.math.atan2(1.0, x[i]) + ka.math.sqrt(2)


@ka.kernel
def widening(small: ka.Slice[u8], medium: ka.Slice[i32], large: ka.MutSlice[i64]) -> None:
    large[small[0]] = small[0] * medium[0] + medium[1] * small[1] + large[0]
    large[1] = max(medium[0], large[0]) if small[0] < medium[0] else small[0]
    large[2] = 1 << small[0] | medium[0] & 0xF
    large[3] = int(ka.math.floor(f32(medium[0]) * 0.5)) + ka.math.popcount(medium[0])
    large[4] = ka.bitcast(f32(1), u32) + ka.cast(2.5, u8)
    ka.atomic.add(large, 0, medium[0])


@ka.kernel
def stores(x: ka.MutSlice[f32], wide: ka.MutSlice[f64], n: ka.MutRef[i32], phase: Phase) -> None:
    wide[0], x[0] = x[0], n.value
    n.value = x[0] > 0
    n.value = phase
    GAINS[0][1] = GAINS[1, 0] * (n.value * ka.Vec3[f32].full(n.value)).x
    for row in GAINS:
        ka.atomic.add(x, 0, total_of(row))


@ka.kernel
def loops(x: ka.MutSlice[f32], y: ka.Slice[f32], m: ka.MutSlice2D[f32]) -> None:
    for i, value in enumerate(y):
        x[i] = value
    for a, b in zip(x, y):  # noqa: B905
        x[0] += a * b
    for value in reversed(y):
        x[0] = value
    rows, columns = m.shape
    m[rows - 1, columns - 1] = total_of(x) + total_of(x[1:3]) + total_of(y)
    m[0][1] = m[1][0] + corner(m) + total_of(m[0, 1:]) + m.size


@ka.kernel
def batches(x: ka.Slice4D[f32], column: ka.MutSlice1D[f32], out: ka.MutSlice4D[f32]) -> None:
    n, channel, row, _ = ka.index(4)
    own = ka.local((1, 1, 2, 2), f32)
    own[0, 0, 1, 1] = corner(x[n][channel]) + total_of(column) + x.shape[3]
    out[ka.index(4)] = out[n][0, 0, 0] = column[row] = own[0][0, 1, 1]


batches.forall((1, 1, 1, 1))(
    ka.zeros((1, 1, 2, 2), f32), ka.zeros(8, f32)[::2], ka.zeros((1, 1, 1, 1), f32)
)


@ka.kernel(max_threads=32)
def memory(out: ka.MutSlice[f32], scratch: ka.SharedSlice[f32], size: ka.ConstExpr[int]) -> None:
    t = ka.thread_idx.x
    tile, window = ka.shared((32, size), f32), ka.local(size + 1, f32)
    tile[t, 0] = window[0] = TAPS[1] * len(scratch)
    scratch[t] = tile[t, 0] + window[0]
    ka.syncthreads()
    is_positive, other = split(total_of(scratch) + total_of(TAPS) + total_of(window))
    if ka.warp.any(is_positive) and ka.warp.ballot(t > 0) != 0:
        ka.atomic.add(out, 0, other)
        ka.atomic.max(HITS, 0, 1)


@ka.kernel
def structs(bodies: ka.MutSlice[Body], pull: ka.Ref[ka.Vec3[f32]], phase: Phase) -> None:
    body = bodies[0]
    body.position += body.mass * ka.math.cross(pull.value, ka.Vec3[f32](0, 1, body.mass)) / 2
    body.history[1] = ka.math.dot(body.position, -body.position) + body.weight()
    body.pinned = phase == Phase.SOLID
    bodies[0], bodies[1] = Body(mass=Word(bits=1).real), body
    ka.atomic.add(bodies, 0, 1.0, field="mass")


@ka.kernel
def bundled(rows: Rows, readings: ka.MutSlice[Annotated[ka.Record, READING]], name: str) -> None:
    for k in range(rows.starts[0], rows.starts[1]):
        rows.values[k] *= rows.scale * readings[k].level
        readings[k].uses += 1
        readings[k]["level"] = readings[k]["uses"]
    rows.values[0] = len(name)


@ka.kernel
def axpy(a: F, x: ka.Slice[F], y: ka.MutSlice[F]) -> None:
    i = ka.global_id()
    y[i] = 0.0 if i % 2 else a * x[i] + 0.5 * ka.math.sqrt(abs(y[i]))


@ka.kernel
def clamp(x: ka.MutThreadSlice[N], low: N, high: N) -> None:
    x.value = min(max(x.value, low), high) + 1


@ka.kernel
def gather(source: ka.Slice[T], indices: ka.MutSlice[W], out: ka.MutThreadSlice[T]) -> None:
    out.value = source[indices[0] ^ 1]
    indices[1] = 0


@ka.kernel
def plain(counts: ka.Slice[int], weights: ka.Slice[float], flags: ka.Slice[bool]) -> None: ...


@ka.kernel
def vectors(points: ka.Slice[ka.Vec4[f32]], count: i32, limit: ka.Ref[f64]) -> None: ...


@ka.kernel(unsafe=True)
def pointers(x: ka.MutPtr[f32], y: ka.Ptr[f32] | None, opaque: ka.Ptr[None]) -> None:
    x[0] = 1 if y is None else y[0]


module = ka.Module.from_cuda(
    'extern "C" __device__ float same(float x) { return x; }'
    " __global__ void fill(float* x, int n) {}"
)


@module.extern
def same(x: f32) -> f32:
    raise NotImplementedError


@ka.function
def narrowed(x: f64) -> f32:
    y: f32 = f32(x)
    return y


@ka.function
def squares(x: ka.Slice[Either]) -> Either:
    total = x[0] * x[0]
    for value in x[1:]:
        total += value * value
    return total


@ka.kernel
def portable(x: ka.MutSlice[f32]) -> None:
    x[0] = same(squares(x)) + narrowed(1)


@module.bind
def fill(x: ka.MutPtr[f32], n: i32) -> None: ...


def results(x: ka.Slice[f32], n: i32) -> None:
    assert_type(ka.math.exp(x[0]), f32)
    assert_type(x[0] * 2.0, f32)
    assert_type(n + 1, i32)
    assert_type(TAPS[0], f32)
    print(range(max(n, 1)), sum([x[0], x[1]]), round(x[0]), isinstance(n, i32))


host: npt.NDArray[np.float32] = np.ones(32, np.float32)
named: npt.NDArray[f32] = np.ones(32, f32)
wide: npt.NDArray[np.float64] = np.ones(32)
words: npt.NDArray[np.int32] = np.ones(32, np.int32)
longs: npt.NDArray[np.int64] = np.ones(32, np.int64)
resident, bodies = ka.to_device(host), ka.zeros(2, Body)

literals[1, 1](host, words[:1], ka.zeros(1, f16))
widening[1, 1](np.ones(2, np.uint8), ka.to_device(words), longs)
stores.check(host, wide, words[:1], Phase.SOLID)
loops.launch(ka.LaunchConfig(1, 1), named, resident, ka.zeros((2, 2), f32))
memory[1, 32, ka.Stream()](resident, np.int64(32), size=2)
structs.forall(1)(bodies, ka.Vec3[f32](1, 2, 3), Phase.LIQUID)
structs.check(np.zeros(2, ka.dtype(Body)), ka.zeros(1, ka.Vec3[f32]), Phase.SOLID)
bundled[1, 1](Rows(words, resident, 2), np.zeros(2, READING), "name")
axpy[1, 32](2.0, host, named)
axpy[1, 32](2, resident, host)
axpy[1, 32](f64(2), ka.zeros(32, f64), wide)
clamp.forall(32)(words, 0, 9)
gather.forall(1)(bodies, words[:2].clip(0, 1), ka.empty(1, Body))
plain.check(longs, wide, np.zeros(2, np.bool))
plain.check(ka.to_device(longs), ka.zeros(1, float), ka.to_device(wide > 0))
vectors.check(host.reshape(8, 4), np.int64(8), 0.5)
vectors.check(resident.reshape((8, 4)), np.count_nonzero(host), wide[:1])
pointers[1, 1](resident, None, wide)
portable[1, 1](host)
fill.check(None, 0)
fill.check((ctypes.c_float * 4)(), 4)
fill.check(ka.reinterpret(words), 4)
ka.synchronize()

assert_type(bodies, ka.DeviceArray[Body])
assert_type(bodies[:1].to_numpy(), npt.NDArray[np.void])
assert_type(resident.to_numpy(), npt.NDArray[np.float32])
assert_type(ka.empty(1, ka.dtype(Body)), ka.DeviceArray[np.void])
assert_type(Body().position.x, f32)
assert_type(total_of(host), f32)
assert ctypes.sizeof(Body) == 48


@ka.Module.from_cuda("__global__ void blur(cudaTextureObject_t, cudaSurfaceObject_t) {}").bind
def blur(image: ka.Texture, out: ka.Surface) -> None: ...


blur[1, 1](ka.Texture(host, filter="linear", address="border"), ka.Surface(resident))


def on_the_host(levels: npt.NDArray[np.float32]) -> float:
    grid: ka.DeviceArray[f32] = ka.full((4, 4), 1, f32)
    points = ka.full(4, ka.Vec3[f32](1, 2, 3), ka.Vec3[f32])
    with ka.timer() as t:
        grid[0] = levels
        grid[1, ::2].fill(f32(2))
        grid[2] = points["x"]
        points["y"] = 0.5
        grid[3] = ka.FixedArray[f32, Literal[4]]()
    assert_type(ka.zeros_like(grid[0]), ka.DeviceArray[f32])
    assert_type(ka.empty_like(levels), ka.DeviceArray[np.float32])
    return t.milliseconds


on_the_host(np.ones(4, np.float32))
