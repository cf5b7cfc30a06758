"""Prototypes and calls, as the scanner found them, against the C functions of their names."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from kernelabi import ffi
from kernelabi.dwarf.functions import CFunction
from kernelabi.findings import Finding
from kernelabi.project.inventory import Inventory
from kernelabi.project.prototypes import Natives
from kernelabi.scan.facts import Facts, ForeignCall, Setting
from kernelabi.scan.models.foreign import PROTOTYPE
from kernelabi.scan.models.structures import SomePointer, lacks_fields
from kernelabi.scan.values import CValue, Number, Place, Symbol, fits, items_of
from kernelabi.tools.audit import choices
from kernelabi.tools.audit.tally import Tally

Check = Callable[[CFunction], Sequence[ffi.Problem]]

_SYSTEM = frozenset(
    """c m dl rt pthread System python msvcrt kernel32 user32 cuda nvcuda cudart nvrtc
    nvidia-ml""".split()  # noqa: SIM905
)
_LONGEST_EXAMPLE = 1 << 16  # in bytes, of an array that is made to stand for an argument
_DYNAMIC = "the text does not show to which function this is assigned"


def foreign_calls(facts: Facts) -> list[ForeignCall]:
    """Of the calls on objects that are not known, those that are likely to reach a library."""
    holders = {name for name, _ in facts.holders}

    def is_foreign(call: ForeignCall) -> bool:
        name, holder = call.function.name, call.function.holder
        if call.function.library or (holder, call.place.file) in facts.holders:
            return True
        is_typed = any(isinstance(each, CValue) for each in call.arguments or ())
        return name not in facts.definitions and (holder in holders or is_typed)

    return list(filter(is_foreign, facts.calls))


def symbols(facts: Facts) -> list[Symbol]:
    """The functions to look for in the project."""
    used = [
        *(setting.function for setting in facts.settings),
        *(call.function for call in foreign_calls(facts)),
        *(declared.function for declared in facts.cffi_functions),
    ]
    return [symbol for symbol in used if symbol and not _is_system(symbol)]


class Comparison:
    def __init__(self, inventory: Inventory, facts: Facts, natives: Natives, tally: Tally) -> None:
        self.types_reached: set[object] = set()  # that stand in a prototype which was compared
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
            self._setting(setting)
        for calls in self._calls.values():
            for call in calls:
                self._call(call)
            self._unset_restype(calls)
        for each in self._facts.cffi_functions:
            self._compare(each.function, each.place, "cdef", lambda f: ffi.check_cffi(f, each.type))  # noqa: B023
            self._reach(each.function, [each.type.result, *each.type.args])

    def _setting(self, setting: Setting) -> None:
        symbol, attribute, place = setting.function, setting.attribute, setting.place
        if symbol is None:
            self._tally.omit(attribute, _DYNAMIC, place)
        elif attribute not in PROTOTYPE:
            is_function = symbol.library or symbol.name in self._natives.functions
            if is_function and (message := ffi.ignored(attribute, symbol.name)):
                finding = Finding("warning", "misspelt-attribute", message, *place, symbol.name)
                self._tally.findings.append(finding)
        elif attribute == "restype":
            restype = _type(setting.value)
            self._compare(symbol, place, attribute, lambda f: ffi.check_restype(f, restype))
            self._reach(symbol, [restype])
        elif setting.value is not None and items_of(setting.value) is None:
            self._tally.omit(symbol.name, "the text does not show its `argtypes`", place)
        elif (argtypes := _argtypes(setting.value)) is not None:
            counts = (call.arguments for call in self._calls.get(symbol.name, ()))
            goes_on = any(each is None or len(each) > len(argtypes) for each in counts)
            self._compare(
                symbol,
                place,
                attribute,
                lambda f: ffi.check_argtypes(f, argtypes, calls_supply_rest=goes_on),
            )
            self._reach(symbol, argtypes)

    def _call(self, call: ForeignCall) -> None:
        symbol = call.function
        declared = [setting.value for setting in self._settings_of(symbol, "argtypes")]
        if not symbol.library and symbol.name not in self._natives.functions:
            return  # it was only a guess
        if call.arguments is None:
            if not any(map(items_of, declared)):  # or ctypes holds the call to those
                self._tally.omit(symbol.name, "a call has `*arguments`", call.place)
            return
        arguments = list(map(_example, call.arguments))
        hidden = [ffi.UNKNOWN] * len(arguments)
        if call.argtypes is None or items_of(call.argtypes) is not None:
            declared = [call.argtypes]
        elif not declared:
            declared = [hidden if self._may_be_set(symbol, "argtypes") else None]
        options = [
            _argtypes(v) if v is None or items_of(v) is not None else hidden for v in declared
        ]
        distinct = {tuple(each or ()): each for each in options}.values()

        def check(function: CFunction) -> Sequence[ffi.Problem]:
            return choices.mildest(ffi.check_call(function, arguments, each) for each in distinct)

        self._compare(symbol, call.place, "call", check)
        self._reach(symbol, [each.type for each in call.arguments if isinstance(each, CValue)])

    def _unset_restype(self, calls: Sequence[ForeignCall]) -> None:
        """Said once for each library, at the first call whose result is used."""
        by_use = sorted(calls, key=lambda call: not call.uses_result)
        for call in {call.function.library: call for call in reversed(by_use)}.values():
            symbol, used = call.function, call.uses_result
            if self._settings_of(symbol, "restype"):
                continue
            verdicts = {
                origin: ffi.check_restype(function, ffi.UNSET, is_used=used)
                for origin, function in self._exports.of(symbol).items()
            }
            if _is_system(symbol) or not verdicts or not all(verdicts.values()):
                continue
            if self._may_be_set(symbol, "restype"):
                self._tally.omit(symbol.name, "its `restype` may be set out of sight", call.place)
            else:
                self._report(symbol, call.place, "restype", choices.mildest(verdicts.values()))

    def _may_be_set(self, symbol: Symbol, attribute: str) -> bool:
        """Whether an assignment to a function that the text does not show may reach this one."""
        name, facts = symbol.name, self._facts
        is_handed_on = name in facts.handed_on or any(fits(name, p) for p in facts.patterns)
        unplaced = self._settings.get(("", attribute), ())
        return any(fits(name, each.pattern) if each.pattern else is_handed_on for each in unplaced)

    def _settings_of(self, symbol: Symbol, attribute: str) -> list[Setting]:
        def may_be_same(other: Symbol | None) -> bool:
            stems = [each.library.stems for each in (symbol, other) if each and each.library]
            return len(stems) < 2 or not all(stems) or not stems[0].isdisjoint(stems[1])

        return [
            s for s in self._settings.get((symbol.name, attribute), ()) if may_be_same(s.function)
        ]

    def _compare(self, symbol: Symbol, place: Place, what: str, check: Check) -> None:
        candidates = self._exports.of(symbol)
        if _is_system(symbol) or not candidates:
            reason = self._natives.obstacles.get(symbol.name, "no native file declares it")
            reason = "its library is the system's" if _is_system(symbol) else reason
            self._tally.omit(symbol.name, reason, place)
            return
        try:
            problems = choices.best({origin: check(f) for origin, f in candidates.items()})
        except choices.Undecided as error:
            self._tally.omit(symbol.name, str(error), place)
            return
        self._tally.count("C function", symbol.name, None)
        self._tally.count("call" if what == "call" else "declaration", symbol.name, (what, place))
        self._tally.sources.update(origin.file for origin in candidates)
        self._report(symbol, place, what, problems)

    def _report(
        self, symbol: Symbol, place: Place, what: str, problems: Sequence[ffi.Problem]
    ) -> None:
        rule = "call-mismatch" if what == "call" else "prototype-mismatch"
        for problem in problems:
            if problem.severity == "note":
                reason = problem.message.partition("which was not compared: ")[2].removesuffix(".")
                part = "an argument of a call" if what == "call" else f"part of its `{what}`"
                self._tally.omit(symbol.name, f"{part} was left out, as {reason}", place)
            else:
                finding = Finding(problem.severity, rule, problem.message, *place, symbol.name)
                self._tally.findings.append(finding)

    def _reach(self, symbol: Symbol, types: Sequence[object]) -> None:
        if symbol.name in self._tally.subjects:
            self.types_reached.update(types)


def _is_system(symbol: Symbol) -> bool:
    stems = symbol.library.stems if symbol.library else frozenset()
    return bool(stems) and stems <= _SYSTEM


def _type(value: object) -> object:
    is_shown = isinstance(value, type) and value is not SomePointer and not lacks_fields(value)
    return value if is_shown or value is None else ffi.UNKNOWN


def _argtypes(value: object) -> list[object] | None:
    items = items_of(value)
    return None if items is None else list(map(_type, items))


def _example(value: object) -> object:
    """A real argument that is of the same type."""
    match value:
        case CValue(type=ctype, by_reference=by_reference):
            instance = _instance(ctype)
            return (
                ctypes.byref(instance) if by_reference and instance is not ffi.UNKNOWN else instance
            )
        case Number(type=kind) if kind in (int, float):
            return ffi.SOME_INT if kind is int else 0.0
        case str():
            return str(value)
    return value if isinstance(value, int | float | bytes | None) else ffi.UNKNOWN


def _instance(ctype: Any) -> Any:
    """A long array is cut short. A Structure with no fields yet could not be given them later."""
    if lacks_fields(ctype):
        return ffi.UNKNOWN
    try:
        if ctypes.sizeof(ctype) > _LONGEST_EXAMPLE and issubclass(ctype, ctypes.Array):
            element: Any = ctype._type_
            ctype = element * (_LONGEST_EXAMPLE // ctypes.sizeof(element))
        return ctype() if ctypes.sizeof(ctype) <= _LONGEST_EXAMPLE else ffi.UNKNOWN
    except TypeError:  # it is abstract
        return ffi.UNKNOWN
