"""The checks of kernels in CUDA C++. They share one module, so that it is compiled once."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

import kernelabi as ka
from kernelabi.tools.selftest.results import NotApplicableError, Result, printed_by

SHARED_WORDS = 15 << 10  # 60 KB, since the oldest GPUs have 64

_SOURCE = r"""
enum class Mode : short { slow = 1, fast = -2 };
struct Inner { signed char tag; double weight; };
struct Outer { short id; Inner inner; float3 at; float4 colour; int cells[3]; };
struct Large { int items[1200]; };  // over the 4 KB that parameters once had

__global__ void numbers(signed char a, double b, unsigned short c, long long d, bool e, float f,
                        Mode g, unsigned long long h, const int& i, const int* absent,
                        long long* integers, double* floats) {
    long long all[] = {a, c, d, e, (long long)g, (long long)(h >> 1), i, absent == nullptr};
    for (int n = 0; n < 8; n++) integers[n] = all[n];
    floats[0] = b, floats[1] = f;
}
__global__ void structs(char before, Outer o, Large large, const Outer* others, double* out) {
    const Outer& p = others[1];
    double all[] = {1. * before, 1. * o.id, 1. * o.inner.tag, o.inner.weight, o.at.z, o.colour.x,
                    1. * o.cells[2], 1. * large.items[1199], p.inner.weight, p.colour.w};
    for (int n = 0; n < 10; n++) out[n] = all[n];
}
__global__ void reverse(int* x, int n) {
    extern __shared__ int tile[];
    __shared__ int last;
    if (threadIdx.x == 0) last = n - 1;
    for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = x[i];
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = tile[last - i];
}
__global__ void tally(const int* x, int* bins, int* extremes, double* sum) {
    int value = x[blockIdx.x * blockDim.x + threadIdx.x];
    atomicAdd(&bins[value & 15], 1);
    atomicMin(&extremes[0], value), atomicMax(&extremes[1], value);
    atomicAdd(sum, 0.5 * value);
}
__global__ void warps(const int* x, int* sums, int* neighbours, unsigned* votes) {
    int i = threadIdx.x, sum = x[i];
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    sums[i] = sum;
    neighbours[i] = __shfl_sync(~0u, x[i], (i + 1) % 32);
    votes[i] = __ballot_sync(~0u, x[i] & 1);
}
__global__ void maths(const float* x, float (*exact)[2], float (*near)[3], double* wide,
                      float (*rounded)[3]) {
    int i = threadIdx.x;
    float v = x[i];
    exact[i][0] = sqrtf(v), exact[i][1] = 3 / v;
    near[i][0] = sinf(v), near[i][1] = expf(v), near[i][2] = powf(v, 2.5f);
    wide[i] = log(v + 1.0);
    rounded[i][0] = __fmul_rz(v, 0.1f), rounded[i][1] = __fdiv_ru(1, v);
    rounded[i][2] = __fmaf_rd(v, v, 0.3f);
}
__global__ void say(long long n) { printf("%d %lld %.2f %s\n", threadIdx.x, n, 1.5f, "text"); }
__global__ void sample(cudaTextureObject_t image, cudaTextureObject_t table, cudaSurfaceObject_t to,
                       int* fetched) {
    int x = threadIdx.x, y = threadIdx.y;
    surf2Dwrite(tex2D<float>(image, x + 0.75f, y + 0.5f), to, 4 * x, y);
    if (y == 0) fetched[x] = tex1Dfetch<short>(table, x + 1);
}

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int total = 100;
__global__ void weigh() { atomicAdd(&total, weights[threadIdx.x]); }

template <class T, int Power> __global__ void raise(T* x) {
    T base = x[threadIdx.x];
    for (int n = 1; n < Power; n++) x[threadIdx.x] *= base;
}
"""

_COOPERATIVE = """
#include <cooperative_groups.h>
__global__ void rotate(int* x, int* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = i * i;
    cooperative_groups::this_grid().sync();
    out[i] = x[(i + blockDim.x) % (gridDim.x * blockDim.x)];
}
"""


@functools.cache
def _module() -> ka.Module:
    return ka.Module.from_cuda(_SOURCE)


def scattered(count: int) -> np.typing.NDArray[np.int32]:
    return np.random.default_rng(1).integers(-1000, 1000, count, np.int32)


def numbers() -> Iterator[Result]:
    integers, floats, referred = np.zeros(8, np.int64), np.zeros(2), np.array([77], np.int32)
    given = (-5, 0.1, 65535, -(2**62) - 1, True, 2.5, -2, 2**64 - 2, referred, None)
    _module()["numbers"][1, 1](*given, integers, floats)
    yield Result("integers", integers, [-5, 65535, -(2**62) - 1, 1, -2, 2**63 - 1, 77, 1])
    yield Result("floats", floats, [0.1, 2.5])


def structs() -> Iterator[Result]:
    both, large = np.zeros(2, _module().dtype("Outer")), np.zeros((), _module().dtype("Large"))
    both[0] = (-7, (9, 0.1), (1, 2, 3), (4, 5, 6, 7), (10, 20, 30))
    both[1] = (0, (0, 0.2), (0, 0, 0), (0, 0, 0, 8), (0, 0, 0))
    large["items"], out = np.arange(1200), np.zeros(10)
    _module()["structs"][1, 1](65, both[0], large[()], both, out)
    yield Result("members", out, [65, -7, 9, 0.1, 3, 4, 30, 1199, 0.2, 8])


def shared_memory() -> Iterator[Result]:
    x = scattered(SHARED_WORDS)
    _module()["reverse"][1, 256, None, x.nbytes](x, len(x))
    yield Result("reversed", x, scattered(SHARED_WORDS)[::-1])


def atomics() -> Iterator[Result]:
    x, bins, extremes = scattered(64 * 256), np.zeros(16, np.int32), np.zeros(2, np.int32)
    _module()["tally"][64, 256](x, bins, extremes, total := np.zeros(1))
    yield Result("histogram", bins, np.bincount(x & 15))
    yield Result("minimum, maximum and sum", [extremes, total], [x.min(), x.max(), x.sum() / 2])


def warps() -> Iterator[Result]:
    x, votes = scattered(64), np.zeros(64, np.uint32)
    sums, neighbours, lanes = np.zeros_like(x), np.zeros_like(x), x.reshape(2, 32)
    _module()["warps"][1, 64](x, sums, neighbours, votes)
    yield Result("sums", sums, lanes.sum(axis=1).repeat(32))
    yield Result("shuffles", neighbours, np.roll(lanes, -1, axis=1))
    yield Result("ballots", votes, ((lanes & 1) @ 2 ** np.arange(32)).repeat(32))


def maths() -> Iterator[Result]:
    x, wide = np.linspace(0.1, 3, 64, dtype=np.float32), np.zeros(64)
    exact, near, rounded = (np.zeros((64, n), np.float32) for n in (2, 3, 3))
    _module()["maths"][1, 64](x, exact, near, wide, rounded)
    precise = x.astype(np.float64)
    yield Result("sqrtf and division", exact.T, [np.sqrt(x), 3 / x])
    yield Result("sinf, expf, powf", near.T, [np.sin(precise), np.exp(precise), precise**2.5], 1e-6)
    yield Result("log", wide, np.log(precise + 1), 1e-15)
    yield Result("directed rounding", rounded)


def printing() -> Iterator[Result]:
    lines = printed_by(lambda: _module()["say"][1, 2](2**40))
    yield Result("lines", lines, [f"{thread} {2**40} 1.50 text" for thread in range(2)])


def variables() -> Iterator[Result]:
    weigh, named = _module()["weigh"], _module().globals
    weigh[1, 4]()
    yield Result("with initial values", named["total"].get(), 110)
    named["weights"].set(np.array([10, 20, 30, 40], np.int32))
    weigh[1, 4]()
    yield Result("with new values", named["total"].get(), 210)


def templates() -> Iterator[Result]:
    for name, dtype in [("raise<double, 3>", np.float64), ("raise<short, 3>", np.int16)]:
        _module()[name][1, 8](x := np.arange(8, dtype=dtype))
        yield Result(name, x, np.arange(8) ** 3)


def textures() -> Iterator[Result]:
    image, fetched = scattered(24).reshape(4, 6).astype(np.float32), np.zeros(6, np.int32)
    table, target = scattered(6).astype(np.int16), ka.Surface(np.zeros_like(image))
    blended, bordered = ka.Texture(image, "linear"), ka.Texture(table, address="border")
    _module()["sample"][1, (6, 4)](blended, bordered, target, fetched)
    right = np.pad(image[:, 1:], ((0, 0), (0, 1)), "edge")
    yield Result("filtered", target.to_numpy(), 0.75 * image + 0.25 * right)
    yield Result("fetched by index", fetched, [*table[1:], 0])


def cooperation() -> Iterator[Result]:
    rotate, out = ka.Module.from_cuda(_COOPERATIVE)["rotate"], np.zeros(128, np.int32)
    launch_together(rotate, 4, 32, ka.zeros(128, np.int32), out)
    yield Result("the next block's values", out, np.roll(np.arange(128) ** 2, -32))


def launch_together(kernel: ka.Kernel[...], grid: int, block: int, *arguments: object) -> None:
    try:
        kernel.launch(ka.LaunchConfig(grid, block, cooperative=True), *arguments)
    except ka.UnsupportedError as error:
        if "does not support cooperative" not in str(error):
            raise
        raise NotApplicableError(str(error)) from None
