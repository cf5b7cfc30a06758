"""The native path against its oracle, the Python path."""

import ctypes
import dataclasses
import enum
import functools
import gc
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelabi as ka
from tests.abi import test_every_path as rules
from tests.arrays.producers import Exchanging, Interface, NumbaLike
from tests.stand_in import controls

SOURCE = """
enum Mode { EULER, VERLET };
struct Inner { int low, high; };
struct Params { float dt; Inner range; };
extern "C" __global__ void numbers(signed char, unsigned, size_t, bool, float, double, Mode) {}
extern "C" __global__ __launch_bounds__(128) void pointers(const float*, float4*, void*) {}
extern "C" __global__ void record(Params) {}
template <class T> __global__ void generic(T) {}
__device__ int total;
template <class T> __global__ void stateful(T x) { total += x; }
"""


class Mode(enum.IntEnum):
    EULER, VERLET = range(2)


class Swapped(enum.IntEnum):
    VERLET, EULER = range(2)


class Params(ctypes.Structure):
    _fields_ = (("dt", ctypes.c_float), ("low", ctypes.c_int), ("high", ctypes.c_int))


class Wrong(ctypes.Structure):
    _fields_ = (("dt", ctypes.c_int), ("low", ctypes.c_int), ("high", ctypes.c_int))


class Point(ka.Struct, align=8):
    x: ka.f32
    y: ka.f32


@dataclasses.dataclass
class Scene:
    points: ka.MutSlice[Point]
    scale: ka.f32


@ka.kernel(grid_ndim=2)
def slices(a: ka.Slice[ka.f32], b: ka.MutSlice2D[Point], c: ka.Ref[ka.f32]) -> None:
    pass


@ka.kernel
def per_thread(a: ka.MutThreadSlice[Point], b: ka.SharedSlice[ka.u8], c: ka.SharedSlice[ka.f64]):
    pass


@ka.kernel
def bundled(scene: Scene, n: ka.ConstExpr[int]) -> None:
    pass


@ka.kernel
def strided(a: ka.Slice1D[ka.f32], b: ka.MutSlice4D[ka.f32]) -> None:
    pass


@ka.kernel
def indexed(a: ka.f32) -> None:
    ka.index(3)


def params_dtype():
    return np.dtype([("dt", "f4"), ("range", [("low", "i4"), ("high", "i4")])])


BROKEN_INTERFACES = [
    {"shape": (-8,)},
    {"shape": (1 << 62, 4), "strides": None},
    {"shape": (8.0,)},
    {"strides": (4, 4)},
    {"strides": (1 << 70,)},
    {"data": (0, False)},
    {"data": (4096, False)},
    {"data": (4096,)},
    {"mask": 1},
    {"stream": -1},
]


@functools.cache
def arrays():
    """Of every order, alignment, shape and owner."""
    line, cube = ka.empty(4096, np.float32), ka.empty((8, 4, 2), np.float32)
    points = ka.empty((8, 8), Point)
    return [
        *(line[a:b] for a, b in [(0, 4096), (0, 1), (0, 0), (1, 9), (2, 66), (4, 12), (0, 6)]),
        *(line[:48].reshape((-1, width)) for width in (2, 3, 4, 8)),
        *(cube, cube[1:], cube[:, ::2], cube[..., ::-1], cube.transpose(), line[::2], line[0]),
        *(
            line[:72].reshape((8, 3, 3))[..., :2],
            points,
            points[::-1, ::2],
            points[0],
            points[1, 1:],
        ),
        *(ka.empty(8, np.int32), ka.empty(8, np.float32, device="cuda:1"), np.zeros(8, "f4")),
        *(Interface(line[:8]), Interface(line[1:9]), Interface(line[:8], typestr="<i4")),
        ka.view(Interface(line[:8], data=(line.ptr, True)), np.float32),
        Interface(line[:8], data=(line.ptr, True)),
        *map(Interface, (line[::2], line[:0], cube, cube[:, ::2], cube[..., ::-1], points)),
        *map(Exchanging, (line[:8], line[1:9], line[::2], line[:0], cube, cube[:, ::2], line[0])),
        *(Exchanging(ka.empty(8, np.int32)), NumbaLike(points), Interface(points[0], descr=None)),
        *(kind(ka.empty(8, np.float32, device="cuda:1")) for kind in (Interface, Exchanging)),
        *(Interface(line[:8], **change) for change in BROKEN_INTERFACES),
        *(None, 0, 1.5),
    ]


EDGES = [sign * (1 << bits) + d for sign in (1, -1) for bits in (0, 7, 32, 63, 64) for d in (-1, 0)]
NUMBERS = st.one_of(
    st.sampled_from([*EDGES, 10**400, 3.4028235e38, 3.4028236e38, *Mode, *Swapped, None, "1"]),
    st.integers(-2, 300),
    st.floats(),
    st.sampled_from([True, np.int8(-1), np.uint64(2**63), np.float32(0.1), ctypes.c_float(1)]),
)
ARRAYS = st.deferred(lambda: st.sampled_from(arrays()))
EXTENTS = st.sampled_from(
    [1, 2, 8, 128, 129, 1025, 2**31, 2**32 + 1, 0, -1, 2.0, True, np.int32(4), None, [2], ()]
) | st.tuples(*[st.sampled_from([1, 1, 2, 65, 65536])] * 3)
RECORDS = st.builds(
    lambda make, data: make(bytearray(data)),
    st.sampled_from(
        [
            Params.from_buffer,
            Wrong.from_buffer,
            lambda data, dtype=params_dtype(): np.frombuffer(data, dtype)[0],  # noqa: B008
            lambda data, dtype=params_dtype(): np.frombuffer(data, dtype).reshape(()),  # noqa: B008
            lambda data: np.frombuffer(data, "i4,i4,i4")[0],
        ]
    ),
    st.binary(min_size=12, max_size=12),
)


@functools.cache
def subjects():
    """Each kernel, with calls that it accepts and with what else to try for each argument."""
    module = ka.Module.from_cuda(SOURCE)
    line, one, *_ = every = arrays()
    rows, cube, points = every[7], every[11], every[19]
    box = line.reshape((8, 8, 8, 8))
    return {
        "numbers": (
            module["numbers"],
            [(1, 2, 3, True, 1.5, 2.5, 0), (np.int8(1), 2, np.uint64(3), 0, 1, 2, Mode.VERLET)],
            [NUMBERS] * 7,
        ),
        "pointers": (
            module["pointers"],
            [
                (line, line, None),
                (Interface(line), every[9], line),
                (rows, Interface(line), cube),
                (Exchanging(line), Exchanging(line), Interface(points)),
            ],
            [ARRAYS] * 3,
        ),
        "record": (module["record"], [(Params(),)], [RECORDS]),
        "slices": (
            slices,
            [
                (line, points, one),
                (Interface(line), cube, one),
                (Exchanging(line), Interface(cube[:, ::2]), Interface(one)),
                (line, Exchanging(cube[:, ::2]), one),
                (line, NumbaLike(points), one),
            ],
            [ARRAYS] * 3,
        ),
        "per_thread": (per_thread, [(points[0], 3, 4), (rows, 1, 0)], [ARRAYS, NUMBERS, NUMBERS]),
        "strided": (
            strided,
            [(line[::2], box), (Interface(line[::2]), box[::-1]), (Exchanging(line), box[:, ::2])],
            [ARRAYS, st.sampled_from([box, box.transpose(), box[1:, :, ::-1], box[0], box[:0]])],
        ),
        "bundled": (
            bundled,
            [(Scene(points[0], 1.0), 1), (Scene(rows, 2), 2)],
            [st.builds(Scene, ARRAYS, NUMBERS), st.sampled_from([1, 2, 2.0, None])],
        ),
    }


def outcome(launch):
    """What reached the driver, or the refusal, in which case nothing may have."""
    count = controls.launches.count
    try:
        launch()
    except ka.Error as error:
        assert controls.launches.count == count
        return type(error), str(error)
    return controls.launches.count - count and controls.last_launch()


def is_native(launch):
    """Whether it launches without entering the Python path."""
    entered = []
    sys.setprofile(lambda frame, event, argument: entered.append(frame.f_code.co_name))
    try:
        launch()
    finally:
        sys.setprofile(None)
    return "_in_python" not in entered


def warm(launch):
    for _ in range(3):
        launch()
    assert is_native(launch)


@pytest.mark.parametrize(
    "name", ["numbers", "pointers", "record", "slices", "per_thread", "strided", "bundled"]
)
@settings(max_examples=200)
@given(data=st.data())
def test_both_paths_give_the_same_verdict_and_bytes(name, data):
    controls.settings.paused = False
    kernel, good_calls, strategies = subjects()[name]
    vars(kernel).pop("_launcher", None)
    arguments = list(data.draw(st.sampled_from(good_calls)))
    shape = [2, 2, data.draw(st.sampled_from([None, stream()])), 8]
    is_forall = data.draw(st.booleans())

    def launch():
        (kernel.forall(shape[0], *shape[2:]) if is_forall else kernel[tuple(shape)])(*arguments)

    warm(launch)
    places = [(arguments, index, strategy) for index, strategy in enumerate(strategies)] * 2
    places += [(shape, 0, EXTENTS), (shape, 1, EXTENTS), (shape, 3, NUMBERS)]
    for _ in range(5):
        values, index, strategy = data.draw(st.sampled_from(places))
        before, values[index] = values[index], data.draw(strategy)
        found = outcome(launch)
        with ka.driver.trace() as calls:  # which forces the Python path
            expected = outcome(launch)
        if any(call.name == "cuMemcpyAsync" for call in calls):  # staged, at some new address
            assert found[:-1] == expected[:-1]
            values[index] = before
            continue
        assert found == expected
        if isinstance(found, controls.Launch):
            assert outcome(launch) == found  # now by the plan that it taught
        else:
            values[index] = before


class Size(tuple):
    """Like the shape of a PyTorch tensor."""


AXES = st.sampled_from([1, 2, 3, 7, 1000, 65536, 2**31, 2**32 + 1, 2**63, 0, -1, 2.0, np.int8(5)])
SHAPES = st.builds(
    lambda make, axes: make(axes),
    st.sampled_from([tuple, tuple, Size, list]),
    st.lists(AXES, max_size=5) | st.lists(st.integers(1, 1500), min_size=3, max_size=3),
)


@settings(max_examples=200)
@given(st.integers(0, 2), st.lists(SHAPES | AXES, min_size=3, max_size=3))
def test_a_plan_follows_each_new_shape(which, shapes):
    controls.settings.paused = False
    line, one, *_ = arrays()
    kernel, good, arguments = [
        (indexed, Size((2, 3, 4)), (1.0,)),
        (per_thread, (2, 4), (line.reshape((-1, 2)), 1, 1)),
        (slices, (5,), (line, arrays()[19], one)),
    ][which]
    vars(kernel).pop("_launcher", None)
    warm(lambda: kernel.forall(good)(*arguments))
    for launch in (*map(kernel.forall, shapes), kernel[1, 1]):
        found = outcome(functools.partial(launch, *arguments))
        with ka.driver.trace():
            assert found == outcome(functools.partial(launch, *arguments))


def test_a_new_shape_needs_no_new_plan_and_shows_in_a_trace():
    warm(lambda: indexed.forall((2, 3, 4))(1.0))
    assert is_native(lambda: indexed.forall((70_000, 5, 9))(1.0))
    with ka.driver.trace() as calls:
        indexed.forall((70_000, 5, 9))(1.0)
    assert "a=1.0, index.count=3150000, index.shape1=5" in str(calls[-1])


@functools.cache
def stream():
    return ka.Stream()


@pytest.fixture
def module():
    return ka.Module.from_cuda(SOURCE)


@pytest.mark.parametrize("nested", [False, True])
def test_a_dtype_that_is_renamed_in_place_is_checked_again(module, nested):
    dtype = params_dtype()
    value = np.zeros(1, dtype)[0]
    warm(lambda: module["record"][1, 1](value))
    renamed = dtype["range"] if nested else dtype
    renamed.names = renamed.names[::-1]
    with pytest.raises(ka.AbiError):
        module["record"][1, 1](value)


def test_a_value_whose_dtype_is_reassigned_is_checked_again(module):
    value = np.zeros((), params_dtype())
    warm(lambda: module["record"][1, 1](value))
    value.dtype = np.dtype("i4,i4,i4")
    with pytest.raises(ka.AbiError):
        module["record"][1, 1](value)


def test_a_new_dtype_cannot_take_the_identity_of_a_verified_one(module):
    values = [np.zeros(1, params_dtype())[0]]
    warm(lambda: module["record"][1, 1](values[0]))
    verified = id(values.pop().dtype)
    gc.collect()
    assert verified not in [id(dtype) for dtype in [np.dtype("i4,i4,i4") for _ in range(1000)]]


def test_a_resized_ctypes_value_gives_only_the_bytes_of_its_type(module):
    value = Params(1, 2, 3)
    warm(lambda: module["record"][1, 1](value))
    expected = controls.last_launch()
    ctypes.resize(value, 1 << 16)
    assert outcome(lambda: module["record"][1, 1](value)) == expected


def test_strides_are_checked_for_each_launch():
    cube, line, one = ka.empty((8, 4, 2), np.float32), *arrays()[:2]
    warm(lambda: slices[1, 1](line, cube[:, ::2], one))
    with pytest.raises(ka.AbiError):
        slices[1, 1](line, cube.reshape((4, 4, 4))[..., ::2], one)
    with pytest.raises(ka.AbiError, match="not multiples of 8"):
        slices[1, 1](line, line[:72].reshape((8, 3, 3))[..., :2], one)


def test_every_launch_that_deserves_a_warning_gets_it():
    source = 'struct S { char a; int b; }; extern "C" __global__ void k(S) {}'
    kernel = ka.Module.from_cuda(source)["k"]
    value = np.zeros(1, np.dtype([("a", "i1"), ("lost", "i1"), ("b", "i4")], align=True))[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(5):
            kernel[1, 1](value)
    assert len(caught) == 5


def test_a_batch_of_planes_gets_its_warning_after_a_plan_for_runs():
    kernel = ka.Module.from_cuda('extern "C" __global__ void k(float3*) {}')["k"]
    runs, planes = ka.zeros((2, 5, 6), ka.f32), ka.zeros((2, 3, 6), ka.f32)
    warm(lambda: kernel[1, 1](runs))
    with pytest.warns(ka.AbiWarning, match="planes"):
        kernel[1, 1](planes)


def test_a_launcher_that_was_made_early_becomes_native_too(module):
    launch = module["record"][1, 1]
    warm(lambda: launch(Params()))
    config = ka.LaunchConfig(1, 1, device="cuda:1")
    warm(lambda: module["record"].launch(config, Params()))
    assert controls.last_launch().gpu == 1


def test_plans_end_with_the_default_device_and_with_the_modules_code(module, monkeypatch):
    record, value = module["record"], Params()
    warm(lambda: record[1, 1](value))
    module["generic<int>"]  # compiled alone
    assert is_native(lambda: record[1, 1](value))
    module["stateful<int>"]  # rebuilds the module
    assert not is_native(lambda: record[1, 1](value))
    monkeypatch.setenv("KERNELABI_DEVICE", "cuda:1")
    assert ka.device().name == "cuda:1"
    assert outcome(lambda: record[1, 1](value)).gpu == 1


def test_a_failure_of_the_driver_is_raised_and_not_retried(module):
    record, value = module["record"], Params()
    warm(lambda: record[1, 1](value))
    with controls.failing("cuLaunchKernel", status=701):
        error, words = outcome(lambda: record[1, 1](value))
    assert error is ka.DriverError and "Launch fewer threads" in words
    assert is_native(lambda: record[1, 1](value))


def test_an_interrupt_gets_through(module):
    class Impatient:
        def __index__(self):
            type(self).__index__ = lambda self: 1
            raise KeyboardInterrupt

    warm(lambda: module["record"][1, 1](Params()))
    with pytest.raises(KeyboardInterrupt):
        module["record"][Impatient(), 1](Params())


def test_no_reference_is_gained_or_lost():
    controls.settings.paused = False
    scene, wrong = Scene(ka.empty(4, Point), 1.5), Scene(ka.empty(4, Point), "1.5")
    queue = ka.Stream()
    warm(lambda: bundled[1, 1, queue](scene, 1))
    watched = [scene, scene.points, scene.points._description, wrong.points, queue, queue._backend]
    before = [sys.getrefcount(each) for each in watched]
    for _ in range(100):
        bundled[1, 1, queue](scene, 1)
        outcome(lambda: bundled[1, 1, queue](wrong, 1))
    assert [sys.getrefcount(each) for each in watched] == before


def test_a_plan_fits_no_launch_that_a_rule_refuses_or_warns_of(needs_nvcc):
    def zeros(shape, dtype):
        return ka.zeros(shape, np.dtype(dtype))

    names = {**vars(rules), "zeros": zeros, "x": zeros(16, "f4")}
    for name, code in rules.RIGHT.items():
        launch, right = rules.kernel(name)[1, 1], eval(f"[{code}]", names)
        warm(functools.partial(launch, *right))
        for other, expected in [row[1:] for row in rules.OTHERS if row[0] == name]:
            wrong = eval(f"[{other}]", names)
            assert [rules.verdict(launch, *wrong) for _ in range(4)] == [expected] * 4, other
        # A new dtype has a plan of its own, so one array is also cut to other lengths.
        if name == "curve":
            curves = zeros(2, right[0].dtype)
            warm(functools.partial(launch, curves[:1]))
            assert rules.verdict(launch, curves) == "refused"
