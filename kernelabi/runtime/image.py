"""One piece of PTX whose tables have been read back, and its copies on the devices."""

from __future__ import annotations

import threading
from collections.abc import Callable

from kernelabi.abi import table
from kernelabi.abi.signature import Signature
from kernelabi.abi.verdict import subject_of
from kernelabi.devices import protocol
from kernelabi.runtime import faults

Preparation = Callable[[protocol.Device, protocol.Program], None]


class Image:
    def __init__(self, ptx: str, prepare: Preparation | None = None) -> None:
        """`prepare` runs once for each device, after loading and before any launch."""
        self.ptx = ptx
        self.tables = table.read(ptx)
        self.programs: dict[protocol.Device, protocol.Program] = {}
        self._prepare = prepare
        self._loading = threading.RLock()

    def program(self, device: protocol.Device) -> protocol.Program:
        with self._loading:
            if device not in self.programs:
                program = device.load(self.ptx)
                faults.connect(device, program, self.tables.module)
                if self._prepare:
                    self._prepare(device, program)
                self.programs[device] = program
            return self.programs[device]


class Entry:
    """One kernel of an image."""

    def __init__(self, image: Image, signature: Signature) -> None:
        self.image = image
        self.signature = signature
        self.subject = subject_of(signature)
        self._functions: dict[protocol.Device, protocol.Function] = {}

    def function(self, device: protocol.Device) -> protocol.Function:
        if device not in self._functions:
            self._functions[device] = self.image.program(device).function(self.signature.entry)
        return self._functions[device]
