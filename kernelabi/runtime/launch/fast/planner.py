"""Turns one accepted launch into a plan: the steps that tell whether another is just like it.

A plan holds no rule of its own. It checks that everything the verdict depended on is unchanged.
Only numbers may differ, within their ranges, and an array's address and extents, under the same
conditions. If no step can check some value, the launch gets no plan.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kernelabi.abi import index_space, kinds, verdict
from kernelabi.abi.kinds import Kind
from kernelabi.abi.numbers import INTEGER_KINDS
from kernelabi.abi.verify import scalars, values
from kernelabi.abi.verify.arguments import SlotValue
from kernelabi.abi.verify.memory import ArrayArgument
from kernelabi.abi.verify.textures import TexelObject
from kernelabi.abi.waiver import Reinterpreted
from kernelabi.arrays.views import FIRST_PAGE, ArrayView, DescribedArray
from kernelabi.devices import plans
from kernelabi.devices.plans import HeldArray, Plan, PlanOp, RawConfig, ShapeLimits
from kernelabi.runtime.launch.config import Surroundings
from kernelabi.runtime.launch.fast import external
from kernelabi.runtime.launch.fast.steps import MAX_WORD, MIN_WORD, NoPlan, Steps
from kernelabi.runtime.launch.submission import Accepted, forall_block
from kernelabi.runtime.memory import descriptions
from kernelabi.runtime.memory.arrays import DeviceArray
from kernelabi.runtime.streams import Stream, is_default
from typelayout import Enum, Layout, Scalar
from typelayout.comparison import flexible

_DESCRIPTION_OFFSET = DescribedArray.__basicsize__  # where a DeviceArray keeps `_description`
_INTEGERS = {int, bool, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}
_FLOATS = {float, np.float16, np.float32, np.float64}
_FLOAT_STEPS = {4: PlanOp.FLOAT32, 8: PlanOp.FLOAT64}
_IMMUTABLE = (int, float, complex, bytes, enum.Enum, np.number, np.bool_)


def plan(
    launch: Accepted,
    raw: RawConfig,
    arguments: Sequence[object],
    surroundings: Surroundings | None,
) -> Plan | None:
    """`raw` and `arguments` are as the launcher got them, before any caller converted them."""
    signature = launch.entry.signature
    writer = _PlanWriter(len(arguments), launch, takes_addresses=surroundings is not None)
    try:
        writer.check_place(raw, surroundings)
        for index, parameter in enumerate(signature.parameters):
            writer.check(parameter.kind, arguments[index], plans.FIRST_ARGUMENT + index)
        writer.check_apart(signature._exclusive_pairs)
        if signature.limits.index_ndim:
            writer.check_index_space(signature.limits.index_ndim)
    except NoPlan:
        return None
    if writer.is_too_large():
        return None
    return Plan(
        launch.epoch,
        len(arguments),
        _shape_limits(launch, is_forall=raw.block is None),
        writer.steps.added,
        bytes(writer.buffer),
        writer.offsets,
        writer.external_arrays,
        writer.own_arrays,
        writer.steps.kept,
    )


def _shape_limits(launch: Accepted, is_forall: bool) -> ShapeLimits:
    device, shared_bytes = launch.device._backend, launch.config.shared_bytes
    function, limits = launch.entry.function(device), device.limits
    hints = launch.entry.signature.limits
    block, cluster = launch.entry.required_shape(device)
    takes_shapes = hints.index_ndim or verdict.has_thread_slice(launch.entry.signature)
    return ShapeLimits(
        *_within(limits.grid, hints.grid_ndim),
        *(cluster or (1, 1, 1)),
        *(block or (1, 1, 1)),
        *(block or _within(limits.block, hints.block_ndim)),
        max_threads=min(
            function.max_threads, limits.threads_per_block, hints.max_threads or MAX_WORD
        ),
        max_shared_bytes=limits.shared_bytes - function.static_shared_bytes,
        warp_size=device.target.warp_size,
        forall_block=forall_block(launch.entry, shared_bytes, launch.device) if is_forall else 0,
        forall_shared_bytes=shared_bytes,
        forall_axes=index_space.MAX_AXES if takes_shapes else 1,
        forall_threads=index_space.MAX_NARROW if hints.index_ndim else index_space.MAX_INDICES,
    )


def _within(extents: tuple[int, int, int], ndim: int | None) -> tuple[int, int, int]:
    x, y, z = (extent if axis < (ndim or 3) else 1 for axis, extent in enumerate(extents))
    return x, y, z


class _PlanWriter:
    def __init__(self, arguments: int, launch: Accepted, takes_addresses: bool) -> None:
        self.steps = Steps(arguments)
        self.offsets: list[int] = []
        self.buffer = bytearray(8)
        self.external_arrays: list[HeldArray] = []
        self.own_arrays: list[HeldArray] = []
        self._takes_addresses = takes_addresses
        self._is_tracked = False  # whether the device keeps memory alive for the stream's work
        self._external = external.ExternalArrays(self.steps, launch.device)
        self._descriptions: dict[int, int] = {}  # from an array's index to its description's
        self._slot_values: Iterator[SlotValue] = iter(launch.slot_values)

    def is_too_large(self) -> bool:
        return (
            self.steps.objects > plans.MAX_OBJECTS
            or len(self.offsets) > plans.MAX_SLOTS
            or len(self.buffer) > plans.MAX_BYTES
        )

    def check_place(self, raw: RawConfig, surroundings: Surroundings | None) -> None:
        self.steps.same(plans.DEVICE, raw.device)
        source, stream = plans.STREAM, raw.stream
        if surroundings:
            self.steps.same(self.steps.invoke(surroundings.probe), surroundings.probed)
        if surroundings and surroundings.stream and stream is None:
            self.steps.same(source, None)
            source, stream = self.steps.invoke(surroundings.stream), surroundings.stream()
            self._external.has_cupys_stream = True
        if is_default(stream):
            self.steps.same(source, stream)
            self._is_tracked = True
        elif type(stream) is Stream:
            self.steps.same(self.steps.attribute(source, "_device", Stream), stream.device)
            backend = self.steps.attribute(source, "_backend")
            self._is_tracked = stream._backend.is_tracked
            self.steps.same(self.steps.attribute(backend, "is_tracked"), self._is_tracked)
            handle = self.steps.attribute(backend, "handle")
            self.steps.add(PlanOp.STREAM, handle, None, not self._is_tracked)
        else:
            handle = external.stream_handle(self.steps, source, stream)
            self.steps.add(PlanOp.STREAM, handle, None, True)

    def check(self, kind: Kind, value: object, source: int) -> None:
        if hasattr(type(value), "__kernel_arg__"):
            raise NoPlan
        match kind:
            case kinds.DataclassKind() if kind.members and not isinstance(value, Reinterpreted):
                for member in kind.members:
                    inner = self.steps.attribute(source, member.name, type(value))
                    self.check(member.kind, getattr(value, member.name), inner)
            case kinds.ValueKind() if isinstance(value, TexelObject):
                self._texture(value, source)
            case kinds.ValueKind():
                self._value(kind.element, value, source)
            case kinds.ConstExprKind():
                self._constant(value, source)
            case kinds.FunctionKind():
                self.steps.same(source, value)
            case kinds.SharedSliceKind() if type(value) in _INTEGERS:
                target, _ = self._slot(), self._slot()
                align, size = kind.element.align, kind.element.size
                self.steps.add(PlanOp.SHARED, source, type(value), align, size, target)
            case kinds.PointerKind() if value is None:
                self._slot()
                self.steps.same(source, None)
            case kinds.PointerKind() if type(value) is int and self._takes_addresses:
                target = self._slot()
                self.steps.add(PlanOp.INTEGER, source, int, FIRST_PAGE, MAX_WORD, target)
                self.steps.add(PlanOp.ALIGNED, source, None, kind.element.align - 1, target=target)
            case (
                kinds.PointerKind() | kinds.RefKind() | kinds.SliceKind() | kinds.ThreadSliceKind()
            ):
                self._array(kind, value, source)
            case _:
                raise NoPlan

    def check_apart(self, pairs: Sequence[tuple[int, int]]) -> None:
        for pair in pairs:
            first, second = (self._descriptions.get(plans.FIRST_ARGUMENT + index) for index in pair)
            if first and second:  # otherwise one is None or a bare address
                self.steps.add(PlanOp.APART, first, None, second)

    def check_index_space(self, ndim: int) -> None:
        target, *_ = [self._slot() for _ in index_space.slots(ndim)]
        self.steps.add(PlanOp.INDEX_SPACE, plans.DEVICE, None, ndim, target=target)

    def _value(self, layout: Layout, value: Any, source: int) -> None:
        target, kind = self._slot(), type(value)
        scalar = layout.base if isinstance(layout, Enum) else layout
        is_float = isinstance(scalar, Scalar) and scalar.kind == "float"
        if isinstance(scalar, Scalar) and scalar.kind in INTEGER_KINDS:
            if kind in _INTEGERS and scalar.size <= 8:
                allowed = scalars.integer_range(scalar)
                self.steps.add(
                    PlanOp.INTEGER, source, kind, allowed[0], min(allowed[-1], MAX_WORD), target
                )
                return
        elif is_float and scalar.size in _FLOAT_STEPS and kind in _INTEGERS | _FLOATS:
            self.steps.add(_FLOAT_STEPS[scalar.size], source, kind, target=target)
            return

        if isinstance(value, values.CTYPES_VALUES):
            self.steps.add(PlanOp.BYTES, source, kind, layout.size, target=target)
        elif kind in (np.void, np.record, np.ndarray) and value.dtype.names and value.size == 1:
            if kind is np.ndarray:
                self.steps.same(self.steps.attribute(source, "ndim", kind), value.ndim)
            self.steps.dtype(self.steps.attribute(source, "dtype", kind), value.dtype)
            self.steps.add(PlanOp.BYTES, source, kind, layout.size, target=target)
        else:
            self._constant(value, source)

    def _texture(self, value: TexelObject, source: int) -> None:
        if not self._is_tracked:  # Only the Python path keeps it alive for another stream.
            raise NoPlan
        self.steps.equal(
            self.steps.attribute(source, "_device_name", type(value)), value._device_name
        )
        handle = self.steps.attribute(source, "_handle")
        self.steps.add(PlanOp.INTEGER, handle, int, 0, MAX_WORD, self._slot())

    def _constant(self, value: object, source: int) -> None:
        if type(value) is int and MIN_WORD <= value <= MAX_WORD:
            self.steps.add(PlanOp.INTEGER, source, int, value, value)
        elif isinstance(value, _IMMUTABLE):
            self.steps.same(source, value)
        else:
            raise NoPlan

    def _array(self, kind: kinds.ArrayKind, value: object, source: int) -> None:
        array, target = next(self._slot_values), self._append(bytes(8))
        if not isinstance(array, ArrayArgument):
            raise NoPlan
        if type(value) is DeviceArray:
            given, make = value._view, self.steps.keep(DeviceArray._describe)
            description = self.steps.fetch(
                PlanOp.SLOT, source, DeviceArray, make, _DESCRIPTION_OFFSET
            )
            self.own_arrays.append(HeldArray(source, description))
        elif array.view.export and not isinstance(value, Reinterpreted):
            given, description = self._external.describe(value, source, array.view, array.mutable)
            self.external_arrays.append(HeldArray(source, description))
        else:
            raise NoPlan
        if 0 in given.shape:
            raise NoPlan
        self.steps.add(
            PlanOp.ADDRESS, description, bytes, descriptions.form_of(given), array.align - 1, target
        )
        self._descriptions[source] = description
        count = self._check_elements(kind, given, array.view, description)

        axes, strides = len(array.view.shape), plans.FIRST_EXTENT + len(given.shape)
        if isinstance(kind, kinds.ThreadSliceKind):
            self.steps.add(PlanOp.THREADS, description, None, 0, count, self._slot())
        elif (
            isinstance(kind, kinds.RefKind)
            or flexible.fitted(kind.element, given.element) is not kind.element
        ):
            self.steps.add(PlanOp.WORD_IS, description, None, plans.SIZE, given.size)
        elif isinstance(kind, kinds.SliceKind):
            for axis in range(axes):
                self.steps.add(
                    PlanOp.WORD, description, None, plans.FIRST_EXTENT + axis, 0, self._slot()
                )
            for axis in range(axes if kind.has_strides else 0):
                self.steps.add(PlanOp.WORD_MULTIPLE, description, None, strides + axis, array.align)
                self.steps.add(PlanOp.WORD, description, None, strides + axis, 0, self._slot())

    def _check_elements(
        self, kind: Kind, given: ArrayView, taken: ArrayView, description: int
    ) -> int:
        """Return how many of the array's elements form one of the kernel's, and add its checks."""
        ndim, axes = len(given.shape), len(taken.shape)
        if given.element == taken.element:
            return 1
        count = taken.element.size // given.element.size
        if (
            axes < ndim
            and math.prod(given.shape[axes:]) == count
            and taken.shape == given.shape[:axes]
        ):
            for axis in range(axes, ndim):
                word = plans.FIRST_EXTENT + axis
                self.steps.add(PlanOp.WORD_IS, description, None, word, given.shape[axis])
                self.steps.add(PlanOp.WORD_IS, description, None, word + ndim, given.strides[axis])
        elif isinstance(kind, kinds.PointerKind):
            self.steps.add(
                PlanOp.WORD_MULTIPLE, description, None, plans.FIRST_EXTENT + ndim - 1, count
            )
            for axis in range(ndim - 1)[:2]:  # (3, n) or (k, 3, n) for float3 gets a warning
                word = plans.FIRST_EXTENT + axis
                self.steps.add(PlanOp.WORD_IS_NOT, description, None, word, count)
        else:
            raise NoPlan
        return count

    def _slot(self) -> int:
        """Append the next slot with this launch's bytes, which a step may overwrite."""
        slot_value = next(self._slot_values)
        assert isinstance(slot_value, bytes)
        return self._append(slot_value)

    def _append(self, data: bytes) -> int:
        self.offsets.append(len(self.buffer))
        self.buffer += data + bytes(-len(data) % 8)
        return self.offsets[-1]
