"""Python kernels against hiprtc: registers and bytes of code, on each of AMD's three processors.

The kernels are those of `compiler.py`, whose C++ is also HIP. This needs ROCm, and no GPU.
"""

import tempfile
from pathlib import Path

from compiler import CUDA, CUDA_KERNELS, python_kernels

from kernelabi.amd import hiprtc
from kernelabi.amd.code_object import CodeObject
from kernelabi.amd.targets import PROCESSORS
from kernelabi.runtime.modules.python_kernel import standalone
from kernelabi.target import Target

MEASURES = ("vector_registers", "scalar_registers", "code_bytes", "stack_bytes")


def of_python(name, arch, **options):
    code = standalone([python_kernels(**options)[name]], Target.named(arch))
    return CodeObject(code.data, name).kernels[name]


def of_hip(arch):
    source = "\n".join([CUDA, *CUDA_KERNELS.values()]).encode()
    with tempfile.TemporaryDirectory() as folder:
        compiled = hiprtc.compile_code(source, arch, ["-O3"], Path(folder))
    assert compiled.code, compiled.log
    return CodeObject(compiled.code, "hiprtc's code").kernels


def main():
    for arch in PROCESSORS:
        hip = of_hip(arch)
        costs = {
            name: (of_python(name, arch, boundscheck=False), hip[name], of_python(name, arch))
            for name in CUDA_KERNELS
        }
        for measure in MEASURES:
            print(f"{measure} on {arch}: boundscheck=False, hiprtc, ratio (at most 1.2)")
            for name, kernels in costs.items():
                ours, theirs, checked = (getattr(each, measure) for each in kernels)
                ratio = max(ours, 1) / max(theirs, 1)
                print(f"  {name:10}{ours:>10}{theirs:>10}{ratio:>8.2f}  with checks: {checked}")


if __name__ == "__main__":
    main() if hiprtc.is_installed() else print("Skipped: set ROCM_PATH to an installed ROCm.")
