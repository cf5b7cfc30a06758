"""Finds the functions that a kernel reaches, and inlines those in which a thread may wait.

Only the entry can suspend a fiber. Every other function becomes a host function, which the lanes
that call it run to its end together; so recursion simply uses the host's stack.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from kernelabi.devices.cpu import instructions
from kernelabi.devices.cpu.code import (
    BranchLabel,
    FlatFunction,
    Op,
    Operand,
    Register,
    Untranslatable,
)
from kernelabi.devices.cpu.instructions.table import Effect
from kernelabi.devices.cpu.locations import is_in_library
from kernelabi.devices.cpu.passes.graphs import components
from kernelabi.devices.cpu.passes.indirection import skip_unless_guard
from kernelabi.ptx import syntax

MAX_OPERATIONS = 500_000
_DEVICE_RUNTIME = ("__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer", "cudaGraph")

Lower = Callable[[syntax.Function], FlatFunction]  # gives fresh registers and labels each time


class CallGraph(NamedTuple):
    functions: list[FlatFunction]  # callers first
    is_recursive: bool


def link_calls(module: syntax.Module, entry: str, lower: Lower) -> CallGraph:
    def instance(name: str) -> FlatFunction:
        function = lower(module.functions[name])
        function.body = [linked for item in function.body for linked in _link(module, item)]
        return function

    functions = {entry: instance(entry)}

    def callees(name: str) -> Iterator[str]:
        for op in functions[name].ops():
            if op.callee:
                if op.callee not in functions:
                    functions[op.callee] = instance(op.callee)
                _check_shape(op, functions[op.callee])
                yield op.callee

    groups = components(entry, callees)
    recursive = {name for g in groups for name in g if len(g) > 1 or name in callees(name)}
    waiting: set[str] = set()
    for name, *_ in groups:
        returns = "noreturn" not in module.functions[name].directives
        ops = () if name in recursive else functions[name].ops()
        if any(op.callee in waiting or _may_wait(op, returns) for op in ops):
            waiting.add(name)
    _inline(module, functions[entry], waiting, instance)
    remaining = [functions[name] for group in components(entry, callees) for name in group]
    return CallGraph(remaining[::-1], bool(recursive))


def _link(module: syntax.Module, item: Op | BranchLabel) -> list[Op | BranchLabel]:
    """A call of the device's own library becomes an instruction."""
    if isinstance(item, BranchLabel) or not item.callee:
        return [item]
    function = module.functions[item.callee]
    if function.is_entry:
        raise Untranslatable(f"calls the kernel `{item.callee}`", item.source)
    if function.body:
        return [item, item.derive("exit")] if "noreturn" in function.directives else [item]
    if item.callee.startswith(_DEVICE_RUNTIME):
        cause = "CUDA's device runtime, which dynamic parallelism and conditional graphs need"
        raise Untranslatable(f"calls `{item.callee}` of {cause}", item.source)
    if item.callee not in instructions.LIBRARY:
        raise Untranslatable(f"calls `{item.callee}`, which the PTX does not define", item.source)
    return [item.derive(item.callee, item.results, item.inputs)]


def _check_shape(call: Op, callee: FlatFunction) -> None:
    if len(call.inputs) != len(callee.parameters) or len(call.results) > len(callee.results):
        raise Untranslatable(f"does not match the parameters of `{callee.name}`", call.source)


def _may_wait(op: Op, returns: bool) -> bool:
    """A strong load may be what a loop in the caller polls with."""
    if op.opcode in instructions.CONTROL:
        return False
    is_wait = instructions.effect(op) in (Effect.MEETS, Effect.JOINS, Effect.WAITS)
    return is_wait or (returns and instructions.polls(op))


def _inline(
    module: syntax.Module,
    entry: FlatFunction,
    chosen: set[str],
    instance: Callable[[str], FlatFunction],
) -> None:
    body: list[Op | BranchLabel] = []
    pending = entry.body[::-1]
    while pending:
        item = pending.pop()
        if isinstance(item, Op) and item.callee in chosen:
            pending += reversed(list(_expansion(module, item, instance(item.callee))))
            if len(body) + len(pending) > MAX_OPERATIONS:
                raise Untranslatable(f"inlines over {MAX_OPERATIONS} instructions", item.source)
        else:
            body.append(item)
    entry.body = body


def _expansion(module: syntax.Module, call: Op, callee: FlatFunction) -> Iterator[Op | BranchLabel]:
    end = BranchLabel()
    if call.guard:
        yield skip_unless_guard(call, end)
        call = dataclasses.replace(call, guard=None)
    yield from _moves(call, callee.parameters, call.inputs)
    for item in callee.body:
        if isinstance(item, Op) and item.source and call.source:
            location = item.source.location
            if not location or is_in_library(module, location):  # blame the caller instead
                source = dataclasses.replace(item.source, location=call.source.location)
                item = dataclasses.replace(item, source=source)
        yield item
    yield from _moves(call, call.results, callee.results)
    yield end


def _moves(call: Op, targets: Iterable[Register], values: Iterable[Operand]) -> Iterator[Op]:
    for target, value in zip(targets, values, strict=False):
        yield call.derive("mov.b32", [target], [value])
