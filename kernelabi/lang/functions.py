"""`@function`: plain Python on the host, and compiled when a kernel calls it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, Protocol, SupportsIndex

from kernelabi.abi.signature import Prototype
from kernelabi.errors import CompileError, DeviceOnlyError
from kernelabi.lang import host_calls
from kernelabi.lang.definitions import Definition


class DeviceFunction:
    """A function that kernels can call."""

    def __init__(
        self,
        definition: Definition,
        device_only: bool = False,
        export: bool = False,
        mutates: tuple[str, ...] = (),
    ) -> None:
        functools.update_wrapper(self, definition.function)
        self.mutates = mutates
        self.definition = definition
        self.device_only = device_only
        self.export = export

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        if self.device_only:
            name = self.definition.name
            raise DeviceOnlyError(f"`{name}` runs only in kernels, not on the host.")
        return self._on_host(*args, **kwargs)

    @functools.cached_property
    def _on_host(self) -> Callable[..., object]:
        return host_calls.converting(self.definition, self.mutates)

    @property
    def _kernel_function_(self) -> str:
        """The name by which a table knows the function that its kernel was compiled for."""
        return self.definition.function.__qualname__

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_on_host"}

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<function {self.definition.name} for kernels>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        return importable_name(self, self.definition) or super().__reduce_ex__(protocol)


class ExternLibrary(Protocol):
    """A C++ module's `__device__` functions."""

    def ptx(self, arch: str | None = None) -> str:
        """Return the module's PTX for `arch`, or by default for its own architecture."""


class Extern(DeviceFunction):
    """A C++ function that kernels can call. `prototype` is the C++ compiler's description of it."""

    def __init__(
        self, definition: Definition, prototype: Prototype, library: ExternLibrary
    ) -> None:
        super().__init__(definition, device_only=True, export=False)
        self.prototype = prototype
        self.library = library


def function(
    target: Callable[..., object] | None = None,
    /,
    *,
    device_only: bool = False,
    export: bool = False,
    mutates: str | tuple[str, ...] = (),
) -> Any:
    """Let kernels call a typed function.

    With `device_only` the host may not call it. With `export` it keeps a C symbol in the PTX, so
    that CUDA C++ can link to it. `mutates` names the parameters whose fields it may write, in the
    caller's own struct.
    """
    if target is None:
        return functools.partial(function, device_only=device_only, export=export, mutates=mutates)
    definition = Definition(target)
    return DeviceFunction(definition, device_only, export, _mutated(definition, mutates))


def on_host(instead: Callable[..., object]) -> Callable[[DeviceFunction], DeviceFunction]:
    """Give a library function other code for the host, where Python's habits call for it."""

    def decorate(function: DeviceFunction) -> DeviceFunction:
        function._on_host = instead
        return function

    return decorate


def _mutated(definition: Definition, mutates: object) -> tuple[str, ...]:
    code = definition.function.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    names = mutates if isinstance(mutates, tuple | list) else [mutates]
    for name in names:
        if name not in parameters:
            raise CompileError(
                f"{definition.file}:{definition.first_line}: `mutates` has {name!r}, which is not "
                f"the name of a parameter of `{definition.name}`.\n\n"
                f"Fix: give one of {', '.join(map(repr, parameters))}, or a tuple of them.",
                file=definition.file,
                line=definition.first_line,
            )
    return (*names, *parameters[: definition.name == "__init__"])


def importable_name(decorated: object, definition: Definition) -> str | None:
    """Return the name by which another process can import a decorated function, if there is one."""
    module, name = definition.function.__module__, definition.function.__qualname__
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is decorated and module != "__main__" else None
