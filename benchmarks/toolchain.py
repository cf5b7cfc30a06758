"""Registers beside plain ptxas, the cost of assembling, and a compile beside CuPy's.

Times are processor time, with that of child processes, and each is the best of several with no
disk cache. The real CuPy compiles on the tests' stand-in driver, unless there is a GPU.
"""

import itertools
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

import kernelabi as ka
from kernelabi.cupy import RawKernel
from kernelabi.nvidia import ptxas
from kernelabi.nvidia.assemble import assemble
from kernelabi.nvidia.cubin import Cubin

ROOT = Path(__file__).parents[1]
sys.path[:0] = str(ROOT), str(ROOT / "examples")
from tests import stand_in  # noqa: E402

ARCH = "sm_80"
ROUNDS = 7
EXAMPLES = {"nbody": "kick", "matmul": "multiply", "ray_tracer": "render"}
DIVISION = 'extern "C" __global__ void k(float* x, float* y) { x[threadIdx.x] /= y[threadIdx.x]; }'
COMPLEX = """#include <cupy/complex.cuh>
extern "C" __global__ void k(complex<float>* z, complex<float> by) {
    z[threadIdx.x] = exp(z[threadIdx.x]) * conj(by) / z[0];
}"""

_serial = itertools.count()


def milliseconds(work, text):
    """Times `work` on a text that no cache has seen."""

    def now():
        used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(each.ru_utime + each.ru_stime for each in used)

    began = now()
    work(f"{text}\n// {os.getpid()} {next(_serial)}\n")
    return 1000 * (now() - began)


def side_by_side(text, *works):
    rounds = [[milliseconds(work, text) for work in works] for _ in range(ROUNDS)]
    return map(min, zip(*rounds, strict=True))


def programs():
    for name, kernel in EXAMPLES.items():
        module = __import__(name)
        yield name, getattr(module, kernel).ptx
    yield "division", ka.Module.from_cuda(DIVISION, arch=ARCH).ptx


def by_ptxas(ptx, *options):
    command = [find_nvidia_binary_utility("ptxas"), "-v", f"-arch={ARCH}", "-o", os.devnull]
    done = subprocess.run([*command, *options, "-"], input=ptx, capture_output=True, text=True)
    return int(re.search(r"Used (\d+) registers", done.stderr)[1])


def assembling():
    print(f"Registers on {ARCH} (target: a ratio of 1), and ms to assemble")
    print(f"{'':12}{'ours':>6}{'ptxas':>7}{'ratio':>7}{'linked':>8}{'ms':>6}{'nvJitLink':>11}")
    worst = 0
    for name, ptx in programs():
        (ours,) = (each.registers for each in assemble(ptx, ARCH).entries.values())
        theirs = by_ptxas(ptx)
        (linked,) = Cubin(ptxas.link(ptx, ARCH, []).cubin, name).entries.values()
        whole, relocatable = side_by_side(
            ptx, lambda text: assemble(text, ARCH), lambda text: ptxas.link(text, ARCH, [])
        )
        counts = f"{ours:6}{theirs:7}{ours / theirs:7.2f}{linked.registers:8}"
        print(f"{name:12}{counts}{whole:6.0f}{relocatable:11.0f}")
        worst = max(worst, ours / theirs)
    return worst <= 1


def compiling():
    import cupy

    ours, theirs = side_by_side(
        COMPLEX,
        lambda text: RawKernel(text, "k").num_regs,  # This assembles it, as CuPy's compile does.
        lambda text: cupy.RawKernel(text, "k").compile(),
    )
    print(f"A compile with cupy/complex.cuh takes {ours:.0f} ms, and CuPy's {theirs:.0f} ms.")
    print(f"The ratio is {ours / theirs:.2f}, and the target is 2.")
    return ours <= 2 * theirs


def main():
    if stand_in.MARKER in os.environ:
        from tests.stand_in import cupy_runtime

        cupy_runtime.install()
    elif not ka.gpu_count():
        return subprocess.run([sys.executable, __file__], env=stand_in.environment()).returncode
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"KERNELABI_CACHE_DIR": folder, "CUPY_CACHE_DIR": f"{folder}/cupy"}
        return not all([assembling(), compiling()])


if __name__ == "__main__":
    sys.exit(main())
