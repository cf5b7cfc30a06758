"""A PTX module that is loaded on the CPU device.

Loading parses the text and refuses what ptxas would. Kernels are compiled, and variables allocated,
only when they are first asked for.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools

from kernelabi import cache, ptx
from kernelabi.devices import protocol
from kernelabi.devices.cpu import faults
from kernelabi.devices.cpu.code import function_addresses
from kernelabi.devices.cpu.memory import CpuAllocation, CpuMemory
from kernelabi.devices.cpu.streams import Queue
from kernelabi.devices.protocol import ALIGNMENT
from kernelabi.errors import DriverError, UnsupportedError
from kernelabi.nvidia import refusals
from kernelabi.ptx.syntax import Variable


class CpuProgram:
    def __init__(self, text: str, memory: CpuMemory, queue: Queue) -> None:
        self.module = ptx.parse(text)
        with contextlib.suppress(UnsupportedError):  # macOS has no assembler
            refusals.require_none(text, self.module)
        self.key = cache.key(text)
        self.memory = memory
        self.queue = queue
        self._variables: dict[str, CpuAllocation] = {}

    def function(self, entry: str) -> protocol.Function:
        # These load LLVM.
        from kernelabi.devices.cpu.compiled import TranslatedKernel
        from kernelabi.devices.cpu.function import CpuFunction
        from kernelabi.devices.cpu.translation import KernelVariant

        if entry not in self.module.entries:
            raise _not_found(entry)
        kernel = TranslatedKernel(self.module, self.key, entry, KernelVariant())
        source = self.module.entries[entry]
        return CpuFunction(source, kernel, self.variable, self.memory, self.queue)

    def variable(self, symbol: str) -> tuple[int, int]:
        """Variables are allocated as they are needed, along with those that they point to."""
        with self.memory:
            pending: list[Variable] = []
            address = self._address(symbol, pending)
            while pending:
                self._initialise(pending.pop(), pending)
        return address, self._declaration(symbol).size

    def _declaration(self, symbol: str) -> Variable:
        variable = self.module.variables.get(symbol) or self._inner_variables.get(symbol)
        if variable is None or variable.space not in ("global", "const"):
            raise _not_found(symbol)
        if variable.linkage == "extern":
            raise UnsupportedError(f"The PTX declares `{symbol}` but does not define it.")
        return variable

    @functools.cached_property
    def _inner_variables(self) -> dict[str, Variable]:
        statements = (each for f in self.module.functions.values() for each in f.walk())
        return {each.name: each for each in statements if isinstance(each, Variable)}

    def _address(self, symbol: str, pending: list[Variable]) -> int:
        if symbol not in self._variables:
            variable = self._declaration(symbol)
            self._variables[symbol] = self.memory.allocate(
                variable.size,
                f"`{faults.source_name(symbol)}`",
                defined=True,
                writable=variable.space == "global",
                align=max(ALIGNMENT, variable.align),
            )
            pending.append(variable)
        return self._variables[symbol].address

    def _initialise(self, variable: Variable, pending: list[Variable]) -> None:
        address = self._variables[variable.name].address
        ctypes.memset(address, 0, variable.size)
        ctypes.memmove(address, variable.data, len(variable.data))
        functions = function_addresses(self.module) if variable.references else {}
        for each in variable.references:
            target = functions.get(each.symbol) or self._address(each.symbol, pending)
            value = ((target + each.addend >> each.shift) % (1 << 64)).to_bytes(16, "little")
            ctypes.memmove(address + each.offset, value, each.size)


def _not_found(symbol: str) -> DriverError:
    return DriverError(f"The PTX has no `{symbol}`.", code=500, name="CUDA_ERROR_NOT_FOUND")
