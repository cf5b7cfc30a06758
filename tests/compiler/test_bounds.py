"""Which checks are left in the code. `tests/differential/bounds.py` tests that enough are."""

import re

import numpy as np
import pytest

import kernelabi as ka
from kernelabi import f32
from kernelabi.compiler import emit, targets
from kernelabi.compiler.bounds import rewriting
from tests.compiler.cells import kernel_of, run_cell

PARAMETERS = "x: ka.MutSlice[f32], y: ka.Slice[f32], m: ka.MutSlice2D[f32], n: int, small: i32"
START = "i, j, (h, w) = ka.global_id(0), ka.global_id(1), m.shape\n"


def branches(kernel):
    """How many tests lead to a fault, before LLVM has had its turn."""
    ir = emit.in_registers(kernel.llvm_ir, targets.DEFAULT.machine())
    code = rewriting.with_cheap_checks(ir, ()).partition("define ptx_kernel")[2].partition("\n}")[0]
    assert "require$" not in code
    return code.count("record_fault$")


@pytest.mark.parametrize(
    "body",
    [
        "if 0 < i < h - 1 and 0 < j < w - 1: m[i, j] = m[i - 1, j] + m[i, j + 1]",
        "if i < 1 or i >= len(x) - 1: return\nx[i] = x[i - 1] + x[i + 1]",
        "if i >= len(x) or i == 0 or i == len(x) - 1: return\nx[i] = x[i - 1] + x[i + 1]",
        "assert len(x) <= len(y)\nif i < len(x): x[i] = y[i]",
        "if i < min(len(x), len(y)): x[i] = y[i]",
        "if i < len(x) // 2: x[2 * i] = x[2 * i + 1]",
        "if i < len(x): x[(i + n) % len(x)] = x[len(x) - 1 - i]",
        "if i < h and j < w: m[i, j] = m[min(max(i + n, 0), h - 1), j - 1 if j > 0 else 0]",
        "if 0 < small < len(x): x[small - 1] = 1",
        "for k in range(1, len(x)): x[k] += x[k - 1]",
        "for k in range(len(x) - 1, -1, -1): x[k] = 0",
        "for k in range(i, len(x), ka.global_size()): x[k] = 0",
        "if 2 <= i < len(x) - 2:\n  for k in range(-2, 3): x[i] += x[i + k]",
        "k = i\nwhile k < len(x):\n  x[k] = 0\n  k += 32",
        "if i < h:\n  row = m[i]\n  for k in range(w): row[k] = 0",
        "tile = ka.shared(1024, f32)\ntile[ka.thread_idx.x] = tile[i & 31] + tile[ka.lane_id()]",
    ],
)
def test_a_guard_or_a_loop_removes_the_checks_that_it_implies(body):
    assert branches(kernel_of(PARAMETERS, START + body)) == body.count("assert")


def test_a_guard_reaches_into_a_function():
    cell = run_cell("""
        @ka.function
        def slope(x: ka.Slice[f32], i: int) -> f32:
            return x[i + 1] - x[i - 1]
        @ka.kernel
        def k(x: ka.MutSlice[f32], i: int):
            if 0 < i < len(x) - 1:
                x[i] = slope(x, i)
    """)
    assert branches(cell.k) == 0


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("m[i, j] = m[i - 1, j] + m[i + 1, j] + x[i] + y[i // 2]", 1),
        ("x[i] = 1\nx[i + 1] = 2", 2),  # The first store must happen though the second faults.
        ("x[i] = y[int(x[i])]", 2),
    ],
)
def test_neighbours_share_a_branch(body, count):
    assert branches(kernel_of(PARAMETERS, START + body)) == count


STRUCTS = """
    Matrix = ka.Mat3[f32]

    @ka.function(mutates="m")
    def clear(m: Matrix) -> None:
        m[0, 0] = 0

    @ka.function
    def corner(m: Matrix, n: int) -> f32:
        return corner(m, n - 1) if n > 3 else m[n, n]

    @ka.kernel({1})
    def k(a: ka.MutSlice[Matrix], b: ka.Slice[Matrix], by: Matrix, i: int, j: int):
        {0}
"""


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("a[j] = a[i] @ b[i]", 1),
        ("m = a[i]; m[0, 1] = 2; a[j] = m @ b[i]", 1),
        ("a[j] = by @ b[i]", 1),
        ("a[i][0] = by[1]; a[j] = b[j]", 2),
        ("s = ka.shared(1, Matrix); s[0] = a[i]; s[0][1] = by[1]; a[j] = b[j]", 2),
        ("a[i] = Matrix.identity(); a[j] = b[j]", 2),
        ("a[i][0, 1] = 2; a[j] = b[j]", 2),
        ("a[j][0, 0] = corner(b[i], j)", 2),  # Its own fault would come first.
    ],
)
def test_checks_move_ahead_of_what_writes_only_to_the_stack(body, count):
    assert branches(run_cell(STRUCTS.format(body, "")).k) == count


@pytest.mark.parametrize(("place", "count"), [("m", 1), ("a[i]", 2), ("s[0]", 2)])
def test_a_call_that_is_not_inlined_is_judged_by_what_it_is_lent(place, count):
    body = f"m, s = by, ka.shared(1, Matrix); assert i; clear({place}); assert j; a[j] = m"
    assert branches(run_cell(STRUCTS.format(body, "boundscheck=False")).k) == count


def test_a_loop_that_only_reads_is_checked_before_it_starts():
    body = "total = 0.0\nfor k in range(n): total += x[k] * y[k * w + 1]\nx[0] = total"
    kernel = kernel_of(PARAMETERS, START + body)
    loops = re.findall(r"(\$L__BB\w+):((?:(?!\$L__BB).)*)\1;", kernel.ptx, re.DOTALL)
    assert max(code.count("ld.global") for _, code in loops) >= 4  # No branch parts the loads.
    x, y, m = np.ones(9, f32), np.ones(10, f32), np.ones((1, 3), f32)
    with pytest.raises(ka.DeviceFault, match="index 10 is outside a length of 10, in `y`"):
        kernel[1, 1](x, y, m, 20, 0)
    # Both ends are inside, but the index wraps on the way.
    body = "total = 0.0\nfor k in range(5): total += y[k * n]\nx[0] = total"
    with pytest.raises(ka.DeviceFault, match=f"index {2**62} is outside"):
        kernel_of(PARAMETERS, body)[1, 1](x, y, m, 2**62, 0)


def test_a_faulting_thread_reads_the_record_before_it_tries_to_claim_it():
    accesses = re.findall(r"\S+\.(?:gpu|sys)\.\S+", kernel_of(PARAMETERS, "x[n] = 1").ptx)
    assert accesses == ["ld.relaxed.gpu.global.b32", "atom.relaxed.gpu.global.cas.b32"]


@pytest.mark.parametrize("length", [1, 8, 9, 2000])
def test_a_message_of_any_length_arrives(length):
    message = ("abcdefghij" * 200)[:length]
    with pytest.raises(ka.DeviceFault) as caught:
        kernel_of("x: ka.Slice[f32]", f"assert x[0] > 0, '{message}'")[1, 1](np.zeros(1, f32))
    assert re.fullmatch(r"<cell \d+>", caught.value.file)
    assert str(caught.value).split("\n")[0].endswith(f": {message[:1016]}")
