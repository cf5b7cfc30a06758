"""The library's machine code and compile time, against CUB, cuRAND and plain C++.

Each pair does the same work on dense arrays, with no bounds checks and with multiplies and adds
fused. CUB is told the block's size, and like ours gives the sum to every thread. Times are the best
of several, in processor time, with no disk cache.
"""

import os
import tempfile
import time

from bounds import disassembled
from compiler import ARCH, by_nvrtc

import kernelabi as ka
from kernelabi import f32, u32, u64
from kernelabi.nvidia import toolkit
from kernelabi.nvidia.assemble import assemble
from kernelabi.runtime.modules.python_kernel import build
from kernelabi.target import Target

INDEX = "\n#define INDEX ((long long)blockIdx.x * blockDim.x + threadIdx.x)\n"
CUDA = {
    "block_sum": """#include <cub/block/block_reduce.cuh>
extern "C" __global__ void block_sum(float* x, long long length) {
    using Reduce = cub::BlockReduce<float, 256>;
    __shared__ Reduce::TempStorage storage;
    __shared__ float total;
    float sum = Reduce(storage).Sum(x[INDEX]);
    if (threadIdx.x == 0) total = sum;
    __syncthreads();
    x[INDEX] = total;
}""",
    "philox": """#include <curand_kernel.h>
extern "C" __global__ void philox(unsigned long long seed, unsigned* out, long long length) {
    curandStatePhilox4_32_10_t state;
    curand_init(seed, INDEX, 0, &state);
    out[INDEX] = curand(&state);
}""",
    "philox_loop": """#include <curand_kernel.h>
extern "C" __global__ void philox_loop(unsigned long long seed, unsigned* out, long long length) {
    curandStatePhilox4_32_10_t state;
    curand_init(seed, INDEX, 0, &state);
    while (curand(&state) > 1000) out[INDEX] += 1;
}""",
    "product": """struct Matrix { float m[3][3]; };
extern "C" __global__ void product(const Matrix* a, long long, const Matrix* b, long long,
                                   Matrix* out, long long) {
    Matrix left = a[INDEX], right = b[INDEX], result;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            result.m[i][j] = left.m[i][0] * right.m[0][j] + left.m[i][1] * right.m[1][j]
                           + left.m[i][2] * right.m[2][j];
    out[INDEX] = result;
}""",
}


def python_kernels(**options):
    kernel, matrix = ka.kernel(fastmath="contract", **options), ka.Mat3[f32]

    @kernel
    def block_sum(x: ka.MutSlice[f32]) -> None:
        x[ka.global_id()] = ka.block.sum(x[ka.global_id()])

    @kernel
    def philox(seed: u64, out: ka.MutSlice[u32]) -> None:
        out[ka.global_id()] = ka.random.Philox(seed, ka.global_id()).u32()

    @kernel
    def philox_loop(seed: u64, out: ka.MutSlice[u32]) -> None:
        rng = ka.random.Philox(seed, ka.global_id())
        while rng.u32() > 1000:
            out[ka.global_id()] += 1

    @kernel
    def product(a: ka.Slice[matrix], b: ka.Slice[matrix], out: ka.MutSlice[matrix]) -> None:
        i = ka.global_id()
        out[i] = a[i] @ b[i]

    return {each.name: each for each in (block_sum, philox, philox_loop, product)}


def nvrtc_ptx(name):
    folders = [*toolkit.include_folders(), *toolkit.library_folders(["curand_kernel.h"])]
    return by_nvrtc(INDEX + CUDA[name], *(f"-I{folder}" for folder in folders))


def python_ptx(kernel):
    return build([kernel], Target.named(ARCH))


def milliseconds(work, given):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNELABI_CACHE_DIR"] = folder
        start = time.process_time()
        work(given)
        return 1000 * (time.process_time() - start)


def main():
    print(f"Instructions on {ARCH}: ours, C++, ratio (target: at most 1.2, with no local memory)")
    for name in CUDA:
        unchecked, checked = (python_kernels(boundscheck=b)[name] for b in (False, True))
        built = [
            assemble(p, ARCH) for p in (python_ptx(unchecked), nvrtc_ptx(name), python_ptx(checked))
        ]
        ours, theirs, with_checks = (len(disassembled(each, name)[0]) for each in built)
        local = max(built[side].entries[name].stack_bytes for side in (0, 2))
        registers = " / ".join(str(each.entries[name].registers) for each in built[:2])
        remark = f"local bytes: {local}, registers: {registers}, with checks: {with_checks}"
        print(f"  {name:12}{ours:>6}{theirs:>6}{ours / theirs:>7.2f}  {remark}")

    print("Source to PTX in a warm process, ms: ours, NVRTC, ratio (target: below 1)")
    for name in CUDA:
        rounds = [  # In turns, so that all suffer the same noise.
            [milliseconds(python_ptx, python_kernels(boundscheck=b)[name]) for b in (False, True)]
            + [milliseconds(nvrtc_ptx, name)]
            for _ in range(4 if "#include" in CUDA[name] else 30)
        ]
        ours, checked, theirs = map(min, zip(*rounds, strict=True))
        remark = f"with checks: {checked:.1f} ({checked / theirs:.2f})"
        print(f"  {name:12}{ours:>6.1f}{theirs:>7.1f}{ours / theirs:>6.2f}  {remark}")


if __name__ == "__main__":
    main()
