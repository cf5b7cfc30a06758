"""Streams, events and graphs, on whichever device is the default."""

import gc
import types

import numpy as np
import pytest

import kernelabi as ka

SOURCE = """
extern "C" __global__ void add(int* x, int amount) { x[threadIdx.x] += amount; }
extern "C" __global__ void reverse(int* x, int n) {
    extern __shared__ int copy[];
    for (int i = threadIdx.x; i < n; i += blockDim.x) copy[i] = x[i];
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = copy[n - 1 - i];
}
"""


@pytest.fixture(scope="module")
def module():
    return ka.Module.from_cuda(SOURCE)


def test_an_event_orders_two_streams():
    first, second, copied = ka.Stream(), ka.Stream(), ka.Event()
    source = ka.to_device(np.arange(4), memory="pinned")
    result = ka.zeros(4, np.int64, memory="pinned")
    seen = np.asarray(result)

    on_device = ka.to_device(source, stream=first)
    copied.record(first)
    second.wait(copied)
    result.copy_from(on_device, stream=second)
    second.synchronize()
    assert seen.tolist() == [0, 1, 2, 3]
    assert copied.is_done() and second.is_done()


def test_events_measure_time():
    start, end = ka.Event(), ka.Event()
    with pytest.raises(ka.LaunchError, match="record"):
        end.milliseconds_since(start)
    start.record()
    ka.zeros(1 << 20, np.uint8)
    end.record()
    assert end.milliseconds_since(start) > 0


@pytest.mark.runs_kernels
def test_every_launch_of_many_arrives(module):
    x, stream, add = ka.zeros(32, np.int32), ka.Stream(), module["add"]
    for amount in range(100):
        add[1, 32, stream](x, amount)
        add.forall(32, stream)(x, 1)
    assert x.to_numpy().tolist() == [5050] * 32


@pytest.mark.runs_kernels
def test_a_failed_bounds_check_arrives_with_its_line_and_the_device_goes_on():
    @ka.kernel
    def fill(x: ka.MutSlice[ka.i32]) -> None:
        x[ka.global_id()] = 7

    x, stream = ka.zeros(4, np.int32), ka.Stream()
    for threads in (3, 3, 3, 4):
        fill[1, threads, stream](x[:3])
    with pytest.raises(ka.DeviceFault, match=r"x\[ka.global_id\(\)\] = 7") as caught:
        stream.synchronize()
    assert (caught.value.kind, caught.value.thread) == ("out-of-bounds", (3, 0, 0))
    assert x.to_numpy().tolist() == [7, 7, 7, 0]


@pytest.mark.runs_kernels
def test_a_kernel_may_have_more_than_48_kb_of_shared_memory(module):
    x = ka.to_device(np.arange(15_000, dtype=np.int32))
    module["reverse"][1, 64, None, x.nbytes](x, len(x))
    assert x.to_numpy().tolist() == list(range(15_000))[::-1]


@pytest.mark.runs_kernels
def test_a_cooperative_launch_runs(module):
    x = ka.zeros(32, np.int32)
    module["add"].launch(ka.LaunchConfig(1, 32, cooperative=True), x, 3)
    assert x.to_numpy().tolist() == [3] * 32


@pytest.mark.runs_kernels
def test_a_graph_runs_only_when_it_is_launched(module):
    x, stream = ka.zeros(4, np.int32), ka.Stream()
    with stream.capture() as graph:
        for amount in (1, 10, 100):
            module["add"][1, 4, stream](x, amount)
    assert x.to_numpy().tolist() == [0] * 4
    graph.launch(stream)
    graph.launch()
    assert x.to_numpy().tolist() == [222] * 4


def test_a_graph_keeps_its_arrays_alive():
    source, result, stream = ka.to_device(np.arange(4)), ka.zeros(4, np.int64), ka.Stream()
    with stream.capture() as graph:
        result.copy_from(source, stream=stream)
    del source
    gc.collect()
    ka.synchronize()
    others = [ka.zeros(4, np.int64) for _ in range(8)]
    graph.launch()
    assert result.to_numpy().tolist() == [0, 1, 2, 3]
    assert not any(other.to_numpy().any() for other in others)


def test_a_capture_refuses_what_a_graph_cannot_do_and_the_stream_survives(module):
    x, stream = ka.zeros(4, np.int32), ka.Stream()
    for mistake, error in [
        (lambda: module["add"][1, 4, stream](x, 1.5), ka.AbiError),
        (lambda: module["add"][1, 4, stream](np.zeros(4, np.int32), 1), ka.LaunchError),
        (lambda: x.copy_from(np.ones(4, np.int32), stream=stream), ka.LaunchError),
        (stream.synchronize, ka.LaunchError),
    ]:
        with pytest.raises(error), stream.capture() as graph:
            mistake()
        with pytest.raises(ka.LaunchError, match="ended well"):
            graph.launch()
    x.copy_from(np.ones(4, np.int32), stream=stream)
    assert x.to_numpy().tolist() == [1] * 4


def test_another_librarys_stream_is_taken_as_it_is():
    ours = ka.Stream()
    by_protocol = types.SimpleNamespace(__cuda_stream__=ours.__cuda_stream__)
    older = types.SimpleNamespace(cuda_stream=ours.handle, synchronize=ours.synchronize)
    for theirs in (by_protocol, older, ka.Stream.wrap(ours.handle)):
        assert ka.Stream.wrap(theirs).handle == ours.handle
        assert ka.zeros(2, np.int8, stream=theirs).to_numpy().tolist() == [0, 0]


@pytest.mark.parametrize("stream", [1024, "fast", 1.5])
def test_what_is_no_stream_is_refused(module, stream):
    with pytest.raises(ka.LaunchError, match="stream must be"):
        module["add"][1, 4, stream](ka.zeros(4, np.int32), 1)


@pytest.mark.parametrize("make_stream", [lambda: None, ka.Stream])
def test_a_timer_has_a_time_once_its_block_has_ended(make_stream):
    stream, before, after = make_stream(), ka.Event(), ka.Event()
    before.record(stream)
    with ka.timer(stream) as t:
        ka.full(1000, 1.5, ka.f32, stream=stream)
        with pytest.raises(ka.LaunchError, match="until its `with` block has ended"):
            _ = t.milliseconds
        with pytest.raises(ka.LaunchError, match="already running"), t:
            pass
    after.record(stream)
    assert 0 <= t.milliseconds <= after.milliseconds_since(before)
    with t, pytest.raises(ka.LaunchError, match="has ended"):
        _ = t.milliseconds


def test_a_timer_lets_its_blocks_error_through():
    with pytest.raises(ZeroDivisionError), ka.timer() as t:
        _ = 1 / 0
    assert t.milliseconds >= 0


def test_a_timer_is_refused_in_a_capture_which_goes_on():
    x, stream = ka.zeros(4, ka.i32), ka.Stream()
    with stream.capture() as graph:
        with pytest.raises(ka.LaunchError, match=r"around `graph\.launch"), ka.timer(stream):
            pass
        x.fill(7, stream=stream)
    graph.launch(stream)
    assert x.to_numpy().tolist() == [7] * 4
