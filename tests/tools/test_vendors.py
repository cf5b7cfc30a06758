"""The commands for AMD's GPUs, and for both vendors at once."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import kernelabi as ka

BINARIES = Path(__file__).parents[1] / "binaries"
BOTH = "--arch sm_80 --arch gfx942"
KERNELS = """\
import kernelabi as ka

class Cell(ka.Struct):
    kind: ka.u8
    mass: ka.f64

@ka.kernel
def step(cells: ka.MutSlice[Cell], dt: ka.f32) -> None:
    tile = ka.local(512, ka.f64)
    tile[cells[0].kind] = 1.0
    cells[ka.global_id()].mass += tile[cells[1].kind] * ka.f64(dt)
"""
BODY = """\
struct Body { char kind; double4 place; };
extern "C" __global__ void move(Body* bodies) { bodies->place.x += 1; }
"""
HOST_CODE = """\
extern "C" int advance(Body* bodies, hipStream_t stream) {
    move<<<1, 1, 0, stream>>>(bodies);
    return hipGetLastError();
}
"""
MIRROR = """\
import numpy as np
BODY = np.dtype({{"names": ["kind", "place"], "formats": ["i1", "4f8"], "offsets": [0, {0}]}})
"""
CALLER = """\
import ctypes
class Body(ctypes.Structure):
    _fields_ = [
        ("kind", ctypes.c_char), ("_pad", ctypes.c_char * {0}), ("place", ctypes.c_double * 4)
    ]
lib = ctypes.CDLL("libbody.so")
lib.advance.argtypes = [ctypes.POINTER(Body), ctypes.c_void_p]
"""
BIND = """\
from pathlib import Path
import kernelabi as ka

class Body(ka.Struct):
    kind: ka.i8
    place: ka.Vec4[ka.f64]

module = ka.Module.load(Path(__file__).with_name("body.cu"))

@module.bind
def move(bodies: ka.MutPtr[Body]) -> None: ...
"""


@pytest.fixture
def without_rocm(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "nowhere"))


def test_every_command_reads_a_code_object(folder, without_rocm):
    folder["k.hsaco"] = (BINARIES / "table_v1.hsaco").read_bytes()
    folder["host.py"] = "import numpy as np\nPAIR = np.dtype([('count', 'i4'), ('scale', 'f4')])"
    assert "2 kernels and 1 host type" in folder.run("check k.hsaco --type Pair=host.py:PAIR")
    folder.edit("host.py", "f4", "f8")
    assert "scale" in folder.run("check k.hsaco --type Pair=host.py:PAIR", 1)
    folder.run("lock k.hsaco")
    folder.run("check k.hsaco --locked")
    folder["other.cu"] = "__global__ void other() {}"
    assert "`k.hsaco` is locked, but is not among" in folder.run("check --locked", 1)
    assert "Nothing changed" in folder.run(f"diff '{BINARIES / 'table_v1.cubin'}' k.hsaco")
    assert "apply" in folder.run(f"diff kernelabi.lock '{BINARIES / 'debug.hsaco'}'", 1)
    folder.run("bindings k.hsaco -o generated.py")
    subprocess.run([sys.executable, "generated.py"], check=True)


def test_inspect_gives_the_costs_in_the_metadata(folder, without_rocm):
    shown = folder.run(f"inspect '{BINARIES / 'debug.hsaco'}'")
    assert "(gfx90a:xnack-)" in shown and "at most 128 threads" in shown
    assert "5 vector and 6 scalar registers, 256 bytes of shared memory" in shown
    (kernel,) = json.loads(folder.run(f"inspect '{BINARIES / 'debug.hsaco'}' --format json"))[
        "kernels"
    ]
    assert kernel["resources"]["wavefront_size"] == 64


def test_python_kernels_serve_both_vendors(folder, without_rocm):
    folder["sim.py"] = KERNELS
    folder["pyproject.toml"] = """
        [tool.kernelabi]
        modules = ["sim.py"]
        architectures = ["gfx942", "sm_80", "gfx1100"]
    """
    folder.run("lock")
    assert " @ " not in folder["kernelabi.lock"]
    folder.run("check --locked")
    assert "for gfx942: Each thread keeps 4" in folder.run("check --deny local-memory", 1)
    assert "does not read code for AMD" in folder.run("check --warn double-precision")
    assert "vector and" in folder.run("inspect sim.py")

    folder.run("build sim.py -o sim.hsaco")
    assert "Not built for gfx1100, gfx942" in folder.run("build sim.py -o sim.cubin")
    assert "(gfx1100, gfx942)" in folder.run("inspect sim.hsaco")
    assert "Nothing changed" in folder.run("diff sim.cubin sim.hsaco")
    assert ".target sm_80" in folder.run("build sim.py")
    assert "--arch gfx942" in folder.run("build sim.py --arch sm_80 -o other.hsaco", 2)
    assert "-o sim.hsaco" in folder.run("build sim.py --arch gfx942 -o other.cubin", 2)


@pytest.mark.rocm
def test_a_diff_needs_kernels_for_only_one_vendor(folder):
    for name, spelling in (("old.cu", "int"), ("new.cu", "double")):
        folder[name] = f"#ifdef __HIP__\n__global__ void only({spelling} n) {{}}\n#endif\n"
    assert "Old callers break" in folder.run(f"diff old.cu new.cu {BOTH}", 1)
    assert "Nothing changed" in folder.run(f"diff old.cu old.cu {BOTH}")


def test_without_rocm_hip_is_never_counted_as_passed(folder, without_rocm, needs_gxx):
    folder["body.cu"], folder["host.py"] = BODY, MIRROR.format(16)
    assert "hip-runtime-amd" in folder.run(f"check body.cu --type Body=host.py:BODY {BOTH}", 2)
    assert "hip-runtime-amd" in folder.run(f"lock body.cu {BOTH}", 2)
    found = folder.run(f"check . --type Body=host.py:BODY {BOTH}")
    assert "not measured for gfx942" in found and "Checked 1 kernel in 1 file" in found

    (folder.path / "body.cu").unlink()
    folder["body.hip"], folder["host.py"] = BODY, MIRROR.format(32)
    assert "hiprtc did not measure it" in folder.run("check .")
    folder.run("check . --strict", 2)
    found = folder.run("check . --type Body=host.py:BODY")
    assert "hiprtc did not measure it" in found and "1 host type" not in found


def test_without_rocm_a_layout_that_only_hiprtc_knows_is_not_guessed(
    folder, without_rocm, needs_gxx
):
    folder["body.cuh"] = """
        #if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
        struct Body { char kind; alignas(32) double4 place; };
        #else
        struct Body { char kind; float4 place; };
        #endif
    """
    folder["host.py"] = MIRROR.format(32)
    assert "1 host type" in folder.run("check . --strict")
    assert "hiprtc did not measure it for gfx942" in folder.run(f"check . {BOTH}")


def test_host_functions_of_a_hip_file_have_hips_types(folder, without_rocm, needs_gxx):
    folder["body.cpp"] = f"#include <hip/hip_runtime.h>\n{BODY}{HOST_CODE}"
    folder["caller.py"] = CALLER.format(15)
    assert "error[prototype-mismatch]: `advance`" in folder.run("check .", 1)
    folder["caller.py"] = CALLER.format(31)
    assert "1 C function" in folder.run("check .")


@pytest.mark.rocm
@pytest.mark.parametrize("command", ["check body.cu --type Body=host.py:BODY", "check ."])
def test_a_mirror_that_fits_one_vendor_is_reported_as_that(folder, command):
    folder["body.cu"], folder["host.py"] = BODY, MIRROR.format(16)
    folder.run(command)
    assert "It fits CUDA (sm_80), but not HIP (gfx942)." in folder.run(f"{command} {BOTH}", 1)
    folder["host.py"] = MIRROR.format(32)
    assert "It fits HIP (gfx942), but not CUDA (sm_80)." in folder.run(f"{command} {BOTH}", 1)
    folder["host.py"] = MIRROR.format(8)
    assert "It fits" not in folder.run(f"{command} {BOTH}", 1)
    folder.edit("body.cu", "double4", "alignas(32) double4")
    folder["host.py"] = MIRROR.format(32)
    assert "1 host type" in folder.run(f"{command} {BOTH} --strict")


@pytest.mark.rocm
def test_a_bind_is_verified_for_each_vendor(folder):
    folder["body.cu"], folder["sim.py"] = BODY, BIND
    folder.run("check sim.py")
    found = folder.run(f"check sim.py {BOTH}", 1)
    assert "error[bind-mismatch]" in found and "but not HIP (gfx942)" in found


@pytest.mark.rocm
@pytest.mark.parametrize("jobs", [1, 2])
def test_so_is_a_bind_that_the_module_does_not_name(folder, jobs):
    folder["body.cu"] = BODY
    folder["sim.py"] = f"{BIND}KERNELS = [move]\ndel move\n"
    found = folder.run(f"check sim.py {BOTH} -j {jobs}", 1)
    assert "sim.py:10: error[bind-mismatch]" in found and "unreached" not in found


@pytest.mark.parametrize("loaded", ['"body.ptx")', '"body.cu"), arch="sm_80"'])
def test_a_bind_with_only_cudas_code_is_not_passed_for_amd(folder, without_rocm, loaded):
    folder["body.cu"], folder["sim.py"] = BODY, BIND.replace('"body.cu")', loaded)
    folder.run("build body.cu -o body.ptx")
    folder.run("check sim.py --strict")
    found = folder.run(f"check sim.py {BOTH} --strict", 2)
    assert "sim.py:10: note[not-compared]: `move`: its module has no code for gfx942" in found


@pytest.mark.rocm
def test_the_lints_of_a_bind_read_amds_code(folder):
    folder["body.cu"] = """
        __global__ void move(int* x) { volatile int many[99]; many[x[0]] = 1; x[0] = many[x[1]]; }
    """
    folder["sim.py"] = BIND.replace("MutPtr[Body]", "MutPtr[ka.i32]").replace("bodies", "x")
    found = folder.run("check sim.py --arch gfx942 --deny local-memory", 1)
    assert "for gfx942: Each thread keeps" in found


@pytest.mark.rocm
def test_a_built_in_type_is_measured_for_each_vendor(folder):
    folder["k.cu"] = "#include <cuda_runtime.h>\n__global__ void k() {}"
    folder["host.py"] = "import numpy as np\nPLACE = np.dtype([(n, 'f8') for n in 'xyzw'])"
    folder.run("check k.cu --type double4_16a=host.py:PLACE")
    folder.run(f"check k.cu --type double4_16a=host.py:PLACE {BOTH}", 2)  # HIP has no such type.


@pytest.mark.rocm
def test_the_lock_sees_a_vendor_lose_its_last_kernel(folder):
    folder["body.cu"] = kernel = "__global__ void k(int n) {}"
    folder.run(f"lock body.cu {BOTH}")
    folder["body.cu"] = f"#ifndef __HIP__\n{kernel}\n#endif"
    assert "`k`: it is gone" in folder.run(f"check body.cu --locked {BOTH}", 1)
    folder.run(f"lock body.cu {BOTH}")
    assert "Checked 1 kernel" in folder.run(f"check body.cu --locked {BOTH}")
    folder["body.cu"] = kernel
    assert "`k`: it is new" in folder.run(f"check body.cu --locked {BOTH}", 1)


@pytest.mark.parametrize("suffixes", [("", " @ gfx942"), (" @ -DA", " @ gfx90a:xnack- -DA")])
def test_two_lockfiles_are_compared_for_an_architecture_that_only_one_has(folder, suffixes):
    entry = '[sources."k.cu{}".kernels.k]\nparameters = [{{ name = "n", type = "{}" }}]\n'
    folder["same.lock"] = "version = 1\n" + entry.format(suffixes[0], "i32")
    folder["split.lock"] = folder["same.lock"] + entry.format(suffixes[1], "i64")
    found = folder.run("diff same.lock split.lock", 1)
    assert f"For {suffixes[1].removeprefix(' @ ')}: kernel `k`: `n` was int32 and is now" in found
    assert "was int64 and is now int32" in folder.run("diff split.lock same.lock", 1)


def test_a_waived_note_hides_no_other_note_on_its_file(folder, without_rocm):
    folder["sim.py"] = f"{KERNELS}import ctypes\ndef f(): ctypes.CDLL('libx.so').absent(1)\n"
    folder["pyproject.toml"] = """
        [tool.kernelabi]
        waive = [{ name = "step", reason = "It may use doubles." }]
    """
    assert "`absent`" in folder.run("check . --arch gfx942 --warn double-precision --strict", 2)


@pytest.mark.rocm
def test_the_lock_and_diff_see_what_changes_for_one_vendor(folder):
    folder["old.cu"] = folder["new.cu"] = BODY
    folder.run(f"lock new.cu {BOTH}")
    assert "new.cu @ gfx942" in folder["kernelabi.lock"]
    folder.edit("new.cu", "double4 place", "struct alignas(16) { double x, y, z, w; } place")
    folder.run(f"check new.cu --locked {BOTH}", 1)
    for old in ("old.cu", "kernelabi.lock"):
        folder.run(f"diff {old} new.cu")
        assert "For gfx942" in folder.run(f"diff {old} new.cu {BOTH}", 1)


@pytest.mark.rocm
def test_a_hip_file_needs_no_settings(folder, needs_gxx):
    folder["body.hip"] = f"#include <hip/hip_runtime.h>\n{BODY}{HOST_CODE}"
    folder["caller.py"] = CALLER.format(31)
    assert "1 C function, 1 declaration and 1 host type" in folder.run("check . --strict")
    assert "struct Body: size 64, align 32" in folder.run("inspect body.hip")
    folder.run("build body.hip -o body.hsaco")
    assert ka.Module.load("body.hsaco").layout("Body") == ka.Module.load("body.hip").layout("Body")
    folder.run("bindings body.hip -o generated.py")
    subprocess.run([sys.executable, "generated.py"], check=True)


@pytest.mark.rocm
def test_instances_that_were_not_measured_are_named(folder, needs_gxx):
    folder["k.hip"] = """
        template <class T> __global__ void scale(T* x) {}
        __global__ void plain(int n) {}
        void run(float* x) { hipFunctionThatWeLack(); scale<<<1, 1>>>(x); }
    """
    for command in ("lock k.hip", "check k.hip --locked", "inspect k.hip"):
        assert "Host code that may instantiate `scale`" in folder.run(command)
    folder.run("check k.hip --locked --strict", 2)


@pytest.mark.rocm
def test_a_hipcc_command_is_followed(folder, needs_gxx):
    folder["include/lanes.h"] = """
        enum Mode { off, on };
        struct Lanes { REAL each[__AMDGCN_WAVEFRONT_SIZE]; Mode mode; char last; };
    """
    folder["k.cpp"] = '#include "lanes.h"\n__global__ void k(Lanes* lanes) {}'
    folder["host.py"] = """
        import numpy as np
        LANES = np.dtype([("each", "f4", 64), ("mode", "u1"), ("last", "i1")], align=True)
    """

    def check(more, status):
        line = f"/opt/rocm/bin/hipcc -Iinclude -DREAL=float -fshort-enums {more} -c k.cpp"
        entry = {"directory": str(folder.path), "file": "k.cpp", "command": line}
        folder["compile_commands.json"] = json.dumps([entry])
        return folder.run("check k.cpp -p . --type Lanes=host.py:LANES", status)

    assert "1 kernel and 1 host type" in check("--offload-arch=gfx1100 -mwavefrontsize64", 0)
    assert "for gfx1100" in check("--offload-arch=gfx90a --offload-arch=gfx1100", 1)
    assert "names no GPU" in check("", 2)
