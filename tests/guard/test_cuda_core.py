"""Launches through the real cuda.core, which needs a GPU or the stand-in driver."""

import ctypes

import numpy as np
import pytest

import kernelabi as ka
from kernelabi.guard import sending

SOURCE = """
extern "C" __global__ void scale(float* x, REAL by, int n) {
    if (threadIdx.x < n) x[threadIdx.x] *= by;
}
extern "C" __global__ void takes_long(long long x) {}
template <class T> __global__ void takes(T x) {}
"""


@pytest.fixture
def core():
    if ka.device().name == "cpu":
        pytest.skip("needs a GPU")
    core = pytest.importorskip("cuda.core")
    core.Device().set_current()
    return core


def compiled(core, target="cubin", **options):
    options = core.ProgramOptions(define_macro=("REAL", "float"), **options)
    program = core.Program(SOURCE, code_type="c++", options=options)
    return program.compile(target, name_expressions=("takes<short>",))


def launch(core, kernel, *arguments):
    core.launch(
        core.Device().default_stream, core.LaunchConfig(grid=1, block=4), kernel, *arguments
    )


def test_numbers_are_judged_as_cuda_core_sends_them(core, session):
    scale, x = compiled(core).get_kernel("scale"), ka.zeros(4, "f4")
    for address in (x.ptr, x.ptr, x.ptr, core.Buffer.from_handle(x.ptr, 16)):
        launch(core, scale, address, np.float32(2), 4)
    launch(core, scale, x.ptr, ctypes.c_float(2), ctypes.c_int(4))
    with pytest.raises(ka.AbiError, match=r"(?s)`by`.*cuda.core sends a Python float"):
        launch(core, scale, x.ptr, 2.0, 4)
    with pytest.raises(ka.AbiError, match="takes 3 arguments"):
        launch(core, scale, x.ptr)
    assert session.summary() == "Verified 5 launches."
    ka.synchronize()


def test_a_template_is_found_by_its_name_expression(core, session):
    with pytest.raises(ka.AbiError, match=r"(?s)takes<short>.*out of range"):
        launch(core, compiled(core).get_kernel("takes<short>"), 1 << 20)


def test_a_kernel_is_followed_through_a_linker(core, session):
    code = compiled(core, relocatable_device_code=True)
    options = core.LinkerOptions(arch=f"sm_{core.Device().arch}")
    linked = core.Linker(code, options=options).link("cubin")
    with pytest.raises(ka.AbiError, match="takes_long"):
        launch(core, linked.get_kernel("takes_long"), np.int32(1))


def test_a_name_imported_earlier_is_guarded_and_then_restored(core, monkeypatch):
    original = core.launch
    monkeypatch.setitem(globals(), "imported", original)
    older = compiled(core).get_kernel("takes_long")
    with ka.guard() as session:
        assert globals()["imported"] is core.launch is not original
        launch(core, older, 1)
    assert globals()["imported"] is core.launch is original
    assert session.summary() == "Verified nothing. Not verified: a cuda.core kernel."


def test_the_bytes_that_the_guard_expects_are_those_that_cuda_core_sends(core, driver):
    kernel = compiled(core).get_kernel("takes_long")
    numbers = [-3, True, 0.5, 1j, np.int16(-2), np.float16(1), np.float64(2), ctypes.c_uint8(9)]
    for value in numbers:
        launch(core, kernel, value)
        assert driver.last_launch().parameters.startswith(sending.by_cuda_core(value).data[:8])
    for value in (None, np.zeros(1), "text", ctypes.c_void_p(8)):
        for send in (sending.by_cuda_core, lambda value: launch(core, kernel, value)):
            with pytest.raises(TypeError):
                send(value)


@pytest.mark.runs_kernels
def test_a_launch_in_a_graph_is_verified(core, session):
    from cuda.core.graph import GraphDefinition

    kernel, config = compiled(core).get_kernel("takes_long"), core.LaunchConfig(grid=1, block=1)
    graph = GraphDefinition()
    node = graph.launch(config, kernel, 1)
    for where in (graph, node):
        with pytest.raises(ka.AbiError):
            where.launch(config, kernel, 0.5)
    assert session.summary() == "Verified 1 launch."
