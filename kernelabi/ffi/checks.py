"""Compares a prototype or a call with its C function, given real ctypes and cffi objects.

Each check gives a list of problems. A position with a "note" was not compared, so only an empty
list is a pass. `UNKNOWN` may stand for any argument or type, and `SOME_INT` for an argument.
"""

from __future__ import annotations

import ctypes
import difflib
import enum
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from kernelabi.dwarf.functions import CFunction, CParameter
from kernelabi.ffi import convention, fixes, operands, pointees
from kernelabi.ffi.operands import Operand
from kernelabi.ffi.problems import Mismatch, Problem
from kernelabi.findings import counted
from typelayout import Pointer
from typelayout.printing import format_type

if TYPE_CHECKING:
    from _cffi_backend import CType

# Each attribute of a ctypes function is listed with the names that people write for it by mistake.
_ATTRIBUTES = {
    "argtypes": ("argstype", "argumenttypes", "paramtypes", "parametertypes"),
    "restype": ("rettype", "returntype", "resulttype"),
    "errcheck": ("errorcheck", "checkerr", "checkerror"),
}
_MEANT = {word: right for right, words in _ATTRIBUTES.items() for word in (right, *words)}
_NUMBERS = frozenset(
    [ctypes.c_float, ctypes.c_double]
    + [vars(ctypes)[f"c_{sign}int{bits}"] for sign in ("", "u") for bits in (8, 16, 32, 64)]
)


class Restype(enum.Enum):
    UNSET = enum.auto()


UNSET = Restype.UNSET


def check_argtypes(
    function: CFunction, argtypes: Sequence[object] | None, *, calls_supply_rest: bool = False
) -> list[Problem]:
    """ctypes lets a call go on beyond its argtypes, so too few are wrong only if no call does."""
    if argtypes is None:
        return []
    problems: list[Problem] = []
    if not (calls_supply_rest and len(argtypes) < len(function.parameters)):
        problems += _count(function, len(argtypes), "argtypes has", fixes.argtypes(function))
    for position, argtype in enumerate(argtypes):
        host = operands.of_argtype(argtype)
        if found := _argument(function, position, host):
            fix = "use `ctypes.c_double`."
            if position < len(function.parameters):
                fix = fixes.argtype(function.parameters[position], position)
            facts = f"{_takes(function, position)}, and argtypes has {host.name}"
            problems.append(found.problem(facts, _struct_fix_or(found, fix), position))
    return _without_consequences(problems)


def check_restype(function: CFunction, restype: object, *, is_used: bool = True) -> list[Problem]:
    """With `UNSET`, ctypes reads an `int`. That seldom matters unless the result `is_used`."""
    native = function.result
    host: Operand | None
    if restype is UNSET:
        host, stated = operands.of_restype(ctypes.c_int), "with no restype ctypes reads an `int`"
    else:
        host = None if restype is None else operands.of_restype(restype)
        stated = f"restype is {host.name if host else None}"
    is_ignored = restype is UNSET and not (is_used and native)
    found = _result(function, None if is_ignored else host)
    if not found:
        return []
    facts = f"{_returns(function)}, and {stated}"
    return [found.problem(facts, _struct_fix_or(found, fixes.restype(function)))]


def check_call(
    function: CFunction, arguments: Sequence[object], argtypes: Sequence[object] | None
) -> list[Problem]:
    """Check what argtypes do not show: the count, undeclared arguments and actual pointees."""
    argtypes = argtypes or ()
    problems: list[Problem] = []
    if len(arguments) != len(argtypes) or len(arguments) < len(function.parameters):
        problems += _count(function, len(arguments), "the call has", fixes.call(function))
    for position, value in enumerate(arguments):
        found = None
        parameter = function.parameters[position] if position < len(function.parameters) else None
        if position >= len(argtypes):
            host = operands.of_value(value)
            found = _argument(function, position, host)
            if argtypes and not (found and found.severity == "error"):
                found = convention.beyond_argtypes(host) or found
            is_pointee = isinstance(host.layout, Pointer) and host.layout.target.size > 0
            fix = fixes.argtypes(function)
            if parameter is None:
                fix = "pass a `ctypes.c_double` for a float, and a `c_int` for a small integer."
            elif found and is_pointee and isinstance(parameter.layout, Pointer):
                fix = fixes.argument(parameter)
        if value is None and parameter and parameter.is_reference:
            host, found = operands.of_value(None), convention.NULL_REFERENCE
            fix = fixes.argument(parameter)
        if parameter and not found:
            argtype = argtypes[position] if position < len(argtypes) else None
            if seen := _actual_pointee(value, argtype, parameter):
                (host, found), fix = seen, fixes.argument(parameter)
        if found:
            facts = f"{_takes(function, position)}, and the call passes {host.name}"
            problems.append(found.problem(facts, _struct_fix_or(found, fix), position))
    return _without_consequences(problems)


def check_conversions(
    function: CFunction, arguments: Sequence[object], argtypes: Sequence[object]
) -> list[Problem]:
    """Find the numbers that ctypes would refuse for their argtypes when the call runs."""
    problems = []
    for position, (value, argtype) in enumerate(zip(arguments, argtypes, strict=False)):
        if isinstance(argtype, type) and argtype in _NUMBERS and type(value) in (*_NUMBERS, float):
            try:
                argtype.from_param(value)  # type: ignore[attr-defined]
            except TypeError:
                given = type(value).__name__
                facts = f"{_takes(function, position)}, and the call passes `{given}`"
                refusal = Mismatch("error", f"ctypes refuses that for `{argtype.__name__}`")
                problems.append(refusal.problem(facts, f"pass a `{argtype.__name__}`.", position))
    return problems


def check_cffi(function: CFunction, ctype: CType, *, is_compiled: bool = False) -> list[Problem]:
    """`ctype` is the type of a function, as `ffi.typeof` gives it.

    `is_compiled` means API mode. C then converts numbers, so only pointers are compared.
    """
    parameters, result = operands.cffi_callback(ctype)
    assert parameters is not None

    def is_checked(host: Operand | None) -> bool:
        return not is_compiled or (host is not None and isinstance(host.layout, Pointer))

    def worded(found: Mismatch, facts: str, position: int | None = None) -> Problem:
        fix = fixes.cdef_struct(found.layouts[1]) if found.layouts else fixes.cdef(function)
        return found.problem(facts, fix, position)

    problems = list(_count(function, len(parameters), "the cdef has", fixes.cdef(function)))
    for position, host in enumerate(parameters):
        if is_checked(host) and (found := _argument(function, position, host)):
            facts = f"{_takes(function, position)}, and the cdef has {host.name}"
            problems.append(worded(found, facts, position))
    problems = _without_consequences(problems)
    if is_checked(result) and (found := _result(function, result)):
        stated = result.name if result else "`void`"
        problems.append(worded(found, f"{_returns(function)}, and the cdef has {stated}"))
    return problems


def misspelling(attribute: str, function: str) -> str | None:
    """A warning if the attribute is a typo for one such as `argtypes`, since ctypes ignores it."""
    folded = attribute.lower().replace("_", "")
    close = difflib.get_close_matches(folded, _MEANT, n=1, cutoff=0.85)
    if attribute in _ATTRIBUTES or not close:
        return None
    return f"ctypes ignores `{attribute}` on `{function}`. Did you mean `{_MEANT[close[0]]}`?"


def _count(function: CFunction, given: int, source: str, fix: str) -> Iterator[Problem]:
    wanted = len(function.parameters)
    if given == wanted or (function.variadic and given > wanted):
        return
    takes = "at least " * function.variadic + counted(wanted, "argument")
    missing = ", ".join(_parameter(function, position) for position in range(given, wanted))
    surplus = f"that is {given - wanted} too many"
    reason = f"C would read garbage for {missing}" if missing else surplus
    facts = f"`{function.name}` takes {takes}, and {source} {given}"
    yield Mismatch("error", reason).problem(facts, fix)


def _without_consequences(problems: list[Problem]) -> list[Problem]:
    """A wrong count shifts the later arguments, so keep only the first mismatch after it."""
    return problems[:2] if problems and problems[0].position is None else problems


def _argument(function: CFunction, position: int, host: Operand) -> Mismatch | None:
    if position >= len(function.parameters):
        return convention.to_ellipsis(host) if function.variadic else None
    on_stack = host.value is not None and convention.is_on_stack(function, position)
    return convention.to_c(host, function.parameters[position], on_stack)


def _result(function: CFunction, host: Operand | None) -> Mismatch | None:
    """`host` is None if the result is not read."""
    native = function.result
    if host and native:
        return convention.from_c(host, CParameter("", native))
    if convention.is_in_memory(host.layout if host else native):
        return Mismatch("error", "a large struct is returned through a hidden first argument")
    if host and host.is_text:
        return Mismatch("error", "ctypes would read text from whatever address is left behind")
    if host and host.layout:
        return Mismatch("warning", "the result is garbage, which is harmless while nothing uses it")
    return None


def _actual_pointee(
    value: object, argtype: object, parameter: CParameter
) -> tuple[Operand, Mismatch] | None:
    """Compare what an argument really points to, if its type is `void*` or only a cast."""
    native = parameter.layout
    if not isinstance(native, Pointer) or not operands.may_show_pointee(value, argtype):
        return None
    if (array := operands.array_behind(value)) is not None:
        host = operands.of_dtype(array.dtype)
    elif argtype is ctypes.c_void_p:
        host = operands.of_value(value)
    else:
        return None
    if not isinstance(host.layout, Pointer):
        return None
    if host.callback:
        found = convention.to_c(host, parameter)
    else:
        found = pointees.judge(host.layout.target, native.target, host.extent, is_typed=False)
    if not found or found.severity == "note":
        return None
    if argtype is not None and convention.to_c(operands.of_argtype(argtype), parameter):
        return None  # `check_argtypes` reports this argument already.
    return host, found


def _struct_fix_or(found: Mismatch, fix: str) -> str:
    is_struct = found.layouts and found.layouts[1].fields
    return fixes.struct(*found.layouts) if found.layouts and is_struct else fix


def _returns(function: CFunction) -> str:
    result = format_type(function.result) if function.result else "void"
    return f"`{function.name}` returns `{result}`"


def _takes(function: CFunction, position: int) -> str:
    if position >= len(function.parameters):
        return f"`{function.name}` takes `...` for argument {position + 1}"
    native = format_type(function.parameters[position].layout)
    return f"`{function.name}` takes `{native}` for {_parameter(function, position)}"


def _parameter(function: CFunction, position: int) -> str:
    name = function.parameters[position].name
    return f"`{name}`" if name else f"argument {position + 1}"
