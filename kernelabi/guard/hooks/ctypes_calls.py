"""Verifies each ctypes call against its C function, with the prototype of that moment.

Every ctypes function is a `CFuncPtr`, whenever and however it was made, so replacing that class's
`__call__` reaches them all. The rules are asked once for each kind of call: a function's address,
its prototype, the types of the arguments, and the few traits of their values that matter. Later
calls of that kind cost two or three dictionary lookups.
"""

from __future__ import annotations

import contextlib
import ctypes
import dis
import gc
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from kernelabi import ffi
from kernelabi.dwarf.functions import CFunction
from kernelabi.errors import AbiError
from kernelabi.ffi.operands import BYREF, FUNCTION, is_offset
from kernelabi.ffi.traits import Trait, traits
from kernelabi.guard import patching
from kernelabi.guard.libraries import Libraries
from kernelabi.guard.session import CALLS, Session

MAX_KINDS = 1024  # of calls that are remembered for one function


class _Plan(NamedTuple):
    """For the calls of one function with one prototype and one list of argument types."""

    traits: Sequence[tuple[int, Trait]]
    by_line: bool  # the verdict, or where it is reported, depends on who calls
    counts: dict[Hashable, bool]  # by traits, whether a call that goes ahead was verified


@dataclass(slots=True)
class _Target:
    functions: Sequence[CFunction]
    plans: dict[Hashable, _Plan] = field(default_factory=dict)
    callers: dict[int, object] = field(default_factory=dict)  # keeps the ids of code objects theirs


class _Prototype(NamedTuple):
    argtypes: Sequence[object] | None
    restype: object
    has_paramflags: bool  # ctypes then makes up the arguments itself


@contextlib.contextmanager
def hook(module: ModuleType, session: Session) -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    call = FUNCTION.__call__
    guard = _Guard(session, Libraries(session.settings, call))
    load = vars(module)["_dlopen"]

    def loading(*arguments: Any) -> Any:
        guard.targets.clear()  # the new library may lie where a closed one did
        return load(*arguments)

    with (
        patching.replaced(module, "_dlopen", loading),
        patching.replaced(FUNCTION, "__call__", guard.calling(call)),
    ):
        yield


class _Guard:
    def __init__(self, session: Session, libraries: Libraries) -> None:
        self.session = session
        self.libraries = libraries
        self.targets: dict[Hashable, _Target | None] = {}  # None: its calls are let through
        self._busy: set[int] = set()  # the threads that are judging

    def calling(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """Each line of this costs every call some tens of nanoseconds."""
        targets, session, judge, get_frame = self.targets, self.session, self.judge, sys._getframe
        unseen = _Target(())

        def __call__(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            target = targets.get((bytes(function), getattr(function, "__name__", None)), unseen)
            if target is not None:
                try:
                    kind = function.restype, *(function.argtypes or ()), None, *map(type, arguments)
                    readers, by_line, counts = target.plans[kind]
                    key: tuple[Hashable, ...] = ()
                    for position, read in readers:
                        key += (read(arguments[position]),)
                    if by_line:
                        frame = get_frame(1)
                        key += (id(frame.f_code), frame.f_lasti)
                    is_verified = counts[key]
                except (KeyError, TypeError, ValueError):
                    is_verified = None
                if is_verified is None:
                    is_verified = judge(function, arguments)
                session.verified[CALLS] += is_verified
            return call(function, *arguments, **keywords)

        return __call__

    def judge(self, function: Any, arguments: Sequence[object]) -> bool:
        """Whether the call is verified. Raises AbiError if it may not go ahead."""
        __tracebackhide__ = True
        thread = threading.get_ident()
        if thread in self._busy:  # a finaliser or an import has interrupted the rules
            return False
        self._busy.add(thread)
        try:
            frame = sys._getframe(1).f_back
            target = self._target(function, frame)
            return target is not None and self._judge(target, function, arguments, frame)
        finally:
            self._busy.discard(thread)

    def _target(self, function: Any, frame: FrameType | None) -> _Target | None:
        address, name = key = bytes(function), getattr(function, "__name__", None)
        if (target := self.targets.get(key)) is None:
            if not frame or not frame.f_globals.get("__name__", "").startswith("kernelabi."):
                found = self.libraries.look_up(int.from_bytes(address, sys.byteorder), name)
                target = _Target(found.functions) if found.functions else None
                if found.obstacle:
                    self.session.unverified(found.subject, found.obstacle)
            self.targets[key] = target
        return target

    def _judge(
        self, target: _Target, function: Any, arguments: Sequence[object], frame: FrameType | None
    ) -> bool:
        __tracebackhide__ = True
        prototype = _prototype(function)
        verdicts = [
            _verdict(each, prototype, arguments, function, frame) for each in target.functions
        ]
        problems = min(verdicts, key=_gravity)
        self._report(target.functions[0].name, function, problems)
        is_verified = all(problem.severity == "warning" for _, problem in problems)
        # `byref(x, offset)` tells less than `byref(x)` does, and has the same traits.
        bare = [
            ctypes.byref(each._obj) if isinstance(each, BYREF) and is_offset(each) else each  # type: ignore[attr-defined]
            for each in arguments
        ]
        is_typical = all(a is b for a, b in zip(arguments, bare, strict=True)) or verdicts == [
            _verdict(each, prototype, bare, function, frame) for each in target.functions
        ]
        if is_typical:
            is_doubtful = function.restype is ctypes.c_int and any(
                ffi.check_restype(each, ffi.UNSET) for each in target.functions
            )
            with contextlib.suppress(TypeError):  # an argtype need not be hashable
                _remember(
                    target, function, arguments, frame, is_doubtful or bool(problems), is_verified
                )
        return is_verified

    def _report(
        self, name: str, function: Any, problems: Sequence[tuple[str, ffi.Problem]]
    ) -> None:
        __tracebackhide__ = True
        for attribute in list(getattr(function, "__dict__", ())):
            if meant := ffi.misspelling(attribute):
                message = f"ctypes ignores `{attribute}` on `{name}`. Did you mean `{meant}`?"
                self.session.warn(message, "misspelt-attribute", name)
        for rule, problem in sorted(problems, key=lambda each: each[1].severity == "error"):
            if problem.severity == "note":
                self.session.unverified(name, problem.message)
            elif problem.severity == "warning":
                self.session.warn(problem.message, rule, name)
            else:
                error = AbiError(problem.message, differences=problem.differences)
                self.session.refuse(error, rule, name)


def _remember(
    target: _Target,
    function: Any,
    arguments: Sequence[object],
    frame: FrameType | None,
    by_line: bool,
    is_verified: bool,
) -> None:
    """Under the keys that `__call__` looks up."""
    if len(target.plans) >= MAX_KINDS:
        target.plans.clear()
    argtypes = function.argtypes or ()
    kind = function.restype, *argtypes, None, *map(type, arguments)
    plan = target.plans.get(kind)
    if plan is None or by_line > plan.by_line or len(plan.counts) >= MAX_KINDS:
        readers = traits(target.functions, arguments, _prototype(function).argtypes or ())
        plan = target.plans[kind] = _Plan(readers, by_line, {})
    key = tuple(read(arguments[position]) for position, read in plan.traits)
    if plan.by_line and frame:
        target.callers[id(frame.f_code)] = frame.f_code
        key += (id(frame.f_code), frame.f_lasti)
    plan.counts[key] = is_verified


def _verdict(
    native: CFunction,
    prototype: _Prototype,
    arguments: Sequence[object],
    function: Any,
    frame: FrameType | None,
) -> list[tuple[str, ffi.Problem]]:
    """Each problem, after the rule that it breaks."""
    argtypes, restype, has_paramflags = prototype
    is_short = len(argtypes or ()) < len(arguments)
    declared = ffi.check_argtypes(native, argtypes or None, calls_supply_rest=is_short)
    result = ffi.check_restype(native, restype)
    if result and function.restype is ctypes.c_int:
        is_used = function.errcheck is not None or _uses_result(frame)
        if not ffi.check_restype(native, ffi.UNSET, is_used=is_used):
            result = []
    passed = [] if has_paramflags else ffi.check_call(native, arguments, argtypes)
    return [
        *(("prototype-mismatch", problem) for problem in declared + result),
        *(("call-mismatch", problem) for problem in passed),
    ]


def _gravity(problems: Sequence[tuple[str, ffi.Problem]]) -> list[int]:
    severities = [problem.severity for _, problem in problems]
    return [severities.count(severity) for severity in ("error", "note", "warning")]


def _prototype(function: Any) -> _Prototype:
    """What ctypes will really go by. Its attributes hide some of that, but not from the collector.

    Setting `argtypes` makes a tuple of converters, so a later change to the list has no effect.
    """
    argtypes, restype = function.argtypes, function.restype
    held = gc.get_referents(function)
    tuples = [each for each in held if type(each) is tuple and each is not argtypes]
    for converters in tuples:
        if argtypes is not None and all(map(callable, converters)):
            argtypes = [getattr(each, "__self__", ffi.UNKNOWN) for each in converters]
    is_stated = hasattr(function, "_argtypes_") or any(each is restype for each in held)
    return _Prototype(
        argtypes,
        ffi.UNSET if restype is ctypes.c_int and not is_stated else restype,
        any(each and type(each[0]) is tuple for each in tuples),
    )


def _uses_result(frame: FrameType | None) -> bool:
    if frame is None:
        return False
    later = (each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
    return next((each.opname for each in later), None) != "POP_TOP"
