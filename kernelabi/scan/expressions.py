"""The interpreter's first layer, which evaluates expressions to abstract values."""

from __future__ import annotations

import abc
import ast
import functools
from collections.abc import Iterator, Sequence

from kernelabi.scan import syntax
from kernelabi.scan.facts import Facts, StringKernel
from kernelabi.scan.models import foreign, operators
from kernelabi.scan.models.table import Invocation
from kernelabi.scan.scopes import Definition, Scope
from kernelabi.scan.values import (
    MAX_ITEMS,
    UNKNOWN,
    LocatedString,
    NativeSymbol,
    SharedLibrary,
    SourceLine,
    Unknown,
    concatenate,
    is_known,
    items_of,
    join,
)

Comprehension = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp


class OutOfSteps(Exception):
    """A file has taken more steps than its size allows."""


class Expressions(abc.ABC):
    scope: Scope
    facts: Facts
    steps_left = 0

    @abc.abstractmethod
    def variable(self, name: str) -> object: ...

    @abc.abstractmethod
    def attribute(self, value: object, name: str) -> object: ...

    @abc.abstractmethod
    def call(self, callee: object, invocation: Invocation) -> object: ...

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: object) -> None: ...

    @abc.abstractmethod
    def define(self, node: Definition) -> object: ...

    @abc.abstractmethod
    def forget_mutated(self, callee: object, node: ast.Call) -> None:
        """Forget the lists and dicts that a call may have changed in place."""

    def place(self, node: ast.expr | ast.stmt) -> SourceLine:
        return SourceLine(str(self.scope.file), node.lineno)

    def entry(self, container: ast.expr, key: ast.expr, index: object) -> str:
        """Name a container's entry like a variable, so that a cached value can be read back."""
        return f"{ast.unparse(container)}[{repr(index) if is_known(index) else ast.unparse(key)}]"

    def value(self, node: ast.expr | None) -> object:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise OutOfSteps
        match node:
            case None:
                return None
            case ast.Name(id=name):
                return self.variable(name)
            case ast.Attribute(value=owner, attr=name):
                self.facts.escaped.add(name)
                return self.attribute(self.value(owner), name)
            case ast.Constant(value=constant):
                if isinstance(constant, str):
                    return LocatedString.at(constant, self.place(node))
                return UNKNOWN if constant is ... else constant
            case ast.Call():
                return self.invoke(node, uses_result=True)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                items = self._unpacked(parts)
                if items is None:
                    return UNKNOWN
                return items if isinstance(node, ast.List) else tuple(items)
            case ast.Dict():
                return self._dict(node)
            case ast.BinOp(left=left, op=op, right=right):
                return operators.binary(op, self.value(left), self.value(right))
            case ast.UnaryOp(op=op, operand=operand):
                return operators.unary(op, self.value(operand))
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return operators.compare(op, self.value(left), self.value(right))
            case ast.BoolOp():
                return self._boolean(node)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                if (truth := operators.truth(self.value(test))) is None:
                    return join(self.value(body), self.value(orelse))
                return self.value(body if truth else orelse)
            case ast.Subscript(value=container, slice=ast.Slice() as bounds):
                limits = [self.value(each) for each in (bounds.lower, bounds.upper, bounds.step)]
                return operators.part(self.value(container), limits)
            case ast.Subscript(value=container, slice=key):
                return self._item(container, key)
            case ast.JoinedStr(values=pieces):
                return concatenate(*map(self.value, pieces))
            case ast.FormattedValue(value=inner, conversion=conversion, format_spec=spec):
                return operators.formatted(self.value(inner), conversion, self.value(spec))
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(node)
            case ast.NamedExpr(target=target, value=inner):
                self.assign(target, result := self.value(inner))
                return result
            case ast.Lambda():
                return self.define(node)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.value(child)
        return UNKNOWN

    def _item(self, container: ast.expr, key: ast.expr) -> object:
        held, index = self.value(container), self.value(key)
        if isinstance(held, SharedLibrary) and isinstance(index, str):
            return foreign.named_by(NativeSymbol(index, held), index, self.place(key))
        if isinstance(held, SharedLibrary):
            return foreign.with_computed_name(held, index, self.facts)
        found = operators.item(held, index)
        if self.scope.fills_cache and isinstance(found, Unknown):
            return self.scope.names.get(self.entry(container, key, index), found)
        return found

    def invoke(self, node: ast.Call, uses_result: bool) -> object:
        if isinstance(node.func, ast.Attribute):
            receiver = self.value(node.func.value)
            callee = self.attribute(receiver, node.func.attr)
        else:
            receiver, callee = UNKNOWN, self.value(node.func)
        arguments = self._unpacked(node.args)
        keywords, is_whole = {}, arguments is not None
        for keyword in node.keywords:
            given = self.value(keyword.value)
            if keyword.arg is not None:
                keywords[keyword.arg] = given
            elif isinstance(given, dict):
                keywords |= {str(name): each for name, each in given.items()}
            else:
                is_whole = False
        place, caller = self.place(node), self._forwarding_caller(node, callee)
        invocation = Invocation(
            arguments, keywords, is_whole, uses_result, place, self.scope, self.facts, caller
        )
        match node.func, receiver:
            case ast.Attribute(value=holder, attr=name), list() | dict() if name in syntax.MUTATORS:
                self.assign(holder, operators.mutated(receiver, name, invocation))
                return UNKNOWN
        result = self.call(callee, invocation)
        self.forget_mutated(callee, node)
        return result

    def _forwarding_caller(self, node: ast.Call, callee: object) -> SourceLine | None:
        """Return the caller's location, if this call only passes on the caller's arguments."""
        if self.scope.caller is None or self.scope.function is None:
            return None
        declared = self.scope.function.node.args
        match node.args[-1:], callee:
            case [ast.Starred(value=ast.Name(id=name))], _:
                parameters = [declared.vararg]
            case [ast.Name(id=name)], StringKernel(launcher="cupy"):
                parameters = [declared.vararg, *declared.args]
            case _:
                return None
        return self.scope.caller if any(p and p.arg == name for p in parameters) else None

    def _unpacked(self, nodes: Sequence[ast.expr]) -> list[object] | None:
        """Evaluate items, all of which may hold calls. Return None if a `*` hides their number."""
        groups = [
            items_of(self.value(node.value))
            if isinstance(node, ast.Starred)
            else [self.value(node)]
            for node in nodes
        ]
        if None in groups or sum(len(group or ()) for group in groups) > MAX_ITEMS:
            return None
        return [item for group in groups for item in group or ()]

    def _dict(self, node: ast.Dict) -> object:
        pairs: list[tuple[object, object]] = []
        for key, entry in zip(node.keys, node.values, strict=True):
            given = self.value(entry)
            if key is not None:
                pairs.append((self.value(key), given))
            else:
                pairs += given.items() if isinstance(given, dict) else [(UNKNOWN, UNKNOWN)]
        return operators.dictionary(pairs)

    def _boolean(self, node: ast.BoolOp) -> object:
        stops_at, candidates = isinstance(node.op, ast.Or), []
        for operand in node.values:
            value = self.value(operand)
            truth = operators.truth(value)
            if truth in (None, stops_at) or operand is node.values[-1]:
                candidates.append(value)
            if truth is stops_at:
                break
        return functools.reduce(join, candidates)

    def _comprehension(self, node: Comprehension) -> object:
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        rows, is_exact = [], not isinstance(node, ast.SetComp)
        with self.scope.names.tentatively():
            for is_certain in self._iterations(node.generators):
                is_exact &= is_certain
                rows.append([self.value(part) for part in parts])
        if not is_exact:
            return UNKNOWN
        if isinstance(node, ast.DictComp):
            return operators.dictionary([(key, entry) for key, entry in rows])
        return [row[0] for row in rows]

    def _iterations(self, loops: Sequence[ast.comprehension]) -> Iterator[bool]:
        """Bind the targets for each element in turn, and yield whether it is surely produced."""
        if not loops:
            yield True
            return
        items = items_of(self.value(loops[0].iter))
        for item in [UNKNOWN] if items is None else items:
            self.steps_left -= 1
            self.assign(loops[0].target, item)
            tests = [self.value(test) for test in loops[0].ifs]
            if False not in map(operators.truth, tests):
                is_certain = items is not None and is_known(tests)
                yield from (is_certain and inner for inner in self._iterations(loops[1:]))
