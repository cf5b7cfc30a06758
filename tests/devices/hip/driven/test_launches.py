"""What the runtime is given for a launch. The stand-in reads it by the code object's metadata."""

import ctypes
import dataclasses
import gc
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rocm.bindings import hip

import kernelabi as ka
from kernelabi.abi.faults import POINTER_PREFIX, FaultRecord
from kernelabi.lang.variables import ARRAY_PREFIX
from kernelabi.runtime.modules.python_kernel import standalone
from kernelabi.target import Target
from tests.devices.hip.driven.kernels import fill
from tests.stand_in import controls
from tests.stand_in.hip.controls import settings

SCALE = ka.Constant(np.array([3, 4], np.int32))


class Params(ka.Struct):
    tag: ka.i8
    dt: ka.f64


@ka.kernel(max_threads=96)
def mixed(
    a: ka.i8, p: Params, b: ka.u16, out: ka.MutRef[ka.f64], c: bool, tile: ka.SharedSlice[ka.u8]
) -> None:
    tile[0] = ka.u8(c)
    out.value = ka.f64(a) + p.dt + ka.f64(b) + ka.f64(SCALE[ka.block_dim.x & 1] + ka.i32(tile[1]))


@pytest.fixture
def x():
    return ka.zeros(4, ka.f32)


def launch_mixed(config, shared_bytes=2):
    mixed.launch(config, 0, Params(0, 0), 0, ka.zeros(1, ka.f64), False, shared_bytes)


def test_arguments_land_where_c_would_put_them():
    class InC(ctypes.Structure):
        _fields_ = (
            *(("a", ctypes.c_int8), ("p", Params), ("b", ctypes.c_uint16)),
            *(("out", ctypes.c_uint64), ("c", ctypes.c_bool)),
        )

    out, params = ka.zeros(1, ka.f64), Params(7, 0.25)
    mixed[(2, 3), (4, 5, 2)](-5, params, 65535, out, True, 100)
    launch = controls.last_launch()
    assert launch[1:5] == ((2, 3, 1), (4, 5, 2), 100, 0)
    assert launch.parameters.startswith(bytes(InC(-5, params, 65535, out.ptr, True)))


def test_each_gpu_gets_its_own_code_and_the_threads_gpu_is_left_alone():
    assert [ka.device(f"hip:{n}").arch for n in (0, 1)] == ["gfx942", "gfx1100"]
    for gpu, current in [(1, 0), (0, 1), (0, 0)]:
        hip.hipSetDevice(current)
        array = ka.zeros(3, ka.f32, device=f"hip:{gpu}")
        fill.launch(ka.LaunchConfig(1, 3, device=f"hip:{gpu}"), array, 1.5)
        launch = controls.last_launch()
        assert (launch.gpu, launch.parameters) == (gpu, struct.pack("<Qqf", array.ptr, 3, 1.5))
        assert hip.hipGetDevice()[1] == current


def test_forall_takes_whole_wavefronts_within_the_kernels_bound(x):
    for n, grid, block in [(10_000, 40, 256), (3, 1, 64), (65, 1, 128)]:
        fill.forall(n)(x, 0)
        assert controls.last_launch()[1:3] == ((grid, 1, 1), (block, 1, 1))
    mixed.forall(1000)(0, Params(0, 0), 0, ka.zeros(1, ka.f64), False, 2)
    assert controls.last_launch().block == (96, 1, 1)


def test_the_threads_along_an_axis_must_fit_32_bits(x):
    fill[(1 << 22) - 1, 1024](x, 0)
    fill[(1 << 21, 65535), (1, 1, 1024)](x, 0)
    with pytest.raises(ka.LaunchError, match="4194304 blocks of 1024 threads along x"):
        fill[1 << 22, 1024](x, 0)


def test_shared_memory_ends_at_64_kb():
    launch_mixed(ka.LaunchConfig(1, 1), 64 << 10)
    assert controls.last_launch().shared_bytes == 64 << 10
    with pytest.raises(ka.LaunchError, match="hip:0 has 65536 for a block"):
        launch_mixed(ka.LaunchConfig(1, 1), (64 << 10) + 1)


def test_a_cooperative_launch_must_fit(x, monkeypatch):
    fill.launch(ka.LaunchConfig(32, 256, cooperative=True), x, 0)
    assert controls.last_launch().cooperative
    with pytest.raises(ka.LaunchError, match="room for 32 blocks of 256 threads of fill, not 33"):
        fill.launch(ka.LaunchConfig(33, 256, cooperative=True), x, 0)
    with pytest.raises(ka.LaunchError, match="room for 4 blocks"):
        launch_mixed(ka.LaunchConfig(5, 1, cooperative=True), 40 << 10)
    monkeypatch.setattr(ka.device()._backend.context.properties, "cooperativeLaunch", 0)
    with pytest.raises(ka.UnsupportedError, match="does not support cooperative"):
        fill.launch(ka.LaunchConfig(1, 1, cooperative=True), x, 0)


def test_a_host_array_is_copied_in_and_out():
    host = np.arange(4, dtype=np.float32)
    fill[1, 4, ka.Stream()](host, 0)
    (address,) = struct.unpack_from("<Q", controls.last_launch().parameters)
    assert controls.peek(address, 16) == host.tobytes() == np.arange(4, dtype="f4").tobytes()


def variable(kernel, prefix):
    gpu = ka.device()
    image = kernel._entry(None, gpu).image
    (symbol,) = (name for name in image.tables.module.variables if name.startswith(prefix))
    return controls.peek(*image.program(gpu._backend).variable(symbol))


def test_a_constant_has_its_first_value_and_then_a_new_one():
    def as_a_launch_sees_it():
        launch_mixed(ka.LaunchConfig(1, 1))
        ka.synchronize()
        return struct.unpack("<2i", variable(mixed, ARRAY_PREFIX))

    assert as_a_launch_sees_it() == (3, 4)
    SCALE.set(np.array([5, 6], np.int32))
    assert as_a_launch_sees_it() == (5, 6)


def test_a_recorded_fault_arrives_once_and_the_gpu_stays_usable(x):
    fill[1, 5, stream := ka.Stream()](x, 0)
    pointer = variable(fill, POINTER_PREFIX)
    record = FaultRecord.from_address(int.from_bytes(pointer, "little"))
    record.claimed, record.line, record.text = 1, 8, b"out-of-bounds\nindex 4"  # as thread 4 would
    with pytest.raises(ka.DeviceFault, match="index 4"):
        stream.synchronize()
    fill[1, 4](x, 0)
    ka.synchronize()


def test_pinned_memory_is_coherent_so_that_a_kernel_can_claim_the_record():
    ka.empty(12345, ka.u8, memory="pinned")
    assert settings.host_flags & hip.hipHostMallocCoherent


def test_a_saved_code_object_runs_on_its_own_chip_and_is_unloaded_when_dropped(tmp_path, x):
    path = tmp_path / "fill.hsaco"
    path.write_bytes(standalone([fill], Target.named("gfx942")).data)
    gc.collect(), ka.synchronize()
    modules, loaded = controls.census()["module"], ka.Module.load(path)["fill"]
    loaded[1, 4, ka.Stream()](x, 2)
    assert controls.last_launch().parameters == struct.pack("<Qqf", x.ptr, 4, 2)
    with pytest.raises(ka.UnsupportedError, match=r"gfx942.* hip:1 cannot run.* --arch gfx1100"):
        loaded.launch(ka.LaunchConfig(1, 1, device="hip:1"), np.zeros(1, "f4"), 0)
    assert controls.census()["module"] == modules + 1
    del loaded
    gc.collect(), ka.synchronize()
    assert controls.census()["module"] == modules


def test_the_code_is_kept_while_it_is_loaded_since_the_runtime_makes_no_copy():
    class Watched(bytes):
        def __del__(self):
            released.append(True)

    released, built = [], standalone([fill], Target.named("gfx942"))
    program = ka.device()._backend.load(dataclasses.replace(built, data=Watched(built.data)))
    assert program.function("fill").max_threads == 1024 and not released
    del program
    ka.synchronize()
    assert released


def test_what_it_lacks_is_refused_by_name():
    with pytest.raises(ka.UnsupportedError, match="hip:0 is an AMD GPU, and cannot run PTX"):
        ka.Module.from_cuda("__global__ void k() {}", arch="sm_80")["k"][1, 1]()
    with pytest.raises(ka.UnsupportedError, match="needs ROCm's libhiprtc"):
        ka.Module.from_cuda("__global__ void k() {}")["k"][1, 1]()
    with pytest.raises(ka.UnsupportedError, match="no textures"):
        ka.Texture(np.zeros((2, 2), np.float32))
    with pytest.raises(ka.UnsupportedError, match="graphs"), (stream := ka.Stream()).capture():
        pass
    stream.synchronize()


def test_threads_launch_side_by_side():
    together, before = threading.Barrier(4), controls.kernels_run()

    def work(gpu):
        stream = ka.Stream(f"hip:{gpu}")
        together.wait()
        for _ in range(100):
            fill[1, 4, stream](ka.zeros(4, ka.f32, stream=stream), 1)
        stream.synchronize()
        return hip.hipGetDevice()[1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, (0, 1, 0, 1))) == [0] * 4
    assert controls.kernels_run() == before + 400


@pytest.mark.parametrize(
    ("call", "status", "words"),
    [
        ("hipModuleLaunchKernel", 401, r"hipModuleLaunchKernel .*IllegalState \(401\).* atomics"),
        ("hipModuleLaunchKernel", 801, "hipErrorNotSupported .* The runtime says: what the"),
        ("hipDeviceSynchronize", 700, "used an address that is not the GPU's"),
    ],
)
def test_an_error_names_its_cause_and_is_not_left_for_other_libraries(x, call, status, words):
    failing = controls.failing(call, status=status)
    with failing, pytest.raises(ka.DriverError, match=words) as caught:
        fill[1, 1](x, 0)
        ka.synchronize()
    assert caught.value.code == status
    assert isinstance(caught.value, ka.DeviceFault) == (status == 700)
    assert hip.hipGetLastError() == (hip.hipError_t.hipSuccess,)


def test_lints_apply_or_say_that_they_cannot(x):
    def gather(x: ka.MutSlice[ka.f32]) -> None:
        table = ka.local(1024, ka.f32)
        for i in range(len(x)):
            table[i] = x[i]
        x[0] = table[len(x) // 2]

    with pytest.raises(ka.CompileError, match=r"gather.*local-memory"):
        ka.kernel(lints={"local-memory": "deny"})(gather)[1, 1](x)
    with pytest.warns(ka.LintWarning, match="gather was not checked.*double-precision"):
        ka.kernel(lints={"double-precision": "deny"})(gather)[1, 1](x)
