import os
import re
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from kernelabi.amd import rocm
from kernelabi.errors import Error
from kernelabi.nvidia import nvcc

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Never the user's own cache, which could hide a fault of the compilers.
_cache = tempfile.TemporaryDirectory(prefix="kernelabi-tests-")
os.environ.setdefault("KERNELABI_CACHE_DIR", _cache.name)
os.environ.setdefault("KERNELABI_DEVICE", "cpu")

_LACKING = re.compile(
    "is an AMD GPU, and cannot run|only NVIDIA GPUs run|does not support graphs|has no textures"
)

# A shell starts a background job with SIGINT ignored. The tests of Ctrl-C need Python's handler,
# and so do their child processes, which would inherit an ignored signal.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def needs_nvcc():
    if not nvcc.find() or not shutil.which("g++"):
        pytest.skip("needs nvcc and g++")


@pytest.fixture
def needs_gxx():
    if not shutil.which("g++"):
        pytest.skip("needs g++")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """On an AMD GPU, a test that meets what that device lacks is skipped, in the error's words."""
    report = yield
    error = call.excinfo and call.excinfo.value
    is_on_amd = os.environ["KERNELABI_DEVICE"].startswith("hip")
    if is_on_amd and isinstance(error, Error) and (found := _LACKING.search(str(error))):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, f"Skipped: {found[0]}")
    return report


def pytest_runtest_setup(item):
    device = os.environ["KERNELABI_DEVICE"]
    if item.get_closest_marker("cpu_only") and device.startswith(("cuda", "hip")):
        pytest.skip("only for the CPU device")
    if item.get_closest_marker("cuda_only") and device.startswith("hip"):
        pytest.skip("only for CUDA's devices")
    if item.get_closest_marker("rocm") and not (
        rocm.find_library("hiprtc") and rocm.find_bitcode("ocml")
    ):
        pytest.skip("needs ROCm")
