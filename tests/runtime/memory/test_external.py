"""Other libraries' arrays going into launches, and ours going out, on the default device."""

import gc
import types
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelabi as ka
from tests.arrays.producers import (
    DLPack,
    Exchanging,
    Interface,
    JaxLike,
    NumbaLike,
    OldDLPack,
    TorchLike,
)

SOURCE = """
struct Body { unsigned char id; double mass; };
extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }
extern "C" __global__ void read(const float* x) {}
extern "C" __global__ void weigh(Body* bodies) {}
"""
BODY = np.dtype([("id", "u1"), ("mass", "f8")], align=True)
PRODUCERS = [Interface, NumbaLike, DLPack, OldDLPack, TorchLike]


@pytest.fixture(scope="module")
def module():
    return ka.Module.from_cuda(SOURCE)


@pytest.fixture
def x():
    return ka.to_device(np.arange(4, dtype=np.float32))


@pytest.mark.runs_kernels
@pytest.mark.parametrize("producer", PRODUCERS)
def test_an_external_array_goes_straight_into_a_launch(module, x, producer):
    for _ in range(4):
        module["twice"][1, 4](producer(x))
    assert x.to_numpy().tolist() == [0, 16, 32, 48]


@pytest.mark.runs_kernels
def test_an_external_array_on_the_host_is_staged(module):
    host = np.arange(4, dtype=np.float32)
    module["twice"][1, 4](DLPack(host))
    module["twice"][1, 4](types.SimpleNamespace(__array_interface__=host.__array_interface__))
    assert host.tolist() == [0, 4, 8, 12]


@pytest.mark.parametrize("producer", PRODUCERS)
def test_its_elements_and_order_are_verified(module, x, producer):
    with pytest.raises(ka.AbiError, match="float64"):
        module["read"][1, 1](producer(ka.zeros(4, np.float64)))
    with pytest.raises(ka.AbiError, match="not contiguous"):
        module["read"][1, 1](producer(x[::2]))


def test_a_read_only_one_is_only_read(module, x):
    frozen = np.zeros(4, np.float32)
    frozen.flags.writeable = False
    interfaces = Interface(x, data=(x.ptr, True)), TorchLike(x, read_only=True)
    for array in *interfaces, DLPack(frozen), JaxLike(x):
        module["read"][1, 1](array)
        with pytest.raises(ka.AbiError, match="read-only"):
            module["twice"][1, 1](array)


@pytest.mark.parametrize("producer", [Interface, NumbaLike])
def test_its_fields_are_verified(module, producer):
    module["weigh"][1, 1](producer(ka.zeros(2, BODY)))
    with pytest.raises(ka.AbiError, match="mass"):
        module["weigh"][1, 1](producer(ka.zeros(2, np.dtype(BODY.descr[::2]))))


def test_lost_fields_are_named_as_the_cause(module):
    bare = Interface(ka.zeros(2, BODY), descr=[("", "|V16")])
    with pytest.raises(ka.AbiError, match="lost its fields"):
        module["weigh"][1, 1](bare)
    module["weigh"][1, 1](ka.view(ka.reinterpret(bare), BODY))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"stream": -2}, "its stream is -2"),
        ({"mask": object()}, "mask"),
        ({"shape": (-1,)}, "no array has the shape"),
        ({"strides": (4, 4)}, "no array has the shape"),
        ({"shape": (1 << 70,)}, "64 bits"),
        ({"shape": None}, "cannot be read"),
        ({"data": (0, False)}, "its address is 0"),
        ({"typestr": "<q9"}, "cannot be read"),
        ({"typestr": "|O"}, "object"),
        ({"typestr": "|V8"}, "`descr` has 4 bytes"),
        ({"data": (4096, False)}, "the work is for"),
    ],
)
def test_a_broken_interface_is_refused(module, x, changes, words):
    with pytest.raises(ka.AbiError, match=words.replace(" ", r"\s")):
        module["read"][1, 1](Interface(x, **changes))


def test_a_producers_own_refusal_is_passed_on(module, x):
    class NeedsGradient(DLPack):
        def __dlpack__(self, **options):
            raise BufferError("use tensor.detach()")

    with pytest.raises(ka.AbiError, match="detach"):
        module["read"][1, 1](NeedsGradient(x))


def test_an_empty_one_has_no_address(module, x):
    module["read"][1, 1](Interface(x, shape=(0,), data=(0, False)))
    assert ka.to_device(Interface(x, shape=(0,), data=(0, False))).shape == (0,)


@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_view_shares_memory_and_a_copy_does_not(x, producer):
    view, copy = ka.view(producer(x[1:]), np.float32), ka.to_device(producer(x[1:]))
    x.copy_from(np.ones(4, np.float32))
    assert (view.ptr, view.device) == (x.ptr + 4, x.device)
    assert view.to_numpy().tolist() == [1, 1, 1]
    assert copy.to_numpy().tolist() == [1, 2, 3]


def test_a_view_makes_structs_of_rows():
    point = np.dtype([("x", "f4"), ("y", "f4")])
    rows = ka.to_device(np.arange(6, dtype=np.float32).reshape(3, 2))
    assert ka.view(Interface(rows), point).to_numpy()["y"].tolist() == [1, 3, 5]


def test_a_view_is_verified(x):
    with pytest.raises(ka.AbiError, match="int32"):
        ka.view(Interface(x), np.int32)
    with pytest.raises(ka.AbiError, match="in host memory"):
        ka.view(np.zeros(4, np.float32), np.float32)


def test_a_view_keeps_its_array_alive_and_then_lets_go(x):
    theirs = Interface(x)
    alive, view = weakref.ref(theirs), ka.view(theirs, np.float32)[1:]
    del theirs
    ka.synchronize()
    assert alive()
    del view
    ka.synchronize()
    assert not alive()


def test_bfloat16_crosses_dlpack():
    host = np.arange(3).astype(ml_dtypes.bfloat16)
    assert_array_equal(ka.to_device(DLPack(ka.to_device(host))).to_numpy(), host, strict=True)


def test_a_lazily_negated_tensor_is_refused(x):
    tensor = Exchanging(x)
    tensor.is_negated = True
    with pytest.raises(ka.AbiError, match=r"resolve_neg\(\)"):
        ka.view(tensor, x.dtype)


def test_stream_zero_is_the_default_stream(x):
    ka.Event().record(0)
    copy = ka.zeros(x.shape, x.dtype, stream=0)
    copy.copy_from(Interface(x, stream=0), stream=0)
    assert_array_equal(copy.to_numpy(), x.to_numpy())


@pytest.mark.runs_kernels
def test_negative_strides_are_exported_as_a_read_only_copy():
    x = ka.to_device(np.arange(4), memory="pinned")[::-1]
    exported = np.from_dlpack(x)
    assert (exported.tolist(), exported.strides) == ([3, 2, 1, 0], (8,))
    assert not exported.flags.writeable
    with pytest.raises(BufferError, match="only as a copy"):
        x.__dlpack__(copy=False)


def test_numpy_reads_our_dlpack():
    host = np.arange(12, dtype=np.int16).reshape(3, 4)
    pinned = ka.to_device(host, memory="pinned")
    part = pinned[::2, 1::2]
    shared, alive = np.from_dlpack(part), weakref.ref(part)
    del pinned, part
    assert_array_equal(shared, host[::2, 1::2], strict=True)
    assert alive()
    del shared
    gc.collect()
    assert not alive()
    assert_array_equal(np.from_dlpack(ka.to_device(host), device="cpu"), host)


def test_dlpack_refuses_what_it_cannot_say(x):
    with pytest.raises(BufferError, match="no type"):
        ka.zeros(2, BODY).__dlpack__()
    with pytest.raises(BufferError, match="read-only"):
        ka.view(Interface(x, data=(x.ptr, True)), np.float32).__dlpack__()
    ambiguous = 1 if x.device.name.startswith("hip") else 0
    with pytest.raises(ValueError, match=f"no stream {ambiguous}"):
        x.__dlpack__(stream=ambiguous)
