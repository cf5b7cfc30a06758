"""Races within a launch. `test_synchronisation` has more kernels that must pass."""

import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernelabi as ka
from tests.devices.cpu import kernels


def handover(release, acquire, late="", flag=1):
    """Block 0 writes and sets two flags, of which block 1 waits for one, and then reads."""
    return (
        f"if (!b && !t) {{ atomicExch(out + 3, 1); out[0] = 1; {release} atomicExch(out + 1, 1); "
        f"{late} }}",
        f"if (b && !t) {{ while (!atomicAdd(out + {flag}, 0)) {{}} {acquire} }}",
        "if (b && !t) out[2] = out[0];",
    )


RACES = {
    "volatile accesses": ("volatile int* v = tile; v[t] = t;", "", "out[64 * b + t] = v[t ^ 1];"),
    "a release without an acquire": handover("__threadfence();", ""),
    "an acquire without a release": handover("", "__threadfence();"),
    "a release for the block alone": handover("__threadfence_block();", "__threadfence();"),
    "an acquire for the block alone": handover("__threadfence();", "__threadfence_block();"),
    "a fence after the flag": handover("", "__threadfence();", late="__threadfence();"),
    "an acquire of another flag": handover("__threadfence();", "__threadfence();", flag=3),
    "atomics for the block alone": (
        "if (!b) atomicAdd_block(out, 1);",
        "",
        "if (b) atomicAdd_block(out, 2);",
    ),
    "a read after another warp's write": ("tile[t] = t;", "", "out[t] = tile[(t + 32) % 64];"),
    "a read within a warp": ("tile[t] = t;", "", "out[t] = tile[t ^ 1];"),
    "a warp barrier between warps": ("tile[t] = t;", "__syncwarp();", "out[t] = tile[t ^ 32];"),
    "a warp barrier of the wrong lanes": (
        "tile[t] = t;",
        "__syncwarp(t % 32 < 16 ? 0xFFFF : 0xFFFF0000);",
        "out[t] = tile[t ^ 16];",
    ),
    "a write after a read": ("int seen = tile[63 - t];", "", "tile[t] = t; out[t] = seen;"),
    "a read of what all threads read": (
        "int seen = tile[0];",
        "",
        "if (t == 63) tile[0] = 1; out[t] = seen;",
    ),
    "atomics after one thread has cleared the sum": (
        "if (!t) tile[0] = 0;",
        "",
        "atomicAdd(tile, 1);",
    ),
    "a plain read of an atomic sum": ("atomicAdd(tile, 1);", "", "out[t] = tile[0];"),
    "two blocks": (
        "if (b == 0 && t == 0) out[0] = 1;",
        "__syncthreads();",
        "if (b && !t) out[1] = out[0];",
    ),
    "a flag without a fence": (
        "if (b == 0 && t == 0) { out[0] = 1; atomicExch(out + 1, 1); }",
        "",
        "if (b && !t) { while (!atomicAdd(out + 1, 0)) {} out[2] = out[0]; }",
    ),
    "a fence without a flag": (
        "if (b == 0 && t == 0) out[0] = 1;",
        "__threadfence();",
        "if (b && !t) out[1] = out[0];",
    ),
}
SILENT = {
    "a warp barrier": ("tile[t] = t;", "__syncwarp();", "out[64 * b + t] = tile[t ^ 1];"),
    "a barrier of half a warp": (
        "tile[t] = t;",
        "__syncwarp(t % 32 < 16 ? 0xFFFF : 0xFFFF0000);",
        "out[64 * b + t] = tile[t ^ 8];",
    ),
    "neighbouring bytes": ("((char*)out)[64 * b + t] += t;", "", ""),
    "stores of one value": ("out[0] = 1;", "", ""),
    "a release and an acquire": handover("__threadfence();", "__threadfence();"),
    "a fence after a barrier, for the whole block": (
        "if (b == 0) out[64 + t] = 1;",
        "__syncthreads(); if (!t) { __threadfence(); if (!b) atomicExch(out, 1); "
        "else while (!atomicAdd(out, 0)) {} __threadfence(); } __syncthreads();",
        "if (b) out[64 + (t ^ 32)] += 1;",
    ),
}
FIRST, LAST = 6, 8


def build(first, between, last):
    return kernels.cuda(f"""__global__ void k(int* out) {{
        __shared__ int tile[64];
        int t = threadIdx.x, b = blockIdx.x;
        tile[t] = -1;
        __syncthreads();
        {first}
        {between}
        {last}
    }}""")


@pytest.mark.parametrize("lines", RACES.values(), ids=RACES)
def test_a_race_is_reported_with_both_lines(lines):
    kernel, out = build(*lines), np.zeros(128, np.int32)
    fault = kernels.fault_of(kernel, 2, 64, out, sanitize=True)
    assert fault.kind == "race"
    assert f":{FIRST}" in str(fault)
    assert f":{LAST}" in str(fault)
    kernels.on_cpu(kernel, 2, 64, out)


@pytest.mark.parametrize("lines", SILENT.values(), ids=SILENT)
def test_a_correct_kernel_runs_as_it_does_unwatched(lines):
    kernel, watched, plain = build(*lines), np.zeros(128, np.int32), np.zeros(128, np.int32)
    kernels.on_cpu(kernel, 2, 64, watched, sanitize=True)
    kernels.on_cpu(kernel, 2, 64, plain)
    np.testing.assert_array_equal(watched, plain)


@pytest.mark.parametrize("options", [[], ["-G"]], ids=["release", "debug"])
def test_the_read_that_opens_a_compare_and_swap_loop(options):
    source = """__global__ void k(int* out) {
        int seen, old = *out;
        do { seen = old; } while ((old = atomicCAS(out, seen, seen + 1)) != seen);
    }"""
    out = np.zeros(1, np.int32)
    kernels.on_cpu(kernels.cuda(source, options=options), 2, 40, out, sanitize=True)
    assert out[0] == 80


def test_a_tile_of_several_warps_reduces_without_a_race():
    source = """#include <cooperative_groups.h>
    namespace cg = cooperative_groups;
    __global__ void k(int* out) {
        auto tile = cg::tiled_partition<128>(cg::this_thread_block());
        out[threadIdx.x] = tile.any(threadIdx.x == 40);
    }"""
    out = np.zeros(256, np.int32)
    kernels.on_cpu(kernels.cuda(source), 1, 256, out, sanitize=True)
    assert out.tolist() == [1] * 128 + [0] * 128


def test_a_finding_names_a_template_and_its_array_as_the_source_does():
    source = """namespace outer { template <int N> __global__ void turn(int* out, const int* in) {
        __shared__ int tile[N];
        tile[threadIdx.x] = in[threadIdx.x];
        out[threadIdx.x] = tile[threadIdx.x ^ 1];
    }
    template __global__ void turn<16>(int*, const int*); }"""
    arrays = np.zeros(16, np.int32), np.arange(16, dtype=np.int32)
    fault = kernels.fault_of(kernels.cuda(source, "outer::turn<16>"), 1, 16, *arrays, sanitize=True)
    assert str(fault).startswith("`turn` faulted")
    assert "of `tile` races" in str(fault)


def test_a_lost_update(tier):
    fault = kernels.fault_of(
        build("out[5] += 1;", "", ""), 1, 2, np.zeros(8, np.int32), sanitize=True
    )
    assert fault.kind == "race"
    assert "write at byte 20 of `out` races with a read by thread (1, 0, 0)" in str(fault)


def test_a_polled_flag_in_shared_memory():
    source = """__global__ void k(int* out) {
        __shared__ volatile int ready, data;
        if (threadIdx.x == 0) ready = 0;
        __syncthreads();
        if (threadIdx.x == 32) { data = 7; __threadfence_block(); ready = 1; }
        if (threadIdx.x == 0) { while (!ready) {} __threadfence_block(); *out = data; }
    }"""
    out = np.zeros(1, np.int32)
    kernels.on_cpu(kernels.cuda(source), 1, 64, out, sanitize=True)
    assert out[0] == 7


@pytest.mark.parametrize("is_early", [False, True])
def test_a_consumer_that_frees_its_buffer_too_early(is_early):
    source = r"""
    __device__ void arrive(long long* b) {
        asm volatile("mbarrier.arrive.b64 _, [%0];" :: "l"(b) : "memory");
    }
    __device__ void await(long long* b, int parity) {
        asm volatile("{ .reg .pred p; again: mbarrier.test_wait.parity.b64 p, [%0], %1;"
                     "@!p bra again; }" :: "l"(b), "r"(parity) : "memory");
    }
    __global__ void k(int* out) {
        __shared__ long long turns[2];
        __shared__ int buffer[32];
        int t = threadIdx.x;
        if (t < 2) asm volatile("mbarrier.init.b64 [%0], 32;" :: "l"(turns + t) : "memory");
        __syncthreads();
        for (int round = 0; round < 40; round++) {
            if (t >= 32) {
                if (round) await(turns, round - 1 & 1);
                buffer[t - 32] = round;
                arrive(turns + 1);
            } else {
                await(turns + 1, round & 1);
                bool is_early = EARLY && round == 38;
                if (is_early) arrive(turns);
                out[t] += buffer[31 - t];
                if (!is_early) arrive(turns);
            }
        }
    }"""
    kernel, out = kernels.cuda(source, options=[f"-DEARLY={is_early:d}"]), np.zeros(32, np.int32)
    if is_early:
        assert kernels.fault_of(kernel, 1, 64, out, sanitize=True).kind == "race"
    else:
        kernels.on_cpu(kernel, 1, 64, out, sanitize=True)
        assert (out == sum(range(40))).all()


@ka.kernel
def reverse(data: ka.MutSlice[ka.i32]) -> None:
    tile, t = ka.shared(64, ka.i32), ka.thread_idx.x
    tile[t] = data[t]
    data[t] = tile[63 - t]


def test_a_race_in_a_python_kernel_names_the_variable():
    fault = kernels.fault_of(reverse, 1, 64, np.arange(64, dtype=np.int32), sanitize=True)
    assert "of `tile` races" in str(fault)


def test_one_launch_reports_each_distinct_finding():
    source = """__global__ void k(int* out) {
        __shared__ int never[64];
        int t = threadIdx.x;
        out[0] += t;
        out[1] += t;
        if (t > 99) never[t] = 0;
        if (never[t]) out[2 + t] = 1;
    }"""
    fault = kernels.fault_of(kernels.cuda(source), 4, 64, np.zeros(66, np.int32), sanitize=True)
    assert (fault.kind, fault.line) == ("race", 4)
    headings = re.findall(r"faulted \((\w+)\) at <string>:(\d)", str(fault))
    assert headings[:2] == [("race", "4"), ("race", "5")]
    assert headings[-1] == ("uninitialized", "7")
    assert len(set(headings)) == len(headings)


COPY = """__global__ void k(const int* in, int* out) {
    __shared__ int tile[2][32];
    int t = threadIdx.x;
    for (int stage = 0; stage < 2; stage++) {
        unsigned slot = __cvta_generic_to_shared(&tile[stage][t]);
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(slot), "l"(in + t));
        asm volatile("cp.async.commit_group;");
    }
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    BARRIER;
    out[t] = tile[STAGE][31 - t];
}"""


@pytest.mark.parametrize(
    ("stage", "barrier", "message"),
    [(0, "__syncwarp()", ""), (1, "__syncwarp()", "asynchronous copy"), (0, "", "No barrier")],
)
def test_an_asynchronous_copy_needs_its_wait_and_then_a_barrier(tier, stage, barrier, message):
    kernel = kernels.cuda(COPY, options=[f"-DSTAGE={stage}", f"-DBARRIER={barrier}"])
    values, out = np.arange(1, 33, dtype=np.int32), np.zeros(32, np.int32)
    if message:
        assert message in str(kernels.fault_of(kernel, 1, 32, values, out, sanitize=True))
    else:
        kernels.on_cpu(kernel, 1, 32, values, out, sanitize=True)
        np.testing.assert_array_equal(out, values[::-1])


@pytest.mark.filterwarnings("ignore::kernelabi.AbiWarning")
def test_restricted_pointers_may_overlap_until_one_reads_what_the_other_wrote():
    kernel = kernels.cuda("""
        __global__ void k(const int* __restrict__ in, int* __restrict__ out, int n) {
            #pragma unroll 1
            for (int i = 0; i < n; i++) out[i] = in[i] + 1;
        }""")
    data = ka.zeros(9, ka.i32, device="cpu")
    kernels.on_cpu(kernel, 1, 1, data, data, 8, sanitize=True)
    assert kernels.fault_of(kernel, 1, 1, data[:8], data[1:], 8, sanitize=True).kind == "aliasing"


def test_a_long_chain_of_releases_fits_a_small_stack():
    kernel = kernels.cuda("""__global__ void k(volatile int* ready, int* data) {
        int b = blockIdx.x;
        if (b) while (!ready[b - 1]) {}
        else data[0] = 7;
        __threadfence();
        if (b == gridDim.x - 1) data[1] = data[0];
        ready[b] = 1;
    }""")
    ready, data = np.zeros(30_000, np.int32), np.zeros(2, np.int32)
    kernels.on_cpu(kernel, 2, 1, ready.copy(), data.copy(), sanitize=True)
    usual = threading.stack_size(512 << 10)
    with ThreadPoolExecutor(1) as pool:
        launch = pool.submit(kernels.on_cpu, kernel, len(ready), 1, ready, data, sanitize=True)
        threading.stack_size(usual)
    launch.result()
    assert data.tolist() == [7, 7]


def test_a_waiver_is_of_one_kind_in_one_kernel():
    source = "namespace a { template <int N> __global__ void k(int* out) { *out += N; } }"
    kernel, out = kernels.cuda(source, "a::k<2>"), np.zeros(1, np.int32)

    def launch(*ignore):
        device = pickle.loads(pickle.dumps(ka.device("cpu", sanitize=True, ignore=ignore)))
        kernel.launch(ka.LaunchConfig(1, 64, device=device), out)

    for name in ("k", "a::k", "a::k<2>"):
        launch(f"race:{name}")
    for other in ("race:a::k<3>", "race:a", "uninitialized:k"):
        with pytest.raises(ka.DeviceFault, match="race"):
            launch(other)


@pytest.mark.parametrize("ignore", ["race:k", ["race"], ["null:k"], [3], None])
def test_a_wrong_waiver_is_refused(ignore):
    with pytest.raises(ka.LaunchError, match="race:my_kernel"):
        ka.device("cpu", sanitize=True, ignore=ignore)


def test_a_waiver_needs_the_sanitizer():
    with pytest.raises(ka.LaunchError, match="sanitize=True"):
        ka.device("cpu", ignore=["race:k"])
