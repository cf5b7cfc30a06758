"""Reads a function as LLVM prints it, since llvmlite has no way to edit one in place.

Every value and block must have a name. Instructions stay text, and are parsed when asked for.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelabi.compiler.bounds import symbols

REGISTER = r'%(?:"[^"]*"|[-\w.$]+)'
OPERAND = rf"(?:{REGISTER}|-?\d+|true|false)"

_INTERNAL = re.compile(r'define internal (.+?) @"?([^"(]*)')
_TARGET = re.compile(rf"label ({REGISTER})")
_BRANCH = re.compile(rf"  br i1 ({OPERAND}), label ({REGISTER}), label ({REGISTER})")
_PHI = re.compile(rf"phi i\d+ (?:\[ {OPERAND}, {REGISTER} \](?:, )?)+")
_INCOMING = re.compile(rf"\[ ({OPERAND}), ({REGISTER}) \]")
_PART = re.compile(r"(extract|insert)value {[^{}]*} (\S+), (?:\w+ (.*), )?(\d+)")
CHECK = re.compile(
    rf'  call void @"{re.escape(symbols.REQUIRE)}"\(i1 ({OPERAND})'
    + "".join(f", {type} ({OPERAND})" for type in symbols.FAULT.values())
    + r"\)((?:, !dbg !\d+)?)"
)


class CheckCall(NamedTuple):
    position: int  # Among the lines of its block.
    test: str
    fault: tuple[str, ...]  # The operands that `symbols.FAULT` lists.
    location: str  # This ends an instruction that belongs to the check's line of source.


@dataclass(eq=False)
class ListedBlock:
    label: str  # With its `%`.
    lines: list[str] = field(default_factory=list)
    checks: list[CheckCall] = field(default_factory=list)
    successors: list[ListedBlock] = field(default_factory=list)
    predecessors: list[ListedBlock] = field(default_factory=list)
    test: str | None = None  # If set, it chooses the first successor when true, or else the second.
    order: int = -1  # In reverse postorder, where a block comes after its dominators.
    dominator: ListedBlock | None = None  # The immediate one.

    def dominates(self, other: ListedBlock | None) -> bool:
        while other and other.order > self.order:
            other = other.dominator
        return other is self

    def redirect(self, successor: ListedBlock, first: str, last: str) -> None:
        """Lead the edge to `successor` through new blocks, from label `first` to label `last`."""
        self.lines[-1] = _TARGET.sub(
            lambda found: f"label {first}" if found[1] == successor.label else found[0],
            self.lines[-1],
        )
        self.hand_over(successor, last)

    def hand_over(self, successor: ListedBlock, label: str) -> None:
        """Tell the phis of `successor` that what came from this block now comes from `label`."""
        for position, line in enumerate(successor.lines):
            if " = phi " not in line:
                break
            successor.lines[position] = line.replace(f", {self.label} ]", f", {label} ]")


class DefiningLine(NamedTuple):
    text: str  # The instruction, without its result and its metadata.
    block: ListedBlock
    position: int


class Listing:
    def __init__(self, text: str) -> None:
        self.heading, *lines, _ = text.split("\n")
        internal = _INTERNAL.match(self.heading)
        self.result, self.symbol = internal.groups() if internal else ("", "")  # If it is internal.
        self.blocks: dict[str, ListedBlock] = {}
        self.definitions: dict[str, DefiningLine] = {}
        self._sources: dict[str, str] = {}
        for line in filter(None, lines):
            if not line.startswith(" "):
                block = ListedBlock("%" + line.partition(":")[0])
                self.blocks[block.label] = block
                continue
            if line.startswith("  %"):
                name, _, rest = line[2:].partition(" = ")
                self.definitions[name] = DefiningLine(
                    rest.partition(", !")[0], block, len(block.lines)
                )
            elif check := CHECK.fullmatch(line):
                test, *fault, location = check.groups()
                block.checks.append(CheckCall(len(block.lines), test, tuple(fault), location))
            if line.startswith(("    ", "  ]")):  # A `switch` takes several lines.
                block.lines[-1] += "\n" + line
            else:
                block.lines.append(line)
        self.ordered = self._order()  # The blocks that can be reached.
        self._find_dominators()

    def text_of(self, operand: str) -> str:
        """Return the instruction that defines a register, or "" for a parameter or a constant."""
        definition = self.definitions.get(operand)
        return definition.text if definition else ""

    def source(self, operand: str) -> str:
        """Return the register or constant that a part of a slice was made from, or `operand`."""
        trail = []
        while operand not in self._sources and (inserted := self._inserted(operand)):
            trail.append(operand)
            operand = inserted
        found = self._sources.get(operand, operand)
        self._sources.update(dict.fromkeys(trail, found))
        return found

    def incoming(self, register: str) -> list[tuple[str, ListedBlock]]:
        """Return an integer phi's operands with their blocks, or nothing for another register."""
        definition = self.definitions.get(register)
        if not definition or not _PHI.fullmatch(definition.text):
            return []
        return [(value, self.blocks[label]) for value, label in _INCOMING.findall(definition.text)]

    def _inserted(self, operand: str) -> str | None:
        wanted = _PART.fullmatch(self.text_of(operand))
        if not wanted or wanted[1] != "extract":
            return None
        part = _PART.fullmatch(self.text_of(wanted[2]))
        while part and part[1] == "insert":
            if part[4] == wanted[4]:
                return part[3] if re.fullmatch(OPERAND, part[3] or "") else None
            part = _PART.fullmatch(self.text_of(part[2]))
        return None

    def _order(self) -> list[ListedBlock]:
        for block in self.blocks.values():
            block.successors = [self.blocks[label] for label in _TARGET.findall(block.lines[-1])]
            if (branch := _BRANCH.match(block.lines[-1])) and branch[2] != branch[3]:
                block.test = branch[1]
        entry = next(iter(self.blocks.values()))
        path: list[tuple[ListedBlock, Iterator[ListedBlock]]] = [(entry, iter(entry.successors))]
        finished = []
        while path:
            block, successors = path[-1]
            if (successor := next(successors, None)) is None:
                finished.append(path.pop()[0])
                continue
            if not successor.predecessors:
                path.append((successor, iter(successor.successors)))
            successor.predecessors.append(block)
        for order, block in enumerate(reversed(finished)):
            block.order = order
        return finished[::-1]

    def _find_dominators(self) -> None:
        """This is the iteration of Cooper, Harvey and Kennedy."""
        entry, *others = self.ordered
        has_changed = True
        while has_changed:
            has_changed = False
            for block in others:
                common, *rest = (p for p in block.predecessors if p.dominator or p is entry)
                for other in rest:
                    while common is not other:
                        earlier, later = sorted((common, other), key=lambda each: each.order)
                        assert later.dominator
                        common, other = earlier, later.dominator
                has_changed |= block.dominator is not common
                block.dominator = common
