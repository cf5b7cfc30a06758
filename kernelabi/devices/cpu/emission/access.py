"""Emits the LLVM IR for a warp's load or store, with its bounds check.

The slow path calls `support.access.transfer`, which checks and moves lane by lane, and caches the
bounds of the region that this instruction touched. An optimised kernel first tries an inline quick
path, for one address or neighbouring addresses within those bounds. A sanitized kernel shows each
access to the sanitizer first.

A value is `varying` if it is a vector with one element for each lane, and otherwise is a scalar.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from kernelabi.devices.cpu.code import (
    MemoryOperand,
    Operand,
    Register,
    Untranslatable,
    VariableAddress,
)
from kernelabi.devices.cpu.emission import vectors, watching
from kernelabi.devices.cpu.emission.context import CACHE_LINE
from kernelabi.devices.cpu.emission.instruction import InstructionContext
from kernelabi.devices.cpu.support import records
from kernelabi.devices.cpu.support.access import ADDRESSES_BYTES, CELLS_BYTES, MAX_ACCESS_BYTES
from kernelabi.devices.cpu.support.records import IN_GLOBAL, IN_LOCAL, IN_SHARED, LOADS, STORES
from kernelabi.native import ir
from kernelabi.native.ir import I64, LANES, U32, IrType, IrValue

_WARPS_AHEAD = 16
_LOW, _HIGH = 0, 1  # These index the pair of bounds that each instruction has.

SPACES = {
    **dict.fromkeys(("global", "const"), IN_GLOBAL),
    **dict.fromkeys(("shared", "shared::cta"), IN_SHARED),
    **dict.fromkeys(("param", "param::entry", "param::func"), 0),
    "local": IN_LOCAL,
}


class MemoryAccess:
    """An access of `count` elements of `type`, at the address of each running lane.

    `mode` has bits such as IN_SHARED. A `mask` restricts the access to some of the lanes.
    """

    def __init__(
        self,
        inst: InstructionContext,
        operand: Operand,
        type: IrType,
        count: int,
        mode: int,
        mask: IrValue | None = None,
        offset: IrValue | None = None,  # in bytes, from the operand's address
    ) -> None:
        self._size = type.bits // 8 * count
        if self._size.bit_count() != 1 or self._size > MAX_ACCESS_BYTES:
            raise Untranslatable("has operands or types that PTX does not allow")
        self._inst, self._context, self._code = inst, inst.context, inst.code
        self._type, self._count, self._mode = type, count, mode
        self._address = _address(inst, operand, mode)
        if offset:
            self._address += offset.to(self._address.type)
        self._first = self._find_adjacent(operand)
        self._site = inst.context.new_site(inst.op)
        self._mask = mask or inst.context.mask
        # `transfer` takes each lane's address from this buffer, and each lane's data follows.
        self._buffer = inst.context.scratch("transfer", ADDRESSES_BYTES + 2 * CELLS_BYTES)
        self._lane_data = inst.code.pointer(self._buffer, ADDRESSES_BYTES)
        self._lane_shadows = inst.code.pointer(self._lane_data, CELLS_BYTES)
        self._is_watched = inst.context.output.is_sanitized
        is_plain = not mask and not mode & records.STRONG
        self._is_quick = is_plain and inst.op in inst.context.output.shortcuts

    def load(self) -> list[IrValue]:
        code, varying = self._code, self._address.varying
        if self._is_watched:
            self._found_undefined = self._watch(LOADS)
        if not self._is_quick:
            return self._load_slowly()
        size = self._type.bits // 8 * (LANES if varying else 1)
        slots = [code.reserve(size) for _ in range(self._count)]
        slow, done = code.label(), code.label()

        def finish(values: Sequence[IrValue]) -> None:
            for slot, value in zip(slots, values, strict=True):
                code.store(slot, value)
            code.jump(done)

        finish(self._load_quickly(slow))
        code.place(slow)
        finish(self._load_slowly())
        code.place(done)
        return [code.load(slot, self._type, varying) for slot in slots]

    def shadows(self) -> list[IrValue]:
        """The undefined bits of what a sanitized kernel has just loaded."""
        raw = ir.unsigned(self._type.bits)
        return [ir.select(self._found_undefined, x, 0) for x in self._read(self._lane_shadows, raw)]

    def store(self, values: Sequence[IrValue], shadows: Sequence[IrValue] = ()) -> None:
        """`shadows` has the undefined bits of the values, if they may have any."""
        code = self._code
        if self._is_watched:
            vectors.store_records(self._lane_data, values)
            self._watch(STORES, self._send(shadows) if shadows else None)
        slow, done = code.label(), code.label()
        if self._is_quick:
            if self._address.varying:
                vectors.store_records(self._require_consecutive(slow), values, self._mask)
            else:
                # All lanes store to one address, so the last running lane's value wins.
                last = self._mask.leading_zeros() ^ LANES - 1
                for place, value in zip(
                    self._elements(self._require_span(slow)), values, strict=True
                ):
                    code.store(place, value.lane(last))
            code.jump(done)
            code.place(slow)
        vectors.store_records(self._lane_data, values)
        self._transfer(STORES)
        code.fall_into(done)

    def locate(self, changed_bits: IrValue | None = None) -> IrValue:
        """Check the addresses of an atomic, and return a pointer to each lane's host address.

        A compare-and-swap gives the bits that it would change, as it may emulate a narrow atomic.
        """
        if self._is_watched:
            if changed_bits:
                vectors.store_records(self._lane_data, [changed_bits])
            self._watch(LOADS | STORES)
        self._transfer(LOADS | STORES)
        return self._buffer

    def _find_adjacent(self, operand: Operand) -> IrValue | None:
        """The first lane's address, if the others are known to follow it."""
        match operand:
            case MemoryOperand(Register(step=self._size) as register, offset):
                base = self._context.read_base(register)
                return base and base.to(self._address.type) + offset
        return None

    def _watch(self, direction: int, has_undefined: IrValue | None = None) -> IrValue:
        access = watching.WatchedAccess(
            self._site, self._address, self._size, self._mode | direction
        )
        return watching.watch(self._inst, access, self._mask, self._buffer, has_undefined)

    def _send(self, shadows: Sequence[IrValue]) -> IrValue:
        """Return whether any running lane stores undefined bits, which are then in the buffer."""
        some = functools.reduce(operator.or_, shadows).ne(0).ballot() & self._mask
        with self._code.unless(some.eq(0)):
            vectors.store_records(self._lane_shadows, shadows)
        return some.ne(0)

    def _load_quickly(self, slow: str) -> list[IrValue]:
        if not self._address.varying:
            places = self._elements(self._require_span(slow))
            return [self._code.load(place, self._type) for place in places]
        is_word = self._count == 1 and self._type.bits == self._address.type.bits == 32
        if is_word and self._context.output.permutes_quickly and not self._first:
            return [self._load_nearby(slow)]
        start = self._require_consecutive(slow)
        if not self._mode & IN_SHARED:
            self._prefetch(start)
        return vectors.load_records(start, self._type, self._count)

    def _prefetch(self, start: IrValue) -> None:
        """Prefetch what later warps will load, since the hardware sees that pattern too late."""
        code, length = self._code, LANES * self._size
        hints = [code.constant(number, U32) for number in (0, 3, 1)]  # read, all levels, data
        for offset in range(0, length, CACHE_LINE):
            ahead = code.pointer(start, _WARPS_AHEAD * length + offset)
            code.perform("llvm.prefetch.p0", [ahead, *hints])

    def _load_nearby(self, slow: str) -> IrValue:
        """Load 32 words from the first lane's address, and permute them, as suits a shared tile.

        That may read past the region, which is safe because shared memory has a margin after it.
        """
        first = self._address.lane(0)
        last = ((self._bound(_HIGH) - first - 4).bits() >> 2).min(LANES - 1)
        distance = self._address - first
        # Rotating divides by 4, and makes a misaligned distance too large to pass the next test.
        index = ir.intrinsic("fshr", distance, distance, 2)
        misses = ((index > last).ballot() & self._mask).ne(0)
        words = self._code.load(self._require_span(slow, misses=misses), U32, varying=True)
        return vectors.permute_quickly(words, index).view(self._type)

    def _load_slowly(self) -> list[IrValue]:
        self._transfer(LOADS)
        return self._read(self._lane_data, self._type)

    def _read(self, cells: IrValue, type: IrType) -> list[IrValue]:
        if self._address.varying:
            return vectors.load_records(cells, type, self._count)
        lane = self._mask.trailing_zeros().to(I64)  # Any running lane has the value.
        start = self._code.pointer(cells, lane * self._size)
        return [self._code.load(place, type) for place in self._elements(start)]

    def _elements(self, start: IrValue) -> list[IrValue]:
        offsets = range(0, self._size, self._type.bits // 8)
        return [self._code.pointer(start, offset) for offset in offsets]

    def _transfer(self, direction: int) -> None:
        self._code.store(self._buffer, self._address.to(I64).spread())
        shape = self._size, self._mode | direction
        self._context.call_for_lanes("transfer", self._site, self._mask, self._buffer, *shape)

    def _require_consecutive(self, otherwise: str) -> IrValue:
        """Like `_require_span`, for lanes with consecutive addresses.

        Idle lanes must have them too, since masked accesses are slow on most hosts.
        """
        if self._first:
            return self._require_span(otherwise, LANES)
        address = self._address
        expected = address.lane(0) + self._code.lane_numbers(address.type, self._size)
        return self._require_span(otherwise, LANES, (address ^ expected).reduce("or").ne(0))

    def _require_span(
        self, otherwise: str, lanes: int = 1, misses: IrValue | None = None
    ) -> IrValue:
        """Return the first lane's host address, or jump to the label `otherwise`.

        It jumps unless `lanes` accesses from there are aligned and within the cached bounds.
        """
        code, low, high = self._code, self._bound(_LOW), self._bound(_HIGH)
        first = (self._first or self._address.lane(0)).view(low.type)
        wrong = (first & self._size - 1).ne(0)
        if misses:
            wrong |= misses
        code.require(~wrong & (first >= low) & (first <= high - lanes * self._size), otherwise)
        if not self._mode & IN_SHARED:
            return code.pointer(first)
        return code.pointer(self._context.window, first)  # A shared address is an offset.

    def _bound(self, end: int) -> IrValue:
        """Load this instruction's cached bound, from the table that follows the `Block`."""
        offset = records.BLOCK_BYTES + 8 * (2 * self._site + end)
        bound = self._code.load(self._code.pointer(self._context.block, offset), I64)
        return bound.to(IrType("s", self._address.type.bits))


def _address(inst: InstructionContext, operand: Operand, mode: int) -> IrValue:
    if not isinstance(operand, MemoryOperand):
        raise Untranslatable("has something else where an address belongs")
    address = inst.value(operand.base, U32 if mode & IN_SHARED else ir.U64) + operand.offset
    match operand.base:
        # A generic access that names a shared variable needs its host address.
        case VariableAddress(storage) if storage.space == "shared" and not mode & IN_SHARED:
            return address + inst.context.window
    return address
