"""Builds a control-flow graph. A step is a simple statement, or the test of an `if` or a loop."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from kernelabi.compiler import tree
from kernelabi.compiler.flow import places

T = TypeVar("T")
Bits = int  # A set of definitions, with one bit for each.


@dataclass(eq=False)
class Step:
    """Evaluates `values`, and then writes each of `targets` with the value at its position."""

    values: tuple[tree.Expression, ...] = ()
    targets: tuple[tree.Expression, ...] = ()
    before: list[Step] = field(default_factory=list, repr=False)
    after: list[Step] = field(default_factory=list, repr=False)

    @property
    def pairs(self) -> Iterable[tuple[tree.Expression, tree.Expression]]:
        return zip(self.targets, self.values, strict=False)

    @property
    def evaluated(self) -> tuple[tree.Expression, ...]:
        return (*self.values, *(part for t in self.targets for part in places.address_of(t)))

    @functools.cached_property
    def lent(self) -> list[tuple[tree.Expression, tree.FunctionCall]]:
        return list(places.lent(self.evaluated))

    @functools.cached_property
    def uses(self) -> list[tree.Expression]:
        """The parts of variables that it reads or writes, except those that it assigns whole."""
        parts = (t for t in self.targets if places.variable_of(t) and not isinstance(t, tree.Local))
        return [*places.reads(self.evaluated), *parts]


def step_of(statement: tree.Statement) -> Step:
    match statement:
        case tree.Assign():
            return Step(statement.values, statement.targets)
        case tree.Update():
            old = (statement.old, statement.target)
            value = tree.Let(statement.value.type, (old,), statement.value)
            return Step((value,), (statement.target,))
        case tree.Evaluate() | tree.Return():
            return Step((statement.value,))
        case tree.If() | tree.While() | tree.Assert():
            return Step((statement.test,))
        case tree.For():
            return Step(statement.bounds)
    return Step()


def graph(body: tree.Block) -> list[Step]:
    """Return the steps in the order of the source, after an empty one for the entry."""
    steps = [Step()]
    loops: list[dict[str, Step]] = []  # Where `break` and `continue` go.

    def link(sources: Iterable[Step], step: Step) -> Step:
        for source in sources:
            source.after.append(step)
            step.before.append(source)
        return step

    def walk(block: tree.Block, ends: list[Step]) -> list[Step]:
        for statement in block:
            steps.append(step := link(ends, step_of(statement)))
            match statement:
                case tree.If():
                    ends = walk(statement.then, [step]) + walk(statement.otherwise, [step])
                case tree.While() | tree.For():
                    if isinstance(statement, tree.For):  # Its bounds are evaluated only once.
                        steps.append(link([step], Step()))
                    head = steps[-1]
                    loops.append({"break": (end := Step()), "continue": head})
                    link(walk(statement.body, [head]), head)
                    loops.pop()
                    ends = [link(walk(statement.otherwise, [head]), end)]
                    steps.append(end)
                case tree.Jump():
                    link([step], loops[-1][statement.keyword])
                    ends = []
                case _:
                    ends = [] if isinstance(statement, tree.Return) else [step]
        return ends

    walk(body, steps[:])
    return steps


def union(sets: Iterable[Bits]) -> Bits:
    return functools.reduce(operator.or_, sets, 0)


def spread(
    sources: Mapping[Step, list[Step]], made: Mapping[Step, Bits], ended: Mapping[Step, Bits]
) -> dict[Step, Bits]:
    """Solve a gen/kill data-flow problem. Each level of nested loops takes one more pass."""
    arriving, previous = dict.fromkeys(sources, 0), None
    while arriving != previous:
        previous = dict(arriving)
        for step, others in sources.items():
            arriving[step] = union(made[each] | (arriving[each] & ~ended[each]) for each in others)
    return arriving


def closure(seeds: Iterable[T], following: Callable[[T], Iterable[T]]) -> set[T]:
    """Return the seeds and all that can be reached from them, following each only once."""
    reached = set(seeds)
    pending = list(reached)
    while pending:
        for item in following(pending.pop()):
            if item not in reached:
                reached.add(item)
                pending.append(item)
    return reached
