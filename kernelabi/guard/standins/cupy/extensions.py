"""`cupyx`: pinned arrays, scattering, and the rest of what CuPy adds to numpy."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelabi.guard.standins.cupy import pools
from kernelabi.guard.standins.cupy.array import lift, ndarray, on_host
from kernelabi.guard.standins.memory import Host
from kernelabi.guard.standins.missing import missing


def empty_pinned(shape: Any, dtype: Any = float, order: Any = "C") -> Host:
    return empty_like_pinned(np.empty(shape, dtype, order))


def empty_like_pinned(
    a: Any, dtype: Any = None, order: Any = "K", subok: None = None, shape: Any = None
) -> Host:
    model = np.empty_like(on_host(a), dtype, order, False, shape)
    pinned = pools.alloc_pinned_memory(model.nbytes)
    return np.ndarray(model.shape, model.dtype, pinned, 0, model.strides)


def zeros_pinned(shape: Any, dtype: Any = float, order: Any = "C") -> Host:
    return zeros_like_pinned(np.empty(shape, dtype, order))


def zeros_like_pinned(a: Any, *args: Any, **options: Any) -> Host:
    array = empty_like_pinned(a, *args, **options)
    array[...] = 0
    return array


def scatter_add(a: ndarray, slices: Any, value: Any) -> None:
    lift(np.add.at, in_place=True)(a, slices, value)


def scatter_max(a: ndarray, slices: Any, value: Any) -> None:
    lift(np.maximum.at, in_place=True)(a, slices, value)


def scatter_min(a: ndarray, slices: Any, value: Any) -> None:
    lift(np.minimum.at, in_place=True)(a, slices, value)


def rsqrt(x: Any) -> Any:
    return 1 / lift(np.sqrt)(x)


def errstate(**settings: object) -> contextlib.AbstractContextManager[None]:
    """numpy's linear algebra always checks what CuPy's checks only on request."""
    return contextlib.nullcontext()


def rawkernel(**options: object) -> Callable[[object], type]:
    """It decorates as a module is imported, so only launching its kernel is refused."""
    return lambda function: missing("cupyx.jit.rawkernel")


def probe(module: str, name: str) -> object:
    """What programs ask before they use a library, so that they can do without it."""
    return {
        "available": False,
        "issparse": lambda x: False,
        "isspmatrix": lambda x: False,
        "get_array_module": _get_scipy_module,
    }[name]


def _get_scipy_module(*args: object) -> object:
    is_on_device = any(isinstance(each, ndarray) for each in args)
    return importlib.import_module("cupyx.scipy" if is_on_device else "scipy")
