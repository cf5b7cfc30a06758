"""What filling and assigning ask of the driver."""

import gc
import weakref

import numpy as np
import pytest
from cuda.bindings import driver as cuda

import kernelabi as ka
from tests.arrays.producers import DLPack, Interface
from tests.stand_in import controls

RECORD = np.dtype([("id", "u2"), ("mass", "f4"), ("speed", "f4")], align=True)
WORK = ("cuMemset", "cuMemcpy", "cuLaunch", "cuMemAlloc", "cuMemHostAlloc")


def work_of(write):
    """The calls that queue work or allocate, once the kernel is loaded. None may stall the host."""
    write()
    with controls.costs() as costs, ka.driver.trace() as calls:
        write()
    assert not costs.stalls
    return [call.name for call in calls if call.name.startswith(WORK)]


@pytest.mark.parametrize(
    ("dtype", "part", "value", "call"),
    [
        ("f8", lambda x: x, 0, "cuMemsetD8Async"),
        ("f2", lambda x: x[::-1].transpose(), 1.5, "cuMemsetD16Async"),
        ("f4", lambda x: x[3, 4], 1.5, "cuMemsetD32Async"),
        ("f8", lambda x: x, 1.5, "cuLaunchKernel"),
        ("u1", lambda x: x[::-3, 1::2], 1, "cuLaunchKernel"),
        (RECORD, lambda x: x["mass"], 1.5, "cuLaunchKernel"),
        (RECORD, lambda x: x, np.ones((), RECORD)[()], "cuLaunchKernel"),
    ],
)
def test_a_fill_is_one_call(dtype, part, value, call):
    view = part(ka.empty((1000, 300), np.dtype(dtype)))
    assert work_of(lambda: view.fill(value)) == [call]


def test_an_assignment_within_the_gpu_is_one_call():
    x = ka.empty((1000, 300), RECORD)
    assert work_of(lambda: x["mass"].fill(x["speed"])) == ["cuLaunchKernel"]
    assert work_of(lambda: x[1:].fill(x[0])) == ["cuLaunchKernel"]
    assert work_of(lambda: x[5].fill(x[3])) == ["cuMemcpyAsync"]


def test_a_broadcast_uploads_its_source_once():
    x, row = ka.empty((1000, 300), ka.f32), np.ones(300, ka.f32)
    with ka.driver.trace() as calls:
        x[...] = row
    copies = [call.arguments["ByteCount"] for call in calls if call.name == "cuMemcpyAsync"]
    assert copies == [row.nbytes]


def test_a_misaligned_field_takes_no_wide_memset():
    x = ka.empty(1, np.dtype([("tag", "u1"), ("mass", "f4")]))
    assert cuda.cuMemsetD32Async(x.ptr + 1, 0, 1, 0) == (cuda.CUresult.CUDA_ERROR_INVALID_VALUE,)
    assert work_of(lambda: x["mass"].fill(1.5)) == ["cuLaunchKernel"]


@pytest.mark.parametrize("step", [1, 2])
def test_a_fill_on_another_librarys_stream_keeps_its_array(side_stream, step):
    x = ka.empty(100, ka.f32)
    x[::step].fill(1.5, stream=ka.Stream.wrap(side_stream))
    owner = weakref.ref(x._view.owner)
    del x
    gc.collect()
    assert owner()
    ka.synchronize()
    assert not owner()


@pytest.mark.parametrize("producer", [lambda x: x, Interface, DLPack])
def test_arrays_of_the_second_gpu(producer):
    there = producer(ka.full(3, 7, ka.i32, device="cuda:1"))
    assert ka.zeros_like(there).device.name == "cuda:1"
    here = ka.zeros((2, 3), ka.i32)
    here[:] = there
    assert here.to_numpy().tolist() == [[7] * 3] * 2


def test_a_timer_does_not_wait_or_hide_an_error():
    with controls.costs() as costs, ka.timer():
        ka.empty(4, ka.f32).fill(1.5)
    assert not costs.stalls
    ka.synchronize()
    with controls.failing("cuEventRecord", nth=2) as has_failed:
        with pytest.raises(ZeroDivisionError), ka.timer() as t:
            _ = 1 / 0
        assert has_failed()
    with pytest.raises(ka.LaunchError, match="no time"):
        _ = t.milliseconds
