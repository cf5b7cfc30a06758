"""Exports our arrays through the CUDA Array Interface and DLPack.

We do not track which stream last used an array. Instead the default stream is made to wait for all
of our work, so a consumer only has to wait for the default stream.
"""

from __future__ import annotations

from kernelabi.arrays import dlpack
from kernelabi.arrays.views import ArrayView, DType
from kernelabi.devices.protocol import DEFAULT_STREAM, MemoryKind
from kernelabi.runtime.device import Device
from kernelabi.runtime.memory import imports


def cuda_array_interface(view: ArrayView, dtype: DType, device: Device) -> dict[str, object]:
    if device._cuda_ordinal is None:  # a consumer would take the address for CUDA's
        raise AttributeError(f"An array on {device.name} has no __cuda_array_interface__.")
    try:
        descr = dtype.descr
    except ValueError:  # a union, which `descr` cannot express
        descr = [("", dtype.str)]
    device._backend.join_streams()
    return {
        "version": 3,
        "shape": view.shape,
        "strides": None if view.is_contiguous() else view.strides,
        "typestr": dtype.str,
        "descr": descr,
        "data": (view.address if view.size else 0, not view.writable),
        "stream": DEFAULT_STREAM,
    }


def is_reversed(view: ArrayView) -> bool:
    """DLPack allows negative strides, but PyTorch aborts the process on one."""
    return min(view.strides, default=0) < 0


def managed_for_the_host(device: tuple[int, int]) -> tuple[int, int]:
    """What to call a GPU's managed memory, for numpy, which takes no plain GPU memory."""
    return dlpack.ROCM_HOST if device[0] == dlpack.ROCM else dlpack.CUDA_MANAGED, 0


def make_ready(device: Device, memory: MemoryKind, stream: int | None) -> None:
    """Make a DLPack consumer's `stream` wait for our work."""
    backend = device._backend
    if stream == dlpack.NO_WAITING:
        return
    if stream is not None:
        stream = dlpack.consumers_stream(backend.dlpack_device("device")[0], stream)
    if backend.is_host or (stream is None and memory != "device"):  # the host may read it
        device.synchronize()
        return
    backend.join_streams()
    if stream not in (None, DEFAULT_STREAM):
        imports.order(backend, None, backend.borrow_stream(stream))
