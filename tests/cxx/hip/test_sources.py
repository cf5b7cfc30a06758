"""What counts as HIP, and what becomes of its options. Nothing here needs ROCm."""

import json

import pytest

import kernelabi as ka
from kernelabi import cxx
from kernelabi.cxx.hip import options, sources
from kernelabi.cxx.host import gcc
from kernelabi.cxx.unit import prepare
from kernelabi.project import compile_commands

INCLUDE = "#include <hip/hip_runtime.h>\n"


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        (INCLUDE, (), True),
        (f"\ufeff#ifndef K_H\r\n#define K_H\r\n{INCLUDE}#endif", (), True),
        ('#include "common.h"', (), True),
        ("", ("--offload-arch=gfx90a",), True),
        (f"#ifdef USE_HIP\n{INCLUDE}#endif", (), False),
        ('#if USE_HIP\n#include "common.h"\n#endif', (), False),
        (f"/*\n{INCLUDE}*/", (), False),
        (INCLUDE, ("-D__HIP_PLATFORM_NVIDIA__",), False),
        ("#include <hip/own.h>", ("-I{folder}",), False),
    ],
)
def test_a_source_is_hip_if_it_always_includes_hip(tmp_path, text, given, expected):
    (tmp_path / "common.h").write_text(f'#pragma once\n#include "common.h"\n{INCLUDE}')
    (tmp_path / "hip").mkdir()
    (tmp_path / "hip/own.h").write_text("")
    given = tuple(each.format(folder=tmp_path) for each in given)
    assert sources.is_hip(cxx.Source(text, str(tmp_path / "k.cu"), given)) == expected


def test_an_option_never_moves_a_source_to_the_other_vendor():
    both = ("-arch=sm_90", "--offload-arch=gfx90a")
    assert prepare(cxx.Source("", options=both)).options.arch == "compute_90"
    assert prepare(cxx.Source("", options=both, arch="gfx942")).options.arch == "gfx90a"
    assert prepare(cxx.Source("", options=both[:1], arch="gfx942")).options.arch == "gfx942"


def test_nvccs_options_are_translated_or_dropped():
    given = ("--use_fast_math", "-lineinfo", "-maxrregcount=32", "-std=c++20", "-mcumode")
    flags = options.for_hiprtc(prepare(cxx.Source("", options=given, arch="gfx942")).options)
    assert {"-ffast-math", "-mcumode"} < set(flags) and flags[-1] == "-std=c++20"
    assert not {"-lineinfo", "-maxrregcount=32"} & set(flags)


@pytest.mark.parametrize(
    ("line", "is_hip", "architectures"),
    [
        ("hipcc --offload-arch=gfx90a:xnack+,gfx942 -c k.cpp", True, ("gfx90a:xnack+", "gfx942")),
        ("clang++ -x hip --rocm-path=/r -mllvm -amdgpu-sroa=0 k.cpp", True, ("native",)),
        ("amdclang++ --amdgpu-target=gfx1100 -munsafe-fp-atomics -c k.hip", True, ("gfx1100",)),
        ("hipcc --hip-link -x c++ -c k.cpp", False, ()),
        ("nvcc -x cu -arch=sm_90 -c k.hip", False, ("sm_90",)),
    ],
)  # fmt: skip
def test_hip_commands_are_followed(tmp_path, line, is_hip, architectures):
    entry = {"directory": str(tmp_path), "file": line.split()[-1], "command": line}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    ((command,),) = compile_commands.load(tmp_path).values()
    assert (command.is_hip, command.architectures, command.obstacle) == (is_hip, architectures, "")


def test_without_rocm_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    with pytest.raises(ka.UnsupportedError, match=r"HIP C\+\+ needs .*hip-runtime-amd"):
        ka.Module.from_cuda(f"{INCLUDE}__global__ void k() {{}}")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libhiprtc.so").write_text("no library")
    with pytest.raises(ka.UnsupportedError, match=r"libhiprtc\.so, which did not load"):
        ka.Module.from_cuda("__global__ void k() {}", arch="gfx942")
    with pytest.raises(ka.CompileError, match="'gfx9' is not an AMD GPU"):
        ka.Module.from_cuda("", arch="gfx9")


def test_without_rocm_its_version_is_not_guessed(tmp_path, monkeypatch, needs_gxx):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    text = f"{INCLUDE}#if HIP_VERSION >= 60000000\ntypedef long count;\n#endif"
    with pytest.raises(ka.CompileError, match=r"depend on `HIP_VERSION`.*hip-runtime-amd"):
        gcc.preprocess(cxx.Source(text, str(tmp_path / "k.hip"), arch="gfx942"), "cuda", {})
