"""Parts of an array and other shapes of it, by numpy's rules. Nothing is ever copied."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import SupportsIndex

import numpy as np

from kernelabi.arrays.views import ArrayView, DType, c_strides, host_layout
from typelayout import Array, BitField, Layout
from typelayout.model import members
from typelayout.printing import format_type

_Item = SupportsIndex | slice | EllipsisType | None
Index = _Item | tuple[_Item, ...]
Shape = SupportsIndex | Sequence[SupportsIndex]


def extents(shape: Shape) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))


def select(view: ArrayView, index: Index) -> ArrayView:
    items = list(index) if isinstance(index, tuple) else [index]
    for item in items:
        is_number = hasattr(item, "__index__") and not isinstance(item, bool) and not np.ndim(item)  # type: ignore[arg-type]
        if not (is_number or isinstance(item, slice | EllipsisType | None)):
            raise TypeError(
                "A DeviceArray is indexed by integers, slices, `...` and None, or by the name of "
                f"one field, not by {item!r}. For more, use its `to_numpy()`."
            )
    _without_bytes(view)[tuple(items)]  # lets numpy raise any IndexError
    if Ellipsis not in items:
        items.append(...)
    skipped = len(view.shape) - sum(item not in (None, ...) for item in items)
    items[(at := items.index(...)) : at + 1] = [slice(None)] * skipped

    address, shape, strides = view.address, [], []
    axes = zip(view.shape, view.strides, strict=True)
    for item in items:
        extent, stride = (1, 0) if item is None else next(axes)
        if isinstance(item, slice | None):
            taken = range(extent)[item or slice(None)]
            address += taken.start * stride if taken else 0
            shape.append(len(taken))
            strides.append(stride * taken.step if len(taken) > 1 else stride)
        else:
            address += operator.index(item) % extent * stride  # type: ignore[arg-type]
    return view._replace(address=address, shape=tuple(shape), strides=tuple(strides))


def field(view: ArrayView, dtype: DType, name: str) -> tuple[ArrayView, DType]:
    """One field of every element. A field that is an array adds its axes."""
    owner = format_type(view.element)
    if not (dtype.fields and dtype.names):
        raise IndexError(f"An array of `{owner}` has no fields, so it has no {name!r}.")
    if name not in dtype.fields:
        close = difflib.get_close_matches(name, dtype.names, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(dtype.names)}."
        raise ValueError(f"`{owner}` has no field {name!r}. {advice}")
    whole, offset = dtype.fields[name][:2]
    inner: tuple[int, ...] = ()
    while whole.subdtype:
        whole, inner = whole.base, inner + whole.shape
    element = _declared(view.element, name, len(inner)) or host_layout(whole)
    shape, strides = view.shape + inner, view.strides + c_strides(inner, element.size)
    address = view.address + offset
    return view._replace(address=address, shape=shape, strides=strides, element=element), whole


def _declared(record: Layout, name: str, axes: int) -> Layout | None:
    """A member's element as it was declared. A dtype lacks its name, alignment and enumerators."""
    layout = next((member.layout for member in members(record) if member.name == name), None)
    for _ in range(axes):
        layout = layout.element if isinstance(layout, Array) else None
    return None if isinstance(layout, BitField) else layout


def broadcast(view: ArrayView, shape: tuple[int, ...]) -> ArrayView | None:
    """The view as numpy would assign it to an array of this shape, if it would."""
    extra = max(len(view.shape) - len(shape), 0)
    wanted = (1,) * extra + shape
    if any(
        ours not in (1, theirs)
        for ours, theirs in zip(view.shape[::-1], wanted[::-1], strict=False)
    ):
        return None
    return repeated(view._replace(shape=view.shape[extra:], strides=view.strides[extra:]), shape)


def repeated(view: ArrayView, shape: tuple[int, ...]) -> ArrayView:
    """The view, repeated along the axes that it lacks or has only one element in."""
    axes = zip(view.shape, view.strides, strict=True)
    strides = tuple(0 if extent == 1 else stride for extent, stride in axes)
    return view._replace(shape=shape, strides=(0,) * (len(shape) - len(strides)) + strides)


def without_repeats(view: ArrayView) -> ArrayView:
    axes = zip(view.shape, view.strides, strict=True)
    return view._replace(shape=tuple(extent if stride else 1 for extent, stride in axes))


def reshape(view: ArrayView, shape: tuple[int, ...]) -> ArrayView:
    if not view.is_contiguous():
        raise ValueError("Only a contiguous DeviceArray can be reshaped. Reshape its `copy()`.")
    shape = _without_bytes(view).reshape(shape).shape
    return view._replace(shape=shape, strides=c_strides(shape, view.element.size))


def _without_bytes(view: ArrayView) -> np.ndarray[tuple[int, ...], np.dtype[np.void]]:
    return np.empty(view.shape, np.dtype([]))
