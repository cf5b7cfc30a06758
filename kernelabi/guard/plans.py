"""Recognises a launch that is just like one which passed, for a fraction of a verdict's cost.

A plan is one Python expression over the arguments. It pins whatever the verdict read: each
argument's type, an array's dtype, order and alignment, and an integer's range. Nothing is
remembered of a particular array. An argument that cannot be pinned gets its launch no plan.

The expression holds only our own words and numbers. Types and dtypes reach it as constants.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from kernelabi.abi import memory, scalars
from kernelabi.abi.arrays import ArrayView, structured_parts
from kernelabi.abi.signature import Signature
from kernelabi.guard import judging, strides
from kernelabi.guard.sending import Sent
from typelayout import Enum, Layout, Pointer, Scalar

_MOST_PLANS = 8
_PATIENCE = 32  # a kernel that has missed this often is planned for only once in as many misses


class _NoPlan(Exception):
    pass


class Plans:
    """Those of one kernel. `fit(arguments)` says whether any of them holds."""

    def __init__(self, signature: Signature) -> None:
        self.fit: Callable[[Sequence[Any]], bool] = never
        self._layouts = [parameter.kind.layout for parameter in signature.parameters]
        self._plans: list[_Plan] = []
        self._misses = 0

    def learn(self, arguments: Sequence[Any], sent: Sequence[Sent]) -> None:
        """These arguments have passed."""
        self._misses += 1
        is_weary = self._misses > _PATIENCE and self._misses % _PATIENCE
        if is_weary or len(arguments) != len(self._layouts):
            return
        try:
            plan = _Plan(f"plan{self._misses}_", arguments, sent, self._layouts)
        except _NoPlan:
            return
        self._plans = plans = [plan, *self._plans[: _MOST_PLANS - 1]]
        scope = {name: value for each in plans for name, value in each.constants.items()}
        exec(
            "def fit(arguments):\n"
            f"    if len(arguments) != {len(arguments)}: return False\n"
            f"    [{', '.join(plan.names)}] = arguments\n"
            f"    return {' or '.join(each.expression for each in plans)}",
            scope,
        )
        self.fit = scope["fit"]


def never(arguments: Sequence[Any]) -> bool:
    return False


class _Plan:
    def __init__(
        self, prefix: str, arguments: Sequence[Any], sent: Sequence[Sent], layouts: list[Layout]
    ) -> None:
        self.names = [f"a{index}" for index in range(len(arguments))]
        self.constants: dict[str, Any] = {}
        self._prefix = prefix
        # Whether a view passes depends on the other arrays' shapes, and on its strides' arguments.
        views = filter(None, map(judging.view_sent, sent))
        self._strides = set().union(*map(strides.telling_strides, views))
        tests = map(self._tests, self.names, arguments, sent, layouts)
        self.expression = " and ".join(test for each in tests for test in each) or "True"

    def _tests(self, name: str, argument: Any, sent: Sent, device: Layout) -> Iterator[str]:
        yield f"type({name}) is {self._constant(type(argument))}"
        if sent.array is not None:
            view = judging.view_sent(sent)
            if sent.array is not argument or view is None:
                raise _NoPlan
            yield from self._array(name, argument, view, device)
        elif isinstance(argument, int | np.integer):
            yield from self._integer(name, argument, device)
        elif isinstance(argument, np.void | np.ndarray):
            if self._strides or isinstance(device, Scalar | Enum | Pointer):  # its value was read
                raise _NoPlan
            yield from self._dtype(name, argument.dtype)
            yield f"{name}.shape == {argument.shape}"
        elif sent.is_address and argument is not None:
            if not isinstance(device, Pointer):
                raise _NoPlan
            yield from _aligned(_address(name, argument), device.target)
        elif not isinstance(argument, float | complex | np.number | np.bool_ | None):
            raise _NoPlan

    def _integer(self, name: str, argument: int | np.integer[Any], device: Layout) -> Iterator[str]:
        number = name if isinstance(argument, int) else f"int({name})"
        scalar = device.base if isinstance(device, Enum) else device
        if int(argument) in self._strides or not isinstance(scalar, Scalar | Pointer):
            yield f"{name} == {int(argument)}"
        elif isinstance(scalar, Pointer):
            yield from _aligned(number, scalar.target)
        elif scalar.kind in scalars.INTEGER_KINDS:
            allowed = scalars.integer_range(scalar)
            own = None if isinstance(argument, int) else np.iinfo(argument.dtype)
            if not (own and own.min in allowed and own.max in allowed):
                yield f"{allowed.start} <= {number} < {allowed.stop}"

    def _array(self, name: str, array: Any, view: ArrayView, device: Layout) -> Iterator[str]:
        if not isinstance(device, Pointer):
            yield f"len({name}.shape) == {len(view.shape)} and {name}.size > 1"
            device = device.fields[0].layout if device.fields else device
        if not isinstance(device, Pointer) or not isinstance(getattr(array, "dtype", 0), np.dtype):
            raise _NoPlan
        element = device.target
        yield from self._dtype(name, array.dtype)
        yield from _aligned(_address(name, array), element)
        if self._strides:
            yield f"{name}.shape == {view.shape} and {name}.strides == {view.strides}"
            return
        if hasattr(array, "_c_contiguous"):  # CuPy makes a new object for each use of `flags`
            yield f"{name}._c_contiguous"
        elif hasattr(getattr(array, "flags", None), "c_contiguous"):
            yield f"{name}.flags.c_contiguous"
        else:
            raise _NoPlan
        is_numbers = isinstance(view.element, Scalar) and memory.is_aggregate(element)
        if not memory.is_untyped(element) and (is_numbers or view.element.size != element.size):
            yield _same_rows(name, view, element)

    def _dtype(self, name: str, dtype: np.dtype[Any]) -> Iterator[str]:
        """Fields can be renamed in place, which gives that dtype a new tuple of names."""
        known = self._constant(dtype)
        if dtype.names:
            yield f"{name}.dtype is {known}"
        else:
            yield f"({name}.dtype is {known} or {name}.dtype == {known})"
        for part in structured_parts(dtype):
            yield f"{self._constant(part)}.names is {self._constant(part.names)}"

    def _constant(self, value: object) -> str:
        name = f"{self._prefix}{len(self.constants)}"
        self.constants[name] = value
        return name


def _same_rows(name: str, view: ArrayView, element: Layout) -> str:
    """Several of the array's numbers make up each of the kernel's elements."""
    count, rest = max(1, element.size // view.element.size), view.shape[1:]
    if len(view.shape) == 1:
        return f"len({name}.shape) == 1 and not {name}.shape[0] % {count}"
    if rest and math.prod(rest) % count == 0:
        return f"{name}.shape[1:] == {rest}"
    return f"{name}.shape == {view.shape}"


def _address(name: str, argument: Any) -> str:
    if hasattr(argument, "ptr"):  # a GPUArray or a MemoryPointer
        return f"({name}.ptr or 0)"
    if hasattr(getattr(argument, "data", None), "ptr"):  # CuPy's array
        return f"{name}.data.ptr"
    if hasattr(argument, "handle"):  # cuda.core's Buffer
        return f"int({name}.handle)"
    if hasattr(argument, "free") and hasattr(argument, "__int__"):  # PyCUDA's allocations
        return f"int({name})"
    raise _NoPlan


def _aligned(address: str, element: Layout) -> Iterator[str]:
    if element.align > 1:
        yield f"not {address} & {element.align - 1}"
