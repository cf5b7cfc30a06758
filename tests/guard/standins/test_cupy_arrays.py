import copy
import pickle

import numpy as np
import pytest

HOST = np.arange(12, dtype=np.float32).reshape(3, 4) % 5


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, x: 2 * x.T @ x - 1,
        lambda xp, x: xp.where(x > 1, xp.sqrt(x), -x).sum(axis=0),
        lambda xp, x: xp.concatenate([x, x[::-1]], axis=1).astype(xp.int16),
        lambda xp, x: x[xp.asarray([2, 0]), 1:][..., None],
        lambda xp, x: x[np.float32(2) < x].clip(0, 3.5),
        lambda xp, x: xp.fft.irfft(xp.fft.rfft(x)),
        lambda xp, x: xp.linalg.svd(x).S,
        lambda xp, x: xp.add.outer(x[0], x[1]),
        lambda xp, x: xp.mgrid[:2, :3] + xp.full_like(x, 3, shape=3),
        lambda xp, x: np.mean(np.exp(x), axis=1),
    ],
)
def test_results_are_numpys_and_stay_on_the_device(cp, compute):
    result = compute(cp, cp.asarray(HOST))
    assert isinstance(result, cp.ndarray) and not isinstance(result, np.ndarray)
    np.testing.assert_array_equal(result.get(), compute(np, HOST), strict=True)


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda cp, x: np.asarray(x), TypeError),
        (lambda cp, x: x + HOST, TypeError),
        (lambda cp, x: HOST * x, TypeError),
        (lambda cp, x: x + [1, 2, 3, 4], TypeError),  # noqa: RUF005
        (lambda cp, x: cp.sqrt(HOST), TypeError),
        (lambda cp, x: cp.concatenate([x, HOST]), TypeError),
        (lambda cp, x: cp.dot(x, HOST.T), TypeError),
        (lambda cp, x: cp.add(x, x, out=HOST.copy()), TypeError),
        (lambda cp, x: x + np.array(1.0), TypeError),
        (lambda cp, x: x.clip(HOST, 3), TypeError),
        (lambda cp, x: cp.histogram(x, weights=HOST), TypeError),
        (lambda cp, x: x.sum(where=x > 1), TypeError),
        (lambda cp, x: cp.full_like(x, HOST), ValueError),
        (lambda cp, x: range(x.astype(int).sum()), TypeError),
        (lambda cp, x: x.set(HOST.astype(float)), TypeError),
        (lambda cp, x: x.__setitem__(..., HOST), ValueError),
        (lambda cp, x: cp.asarray(["text"]), ValueError),
        (lambda cp, x: x.astype(object), ValueError),
        (lambda cp, x: cp.insert, AttributeError),
        (lambda cp, x: cp.cuda.Device(1).use(), RuntimeError),
        (lambda cp, x: cp.ndarray(13, "f4", x.data), RuntimeError),
    ],
)
def test_what_cupy_refuses_is_refused(cp, misuse, error):
    with pytest.raises(error):
        misuse(cp, cp.asarray(HOST))


def test_cupys_differences_from_numpy_are_kept(cp):
    x = cp.asarray(HOST)
    for number in (x.sum(), x[1, 2], cp.allclose(x, x), cp.random.rand()):
        assert isinstance(number, cp.ndarray) and number.shape == ()
    x[0, 0][...] = 9
    assert x.get()[0, 0] == 9
    assert (x.T * 2).flags.c_contiguous and cp.copy(x.T).flags.f_contiguous
    assert cp.arange(3)[[4, -4]].tolist() == [1, 2]
    assert cp.argsort(cp.zeros(100)).tolist() == list(range(100))
    assert (cp.get_array_module(x), cp.get_array_module(HOST)) == (cp, np)
    assert type(cp.mean(HOST)) is np.float32


def test_views_share_memory_and_copies_do_not(cp):
    x = cp.asarray(HOST)
    assert cp.asarray(x) is cp.ascontiguousarray(x) is cp.negative(x, out=x) is x
    assert x[1:, 2].data.ptr == x.data.ptr + 24 and x[1:][1:].base is x
    for other in (x.copy(), cp.array(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert other.data.ptr != x.data.ptr and other.tolist() == x.tolist()
    host = x.get()
    host[...] = 7
    assert x.tolist() == (-HOST).tolist()


def test_allocators_pools_and_raw_copies(cp):
    import cupyx

    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        x = cp.zeros(3, cp.float32)
    assert pool.used_bytes() == 512
    pinned = cupyx.empty_pinned(3, np.float32)
    pinned[:] = 1, 2, 3
    runtime = cp.cuda.runtime
    runtime.memcpyAsync(x.data.ptr, pinned.ctypes.data, 8, runtime.memcpyHostToDevice, 0)
    assert x.tolist() == [1, 2, 0] and cp.asarray(pinned).data.ptr != pinned.ctypes.data
    with pytest.raises(runtime.CUDARuntimeError):
        runtime.memcpy(x.data.ptr, HOST.ctypes.data, 13, runtime.memcpyHostToDevice)
    del x
    assert pool.used_bytes() == 0


def test_streams_nest_and_events_must_be_recorded(cp):
    start, end = cp.cuda.Event(), cp.cuda.Event()
    with cp.cuda.Stream() as stream:
        assert cp.cuda.get_current_stream() is stream
        start.record()
    assert cp.cuda.get_current_stream() is cp.cuda.Stream.null
    with pytest.raises(cp.cuda.runtime.CUDARuntimeError):
        cp.cuda.get_elapsed_time(start, end)
    assert cp.cuda.get_elapsed_time(start, stream.record(end)) > 0


def test_random_numbers_take_a_dtype_and_a_seed(cp):
    draws = []
    for _ in range(2):
        cp.random.seed(3)
        draws.append(cp.random.normal(5, 2, 4000, cp.float32).get())
    assert draws[0].dtype == np.float32 and (draws[0] == draws[1]).all()
    assert (draws[0].mean(), draws[0].std()) == pytest.approx((5, 2), abs=0.2)
    assert cp.random.default_rng(1).random((2, 3), cp.float32).dtype == np.float32


def test_scipy_does_the_work_of_cupyx_scipy(cp):
    ndimage = pytest.importorskip("scipy.ndimage")
    import scipy.fft
    from cupyx.scipy import fft
    from cupyx.scipy.ndimage import median_filter

    cp.testing.assert_array_equal(
        median_filter(cp.asarray(HOST), 3), ndimage.median_filter(HOST, 3)
    )
    with pytest.raises(TypeError):
        median_filter(HOST, 3)
    z = cp.asarray(HOST, cp.complex64)
    with fft.get_fft_plan(z):
        fft.fft2(z, overwrite_x=True)
    with scipy.fft.set_backend(fft):
        cp.testing.assert_allclose(scipy.fft.ifft2(z), HOST, atol=1e-5)
