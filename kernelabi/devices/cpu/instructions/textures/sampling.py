"""The arithmetic of a fetch, as the appendix "Texture Fetching" of CUDA's guide defines it.

It is written once for each kernel, as functions of a texture's record, the rows that hold each
lane's values, the number of a corner, and a flag. Bit `n` of a corner says whether it is the upper
of two texels along axis `n`. Coordinates are doubles, in which every step is exact.
"""

from __future__ import annotations

from typing import NamedTuple

from kernelabi.devices.cpu.emission.context import ROW_BYTES
from kernelabi.devices.cpu.instructions import formats
from kernelabi.devices.cpu.instructions.textures.handles import EXTENTS, FoundRecord
from kernelabi.devices.cpu.textures import records
from kernelabi.native import ir
from kernelabi.native.ir import F32, F64, I32, I64, U32, IrType, IrValue

_STEPS = 256  # A weight has 8 fractional bits.
_FARTHEST = 2.0**40  # Coordinates are cut off here, which keeps infinities out of the arithmetic.
_NAMES = ("coordinate", "offset", "address", "weight", "word", "channel", "sum", "gathered")
ROWS_BYTES = 4 * ROW_BYTES * len(_NAMES)


class FetchRows(NamedTuple):
    """Stack space with four rows for each name. A row has a value for each lane."""

    start: IrValue

    def load(self, name: str, index: IrValue | int, type: IrType) -> IrValue:
        return self.start.code.load(self._row(name, index), type, varying=True)

    def store(self, name: str, index: IrValue | int, value: IrValue) -> None:
        self.start.code.store(self._row(name, index), value.spread())

    def _row(self, name: str, index: IrValue | int) -> IrValue:
        return self.start.code.pointer(self.start, (index + 4 * _NAMES.index(name)) * ROW_BYTES)


def locator(module: ir.IrModule, axes: int, coordinate: IrType) -> str:
    """The function that finds a corner's weight and its address, which is 0 in the border.

    Its flag says whether the fetch takes a box of texels around the point, or only the one there.
    """
    name = f"texture.locate.{axes}.{coordinate.kind}"
    if name in module.functions:
        return name
    code, record, rows, corner, is_box = _begin(module, name)
    weight, is_inside, indices = code.constant(1, F64), code.constant(1, ir.BOOL), []
    for axis in range(axes):
        extent = record.field(EXTENTS[axis]).to(F64)
        point = rows.load("coordinate", axis, coordinate).to(F64)
        if coordinate == F32:
            point = ir.select(point.is_nan(), 0, point).max(-_FARTHEST).min(_FARTHEST)
            point *= ir.select(record.field("normalized_coords").ne(0), extent, 1)
        point += rows.load("offset", axis, I32).to(F64)
        # A texel's centre is at a half, and the distance from it is rounded to fixed point.
        point = ir.select(is_box, _floor((point - 0.5) * _STEPS + 0.5) * (1 / _STEPS), point)
        lower, is_upper = _floor(point), (corner >> axis & 1).ne(0)
        weight *= ir.select(is_upper, point - lower, lower + 1 - point)
        mode = record.field("addr_mode_0", axis)
        index = _repeated(ir.select(is_upper, lower + 1, lower), extent, mode)
        clamped = index.max(0).min(extent - 1)
        is_inside &= clamped.eq(index) | mode.ne(records.BORDER)
        indices.append(clamped.to(I32).to(I64))
    address = record.locate(indices[0] * record.field("texel_bytes"), indices[1:])
    rows.store("address", 0, ir.select(is_inside, address, 0))
    rows.store("weight", 0, weight)
    code.emit("ret void")
    return name


def decoder(module: ir.IrModule) -> str:
    """The function that turns a corner's words into channels. Those that a texel lacks are 0.

    With its flag, the channels are the weighted sums over the corners so far.
    """
    name = "texture.decode"
    if name in module.functions:
        return name
    code, record, rows, corner, blends = _begin(module, name)
    for index in range(1, 4):
        rows.store("channel", index, code.constant(0, U32))
    counter = code.reserve(8)
    code.store(counter, code.constant(0, I64))
    code.fall_into("channel")
    channel = code.load(counter, I64)
    border = record.field("border_0", channel).to(U32)
    value = ir.select(rows.load("address", 0, I64).ne(0), _decoded(record, rows, channel), border)
    rows.store("channel", channel, value)
    with code.unless(~blends):
        weight, earlier = rows.load("weight", 0, F64), rows.load("sum", channel, F64)
        # A texel without weight must not spread its infinity or NaN.
        share = ir.select(weight.eq(0), 0, value.view(F32).to(F64) * weight)
        total = ir.select(corner.eq(0), 0, earlier) + share
        rows.store("sum", channel, total)
        rows.store("channel", channel, total.to(F32))
    code.store(counter, channel + 1)
    code.branch(channel + 1 < record.field("channels"), "channel", "done")
    code.place("done")
    code.emit("ret void")
    return name


def _begin(
    module: ir.IrModule, name: str
) -> tuple[ir.IrFunction, FoundRecord, FetchRows, IrValue, IrValue]:
    code = ir.IrFunction(module, name, "void", ["i64", "ptr", "i64", "i64"], attributes="noinline")
    record, rows = FoundRecord(code.argument(0, I64)), FetchRows(code.argument(1, ir.POINTER))
    return code, record, rows, code.argument(2, I64), code.argument(3, I64).ne(0)


def _floor(number: IrValue) -> IrValue:
    return ir.intrinsic("floor", number)


def _repeated(index: IrValue, extent: IrValue, mode: IrValue) -> IrValue:
    """Bring an index into the texture, if the address mode is to wrap or to mirror."""
    code = index.code
    slot = code.reserve(ROW_BYTES)
    code.store(slot, index)
    with code.unless(mode.ne(records.WRAP) & mode.ne(records.MIRROR)):
        period = ir.select(mode.eq(records.MIRROR), extent * 2, extent)
        rest = index - _floor(index / period) * period
        code.store(slot, ir.select(rest < extent, rest, period - 1 - rest))
    return code.load(slot, F64, varying=True)


def _decoded(record: FoundRecord, rows: FetchRows, channel: IrValue) -> IrValue:
    """The bits of one channel's result: a 32-bit integer or float."""
    code, bits = channel.code, record.field("bits")
    start, is_signed = channel * bits, record.field("is_signed").ne(0)
    spare = (bits.like(32) - bits).to(U32)
    raised = rows.load("word", start >> 5, U32) << spare - (start & 31).to(U32)
    value = ir.select(is_signed, (raised.view(I32) >> spare).bits(), raised >> spare)
    slot, conversion = code.reserve(ROW_BYTES), record.field("conversion")
    code.store(slot, value)
    with code.unless(conversion.ne(records.FROM_HALF)):
        code.store(slot, formats.unpack(value, "f16")[0])
    with code.unless(conversion.ne(records.SCALED)):
        largest = (bits.like(1) << bits - is_signed.to(I64)) - 1
        code.store(slot, (value.view(I32).to(F32) / largest.to(F32)).max(-1))
    return code.load(slot, U32, varying=True)
