"""Lowers thread indices, barriers, warp operations, atomics and `print`, through the back end."""

from __future__ import annotations

from collections.abc import Sequence

from kernelabi.compiler.ir import Value, constant, i64
from kernelabi.compiler.lower import datalayout, memory
from kernelabi.compiler.lower.arithmetic import number_of
from kernelabi.compiler.lower.builder import Builder
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import Type

MAX_PRINTED_BYTES = 255  # A string parameter is copied to the stack, to end it with a zero.

_POSITIONS = ("thread_idx", "block_dim", "block_idx", "grid_dim", "global_id", "global_size")
_ATOMICS = {"exchange": "xchg", "and_": "and", "or_": "or"}


def position(out: Builder, name: str, axis: str) -> Value:
    if name in ("global_id", "global_size"):
        blocks = position(out, "block_idx" if name == "global_id" else "grid_dim", axis)
        threads = out.binary("mul nuw nsw", blocks, position(out, "block_dim", axis))
        if name == "global_size":
            return threads
        return out.binary("add nuw nsw", threads, position(out, "thread_idx", axis))
    options = out.function.options
    ndim = options.block_ndim if name in ("thread_idx", "block_dim") else options.grid_ndim
    if "xyz".index(axis) >= (ndim or 3):  # A launch that uses this axis is refused.
        return i64(name.endswith("dim"))
    return out.cast("zext", out.backend.intrinsic(out, f"{name}.{axis}"), "i64")


def linear_thread(out: Builder) -> Value:
    linear = position(out, "global_id", "z")
    for axis in "yx":
        scaled = out.binary("mul nuw nsw", linear, position(out, "global_size", axis))
        linear = out.binary("add nuw nsw", scaled, position(out, "global_id", axis))
    return linear


def operate(out: Builder, name: str, type: Type, values: Sequence[Value]) -> Value | None:
    """Lower an operation on threads, or return None if `name` is arithmetic."""
    match name.partition("."):
        case "lane_id", _, _:
            return out.cast("zext", out.backend.intrinsic(out, name), "i64")
        case "syncthreads" | "grid_sync" | "threadfence" | "warp_sync" | "vote", _, _:
            return out.backend.intrinsic(out, name, *values)
        case "shuffle", _, _:
            return _shuffle(out, name, type, *values)
        case register, _, axis if register in _POSITIONS:
            return position(out, register, axis)
    return None


def _shuffle(out: Builder, name: str, type: Type, value: Value, lane: Value, mask: Value) -> Value:
    """The hardware moves 32 bits at a time, so a value is split into words on the stack."""
    size, align, _ = datalayout.extent(type)
    count = -(-size // 4)
    words = out.raw_slot(f"[{count} x i32]", max(align, 4))
    memory.zero(out, words, 4 * count)
    memory.store(out, words, value, type)
    for offset in range(0, size, 4):
        word = out.offset(words.address, i64(offset))
        out.store(out.backend.intrinsic(out, name, out.load("i32", word, 4), lane, mask), word, 4)
    return memory.load(out, words, type)


def atomic(out: Builder, name: str, type: Type, address: Value, values: Sequence[Value]) -> Value:
    number, llvm_type = number_of(type), values[0].type
    if name == "compare_exchange":
        bits = f"i{number.bits}"
        expected, new = (out.cast("bitcast", value, bits) for value in values)
        return out.cast("bitcast", _compare_exchange(out, address, expected, new), llvm_type)
    (value,) = values
    if number.is_float and name == "sub":  # GPUs have no atomic subtraction of floats.
        name, value = "add", out.value(llvm_type, f"fneg {value}")
    prefix = "f" if number.is_float else "u" * (name in ("min", "max") and not number.is_signed)
    opcode = _ATOMICS.get(name, prefix + name)
    return out.value(llvm_type, f"atomicrmw {opcode} {address}, {value} {out.module.relaxed}")


def _compare_exchange(out: Builder, address: Value, expected: Value, new: Value) -> Value:
    def atomically() -> Value:
        instruction = f"cmpxchg {address}, {expected}, {new} {out.module.relaxed} monotonic"
        return out.extract(out.value(f"{{{new.type}, i1}}", instruction), 0, new.type)

    if not out.module.has_local_arrays:
        return atomically()
    # Local memory has no atomics. LLVM replaces the others there with plain code, but not this one.
    old = out.raw_slot(new.type, 8).address
    for is_local in out.either(out.backend.intrinsic(out, "is_local", address)):
        found = out.load(new.type, address) if is_local else atomically()
        if is_local:
            out.store(out.select(out.binary("icmp eq", found, expected), new, found), address)
        out.store(found, old)
    return out.load(new.type, old)


def printf(out: Builder, form: str, fields: Sequence[tuple[Value, Type]]) -> Value:
    values = []
    for value, type in fields:
        if type == types.BOOL:
            words = (Value("ptr", out.module.string(word)) for word in (b"True", b"False"))
            value = out.select(value, *words)
        elif type == types.TEXT:
            value = _terminated(out, value)
        values.append(value)
    text = Value("ptr", out.module.string(form.encode(errors="replace").replace(b"\0", b"")))
    return out.backend.printf(out, text, values)


def _terminated(out: Builder, text: Value) -> Value:
    address, (length,), (stride,) = memory.split(out, text, 1)
    length = out.external("i64", "llvm.umin.i64", length, i64(MAX_PRINTED_BYTES))
    copy = out.raw_slot(f"[{MAX_PRINTED_BYTES + 1} x i8]", 1).address
    counter, again = out.slot(types.I64).address, out.label("again")
    out.store(i64(0), counter)
    out.start(again)
    index = out.load("i64", counter)
    with out.when(out.binary("icmp ult", index, length)):
        out.store(out.load("i8", memory.step(out, address, index, stride)), out.offset(copy, index))
        out.store(out.binary("add", index, 1), counter)
        out.jump(again)
    out.store(constant("i8", 0), out.offset(copy, length))
    return copy
