"""Special registers. The device looks like one multiprocessor, whose clock counts nanoseconds."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from kernelabi.devices.cpu.code import Untranslatable
from kernelabi.devices.cpu.emission.context import FunctionContext
from kernelabi.devices.cpu.support.records import Block, Grid, Warp
from kernelabi.native.ir import LANES, U32, IrValue

_RESERVED_BYTES = 288

_Reader = Callable[[FunctionContext], IrValue]


def local_base(context: FunctionContext) -> IrValue:
    stride = _grid("local_stride", context)
    return (
        context.field(context.warp, Warp, "local") + context.code.lane_numbers(stride.type) * stride
    )


def _grid(name: str, context: FunctionContext) -> IrValue:
    return context.field(context.grid, Grid, name)


def _block(name: str, context: FunctionContext) -> IrValue:
    return context.field(context.block, Block, name)


def _thread(axis: int, context: FunctionContext, varying: bool = True) -> IrValue:
    row = context.code.pointer(context.field(context.warp, Warp, "thread_ids"), axis * 4 * LANES)
    return context.code.load(row, U32, varying, invariant=True)


def _constant(number: int, context: FunctionContext) -> IrValue:
    return context.code.constant(number, U32)


def _lane_bit(context: FunctionContext) -> IrValue:
    return _constant(1, context) << context.code.lane_numbers(U32)


def _clock(context: FunctionContext) -> IrValue:
    return context.native("now", context.worker)


def _total_shared(context: FunctionContext) -> IrValue:
    static = sum(size for _, _, size in context.output.placement.shared)
    return _grid("dynamic_shared_bytes", context) + static


def _workspace(context: FunctionContext) -> IrValue:
    """Where cooperative groups find the grid's barrier. They trap if it is null."""
    context.output.uses_workspace = True
    return _grid("workspace", context)


def _reserved(context: FunctionContext) -> IrValue:
    """Cooperative groups keep their tiles' barriers at the start of shared memory."""
    context.output.reserved_bytes = _RESERVED_BYTES
    return _constant(0, context)


VARYING: dict[str, _Reader] = {
    **{f"%tid.{axis}": partial(_thread, index) for index, axis in enumerate("xyz")},
    "%laneid": lambda context: context.code.lane_numbers(U32),
    "%lanemask_eq": _lane_bit,
    "%lanemask_lt": lambda context: _lane_bit(context) - 1,
    "%lanemask_le": lambda context: _lane_bit(context) * 2 - 1,
    "%lanemask_gt": lambda context: -_lane_bit(context) * 2,
    "%lanemask_ge": lambda context: -_lane_bit(context),
}
_UNIFORM: dict[str, _Reader] = {
    # The first lane's thread, which only `passes.steps` names.
    **{f"%first.{a}": partial(_thread, index, varying=False) for index, a in enumerate("xyz")},
    **{f"%ntid.{axis}": partial(_grid, f"block_{axis}") for axis in "xyz"},
    **{f"%nctaid.{axis}": partial(_grid, f"grid_{axis}") for axis in "xyz"},
    **{f"%ctaid.{axis}": partial(_block, axis) for axis in "xyz"},
    **{f"%envreg{number}": partial(_constant, 0) for number in range(32)},
    "%envreg1": lambda context: _workspace(context) >> 32,
    "%envreg2": _workspace,
    "%warpid": lambda context: context.field(context.warp, Warp, "first_thread") / LANES,
    "%nwarpid": partial(_constant, 1024 // LANES),
    "%smid": partial(_constant, 0),
    "%nsmid": partial(_constant, 1),
    "%gridid": partial(_constant, 1),
    "%dynamic_smem_size": partial(_grid, "dynamic_shared_bytes"),
    "%reserved_smem_offset_1": _reserved,
    "%total_smem_size": _total_shared,
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), _clock),
    **dict.fromkeys(("%clock_hi", "%globaltimer_hi"), lambda context: _clock(context) >> 32),
}


def read(context: FunctionContext, name: str) -> IrValue:
    reader = VARYING.get(name) or _UNIFORM.get(name)
    if reader is None:
        raise Untranslatable(f"reads `{name}`")
    return reader(context)
