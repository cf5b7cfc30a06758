"""DLPack capsules, read and written.

A capsule that is read is never marked as used. It stays the owner of its tensor, and its own
destructor tells the producer when we are done. A capsule that is written starts as numpy's, whose
deleter is C code that any thread may call at any time, and is then pointed at our memory.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import operator
from typing import Any, NamedTuple

import numpy as np

from kernelabi.arrays.views import (
    HOST,
    LEGACY_STREAM,
    PER_THREAD_STREAM,
    SOME_GPU,
    ArrayView,
    DType,
    Export,
    Place,
    exported,
)

VERSION = (1, 0)
CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 10, 11, 13
NO_WAITING = -1  # the stream by which a consumer asks for no synchronisation

_READ_ONLY, _IS_COPIED = 1, 2
_PLATFORMS = {CUDA: "cuda", ROCM: "hip"}
_UNNUMBERED = {CPU: HOST, CUDA_HOST: HOST, ROCM_HOST: HOST, CUDA_MANAGED: SOME_GPU}

# From a type's code and bits to the name that numpy or ml_dtypes has for it.
_NAMES = {
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    **{(5, bits): f"complex{bits}" for bits in (64, 128)},
    (4, 16): "bfloat16",
    (6, 8): "bool",
    (10, 8): "float8_e4m3fn",
    (12, 8): "float8_e5m2",
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


class _ExchangeTable(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("previous", ctypes.c_void_p),
        ("unused", ctypes.c_void_p * 3),
        ("fill_tensor", ctypes.c_void_p),
        ("current_stream", ctypes.c_void_p),
    )


_FillTensor = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(_Tensor))
_CurrentStream = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.c_int, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p)
)
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Carrier(np.ndarray):
    """A dummy array whose capsule we reuse. The capsule keeps it alive, and so `kept` too."""

    kept: object


class Exchanged(NamedTuple):
    """An array as its type's table of C functions shows it, and the means to read others so."""

    view: ArrayView
    device: int  # the word of a `DLTensor` that has the device's type and number
    element: int  # the word that has the number of axes and the element type
    fill_tensor: int  # the address of `dltensor_from_py_object_no_sync`
    current_stream: int  # the address of `current_work_stream`


def read(producer: Any, stream: int | None) -> ArrayView:
    """Import an array for use on `stream`.

    If its library tells which stream it is working on, the view names that. Any other producer on
    a GPU is asked to make `stream` wait for its work.
    """
    kind, number = producer.__dlpack_device__()
    if kind not in _PLATFORMS and kind not in _UNNUMBERED:
        raise ValueError(f"it is on a DLPack device of type {int(kind)}, not on CUDA's or ROCm's")
    is_jax = hasattr(producer, "block_until_ready")
    # Older PyTorch takes None to mean "do not wait", so the default stream is named.
    options = {"stream": _named_for(kind, stream)} if kind in (CUDA, CUDA_MANAGED, ROCM) else {}
    if table := _exchange_table(producer) if options else None:
        options = {"stream": NO_WAITING}
    if stream == NO_WAITING and is_jax:
        options = {}  # JAX would pass -1 to the driver as a handle. By default it blocks the host
    try:
        capsule = producer.__dlpack__(**options, max_version=VERSION)
    except TypeError:  # the producer predates DLPack 1.0
        capsule = producer.__dlpack__(**options)
    view = _view_of(capsule, *_open(capsule), kind)
    if table and view.export:
        view = view._replace(export=view.export._replace(stream=_stream(table, kind, number)))
    # JAX's arrays are immutable, which its capsules do not say.
    return view._replace(writable=False) if is_jax else view


def _named_for(kind: int, stream: int | None) -> int:
    """ROCm calls its default stream 0, and has no name for the per-thread one, which follows it."""
    stream = stream or LEGACY_STREAM
    return 0 if kind == ROCM and stream in (LEGACY_STREAM, PER_THREAD_STREAM) else stream


def consumers_stream(kind: int, stream: int) -> int:
    """The handle for the `stream` that a consumer on this kind of device gave to `__dlpack__`."""
    defaults = (0,) if kind == ROCM else (LEGACY_STREAM, PER_THREAD_STREAM)
    if operator.index(stream) not in defaults and not PER_THREAD_STREAM < stream < 1 << 63:
        allowed = ", ".join(map(str, defaults))
        raise ValueError(f"DLPack has no stream {stream}: pass None, -1, {allowed} or a handle.")
    return stream or LEGACY_STREAM


def place_on_rocm(producer: object) -> Place | None:
    """Where an array is, if it says that this is an AMD GPU."""
    locate = getattr(producer, "__dlpack_device__", None)
    kind, number = locate() if locate else (CUDA, 0)
    return Place.on(f"{_PLATFORMS[ROCM]}:{number}") if kind == ROCM else None


def exchange(producer: object) -> Exchanged | None:
    """Read an array through its type's exchange table, which cannot say that it is read-only."""
    table, tensor = _exchange_table(producer), _Tensor()
    if not table or not table.fill_tensor or _FillTensor(table.fill_tensor)(producer, tensor):
        return None
    if tensor.lanes != 1 or tensor.device_type != CUDA:
        return None
    _, device, element, *_ = memoryview(bytes(tensor)).cast("q")
    view = _view_of(producer, tensor, None, CUDA)
    return Exchanged(view, device, element, table.fill_tensor, table.current_stream)


def _exchange_table(producer: object) -> _ExchangeTable | None:
    capsule = getattr(type(producer), "__dlpack_c_exchange_api__", None)
    if capsule is None or not _is_named(capsule, b"dlpack_exchange_api"):
        return None
    table = _ExchangeTable.from_address(_pointer(capsule, b"dlpack_exchange_api"))
    return table if table.major == VERSION[0] and table.current_stream else None


def _stream(table: _ExchangeTable, kind: int, number: int) -> int:
    handle = ctypes.c_void_p()
    if _CurrentStream(table.current_stream)(kind, number, handle):
        raise BufferError("its library cannot say which stream it is using")
    return handle.value or LEGACY_STREAM


def _view_of(owner: object, tensor: _Tensor, header: _Versioned | None, kind: int) -> ArrayView:
    name = _NAMES.get((tensor.code, tensor.bits))
    if name is None:
        raise BufferError(f"its DLPack type {tensor.code} of {tensor.bits} bits is not supported")
    dtype = _dtype(name)
    shape = tuple(tensor.shape[: tensor.ndim])
    size = dtype.itemsize * tensor.lanes
    strides = (
        tuple(step * size for step in tensor.strides[: tensor.ndim]) if tensor.strides else None
    )
    if tensor.lanes != 1:
        shape, strides = (*shape, tensor.lanes), strides and (*strides, dtype.itemsize)
    writable = not header or not header.flags & (_READ_ONLY | _IS_COPIED)
    place = _UNNUMBERED.get(kind) or Place.on(f"{_PLATFORMS[kind]}:{tensor.device_id}")
    address = tensor.data + tensor.byte_offset
    return exported(owner, address, shape, strides, writable, place, Export(dtype))


def write(
    source: ArrayView,
    dtype: DType,
    device: tuple[int, int],
    is_copy: bool,
    max_version: tuple[int, int] | None,
) -> object:
    """A capsule that keeps the owner of `source` alive."""
    strides = source.strides
    code = _code(dtype)
    if any(stride % dtype.itemsize for stride in strides):
        raise BufferError(f"DLPack cannot express the strides {strides} of {dtype} elements")
    carrier = _Carrier((), np.uint8)
    capsule = carrier.__dlpack__(max_version=max_version)
    tensor, header = _open(capsule)
    if header:
        header.flags = _READ_ONLY * (not source.writable) | _IS_COPIED * is_copy
    elif not source.writable:
        raise BufferError("the array is read-only, which DLPack before 1.0 cannot say")
    numbers = ctypes.c_int64 * len(source.shape)
    shape, steps = numbers(*source.shape), numbers(*(s // dtype.itemsize for s in strides))
    carrier.kept = source.owner, shape, steps
    tensor.data, tensor.byte_offset = 0 if 0 in source.shape else source.address, 0
    tensor.device_type, tensor.device_id = device
    tensor.code, tensor.bits = code
    tensor.ndim, tensor.shape, tensor.strides = len(shape), shape, steps
    return capsule


def _open(capsule: object) -> tuple[_Tensor, _Versioned | None]:
    if _is_named(capsule, b"dltensor"):
        return _Tensor.from_address(_pointer(capsule, b"dltensor")), None
    if not _is_named(capsule, b"dltensor_versioned"):
        raise BufferError("its __dlpack__ gave no unused DLPack capsule")
    header = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
    if header.major != VERSION[0]:
        raise BufferError(f"it speaks DLPack {header.major}, and kernelabi speaks {VERSION[0]}")
    return header.tensor, header


@functools.cache
def _code(dtype: DType) -> tuple[int, int]:
    for code, name in _NAMES.items():
        if name == dtype.name and dtype.isnative:
            return code
    raise BufferError(f"DLPack has no type for {dtype}. Use the __cuda_array_interface__.")


@functools.cache
def _dtype(name: str) -> DType:
    library = np if hasattr(np, name) else importlib.import_module("ml_dtypes")
    dtype: DType = np.dtype(getattr(library, name))
    return dtype
