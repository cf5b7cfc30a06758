"""The launch path in Python: verify the request, check it against the device, stage, launch."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from kernelabi.abi import index_space, verdict
from kernelabi.abi.diagnostics.context import warn_caller
from kernelabi.abi.signature import restricted_slots
from kernelabi.abi.verdict import LaunchRequest, Verdict
from kernelabi.abi.verify.arguments import SlotValue
from kernelabi.abi.verify.memory import ArrayArgument
from kernelabi.abi.verify.textures import HandleArgument
from kernelabi.arrays.views import ArrayView
from kernelabi.devices import protocol
from kernelabi.errors import LaunchError
from kernelabi.runtime import faults, streams, waivers
from kernelabi.runtime.device import Device, launch_gate
from kernelabi.runtime.image import Entry
from kernelabi.runtime.launch import decoding, staging
from kernelabi.runtime.launch.config import Extent, LaunchConfig, check_resources, check_shape
from kernelabi.runtime.memory import imports


class Accepted(NamedTuple):
    """A launch that had no host array, no warning and no event, so the fast path may repeat it."""

    entry: Entry
    device: Device
    config: LaunchConfig
    slot_values: Sequence[SlotValue]
    epoch: int  # of plans, before the code was chosen


def verify(request: LaunchRequest) -> Verdict:
    found = verdict.verify(request)
    for warning in found.warnings:
        warn_caller(warning)
    return found


def launch(
    entry: Entry,
    arguments: Sequence[object],
    config: LaunchConfig,
    device: Device,
    stream: protocol.Stream | None,
    forall: index_space.Shape | None,
    epoch: int,
) -> Accepted | None:
    """The grid may hold more threads than the shape of `forall` has work for."""
    backend, signature = device._backend, entry.signature
    threads = math.prod(forall) if forall else config._threads
    request = LaunchRequest(signature, arguments, config, threads, imports.consumer(stream))
    slot_values, shared_bytes, warnings = verify(request)
    if forall and signature.limits.index_ndim:
        slot_values = [*slot_values, *index_space.slot_values(forall)]
    check_shape(config, signature, backend)
    on_host, external = [], []
    for array in slot_values:
        if type(array) is HandleArgument:
            imports.require_object_on(backend, array, entry.subject)
        if type(array) is not ArrayArgument:
            continue
        if array.view.place.is_host:
            streams.refuse_in_capture(stream, f"`{array.name}` is in host memory. Copying it")
            on_host.append(array)
        elif array.view.export or array.view.place.device != backend.name:
            imports.require_on(backend, array.view, entry.subject, array.name)
            external.append(array.view)
    function = entry.function(backend)
    verdict.check_required_shape(signature, entry.required_shape(backend), config)
    check_resources(config, shared_bytes, signature, function, backend)

    stages = staging.copy_in(on_host, backend, stream) if on_host else []
    parameters, buffers = _parameters(slot_values, stages)
    work = protocol.CheckedLaunch(
        config.grid,
        config.block,
        shared_bytes,
        stream,
        config.cooperative,
        device._sanitize,
        parameters,
        buffers,
        functools.partial(decoding.decode, signature, parameters),
        is_awaited=bool(stages),
    )
    if work.sanitize:
        waived = waivers.kinds_for(device._waivers, signature.name)
        work = work._replace(waived=waived, restricted=restricted_slots(signature))
    if stages:
        with faults.launch_lock(backend):
            _start(function, work, external, backend)
            streams.finish(device, stream)
        staging.copy_out(stages, backend, stream)
    else:
        _start(function, work, external, backend)
    if stages or warnings or config.cooperative or (stream and stream.capture):
        return None
    if imports.unordered(external, stream):
        return None
    return Accepted(entry, device, config, slot_values, epoch)


def _start(
    function: protocol.Function,
    work: protocol.CheckedLaunch,
    external: Sequence[ArrayView],
    device: protocol.Device,
) -> None:
    with launch_gate(device):
        if external:
            with imports.in_order(external, device, work.stream):
                function.launch(work)
        else:
            function.launch(work)


def _parameters(
    slot_values: Sequence[SlotValue], stages: Sequence[staging.Stage]
) -> tuple[list[bytes], list[protocol.BufferRange]]:
    staged = {id(array): stage for stage in stages for array in stage.arrays} if stages else {}
    parameters, buffers = [], []
    for slot_value in slot_values:
        if isinstance(slot_value, ArrayArgument):
            view, stage = slot_value.view, staged.get(id(slot_value))
            shift, owner = (stage.shift, stage.allocation) if stage else (0, view.owner)
            low, high = view.extent
            buffers.append(
                protocol.BufferRange(
                    slot_value.name, low + shift, high - low, owner, slot_value.mutable
                )
            )
            slot_value = (view.address + shift).to_bytes(8, "little")
        elif type(slot_value) is HandleArgument:
            buffers.append(protocol.BufferRange(slot_value.name, 0, 0, slot_value.owner))
        parameters.append(slot_value)
    return parameters, buffers


def cover(entry: Entry, threads: int, shared_bytes: int, device: Device) -> tuple[Extent, int]:
    """The grid and block with which `forall` covers `threads`."""
    signature = entry.signature
    limits = signature.limits
    if limits.collective and verdict.has_thread_slice(signature):
        raise LaunchError(
            f"`forall` cannot launch `{signature.name}`: its MutThreadSlice would idle the last "
            "threads of a block, and its barriers or warp operations need them all. "
            f"Launch it as {signature.name}[grid, block](...)."
        )
    required = entry.required_shape(device._backend)
    for what, extents in zip(required._fields, required, strict=True):
        if extents and extents[1:] != (1, 1):
            raise LaunchError(
                f"`forall` cannot launch `{signature.name}`: it puts threads along x only, and the "
                f"kernel requires the {what} {extents}. Launch it as "
                f"{signature.name}[grid, block](...)."
            )
    block = forall_block(entry, shared_bytes, device)
    if not required.block:
        block = min(block, threads + -threads % device._backend.target.warp_size)
    grid = -(-threads // block)
    if limits.index_ndim and threads > index_space.MAX_NARROW and limits.grid_ndim != 1:
        rows = -(-threads // index_space.MAX_NARROW)  # AMD counts an axis's threads in 32 bits
        return (-(-grid // rows), rows), block
    return grid + -grid % (required.cluster[0] if required.cluster else 1), block


def forall_block(entry: Entry, shared_bytes: int, device: Device) -> int:
    """The block that `forall` picks when there are threads enough to fill it."""
    if required := entry.required_shape(device._backend).block:
        return required[0]
    best = entry.function(device._backend).best_block_size(shared_bytes)
    return min(best, entry.signature.limits.max_threads or best)
