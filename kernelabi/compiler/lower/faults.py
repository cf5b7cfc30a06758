"""Lowers run-time checks. A failing thread records a fault and exits, which leaves a GPU usable.

Each check is a call, which `bounds` later removes or turns into a branch. The first thread to fail
claims the record that `abi.faults` describes, and copies the message and the file name into it.
The host therefore needs no Python source to report the fault.

Where a thread cannot exit alone, it unwinds: it sets a flag on the kernel's stack, and returns.
Every function is given the flag's address, and every caller returns too if the flag is set.
"""

from __future__ import annotations

import math

from kernelabi.abi import faults
from kernelabi.compiler import tree
from kernelabi.compiler.bounds import symbols
from kernelabi.compiler.ir import FunctionWriter, Value, constant, i32, i64, quoted
from kernelabi.compiler.lower.builder import Builder
from kernelabi.compiler.lower.datalayout import in_register, is_aggregate
from kernelabi.compiler.lower.module import ModuleBuilder

_ZERO = i64(0)
_MESSAGES = "messages$"
# A row of that table holds this many bytes of a message, and then as many of its file's name.
# One short loop can then copy both.
_PIECE = 8
_GLOBAL = "ptr addrspace(1)"
_FAULT = [Value(type, f"%{name}") for name, type in symbols.FAULT.items()]


def require(
    out: Builder,
    holds: Value,
    kind: str,
    message: str,
    first: Value = _ZERO,
    second: Value = _ZERO,
) -> None:
    """Fault unless `holds`. The `message` may show `first` and `second` as `{0}` and `{1}`."""
    module, texts = out.module, (f"{kind}\n{message}", out.variant.file)
    if texts not in module.message_rows:
        module.message_rows[texts] = len(module.messages) // (2 * _PIECE)
        module.messages += _rows(*map(faults.encode_text, texts))
    row = i32(module.message_rows[texts])
    out.call("void", symbols.REQUIRE, holds, row, out.reported_line, first, second)


def flag(out: Builder) -> list[Value]:
    """Return what every function takes last: the address of the flag, if faults unwind."""
    return [Value("ptr", symbols.STOPPED)] if out.backend.unwinds_faults else []


def clear_flag(out: Builder) -> None:
    for address in flag(out):
        out.allocate(address.text, "i1", 1, out.backend.stack_pointer)
        out.store(constant("i1", False), address)


def unwind_after(out: Builder, callee: tree.FunctionInstance) -> None:
    """Return if the call has faulted. An inlined function's checks become the caller's own."""
    result = out.function.result
    for address in flag(out) if callee not in out.module.inlined else ():
        with out.when(out.load("i1", address)):
            out.end("ret void" if is_aggregate(result) else f"ret {in_register(result)} poison")


def _rows(text: bytes, file: bytes) -> bytes:
    """Interleave two texts. Only in the last row do both pieces end with a zero."""
    starts = range(0, max(len(text), len(file)) + 1, _PIECE)
    pieces = (each[start : start + _PIECE] for start in starts for each in (text, file))
    return b"".join(piece.ljust(_PIECE, b"\0") for piece in pieces)


def define_support(module: ModuleBuilder) -> None:
    """Define what the module's checks use, if it has any."""
    if not module.messages:
        return
    module.definitions[faults.POINTER_PREFIX] = (
        f"@{faults.POINTER_PREFIX} = addrspace(1) externally_initialized global "
        f"{_GLOBAL} null, align 8"
    )
    module.definitions[_MESSAGES] = (
        f"@{_MESSAGES} = internal unnamed_addr addrspace(1) constant "
        f"[{len(module.messages)} x i8] c{quoted(bytes(module.messages))}, align 16"
    )
    out, holds = FunctionWriter(module.definitions, symbols.REQUIRE), Value("i1", "%holds")
    with out.when(holds):
        out.end("ret void")
    out.call("void", symbols.RECORD_FAULT, *_FAULT)
    if module.backend.unwinds_faults:  # `bounds` leaves only checks of values that were never set.
        module.backend.intrinsic(out, "exit")
    out.end("unreachable")
    out.define("internal void", [holds, *_FAULT], "nounwind")
    _define_handler(module)


def _define_handler(module: ModuleBuilder) -> None:
    fields, backend = faults.FaultRecord, module.backend
    out = FunctionWriter(module.definitions, symbols.RECORD_FAULT)
    row, line, first, second = _FAULT
    record = out.load(_GLOBAL, Value(_GLOBAL, f"@{faults.POINTER_PREFIX}"))
    with out.when(out.value("i1", f"icmp eq {record}, null")):  # Another library loaded this code.
        out.external("void", "llvm.trap")
        out.end("unreachable")
    # The record is in the host's memory, where each atomic waits for the one before it.
    claimed = out.value("i32", f"load atomic i32, {record} {module.relaxed}, align 4")
    with out.when(out.binary("icmp eq", claimed, 0)):
        # Only at the system's scope would this need a host with native atomics.
        claim = out.value("{i32, i1}", f"cmpxchg {record}, i32 0, i32 1 {module.relaxed} monotonic")
        with out.when(out.extract(claim, 1, "i1")):
            numbers = {fields.line.offset: line}
            for field, name in ((fields.block, "block_idx"), (fields.thread, "thread_idx")):
                for n, axis in enumerate("xyz"):
                    numbers[field.offset + 4 * n] = backend.intrinsic(out, f"{name}.{axis}")
            numbers |= {fields.first.offset: first, fields.second.offset: second}
            for offset, number in numbers.items():
                out.store(number, out.offset(record, i64(offset)), math.gcd(offset, 16))
            _copy_texts(out, module, record, row)
    if module.syncs_grid:
        backend.intrinsic(out, "leave_grid")
    if backend.unwinds_faults:
        out.end("ret void")
    else:
        backend.intrinsic(out, "exit")
        out.end("unreachable")
    ending = "" if backend.unwinds_faults else "noreturn "
    out.define("internal void", _FAULT, f"cold noinline norecurse {ending}nounwind")


def _copy_texts(out: FunctionWriter, module: ModuleBuilder, record: Value, row: Value) -> None:
    before, again, done = map(out.label, ("before", "again", "done"))
    out.start(before)
    out.start(again)
    count = out.value("i32", f"phi i32 [0, %{before}], [%next, %{again}]")
    source = out.value(
        _GLOBAL,
        f"getelementptr <4 x i32>, {_GLOBAL} @{_MESSAGES}, {out.binary('add', row, count)}",
    )
    words = out.load("<4 x i32>", source, 16)
    target = out.value(_GLOBAL, f"getelementptr <2 x i32>, {record}, {count}")
    for n, field in ((0, faults.FaultRecord.text), (2, faults.FaultRecord.file)):
        half = f"shufflevector {words}, <4 x i32> poison, <2 x i32> <i32 {n}, i32 {n + 1}>"
        out.store(out.value("<2 x i32>", half), out.offset(target, i64(field.offset)), _PIECE)
    out.do(f"%next = add {count}, 1")
    ends = (out.value("i32", f"extractelement {words}, i32 {n}") for n in (1, 3))
    has_more = out.binary("icmp uge", out.binary("or", *ends), 1 << 24)
    # A kernel needs as many registers as its cold path does, so this loop is not unrolled.
    out.end(f"br {has_more}, label %{again}, label %{done}, !llvm.loop {module.unrolling(1)}")
    out.start(done)
