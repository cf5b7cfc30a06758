"""Lowers `ka.index`: a kernel works out its index once, and passes it to the functions that ask.

The index has the same registers in the kernel as in those functions, where they are parameters.

Let `r` be the reciprocal of `d`, from `abi.index_space`. If `n` and `d` fit in 32 bits, then
`(n + 1) * r >> 64` is `n // d`, which costs two multiplications. For any larger ones, `n * r >> 64`
is `n // d` or one less. All threads of a launch choose the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelabi.abi import index_space
from kernelabi.compiler import tree
from kernelabi.compiler.ir import Value
from kernelabi.compiler.lower import device
from kernelabi.compiler.lower.builder import Builder

THREAD = Value("i64", "%index.thread")  # The thread's number, which is the index in C order.

_COUNT = Value("i64", "%index.count")
_Division = Callable[[Builder, Value, Value, Value], tuple[Value, Value]]


def axis(number: int) -> Value:
    return Value("i64", f"%index.axis{number}")


def arguments(callee: tree.FunctionInstance) -> list[Value]:
    """What a function takes after its own arguments."""
    return [axis(number) for number in range(callee.index_ndim)]


def parameters(function: tree.FunctionInstance) -> list[str]:
    limits = f"range(i64 0, {index_space.MAX_INDICES})"
    return [f"i64 {limits} {each.text}" for each in arguments(function)]


def enter(out: Builder) -> list[str]:
    """Find a kernel's index, end the threads that have none, and return the slots that it took."""
    ndim = out.function.index_ndim
    if not ndim:
        return []
    places = [out.raw_slot("i64", 8).address for _ in range(ndim + 1)]
    for is_narrow in out.either(out.binary("icmp ule", _COUNT, index_space.MAX_NARROW)):
        thread = _narrow_thread(out) if is_narrow else device.linear_thread(out)
        with out.when(out.binary("icmp uge", thread, out.cast("trunc", _COUNT, thread.type))):
            out.end("ret void")
        found = _unravel(out, thread, ndim, _divide_narrow if is_narrow else _divide_wide)
        for number, place in zip([thread, *found], places, strict=True):
            out.store(out.cast("zext", number, "i64"), place)
    for register, place in zip([THREAD, *arguments(out.function)], places, strict=True):
        # The mask changes nothing, but shows `bounds` that the number is small and not negative.
        out.do(f"{register.text} = and {out.load('i64', place)}, {index_space.MAX_INDICES - 1}")
    return [f"i64 noundef %index.{slot.name}" for slot in index_space.slots(ndim)]


def _narrow_thread(out: Builder) -> Value:
    block, size, thread = (
        out.backend.intrinsic(out, f"{name}.x") for name in ("block_idx", "block_dim", "thread_idx")
    )
    return out.binary("add nuw", out.binary("mul nuw", block, size), thread)


def _unravel(out: Builder, thread: Value, ndim: int, divide: _Division) -> Sequence[Value]:
    rest, remainders = thread, []
    for number in reversed(range(1, ndim)):
        given = (Value("i64", f"%index.{name}{number}") for name in ("shape", "reciprocal"))
        rest, remainder = divide(out, rest, *given)
        remainders.append(remainder)
    return [rest, *reversed(remainders)]


def _divide_narrow(out: Builder, n: Value, extent: Value, reciprocal: Value) -> tuple[Value, Value]:
    above = out.cast("zext", out.binary("add nuw", n, 1), "i64")
    low = out.binary("mul nuw", above, out.binary("and", reciprocal, 0xFFFFFFFF))
    high = out.binary("mul nuw", above, out.binary("lshr", reciprocal, 32))
    middle = out.binary("add nuw", high, out.binary("lshr", low, 32))
    quotient = out.cast("trunc", out.binary("lshr", middle, 32), "i32")
    whole = out.binary("mul", quotient, out.cast("trunc", extent, "i32"))
    return quotient, out.binary("sub", n, whole)


def _divide_wide(out: Builder, n: Value, extent: Value, reciprocal: Value) -> tuple[Value, Value]:
    product = out.binary("mul nuw", *(out.cast("zext", each, "i128") for each in (n, reciprocal)))
    guess = out.cast("trunc", out.binary("lshr", product, 64), "i64")
    rest = out.binary("sub", n, out.binary("mul", guess, extent))
    is_short = out.binary("icmp uge", rest, extent)
    quotient = out.binary("add", guess, out.cast("zext", is_short, "i64"))
    return quotient, out.select(is_short, out.binary("sub", rest, extent), rest)
