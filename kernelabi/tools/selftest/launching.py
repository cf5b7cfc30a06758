"""The checks of memory, assignment, streams, graphs, the native launch path and binaries."""

from __future__ import annotations

import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np

import kernelabi as ka
from kernelabi.amd import hiprtc
from kernelabi.runtime.modules.python_kernel import standalone
from kernelabi.tools.selftest.results import NotApplicableError, Result, is_on_amd

SIZE = 1000

# Steps do not commute, so one that runs out of turn shows. On a GPU, `delay` gives it the time to.
_SOURCE = """
extern "C" __global__ void step(int* x, int amount, int n, long long delay) {
    for (long long start = clock64(); clock64() - start < delay;) {}
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = 2 * x[i] + amount;
}
struct Pair { signed char tag; double weight; };
extern "C" __global__ void echo(short a, Pair pair, float b, const int* x, double* out) {
    double all[] = {1. * a, 1. * pair.tag, pair.weight, b, 1. * *x,
                    1. * gridDim.y, 1. * blockDim.z};
    if (blockIdx.y + threadIdx.z == 0)
        for (int n = 0; n < 7; n++) out[n] = all[n];
}
"""
_DELAY = 10_000_000  # cycles, or some milliseconds
_ROUNDS = 500_000  # as long, for `_step`
_MEMORIES: tuple[Literal["device", "pinned", "managed"], ...] = ("device", "pinned", "managed")


@ka.kernel
def _step(x: ka.MutSlice[ka.i32], amount: ka.i32, rounds: ka.i32) -> None:
    """The same for an AMD GPU. A Python kernel has no clock, so it makes random numbers."""
    noise = ka.u32(ka.global_id() + 1)
    for _ in range(rounds):
        noise ^= noise << 13
        noise ^= noise >> 17
        noise ^= noise << 5
    if noise != 0 and ka.global_id() < len(x):  # It never reaches 0.
        x[ka.global_id()] = 2 * x[ka.global_id()] + amount


@functools.cache
def _module() -> ka.Module:
    return ka.Module.from_cuda(_SOURCE)


def step(x: object, amount: int, stream: ka.Stream | None = None, *, slowly: bool = False) -> None:
    """Queue `x = 2 * x + amount`."""
    if is_on_amd():
        return _step[4, 256, stream](x, amount, _ROUNDS * slowly)  # type: ignore[kernel]
    delay = _DELAY if slowly and ka.device().name != "cpu" else 0
    return _module()["step"][4, 256, stream](x, amount, SIZE, delay)


def start() -> np.typing.NDArray[np.int32]:
    return np.arange(SIZE, dtype=np.int32)


def after(*amounts: int) -> np.typing.NDArray[np.int32]:
    """What steps by these amounts make of `start()`."""
    return functools.reduce(lambda x, amount: 2 * x + np.int32(amount), amounts, start())


def refusal(launch: Callable[[], object]) -> str:
    try:
        launch()
    except ka.AbiError:
        return "refused"
    return "accepted"


def memory() -> Iterator[Result]:
    step(host := start(), 1, slowly=True)
    yield Result("a host array", host, after(1))
    for kind in _MEMORIES:
        step(x := ka.to_device(start(), memory=kind), 2, ka.Stream(), slowly=True)
        yield Result(f"{kind} memory", np.array(x), after(2))
        yield Result(f"a strided copy of {kind} memory", x[::-3].copy().to_numpy(), after(2)[::-3])
    step(ka.zeros(SIZE, np.int32), 1, ka.Stream(), slowly=True)
    other = ka.zeros(SIZE, np.int32, stream=ka.Stream())
    yield Result("memory after an array was dropped", other.to_numpy(), np.zeros(SIZE))


def assignment() -> Iterator[Result]:
    expected = np.zeros((SIZE, 3), [("count", np.int32), ("level", np.float32)])
    x = ka.zeros_like(expected)
    with ka.timer() as timer:
        for each in (x, expected):
            each["level"].fill(1.5)
            each["count"][:, 1] = start()
            each[::-2] = each[7, 1]
            each[1:] = each[:-1]
    for name in ("count", "level"):
        yield Result(f"the field `{name}`", x[name].to_numpy(), expected[name])
    yield Result("a memset", ka.full(SIZE, 258, np.int32).to_numpy(), np.full(SIZE, 258))
    yield Result("a plausible time", 0 <= timer.milliseconds < 60_000, True)


def streams() -> Iterator[Result]:
    first, second, began, done = ka.Stream(), ka.Stream(), ka.Event(), ka.Event()
    x, copy = ka.to_device(start()), ka.zeros(SIZE, np.int32, memory="pinned")
    step(x, 1, slowly=True)
    began.record(first)
    step(x, 2, first, slowly=True)
    done.record(first)
    second.wait(done)
    step(x, 3, second)
    copy.copy_from(x, stream=second)
    second.synchronize()
    yield Result("finished", [first.is_done(), second.is_done(), done.is_done()], [True] * 3)
    yield Result("steps in turn", np.array(copy), after(1, 2, 3))
    yield Result("a plausible time", 0 <= done.milliseconds_since(began) < 10_000, True)


def graphs() -> Iterator[Result]:
    main, side, fork, join = ka.Stream(), ka.Stream(), ka.Event(), ka.Event()
    x, y = ka.to_device(start()), ka.to_device(start())
    with main.capture() as graph:
        step(x, 1, main, slowly=True)
        fork.record(main)
        side.wait(fork)
        step(y, 2, side, slowly=True)
        join.record(side)
        main.wait(join)
        step(y, 3, main)
    yield Result("before a replay", x.to_numpy(), start())
    graph.launch(main)
    graph.launch()
    yield Result("after two", [x.to_numpy(), y.to_numpy()], [after(1, 1), after(2, 3, 2, 3)])


def native_path() -> Iterator[Result | str]:
    echo, x, rounds = _module()["echo"], ka.to_device(start()), 6
    pairs = np.array([(n, n / 3) for n in range(rounds)], _module().dtype("Pair"))
    expected = [[-n, n, n / 3, n / 4, n, 2, 3] for n in range(rounds)]

    def launches() -> tuple[object, int]:
        out = ka.zeros((rounds, 7), np.float64)
        for n in range(rounds):
            given = (-n, pairs[n], n / 4, x[n:], out[n])
            calls = _python_calls(functools.partial(echo[(1, 2), (1, 1, 3)], *given))
        return out.to_numpy(), calls

    with ka.driver.trace():  # which keeps launches on the Python path
        in_python, most = launches()
    repeated, calls = launches()
    yield Result("on the Python path", in_python, expected)
    yield Result("repeated", repeated, expected)
    wrong = functools.partial(echo[1, 1], 0, pairs[0], 0.0, x, ka.zeros(7, np.float32))
    yield Result("a wrong array afterwards", refusal(wrong), "refused")
    if ka.device().name != "cpu" and calls > most // 4:
        yield "Repeated launches stay on the Python path here, which is slower."


def either_vendor() -> Iterator[Result]:
    if is_on_amd() and not hiprtc.is_installed():
        raise NotApplicableError("C++ for an AMD GPU needs ROCm's hiprtc.")
    pair, out = np.array((9, 0.1), _module().dtype("Pair"))[()], np.zeros(7)
    _module()["echo"][(1, 2), (1, 1, 3)](-5, pair, 2.5, start()[7:], out)
    yield Result("arguments", out, [-5, 9, 0.1, 2.5, 7, 2, 3])


def binaries() -> Iterator[Result]:
    return _code_objects() if is_on_amd() else _cubins_and_fatbins()


def _cubins_and_fatbins() -> Iterator[Result]:
    suffixes = [".ptx", ".fatbin"] + [".cubin"] * (ka.device().name != "cpu")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in suffixes:
            path = Path(folder, f"step{suffix}")
            ka.Module.from_cuda(_SOURCE, arch=ka.device().arch).save(path)
            launch = ka.Module.load(path)["step"][4, 256]
            launch(x := start(), 5, SIZE, 0)
            yield Result(suffix, x, after(5))
            wrong = functools.partial(launch, np.zeros(SIZE), 5, SIZE, 0)
            yield Result(f"a wrong array for a {suffix}", refusal(wrong), "refused")


def _code_objects() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "step.hsaco")
        path.write_bytes(standalone([_step], ka.device()._backend.target).data)
        launch = ka.Module.load(path)[_step.name][4, 256]
    launch(x := start(), 5, 0)
    yield Result("a saved kernel", x, after(5))
    yield Result("a wrong array", refusal(lambda: launch(np.zeros(SIZE), 5, 0)), "refused")


def _python_calls(action: Callable[[], object]) -> int:
    events: list[str] = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        action()
    finally:
        sys.setprofile(None)
    return events.count("call")
