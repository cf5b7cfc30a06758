"""A kernel between passes: PTX's instructions, with every name resolved to what it means."""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelabi.ptx.syntax import Float, Instruction, Integer, Module, Variable

_FIRST_FUNCTION_ADDRESS = 0x100


class Untranslatable(Exception):
    """The cause, and the instruction to blame once it is known."""

    def __init__(self, cause: str, source: Instruction | None = None) -> None:
        super().__init__(cause)
        self.source = source


@dataclass(frozen=True, slots=True)
class Register:
    number: int  # unique in a translation
    bits: int  # 1 for a predicate
    negated: bool = False
    step: int = 0  # the operand is what the register holds, plus this for each lane before its own
    wraps: bool = True  # whether adding the steps may overflow


@dataclass(frozen=True, slots=True)
class Special:
    """Such as `%tid.x`."""

    name: str


@dataclass(frozen=True, slots=True, eq=False)
class VariableInstance:
    """One instance of a variable. A function that is inlined twice has two of each local."""

    variable: Variable
    space: str  # as in PTX, except that a function's or a call's `.param` is "words"


@dataclass(frozen=True, slots=True)
class VariableAddress:
    """The address of a variable."""

    storage: VariableInstance
    offset: int = 0


@dataclass(frozen=True, slots=True)
class MemoryOperand:
    base: Operand
    offset: int = 0


@dataclass(frozen=True, slots=True)
class VectorOperand:
    items: tuple[Operand, ...]


@dataclass(frozen=True, slots=True, eq=False)
class BranchLabel:
    pass


Operand = (
    Register
    | Special
    | VariableAddress
    | MemoryOperand
    | VectorOperand
    | BranchLabel
    | Integer
    | Float
)


def items_of(operand: Operand) -> tuple[Operand, ...]:
    """The items in braces, or else the operand alone."""
    return operand.items if isinstance(operand, VectorOperand) else (operand,)


class Notes(NamedTuple):
    """What the sanitizer's passes have found out about an operation."""

    mode: int = 0  # further bits for the mode of its access
    bytes: int = -1  # as `support.watching.watch` takes them
    has_shadows: bool = False  # a load's follow its results, and a store's are its last input
    parameter: int = -1  # the index of the kernel's parameter that its address comes from


_NO_NOTES = Notes()


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    opcode: str
    modifiers: tuple[str, ...]
    results: tuple[Register, ...]
    inputs: tuple[Operand, ...]
    guard: Register | None
    source: Instruction | None
    callee: str = ""
    notes: Notes = _NO_NOTES

    def derive(
        self, mnemonic: str, results: Iterable[Register] = (), inputs: Iterable[Operand] = ()
    ) -> Op:
        """Another operation, under the same guard and on the same line."""
        opcode, *modifiers = mnemonic.split(".")
        return Op(opcode, (*modifiers,), (*results,), (*inputs,), self.guard, self.source)

    def leaves(self) -> Iterator[Operand]:
        """The inputs, with vectors and addresses taken apart."""
        for operand in self.inputs:
            yield from (operand.base,) if isinstance(operand, MemoryOperand) else items_of(operand)

    def reads(self) -> Iterator[Register]:
        """A guarded operation also reads its results, which some lanes keep."""
        yield from (leaf for leaf in self.leaves() if isinstance(leaf, Register))
        if self.guard:
            yield self.guard
            yield from self.results


NOWHERE = Op("", (), (), (), None, None)  # to derive operations that no line is to blame for


@dataclass
class FlatFunction:
    """A function as a flat list. Its arguments and results travel as 32-bit registers."""

    name: str
    is_entry: bool
    parameters: list[Register] = field(default_factory=list)
    results: list[Register] = field(default_factory=list)
    body: list[Op | BranchLabel] = field(default_factory=list)

    def ops(self) -> Iterator[Op]:
        return (item for item in self.body if isinstance(item, Op))


@dataclass(eq=False)
class BasicBlock:
    """Lanes go on to `taken` where `condition` holds or is absent; to None means that they end."""

    ops: list[Op] = field(default_factory=list)
    condition: Register | None = None
    taken: BasicBlock | None = None
    otherwise: BasicBlock | None = None
    index: int = 0  # in the order of execution
    depth: int = 0  # of loops

    def successors(self) -> list[BasicBlock]:
        return [block for block in (self.taken, self.otherwise) if block]


def function_addresses(module: Module) -> dict[str, int]:
    """Numbers that stand for functions, and at which no memory lies."""
    found = {name: _FIRST_FUNCTION_ADDRESS + 16 * n for n, name in enumerate(module.functions)}
    return found | {alias: found[name] for alias, name in module.aliases.items() if name in found}


def readers_of(ops: Iterable[Op]) -> defaultdict[int, list[Op]]:
    """For each register's number, the operations that read it."""
    readers: defaultdict[int, list[Op]] = defaultdict(list)
    for op in ops:
        for register in op.reads():
            readers[register.number].append(op)
    return readers


def bit_set(registers: Iterable[Register]) -> int:
    """Sets of registers, and of blocks, are the bits of an integer."""
    found = 0
    for register in registers:
        found |= 1 << register.number
    return found


def union(sets: Iterable[int]) -> int:
    return functools.reduce(operator.or_, sets, 0)


def members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
