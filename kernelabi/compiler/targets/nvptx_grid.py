"""`ka.grid_sync` on NVIDIA GPUs, by the same protocol as cooperative groups' `grid_group::sync`.

For a cooperative launch, the driver puts the address of a workspace in two registers. Its second
word is the barrier. The first thread of each block adds to that word, such that all the additions
together flip its top bit and restore the others, and then waits for the flip.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from kernelabi.compiler.ir import FunctionWriter, Value, i32

Position = Callable[[FunctionWriter, str], Value]  # This reads one such as "thread_idx.x".

_BARRIER_OFFSET = 4
_TOP_BIT = -(1 << 31)
_LONGEST_SLEEP = 1_000_000  # In nanoseconds.


def sync(out: FunctionWriter, position: Position) -> Value:
    workspace = _workspace(out)
    with out.when(out.binary("icmp eq", workspace, 0)):  # Another library made a plain launch.
        _trap(out)
    _sync_block(out)
    with out.when(_is_first(out, position, "thread_idx")):
        word = out.binary("add", workspace, _BARRIER_OFFSET)
        others = out.binary("sub", _over_axes(out, position, "grid_dim", "mul"), 1)
        rest = out.binary("sub", i32(_TOP_BIT), others)
        share = out.select(_is_first(out, position, "block_idx"), rest, i32(1))
        before = _assembly(out, "atom.add.release.gpu.u32 $0, [$1], $2;", word, share)
        again, done = out.label("again"), out.label("done")
        out.start(again)
        now = _assembly(out, "ld.acquire.gpu.u32 $0, [$1];", word)
        out.branch(out.binary("icmp slt", out.binary("xor", before, now), 0), done, again)
        out.start(done)
    return _sync_block(out)


def leave(out: FunctionWriter, position: Position) -> Value:
    """Come before a fault ends a thread. Without a block's first, the grid would wait for ever."""
    is_cooperative = out.binary("icmp ne", _workspace(out), 0)
    with out.when(out.binary("and", is_cooperative, _is_first(out, position, "thread_idx"))):
        # A trap stops all threads, and another may be in the middle of recording its own fault.
        out.external("void", "llvm.nvvm.nanosleep", i32(_LONGEST_SLEEP))
        out.external("void", "llvm.nvvm.membar.sys")
        _trap(out)
    return is_cooperative


def _trap(out: FunctionWriter) -> None:
    out.external("void", "llvm.trap")
    out.end("unreachable")


def _workspace(out: FunctionWriter) -> Value:
    high, low = (
        out.cast("zext", out.external("i32", f"llvm.nvvm.read.ptx.sreg.envreg{number}"), "i64")
        for number in (1, 2)
    )
    return out.binary("or", out.binary("shl", high, 32), low)


def _sync_block(out: FunctionWriter) -> Value:
    """It is not `.aligned`, since the first thread comes later than the rest of its warp."""
    return out.external("void", "llvm.nvvm.barrier.cta.sync.all", i32(0))


def _is_first(out: FunctionWriter, position: Position, name: str) -> Value:
    return out.binary("icmp eq", _over_axes(out, position, name, "or"), 0)


def _over_axes(out: FunctionWriter, position: Position, name: str, opcode: str) -> Value:
    parts = [position(out, f"{name}.{axis}") for axis in "xyz"]
    return functools.reduce(functools.partial(out.binary, opcode), parts)


def _assembly(out: FunctionWriter, text: str, *operands: Value) -> Value:
    """Write the instruction itself, so that its ordering does not depend on LLVM's version."""
    constraints = "".join(",l" if each.type == "i64" else ",r" for each in operands)
    given = ", ".join(map(str, operands))
    return out.value(
        "i32", f'call i32 asm sideeffect "{text}", "=r{constraints},~{{memory}}"({given})'
    )
