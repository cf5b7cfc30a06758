"""Texture and surface objects on a GPU. Each has its own CUDA array, or its own linear memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from kernelabi.devices.cuda.context import PrimaryContext, outside_capture
from kernelabi.devices.cuda.wrapper import bindings, driver
from kernelabi.devices.gpu.lifetimes import Lifetimes
from kernelabi.devices.gpu.pool import Pool
from kernelabi.devices.protocol import DEFAULT_STREAM
from kernelabi.devices.textures import Sampling, Texels

_FORMATS = {"i": "SIGNED_INT{}", "u": "UNSIGNED_INT{}"}


class CudaTexture:
    """A texture, or a surface if it has no `sampling`."""

    def __init__(
        self,
        context: PrimaryContext,
        lifetimes: Lifetimes,
        pool: Pool,
        texels: Texels,
        sampling: Sampling | None,
        source: int,
    ) -> None:
        self._context, self._texels = context, texels
        releases: list[Callable[[], object]] = []
        size = texels.rows * texels.row_bytes
        with context.current(), outside_capture():
            lifetimes.collect()
            lifetimes.after(self, partial(_release, releases), size=size)
            resource = bindings().CUDA_RESOURCE_DESC()
            if texels.is_linear:
                align = context.attribute("TEXTURE_ALIGNMENT")
                self._memory = pool.allocate(size + align, "device")
                self._fill_linear(resource, self._memory.address + -self._memory.address % align)
                driver.cuMemcpyAsync(resource.res.linear.devPtr, source, size, DEFAULT_STREAM)
            else:
                described = _array_descriptor(texels, is_surface=sampling is None)
                self._array = pool.making_room(partial(_new_array, described, releases), size)
                resource.resType = bindings().CUresourcetype.CU_RESOURCE_TYPE_ARRAY
                resource.res.array.hArray = self._array
                self._copy(source, is_upload=True)
            if sampling is None:
                self.handle = int(driver.cuSurfObjectCreate(resource))
                releases.append(partial(driver.cuSurfObjectDestroy, self.handle))
            else:
                sampler = _sampler(texels, sampling)
                self.handle = int(driver.cuTexObjectCreate(resource, sampler, None))
                releases.append(partial(driver.cuTexObjectDestroy, self.handle))

    def copy_to(self, target: int) -> None:
        with self._context.current():
            self._copy(target, is_upload=False)

    def _fill_linear(self, resource: Any, address: int) -> None:
        resource.resType = bindings().CUresourcetype.CU_RESOURCE_TYPE_LINEAR
        linear = resource.res.linear
        linear.devPtr, linear.sizeInBytes = address, self._texels.row_bytes
        linear.format, linear.numChannels = _format(self._texels), self._texels.channels

    def _copy(self, address: int, is_upload: bool) -> None:
        """Queue a copy between the array and texels without gaps."""
        cuda, texels = bindings(), self._texels
        types, copy = cuda.CUmemorytype, cuda.CUDA_MEMCPY3D()
        _, height, depth = (*texels.extents, 1, 1)[:3]
        copy.WidthInBytes, copy.Height, copy.Depth = texels.row_bytes, height, depth
        if is_upload:
            copy.srcMemoryType, copy.srcDevice = types.CU_MEMORYTYPE_DEVICE, address
            copy.srcPitch, copy.srcHeight = texels.row_bytes, height
            copy.dstMemoryType, copy.dstArray = types.CU_MEMORYTYPE_ARRAY, self._array
        else:
            copy.srcMemoryType, copy.srcArray = types.CU_MEMORYTYPE_ARRAY, self._array
            copy.dstMemoryType, copy.dstDevice = types.CU_MEMORYTYPE_DEVICE, address
            copy.dstPitch, copy.dstHeight = texels.row_bytes, height
        driver.cuMemcpy3DAsync(copy, DEFAULT_STREAM)


def _release(releases: list[Callable[[], object]]) -> None:
    """Destroy the object and then its array. After a failure, another call does the rest."""
    while releases:
        releases[-1]()
        releases.pop()


def _new_array(described: object, releases: list[Callable[[], object]]) -> object:
    array = driver.cuArray3DCreate(described)
    releases.append(partial(driver.cuArrayDestroy, array))
    return array


def _format(texels: Texels) -> object:
    name = _FORMATS.get(texels.kind, "HALF" if texels.bits == 16 else "FLOAT")
    return getattr(bindings().CUarray_format, f"CU_AD_FORMAT_{name.format(texels.bits)}")


def _array_descriptor(texels: Texels, is_surface: bool) -> object:
    cuda = bindings()
    described = cuda.CUDA_ARRAY3D_DESCRIPTOR()
    described.Width, described.Height, described.Depth = (*texels.extents, 0, 0)[:3]
    described.Format, described.NumChannels = _format(texels), texels.channels
    gather = cuda.CUDA_ARRAY3D_TEXTURE_GATHER * texels.can_gather
    described.Flags = cuda.CUDA_ARRAY3D_SURFACE_LDST if is_surface else gather
    return described


def _sampler(texels: Texels, sampling: Sampling) -> object:
    cuda = bindings()
    described = cuda.CUDA_TEXTURE_DESC()
    described.addressMode = [
        getattr(cuda.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{mode.upper()}")
        for mode in sampling.address
    ]
    filter = f"CU_TR_FILTER_MODE_{sampling.filter.upper()}"
    described.filterMode = getattr(cuda.CUfilter_mode, filter)
    described.borderColor = list(sampling.border)
    coordinates = cuda.CU_TRSF_NORMALIZED_COORDINATES * sampling.normalized
    integers = 0 if sampling.gives_floats(texels) else cuda.CU_TRSF_READ_AS_INTEGER
    described.flags = coordinates | integers
    return described
