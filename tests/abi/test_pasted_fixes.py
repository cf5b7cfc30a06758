"""A refusal's own text is executed, and the kernel's results must then be where it says."""

import ctypes
import re
import textwrap

import numpy as np
import pytest

import kernelabi as ka
from tests.abi.test_every_path import kernel
from tests.arrays.producers import Interface

SOURCE = """
struct Point { float posX, posY; };
struct Body { Point at; float4 speed; };
struct Link { Point from, to; };
struct Conv { int2 padding; };
extern "C" {
__global__ void move(Point* x) { x->posX += 1; }
__global__ void push(Body* x) { x->at.posX += 1; x->speed.z += 5; }
__global__ void pull(Link* x) { x->to.posX += 1; }
__global__ void widen(Conv* x) { x->padding.y += 1; }
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
__global__ void lift(float3* x) { x[threadIdx.x].z += 100; }
__global__ void grow(float4* x) { x->x *= 2; x->y *= 2; x->z *= 2; x->w *= 2; }
}
"""
pytestmark = pytest.mark.runs_kernels


@ka.kernel
def twice_2d(x: ka.MutSlice2D[ka.f32]) -> None:
    x[0, 1] *= 2


@ka.kernel
def twice_one(x: ka.MutRef[ka.f32]) -> None:
    x.value *= 2


@pytest.fixture(scope="module")
def module():
    return ka.Module.from_cuda(SOURCE)


def follow(launch, x, **names):
    """Paste the fix, launch, and copy back if it says how. Gives the new argument and the fix."""
    with pytest.raises(ka.AbiError) as caught:
        launch(x)
    fix = str(caught.value).rpartition("Fix:")[2]
    names |= {"np": np, "ka": ka, "x": x}
    exec(textwrap.dedent(fix.partition("\n\n")[2]), names)
    launch(names["x"])
    for afterwards in re.findall(r"back:\s`(.*)`", fix):
        exec(afterwards, names)
    return names["x"], " ".join(fix.split())


VIEWS = [
    ("twice", 4, lambda x: x[::3]),
    ("twice", 4, lambda x: x[9:1:-2]),
    ("twice", 12, lambda x: x.reshape((3, 4)).transpose()),
    ("grow", 1, lambda x: x[1:5]),
]


@pytest.mark.parametrize("place", [np.array, ka.to_device])
@pytest.mark.parametrize(("name", "threads", "view"), VIEWS)
def test_the_results_reach_a_view(module, place, name, threads, view):
    expected = np.arange(12, dtype="f4")
    whole = place(expected)
    view(expected)[...] *= 2
    follow(module[name][1, threads], view(whole))
    assert ka.to_device(whole).to_numpy().tolist() == expected.tolist()


@pytest.mark.parametrize(("name", "threads", "view"), [VIEWS[0], VIEWS[3]])
def test_the_results_reach_a_view_under_the_guard(name, threads, view):
    expected = np.arange(12, dtype="f4")
    with ka.guard():
        cp = pytest.importorskip("cupy")
        whole, raw = cp.array(expected), cp.RawKernel(SOURCE, name)
        follow(lambda x: raw((1,), (threads,), (x,)), view(whole), cp=cp)
        view(expected)[...] *= 2
        assert whole.get().tolist() == expected.tolist()


def test_the_results_reach_another_librarys_array(module):
    x, y, z, rows = (ka.full(shape, 1, ka.f32) for shape in (2, 2, 3, (2, 3)))
    follow(twice_2d[1, 1], Interface(x))
    follow(twice_one[1, 1], Interface(y))
    follow(module["twice"][1, 2], Interface(z[::2]))
    follow(module["lift"][1, 2], Interface(rows.transpose()))
    found = [each.to_numpy().tolist() for each in (x, y, z, rows)]
    assert found == [[1, 2], [2, 1], [2, 1, 2], [[1, 1, 101]] * 2]


@pytest.mark.parametrize("place", [np.array, ka.to_device])
def test_a_fix_that_needs_no_copy_makes_none(module, place):
    x, y, rows = (place(np.ones(shape, "f4")) for shape in (2, 2, (2, 3)))
    follow(twice_2d[1, 1], x)
    follow(twice_one[1, 1], y)
    follow(module["lift"][1, 2], rows.transpose())
    found = [ka.to_device(each).to_numpy().tolist() for each in (x, y, rows)]
    assert found == [[1, 2], [2, 1], [[1, 1, 101]] * 2]


@pytest.mark.parametrize(
    ("name", "threads", "argument", "expected"),
    [
        ("twice", 2, np.float64([1, 2]), [2, 4]),
        ("twice", 2, [1, 2], [2, 4]),
        ("twice", 1, 3, [6]),
        ("lift", 2, np.float32([[1, 2], [3, 4], [5, 6]]), [[1, 3, 105], [2, 4, 106]]),
    ],
)
def test_a_converted_output_says_where_the_results_are(module, name, threads, argument, expected):
    mended, fix = follow(module[name][1, threads], argument)
    assert mended.tolist() == expected and "read the results there" in fix


YX = [("pos_y", "f4"), ("pos_x", "f4")]
BODY = [("speed", "f8", 3), ("label", "i2"), ("at", YX)]
LINK = [(name, "f4") for name in ("to_pos_x", "to_pos_y", "from_pos_x", "from_pos_y")]
PADDING = [("padding", "f4", 2)]
TAGGED = [("tag", "u1"), ("value", "f4")]


@pytest.mark.parametrize("place", [np.array, ka.to_device])
@pytest.mark.parametrize(
    ("name", "dtype", "before", "after"),
    [
        ("move", YX, [(10, 20)], [(10, 21)]),
        ("push", BODY, [((1, 2, 3), 7, (10, 20))], [((1, 2, 8), 7, (10, 21))]),
        ("pull", LINK, [(1, 2, 3, 4)], [(2, 2, 3, 4)]),
        ("widen", PADDING, [((1, 2),)], [((1, 3),)]),
        ("twice", TAGGED, [(7, 3)], [(7, 6)]),
        ("twice", "f8", [3, 4], [6, 4]),
        ("twice", "c8", [3 + 4j], [6 + 4j]),
        ("twice", "V4", [np.float32(3).tobytes()], [np.float32(6).tobytes()]),
        ("lift", "f4", [[1, 2], [3, 4], [5, 6]], [[1, 2], [3, 4], [105, 6]]),
        ("lift", "f4", [[[1, 2], [3, 4], [5, 6]]], [[[1, 2], [3, 4], [105, 6]]]),
        ("lift", "f4", [[1, 2, 3, 4]], [[1, 2, 103, 4]]),
        ("grow", "f4", [[1, 2, 3]], [[2, 4, 6]]),
        ("push", "f8", [[1, 2, 3, 4, 5, 6]], [[2, 2, 3, 4, 10, 6]]),
    ],
)
def test_the_results_of_a_converted_output_are_copied_back(
    module, place, name, dtype, before, after
):
    mine = place(np.array(before, dtype))
    follow(module[name][1, 1], mine)
    assert np.array_equal(ka.to_device(mine).to_numpy(), np.array(after, dtype))


def test_results_are_copied_back_by_name_to_ctypes_and_under_the_guard(module):
    fields = [(name, ctypes.c_float) for name, _ in YX]
    points = (type("Point", (ctypes.Structure,), {"_fields_": fields}) * 1)((10, 20))
    follow(module["move"][1, 1], points)
    assert (points[0].pos_y, points[0].pos_x) == (10, 21)
    with ka.guard():
        cp = pytest.importorskip("cupy")
        mine, raw = cp.asarray(np.array([(10, 20)], YX)), cp.RawKernel(SOURCE, "move")
        follow(lambda x: raw((1,), (1,), (x,)), mine, cp=cp)
        assert mine.get().tolist() == [(10, 21)]


def test_a_converted_flexible_array_keeps_its_length(needs_nvcc):
    curve = np.array([(2, (1, 3))], [("count", "i4"), ("knots", "f8", 2)])
    mended, _ = follow(kernel("curve")[1, 1], curve)
    assert mended["knots"].tolist() == [[1, 3]]


def test_an_address_is_never_offered_as_an_array_that_holds_it(module):
    target = ka.to_device(np.float32([3]))
    with pytest.raises(ka.AbiError) as caught:
        module["twice"][1, 1](target.ptr)
    fix = str(caught.value).rpartition("Fix:")[2]
    (offered,) = re.findall("`(.*?)`", fix)
    module["twice"][1, 1](eval(offered, {"ka": ka, "x": target.ptr}))
    assert target.to_numpy().tolist() == [6] and "\n\n" not in fix
