"""`ka.grid_sync`, against numpy and against what NVRTC makes of cooperative groups."""

import re

import numpy as np
import pytest

import kernelabi as ka
from kernelabi import i32
from kernelabi.nvidia.assemble import assemble

pytestmark = pytest.mark.runs_kernels

BY_HEADER = """
#include <cooperative_groups.h>
extern "C" __global__ void wait() { cooperative_groups::this_grid().sync(); }
"""


@ka.function
def pass_on(x: ka.MutSlice[i32], i: int) -> None:
    taken = x[(i + 37) % len(x)]
    ka.grid_sync()
    x[i] += taken
    ka.grid_sync()


@ka.kernel
def mix(x: ka.MutSlice[i32], rounds: int) -> None:
    i = (ka.global_id(2) * ka.global_size(1) + ka.global_id(1)) * ka.global_size() + ka.global_id()
    for _ in range(rounds):
        pass_on(x, i)


@ka.kernel
def wait() -> None:
    ka.grid_sync()


@pytest.mark.parametrize("sanitize", [False, pytest.param(True, marks=pytest.mark.cpu_only)])
@pytest.mark.parametrize(("grid", "block"), [(1, 1), (5, 33), ((2, 3, 2), (3, 5, 3))])
def test_every_block_sees_what_the_others_wrote(grid, block, sanitize):
    config = ka.LaunchConfig(grid, block, device=ka.device(sanitize=sanitize), cooperative=True)
    x = np.arange(np.prod(grid) * np.prod(block), dtype=np.int32)
    expected = x.copy()
    for _ in range(5):
        expected += np.roll(expected, -37)
    mix.launch(config, x, 5)
    np.testing.assert_array_equal(x, expected)


def test_it_follows_the_protocol_of_cooperative_groups():
    def protocol(ptx):
        """The registers, the barrier's offset in the workspace, and the steps in their order."""
        registers = set(re.findall(r"%envreg\d+", ptx))
        offsets = set(re.findall(r"add.s64\s+%rd\d+, %rd\d+, (\d+);", ptx))
        return registers, offsets, re.findall(r"^\s*((?:bar|atom\.|ld\.acq|membar)\S*)", ptx, re.M)

    ours, theirs = protocol(wait.ptx), protocol(ka.Module.from_cuda(BY_HEADER).ptx)
    assert ours == theirs and all(ours)
    assert assemble(mix.ptx, "sm_80").cubin


def test_any_other_launch_is_refused_also_for_saved_code(tmp_path):
    (path := tmp_path / "wait.ptx").write_text(wait.ptx)
    for kernel in (wait, ka.Module.load(path)["wait"]):
        kernel.check()
        kernel.launch(ka.LaunchConfig(2, 2, cooperative=True))
        for launch in (kernel[2, 2], kernel.forall(4)):
            with pytest.raises(
                ka.LaunchError, match=r"LaunchConfig\(grid, block, cooperative=True"
            ):
                launch()


@ka.kernel
def returns_early(n: int) -> None:
    if ka.global_id() >= n:
        return
    ka.grid_sync()


@pytest.mark.cpu_only
def test_a_block_that_returns_early_is_a_fault():
    config = ka.LaunchConfig(4, 32, cooperative=True)
    returns_early.launch(config, 100)
    ka.synchronize()
    with pytest.raises(ka.DeviceFault, match=r"block \(3, 0, 0\) has ended without arriving"):
        returns_early.launch(config, 96)
        ka.synchronize()


@pytest.mark.cpu_only
@pytest.mark.parametrize("length", [100, 96, 40])
def test_a_fault_leaves_no_block_waiting(length):
    with pytest.raises(ka.DeviceFault, match=f"is outside a length of {length}, in `x`"):
        mix.launch(ka.LaunchConfig(4, 32, cooperative=True), np.zeros(length, np.int32), 2)
