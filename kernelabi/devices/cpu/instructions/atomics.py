"""Atomics and reductions. Lanes take their turns in order, each with a compare-and-swap loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelabi.devices.cpu.code import Operand, VectorOperand
from kernelabi.devices.cpu.emission import vectors
from kernelabi.devices.cpu.emission.access import SPACES, MemoryAccess
from kernelabi.devices.cpu.emission.context import ROW_BYTES
from kernelabi.devices.cpu.emission.instruction import InstructionContext
from kernelabi.devices.cpu.instructions import formats
from kernelabi.devices.cpu.instructions.memory import SCOPES, fence, mode_of
from kernelabi.devices.cpu.instructions.table import BITS, FLOATS, INTEGERS, Effect, instruction
from kernelabi.devices.cpu.support import records
from kernelabi.native import ir
from kernelabi.native.ir import IrType, IrValue

_OPERATIONS: dict[str, Callable[..., IrValue]] = {
    "add": IrValue.__add__,
    "and": IrValue.__and__,
    "or": IrValue.__or__,
    "xor": IrValue.__xor__,
    "min": IrValue.min,
    "max": IrValue.max,
    "inc": lambda old, limit: ir.select(old >= limit, 0, old + 1),
    "dec": lambda old, limit: ir.select(old.eq(0) | (old > limit), limit, old - 1),
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: ir.select(old.eq(expected), new, old),
}
_ORDERS = "relaxed acquire release acq_rel"
_MODIFIERS = f"{' '.join([*_OPERATIONS, *SPACES])} {SCOPES} {_ORDERS} noftz v2 v4 v8 L2::cache_hint"


@instruction("atom red", f"{INTEGERS} {BITS} {FLOATS}", _MODIFIERS, Effect.ACTS, varies=True)
def _atomic(inst: InstructionContext) -> None:
    name, type_name = inst.choice(_OPERATIONS), inst.type_names[-1]
    address, first = inst.op.inputs[:2]
    if inst.has("release") or inst.has("acq_rel"):
        fence(inst, records.STORES)

    def combine(*values: IrValue) -> IrValue:
        if type_name not in formats.FORMATS:
            return _OPERATIONS[name](*values)
        flush = type_name == "f32" and not mode_of(inst) & records.IN_SHARED
        parts = zip(*(formats.unpack(value, type_name, flush) for value in values), strict=True)
        return formats.pack([_OPERATIONS[name](*part) for part in parts], type_name, flush=flush)

    if isinstance(first, VectorOperand):
        elements = [[inst.value(item, inst.type)] for item in first.items]
    else:
        elements = [[inst.input(index) for index in range(1, 3 if name == "cas" else 2)]]
    inst.result(*update(inst, address, inst.type, elements, combine))


def update(
    inst: InstructionContext,
    address: Operand,
    type: IrType,
    elements: Sequence[Sequence[IrValue]],
    combine: Callable[..., IrValue],
) -> list[IrValue]:
    """Replace each element in memory by `combine(old, *operands)`, and return the old values."""
    code, size, mode = inst.code, type.bits // 8, mode_of(inst) | records.STRONG
    changed_bits = elements[0][0] ^ elements[0][1] if inst.has("cas") else None
    addresses = MemoryAccess(inst, address, type, len(elements), mode).locate(changed_bits)
    results = []
    for index, operands in enumerate(elements):
        olds, *rows = (
            inst.context.scratch(f"atomic {row}", ROW_BYTES) for row in range(1 + len(operands))
        )
        for row, operand in zip(rows, operands, strict=True):
            code.store(row, operand.spread())
        with vectors.each_lane(inst.context.mask) as lane:
            target = code.pointer(
                code.load(code.pointer(addresses, lane * 8), ir.I64), index * size
            )
            values = [code.load(code.pointer(row, lane * size), type) for row in rows]
            again, done = code.label(), code.label()
            code.fall_into(again)
            old = code.load(target, type, volatile=True)
            new = combine(old, *values)
            if mode & records.IN_SHARED:  # a block never leaves its core
                code.store(target, new)
                code.jump(done)
            else:
                swap = f"cmpxchg {target}, {old.bits()}, {new.bits()} seq_cst seq_cst"
                pair = f"{{{old.bits().type_text}, i1}} {code.value(swap, type).text}"
                code.branch(code.value(f"extractvalue {pair}, 1", ir.BOOL), done, again)
            code.place(done)
            code.store(code.pointer(olds, lane * size), old)
        results.append(code.load(olds, type, varying=True))
    return results
