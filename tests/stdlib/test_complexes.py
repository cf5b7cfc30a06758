"""Complex numbers against numpy, and the types that their literals take."""

import cmath
from typing import TypeVar

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelabi as ka
from kernelabi import c64, c128, f32, f64
from tests.compiler.cells import run_cell

pytestmark = pytest.mark.runs_kernels

C = TypeVar("C", c64, c128)


@ka.kernel
def compute(x: ka.Slice[C], y: ka.Slice[C], out: ka.MutSlice2D[C]) -> None:
    i = ka.index()
    a, b = x[i], y[i]
    out[0, i], out[1, i], out[2, i], out[3, i] = a + b, -a - b.conjugate(), a * b, a / b
    out[4, i], out[5, i], out[6, i] = abs(a), ka.math.sqrt(a), ka.math.exp(a)
    out[7, i], out[8, i], out[9, i] = cmath.log(a), 2 / a + 1j * b.real, a**-3
    out[10, i] = complex(a.imag, a == b) if a != 0 else b**0.5


def expected(a, b):
    """In long double, whose range and precision are beyond those of both types."""
    a, b = a.astype(np.clongdouble), b.astype(np.clongdouble)
    last = np.where(a != 0, a.imag + 1j * (a == b), np.sqrt(b))
    first = [a + b, -a - b.conj(), a * b, a / b, abs(a), np.sqrt(a), np.exp(a), np.log(a)]
    return np.array([*first, 2 / a + 1j * b.real, 1 / a**3, last])


def results(a, b):
    compute.forall(len(a))(a, b, out := np.zeros((11, len(a)), a.dtype))
    with np.errstate(all="ignore"):
        return out, expected(a, b).astype(a.dtype)


@pytest.mark.parametrize("kind", [c64, c128])
@settings(max_examples=40)
@given(st.lists(st.complex_numbers(min_magnitude=2**-10, max_magnitude=64), min_size=2, max_size=9))
def test_arithmetic_agrees_with_numpy(kind, values):
    a = np.array(values, kind)
    found, wanted = results(a, a[::-1].copy())
    scale = abs(wanted)
    scale[8] += abs(a[::-1])
    assert (abs(found - wanted) <= 8 * np.finfo(kind).eps * scale).all()


@pytest.mark.parametrize("kind", [c64, c128])
def test_nothing_overflows_or_underflows_on_the_way(kind):
    limits = np.finfo(kind)
    sizes = [
        limits.max / 2,
        np.sqrt(limits.max) * 4,
        1,
        limits.tiny * 4,
        limits.smallest_subnormal * 64,
    ]
    a = np.array([size * turn for size in sizes for turn in (1 + 1j, -1 + 0.5j, 0.25 - 1j)], kind)
    found, wanted = results(a, a[np.arange(len(a)) // 3 * 3 + 1])
    for row in (3, 4, 5, 7):  # Division, abs, sqrt and log.
        np.testing.assert_allclose(found[row, :12], wanted[row, :12], rtol=8 * limits.eps)
    np.testing.assert_allclose(found[5, 12:], wanted[5, 12:], rtol=8 * limits.eps)


def test_special_values_agree_with_numpy():
    parts = [0.0, -0.0, -4.0, np.inf, -np.inf]
    a = np.array([complex(real, imag) for real in parts for imag in parts])
    found, _ = results(a, np.zeros_like(a))
    with np.errstate(all="ignore"):
        for row, wanted in {3: a / 0j, 4: abs(a), 5: np.sqrt(a), 7: np.log(a)}.items():
            np.testing.assert_allclose(found[row].view(f64), wanted.astype(c128).view(f64))
    assert np.array_equal(np.signbit(found[5].imag), np.signbit(a.imag))


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("t = 0j\nfor v in z: t += v\nz[0] = t", 4 + 6j),
        ("t = 0\nfor v in z: t += v * 1j\nz[0] = t", -6 + 4j),
        ("t = 1j\nfor k in range(3): t = t * t + k / 2\nz[0] = t", 3.25),
        ("w = ka.math.sqrt(1j * n) / 2\nz[0] = w * z[0]", -0.5 + 1.5j),
        ("z[0] = complex(n / 4, r) if n > 1 else 0", 0.5 + 0.5j),
        ("a, b = 1j * n, 2j\na, b = b + 1, a\nz[0] = a * b * r", -2 + 1j),
        ("t = 3j\nt += 4\nz[0] = abs(t) * r + t.imag * z[0]", 5.5 + 6j),
        ("z[0] = ka.c64(0.5, n / 1) + ka.c64(3) + z[1] ** 2", -3.5 + 26j),
        ("for w in (1j, 2, 1 - 1j): z[0] *= w", -2 + 6j),
        ("z[0] = np.angle(1j * r) + 0 * z[0]", np.pi / 2),
        ("z[0].imag = z[1].real; z[0] *= n", 2 + 6j),
    ],
)
def test_literals_take_the_type_that_they_meet(body, value):
    lines = "".join(f"\n    {line}" for line in body.splitlines())
    cell = run_cell(
        f"import math\n@ka.kernel\ndef k(z: ka.MutSlice[ka.c64], r: f32, n: i32):{lines}"
    )
    cell.k[1, 1](z := np.array([1 + 2j, 3 + 4j], c64), 0.5, 2)
    assert z[0] == pytest.approx(value) and ".f64" not in cell.k.ptx


def test_a_variable_takes_the_widest_type_that_it_meets():
    @ka.kernel
    def add(narrow: c64, wide: complex, out: ka.MutSlice[c128]) -> None:
        total = 0j
        total += wide
        total += narrow
        out[0], out[1] = total, narrow

    add[1, 1](1, 1e-12j + 1e-12, out := np.zeros(2, c128))
    assert out.tolist() == [1 + 1e-12 + 1e-12j, 1]


def test_a_struct_holds_complex_numbers_and_print_shows_them(capfd):
    class Wave(ka.Struct):
        tag: ka.u8
        amplitude: c64

    @ka.kernel
    def show(wave: Wave) -> None:
        print(wave.amplitude * 2, f"{wave.amplitude:.2f}")

    wave = Wave(1, 0.5 - 2j)
    show[1, 1](wave)
    ka.synchronize()
    assert capfd.readouterr().out == f"{1 - 4j} {0.5 - 2j:.2f}\n"
    assert type(wave.amplitude) is c64 is type(ka.math.sqrt(wave.amplitude))
    assert ka.dtype(Wave) == np.dtype([("tag", "u1"), ("amplitude", "c8")], align=True)
    assert type(abs(wave.amplitude)) is f32
