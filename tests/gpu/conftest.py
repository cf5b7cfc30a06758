"""What only a real GPU can show. `make test-gpu` runs these, and anywhere else they are skipped."""

import pytest

import kernelabi as ka

SOURCE = """
extern "C" __global__ void add(float* x, float amount) { x[threadIdx.x] += amount; }
// Slow enough that work which does not wait for it is sure to come first.
extern "C" __global__ void add_late(float* x, float amount) {
    for (long long start = clock64(); clock64() - start < 50'000'000;) {}
    x[threadIdx.x] += amount;
}
"""


@pytest.fixture(scope="session", autouse=True)
def needs_gpu():
    if ka.device().name == "cpu":
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def module():
    """Its kernels are loaded already, since loading one makes all streams wait."""
    module = ka.Module.from_cuda(SOURCE)
    for name in ("add", "add_late"):
        module[name][1, 1](ka.zeros(1, ka.f32), 0)
    ka.synchronize()
    return module


@pytest.fixture(scope="session")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")
