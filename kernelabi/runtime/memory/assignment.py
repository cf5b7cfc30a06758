"""Verifies what is assigned to an array, by the rules of a launch, and has it written.

A number is converted as a kernel's scalar is. Any other value, and any array, must already have
the layout of the target's elements.
"""

from __future__ import annotations

import dataclasses
import functools
import math

import numpy as np

from kernelabi.abi import numbers
from kernelabi.abi.diagnostics import matching
from kernelabi.abi.diagnostics.context import ArgumentContext, Fix, describe
from kernelabi.abi.verify import memory, values
from kernelabi.arrays.views import ArrayView, DType, c_strides
from kernelabi.devices import protocol
from kernelabi.runtime.device import Device
from kernelabi.runtime.memory import copies, slicing, strided, transfers
from typelayout import Array, Layout, Scalar
from typelayout.model import reachable


def assign(
    target: ArrayView,
    dtype: DType,
    given: object,
    device: Device,
    stream: protocol.Stream | None,
    context: ArgumentContext,
) -> None:
    require_writable(target, context)
    given = context.unwrap(given)
    require_same_unit(dtype, given, context)
    if (array := memory.try_view(given, context)) is not None:
        source = memory.as_elements(array, target.element, context, flat=False)
        copies.transfer(target, _broadcast(source, target, context), device, stream, context)
        return
    shape = _axes_of_value(given, target)
    data = _pack(given, functools.reduce(Array, reversed(shape), target.element), context)
    if target.size * target.element.size:
        _fill(target, data, shape, device, stream)


def require_writable(target: ArrayView, context: ArgumentContext) -> None:
    if not target.writable:
        raise context.refusal("The target is read-only.", Fix("Make a `copy()` of the target."))


def require_same_unit(dtype: DType, given: object, context: ArgumentContext) -> None:
    """A layout knows a date or a duration only as an integer."""
    theirs = getattr(given, "dtype", None) if dtype.kind in "mM" else None
    is_time = isinstance(theirs, np.dtype) and theirs.kind in "mM"
    if is_time and theirs != dtype and not context.reinterpreted:
        fix = Fix(f"Convert it, as with numpy's `astype('{dtype}')`.")
        raise context.refusal(f"It is a `{theirs}`, and the target holds `{dtype}`.", fix)


def _broadcast(source: ArrayView, target: ArrayView, context: ArgumentContext) -> ArrayView:
    if (broadcast := slicing.broadcast(source, target.shape)) is None:
        raise context.refusal(
            f"It has shape {source.shape}, which cannot be broadcast to {target.shape}.",
            Fix(
                "Slice or reshape one of the two. Counted from the last, its extents must be the "
                "target's, or 1."
            ),
        )
    return broadcast


def _axes_of_value(value: object, target: ArrayView) -> tuple[int, ...]:
    """The target's last axes that one value covers, as a vector covers a row of numbers."""
    data = None if numbers.as_number(value) is not None else values.raw_bytes(value)
    for axis in range(len(target.shape), -1, -1) if data else ():
        if math.prod(target.shape[axis:]) * target.element.size == len(data or b""):
            return target.shape[axis:]
    return ()


def _pack(value: object, layout: Layout, context: ArgumentContext) -> bytes:
    if isinstance(value, list | tuple | range):
        fix = Fix("Make an array of it, with the target's dtype, or a Struct or a vector.")
        raise context.refusal(f"It is {describe(value)}, which has no layout.", fix)
    is_real = isinstance(number := numbers.as_number(value), int | float)
    if is_real and layout.fields and not context.reinterpreted:
        if leaf := _only_scalar(layout):
            return _pack(value, leaf, context) * (layout.size // leaf.size)
        if number == 0:
            return bytes(layout.size)
        fix = Fix(f"Pass a whole `{context.expected}`, or write one field, as `x[name]`.")
        raise context.refusal("It is one number, and each element has fields.", fix)
    if isinstance(layout, Scalar) and layout.byte_order == "big":  # no kernel's scalar is
        little = dataclasses.replace(layout, byte_order="little")
        if data := values.convert(value, little, context):
            return np.asarray(values.unpack(little, data)).byteswap().tobytes()
    return values.pack(value, layout, context)


def _only_scalar(layout: Layout) -> Layout | None:
    """The type of every number in a vector or a matrix, if each lies at a multiple of its size."""
    leaves = {each for each in reachable(layout) if not (each.fields or isinstance(each, Array))}
    return matching.uniform_leaf(layout) if len(leaves) == 1 else None


def _fill(
    target: ArrayView,
    data: bytes,
    shape: tuple[int, ...],
    device: Device,
    stream: protocol.Stream | None,
) -> None:
    strides = (0,) * (len(target.shape) - len(shape)) + c_strides(shape, target.element.size)
    if not strided.try_fill(target, data, strides, device, stream):
        value = copies.allocate(shape, target.element, device._backend, stream)
        transfers.write(device._backend, value.address, data)
        strided.copy(target, value._replace(shape=target.shape, strides=strides), device, stream)
