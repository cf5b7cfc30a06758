"""Memory, and the arrays and streams of other libraries on ROCm."""

import gc
import weakref

import numpy as np
import pytest
from rocm.bindings import hip

import kernelabi as ka
from kernelabi.arrays import dlpack
from tests.arrays.producers import DLPack, Exchanging, Interface, TorchLike
from tests.devices.hip.driven.kernels import fill
from tests.stand_in import controls
from tests.stand_in.hip.controls import settings


class CupyLike(Interface, DLPack):
    """Version 3 of CUDA's interface, although its array is on an AMD GPU."""

    def __init__(self, array, **changes):
        Interface.__init__(self, array, **changes)
        self.streams = []


@pytest.fixture
def x():
    return ka.zeros(4, ka.u8)


@pytest.mark.parametrize("pattern", [b"\xf1", b"\x01\xf2", b"\x01\x02\x03\xf4"])
def test_a_fill_keeps_its_top_bit(pattern):
    array = ka.zeros(16, ka.u8)
    ka.device()._backend.fill(array.ptr + 4, pattern, 8 // len(pattern), None)
    assert array.to_numpy().tobytes() == bytes(4) + pattern * (8 // len(pattern)) + bytes(4)


def test_arrays_move_between_the_gpus_and_the_cpu():
    there = ka.to_device(ka.to_device(np.arange(6), device="cpu")[::2], device="hip:1")
    back = ka.to_device(ka.to_device(there, device="hip:0"), device="cpu")
    assert back.to_numpy().tolist() == [0, 2, 4]


def test_dropped_memory_is_reused_when_the_gpu_is_full():
    for _ in range(8):
        fill[1, 1, ka.Stream()](ka.empty(25 << 20, ka.f32), 0)
    with pytest.raises(ka.DriverError, match=r"hip:0 is out of memory \(hipErrorOutOfMemory\)"):
        ka.empty(1 << 30, ka.u8)
    assert hip.hipGetLastError() == (hip.hipError_t.hipSuccess,)


def test_our_arrays_are_rocms_and_not_cudas(x):
    assert ka.zeros(1, ka.u8, device="hip:1").__dlpack_device__() == (10, 1)  # kDLROCM
    assert not hasattr(x, "__cuda_array_interface__")
    managed = ka.to_device(np.arange(3), memory="managed")
    assert dlpack._open(capsule := managed.__dlpack__())[0].device_type == 11, capsule
    assert np.from_dlpack(managed).tolist() == [0, 1, 2]


def test_a_consumers_stream_waits_for_our_work(x, side_stream):
    x.copy_from(ka.to_device(np.ones(4, np.uint8)), stream=ka.Stream())
    x.__dlpack__(stream=0)
    x.__dlpack__(stream=side_stream)
    assert controls.peek(x.ptr, 4) != b"\1" * 4
    hip.hipStreamSynchronize(side_stream)
    assert controls.peek(x.ptr, 4) == b"\1" * 4


@pytest.mark.parametrize("stream", [1, 2, -2])
def test_cudas_names_for_the_default_streams_are_not_rocms(x, stream):
    with pytest.raises(ValueError, match="pass None, -1, 0 or a handle"):
        x.__dlpack__(stream=stream)


@pytest.mark.parametrize("producer", [DLPack, TorchLike])
def test_a_producer_is_told_the_stream_as_rocm_names_it(producer):
    theirs, ours = producer(ka.zeros(4, ka.f32)), ka.Stream()
    for stream in (None, ka.Stream.wrap(0), ka.Stream.wrap(2), ours):
        fill[1, 4, stream](theirs, 1)
    assert theirs.streams == [0, 0, 0, ours.handle]


@pytest.mark.parametrize("named_by", ["interface", "exchange table"])
def test_a_copy_takes_its_turn_on_the_producers_stream(x, side_stream, named_by, monkeypatch):
    monkeypatch.setattr(Exchanging, "current_stream", side_stream)
    theirs = CupyLike(x, stream=side_stream) if named_by == "interface" else Exchanging(x)
    ka.synchronize()
    hip.hipMemsetD8Async(x.ptr, 7, 4, side_stream)
    copy = ka.to_device(theirs, stream=ka.Stream())
    hip.hipMemsetD8Async(x.ptr, 9, 4, side_stream)
    hip.hipStreamSynchronize(side_stream)
    assert (copy.to_numpy().tolist(), x.to_numpy().tolist()) == ([7] * 4, [9] * 4)


@pytest.mark.parametrize("producer", [Interface, CupyLike, TorchLike, DLPack])
def test_an_array_is_said_to_be_where_it_is(producer):
    theirs = producer(ka.to_device(np.ones(4, np.float32), device="hip:1"))
    with pytest.raises(ka.AbiError, match="it is on hip:1, and the work is for hip:0"):
        fill[1, 4](theirs, 1)
    assert ka.view(theirs, ka.f32).device.name == "hip:1"
    assert ka.to_device(theirs, device="cpu").to_numpy().tolist() == [1] * 4


def test_cudas_interface_does_not_put_an_array_on_cuda(x):
    with pytest.raises(
        ka.AbiError, match=r'it is on hip:0, and the work is for cpu\.\s.*\s.*"hip:0"'
    ):
        ka.view(CupyLike(x), ka.u8, device="cpu")


@pytest.mark.parametrize("is_an_error", [False, True])
def test_an_address_that_the_runtime_does_not_know_is_refused(is_an_error, monkeypatch):
    monkeypatch.setattr(settings, "refuses_unknown_addresses", is_an_error)
    host = np.zeros(4, np.float32)
    with pytest.raises(ka.AbiError, match="where no GPU has memory"):
        fill[1, 4](Interface(ka.zeros(4, ka.f32), data=(host.ctypes.data, False)), 1)


def test_a_handle_must_be_a_stream_of_this_gpu():
    with pytest.raises(ka.LaunchError, match="0x7f0000001000 is not the handle of a HIP stream"):
        ka.Stream.wrap(0x7F0000001000)
    other = ka.Stream("hip:1")
    with pytest.raises(ka.LaunchError, match="is on hip:1, and not on hip:0"):
        ka.Stream.wrap(other.handle, "hip:0")


def test_an_array_outlives_a_launch_on_a_stream_that_its_library_then_destroys():
    handle = int(hip.hipStreamCreateWithFlags(hip.hipStreamNonBlocking)[1])
    theirs = Interface(ka.zeros(4, ka.f32))
    alive = weakref.ref(theirs)
    fill[1, 4, ka.Stream.wrap(handle)](theirs, 1)
    hip.hipStreamDestroy(handle)
    del theirs
    ka.Stream().synchronize()
    assert alive()
    ka.synchronize()
    assert not alive()


def test_an_event_keeps_its_stream():
    event = ka.Event()
    event.record(ka.Stream())
    gc.collect(1), ka.synchronize()
    assert event.is_done()


def test_another_library_may_capture_our_launches(side_stream):
    @ka.kernel
    def new(x: ka.MutSlice[ka.f32]) -> None:
        x[0] = 1

    x, stream = ka.zeros(4, ka.f32), ka.Stream.wrap(side_stream)
    fill[1, 4, stream](Interface(x), 1)  # Its event is asked about during the capture.
    run = controls.kernels_run() + 1
    hip.hipStreamBeginCapture(side_stream, hip.hipStreamCaptureMode.hipStreamCaptureModeGlobal)
    new[1, 1, stream](x)
    fill[1, 4, stream](ka.empty(54321, ka.f32), 1)
    with pytest.raises(ka.UnsupportedError, match="cannot capture a cooperative launch"):
        fill.launch(ka.LaunchConfig(1, 1, stream, cooperative=True), x, 1)
    assert hip.hipStreamEndCapture(side_stream)[0] == hip.hipError_t.hipSuccess
    ka.synchronize()
    assert controls.kernels_run() == run
