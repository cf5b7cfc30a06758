"""An error or a fault in the library points at the line that called it."""

import subprocess
import sys

import numpy as np
import pytest

import kernelabi as ka
from kernelabi import f32
from tests.compiler.cells import run_cell

HEAD = """
@ka.kernel
def k(m: ka.Mat3[f32], v: ka.Vec3[f32], z: ka.MutSlice[ka.c64], d: f64, n: int) -> None:
    q, rng = ka.Quat[f32].identity(), ka.random.Philox(1, 2)
"""
REFUSED = {
    "m * m": "Write `@`",
    "m * v": "Write `@`",
    "m * d": "does not take a `f64`",
    "m @ ka.Vec2[f32]()": "`__matmul__(other: Vec3[f32])`",
    "m + ka.Mat3[f64]()": "takes a `Mat3[f32]`",
    "v.norm()": "ka.math.length(",
    "m[:, 1]": "transpose(m)[j]",
    "for b in range(n): c = n >> b; b = z[0]": "cannot become",
    "ka.math.gcd(2, 0.5)": "integer type",
    "v @ v": "ka.math.dot",
    "m[3, 0]": "Use 0 to 2",
    "m[0][1] = 2": "m[i, j]",
    "m[0, 1, 2]": "index: tuple[i64, i64]",
    "ka.Mat3[f32](1, 2)": "3 rows or 9 numbers",
    "ka.Mat3.identity()": "Mat3[f32]",
    "ka.Quat[i32]()": "float type",
    "q * v": "other: Quat[f32] | f32",
    "ka.math.inverse(ka.Mat2[i32]())": "does not take",
    "ka.math.transpose(v)": "Pass a `ka.Mat2`",
    "ka.math.normalize(d)": "length(v: Vec2[F]",
    "ka.math.length(ka.Vec2[i32]())": "does not take",
    "ka.math.distance(v, ka.Vec2[f32]())": "This mixes",
    "ka.math.clamp(v, 0, d)": "This mixes",
    "ka.math.sqrt(ka.Vec2[i32]())": "ka.cast",
    "ka.math.isnan(v)": "Pass one element",
    "ka.math.sin(z[0])": "`.real`",
    "ka.block.sum(n > 0)": "`int(...)`",
    "ka.block.max(z[0])": "number type",
    "ka.random.Philox(0.5, 1)": "integer type",
    "ka.random.Philox(1)": "stream",
    "rng.integer(0, d)": "integer type",
    "z[0] * d": "`c64(...)`",
    "z[0] < z[1]": "`.real`",
    "z[0] = 1j * d": "could lose",
    "f32(z[0])": "`.real`",
    "ka.warp.sum(ka.index())": "ka.global_id()",
}


@pytest.mark.parametrize(("line", "words"), REFUSED.items())
def test_misuse_is_a_compile_error_at_the_users_line(line, words):
    with pytest.raises(ka.CompileError) as caught:
        _ = run_cell(f"{HEAD}    {line}").k.typed_tree
    message = str(caught.value)
    assert words in message and f"in `k`\n\n    {line}\n" in message and "stdlib" not in message


@pytest.mark.runs_kernels
@pytest.mark.parametrize(
    ("line", "words"),
    [("z[0] = m[n, 0]", "in a `Mat3[f32]`"), ("z[0] = rng.integer(3, n)", "less than `high`")],
)
def test_a_fault_names_the_users_line(line, words):
    kernel = run_cell(f"{HEAD}    z[0] = m[0, n - 1] + rng.integer(0, n)\n    {line}").k
    with pytest.raises(ka.DeviceFault) as caught:
        kernel[1, 1](ka.Mat3[f32](), ka.Vec3[f32](), np.zeros(1, ka.c64), 0, 3)
    code = kernel.__wrapped__.__code__
    assert f"{code.co_filename}:{code.co_firstlineno + 4}:" in str(caught.value)
    assert words in str(caught.value) and "stdlib" not in kernel.ptx


@pytest.mark.cpu_only
def test_the_sanitizer_names_the_users_line():
    @ka.kernel
    def shared_generator(generator: ka.MutRef[ka.random.Philox], out: ka.MutSlice[f32]) -> None:
        out[ka.global_id()] = generator.value.uniform()

    config = ka.LaunchConfig(2, 1, device=ka.device("cpu", sanitize=True))
    with pytest.raises(ka.DeviceFault, match="race") as caught:
        shared_generator.launch(config, ka.random.Philox(1, 2), np.zeros(2, f32))
    line = shared_generator.__wrapped__.__code__.co_firstlineno + 2
    assert f"{__file__}:{line}" in str(caught.value)


def test_a_kernel_that_needs_none_of_it_loads_none_of_it(tmp_path):
    (tmp_path / "plain.py").write_text(
        "import sys, kernelabi as ka\n"
        "@ka.kernel\n"
        "def k(x: ka.MutSlice[ka.f32]) -> None: x[0] = ka.warp.shuffle(ka.math.sqrt(x[0]), 0)\n"
        "k.typed_tree\n"
        "print(*sorted(name for name in sys.modules if name.startswith('kernelabi.stdlib.')))\n"
    )
    loaded = subprocess.check_output([sys.executable, tmp_path / "plain.py"], text=True)
    assert [name.split(".")[-1] for name in loaded.split()] == ["loading", "warp"]
