"""Replaces each function's checks with as few branches as give the same faults.

A check that is proved is dropped. The others are grouped: a check joins the one before it if
the code between them is quiet, and its operands can be computed there. A group takes one branch,
and only a thread that fails it works out which check came first.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from kernelabi.compiler.bounds import effects, linear, loops, symbols
from kernelabi.compiler.bounds.listing import CheckCall, ListedBlock, Listing
from kernelabi.compiler.bounds.meaning import Meaning
from kernelabi.compiler.bounds.writing import Copier, Writer

_MAX_GROUP = 24
_FUNCTION = re.compile(r"^(define .*\n(?:[^}].*\n|\n)*})", re.MULTILINE)


@dataclass
class CheckGroup:
    copier: Copier  # It computes the later checks at the place of the first.
    written: list[CheckCall]
    copied: list[CheckCall]
    passed: str  # The label of the code that follows.


def with_cheap_checks(ir: str, maths: Collection[str], unwinds: bool = False) -> str:
    """Rewrite a module from `emit.in_registers`. `maths` names functions that have no effect."""
    parts, quiet = _FUNCTION.split(ir), set(maths)
    for n in reversed(range(1, len(parts), 2)):  # Most functions come after their callers.
        if f'call void @"{symbols.REQUIRE}"' in parts[n]:
            parts[n] = _Rewriter(Listing(parts[n]), quiet, unwinds).text()
        if parts[n].startswith("define internal") and symbols.RECORD_FAULT not in parts[n]:
            function = Listing(parts[n])
            if effects.is_quiet(function, quiet):
                quiet.add(function.symbol)
    return "".join(parts) + loops.METADATA


class _Rewriter:
    def __init__(self, function: Listing, quiet: Collection[str], unwinds: bool) -> None:
        self._function, self._quiet = function, quiet
        self._meaning = Meaning(function)
        self._out = Writer(function, unwinds)

    def text(self) -> str:
        groups = {block: list(self._groups(block)) for block in self._function.ordered}
        # A handler with one caller is shorter inline, but an internal function may be copied.
        is_alone = sum(map(len, groups.values())) == 1 and not self._function.result
        # A kernel keeps its flag only if it calls a function, which may have faults of its own.
        self._out.inlines_handler = is_alone and symbols.STOPPED not in self._function.definitions
        for block, found in groups.items():
            if len(found) == 1 and self._move_out_of_loop(block, found[0]):
                found.clear()
        for block, found in groups.items():
            for successor in block.successors if found else ():
                block.hand_over(successor, found[-1].passed)
        lines = [self._function.heading]
        for block in self._function.blocks.values():
            lines += self._lines(block, groups.get(block, []))
        return "\n".join([*lines, *self._out.added, "}"])

    def _groups(self, block: ListedBlock) -> Iterator[CheckGroup]:
        group, start = None, 0
        for check in block.checks:
            known = self._meaning.before[block, check.position]
            if known.proves(self._meaning.condition(check.test)):
                continue
            copy = None
            if group and len(group.written) < _MAX_GROUP:
                is_quiet = self._is_quiet(block, start, check.position)
                copy = group.copier.check(check) if is_quiet else None
            if group and copy:
                group.written.append(check)
                group.copied.append(copy)
            else:
                group = CheckGroup(
                    self._copier(block, check.position), [check], [check], self._out.name()
                )
                yield group
            start = check.position

    def _copier(self, block: ListedBlock, position: int) -> Copier:
        return Copier(self._out, lambda d: d.block is not block or d.position < position)

    def _is_quiet(self, block: ListedBlock, start: int, stop: int) -> bool:
        return effects.are_quiet(block.lines[start:stop], self._function, self._quiet)

    def _needed(self, block: ListedBlock, group: CheckGroup) -> dict[CheckCall, CheckCall]:
        """Return the checks that imply the rest, with their copies. `x[i - 1]` and `x[i + 1]`
        imply `x[i]`."""
        meaning, known = self._meaning, self._meaning.before[block, group.written[0].position]
        kept = dict(zip(group.written, group.copied, strict=True))
        lengths = {check: meaning.value(check.fault[-1]) for check in kept}
        for check in group.written:
            others = (c.test for c in kept if c is not check and lengths[c] == lengths[check])
            given = linear.all_of(*map(meaning.condition, others))
            if given is not linear.TRUE and known.assuming(given).proves(
                meaning.condition(check.test)
            ):
                del kept[check]
        return kept

    def _move_out_of_loop(self, body: ListedBlock, group: CheckGroup) -> bool:
        loop = loops.around(body, self._meaning)
        if not loop or loop.head.checks:
            return False
        if not all(self._is_quiet(block, 0, -1) for block in (loop.head, body)):
            return False
        return loops.move_out(self._out, loop, group.written, list(self._needed(body, group)))

    def _lines(self, block: ListedBlock, groups: list[CheckGroup]) -> list[str]:
        """Write a block without its checks, split by a branch where each group begins."""
        lines = [f"{block.label[1:]}:"]
        starts = {group.written[0].position: group for group in groups}
        dropped = {check.position for check in block.checks}
        for position, line in enumerate(block.lines):
            if group := starts.get(position):
                lines += group.copier.lines
                tests = [copy.test for copy in self._needed(block, group).values()]
                holds = self._out.all_of(lines, tests, group.written[0].location)
                self._out.branch(lines, holds, group.passed, group.copied)
            elif position not in dropped:
                lines.append(line)
        return lines
