"""The shape of a launch, and its check against the device's limits."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, SupportsIndex

from kernelabi.abi import index_space
from kernelabi.abi.signature import Signature
from kernelabi.abi.verdict import shape_refusal
from kernelabi.devices import protocol
from kernelabi.devices.protocol import Dim3
from kernelabi.errors import LaunchError
from kernelabi.runtime.device import Device
from kernelabi.runtime.streams import AnyStream, is_default

_MOST_SHARED_BYTES = 1 << 31

Extent = SupportsIndex | Sequence[SupportsIndex]


@dataclass(frozen=True, init=False)
class LaunchConfig:
    """The shape and place of a launch, for `Kernel.launch`.

    `grid` and `block` take one to three extents, and read back as triples. `shared_bytes` is
    dynamic shared memory, and `cooperative` lets the whole grid synchronise.
    """

    grid: Dim3
    block: Dim3
    stream: AnyStream | None
    shared_bytes: int
    device: Device | str | None
    cooperative: bool

    def __init__(
        self,
        grid: Extent,
        block: Extent,
        stream: AnyStream | None = None,
        shared_bytes: SupportsIndex = 0,
        device: Device | str | None = None,
        *,
        cooperative: bool = False,
    ) -> None:
        vars(self).update(
            grid=_triple("grid", grid),
            block=_triple("block", block),
            stream=None if is_default(stream) else stream,
            shared_bytes=count("shared_bytes", shared_bytes, least=0, most=_MOST_SHARED_BYTES),
            device=device,
            cooperative=cooperative,
        )

    @functools.cached_property
    def _threads(self) -> int:
        return math.prod(self.grid) * math.prod(self.block)


class Surroundings(NamedTuple):
    """For `kernelabi.cupy`, whose device and stream are CuPy's current ones."""

    probe: Callable[[], object]  # what the choice of the device depended on
    probed: object  # the object that `probe` returned for that choice
    stream: Callable[[], AnyStream] | None  # gives the stream, for a launch that names none


def configure(grid: Any, block: Any, stream: Any, shared_bytes: Any, device: Any) -> LaunchConfig:
    """Make a config, with a cache for plain ints. 2.0 equals 2 as a key, but must be refused."""
    if stream is None is device and type(grid) is type(block) is type(shared_bytes) is int:
        return _cached_config(grid, block, None, shared_bytes)
    return LaunchConfig(grid, block, stream, shared_bytes, device)


_cached_config = functools.lru_cache(maxsize=256)(LaunchConfig)


def count(what: str, value: object, least: int, most: int = sys.maxsize) -> int:
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        hint = " Divide with `//` rather than `/`." if isinstance(value, float) else ""
        raise LaunchError(f"`{what}` takes integers, not {value!r}.{hint}") from None
    if number < least:
        raise LaunchError(f"`{what}` must be at least {least}, not {number}.")
    if number > most:
        raise LaunchError(f"`{what}` is far more than any device allows.")
    return number


def forall_shape(given: object) -> index_space.Shape:
    if not isinstance(given, tuple | list):
        shape: index_space.Shape = (count("n", given, least=0),)
    elif 1 <= len(given) <= index_space.MAX_AXES:
        shape = tuple(count("n", extent, least=0) for extent in given)
    else:
        raise LaunchError(
            f"`forall` takes one to {index_space.MAX_AXES} extents, not {len(given)}. "
            "Merge some axes, or loop over them in the kernel."
        )
    if math.prod(shape) > index_space.MAX_INDICES:
        raise LaunchError(f"The shape {shape} is far more than any device allows.")
    return shape


def _triple(what: str, extent: Extent) -> Dim3:
    if not isinstance(extent, tuple | list):
        return count(what, extent, least=1), 1, 1
    if not 1 <= len(extent) <= 3:
        raise LaunchError(f"`{what}` takes one to three extents, not {len(extent)}.")
    x, y, z = (count(what, each, least=1) for each in (*extent, 1, 1)[:3])
    return x, y, z


def check_shape(config: LaunchConfig, signature: Signature, device: protocol.Device) -> None:
    limits, threads = device.limits, math.prod(config.block)
    if threads > limits.threads_per_block:
        problem = f"has {threads} threads, and {device.name} allows {limits.threads_per_block}"
        raise shape_refusal(signature, "block", config.block, problem)
    for what, extents, most in (
        ("grid", config.grid, limits.grid),
        ("block", config.block, limits.block),
    ):
        if extents[0] > most[0] or extents[1] > most[1] or extents[2] > most[2]:
            problem = f"exceeds {most}, the most on {device.name}"
            raise shape_refusal(signature, what, extents, problem)


def check_resources(
    config: LaunchConfig,
    shared_bytes: int,
    signature: Signature,
    function: protocol.Function,
    device: protocol.Device,
) -> None:
    """Check the limits that are known only once the kernel is loaded."""
    if math.prod(config.block) > function.max_threads:
        problem = f"is too large: the kernel's registers allow {function.max_threads} threads"
        raise shape_refusal(signature, "block", config.block, problem)
    if function.static_shared_bytes + shared_bytes > device.limits.shared_bytes:
        raise LaunchError(
            f"Kernel `{signature.name}` needs {function.static_shared_bytes} bytes of static and "
            f"{shared_bytes} of dynamic shared memory, and {device.name} has "
            f"{device.limits.shared_bytes} for a block. Ask for less."
        )
