"""Calls, traps, and the operations that the passes put at the ends of loops and functions."""

from __future__ import annotations

from kernelabi.devices.cpu.emission import flow
from kernelabi.devices.cpu.emission.context import FAILED, FunctionContext, function_name
from kernelabi.devices.cpu.emission.instruction import InstructionContext
from kernelabi.devices.cpu.emission.suspension import suspend
from kernelabi.devices.cpu.instructions.table import Effect, instruction
from kernelabi.devices.cpu.support import records
from kernelabi.native.ir import I64, LANES, U32, IrValue
from kernelabi.native.language import offset_of

WORD_ROW = 4 * LANES  # one 32-bit argument or result, for every lane
FRAME_ALIGNMENT = 16

_ITERATIONS = {"repeat": 1 << 9, "poll": 1 << 6}  # after so many, a loop lets other work run
_CALLS_PER_HEARTBEAT = 1 << 10


def callee_offset(frame: int) -> int:
    """From a function's local memory to that of the functions it calls."""
    return frame + -frame % FRAME_ALIGNMENT


def reset_loop_counters(context: FunctionContext) -> None:
    for name, turns in _ITERATIONS.items():
        context.code.store(context.scratch(name, 4), context.code.constant(turns, U32))


def _count_iteration(inst: InstructionContext) -> IrValue:
    counter = inst.context.scratch(inst.op.opcode, 4)
    left = inst.code.load(counter, U32) - 1
    inst.code.store(counter, left)
    return left.ne(0)


def _heartbeat(context: FunctionContext) -> None:
    context.code.require(context.native("heartbeat", context.worker).eq(0), FAILED)


@instruction("repeat", effect=Effect.ACTS)
def _repeat(inst: InstructionContext) -> None:
    with inst.code.unless(_count_iteration(inst)):
        reset_loop_counters(inst.context)
        _heartbeat(inst.context)


@instruction("poll", effect=Effect.WAITS)
def _poll(inst: InstructionContext) -> None:
    if not inst.context.is_entry:
        return _repeat(inst)
    with inst.code.unless(_count_iteration(inst)):
        reset_loop_counters(inst.context)
        suspend(inst.context, inst.op, {"wait": records.POLLING, "style": 0})
    return None


@instruction("call", effect=Effect.ACTS, varies=True)
def _call(inst: InstructionContext) -> None:
    context, code, op = inst.context, inst.code, inst.op
    worker, frames = context.worker, context.output.placement.frames
    offset = context.local_offset + callee_offset(frames[context.analysed.function.name])
    fits = code.stack_pointer() > context.field(worker, records.Worker, "stack_limit")
    if frames[op.callee]:
        fits &= offset + frames[op.callee] <= context.output.placement.local_bytes
    with code.unless(fits):
        inst.fail(records.STACK_OVERFLOW)

    counter = code.pointer(worker, offset_of(records.Worker, "calls"))
    calls = code.load(counter, I64) + 1
    code.store(counter, calls)
    with code.unless((calls & _CALLS_PER_HEARTBEAT - 1).ne(0)):
        _heartbeat(context)

    count = context.output.words[op.callee]
    words = context.scratch(f"words {count}", WORD_ROW * max(count, 1))
    rows = [code.pointer(words, index * WORD_ROW) for index in range(count)]
    for row, value in zip(rows, inst.inputs(U32), strict=False):
        code.store(row, value.spread())
    arguments = [context.block, context.warp, words, context.mask, offset]
    returned = code.call(function_name(op.callee), I64, arguments)
    code.require(returned >= 0, FAILED)
    flow.narrow(context, returned.to(U32))
    inst.result(*(code.load(row, U32, varying=True) for row in rows[: len(op.results)]))


@instruction("return", effect=Effect.ACTS)
def _return(inst: InstructionContext) -> None:
    inst.code.store(inst.context.returned, inst.context.mask)
    for index, value in enumerate(inst.inputs(U32)):
        inst.code.store(inst.code.pointer(inst.context.frame, index * WORD_ROW), value.spread())


@instruction("trap brkpt", effect=Effect.FAULTS)
def _trap(inst: InstructionContext) -> None:
    inst.fail(records.TRAP)


@instruction("badtarget", effect=Effect.FAULTS)
def _bad_target(inst: InstructionContext) -> None:
    inst.fail(records.BAD_CALL)


@instruction("nanosleep", "u32")
@instruction("pmevent", modifiers="mask")
@instruction("griddepcontrol", modifiers="launch_dependents wait")
def _nothing(inst: InstructionContext) -> None:
    """These only concern timing."""
