"""`Texture` and `Surface`. Each holds its own copy of an array, in the form that its device needs.

The copy goes through a `DeviceArray`, so any array that `to_device` takes will do.
"""

from __future__ import annotations

from typing import Any, Literal, NoReturn

import numpy as np
import numpy.typing as npt

from kernelabi.abi.diagnostics.context import ArgumentContext, CallContext, Fix, describe
from kernelabi.abi.verify import memory
from kernelabi.abi.verify.textures import TexelObject
from kernelabi.arrays.views import ArrayView
from kernelabi.devices.textures import AddressMode, Filter, ReadMode, Sampling, Texels
from kernelabi.runtime import streams
from kernelabi.runtime.device import Device, resolve
from kernelabi.runtime.memory.arrays import DeviceArray, ExternalArray, to_device
from kernelabi.runtime.memory.creation import empty
from typelayout import Scalar
from typelayout.model import scalar_kind
from typelayout.printing import format_type

Channels = Literal[1, 2, 4]
AnyArray = npt.NDArray[Any] | DeviceArray[Any] | ExternalArray

_KINDS = {"int": "i", "uint": "u", "float": "f"}


class _TextureOrSurface(TexelObject):
    def _create(
        self, array: AnyArray, channels: int, sampling: Sampling | None, device: Device | str | None
    ) -> None:
        if not isinstance(channels, int | np.integer) or channels not in (1, 2, 4):
            raise ValueError(f"`channels` is 1, 2 or 4, not {channels!r}. Pad 3 channels to 4.")
        context = ArgumentContext(CallContext(f"`{type(self).__name__}`"), "array", "texels")
        if (view := memory.try_view(array, context)) is None:
            fix = Fix("Make an array of it.", "np.array(array, np.float32)")
            raise context.refusal(f"It is {describe(array)}.", fix)
        texels = _sized(_texels(view, int(channels), context), sampling, context)
        if sampling and (problem := sampling.problem(texels)):
            raise ValueError(problem)
        if device is None and isinstance(array, DeviceArray):
            device = array.device
        self._device = resolve(device)
        self._shape, self._dtype = view.shape, np.dtype(f"{texels.kind}{texels.bits // 8}")
        dense = to_device(array, device=self._device)
        self._backend = self._device._backend.create_texture(texels, sampling, dense.ptr)
        self._handle, self._device_name = self._backend.handle, self._device.name
        streams.finish(self._device, None)  # so that it is ready on every stream

    @property
    def handle(self) -> int:
        """The number that a kernel gets, for a member of a struct. It is valid while this lives."""
        return self._handle

    @property
    def device(self) -> Device:
        """Where it is."""
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array that it was made from."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the array that it was made from."""
        return self._dtype

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"A {self._noun} cannot be pickled or copied. Make another from its array.")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.dtype}, shape {self.shape}, on {self.device.name}>"


class Texture(_TextureOrSurface):
    """A read-only copy of an array, for a kernel's `cudaTextureObject_t`.

    x runs along the array's last axis. With 2 or 4 `channels`, those are a further, last axis.
    """

    _noun = "texture"

    def __init__(
        self,
        array: AnyArray,
        filter: Filter = "point",
        address: AddressMode = "clamp",
        normalized: bool = False,
        read: ReadMode = "element",
        channels: Channels = 1,
        *,
        device: Device | str | None = None,
    ) -> None:
        sampling = Sampling(filter, (address,) * 3, bool(normalized), read)
        self._create(array, channels, sampling, device)


class Surface(_TextureOrSurface):
    """A copy of an array that kernels read and write, for a `cudaSurfaceObject_t`."""

    _noun = "surface"

    def __init__(
        self, array: AnyArray, *, channels: Channels = 1, device: Device | str | None = None
    ) -> None:
        self._create(array, channels, None, device)

    def to_numpy(self) -> npt.NDArray[Any]:
        """Wait for the device, and copy the texels to the host."""
        streams.finish(self._device, None)
        dense = empty(self._shape, self._dtype, device=self._device)
        self._backend.copy_to(dense.ptr)
        return dense.to_numpy()


def _texels(view: ArrayView, channels: int, context: ArgumentContext) -> Texels:
    element, shape = view.element, view.shape
    is_number = isinstance(element, Scalar) and element.byte_order == "little"
    kind = _KINDS.get(scalar_kind(element), "") if is_number else ""
    texels = Texels(kind, 8 * element.size, channels, shape[::-1][channels > 1 :])
    if not texels.has_format:
        advice = "Convert it. For vectors, give the numbers a last axis, and pass `channels`."
        raise context.refusal(
            f"It holds `{format_type(element)}`. A channel is a float16, a float32, or an integer "
            "of 8, 16 or 32 bits, in the host's byte order.",
            Fix(advice, None if element.fields else "array.astype(np.float32)"),
        )
    if channels > 1 and shape[-1:] != (channels,):
        fix = Fix(f"Put the {channels} channels on its last axis.")
        raise context.refusal(f"It has shape {shape}.", fix)
    if not 1 <= len(texels.extents) <= 3:
        fix = Fix("Reshape it, or pass `channels` if its last axis holds those.")
        raise context.refusal(f"It has shape {shape}, and texels have 1 to 3 axes.", fix)
    return texels


def _sized(texels: Texels, sampling: Sampling | None, context: ArgumentContext) -> Texels:
    """A texture with one axis that is too long for a CUDA array goes into linear memory."""
    is_surface = sampling is None
    if texels.fits(is_surface):
        return texels
    fix = Fix("Split it, or give it another shape.")
    if sampling and len(texels.extents) == 1:
        if sampling.filter == "point" and not sampling.normalized:
            texels = texels._replace(is_linear=True)
        else:
            fix = Fix("A longer one is only for `tex1Dfetch`. Leave out `filter` and `normalized`.")
    if texels.fits(is_surface):
        return texels
    most = texels.largest(is_surface)[::-1]
    problem = f"It has {texels.extents[::-1]} texels, and may have from one each way up to {most}."
    raise context.refusal(problem, fix)
