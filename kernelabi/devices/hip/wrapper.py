"""The wrapper through which every call reaches the HIP runtime.

`runtime.hipMalloc(size)` calls the function of that name in hip-python, raises `DriverError` unless
it succeeded, and returns its result without the status.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

from kernelabi.devices.gpu.failures import after_fork
from kernelabi.devices.hip import failures, library
from kernelabi.errors import DriverError


def binding() -> Any:
    return library.load().binding


class HipWrapper:
    def __init__(self) -> None:
        self._started = False
        self._forked = False

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if not name.startswith("hip"):
            raise AttributeError(name)
        return functools.partial(self._call, name)

    def answer(self, name: str, *arguments: object, unless: str) -> bool:
        """Make a call that answers yes or no. The status `unless` means no."""
        try:
            self._call(name, *arguments)
        except DriverError as error:
            if error.name != unless:
                raise
            return False
        return True

    def start(self) -> bool:
        """Initialise the runtime, and say whether there is a GPU behind it."""
        found = self.answer("hipInit", 0, unless="hipErrorNoDevice")
        self._started |= found
        return found

    def with_enum(self, name: str, *handles: int, given: int = 0) -> int:
        """Make a call whose last parameter points to an enum, and return what it leaves there.

        The binding leaves that enum uninitialised, even as an input, and raises on its garbage.
        """
        self._refuse_after_fork()
        value, function = ctypes.c_int(given), getattr(library.load().native, name)
        self._check(name, function(*map(ctypes.c_void_p, handles), ctypes.byref(value)))
        return value.value

    def notice_fork(self) -> None:
        self._forked = self._started

    def _call(self, name: str, *arguments: object) -> Any:
        self._refuse_after_fork()
        status, *results = getattr(binding(), name)(*arguments)
        self._check(name, status)
        return results[0] if len(results) == 1 else tuple(results)

    def _refuse_after_fork(self) -> None:
        if self._forked:
            raise after_fork("HIP", "hipErrorNotInitialized")

    def _check(self, name: str, code: int) -> None:
        if code:
            hip = binding()
            hip.hipGetLastError()  # This clears it. PyTorch would take it for an error of its own.
            status = hip.hipError_t(code)
            raise failures.from_status(name, status, str(hip.hipGetErrorString(status)[1]))


runtime = HipWrapper()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=runtime.notice_fork)
