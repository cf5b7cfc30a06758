"""Finds which registers differ between the lanes of a warp, and where lanes may be left waiting.

A block's frontier is the set of later blocks at which other lanes may wait while it runs. A write
must spare those lanes only if the register is live in the frontier. A register stays scalar when
no write has to, and all that it is made from is scalar. Each answer feeds the other, so both grow
to a fixed point.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

from kernelabi.devices.cpu import instructions
from kernelabi.devices.cpu.code import BasicBlock, Register, bit_set, members, readers_of, union
from kernelabi.devices.cpu.emission.analysis import Divergence


def find_divergence(
    blocks: list[BasicBlock], live: list[int], given: Iterable[Register]
) -> Divergence:
    ops = [op for block in blocks for op in block.ops]
    readers = readers_of(ops)
    fresh = [register.number for register in given]
    fresh += [each.number for op in ops if instructions.always_varies(op) for each in op.results]
    written = [bit_set(result for op in block.ops for result in op.results) for block in blocks]
    varying: set[int] = set()

    @functools.cache
    def live_in(chosen: int, first: int) -> int:
        """The registers that are live in any of a set of blocks, whose lowest bit is block `first`.

        Neighbouring frontiers differ in few blocks, so most of their halves are in the cache.
        """
        if chosen <= 1:
            return live[first] if chosen else 0
        half = 1 << (chosen.bit_length() - 1).bit_length() - 1
        return live_in(chosen & (1 << half) - 1, first) | live_in(chosen >> half, first + half)

    while True:
        while fresh:
            number = fresh.pop()
            if number not in varying:
                varying.add(number)
                fresh += [result.number for op in readers[number] for result in op.results]
        frontiers = _frontiers(blocks, varying)
        spared = [live_in(frontier, 0) for frontier in frontiers]
        blended = union(map(operator.and_, written, spared))
        fresh = [number for number in members(blended) if number not in varying]
        if not fresh:
            return Divergence(varying, frontiers, spared)


def _frontiers(blocks: list[BasicBlock], varying: set[int]) -> list[int]:
    frontiers = [0] * len(blocks)

    def go_to_first(waiting: int) -> None:
        if waiting:
            first = waiting & -waiting
            frontiers[first.bit_length() - 1] |= waiting ^ first

    previous = None
    while frontiers != previous:
        previous = list(frontiers)
        for block in blocks:
            frontier = frontiers[block.index]
            targets = [1 << successor.index for successor in block.successors()]
            if block.condition and block.condition.number in varying:
                targets = [union(targets)]
            # The empty target is for a block that had no lanes, or whose lanes end or suspend.
            for target in (0, *targets):
                go_to_first(frontier | target)
    return frontiers
