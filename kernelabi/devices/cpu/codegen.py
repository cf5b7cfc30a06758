"""Writes an analysed function as an LLVM function, block by block.

Its code begins with a switch, which either starts it or resumes a suspended fiber.
"""

from __future__ import annotations

from kernelabi.devices.cpu import instructions
from kernelabi.devices.cpu.code import Op, Untranslatable, bit_set, members, union
from kernelabi.devices.cpu.emission import flow
from kernelabi.devices.cpu.emission.analysis import AnalysedFunction
from kernelabi.devices.cpu.emission.context import (
    DONE,
    FAILED,
    FunctionContext,
    KernelOutput,
    function_name,
)
from kernelabi.devices.cpu.emission.instruction import InstructionContext
from kernelabi.devices.cpu.instructions.control import WORD_ROW, reset_loop_counters
from kernelabi.devices.cpu.support.records import Fiber, Warp
from kernelabi.native import ir
from kernelabi.native.ir import I64, U32
from kernelabi.native.language import offset_of

ENTRY = "kernel"


def emit_entry(output: KernelOutput, name: str) -> None:
    """Write what the scheduler calls, which runs the fibers from one address to another."""
    code = ir.IrFunction(output.module, ENTRY, "i64", ["i64"] * 3, private=False)
    start, end, size = (code.argument(index, I64) for index in range(3))
    cursor = code.reserve(8)
    code.store(cursor, start)
    code.fall_into("next")
    fiber = code.load(cursor, I64)
    warp = code.load(code.pointer(fiber, offset_of(Fiber, "warp")), I64)
    # Loaded anew each time, or LLVM hoists every address in it, and runs out of registers.
    block = code.load(code.pointer(warp, offset_of(Warp, "block")), I64)
    frame = code.load(code.pointer(warp, offset_of(Warp, "frame")), ir.POINTER)
    code.require(code.call(function_name(name), I64, [block, fiber, frame]) >= 0, FAILED)
    code.store(cursor, fiber + size)
    code.branch(fiber + size < end, "next", DONE)
    for label, result in ((DONE, 0), (FAILED, 1)):
        code.place(label)
        code.emit(f"ret i64 {result}")


def emit_function(output: KernelOutput, analysed: AnalysedFunction) -> None:
    context = FunctionContext(output, analysed)
    code = context.code
    reset_loop_counters(context)
    code.store(context.returned, code.constant(0, U32))
    context.clear(list(members(_may_be_undefined(analysed))))
    code.jump("dispatch")

    code.place("start")
    mask = context.read_fiber("mask").to(U32) if context.is_entry else code.argument(3, U32)
    code.store(context.mask_slot(0), mask)
    for index, register in enumerate(analysed.function.parameters):
        word = code.load(code.pointer(context.frame, index * WORD_ROW), U32, varying=True)
        context.overwrite(register, word)
    code.jump("run0")

    for block in analysed.blocks:
        flow.begin_block(context, block)
        for op in block.ops:
            _emit_op(context, op)
        flow.end_block(context)

    code.place("dispatch")
    if context.resumptions:
        cases = " ".join(f"i64 {n}, label %{label}" for n, label in context.resumptions.items())
        code.emit(f"switch {context.read_fiber('site')}, label %start [{cases}]")
    else:
        code.jump("start")
    code.place(FAILED)
    code.emit("ret i64 -1")
    code.place(DONE)
    code.emit(f"ret {code.load(context.returned, U32).to(I64)}")


def _may_be_undefined(analysed: AnalysedFunction) -> int:
    """The registers that some lane may read, or keep, before anything was written to them."""
    kept = (
        bit_set(result for op in block.ops for result in op.results) & spared
        for block, spared in zip(analysed.blocks, analysed.divergence.spared, strict=True)
    )
    return analysed.live[0] | union(kept)


def _emit_op(context: FunctionContext, op: Op) -> None:
    try:
        instructions.find(op.opcode, op.modifiers).emit(InstructionContext(context, op))
    except Untranslatable as problem:
        raise Untranslatable(str(problem), op.source) from None
    except (LookupError, ValueError, ZeroDivisionError) as error:
        raise Untranslatable("has operands or types that PTX does not allow", op.source) from error
