"""Writes the code that replaces checks: copies of their tests, and the way to the fault handler."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence

from kernelabi.compiler.bounds import meaning, symbols
from kernelabi.compiler.bounds.listing import REGISTER, CheckCall, DefiningLine, Listing

_MAX_DEPTH = 24
# The record is not among a kernel's arrays, so loads may move across a handler that returns.
_WRITES_NO_ARRAY = " memory(read, inaccessiblemem: readwrite)"
_REGISTER = re.compile(REGISTER)
_CANNOT_TRAP = re.compile(
    r"(add|sub|mul|and|or|xor|shl|ashr|lshr|icmp|select|zext|sext|trunc|extractvalue) "
    r"|udiv .*, [1-9]\d*$|call i64 @llvm\.sm(in|ax)\."
)


class Writer:
    """Collects the new blocks of one function."""

    def __init__(self, function: Listing, unwinds: bool) -> None:
        self.function = function
        self._unwinds = unwinds
        self.added: list[str] = []  # Whole blocks, which follow the function's own.
        self.inlines_handler = False
        self._serials = itertools.count()

    def name(self) -> str:
        return f"%bounds.{next(self._serials)}"

    def value(self, lines: list[str], instruction: str, location: str) -> str:
        name = self.name()
        lines.append(f"  {name} = {instruction}{location}")
        return name

    def all_of(self, lines: list[str], tests: Sequence[str], location: str) -> str:
        result, *others = tests
        for test in others:
            result = self.value(lines, f"and i1 {result}, {test}", location)
        return result

    def branch(
        self, lines: list[str], holds: str, passed: str, checks: Sequence[CheckCall]
    ) -> None:
        """Go on at label `passed` if `holds`, or else report the first of `checks` that fails.

        Each failure calls the handler. If they met in one block instead, its operands would be set
        on the fast path, and faulting threads could wait there for others that are at a barrier.
        """
        failed, location = self.name(), checks[0].location
        after = self.name() if self._unwinds and not self.inlines_handler else passed
        lines += [f"  br i1 {holds}, label {after}, label {failed}{location}", f"{failed[1:]}:"]
        fault, types = list(checks[-1].fault), symbols.FAULT.values()
        for check in reversed(checks[:-1]):
            for n, (type, own) in enumerate(zip(types, check.fault, strict=True)):
                if own != fault[n]:
                    choice = f"select i1 {check.test}, {type} {fault[n]}, {type} {own}"
                    fault[n] = self.value(lines, choice, check.location)
        arguments = ", ".join(f"{type} {each}" for type, each in zip(types, fault, strict=True))
        how = " alwaysinline" if self.inlines_handler else _WRITES_NO_ARRAY * self._unwinds
        lines.append(f"  call void @{symbols.RECORD_FAULT}({arguments}){how}{location}")
        if after != passed:
            self._rejoin(lines, holds, after, passed)
        lines += [*(self._returning() if self._unwinds else ["  unreachable"]), f"{passed[1:]}:"]

    def _rejoin(self, lines: list[str], holds: str, joined: str, passed: str) -> None:
        """Bring the failed threads back to the others, and only then let them leave.

        A GPU may put off a path that leaves until the rest of the warp has finished. By then a
        fault that this one caused could have taken the record. LLVM never copies a convergent call,
        so it cannot take the short cut.
        """
        leaving = self.name()
        lines += [f"  br label {joined}", f"{joined[1:]}:"]
        lines += ["  call void @llvm.sideeffect() convergent"]
        lines += [f"  br i1 {holds}, label {passed}, label {leaving}", f"{leaving[1:]}:"]

    def _returning(self) -> list[str]:
        result = self.function.result or "void"
        ending = "  ret void" if result == "void" else f"  ret {result} poison"
        return [f"  store i1 true, ptr {symbols.STOPPED}"] * bool(self.function.result) + [ending]


class Copier:
    """Computes checks at an earlier place, where only the registers that `is_ready` exist."""

    def __init__(self, out: Writer, is_ready: Callable[[DefiningLine], bool]) -> None:
        self.lines: list[str] = []  # They go to that place. LLVM drops those that nothing uses.
        self.copies: dict[str, str | None] = {}
        self._out, self._is_ready = out, is_ready

    def check(self, check: CheckCall) -> CheckCall | None:
        """Return nothing if the check needs what may not run early, such as a load."""
        operands = [self.operand(each, check.location) for each in (check.test, *check.fault)]
        test, *fault = (each or "" for each in operands)
        return check._replace(test=test, fault=tuple(fault)) if all(operands) else None

    def operand(self, operand: str, location: str, depth: int = 0) -> str | None:
        operand = self._out.function.source(operand)
        definition = self._out.function.definitions.get(operand)
        if not definition or self._is_ready(definition):
            return operand
        if operand not in self.copies:
            self.copies[operand] = self._copy(definition.text, location, depth)
        return self.copies[operand]

    def _copy(self, text: str, location: str, depth: int) -> str | None:
        if depth > _MAX_DEPTH or not (_CANNOT_TRAP.match(text) or meaning.POSITION.fullmatch(text)):
            return None
        copies = {used: self.operand(used, location, depth + 1) for used in _REGISTER.findall(text)}
        if not all(copies.values()):
            return None
        copy = _REGISTER.sub(lambda used: copies[used[0]] or "", text)
        return self._out.value(self.lines, copy, location)
