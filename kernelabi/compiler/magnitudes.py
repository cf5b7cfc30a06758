"""Estimates how many bits an integer needs, to tell which loops must guard against overflow.

The guard costs instructions, and nearly every loop counts far from the limits of an i64.
"""

from __future__ import annotations

from kernelabi.compiler import tree
from kernelabi.lang.typesystem.types import NumberType

UNKNOWN = 64
_SAFE = 61  # The sum of two such numbers fits an i64.
_SHORT_STEP = 32  # From a safe start, billions of such steps come before the limit.
_LENGTH = 48
# A grid can be larger than this, but then its threads share the steps, and none could finish.
_POSITIONS = {"thread_idx": 10, "block_dim": 10, "block_idx": 22, "grid_dim": 22}
_POSITIONS |= {"global_id": 32, "global_size": 32, "index": _LENGTH}


def may_overflow(loop: tree.For) -> bool:
    """Whether the step beyond the last item could leave the range of an i64."""
    if isinstance(loop.bounds[2], tree.ConstantValue) and loop.bounds[2].value in (1, -1):
        return False
    start, stop, step = map(bits, loop.bounds)
    return max(stop, step) > _SAFE and (start > _SAFE or step > _SHORT_STEP)


def bits(value: tree.Expression) -> int:
    if not isinstance(value.type, NumberType) or value.type.is_float:
        return UNKNOWN
    if value.type.size < 8:
        return value.type.bits
    match value:
        case tree.ConstantValue(value=int(number)):
            return number.bit_length()
        case tree.Local(variable=variable):
            return variable.bits or UNKNOWN
        case tree.Length():
            return _LENGTH
        case tree.Convert(operand=operand) if value.type.is_signed:
            return bits(operand)
        case tree.Operation(name="*", operands=(a, b)) if value.type.is_signed:
            return bits(a) + bits(b)
        case tree.Operation(name="+" | "-", operands=(a, b)) if value.type.is_signed:
            return max(bits(a), bits(b)) + 1
        case tree.Operation(name="//" | ">>", operands=(a, _)):
            return bits(a)
        case tree.Operation(name=name):
            return _POSITIONS.get(name.partition(".")[0], UNKNOWN)
    return UNKNOWN
