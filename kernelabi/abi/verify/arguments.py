"""Verifies one argument against its kind of parameter, and gives the values of its `.param`s.

`accept` chooses by the kind. The checks that kinds share are in `values` and `memory`.
"""

from __future__ import annotations

import ctypes
import dataclasses
import inspect

import numpy as np

from kernelabi.abi import kinds, numbers
from kernelabi.abi.diagnostics import fixes
from kernelabi.abi.diagnostics.context import ArgumentContext, Fix, describe
from kernelabi.abi.verify import functions, memory, scalars, textures, values
from kernelabi.abi.verify.memory import ArrayArgument
from kernelabi.arrays.host import view_of_ctypes
from typelayout import Layout, Opaque, Scalar
from typelayout.model import Function, scalar_kind
from typelayout.printing import format_type

NULL = bytes(8)

SlotValue = bytes | ArrayArgument


def accept(kind: kinds.Kind, value: object, context: ArgumentContext) -> list[SlotValue]:
    """Return a value for each of the kind's slots, or raise AbiError."""
    if isinstance(value, textures.TexelObject) and not isinstance(kind, kinds.UndescribedKind):
        return [textures.accept(kind, value, context)]
    match kind:
        case kinds.PointerKind():
            return [_pointer(kind, value, context)]
        case kinds.ValueKind():
            return [values.pack(value, kind.element, context)]
        case kinds.SliceKind():
            return _slice(kind, value, context)
        case kinds.ThreadSliceKind():
            return _thread_slice(kind, value, context)
        case kinds.RefKind():
            return [_ref(kind, value, context)]
        case kinds.SharedSliceKind():
            return _shared_slice(kind.element, value, context)
        case kinds.StringKind():
            return _slice(kinds.UTF8, _encoded(value, context), context)
        case kinds.ConstExprKind():
            return _constant(kind, value, context)
        case kinds.FunctionKind():
            return _function(kind, value, context)
        case kinds.DataclassKind():
            return _members(kind, value, context)
        case kinds.UnverifiedKind():
            return [_unverified(kind.element, value, context)]
        case kinds.UndescribedKind():
            fix = Fix("Give the kernel a parameter of plain data.")
            raise context.refusal(f"No host value can be checked against it: {kind.reason}.", fix)
    raise NotImplementedError(f"`accept` has no case for {type(kind).__name__}.")


def _pointer(kind: kinds.PointerKind, value: object, context: ArgumentContext) -> SlotValue:
    address = NULL if value is None else memory.as_address(value, kind.element, context)
    if not address and isinstance(kind.element, Function):
        address = functions.pack(value, kind.element, context)
    passed = address or _pointed_to(kind, value, context)
    if kind.reference and not (passed != NULL if isinstance(passed, bytes) else passed.view.size):
        raise context.refusal(
            f"It is {'null' if address else 'empty'}, and the kernel takes a reference.",
            Fix(f"Pass an array of one `{format_type(kind.element)}`, or make it a pointer."),
        )
    return passed


def _pointed_to(kind: kinds.PointerKind, value: object, context: ArgumentContext) -> ArrayArgument:
    view = memory.require_view(value, kind.element, context)
    element = memory.with_real_length(kind.element, view, context)
    view = view if context.strided else memory.in_c_order(view, element, context)
    view = memory.as_elements(view, element, context, flat=True)
    return memory.array_argument(view, kind, context)


def _contiguous(kind: kinds.ArrayKind, value: object, context: ArgumentContext) -> ArrayArgument:
    view = memory.require_view(value, kind.element, context)
    view = memory.in_c_order(view, kind.element, context)
    view = memory.as_elements(view, kind.element, context, flat=False)
    return memory.array_argument(view, kind, context)


def _ref(kind: kinds.RefKind, value: object, context: ArgumentContext) -> ArrayArgument:
    if isinstance(value, values.CTYPES_VALUES) and kind.mutable:
        view = memory.as_elements(view_of_ctypes(value), kind.element, context, flat=False)
        array = memory.array_argument(view, kind, context)
    elif kind.mutable or memory.try_view(value, context):
        array = _contiguous(kind, value, context)
    else:
        view = memory.view_of_bytes(values.pack(value, kind.element, context), kind.element)
        array = memory.array_argument(view, kind, context)
    if array.view.size != 1:
        given = memory.require_view(value, kind.element, context)
        fix = fixes.first_element(given, array.view, context)
        raise context.refusal(f"It has {array.view.size} elements.", fix)
    return array


def _thread_slice(
    kind: kinds.ThreadSliceKind, value: object, context: ArgumentContext
) -> list[SlotValue]:
    array, threads = _contiguous(kind, value, context), context.call.threads
    if array.view.size < threads:
        raise context.refusal(
            f"It has {array.view.size} elements, and the launch has {threads} threads.",
            Fix(f"Pass a longer array, or launch with `.forall({array.view.size})`."),
        )
    return [array, _i64(threads)]


def _slice(kind: kinds.SliceKind, value: object, context: ArgumentContext) -> list[SlotValue]:
    given = memory.require_view(value, kind.element, context)
    if not kind.has_strides:
        given = memory.in_c_order(given, kind.element, context)
    view = memory.as_elements(given, kind.element, context, flat=context.reinterpreted)
    if len(view.shape) != kind.ndim:
        raise context.refusal(
            f"It has shape {given.shape}, and the kernel takes a {kind.ndim}-D array.",
            fixes.for_axes(given, len(view.shape), kind.ndim, context),
        )
    strides = view.strides if kind.has_strides else ()
    return [memory.array_argument(view, kind, context), *map(_i64, view.shape + strides)]


def _shared_slice(element: Layout, value: object, context: ArgumentContext) -> list[SlotValue]:
    length = numbers.as_number(value)
    if not isinstance(length, int) or not 0 <= length < 1 << 32:
        found = "negative or huge" if isinstance(length, int) else describe(value)
        fix = Fix("Pass the number of elements that each block needs.")
        raise context.refusal(f"It is {found}, and the kernel takes a length.", fix)
    offset = context.call.shared_bytes + -context.call.shared_bytes % element.align
    context.call.shared_bytes = offset + length * element.size
    return [_i64(offset), _i64(length)]


def _encoded(value: object, context: ArgumentContext) -> bytes:
    if not isinstance(value, str):
        raise context.refusal(f"It is {describe(value)}.", Fix("Pass a string."))
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        cleaned = f'{context.variable}.encode(errors="replace").decode()'
        fix = Fix("Replace its lone surrogates.", cleaned)
        raise context.refusal(f"It has no UTF-8 form: {error}.", fix) from None


def _constant(
    kind: kinds.ConstExprKind, value: object, context: ArgumentContext
) -> list[SlotValue]:
    if values.pack(value, kind.element, context) != kind.data:
        compiled = values.unpack(kind.element, kind.data)
        raise context.refusal(
            f"It is {value}, and this PTX was compiled for {compiled}.",
            Fix(f"Pass {compiled}, or build the kernel for {value}."),
        )
    return []


def function_name(value: object, context: ArgumentContext) -> str:
    """Return the name of a `@function`, and refuse anything else."""
    if isinstance(name := getattr(value, "_kernel_function_", None), str):
        return name
    fix = Fix("Define it with `def`, annotate it, and decorate it with `@ka.function`.")
    found = "a plain Python function" if inspect.isroutine(value) else describe(value)
    raise context.refusal(f"It is {found}, and the kernel takes a `@ka.function`.", fix)


def _function(kind: kinds.FunctionKind, value: object, context: ArgumentContext) -> list[SlotValue]:
    if (name := function_name(value, context)) != kind.function:
        raise context.refusal(
            f"It is `{name}`, and this code was compiled for `{kind.function}`.",
            Fix(f"Pass `{kind.function}`, or build the kernel for `{name}`."),
        )
    return []


def _members(kind: kinds.DataclassKind, value: object, context: ArgumentContext) -> list[SlotValue]:
    fix = Fix(f"Pass a `{kind.name}`.")
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        raise context.refusal(f"It is {describe(value)}, not a dataclass instance.", fix)
    slot_values = []
    for member in kind.members:
        if not hasattr(value, member.name):
            raise context.refusal(f"It is {describe(value)}, with no `{member.name}`.", fix)
        inner = context.member(member.name, member.kind)
        slot_values += accept(member.kind, inner.unwrap(getattr(value, member.name)), inner)
    return slot_values


def _unverified(element: Layout, value: object, context: ArgumentContext) -> SlotValue:
    size = element.size
    is_value = isinstance(value, np.generic | ctypes.Array)
    view = None if is_value else memory.try_view(value, context)
    if size == 8 and (view or value is None):
        return _pointer(kinds.PointerKind(Opaque(), bool(view and view.writable)), value, context)
    if isinstance(value, int | float) and not is_value and size in (1, 2, 4, 8):
        # A Python number has no size of its own, so it takes that of the `.param`.
        if scalar_kind(element) == "float" or (isinstance(value, float) and size > 1):
            return scalars.pack(value, Scalar("float", size, size), context)
        return scalars.pack(value, Scalar("int" if value < 0 else "uint", size, size), context)
    data = values.raw_bytes(value[()] if isinstance(value, np.ndarray) else value)
    if data is None or len(data) != size:
        found = describe(value) if data is None else f"{len(data)} bytes long"
        fix = Fix("Pass a number, a numpy scalar or a ctypes instance of that size.")
        raise context.refusal(f"It is {found}, and the kernel takes {size} bytes.", fix)
    return data


def _i64(number: int) -> bytes:
    return number.to_bytes(8, "little", signed=True)
