"""Verifies the calls into native code that an unedited program makes.

activation       installs the hooks and, without a GPU, the stand-ins
session          records what was verified, refused and left unverified
children         collects the same from child processes
patching         replaces a library's functions, and restores them
hooks/           intercept the calls, with one module for each library
library_modules  compiles a source as its library does, to learn the kernels' parameters
kernels          verifies one kernel's launches; `plans` and `recogniser` make repeats cheap
libraries        finds the C prototype of a loaded function
sending          says which bytes each library sends to a kernel for an argument
judging          compares those with the parameters; `packing` does so for PyCUDA's buffer
static           gives the same verdict on a launch that was only read from source
standins/        imitate `cupy` and `pycuda` on the CPU device
"""

from __future__ import annotations

import sys
import types
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelabi.guard.session import Session


def guard(*, sanitize: bool = False) -> AbstractContextManager[Session]:
    """Within this block, verify each call through CuPy, PyCUDA, cuda.core and ctypes.

    A wrong call raises AbiError before it happens. Without a GPU, or with `sanitize`, `cupy` and
    `pycuda` are stand-ins on the CPU device. The block gives its `findings` and its `summary()`.
    """
    from kernelabi.guard import activation, session

    return activation.guarding(session.GuardOptions(sanitize=sanitize, warns=True))


class _CallablePackage(types.ModuleType):
    """Importing this package binds `kernelabi.guard` to it, so it must serve as the function."""

    __call__ = __wrapped__ = staticmethod(guard)


sys.modules[__name__].__class__ = _CallablePackage
__doc__ = guard.__doc__ or ""  # It is what `help(ka.guard)` shows.
