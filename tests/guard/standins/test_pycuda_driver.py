import threading

import numpy as np
import pytest

import kernelabi as ka

SOURCE = """
#include <stdint.h>
__device__ uint launches;
__global__ void scale(float* out, const float* in, int8_t sign, double by) {
    out[threadIdx.x] = sign * by * in[threadIdx.x] + (float)M_PI * 0;
    atomicAdd(&launches, 1);
}"""
X = np.arange(4, dtype=np.float32)
ONE_BLOCK = {"block": (4, 1, 1)}


@pytest.fixture
def module(drv):
    from pycuda.compiler import SourceModule

    return SourceModule(SOURCE)


def test_each_kind_of_memory_reaches_a_kernel(drv, gpuarray, module):
    managed = drv.managed_zeros(4, np.float32)
    managed += X
    pinned = drv.pagelocked_zeros_like(X)
    pinned += X
    mapped = np.intp(pinned.base.get_device_pointer())
    for source in (drv.In(X), drv.to_device(X), gpuarray.to_gpu(X), managed, mapped):
        out = np.empty_like(X)
        module.get_function("scale")(drv.Out(out), source, np.int8(-1), np.float64(2), **ONE_BLOCK)
        assert out.tolist() == [0, -2, -4, -6]


@pytest.mark.parametrize("dtype", ["<f4", ">i2", np.dtype("u1, f8", align=True)])
def test_host_memory_has_its_dtype_and_its_allocation_as_base(drv, dtype):
    array = drv.pagelocked_empty((2, 3), dtype, "F")
    assert (array.dtype, array.shape, np.isfortran(array)) == (dtype, (2, 3), True)
    assert array.base.get_device_pointer() == array.ctypes.data


def test_each_module_has_its_own_variables(drv, gpuarray, module):
    from pycuda.compiler import SourceModule

    x = gpuarray.to_gpu(X)
    module.get_function("scale").prepare("PPbd").prepared_call(
        (1, 1), (4, 1, 1), x.ptr, x.ptr, 1, 3
    )
    assert x.get().tolist() == [0, 3, 6, 9]
    other = SourceModule(SOURCE)
    counters = [each.get_global("launches")[0] for each in (module, other)]
    assert [drv.from_device(each, (), np.uint32) for each in counters] == [4, 0]


def test_faults_name_the_kernel(drv, gpuarray, module):
    out, scalars = gpuarray.zeros(4, np.float32), (np.int8(1), np.float64(1))
    freed = drv.to_device(X)
    freed.free()
    for source, words in [
        (gpuarray.to_gpu(X[:3]) * 2, "past the end of `in`"),
        (gpuarray.empty(4, np.float32), "uninitialized"),
        (freed, "out-of-bounds|uninitialized"),  # another allocation may have taken its place
    ]:
        with pytest.raises(ka.DeviceFault, match=f"(?s)`scale` faulted.*({words})"):
            module.get_function("scale")(out, source, *scalars, **ONE_BLOCK)


def test_what_pycuda_and_the_driver_refuse_is_refused(drv, module):
    scale, x = module.get_function("scale"), drv.to_device(X)
    right = x, x, np.int8(1), np.float64(1)
    for error, misuse in [
        (TypeError, lambda: scale(x, x, 1, 1.0, **ONE_BLOCK)),
        (TypeError, lambda: scale(*right, block=(4,))),
        (drv.LogicError, lambda: scale(*right, block=(1025, 1, 1))),
        (drv.LogicError, lambda: scale(*right, shared=49153, **ONE_BLOCK)),
        (drv.LaunchError, lambda: scale(*right, np.int32(1), **ONE_BLOCK)),
        (drv.LogicError, lambda: module.get_function("other")),
        (drv.LogicError, lambda: drv.memcpy_htod(x, np.zeros(5, np.float32))),
        (ValueError, lambda: drv.memcpy_htod(x, X[::2])),
    ]:
        with pytest.raises(error):
            misuse()


def test_a_thread_needs_a_context(drv):
    outcomes = []

    def work():
        with pytest.raises(drv.LogicError, match="no currently active context"):
            drv.mem_alloc(4)
        drv.Device(0).make_context()
        outcomes.append(type(drv.mem_alloc(4)))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert outcomes == [drv.DeviceAllocation]


def test_a_pitched_copy(drv):
    host, back = np.arange(6, dtype=np.int32).reshape(2, 3), np.zeros((2, 128), np.int32)
    device, pitch = drv.mem_alloc_pitch(12, 2, 4)
    copy = drv.Memcpy2D()
    copy.set_src_host(host)
    copy.set_dst_device(device)
    copy.width_in_bytes, copy.src_pitch, copy.dst_pitch, copy.height = 12, 12, pitch, 2
    copy(aligned=True)
    drv.memcpy_dtoh(back, device)
    assert back[:, :3].tolist() == host.tolist()


def test_a_source_for_a_gpu_that_cuda_has_dropped_still_compiles(drv):
    from pycuda.compiler import SourceModule

    module = SourceModule("__global__ void k() {}", options=["-arch=sm_61"])
    assert module.get_function("k").ptx_version == 75  # This is the oldest that CUDA 13 has.
