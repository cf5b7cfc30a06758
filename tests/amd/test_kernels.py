"""Python kernels as AMD code objects: what they hold, and what is refused."""

import ctypes
import importlib.util
import itertools
import re

import pytest

import kernelabi as ka
from kernelabi import ptx
from kernelabi.amd.code_object import CodeObject
from kernelabi.amd.targets import PROCESSORS
from kernelabi.runtime.modules.python_kernel import standalone
from kernelabi.target import Target
from tests.amd.wavefronts import listings
from tests.compiler.cells import kernel_of, run_cell
from tests.compiler.test_warp_size import USES

EVERYTHING = """
    WEIGHTS, COUNTS = ka.Constant(np.arange(3, dtype=f32)), ka.Global(np.ones((2, 2), i64))

    class Mode(enum.IntEnum):
        ON = 1

    @ka.function(export=True)
    def ways(n: i32) -> i32:
        return 1 if n < 2 else ways(n - 1) + ways(n - 2) // n

    @ka.kernel(max_threads=96)
    def k(on: bool, h: f16, b: ka.bf16, v: ka.Vec4[f64], m: Mode, x: ka.MutSlice[f32],
          extra: ka.SharedSlice[f32], s: f32, d: f64):
        tile, i = ka.shared(25, f32), ka.thread_idx.x
        tile[i] = extra[i] = WEIGHTS[i] + f32(h * h) + f32(b * b) + f32(f16(v.w) if on else 0)
        ka.syncthreads()
        x[i] = tile[ways(i32(i))] + extra[m] + math.sqrt(s)
        ka.atomic.add(COUNTS, (1, 1), i64(d))
"""


class Arguments(ctypes.Structure):
    _fields_ = (
        *(("on", ctypes.c_bool), ("h", ctypes.c_uint16), ("b", ctypes.c_uint16)),
        *(("v", ctypes.c_longdouble * 2), ("m", ctypes.c_int32)),  # `v` is aligned to 16.
        *((name, ctypes.c_int64) for name in ("x", "x_length", "extra", "extra_length")),
        *(("s", ctypes.c_float), ("d", ctypes.c_double)),
    )


def built(arch, *kernels):
    return CodeObject(standalone(kernels, Target.named(arch)).data, arch)


@pytest.mark.parametrize(("arch", "width"), [("gfx90a", 64), ("gfx942", 64), ("gfx1100", 32)])
def test_a_code_object_has_cs_offsets_and_the_tables_of_the_ptx(arch, width, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))  # None of this needs ROCm.
    kernel = run_cell(EVERYTHING).k
    code, fields = built(arch, kernel), [getattr(Arguments, n) for n, _ in Arguments._fields_]
    described = code.kernels["k"]
    assert (code.target, code.undefined, described.wavefront_size) == (arch, [], width)
    assert [each[:2] for each in described.arguments] == [(f.offset, f.size) for f in fields]
    assert (described.max_threads, described.dynamic_stack) == (96, True)
    assert described.shared_bytes == 128  # The dynamic part starts at the next multiple of 128.
    variables = ptx.parse(standalone([kernel], Target.named("sm_80")).text).variables
    tables = {n: v for n, v in variables.items() if re.match("__kernelabi_(table|variable)", n)}
    assert len(tables) == 3
    for name, variable in tables.items():
        assert code.initial_value(code.variables[name]) == variable.data.ljust(variable.size, b"\0")


def test_checks_need_no_stack():
    kernel = kernel_of("x: ka.MutSlice[i32]", "x[x[0]] = 1\nx[x[1]] //= x[2]")
    described = built("gfx942:sramecc+:xnack-", kernel).kernels["k"]
    assert (described.stack_bytes, described.dynamic_stack) == (0, False)


def test_warp_size_sizes_an_array_for_each_target():
    kernel = run_cell(USES).k
    for arch, width in (("gfx942", 64), ("gfx1100", 32)):
        assert f"[{1024 // width} x float]" in kernel._unit(Target.named(arch)).ir


def instructions(kernel, arch, pattern):
    return re.findall(rf"(?m)^\t((?:{pattern})\w*)", listings(kernel, arch)[1])


@pytest.mark.parametrize("arch", PROCESSORS)
def test_a_barrier_waits_for_the_stores_before_it(arch):
    body = (
        "s, i = ka.shared(64, f32), ka.thread_idx.x\ns[i] = 1\nka.syncthreads()\nx[i] = s[63 - i]"
    )
    kernel = kernel_of("x: ka.MutSlice[f32]", body, "boundscheck=False")
    found = " ".join(instructions(kernel, arch, "ds_|s_barrier|s_waitcnt"))
    assert re.search(r"ds_(write|store)_b32( s_waitcnt\w*)+ s_barrier .*ds_(read|load)_b32", found)


@pytest.mark.parametrize("arch", PROCESSORS)
def test_every_atomic_builds_for_every_type_and_memory(arch):
    kinds = {"add sub": "f16 ka.bf16", "add sub min max exchange": "f32 f64"}
    kinds["add sub min max exchange and_ or_ xor"] = "i32 u64"
    lines, parameters = ["i = ka.thread_idx.x"], []
    for operations, types in kinds.items():
        for type in types.split():
            x = f"x{len(parameters)}"
            parameters.append(f"{x}: ka.MutSlice[{type}]")
            lines.append(f"own_{x}, common_{x} = ka.local(4, {type}), ka.shared(4, {type})")
            places = x, f"common_{x}", f"(own_{x} if i else {x})"
            for operation, place in itertools.product(operations.split(), places):
                lines.append(f"{x}[i] = ka.atomic.{operation}({place}, i, {x}[i])")
    kernel = kernel_of(", ".join(parameters), "\n".join(lines), "boundscheck=False")
    found = set(instructions(kernel, arch, "global_atomic_"))
    # Only gfx942 adds floats in memory that the host shares. The others would lose the update.
    assert ("global_atomic_add_f32" in found) == (arch == "gfx942")
    assert any("cmpswap" in each for each in found)


def refusal(kernel, arch="gfx942"):
    with pytest.raises(ka.CompileError) as caught:
        built(arch, kernel)
    return caught.value.line, str(caught.value)


def test_an_extern_is_refused_where_it_is_called():
    cell = run_cell("""
        @ka.Module.from_cuda("__device__ float twice(float x) { return 2 * x; }").extern
        def twice(x: f32) -> f32: ...

        @ka.kernel
        def k(x: ka.MutSlice[f32]):
            x[0] = twice(x[0])
    """)
    line, message = refusal(cell.k)
    assert (line, "`twice` is an `extern`, which only NVIDIA GPUs run" in message) == (6, True)


@pytest.mark.rocm
def test_an_export_is_refused_where_it_is_defined():
    cell = run_cell("@ka.function(export=True)\ndef twice(x: f32) -> f32: return 2 * x")
    with pytest.raises(ka.CompileError, match=r"exports `twice` to C.* for gfx942") as caught:
        ka.Module.from_cuda(
            'extern "C" __device__ float twice(float);', link=[cell.twice], arch="gfx942"
        )
    assert caught.value.line == 2


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("x[0] = ka.warp.ballot(True)", 3, "Storing a value of type `u64`"),
        ("ka.warp.sync(x[0])", 3, "64 lanes on this GPU, and a `u32` cannot name them all"),
        ("a = ka.local(1 << 15, u32)", 2, "local arrays take 131072 bytes, and 131056 are allowed"),
    ],
)
def test_what_a_wavefront_of_64_cannot_do_is_refused(body, line, words):
    found, message = refusal(kernel_of("x: ka.MutSlice[u32]", body))
    assert (found, words in message) == (line, True)


def test_a_stack_that_only_llvm_finds_too_large_is_an_error_too():
    cell = run_cell("""
        @ka.function
        def pick(outer: ka.Slice[u8], i: int) -> u8:
            inner = ka.local(100_000, u8)
            inner[i] = outer[i + 1]
            return inner[outer[i]]

        @ka.kernel
        def k(x: ka.MutSlice[u8], i: int, j: int):
            outer = ka.local(100_000, u8)
            outer[j] = x[0]
            x[0] = pick(outer, i)
    """)
    line, message = refusal(cell.k)
    assert line == 8
    assert re.search(r"for gfx942: stack frame size \(\d+\) exceeds limit \(131056\)", message)


@pytest.mark.parametrize("arch", ["gfx", "gfx906", "gfx9999", "gfx942:wrong+", "gfx942 "])
def test_an_unknown_processor_never_reaches_llvm(arch):
    assert "gfx90a, gfx942 and gfx1100" in refusal(kernel_of("", "pass"), arch)[1]


def test_any_name_links():
    names = "_", "_DYNAMIC", "_end", "memcpy", "__ocml_sin_f32", "v0", "exec", "größe"
    text = "".join(f"@ka.kernel\ndef {name}(x: ka.MutSlice[u8]): x[0] = 1\n" for name in names)
    cell = run_cell(text)
    code = built("gfx90a", *(getattr(cell, name) for name in names))
    assert [each.code_bytes > 0 for each in code.kernels.values()] == [True] * len(names)


def test_without_the_extra_the_message_names_it(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "ziglang" else find(n))
    with pytest.raises(ka.UnsupportedError, match=r"pip install 'kernelabi\[hip\]'"):
        built("gfx942", kernel_of("", "pass"))


@pytest.mark.parametrize("body", ["x[0] = math.sin(x[0])", "print(x[0])", "ka.grid_sync()"])
def test_without_rocm_the_message_names_its_package(body, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    with pytest.raises(ka.UnsupportedError, match=r"oc[mk]l\.bc.*rocm-device-libs"):
        built("gfx942", kernel_of("x: ka.MutSlice[f32]", body))


def test_a_library_that_llvm_cannot_read_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    (folder := tmp_path / "amdgcn/bitcode").mkdir(parents=True)
    for name in ("ocml", "oclc_isa_version_942", "oclc_wavefrontsize64_on", "oclc_abi_version_500"):
        (folder / f"{name}.bc").write_bytes(b"BC\xc0\xde from a later LLVM...")
    with pytest.raises(ka.UnsupportedError, match=r"cannot read .*ocml\.bc"):
        built("gfx942", kernel_of("x: ka.MutSlice[f32]", "x[0] = math.sin(x[0])"))


@pytest.mark.rocm
@pytest.mark.parametrize("arch", PROCESSORS)
def test_all_that_rocms_libraries_provide_links(arch):
    ones = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 gamma lgamma log"
    twos = "atan2 fmod hypot nextafter pow remainder"
    calls = [f"{name}(x[i])" for name in f"{ones} log10 log1p log2 sin sinh tan tanh".split()]
    calls += [f"{name}(x[i], x[0])" for name in twos.split()]
    calls += ["ldexp(x[i], i)", "frexp(x[i])[0]", "modf(x[i])[1]"]
    lines = ["i = ka.global_id()", *(f"x[i] = ka.math.{call}" for call in calls)]
    body = "\n".join([*lines, "ka.grid_sync()", "print(i, x[i], i > 0)"])
    kernels = [
        kernel_of(f"x: ka.MutSlice[{type}]", body, f"fastmath={is_fast}")
        for type, is_fast in (("f32", False), ("f32", True), ("f64", True))
    ]
    code = built(arch, *kernels)
    assert (code.undefined, len(code.kernels)) == ([], 3)
