"""Recognises a launch that is just like one that passed, much faster than judging it again.

A plan is a list of steps, which `recogniser` runs as native code. A plan never refuses a launch. It
only checks that everything the verdict depended on is unchanged: each argument's type, an array's
dtype, order and alignment, and an integer's range. If no step can check some argument, the launch
gets no plan and is judged in full each time.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelabi.abi import numbers
from kernelabi.abi.kinds import PointerKind
from kernelabi.abi.signature import Signature
from kernelabi.abi.verify import memory, scalars
from kernelabi.arrays import strides
from kernelabi.arrays.views import FIRST_PAGE, ArrayView, structured_parts
from kernelabi.guard import judging, recogniser, sending
from kernelabi.guard.recogniser import Check
from kernelabi.guard.sending import Sent
from kernelabi.native.objects import MAX_INTEGER
from kernelabi.runtime.launch.fast.launcher import MAX_PLANS, is_worth_planning
from kernelabi.runtime.memory.descriptions import words
from typelayout import Enum, Layout, Pointer, Scalar
from typelayout.comparison import flexible

_ANY_VALUE_PASSES = float | complex | np.number | np.bool_ | None

Path = Sequence[str | int]  # These attributes and indices lead from an argument to a value.


class _NoPlan(Exception):
    pass


class Plans:
    """The plans of one kernel. `fit(arguments)` says whether the arguments match any of them."""

    def __init__(self, signature: Signature) -> None:
        self.fit: Callable[[Sequence[object]], object] = never
        self._signature = signature
        self._plans: tuple[object, ...] = ()
        self._misses = 0

    def learn(self, arguments: Sequence[object], sent: Sequence[Sent]) -> None:
        """Add a plan for arguments that have passed, if the kernel is launched often enough."""
        self._misses += 1
        if not is_worth_planning(self._misses) or len(arguments) != len(self._signature.parameters):
            return
        # OSError means that the system forbids executable memory.
        with contextlib.suppress(_NoPlan, OSError):
            newest = _CheckWriter(sent).plan(arguments, self._signature)
            plans = (newest, *self._plans[: MAX_PLANS - 1])
            self.fit, self._plans = _recogniser()(plans), plans


def never(arguments: Sequence[object]) -> bool:
    return False


@functools.cache
def _recogniser() -> Callable[[object], Callable[..., object]]:
    """Compile `recogniser`. The result takes plans, and returns a `fit` function for them."""
    from kernelabi.native import jit, objects  # This loads LLVM.

    (address,) = jit.load_library((objects, recogniser), ["recognise"]).values()
    return jit.builtin_factory("kernelabi_recognise", address, jit.ONE_ARGUMENT)


class _CheckWriter:
    """Writes steps for one argument after another. `_follow` fetches, and `_check_*` test."""

    def __init__(self, sent: Sequence[Sent]) -> None:
        self._sent = sent
        self._words: list[int] = []
        self._kept: list[object] = []  # Steps hold addresses, so their objects must stay alive.
        self._argument: object = None
        # The verdict on a strided array also depends on other shapes, and on integers like these.
        views = filter(None, map(judging.view_sent, sent))
        self._strides = set().union(*(strides.telling_strides(view) for view in views))

    def plan(self, arguments: Sequence[object], signature: Signature) -> tuple[bytes, object]:
        pairs = [p for p in signature._exclusive_pairs if all(arguments[n] is not None for n in p)]
        exclusive = {position for pair in pairs for position in pair}
        for index, self._argument in enumerate(arguments):
            self._step(Check.ARGUMENT, index, self._keep(type(self._argument)))
            kind, sent = signature.parameters[index].kind, self._sent[index]
            self._check_argument(sent, kind.layout)
            if isinstance(kind, PointerKind) and kind.reference:
                self._check_not_null(sent)
            if isinstance(kind, PointerKind) and index in exclusive:
                self._save_extent(sent, kind.element, 2 * index)
        for first, second in pairs:
            self._step(Check.APART, 2 * first, 2 * second)
        return words(len(arguments), len(self._words) // 3, *self._words), self._kept

    def _check_argument(self, sent: Sent, device: Layout) -> None:
        argument = self._argument
        if sent.array is not None:
            view = judging.view_sent(sent)
            if sent.array is not argument or view is None:
                raise _NoPlan
            self._check_array(view, device)
        elif isinstance(argument, np.timedelta64):  # numpy counts this as an integer.
            raise _NoPlan
        elif isinstance(argument, int | np.integer):
            self._check_integer(int(argument), device)
        elif isinstance(argument, np.void | np.ndarray):
            if self._strides or isinstance(device, Scalar | Enum | Pointer):
                raise _NoPlan  # The verdict depended on the contents.
            self._check_dtype()
            self._check_unchanged(Check.EQUAL, ["shape"])
        elif sent.is_address and argument is not None and isinstance(device, Pointer):
            if not sending.is_pycuda_allocation(argument):  # Those are always aligned.
                self._check_aligned(device.target, ["ptr"], ["handle"])
        elif not isinstance(argument, _ANY_VALUE_PASSES):
            raise _NoPlan

    def _paths_to_address(self) -> Sequence[Path]:
        argument = self._argument
        if isinstance(argument, int | np.integer) or sending.is_pycuda_allocation(argument):
            return [[]]
        return ["ptr"], ["handle"], ["data", "ptr"]

    def _check_not_null(self, sent: Sent) -> None:
        self._follow(*([["size"]] if sent.array is not None else self._paths_to_address()))
        self._step(Check.UNEQUAL, 0)

    def _save_extent(self, sent: Sent, element: Layout, slot: int) -> None:
        """Save the address and size for `APART`. The size of a strided view includes its gaps."""
        if slot + 1 >= recogniser.MAX_SLOTS:
            raise _NoPlan
        view = judging.view_sent(sent)
        if view and view.extent[0] != view.address:  # The view runs backwards.
            raise _NoPlan
        self._follow(*self._paths_to_address())
        self._step(Check.SAVE, slot)
        if view and not self._strides:
            self._follow(["nbytes"])
        else:
            size = view.extent[1] - view.address if view else max(element.size, 1)
            self._step(Check.CONSTANT, self._keep(size))
        self._step(Check.SAVE, slot + 1)

    def _check_integer(self, number: int, device: Layout) -> None:
        scalar = device.base if isinstance(device, Enum) else device
        if number in self._strides or not isinstance(scalar, Scalar | Pointer):
            self._check_unchanged(Check.EQUAL, [])
        elif isinstance(scalar, Pointer):
            self._step(Check.BETWEEN, *((FIRST_PAGE, MAX_INTEGER) if number else (0, 0)))
            self._step(Check.MULTIPLE, scalar.target.align)
        elif scalar.kind in numbers.INTEGER_KINDS:
            allowed = scalars.integer_range(scalar)
            self._step(Check.BETWEEN, max(allowed[0], ~MAX_INTEGER), min(allowed[-1], MAX_INTEGER))

    def _check_array(self, view: ArrayView, device: Layout) -> None:
        if not isinstance(device, Pointer):  # A struct such as `CArray` has a fixed number of axes.
            self._check_unchanged(Check.EQUAL, ["ndim"])
            device = device.fields[0].layout if device.fields else device
        if not isinstance(device, Pointer):
            raise _NoPlan
        element = device.target
        self._check_dtype()
        self._check_aligned(element, ["ptr"], ["data", "ptr"])
        if self._strides or flexible.fitted(element, view.element) is not element:
            self._check_unchanged(Check.EQUAL, ["shape"])
            self._check_unchanged(Check.EQUAL, ["strides"])
            return
        # CuPy's private attribute is faster, because `flags` makes a new object each time.
        self._check_unchanged(Check.SAME, ["_c_contiguous"], ["flags", "c_contiguous"])
        is_numbers = isinstance(view.element, Scalar) and memory.is_aggregate(element)
        if not memory.is_untyped(element) and (is_numbers or view.element.size != element.size):
            self._check_rows(view.shape, max(1, element.size // view.element.size))

    def _check_rows(self, shape: Sequence[int], count: int) -> None:
        """Check the shape of an array that has `count` numbers for each element of the kernel."""
        self._check_unchanged(Check.EQUAL, ["ndim"])
        if len(shape) == 1:
            self._follow(["shape", 0])
            self._step(Check.MULTIPLE, count)
            return
        may_vary = math.prod(shape[1:]) % count == 0
        for axis in range(1, len(shape)):
            self._check_unchanged(Check.EQUAL, ["shape", axis])
        if not may_vary or shape[0] == count:
            self._check_unchanged(Check.EQUAL, ["shape", 0])
        elif count > 1 and shape[-1] != count:  # A shape such as (3, n) would get a warning.
            self._follow(["shape", 0])
            self._step(Check.UNEQUAL, count)

    def _check_dtype(self) -> None:
        """The tuples of names are checked too, since a dtype's fields can be renamed in place."""
        dtype = self._follow(["dtype"])
        if not isinstance(dtype, np.dtype):
            raise _NoPlan
        self._step(Check.SAME if dtype.names else Check.EQUAL, self._keep(dtype))
        for part in structured_parts(dtype):
            self._step(Check.CONSTANT, self._keep(part))
            self._step(Check.SAME, self._keep(self._attribute(part, "names")))

    def _check_aligned(self, element: Layout, *paths_to_address: Path) -> None:
        self._follow(*paths_to_address)
        self._step(Check.MULTIPLE, element.align)

    def _check_unchanged(self, op: Check, *paths: Path) -> None:
        self._step(op, self._keep(self._follow(*paths)))

    def _follow(self, *paths: Path) -> object:
        """Fetch along the first of these paths that the argument has, and return the value."""
        value: Any = self._argument
        path = next((each for each in paths if not each or hasattr(value, str(each[0]))), None)
        if path is None:
            raise _NoPlan
        for key in path:
            if isinstance(key, int):
                self._step(Check.ITEM, self._keep(key))
            value = value[key] if isinstance(key, int) else self._attribute(value, key)
        return value

    def _attribute(self, owner: object, name: str) -> object:
        if not hasattr(owner, name):
            raise _NoPlan
        found = inspect.getattr_static(type(owner), name, None)
        if isinstance(found, types.GetSetDescriptorType):
            self._step(Check.GETTER, self._keep(found))
        else:
            self._step(Check.ATTRIBUTE, self._keep(name))
        return getattr(owner, name)

    def _step(self, op: Check, first: int, second: int = 0) -> None:
        self._words += op, first, second

    def _keep(self, value: object) -> int:
        self._kept.append(value)
        return id(value)
