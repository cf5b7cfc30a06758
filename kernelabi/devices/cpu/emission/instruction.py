"""One instruction as its translation sees it: typed inputs, modifiers, and results to write."""

from __future__ import annotations

import struct
from collections.abc import Iterable

from kernelabi.devices.cpu.code import (
    Op,
    Operand,
    Register,
    Special,
    Untranslatable,
    VariableAddress,
    VectorOperand,
    items_of,
)
from kernelabi.devices.cpu.emission import special
from kernelabi.devices.cpu.emission.context import FunctionContext
from kernelabi.devices.cpu.support import records
from kernelabi.native import ir
from kernelabi.native.ir import I64, U64, IrType, IrValue
from kernelabi.ptx.syntax import Float, Integer

# Floats narrower than 32 bits, and pairs, are carried as their bits.
TYPES = (
    {f"{k}{bits}": IrType(k.replace("b", "u"), bits) for k in "bsu" for bits in (8, 16, 32, 64)}
    | {"f32": ir.F32, "f64": ir.F64, "pred": ir.BOOL, "b128": ir.unsigned(128)}
    | dict.fromkeys(("f16", "bf16", "e4m3x2", "e5m2x2"), ir.U16)
    | dict.fromkeys(("f16x2", "bf16x2", "tf32", "u16x2", "s16x2"), ir.U32)
)


class InstructionContext:
    def __init__(self, context: FunctionContext, op: Op) -> None:
        self.context = context
        self.code = context.code
        self.op = op
        self.type_names = [name for name in op.modifiers if name in TYPES]

    @property
    def type(self) -> IrType:
        """The type of its inputs, which is the last type in its mnemonic."""
        return TYPES[self.type_names[-1]]

    def has(self, modifier: str) -> bool:
        return modifier in self.op.modifiers

    def choice(self, options: Iterable[str], default: str | None = None) -> str:
        """Which of some modifiers the instruction has."""
        found = next((name for name in self.op.modifiers if name in options), default)
        if found is None:
            raise Untranslatable(f"lacks one of .{', .'.join(options)}")
        return found

    def input(self, index: int, type: IrType | None = None) -> IrValue:
        return self.value(self.op.inputs[index], type or self.type)

    def inputs(self, type: IrType | None = None) -> list[IrValue]:
        return [self.value(operand, type or self.type) for operand in self.op.inputs]

    def vector(self, index: int, type: IrType) -> list[IrValue]:
        """The items of an input in braces."""
        return [self.value(item, type) for item in items_of(self.op.inputs[index])]

    def value(self, operand: Operand, type: IrType) -> IrValue:
        """A register that is wider than the type gives its low bits."""
        raw = ir.unsigned(type.bits)
        match operand:
            case Register():
                return self.context.read(operand).to(raw).view(type)
            case Integer(number):
                return self.code.constant(number != 0 if type == ir.BOOL else number, type)
            case Float(bits, width) if type.kind == "f" and width != type.bits:
                (number,) = struct.unpack(
                    "<f" if width == 32 else "<d", bits.to_bytes(width // 8, "little")
                )
                return self.code.constant(number, ir.F64).to(type)
            case Float(bits):
                return self.code.constant(bits, raw).view(type)
            case Special(name):
                return special.read(self.context, name).to(raw).view(type)
            case VariableAddress():
                return self._address(operand).to(raw).view(type)
            case VectorOperand(items):
                width = type.bits // len(items)
                parts = [self.value(item, ir.unsigned(width)).to(raw) for item in items]
                packed = parts[0]
                for index, part in enumerate(parts[1:], 1):
                    packed |= part << index * width
                return packed.view(type)
        raise Untranslatable("has an address or a label where a value belongs")

    def _address(self, symbol: VariableAddress) -> IrValue:
        """Shared addresses are offsets, which must fit 32 bits. All others are the host's."""
        context, code, space = self.context, self.code, symbol.storage.space
        if symbol.storage not in context.output.placement.offsets:
            raise Untranslatable(f"takes the address of `{symbol.storage.variable.name}`")
        offset = context.output.placement.offsets[symbol.storage]
        if space == "shared":
            return code.constant(offset + symbol.offset, U64)
        if space == "param":
            base = context.field(context.grid, records.Grid, "parameters") + offset
        elif space == "local":
            base = special.local_base(context) + (context.local_offset + offset)
        else:
            table = context.field(context.grid, records.Grid, "variables")
            base = code.load(code.pointer(table, 8 * offset), I64, invariant=True)
        return base + symbol.offset

    def result(self, *values: IrValue) -> None:
        """A register that is wider than the value gets it extended. Spare values are dropped."""
        guard = self.op.guard and self.context.read(self.op.guard)
        for index, register in enumerate(self.op.results):
            value = values[index]
            value = (value.bits() if value.type.kind == "f" else value).to(
                ir.unsigned(register.bits)
            )
            if guard:
                value = ir.select(guard, value, self.context.read(register))
            self.context.write(register, value)

    def call_for_lanes(self, name: str, *arguments: IrValue | int) -> None:
        context = self.context
        context.call_for_lanes(name, context.new_site(self.op), context.mask, *arguments)

    def call_if_any(self, lanes: IrValue, name: str, *arguments: IrValue | int) -> None:
        with self.code.unless(lanes.eq(0)):
            self.context.call_for_lanes(name, self.context.new_site(self.op), lanes, *arguments)

    def tell_sanitizer(self, name: str, *arguments: IrValue | int) -> None:
        if self.context.output.is_sanitized:
            self.call_for_lanes(name, *arguments)

    def fail(self, cause: int) -> None:
        self.call_for_lanes("fail_lanes", cause)
