"""Verifies arguments that are passed by address: elements, order, alignment and writability.

These are the steps that `arguments` combines for each kind of parameter. `require_view` reads the
array, `in_c_order` and `as_elements` check it, and `array_argument` gives the result. `device` is
the layout of the kernel's element. `context.reinterpreted` means that the user waived the check of
types with `ka.reinterpret`.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import operator
from typing import NamedTuple

import numpy as np

import typelayout
from kernelabi.abi.diagnostics import fixes, matching
from kernelabi.abi.diagnostics.context import ArgumentContext, Fix, describe
from kernelabi.abi.kinds import ArrayKind, PointerKind, SliceKind
from kernelabi.abi.verify import values
from kernelabi.arrays.host import offset_in_allocation
from kernelabi.arrays.reading import ExternalArrayError, view_of
from kernelabi.arrays.views import ArrayView, c_strides, host_layout
from typelayout import Array, Layout, Opaque, Scalar
from typelayout.comparison import flexible
from typelayout.comparison.overlay import as_array
from typelayout.printing import format_type
from typelayout.readers.from_ctypes import FUNCTION


class ArrayArgument(NamedTuple):
    """An array whose address fills a slot, once the launch has put it on the device."""

    name: str
    view: ArrayView
    mutable: bool
    align: int


def try_view(value: object, context: ArgumentContext) -> ArrayView | None:
    """Return None for a value that is no array, and refuse an array that cannot be read."""
    try:
        return view_of(value, context.call.stream)
    except ExternalArrayError as error:
        fix = Fix("Pass an array that its library can export.")
        raise context.refusal(f"It cannot be read as an array: {error}", fix) from error.__cause__
    except typelayout.LayoutError as error:
        raise matching.no_plain_bytes(error, context) from None


def require_view(value: object, element: Layout, context: ArgumentContext) -> ArrayView:
    if isinstance(value, np.ndarray) and (context.reinterpreted or is_untyped(element)):
        value = _as_bytes_if_no_layout(value)
    view = try_view(value, context)
    if view is None:
        problem = f"It is {describe(value)}, not an array."
        raise context.refusal(problem, fixes.for_value_as_array(value, element, context))
    return view


def _as_bytes_if_no_layout(array: np.ndarray) -> np.ndarray:
    """View a dtype that has no layout as raw bytes, for callers that do not check its meaning."""
    try:
        host_layout(array.dtype)
    except typelayout.LayoutError:
        if not array.dtype.hasobject:
            return np.asarray(array).view(f"V{array.itemsize}")
    return array


def view_of_bytes(data: bytes, element: Layout) -> ArrayView:
    view = view_of(data)
    assert view is not None
    count = len(data) // element.size if element.size else 1
    return view._replace(shape=(count,), strides=(element.size,), element=element)


def as_elements(
    view: ArrayView, device: Layout, context: ArgumentContext, *, flat: bool
) -> ArrayView:
    """Check the elements, and return a view whose elements each match one of the device's.

    A row of numbers may make up one element, as shape (n, 3) does for `float3`. With `flat`, which
    is for kernels that are not told the shape, so may any run of numbers, as in shape (3 * n,).
    """
    if is_untyped(device):
        return view
    candidate, found = view, matching.match(view.element, device, context)
    if found.differences and (rows := _as_rows(view, device, context, flat)):
        candidate, found = rows, matching.match(rows.element, device, context)
    if found.differences:
        host = candidate.element
        if isinstance(host, Scalar) and is_aggregate(device) and len(view.shape) > 1:
            # The caller probably meant each row as one struct, so report how a row differs.
            row = Array(host, view.shape[-1])
            if differences := matching.match(row, device, context).differences:
                host, found = row, matching.Match(differences)
        fix = fixes.for_array(view, device, context)
        raise matching.mismatch(host, device, found.differences, context, fix)
    matching.warn_of_padding(found, device, context)
    # Shape (3, n) also passes as n `float3`, but is more likely all x, then all y, then all z.
    is_regrouped = candidate is not view and not context.reinterpreted
    if is_regrouped and (axis := matching.planes_of(view, device)) is not None:
        count, name = view.shape[axis], context.variable
        context.warn(
            f"it has shape {view.shape}, as {count} planes would, and the kernel takes each run of "
            f"{count} numbers for one `{format_type(device)}`. If they are planes, pass a copy "
            f"with the {'second' if axis else 'first'} axis last. If the runs are meant, pass "
            f"`{name}.reshape((-1, {count}))`."
        )
    return candidate


def with_real_length(device: Layout, view: ArrayView, context: ArgumentContext) -> Layout:
    """If the device's element ends in a flexible array, give that array the host's length."""
    if not view.element.fields or (fitted := flexible.fitted(device, view.element)) is device:
        return device
    if view.size <= 1:
        return fitted
    if (
        view.element.size != device.size
        and not matching.match(view.element, fitted, context).differences
    ):
        raise context.refusal(
            f"It has {view.size} records of {view.element.size} bytes. `{format_type(device)}` "
            "ends in a flexible array, so the kernel cannot know where the second one starts.",
            Fix("Pass one record at a time, or give the array its length on the device."),
        )
    return device


def is_untyped(device: Layout) -> bool:
    """Return whether this is `void`, or another type of unknown size, which takes any array."""
    return isinstance(device, Opaque) and device.size == 0


def is_aggregate(device: Layout) -> bool:
    return bool(device.fields or as_array(device))


def _as_rows(
    view: ArrayView, device: Layout, context: ArgumentContext, flat: bool
) -> ArrayView | None:
    """Regroup a view so that its elements have the size of the device's, or return None."""
    host = view.element
    if flat and isinstance(host, Array) and host.element.size == device.size:
        # An element that is an array, such as a fixed-length string, is split into its items.
        shape, strides = (*view.shape, host.length), (*view.strides, device.size)
        return view._replace(shape=shape, strides=strides, element=host.element)
    is_bytes = context.reinterpreted and host.size == 1
    is_run = isinstance(host, Scalar) and (is_aggregate(device) or is_bytes)
    if not (is_run or isinstance(device, Array)) or not host.size or device.size % host.size:
        return None
    if is_run and len(view.shape) == 1 and not (context.reinterpreted or matching.is_dense(device)):
        return None  # A flat array gives no stride, so padding or bit-fields would be a guess.
    count = device.size // host.size
    trailing_sizes = list(itertools.accumulate(reversed(view.shape), operator.mul))
    if count in trailing_sizes:  # The last few axes make up exactly one element.
        axis = len(view.shape) - 1 - trailing_sizes.index(count)
        if view.is_contiguous(axis):
            element = functools.reduce(Array, reversed(view.shape[axis:]), host)
            shape, strides = view.shape[:axis], view.strides[:axis]
            return view._replace(shape=shape, strides=strides, element=element)
    # Otherwise each row must hold a whole number of elements.
    if not (flat and count and trailing_sizes and trailing_sizes[0] % count == 0):
        return None
    if view.is_contiguous():
        shape, strides = (view.size // count,), (device.size,)
    elif view.is_contiguous(len(view.shape) - 1):
        shape = (*view.shape[:-1], trailing_sizes[0] // count)
        strides = (*view.strides[:-1], device.size)
    else:
        return None
    return view._replace(shape=shape, strides=strides, element=Array(host, count))


def in_c_order(view: ArrayView, device: Layout, context: ArgumentContext) -> ArrayView:
    """Return a contiguous view of the same memory, or refuse the array."""
    if view.is_contiguous():
        return view
    if view.transposed().is_contiguous():
        if context.reinterpreted:
            return view.transposed()
        problem = "It is in Fortran order, so the kernel would see it transposed"
        if len(view.shape) == 2 and matching.planes_of(view, device) == 0:
            as_elements(view.transposed(), device, context, flat=True)
            fix = fixes.transposed(view, context, f"Each column is one `{format_type(device)}`.")
            raise context.refusal(f"{problem}: shape {view.shape}, strides {view.strides}.", fix)
        advice = "Pass a copy in C order, or its `.T` if the kernel expects columns."
    else:
        problem = "It is not contiguous, and the kernel would not skip its gaps"
        advice = "Pass a contiguous copy."
    # Wrong elements are refused first, because converting them fixes the order too.
    copied = view._replace(strides=c_strides(view.shape, view.element.size))
    as_elements(copied, device, context, flat=True)
    if isinstance(context.expected, PointerKind):
        waived = f"ka.reinterpret({context.variable}, strided=True)"
        advice += f" If the kernel is told the strides, pass `{waived}`."
    elif isinstance(context.expected, SliceKind) and len(view.shape) == 1:
        advice += f" A `ka.{'Mut' * context.is_output}Slice1D` would take it as it is."
    fix = fixes.copy(view, context, advice)
    raise context.refusal(f"{problem}: shape {view.shape}, strides {view.strides}.", fix)


def array_argument(view: ArrayView, kind: ArrayKind, context: ArgumentContext) -> ArrayArgument:
    """Check writability and alignment, which are the last steps for any array."""
    if kind.mutable and not view.writable:
        fix = fixes.copy(view, context, "Make the parameter read-only, or pass a writable copy.")
        raise context.refusal("It is read-only, and the kernel may write to it.", fix)
    align = kind.element.align
    # An aligned, dense 1-D array is the common case, and needs no closer look.
    if view.address % align or len(view.shape) > 1 or view.strides != (view.element.size,):
        _check_alignment(view, kind.element, context)
    return ArrayArgument(context.path, view, kind.mutable, align)


def _check_alignment(view: ArrayView, device: Layout, context: ArgumentContext) -> None:
    align = device.align
    if 0 in view.shape:
        return
    excess = view.address % align
    if excess and view.place.is_host:
        # Host memory is copied to an aligned address, so only the offset in its allocation counts.
        excess = offset_in_allocation(view) % align
    steps = (stride for length, stride in zip(view.shape, view.strides, strict=True) if length > 1)
    if excess:
        problem = f"It starts {excess} bytes past a {align}-byte boundary"
    elif math.gcd(align, *steps) != align:
        problem = f"Its strides {view.strides} are not multiples of {align}"
    else:
        return
    raise context.refusal(
        f"{problem}, and `{format_type(device)}` is {align}-aligned on the device.",
        fixes.copy(view, context, "Slice at whole elements, or pass a copy."),
    )


def as_address(value: object, device: Layout, context: ArgumentContext) -> bytes | None:
    """Pack an integer or a ctypes pointer as an address, if it came through `reinterpret`."""
    if not context.reinterpreted:
        return None
    if isinstance(value, ctypes.c_void_p | ctypes._Pointer | FUNCTION):
        value = ctypes.cast(value, ctypes.c_void_p).value or 0
    if not isinstance(value, int | np.uint64 | np.int64):
        return None
    address = values.pack(int(value), Scalar("uint", 8, 8), context)
    if int(value) % device.align:
        raise context.refusal(
            f"The address {int(value):#x} is not a multiple of {device.align}.",
            Fix(f"Pass an address that is aligned for `{format_type(device)}`."),
        )
    return address
