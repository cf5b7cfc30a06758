"""Philox against cuRAND's own header, against the host, and against its distributions."""

import numpy as np
import pytest
from scipy import stats

import kernelabi as ka
from kernelabi import f32, i8, i64, u32, u64
from kernelabi.random import Philox

pytestmark = pytest.mark.runs_kernels

CURAND = """
#include <curand_kernel.h>
extern "C" __global__ void draw(const unsigned long long* starts, int count, unsigned* out) {
    curandStatePhilox4_32_10_t state;
    curand_init(starts[2 * threadIdx.x], starts[2 * threadIdx.x + 1], 0, &state);
    for (int k = 0; k < count; k++) out[threadIdx.x * count + k] = curand(&state);
}
"""


@ka.kernel
def resume(generators: ka.MutSlice[Philox], out: ka.MutSlice2D[u32]) -> None:
    i = ka.index()
    for k in range(out.shape[1]):
        out[i, k] = generators[i].u32()


def test_the_words_are_curands():
    starts = np.random.default_rng(0).integers(0, 2**64, (64, 2), u64)
    starts[:4] = [[0, 0], [2**64 - 1, 2**64 - 1], [1, 2**32], [2**32, 2**32 - 1]]
    expected, found = np.zeros((64, 1001), u32), np.zeros((64, 1001), u32)
    ka.Module.from_cuda(CURAND)["draw"][1, 64](starts, 1001, expected)
    generators = ka.empty(64, Philox)
    for i, (seed, stream) in enumerate(starts):
        generators[i] = Philox(seed, stream)
    resume.forall(64)(generators, found[:, :3])
    resume.forall(64)(generators, found[:, 3:])
    np.testing.assert_array_equal(found, expected)


@ka.function
def sample(stream: int, floats: ka.MutSlice2D[f32], integers: ka.MutSlice2D[i64]) -> None:
    rng = Philox(-5, stream)
    floats[0, stream], floats[1, stream] = rng.uniform(), rng.normal()
    integers[0, stream] = rng.integer(-2, 5)
    integers[1, stream] = rng.integer(i8(-128), i8(127))
    integers[2, stream] = rng.integer(0, 3 << 30)
    integers[3, stream] = rng.integer(-(3 << 61), 3 << 61)
    integers[4, stream] = rng.integer(7, 8)


@pytest.fixture(scope="module")
def drawn():
    @ka.kernel
    def fill(floats: ka.MutSlice2D[f32], integers: ka.MutSlice2D[i64]) -> None:
        sample(ka.index(), floats, integers)

    floats, integers = np.zeros((2, 200_000), f32), np.zeros((5, 200_000), i64)
    fill.forall(200_000)(floats, integers)
    return floats, integers


def test_the_host_draws_the_same_bits(drawn):
    floats, integers = np.zeros((2, 60), f32), np.zeros((5, 60), i64)
    for stream in range(60):
        sample(stream, floats, integers)
    np.testing.assert_array_equal(floats, drawn[0][:, :60])
    np.testing.assert_array_equal(integers, drawn[1][:, :60])


def test_each_has_its_distribution(drawn):
    (uniform, normal), (die, byte, word, wide, only) = drawn
    assert uniform.min() >= 0 and uniform.max() < 1 and (only == 7).all()
    assert (die.min(), die.max(), byte.min(), byte.max()) == (-2, 4, -128, 126)
    tests = [stats.kstest(normal, "norm"), stats.normaltest(normal)]
    tests += [stats.chisquare(np.bincount(each - each.min())) for each in (die, byte)]
    fractions = uniform, word / (3 << 30), wide / (6 << 61) + 0.5  # `%` would favour a third.
    tests += [stats.kstest(each, "uniform") for each in fractions]
    assert min(each.pvalue for each in tests) > 0.001


def test_normal_numbers_are_box_and_mullers():
    for stream in range(100):
        rng = Philox(1, stream)
        u, v = (rng.u32() + 0.5) / 2**32, (rng.u32().view(np.int32) + 0.5) / 2**32
        exact = np.sqrt(-2 * np.log(u)) * np.sin(np.pi * v)
        assert Philox(1, stream).normal() == pytest.approx(exact, abs=2e-6)
