"""`doctor` tries each compiler, the drivers and the cache, and says how to get what is missing.

It then compares their releases of CUDA, and gives the command that mends a mix.
"""

from __future__ import annotations

import contextlib
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from kernelabi import cache
from kernelabi.amd import hiprtc, linker, rocm, targets
from kernelabi.cxx.compiler import Compiler
from kernelabi.cxx.source import Source
from kernelabi.cxx.unit import prepare
from kernelabi.devices.cuda import discovery
from kernelabi.devices.cuda.wrapper import bindings
from kernelabi.devices.hip import discovery as hip
from kernelabi.devices.hip import library as hip_library
from kernelabi.errors import DriverError, Error, UnsupportedError
from kernelabi.nvidia import nvcc, ptxas, toolkit
from kernelabi.tools.commands import releases
from kernelabi.tools.commands.releases import CudaRelease, Releases

_KERNEL = """#include <cuda_fp16.h>
#include <cuda/std/cstdint>
__global__ void k(half* x) { *x = *x; }"""
_PTX = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }"
_NO_BINDINGS = "It needs `pip install 'cuda-bindings<14'`, which has no wheels for macOS."
_CPU_INSTEAD = (
    "An NVIDIA GPU needs driver 580 or later, or 525 with CUDA 12's wheels. With no GPU, kernels "
    "run on the CPU device."
)


class Part(NamedTuple):
    name: str
    probe: Callable[[], str]  # It raises if the part does not work, and may return details.
    advice: str
    release: CudaRelease | None = None
    needed: bool = True


def diagnose() -> tuple[str, bool]:
    """Returns the report, and whether all the required parts work, alone and together."""
    lines = [f"kernelabi {metadata.version('kernelabi')} on Python {platform.python_version()}", ""]
    found, healthy = releases.installed(), True
    for part in _parts(found):
        try:
            details = ", ".join(filter(None, [str(part.release or ""), part.probe()]))
            lines.append(f"ok       {part.name:<10} {details}")
        except (Error, OSError, ImportError, RuntimeError, subprocess.SubprocessError) as error:
            healthy = healthy and not part.needed
            problem = str(error).partition("\n")[0]
            lines.append(f"{'BROKEN' if part.needed else 'absent':<8} {part.name:<10} {problem}")
            lines.append(f"{'':<19} {part.advice}")
    if conflicts := list(releases.conflicts(found)):
        lines.append("")
        lines += (f"{'BROKEN' if c.is_fatal else 'warning':<8} {c.problem}" for c in conflicts)
        lines += ["", "Fix:", *dict.fromkeys(f"    {each.fix}" for each in conflicts)]
    return "\n".join([*lines, ""]), healthy and not any(each.is_fatal for each in conflicts)


def _parts(found: Releases) -> list[Part]:
    wheels = f"`{toolkit.install_command(flags='--force-reinstall')}` brings it."
    if not find_spec("cuda"):
        wheels = _NO_BINDINGS
    only_host_code = f"Only files with host code need it. {nvcc.how_to_get()}"
    no_gpu = "Checking needs none. To use one, see what nvidia-smi or rocminfo says."
    for_amd = f"Only code for AMD's GPUs needs it. {hip_library.INSTALL_BINDING} brings it."
    no_cache = "Set KERNELABI_CACHE_DIR to a folder that can be written."
    return [
        Part("driver", _driver, _CPU_INSTEAD, found.driver, needed=False),
        Part("GPUs", _gpus, no_gpu, needed=False),
        Part("bindings", _bindings, wheels, found.bindings),
        Part("NVRTC", _nvrtc, wheels, found.nvrtc),
        Part("headers", _headers, wheels, found.headers),
        Part("ptxas", _ptxas, f"Without it, kernels take more registers. {wheels}", found.ptxas),
        Part("nvJitLink", _nvjitlink, wheels, found.nvjitlink),
        Part("nvcc", _nvcc, only_host_code, found.nvcc, needed=False),
        Part("libdevice", _libdevice, wheels, found.nvvm),
        Part("LLVM", _llvm, "`pip install --force-reinstall llvmlite` brings it."),
        Part("HIP", _hip, "Only an AMD GPU needs it.", needed=False),
        Part("ld.lld", _linker, for_amd, needed=False),
        Part("ocml", _ocml, "Only maths and `print` on AMD's GPUs need it.", needed=False),
        Part("hiprtc", _hiprtc, "Only HIP C++ needs it.", needed=False),
        Part("cache", _cache, no_cache, needed=False),
    ]


def _driver() -> str:
    if not discovery.count():
        raise UnsupportedError("no NVIDIA driver that sees a GPU")
    return "as the newest CUDA that it supports"


def _gpus() -> str:
    from kernelabi.runtime.device import device

    names = [f"cuda:{ordinal}" for ordinal in range(discovery.count())]
    with contextlib.suppress(DriverError):  # The line for HIP tells of it.
        names += [f"hip:{ordinal}" for ordinal in range(hip.count())]
    devices = list(map(device, names))
    if not devices:
        raise UnsupportedError("none")
    return ", ".join(f"{each.name} ({each.arch})" for each in devices)


def _bindings() -> str:
    bindings()
    return ""


def _nvrtc() -> str:
    Compiler(prepare(Source(_KERNEL, backend="nvrtc"))).check()
    return ""


def _headers() -> str:
    if not (folders := toolkit.include_folders()):
        raise UnsupportedError("cuda_runtime.h was not found")
    return folders[0]


def _ptxas() -> str:
    if (program := next(ptxas.programs(), None)) is None:
        raise UnsupportedError("ptxas was not found")
    _require_cubin(ptxas.run(program, _PTX, "sm_80", ()))
    return program


def _nvjitlink() -> str:
    _require_cubin(ptxas.link(_PTX, "sm_80", ()))
    return ""


def _require_cubin(output: ptxas.Output) -> None:
    if not output.cubin:
        raise UnsupportedError(output.log)


def _nvcc() -> str:
    if nvcc.find() is None or shutil.which("g++") is None:
        raise UnsupportedError(f"{'g++' if nvcc.find() else 'nvcc'} was not found")
    Compiler(prepare(Source("int main() {}", backend="nvcc"))).check()
    return str(nvcc.find())


def _libdevice() -> str:
    from cuda import pathfinder

    return str(pathfinder.find_bitcode_lib("device"))


def _llvm() -> str:
    from llvmlite import binding

    return ".".join(map(str, binding.llvm_version_info))


def _hip() -> str:
    if not hip.count():
        raise UnsupportedError(hip.why_none())
    return f"{hip.release()}, {hip_library.load().path}"


def _linker() -> str:
    subprocess.run([linker.program(), "ld.lld", "--version"], capture_output=True, check=True)
    return str(linker.program())


def _ocml() -> str:
    return str(rocm.bitcode("ocml", "Maths"))


def _hiprtc() -> str:
    with tempfile.TemporaryDirectory() as scratch:
        done = hiprtc.compile_code(b"__global__ void k() {}", targets.DEFAULT, (), Path(scratch))
    if not done.code:
        raise UnsupportedError(done.log)
    return str(rocm.find_library("hiprtc"))


def _cache() -> str:
    folder = cache.folder()
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    size = sum(entry.stat().st_size for entry in folder.glob("entries-*/*"))
    return f"{folder} ({size / 1e6:.1f} MB)"
