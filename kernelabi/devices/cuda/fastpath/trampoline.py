"""The native function behind `kernel[grid, block]`. It is the same for every kernel.

Python calls it as `trampoline(state, raw, *arguments)`, where `state` is the list
`[fallback, plans]` and each plan is a tuple that starts with the bytes of a `NativePlan`. It tries
the plans in turn, and calls `fallback(raw, *arguments)` if none fits. All that it writes lies on
its own stack, so threads share nothing but the plans, which never change.
"""

from __future__ import annotations

import ctypes

from kernelabi.abi.index_space import MAX_AXES
from kernelabi.devices.cuda.fastpath.shapes import read_config
from kernelabi.devices.cuda.fastpath.steps import perform
from kernelabi.devices.cuda.fastpath.structs import (
    ATTEMPT_BYTES,
    STATUS,
    STEP_BYTES,
    Attempt,
    NativePlan,
)
from kernelabi.devices.cuda.wrapper import is_intercepted
from kernelabi.devices.plans import (
    FIRST_ARGUMENT,
    MAX_BYTES,
    MAX_OBJECTS,
    MAX_SLOTS,
    PlanStep,
    epoch,
    in_flight,
)
from kernelabi.devices.protocol import DEFAULT_STREAM, PER_THREAD_STREAM
from kernelabi.native.cpython import (
    Py_DecRef,
    Py_IncRef,
    PyDict_GetItem,
    PyEval_RestoreThread,
    PyEval_SaveThread,
    PyLong_FromLongLong,
    PyObject_CallOneArg,
    PyObject_Vectorcall,
    PySequence_GetItem,
)
from kernelabi.native.language import (
    U8,
    WORD,
    LinkedAddress,
    Words,
    address_of,
    call,
    memcpy,
    reserve,
)
from kernelabi.native.objects import (
    MAX_INTEGER,
    NONE,
    clear_error,
    data_of,
    integer_between,
    items_of,
    length_of,
)

_IS_INTERCEPTED = LinkedAddress(ctypes.addressof(is_intercepted))
_EPOCH = LinkedAddress(ctypes.addressof(epoch))
_IN_FLIGHT = LinkedAddress(ctypes.addressof(in_flight))
_UNUSABLE_STREAM = -1  # in place of the driver's status: nothing was launched
_OWNERS, _EVENT = range(2)  # the items of an `OpenBatch`
_MISSED = 1  # this result says that no plan fits. It is no object's address, and 0 is an error
_OBJECTS_BYTES = (MAX_OBJECTS + 1) * WORD  # `_run` adds the stream's handle
_POINTERS_BYTES = MAX_SLOTS * WORD
_EXTENTS_BYTES = 6 * WORD
_SHAPE_BYTES = MAX_AXES * WORD


def trampoline(state: int, arguments: Words, count: int, keywords: int) -> int:
    result = _MISSED
    if count and not keywords and not U8.at(_IS_INTERCEPTED)[0]:
        plans = PySequence_GetItem(state, 1)
        for index in range(length_of(plans)):
            plan = NativePlan.at(data_of(items_of(items_of(plans)[index])[0]))
            if plan.epoch == Words.at(_EPOCH)[0] and plan.arguments == count - 1:
                result = _try(plan, arguments)
                if result != _MISSED:
                    break
        Py_DecRef(plans)
    if result == _MISSED:
        fallback = PySequence_GetItem(state, 0)
        result = PyObject_Vectorcall(fallback, address_of(arguments), count, keywords)
        Py_DecRef(fallback)
    return result


def _try(plan: NativePlan, arguments: Words) -> int:
    attempt = Attempt.at(reserve(ATTEMPT_BYTES))
    attempt.objects = Words.at(reserve(_OBJECTS_BYTES))
    attempt.extents = Words.at(reserve(_EXTENTS_BYTES))
    attempt.shape, attempt.axes = Words.at(reserve(_SHAPE_BYTES)), 0
    attempt.buffer = reserve(MAX_BYTES)
    attempt.plan, attempt.stream, attempt.is_external_stream = plan, DEFAULT_STREAM, 0
    given = attempt.object_count = FIRST_ARGUMENT + plan.arguments
    for index in range(plan.arguments):
        attempt.objects[FIRST_ARGUMENT + index] = arguments[1 + index]
    if read_config(attempt, plan.limits, arguments[0]) and _fits(attempt, plan):
        result = _run(attempt, plan)
    else:
        result = _MISSED if clear_error() else 0  # the Python path will report any ordinary error
    for index in range(given, attempt.object_count):
        Py_DecRef(attempt.objects[index])
    return result


def _fits(attempt: Attempt, plan: NativePlan) -> int:
    memcpy(attempt.buffer, plan.buffer, plan.buffer_bytes)
    for index in range(plan.step_count):
        if not perform(attempt, PlanStep.at(plan.steps + index * STEP_BYTES)):
            return 0
    # A step may have run Python code, and with it other threads.
    is_current = plan.epoch == Words.at(_EPOCH)[0]
    return is_current and attempt.shared_bytes <= plan.limits.max_shared_bytes


def _run(attempt: Attempt, plan: NativePlan) -> int:
    held = plan.held_count if attempt.is_external_stream else plan.external_count
    if not held and not attempt.is_external_stream:
        return _result(plan, _launch(attempt, plan, 0))
    key = PyLong_FromLongLong(
        attempt.stream if attempt.stream > PER_THREAD_STREAM else DEFAULT_STREAM
    )
    if not key:
        return 0
    attempt.objects[attempt.object_count] = key
    attempt.object_count += 1
    batch = PyDict_GetItem(plan.open_batches, key)
    Py_IncRef(batch)  # so that its event is not reused meanwhile
    event = integer_between(items_of(batch)[_EVENT], 0, MAX_INTEGER) if batch else 0
    status = _launch(attempt, plan, event)
    is_held = batch and batch == PyDict_GetItem(plan.open_batches, key)
    if status or (is_held and _holds_all(attempt, items_of(batch)[_OWNERS], held)):
        result = _result(plan, status)
    else:
        objects = address_of(attempt.objects)
        result = PyObject_Vectorcall(plan.hold, objects, attempt.object_count, 0)
    Py_DecRef(batch)
    return result


def _holds_all(attempt: Attempt, owners: int, count: int) -> int:
    """Whether the stream's open batch already keeps alive all that this launch needs."""
    for index in range(count):
        if not _holds(owners, attempt.objects[attempt.plan.held[index]]):
            return 0
    return not attempt.is_external_stream or _holds(owners, attempt.plan.owner)


def _holds(owners: int, value: int) -> int:
    identity = PyLong_FromLongLong(value)
    found = identity and PyDict_GetItem(owners, identity)
    Py_DecRef(identity)
    return found


def _launch(attempt: Attempt, plan: NativePlan, event: int) -> int:
    """Launch, and then record the event if there is one. Returns the driver's status."""
    Words.at(_IN_FLIGHT)[0] += 1
    # A launch waits while the queue is full, perhaps for a callback that needs the GIL.
    thread = PyEval_SaveThread()
    current = Words.at(reserve(WORD))
    current[0] = 0
    call(plan.get_context, current)  # if this fails, so does the push below, which reports it
    is_pushed = current[0] != plan.context
    status = call(plan.push_context, plan.context) & STATUS if is_pushed else 0
    if not status:
        is_usable = not attempt.is_external_stream or _is_usable(plan, attempt.stream)
        status = _launch_kernel(attempt, plan) if is_usable else _UNUSABLE_STREAM
        if event and not status:
            status = call(plan.record_event, event, attempt.stream) & STATUS
        popped = call(plan.pop_context, current) & STATUS if is_pushed else 0
        status = status if status else popped
    PyEval_RestoreThread(thread)
    Words.at(_IN_FLIGHT)[0] -= 1
    return status


def _is_usable(plan: NativePlan, stream: int) -> int:
    """Whether another library's stream is of our context, and is not being captured."""
    answer = Words.at(reserve(WORD))
    answer[0] = 0
    if call(plan.is_capturing, stream, answer) & STATUS or answer[0]:
        return 0
    return not call(plan.context_of_stream, stream, answer) & STATUS and answer[0] == plan.context


def _launch_kernel(attempt: Attempt, plan: NativePlan) -> int:
    pointers = Words.at(reserve(_POINTERS_BYTES))
    for index in range(plan.slot_count):
        pointers[index] = attempt.buffer + plan.offsets[index]
    n, shared, stream = attempt.extents, attempt.shared_bytes, attempt.stream
    function = plan.function
    status = call(
        plan.launch, function, n[0], n[1], n[2], n[3], n[4], n[5], shared, stream, pointers, 0
    )
    return status & STATUS


def _result(plan: NativePlan, status: int) -> int:
    if status == _UNUSABLE_STREAM:
        return _MISSED
    if status:
        code = PyLong_FromLongLong(status)
        raised = PyObject_CallOneArg(plan.fail, code) if code else 0
        Py_DecRef(code)
        return raised
    Py_IncRef(NONE)
    return NONE
