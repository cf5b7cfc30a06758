import numpy as np
import pytest

HOST = np.arange(1, 13, dtype=np.float32).reshape(3, 4)


def test_arithmetic_and_reductions_are_numpys(gpuarray):
    from pycuda import cumath

    x = gpuarray.to_gpu(HOST)
    y = cumath.sqrt(2 * x + x**2) / gpuarray.max(x)
    y -= 1
    expected = np.sqrt(2 * HOST + HOST**2) / 12 - 1
    np.testing.assert_array_equal(y.get(), expected, strict=True)
    assert gpuarray.dot(x, x).get() == (HOST**2).sum() and gpuarray.sum(x).shape == ()
    assert x[1:, ::2].get().tolist() == HOST[1:, ::2].tolist() and x[1].ptr == x.ptr + 16


def test_pycudas_differences_from_numpy_are_kept(gpuarray):
    x, whole = gpuarray.to_gpu(HOST), gpuarray.to_gpu(np.array([7, -7], np.int32))
    assert (x > 6).dtype == np.float32
    assert (whole / gpuarray.to_gpu(np.array([2, 2], np.int32))).get().tolist() == [3, -3]
    for error, misuse in [
        (RuntimeError, lambda: x[:, ::2] + 1),
        (NotImplementedError, lambda: x + x[0]),
        (IndexError, lambda: x[[0, 1]]),
        (ValueError, lambda: x.set(HOST.astype(float))),
    ]:
        with pytest.raises(error):
            misuse()


def test_generated_kernels(gpuarray):
    from pycuda.elementwise import ElementwiseKernel
    from pycuda.reduction import ReductionKernel
    from pycuda.scan import ExclusiveScanKernel

    x, z = gpuarray.arange(700, dtype=np.int32), gpuarray.zeros(700, np.complex64)
    turn = ElementwiseKernel(
        "pycuda::complex<float> by, const int *x, pycuda::complex<float> z[]",
        "z[i] = by * float(x[i])",
    )
    turn(2j, x, z, slice=slice(1, None, 2))
    assert z.get().tolist() == [2j * n * (n % 2) for n in range(700)]
    squares = ReductionKernel(np.int64, "0", "a + b", "x[i] * x[i]", "int *x")
    assert squares(x).get() == sum(n * n for n in range(700))
    sums = ExclusiveScanKernel(np.int32, "a + b", "0")(x)
    assert sums.get().tolist() == [n * (n - 1) // 2 for n in range(700)]
