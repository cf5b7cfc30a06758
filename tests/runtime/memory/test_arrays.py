"""DeviceArrays behave as numpy's do, on whichever device is the default."""

import gc
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices
from numpy.testing import assert_array_equal

import kernelabi as ka

CUBE = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
PAIR = np.dtype([("id", "u1"), ("mass", "f8")], align=True)


@pytest.mark.parametrize(
    "host",
    [
        CUBE,
        CUBE.T,
        CUBE[::-1, 1:, ::2],
        np.broadcast_to(np.float32(2), (2, 3)),
        np.array(1.5),
        np.zeros((0, 3)),
        np.array([(1, 2.5), (3, 4.5)], PAIR)[::-1],
        np.arange(3).astype(ml_dtypes.bfloat16),
    ],
)
@pytest.mark.parametrize("memory", ["device", "pinned", "managed"])
def test_an_array_comes_back_as_it_went(host, memory):
    array = ka.to_device(host, memory=memory)
    assert (array.shape, array.dtype, array.nbytes) == (host.shape, host.dtype, host.nbytes)
    assert_array_equal(array.to_numpy(), host, strict=True)
    assert_array_equal(np.asarray(array), host, strict=True)


@settings(max_examples=150)
@given(basic_indices(CUBE.shape, allow_newaxis=True))
def test_slices_are_numpys(index):
    assert_array_equal(ka.to_device(CUBE)[index].to_numpy(), np.asarray(CUBE[index]), strict=True)


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (3, IndexError),
        ((0, 0, 0, 0), IndexError),
        ((..., ...), IndexError),
        ([0, 1], TypeError),
        (np.array([0, 1]), TypeError),
        (True, TypeError),
        (1.0, TypeError),
        (slice(0, 1, 0), ValueError),
    ],
)
def test_a_bad_index_is_refused(index, error):
    with pytest.raises(error):
        ka.to_device(CUBE)[index]


def test_a_slice_keeps_its_memory_alive():
    row = ka.to_device(CUBE)[1]
    gc.collect()
    ka.synchronize()
    others = [ka.zeros(CUBE.shape, np.int16) for _ in range(4)]
    assert_array_equal(row.to_numpy(), CUBE[1])
    assert not any(other.to_numpy().any() for other in others)


def test_reshape_and_transpose_share_memory():
    array = ka.to_device(CUBE)
    assert array.reshape((-1, 5)).ptr == array.transpose().ptr == array.ptr
    assert_array_equal(array.reshape((-1, 5)).to_numpy(), CUBE.reshape(-1, 5))
    assert_array_equal(array.transpose().to_numpy(), CUBE.T)
    with pytest.raises(ValueError, match="contiguous"):
        array.transpose().reshape(-1)
    with pytest.raises(ValueError, match="size 60"):
        array.reshape(7)


def test_a_copy_has_memory_of_its_own():
    array = ka.to_device(CUBE)
    copy = array.copy()
    array[1].copy_from(CUBE[0])
    assert_array_equal(copy.to_numpy(), CUBE)
    assert_array_equal(array.to_numpy(), CUBE[[0, 0, 2]])


def test_a_copy_may_overlap_its_source():
    array = ka.to_device(np.arange(9))
    array[1:].copy_from(array[:-1])
    assert array.to_numpy().tolist() == [0, 0, 1, 2, 3, 4, 5, 6, 7]


@pytest.mark.runs_kernels
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex128])
def test_a_strided_copy_writes_only_its_own_elements(dtype):
    host = np.arange(1800).astype(dtype).reshape(600, 3)
    array = ka.to_device(host)
    array[:, 0].copy_from(array[::-1, 1])
    array[::2, 2].copy_from(np.ones(300, dtype))
    host[:, 0], host[::2, 2] = host[::-1, 1], 1
    assert_array_equal(array.to_numpy(), host)
    assert_array_equal(array.transpose().copy().to_numpy(), host.T)


def test_a_copy_is_verified():
    array = ka.zeros(4, np.float32)
    with pytest.raises(ka.AbiError, match="float64"):
        array.copy_from(np.ones(4))
    with pytest.raises(ka.AbiError, match=r"shape \(5,\), and the target \(4,\)"):
        array.copy_from(np.ones(5, np.float32))
    with pytest.raises(ka.AbiError, match="`list`"):
        ka.to_device([1, 2])
    assert not array.to_numpy().any()


@pytest.mark.parametrize("memory", ["pinned", "managed"])
def test_the_host_shares_pinned_and_managed_memory(memory):
    array = ka.zeros(4, np.int32, memory=memory)
    shared = np.asarray(array, copy=False)
    shared[2] = 7
    assert ka.to_device(array).to_numpy().tolist() == [0, 0, 7, 0]
    del array
    ka.synchronize()
    ka.zeros(4, np.int32, memory=memory).to_numpy()
    assert shared[2] == 7


def test_the_host_cannot_share_device_memory():
    with pytest.raises(ValueError, match="pinned"):
        np.asarray(ka.zeros(4, np.int32), copy=False)
    with pytest.raises(ValueError, match="'managed'"):
        ka.zeros(4, np.int32, memory="unified")


def test_an_array_pickles_by_value():
    array = ka.to_device(CUBE)
    copy = pickle.loads(pickle.dumps(array[1]))
    assert copy.ptr != array[1].ptr and copy.device is array.device
    assert_array_equal(copy.to_numpy(), CUBE[1])


def test_an_impossible_size_is_refused_and_harms_nothing():
    with pytest.raises(ka.DriverError) as caught:
        ka.empty(1 << 70, np.uint8)
    assert caught.value.name in ("CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory")
    assert ka.zeros(2, np.uint8).to_numpy().tolist() == [0, 0]
