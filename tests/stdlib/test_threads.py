"""Warp and block operations against numpy, under the sanitizer."""

from typing import TypeVar

import numpy as np
import pytest

import kernelabi as ka
from kernelabi import c64, f32, i64, u8

pytestmark = pytest.mark.runs_kernels

T = TypeVar("T")


@pytest.fixture
def device():
    default = ka.device()
    return ka.device("cpu", sanitize=True) if default.name == "cpu" else default


@ka.function
def rank() -> int:
    return ka.thread_idx.x + ka.block_dim.x * (ka.thread_idx.y + ka.block_dim.y * ka.thread_idx.z)


@ka.kernel
def together(x: ka.Slice[f32], out: ka.MutSlice2D[f32]) -> None:
    t = rank()
    value = 2 * x[t]
    out[0, t], out[1, t], out[2, t] = ka.block.sum(value), ka.block.min(value), ka.block.max(value)
    out[3, t], out[4, t] = ka.block.inclusive_sum(value), ka.block.exclusive_sum(value)
    out[5, t] = ka.block.sum(out[4, t] - out[3, t])
    out[6, t], out[7, t], out[8, t] = ka.warp.sum(value), ka.warp.min(value), ka.warp.max(value)


def check(block, device):
    size = int(np.prod(block))
    x = np.random.default_rng(size).integers(-99, 99, size).astype(f32)
    together.launch(ka.LaunchConfig(1, block, device=device), x, out := np.zeros((9, size), f32))
    x, warps = 2 * x, np.split(2 * x, range(device.warp_size, size, device.warp_size))
    by_warp = ([f(warp) for warp in warps for _ in warp] for f in (np.sum, np.min, np.max))
    expected = x.sum(), x.min(), x.max(), x.cumsum(), x.cumsum() - x, -x.sum(), *by_warp
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected), f"in a block of {block}")


def test_every_block_size(device):
    for size in range(1, 1025):
        check(size, device)


@pytest.mark.parametrize("block", [(3, 5), (16, 16), (5, 7, 3), (1, 2, 64), (8, 8, 16)])
def test_threads_count_with_x_fastest(block, device):
    check(block, device)


def test_each_keeps_its_type(device):
    @ka.kernel
    def run(
        b: ka.MutSlice[u8], n: ka.MutSlice[i64], v: ka.MutSlice[ka.Vec3[f32]], z: ka.MutSlice[c64]
    ):
        t = ka.thread_idx.x
        b[t], n[t] = ka.block.sum(b[t]), ka.block.exclusive_sum(n[t]) + ka.block.sum(1)
        v[t], z[t] = ka.block.max(v[t]), ka.block.exclusive_sum(z[t])

    b, n, z = np.full(40, 7, u8), np.full(40, 2**40), np.full(40, 1 + 2j, c64)
    v = np.random.default_rng(0).random((40, 3), f32)
    v[35, 2] = np.nan
    greatest = v.max(axis=0)
    run.launch(ka.LaunchConfig(1, 40, device=device), b, n, v, z)
    assert (b == 280 % 256).all() and (n == np.arange(40) * 2**40 + 40).all()
    np.testing.assert_array_equal(v, [greatest] * 40)
    np.testing.assert_array_equal(z, np.arange(40) * (1 + 2j))


def test_a_warp_leaves_out_lanes_that_have_ended_or_are_not_in_the_mask(device):
    @ka.kernel
    def run(out: ka.MutSlice[i64]) -> None:
        lane = ka.lane_id()
        if lane < 3:
            return
        is_odd = lane % 2 == 1
        odd = ka.warp.ballot(is_odd)
        out[lane] = ka.warp.min(lane)
        if is_odd:
            out[lane] = ka.warp.sum(lane, mask=odd)

    run.launch(ka.LaunchConfig(1, 10, device=device), out := np.zeros(10, i64))
    assert out.tolist() == [0, 0, 0, 24, 3, 24, 3, 24, 3, 24]


def test_a_generic_kernel_sums_and_prints_matrices(device, capfd):
    @ka.kernel
    def run(x: ka.MutSlice[T]) -> None:
        total = ka.block.sum(x[ka.thread_idx.x])
        if ka.thread_idx.x == 0:
            print(total)

    x = ka.full(3, ka.Mat2[i64](1, 2, 3, 4), ka.Mat2[i64], device=device)
    run.launch(ka.LaunchConfig(1, 3, device=device), x)
    device.synchronize()
    assert capfd.readouterr().out == "Mat2[i64](rows=((3, 6), (9, 12)))\n"
