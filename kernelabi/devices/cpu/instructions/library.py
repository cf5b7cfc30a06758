"""The functions that the driver would link into a kernel. Python serves them, lane by lane."""

from __future__ import annotations

from kernelabi.devices.cpu.code import VectorOperand
from kernelabi.devices.cpu.emission.context import ROW_BYTES
from kernelabi.devices.cpu.emission.instruction import InstructionContext
from kernelabi.devices.cpu.instructions.table import Effect, instruction
from kernelabi.devices.cpu.support import records
from kernelabi.native.ir import U64

# The request, and how many 32-bit words each of the arguments that it needs has.
LIBRARY = {
    "vprintf": (records.PRINTF, (2, 2)),
    "__assertfail": (records.ASSERT, (2, 2, 1)),
    "malloc": (records.MALLOC, (2,)),
    "free": (records.FREE, (2,)),
}


@instruction("vprintf malloc free", effect=Effect.ACTS, varies=True)
@instruction("__assertfail", effect=Effect.FAULTS)
def _serve(inst: InstructionContext) -> None:
    code = inst.code
    request, widths = LIBRARY[inst.op.opcode]
    inst.context.output.uses_heap |= request in (records.MALLOC, records.FREE)
    values = inst.context.scratch("request", 3 * ROW_BYTES)
    words = inst.op.inputs
    for index, width in enumerate(widths):
        argument = inst.value(VectorOperand(words[:width]), U64)
        code.store(code.pointer(values, index * ROW_BYTES), argument.spread())
        words = words[width:]
    inst.call_for_lanes("serve", request, values)
    reply = code.load(values, U64, varying=True)
    inst.result(reply, reply >> 32)
