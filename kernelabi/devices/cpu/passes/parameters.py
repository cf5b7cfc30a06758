"""Turns the `.param` variables of functions and calls into 32-bit registers.

A call then has plain inputs and results, whatever its types. A parameter whose address is taken
is copied to local memory first, as on a GPU.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from kernelabi.devices.cpu.code import (
    NOWHERE,
    BranchLabel,
    FlatFunction,
    MemoryOperand,
    Op,
    Operand,
    Register,
    Untranslatable,
    VariableAddress,
    VariableInstance,
    VectorOperand,
    items_of,
)
from kernelabi.devices.cpu.passes.names import ModuleSymbols, Resolved
from kernelabi.ptx.syntax import TYPE_SIZES, Float, Integer, Variable

MAX_PARAMETER_BYTES = 1 << 15


def word_count(variables: Sequence[Variable]) -> int:
    return sum(-(-variable.size // 4) for variable in variables)


def split_parameters(symbols: ModuleSymbols, resolved: Resolved) -> FlatFunction:
    function = resolved.function
    splitter = _Splitter(symbols)
    prologue: list[Op] = []
    epilogue: list[Op] = []
    if not function.is_entry:
        function.parameters = splitter.receive(NOWHERE, resolved.parameters, prologue)
        function.results = splitter.send(NOWHERE, resolved.results, epilogue)
        prologue += splitter.spill(function, resolved.parameters)
    end = BranchLabel()
    body: list[Op | BranchLabel] = [*prologue]
    for item in function.body:
        if isinstance(item, BranchLabel):
            body.append(item)
        elif item.opcode == "ret" and not function.is_entry:
            body.append(item.derive("bra", inputs=[end]))
        else:
            body += splitter.rewrite(item)
    function.body = [*body, end, *epilogue]
    return function


def _registers(operand: Operand) -> list[Register]:
    return [item for item in items_of(operand) if isinstance(item, Register)]


def _pieces(operands: Sequence[Operand]) -> Iterator[Operand]:
    """Take vectors apart. Narrow elements stay together as far as they share a word."""
    for operand in operands:
        if not isinstance(operand, VectorOperand):
            yield operand
        elif (step := 32 // max((each.bits for each in _registers(operand)), default=32)) > 1:
            starts = range(0, len(operand.items), step)
            yield from (VectorOperand(operand.items[start : start + step]) for start in starts)
        else:
            yield from operand.items


def _move(piece: Operand, words: Sequence[Register]) -> str:
    packed = sum(each.bits for each in _registers(piece))
    return f"mov.b{packed if isinstance(piece, VectorOperand) else 32 * len(words)}"


class _Splitter:
    def __init__(self, symbols: ModuleSymbols) -> None:
        self._symbols = symbols
        self._words: dict[VariableInstance, list[Register]] = {}
        self._spilled: dict[VariableInstance, VariableInstance] = {}

    def send(self, op: Op, operands: Sequence[Operand], moves: list[Op]) -> list[Register]:
        """The words that hold some operands after `moves`."""
        words = []
        for operand in _pieces(operands):
            own = self._words_of(operand)
            if not isinstance(operand, VariableAddress):
                moves.append(op.derive(_move(operand, own), own, [operand]))
            words += own
        return words

    def receive(self, op: Op, operands: Sequence[Operand], moves: list[Op]) -> list[Register]:
        """The words from which `moves` fill some operands."""
        words = []
        for operand in _pieces(operands):
            own = self._words_of(operand)
            if registers := _registers(operand):
                source = VectorOperand((*own,)) if len(own) > 1 else own[0]
                moves.append(op.derive(_move(operand, own), registers, [source]))
            words += own
        return words

    def spill(self, function: FlatFunction, parameters: Sequence[Operand]) -> Iterator[Op]:
        ops = (op for op in function.ops() if op.opcode != "call")
        taken = {
            each.storage for op in ops for each in op.inputs if isinstance(each, VariableAddress)
        }
        for parameter in parameters:
            if isinstance(parameter, VariableAddress) and parameter.storage in taken:
                variable, words = parameter.storage.variable, self._words_of(parameter)
                padded = dataclasses.replace(
                    variable, size=4 * len(words), align=max(4, variable.align)
                )
                copy = self._spilled[parameter.storage] = VariableInstance(padded, "local")
                for index, word in enumerate(words):
                    yield NOWHERE.derive(
                        "st.local.b32", [], [MemoryOperand(VariableAddress(copy), 4 * index), word]
                    )

    def _words_of(self, operand: Operand) -> list[Register]:
        match operand:
            case VariableAddress(storage) if storage.space == "words":
                if storage.variable.size > MAX_PARAMETER_BYTES:
                    raise Untranslatable(f"has a parameter of over {MAX_PARAMETER_BYTES} bytes")
                if storage not in self._words:
                    count = word_count([storage.variable])
                    self._words[storage] = [self._symbols.register(32) for _ in range(count)]
                return self._words[storage]
            case Register(bits=bits) | Float(width=bits):
                return [self._symbols.register(32) for _ in range(-(-bits // 32))]
            case Integer() | VectorOperand():
                return [self._symbols.register(32)]
        raise Untranslatable("passes something that is neither a register nor a `.param`")

    def rewrite(self, op: Op) -> list[Op]:
        match op.opcode, op.inputs:
            case "call", (VectorOperand(results), VectorOperand(arguments), *target):
                before: list[Op] = []
                after: list[Op] = []
                inputs = (*self.send(op, arguments, before), *target)
                outputs = (*self.receive(op, results, after),)
                return [*before, dataclasses.replace(op, results=outputs, inputs=inputs), *after]
            case "ld" | "st", (
                MemoryOperand(VariableAddress(storage) as symbol, offset),
                *values,
            ) if storage.space == "words" and storage not in self._spilled:
                return list(self._access(op, self._words_of(symbol), offset, values))
        if self._spilled:
            op = dataclasses.replace(op, inputs=tuple(map(self._redirect, op.inputs)))
        return [op]

    def _redirect(self, operand: Operand) -> Operand:
        match operand:
            case VariableAddress(storage, offset) if storage in self._spilled:
                return VariableAddress(self._spilled[storage], offset)
            case MemoryOperand(base, offset):
                return MemoryOperand(self._redirect(base), offset)
        return operand

    def _access(
        self, op: Op, words: list[Register], start: int, values: Sequence[Operand]
    ) -> Iterator[Op]:
        type_ = next((name for name in op.modifiers if name in TYPE_SIZES), "b8")
        size = TYPE_SIZES[type_]
        stored = values[0].items if values and isinstance(values[0], VectorOperand) else values
        for index in range(len(stored or op.results)):
            offset = start + index * size
            own = words[offset // 4 : (offset + size + 3) // 4]
            if offset < 0 or offset % min(size, 4) or 4 * len(own) < size:
                raise Untranslatable("reaches outside its parameter", op.source)
            field = [Integer(offset % 4 * 8), Integer(size * 8)]
            if stored and size >= 4:
                yield op.derive(f"mov.{type_}", own, [stored[index]])
            elif stored:
                yield op.derive("bfi.b32", own, [stored[index], *own, *field])
            elif size >= 4:
                yield op.derive(f"mov.{type_}", [op.results[index]], [VectorOperand((*own,))])
            else:
                kind = "s" if type_[0] == "s" else "u"
                yield op.derive(f"bfe.{kind}32", [op.results[index]], [*own, *field])
