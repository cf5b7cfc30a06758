"""Compares the ctypes and cffi prototypes and calls that the scanner found with the C functions.

The rules are those of `ffi`. This module decides which declaration and which `argtypes` apply to
each use, and notes what could not be compared.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from kernelabi import ffi
from kernelabi.dwarf.functions import CFunction
from kernelabi.findings import Finding
from kernelabi.project.inventory import Inventory
from kernelabi.project.prototypes import NativeDeclarations
from kernelabi.scan.facts import Facts, ForeignCall, Setting
from kernelabi.scan.models.foreign import PROTOTYPE
from kernelabi.scan.values import (
    UNKNOWN,
    CValue,
    NativeSymbol,
    SharedLibrary,
    SourceLine,
    fits,
    items_of,
)
from kernelabi.tools.audit import choices, examples
from kernelabi.tools.reports.tally import Tally, omission

Check = Callable[[CFunction], Sequence[ffi.Problem]]

_SYSTEM = frozenset(
    """c m dl rt pthread System python msvcrt kernel32 user32 cuda nvcuda cudart nvrtc
    nvidia-ml""".split()  # noqa: SIM905
)
_DYNAMIC = "the text does not show to which function this is assigned"


class _Use(NamedTuple):
    function: NativeSymbol
    place: SourceLine
    needs_result: bool


def foreign_calls(facts: Facts) -> list[ForeignCall]:
    """Selects the calls that are known or likely to reach a native library."""
    holders = {name for name, _ in facts.holders}

    def is_foreign(call: ForeignCall) -> bool:
        name, holder = call.function.name, call.function.holder
        if call.function.library or (holder, call.place.file) in facts.holders:
            return True
        is_typed = any(isinstance(each, CValue) for each in call.arguments or ())
        return name not in facts.definitions and (holder in holders or is_typed)

    return list(filter(is_foreign, facts.calls))


def symbols(facts: Facts) -> list[NativeSymbol]:
    """Lists the functions to look for in the project."""
    used = [
        *(setting.function for setting in facts.settings),
        *(option for setting in facts.settings for option in setting.options),
        *(call.function for call in foreign_calls(facts)),
        *(declared.function for declared in facts.cffi_functions),
    ]
    return [symbol for symbol in used if symbol and not _is_system(symbol)]


class Comparison:
    def __init__(
        self, inventory: Inventory, facts: Facts, natives: NativeDeclarations, tally: Tally
    ) -> None:
        self.types_reached: set[object] = set()  # the types in the compared prototypes
        self._facts, self._natives, self._tally = facts, natives, tally
        self._exports = choices.Exports(inventory, natives, symbols(facts))
        self._settings: defaultdict[tuple[str, str], list[Setting]] = defaultdict(list)
        for setting in facts.settings:
            name = setting.function.name if setting.function else ""
            self._settings[name, setting.attribute].append(setting)
        self._calls: defaultdict[str, list[ForeignCall]] = defaultdict(list)
        for call in foreign_calls(facts):
            self._calls[call.function.name].append(call)

    def run(self) -> None:
        for setting in self._facts.settings:
            self._tally.findings += self._setting(setting)
        calls = [call for same in self._calls.values() for call in same]
        self._tally.findings += choices.by_place((call, self._call(call)) for call in calls)
        for uses in self._uses():
            self._tally.findings += self._unset_restype(uses)
        for each in self._facts.cffi_functions:
            types = [each.type.result, *each.type.args]
            check = functools.partial(ffi.check_cffi, ctype=each.type, is_compiled=each.is_compiled)
            self._tally.findings += self._compare(each.function, each.place, "cdef", check, types)

    def _setting(self, setting: Setting) -> list[Finding]:
        symbol, attribute, place = setting.function, setting.attribute, setting.place
        if symbol is None and setting.options:
            each_option = (dataclasses.replace(setting, function=f) for f in setting.options)
            return list(choices.mildest(map(self._setting, each_option)))
        if symbol is None:
            return [omission(attribute, _DYNAMIC, place)]
        if attribute not in PROTOTYPE:
            is_function = symbol.library or symbol.name in self._natives.functions
            if is_function and (message := ffi.misspelling(attribute, symbol.name)):
                return [Finding("warning", "misspelt-attribute", message, *place, symbol.name)]
            return []
        check: Check
        if attribute == "restype":
            types = [examples.ctype_of(setting.value)]
            check = functools.partial(ffi.check_restype, restype=types[0])
        elif (argtypes := examples.argtypes_of(setting.value)) is not None:
            types, given = argtypes, (call.arguments for call in self._calls.get(symbol.name, ()))
            goes_on = any(each is None or len(each) > len(types) for each in given)
            check = functools.partial(ffi.check_argtypes, argtypes=types, calls_supply_rest=goes_on)
        elif setting.value is None:
            return []
        else:
            return [omission(symbol.name, "the text does not show its `argtypes`", place)]
        return self._compare(symbol, place, attribute, check, types)

    def _call(self, call: ForeignCall) -> list[Finding]:
        symbol = call.function
        if not symbol.library and symbol.name not in self._natives.functions:
            return []  # The call was only guessed to be foreign.
        if call.arguments is None:
            if any(items_of(each.value) for each in self._settings_of(symbol, "argtypes")):
                return []  # ctypes itself checks the call against `argtypes`.
            return [omission(symbol.name, "a call has `*arguments`", call.place)]
        arguments = list(map(examples.argument_of, call.arguments))
        options = self._possible_argtypes(call)

        def check(function: CFunction) -> Sequence[ffi.Problem]:
            return choices.mildest(
                ffi.check_call(function, arguments, each)
                + ffi.check_conversions(function, arguments, each)
                for each in options
            )

        types = [each.type for each in call.arguments if isinstance(each, CValue)]
        return self._compare(symbol, call.place, "call", check, types)

    def _possible_argtypes(self, call: ForeignCall) -> list[tuple[object, ...]]:
        """Returns the `argtypes` set just before the call, or else all that the project sets."""
        if call.argtypes is None or items_of(call.argtypes) is not None:
            values = [call.argtypes]
        elif not (values := [s.value for s in self._settings_of(call.function, "argtypes")]):
            values = [UNKNOWN if self._may_be_set(call.function, "argtypes") else None]
        hidden = [ffi.UNKNOWN] * len(call.arguments or ())
        shown = ([] if value is None else examples.argtypes_of(value) for value in values)
        return list(dict.fromkeys(tuple(hidden if each is None else each) for each in shown))

    def _uses(self) -> Iterator[list[_Use]]:
        """Yields each function's calls. With only `argtypes`, assume it is called elsewhere."""
        for calls in self._calls.values():
            yield [_Use(call.function, call.place, call.uses_result) for call in calls]
        for (name, attribute), settings in self._settings.items():
            if attribute == "argtypes" and name not in self._calls:
                yield [_Use(each.function, each.place, True) for each in settings if each.function]

    def _unset_restype(self, uses: Sequence[_Use]) -> Iterator[Finding]:
        """Reports a missing `restype` once per library, at the first use of the result."""
        first: dict[SharedLibrary | None, _Use] = {}
        for use in sorted(uses, key=lambda use: not use.needs_result):
            first.setdefault(use.function.library, use)
        for symbol, place, is_used in first.values():
            if _is_system(symbol) or self._settings_of(symbol, "restype"):
                continue
            functions = self._exports.of(symbol).values()
            verdicts = [ffi.check_restype(each, ffi.UNSET, is_used=is_used) for each in functions]
            if not verdicts or not all(verdicts):
                continue
            if self._may_be_set(symbol, "restype"):
                yield omission(symbol.name, "its `restype` may be set out of sight", place)
            else:
                yield from (
                    _finding(symbol, place, "restype", p) for p in choices.mildest(verdicts)
                )

    def _may_be_set(self, symbol: NativeSymbol, attribute: str) -> bool:
        """Whether an assignment to an unidentified function could set this one's attribute."""
        name, facts = symbol.name, self._facts
        is_handed_on = name in facts.escaped or any(fits(name, p) for p in facts.patterns)
        unplaced = self._settings.get(("", attribute), ())
        return any(fits(name, each.pattern) if each.pattern else is_handed_on for each in unplaced)

    def _settings_of(self, symbol: NativeSymbol, attribute: str) -> list[Setting]:
        def may_be_same(other: NativeSymbol | None) -> bool:
            stems = [each.library.stems for each in (symbol, other) if each and each.library]
            return len(stems) < 2 or not all(stems) or not stems[0].isdisjoint(stems[1])

        return [
            s for s in self._settings.get((symbol.name, attribute), ()) if may_be_same(s.function)
        ]

    def _compare(
        self,
        symbol: NativeSymbol,
        place: SourceLine,
        what: str,
        check: Check,
        types: Iterable[object],
    ) -> list[Finding]:
        """Runs `check` on the function's declarations. `types` are those Python names there."""
        if _is_system(symbol):
            return [omission(symbol.name, "its library is the system's", place)]
        if not (candidates := self._exports.of(symbol)):
            reason = self._natives.obstacles.get(symbol.name, "no native file declares it")
            return [omission(symbol.name, reason, place)]
        try:
            problems, build = choices.best({origin: check(f) for origin, f in candidates.items()})
        except choices.Undecided as error:
            return [omission(symbol.name, str(error), place)]
        self._tally.count("C function", symbol.name, None)
        self._tally.count("call" if what == "call" else "declaration", symbol.name, (what, place))
        self._tally.sources.update(origin.file for origin in candidates)
        self.types_reached.update(types)
        return choices.in_build((_finding(symbol, place, what, p) for p in problems), build)


def _finding(symbol: NativeSymbol, place: SourceLine, what: str, problem: ffi.Problem) -> Finding:
    if problem.severity == "note":
        reason = problem.message.partition("which was not compared: ")[2].removesuffix(".")
        part = "an argument of a call" if what == "call" else f"part of its `{what}`"
        return omission(symbol.name, f"{part} was left out, as {reason}", place)
    rule = "call-mismatch" if what == "call" else "prototype-mismatch"
    return Finding(problem.severity, rule, problem.message, *place, symbol.name)


def _is_system(symbol: NativeSymbol) -> bool:
    library = symbol.library
    return bool(library and library.stems and library.stems <= _SYSTEM and not library.is_local)
