"""Undefined values, overruns of local arrays, and memory that was freed."""

import numpy as np
import pytest

import kernelabi as ka
from tests.devices.cpu import kernels

USES = {
    "a branch": 'if (x > 3) asm volatile("membar.gl;");',
    "an address": "out[t] = out[32 + (x & 31)];",
    "a result": "out[t] = x * 3;",
}
HARMLESS = {
    "masked off": "out[t] = x & zero;",
    "shifted out": "out[t] = (unsigned)x << 16 + zero << 16 + zero;",
    "not selected": "out[t] = zero ? x : 5;",
    "copied within shared memory": "tile[32 + t] = x;",
}


def with_undefined(use, options=()):
    source = f"""__device__ __noinline__ int pass(int x, int n) {{ return n ? pass(x, n - 1) : x; }}
    __global__ void k(int* out, int zero) {{
        __shared__ volatile int tile[64];
        int t = threadIdx.x;
        int x = tile[t];
        x = pass(__shfl_xor_sync(~0, x, 1), zero);
        {use}
    }}"""
    return kernels.cuda(source, options=options)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("options", [[], ["-G"]], ids=["release", "debug"])
def test_an_undefined_value_is_reported_where_it_decides(tier, use, options):
    kernel = with_undefined(USES[use], options)
    fault = kernels.fault_of(kernel, 1, 32, np.zeros(64, np.int32), 0, sanitize=True)
    assert (fault.kind, fault.line) == ("uninitialized", 5)
    assert f"decides {use} at <string>:7" in str(fault)


@pytest.mark.parametrize("use", HARMLESS.values(), ids=HARMLESS)
def test_an_undefined_value_that_decides_nothing(tier, use):
    watched, plain = np.ones((2, 64), np.int32)
    kernels.on_cpu(with_undefined(use), 1, 32, watched, 0, sanitize=True)
    kernels.on_cpu(with_undefined(use), 1, 32, plain, 0)
    np.testing.assert_array_equal(watched, plain)


def test_a_shuffle_from_an_absent_lane_matters_only_if_it_is_used(tier):
    kernel = kernels.cuda("""__global__ void k(int* out, int writers) {
        if (threadIdx.x >= 20) return;
        int next = __shfl_down_sync(0xFFFFF, (int)threadIdx.x, 1);
        if (threadIdx.x < writers) out[threadIdx.x] = next;
    }""")
    out = np.zeros(20, np.int32)
    kernels.on_cpu(kernel, 1, 32, out, 19, sanitize=True)
    assert out[:19].tolist() == list(range(1, 20))
    fault = kernels.fault_of(kernel, 1, 32, out, 20, sanitize=True)
    assert (fault.kind, fault.line, fault.thread) == ("uninitialized", 3, (19, 0, 0))
    kernels.on_cpu(kernel, 1, 32, out, 20)
    assert out.tolist() == [*range(1, 20), 0]


@pytest.mark.parametrize("type", ["int", "float", "double"])
def test_a_selection_of_computed_values_passes_on_only_the_one_that_it_picks(tier, type):
    kernel = kernels.cuda(f"""__global__ void k(double* out, int adders) {{
        if (threadIdx.x >= 20) return;
        {type} own = threadIdx.x, sum = own * __shfl_down_sync(0xFFFFF, own, 1);
        out[threadIdx.x] = threadIdx.x < adders ? sum : own;
    }}""")
    assert "selp" in kernel.ptx
    out = np.zeros(20)
    kernels.on_cpu(kernel, 1, 32, out, 19, sanitize=True)
    assert out.tolist() == [*(t * (t + 1) for t in range(19)), 19]
    fault = kernels.fault_of(kernel, 1, 32, out, 20, sanitize=True)
    assert (fault.kind, fault.thread) == ("uninitialized", (19, 0, 0))


LOCAL = """__global__ void k(int* out, int written, int read) {
    int first[8], second[8];
    for (int i = 0; i < written; i++) second[i] = first[i] = i;
    *out = first[read];
    out[1] = second[read & 7];
}"""


def test_local_arrays(tier):
    kernel, out = kernels.cuda(LOCAL), np.zeros(2, np.int32)
    kernels.on_cpu(kernel, 1, 1, out, 8, 7, sanitize=True)
    assert out.tolist() == [7, 7]
    assert kernels.fault_of(kernel, 1, 1, out, 7, 7, sanitize=True).kind == "uninitialized"
    for index in (-1, 8):
        fault = kernels.fault_of(kernel, 1, 1, out, 8, index, sanitize=True)
        assert (fault.kind, fault.line) == ("out-of-bounds", 4)


@ka.kernel
def one_written(out: ka.MutSlice[ka.i32], index: ka.i32) -> None:
    values = ka.local(4, ka.i32)
    values[index] = 1
    out[0] = values[out[0]]


def test_a_local_array_of_a_python_kernel():
    kernels.on_cpu(one_written, 1, 1, np.zeros(1, np.int32), 0, sanitize=True)
    fault = kernels.fault_of(one_written, 1, 1, np.zeros(1, np.int32), 1, sanitize=True)
    assert fault.kind == "uninitialized"


def test_a_pointer_into_an_array_that_was_freed():
    kernel = kernels.cuda("__global__ void k(size_t at, int* out) { *out = *(int*)at; }")
    array, out = ka.zeros(4, ka.i32, device="cpu"), np.ones(1, np.int32)
    address = np.from_dlpack(array).ctypes.data
    kernels.on_cpu(kernel, 1, 1, address, out, sanitize=True)
    del array
    newer = [ka.zeros(4, ka.i32, device="cpu") for _ in range(16)]
    assert "has been freed" in str(kernels.fault_of(kernel, 1, 1, address, out, sanitize=True))
    del newer


def test_shared_memory_that_only_an_earlier_block_wrote():
    kernel = kernels.cuda("""__global__ void k(int* out) {
        __shared__ int tile[32];
        if (blockIdx.x == 0 || threadIdx.x != 9) tile[threadIdx.x] = 1;
        __syncthreads();
        out[32 * blockIdx.x + threadIdx.x] = tile[31 - threadIdx.x];
    }""")
    fault = kernels.fault_of(kernel, 2, 32, np.zeros(64, np.int32), sanitize=True)
    assert (fault.kind, fault.line, fault.block, fault.thread) == (
        "uninitialized",
        5,
        (1, 0, 0),
        (22, 0, 0),
    )
    assert "byte 36 of `tile`" in str(fault)


@pytest.fixture(scope="module")
def copy():
    return kernels.cuda(
        "__global__ void k(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x]; }"
    )


def test_an_empty_array_is_defined_as_far_as_it_was_written(copy):
    part, out = ka.empty(64, ka.i32, device="cpu"), np.zeros(64, np.int32)
    kernels.on_cpu(copy, 1, 40, np.ones(64, np.int32), part, sanitize=True)
    kernels.on_cpu(copy, 1, 40, part, out, sanitize=True)
    fault = kernels.fault_of(copy, 1, 64, part, out, sanitize=True)
    assert (fault.kind, fault.thread) == ("uninitialized", (40, 0, 0))
    assert "byte 160 of `in`" in str(fault)


def test_an_export_may_be_written_unseen(copy):
    array, out = ka.empty(64, ka.i32, device="cpu"), np.zeros(64, np.int32)
    np.from_dlpack(array)[:] = 1
    kernels.on_cpu(copy, 1, 64, array, out, sanitize=True)
    assert out.all()


def test_what_an_unwatched_launch_wrote_is_defined(tier, copy):
    between, out = ka.empty(64, ka.i32, device="cpu"), np.zeros(64, np.int32)
    kernels.on_cpu(copy, 1, 64, np.ones(64, np.int32), between)
    kernels.on_cpu(copy, 1, 64, between, out, sanitize=True)
    assert out.all()


def test_a_struct_may_be_copied_with_its_padding():
    kernel = kernels.cuda("""
        struct Item { int key; double value; char tag; };
        __global__ void k(double* out, Item* spare) {
            __shared__ Item items[32];
            int t = threadIdx.x;
            items[t].key = t; items[t].value = 0.5; items[t].tag = 1;
            __syncthreads();
            Item item = items[31 - t];
            item.key++;
            spare[t] = item;
            __syncthreads();
            out[t] = spare[31 - t].key + spare[31 - t].value;
        }""")
    item = np.dtype([("key", "i4"), ("value", "f8"), ("tag", "i1")], align=True)
    out = np.zeros(32)
    kernels.on_cpu(kernel, 1, 32, out, ka.empty(32, item, device="cpu"), sanitize=True)
    assert out.tolist() == [t + 1.5 for t in range(32)]


def test_a_debug_build_copies_padding_by_itself():
    source = """struct Item { double value; char tag; };
    __device__ Item make(int n) { Item item; item.value = n; item.tag = 1; return item; }
    __global__ void k(Item* out, int spoils) {
        __shared__ char tile[1];
        Item item = make(7);
        out[0] = make(7);
        out[1] = item;
        if (spoils) out->tag = tile[0] * 3;
    }"""
    kernel = kernels.cuda(source, options=["-G"])
    out = np.zeros(2, np.dtype([("value", "f8"), ("tag", "i1")], align=True))
    kernels.on_cpu(kernel, 1, 1, out, 0, sanitize=True)
    assert out.tolist() == [(7, 1)] * 2
    assert kernels.fault_of(kernel, 1, 1, out, 1, sanitize=True).kind == "uninitialized"


def test_an_atomic_byte_beside_undefined_ones():
    source = """#include <cuda/atomic>
    __global__ void k(unsigned char* bytes, int index) {
        if (!threadIdx.x) bytes[1] = 0;
        __syncthreads();
        cuda::atomic_ref<unsigned char, cuda::thread_scope_device>(bytes[index]).fetch_add(2);
    }"""
    kernel, counts = kernels.cuda(source), ka.empty(8, np.uint8, device="cpu+sanitize")
    kernels.on_cpu(kernel, 1, 40, counts, 1, sanitize=True)
    assert counts.to_numpy()[1] == 80
    assert kernels.fault_of(kernel, 1, 40, counts, 5, sanitize=True).kind == "uninitialized"


@pytest.mark.parametrize(
    "write",
    [
        lambda x, undefined: x[:10].fill(1),
        lambda x, undefined: x[:, 0].fill(1),
        lambda x, undefined: x[:, 0].fill(np.ones(32, np.int32)),
        lambda x, undefined: (x.fill(1), x[10:].fill(undefined[10:])),
        lambda x, undefined: (x.fill(1), x[:, 1].fill(undefined[:, 0])),
    ],
)
def test_a_fill_defines_only_its_own_elements(copy, write):
    x, undefined = (ka.empty((32, 2), ka.i32, device="cpu+sanitize") for _ in range(2))
    write(x, undefined)
    out = np.zeros(64, np.int32)
    kernels.on_cpu(copy, 1, 1, x[9], out, sanitize=True)
    assert kernels.fault_of(copy, 1, 1, x[10, 1:], out, sanitize=True).kind == "uninitialized"
