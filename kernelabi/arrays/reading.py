"""`view_of` chooses the protocol through which to read an array.

Neither GPU protocol says everything. Version 3 of the CUDA Array Interface names fields and a
stream, so it comes first. Version 2, which PyTorch and JAX offer, has no stream and no bfloat16, so
DLPack is preferred to it, although only the interface may say that an array is read-only.

Libraries on ROCm offer CUDA's interface too, and only DLPack tells that their arrays are on AMD's.
"""

from __future__ import annotations

import contextlib
import ctypes

import numpy as np

from kernelabi.arrays import cuda_interface, dlpack, host
from kernelabi.arrays.views import ArrayView, DescribedArray, Export
from typelayout import LayoutError

# What producers raise for an array that they will not export, and what a malformed one causes here.
_REFUSALS = (AttributeError, BufferError, LookupError, RuntimeError, TypeError, ValueError)

# PyTorch may only flag a tensor as negated or conjugated, and exports its bytes without the flag.
LAZY_OPERATIONS = {"is_neg": "resolve_neg()", "is_conj": "resolve_conj()"}


class ExternalArrayError(Exception):
    """The value claims to be an array, but will not or cannot be read as one."""


def view_of(value: object, stream: int | None = None) -> ArrayView | None:
    """Describe an array, or return None. `stream` is the handle of the stream that will use it.

    Raises LayoutError if its elements have no plain bytes, and ExternalArrayError.
    """
    if isinstance(value, DescribedArray):
        return value._view
    if isinstance(value, np.ndarray):
        return host.view_of_numpy(value)
    if isinstance(value, ctypes.Array):
        return host.view_of_ctypes(value)
    if isinstance(value, type | np.generic):
        return None
    if isinstance(value, host.BUFFERS):
        return host.view_of_numpy(np.asarray(memoryview(value)))
    try:
        return _external(value, stream)
    except LayoutError:
        raise
    except _REFUSALS as error:
        detail = f"its interface has no {error}" if isinstance(error, KeyError) else str(error)
        raise ExternalArrayError(detail or type(error).__name__) from error


def _external(value: object, stream: int | None) -> ArrayView | None:
    has_dlpack = hasattr(value, "__dlpack__")
    for test, advice in LAZY_OPERATIONS.items():
        if callable(is_lazy := getattr(value, test, None)) and is_lazy():
            raise ValueError(f"its memory holds other numbers than it shows. Pass its `{advice}`")
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
    except (KeyError, RuntimeError, TypeError):  # the interface has no name for its type
        if not has_dlpack:
            raise
        interface = None
    if interface is not None and (interface["version"] >= 3 or not has_dlpack):
        view = cuda_interface.read(value, interface)
        with contextlib.suppress(*_REFUSALS):  # Without it, a driver is asked for the address.
            view = view._replace(place=dlpack.place_on_rocm(value) or view.place)
        return view
    if interface is None and hasattr(value, "__array_interface__"):
        array = np.asarray(value)
        return host.view_of_numpy(array)._replace(export=Export(array.dtype))
    if has_dlpack:
        view = dlpack.read(value, stream)
        return view._replace(writable=False) if interface and interface["data"][1] else view
    return None
