import numpy as np
import pytest

import kernelabi as ka

SOURCE = """
__constant__ float gain;
template <class T> __global__ void twice(T* x) { x[threadIdx.x] *= 2; }
__global__ void mangled() {}
extern "C" {
__global__ void copy(const float* in, float* out) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void store(float value, float* out) { *out = value * gain; }
__global__ void last(float* out, int at) {
    extern __shared__ float tile[];
    tile[at] = 5;
    *out = ((volatile float*)tile)[at];
}
}"""


@pytest.fixture
def module(cp):
    return cp.RawModule(code=SOURCE, name_expressions=["twice<short>"])


@pytest.fixture
def read(cp, module):
    def read(x, count):
        out = cp.empty(count, cp.float32)
        module.get_function("copy")((1,), (count,), (x, out))
        return out.tolist()

    return read


@pytest.mark.parametrize(
    "make",
    [
        lambda cp: cp.ones(5, cp.float32),
        lambda cp: cp.arange(5).astype(cp.float32),
        lambda cp: cp.ones(10, cp.float32)[::2] + 1,
    ],
)
def test_an_overrun_of_one_element_faults_and_names_the_kernel(cp, read, make):
    assert len(read(make(cp), 5)) == 5
    with pytest.raises(ka.DeviceFault, match=r"(?s)`copy` faulted.*4 bytes past the end of `in`"):
        read(make(cp), 6)


@pytest.mark.parametrize(
    "write_two",
    [
        lambda cp, x: x[:2].fill(1),
        lambda cp, x: x.__setitem__([1, 0], 1),
        lambda cp, x: (x[::2].fill(1), x[1:2].set(np.ones(1, np.float32))),
        lambda cp, x: cp.copyto(x[1::-1], 1),
        lambda cp, x: cp.add(cp.zeros(2, cp.float32), 1, x[:2]),
    ],
)
def test_the_sanitizer_knows_which_elements_the_host_wrote(cp, read, write_two):
    x = cp.empty(4, cp.float32)
    write_two(cp, x)
    assert read(x, 2) == [1, 1]
    with pytest.raises(ka.DeviceFault, match="uninitialized"):
        read(x, 4)


def test_a_module_keeps_its_variables_in_another_folder(cp, module, tmp_path, monkeypatch):
    address = module.get_global("gain").ptr
    monkeypatch.chdir(tmp_path)
    assert module.get_global("gain").ptr == address
    assert module.get_function("store").kernel.module is module.module


def test_bytes_arrive_unchecked_and_constants_can_be_set(cp, module):
    cp.ndarray((), cp.float32, module.get_global("gain"))[...] = 1
    out, store = cp.zeros(1, cp.float32), module.get_function("store")
    store((1,), (1,), (cp.float32(0.1), out))
    assert out.get() == np.float32(0.1)
    store((1,), (1,), (0.1, out))
    assert out.get() == np.array([0.1]).view(np.float32)[0]


def test_kernels_are_found_by_symbol_or_name_expression(cp, module):
    x = cp.arange(3, dtype=cp.int16)
    module.get_function("twice<short>")((1,), (3,), (x,))
    assert x.tolist() == [0, 2, 4]
    with pytest.raises(cp.cuda.driver.CUDADriverError, match=r"CUDA_ERROR_NOT_FOUND.*extern"):
        module.get_function("mangled")
    with pytest.raises(cp.cuda.compiler.CompileException, match="undefined"):
        cp.RawKernel("__global__ void k() { nothing; }", "k").compile()


def test_what_a_gpu_refuses_is_refused(cp, module):
    out, last = cp.zeros(1, cp.float32), module.get_function("last")
    for grid, block, shared in [((1,), (33, 32), 4), ((1, 65536), (1,), 4), ((1,), (1,), 49153)]:
        with pytest.raises(cp.cuda.driver.CUDADriverError, match="CUDA_ERROR_INVALID_VALUE"):
            last(grid, block, (out, 0), shared_mem=shared)
    for grid, args in [(1, (out, 0)), ((1,), (np.zeros(2), 0)), ((1,), ([1.0], 0))]:
        with pytest.raises(TypeError):
            last(grid, (1,), args)
    last.max_dynamic_shared_size_bytes = 64 << 10
    last((1,), (1,), (out, 16383), shared_mem=64 << 10)
    assert out.tolist() == [5] and last.attributes["num_regs"] > 0


def test_the_versions_tell_the_code_from_the_device(cp):
    kernel = cp.RawKernel('extern "C" __global__ void k() {}', "k", ("-arch=compute_75",))
    assert (kernel.ptx_version, kernel.binary_version) == (75, 80)


def test_the_limit_on_dynamic_shared_memory_belongs_to_the_loaded_kernel(module):
    module.get_function("last").max_dynamic_shared_size_bytes = 50_000
    assert module.get_function("last").attributes["max_dynamic_shared_size_bytes"] == 50_000
    for size in (-1, 1 << 30):
        with pytest.raises(RuntimeError, match="CUDA_ERROR_INVALID_VALUE"):
            module.get_function("last").max_dynamic_shared_size_bytes = size


def test_an_elementwise_kernel_broadcasts_and_takes_raw_arrays(cp):
    kernel = cp.ElementwiseKernel(
        "T x, T y, raw int32 table, float16 half",
        "T z",
        "z = x * y + table[_ind.size() - 1 - i] + half",
        "blend",
    )
    x, y, table = np.arange(6.0).reshape(2, 3).T, np.array([1.0, 2]), np.arange(12, dtype="i4")
    z = kernel(cp.asarray(x), cp.asarray(y), cp.asarray(table)[::2], 0.5)
    np.testing.assert_array_equal(z.get(), x * y + table[::2][::-1].reshape(3, 2) + 0.5)
    with pytest.raises(TypeError, match="mismatched"):
        kernel(cp.ones(2), cp.ones(2, cp.float32), cp.asarray(table), 0.5)


@pytest.mark.parametrize("options", [{}, {"axis": 1}, {"axis": (0, 2), "keepdims": True}])
def test_a_reduction_kernel(cp, options):
    length = cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "length")
    x = np.arange(2 * 3 * 101.0).reshape(2, 3, 101)
    expected = np.sqrt((x * x).sum(**options))
    np.testing.assert_allclose(length(cp.asarray(x), **options).get(), expected, strict=True)
