"""Makes a sanitized kernel follow undefined bits from memory and shuffles to where they matter.

Each register that may hold such bits gets a shadow register, which further operations compute just
before the kernel's own. Bitwise operations and selections are followed bit by bit, so bit-fields,
padding and loads that the compiler hoisted stay clean. Any other result is undefined as a whole. A
branch, an address or an atomic's operand is checked here, and a store in `support.watching`.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from kernelabi.devices.cpu import instructions
from kernelabi.devices.cpu.code import (
    BranchLabel,
    FlatFunction,
    MemoryOperand,
    Op,
    Operand,
    Register,
    VariableAddress,
    VectorOperand,
    items_of,
    readers_of,
)
from kernelabi.devices.cpu.emission.instruction import TYPES
from kernelabi.devices.cpu.instructions.table import Effect
from kernelabi.devices.cpu.support import watched
from kernelabi.ptx.syntax import Integer

# These move bits about, so the same operation moves their shadows. Each has its number of data
# inputs, after which come those that say where the bits go.
_MOVES = {
    "mov": 1,
    "cvt": 1,
    "shl": 1,
    "shr": 1,
    "bfe": 1,
    "bfi": 2,
    "prmt": 2,
    "selp": 2,
    "shf": 2,
}
_LOGIC = ("and", "or", "xor", "not", "add", "sub")
_DEFINED = Integer(0)


def add_shadows(functions: Sequence[FlatFunction], fresh: Callable[[int], Register]) -> None:
    """Calls pass the shadows of their words as further words."""
    result_counts = {function.name: len(function.results) for function in functions}
    for function in functions:
        shadows = _Shadows(function, fresh, result_counts)
        function.body = [new for item in function.body for new in shadows.instrumented(item)]
        function.parameters += [shadows.register(each) for each in function.parameters]
        function.results += [shadows.register(each) for each in function.results]


def _type_of(op: Op) -> str:
    return next((name for name in reversed(op.modifiers) if name in TYPES), "")


def _is_source(op: Op) -> bool:
    if op.opcode == "ld":
        spaces = (each.storage.space for each in op.leaves() if isinstance(each, VariableAddress))
        is_constant = "const" in op.modifiers or "param" in spaces
        return not is_constant and _type_of(op) != "b128"
    return op.opcode == "call" or (op.opcode == "shfl" and "sync" in op.modifiers) or _is_matrix(op)


def _is_matrix(op: Op) -> bool:
    return op.opcode not in instructions.CONTROL and instructions.effect(op) is Effect.JOINS


def _is_bitwise(op: Op) -> bool:
    if op.opcode in ("mov", "selp"):
        return _type_of(op) != "b128"
    is_plain = {"sat", "cc", "pack", "relu"}.isdisjoint(op.modifiers)
    is_integer = all(
        name[0] in "bsup" and "f" not in name and "x" not in name
        for name in op.modifiers
        if name in TYPES
    )
    return (op.opcode in _MOVES or op.opcode in _LOGIC) and is_plain and is_integer


class _Shadows:
    def __init__(
        self, function: FlatFunction, fresh: Callable[[int], Register], results: dict[str, int]
    ) -> None:
        self._fresh, self._result_counts = fresh, results
        self._readers = readers_of(function.ops())
        self._writers: defaultdict[int, list[Op]] = defaultdict(list)
        for op in function.ops():
            for register in op.results:
                self._writers[register.number].append(op)
        self._returned = {each.number for each in function.results}
        sources = [each for op in function.ops() if _is_source(op) for each in op.results]
        sources += [*function.parameters, *function.results]
        # A selection passes on only the shadow that it picks, also of values that were computed.
        selections = (op for op in function.ops() if op.opcode == "selp" and _is_bitwise(op))
        exact = self._reach([*sources, *(op.results[0] for op in selections)], _is_bitwise)
        self._shadows = {
            number: fresh(each.bits if number in exact else 1)
            for number, each in self._reach(sources, lambda op: not _is_source(op)).items()
        }

    def _reach(
        self, sources: Iterable[Register], passes: Callable[[Op], bool]
    ) -> dict[int, Register]:
        found = {each.number: each for each in sources}
        for register in (pending := list(found.values())):
            for op in self._readers[register.number]:
                for result in op.results if passes(op) else ():
                    if result.number not in found:
                        found[result.number] = result
                        pending.append(result)
        return found

    def register(self, register: Register) -> Register:
        return self._shadows[register.number]

    def _of(self, operands: Iterable[Operand | None]) -> list[Register]:
        leaves = (each for operand in operands if operand is not None for each in items_of(operand))
        numbers = (each.number for each in leaves if isinstance(each, Register))
        return [self._shadows[number] for number in numbers if number in self._shadows]

    def _bits(self, op: Op, operand: Operand, before: list[Op]) -> Operand:
        """An operand's shadow with the operand's own width."""
        if isinstance(operand, VectorOperand):
            return VectorOperand(tuple(self._bits(op, item, before) for item in operand.items))
        if not isinstance(operand, Register) or operand.number not in self._shadows:
            return _DEFINED
        if (shadow := self.register(operand)).bits == operand.bits:
            return shadow
        before.append(op.derive("undefined.any", [wide := self._fresh(operand.bits)], [shadow]))
        return wide

    def instrumented(self, op: Op | BranchLabel) -> Iterator[Op | BranchLabel]:
        if isinstance(op, BranchLabel):
            yield op
            return
        if op.opcode in instructions.CONTROL or instructions.effect(op) is not Effect.PURE:
            unguarded = dataclasses.replace(op, guard=None)
            yield from self._use(unguarded, watched.BRANCH, [op.guard])
            bases = (each.base for each in op.inputs if isinstance(each, MemoryOperand))
            yield from self._use(op, watched.ADDRESS, bases)
        if op.opcode in ("atom", "red") and "cas" not in op.modifiers:
            yield from self._use(op, watched.RESULT, op.inputs[1:])
        elif op.opcode == "sust":
            yield from self._use(op, watched.RESULT, op.inputs[-1:])
        before: list[Op] = []
        if op.opcode == "st":
            op = self._store(op, before)
        elif not _is_source(op):
            self._compute(op, before)
        elif op.opcode == "ld":
            op = self._load(op)
        elif op.opcode == "call":
            op = self._call(op, before)
        elif _is_matrix(op):
            op = self._matrix(op, before)
        else:
            self._shuffle(op, before)
        yield from before
        yield op

    def _use(self, op: Op, use: int, operands: Iterable[Operand | None]) -> Iterator[Op]:
        if shadows := self._of(operands):
            yield op.derive("undefined.use", [], [Integer(use), *shadows])

    def _load(self, op: Op) -> Op:
        size = TYPES[_type_of(op)].bits // 8
        is_read = [bool(self._readers[r.number]) or r.number in self._returned for r in op.results]
        used = _byte_mask(is_read if len(is_read) > 1 else [True], size)
        notes = op.notes._replace(has_shadows=True, bytes=used)
        return dataclasses.replace(op, results=(*op.results, *self._of(op.results)), notes=notes)

    def _store(self, op: Op, before: list[Op]) -> Op:
        if len(op.inputs) < 2 or not self._of(op.inputs[1:2]) or _type_of(op) == "b128":
            return op
        items, bits = items_of(op.inputs[1]), TYPES[_type_of(op)].bits
        computed = _byte_mask([self._is_computed(item, bits) for item in items], bits // 8)
        shadows = self._bits(op, VectorOperand(items), before)
        notes = op.notes._replace(has_shadows=True, bytes=computed)
        if notes.mode & watched.PADDING and not self._are_moved(items):
            notes = notes._replace(mode=notes.mode & ~watched.PADDING)
        return dataclasses.replace(op, inputs=(*op.inputs, shadows), notes=notes)

    def _are_moved(self, operands: Iterable[Operand]) -> bool:
        """Whether they come from loads, calls or shuffles with no arithmetic on the way."""
        seen = {each.number for each in operands if isinstance(each, Register)}
        for number in (pending := list(seen)):
            for op in self._writers[number]:
                if _is_source(op):
                    continue
                if op.opcode not in (*_MOVES, "and", "or"):
                    return False
                reads = op.inputs[:2] if op.opcode == "selp" else op.reads()
                found = {each.number for each in reads if isinstance(each, Register)} - seen
                seen |= found
                pending += found
        return True

    def _is_computed(self, operand: Operand, bits: int) -> bool:
        """False for what may be a struct's bytes, copied or packed along with their padding."""

        def may_pack(op: Op) -> bool:
            if op.opcode == "ld":
                return TYPES[_type_of(op)].bits >= bits
            if op.opcode == "and":  # a mask of the low bits takes a field out
                masks = (each.value for each in op.inputs if isinstance(each, Integer))
                return not any(mask > 0 and not mask & mask + 1 for mask in masks)
            return op.opcode in ("mov", "or", "xor", "bfi", "prmt", "selp", "shfl", "call")

        writers = self._writers[operand.number] if isinstance(operand, Register) else []
        return bool(writers) and not any(map(may_pack, writers))

    def _call(self, op: Op, before: list[Op]) -> Op:
        unused = [self._fresh(32) for _ in range(self._result_counts[op.callee] - len(op.results))]
        results = (*op.results, *unused, *self._of(op.results))
        inputs = (*op.inputs, *(self._bits(op, each, before) for each in op.inputs))
        return dataclasses.replace(op, results=results, inputs=inputs)

    def _matrix(self, op: Op, before: list[Op]) -> Op:
        """Only the instruction knows which lanes its bits go to, so it gets all the shadows."""
        results = (*op.results, *self._of(op.results))
        inputs = (*op.inputs, *(self._bits(op, each, before) for each in op.inputs))
        notes = op.notes._replace(has_shadows=True)
        return dataclasses.replace(op, results=results, inputs=inputs, notes=notes)

    def _shuffle(self, op: Op, before: list[Op]) -> None:
        """The shadows go through a shuffle of their own, which adds those of absent lanes."""
        inputs = (self._bits(op, op.inputs[0], before), *op.inputs[1:])
        shadows, notes = self._of(op.results), op.notes._replace(has_shadows=True)
        before.append(dataclasses.replace(op, results=(*shadows[:1],), inputs=inputs, notes=notes))
        before.append(op.derive("undefined.any", shadows[1:]))

    def _compute(self, op: Op, before: list[Op]) -> None:
        results = self._of(op.results)
        if not results:
            return
        is_exact = [each.bits for each in results] == [each.bits for each in op.results]
        if not (is_exact and _is_bitwise(op) and self._of(op.inputs)):
            before.append(op.derive("undefined.any", results, self._of([*op.inputs, op.guard])))
            return
        count = _MOVES.get(op.opcode, len(op.inputs))
        data, control = op.inputs[:count], op.inputs[count:]
        shadows = [self._bits(op, each, before) for each in data]
        name, result = _type_of(op), results[0]
        raw = name if name == "pred" else f"b{TYPES[name].bits}"
        if deciding := self._of([*control, op.guard]):
            before.append(op.derive("undefined.any", [whole := self._fresh(result.bits)], deciding))
        if op.opcode in _MOVES:
            modifiers = (raw,) if op.opcode in ("mov", "selp") else op.modifiers
            before.append(
                op.derive(".".join((op.opcode, *modifiers)), results, (*shadows, *control))
            )
        elif op.opcode in ("and", "or"):
            before.append(op.derive(f"undefined.{op.opcode}.{raw}", results, (*data, *shadows)))
        elif op.opcode in ("add", "sub"):
            before.append(op.derive(f"undefined.add.{raw}", results, shadows))
        else:
            before.append(op.derive(f"or.{raw}", results, (shadows[0], shadows[-1])))
        if deciding and len(results) == 1 and result.bits > 8:
            before.append(op.derive(f"or.b{result.bits}", results, (result, whole)))


def _byte_mask(chosen: Sequence[bool], size: int) -> int:
    return sum(((1 << size) - 1) << index * size for index, each in enumerate(chosen) if each)
