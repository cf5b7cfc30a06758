"""The host's cost of one launch, beside the peers'.

Run it from a checkout, with the `bench` extra. It starts again on the tests' stand-in driver, which
does nothing. With `--gpu` it stays on the real driver. It adds CuPy and PyTorch, if installed.
"""

import ctypes
import importlib.util
import os
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

import kernelabi as ka

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests import stand_in

CUPY, RAW_KERNEL = "CuPy, unchecked", "kernelabi.cupy, CuPy's arrays"
ON_OTHERS_ARRAYS = ("kernelabi, CuPy's arrays", "kernelabi, PyTorch's tensors")
ROUNDS = 25
N = 1024
QUEUED = 200  # launches at most in a round on a GPU, or a full queue would make the host wait

SOURCE = """
struct Params { float dt, damping; int steps, n; };
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
extern "C" __global__ void step(Params p, const float* a, const float* b, float* c, float* d) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < p.n) c[i] = d[i] = a[i] * p.dt + b[i] * p.damping * p.steps;
}
// cuda.core cannot pass a struct, so it gets the same bytes as two words.
extern "C" __global__ void step_in_words(long, long, const float*, const float*, float*, float*) {}
"""


class Params(ctypes.Structure):
    _fields_ = (
        ("dt", ctypes.c_float),
        ("damping", ctypes.c_float),
        ("steps", ctypes.c_int),
        ("n", ctypes.c_int),
    )


class Foreign:
    """Builds its interface for each launch, as CuPy and Numba do."""

    def __init__(self, array):
        self.array, self.ptr, self.shape = array, array.ptr, array.shape

    @property
    def __cuda_array_interface__(self):
        return {
            "shape": self.shape,
            "typestr": "<f4",
            "data": (self.ptr, False),
            "strides": None,
            "stream": 1,
            "version": 3,
        }


class ByDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def ours(module, arrays, params):
    saxpy, step, (a, b, c, d) = module["saxpy"], module["step"], arrays
    return lambda: saxpy[4, 256](2.0, a, b, N), lambda: step[4, 256](params, a, b, c, d)


def ours_forall(module, arrays, params):
    saxpy, step, (a, b, c, d) = module["saxpy"], module["step"], arrays
    return lambda: saxpy.forall(N)(2.0, a, b, N), lambda: step.forall(N)(params, a, b, c, d)


def ours_in_python(module, arrays, params):
    saxpy, step, (a, b, c, d) = module["saxpy"], module["step"], arrays
    # Arguments by name always take the Python path.
    return lambda: saxpy[4, 256](2.0, a, b, n=N), lambda: step[4, 256](params, a, b, c, d=d)


def ours_from_python(arrays):
    class Settings(ka.Struct):
        dt: ka.f32
        damping: ka.f32
        steps: ka.i32
        n: ka.i32

    @ka.kernel
    def saxpy(a: ka.f32, x: ka.Slice[ka.f32], y: ka.MutSlice[ka.f32]) -> None:
        i = ka.global_id()
        if i < len(y):
            y[i] += a * x[i]

    @ka.kernel
    def step(
        p: Settings,
        a: ka.Slice[ka.f32],
        b: ka.Slice[ka.f32],
        c: ka.MutSlice[ka.f32],
        d: ka.MutSlice[ka.f32],
    ) -> None:
        i = ka.global_id()
        if i < p.n:
            c[i] = a[i] * p.dt + b[i] * p.damping + d[i]

    settings, (a, b, c, d) = Settings(0.1, 0.9, 3, N), arrays
    return lambda: saxpy[4, 256](2.0, a, b), lambda: step[4, 256](settings, a, b, c, d)


def ours_over_a_shape(arrays):
    plane = ka.MutSlice2D[ka.f32]

    @ka.kernel
    def saxpy(a: ka.f32, x: plane, y: plane) -> None:
        y[ka.index(2)] += a * x[ka.index(2)]

    @ka.kernel
    def step(p: Params, a: plane, b: plane, c: plane, d: plane) -> None:
        i = ka.index(2)
        c[i] = a[i] * p.dt + b[i] * p.damping + d[i]

    params, (a, b, c, d) = Params(0.1, 0.9, 3, N), (x.reshape((4, -1)) for x in arrays)
    shape = a.shape
    return lambda: saxpy.forall(shape)(2.0, a, b), lambda: step.forall(shape)(params, a, b, c, d)


def cuda_core(module, arrays):
    from cuda import core

    from kernelabi.nvidia.assemble import assemble

    gpu = core.Device()
    gpu.set_current()
    code = core.ObjectCode.from_cubin(assemble(module.ptx, ka.device().arch).cubin)
    saxpy, step = code.get_kernel("saxpy"), code.get_kernel("step_in_words")
    stream, config = gpu.default_stream, core.LaunchConfig(grid=4, block=256)
    # Its quickest arguments: addresses as ints, and scalars that already have their C type.
    (a, b, c, d), two, n, launch = (x.ptr for x in arrays), np.float32(2), np.int32(N), core.launch
    return (
        lambda: launch(stream, config, saxpy, two, a, b, n),
        lambda: launch(stream, config, step, 1, 2, a, b, c, d),
    )


def numba_cuda(record):
    from numba import cuda

    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False

    @cuda.jit
    def saxpy(a, x, y):
        i = cuda.grid(1)
        if i < len(y):
            y[i] += a * x[i]

    @cuda.jit
    def step(p, a, b, c, d):
        i = cuda.grid(1)
        if i < p[3]:
            c[i] = a[i] * p[0] + b[i] * p[1] + d[i]

    a, b, c, d = (cuda.device_array(N, np.float32) for _ in range(4))
    params = tuple(record[name] for name in record.dtype.names)  # a record would be copied over
    return lambda: saxpy[4, 256](2.0, a, b), lambda: step[4, 256](params, a, b, c, d)


def raw_kernels(library, arrays, record):
    module = library.RawModule(code=SOURCE)
    saxpy, step = module.get_function("saxpy"), module.get_function("step")
    (a, b, c, d), two, n, params = arrays, np.float32(2), np.int32(N), np.array([record])
    return (
        lambda: saxpy((4,), (256,), (two, a, b, n)),
        lambda: step((4,), (256,), (params, a, b, c, d)),
    )


def real_libraries(module, params, record, on_gpu):
    rows = {}
    if importlib.util.find_spec("cupy"):
        import cupy

        import kernelabi.cupy

        arrays = [cupy.empty(N, np.float32) for _ in range(4)]
        rows[CUPY] = raw_kernels(cupy, arrays, record)
        rows["kernelabi, CuPy's arrays"] = ours(module(), arrays, params)
        rows[RAW_KERNEL] = raw_kernels(kernelabi.cupy, arrays, record)
    if importlib.util.find_spec("torch"):
        import torch

        if on_gpu:
            tensors = [torch.zeros(N, device="cuda") for _ in range(4)]
        else:
            from tests.stand_in import torch_tensors

            tensors = [torch_tensors.on_gpu(ka.zeros(N, np.float32)) for _ in range(4)]
        rows["kernelabi, PyTorch's tensors"] = ours(module(), tensors, params)
    return rows


def measure(rows, most):
    """Microseconds, as the best of many short rounds that take turns, each on an idle device."""
    launches = [launch for pair in rows.values() for launch in pair]
    timers = {launch: timeit.Timer(launch, ka.synchronize) for launch in launches}
    counts = {}
    for launch, timer in timers.items():
        timer.timeit(100)
        counts[launch] = max(1, int(min(most, 0.005 / (timer.timeit(100) / 100))))
    best = dict.fromkeys(timers, float("inf"))
    for _ in range(ROUNDS):
        for launch, timer in timers.items():
            best[launch] = min(best[launch], timer.timeit(counts[launch]) / counts[launch] * 1e6)
    return {name: [best[launch] for launch in pair] for name, pair in rows.items()}


def main(on_gpu):
    def module():
        return ka.Module.from_cuda(SOURCE)

    arrays = [ka.zeros(N, np.float32) for _ in range(4)]
    params = Params(0.1, 0.9, 3, N)
    record = np.frombuffer(params, module().dtype("Params"))[0]
    views = [ka.view(Foreign(x), np.float32) for x in arrays]
    targeted = {
        "kernelabi, C++ kernel": ours(module(), arrays, params),
        "kernelabi, struct as a numpy record": ours(module(), arrays, record),
        "kernelabi, Python kernel": ours_from_python(arrays),
        "kernelabi, foreign arrays through view": ours(module(), views, params),
    }
    rows = {
        "cuda.core, unchecked": cuda_core(module(), arrays),
        **targeted,
        "kernelabi, forall": ours_forall(module(), arrays, params),
        "kernelabi, forall over a 2-D shape": ours_over_a_shape(arrays),
        "kernelabi, CUDA Array Interface": ours(module(), [*map(Foreign, arrays)], params),
        "kernelabi, a DLPack capsule": ours(module(), [*map(ByDLPack, arrays)], params),
        "kernelabi, Python path": ours_in_python(module(), arrays, params),
    }
    if importlib.util.find_spec("numba_cuda"):
        try:
            launches = numba_cuda(record)
            launches[0]()
            rows["numba-cuda"] = launches
        except Exception as error:  # Release 0.30 cannot compile beside numpy 2.5, for one.
            print(f"numba-cuda does not work here, and is left out: {error!r}")
    rows |= real_libraries(module, params, record, on_gpu)
    targets = dict.fromkeys(targeted, 0.8) | dict.fromkeys(ON_OTHERS_ARRAYS, 3)

    figures = measure(rows, QUEUED if on_gpu else float("inf"))
    baseline = figures["cuda.core, unchecked"]
    print(f"{'µs per launch (ratio to cuda.core)':40}{'saxpy':>17}{'struct, 4 arrays':>18}  target")
    for name, pair in figures.items():
        cells = (f"{t:.2f} ({t / base:.2f})" for t, base in zip(pair, baseline, strict=True))
        target = f" ≤ {targets[name]}" if name in targets and not on_gpu else ""
        print(f"{name:40}", *(f"{c:>17}" for c in cells), target)
    if CUPY in figures:
        ratios = (ours / own for ours, own in zip(figures[RAW_KERNEL], figures[CUPY], strict=True))
        print(f"{'kernelabi.cupy ÷ CuPy':40}", *(f"{ratio:17.2f}" for ratio in ratios), " ≤ 1")


if __name__ == "__main__":
    if sys.argv[1:] == ["--gpu"]:
        os.environ["KERNELABI_DEVICE"] = "cuda:0"
        main(on_gpu=True)
    elif stand_in.MARKER in os.environ:
        from tests.stand_in import controls, cupy_runtime

        if importlib.util.find_spec("cupy"):
            cupy_runtime.install()
        controls.settings.idle = True
        main(on_gpu=False)
    else:
        sys.exit(subprocess.call([sys.executable, __file__], env=stand_in.environment()))
