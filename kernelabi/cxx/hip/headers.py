"""Gives hiprtc and g++ the headers that a source written for hipcc expects.

hiprtc has HIP's whole device library in one built-in header, which is the authority on its types.
It is meant for sources without host code, so `prelude` adapts it to stand beside the standard
library. The headers that it replaces are then empty, on a machine that has them too.
"""

from __future__ import annotations

import functools
import re
import shutil
from pathlib import Path

from kernelabi.amd import hiprtc, rocm
from kernelabi.cxx import dependence, includes
from kernelabi.cxx.unit import Unit
from kernelabi.errors import CompileError
from kernelabi.nvidia import toolkit

FOLDER = Path(__file__).with_name("include")
FOR_GCC = f'#include "{FOLDER / "for_gcc.h"}"\n'
QUALIFIERS = "#define __managed__ __attribute__((managed))\n#define __grid_constant__\n"

_MACROS = "#define __HIP__ 1\n#define __HIPCC__ 1\n#define __HIP_PLATFORM_AMD__ 1\n"
_VERSION = r"\bHIP_VERSION(?:_MAJOR|_MINOR)?\b"
_OF_HIP = """runtime runtime_api common version vector_types fp16 bfloat16 complex
    cooperative_groups math_constants"""
# A .cu file is compiled as hipify would leave it, as far as these headers go.
_OF_CUDA = """cuda cuda_runtime cuda_runtime_api cuda_fp16 device_launch_parameters vector_types
    vector_functions cooperative_groups"""
_BUILT_IN = (
    *(f"hip/hip_{name}.h" for name in _OF_HIP.split()),
    *(f"hip/{name}.h" for name in ("device_functions", "math_functions")),
    *(f"{name}.h" for name in _OF_CUDA.split()),
)
# Host code may include these libraries. gcc's own versions of the last few do not suit clang.
_FOR_THE_HOST = re.compile(
    r"((hip|roc|cu)(blas|fft|sparse|solver|rand|cub|prim|tensor|tracer|tx|rtc|dnn)\w*|thrust|cub"
    r"|miopen|[nr]ccl|nvtx3|hip/hip(rtc|_ext|_profile)|mpi|omp|\w+intrin)([/.][\w/.-]+)",
    re.ASCII,
)
_IS_A_MACRO = re.compile(r"[A-Z_]+|\w+Version(Major|Minor|Patch)").fullmatch
_ASKED_FOR = r"__has_include\s*\(\s*[<\"]([^>\"]+)"
# hiprtc's header defines these names its own way, so they are renamed while it is read.
_CLASHING = ("std", "int64_t", "uint64_t")
_VALUE_TYPES = re.compile(r"struct HIP_vector_base;.*?\} dim3;", re.DOTALL)
_DEVICE_ONLY = "#define __HOST_DEVICE__ __device__"
# These number formats come only with ROCm's headers. The second needs the first.
_FORMATS = ("bf16", "fp8")
_INCLUDE = re.compile(r"(?m)^[ \t]*#[ \t]*include.*")
_COMPLEX = """\
#include <sstream>
#pragma clang force_cuda_host_device begin
#include_next <complex>
#pragma clang force_cuda_host_device end
"""


def prelude(unit: Unit) -> str:
    """Returns hiprtc's header as hipcc would have it, followed by the host's part."""
    switch = "HIP_ENABLE_WARP_SYNC_BUILTINS"  # A source defines it before it includes HIP.
    is_switched_on = unit.words(rf"(?m)^[ \t]*#[ \t]*define[ \t]+{switch}\b")
    return "".join(
        [
            "#pragma clang system_header\n",
            f"#define {switch}\n" * bool(is_switched_on),
            *(f"#define {name} __ka_{name}\n" for name in _CLASHING),
            _for_both_sides(hiprtc.builtin_header()),
            *(f"\n#undef {name}" for name in (*_CLASHING, "__HIPCC_RTC__")),
            f'\n{QUALIFIERS}#include "{FOLDER / "for_hiprtc.h"}"\n',
        ]
    )


def replacements(unit: Unit) -> dict[str, str]:
    """Returns the headers that are searched before the system's and ROCm's own."""
    texts = dict.fromkeys(_BUILT_IN, "") | {"complex": _COMPLEX}
    folders = [*unit.options.rocm_dirs, *rocm.include_folders()]
    opening = "#pragma clang system_header\n"
    for name in _FORMATS:
        files = (folder / f"hip/amd_detail/amd_hip_{name}.h" for folder in folders)
        if text := next(filter(None, map(includes.text_of, files)), None):
            # All that it includes is in hiprtc's header already.
            texts[f"hip/hip_{name}.h"] = opening + _INCLUDE.sub("", text)
            opening += f"#include <hip/hip_{name}.h>\n"
    return texts


def dispensable(unit: Unit) -> list[str]:
    """Lists the headers of libraries that the unit includes, and that may be empty if missing."""
    tested = unit.words(_ASKED_FOR)
    names = filter(_FOR_THE_HOST.fullmatch, unit.header_names)
    return [name for name in names if name not in tested and ".." not in name]


def empty_header(name: str, unit: Unit) -> str:
    """Stands for one of `dispensable`. Its version is unknown, so no type may depend on that."""
    library = re.split("[/._]", name)[0].replace("rccl", "nccl")
    pattern = rf"(?i)\b(?!HIP_){library}_?(?:VERSION|VER_|MAJOR|MINOR)\w*"
    versions = set(filter(_IS_A_MACRO, dependence.macros_that_matter(unit, pattern)))
    given = " ".join(unit.options.command_macros)
    versions -= {*unit.words(r"#[ \t]*define[ \t]+(\w+)"), *re.findall(r"-D(\w+)", given)}
    return "".join(f"#pragma clang poison {each}\n" for each in sorted(versions))


def macros_for_gcc(unit: Unit) -> str:
    """Defines hipcc's macros, and the release of HIP if a declaration may depend on it."""
    if not (asked := dependence.macros_that_matter(unit, _VERSION)):
        return _MACROS
    if (release := hiprtc.release()) is None:
        raise CompileError(
            f"Its types may depend on `{min(asked)}`, which only ROCm can tell. "
            f"{rocm.how_to_get('hip-runtime-amd')}",
            file=unit.name,
        )
    major, minor = release
    return (
        f"{_MACROS}#define HIP_VERSION_MAJOR {major}\n#define HIP_VERSION_MINOR {minor}\n"
        f"#define HIP_VERSION {major * 10_000_000 + minor * 100_000}\n"
    )


def for_gcc(is_hip: bool) -> dict[str, str]:
    """Returns the texts that g++ gets for HIP's headers if it lacks them, by their last names."""
    return {Path(name).name: FOR_GCC for name in _BUILT_IN if is_hip or "/hip_" in name}


@functools.cache
def compilers_own() -> list[str]:
    """Finds gcc's folder with <stddef.h>. Unless ROCm has clang's, hiprtc needs that."""
    if (compiler := shutil.which("g++")) is None:
        return []
    return [toolkit.run([compiler, "-print-file-name=include"], Path("/"))[1].strip()]


@functools.cache
def _for_both_sides(header: str) -> str:
    """Lets host code make vectors, halves and a `dim3`. No layout depends on that."""

    def widened(found: re.Match[str]) -> str:
        return found[0].replace("__attribute__((device))", "__attribute__((host, device))")

    header = header.replace(_DEVICE_ONLY, f"{_DEVICE_ONLY} __host__")
    return _VALUE_TYPES.sub(widened, header, count=1)
