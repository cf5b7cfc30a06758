"""The device itself: when it compiles, what it caches, and how it uses the host."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import kernelabi as ka
from kernelabi.devices.cpu import compiled, execution, instructions, workers
from kernelabi.devices.cpu.device import CpuDevice
from kernelabi.devices.cpu.instructions.table import FORMS
from kernelabi.native import jit
from tests.devices.cpu import kernels

SUMS = """__global__ void k(unsigned* out, int rounds) {
    __shared__ unsigned tile[64];
    unsigned t = threadIdx.x, value = t + blockIdx.x + SALT;
    for (int round = 0; round < rounds; round++) {
        tile[t] = value;
        __syncthreads();
        value = 3 * value + tile[63 - t];
        __syncthreads();
    }
    out[64 * blockIdx.x + t] = value;
}"""


def check_sums(kernel, salt, blocks, rounds):
    out = np.zeros((blocks, 64), np.uint32)
    kernels.on_cpu(kernel, blocks, 64, out, rounds)
    expected = (np.add.outer(range(blocks), range(64)) + salt).astype(np.uint32)
    for _ in range(rounds):
        expected = 3 * expected + expected[:, ::-1]
    np.testing.assert_array_equal(out, expected)


def sums(salt):
    """A kernel that no other test has put in the cache."""
    return kernels.cuda(SUMS, options=[f"-DSALT={salt}"])


@pytest.fixture
def levels(monkeypatch):
    compiled.support_library()
    seen, compile_ir = [], jit.compile_ir
    monkeypatch.setattr(jit, "compile_ir", lambda *both: seen.append(both[1]) or compile_ir(*both))
    return seen


def test_a_small_launch_compiles_quickly_and_only_once(levels, monkeypatch):
    monkeypatch.setattr(compiled, "SECONDS_PER_OPERATION", 1e9)
    kernel = sums(1)
    check_sums(kernel, 1, blocks=2, rounds=3)
    check_sums(ka.Module.from_ptx(kernel.ptx)["k"], 1, blocks=2, rounds=3)
    assert levels == [compiled.QUICK]


def test_optimised_code_takes_over_in_the_middle_of_a_launch(levels, monkeypatch):
    monkeypatch.setattr(compiled, "SECONDS_PER_OPERATION", 0)
    check_sums(sums(2), 2, blocks=8, rounds=5000)
    assert levels == [compiled.QUICK, compiled.OPTIMISED]


def test_a_long_launch_spreads_over_the_cores(monkeypatch):
    started, start = [], workers.Helpers.start
    monkeypatch.setattr(workers, "cores", lambda: 4)
    monkeypatch.setattr(workers.Helpers, "start", lambda *both: started.append(start(*both)))
    check_sums(sums(3), 3, blocks=3000, rounds=50)
    assert len(started) == 3


def test_a_huge_kernel_does_not_run_on_the_callers_stack(monkeypatch):
    started, start = [], workers.Helpers.start
    monkeypatch.setattr(execution, "_MAX_CALLER_STACK", 0)
    monkeypatch.setattr(workers.Helpers, "start", lambda *both: started.append(start(*both)))
    check_sums(sums(3), 3, blocks=1, rounds=2)
    assert len(started) == 1


def test_threads_may_launch_and_allocate_at_once():
    kernel, finished = sums(3), []

    def job():
        for _ in range(20):
            check_sums(kernel, 3, blocks=4, rounds=20)
        finished.append(True)

    threads = [threading.Thread(target=job) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(finished) == 3


def test_memory_is_freed_with_its_last_reference():
    device = CpuDevice()
    allocation = device.allocate(100, "device", None)
    address = allocation.address
    assert (device.locate(address + 99), device.locate(address + 100)) == ("cpu", None)
    del allocation
    assert device.locate(address) is None
    with pytest.raises(ka.DriverError, match="not memory of the CPU device"):
        device.fill(address, b"\0", 4, None)


def test_a_cooperative_grid_must_fit():
    with pytest.raises(ka.LaunchError, match="at most 262,144 threads"):
        kernels.on_cpu(sums(3), 5000, 64, None, 0, cooperative=True)


def test_the_manual_lists_every_instruction():
    page = (Path(__file__).parents[3] / "docs" / "devices.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(\w+)[`.]", page.partition("## Supported PTX")[2]))
    made_by_passes = {"repeat", "poll", "return", "badtarget", "undefined", "within"}
    made_by_passes |= set(instructions.LIBRARY)
    assert set(FORMS) - listed <= made_by_passes


def test_too_much_memory_is_an_error():
    with pytest.raises(ka.DriverError, match="could not allocate"):
        CpuDevice().allocate(1 << 60, "device", None)


def test_arrays_need_no_llvm():
    script = "import sys, kernelabi as ka; ka.zeros(4, ka.f32).to_numpy(); print(*sys.modules)"
    environment = os.environ | {"KERNELABI_DEVICE": "cpu"}
    modules = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "kernelabi.devices.cpu.device" in modules.split()
    assert "llvmlite" not in modules.split()
