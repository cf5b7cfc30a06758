"""The driver's calls for memory, and its word on where an address is."""

from __future__ import annotations

import functools
from typing import Literal

from kernelabi.devices.cuda.wrapper import bindings, driver
from kernelabi.devices.gpu.vendor import MemoryCalls
from kernelabi.devices.protocol import MemoryKind

_ALLOCATORS = {"device": "cuMemAlloc", "pinned": "cuMemHostAlloc", "managed": "cuMemAllocManaged"}


def owning_gpu(address: int) -> int | Literal["any"] | None:
    """The GPU that has this memory, "any" if all can reach it, or None if none can."""
    cuda = bindings()
    kind, is_managed, ordinal = driver.cuPointerGetAttributes(3, _attributes(), address)
    if is_managed or kind == cuda.CUmemorytype.CU_MEMORYTYPE_HOST:
        return "any"
    return int(ordinal) if kind else None


@functools.cache
def _attributes() -> list[object]:
    names = ("MEMORY_TYPE", "IS_MANAGED", "DEVICE_ORDINAL")
    return [getattr(bindings().CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{n}") for n in names]


def _allocate(size: int, kind: MemoryKind) -> int:
    cuda = bindings()
    flags = {
        "device": (),
        "pinned": (cuda.CU_MEMHOSTALLOC_PORTABLE,),
        "managed": (cuda.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL,),
    }
    return int(getattr(driver, _ALLOCATORS[kind])(size, *flags[kind]))


def _free(address: int, kind: MemoryKind) -> None:
    (driver.cuMemFreeHost if kind == "pinned" else driver.cuMemFree)(address)


def _fill(address: int, pattern: bytes, count: int, stream: int) -> None:
    memset = getattr(driver, f"cuMemsetD{8 * len(pattern)}Async")
    memset(address, int.from_bytes(pattern, "little"), count, stream)


MEMORY = MemoryCalls(
    allocate=_allocate,
    free=_free,
    free_and_total=driver.cuMemGetInfo,
    copy=driver.cuMemcpyAsync,
    fill=_fill,
    is_overridden=lambda kind: driver.is_replaced(_ALLOCATORS[kind]),
)
