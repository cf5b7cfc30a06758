"""Filling, assigning and viewing a field change the bytes that numpy would, and no others."""

import gc
from typing import Literal

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from numpy.testing import assert_array_equal

import kernelabi as ka
from kernelabi import f32
from tests.arrays.producers import DLPack, Interface, TorchLike

Trail = ka.FixedArray[f32, Literal[2]]
PACKED = np.dtype([("tag", "u1"), ("at", [("x", "<f4"), ("y", "<i2")]), ("grid", "<u2", (2, 3))])
DTYPES = [*map(np.dtype, ("u1", "i2", "f4", "i8", "c16", ml_dtypes.bfloat16)), PACKED]


class Particle(ka.Struct, align=16):
    velocity: ka.Vec3[f32]
    mass: f32
    trail: Trail
    color: ka.Vec2[f32]


def noise(random, shape, dtype):
    data = random.bytes(int(np.prod(shape)) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape).copy()


def part_of(data, ours, theirs):
    """The same view of both arrays."""
    if data.draw(st.booleans()):
        ours, theirs = ours.transpose(), theirs.T
    while theirs.dtype.names and data.draw(st.booleans()):
        name = data.draw(st.sampled_from(theirs.dtype.names))
        ours, theirs = ours[name], theirs[name]
    return ours, theirs


@pytest.mark.runs_kernels
@settings(max_examples=400)
@given(st.data(), array_shapes(min_dims=0, max_dims=4, max_side=5), st.sampled_from(DTYPES))
def test_an_assignment_is_numpys(data, shape, dtype):
    random = np.random.default_rng(0)
    host = noise(random, shape, dtype)
    array = ka.to_device(host)
    ours, theirs = part_of(data, array, host)
    index = data.draw(basic_indices(theirs.shape, allow_newaxis=True))
    extents = ours[index].shape
    kind = data.draw(st.sampled_from(["value", "host", "device", "itself"]))
    if kind == "value":
        number = theirs.dtype.type(data.draw(st.integers(0, 99))) if not theirs.dtype.names else 0
        value = expected = noise(random, (), theirs.dtype)[()] if theirs.dtype.names else number
    elif kind == "itself":
        starts = [data.draw(st.integers(-2, 2)) for _ in theirs.shape]
        index = (*(slice(start, None) if start >= 0 else slice(start) for start in starts), ...)
        other = (*(slice(-start) if start > 0 else slice(-start, None) for start in starts), ...)
        flips = (*(slice(None, None, data.draw(st.sampled_from([1, -1]))) for _ in starts), ...)
        value, expected = ours[other][flips], theirs[other][flips].copy()
    else:
        kept = extents[data.draw(st.integers(0, len(extents))) :]
        expected = noise(random, [data.draw(st.sampled_from([n, 1])) for n in kept], theirs.dtype)
        value = expected if kind == "host" else ka.to_device(expected.T).transpose()
    ours[index] = value
    theirs[index] = expected
    assert array.to_numpy().tobytes() == host.tobytes()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("?", True),
        ("u1", 255),
        ("i2", -2),
        ("i4", np.int64(-7)),
        ("i8", -1),
        ("f2", 0.1),
        ("f4", 20),
        ("f4", -0.0),
        (">f4", 1.5),
        (ml_dtypes.bfloat16, 3.3),
        *(
            pytest.param(*case, marks=pytest.mark.runs_kernels)
            for case in [("f8", 0.1), ("u8", 2**63), ("c8", 1 - 2j), ("c16", 3), (">c8", 1j)]
        ),
    ],
)
@pytest.mark.parametrize("memory", ["device", "pinned"])
def test_a_number_is_converted(dtype, value, memory):
    array = ka.full((2, 3), value, np.dtype(dtype), memory=memory)
    assert array.to_numpy().tobytes() == np.full((2, 3), value, dtype).tobytes()


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        (ka.u8, 300, "holds 0 to 255"),
        (ka.u32, np.int8(-1), "holds 0 to"),
        (ka.i32, 1.5, "the array takes an integer"),
        (f32, 1e39, "infinite"),
        (f32, 1j, "complex"),
        (f32, None, "It is None"),
        (f32, [1, 2, 3], "`list`, which has no layout"),
        (f32, np.ones(3), "`float64` on the host"),
        (f32, np.ones(()), "`float64` on the host"),
        (f32, np.ones(2, f32), r"\(2,\), which cannot be broadcast"),
        (f32, np.ones((2, 1, 3), f32), "cannot be broadcast"),
        (f32, ka.Vec3[ka.i32](1, 2, 3), "int32"),
        (np.dtype("f4,i4"), 1, "each element has fields"),
        (np.dtype("u1,f4,f4")[["f1", "f2"]], 1.5, "each element has fields"),
        (np.dtype("f4,u2")[["f0"]], 1.5, "each element has fields"),
        (np.dtype("M8[s]"), np.datetime64("2020-01-01"), r"`datetime64\[D\]`, and the target"),
        (np.dtype("m8[s]"), np.ones(3, "m8[h]"), r"`timedelta64\[h\]`, and the target"),
        (Particle, ka.Vec3[f32](), "Vec3"),
        (Particle, np.zeros(3, PACKED), "velocity"),
    ],
)
@pytest.mark.parametrize("rows", [0, 2])
def test_a_wrong_value_is_refused_and_changes_nothing(dtype, value, message, rows):
    array = ka.zeros((rows, 3), dtype)
    with pytest.raises(ka.AbiError, match=message):
        array[...] = value
    assert not any(array.to_numpy().tobytes())


def test_a_time_is_copied_only_in_its_own_unit():
    array, times = ka.zeros(2, np.dtype("M8[s]")), np.array(["2020-01-01", "NaT"], "M8[D]")
    with pytest.raises(ka.AbiError, match="astype"):
        array.copy_from(times)
    array[...] = times.astype("M8[s]")
    assert_array_equal(array.to_numpy(), times)


def test_one_element_converts_as_numpys_does():
    array = ka.to_device(np.array([0, 1 + 2j], np.complex64))
    assert (bool(array[0]), bool(array[1]), complex(array[1])) == (False, True, 1 + 2j)
    assert array[:1]
    assert not array[:0]


@pytest.mark.runs_kernels
def test_a_sparse_view_is_downloaded_without_its_gaps(monkeypatch):
    host = np.arange(64 * 100, dtype=f32).reshape(64, 100)
    array, sizes = ka.to_device(host), []
    backend, copy = array.device._backend, array.device._backend.copy
    monkeypatch.setattr("kernelabi.runtime.memory.copies._MOST_SPARSE_BYTES", 1000)
    monkeypatch.setattr(backend, "copy", lambda *given: sizes.append(given[2]) or copy(*given))
    assert_array_equal(array[::-1, 3:5].transpose().to_numpy(), host[::-1, 3:5].T)
    assert sizes == [host[:, 3:5].nbytes]


def test_a_field_is_numpys_view():
    host = np.zeros((4, 5), PACKED)
    array = ka.to_device(host)
    for path in (["tag"], ["at"], ["at", "y"], ["grid"]):
        ours, theirs = array[1:, ::-2], host[1:, ::-2]
        for name in path:
            ours, theirs = ours[name], theirs[name]
        assert (ours.shape, ours.strides, ours.dtype) == (
            theirs.shape,
            theirs.strides,
            theirs.dtype,
        )
        assert ours.ptr - array.ptr == theirs.ctypes.data - host.ctypes.data
    with pytest.raises(ValueError, match=r"no field 'gird'\. Did you mean 'grid'"):
        array["gird"]
    with pytest.raises(IndexError, match="`uint8` has no fields"):
        array["tag"]["x"] = 1


@pytest.mark.runs_kernels
def test_structs_vectors_and_fixed_arrays_are_values():
    array = ka.full(4, Particle(mass=1, trail=(2, 3)), Particle)
    array[1] = Particle(velocity=(4, 5, 6))
    array["velocity"][2:] = ka.Vec3[f32](7, 8, 9)
    array["velocity"][0] = np.array([1, 2, 3], f32)
    array["trail"][::-3] = Trail(-1, -2)
    array["color"] = 1 + 2j
    assert array.to_numpy().view(f32).reshape(4, 8).tolist() == [
        [1, 2, 3, 1, -1, -2, 1, 2],
        [4, 5, 6, 0, 0, 0, 1, 2],
        [7, 8, 9, 1, 2, 3, 1, 2],
        [7, 8, 9, 1, -1, -2, 1, 2],
    ]
    rows = ka.full(2, Trail(1, 2), Trail)
    rows[1:, ::-1] = ka.Vec2[f32](3, 4)
    assert rows.to_numpy().tolist() == [[1, 2], [4, 3]]


@pytest.mark.runs_kernels
def test_a_kernel_takes_a_field():
    @ka.kernel
    def speed_up(velocities: ka.MutSlice2D[ka.Vec3[f32]]) -> None:
        velocities[0, ka.global_id()].y += 1

    array = ka.zeros((1, 2), Particle)
    speed_up[1, 2](array["velocity"])
    assert array["velocity"]["y"].to_numpy().tolist() == [[1, 1]]
    assert "Vec3[f32]" in repr(array["velocity"])


@pytest.mark.runs_kernels
@pytest.mark.parametrize("length", [64, 65])
def test_a_graph_repeats_fills_of_small_and_large_values(length):
    value = noise(np.random.default_rng(1), (), np.dtype([("items", "u8", length)]))[()]
    array, stream = ka.zeros(5, value.dtype), ka.Stream()
    with stream.capture() as graph:
        array[::2].fill(value, stream=stream)
        array[1::2].fill(array[0], stream=stream)
        with pytest.raises(ka.LaunchError, match="already on the device"):
            array.fill(np.zeros(5, value.dtype), stream=stream)
    gc.collect()
    assert not array["items"].to_numpy().any()
    for _ in range(2):
        array["items"] = 0
        ka.zeros((), value.dtype)
        graph.launch(stream)
        assert array.to_numpy().tobytes() == value.tobytes() * 5


@pytest.mark.runs_kernels
def test_a_large_broadcast_and_more_units_than_threads(monkeypatch):
    monkeypatch.setattr("kernelabi.runtime.memory.strided._MOST_BLOCKS", 3)
    column = np.arange(300, dtype=f32)[:, None]
    array = ka.empty((300, 100), f32)
    array[None] = column[None, None]
    assert_array_equal(array.to_numpy(), np.broadcast_to(column, array.shape))


def test_writes_keep_their_order_between_streams():
    array, first, second, done = ka.empty(6, ka.i32), ka.Stream(), ka.Stream(), ka.Event()
    array.fill(1, stream=first)
    done.record(first)
    second.wait(done)
    array[2:].fill(ka.full(4, 2, ka.i32, stream=second), stream=second)
    array[4:] = 3
    array[5:].fill(4, stream=first)
    assert array.to_numpy().tolist() == [1, 1, 2, 2, 3, 4]


@pytest.mark.parametrize("producer", [Interface, DLPack, TorchLike])
def test_another_librarys_array_is_assigned(producer):
    array, row = ka.zeros((2, 3), f32), ka.to_device(f32([1, 2, 3]))
    array[1] = producer(row)
    assert array.to_numpy().tolist() == [[0, 0, 0], [1, 2, 3]]
    with pytest.raises(ka.AbiError, match="int32"):
        array[0] = producer(ka.zeros(3, ka.i32))


def test_an_array_of_another_device_is_broadcast():
    array = ka.zeros((2, 3), f32)
    array[:] = ka.to_device(f32([1, 2, 3]), device="cpu")[::-1]
    assert array.to_numpy().tolist() == [[3, 2, 1]] * 2


def test_the_hosts_view_of_pinned_memory_may_overlap():
    array = ka.to_device(np.arange(5), memory="pinned")
    array[1:] = np.asarray(array, copy=False)[:-1]
    assert array.to_numpy().tolist() == [0, 0, 1, 2, 3]


def test_a_read_only_array_is_left_alone():
    array = ka.zeros(3, Particle)
    frozen = ka.view(Interface(array, data=(array.ptr, True)), Particle)
    for value in (1, np.ones(3, f32)):
        with pytest.raises(ka.AbiError, match="read-only"):
            frozen["mass"] = value
    assert not any(array.to_numpy().tobytes())


def test_an_empty_array_takes_a_value():
    array = ka.full((0, 3), Particle(mass=1), Particle)
    array["mass"] = np.ones(3, f32)
    assert array["trail"].to_numpy().shape == (0, 3, 2)


@pytest.mark.parametrize("like", [ka.empty_like, ka.zeros_like])
def test_an_array_like_ours_keeps_its_class_and_its_place(like):
    model = ka.empty((4, 3), Particle, device="cpu+sanitize", memory="pinned")[::2].transpose()
    array = like(model)
    assert (array.shape, array.strides, repr(array)) == ((3, 2), (64, 32), repr(model))
    assert array.dtype is ka.dtype(Particle) and array.device is model.device
    np.asarray(array, copy=False)
    assert like(model, stream=ka.Stream("cpu")).device is model.device
    assert like(model, stream=ka.Stream()).device.name == ka.device().name
    assert like(model, device="cpu").device is ka.device("cpu")


@pytest.mark.parametrize("producer", [np.asarray, Interface, DLPack])
def test_zeros_like_another_librarys_array(producer):
    array = ka.zeros_like(producer(ka.full((2, 3), 7, ka.i16)))
    assert array.device is ka.device()
    assert_array_equal(array.to_numpy(), np.zeros((2, 3), np.int16), strict=True)
    with pytest.raises(ka.AbiError, match="`zeros_like` cannot take this `array`"):
        ka.zeros_like([1, 2])
