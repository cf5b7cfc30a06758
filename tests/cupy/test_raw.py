"""Kernels as CuPy's users write them, with numpy in CuPy's place."""

import pickle
import sys

import numpy as np
import pytest

import kernelabi as ka
from kernelabi.cupy import RawKernel, RawModule
from tests import stand_in

SCALE = """
extern "C" __global__ void scale(float* x, float factor, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= factor + BIAS;
}
"""
MODULE = """
struct Line { int steps; double slope; };
__constant__ float weights[4];
__device__ int launches;

template <typename T> __global__ void weigh(T* x) {
    x[threadIdx.x] *= weights[threadIdx.x];
    if (threadIdx.x == 0) ++launches;
}
extern "C" __global__ void draw(Line line, double* y) { y[threadIdx.x] = line.steps * line.slope; }
extern "C" __global__ void __launch_bounds__(128) reverse(int* x) {
    __shared__ int count[2];
    extern __shared__ int held[];
    count[0] = blockDim.x;
    held[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = held[count[0] - 1 - threadIdx.x];
}
"""
LINE = [("steps", "i4"), ("slope", "f8")]


@pytest.fixture
def scale():
    return RawKernel(SCALE, "scale", ("-DBIAS=1", "--std=c++11"))


@pytest.fixture
def module():
    return RawModule(code=MODULE, name_expressions=["weigh<float>", "weigh<double>"])


def test_python_scalars_arrive_as_the_kernel_declares_them(scale):
    x = np.arange(5, dtype=np.float32)
    scale((1,), (8,), (x, 2.0, 5))
    assert x.tolist() == [0, 3, 6, 9, 12]


def test_a_wrong_dtype_is_refused(scale):
    with pytest.raises(ka.AbiError, match="`x`"):
        scale((1,), (8,), (np.arange(5.0), 2.0, 5))


def test_a_struct_goes_by_value_as_an_array_of_one_element(module):
    y, draw = np.zeros(1), module.get_function("draw")
    draw((1,), (1,), (np.array([(3, 0.5)], np.dtype(LINE, align=True)), y))
    assert y[0] == 1.5
    with pytest.raises(ka.AbiError, match="slope"):
        draw((1,), (1,), (np.array([(3, 0.5)], LINE), y))


def test_dynamic_shared_memory(module):
    x = np.arange(64, dtype=np.int32)
    module.get_function("reverse")((1,), (64,), (x,), shared_mem=x.nbytes)
    assert x.tolist() == list(range(63, -1, -1))


@pytest.mark.skipif("ka.device().name != 'cpu'", reason="on a GPU, globals are CuPy's memory")
def test_templates_share_the_variables_that_get_global_reaches(module):
    np.ndarray(4, np.float32, module.get_global("weights"))[:] = [1, 2, 3, 4]
    for name, dtype in (("weigh<float>", "f4"), ("weigh<double>", "f8")):
        x = np.full(4, 2, dtype)
        module.get_function(name)((1,), (4,), (x,))
        assert x.tolist() == [2, 4, 6, 8]
    assert np.ndarray((), np.int32, module.get_global("launches")) == 2


def test_cupys_complex_header():
    code = """
    #include <cupy/complex.cuh>
    extern "C" __global__ void turn(complex<float>* z, complex<float> by) {
        z[threadIdx.x] = 2 * thrust::conj(z[threadIdx.x]) * by / 2.0;
    }"""
    z = np.array([1 + 2j, 3 - 1j], np.complex64)
    RawKernel(code, "turn", ("--std=c++11",))((1,), (2,), (z, 2j))
    assert z.tolist() == [4 + 2j, -2 + 6j]


def test_cucomplex_needs_no_translation():
    code = """
    #include <cuComplex.h>
    extern "C" __global__ void square(cuFloatComplex* z) { *z = cuCmulf(*z, *z); }"""
    z = np.array([1 + 2j], np.complex64)
    RawKernel(code, "square", translate_cucomplex=True)((1,), (1,), (z,))
    assert z[0] == -3 + 4j


@pytest.mark.parametrize(("options", "is_flushed"), [((), True), (("-ftz=false",), False)])
def test_subnormals_are_flushed_as_cupy_does(options, is_flushed):
    x = np.array([1e-40], np.float32)
    RawKernel(SCALE, "scale", ("-DBIAS=0", *options))((1,), (1,), (x, 2, 1))
    assert (x[0] == 0) == is_flushed


def test_attributes(module):
    reverse = module.get_function("reverse")
    attributes = reverse.attributes
    assert attributes["max_threads_per_block"] == 128
    assert attributes["const_size_bytes"] == 16
    assert 4 <= attributes["shared_size_bytes"] <= 16
    assert attributes["num_regs"] > 0 == attributes["local_size_bytes"]
    reverse.max_dynamic_shared_size_bytes = 60_000
    assert reverse.max_dynamic_shared_size_bytes == 60_000
    with pytest.raises(ka.LaunchError, match="at most"):
        reverse.max_dynamic_shared_size_bytes = 1 << 30


def test_saved_ptx_and_pickles_launch(scale, tmp_path):
    (tmp_path / "scale.ptx").write_text(scale.kernel.ptx)
    loaded = RawModule(path=tmp_path / "scale.ptx").get_function("scale")
    x = np.ones(1, np.float32)
    for kernel in (loaded, pickle.loads(pickle.dumps(scale)), pickle.loads(pickle.dumps(loaded))):
        kernel((1,), (1,), (x, 1, 1))
    assert x[0] == 8


def test_the_nvcc_backend_takes_host_code(needs_nvcc):
    code = f"#include <vector>\n{SCALE}\nint main() {{ std::vector<int> unused; }}"
    x = np.ones(1, np.float32)
    RawKernel(code, "scale", ("-DBIAS=0",), backend="nvcc")((1,), (1,), (x, 3, 1))
    assert x[0] == 3


@pytest.mark.parametrize(
    ("attempt", "name"),
    [
        (lambda: RawKernel(SCALE, "scale", jitify=True), "jitify"),
        (lambda: RawModule(path="kernels.cubin"), "kernels.cubin"),
        (lambda: RawModule(code=MODULE).compile(log_stream=sys.stdout), "log_stream"),
        (lambda: setattr(RawKernel("", "k"), "preferred_shared_memory_carveout", 50), "carveout"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(attempt, name):
    with pytest.raises(ka.UnsupportedError, match=name):
        attempt()


def test_an_integer_for_a_pointer_is_an_address():
    x = ka.to_device(np.ones(2, np.float32))
    RawKernel(SCALE, "scale", ("-DBIAS=0",))((1,), (2,), (int(x.ptr), 3, 2))
    assert x.to_numpy().tolist() == [3, 3]


def test_a_lone_argument_needs_its_comma(module):
    with pytest.raises(ka.LaunchError, match=r"\(x,\)"):
        module.get_function("reverse")((1,), (1,), (np.zeros(1, np.int32)))


ON_CUPYS_STREAM = f"""
import importlib.machinery, sys, types
import kernelabi as ka
from kernelabi.cupy import RawKernel

ours = ka.Stream("cuda:1")
current = types.SimpleNamespace(ptr=ours.handle, synchronize=None)
cupy = sys.modules["cupy"] = types.ModuleType("cupy")
cupy.__spec__ = importlib.machinery.ModuleSpec("cupy", None)
cupy.cuda = types.SimpleNamespace(
    runtime=types.SimpleNamespace(getDevice=lambda: 1),
    get_current_stream={{1: current}}.get,
)
kernel = RawKernel({SCALE!r}, "scale", ("-DBIAS=0",))
streams = []
with ka.driver.override(cuLaunchKernel=lambda *given: (streams.append(int(given[8])) or 0,)):
    kernel((1,), (1,), (None, 1, 0))
assert streams == [ours.handle], streams
"""


def test_a_launch_goes_to_cupys_current_device_and_stream():
    done = stand_in.run("-c", ON_CUPYS_STREAM)
    assert done.returncode == 0, done.stderr
