"""HIP C++ through hiprtc."""

import dataclasses
import pickle

import numpy as np
import pytest

import kernelabi as ka
import typelayout
from kernelabi import cxx
from kernelabi.amd import hiprtc, rocm
from kernelabi.binaries import tables
from kernelabi.cxx.diagnostics import Missing
from kernelabi.cxx.host import declarations
from kernelabi.cxx.host.declarations import WantedNames
from kernelabi.cxx.source import Command
from tests.cxx.described import file_source
from tests.stand_in import hip as stand_in

pytestmark = pytest.mark.rocm

PORTABLE = """
#include <cuda_fp16.h>
namespace geo {
enum class Mode : short { off, on };
typedef struct { float3 at; int bits : 3; struct Later* next; } Point;
class Body { char tag; public: Point points[2]; __half2 pair; ushort4 colour; Mode mode; };
struct Later { longlong2 wide; union { int i; float f; }; };
__global__ void __launch_bounds__(128) step(Body* __restrict__ bodies, Body one, const int& n) {}
}
struct __attribute__((packed)) Wrapped { double value; };
struct Empty {};
extern "C" __global__ void odd(Empty none, Wrapped wrapped, char c, __int128 wide, bool flag) {}
static __global__ void hidden(size_t n) {}
template <class T> __global__ void scale(T* x) {}
__constant__ geo::Mode mode;
extern const __constant__ int fixed[2] = {1, 2};
__device__ float2 total;
"""
HOSTED = """\
#include <hip/hip_runtime.h>
#include <hipblas/hipblas.h>
#include <iostream>
#include "größe.h"
template <class T> __global__ void fill(T* x, Cell cell) { *x = std::sqrt(cell.mass); }
template <class T> __global__ void lost(T* x) {}
template <class T> void through(T* x) { lost<<<1, 1>>>(x); }
/* é */ __global__ void plain(uint64_t n) {} void solve() { Solver s; through((int*)0); }
int main() {
    float* x;
    if (hipMalloc(&x, 4) != hipSuccess) std::cout << hipGetErrorString(hipGetLastError());
    hipLaunchKernelGGL(HIP_KERNEL_NAME(fill<float>), dim3(1), 1, 0, hipStreamDefault, x, Cell());
}
"""
HEADER = """\ufeff#pragma once\r
struct Solver { hipblasHandle_t handle; };\r
struct Cell {\r
    float mass; double4 place;\r
    Cell() : place(make_double4(0, 0, 0, 0)) { hipblasCreate(0); }\r
};\r
"""


def signatures(build):
    return {each.name: each for each in tables.of_built(build.code).signatures.values()}


def saved(folder, text, name="k.hip"):
    (folder / name).write_text(text)
    return file_source(folder / name, arch="gfx942")


def test_a_portable_source_is_described_as_cuda_describes_it():
    builds = (
        cxx.build(cxx.Source(PORTABLE, arch=a), ("scale<double>",)) for a in ("sm_80", "gfx90a")
    )
    cuda, hip = map(tables.of_built, (each.code for each in builds))
    assert hip.variables["fixed"].space == "const"
    assert {n: hip.variables[n] for n in ("mode", "total")} == {
        n: cuda.variables[n] for n in ("mode", "total")
    }
    described = [{s.name: s for s in each.signatures.values()} for each in (cuda, hip)]
    assert described[0].keys() == described[1].keys() >= {"geo::step", "scale<double>", "hidden"}
    for name, ours in described[1].items():
        theirs = described[0][name]
        assert (str(ours), ours.limits) == (str(theirs), theirs.limits)
        for mine, other in zip(ours.parameters, theirs.parameters, strict=True):
            assert mine.kind.layout == other.kind.layout
    assert described[1]["geo::step"].parameters[0].kind.restrict


def test_gccs_stand_ins_have_the_layouts_that_hiprtc_gives(tmp_path, needs_gxx):
    elements = [
        f"{sign}{e}" for sign in ("", "u") for e in ("char", "short", "int", "long", "longlong")
    ]
    names = [f"{element}{n}" for element in (*elements, "float", "double") for n in (1, 2, 3, 4)]
    names += ["dim3", "__half", "__half2", "hip_bfloat16", "hipComplex", "hipDoubleComplex"]
    source = saved(tmp_path, "#include <hip/hip_runtime.h>\n")
    by_hiprtc = cxx.layouts(source, names)
    by_gcc = cxx.layouts(dataclasses.replace(source, language="c++"), names)
    assert by_gcc == by_hiprtc
    assert (by_hiprtc["double4"].align, by_hiprtc["float3"].size) == (32, 12)


def test_host_code_instantiates_templates_or_is_left_out(tmp_path, needs_gxx):
    folder = tmp_path / "a földer $x"
    folder.mkdir()
    (folder / "größe.h").write_bytes(HEADER.encode())
    source = saved(folder, HOSTED)
    build = cxx.build(source)
    assert signatures(build).keys() == {"fill<float>", "plain"}
    assert signatures(build)["fill<float>"].parameters[1].kind.layout.size == 64
    ((kernel, reason, file, line),) = build.unmeasured
    assert (kernel, file, line) == ("lost", source.path, 8) and "Solver" in reason
    found = cxx.search(source, ["Solver", "hipDeviceProp_t"])
    assert all(isinstance(each, Missing) for each in found.values())
    assert "hipblasHandle_t" in found["Solver"].message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__global__ void k(int* x) { *x = missing; }", "undeclared identifier 'missing'"),
        ("void k(int* x) { x[threadIdx.x] = 1; __syncthreads(); }", "__syncthreads"),
        ("struct S { flaot x; };", "flaot"),
        ("#define K(a) __glo##a\nK(bal__) void k(int* x) { *x = missing; }", "missing"),
        ("struct S { hipblasHandle_t h; };\n__global__ void k(S* s) {}", "'S'.*hipblasHandle_t"),
        (
            "struct S;\n__global__ void k(S*) {}\nstruct S { hipblasHandle_t h; };",
            "hipblasHandle_t",
        ),
        ("#include <hipcub/hipcub.hpp>\n__global__ void k() { hipcub::Sum s; }", "taken as empty"),
        (
            "template <class T> constexpr int n() { return 1; }\n"
            "template <> constexpr int n<float>() { return HIPBLAS_OP_N; }",
            "HIPBLAS_OP_N",
        ),
        (
            "constexpr int n(long) { return 1; }\nconstexpr int n(int) { return HIPBLAS_OP_N; }",
            "HIPBLAS_OP_N",
        ),
        (
            '#define PACK _Pragma("pack(push, 1)")\nPACK struct S { hipblasHandle_t h; };',
            "hipblasHandle_t",
        ),
        ('#include "config.h"', "name its folder with -I"),
    ],
)
def test_what_a_kernel_may_need_is_never_left_out(tmp_path, text, message, needs_gxx):
    if "hipcub" in text and (rocm.find_library("hiprtc").parent / "../include/hipcub").exists():
        pytest.skip("hipCUB is installed")
    with pytest.raises(ka.CompileError, match=message) as caught:
        cxx.build(saved(tmp_path, text))
    assert (caught.value.file, caught.value.line) == (str(tmp_path / "k.hip"), text.count("\n") + 1)


def test_no_type_depends_on_the_version_of_a_missing_library(tmp_path, needs_gxx):
    text = "#include <nccl.h>\n#if NCCL_MAJOR >= 2\ntypedef long T;\n#else\ntypedef int T;\n#endif"
    with pytest.raises(ka.CompileError, match=r"(?s)NCCL_MAJOR.*nccl\.h: not installed"):
        cxx.layout(saved(tmp_path, text), "T")


def test_what_is_left_out_still_hides_an_outer_name(tmp_path, needs_gxx):
    text = """typedef float real; constexpr int n = 1; struct complex { char c; };
    namespace a { typedef hipblasHalf real; struct S { real x; }; struct Kept { int i; }; }
    namespace b { using thrust::complex; struct T { complex x; }; }
    namespace { namespace c { const int n = HIPBLAS_OP_N; struct U { char x[n]; }; } }"""
    found = cxx.search(saved(tmp_path, text), ["a::S", "b::T", "c::U", "a::Kept"])
    assert found.pop("a::Kept").size == 4
    assert all(isinstance(each, Missing) for each in found.values())
    assert "real" in found["a::S"].message


def test_types_may_depend_on_hips_version(tmp_path, needs_gxx):
    text = """#include <hip/hip_runtime.h>
    #if HIP_VERSION >= 60000000 && HIP_VERSION / 10000000 == HIP_VERSION_MAJOR
    struct S { double x; };
    #endif
    #if __HIP_ARCH_HAS_DOUBLES__
    struct Wide { double x; };
    #endif"""
    source = saved(tmp_path, text)
    assert [each.size for each in cxx.layouts(source, ["S", "Wide"]).values()] == [8, 8]
    (on_the_host,) = declarations.read(source, "cuda", WantedNames((), ["s", "wide"])).types
    assert on_the_host.name == "S"


def test_a_file_that_hipcc_builds_is_not_measured_as_hiprtc_would_see_it(tmp_path, needs_gxx):
    text = '#ifdef __HIPCC_RTC__\ntypedef float real;\n#else\n#include "real.h"\n#endif'
    command = Command(architectures=("gfx942",), is_hip=True)
    with pytest.raises(ka.CompileError, match=r"real\.h"):
        cxx.layout(dataclasses.replace(saved(tmp_path, text), command=command), "real")


def test_installed_headers_give_number_formats_and_never_stop_host_code(tmp_path, needs_gxx):
    headers = {
        "hip/hip_runtime.h": "#error This is for hipcc.",
        "hip/amd_detail/amd_hip_bf16.h": '#include "gone.h"\nstruct __hip_bfloat16 { short x; };',
        "hipblas/hipblas.h": "int hipblasUse(hipTypeThatWeLack_t);",
    }
    for name, text in headers.items():
        (tmp_path / "include" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "include" / name).write_text(text)
    names = "hip/hip_runtime.h", "hip/hip_bf16.h", "hipblas/hipblas.h"
    source = saved(tmp_path, "".join(f"#include <{name}>\n" for name in names))
    source = dataclasses.replace(source, include_dirs=(str(tmp_path / "include"),))
    assert cxx.layout(source, "__hip_bfloat16").kind == "bfloat"


def test_what_has_no_plain_bytes_is_undescribed():
    text = """struct Shape { __device__ virtual float area() { return 0; } };
    __global__ void k(char c, Shape shape, float (*callback)(int), int n) {}"""
    kinds = [p.kind for p in signatures(cxx.build(cxx.Source(text, arch="gfx942")))["k"].parameters]
    assert "virtual" in kinds[1].reason
    assert kinds[2].element.parameters == (kinds[3].layout,)


def test_code_that_needs_other_files_is_measured_but_not_loaded(tmp_path):
    text = (
        "__device__ int f(int); extern __device__ int v; __global__ void k(int* x) { *x = f(v); }"
    )
    build = cxx.build(cxx.Source(text, arch="gfx942"))
    assert str(signatures(build)["k"]) == "k(x: int*)"
    assert not tables.of_built(build.code).variables
    with pytest.raises(ka.CompileError, match=r"uses `f\(int\)`, `v` without defining"):
        ka.Module.from_cuda(text, arch="gfx942")


def test_a_module_for_amd_checks_instantiates_and_saves(tmp_path):
    text = """struct P { char c; double4 v; }; __managed__ long shared;
    template <class T> __global__ void k(P* p, T x) { p->c = warpSize + shared; }"""
    module = ka.Module.from_cuda(text, ["--offload-arch=gfx1100"])
    assert module.dtype("P").fields["v"][1] == 32 and not module.globals
    module["k<float>"].check(ka.zeros(1, module.dtype("P")), 1.0)
    with pytest.raises(ka.AbiError, match=r"\bv\b"):
        module["k<int>"].check(np.zeros(1, ka.Module.from_cuda(text).dtype("P")), 1)
    with pytest.raises(ka.CompileError, match="`k<3>` names no kernel"):
        module["k<3>"]
    pickle.loads(pickle.dumps(module)).save(tmp_path / "k.hsaco")
    assert set(ka.Module.load(tmp_path / "k.hsaco")) == {"k<float>", "k<int>"}


def test_a_source_for_hiprtc_may_define_what_the_standard_library_would(tmp_path):
    text = "typedef unsigned long long uint64_t; struct S { uint64_t x; std::true_type t; };"
    assert cxx.layout(saved(tmp_path, text), "S").size == 16


def test_builds_are_cached_until_a_header_changes(tmp_path, monkeypatch):
    (tmp_path / "real.h").write_text("typedef float real;")
    text = "#define NAME(x) #x\n#include NAME(real.h)\nstruct S { real x; };"
    source = cxx.Source(text, include_dirs=(str(tmp_path),), arch="gfx942")
    assert cxx.layout(source, "S").size == 4
    with monkeypatch.context() as patch:
        patch.delattr(hiprtc, "compile_code")
        assert cxx.layout(source, "S").size == 4
    (tmp_path / "real.h").write_text("typedef double real;")
    assert typelayout.to_dtype(cxx.layout(source, "S")) == np.dtype([("x", "f8")])


def test_the_same_source_gives_the_same_bytes(tmp_path, monkeypatch):
    def built(cache):
        monkeypatch.setenv("KERNELABI_CACHE_DIR", str(tmp_path / cache))
        return cxx.build(cxx.Source("static __global__ void k(int x) {}", arch="gfx942")).code

    assert built("one") == built("two")


@pytest.mark.parametrize(("arch", "options"), [("gfx999", []), ("gfx942", ["-no-such-option"])])
def test_what_hiprtc_does_not_know_is_an_error_and_no_crash(arch, options):
    with pytest.raises(ka.CompileError, match=r"gfx999|option"):
        ka.Module.from_cuda("__global__ void k() {}", options, arch=arch)


def test_python_is_not_linked_with_hip():
    module = ka.Module.from_cuda("__device__ int twice(int x) { return 2 * x; }", arch="gfx942")
    with pytest.raises(ka.UnsupportedError, match="only for NVIDIA"):

        @module.extern
        def twice(x: ka.i32) -> ka.i32: ...


ON_A_DEVICE = """
import os, struct, sys
import pytest
import kernelabi as ka
from tests.stand_in import controls

ka.device("hip:0")
os.environ["ROCM_PATH"] = sys.argv[1]  # The runtime stays the stand-in, and hiprtc is the real one.
module = ka.Module.from_cuda(
    "__constant__ int gain; struct P { char c; double4 v; };"
    "template <class T> __global__ void k(char c, T x) {} __global__ void wide(P p) {}"
)
module.globals["gain"].set(7)
for gpu in (0, 1):
    module["k<double>"].launch(ka.LaunchConfig(1, 1, device=f"hip:{gpu}"), 3, 0.5)
    assert controls.last_launch().parameters.startswith(struct.pack("bd", 3, 0.5))
assert module.globals["gain"].get() == 7
with pytest.raises(ka.AbiError):
    module["wide"][1, 1](ka.zeros(1, module.dtype("P")).to_numpy()[0])
with pytest.raises(ka.UnsupportedError, match="for gfx90a, .* Build it with --arch gfx942"):
    ka.Module.from_cuda("__global__ void k() {}", arch="gfx90a")["k"][1, 1]()
"""


def test_a_source_is_compiled_for_each_amd_gpu_that_it_meets(needs_gxx):
    result = stand_in.run("-c", ON_A_DEVICE, rocm.find_library("hiprtc").parents[1])
    assert result.returncode == 0, result.stderr
