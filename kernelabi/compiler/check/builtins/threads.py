"""Rules for thread indices, barriers, atomics and warp operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import typelayout
from kernelabi.compiler import tree
from kernelabi.compiler.check import access, conversions, numbers, operands, writing
from kernelabi.compiler.check.conversions import with_default_type
from kernelabi.compiler.check.operands import CompileTimeValue, Operand, describe
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake
from kernelabi.lang import atomic, intrinsics, warp
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.annotations import stored
from kernelabi.lang.typesystem.layouts import declared_layout
from kernelabi.lang.typesystem.types import BOOL, I32, I64, NONE, U32, U64, Type

_ALL = CompileTimeValue(warp.ALL_LANES)
_NONE = CompileTimeValue(None)
_ZERO = CompileTimeValue(0)
_BY_ELEMENT = ("add", "sub", "min", "max")
_BITWISE = ("and_", "or_", "xor")
_UPDATES = [atomic.add, atomic.sub, atomic.min, atomic.max, atomic.exchange]
_UPDATES += [atomic.and_, atomic.or_, atomic.xor]


def _position(name: str, scope: FunctionScope, axis: Operand = _ZERO) -> Operand:
    number = conversions.constant_integer(axis, "An axis")
    if number not in range(3):
        raise Mistake(f"There is no axis {number}.", "Use 0, 1 or 2.")
    return tree.Operation(I64, f"{name}.{'xyz'[number]}", ())


def _plain(name: str, type: Type, scope: FunctionScope) -> Operand:
    return tree.Operation(type, name, ())


def _atomic(
    name: str,
    scope: FunctionScope,
    slice: Operand,
    index: Operand,
    value: Operand,
    field: Operand = _NONE,
) -> Operand:
    return _update(scope, name, _target(scope, slice, index, field), value)


def _compare_exchange(
    scope: FunctionScope,
    slice: Operand,
    index: Operand,
    expected: Operand,
    value: Operand,
    field: Operand = _NONE,
) -> Operand:
    return _update(scope, "compare_exchange", _target(scope, slice, index, field), expected, value)


def _target(
    scope: FunctionScope, slice: Operand, index: Operand, field: Operand
) -> tree.Expression:
    own = operands.own_type(slice)
    if isinstance(own, types.RefType) and operands.known(index) == 0:
        place = access.attribute(scope, slice, "value")
    elif isinstance(own, types.SliceType | types.PointerType | types.ArrayType):
        place = access.subscript(scope, slice, access.indices_in(index))
    else:
        fix = "Give the slice and the index apart, as in `ka.atomic.add(x, i, 1)`."
        raise Mistake(f"An atomic updates an element of a slice, not {describe(slice)}.", fix)
    if not isinstance(path := operands.python_value(field), str | None):
        raise Mistake("`field` is a literal string.", 'Write one like `field="mass"`.')
    for part in path.split(".") if path is not None else ():
        place = access.attribute(scope, place, part)
    target = writing.writable(scope, place)
    if isinstance(tree.owner(target), tree.Local):
        raise Mistake("An atomic updates memory, and this is a copy.", "Index the slice itself.")
    return target


def _update(scope: FunctionScope, name: str, target: tree.Expression, *values: Operand) -> Operand:
    has_parts = isinstance(target.type, types.VectorType | types.ComplexType)
    if name in _BY_ELEMENT and (has_parts or types.is_library(target.type)):
        return _update_each(scope, name, target, *values)
    type = operands.number_type(target)
    problem = f"There is no atomic `{name}` for `{target.type}`."
    if type is None:
        raise Mistake(problem, 'Pick a number within it with `field="..."`.')
    if type.is_float and name in _BITWISE:
        raise Mistake(problem, "Use integers.")
    if type.size < 4 and not (type.is_float and name in ("add", "sub")):
        raise Mistake(problem, "Use 32 or 64 bits.")
    if not _is_aligned(target, type.size):
        raise Mistake("An atomic needs an aligned field, not a packed one.", "Align the struct.")
    typed = tuple(conversions.coerce(scope, value, target.type, "the element") for value in values)
    return tree.Atomic(target.type, name, target, typed)


def _update_each(
    scope: FunctionScope, name: str, target: tree.Expression, value: Operand
) -> Operand:
    """Each number is updated atomically, but not all of them at once."""
    held = conversions.Held(scope)

    def parts(whole: tree.Expression) -> Sequence[Operand]:
        if not isinstance(array := whole.type, types.ArrayType):
            return conversions.unpack(whole).items
        return [access.subscript(scope, whole, [CompileTimeValue(n)]) for n in range(array.length)]

    def update(place: Operand, new: Operand) -> tree.Expression:
        assert isinstance(place, tree.Expression) and isinstance(new, tree.Expression)
        if operands.number_type(place):
            return with_default_type(scope, _update(scope, name, place, new))
        return tree.Construct(place.type, tuple(enumerate(map(update, parts(place), parts(new)))))

    if isinstance(target.type, types.ComplexType) and name not in ("add", "sub"):
        raise Mistake(f"Complex numbers have no `{name}`.", 'Pick a part with `field="real"`.')
    place = writing.pinned(scope, target, held.add)
    old = update(place, held.add(conversions.coerce(scope, value, target.type, "the element")))
    return held.around(old)


def _is_aligned(place: tree.Expression, align: int) -> bool:
    while isinstance(place, tree.MemberAccess | tree.Element) and place is not tree.owner(place):
        outer = declared_layout(place.base.type)
        field = outer.fields[place.position] if isinstance(place, tree.MemberAccess) else None
        is_bits = field and isinstance(field.layout, typelayout.BitField)
        if is_bits or math.gcd(outer.align, field.offset if field else 0) % align:
            return False
        place = place.base
    return True


def _mask(scope: FunctionScope, mask: Operand) -> tree.Expression:
    lanes, given, known = _lanes(scope), operands.number_type(mask), operands.known(mask)
    if isinstance(known, int) and int(known) in U64.range:
        return tree.ConstantValue(lanes, lanes.wrap(-1 if known == warp.ALL_LANES else known))
    bits = conversions.integer(scope, mask, "A mask")
    if lanes == U64 and given and given.size < 8 and known is None:
        problem = f"A warp has 64 lanes on this GPU, and a `{given}` cannot name them all."
        raise Mistake(problem, "Use what `ka.warp.ballot` returns, or a `u64`.")
    return conversions.as_number(scope, bits, lanes)


def _lanes(scope: FunctionScope) -> types.NumberType:
    """Return the type that has a bit for each lane."""
    return U64 if scope.program.warp_size == 64 else U32


def _shuffle(
    mode: str, scope: FunctionScope, value: Operand, lane: Operand, mask: Operand = _ALL
) -> Operand:
    source = conversions.as_number(scope, conversions.integer(scope, lane, "A lane"), I32)
    members = _mask(scope, mask)

    def make(typed: tree.Expression) -> tree.Expression:
        return tree.Operation(stored(typed.type), f"shuffle.{mode}", (typed, source, members))

    return numbers.in_one_type(scope, [value], make)


def _shuffle_by(
    mode: str, scope: FunctionScope, value: Operand, delta: Operand, mask: Operand = _ALL
) -> Operand:
    return _shuffle(mode, scope, value, delta, mask)


def _shuffle_xor(
    scope: FunctionScope, value: Operand, lane_mask: Operand, mask: Operand = _ALL
) -> Operand:
    return _shuffle("bfly", scope, value, lane_mask, mask)


def _vote(mode: str, scope: FunctionScope, predicate: Operand, mask: Operand = _ALL) -> Operand:
    type = _lanes(scope) if mode == "ballot" else BOOL
    test = with_default_type(scope, conversions.truth(scope, predicate))
    return tree.Operation(type, f"vote.{mode}", (test, _mask(scope, mask)))


def _warp_sync(scope: FunctionScope, mask: Operand = _ALL) -> Operand:
    return tree.Operation(NONE, "warp_sync", (_mask(scope, mask),))


RULES: dict[object, Callable[..., Operand]] = {
    intrinsics.global_id: partial(_position, "global_id"),
    intrinsics.global_size: partial(_position, "global_size"),
    intrinsics.lane_id: partial(_plain, "lane_id", I64),
    intrinsics.syncthreads: partial(_plain, "syncthreads", NONE),
    intrinsics.grid_sync: partial(_plain, "grid_sync", NONE),
    intrinsics.threadfence: partial(_plain, "threadfence", NONE),
    **{update: partial(_atomic, update.__name__) for update in _UPDATES},
    atomic.compare_exchange: _compare_exchange,
    warp.shuffle: partial(_shuffle, "idx"),
    warp.shuffle_up: partial(_shuffle_by, "up"),
    warp.shuffle_down: partial(_shuffle_by, "down"),
    warp.shuffle_xor: _shuffle_xor,
    warp.ballot: partial(_vote, "ballot"),
    warp.any: partial(_vote, "any"),
    warp.all: partial(_vote, "all"),
    warp.sync: _warp_sync,
}
