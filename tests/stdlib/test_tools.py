"""The library's types in built code, lockfiles and generated bindings."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import kernelabi as ka
from kernelabi.tools import cli

SOURCE = """
from collections.abc import Callable
from typing import Generic, TypeVar
import kernelabi as ka

T = TypeVar("T")

class Box(ka.Struct, Generic[T]):
    held: T

@ka.function
def halve(x: ka.f32) -> ka.f32:
    return x / 2

@ka.kernel
def generic(
    f: ka.ConstExpr[Callable[[ka.f32], ka.f32]],
    q: ka.Quat[ka.f32],
    rng: ka.random.Philox,
    box: Box[ka.c64],
    out: ka.MutSlice[ka.Mat3[ka.f32]],
) -> None:
    out[0] = q.to_matrix() * f(box.held.imag + rng.integer(0, 1))

step = generic.specialize(f=halve)
"""


def kernelabi(*arguments):
    result = CliRunner().invoke(cli.main, arguments)
    return result.exit_code, result.output


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "library_user.py").write_text(SOURCE)
    return tmp_path / "library_user.py"


@pytest.mark.runs_kernels
def test_bindings_name_the_librarys_types(source):
    assert kernelabi("build", source.name, "-o", "step.ptx")[0] == 0
    assert kernelabi("bindings", "step.ptx", "-o", "bound.py")[0] == 0
    text, bound = source.with_name("bound.py").read_text(), runpy.run_path("bound.py")
    for words in ("ka.Quat[ka.f32]", "ka.random.Philox", "held: ka.c64", "Slice[ka.Mat3[ka.f32]]"):
        assert words in text
    (step,) = (each for each in bound.values() if isinstance(each, ka.Kernel))
    own, out = runpy.run_path(source.name), np.zeros((1, 3, 3), np.float32)
    box = own["Box"][ka.c64](4j)
    step[1, 1](own["halve"], ka.Quat[ka.f32].identity(), ka.random.Philox(1, 2), box, out)
    np.testing.assert_array_equal(out[0], 2 * np.eye(3))


@pytest.mark.parametrize(
    ("old", "new", "words"), [("halve", "shrink", "shrink"), ("Box[ka.c64]", "Box[ka.c128]", "Box")]
)
def test_a_lockfile_notices_a_change(source, old, new, words):
    assert kernelabi("lock", source.name)[0] == 0
    assert kernelabi("diff", "kernelabi.lock", source.name)[0] == 0
    source.write_text(SOURCE.replace(old, new).replace("f(box.held.imag", "f(ka.f32(0)"))
    command = [sys.executable, "-Bm", "kernelabi", "diff", "kernelabi.lock", source.name]
    done = subprocess.run(command, capture_output=True, text=True)  # This one has imported it.
    assert done.returncode == 1 and words in done.stdout
