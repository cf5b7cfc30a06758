"""The checks of kernels in Python."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

import kernelabi as ka
from kernelabi import f32, f64, i32, i64
from kernelabi.tools.selftest.cuda_cpp import SHARED_WORDS, launch_together, scattered
from kernelabi.tools.selftest.results import Result, printed_by

T = TypeVar("T", bound=ka.Number)

_WEIGHTS = ka.Constant(np.array([1, 2, 3, 4], i32))
_TOTAL = ka.Global(np.array([100], i32))
_LINKED = """
extern "C" __device__ float squared(float x);
__device__ float distance(float2 p) { return sqrtf(squared(p.x) + squared(p.y)); }
"""


class Mode(enum.IntEnum):
    FAST = 7


class Planet(ka.Struct, align=16):
    kind: ka.i8
    at: ka.Vec3[f32]
    mass: f64
    trail: ka.FixedArray[ka.i16, Literal[3]]


class Word(ka.Union):
    bits: ka.u32
    value: f32


@dataclass
class Scaled:
    factor: f64
    items: ka.Slice[f64]


@ka.kernel
def _numbers(
    a: ka.i8, b: f64, c: ka.u16, d: ka.f16, e: ka.bf16, f: bool, g: Mode, out: ka.MutSlice[f64]
) -> None:
    out[0], out[1], out[2], out[3] = f64(a), b, f64(c), f64(d)
    out[4], out[5], out[6] = f64(e), f64(f), f64(g)


@ka.kernel
def _structs(body: Planet, word: Word, scaled: Scaled, others: ka.MutSlice[Planet]) -> None:
    others[1] = body
    others[1].mass += scaled.factor * scaled.items[1] + f64(word.value)


@ka.kernel
def _strided(m: ka.Slice2D[i32], cube: ka.MutSlice3D[i32], offset: ka.Ref[i32]) -> None:
    i, j, k = ka.block_idx.x, ka.thread_idx.y, ka.thread_idx.x
    cube[i, j, k] += m[j, k] + offset.value


@ka.kernel(unsafe=True)
def _spell(
    own: ka.MutThreadSlice[ka.u8], text: str, raw: ka.Ptr[ka.u8], length: ka.MutRef[i64]
) -> None:
    i = ka.global_id()
    own.value = ka.u8(text[i]) + raw[i]
    if i == 0:
        length.value = len(text)


@ka.kernel
def _reverse(x: ka.MutSlice[i32], tile: ka.SharedSlice[i32]) -> None:
    for i in range(ka.thread_idx.x, len(x), ka.block_dim.x):
        tile[i] = x[i]
    ka.syncthreads()
    for i in range(ka.thread_idx.x, len(x), ka.block_dim.x):
        x[i] = tile[len(x) - 1 - i]


@ka.kernel
def _tally(x: ka.Slice[i32], bins: ka.MutSlice[i32], sums: ka.MutSlice2D[i32]) -> None:
    value = x[ka.global_id()]
    ka.atomic.add(bins, value & 15, 1)
    for step in (32, 16, 8, 4, 2, 1):
        if step < ka.warp_size:
            value += ka.warp.shuffle_xor(value, step)
    votes = ka.warp.ballot(x[ka.global_id()] > 0)
    if ka.lane_id() == 0:
        sums[0, ka.global_id() // ka.warp_size] = value
        sums[1, ka.global_id() // ka.warp_size] = i32(ka.math.popcount(votes))


@ka.kernel
def _maths(x: ka.Slice[f32], out: ka.MutSlice2D[f32], whole: ka.MutSlice[i32]) -> None:
    i = ka.global_id()
    v = x[i]
    out[0, i], out[1, i], out[2, i] = ka.math.sqrt(v), 3 / v, v * v + v
    out[3, i], out[4, i], out[5, i] = ka.math.sin(v), ka.math.exp(v), ka.math.hypot(v, v + v)
    whole[i] = whole[i] // 7 + whole[i] % 7


@ka.kernel
def _say(n: i64, x: f32) -> None:
    print(ka.thread_idx.x, n, f"{x:.2f}", "text")


@ka.kernel
def _weigh(x: ka.MutThreadSlice[T], power: ka.ConstExpr[int]) -> None:
    x.value = x.value**power
    ka.atomic.add(_TOTAL, 0, _WEIGHTS[ka.global_id()])


@ka.kernel
def _divide(x: ka.MutSlice[i32], by: i32) -> None:
    assert by != 1
    x[ka.global_id()] //= by


@ka.kernel
def _number(out: ka.MutSlice4D[i64]) -> None:
    a, b, c, d = ka.index(4)
    out[a, b, c, d] += ((a * out.shape[1] + b) * out.shape[2] + c) * out.shape[3] + d


@ka.kernel
def _pass_on(x: ka.MutSlice1D[i32], rounds: int) -> None:
    i = ka.global_id()
    for _ in range(rounds):
        taken = x[(i + 65) % len(x)]
        ka.grid_sync()
        x[i] = taken
        ka.grid_sync()


def values() -> Iterator[Result]:
    out = np.zeros(7)
    _numbers[1, 1](-5, 0.1, 65535, 1.5, -384.0, True, Mode.FAST, out)
    yield Result("numbers", out, [-5, 0.1, 65535, 1.5, -384, 1, 7])
    bodies = np.zeros(2, ka.dtype(Planet))
    body = Planet(kind=3, at=ka.Vec3[f32](1, 2, 3), mass=0.25, trail=(4, 5, 6))
    _structs[1, 1](body, Word(bits=0x40000000), Scaled(f64(10), np.array([1.0, 2.0])), bodies)
    yield Result("structs", bodies[1:], [3, 1, 2, 3, 22.25, 4, 5, 6])


def arrays() -> Iterator[Result]:
    m, cube = scattered(12).reshape(4, 3), ka.zeros((2, 3, 8), i32)
    _strided[2, (4, 3)](ka.to_device(m).transpose(), cube[:, :, ::-2], np.array([5], i32))
    expected = np.zeros((2, 3, 8), i32)
    expected[:, :, ::-2] = m.T + 5
    yield Result("strided arrays", cube.to_numpy(), expected)
    own, length = np.zeros(5, ka.u8), np.zeros(1, i64)
    _spell.forall(5)(own, "caf\xe9", np.ones(5, ka.u8), length)
    yield Result("a string and a pointer", [own, length], [*(b + 1 for b in b"caf\xc3\xa9"), 5])


def shared_memory() -> Iterator[Result]:
    _reverse[1, 256](x := scattered(SHARED_WORDS), SHARED_WORDS)
    yield Result("reversed", x, scattered(SHARED_WORDS)[::-1])


def atomics_and_warps() -> Iterator[Result]:
    x, bins, width = scattered(16 * 256), np.zeros(16, i32), ka.device().warp_size
    _tally[16, 256](x, bins, sums := np.zeros((2, len(x) // width), i32))
    lanes = x.reshape(-1, width)
    yield Result("histogram", bins, np.bincount(x & 15))
    expected = [lanes.sum(axis=1), (lanes > 0).sum(axis=1)]
    yield Result(f"sums and votes of {width} lanes", sums, expected)


def index_spaces() -> Iterator[Result]:
    for shape in (2, 3, 5, 7), (1, 1, 1, 1), (3, 1, 33, 1), (1, 66_000, 1, 2):
        _number.forall(shape)(out := ka.zeros(shape, i64))
        yield Result(f"the shape {shape}", out.to_numpy(), np.arange(out.size))


def cooperation() -> Iterator[Result]:
    x = scattered(1024)[::2]
    launch_together(_pass_on, 8, 64, x, 20)
    yield Result("passed between blocks", x, np.roll(scattered(1024)[::2], -65 * 20))


def maths() -> Iterator[Result]:
    x, out = np.linspace(0.1, 3, 64, dtype=f32), np.zeros((6, 64), f32)
    _maths[1, 64](x, out, whole := scattered(64))
    precise = x.astype(f64)
    near = [np.sin(precise), np.exp(precise), np.hypot(precise, 2 * precise)]
    yield Result("sqrt and arithmetic", out[:3], [np.sqrt(x), 3 / x, x * x + x])
    yield Result("sin, exp, hypot", out[3:], near, 1e-6)
    yield Result("floor division", whole, scattered(64) // 7 + scattered(64) % 7)


def printing() -> Iterator[Result]:
    lines = printed_by(lambda: _say[1, 2](2**40, 1.5))
    yield Result("lines", lines, [f"{thread} {2**40} 1.50 text" for thread in range(2)])


def variables_and_generics() -> Iterator[Result]:
    integers, floats = np.arange(4, dtype=i32), np.arange(4.0)
    _weigh.forall(4)(integers, 3)
    _WEIGHTS.set(np.array([10, 20, 30, 40], i32))
    _weigh.forall(4)(floats, 2)
    yield Result("powers", [integers, floats], [np.arange(4) ** 3, np.arange(4) ** 2])
    yield Result("a variable that two kernels share", _TOTAL.get(), 210)


def linking() -> Iterator[Result]:
    @ka.function(export=True)
    def squared(x: f32) -> f32:
        return x * x

    @ka.Module.from_cuda(_LINKED, link=[squared]).extern
    def distance(p: ka.Vec2[f32]) -> f32:
        raise NotImplementedError

    @ka.kernel
    def diagonal(side: f32, out: ka.MutRef[f32]) -> None:
        out.value = distance(ka.Vec2[f32](side, 4))

    diagonal[1, 1](3, out := np.zeros(1, f32))
    yield Result("through C++ and back", out, 5)


def faults() -> Iterator[Result]:
    x, streams = ka.zeros(100, i32), [ka.Stream() for _ in range(4)]

    def overrun() -> None:
        for stream in streams:
            _divide[64, 256, stream](x, 2)
        ka.synchronize()

    def in_a_thread(by: int, length: int) -> list[str]:
        return [_caught(lambda: _divide[8, 256](np.ones(length, i32), by)) for _ in range(5)]

    yield Result("on four streams", [_caught(overrun) for _ in range(5)], ["out-of-bounds"] * 5)
    with ThreadPoolExecutor(4) as pool:
        kinds = list(pool.map(in_a_thread, (0, 1, 2, 2), (2048, 2048, 1000, 2048)))
    expected = ("division-by-zero", "assert", "out-of-bounds", "no fault")
    yield Result("from four threads of the host", kinds, [[kind] * 5 for kind in expected])
    _divide[1, 64](after := scattered(64), 3)
    yield Result("a launch afterwards", after, scattered(64) // 3)


def _caught(launch: Callable[[], object]) -> str:
    """The kind of the fault. An index that is not its thread's shows a torn record."""
    try:
        launch()
    except ka.DriverError:
        raise
    except ka.DeviceFault as fault:
        if fault.kind != "out-of-bounds":
            return fault.kind
        index = 256 * fault.block[0] + fault.thread[0] if fault.block and fault.thread else None
        return fault.kind if f"index {index} " in str(fault) else f"a torn record: {fault}"
    return "no fault"
