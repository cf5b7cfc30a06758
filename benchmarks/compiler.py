"""The Python compiler against NVRTC and numba-cuda, on saxpy, tiled matmul, reduction and n-body.

Each kernel is written the same way in all three: 64-bit lengths and byte strides, as slices have.
NVRTC fuses multiplies and adds by default, so the Python kernels are compiled with
`fastmath="contract"`. Times are the best of several, with no disk cache. Give the Python that has
numba-cuda as the argument, if it is not this one. Run times are measured if there is a GPU, and
`--gpu` measures only those.
"""

import os
import subprocess
import sys
import tempfile
import time

ARCH = "sm_90"

CUDA = r"""
using i64 = long long;
#define GLOBAL_ID(axis) (i64(blockIdx.axis) * blockDim.axis + threadIdx.axis)
#define MATRIX(m) float* m, i64 m##_rows, i64 m##_columns, i64 m##_down, i64 m##_across
#define AT(m, i, j) (*(float*)((char*)m + (i) * m##_down + (j) * m##_across))
"""
CUDA_KERNELS = {
    "saxpy": r"""
extern "C" __global__ void saxpy(float a, const float* x, i64 x_length, float* y, i64 y_length) {
    i64 i = GLOBAL_ID(x);
    if (i < y_length) y[i] = a * x[i] + y[i];
}""",
    "matmul": r"""
extern "C" __global__ void matmul(MATRIX(a), MATRIX(b), MATRIX(c)) {
    __shared__ float tile_a[16][16], tile_b[16][16];
    i64 tx = threadIdx.x, ty = threadIdx.y, row = GLOBAL_ID(y), column = GLOBAL_ID(x);
    float total = 0;
    for (i64 start = 0; start < a_columns; start += 16) {
        tile_a[ty][tx] = row < a_rows && start + tx < a_columns ? AT(a, row, start + tx) : 0;
        tile_b[ty][tx] =
            start + ty < a_columns && column < b_columns ? AT(b, start + ty, column) : 0;
        __syncthreads();
        for (int k = 0; k < 16; k++) total += tile_a[ty][k] * tile_b[k][tx];
        __syncthreads();
    }
    if (row < a_rows && column < b_columns) AT(c, row, column) = total;
}""",
    "reduction": r"""
extern "C" __global__ void reduction(const float* x, i64 length, float* out, i64 out_length) {
    __shared__ float partial[256];
    i64 t = threadIdx.x;
    float total = 0;
    for (i64 i = GLOBAL_ID(x); i < length; i += i64(gridDim.x) * blockDim.x) total += x[i];
    partial[t] = total;
    __syncthreads();
    for (i64 step = 128; step > 0; step /= 2) {
        if (t < step) partial[t] += partial[t + step];
        __syncthreads();
    }
    if (t == 0) atomicAdd(out, partial[0]);
}""",
    "nbody": r"""
struct alignas(16) Body { float3 position; float mass; };
extern "C" __global__ void nbody(const Body* bodies, i64 count, float3* out, i64 out_length) {
    __shared__ Body tile[128];
    i64 i = GLOBAL_ID(x), t = threadIdx.x;
    float3 here = bodies[i].position, total = {0, 0, 0};
    for (i64 start = 0; start < count; start += 128) {
        tile[t] = bodies[start + t];
        __syncthreads();
        for (int j = 0; j < 128; j++) {
            Body other = tile[j];
            float3 d = {other.position.x - here.x, other.position.y - here.y,
                        other.position.z - here.z};
            float inverse = rsqrtf(d.x * d.x + d.y * d.y + d.z * d.z + 0.01f);
            float scale = other.mass * inverse * inverse * inverse;
            total.x += d.x * scale; total.y += d.y * scale; total.z += d.z * scale;
        }
        __syncthreads();
    }
    out[i] = total;
}""",
}


def python_kernels(**options):
    import kernelabi as ka
    from kernelabi import f32

    kernel = ka.kernel(fastmath="contract", **options)

    class Body(ka.Struct, align=16):
        position: ka.Vec3[f32]
        mass: f32

    @kernel
    def saxpy(a: f32, x: ka.Slice[f32], y: ka.MutSlice[f32]) -> None:
        i = ka.global_id()
        if i < len(y):
            y[i] = a * x[i] + y[i]

    @kernel
    def matmul(a: ka.Slice2D[f32], b: ka.Slice2D[f32], c: ka.MutSlice2D[f32]) -> None:
        tile_a, tile_b = ka.shared((16, 16), f32), ka.shared((16, 16), f32)
        tx, ty, row, column = ka.thread_idx.x, ka.thread_idx.y, ka.global_id(1), ka.global_id(0)
        rows, depth = a.shape
        columns = b.shape[1]
        total = 0.0
        for start in range(0, depth, 16):
            tile_a[ty, tx] = a[row, start + tx] if row < rows and start + tx < depth else 0
            tile_b[ty, tx] = b[start + ty, column] if start + ty < depth and column < columns else 0
            ka.syncthreads()
            for k in range(16):
                total += tile_a[ty, k] * tile_b[k, tx]
            ka.syncthreads()
        if row < rows and column < columns:
            c[row, column] = total

    @kernel
    def reduction(x: ka.Slice[f32], out: ka.MutSlice[f32]) -> None:
        partial = ka.shared(256, f32)
        t = ka.thread_idx.x
        total = 0.0
        for i in range(ka.global_id(), len(x), ka.global_size()):
            total += x[i]
        partial[t] = total
        ka.syncthreads()
        step = 128
        while step > 0:
            if t < step:
                partial[t] += partial[t + step]
            ka.syncthreads()
            step //= 2
        if t == 0:
            ka.atomic.add(out, 0, partial[0])

    @kernel
    def nbody(bodies: ka.Slice[Body], out: ka.MutSlice[ka.Vec3[f32]]) -> None:
        tile = ka.shared(128, Body)
        i, t = ka.global_id(), ka.thread_idx.x
        here, total = bodies[i].position, ka.Vec3[f32](0, 0, 0)
        for start in range(0, len(bodies), 128):
            tile[t] = bodies[start + t]
            ka.syncthreads()
            for other in tile:
                d = other.position - here
                inverse = ka.math.rsqrt(ka.math.dot(d, d) + 0.01)
                total += d * (other.mass * inverse * inverse * inverse)
            ka.syncthreads()
        out[i] = total

    return {each.name: each for each in (saxpy, matmul, reduction, nbody)}


def numba_ptx(name):
    from numba import cuda, float32
    from numba.cuda import libdevice

    def saxpy(a, x, y):
        i = cuda.grid(1)
        if i < len(y):
            y[i] = a * x[i] + y[i]

    def matmul(a, b, c):
        tile_a, tile_b = cuda.shared.array((16, 16), float32), cuda.shared.array((16, 16), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        column, row = cuda.grid(2)
        rows, depth = a.shape
        columns = b.shape[1]
        total = float32(0)
        for start in range(0, depth, 16):
            tile_a[ty, tx] = a[row, start + tx] if row < rows and start + tx < depth else 0
            tile_b[ty, tx] = b[start + ty, column] if start + ty < depth and column < columns else 0
            cuda.syncthreads()
            for k in range(16):
                total += tile_a[ty, k] * tile_b[k, tx]
            cuda.syncthreads()
        if row < rows and column < columns:
            c[row, column] = total

    def reduction(x, out):
        partial = cuda.shared.array(256, float32)
        t = cuda.threadIdx.x
        total = float32(0)
        for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
            total += x[i]
        partial[t] = total
        cuda.syncthreads()
        step = 128
        while step > 0:
            if t < step:
                partial[t] += partial[t + step]
            cuda.syncthreads()
            step //= 2
        if t == 0:
            cuda.atomic.add(out, 0, partial[0])

    def nbody(bodies, out):
        tile = cuda.shared.array((128, 4), float32)
        i, t = cuda.grid(1), cuda.threadIdx.x
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        ax = ay = az = float32(0)
        for start in range(0, len(bodies), 128):
            for k in range(4):
                tile[t, k] = bodies[start + t, k]
            cuda.syncthreads()
            for j in range(128):
                dx, dy, dz = tile[j, 0] - x, tile[j, 1] - y, tile[j, 2] - z
                inverse = libdevice.rsqrtf(dx * dx + dy * dy + dz * dz + float32(0.01))
                scale = tile[j, 3] * inverse * inverse * inverse
                ax, ay, az = ax + dx * scale, ay + dy * scale, az + dz * scale
            cuda.syncthreads()
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az

    row, matrix = float32[::1], float32[:, :]
    function, signature = {
        "saxpy": (saxpy, (float32, row, row)),
        "matmul": (matmul, (matrix, matrix, matrix)),
        "reduction": (reduction, (row, row)),
        "nbody": (nbody, (float32[:, ::1], float32[:, ::1])),
    }[name]
    return cuda.compile_ptx(function, signature, cc=(9, 0), abi="numba")[0]


def python_ptx(name, **options):
    from kernelabi.runtime.modules.python_kernel import build
    from kernelabi.target import Target

    return build([python_kernels(**options)[name]], Target.named(ARCH))


def nvrtc_ptx(name):
    return by_nvrtc(CUDA + CUDA_KERNELS[name])


def by_nvrtc(source, *flags):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], [])
    flags = f"-arch={ARCH.replace('sm', 'compute')}", "-lineinfo", "--no-cache", *flags
    options = [each.encode() for each in flags]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, status
    text = bytes(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, text)
    nvrtc.nvrtcDestroyProgram(program)
    return text.rstrip(b"\0").decode()


def uncached(work):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNELABI_CACHE_DIR"] = folder
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def warm(name):
    """In turns, so that both suffer the same noise."""
    from kernelabi.runtime.modules.python_kernel import build
    from kernelabi.target import Target

    ours, theirs, checked = [], [], []
    for _ in range(30):
        for times, boundscheck in ((ours, False), (checked, True)):
            kernel = python_kernels(boundscheck=boundscheck)[name]
            times.append(uncached(lambda kernel=kernel: build([kernel], Target.named(ARCH))))
        theirs.append(uncached(lambda: nvrtc_ptx(name)))
    return min(ours), min(theirs), min(checked)


def first(python, which, name, bytecode):
    """From after `import numpy`, which any program pays, to the first PTX.

    Both sides get their bytecode cached, as an installed package has it.
    """
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            command = [python, __file__, "--first", which, name]
            environment = os.environ | {
                "KERNELABI_CACHE_DIR": folder,
                "PYTHONPYCACHEPREFIX": bytecode,
                "PYTHONDONTWRITEBYTECODE": "",
            }
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{python} could not compile with {which}:\n{done.stderr}")
        times.append(float(done.stdout))
    return min(times)


def run_times(name):
    import numpy as np

    import kernelabi as ka

    rng, n = np.random.default_rng(0), {"matmul": 2048, "nbody": 1 << 16}.get(name, 1 << 26)

    def array(*shape):
        return ka.to_device(rng.random(shape, dtype=np.float32))

    shape, arguments = {
        "saxpy": lambda: ((n // 256, 256), [0.5, array(n), array(n)]),
        "matmul": lambda: (((n // 16, n // 16), (16, 16)), [array(n, n) for _ in range(3)]),
        "reduction": lambda: ((2048, 256), [array(n), array(1)]),
        "nbody": lambda: ((n // 128, 128), [array(n, 4), array(n, 3)]),
    }[name]()
    extents = [n, n, 4 * n, 4] if name == "matmul" else [n]
    raw = [part for a in arguments for part in ([a] if isinstance(a, float) else [a, *extents])]

    def best(kernel, values):
        times = []
        for _ in range(20):
            start, end = ka.Event(), ka.Event()
            kernel[shape](*values)  # keeps the GPU busy while the timed launch is queued
            start.record()
            kernel[shape](*values)
            end.record()
            times.append(end.milliseconds_since(start))
        return min(times)

    unchecked, checked = (python_kernels(boundscheck=b)[name] for b in (False, True))
    cxx = ka.Module.from_cuda(CUDA + CUDA_KERNELS[name])[name]
    return best(unchecked, arguments), best(cxx, raw), best(checked, arguments)


def row(name, ours, theirs, ratio, remark=""):
    print(f"  {name:10}{ours:>10}{theirs:>10}{ratio:>8.2f}  {remark}")


def main(numba_python):
    import kernelabi as ka
    from kernelabi.nvidia.assemble import assemble

    print("Source to PTX in a warm process, ms: kernelabi, NVRTC, ratio (target: at most 1)")
    for name in CUDA_KERNELS:
        ours, theirs, checked = warm(name)
        remark = f"with checks: {1000 * checked:.1f} ({checked / theirs:.2f})"
        row(name, f"{1000 * ours:.1f}", f"{1000 * theirs:.1f}", ours / theirs, remark)

    print("First kernel in a fresh process, ms: kernelabi, numba-cuda, times faster (at least 5)")
    with tempfile.TemporaryDirectory() as bytecode:
        for name in CUDA_KERNELS:
            ours = first(sys.executable, "kernelabi", name, bytecode)
            theirs = first(numba_python, "numba", name, bytecode)
            row(name, f"{1000 * ours:.0f}", f"{1000 * theirs:.0f}", theirs / ours)

    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNELABI_CACHE_DIR"] = folder
        costs = {
            name: [
                assemble(ptx, ARCH).entries[name]
                for ptx in (python_ptx(name, boundscheck=False), nvrtc_ptx(name), python_ptx(name))
            ]
            for name in CUDA_KERNELS
        }
        for measure in ("registers", "code_bytes", "stack_bytes"):
            print(f"{measure} on {ARCH}: boundscheck=False, NVRTC, ratio (at most 1.1)")
            for name, resources in costs.items():
                ours, theirs, checked = (getattr(each, measure) for each in resources)
                row(name, ours, theirs, max(ours, 1) / max(theirs, 1), f"with checks: {checked}")

        if ka.device().name != "cpu":
            on_a_gpu()


def on_a_gpu():
    print("Run time, ms: with bounds checks, NVRTC, ratio (at most 1.05)")
    for name in CUDA_KERNELS:
        unchecked, theirs, ours = run_times(name)
        remark = f"boundscheck=False: {unchecked:.3f} ({unchecked / theirs:.2f})"
        row(name, f"{ours:.3f}", f"{theirs:.3f}", ours / theirs, remark)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--first"]:
        import numpy  # noqa: F401

        began = time.perf_counter()
        {"kernelabi": python_ptx, "numba": numba_ptx}[sys.argv[2]](sys.argv[3])
        print(time.perf_counter() - began)
    elif sys.argv[1:] == ["--gpu"]:
        os.environ["KERNELABI_DEVICE"] = "cuda:0"
        on_a_gpu()
    else:
        main(sys.argv[1] if sys.argv[1:] else sys.executable)
