"""Install the wheel, the sdist and a git URL, each in an empty environment, and use each.

`make test-installs` runs this. It needs the package index and a few minutes, so pytest does not.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
MISTAKE = """
import kernelabi as ka

@ka.kernel
def fill(out: ka.MutSlice[ka.f32], unannotated) -> None: ...

fill[1, 1](ka.zeros(1, ka.f64), 0)
"""
UNEDITED = """
import cupy as cp
import numpy as np

kernel = cp.RawKernel('extern "C" __global__ void fill(float* x, float v) { *x = v; }', "fill")
kernel((1,), (1,), (cp.zeros(1, cp.float32), np.float64(1)))
"""
LIBRARY = """
import kernelabi as ka
from kernelabi.random import Philox

@ka.kernel
def draw(turn: ka.Mat2[ka.f32], out: ka.MutSlice[ka.f32]) -> None:
    out[0] = ka.block.sum(ka.math.determinant(turn) * Philox(1, 2).uniform())

if __name__ == "__main__":
    draw[1, 2](ka.Mat2[ka.f32].identity(), out := ka.zeros(1, ka.f32))
    assert float(out[0]) == 2 * Philox(1, 2).uniform()
"""


def run(*command, cwd=None, status=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def use(requirement, folder):
    tools = folder / "venv" / "bin"
    run(sys.executable, "-m", "venv", tools.parent)
    run(tools / "pip", "install", f"kernelabi[hip] @ {requirement}", "mypy")
    for name in ("particles.py", "particles.cu"):
        shutil.copy(ROOT / "examples" / name, folder)
    assert "all agree with numpy" in run(tools / "python", "particles.py", cwd=folder)

    run(tools / "kernelabi", "bindings", "particles.cu", "-o", "bound.py", cwd=folder)
    run(tools / "kernelabi", "check", "bound.py", cwd=folder)
    shim = (
        "from kernelabi.cupy import RawModule as M; M(code='#include <cupy/complex.cuh>').compile()"
    )
    run(tools / "python", "-c", shim, cwd=folder)

    project = folder / "project"
    project.mkdir()
    (project / "unedited.py").write_text(UNEDITED)
    assert "unedited.py:6" in run(tools / "kernelabi", "check", ".", cwd=project, status=1)
    run(tools / "kernelabi", "run", "unedited.py", cwd=project, status=1)
    (project / "unedited.py").write_text(UNEDITED.replace("float64", "float32"))
    run(tools / "kernelabi", "run", "unedited.py", cwd=project)

    (folder / "library.py").write_text(LIBRARY)
    run(tools / "python", "library.py", cwd=folder)
    run(tools / "kernelabi", "build", "library.py", "--arch=gfx942", "-o", "k.hsaco", cwd=folder)

    (folder / "mypy.ini").write_text("[mypy]\nplugins = kernelabi.tools.mypy\n")
    (folder / "mistake.py").write_text(MISTAKE)
    report = run(tools / "mypy", "bound.py", "library.py", "mistake.py", cwd=folder, status=1)
    places = {line.partition(": error")[0] for line in report.splitlines() if ": error" in line}
    assert places == {"mistake.py:5", "mistake.py:7"}, report


def main():
    with tempfile.TemporaryDirectory() as scratch:
        dist = Path(scratch, "dist")
        run(sys.executable, "-m", "build", "--outdir", dist, ROOT)
        for requirement in (
            *sorted(each.as_uri() for each in dist.iterdir()),
            ROOT.as_uri().replace("file://", "git+file://localhost"),  # Older pips need a host.
        ):
            with tempfile.TemporaryDirectory() as folder:
                use(requirement, Path(folder))
            print(f"{requirement}: works")


if __name__ == "__main__":
    main()
