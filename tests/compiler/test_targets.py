"""Lowering leaves all that is a vendor's own to its back end."""

import re

import pytest

from kernelabi.target import Target
from tests.compiler.cells import run_cell

OWN = {
    "sm_80": r'nvvm|nvptx|ptx_kernel|__nv_|vprintf|byval|syncscope\("device"\)',
    "gfx942": r'amdgcn|amdgpu_kernel|__ocml_|__ockl_|byref|addrspace\(5\)|syncscope\("agent"\)',
}


@pytest.mark.parametrize("arch", OWN)
def test_the_ir_has_nothing_of_the_other_vendor(arch):
    cell = run_cell("""
        @ka.kernel(max_threads=64)
        def k(v: ka.Vec2[f32], x: ka.MutSlice[f32], n: ka.MutSlice[i32]):
            i, own = ka.global_id() + ka.lane_id(), ka.local(1, i32)
            x[i] = ka.math.sin(v.x) + ka.math.rsqrt(ka.warp.shuffle_up(v.y, 1))
            ka.syncthreads()
            ka.grid_sync()
            ka.threadfence()
            ka.warp.sync()
            ka.atomic.add(n, 0, i32(x[0]))
            print(ka.atomic.compare_exchange(own, 0, 1, 2), ka.warp.ballot(i > 0))
    """)
    ir = cell.k._unit(Target.named(arch)).ir
    for each, words in OWN.items():
        assert len(set(re.findall(words, ir))) == (words.count("|") + 1) * (each == arch)
