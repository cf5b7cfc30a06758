"""Cuts a function into basic blocks, and puts them in the order in which a warp takes them.

A warp always runs the earliest block at which some of its lanes wait. Here every branch goes
forward, but for one at the end of each loop, and a loop's blocks stay together; so lanes that
diverge come together again as early as they can.
"""

from __future__ import annotations

import dataclasses
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator

from kernelabi.devices.cpu import instructions
from kernelabi.devices.cpu.code import (
    NOWHERE,
    BasicBlock,
    BranchLabel,
    FlatFunction,
    Op,
    Untranslatable,
    bit_set,
)
from kernelabi.devices.cpu.instructions.table import Effect
from kernelabi.devices.cpu.passes.graphs import components
from kernelabi.devices.cpu.passes.indirection import skip_unless_guard

MAX_LOOP_DEPTH = 200


def split_blocks(function: FlatFunction) -> list[BasicBlock]:
    """The first block is where the function starts. Only pure operations keep their guards."""
    labelled: defaultdict[object, BasicBlock] = defaultdict(BasicBlock)
    blocks = [BasicBlock()]
    for item in _branch_around_effects(function):
        current = blocks[-1]
        if isinstance(item, BranchLabel):
            current.taken = labelled[item]
            blocks.append(labelled[item])
        elif item.opcode in ("bra", "ret", "exit"):
            blocks.append(BasicBlock())
            current.taken = labelled[_target(item)] if item.opcode == "bra" else None
            if item.guard:
                current.condition, current.otherwise = item.guard, blocks[-1]
        else:
            current.ops.append(item)
            if instructions.effect(item) is Effect.FAULTS:
                blocks.append(BasicBlock())
    if not function.is_entry:
        blocks[-1].ops.append(NOWHERE.derive("return", inputs=function.results))
    _skip_empty(blocks)
    return blocks


def _target(branch: Op) -> BranchLabel:
    match branch.inputs:
        case (BranchLabel() as label,):
            return label
    raise Untranslatable("names no label", branch.source)


def _branch_around_effects(function: FlatFunction) -> Iterator[Op | BranchLabel]:
    for item in function.body:
        if (
            isinstance(item, BranchLabel)
            or not item.guard
            or item.opcode in ("bra", "ret", "exit")
            or instructions.effect(item) is Effect.PURE
        ):
            yield item
        else:
            after = BranchLabel()
            yield from (
                skip_unless_guard(item, after),
                dataclasses.replace(item, guard=None),
                after,
            )


def _skip_empty(blocks: list[BasicBlock]) -> None:
    """Lanes that have nothing left to do end at once, and nobody waits for them."""

    def destination(block: BasicBlock | None) -> BasicBlock | None:
        passed = set()
        while block and not block.ops and not block.condition and block not in passed:
            passed.add(block)
            block = block.taken
        return block

    for block in reversed(blocks):
        block.taken, block.otherwise = destination(block.taken), destination(block.otherwise)
        if block.taken is block.otherwise:
            block.condition = block.otherwise = None


def order_blocks(blocks: list[BasicBlock]) -> list[BasicBlock]:
    """Order the blocks that can be reached, and add a latch to each loop."""
    for index, block in enumerate(blocks):
        block.index = index
    ordered = _order(blocks[0], set(blocks), depth=0)
    for index, block in enumerate(ordered):
        block.index = index
    return ordered


def _order(start: BasicBlock, region: set[BasicBlock], depth: int) -> list[BasicBlock]:
    if depth > MAX_LOOP_DEPTH:
        raise Untranslatable(f"nests loops over {MAX_LOOP_DEPTH} deep")

    def inside(block: BasicBlock) -> list[BasicBlock]:
        return [each for each in block.successors() if each in region]

    groups = components(start, inside)
    group_of = {block: number for number, group in enumerate(groups) for block in group}
    onward = [
        {group_of[each] for block in group for each in inside(block)} - {number}
        for number, group in enumerate(groups)
    ]
    awaited = Counter(number for numbers in onward for number in numbers)
    ordered: list[BasicBlock] = []
    ready = [(True, 0, group_of[start])]
    while ready:
        *_, number = heapq.heappop(ready)
        group = groups[number]
        is_loop = len(group) > 1 or group[0] in group[0].successors()
        ordered += _order_loop(group, depth) if is_loop else group
        for later in onward[number]:
            awaited[later] -= 1
            if not awaited[later]:
                # Dead ends go first, so that their lanes are soon out of the way.
                heapq.heappush(ready, (bool(onward[later]), groups[later][0].index, later))
    return ordered


def _order_loop(loop: list[BasicBlock], depth: int) -> list[BasicBlock]:
    header = loop[0]
    latch = BasicBlock([NOWHERE.derive("poll" if _polls(loop) else "repeat")], taken=header)
    for block in loop:
        block.depth += 1
        block.taken = latch if block.taken is header else block.taken
        block.otherwise = latch if block.otherwise is header else block.otherwise
    return [*_order(header, set(loop), depth + 1), latch]


def _polls(loop: list[BasicBlock]) -> bool:
    """Whether a branch in the loop depends on what other threads store meanwhile."""
    ops = [op for block in sorted(loop, key=lambda block: block.index) for op in block.ops]
    tainted = bit_set(result for op in ops if instructions.polls(op) for result in op.results)
    if not tainted:
        return False
    stores = (op for op in ops if op.opcode == "st" or op.callee)
    if any({"global", "shared", "shared::cta"}.isdisjoint(op.modifiers) for op in stores):
        return True  # the value may reach the branch through local memory
    previous = 0
    while tainted != previous:
        previous = tainted
        for op in ops:
            if bit_set(op.reads()) & tainted:
                tainted |= bit_set(op.results)
    return bool(tainted & bit_set(block.condition for block in loop if block.condition))
