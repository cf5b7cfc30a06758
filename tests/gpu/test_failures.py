"""Faults and refusals as the hardware and its driver give them."""

import subprocess
import sys

import pytest

import kernelabi as ka

CRASH = """
import sys
import kernelabi as ka

kernel = ka.Module.from_cuda("__global__ void k(int* x, int* null) { %s; }" % sys.argv[1])["k"]
kernel[1, 1](ka.zeros(4, ka.i32), None)
for _ in range(2):
    try:
        ka.synchronize()
    except ka.DeviceFault as fault:
        print("fault:", fault.kind, "sticky" in str(fault))
"""


@ka.kernel
def overrun(x: ka.MutSlice[ka.i32]) -> None:
    x[ka.global_id()] += 1


@pytest.mark.cuda_only
@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("*null = 1", "out-of-bounds"),
        ("*(int*)((char*)x + 1 + *x) = 1", "misaligned"),
        ("assert(*x)", "assert"),
        ("__trap()", "trap"),
    ],
)
def test_a_crash_has_its_kind_and_is_sticky(statement, kind):
    done = subprocess.run([sys.executable, "-c", CRASH, statement], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(f"fault: {kind} True") == 2


def test_of_many_faulting_threads_one_is_reported_whole():
    x, streams = ka.zeros(100, ka.i32), [ka.Stream() for _ in range(4)]
    for _ in range(10):
        for stream in streams:
            overrun[256, 256, stream](x[:0])
        with pytest.raises(ka.DeviceFault) as caught:
            ka.synchronize()
        fault = caught.value
        assert f"index {256 * fault.block[0] + fault.thread[0]} " in str(fault)
    overrun[1, 100](x)
    assert x.to_numpy().tolist() == [1] * 100


def test_the_gpu_is_usable_after_it_ran_out_of_memory():
    with pytest.raises(ka.DriverError, match="out of memory"):
        ka.empty(1 << 42, ka.u8)
    assert ka.zeros(2, ka.u8).to_numpy().tolist() == [0, 0]


def test_a_cooperative_launch_must_fit_the_gpu(module):
    with pytest.raises(ka.LaunchError, match="has room for"):
        module["add"].launch(ka.LaunchConfig(1 << 20, 4, cooperative=True), ka.zeros(4, ka.f32), 1)
