"""`with ka.guard():` itself."""

import importlib
import subprocess
import sys
import types

import pytest

import kernelabi as ka
from kernelabi.guard import patching

KERNEL = 'extern "C" __global__ void k(float x) {}'


@pytest.mark.parametrize("first", ["import kernelabi.guard.session", "from kernelabi import guard"])
def test_it_is_callable_whichever_is_imported_first_and_loads_no_library(first):
    program = f"""
import sys
{first}
import kernelabi as ka, kernelabi.guard.patching
before = list(sys.meta_path)
with ka.guard():
    assert not {{"cupy", "pycuda", "cuda.core", "llvmlite"}} & set(sys.modules)
assert sys.meta_path == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_inner_block_shares_the_session_and_leaves_it_standing():
    with ka.guard() as outer:
        cupy = pytest.importorskip("cupy")
        with ka.guard() as inner:
            assert inner is outer
        with pytest.raises(ka.AbiError):
            cupy.RawKernel(KERNEL, "k")((1,), (1,), (0.5,))
    with ka.guard() as later:
        assert outer.findings and not later.findings


def test_a_later_block_covers_what_an_earlier_one_imported():
    with ka.guard():
        kernel = pytest.importorskip("cupy").RawKernel(KERNEL, "k")
    with ka.guard(), pytest.raises(ka.AbiError):
        kernel((1,), (1,), (0.5,))


def test_the_environment_can_ask_for_the_sanitizer(monkeypatch):
    monkeypatch.setenv("KERNELABI_DEVICE", "cpu+sanitize")
    with ka.guard(), pytest.raises(ka.DeviceFault, match="uninitiali"):
        cupy = importlib.import_module("cupy")
        kernel = cupy.RawKernel('extern "C" __global__ void k(int* x) { *x += 1; }', "k")
        kernel((1,), (1,), (cupy.empty(1, "i4"),))


def test_one_fault_is_recorded_once_whichever_thread_meets_it():
    with ka.guard(sanitize=True) as session:
        cupy = importlib.import_module("cupy")
        kernel = cupy.RawKernel('extern "C" __global__ void k(int* x) { x[threadIdx.x] = 1; }', "k")
        for length in (1, 2):
            with pytest.raises(ka.DeviceFault, match=rf"thread \({length}, 0, 0\)"):
                kernel((1,), (3,), (cupy.empty(length, "i4"),))
    assert [finding.rule for finding in session.findings] == ["device-fault"]


def test_a_waived_kernel_is_launched(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.kernelabi]\nwaive = [{ name = "k" }]')
    monkeypatch.chdir(tmp_path)
    with ka.guard() as session:
        pytest.importorskip("cupy").RawKernel(KERNEL, "k")((1,), (1,), (0.5,))
    assert session.summary() == "Verified nothing." and not session.findings


def test_a_library_that_cannot_be_hooked_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.core", types.ModuleType("cuda.core"))
    with ka.guard() as session:
        assert session.summary() == "Verified nothing. Not verified: cuda.core."


def test_a_watched_module_is_reported_once_loaded_and_keeps_its_loader(tmp_path, monkeypatch):
    (tmp_path / "watched.py").write_text("loader = type(__loader__).__name__")
    monkeypatch.syspath_prepend(tmp_path)
    seen = []
    with patching.on_import(["watched"], lambda name, module: seen.append(module.loader)):
        assert importlib.util.find_spec("watched").origin and not seen
        importlib.import_module("watched")
    del sys.modules["watched"]
    assert seen == ["SourceFileLoader"]


def test_the_sanitize_flag_covers_kernelabis_own_launches(tmp_path):
    (tmp_path / "race.py").write_text(
        "import numpy as np, kernelabi as ka\n"
        "@ka.kernel\n"
        "def k(x: ka.MutSlice[ka.f32]) -> None: x[0] += 1\n"
        "k[2, 1](np.zeros(1, ka.f32))\n"
    )
    command = [sys.executable, "-m", "kernelabi", "run", "--sanitize", tmp_path / "race.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "(race)" in done.stderr


def test_help_describes_the_function_and_not_its_package():
    assert ka.guard.__doc__.startswith("Within this block")
