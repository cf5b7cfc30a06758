"""Python calling CUDA C++, and CUDA C++ calling Python."""

import pickle

import numpy as np
import pytest

import kernelabi as ka
from kernelabi import f32, f64, i8, i32, u8, u32
from kernelabi.nvidia.assemble import assemble

STRUCTS = """
struct alignas(16) Probe { float3 at; signed char charge; double time; };
struct Bytes { unsigned char a, b, c; };
"""


class Probe(ka.Struct, align=16):
    at: ka.Vec3[f32]
    charge: i8
    time: f64


class Bytes(ka.Struct):
    a: u8
    b: u8
    c: u8


@pytest.fixture(scope="module")
def library():
    return ka.Module.from_cuda(
        STRUCTS
        + r"""
        __constant__ float gain = 2;
        namespace physics {
        __device__ Probe advance(Probe p, signed char by, bool twice, const float* step) {
            p.at.z += *step * gain; p.charge += by; p.time *= twice ? 2 : 1;
            if (by == 99) printf("%d\n", by);
            return p;
        }
        }
        __device__ Bytes rotate(Bytes x) { return {x.b, x.c, x.a}; }
        __device__ void fill(int* out, int n) { *out = __shfl_sync(1, n, 0); }
        static __device__ int hidden() { return 1; }
        """
    )


def test_python_calls_cxx_with_structs_and_sees_its_constants(library):
    @library.extern("physics::advance")
    def advance(p: Probe, by: i8, twice: bool, step: ka.Ptr[f32]) -> Probe: ...

    @library.extern
    def rotate(x: Bytes) -> Bytes: ...

    @ka.kernel(unsafe=True)
    def run(probe: ka.MutRef[Probe], step: ka.Ptr[f32], bytes: ka.MutRef[Bytes]) -> None:
        probe.value = advance(probe.value, -3, True, step)
        bytes.value = rotate(bytes.value)
        if probe.value.time < 0:
            print("never")

    probe, bytes, step = Probe((1, 2, 3), 1, 0.25), Bytes(1, 2, 3), np.ones(1, f32)
    run[1, 1](probe, step, bytes)
    assert (probe, bytes) == (Probe((1, 2, 5), -2, 0.5), Bytes(2, 3, 1))
    library.globals["gain"].set(10)
    run[1, 1](probe, step, bytes)
    assert probe.at.z == 15


def test_a_warp_operation_in_cxx_makes_the_kernel_collective(library):
    @library.extern
    def fill(out: ka.MutPtr[i32], n: i32) -> None: ...

    @ka.kernel(unsafe=True)
    def run(out: ka.MutPtr[i32]) -> None:
        fill(out, 7)

    out = np.zeros(1, i32)
    run[1, 1](out)
    assert out[0] == 7 and run.signature.limits.collective


def wrong_sign(out: ka.MutPtr[i32], n: u32) -> None: ...
def wrong_count(out: ka.MutPtr[i32]) -> None: ...
def wrong_result(out: ka.MutPtr[i32], n: i32) -> i32: ...
def wrong_element(out: ka.MutPtr[f32], n: i32) -> None: ...
def read_only(out: ka.Ptr[i32], n: i32) -> None: ...


@pytest.mark.parametrize(
    "declaration", [wrong_sign, wrong_count, wrong_result, wrong_element, read_only]
)
def test_a_wrong_declaration_is_refused(library, declaration):
    with pytest.raises(ka.AbiError, match="fill"):
        library.extern("fill")(declaration)


def test_what_cannot_be_linked_says_why(library):
    def count() -> i32: ...

    with pytest.raises(ka.CompileError, match="static"):
        library.extern("hidden")(count)
    with pytest.raises(ka.UnsupportedError, match="source"):
        ka.Module.from_ptx(library.ptx).extern(count)


def test_each_module_keeps_its_own_variables():
    source = """
        static __constant__ int add = FIRST;
        __device__ int ret[2];
        __device__ int NAME() { ret[0] += 1; return atomicAdd(&ret[1], add) + add; }
        template <int N> __global__ void reset() { ret[1] = N; }
    """
    one, two = (
        ka.Module.from_cuda(source, [f"-DNAME={name}", f"-DFIRST={first}"])
        for name, first in (("ones", 1), ("tens", 10))
    )

    @one.extern
    def ones() -> i32: ...

    @two.extern
    def tens() -> i32: ...

    @ka.kernel
    def run(out: ka.MutSlice[i32]) -> None:
        out[0], out[1] = ones(), tens()

    out = np.zeros(2, i32)
    run[1, 1](out)
    two.globals["add"].set(20)
    one["reset<100>"][1, 1]()  # which rebuilds the module, and so moves its variables
    run[1, 1](out)
    assert out.tolist() == [101, 30]
    assert [each.globals["ret"].get().tolist() for each in (one, two)] == [[2, 101], [2, 30]]


OFFSETS = ka.Constant(np.array([100, 200], f32))


@ka.function(export=True)
def shifted(p: Probe, index: i8, seen: ka.MutPtr[i32]) -> Probe:
    seen[0] = index
    return Probe(p.at + OFFSETS[index], -p.charge, ka.math.exp(p.time))


CALLER = (
    STRUCTS
    + """
extern "C" __device__ Probe shifted(Probe p, signed char index, int* seen);
extern "C" __global__ void run(Probe* p, signed char index, int* seen) {
    *p = shifted(*p, index, seen);
}
__device__ float offset() { int seen; return shifted({}, 1, &seen).at.x; }
"""
)


def test_cxx_calls_python_and_hears_its_faults():
    module = ka.Module.from_cuda(CALLER, link=[shifted])
    assert assemble(module.ptx, "sm_90").entries["run"].registers
    OFFSETS.set(np.array([100, 300], f32))
    for each in (module, pickle.loads(pickle.dumps(module))):
        probes, seen = np.array([((1, 2, 3), 4, 0)], ka.dtype(Probe)), np.zeros(1, i32)
        each["run"][1, 1](probes, 1, seen)
        assert (probes.tolist(), seen[0]) == ([((301, 302, 303), -4, 1)], 1)
    with pytest.raises(ka.DeviceFault, match="index -1") as caught:
        module["run"][1, 1](probes, -1, seen)
    assert caught.value.file == __file__

    @module.extern
    def offset() -> f32: ...

    @ka.kernel
    def there_and_back(out: ka.MutRef[f32]) -> None:
        out.value = offset()

    there_and_back[1, 1](out := np.zeros(1, f32))
    assert out[0] == 300


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Probe p, signed char", "Probe p, int"),
        ("double time", "long long time"),
        ("alignas(16)", ""),
        ('extern "C" __device__', "__device__"),
    ],
)
def test_a_wrong_cxx_declaration_is_refused(old, new):
    with pytest.raises(ka.AbiError, match="shifted"):
        ka.Module.from_cuda(CALLER.replace(old, new), link=[shifted])


def test_only_exported_functions_link():
    @ka.function
    def private(x: f32) -> f32:
        return x

    for link in ([private], [print], shifted):
        with pytest.raises(ka.CompileError):
            ka.Module.from_cuda(CALLER, link=link)
