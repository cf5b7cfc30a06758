"""The real CuPy's arrays, streams and graphs."""

import numpy as np
import pytest

import kernelabi as ka
from kernelabi.cupy import RawKernel, RawModule

CUDA_ONLY = pytest.mark.cuda_only
WEIGH = """
__constant__ float weights[4];
extern "C" __global__ void weigh(float* x, float bias) {
    x[threadIdx.x] = x[threadIdx.x] * weights[threadIdx.x] + bias;
}"""


def test_an_array_is_verified_on_every_launch(cupy, module):
    x = cupy.zeros(4, "f4")
    for _ in range(10):
        module["add"][1, 4](x, 1)
    assert x.tolist() == [10] * 4
    for wrong in (cupy.zeros(4, "f8"), cupy.zeros(8, "f4")[::2]):
        with pytest.raises(ka.AbiError, match="`x`"):
            module["add"][1, 4](wrong, 1)


def test_a_python_kernel_follows_the_strides(cupy):
    @ka.kernel
    def number(m: ka.MutSlice2D[ka.i64]) -> None:
        m[ka.block_idx.x, ka.thread_idx.x] = ka.global_id()

    m = cupy.zeros((3, 2), "i8")
    number[2, 3](m.T[:, ::-1])
    assert m.tolist() == [[2, 5], [1, 4], [0, 3]]


@pytest.mark.parametrize("make_stream", [lambda: None, ka.Stream], ids=["default", "own"])
def test_a_launch_takes_its_turn_on_the_arrays_stream(cupy, module, make_stream):
    ours = make_stream()
    with cupy.cuda.Stream(non_blocking=True) as theirs:
        x = cupy.zeros(4, "f4")
        for _ in range(4):
            module["add_late"][1, 4, theirs](x, 1)
            x *= 2
            module["add_late"][1, 4, ours](x, 1)
            x *= 2
        assert x.tolist() == [510] * 4


def test_a_dropped_array_is_not_reused_under_a_launch(cupy, module):
    stream = cupy.cuda.Stream(non_blocking=True)
    module["add_late"][1, 4, stream](ka.view(cupy.zeros(4, "f4"), ka.f32), 1)
    others = [cupy.zeros(4, "f4") for _ in range(8)]
    ka.synchronize()
    assert not any(other.any() for other in others)


@pytest.mark.parametrize("memory", ["device", "managed"])
@pytest.mark.parametrize("take", [pytest.param("asarray", marks=CUDA_ONLY), "from_dlpack"])
def test_cupy_shares_our_array_after_what_was_queued(cupy, module, take, memory):
    x = ka.zeros(4, ka.f32, memory=memory)
    module["add_late"][1, 4, ka.Stream()](x, 1)
    with cupy.cuda.Stream(non_blocking=True):
        shared = getattr(cupy, take)(x)
        assert (shared.data.ptr, shared.tolist()) == (x.ptr, [1] * 4)


def test_cupy_captures_our_launches(cupy, module):
    x, stream = cupy.zeros(4, "f4"), cupy.cuda.Stream()
    with stream:
        stream.begin_capture()
        for _ in range(5):
            module["add"][1, 4, stream](x, 1)
        graph = stream.end_capture()
        assert x.tolist() == [0] * 4
        graph.launch()
        graph.launch()
        assert x.tolist() == [10] * 4


def test_we_capture_launches_on_cupys_arrays(cupy, module):
    x, stream = cupy.zeros(4, "f4"), ka.Stream()
    with stream.capture() as graph:
        for _ in range(5):
            module["add"][1, 4, stream](x, 1)
    graph.launch(stream)
    graph.launch()
    assert x.tolist() == [10] * 4


@CUDA_ONLY
def test_our_raw_module_gives_what_cupys_does(cupy):
    def result(module):
        x = cupy.arange(4, dtype="f4")
        cupy.ndarray(4, "f4", module.get_global("weights"))[:] = cupy.asarray([4, 3, 2, 1])
        module.get_function("weigh")((1,), (4,), (x, np.float32(0.5)))
        return x.tolist()

    with cupy.cuda.Stream(non_blocking=True):
        assert result(RawModule(code=WEIGH)) == result(cupy.RawModule(code=WEIGH))


@CUDA_ONLY
def test_our_raw_kernel_has_the_attributes_of_cupys(cupy):
    assert RawKernel(WEIGH, "weigh").attributes == cupy.RawKernel(WEIGH, "weigh").attributes
