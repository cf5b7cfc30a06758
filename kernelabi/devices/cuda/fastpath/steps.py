"""Native code that performs one step of a plan. Each function returns whether the plan fits."""

from __future__ import annotations

import math
import struct

from kernelabi.devices.cuda.fastpath.external import (
    describe_objects,
    describe_tensor,
    is_located,
    is_ordered,
    set_stream,
)
from kernelabi.devices.cuda.fastpath.structs import MAX_EXTENT, Attempt
from kernelabi.devices.plans import ADDRESS, END, FORM, SIZE, ArrayForm, PlanOp, PlanStep
from kernelabi.native.cpython import (
    Py_IncRef,
    PyBuffer_Release,
    PyDict_GetItem,
    PyErr_Occurred,
    PyFloat_AsDouble,
    PyObject_CallNoArgs,
    PyObject_CallOneArg,
    PyObject_GetAttr,
    PyObject_GetBuffer,
)
from kernelabi.native.language import WORD, Words, address_of, memcpy, reserve, to_float_bits
from kernelabi.native.objects import (
    MAX_INTEGER,
    NO_INTEGER,
    NONE,
    are_equal,
    data_of,
    get_through,
    integer_between,
    items_of,
    length_of,
    type_of,
)

_BUFFER_BYTES, _BUFFER_LENGTH = 10 * WORD, 2  # a `Py_buffer`'s size, and the word of its length
_MINUS_ONE, _INFINITY = struct.unpack("2q", struct.pack("2d", -1, math.inf))
_FLOAT_EXPONENT = 0xFF << 23
_ALL_ONES = -1  # division here is unsigned


def perform(attempt: Attempt, step: PlanStep) -> int:
    value = attempt.objects[step.source]
    if step.type and type_of(value) != step.type:
        return 0
    target = Words.at(attempt.buffer + step.target)
    match step.op:
        case PlanOp.SAME:
            return value == step.a
        case PlanOp.EQUAL:
            return are_equal(value, step.a)
        case PlanOp.CONSTANT:
            return _add_borrowed(attempt, step.a)
        case PlanOp.GETTER:
            return _add_object(attempt, get_through(step.a, value))
        case PlanOp.INVOKE:
            return _add_object(attempt, PyObject_CallNoArgs(step.a))
        case PlanOp.GET:
            found = PyDict_GetItem(value, step.a)
            return _add_borrowed(attempt, found if found else NONE)
        case PlanOp.ITEM:
            return length_of(value) == step.b and _add_borrowed(attempt, items_of(value)[step.a])
        case PlanOp.ATTRIBUTE:
            return _add_object(attempt, PyObject_GetAttr(value, step.a))
        case PlanOp.CALL:
            return _add_object(attempt, PyObject_CallOneArg(step.a, value))
        case PlanOp.SLOT:
            held = Words.at(value + step.b)[0]
            Py_IncRef(held)
            return _add_object(attempt, held if held else PyObject_CallOneArg(step.a, value))
        case PlanOp.INTEGER:
            target[0] = integer_between(value, step.a, step.b)
            return target[0] != NO_INTEGER
        case PlanOp.ALIGNED:
            return not target[0] & step.a
        case PlanOp.FLOAT32:
            return _write_float(target, value)
        case PlanOp.FLOAT64:
            target[0] = PyFloat_AsDouble(value)
            return target[0] != _MINUS_ONE or not PyErr_Occurred()
        case PlanOp.BYTES:
            return _copy_bytes(target, value, step.a)
        case PlanOp.SHARED:
            return _place_shared(attempt, step, target, value)
        case PlanOp.INDEX_SPACE:
            return attempt.axes == step.a and _write_index_space(attempt, target)
        case PlanOp.STREAM:
            return set_stream(attempt, value, step.a)
        case PlanOp.ORDERED:
            return value == NONE or is_ordered(attempt, integer_between(value, 0, MAX_INTEGER))
        case PlanOp.DESCRIBE:
            shape, strides = attempt.objects[step.source + 1], attempt.objects[step.source + 2]
            return _add_object(
                attempt, describe_objects(ArrayForm.at(step.a), value, shape, strides)
            )
        case PlanOp.TENSOR:
            return _add_object(attempt, describe_tensor(attempt, ArrayForm.at(step.a), value))
    return _perform_on_array(attempt, step, target, Words.at(data_of(value)))


def _perform_on_array(attempt: Attempt, step: PlanStep, target: Words, array: Words) -> int:
    match step.op:
        case PlanOp.LOCATED:
            return is_located(attempt, array[ADDRESS])
        case PlanOp.ADDRESS:
            target[0] = array[ADDRESS]
            return array[FORM] == step.a and not array[ADDRESS] & step.b
        case PlanOp.WORD:
            target[0] = array[step.a]
            return 1
        case PlanOp.WORD_IS:
            return array[step.a] == step.b
        case PlanOp.WORD_IS_NOT:
            return array[step.a] != step.b
        case PlanOp.WORD_MULTIPLE:
            return not max(array[step.a], -array[step.a]) % step.b
        case PlanOp.THREADS:
            target[0] = attempt.threads
            return attempt.threads <= array[SIZE] // step.b
        case PlanOp.APART:
            other = Words.at(data_of(attempt.objects[step.a]))
            return array[END] <= other[ADDRESS] or other[END] <= array[ADDRESS]
    return 0


def _add_object(attempt: Attempt, new_reference: int) -> int:
    if not new_reference:
        return 0
    attempt.objects[attempt.object_count] = new_reference
    attempt.object_count += 1
    return 1


def _add_borrowed(attempt: Attempt, value: int) -> int:
    Py_IncRef(value)
    return _add_object(attempt, value)


def _write_float(target: Words, value: int) -> int:
    """A NaN is a miss, since Python's releases differ in how they narrow its payload."""
    double = PyFloat_AsDouble(value)
    if double == _MINUS_ONE and PyErr_Occurred():
        return 0
    single = target[0] = to_float_bits(double)
    return single & _FLOAT_EXPONENT != _FLOAT_EXPONENT or double << 1 >> 1 == _INFINITY


def _copy_bytes(target: Words, value: int, size: int) -> int:
    view = Words.at(reserve(_BUFFER_BYTES))
    if PyObject_GetBuffer(value, address_of(view), 0):
        return 0
    is_whole = view[_BUFFER_LENGTH] == size
    if is_whole:
        memcpy(address_of(target), view[0], size)
    PyBuffer_Release(address_of(view))
    return is_whole


def _write_index_space(attempt: Attempt, target: Words) -> int:
    target[0] = attempt.threads
    for axis in range(1, attempt.axes):
        target[2 * axis - 1] = attempt.shape[axis]
        target[2 * axis] = _ALL_ONES // attempt.shape[axis]
    return 1


def _place_shared(attempt: Attempt, step: PlanStep, target: Words, value: int) -> int:
    length = integer_between(value, 0, MAX_EXTENT)
    offset = (attempt.shared_bytes + step.a - 1) & -step.a
    attempt.shared_bytes = offset + length * step.b
    target[0] = offset
    target[1] = length
    return length >= 0 and attempt.shared_bytes <= MAX_EXTENT
