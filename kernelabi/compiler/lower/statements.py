"""Lowers statements and function bodies. Each `if` and loop becomes a few basic blocks."""

from __future__ import annotations

import math

from kernelabi.compiler import magnitudes, tree
from kernelabi.compiler.ir import LValue, Value
from kernelabi.compiler.lower import faults, index_space, memory
from kernelabi.compiler.lower.builder import CALLER_LINE, Builder
from kernelabi.compiler.lower.datalayout import extent, in_register, is_aggregate
from kernelabi.compiler.lower.expressions import place, referent, value, variable_place
from kernelabi.lang.typesystem.types import I64, NONE

_UNROLL = 8
RESULT = Value("ptr", "%result")


def parameters(function: tree.FunctionInstance) -> list[Value]:
    return [Value(in_register(p.type), f"%p{n}") for n, p in enumerate(function.parameters)]


def define(out: Builder, attributes: str = "") -> None:
    """Finish an internal function. An aggregate result is written through `RESULT`."""
    result, line = out.function.result, [CALLER_LINE] * out.function.is_library
    given: list[Value | str] = [*parameters(out.function), *line]
    given += [*index_space.parameters(out.function), *faults.flag(out)]
    if is_aggregate(result):
        out.define("internal void", [RESULT, *given], attributes)
    else:
        out.define(f"internal {in_register(result)}", given, attributes)


def body(out: Builder, arguments: list[Value]) -> None:
    function = out.function
    for parameter, argument in zip(function.parameters, arguments, strict=True):
        if parameter.is_reference or (is_aggregate(parameter.type) and not parameter.is_written):
            out.places[parameter] = memory.aligned(argument, parameter.type)
        else:
            memory.store(out, variable_place(out, parameter), argument, parameter.type)
    _declare_pointers(out)
    _block(out, function.body)
    out.end("ret void" if function.result == NONE else "unreachable")


def _declare_pointers(out: Builder) -> None:
    """Give a pointer to each variable that is ever a reference. It starts at its own slot."""
    references = out.function.references
    aligns: dict[tree.LocalVariable, int] = {}
    for node in out.function.nodes if references else ():
        for target, source in node.pairs if isinstance(node, tree.Assign) else ():
            if isinstance(target, tree.Local) and target in references:
                own = aligns.get(target.variable, extent(target.type).align)
                others = (_alignment(each, aligns) for each in tree.alternatives(source))
                aligns[target.variable] = min(own, *others)
    for variable, align in aligns.items():
        out.pointers[variable] = LValue(out.raw_slot("ptr", 8).address, align)
        _point(out, variable, variable_place(out, variable).address)


def _alignment(part: tree.Expression, aligns: dict[tree.LocalVariable, int]) -> int:
    """Return the alignment of a place, which is less than its type's within a packed struct."""
    align = extent(part.type).align
    if isinstance(part, tree.Local):
        return aligns.get(part.variable, align)
    if part is tree.owner(part) or not isinstance(part, tree.MemberAccess | tree.Element):
        return align
    whole = extent(part.base.type)
    offset = whole.offsets[part.position] if isinstance(part, tree.MemberAccess) else 0
    return math.gcd(align, offset, _alignment(part.base, aligns))


def _point(out: Builder, variable: tree.LocalVariable, address: Value) -> None:
    out.store(address, out.pointers[variable].address)


def _assign(out: Builder, node: tree.Assign) -> None:
    references, read = out.function.references, _snapshot if len(node.values) > 1 else value
    values = [(referent if target in references else read)(out, v) for target, v in node.pairs]
    for target, new in zip(node.targets, values, strict=True):
        if isinstance(target, tree.Local) and target.variable in out.pointers:
            if target in references:
                _point(out, target.variable, new)
                continue
            _point(out, target.variable, variable_place(out, target.variable).address)
        memory.store(out, place(out, target), new, target.type)


def _return(out: Builder, result: Value) -> None:
    type = out.function.result
    if is_aggregate(type):
        memory.store(out, memory.aligned(RESULT, type), result, type)
    out.end("ret void" if is_aggregate(type) else f"ret {result}")


def _block(out: Builder, block: tree.Block) -> None:
    for statement in block:
        out.move_to(statement.line)
        _statement(out, statement)


def _statement(out: Builder, node: tree.Statement) -> None:
    match node:
        case tree.Assign():
            _assign(out, node)
        case tree.Update():
            found, type = place(out, node.target), node.target.type
            memory.store(out, variable_place(out, node.old), memory.load(out, found, type), type)
            memory.store(out, found, value(out, node.value), type)
        case tree.Evaluate():
            value(out, node.value)
        case tree.If():
            for is_true in out.either(value(out, node.test)):
                _block(out, node.then if is_true else node.otherwise)
        case tree.While() | tree.For():
            _loop(out, node)
        case tree.Jump():
            out.jump(out.loops[-1][node.keyword])
        case tree.Return():
            _return(out, value(out, node.value))
        case tree.Assert():
            holds = value(out, node.test)
            out.move_to(node.line)
            faults.require(out, holds, "assert", node.message)


def _snapshot(out: Builder, node: tree.Expression) -> Value:
    """Compute a value that a later store cannot change, as `a, b = b, a` needs."""
    result = value(out, node)
    if not is_aggregate(node.type):
        return result
    return memory.load(out, memory.aligned(result, node.type), node.type)


def _loop(out: Builder, node: tree.While | tree.For) -> None:
    names = "head", "body", "latch", "else", "after"
    head, inside, latch, finished, after = map(out.label, names)
    if isinstance(node, tree.For):
        start, stop, step = (value(out, bound) for bound in node.bounds)
        out.move_to(node.line)
        if not isinstance(node.bounds[2], tree.ConstantValue):
            is_nonzero = out.binary("icmp ne", step, 0)
            faults.require(out, is_nonzero, "zero-step", "the step of a range is zero")
        counter = variable_place(out, node.counter)
        memory.store(out, counter, start, I64)
        out.start(head)
        current = memory.load(out, counter, I64)
        out.branch(_is_before(out, current, stop, step), inside, finished)
    else:
        out.start(head)
        out.branch(value(out, node.test), inside, finished)
    out.start(inside)
    out.loops.append({"break": after, "continue": latch})
    _block(out, node.body)
    out.loops.pop()
    out.start(latch)
    out.move_to(node.line)
    if isinstance(node, tree.For):
        if magnitudes.may_overflow(node):
            last = out.external("i64", "llvm.ssub.sat.i64", stop, step)
            with out.when(out.binary("xor", _is_before(out, current, last, step), 1)):
                out.jump(finished)
        memory.store(out, counter, out.binary("add nsw", current, step), I64)
    out.end(f"br label %{head}, !llvm.loop {_unrolling(out, node)}")
    out.start(finished)
    _block(out, node.otherwise)
    out.start(after)


def _unrolling(out: Builder, loop: tree.While | tree.For) -> str:
    if out.function.is_library:  # Its `for` loops are short, and its `while` loops should stay so.
        return out.module.unrolling(None if isinstance(loop, tree.For) else 1)
    is_chosen = out.backend.unrolls_again and _is_long_and_simple(loop)
    return out.module.unrolling(_UNROLL) if is_chosen else out.module.unrolling_once()


def _is_before(out: Builder, counter: Value, end: Value, step: Value) -> Value:
    below, above = out.binary("icmp slt", counter, end), out.binary("icmp sgt", counter, end)
    return out.select(out.binary("icmp sgt", step, 0), below, above)


def _is_long_and_simple(loop: tree.While | tree.For) -> bool:
    """Choose the loops to unroll here. ptxas would unroll them twice as far as NVCC does."""
    bounds = loop.bounds if isinstance(loop, tree.For) else ()
    known = [int(bound.value) for bound in bounds if isinstance(bound, tree.ConstantValue)]
    if len(known) < 3:
        return False
    trips, nodes = -((known[0] - known[1]) // known[2]), list(tree.walk(loop.body))
    has_more = any(isinstance(node, tree.While | tree.For | tree.FunctionCall) for node in nodes)
    return trips > 64 and trips % _UNROLL == 0 and len(nodes) < 200 and not has_more
