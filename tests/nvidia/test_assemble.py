import re
import subprocess

import numpy as np
import pytest
from cuda.pathfinder import find_nvidia_binary_utility

import kernelabi as ka
from kernelabi.errors import CompileError
from kernelabi.nvidia import ptxas
from kernelabi.nvidia.assemble import assemble

PTX = """\
.version 8.1
.target sm_75
.address_size 64
.shared .align 4 .b8 tile[128];
.visible .entry empty() { ret; }
.visible .entry k(.param .u8 c, .param .align 16 .b8 s[48], .param .u64 p) {
    .reg .b32 r;
    .reg .b64 a, b;
    .local .align 4 .b8 scratch[256];
    ld.param.u64 a, [p];
    mov.u64 b, scratch;
    add.u64 b, b, a;
    ld.volatile.shared.u32 r, [tile];
    st.local.u32 [b], r;
    ld.local.u32 r, [scratch+4];
    st.global.u32 [a], r;
    ret;
}
.visible .entry large(.param .u8 c, .param .align 4 .b8 s[20000]) { ret; }
"""
DIVIDE = 'extern "C" __global__ void k(float* x, float* y) { x[threadIdx.x] /= y[threadIdx.x]; }'
NESTED = """
extern "C" __global__ void child(int* x) { x[threadIdx.x] = 1; }
extern "C" __global__ void parent(int* x) { child<<<1, 32>>>(x); }
"""


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_90a", "sm_100", "sm_120"])
def test_resources(arch):
    assembly = assemble(PTX, arch)
    k, empty = assembly.entries["k"], assembly.entries["empty"]
    assert assembly.cubin.startswith(b"\x7fELF")
    assert k.parameters == ((0, 1), (16, 48), (64, 8))
    assert assembly.entries["large"].parameters == ((0, 1), (4, 20000))
    assert (k.shared_bytes, k.stack_bytes, k.spill_stores, k.dynamic_stack) == (128, 256, 0, False)
    assert (empty.shared_bytes, empty.stack_bytes, empty.parameters) == (0, 0, ())
    assert k.registers >= empty.registers > 0
    assert k.code_bytes >= empty.code_bytes > 0


def test_a_rejection_is_in_ptxas_own_words():
    with pytest.raises(CompileError, match="Unknown modifier") as caught:
        assemble(PTX.replace("ld.param", "ld.parm"), "sm_80")
    assert caught.value.line == 10


@pytest.mark.parametrize("text", ["", "not ptx", PTX[:200]])
def test_garbage_is_a_compile_error(text):
    with pytest.raises(CompileError):
        assemble(text, "sm_80")


@pytest.mark.parametrize("arch", ["sm_1", "sm_70", "sm_999", "xx sm_80 yy", ""])
def test_an_unknown_architecture(arch):
    with pytest.raises(CompileError, match="no architecture"):
        assemble(PTX, arch)


def by_ptxas(text, folder, *options):
    (folder / "k.ptx").write_text(text)
    command = [find_nvidia_binary_utility("ptxas"), "-v", "-arch=sm_80", *options, "k.ptx"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    return int(re.search(r"Used (\d+) registers", log)[1])


def test_a_program_that_calls_functions_has_the_registers_of_plain_ptxas(tmp_path):
    text = ka.Module.from_cuda(DIVIDE).ptx
    registers = assemble(text, "sm_80").entries["k"].registers
    assert registers == by_ptxas(text, tmp_path) < by_ptxas(text, tmp_path, "-c")


@pytest.mark.parametrize("programs", [[], ["/missing/ptxas"]])
def test_nvjitlink_stands_in_for_a_ptxas_that_does_not_start(monkeypatch, programs):
    monkeypatch.setattr(ptxas, "programs", lambda: programs)
    assert assemble(f"{PTX}// {programs}", "sm_90").entries["k"].shared_bytes == 128


def test_ptx_newer_than_the_assembler_names_both_versions():
    with pytest.raises(CompileError, match=r"version 99\.0, .* up to \d\.\d\..*pip install"):
        assemble(PTX.replace("8.1", "99.0"), "sm_80")


def test_a_kernel_that_launches_a_kernel_is_linked_with_the_device_runtime(tmp_path):
    module = ka.Module.from_cuda(NESTED, ["-rdc=true"])
    assert set(assemble(module.ptx, "sm_90").entries) == {"parent", "child"}
    module.save(tmp_path / "nested.cubin")
    assert set(ka.Module.load(tmp_path / "nested.cubin").kernels) == {"parent", "child"}
    with pytest.raises(ka.UnsupportedError, match="CPU device cannot run"):
        module["parent"].launch(ka.LaunchConfig(1, 1, device="cpu"), np.zeros(32, np.int32))


def test_a_crash_of_ptxas_points_at_the_code():
    """ptxas 13 gets a segmentation fault here. Another release may refuse the line properly."""
    body = ".reg .f32 x, d; ld.global.f32 x, [a]; add.f32 d, x+1, x; st.global.f32 [a], d;"
    wrong = PTX.replace("st.global.u32 [a], r;", body)
    with pytest.raises(CompileError, match=r"ptxas (crashed on this code: SIG|rejects this PTX)"):
        assemble(wrong, "sm_80")
