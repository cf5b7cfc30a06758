"""Finds the registers that grow by a constant step from lane to lane, and keeps only their base.

This is for blocks whose rows are whole warps. There `%tid.x` is a multiple of 32 plus the lane, and
`%tid.y` and `%tid.z` are the same in every lane. An index or an address that is computed from them
then needs scalar arithmetic alone, and an access knows without a test that its lanes are adjacent.

Sums and constant multiples keep their step even when they wrap around. Widening does not, so it
needs a base whose low bits are zero, and have room for all the steps.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from typing import NamedTuple

from kernelabi.devices.cpu.code import (
    FlatFunction,
    MemoryOperand,
    Op,
    Operand,
    Register,
    Special,
    VectorOperand,
    readers_of,
)
from kernelabi.native.ir import LANES
from kernelabi.ptx.syntax import Integer

_WIDTHS = {f"{kind}{bits}": bits for kind in "bsu" for bits in (32, 64)}
_MOST_ZEROS = 31  # more would reach the sign of a 32-bit register


class _Linear(NamedTuple):
    """A value that is `base + step * lane`."""

    step: int = 0
    zeros: int = 0  # so many of the base's low bits are known to be zero

    @property
    def never_wraps(self) -> bool:
        return 0 <= self.step * (LANES - 1) < 1 << self.zeros


_ANY = _Linear()
_SPECIALS = {"%tid.x": _Linear(1, 5), "%ntid.x": _Linear(0, 5), "%laneid": _Linear(1, _MOST_ZEROS)}
_BASES: dict[Operand, Operand] = {
    Special("%tid.x"): Special("%first.x"),
    Special("%laneid"): Integer(0),
}
_UNIFORM: dict[Operand, Operand] = {Special(f"%tid.{a}"): Special(f"%first.{a}") for a in "yz"}


def keep_bases(function: FlatFunction) -> None:
    known = _analyse(function)

    def whole(operand: Operand) -> Operand:
        match operand:
            case Register(number) if (found := known.get(number, _ANY)).step:
                return dataclasses.replace(operand, step=found.step, wraps=not found.never_wraps)
            case MemoryOperand(base, offset):
                return MemoryOperand(whole(base), offset)
            case VectorOperand(items):
                return VectorOperand(tuple(map(whole, items)))
        return _UNIFORM.get(operand, operand)

    def base(operand: Operand) -> Operand:
        return (_BASES | _UNIFORM).get(operand, operand)

    def rewritten(op: Op) -> Op:
        has_step = any(known.get(result.number, _ANY).step for result in op.results)
        return dataclasses.replace(op, inputs=tuple(map(base if has_step else whole, op.inputs)))

    function.body = [rewritten(item) if isinstance(item, Op) else item for item in function.body]


def _analyse(function: FlatFunction) -> dict[int, _Linear]:
    """What holds for each register after every operation that writes it."""
    pending = OrderedDict.fromkeys(function.ops())
    readers = readers_of(pending)
    written = {result.number for op in pending for result in op.results}
    given = {each.number for each in (*function.parameters, *function.results)}
    known = dict.fromkeys(readers.keys() - written | given, _ANY)
    while pending:
        op, _ = pending.popitem(last=False)
        found = _result(op, known)
        for result in op.results:
            old = known.get(result.number, found)
            new = _Linear(old.step, min(old.zeros, found.zeros)) if old.step == found.step else _ANY
            if known.get(result.number) != new:
                known[result.number] = new
                pending.update(dict.fromkeys(readers[result.number]))
    return known


def _result(op: Op, known: dict[int, _Linear]) -> _Linear:
    widths = [_WIDTHS[name] for name in op.modifiers if name in _WIDTHS]
    name = ".".join([op.opcode, *(each for each in op.modifiers if each not in _WIDTHS)])
    if not widths or len(op.results) != 1 or not op.inputs:
        return _ANY
    bits, is_wide = widths[-1], name.endswith(".wide")
    result_bits = 2 * bits if is_wide else widths[0]
    sizes = (bits, 32 if name == "shl" else bits, result_bits)
    registers = ((x, n) for x, n in zip(op.inputs, sizes, strict=False) if isinstance(x, Register))
    if op.results[0].bits != result_bits or any(x.bits != n for x, n in registers):
        return _ANY
    a, *others = (_of(operand, known) for operand in op.inputs)
    if result_bits > bits and not a.never_wraps:
        return _ANY
    found: _Linear | None = None
    match name, op.inputs[1:], others:
        case "mov" | "cvta.to.global" | "cvta.global", (), _:
            found = a
        case "cvt", (), _ if len(widths) == 2:
            found = a
        case "add", _, [b]:
            found = _sum(a, b)
        case "sub", _, [b]:
            found = _sum(a, b._replace(step=-b.step))
        case "shl", (Integer(count),), _ if 0 <= count < bits:
            found = _Linear(a.step << count, a.zeros + count)
        case "mul.lo" | "mul.wide" | "mad.lo" | "mad.wide", (factor, *_), [b, *addend]:
            if isinstance(factor, Integer) and 0 <= factor.value < 1 << 31:
                found = _Linear(a.step * factor.value, a.zeros + b.zeros)
            elif not a.step and not b.step:
                found = _Linear(0, a.zeros + b.zeros)
            found = _sum(found, *addend) if found and addend else found
    return _Linear(found.step, min(found.zeros, _MOST_ZEROS)) if found else _ANY


def _sum(a: _Linear, b: _Linear) -> _Linear:
    return _Linear(a.step + b.step, min(a.zeros, b.zeros))


def _of(operand: Operand, known: dict[int, _Linear]) -> _Linear:
    match operand:
        case Register(number):
            return known.get(number, _ANY)
        case Special(name):
            return _SPECIALS.get(name, _ANY)
        case Integer(value):
            return _Linear(0, (value & -value).bit_length() - 1 if value else _MOST_ZEROS)
    return _ANY
