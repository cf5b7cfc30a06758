"""Barriers, atomics and spin-waits. These kernels are correct, so the sanitizer is silent."""

import numpy as np
import pytest

import kernelabi as ka
from tests.devices.cpu import kernels


@pytest.fixture
def run(tier):
    """Launch on the default device, and on copies of the arguments under the sanitizer."""

    def run(kernel, grid, block, *arguments, **config):
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        kernels.on_cpu(kernel, grid, block, *copies, sanitize=True, **config)
        kernel.launch(ka.LaunchConfig(grid, block, **config), *arguments)

    return run


def test_reducing_barriers(run):
    kernel = kernels.cuda("""__global__ void k(int4* out) {
        int t = threadIdx.x;
        out[t] = make_int4(__syncthreads_count(t % 3 == 0), __syncthreads_and(t < 99),
                           __syncthreads_and(t < 100), __syncthreads_or(t == 77));
    }""")
    out = np.zeros((100, 4), np.int32)
    run(kernel, 1, 100, out)
    assert (out == [34, 0, 1, 1]).all()


def test_threads_that_returned_do_not_hold_up_a_barrier(run):
    kernel = kernels.cuda("""__global__ void k(int* out, int n) {
        __shared__ int tile[128];
        int t = threadIdx.x;
        if (t >= n) { out[t] = -1; return; }
        tile[t] = t;
        __syncthreads();
        out[t] = tile[n - 1 - t];
    }""")
    out = np.zeros(128, np.int32)
    run(kernel, 1, 128, out, 45)
    assert out.tolist() == [*range(44, -1, -1), *[-1] * 83]


def test_a_producer_and_a_consumer_on_named_barriers(run):
    kernel = kernels.cuda("""__global__ void k(int* out) {
        __shared__ int slot[32];
        int lane = threadIdx.x % 32, warp = threadIdx.x / 32, sum = 0;
        for (int round = 0; round < 5; round++) {
            if (warp == 2) {
                if (round) asm volatile("bar.sync 2, 64;" ::: "memory");
                slot[lane] = round * lane;
                asm volatile("bar.arrive 1, 64;" ::: "memory");
            } else if (warp == 0) {
                asm volatile("bar.sync 1, 64;" ::: "memory");
                sum += slot[31 - lane];
                if (round < 4) asm volatile("bar.arrive 2, 64;" ::: "memory");
            }
        }
        __syncthreads();
        if (warp == 0) out[lane] = sum;
    }""")
    out = np.zeros(32, np.int32)
    run(kernel, 1, 96, out)
    assert out.tolist() == [10 * lane for lane in range(31, -1, -1)]


def test_a_barrier_in_a_function_that_is_called_twice(run):
    kernel = kernels.cuda("""
        __device__ __noinline__ int rotate(int value) {
            __shared__ int tile[64];
            __syncthreads();
            tile[threadIdx.x] = value;
            __syncthreads();
            return tile[(threadIdx.x + 1) % 64];
        }
        __global__ void k(int* out) { out[threadIdx.x] = rotate(rotate(threadIdx.x)); }""")
    out = np.zeros(64, np.int32)
    run(kernel, 1, 64, out)
    assert out.tolist() == np.roll(np.arange(64), -2).tolist()


@pytest.mark.parametrize("place", ["", "__shared__"], ids=["global", "shared"])
def test_every_atomic(run, place):
    kernel = kernels.cuda(f"""
        #include <cuda_fp16.h>
        #include <cuda_bf16.h>
        struct Cells {{
            int add, low, high, both, any, odd, swapped; unsigned up, down; float f; double d;
            unsigned long long wide; long long least; unsigned short narrow;
            __half h; __nv_bfloat162 pair;
        }};
        __global__ void k(double* out, int* tickets) {{
            static {place or "__device__"} Cells c;
            int t = threadIdx.x;
            if (t == 0) c = Cells{{0, 0, 0, -1}};
            __syncthreads();
            tickets[t] = atomicAdd(&c.add, 1);
            atomicMin(&c.low, 5 - t); atomicMax(&c.high, t); atomicAnd(&c.both, ~(t & 12));
            atomicOr(&c.any, t * 2); atomicXor(&c.odd, t * t); atomicExch(&c.swapped, 7);
            atomicInc(&c.up, 9); atomicDec(&c.down, 9);
            atomicAdd(&c.f, 0.5f); atomicAdd(&c.d, 0.25);
            atomicAdd(&c.wide, 1ull << 33); atomicMin(&c.least, -(1ll << 40) * t);
            unsigned short seen, old = c.narrow;
            do {{ seen = old; }} while ((old = atomicCAS(&c.narrow, seen, seen + 2)) != seen);
            atomicAdd(&c.h, __half(1)); atomicAdd(&c.pair, __nv_bfloat162(1, -2));
            __syncthreads();
            double all[] = {{(double)c.low, (double)c.high, (double)c.both, (double)c.any,
                (double)c.odd, (double)c.swapped, (double)c.up, (double)c.down, c.f, c.d,
                (double)c.wide, (double)c.least, (double)c.narrow,
                (float)c.h, (float)c.pair.x, (float)c.pair.y}};
            if (t < 16) out[t] = all[t];
        }}""")
    out, tickets = np.zeros(16), np.zeros(73, np.int32)
    run(kernel, 1, 73, out, tickets)
    odd = np.bitwise_xor.reduce(np.arange(73) ** 2)
    integers = [-67, 72, ~12, 254, odd, 7, 3, 7]
    assert out.tolist() == [*integers, 36.5, 18.25, 73 << 33, -72 << 40, 146, 73, 73, -146]
    assert sorted(tickets) == list(range(73))


def test_atomics_from_many_blocks_lose_nothing(run):
    kernel = kernels.cuda("""__global__ void k(int* count, float* sum) {
        atomicAdd(count + threadIdx.x % 2, 1);
        atomicAdd(sum, 1.0f);
    }""")
    count, total = np.zeros(2, np.int32), np.zeros(1, np.float32)
    run(kernel, 2000, 128, count, total)
    assert (count.tolist(), total[0]) == ([128_000, 128_000], 256_000)


def test_a_lock_that_lanes_of_one_warp_contend_for(run):
    kernel = kernels.cuda("""__global__ void k(int* lock, int* count) {
        while (atomicCAS(lock, 0, 1)) {}
        __threadfence();
        ++*count;
        __threadfence();
        atomicExch(lock, 0);
    }""")
    lock, count = np.zeros(1, np.int32), np.zeros(1, np.int32)
    run(kernel, 3, 48, lock, count)
    assert count[0] == 144


def test_a_block_waits_for_a_later_one(run):
    kernel = kernels.cuda("""__global__ void k(volatile int* ready, int* value) {
        int b = blockIdx.x;
        if (b + 1 < gridDim.x) while (!ready[b + 1]) __nanosleep(10);
        __threadfence();
        value[b] = value[b + 1] + 1;
        __threadfence();
        ready[b] = 1;
    }""")
    ready, value = np.zeros(9, np.int32), np.zeros(10, np.int32)
    run(kernel, 9, 1, ready, value)
    assert value.tolist() == list(range(9, -1, -1))


def test_cooperative_groups(run):
    kernel = kernels.cuda("""
        #include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        #include <cooperative_groups/scan.h>
        namespace cg = cooperative_groups;
        __global__ void k(int* data, int4* out) {
            auto grid = cg::this_grid();
            auto block = cg::this_thread_block();
            int i = grid.thread_rank(), n = grid.size(), rank = -1;
            data[i] = i;
            grid.sync();
            int mirrored = data[n - 1 - i];
            grid.sync();
            data[i] = mirrored;
            if (i % 3 == 0) { auto some = cg::coalesced_threads(); rank = some.shfl(i, 0) % 3; }
            out[i] = make_int4(cg::reduce(cg::tiled_partition<8>(block), i, cg::plus<int>()),
                               cg::inclusive_scan(cg::tiled_partition<32>(block), 1),
                               cg::reduce(cg::tiled_partition<64>(block), i, cg::greater<int>()),
                               rank);
        }""")
    i = np.arange(5 * 128)
    data, out = np.zeros(len(i), np.int32), np.zeros((len(i), 4), np.int32)
    assert "cooperative=True" in str(kernels.fault_of(kernel, 5, 128, data, out))
    run(kernel, 5, 128, data, out, cooperative=True)
    assert data.tolist() == i[::-1].tolist()
    expected = [i.reshape(-1, 8).sum(1).repeat(8), i % 32 + 1, i | 63, np.where(i % 3, -1, 0)]
    np.testing.assert_array_equal(out.T, expected)


GRID = """#include <cooperative_groups.h>
__global__ void k(int* rounds, int first_leavers) {
    auto grid = cooperative_groups::this_grid();
    for (int round = 0; round < 3; round++) {
        if (round == rounds[blockIdx.x] && threadIdx.x < first_leavers) return;
        grid.sync();  // waits
    }
    auto token = grid.barrier_arrive();
    if (blockIdx.x == 4) grid.barrier_wait(static_cast<decltype(token)&&>(token));
}"""


@pytest.fixture(scope="module")
def leaves_early():
    return kernels.cuda(GRID)


@pytest.mark.parametrize("sanitize", [False, True])
@pytest.mark.parametrize(("block", "round", "threads"), [(0, 0, 40), (5, 2, 40), (2, 1, 1)])
def test_a_block_that_ends_before_the_grid_synchronises(
    tier, leaves_early, block, round, threads, sanitize
):
    rounds = np.where(np.arange(6) == block, round, -1).astype(np.int32)
    options = {"cooperative": True, "sanitize": sanitize}
    fault = kernels.fault_of(leaves_early, 6, 40, rounds, threads, **options)
    assert (fault.kind, fault.line) == ("barrier", kernels.line_of(GRID, "waits"))
    assert f"block ({block}, 0, 0) has ended without arriving" in str(fault)


@pytest.mark.parametrize("round", [1, -1], ids=["all together", "after arriving"])
def test_blocks_may_end_once_none_will_wait_for_them(run, leaves_early, round):
    run(leaves_early, 6, 40, np.full(6, round, np.int32), 40, cooperative=True)


def test_the_atomics_barriers_and_copies_of_libcudacxx(run):
    kernel = kernels.cuda("""
        #include <cooperative_groups.h>
        #include <cuda/atomic>
        #include <cuda/barrier>
        __global__ void k(const int* in, int* out, int* state) {
            __shared__ alignas(16) int tile[64];
            #pragma nv_diag_suppress static_var_with_dynamic_init
            __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
            auto block = cooperative_groups::this_thread_block();
            int t = threadIdx.x;
            if (t == 0) init(&barrier, 64);
            block.sync();
            cuda::memcpy_async(block, tile, in, cuda::aligned_size_t<16>(sizeof tile), barrier);
            barrier.arrive_and_wait();
            int mirrored = tile[63 - t];
            barrier.arrive_and_wait();
            tile[t] = mirrored;

            cuda::atomic_ref<int, cuda::thread_scope_device> flag(state[0]), most(state[1]);
            most.fetch_max(mirrored);
            if (t == 40) { state[2] = 1000; flag.store(1, cuda::memory_order_release); }
            while (!flag.load(cuda::memory_order_acquire)) {}
            out[t] = tile[t] + state[2];
        }""")
    values, out, state = (
        np.arange(64, dtype=np.int32),
        np.zeros(64, np.int32),
        np.zeros(3, np.int32),
    )
    run(kernel, 1, 64, values, out, state)
    assert (out.tolist(), state[1]) == ((values[::-1] + 1000).tolist(), 63)


def test_the_block_and_warp_primitives_of_cub(run):
    kernel = kernels.cuda("""
        #include <cub/block/block_load.cuh>
        #include <cub/block/block_radix_sort.cuh>
        #include <cub/block/block_scan.cuh>
        #include <cub/warp/warp_reduce.cuh>
        __global__ void k(int* keys, int* sums, int* totals) {
            using Load = cub::BlockLoad<int, 96, 3, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
            using Sort = cub::BlockRadixSort<int, 96, 3>;
            using Scan = cub::BlockScan<int, 96>;
            using Reduce = cub::WarpReduce<int, 16>;
            __shared__ union {
                Load::TempStorage load; Sort::TempStorage sort; Scan::TempStorage scan;
            } room;
            __shared__ Reduce::TempStorage reduce[6];
            int own[3], t = threadIdx.x;
            Load(room.load).Load(keys, own);
            __syncthreads();
            Sort(room.sort).Sort(own);
            __syncthreads();
            for (int i = 0; i < 3; i++) keys[3 * t + i] = own[i];
            int total = Reduce(reduce[t / 16]).Sum(own[0]);
            if (t % 16 == 0) totals[t / 16] = total;
            Scan(room.scan).InclusiveSum(own[0], sums[t]);
        }""")
    keys = np.random.default_rng(0).integers(-(10**6), 10**6, 288, np.int32)
    ordered, sums, totals = np.sort(keys), np.zeros(96, np.int32), np.zeros(6, np.int32)
    run(kernel, 1, 96, keys, sums, totals)
    np.testing.assert_array_equal(keys, ordered)
    np.testing.assert_array_equal(sums, ordered[::3].cumsum())
    np.testing.assert_array_equal(totals, ordered[::3].reshape(6, 16).sum(1))


def test_a_polled_value_that_a_debug_build_passes_through_memory(run):
    source = """__device__ void peek(volatile int* flag, int& seen) { seen = *flag; }
    __global__ void k(int* flag) {
        if (threadIdx.x == 32) atomicExch(flag, 1);
        for (int seen = 0; !seen;) peek(flag, seen);
    }"""
    flag = np.zeros(1, np.int32)
    run(kernels.cuda(source, options=["-G"]), 1, 64, flag)
    assert flag[0] == 1
