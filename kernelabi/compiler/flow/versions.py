"""Builds SSA form, in which each write makes a version of a variable and each read sees one.

The tree is structured, so versions merge only after an `if`, at the head of a loop and at its end.
A merge touches only the variables that were written, which keeps the cost linear.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from kernelabi.compiler import tree
from kernelabi.compiler.flow import places, steps
from kernelabi.compiler.flow.aliases import Aliases
from kernelabi.compiler.flow.places import Path


@dataclass(eq=False)
class Action:
    """One write, test or other evaluation."""

    evaluated: tuple[tree.Expression, ...]
    value: tree.Expression | None = None
    target: tree.Expression | None = None
    is_visible: bool = False  # True for a store to memory, a `return` or an `assert`.
    reads: dict[tree.Expression, list[tuple[Version, Path]]] = field(default_factory=dict)
    written: list[Version] = field(default_factory=list)
    lent: dict[tree.Expression, list[Version]] = field(default_factory=dict)  # What calls write.
    controls: list[Action] = field(default_factory=list)  # These decide whether it runs.


@dataclass(eq=False)
class Version:
    variable: tree.LocalVariable
    action: Action | None = None  # It is None for a merge, and for the value on entry.
    path: Path = ()  # The part that the action writes.
    earlier: list[Version] = field(default_factory=list)  # The other parts come from these.


_Current = dict[tree.LocalVariable, Version]
_Part = tuple[tree.LocalVariable | None, Path]  # The variable is None for memory.


@dataclass
class _Loop:
    test: Action
    # For "break" and "continue": the versions where it arrives, and the variables that have changed
    # since it last did.
    merges: dict[str, _Current]
    unmerged: dict[str, set[tree.LocalVariable]]


class Versions:
    def __init__(self, function: tree.FunctionInstance, aliases: Aliases) -> None:
        self.actions: list[Action] = []
        self.all: list[Version] = []
        self._aliases = aliases
        self._current: _Current = {}
        # Each enclosing block has an undo log of the versions that it replaced.
        self._journals: list[dict[tree.LocalVariable, Version | None]] = [{}]
        self._loops: list[_Loop] = []
        self.parameters = [self._new(parameter) for parameter in function.parameters]
        for version in self.parameters:
            self._set(version)
        self._block(function.body, [])

    def _new(self, variable: tree.LocalVariable, *earlier: Version | None) -> Version:
        self.all.append(Version(variable, earlier=list(filter(None, earlier))))
        return self.all[-1]

    def _set(self, version: Version) -> None:
        self._journals[-1].setdefault(version.variable, self._current.get(version.variable))
        self._current[version.variable] = version
        self._touch(version.variable)

    def _touch(self, variable: tree.LocalVariable) -> None:
        for unmerged in self._loops[-1].unmerged.values() if self._loops else ():
            unmerged.add(variable)

    def _parts(self, place: tree.Expression) -> Iterable[_Part]:
        """Return all the storage that a place may refer to."""
        locations = self._aliases.locations(place)
        parts = {(s if isinstance(s, tree.LocalVariable) else None, p) for s, p, *_ in locations}
        if variable := places.variable_of(place):  # A reference also depends on its own address.
            parts.add((variable, places.path_of(place)))
        return parts

    def _written_by(self, target: tree.Expression) -> Iterable[_Part]:
        return [(target.variable, ())] if isinstance(target, tree.Local) else self._parts(target)

    def _act(self, action: Action, controls: list[Action]) -> Action:
        action.controls += controls
        for place in places.reads(action.evaluated):
            action.reads[place] = [
                (self._current[variable], path)
                for variable, path in self._parts(place)
                if variable in self._current
            ]
        self.actions.append(action)
        for place, _ in places.lent(action.evaluated):
            action.lent[place] = self._write(action, self._lent(place))
        return action

    def _lent(self, place: tree.Expression) -> Iterable[_Part]:
        """A call may write to any part of its argument."""
        return [(variable, (*path, None)) for variable, path in self._parts(place)]

    def _write(self, action: Action, parts: Iterable[_Part]) -> list[Version]:
        written = []
        for variable, path in parts:
            if variable is None or variable.is_reference:
                action.is_visible = True
                continue
            version = self._new(variable, self._current.get(variable) if path else None)
            version.action, version.path = action, path
            written.append(version)
            self._set(version)
        return written

    def _block(self, block: tree.Block, controls: list[Action]) -> bool:
        """Visit a block, and return whether its end can be reached."""
        for statement in block:
            step = steps.step_of(statement)
            match statement:
                case tree.Assign() | tree.Update():
                    values = [self._act(Action((v,), v, t), controls) for t, v in step.pairs]
                    for action, target in zip(values, step.targets, strict=True):
                        address = self._act(Action(places.address_of(target)), controls)
                        action.controls.append(address)
                        action.written = self._write(action, self._written_by(target))
                case tree.If():
                    test = self._act(Action(step.values), controls)
                    if not self._branch(statement, [test]):
                        return False
                case tree.While() | tree.For():
                    self._loop(statement, Action(step.values), controls)
                case tree.Jump():
                    self._loops[-1].test.controls += controls
                    self._arrive(statement.keyword)
                    return False
                case _:
                    is_visible = not isinstance(statement, tree.Evaluate)
                    self._act(Action(step.values, is_visible=is_visible), controls)
                    if isinstance(statement, tree.Return):
                        return False
        return True

    def _aside(self, block: tree.Block, controls: list[Action]) -> _Current | None:
        """Visit a block and undo it. Return the versions at its end, if that can be reached."""
        self._journals.append({})
        is_ended = self._block(block, controls)
        left = {}
        for variable, earlier in self._journals.pop().items():
            left[variable] = self._current.pop(variable, None)
            if earlier:
                self._current[variable] = earlier
            self._touch(variable)
        return {v: version for v, version in left.items() if version} if is_ended else None

    def _branch(self, statement: tree.If, controls: list[Action]) -> bool:
        ends = [self._aside(arm, controls) for arm in (statement.then, statement.otherwise)]
        arms = [end for end in ends if end is not None]
        for variable in {variable for arm in arms for variable in arm}:
            before = self._current.get(variable)
            self._set(self._new(variable, *(arm.get(variable, before) for arm in arms)))
        return bool(arms)

    def _loop(self, statement: tree.While | tree.For, test: Action, controls: list[Action]) -> None:
        if isinstance(statement, tree.For):
            self._act(test, controls)
        written = self._written_in(statement.body)
        heads = {variable: self._new(variable, self._current.get(variable)) for variable in written}
        ends = {variable: self._new(variable) for variable in written}
        for head in heads.values():
            self._set(head)
        if isinstance(statement, tree.While):
            self._act(test, controls)
        merges = {"continue": heads, "break": ends}
        self._loops.append(_Loop(test, merges, {keyword: set(written) for keyword in merges}))
        self._aside((*statement.body, tree.Jump(statement.line, "continue")), [test])
        self._loops.pop()
        finished = self._aside(statement.otherwise, [test])
        for variable in {*written, *(finished or ())}:
            before = self._current.get(variable)
            last = None if finished is None else finished.get(variable, before)
            self._set(self._new(variable, ends.get(variable, before), last))

    def _written_in(self, block: tree.Block) -> set[tree.LocalVariable]:
        statements = (node for node in tree.walk(block) if isinstance(node, tree.Statement))
        targets = (target for each in statements for target in steps.step_of(each).targets)
        written = [*map(self._written_by, targets), *(self._lent(p) for p, _ in places.lent(block))]
        return {variable for parts in written for variable, _ in parts if variable}

    def _arrive(self, keyword: str) -> None:
        loop = self._loops[-1]
        for variable in loop.unmerged[keyword]:
            loop.merges[keyword][variable].earlier.append(self._current[variable])
        loop.unmerged[keyword].clear()
