"""Work on two streams, which a GPU may run at the same time."""

import contextlib
from types import SimpleNamespace

import pytest

import kernelabi as ka

SOURCE = """__global__ void fill(int* data) { data[threadIdx.x] = threadIdx.x; }
__global__ void twice(const int* data, int* out) { out[threadIdx.x] = 2 * data[threadIdx.x]; }"""
CPU = "cpu+sanitize"


@pytest.fixture
def job():
    module = ka.Module.from_cuda(SOURCE)
    data, out = (ka.zeros(64, ka.i32, device=CPU) for _ in range(2))
    one, other = ka.Stream(CPU), ka.Stream(CPU)

    def launch(name, stream, *arguments):
        module[name].launch(ka.LaunchConfig(1, 32, stream, device=CPU), *arguments)

    yield SimpleNamespace(data=data, out=out, one=one, other=other, launch=launch)
    ka.synchronize(CPU)


def after_event(job):
    event = ka.Event(CPU)
    event.record(job.one)
    return event


def through_a_third_stream(job):
    third, event = ka.Stream(CPU), ka.Event(CPU)
    third.wait(after_event(job))
    event.record(third)
    job.other.wait(event)


ORDERS = {
    "an event": lambda job: job.other.wait(after_event(job)),
    "a third stream": through_a_third_stream,
    "the host waits for the stream": lambda job: job.one.synchronize(),
    "the host waits for an event": lambda job: after_event(job).synchronize(),
    "the default stream": lambda job: job.launch("fill", None, job.out),
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_ordered_launches(job, order):
    job.launch("fill", job.one, job.data)
    order(job)
    job.launch("twice", job.other, job.data, job.out)
    assert job.out.to_numpy()[:32].tolist() == list(range(0, 64, 2))


def test_unordered_launches_name_both_kernels(job):
    early = after_event(job)
    job.launch("fill", job.one, job.data)
    job.other.wait(early)
    job.launch("twice", job.other, job.data, job.out)
    with pytest.raises(ka.DeviceFault, match="of `fill`, at <string>:1, on another") as caught:
        ka.synchronize(CPU)
    assert (caught.value.kind, caught.value.line) == ("race", 2)


def test_two_halves_of_one_array(job):
    job.launch("fill", job.one, job.data[:32])
    job.launch("fill", job.other, job.data[32:])
    assert job.data.to_numpy().tolist() == [*range(32)] * 2


@pytest.mark.parametrize("copies_first", [False, True])
def test_a_copy_beside_a_launch(job, copies_first):
    steps = [
        lambda: job.launch("fill", job.one, job.data),
        lambda: job.out.copy_from(job.data, stream=job.other),
    ]
    for step in steps[:: -1 if copies_first else 1]:
        step()
    with pytest.raises(ka.DeviceFault, match="copy on another stream"):
        ka.synchronize(CPU)


def test_a_strided_copy_beside_a_launch(job):
    job.launch("fill", job.one, job.data)
    job.out[:32].copy_from(job.data[::2], stream=job.other)
    with pytest.raises(ka.DeviceFault, match="on another stream"):
        ka.synchronize(CPU)


@pytest.mark.parametrize("step", [1, 2])
def test_a_fill_beside_a_launch(job, step):
    job.launch("fill", job.one, job.data)
    job.data[::step].fill(1, stream=job.other)
    with pytest.raises(ka.DeviceFault, match="on another stream"):
        ka.synchronize(CPU)


def test_fills_of_interleaved_elements(job):
    job.data[::2].fill(1, stream=job.one)
    job.data[1::2].fill(2, stream=job.other)
    assert job.data.to_numpy().tolist() == [1, 2] * 32


@pytest.mark.parametrize("forks_first", [False, True])
def test_the_branches_of_a_graph(job, forks_first):
    joined = ka.Event(CPU)
    with job.one.capture() as graph:
        early = after_event(job)
        job.launch("fill", job.one, job.data)
        job.other.wait(early if forks_first else after_event(job))
        job.launch("twice", job.other, job.data, job.out)
        joined.record(job.other)
        job.one.wait(joined)
    graph.launch(job.one)
    graph.launch(job.one)
    job.launch("fill", job.one, job.out)
    with pytest.raises(ka.DeviceFault) if forks_first else contextlib.nullcontext():
        ka.synchronize(CPU)


def test_dropping_the_records_invents_no_race(job, monkeypatch):
    job.launch("fill", job.one, job.out[32:])
    monkeypatch.setattr("kernelabi.devices.cpu.sanitizer.watcher._MOST_CHUNKS", 0)
    for _ in range(2):
        job.launch("fill", job.one, job.out[32:])
    job.launch("fill", job.other, job.data)
    job.launch("twice", job.other, job.data, job.out)
    assert job.out.to_numpy()[1] == 2
