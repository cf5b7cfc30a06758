"""`Constant` and `Global`: module-level arrays, with one value on each device for all kernels.

A Global is one allocation, and each loaded program is given its address. Constant memory belongs
to a program, so a Constant keeps its value on the host and writes it to each program that has it.
"""

from __future__ import annotations

import abc
import uuid
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelabi import locks
from kernelabi.abi.verify import variables
from kernelabi.devices import protocol
from kernelabi.errors import AbiError, DeviceOnlyError
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.annotations import element_of, stored, type_of
from kernelabi.lang.typesystem.layouts import host_layout
from kernelabi.lang.variables import MAX_BYTES, DeviceVariable
from kernelabi.runtime.device import Device, resolve
from kernelabi.runtime.memory import transfers

_lock = locks.new()
# Kernels that are pickled separately must still share an array once they are unpickled.
_by_identity: weakref.WeakValueDictionary[str, _ModuleArray] = weakref.WeakValueDictionary()


class _ModuleArray(DeviceVariable, abc.ABC):
    def __init__(self, array: np.ndarray, element: object = None) -> None:
        """`element` names the elements' Struct, where several have the array's dtype."""
        name = type(self).__name__
        if not isinstance(array, np.ndarray) or array.ndim > 4 or not array.size:
            raise AbiError(f"`{name}` takes a numpy array with some elements and up to 4 axes.")
        if self._space == "const" and array.nbytes > MAX_BYTES["const"]:
            raise AbiError(
                f"Constant memory has {MAX_BYTES['const']} bytes, not {array.nbytes}. Use Global."
            )
        try:
            self._element = stored(element_of(array.dtype) if element is None else type_of(element))
        except types.AnnotationError as error:
            raise AbiError(f"`{name}` cannot hold this array. {error}") from None
        self._initial = np.atleast_1d(array)
        self._initial = self._unpack(self._pack(self._initial))
        self._start(uuid.uuid4().hex)

    def _start(self, identity: str) -> None:
        self._identity = identity
        _by_identity[identity] = self

    def get(self, *, device: Device | str | None = None) -> np.ndarray:
        """Wait for the device, and give a copy of its value."""
        target = resolve(device)
        target.synchronize()
        with _lock:
            return self._unpack(self._read(target._backend))

    def set(self, value: object, *, device: Device | str | None = None) -> None:
        """Verify the value, wait for the device, and write it."""
        data, target = self._pack(value), resolve(device)
        target.synchronize()
        with _lock:
            self._write(target._backend, data)

    def _pack(self, value: object) -> bytes:
        whole = self._element
        for length in reversed(self.shape):
            whole = types.ArrayType(whole, length)
        return variables.pack(type(self).__name__, host_layout(whole), value)

    def _unpack(self, data: bytes) -> np.ndarray:
        return np.frombuffer(bytearray(data), self._initial.dtype).reshape(self.shape)

    @abc.abstractmethod
    def _read(self, device: protocol.Device) -> bytes: ...

    @abc.abstractmethod
    def _write(self, device: protocol.Device, data: bytes) -> None: ...

    @abc.abstractmethod
    def _connect(self, device: protocol.Device, program: protocol.Program, symbol: str) -> None:
        """Give its value to a program that has just been loaded."""

    def __getitem__(self, index: Any) -> Any:
        name = type(self).__name__
        raise DeviceOnlyError(f"A {name} is indexed in kernels. On the host, use `.get()`.")

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (type(self), self._identity, self._initial, self._element)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._element}, shape {self.shape}>"


class Constant(_ModuleArray):
    """An array in constant memory, which kernels read as a slice."""

    _space = "const"

    def _start(self, identity: str) -> None:
        super()._start(identity)
        self._values: dict[protocol.Device, bytes] = {}
        self._copies: weakref.WeakKeyDictionary[protocol.Program, tuple[protocol.Device, int]] = (
            weakref.WeakKeyDictionary()
        )

    def __getitem__(self, index: Any) -> Any:
        """Read it on the host, so that a `@function` which uses it can be called there too."""
        return self._unpack(self._read(resolve(None)._backend))[index]

    def _read(self, device: protocol.Device) -> bytes:
        return self._values.get(device) or self._initial.tobytes()

    def _write(self, device: protocol.Device, data: bytes) -> None:
        self._values[device] = data
        for _program, (owner, address) in list(self._copies.items()):
            if owner is device:
                transfers.write(device, address, data)

    def _connect(self, device: protocol.Device, program: protocol.Program, symbol: str) -> None:
        address, _ = program.variable(symbol)
        self._copies[program] = device, address
        if device in self._values:
            transfers.write(device, address, self._values[device])


class Global(_ModuleArray):
    """An array in device memory, which kernels read and write as a slice."""

    _space = "global"

    def _start(self, identity: str) -> None:
        super()._start(identity)
        self._memory: dict[protocol.Device, protocol.Allocation] = {}

    def _address(self, device: protocol.Device) -> int:
        if device not in self._memory:
            memory = device.allocate(self._initial.nbytes, "device", None)
            transfers.write(device, memory.address, self._initial.tobytes())
            self._memory[device] = memory
        return self._memory[device].address

    def _read(self, device: protocol.Device) -> bytes:
        return transfers.read(device, self._address(device), self._initial.nbytes)

    def _write(self, device: protocol.Device, data: bytes) -> None:
        transfers.write(device, self._address(device), data)

    def _connect(self, device: protocol.Device, program: protocol.Program, symbol: str) -> None:
        pointer, _ = program.variable(symbol)
        transfers.write(device, pointer, self._address(device).to_bytes(8, "little"))


def connect(
    arrays: Mapping[str, DeviceVariable], device: protocol.Device, program: protocol.Program
) -> None:
    """Give a program that has just been loaded its arrays, which are listed by symbol."""
    with _lock:
        for symbol, array in arrays.items():
            assert isinstance(array, _ModuleArray)
            array._connect(device, program, symbol)


def _unpickle(
    cls: type[_ModuleArray], identity: str, initial: np.ndarray, element: types.Type
) -> _ModuleArray:
    with _lock:
        if (array := _by_identity.get(identity)) is None:
            array = cls.__new__(cls)
            array._initial, array._element = initial, element
            array._start(identity)
        return array
