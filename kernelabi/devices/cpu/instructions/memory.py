"""Moves, loads, stores, copies, fences, and conversions between state spaces."""

from __future__ import annotations

from kernelabi.devices.cpu.code import MemoryOperand, Op, Register, VariableAddress, VectorOperand
from kernelabi.devices.cpu.emission import special
from kernelabi.devices.cpu.emission.access import SPACES, MemoryAccess
from kernelabi.devices.cpu.emission.instruction import InstructionContext
from kernelabi.devices.cpu.instructions.table import ANY, Effect, instruction
from kernelabi.devices.cpu.support import records, watched
from kernelabi.native import ir
from kernelabi.native.ir import U32, U64, IrValue

SCOPES = "cta cluster gpu sys"
CACHE_HINTS = "L2::cache_hint L2::64B L2::128B L2::256B " + " ".join(
    f"{level}::{policy}"
    for level in ("L1", "L2")
    for policy in ("evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate")
)
_ANY_SPACE = " ".join(SPACES)
_ACCESS = f"{_ANY_SPACE} {SCOPES} {CACHE_HINTS} v2 v4 v8 weak volatile relaxed mmio cg cs"
_STRONG = frozenset(("volatile", "relaxed", "acquire", "release"))
EVERY_COPY = -1  # for `await_copies`
_WIDE = ir.unsigned(128)


def is_strong(op: Op) -> bool:
    return not _STRONG.isdisjoint(op.modifiers)


def mode_of(inst: InstructionContext) -> int:
    space = SPACES.get(inst.choice(SPACES, ""), 0)
    return space | records.STRONG * is_strong(inst.op)


def fence(inst: InstructionContext, sides: int) -> None:
    """`sides` has STORES to release, LOADS to acquire, and NARROW if the scope is the block."""
    inst.code.emit("fence seq_cst")
    inst.tell_sanitizer("fence", sides | watched.NARROW * inst.has("cta"))


@instruction("mov", ANY, "v2 v4")
def _move(inst: InstructionContext) -> None:
    source, count = inst.op.inputs[0], len(inst.op.results)
    if isinstance(source, VectorOperand) and count > 1:
        return inst.result(*inst.vector(0, inst.type))
    value = inst.input(0)
    if count == 1:
        return inst.result(value)
    width = value.type.bits // count
    return inst.result(*((value.bits() >> n * width).to(ir.unsigned(width)) for n in range(count)))


@instruction("ld ldu", ANY, f"{_ACCESS} acquire nc ca lu cv", Effect.ACTS)
def _load(inst: InstructionContext) -> None:
    address, count = inst.op.inputs[0], len(inst.op.results) // (1 + inst.op.notes.has_shadows)
    if inst.type == _WIDE:
        low, high = MemoryAccess(inst, address, U64, 2, mode_of(inst)).load()
        inst.result(low.to(_WIDE) | high.to(_WIDE) << 64)
    elif _is_parameter(inst, count * inst.type.bits // 8):
        assert isinstance(address, MemoryOperand)
        start, size = inst.value(address.base, U64) + address.offset, inst.type.bits // 8
        places = [inst.code.pointer(start, index * size) for index in range(count)]
        inst.result(*(inst.code.load(place, inst.type, invariant=True) for place in places))
    else:
        access = MemoryAccess(inst, address, inst.type, count, mode_of(inst))
        inst.result(*access.load(), *_signed_shadows(inst, access))
    if inst.has("acquire"):
        inst.code.emit("fence acquire")


def _signed_shadows(inst: InstructionContext, access: MemoryAccess) -> list[IrValue]:
    """An undefined sign spreads as the sign itself does."""
    shadows = access.shadows() if inst.op.notes.has_shadows else []
    return [each.view(inst.type) if inst.type.kind == "s" else each for each in shadows]


def _is_parameter(inst: InstructionContext, size: int) -> bool:
    """Whether the load lies within one of the kernel's parameters, and so needs no check."""
    match inst.op.inputs[0]:
        case MemoryOperand(VariableAddress(storage), offset) if storage.space == "param":
            return 0 <= offset <= storage.variable.size - size
    return False


@instruction("st", ANY, f"{_ACCESS} release wb wt", Effect.ACTS)
def _store(inst: InstructionContext) -> None:
    address, values = inst.op.inputs[0], inst.vector(1, inst.type)
    if inst.type == _WIDE:
        values = [values[0].to(U64), (values[0] >> 64).to(U64)]
    if inst.has("release"):
        fence(inst, records.STORES)
    shadows = inst.vector(-1, ir.unsigned(inst.type.bits)) if inst.op.notes.has_shadows else []
    MemoryAccess(inst, address, values[0].type, len(values), mode_of(inst)).store(values, shadows)


@instruction("cp.async.global", "", f"shared shared::cta ca cg {CACHE_HINTS}", Effect.ACTS)
def _copy(inst: InstructionContext) -> None:
    """It completes at once, as it may. The sanitizer counts it as pending until its wait."""
    code, context = inst.code, inst.context
    target, source, _, *rest = inst.op.inputs[: -1 if inst.has("L2::cache_hint") else None]
    size = int(inst.input(2, U32).text)
    copy = MemoryAccess(inst, target, U32, size // 4, records.IN_SHARED | watched.ASYNC)
    if not rest:
        original = MemoryAccess(inst, source, U32, size // 4, records.IN_GLOBAL)
        words = original.load()
        return copy.store(words, original.shadows() if context.output.is_sanitized else ())

    if isinstance(rest[0], Register) and rest[0].bits == 1:
        wanted = ir.select(inst.input(3, ir.BOOL), 0, code.constant(size, U32))
    else:
        wanted = inst.input(3, U32)
    assert isinstance(source, MemoryOperand)
    words = [code.constant(0, U32)] * (size // 4)
    for index in range(size):  # only the wanted bytes may be read; the others become zero
        is_wanted = wanted > index
        lanes = is_wanted.ballot() & context.mask
        byte = MemoryOperand(source.base, source.offset + index)
        (value,) = MemoryAccess(inst, byte, ir.U8, 1, records.IN_GLOBAL, lanes).load()
        words[index // 4] |= ir.select(is_wanted, value.to(U32), 0) << index % 4 * 8
    return copy.store(words)


@instruction("membar", "", "cta gl sys proxy alias", Effect.ACTS)
@instruction("fence", "", f"{SCOPES} sc acq_rel acquire release proxy alias async", Effect.ACTS)
def _fence(inst: InstructionContext) -> None:
    if not inst.has("proxy"):
        sides = {"acquire": records.LOADS, "release": records.STORES}
        fence(inst, sides.get(inst.choice(sides, ""), records.LOADS | records.STORES))


@instruction("cp.async.commit_group", effect=Effect.ACTS)
def _commit(inst: InstructionContext) -> None:
    inst.tell_sanitizer("commit_copies")


@instruction("cp.async.wait_group cp.async.wait_all", effect=Effect.ACTS)
def _await(inst: InstructionContext) -> None:
    inst.tell_sanitizer("await_copies", inst.input(0, U32) if inst.op.inputs else EVERY_COPY)


@instruction("prefetch prefetchu applypriority discard", "", f"global local L1 L2 {CACHE_HINTS}")
def _nothing(inst: InstructionContext) -> None:
    """There are no caches to advise."""


@instruction("createpolicy", "b64", f"range fractional cvt global L2 {CACHE_HINTS}")
def _cache_policy(inst: InstructionContext) -> None:
    inst.result(inst.code.constant(0, U64))


@instruction("cvta", "u32 u64", f"to {_ANY_SPACE}")
def _convert_address(inst: InstructionContext) -> None:
    address = inst.input(0).to(U64)
    if mode_of(inst) & records.IN_SHARED:
        window = inst.context.window.view(U64)
        address = address - window if inst.has("to") else address + window
    inst.result(address)


@instruction("isspacep", "", "global const param local shared shared::cta", varies=True)
def _is_in_space(inst: InstructionContext) -> None:
    context, address = inst.context, inst.input(0, U64)
    window_bytes = context.field(context.grid, records.Grid, "window_bytes")
    shared = address - context.window.view(U64) < window_bytes
    local = address - special.local_base(context) < context.output.placement.local_bytes
    placement, constant = context.output.placement, inst.code.constant(0, ir.BOOL)
    for storage in placement.offsets:
        if storage.space == "const":
            start = inst.value(VariableAddress(storage, 0), U64)
            constant |= address - start < storage.variable.size
    parameters = context.field(context.grid, records.Grid, "parameters").view(U64)
    spaces = {
        "global": ~(shared | local | constant),  # the kernel's parameters lie within it
        "const": constant,
        "param": address - parameters < placement.parameter_bytes,
        "local": local,
    }
    inst.result(spaces.get(inst.choice(spaces, ""), shared))
