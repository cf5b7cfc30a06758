"""Memory spaces, atomics, warps, print and faults."""

import re

import numpy as np
import pytest

import kernelabi as ka
from kernelabi import f16, f32, f64, i8, i32, i64, u32, u64
from kernelabi.nvidia import toolkit
from kernelabi.nvidia.assemble import assemble
from kernelabi.runtime.modules.python_kernel import build
from kernelabi.target import Target
from tests.compiler.cells import kernel_of, run_cell


class Sample(ka.Struct):
    weight: f64
    count: i32
    position: ka.Vec3[f16]


def test_positions_number_every_thread():
    @ka.kernel
    def where(out: ka.MutSlice3D[i64]) -> None:
        x, y, z = ka.global_id(), ka.global_id(1), ka.global_id(axis=2)
        lane = ka.thread_idx.x + ka.block_dim.x * (
            ka.thread_idx.y + ka.block_dim.y * ka.thread_idx.z
        )
        assert ka.lane_id() == lane % ka.warp_size
        assert ka.global_size(2) == ka.grid_dim.z * ka.block_dim.z
        out[z, y, x] = (z * ka.global_size(1) + y) * ka.global_size() + x

    out = np.zeros((6, 8, 15), i64)
    where[(3, 2, 2), (5, 4, 3)](out)
    np.testing.assert_array_equal(out.ravel(), np.arange(out.size))


@pytest.mark.parametrize("type", [i32, u32, i64, u64, f32, f64])
def test_atomics_fold_as_numpy_does(type):
    folds = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
    if type not in (f32, f64):
        folds |= {"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor}
    body = "".join(
        f"ka.atomic.{name}(out, {n}, x[ka.global_id()])\n" for n, name in enumerate(folds)
    )
    x = np.random.default_rng(0).integers(-99, 99, 64).astype(type)
    out = np.full(len(folds), 7, type)
    kernel_of("x: ka.Slice[T], out: ka.MutSlice[T]", body, T=type)[2, 32](x, out)
    assert out.tolist() == [fold.reduce(x, dtype=type, initial=7) for fold in folds.values()]


def test_atomics_return_the_old_value_and_reach_fields():
    @ka.kernel
    def claim(
        cells: ka.MutSlice2D[Sample], halves: ka.MutSlice[f16], old: ka.MutThreadSlice[i32]
    ) -> None:
        old.value = ka.atomic.exchange(cells, (1, 0), i32(ka.global_id()), field="count")
        if ka.atomic.compare_exchange(cells, (0, 1), 0.0, 2.5, field="weight") == 0:
            ka.threadfence()
            ka.atomic.add(halves, 1, 0.5)

    cells, halves, old = np.zeros((2, 2), ka.dtype(Sample)), np.zeros(2, f16), np.zeros(40, i32)
    cells["count"] = -1
    claim.forall(40)(cells, halves, old)
    assert sorted([*old, cells["count"][1, 0]]) == list(range(-1, 40))
    assert (cells["weight"][0, 1], halves[1]) == (2.5, 0.5)


@pytest.mark.parametrize("element", [bool, i8, f16, f64, Sample])
def test_shuffles_move_any_element(element):
    body = """
        i = ka.lane_id()
        out[0, i] = ka.warp.shuffle(x[i], ka.warp_size - 1 - i)
        out[1, i] = ka.warp.shuffle_up(x[i], 3)
        out[2, i] = ka.warp.shuffle_down(x[i], delta=3)
        out[3, i] = ka.warp.shuffle_xor(x[i], 5, mask=ka.warp.ballot(True))
    """
    lanes = np.arange(width := ka.device().warp_size)
    x = (lanes % 7).astype(ka.dtype(element))
    out = np.zeros((4, width), x.dtype)
    kernel_of("x: ka.Slice[T], out: ka.MutSlice2D[T]", body, T=element)[1, width](x, out)
    sources = [lanes[::-1], lanes - 3 * (lanes >= 3), lanes + 3 * (lanes < width - 3), lanes ^ 5]
    np.testing.assert_array_equal(out, x[np.array(sources)])


def test_a_function_takes_slices_of_every_address_space():
    constant, shared_by_all = (
        ka.Constant(np.array([[1, 2], [3, 4]], f32)),
        ka.Global(np.array([10, 20], f32)),
    )

    @ka.function
    def last(x: ka.Slice[f32]) -> f32:
        return x[0] if len(x) == 1 else last(x[1:])

    @ka.kernel
    def gather(x: ka.MutSlice[f32]) -> None:
        tile, own = ka.shared((2, 2), f32), ka.local(len(constant), f32)
        tile[1, 1], own[1] = 100, 1000
        x[0] = last(constant[1]) + last(shared_by_all) + last(tile[1]) + last(own) + last(x)

    x = np.array([0, 0.5], f32)
    gather[1, 1](x)
    assert x[0] == 1124.5


def test_module_arrays_have_one_value_for_all_kernels():
    taps, counts = (
        ka.Constant(np.zeros(1, ka.dtype(Sample)), Sample),
        ka.Global(np.zeros(17_000, i32)),
    )
    first, second = (
        kernel_of("", f"counts[9] += taps[0].count * {n}", taps=taps, counts=counts)
        for n in (1, 10)
    )
    value = np.zeros(1, ka.dtype(Sample))
    for count, kernel in ((1, first), (2, second), (3, first)):
        value["count"] = count
        taps.set(value)
        kernel[1, 1]()
    assert (counts.get()[9], taps.get()["count"][0]) == (24, 3)
    copy = ka.Module.from_ptx(first.ptx)
    assert copy.globals["counts"].get().tolist() == [0] * 17_000
    for wrong in (np.zeros(5, i32), np.zeros(17_000, f32), 3):
        with pytest.raises(ka.AbiError):
            counts.set(wrong)


def test_a_module_array_holds_the_struct_whose_dtype_it_has():
    cell = run_cell("""
        class Light(ka.Struct, align=32):
            colour: ka.Vec3[f32]
            @ka.function
            def doubled(self) -> ka.Vec3[f32]: return 2 * self.colour
        LIGHTS = ka.Constant(np.ones(2, ka.dtype(Light)))
        @ka.kernel
        def shine(out: ka.MutRef[f32]): out.value = (LIGHTS[1].doubled() + LIGHTS[0].colour).z
    """)
    cell.shine[1, 1](out := np.zeros(1, f32))
    assert out[0] == 3


def test_saved_ptx_keeps_its_arrays_and_its_faults(tmp_path):
    cell = run_cell("""
        TAPS, TOTAL = ka.Constant(np.array([2, 3], i32)), ka.Global(np.arange(20_000, dtype=i32))
        @ka.kernel
        def add(n: int):
            TOTAL[5] += TAPS[n]
        @ka.kernel(boundscheck=False)
        def read(out: ka.MutRef[i32]):
            out.value = TOTAL[5]
    """)
    path = tmp_path / "built.ptx"
    path.write_text(build([cell.add, cell.read], Target.named("sm_75")))
    module, out = ka.Module.load(path), np.zeros(1, i32)
    module["add"][1, 1](1)
    module["read"][1, 1](out)
    assert out[0] == module.globals["TOTAL"].get()[5] == 8
    module["add"][1, 1](2)
    with pytest.raises(ka.DeviceFault, match="index 2 is outside a length of 2") as fault:
        ka.synchronize()
    assert fault.value.line == 4


def test_print_reads_like_pythons(capfd):
    @ka.kernel
    def show(name: str, x: f32, n: u64, v: ka.Vec2[i8]) -> None:
        print("100%", name, x, x * 20, n, x > 0, (1, v.x), v)
        print(f"{x:8.3f}|{v.y:+d}|{n & 255:04x}|{{{name}}}", 2.5, sep="; ", end="!\n")

    show[1, 1]("né", 0.1, (1 << 64) - 1, ka.Vec2[i8](-1, 2))
    ka.synchronize()
    assert capfd.readouterr().out == (
        "100% né 0.1 2.0 18446744073709551615 True (1, -1) Vec2[i8](x=-1, y=2)\n"
        "   0.100|+2|00ff|{né}; 2.5!\n"
    )


@pytest.mark.parametrize(
    ("statement", "kind", "words"),
    [
        ("m[0, n] = 1", "out-of-bounds", "index 3 is outside axis 1, whose length is 3"),
        ("m[2 - n, 0] = 1", "out-of-bounds", "index -1 is outside axis 0"),
        ("m[0, u64(-n)] = 1", "out-of-bounds", "outside axis 1"),
        ("m[n][0] = 1", "out-of-bounds", "outside axis 0"),
        ("m[0][1:][n - 1] = 1", "out-of-bounds", "index 2 is outside a length of 2"),
        ("m[0][-n:][0] = 1", "out-of-bounds", "negative"),
        ("ka.atomic.add(m, (0, n), 1)", "out-of-bounds", "index 3"),
        ("m[0, 0] = ka.Vec3[i64](1, 1, 1)[n]", "out-of-bounds", "index 3"),
        ("ka.local(3, f32)[n] = 1", "out-of-bounds", "index 3"),
        ("m[0, 0] = 1 // (n - 3)", "division-by-zero", "zero"),
        ("m[0, 0] = 1 % (n - 3)", "division-by-zero", "zero"),
        ("m[0, 0] = 2 ** -n", "negative-power", "negative"),
        ("for i in range(0, 5, n - 3): m[0, 0] = 1", "zero-step", "zero"),
        ("assert n < 3", "assert", "n < 3"),
        ("assert n < 3, 'a \"{0}\" é %s'", "assert", 'a "{0}" é %s'),
    ],
)
def test_a_fault_is_recorded_and_the_access_does_not_happen(statement, kind, words):
    cell = run_cell(f"""
        @ka.function
        def inner(m: ka.MutSlice2D[i64], n: int) -> None:
            {statement}
        @ka.kernel
        def k(m: ka.MutSlice2D[i64], n: int):
            if ka.global_id() == 37:
                inner(m, n)
            ka.syncthreads()
    """)
    memory = ka.zeros((2, 3), i64)
    cell.k[2, 32](memory, 3)
    with pytest.raises(ka.DeviceFault, match=re.escape(words)) as caught:
        ka.synchronize()
    fault = caught.value
    assert (fault.kind, fault.line, fault.block, fault.thread) == (kind, 3, (1, 0, 0), (5, 0, 0))
    assert not memory.to_numpy().any()


@pytest.mark.cpu_only
@pytest.mark.cpu_only
def test_without_checks_the_cpu_device_still_names_the_python_line():
    kernel = kernel_of("x: ka.MutSlice[f32], n: int", "n *= 1000\nx[n] = 1", "boundscheck=False")
    assert "fault" not in kernel.ptx
    with pytest.raises(ka.DeviceFault) as caught:
        kernel[1, 1](np.zeros(4, f32), 1000)
    assert (caught.value.kind, caught.value.line) == ("out-of-bounds", 4)


def test_lints_name_the_line():
    body = "x[0] = 1\nx[1] = f32(f64(x[2]) / 3.1)"
    with pytest.raises(ka.CompileError) as caught:
        _ = kernel_of("x: ka.MutSlice[f32]", body, "lints={'double-precision': 'deny'}").ptx
    assert caught.value.line == 4
    body = "a = ka.local(64, f32)\nfor i in range(len(x)): a[i] = x[i]\nx[0] = a[len(x) // 2]"
    with pytest.warns(ka.LintWarning, match="local-memory"):
        _ = kernel_of("x: ka.MutSlice[f32]", body, "lints={'local-memory': 'warn'}").ptx


@pytest.mark.parametrize(
    "arch",
    [
        "sm_75",
        "sm_80",
        "sm_86",
        "sm_87",
        "sm_88",
        "sm_89",
        "sm_90a",
        "sm_100",
        "sm_103",
        "sm_110",
        "sm_120",
        "sm_121",
    ],
)
def test_every_architecture_assembles(arch):
    if arch in ("sm_88", "sm_110") and toolkit.major_release() < 13:
        pytest.skip("came with CUDA 13")
    body = (
        "v = ka.warp.shuffle_xor(x[0], 1)\nka.syncthreads()\n"
        "ka.atomic.add(x, 1, v * v + math.exp(v))\nprint(v)"
    )
    kernel = kernel_of("x: ka.MutSlice[ka.bf16]", body)
    assert assemble(build([kernel], Target.named(arch)), arch).entries["k"].registers > 0


@pytest.mark.parametrize("arch", ["sm_52", "ampere", "sm_", ""])
def test_an_architecture_that_llvm_would_abort_on_is_refused(arch):
    with pytest.raises(ka.CompileError, match="sm_70 or later"):
        build([kernel_of("", "pass")], Target.named(arch))


def test_atomics_work_on_local_memory_and_on_fixed_arrays():
    cell = run_cell("""
        class Bins(ka.Struct):
            counts: ka.FixedArray[i32, Literal[4]]
        @ka.kernel
        def k(x: ka.MutSlice[Bins], n: int):
            own = ka.local(4, i32)
            for i in range(4):
                own[i] = 5
            ka.atomic.add(x[0].counts, 0, ka.atomic.compare_exchange(own, n, 5, 7))
            ka.atomic.compare_exchange(x[0].counts, n, 0, own[n])
    """)
    x = np.zeros(1, ka.dtype(cell.Bins))
    cell.k[1, 2](x, 3)
    assert x["counts"].tolist() == [[10, 0, 0, 7]]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("tile[0] = ka.thread_idx.x\nka.syncthreads()\nx.value = tile[0]", "race"),
        ("x.value = tile[1]", "uninitialized"),
    ],
)
def test_the_sanitizer_sees_what_the_kernel_says(body, kind):
    kernel = kernel_of("x: ka.MutThreadSlice[f32]", f"tile = ka.shared(2, f32)\n{body}")
    config = ka.LaunchConfig(1, 64, device=ka.device("cpu", sanitize=True))
    with pytest.raises(ka.DeviceFault) as caught:
        kernel.launch(config, np.zeros(64, f32))
    assert (caught.value.kind, caught.value.line) == (kind, 4)
