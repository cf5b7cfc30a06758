"""The state of one function as it is being written: its mask, its registers and its sites.

A site is the number of an instruction that may fault or suspend, by which its line is found.

Registers are stack slots, which LLVM turns into values. Those that outlive a wait lie in the
warp's frame instead, so that suspending saves nothing. But if a warp may be split into several
fibers, each of them saves its own scalars.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from kernelabi.devices.cpu.code import Op, Operand, Register, members, union
from kernelabi.devices.cpu.emission.analysis import AnalysedFunction, MemoryMap
from kernelabi.devices.cpu.support import records
from kernelabi.native import ir
from kernelabi.native.compiler import symbol
from kernelabi.native.ir import I64, LANES, U32, IrValue
from kernelabi.native.language import WordStruct, offset_of
from kernelabi.ptx.syntax import Instruction

CACHE_LINE = 64
ROW_BYTES = 8 * LANES  # A row has room for any value of up to 64 bits in each lane.

FAILED = "failed"  # the label at which a function returns -1: it faulted, or was stopped
DONE = "done"  # the label at which it returns the mask of the lanes that go back to its caller


@dataclass
class KernelOutput:
    """The IR and the tables that all the functions of one kernel add to."""

    placement: MemoryMap
    words: dict[str, int]  # how many rows each function's arguments or results need
    shortcuts: set[Op]
    permutes_quickly: bool  # whether the host can pick among 32 words at once
    is_sanitized: bool
    module: ir.IrModule = field(default_factory=ir.IrModule)
    sites: list[Instruction | None] = field(default_factory=lambda: [None])
    site_parameters: list[int] = field(default_factory=lambda: [-1])  # as in `Notes`
    frame_bytes: int = 0
    saved_words: int = 0
    reserved_bytes: int = 0
    uses_heap: bool = False
    uses_workspace: bool = False


def function_name(function: str) -> str:
    return f"function.{function}"


class FunctionContext:
    def __init__(self, output: KernelOutput, analysed: AnalysedFunction) -> None:
        self.output = output
        self.analysed = analysed
        self.is_entry = analysed.function.is_entry
        # The block; the entry's fiber or a function's warp; the frame; and a function's mask and
        # offset in local memory.
        parameters = ["i64", "i64", "ptr noalias", *(() if self.is_entry else ("i32", "i64"))]
        name = function_name(analysed.function.name)
        attributes = "alwaysinline" * self.is_entry
        code = ir.IrFunction(output.module, name, "i64", parameters, attributes=attributes)
        self.fiber = code.argument(1, I64)
        self.code = code
        self.block = code.argument(0, I64)
        self.warp = self.read_fiber("warp") if self.is_entry else code.argument(1, I64)
        self.frame = code.argument(2, ir.POINTER)  # of a function: its arguments and results
        self.local_offset = code.constant(0, I64) if self.is_entry else code.argument(4, I64)
        self.grid = self.field(self.block, records.Block, "grid")
        self.current = analysed.blocks[0]
        self.resumptions: dict[int, str] = {}
        self._scratch: dict[str, IrValue] = {}
        self._slots: dict[int, IrValue] = {}
        self.registers = _registers(analysed)
        self.in_frame = set(members(union(analysed.waits.live.values())))
        if analysed.waits.splits_warps:
            self.in_frame &= analysed.divergence.varying
        sizes = {number: self._size(self.registers[number]) for number in sorted(self.in_frame)}
        for number in sorted(sizes, key=sizes.__getitem__, reverse=True):  # so each is aligned
            self._slots[number] = code.pointer(self.frame, output.frame_bytes)
            output.frame_bytes += sizes[number]
        output.frame_bytes += -output.frame_bytes % CACHE_LINE

    def field(self, record: IrValue, cls: type[WordStruct], name: str) -> IrValue:
        """Load a field that does not change while the kernel runs."""
        address = self.code.pointer(record, offset_of(cls, name))
        return self.code.load(address, I64, invariant=True)

    def read_fiber(self, name: str) -> IrValue:
        return self.code.load(self.code.pointer(self.fiber, offset_of(records.Fiber, name)), I64)

    def scratch(self, name: str, size: int) -> IrValue:
        """Stack space that is shared by all callers that pass this name."""
        if name not in self._scratch:
            self._scratch[name] = self.code.reserve(size)
        return self._scratch[name]

    def mask_slot(self, index: int) -> IrValue:
        """The lanes that wait at a block, or are running it."""
        return self.scratch(f"mask {index}", 4)

    @property
    def mask(self) -> IrValue:
        return self.code.load(self.mask_slot(self.current.index), U32)

    @property
    def window(self) -> IrValue:
        """The host's address of the block's shared memory."""
        return self.field(self.block, records.Block, "window")

    @property
    def worker(self) -> IrValue:
        return self.field(self.block, records.Block, "worker")

    @property
    def frontier(self) -> int:
        return self.analysed.divergence.frontiers[self.current.index]

    @property
    def returned(self) -> IrValue:
        """The slot for the lanes that go back to the caller, rather than end or wait."""
        return self.scratch("returned", 4)

    def new_site(self, op: Op) -> int:
        self.output.sites.append(op.source)
        self.output.site_parameters.append(op.notes.parameter)
        return len(self.output.sites) - 1

    def native(self, name: str, *arguments: IrValue | int) -> IrValue:
        words = [self.code.constant(0, I64).like(argument) for argument in arguments]
        words = [self.code.address(w) if w.type == ir.POINTER else w.to(I64) for w in words]
        return self.code.call(symbol(name), I64, words)

    def call_for_lanes(
        self, name: str, site: int, mask: IrValue, *arguments: IrValue | int
    ) -> None:
        """Call native code that acts for some lanes, and leave if it faults."""
        failed = self.native(name, self.block, self.warp, site, mask, *arguments)
        self.code.require(failed.eq(0), FAILED)

    def is_varying(self, register: Register) -> bool:
        return register.number in self.analysed.divergence.varying

    def read(self, register: Register) -> IrValue:
        slot, varying = self._slot(register), self.is_varying(register)
        if register.bits > 1:
            value = self.code.load(slot, ir.unsigned(register.bits), varying)
            step = register.step
            return value + self.code.lane_numbers(value.type, step) if step else value
        mask = self.code.load(slot, U32)
        truth = mask.lanes() if varying else mask.ne(0)
        return ~truth if register.negated else truth

    def read_base(self, operand: Operand) -> IrValue | None:
        """The first lane's value of a register with a step, if that gives all the others."""
        if not isinstance(operand, Register) or not operand.step or self.is_varying(operand):
            return None
        return self.read(Register(operand.number, operand.bits))

    def write(self, register: Register, value: IrValue) -> None:
        """Lanes that are not running keep their value, if they may need it."""
        assert self.is_varying(register) or not value.varying
        spared = self.analysed.divergence.spared[self.current.index] >> register.number & 1
        if spared or (self.analysed.waits.splits_warps and register.number in self.in_frame):
            value = ir.select(self.mask.lanes(), value, self.read(register))
        self.overwrite(register, value)

    def overwrite(self, register: Register, value: IrValue) -> None:
        if register.bits == 1:
            value = value.ballot()
        elif self.is_varying(register):
            value = value.spread()
        self.code.store(self._slot(register), value)

    def clear(self, numbers: Sequence[int]) -> None:
        """Zero some registers. If LLVM saw an undefined value, it might drop a bounds check."""
        for register in (self.registers[number] for number in numbers):
            if register.number not in self.in_frame:
                self.overwrite(register, self.code.constant(0, ir.unsigned(register.bits)))

    def _slot(self, register: Register) -> IrValue:
        if register.number not in self._slots:
            self._slots[register.number] = self.code.reserve(self._size(register))
        return self._slots[register.number]

    def _size(self, register: Register) -> int:
        if register.bits == 1:
            return 4
        return register.bits // 8 * (LANES if self.is_varying(register) else 1)


def _registers(analysed: AnalysedFunction) -> dict[int, Register]:
    found = [*analysed.function.parameters]
    for block in analysed.blocks:
        found += [block.condition] if block.condition else []
        found += [register for op in block.ops for register in (*op.results, *op.reads())]
    return {register.number: Register(register.number, register.bits) for register in found}
