import pytest

from kernelabi.amd import linker
from kernelabi.amd.code_object import CodeObject
from kernelabi.nvidia.assemble import assemble
from kernelabi.runtime.memory.strided_kernel import build
from kernelabi.target import Target


def test_a_value_is_read_from_the_parameters_in_place_by_nvidia():
    (kernel,) = assemble(build(Target.named("sm_75"), 8).text, "sm_75").entries.values()
    assert kernel.stack_bytes == 0


@pytest.mark.skipif(not linker.find(), reason="needs AMD's linker")
def test_a_value_is_read_from_the_parameters_in_place_by_amd():
    (kernel,) = CodeObject(build(Target.named("gfx942"), 8).data, "It").kernels.values()
    assert kernel.stack_bytes == 0
