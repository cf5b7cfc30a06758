import json

import numpy as np
import pytest

import kernelabi as ka

BINDS = """\
from pathlib import Path
import kernelabi as ka
module = ka.Module.load(Path(__file__).parent / "kernels.cu")

@module.bind
def fill(x: ka.MutPtr[ka.f32], n: ka.i32) -> None: ...

@module.bind("geo::scale")
def scale(x: ka.MutPtr[ka.f32], by: ka.f32) -> None: ...
"""
KERNELS = """\
from typing import TypeVar
import kernelabi as ka
T = TypeVar("T", bound=ka.Float)

@ka.kernel
def halve(x: ka.MutSlice[ka.f64]) -> None:
    x[ka.global_id()] *= 0.5

@ka.kernel
def square(x: ka.MutSlice[T]) -> None:
    x[0] *= x[0]
"""


@pytest.fixture
def package(folder):
    folder["sim/__init__.py"] = ""
    folder["sim/kernels.cu"] = """
        __global__ void fill(float* x, int n) {}
        namespace geo { __global__ void scale(float* x, float by) {} }
    """
    folder["sim/binds.py"] = BINDS
    folder["sim/gpu.py"] = KERNELS + "square_f32 = square.specialize(ka.f32)\n"
    folder["sim/plot.py"] = "import matplotlib_which_ci_lacks"
    return folder


def found(report):
    return [(f["rule"], f["file"], f["line"]) for f in json.loads(report)["findings"]]


@pytest.mark.parametrize(("path", "kernels"), [("sim", 6), ("sim.gpu", 2), ("sim/binds.py", 2)])
def test_packages_modules_and_files(package, path, kernels):
    assert package.run(f"check {path}").startswith(f"Checked {kernels} kernels")


def test_every_refused_bind_is_reported_once(package):
    package.edit("sim/kernels.cu", "int n", "long long n")
    package.edit("sim/kernels.cu", "scale", "stretch")
    package["sim/app.py"] = "import kernelabi\nfrom sim.binds import fill"
    assert found(package.run("check sim -j1 --format json", status=1)) == [
        ("bind-mismatch", "sim/binds.py", 5),
        ("bind-mismatch", "sim/binds.py", 8),
    ]
    assert "sim/binds.py:5: error" in package.run("build sim/binds.py", status=1)


def test_what_an_import_does_not_reach_is_not_passed_over(package):
    package["sim/binds.py"] += """\
def load():
    @module.bind("fill")
    def late(x: ka.MutPtr[ka.f64]) -> None: ...
if __name__ == "__main__":
    @ka.kernel(max_threads=32)
    def never() -> None: ...
"""
    assert found(package.run("check sim/binds.py --format json")) == [
        ("unreached", "sim/binds.py", 11),
        ("unreached", "sim/binds.py", 14),
    ]


def test_bound_kernels_are_linted(package):
    package.edit("sim/kernels.cu", "int n) {}", "int n) { *x *= 0.1; }")
    report = package.run("check sim/binds.py --deny double-precision --format json", status=1)
    assert found(report) == [("double-precision", "sim/kernels.cu", 2)]


def test_every_kernel_that_does_not_compile_is_reported(package):
    package.edit("sim/gpu.py", "0.5", "missing")
    package.edit("sim/gpu.py", "*= x[0]", "*= x.nothing")
    assert found(package.run("check sim.gpu --format json", status=2)) == [
        ("failure", "sim/gpu.py", 7),
        ("failure", "sim/gpu.py", 11),
    ]


def test_a_kernels_own_lints_have_the_last_word(package):
    report = package.run("check sim.gpu --deny double-precision --format json", status=1)
    assert found(report) == [("double-precision", "sim/gpu.py", 7)]
    package.edit(
        "sim/gpu.py", "kernel\ndef halve", 'kernel(lints={"double-precision": "allow"})\ndef halve'
    )
    package.run("check sim.gpu --deny double-precision")
    package.edit("sim/gpu.py", '"allow"', '"deny"')
    package.run("check sim.gpu", status=1)


def test_a_generic_kernel_needs_a_specialisation(package):
    package["sim/gpu.py"] = KERNELS
    assert found(package.run("check sim.gpu --format json")) == [("generic", "sim/gpu.py", 9)]
    assert "square.specialize" in package.run("build sim/gpu.py", status=2)


def test_python_kernels_are_locked(package):
    package.run("lock sim.gpu")
    assert '{ name = "x", type = "*mut f64", as = "Slice" }' in package["kernelabi.lock"]
    package.edit("sim/gpu.py", "0.5", "0.25")
    package.run("check sim.gpu --locked")
    package.edit("sim/gpu.py", "ka.f64", "ka.f32")
    report = package.run("check sim.gpu --locked", status=1)
    assert report.startswith("sim/gpu.py:6: error[changed]: kernel `halve`: `x` was MutSlice[")


def test_built_python_kernels_launch_without_their_source(package):
    assert "kernel halve\n  x: MutSlice[" in package.run("inspect sim/gpu.py")
    package.run("build sim/gpu.py --arch sm_90 -o sim.ptx")
    (package.path / "sim/gpu.py").unlink()
    module, x = ka.Module.load("sim.ptx"), np.array([3.0, 5.0])
    module["halve"][1, 2](x)
    assert x.tolist() == [1.5, 2.5]
    assert len(module.kernels) == 2
