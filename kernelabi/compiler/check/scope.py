"""The checker's state at one point of one function, and the lookup of names in it."""

from __future__ import annotations

import ast
import collections
import difflib
import operator
from collections.abc import Callable
from dataclasses import dataclass, field

from kernelabi.compiler import tree
from kernelabi.compiler.check import operands
from kernelabi.compiler.check.inference import Inference
from kernelabi.compiler.check.operands import CompileTimeValue, Items, Operand
from kernelabi.compiler.check.signatures import Overloads
from kernelabi.compiler.parse import Mistake, ParsedFunction
from kernelabi.lang import intrinsics
from kernelabi.lang.functions import DeviceFunction
from kernelabi.lang.typesystem import generics, scopes
from kernelabi.lang.typesystem.annotations import SELF, substitute, type_of
from kernelabi.lang.typesystem.generics import Bindings
from kernelabi.lang.typesystem.types import Type


@dataclass(frozen=True)
class ProgramScope:
    """What the functions of one kernel share."""

    parse: Callable[[DeviceFunction], ParsedFunction]
    instantiate: Callable[
        [DeviceFunction, dict[str, Type], Type, Bindings, str], tree.FunctionInstance
    ]
    overloads: Callable[[DeviceFunction, Type | None], Overloads]  # It also takes the receiver.
    warp_size: int


@dataclass
class FunctionScope:
    program: ProgramScope
    function: tree.FunctionInstance
    bindings: Bindings
    inference: Inference
    assignments: collections.Counter[str]  # How many places assign each local name.
    reads: set[str]  # The names that any expression reads.
    line: int = 0  # The line of the syntax being checked.
    node: ast.AST | None = None  # The call, operator or subscript being checked.
    statement: ast.stmt | None = None
    has_lent: bool = False  # Whether a call in this statement may write to its argument.
    variables: dict[str, tree.LocalVariable] = field(default_factory=dict)
    aliases: dict[str, Operand] = field(default_factory=dict)  # Local names for constants.
    loop_structs: set[tree.LocalVariable] = field(default_factory=set)  # Structs that loops assign.
    parts: dict[str, list[str]] = field(default_factory=dict)  # Tuples split into variables.
    bound: set[str] | None = None  # The names assigned on every path, or None in unreachable code.
    breaks: list[list[set[str]]] = field(default_factory=list)  # `bound` at each loop's `break`s.

    def read(self, name: str, whole: str = "") -> Operand:
        """`whole` is the variable that `name` is a part of, if it is a hidden one."""
        shown = whole or name
        if shown not in self.assignments:
            return self._captured(name)
        if self.bound is not None and name not in self.bound:
            if self.is_declared(name):
                problem = f"`{shown}` is not assigned on every path to here."
                raise Mistake(problem, "Give it a value before the `if` or the loop.")
            raise Mistake(f"`{shown}` is read before it is assigned.", "Assign it first.")
        if name in self.aliases:
            return self.aliases[name]
        if name in self.parts:
            return Items(tuple(map(self.read, self.parts[name])))
        if name in self.inference.variables:
            return self.inference.read(name)
        return tree.local(self.variables[name])

    def for_target(self, operand: Operand) -> Operand:
        """Put the target's number in place of a captured `warp_size`."""
        if isinstance(operand, Items):
            items = tuple(map(self.for_target, operand.items))
            return operand if all(map(operator.is_, items, operand.items)) else Items(items)
        is_warp_size = operands.python_value(operand) is intrinsics.warp_size
        return CompileTimeValue(self.program.warp_size) if is_warp_size else operand

    def is_declared(self, name: str) -> bool:
        known = (self.variables, self.inference.variables, self.aliases, self.parts)
        return any(name in names for names in known)

    def rule_out(self, *branch: ast.AST) -> None:
        """Note the names in a skipped branch, which may use a write that looks lost without it."""
        nodes = (node for each in branch for node in ast.walk(each))
        self.function.unchecked |= {node.id for node in nodes if isinstance(node, ast.Name)}

    def type_of(self, annotation: object) -> Type:
        """Resolve an annotation, using this instance's types for TypeVars."""
        constants = {n: a.value for n, a in self.aliases.items() if isinstance(a, CompileTimeValue)}
        outer, _ = self.function.source.definition.for_receiver(self.bindings.get(SELF))
        visible = scopes.chain(constants, outer)
        type = substitute(type_of(annotation, visible), self.bindings)
        for generic in generics.within(type):
            raise Mistake(f"No parameter decides `{generic}`.", "Use it in a parameter's type.")
        return type

    def _captured(self, name: str) -> Operand:
        definition = self.function.source.definition
        if name not in definition:
            close = difflib.get_close_matches(name, [*self.assignments, *definition], n=1)
            fix = f"Did you mean `{close[0]}`?" if close else "Define or import it."
            raise Mistake(f"`{name}` is not defined.", fix)
        return self.for_target(operands.capture(definition[name], name))
