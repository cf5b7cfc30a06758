"""Writes a long computation once, as a function that all the instructions that need it call."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelabi.devices.cpu.emission.context import ROW_BYTES, FunctionContext
from kernelabi.native import ir
from kernelabi.native.ir import IrType, IrValue

_MAX_ROWS = 24


def outlined(
    context: FunctionContext,
    name: str,
    compute: Callable[[Sequence[IrValue]], Sequence[IrValue]],
    inputs: Sequence[IrValue],
    result: IrType,
    count: int,
) -> list[IrValue]:
    """`compute(inputs)`, which gives `count` vectors and must be the same for the same `name`.

    The inputs travel in rows of the caller's stack, and the results take their place.
    """
    assert max(len(inputs), count) <= _MAX_ROWS

    def row(start: IrValue, index: int) -> IrValue:
        return start.code.pointer(start, index * ROW_BYTES)

    if name not in context.output.module.functions:
        body = ir.IrFunction(context.output.module, name, "void", ["ptr"], attributes="noinline")
        rows = body.argument(0, ir.POINTER)
        given = [body.load(row(rows, n), each.type, varying=True) for n, each in enumerate(inputs)]
        for index, value in enumerate(compute(given)):
            body.store(row(rows, index), value)
        body.emit("ret void")

    code, rows = context.code, context.scratch("outlined", _MAX_ROWS * ROW_BYTES)
    for index, value in enumerate(inputs):
        code.store(row(rows, index), value.spread())
    code.perform(name, [rows])
    return [code.load(row(rows, index), result, varying=True) for index in range(count)]
