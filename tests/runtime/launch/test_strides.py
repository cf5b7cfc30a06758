"""`Slice1D`, and four axes, against numpy."""

import dataclasses
from typing import TypeVar

import numpy as np
import pytest

import kernelabi as ka
from kernelabi import f32, i32

pytestmark = pytest.mark.runs_kernels

T = TypeVar("T", bound=ka.Number)
BLOCK = np.arange(120, dtype=np.int32).reshape(2, 3, 4, 5)
TABLE, TOTALS = ka.Constant(BLOCK), ka.Global(np.zeros_like(BLOCK))


@ka.function
def total(x: ka.Slice1D[T]) -> T:
    result = x[0]
    for each in x[1:]:
        result += each
    return result


@ka.function
def first(x: ka.Slice[T]) -> T:
    return x[0]


@ka.kernel
def copy(source: ka.Slice1D[T], target: ka.MutSlice1D[T]) -> None:
    target[ka.index()] = first(source[ka.index() :])


@ka.kernel
def sums(x: ka.Slice4D[i32], out: ka.MutSlice3D[i32]) -> None:
    a, c, d = ka.index(3)
    out[a, c, d] = total(x[a, :, c, d]) + i32(x.size + x[a].shape[2])


@pytest.mark.parametrize("place", [np.asarray, ka.to_device])
@pytest.mark.parametrize("taken", [np.s_[:4], np.s_[1::3], np.s_[::-3]])
def test_one_axis_takes_any_stride(place, taken):
    line, matrix = np.arange(12.0), place(np.zeros((4, 3)))
    copy.forall(4)(place(line)[taken], matrix[::-1, 1])
    expected = np.zeros((4, 3))
    expected[::-1, 1] = line[taken]
    np.testing.assert_array_equal(np.asarray(matrix), expected)


def test_a_field_of_records_a_broadcast_and_rows_of_vectors():
    records = np.zeros(4, [("tag", "i2"), ("mass", "f4")])
    with pytest.raises(ka.AbiError, match="4-aligned"):
        copy.forall(4)(np.ones(4, "f4"), records["mass"])
    records = np.zeros(4, [("tag", "i4"), ("mass", "f4")])
    copy.forall(4)(np.broadcast_to(np.float32(2), 4), records["mass"])
    assert records.tolist() == [(0, 2)] * 4

    @dataclasses.dataclass
    class Points:
        at: ka.MutSlice1D[ka.Vec3[f32]]

    @ka.kernel
    def lift(points: Points, other: ka.MutSlice[ka.Vec3[f32]]) -> None:
        chosen = points.at if len(points.at) else other
        chosen[ka.index()].z = 1

    rows = np.zeros((2, 5), "f4")
    lift.forall(2)(Points(rows[:, :3]), np.zeros((0, 3), "f4"))
    assert rows.tolist() == [[0, 0, 1, 0, 0]] * 2


def test_messages_name_the_forms():
    @ka.kernel
    def dense(x: ka.MutSlice[i32]) -> None: ...

    with pytest.raises(ka.AbiError, match=r"`ka.MutSlice1D`\s+would\s+take"):
        dense.check(BLOCK[0, 0, :, 0])
    with pytest.raises(ka.AbiError, match=r"as `Slice1D\[int32\]`(?s:.*)takes a 1-D array"):
        copy.check(BLOCK, BLOCK[0, 0, 0])
    with pytest.raises(ka.AbiError, match=r"as `Slice4D\[int32\]`(?s:.*)takes a 4-D array"):
        sums.check(BLOCK[0], BLOCK[0])
    with pytest.raises(ka.DeviceFault, match="index 5 is outside axis 3, whose length is 5"):
        sums.forall((1, 1, 6))(BLOCK, np.zeros((1, 1, 6), np.int32))


def test_four_axes_take_any_strides():
    x = BLOCK.transpose(3, 1, 0, 2)[::-1, :, :, ::2]
    out = np.zeros((5, 2, 2), np.int32)
    sums.forall(out.shape)(x, out)
    np.testing.assert_array_equal(out, x.sum(1) + x.size + 2)
    assert total(x[1, :, 0, 0]) == x[1, :, 0, 0].sum()


def test_static_arrays_have_four_axes_too():
    @ka.kernel
    def relay() -> None:
        tile, own = ka.shared((2, 3, 4, 5), i32), ka.local((1, 2, 1, 2), i32)
        a, b, c, d = ka.block_idx.x, ka.thread_idx.z, ka.thread_idx.y, ka.thread_idx.x
        own[0, 1, 0, 1] = TABLE[a][b, c, d]
        tile[a, b, c, d] = own[0, 1][0, 1]
        ka.syncthreads()
        TOTALS[a, b, c, d] = tile[a, 2 - b, c, 4 - d]

    relay[2, (5, 4, 3)]()
    np.testing.assert_array_equal(TOTALS.get(), BLOCK[:, ::-1, :, ::-1])
