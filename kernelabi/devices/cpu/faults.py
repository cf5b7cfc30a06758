"""Turns a native fault record into a `DeviceFault` that names the memory, line and thread."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from kernelabi.devices import protocol
from kernelabi.devices.cpu.locations import SourceLocation
from kernelabi.devices.cpu.memory import CpuMemory, NamedRange
from kernelabi.devices.cpu.support import records
from kernelabi.devices.cpu.support.records import Fault
from kernelabi.devices.cpu.textures import mistakes
from kernelabi.dwarf import symbols
from kernelabi.errors import DeviceFault

if TYPE_CHECKING:
    from kernelabi.devices.cpu.translation import Manifest

NULL_PAGE = 1 << 16
NEARBY = 1 << 20  # an address further than this from an array is not reported as its overrun

_KINDS = {
    records.OUT_OF_BOUNDS: "out-of-bounds",
    records.MISALIGNED: "misaligned",
    records.READ_ONLY: "read-only",
    records.DIVERGENT_BARRIER: "barrier",
    records.DEADLOCK: "barrier",
    records.GRID_DEADLOCK: "barrier",
    records.BAD_BARRIER: "barrier",
    records.NOT_A_MEMBER: "barrier",
    records.PARTIAL_WARP: "barrier",
    records.TRAP: "trap",
    records.ASSERTION: "assert",
    records.BAD_CALL: "bad-target",
    records.BAD_FREE: "bad-free",
    records.BAD_TEXTURE: "bad-texture",
    records.OUTSIDE_SURFACE: "out-of-bounds",
    records.STACK_OVERFLOW: "stack-overflow",
    records.OUT_OF_MEMORY: "out-of-memory",
    records.LOCAL_OVERRUN: "out-of-bounds",
}
_MESSAGES = {
    records.OUT_OF_BOUNDS: "{access} {place}.",
    records.MISALIGNED: "{access} is {place}, which is not a multiple of {size}.",
    records.READ_ONLY: "{access} is {place}, which kernels may only read.",
    records.DIVERGENT_BARRIER: "It waits at this barrier, and {other} at another, "
    "at {other_site}. All threads of a block must reach the same one.",
    records.DEADLOCK: "It waits here for threads that never come; {other} waits at {other_site}.",
    records.GRID_DEADLOCK: "It waits for the whole grid, but block {other_block} has ended without "
    "arriving.\n\nFix: let every thread reach each synchronisation of the grid. Guard the work "
    "with `if`, and do not return early.",
    records.BAD_BARRIER: "Barriers are numbered 0 to 15, and count threads in multiples of 32.",
    records.NOT_A_MEMBER: "Its own lane is missing from the mask of this warp operation.",
    records.PARTIAL_WARP: "All 32 lanes of a warp must run this matrix instruction together, "
    "but some have ended, have branched elsewhere or are not in the block.",
    records.TRAP: "It executed a trap.",
    records.ASSERTION: "The assertion `{assertion}` failed.",
    records.BAD_CALL: "An indirect call or branch has no valid target.",
    records.BAD_FREE: "It freed {address:#x}, which is not a live block from `malloc`.",
    **dict.fromkeys((records.BAD_TEXTURE, records.OUTSIDE_SURFACE), "{texture}"),
    records.STACK_OVERFLOW: "Its calls nest too deeply for the stack.",
    records.OUT_OF_MEMORY: "The host has too little memory for this launch.",
    records.LOCAL_OVERRUN: "Its access lies outside the local array that the address comes from.",
}
_PYTHON_SERIAL = re.compile(r"\$\d+$")  # it makes the symbols of a Python kernel unique


class Assertion(NamedTuple):
    block_index: int
    text: str
    file: str
    line: int


class FaultContext(NamedTuple):
    kernel: str
    manifest: Manifest
    launch: protocol.CheckedLaunch
    memory: CpuMemory


def source_name(symbol: str) -> str:
    """A kernel's or a variable's name, without its scopes and template arguments."""
    name = symbols.declaration(_PYTHON_SERIAL.sub("", symbol)).name
    return symbols.unqualified(name).partition("<")[0]


def describe(fault: Fault, context: FaultContext, assertions: Sequence[Assertion]) -> DeviceFault:
    launch, sites = context.launch, context.manifest.sites
    kind, site = _KINDS[fault.cause], sites[fault.site]
    if fault.cause == records.OUT_OF_BOUNDS and _is_null(fault):
        kind = "null"
    assertion = next((each for each in assertions if each.block_index == fault.block_index), None)
    if assertion and kind == "assert":
        site = site._replace(file=assertion.file, line=assertion.line)
    message = _MESSAGES[fault.cause].format(
        access=access(fault),
        place=place(fault, context),
        size=fault.size,
        address=fault.address % (1 << 64),
        other=other_thread(fault, launch.grid, launch.block),
        other_block=_triple(fault.other_block, launch.grid),
        other_site=sites[fault.other_site],
        assertion=assertion and assertion.text,
        texture=mistakes.explain(fault),
    )
    if kind == "trap" and context.manifest.uses_workspace and not launch.cooperative:
        message += (
            "\n\nFix: to synchronise the grid, launch with LaunchConfig(..., cooperative=True)."
        )
    return error(context.kernel, kind, site, fault, launch.grid, launch.block, message)


def error(
    kernel: str,
    kind: str,
    site: SourceLocation,
    fault: Fault,
    grid: protocol.Dim3,
    shape: protocol.Dim3,
    message: str,
) -> DeviceFault:
    block, thread = _triple(fault.block_index, grid), _triple(fault.thread, shape)
    return DeviceFault(
        f"`{source_name(kernel)}` faulted ({kind}) at {site}, "
        f"in block {block}, thread {thread}.\n\n{message}",
        kind=kind,
        file=site.file,
        line=site.line,
        block=block,
        thread=thread,
    )


def other_thread(
    fault: Fault, grid: protocol.Dim3, shape: protocol.Dim3, names_block: bool = False
) -> str:
    other = f"thread {_triple(fault.other_thread, shape)}"
    if names_block or fault.other_block != fault.block_index:
        other += f" of block {_triple(fault.other_block, grid)}"
    return other


def _triple(index: int, shape: protocol.Dim3) -> protocol.Dim3:
    return index % shape[0], index // shape[0] % shape[1], index // (shape[0] * shape[1])


def _is_null(fault: Fault) -> bool:
    return (
        not fault.mode & (records.IN_SHARED | records.IN_LOCAL) and abs(fault.address) < NULL_PAGE
    )


def access(fault: Fault) -> str:
    verbs = {records.LOADS: "read", records.STORES: "write"}
    verb = verbs.get(fault.mode & (records.LOADS | records.STORES), "atomic")
    return f"Its {fault.size}-byte {verb}"


def place(fault: Fault, context: FaultContext) -> str:
    address, size = fault.address, fault.size
    if _is_null(fault):
        return f"is at address {address}: the pointer is null"
    if fault.mode & records.IN_SHARED and address >= 1 << 31:
        address -= 1 << 32

    def distance(extent: NamedRange) -> int:
        return max(0, extent.address - address, address + size - extent.address - extent.size)

    nearest = min(_extents(fault, context), key=distance)
    offset, name = address - nearest.address, nearest.name
    if not distance(nearest):
        return f"at byte {offset} of {name}"
    if freed := context.memory.freed_at(address):
        name = freed.name or "an allocation"
        return f"is at byte {address - freed.address} of {name}, which has been freed"
    if distance(nearest) > NEARBY and not fault.mode & (records.IN_SHARED | records.IN_LOCAL):
        return f"is at {address % (1 << 64):#x}, which is not device memory"
    side = "starts {} before the start" if offset < 0 else "reaches {} past the end"
    return f"{side.format(_bytes(distance(nearest)))} of {name}, which has {_bytes(nearest.size)}"


def _bytes(count: int) -> str:
    return f"{count} byte{'s' * (count != 1)}"


def _extents(fault: Fault, context: FaultContext) -> list[NamedRange]:
    manifest = context.manifest
    if fault.mode & records.IN_LOCAL:
        return [NamedRange("the thread's local memory", 0, manifest.local_bytes)]
    if fault.mode & records.IN_SHARED:
        found = [NamedRange(f"`{source_name(name)}`", *place) for name, *place in manifest.shared]
        if manifest.dynamic_name or not found:
            name = "dynamic shared memory"
            if manifest.dynamic_name:
                name = f"`{source_name(manifest.dynamic_name)}` ({name})"
            found.append(NamedRange(name, manifest.dynamic_offset, context.launch.shared_bytes))
        reserved = NamedRange("reserved shared memory", 0, manifest.reserved_bytes)
        return found + [reserved] * bool(reserved.size)
    arguments = [
        NamedRange(f"`{buffer.name}`", buffer.address, buffer.size)
        for buffer in context.launch.buffers
    ]
    return arguments + [
        each._replace(name=each.name or "an allocation") for each in context.memory.extents()
    ]
