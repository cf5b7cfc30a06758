"""Faults that kernels record rather than trap, raised by the next synchronisation.

Each device has one record, in pinned memory, so looking at it costs no copy.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import linecache
import threading
from collections.abc import Iterable

from kernelabi.abi.faults import POINTER_PREFIX, Record
from kernelabi.devices import protocol
from kernelabi.errors import DeviceFault
from kernelabi.runtime import transfers
from kernelabi.runtime.device import fault_checks

_records: dict[protocol.Device, protocol.Allocation] = {}
_lock = threading.Lock()


def connect(device: protocol.Device, program: protocol.Program, symbols: Iterable[str]) -> None:
    """Tell a program that has just been loaded where the device's record is."""
    for symbol in symbols:
        if symbol.startswith(POINTER_PREFIX):
            transfers.write(
                device, program.variable(symbol)[0], _record_address(device).to_bytes(8, "little")
            )


def _record_address(device: protocol.Device) -> int:
    with _lock:
        if device not in _records:
            memory = _records[device] = device.allocate(ctypes.sizeof(Record), "pinned", None)
            transfers.write(device, memory.address, bytes(Record()))
            fault_checks[device] = functools.partial(
                _check, device, Record.from_address(memory.address)
            )
        return _records[device].address


def _check(device: protocol.Device, record: Record) -> None:
    if not record.claimed:
        return
    with contextlib.suppress(DeviceFault):  # a kernel on another stream may still be writing it
        device.synchronize()
    with _lock:
        fault = _explain(record) if record.claimed else None
        record.claimed = 0
    if fault:
        raise fault


def _explain(record: Record) -> DeviceFault:
    kind, _, message = record.text.decode(errors="replace").partition("\n")
    file = record.file.decode(errors="replace")
    block, thread = tuple(record.block), tuple(record.thread)
    if kind != "assert":  # whose message is the user's own
        message = message.replace("{0}", str(record.first)).replace("{1}", str(record.second))
    source = linecache.getline(file, record.line).strip()
    return DeviceFault(
        f"{file}:{record.line}: {kind} in block {block}, thread {thread}: {message}"
        + f"\n\n    {source}" * bool(source),
        kind=kind,
        file=file,
        line=record.line,
        block=block,
        thread=thread,
    )
