"""Pieces of the code that a fix offers: reaching an argument as an array, and defining a dtype."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

import numpy as np

import typelayout
from kernelabi.abi.diagnostics.context import ArgumentContext, Fix, Transfers
from kernelabi.arrays.views import ArrayView
from typelayout import Layout, Scalar
from typelayout.printing import format_type
from typelayout.readers.from_numpy import Dtype
from typelayout.writers.dtype_source import dtype_source

_RESULTS = " The kernel then writes to the new array: read the results there"
_OF_CONVERSION = "after the launch copy them back"
_OF_COPY = " The kernel writes to the copy, so after the launch copy it back"


def on_host(view: ArrayView, context: ArgumentContext) -> str:
    """Return code for the argument as a numpy array."""
    if not view.place.is_host and context.transfers:
        return context.transfers.to_host.format(context.variable)
    if not view.place.is_host:
        ours = f"ka.to_device({context.variable})" if view.export else context.variable
        return f"{ours}.to_numpy()"
    if isinstance(view.owner, ctypes.Array) and not isinstance(view.element, Scalar):
        return f"np.frombuffer({context.variable}, old_dtype)"  # numpy misreads such an array
    if is_buffer(view):
        return f"np.asarray(memoryview({context.variable}))"
    is_numpys = isinstance(view.owner, np.ndarray) and not view.export
    return context.variable if is_numpys else f"np.asarray({context.variable})"


def in_same_memory(view: ArrayView, context: ArgumentContext) -> str:
    """Return code for the argument as an array with numpy's methods, without copying it."""
    if view.place.is_host:
        return on_host(view, context)
    is_external = view.export and not context.transfers
    return f"ka.view({context.variable}, old_dtype)" if is_external else context.variable


def in_place_of(view: ArrayView, fix: Fix, context: ArgumentContext) -> Fix:
    """Complete a fix that makes a new array from `on_host`.

    The new array goes to the old one's device. For an output, the advice says how to copy it back.
    """
    if context.is_output and view.writable and fix.back and not context.wrapper:
        original = "original_" + context.variable.replace(".", "_")
        after = _copy_back(view, original, fix.back, context)
        lead = _OF_COPY if fix.back is copy_unchanged else f"{_RESULTS}, or {_OF_CONVERSION}"
        advice = f"{fix.advice}{lead}: `{after}`."
        kept = f"{original} = {in_same_memory(view, context)}"
        fix = Fix(advice, fix.expression, [*fix.setup, kept])
    else:
        fix = fix._replace(advice=fix.advice + results_note(context))
    if not view.place.is_host:
        fix = fix._replace(expression=_transfers(view, context).to_device.format(fix.expression))
    return with_old_dtype(view, fix)


def results_note(context: ArgumentContext) -> str:
    return f"{_RESULTS}." * context.is_output


def copy_unchanged(old: str, new: str) -> str:
    """The `back` of a plain copy. It needs no conversion, so a device can do it too."""
    return f"{old}[...] = {new}"


def _copy_back(
    view: ArrayView, original: str, back: Callable[[str, str], str], context: ArgumentContext
) -> str:
    if view.place.is_host:
        return back(original, context.variable)
    to_host, to_device, on_device = _transfers(view, context)
    if back is copy_unchanged:
        return on_device.format(original, context.variable)
    steps = (
        f"mended = {to_host.format(original)}",
        back("mended", to_host.format(context.variable)),
        on_device.format(original, to_device.format("mended")),
    )
    return "; ".join(steps)


def _transfers(view: ArrayView, context: ArgumentContext) -> Transfers:
    where = f', device="{view.place}"' * (not view.place.is_unknown_gpu)
    own = Transfers("{}.to_numpy()", f"ka.to_device({{}}{where})", "{}.copy_from({})")
    return context.transfers or own


def with_old_dtype(view: ArrayView, fix: Fix) -> Fix:
    """Define the array's own dtype first, if the code of the fix uses it."""
    if not any(", old_dtype)" in code for code in (*fix.setup, fix.expression or "")):
        return fix
    own = view.export.dtype if view.export else view.element
    return fix._replace(setup=[*define(own, "old_dtype"), *fix.setup])


def is_buffer(view: ArrayView) -> bool:
    base = None if view.export else getattr(view.owner, "base", None)
    return isinstance(base, memoryview) and base.itemsize == view.element.size


def define(described: Layout | Dtype, name: str = "dtype") -> list[str]:
    source = dtype_code(described) or f"module.dtype({format_type(typelayout.of(described))!r})"
    return [*imports_for(source), f"{name} = {source}"]


def imports_for(source: str) -> list[str]:
    return ["import ml_dtypes"] * ("ml_dtypes." in source)


def dtype_code(described: Layout | Dtype) -> str | None:
    try:
        return dtype_source(described)
    except typelayout.LayoutError:  # it is too large to write out
        return None
