"""A module's `__constant__` and `__device__` variables, as the host reads and writes them."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelabi.abi.diagnostics.context import Fix
from kernelabi.abi.kinds import PointerKind
from kernelabi.abi.signature import VariableDeclaration
from kernelabi.abi.verify import values, variables
from kernelabi.abi.verify.arguments import accept
from kernelabi.arrays.views import DescribedArray
from kernelabi.devices import protocol
from kernelabi.runtime.device import Device, resolve
from kernelabi.runtime.image import Image
from kernelabi.runtime.memory.transfers import read, write
from kernelabi.runtime.modules.symbols import NotFoundError
from typelayout import Layout, Pointer
from typelayout.printing import format_type

_PointerValue = DescribedArray | np.ndarray | None


class ModuleVariable:
    """A variable, from `module.globals[name]`. Each device has its own copy."""

    def __init__(
        self, variable: VariableDeclaration, image: Callable[[protocol.Device], Image]
    ) -> None:
        self._variable = variable
        self._image = image
        self._targets: dict[str, object] = {}  # keeps alive the array that a pointer was set to
        # A Python kernel that calls the module's functions is a program of its own. At this address
        # it has a copy of a `__constant__` variable, or a pointer to a `__device__` one.
        self._copies = weakref.WeakKeyDictionary[protocol.Program, tuple[protocol.Device, int]]()

    @property
    def layout(self) -> Layout:
        """How the device lays it out."""
        return self._variable.layout

    def get(self, *, device: Device | str | None = None) -> Any:
        """Wait for the device, and read the value as a numpy scalar or array."""
        target = resolve(device)
        target.synchronize()
        layout = self._declared_on(target._backend).layout
        return values.unpack(layout, read(target._backend, *self._locate(target)))

    def set(self, value: object, *, device: Device | str | None = None) -> None:
        """Verify the value, wait for the device, and write it."""
        target = resolve(device)
        layout = self._declared_on(target._backend).layout
        if isinstance(layout, Pointer) and isinstance(value, _PointerValue):
            data = self._address(value, layout, target)
        else:
            data = variables.pack(self._variable.name, layout, value)
        target.synchronize()
        write(target._backend, self._locate(target)[0], data)
        self._refresh_copies(target._backend)
        self._targets[target.name] = value if isinstance(value, DescribedArray) else None

    def _connect(self, device: protocol.Device, program: protocol.Program, symbol: str) -> None:
        self._copies[program] = device, program.variable(symbol)[0]
        self._refresh(*self._copies[program])

    def _refresh_copies(self, only: protocol.Device | None = None) -> None:
        for _program, (device, address) in list(self._copies.items()):
            if only in (None, device):
                self._refresh(device, address)

    def _refresh(self, device: protocol.Device, copy: int) -> None:
        address, size = self._image(device).program(device).variable(self._variable.symbol)
        is_copy = self._variable.space == "const"
        data = read(device, address, size) if is_copy else address.to_bytes(8, "little")
        write(device, copy, data)

    def _address(self, array: _PointerValue, pointer: Pointer, device: Device) -> bytes:
        context = variables.context_of(self._variable.name, pointer)
        accept(PointerKind(pointer.target, mutable=not pointer.const), array, context)
        if isinstance(array, np.ndarray):
            fix = Fix("Put it on the device.", f'ka.to_device(value, device="{device.name}")')
            raise context.refusal("It is in host memory, where the device cannot reach it.", fix)
        if array is not None and array._view.place.device != device.name:
            fix = Fix(f'Set it with device="{array._view.place}".')
            raise context.refusal(f"It is on {array._view.place}, not on {device.name}.", fix)
        return (0 if array is None else array._view.address).to_bytes(8, "little")

    def _declared_on(self, device: protocol.Device) -> VariableDeclaration:
        """A GPU may have a build of its own, in which the variable has another type."""
        declared = self._image(device).tables.variables
        if self._variable.name not in declared:
            raise NotFoundError.among("variable", self._variable.name, declared)
        return declared[self._variable.name]

    def _locate(self, device: Device) -> tuple[int, int]:
        return self._image(device._backend).program(device._backend).variable(self._variable.symbol)

    def __repr__(self) -> str:
        return f"<variable {self._variable.name}: {format_type(self.layout)}>"
