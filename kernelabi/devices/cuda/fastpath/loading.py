"""The CUDA device's `FastPath`: it readies plans for the trampoline, and loads the trampoline."""

from __future__ import annotations

import ctypes
import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

from kernelabi.devices import plans, protocol
from kernelabi.devices.cuda.fastpath.structs import NativePlan
from kernelabi.devices.cuda.program import CudaFunction
from kernelabi.devices.cuda.wrapper import driver, is_intercepted
from kernelabi.devices.gpu.streams import Queues

_ENTRY_POINTS = (
    "cuLaunchKernel",
    "cuCtxGetCurrent",
    "cuCtxPushCurrent",
    "cuCtxPopCurrent",
    "cuStreamIsCapturing",
    "cuStreamGetCtx",
    "cuEventRecord",
    "cuPointerGetAttributes",
)


class CudaFastPath:
    def __init__(self, queues: Queues) -> None:
        self._queues = queues

    @property
    def is_available(self) -> bool:
        return not is_intercepted.value

    def load(self) -> bool:
        return _trampoline() is not None

    def prepare(self, function: protocol.Function, plan: plans.Plan) -> object:
        assert isinstance(function, CudaFunction)
        limits = plan.limits
        limits.max_shared_bytes = min(limits.max_shared_bytes, function.allowed_shared_bytes)
        steps = (plans.PlanStep * len(plan.steps))(*plan.steps)
        buffer = ctypes.create_string_buffer(plan.buffer)
        offsets = _words(plan.offsets)
        held = _words([each.array for each in (*plan.external_arrays, *plan.own_arrays)])
        hold, fail = functools.partial(self._hold, function, plan), function.raise_launch_error
        native = NativePlan(
            plan.epoch,
            plan.arguments,
            ctypes.addressof(limits),
            ctypes.addressof(steps),
            len(steps),
            ctypes.addressof(buffer),
            len(plan.buffer),
            ctypes.addressof(offsets),
            len(offsets),
            ctypes.addressof(held),
            len(plan.external_arrays),
            len(held),
            id(self._queues.lifetimes.open),
            id(hold),
            id(function),
            function.context.ordinal,
            function.handle,
            function.context.handle,
            id(fail),
            *_entry_points(),
        )
        return bytes(native), plan, steps, buffer, offsets, held, hold, fail

    def launcher(self, state: list[object]) -> Callable[..., object]:
        factory = _trampoline()
        assert factory
        return factory(state)

    def _hold(self, function: CudaFunction, plan: plans.Plan, *objects: Any) -> None:
        """Keep a queued launch's arrays alive. The last object is the handle of its stream."""
        stream = self._queues.borrow_stream(objects[-1])
        owners = [
            (objects[array], plans.bytes_in(objects[description]))
            for array, description in plan.external_arrays
        ]
        if not stream.is_tracked:
            owners += [(function, 0), *((objects[each.array], 0) for each in plan.own_arrays)]
        with self._queues.context.current():
            stream.hold(owners)


def _words(numbers: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(numbers))(*numbers)


@functools.cache
def _entry_points() -> list[int]:
    return [driver.address_of(name) for name in _ENTRY_POINTS]


@functools.cache
def _trampoline() -> Callable[[object], Callable[..., object]] | None:
    """A launch has been queued when this is called, so no failure here may reach its caller."""
    try:
        from kernelabi.devices.cuda.fastpath import external, shapes, steps, trampoline
        from kernelabi.native import jit, objects  # this loads LLVM

        _entry_points()
        jit.keep_forever((is_intercepted, plans.epoch, plans.in_flight))
        modules = objects, external, shapes, steps, trampoline
        (address,) = jit.load_library(modules, ["trampoline"]).values()
        return jit.builtin_factory("kernelabi_launch", address, jit.FASTCALL_WITH_KEYWORDS)
    except Exception as error:
        logging.getLogger("kernelabi").info("Every launch will take the Python path: %s", error)
        return None
