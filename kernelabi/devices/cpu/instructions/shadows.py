"""The operations that `passes.shadows` and `passes.provenance` add to a sanitized kernel.

A shadow register has a bit set for each undefined bit of its register. One that is a predicate
stands for all of the bits.
"""

from __future__ import annotations

import functools
import operator

from kernelabi.devices.cpu.code import MemoryOperand, Register
from kernelabi.devices.cpu.emission.instruction import InstructionContext
from kernelabi.devices.cpu.instructions.table import BITS, Effect, instruction
from kernelabi.devices.cpu.support import records
from kernelabi.native import ir
from kernelabi.native.ir import BOOL, I64, U64, IrValue


def _is_any_undefined(inst: InstructionContext, start: int = 0) -> IrValue:
    shadows = (each for each in inst.op.inputs[start:] if isinstance(each, Register))
    values = (inst.context.read(each) for each in shadows)
    truths = (value if value.type == BOOL else value.ne(0) for value in values)
    return functools.reduce(operator.or_, truths, inst.code.constant(0, BOOL))


@instruction("undefined.and undefined.or", f"{BITS} pred")
def _logic(inst: InstructionContext) -> None:
    """A defined 0 decides an `and` alone, and a defined 1 an `or`."""
    a, b, of_a, of_b = inst.inputs()
    if inst.has("or"):
        a, b = ~a, ~b
    inst.result(of_a & of_b | a & of_b | b & of_a)


@instruction("undefined.add", BITS)
def _sum(inst: InstructionContext) -> None:
    """A carry moves only upwards."""
    either = inst.input(0) | inst.input(1)
    inst.result(either | -either)


@instruction("undefined.any")
def _any(inst: InstructionContext) -> None:
    """Each result is wholly undefined if any bit of any input is."""
    found = _is_any_undefined(inst)
    widths = (ir.unsigned(result.bits) for result in inst.op.results)
    inst.result(*(ir.select(found, inst.code.constant(-1, each), 0) for each in widths))


@instruction("undefined.use", effect=Effect.ACTS)
def _use(inst: InstructionContext) -> None:
    """The first input says what the value decides, and the others are its shadows."""
    lanes = _is_any_undefined(inst, 1).ballot() & inst.context.mask
    inst.call_if_any(lanes, "use_undefined", inst.input(0, I64))


@instruction("within", effect=Effect.ACTS)
def _within(inst: InstructionContext) -> None:
    """An address must lie in one local array: the inputs are it, the start, and the last offset."""
    address = inst.op.inputs[0]
    assert isinstance(address, MemoryOperand)
    offset = inst.value(address.base, U64) + address.offset - inst.input(1, U64)
    lanes = (offset > inst.input(2, U64)).ballot() & inst.context.mask
    inst.call_if_any(lanes, "fail_lanes", records.LOCAL_OVERRUN)
