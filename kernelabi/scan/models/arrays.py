"""Models of arrays, of which only the dtype is tracked. Dtypes and scalar types are numpy's own."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelabi.scan.facts import Facts, HostDeclaration
from kernelabi.scan.models.standard import pure, unchanged
from kernelabi.scan.models.structures import field_lines, typed_value
from kernelabi.scan.models.table import (
    EVALUATION_ERRORS,
    FUNCTIONS,
    Invocation,
    attributes,
    function,
    method,
)
from kernelabi.scan.values import UNKNOWN, Elements, Number, SourceLine, Unknown, is_known

_ON_DEVICE = {"numpy": False, "cupy": True, "pycuda.gpuarray": True}
_LIKE_FIRST = "like the first argument"
# For each function that makes an array, this has the position and the default of its `dtype`.
_MAKERS: dict[str, tuple[int | None, object]] = {
    **dict.fromkeys(["zeros", "ones", "empty"], (1, float)),
    **dict.fromkeys(["array", "asarray", "ascontiguousarray"], (1, _LIKE_FIRST)),
    **dict.fromkeys(["zeros_like", "ones_like", "empty_like"], (1, _LIKE_FIRST)),
    **dict.fromkeys(["to_gpu", "to_gpu_async", "copy"], (None, _LIKE_FIRST)),
    "full": (2, UNKNOWN),
    "full_like": (2, _LIKE_FIRST),
    "linspace": (None, UNKNOWN),
    **dict.fromkeys(["random.rand", "random.randn", "random.random"], (None, float)),
}


@dataclass(frozen=True)
class _Interface:
    """The `ctypes` attribute of a numpy array."""

    dtype: np.dtype[np.generic]


class _UnknownDtype:
    """A structured dtype whose fields the text does not show."""


def constant(dotted: str) -> type | None:
    if dotted == "numpy.ctypeslib.c_intp":
        return np.ctypeslib.c_intp
    module, _, name = dotted.rpartition(".")
    found = vars(np).get(name) if module in ("numpy", "cupy") else None
    return found if isinstance(found, type) and issubclass(found, np.number | np.bool_) else None


def _dtype(description: object) -> np.dtype[np.generic] | None:
    if description is not None and is_known(description):
        with contextlib.suppress(*EVALUATION_ERRORS), warnings.catch_warnings(action="ignore"):
            made: np.dtype[np.generic] = np.dtype(description)  # type: ignore[call-overload]
            return made
    return None


@function("numpy.dtype", "cupy.dtype")
def _make_dtype(call: Invocation) -> object:
    with warnings.catch_warnings(action="ignore"):
        made = pure(np.dtype)(call)
    return _UnknownDtype() if made is UNKNOWN and isinstance(call[0], list | dict) else made


def note_dtype(name: str, value: object, place: SourceLine, facts: Facts) -> None:
    if isinstance(value, list | dict) and name.lower().endswith("dtype"):
        value = _dtype(value)  # numpy accepts such a description wherever it accepts a dtype.
    if isinstance(value, _UnknownDtype):
        facts.host_types.append(HostDeclaration(name, place, None))
    elif isinstance(value, np.dtype) and value.names:
        facts.host_types.append(
            HostDeclaration(name, place, value, field_lines(value.names, place))
        )


@attributes(np.dtype)
def _of_dtype(dtype: np.dtype[np.generic], name: str) -> object:
    return {"itemsize": dtype.itemsize, "type": dtype.type, "name": dtype.name}.get(name, UNKNOWN)


FUNCTIONS["numpy.ctypeslib.as_ctypes_type"] = pure(np.ctypeslib.as_ctypes_type)


@function("numpy.ctypeslib.ndpointer")
def _ndpointer(call: Invocation) -> object:
    """Only the dtype is kept, since the other arguments just restrict the accepted arrays."""
    dtype: Any = call.get(0, "dtype", None)
    return np.ctypeslib.ndpointer(dtype) if is_known(dtype) else UNKNOWN


@method(type, "__call__")
def _scalar(kind: type, call: Invocation) -> object:
    """numpy's scalar types also convert arrays."""
    given = call.get(0, "", 0)
    if kind in (int, float) and isinstance(given, int | float):
        return kind(given)
    if issubclass(kind, np.generic) and isinstance(given, Elements | list | tuple):
        return Elements(np.dtype(kind), on_device=False)
    return Number(kind) if kind in (int, float) or issubclass(kind, np.generic) else UNKNOWN


def _make_array(on_device: bool, position: int | None, default: object, call: Invocation) -> object:
    dtype = call.get(position, "dtype", None)
    if dtype is None and default == _LIKE_FIRST:
        return Elements(like.dtype if isinstance(like := call[0], Elements) else None, on_device)
    return Elements(_dtype(default if dtype is None else dtype), on_device)


def _make_like(make: Callable[[Invocation], object], call: Invocation) -> object:
    """numpy dispatches such a call to the library of its first argument."""
    made, like = make(call), call[0]
    if isinstance(made, Elements) and isinstance(like, Elements):
        return Elements(made.dtype, like.on_device)
    return UNKNOWN


def _make_range(on_device: bool, call: Invocation) -> object:
    kinds = {
        each.type if isinstance(each, Number) else type(each) for each in call.arguments or [None]
    }
    return _make_array(on_device, 3, int if kinds == {int} else UNKNOWN, call)


for _module, _on_device in _ON_DEVICE.items():
    for _name, _rule in _MAKERS.items():
        FUNCTIONS[f"{_module}.{_name}"] = functools.partial(_make_array, _on_device, *_rule)
    FUNCTIONS[f"{_module}.arange"] = functools.partial(_make_range, _on_device)
for _name in ("zeros_like", "ones_like", "empty_like", "full_like", "copy"):
    FUNCTIONS[f"numpy.{_name}"] = functools.partial(_make_like, FUNCTIONS[f"numpy.{_name}"])


@method(Elements, "astype", "view")
def _astype(array: Elements, call: Invocation) -> object:
    return Elements(_dtype(call.get(0, "dtype")), array.on_device)


method(Elements, "copy", "reshape", "ravel", "flatten")(unchanged)


@attributes(Elements)
def _of_array(array: Elements, name: str) -> object:
    if name == "ctypes" and array.dtype is not None:
        return _Interface(array.dtype)
    if name == "dtype" and array.dtype is not None:
        return array.dtype
    return Number(int) if name in ("size", "nbytes", "ndim") else Unknown(name)


@attributes(_Interface)
def _of_interface(interface: _Interface, name: str) -> object:
    return Number(int) if name == "data" else UNKNOWN


@method(_Interface, "data_as")
def _data_as(interface: _Interface, call: Invocation) -> object:
    return typed_value(call[0], interface.dtype) or UNKNOWN
