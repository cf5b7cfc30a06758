"""Calls of PyCUDA's functions. On a GPU they need the real PyCUDA, and are skipped without it."""

import numpy as np
import pytest

import kernelabi as ka

SOURCE = """
struct Box { double side; int id; };
__global__ void blend(float* out, const float* in, int n, float share) {
    if (threadIdx.x < n) out[threadIdx.x] = in[threadIdx.x] * share;
}
__global__ void unpack(double* out, int n, Box box) { *out = n + box.side + box.id; }
__global__ void count_first(int n, int* out) { *out = n; }
__global__ void shift(float* out, float3 by) { *out = by.x + by.y * by.z; }
"""
BOX = np.dtype([("side", "f8"), ("id", "i4")], align=True)
BLOCK = (4, 1, 1)


class PyCuda:
    def __init__(self):
        from pycuda import compiler, driver, gpuarray

        self.driver, self.gpuarray = driver, gpuarray
        self.function = compiler.SourceModule(SOURCE).get_function


@pytest.fixture
def cuda(session):
    driver = pytest.importorskip("pycuda.driver")
    driver.init()
    context = driver.Device(0).retain_primary_context()
    context.push()
    yield PyCuda()
    context.pop()


def test_arrays_are_verified_inside_handlers_and_gpuarrays(cuda, session):
    blend, numbers = cuda.function("blend"), (np.int32(2), np.float32(3))
    out, ones = np.zeros(2, "f4"), np.ones(2, "f4")
    on_device = cuda.gpuarray.to_gpu(ones)
    for source in (cuda.driver.In(ones), on_device, on_device.gpudata, np.uintp(on_device.ptr)):
        blend(cuda.driver.Out(out), source, *numbers, block=BLOCK)
        assert out.tolist() == [3, 3]
    assert session.summary().startswith("Verified 4 launches.")
    for _ in range(3):
        blend(on_device, on_device, *numbers, block=BLOCK)
    for wrong in (cuda.driver.InOut(np.ones(2)), cuda.gpuarray.to_gpu(np.ones(2)), ones):
        with pytest.raises(ka.AbiError, match="`in`"):
            blend(on_device, wrong, *numbers, block=BLOCK)


def test_a_wider_scalar_is_an_error_only_where_it_moves_another(cuda):
    x, out = cuda.gpuarray.empty(4, "f4"), np.zeros(1, "i4")
    with pytest.raises(ka.AbiError, match=r"(?s)`n`.*moves the later arguments"):
        cuda.function("blend")(x, x, np.int64(2), np.float32(1), block=BLOCK)
    with pytest.warns(ka.AbiWarning, match="only while the value fits"):
        cuda.function("count_first")(np.int64(7), cuda.driver.Out(out), block=BLOCK)
    assert out[0] == 7


def test_a_struct_is_not_aligned_unless_the_program_pads_it(cuda):
    unpack, out, box = cuda.function("unpack"), np.zeros(1), np.array((0.5, 2), BOX)[()]
    with pytest.raises(ka.AbiError, match=r"(?s)byte 12.*byte 16.*np.void\(4\)"):
        unpack(cuda.driver.Out(out), np.int32(1), box, block=BLOCK)
    unpack(cuda.driver.Out(out), np.int32(1), np.void(4), box, block=BLOCK)
    assert out[0] == 3.5


def test_a_struct_may_come_as_its_members_or_as_an_array(cuda):
    shift, out, by = cuda.function("shift"), np.zeros(1, "f4"), np.array([1, 2, 3], "f4")
    for parts in ([by], list(by)):
        shift(cuda.driver.Out(out), *parts, block=BLOCK)
        assert out[0] == 7
    with pytest.raises(ka.AbiError, match="`by`"):
        shift(cuda.driver.Out(out), by.astype("i4"), block=BLOCK)


def test_a_struct_given_as_bytes_runs_and_is_not_counted(cuda, session):
    out = np.zeros(1, "f4")
    by = np.void(np.array([1, 2, 3], "f4").tobytes())
    cuda.function("shift")(cuda.driver.Out(out), by, block=BLOCK)
    assert out[0] == 7 and session.summary() == "Verified nothing. Not verified: shift."


def test_each_prepared_call_is_held_to_the_format_of_that_moment(cuda, session):
    blend, x = cuda.function("blend"), cuda.gpuarray.to_gpu(np.ones(2, "f4"))
    arguments, stream = (x.gpudata, x.gpudata, 2, 2), cuda.driver.Stream()
    calls = [
        lambda: blend.prepared_call((1, 1), BLOCK, *arguments),
        lambda: blend.prepared_timed_call((1, 1), BLOCK, *arguments),
        lambda: blend.prepared_async_call((1, 1), BLOCK, stream, *arguments),
    ]
    for call in calls:
        blend.prepare(["P", None, np.int32, np.float32])
        call()
        stream.synchronize()
        blend.prepare("PPii")
        with pytest.raises(ka.AbiError, match=r"(?s)`share`.*`f` in the format"):
            call()
    assert x.get().tolist() == [8, 8] and session.summary().startswith("Verified 3 launches.")


def test_pycuda_refuses_a_python_number_in_its_own_words(cuda):
    with pytest.raises(TypeError, match="invalid type on parameter #0"):
        cuda.function("count_first")(1, np.uintp(0), block=BLOCK)


def test_pycudas_own_kernels_are_left_alone(cuda, session):
    assert (cuda.gpuarray.to_gpu(np.ones(2, "f4")) * 2).get().tolist() == [2, 2]
    assert session.summary() == "Verified nothing."


def test_a_built_file_is_verified_by_its_tables(cuda, tmp_path):
    ka.Module.from_cuda('extern "C" __global__ void k(float x) {}').save(tmp_path / "k.ptx")
    with pytest.raises(ka.AbiError, match="`x`"):
        cuda.driver.module_from_file(str(tmp_path / "k.ptx")).get_function("k")(
            np.int32(1), block=BLOCK
        )
