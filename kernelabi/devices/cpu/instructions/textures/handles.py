"""What texture and surface instructions share: finding each lane's object, and asking about it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernelabi.devices.cpu.code import MemoryOperand, Untranslatable, VariableAddress
from kernelabi.devices.cpu.emission.access import MemoryAccess
from kernelabi.devices.cpu.emission.context import FAILED, ROW_BYTES
from kernelabi.devices.cpu.emission.instruction import InstructionContext
from kernelabi.devices.cpu.instructions.table import Effect, instruction
from kernelabi.devices.cpu.support.records import IN_GLOBAL
from kernelabi.devices.cpu.textures import records
from kernelabi.native import ir
from kernelabi.native.ir import I64, LANES, U32, U64, IrType, IrValue
from kernelabi.native.language import offset_of
from kernelabi.ptx.syntax import Integer

EXTENTS = ("width", "height", "depth")
AXES = {"1d": 1, "2d": 2, "3d": 3}
# Every object lacks what these geometries need, so they translate, and fault when they run.
UNSERVED = {
    **dict.fromkeys(("a1d", "a2d"), records.LAYERS),
    **dict.fromkeys(("cube", "acube"), records.FACES),
    **dict.fromkeys(("2dms", "a2dms"), records.SAMPLES),
}
GEOMETRIES = " ".join([*AXES, *UNSERVED])

_STORED = (*EXTENTS, "normalized_coords", "filter_mode", *(f"addr_mode_{n}" for n in range(3)))
_ZERO = ("array_size", "num_mipmap_levels", "num_samples", "memory_layout")


class FoundRecord(NamedTuple):
    """The address of a `TextureRecord`, in a kernel."""

    address: IrValue

    def field(self, name: str, index: IrValue | int = 0) -> IrValue:
        """Load a field, or the one `index` words after it."""
        code = self.address.code
        start = code.pointer(self.address, offset_of(records.TextureRecord, name))
        return code.load(code.pointer(start, index * 8), I64)

    def locate(self, x_bytes: IrValue, others: Sequence[IrValue]) -> IrValue:
        """The address of a byte of the row at y and z, as far as those are given."""
        address, stride = self.field("address") + x_bytes, self.field("pitch")
        for index in others:
            address += index * stride
            stride *= self.field("height")
        return address


def for_each_object(
    inst: InstructionContext,
    needs: int,
    type: IrType,
    act: Callable[[FoundRecord, IrValue], Sequence[IrValue]],
) -> list[IrValue]:
    """Emit `act(record, lanes)` for each object that running lanes name, and merge its results."""
    context, code, operand = inst.context, inst.code, inst.op.inputs[0]
    if not isinstance(operand, MemoryOperand) or isinstance(operand.base, VariableAddress):
        raise Untranslatable("names a texture or surface reference, and only objects are supported")
    handles, site = inst.value(operand.base, U64), context.new_site(inst.op)

    def run(handle: IrValue, lanes: IrValue) -> list[IrValue]:
        address = context.native(
            "find_texture", context.block, context.warp, site, lanes, handle, needs
        )
        code.require(address.ne(0), FAILED)
        return list(act(FoundRecord(address), lanes))

    if not handles.varying:
        return run(handles, context.mask)
    remaining, again, done = code.reserve(4), code.label(), code.label()
    merged = [context.scratch(f"merged {index}", ROW_BYTES) for index in range(4)]
    code.store(remaining, context.mask)
    code.fall_into(again)
    left = code.load(remaining, U32)
    handle = handles.lane(left.trailing_zeros() & LANES - 1)
    lanes = handles.eq(handle).ballot() & left
    results = run(handle, lanes)
    for row, value in zip(merged, results, strict=False):
        code.store(row, ir.select(lanes.lanes(), value, code.load(row, type, varying=True)))
    code.store(remaining, left & ~lanes)
    code.branch(left.ne(lanes), again, done)
    code.place(done)
    return [code.load(row, type, varying=True) for row in merged[: len(results)]]


def is_served(inst: InstructionContext, needs: int) -> bool:
    """False for a geometry that no object has, whose fault and results are then emitted."""
    if not (geometry := inst.choice(UNSERVED, "")):
        return True
    for_each_object(inst, needs | UNSERVED[geometry], U32, lambda record, lanes: [])
    inst.result(*(inst.code.constant(0, U32) for _ in inst.op.results))
    return False


def access(
    inst: InstructionContext, address: IrValue, type: IrType, count: int, lanes: IrValue
) -> MemoryAccess:
    start = MemoryOperand(Integer(0))
    return MemoryAccess(inst, start, type, count, IN_GLOBAL, lanes, address.spread())


@instruction("txq suq", "b32", " ".join((*_STORED, *_ZERO, "level")), Effect.ACTS, varies=True)
def _query(inst: InstructionContext) -> None:
    name = inst.choice((*_STORED, *_ZERO))

    def answer(record: FoundRecord, lanes: IrValue) -> list[IrValue]:
        value = record.field(name).to(U32) if name in _STORED else lanes.like(0)
        return [(value >> inst.input(1, U32).min(31)).max(1) if inst.has("level") else value]

    needs = records.FETCHES if inst.op.opcode == "txq" else records.SURFACE
    inst.result(*for_each_object(inst, needs, U32, answer))
