"""A Python kernel must order memory and talk to the host as the same kernel in HIP C++ does."""

import re

import llvmlite.binding as llvm
import pytest

from kernelabi.amd import hiprtc
from tests.amd.wavefronts import listings
from tests.compiler.cells import kernel_of

pytestmark = pytest.mark.rocm

PYTHON = """
    i = ka.thread_idx.x
    x[i] = ka.warp.shuffle_down(x[i], 1)
    ka.syncthreads()
    n[i] = ka.atomic.add(n, 0, i32(ka.warp.ballot(x[i + 1] > 0)))
    n[i] = ka.atomic.max(n, 1, n[i])
    n[i] = ka.atomic.xor(n, 2, n[i])
    n[i] = ka.atomic.exchange(n, 3, n[i])
    n[i] = ka.atomic.compare_exchange(n, 4, n[i], 7)
    ka.threadfence()
    x[i] = ka.atomic.add(x, 0, x[i])
    print(f"{i} {x[i]:.2f} {n[i] > 0}")
"""
HIP = rb"""
extern "C" __global__ void k(float* x, int* n) {
    long long i = threadIdx.x;
    x[i] = __shfl_down(x[i], 1);
    __syncthreads();
    n[i] = atomicAdd(n, int(__ballot(x[i + 1] > 0)));
    n[i] = atomicMax(n + 1, n[i]);
    n[i] = atomicXor(n + 2, n[i]);
    n[i] = atomicExch(n + 3, n[i]);
    n[i] = atomicCAS(n + 4, n[i], 7);
    __threadfence();
    x[i] = atomicAdd(x, x[i]);
    printf("%lld %.2f %s\n", i, x[i], n[i] > 0 ? "True" : "False");
}"""
STEP = re.compile(
    r"fence .*\) \w+|(atomicrmw \w+|cmpxchg) .* (syncscope\S+ \w+)"
    r"|@llvm\.amdgcn\.(s\.barrier|ds\.bpermute|mbcnt\.lo)|@__ockl_printf_\w+"
)


def steps(ir):
    body = ir.partition("amdgpu_kernel void @k(")[2].partition("\n}")[0]
    body = body.replace("agent-one-as", "agent")  # Ours also orders the other address spaces.
    return [" ".join(filter(None, found.groups())) or found[0] for found in STEP.finditer(body)]


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_barriers_fences_atomics_and_print(arch, tmp_path):
    compiled = hiprtc.compile_code(HIP, arch, ["-O3", "-fgpu-rdc"], tmp_path)
    assert compiled.code, compiled.log
    theirs = steps(str(llvm.parse_bitcode(compiled.code, llvm.create_context())))
    kernel = kernel_of("x: ka.MutSlice[f32], n: ka.MutSlice[i32]", PYTHON, "boundscheck=False")
    assert steps(listings(kernel, arch)[0]) == theirs
