"""What only a real GPU can show. `make test-gpu` runs these, and anywhere else they are skipped."""

import pytest

import kernelabi as ka
from kernelabi.tools.selftest.libraries import import_what_must_come_first
from kernelabi.tools.selftest.results import is_on_amd

import_what_must_come_first()

SOURCE = """
extern "C" __global__ void add(float* x, float amount) { x[threadIdx.x] += amount; }
// Slow enough that work which does not wait for it is sure to come first.
extern "C" __global__ void add_late(float* x, float amount) {
    for (long long start = clock64(); clock64() - start < 50'000'000;) {}
    x[threadIdx.x] += amount;
}
"""


@ka.kernel
def add(x: ka.MutSlice[ka.f32], amount: ka.f32) -> None:
    x[ka.thread_idx.x] += amount


@ka.kernel
def add_late(x: ka.MutSlice[ka.f32], amount: ka.f32) -> None:
    noise = ka.u32(ka.thread_idx.x + 1)
    for _ in range(2_000_000):
        noise ^= noise << 13
        noise ^= noise >> 17
        noise ^= noise << 5
    if noise != 0:  # which it never is
        x[ka.thread_idx.x] += amount


@pytest.fixture(scope="session", autouse=True)
def needs_gpu():
    if ka.device().name == "cpu":
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def module():
    """Its kernels are loaded already, since loading one makes all streams wait."""
    module = {"add": add, "add_late": add_late} if is_on_amd() else ka.Module.from_cuda(SOURCE)
    for name in ("add", "add_late"):
        module[name][1, 1](ka.zeros(1, ka.f32), 0)
    ka.synchronize()
    return module


@pytest.fixture(scope="session")
def cupy():
    cupy = pytest.importorskip("cupy")
    if cupy.cuda.runtime.is_hip != is_on_amd():
        pytest.skip("this CuPy is for another vendor")
    return cupy


@pytest.fixture(scope="session")
def torch():
    torch = pytest.importorskip("torch")
    if bool(torch.version.hip) != is_on_amd():
        pytest.skip("this PyTorch is for another vendor")
    return torch
