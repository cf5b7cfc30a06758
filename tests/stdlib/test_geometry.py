"""Vectors, matrices and quaternions against numpy and scipy, in kernels and on the host."""

from typing import TypeVar

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

import kernelabi as ka
from kernelabi import f32, f64, i32
from kernelabi.math import trace

pytestmark = pytest.mark.runs_kernels

F = TypeVar("F", bound=ka.Float)
TYPES = {2: (ka.Mat2, ka.Vec2), 3: (ka.Mat3, ka.Vec3), 4: (ka.Mat4, ka.Vec4)}


def numbers(*shape):
    return arrays(f64, shape, elements=st.floats(-4, 4, width=32), fill=st.nothing())


def both(function):
    """Return the function, and a launch of a kernel that calls it with the same four arrays."""
    a, b, c, d, _ = function.__wrapped__.__annotations__.values()

    @ka.kernel
    def kernel(w: a, x: b, y: c, z: d) -> None:
        function(w, x, y, z)

    return function, kernel[1, 1]


def as_records(array, element):
    """The host's functions take Structs, where a launch would also take rows of numbers."""
    return array.reshape(len(array), -1).view(ka.dtype(element))[:, 0]


@pytest.mark.parametrize(("n", "kind"), [(2, f32), (3, f32), (3, f64), (4, f64)])
def test_matrices_agree_with_numpy(n, kind):
    matrix, vector = (each[kind] for each in TYPES[n])

    @ka.function
    def compute(
        m: ka.Slice[matrix], v: ka.Slice[vector], ms: ka.MutSlice[matrix], vs: ka.MutSlice[vector]
    ) -> None:
        a, b = m[0], m[1]
        ms[0], ms[1], ms[2] = a @ b, a - 2 * b + b / 4, ka.math.outer(v[0], v[1])
        ms[3], ms[4] = ka.math.transpose(-a), ka.math.inverse(a + matrix.identity() * 20)
        vs[0], vs[1], vs[2] = a @ v[0], v[0] @ a, a[1]
        vs[3] = vector(ka.math.determinant(a), a[0, 1] if a == a and a != ms[4] else 99)

    ways = both(compute)

    @settings(max_examples=15)
    @given(numbers(2, n, n), numbers(2, n))
    def check(m, v):
        (a, b), (u, w) = m, v
        for run in ways:
            ms, vs = np.zeros((5, n, n), kind), np.zeros((4, n), kind)
            inputs = as_records(m.astype(kind), matrix), as_records(v.astype(kind), vector)
            run(*inputs, as_records(ms, matrix), as_records(vs, vector))
            inverse = np.linalg.inv(a + 20 * np.eye(n))
            close = {"atol": 2000 * np.finfo(kind).eps, "rtol": 10 * np.finfo(kind).eps}
            np.testing.assert_allclose(ms[:4], [a @ b, a - 1.75 * b, np.outer(u, w), -a.T], **close)
            np.testing.assert_allclose(ms[4], inverse, atol=np.finfo(kind).eps)
            np.testing.assert_allclose(vs[:3], [a @ u, u @ a, a[1]], **close)
            np.testing.assert_allclose(vs[3, :2], [np.linalg.det(a), a[0, 1]], **close)

    check()


def test_quaternions_agree_with_scipy():
    quat, vector, matrix = ka.Quat[f64], ka.Vec3[f64], ka.Mat3[f64]

    @ka.function
    def compute(
        v: ka.Slice[vector], qs: ka.MutSlice[quat], vs: ka.MutSlice[vector], m: ka.MutSlice[matrix]
    ) -> None:
        q = quat.from_axis_angle(v[0], ka.math.length(v[0]))
        r = quat.from_axis_angle(3 * v[1], ka.math.length(v[1]))
        qs[0], qs[1], qs[2] = q, q * r, ka.math.normalize(2 * q.conjugate() + (r - r) / 3)
        vs[0], m[0] = (q * r).rotate(v[2]), q.to_matrix()

    ways = both(compute)

    @settings(max_examples=25)
    @given(numbers(3, 3))
    def check(v):
        q, r = Rotation.from_rotvec(v[0]), Rotation.from_rotvec(v[1])
        for run in ways:
            qs, vs, m = np.zeros((3, 4)), np.zeros((1, 3)), np.zeros((1, 3, 3))
            run(*map(as_records, (v, qs, vs, m), (vector, quat, vector, matrix)))
            expected = [q.as_quat(), (q * r).as_quat(), q.as_quat() * [-1, -1, -1, 1]]
            np.testing.assert_allclose(qs, expected, atol=1e-14)
            np.testing.assert_allclose(vs[0], (q * r).apply(v[2]), atol=1e-13)
            np.testing.assert_allclose(m[0], q.as_matrix(), atol=1e-14)

    check()


def test_functions_of_numbers_work_by_element():
    vector = ka.Vec4[f32]

    @ka.function
    def compute(
        a: ka.Slice[vector], b: ka.Slice[vector], t: ka.Slice[f32], out: ka.MutSlice[vector]
    ) -> None:
        u, v = a[0], b[0]
        out[0], out[1] = ka.math.minimum(u, v), ka.math.maximum(0.5, v)
        out[2], out[3] = ka.math.clamp(u, -1, abs(v)), ka.math.sign(u)
        out[4], out[5] = ka.math.lerp(u, v, t[0]), ka.math.smoothstep(-1, 2, u)
        out[6], out[7] = ka.math.atan2(u, v), ka.math.floor(u) ** 2
        out[8], out[9] = ka.math.ldexp(u, 3), ka.math.normalize(u)
        out[10] = vector(ka.math.length(u), ka.math.distance(u, v), ka.math.lerp(2, 4, t[0]))

    ways = both(compute)

    @settings(max_examples=25)
    @given(numbers(1, 4), numbers(1, 4), numbers(1), st.sampled_from([None, 0, np.nan]))
    def check(a, b, t, special):
        a = np.round(a, 3) if special is None else np.where(np.isnan(special) & (a > 0), a, special)
        (u,), (v,), norm = a, b, np.linalg.norm(a)
        s = np.clip((u + 1) / 3, 0, 1)
        expected = [np.minimum(u, v), np.maximum(0.5, v), np.clip(u, -1, abs(v)), np.sign(u)]
        expected += [u + (v - u) * t, s * s * (3 - 2 * s), np.arctan2(u, v), np.floor(u) ** 2]
        expected += [8 * u, u / (norm or 1), [norm, np.linalg.norm(u - v), 2 + 2 * t[0], 0]]
        for run in ways:
            out = np.zeros((11, 4), f32)
            vectors = (as_records(each.astype(f32), vector) for each in (a, b))
            run(*vectors, t.astype(f32), as_records(out, vector))
            np.testing.assert_allclose(out, expected, atol=2e-5)

    check()


def test_integers_keep_their_type():
    @ka.kernel
    def run(m: ka.Mat2[i32], x: ka.MutSlice[ka.u8], out: ka.MutSlice[ka.Vec2[i32]]) -> None:
        x[0], x[1] = ka.math.sign(x[0]), ka.math.clamp(x[1], 3, 200)
        out[0] = ka.math.sign(m[0]) * ka.math.determinant(m @ m) + max(m[1], 4)

    run[1, 1](
        ka.Mat2[i32](-1, 2, 3, 5), x := np.array([9, 250], ka.u8), out := np.zeros((1, 2), i32)
    )
    assert (x.tolist(), out.tolist()) == ([1, 200], [[-117, 126]])


def test_a_generic_kernel_takes_matrices_as_plain_numbers():
    @ka.kernel
    def add_to_diagonal(ms: ka.MutSlice[ka.Mat3[F]], amount: F) -> None:
        ms[ka.index()] += amount * ka.Mat3[F].identity()

    add_to_diagonal.forall(2)(ms := np.ones((2, 3, 3)), 0.1)
    np.testing.assert_array_equal(ms, [1 + 0.1 * np.eye(3)] * 2)


def test_a_matrix_is_what_cxx_has():
    source = 'struct M { float m[4][4]; }; extern "C" __global__ void k(char c, M m, float* out) {'
    kernel = ka.Module.from_cuda(source + "*out = m.m[1][2]; }")["k"]
    kernel[1, 1](0, ka.Mat4[f32](*range(16)), out := np.zeros(1, f32))
    assert out[0] == 6


def test_on_the_host_a_row_is_a_view():
    m = ka.Mat2[f32](*np.eye(2))
    m[0][1], m[1, 0] = 2, 3
    m[1] = m[1] * 2
    assert np.array(m.rows).tolist() == [list(row) for row in m] == [[1, 2], [6, 2]]
    assert m == ka.Mat2[f32]((1, 2), (6, 2)) and m != "a matrix" and f32(2) * m == m + m
    with pytest.raises(TypeError, match="@"):
        m * m
    with pytest.raises(TypeError, match="4 numbers"):
        ka.Mat2[f32](1, 2, 3)


def test_vectors_are_indices_arguments_and_targets_of_atomics():
    cell, matrix = ka.Vec2[i32], ka.Mat2[f32]

    @ka.kernel
    def scatter(
        v: ka.MutSlice2D[ka.Vec2[f32]], m: ka.MutSlice[matrix], z: ka.MutRef[ka.c64]
    ) -> None:
        i = ka.index()
        at = cell(i32(i) % 2, 0)
        ka.atomic.add(v, at + cell(0, 1), ka.Vec2[f32](i, 1))
        ka.atomic.max(v, at, ka.cast(-at, ka.Vec2[f32]))
        ka.atomic.sub(m, 0, (i * 0.5) * matrix(*(at * 2), *(1, 2)))
        ka.atomic.add(z, 0, trace(m[1]) * 1j)

    v, m, z = ka.full((2, 2), -0.5, ka.Vec2[f32]), ka.zeros(2, matrix), ka.zeros(1, ka.c64)
    m[1] = 2
    scatter.forall(4)(v, m, z)
    assert v.to_numpy().view((f32, 2)).tolist() == [[[0, 0], [1.5, 1.5]], [[-0.5, 0], [3.5, 1.5]]]
    assert m["rows"][0].to_numpy().tolist() == [[-4, 0], [-3, -6]]
    assert z[0] == 16j and z[0] != 0 and float(v["x"][1, 1]) == 3.5
