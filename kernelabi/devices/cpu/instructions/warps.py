"""Instructions in which the lanes of a warp meet: shuffles, votes, matches and reductions.

When every member is running, these are plain vector operations. Otherwise the lanes are
suspended with their values, and wake with those of all members.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from kernelabi.devices.cpu.emission import vectors
from kernelabi.devices.cpu.emission.context import ROW_BYTES
from kernelabi.devices.cpu.emission.instruction import InstructionContext
from kernelabi.devices.cpu.emission.suspension import suspend
from kernelabi.devices.cpu.instructions.table import Effect, instruction
from kernelabi.devices.cpu.support import records
from kernelabi.native import ir
from kernelabi.native.ir import BOOL, I32, LANES, U32, U64, IrValue


class _Meeting(NamedTuple):
    values: IrValue
    members: IrValue  # for each lane, those of its members that came
    present: IrValue  # all the lanes that came


def _meet(inst: InstructionContext, value: IrValue, style: int = 0) -> _Meeting:
    """The member mask is the instruction's last input. Without `.sync`, the running lanes meet."""
    context, code = inst.context, inst.code
    if not inst.has("sync"):
        return _Meeting(value.spread(), context.mask, context.mask)
    mask, members = context.mask, inst.input(-1, U32)
    outsiders = (members >> code.lane_numbers(U32) & 1).eq(0).ballot() & mask
    inst.call_if_any(outsiders, "fail_lanes", records.NOT_A_MEMBER)
    if inst.op not in context.analysed.waits.live:
        _order(inst, members, style)
        return _Meeting(value.spread(), members & mask, mask)

    values, present = code.reserve(ROW_BYTES), code.reserve(4)
    absent, met = code.label(), code.label()
    launched = context.field(context.warp, records.Warp, "lanes").to(U32)
    code.require(((members & launched & ~mask).ne(0).ballot() & mask).eq(0), absent)
    _order(inst, members, style)
    stored = value.to(ir.unsigned(max(8, value.type.bits))).spread()
    code.store(values, stored)
    code.store(present, mask)
    code.jump(met)

    code.place(absent)
    rows = {records.FIBER_VALUES: value.to(U64), records.FIBER_MEMBERS: members}
    suspend(context, inst.op, {"wait": records.MEETING, "style": style}, rows)
    gathered = code.load(code.pointer(context.fiber, records.FIBER_VALUES), U64, varying=True)
    code.store(values, gathered.to(stored.type))
    code.store(present, context.read_fiber("present").to(U32))
    code.fall_into(met)
    everyone = code.load(values, stored.type, varying=True).to(value.type)
    came = code.load(present, U32)
    return _Meeting(everyone, inst.input(-1, U32) & came, came)


def require_whole_warp(inst: InstructionContext) -> None:
    """Fault unless all 32 lanes run this together. The scheduler merges fibers that meet here."""
    context, code = inst.context, inst.code
    if inst.op in context.analysed.waits.live:
        with code.unless(context.mask.eq(records.ALL_LANES)):
            rows = {records.FIBER_MEMBERS: code.constant(records.ALL_LANES, U32)}
            suspend(context, inst.op, {"wait": records.MEETING, "style": 0}, rows)
    elif inst.op not in context.analysed.waits.joins:
        return
    with code.unless(context.mask.eq(records.ALL_LANES)):
        inst.fail(records.PARTIAL_WARP)


def _order(inst: InstructionContext, members: IrValue, style: int) -> None:
    context = inst.context
    if style & records.ORDERS_MEMORY and context.output.is_sanitized:
        row = context.scratch("members", 4 * LANES)
        inst.code.store(row, members.spread())
        inst.call_for_lanes("order_lanes", row)


@instruction("bar.warp.sync", effect=Effect.MEETS)
def _synchronise(inst: InstructionContext) -> None:
    _meet(inst, inst.code.constant(0, U32), records.ORDERS_MEMORY)


@instruction("activemask", "b32", effect=Effect.ACTS)
def _active_mask(inst: InstructionContext) -> None:
    inst.result(inst.context.mask)


@instruction("shfl", "b32", "up down bfly idx", Effect.ACTS, varies=True)
@instruction("shfl.sync", "b32", "up down bfly idx", Effect.MEETS, varies=True)
def _shuffle(inst: InstructionContext) -> None:
    code = inst.code
    values, members, present = _meet(inst, inst.input(0))
    # An absent lane's value is undefined, but NVIDIA's own reductions add it, and so need a zero.
    values = ir.select((present >> code.lane_numbers(U32) & 1).ne(0), values, 0)
    lane, operand, control = code.lane_numbers(I32), inst.input(1, I32) & 31, inst.input(2, I32)
    segment = control >> 8 & 31
    first = lane & segment
    bound = first | control & 31 & ~segment
    match inst.choice(("up", "down", "bfly", "idx")):
        case "up":
            source = lane - operand
        case "down":
            source = lane + operand
        case "bfly":
            source = lane ^ operand
        case _:
            source = first | operand & ~segment
    is_valid = source >= bound if inst.has("up") else source <= bound
    permute = vectors.permute_quickly if inst.context.output.permutes_quickly else vectors.permute
    source = ir.select(is_valid, source, lane)
    shuffled = permute(values, source)
    if inst.op.notes.has_shadows:  # then the values are shadows
        is_absent = (members >> source.view(U32) & 1).eq(0)
        shuffled = ir.select(is_absent, -1, shuffled)
        inst.call_if_any(is_absent.ballot() & inst.context.mask, "note_absent_source")
    inst.result(shuffled, is_valid)


@instruction("vote", "pred b32", "all any uni ballot", Effect.ACTS, varies=True)
@instruction("vote.sync", "pred b32", "all any uni ballot", Effect.MEETS, varies=True)
def _vote(inst: InstructionContext) -> None:
    values, members, _ = _meet(inst, inst.input(0, BOOL))
    ayes = members & values.ballot()
    outcomes: dict[str, Callable[[], IrValue]] = {
        "ballot": lambda: ayes,
        "all": lambda: ayes.eq(members),
        "any": lambda: ayes.ne(0),
        "uni": lambda: ayes.eq(members) | ayes.eq(0),
    }
    inst.result(outcomes[inst.choice(outcomes)]())


def _for_each_lane(
    inst: InstructionContext, type: ir.IrType, compute: Callable[[IrValue], IrValue]
) -> IrValue:
    code, row = inst.code, inst.context.scratch("lane results", ROW_BYTES)
    with vectors.each_lane(inst.context.mask) as lane:
        code.store(code.pointer(row, lane * (type.bits // 8)), compute(lane))
    return code.load(row, type, varying=True)


@instruction("match.sync", "b32 b64", "any all", Effect.MEETS, varies=True)
def _match(inst: InstructionContext) -> None:
    values, members, _ = _meet(inst, inst.input(0))
    alike = members & _for_each_lane(inst, U32, lambda lane: values.eq(values.lane(lane)).ballot())
    if inst.has("any"):
        return inst.result(alike)
    return inst.result(ir.select(alike.eq(members), members, 0), alike.eq(members))


@instruction("redux.sync", "s32 u32 b32", "add min max and or xor", Effect.MEETS, varies=True)
def _reduce(inst: InstructionContext) -> None:
    values, members, _ = _meet(inst, inst.input(0))
    name = inst.choice(("add", "min", "max", "and", "or", "xor"))
    operation = inst.type.kind + name if name in ("min", "max") else name
    neutral = {"smin": I32.highest, "smax": I32.lowest, "umin": -1, "and": -1}.get(operation, 0)

    def total(mask: IrValue) -> IrValue:
        return ir.select(mask.lanes(), values, neutral).reduce(operation)

    if members.varying:
        return inst.result(_for_each_lane(inst, inst.type, lambda lane: total(members.lane(lane))))
    return inst.result(total(members))


@instruction("elect.sync", effect=Effect.MEETS, varies=True)
def _elect(inst: InstructionContext) -> None:
    leader = _meet(inst, inst.code.constant(0, U32)).members.trailing_zeros()
    inst.result(leader, leader.eq(inst.code.lane_numbers(U32)))
