"""What the plugin says, and that it goes on saying it as files change under the daemon."""

import re
import subprocess
import sys

import pytest

from tests.compiler.cells import PRELUDE
from tests.lang.test_generics import EXAMPLES, definitions

KERNELS = """\
from typing import TypeVar
import kernelabi as ka

open("ran", "w")

F = TypeVar("F", bound=ka.Float)

class Particle(ka.Struct):
    mass: "Mass"

Mass = ka.f32

@ka.kernel
def axpy(a: F, x: ka.Slice[F], y: ka.MutSlice[F]) -> None: ...

@ka.kernel
def spawn(template: Particle, count: ka.i32) -> None: ...

@ka.function
def first(x: ka.Slice[F]) -> F:
    total: F = 0
    return total + x[0]
"""

LIBRARY = """\
import kernelabi as ka

Vector, Word = ka.Vec3[ka.f32], ka.u32

class Counter(ka.Struct):
    count: Word

    @ka.function(mutates="self")
    def step(self) -> None:
        self.count += 1
"""

CLIENT = """\
import numpy as np
import kernelabi as ka
from library import Counter, Vector

@ka.kernel
def advance(counters: ka.Slice[Counter], points: ka.Slice[Vector]) -> None:
    counters[0].step()

advance.check(np.zeros(1, ka.dtype(Vector)), ka.zeros(1, Vector))
"""

LAUNCHES = """\
import kernelabi as ka
from kernels import Particle, axpy, spawn

launch = axpy.forall(8)
launch(2.0, ka.zeros(8, ka.f32), ka.zeros(8, ka.f64))
spawn[1, 1](Particle(mass=1), count=0.5)

@ka.kernel
def sizes(
    n: int,
    each: list[int],
) -> None: ...
"""
DISAGREE = (
    'launches.py:5: error: Parameter "y" takes "MutSlice[f32]", to agree with "x", '
    'not "DeviceArray[f64]"  [kernel]'
)
FRACTION = 'launches.py:6: error: Parameter "count" takes "i32", not "float"  [kernel]'
LIST = (
    'launches.py:11: error: Parameter "each" cannot be "list[int]". '
    "Use a number type such as f32, a Struct, or a slice such as Slice[f32]  [kernel]"
)


def errors(output):
    return [line for line in output.splitlines() if ": error: " in line]


@pytest.fixture
def cached(run, tmp_path_factory):
    """Runs mypy with a cache that the tests share, since it is slow to read numpy's stubs."""
    folder = tmp_path_factory.getbasetemp() / "mypy"
    return lambda *arguments: run("mypy", f"--cache-dir={folder}", *arguments)


def test_messages_name_the_parameter_and_outlast_the_cache(cached, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "launches.py").write_text(LAUNCHES)
    assert errors(cached("launches.py")) == [DISAGREE, FRACTION, LIST]

    # Only this file is checked again. The kernels and the stubs come from the cache.
    (tmp_path / "launches.py").write_text(LAUNCHES.replace("0.5", "ka.i32(5)"))
    assert errors(cached("launches.py")) == [DISAGREE, LIST]
    assert errors(cached("--disable-error-code=kernel", "launches.py")) == []
    assert not (tmp_path / "ran").exists()

    # Allowing a literal hides no error beside it.
    inner = "".join(f"    {line}\n" for line in KERNELS.splitlines()[-4:]).replace(
        "x[0]", "x[0.5] + y"
    )
    (tmp_path / "kernels.py").write_text(f"{KERNELS}def factory() -> None:\n{inner}")
    found = errors(cached("kernels.py"))
    assert all(line.startswith("kernels.py:27:") for line in found)
    assert {line.split()[-1] for line in found} >= {"[call-overload]", "[name-defined]"}


def test_what_it_knows_of_another_module_outlasts_the_cache(cached, tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    for edit in ("", "# Only this file is checked again."):
        (tmp_path / "client.py").write_text(CLIENT + edit)
        assert errors(cached("client.py")) == [
            'client.py:7: error: "Slice[Counter]" is read-only, with all that it holds  [kernel]',
            'client.py:9: error: Parameter "counters" takes "Slice[Counter]", '
            'not an array of "Vec3[f32]"  [kernel]',
        ]


def test_typevars_are_decided_as_they_are_at_run_time(cached, tmp_path):
    """A wrong length makes the plugin name the type of the slice."""
    arrays = "bytes_, floats = ka.zeros(1, u8), ka.zeros(1, f32)\n"
    launches = (
        f"{definitions(example, n)}launched{n}.check({example[2]}, {example[3]}, 'no length')\n"
        for n, example in enumerate(EXAMPLES)
    )
    (tmp_path / "table.py").write_text(PRELUDE + arrays + "".join(launches))
    found = re.findall(r'Parameter "(\w+)" takes "\w+\[(\w+)\]', cached("table.py"))
    assert found == [("scratch", example[-1]) for example in EXAMPLES]


def test_the_daemon_follows_an_edit_of_the_kernels(run, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "launches.py").write_text(LAUNCHES)
    check = ("mypy.dmypy", "run", "--timeout=120", "--", "kernels.py", "launches.py")
    try:
        assert errors(run(*check)) == [DISAGREE, FRACTION, LIST]

        (tmp_path / "kernels.py").write_text(KERNELS.replace("count: ka.i32", "count: ka.f64 "))
        assert errors(run(*check)) == [DISAGREE, LIST]

        (tmp_path / "kernels.py").write_text(KERNELS.replace("mass:", "weight:"))
        assert any('Unexpected keyword argument "mass"' in line for line in errors(run(*check)))
    finally:
        run("mypy.dmypy", "kill")


def test_the_plugin_loads_none_of_the_run_time():
    code = "import sys, kernelabi.tools.mypy; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "llvmlite", "kernelabi.runtime", "kernelabi.lang"} & set(loaded)


def test_an_older_mypy_is_refused_in_one_line(tmp_path):
    (tmp_path / "mypy.ini").write_text("[mypy]\nplugins = kernelabi.tools.mypy\n")
    program = "import mypy.version as v; v.__version__ = '1.19.1'; import mypy.main as m; m.main()"
    command = [sys.executable, "-c", program, "-c", "pass"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "needs mypy 1.20 or later, not 1.19.1" in line
