"""Checks statements, and tracks which variables are assigned on every path to each.

A branch that a constant rules out is not checked, so it may hold what the other types of a
generic function could not compile.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterable, Sequence

from kernelabi.compiler import tree
from kernelabi.compiler.check import access, assignments, expressions, numbers, operands, ranges
from kernelabi.compiler.check.builtins import output
from kernelabi.compiler.check.conversions import cast, coerce, with_default_type
from kernelabi.compiler.check.operands import CompileTimeValue, Items, Operand, describe
from kernelabi.compiler.check.ranges import ONE, ZERO, Iteration
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.flow import places
from kernelabi.compiler.parse import Mistake, at
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import I64, NONE

_MOST_ARGUMENTS = {id(range): 3, id(reversed): 1, id(enumerate): 1, id(zip): 16}
_OUTSIDE = "Move it outside the kernel."
_UNSUPPORTED: dict[type, tuple[str, str]] = {
    **dict.fromkeys([ast.Try, ast.TryStar], ("`try`", "Test the condition with `if`.")),
    **dict.fromkeys([ast.Import, ast.ImportFrom], ("`import`", _OUTSIDE)),
    ast.Global: ("outer variables to assign", "Use a `ka.Global`."),
    ast.Nonlocal: ("outer variables to assign", "Use a `ka.Global`."),
    ast.Raise: ("`raise`", 'Write `assert condition, "message"`.'),
    ast.FunctionDef: ("inner functions", "Define a `@ka.function` outside."),
    ast.ClassDef: ("inner classes", _OUTSIDE),
    ast.With: ("`with`", _OUTSIDE),
    ast.Delete: ("`del`", "Remove it."),
    ast.Match: ("`match`", "Use `if` and `elif`."),
}


def block(scope: FunctionScope, body: Sequence[ast.stmt]) -> tree.Block:
    checked: list[tree.Statement] = []
    for node in body:
        if scope.bound is None:
            break
        scope.line, scope.statement, scope.node, scope.has_lent = node.lineno, node, node, False
        with at(node):
            checked += _statement(scope, node)
    return tuple(checked)


def _statement(scope: FunctionScope, node: ast.stmt) -> Sequence[tree.Statement]:
    line = node.lineno
    match node:
        case ast.Pass():
            return []
        case ast.Expr(value):
            return _evaluate(scope, line, expressions.check(scope, value))
        case ast.Assign(targets, value):
            return assignments.assign(scope, line, targets, expressions.check(scope, value))
        case ast.AugAssign():
            return assignments.update(scope, node)
        case ast.AnnAssign():
            return assignments.annotate(scope, node)
        case ast.If():
            return _if(scope, node)
        case ast.While():
            return _while(scope, node)
        case ast.For():
            return _for(scope, node)
        case ast.Break() | ast.Continue():
            if isinstance(node, ast.Break):
                scope.breaks[-1].append(scope.bound or set())
            scope.bound = None
            return [tree.Jump(line, "break" if isinstance(node, ast.Break) else "continue")]
        case ast.Return(value):
            result = expressions.check(scope, value) if value else CompileTimeValue(None)
            return [_return(scope, line, result)]
        case ast.Assert():
            return _assert(scope, node)
        case ast.Raise(ast.Call(args=[first, second])) if scope.function.is_library:
            raise Mistake(_text(scope, first), _text(scope, second))
    what, fix = _UNSUPPORTED.get(type(node), ("such statement", _OUTSIDE))
    raise Mistake(f"A kernel has no {what}.", fix)


def _text(scope: FunctionScope, node: ast.expr) -> str:
    """The library refuses a use by raising, in a branch that the types of that use select."""
    return "".join(map(str, output.field(scope, expressions.check(scope, node))))


def _evaluate(scope: FunctionScope, line: int, value: Operand) -> list[tree.Statement]:
    if not isinstance(value, CompileTimeValue):
        return [tree.Evaluate(line, with_default_type(scope, value))]
    if callable(value.value):
        raise Mistake(f"This names {describe(value)} without calling it.", "Add `()`.")
    return []


def _return(scope: FunctionScope, line: int, value: Operand) -> tree.Statement:
    function = scope.function
    is_none = operands.own_type(value) == NONE or operands.python_value(value) is None
    if function.is_kernel and not is_none:
        fix = "Write the result to a `ka.MutSlice` or `ka.MutRef`."
        raise Mistake("A kernel returns nothing.", fix)
    if function.result == NONE and not is_none:
        raise Mistake(f"`{function.name}` declares no result.", "Annotate it, as in `-> f32`.")
    scope.bound = None
    return tree.Return(line, coerce(scope, value, function.result, "the result"))


def _assert(scope: FunctionScope, node: ast.Assert) -> list[tree.Statement]:
    test = expressions.condition(scope, node.test)
    message = ast.unparse(node.test)
    if isinstance(node.msg, ast.JoinedStr):
        message = ast.unparse(node.msg)
    elif node.msg:
        text = operands.python_value(expressions.check(scope, node.msg))
        if not isinstance(text, str):
            raise Mistake("The message is a literal string.", "Show values with `print`.", node.msg)
        message = text
    if isinstance(test, CompileTimeValue) and not test.value:
        scope.bound = None
    return [tree.Assert(node.lineno, with_default_type(scope, test), message)]


def _if(scope: FunctionScope, node: ast.If) -> Sequence[tree.Statement]:
    test = expressions.condition(scope, node.test)
    if isinstance(test, CompileTimeValue):
        scope.rule_out(*(node.orelse if test.value else node.body))
        return block(scope, node.body if test.value else node.orelse)
    before = set(scope.bound or ())
    then = block(scope, node.body)
    after_then, scope.bound = scope.bound, before
    otherwise = block(scope, node.orelse)
    scope.bound = _on_every_path([after_then, scope.bound])
    return [tree.If(node.lineno, test, then, otherwise)]


def _while(scope: FunctionScope, node: ast.While) -> Sequence[tree.Statement]:
    with scope.inference.within(node):
        test = expressions.condition(scope, node.test)
    if isinstance(test, CompileTimeValue) and not test.value:
        return block(scope, node.orelse)
    body, otherwise = _loop(scope, node, list, is_endless=isinstance(test, CompileTimeValue))
    return [tree.While(node.lineno, with_default_type(scope, test), body, otherwise)]


def _for(scope: FunctionScope, node: ast.For) -> list[tree.Statement]:
    before: list[tree.Statement] = []
    bounds, item = _iteration(scope, node.iter, before)
    counter = tree.LocalVariable("", I64)
    if tuple(map(operands.known, bounds)) == (0, 0, 1):
        try:
            item(tree.local(counter))
        except Mistake:  # An empty tuple has no type for the loop's variable.
            scope.rule_out(*node.body)
            return [*before, *block(scope, node.orelse)]

    def enter() -> list[tree.Statement]:
        entry = assignments.assign(scope, node.lineno, [node.target], item(tree.local(counter)))
        _note_structs(scope, node, entry)
        return entry

    start, stop, step = map(operands.known, bounds)
    is_entered = start is not None and stop is not None and step and (stop - start) * step > 0
    body, otherwise = _loop(scope, node, enter, is_entered=bool(is_entered))
    _note_structs(scope, node, before)
    return [*before, tree.For(node.lineno, counter, bounds, body, otherwise)]


def _note_structs(scope: FunctionScope, node: ast.For, own: Iterable[tree.Statement]) -> None:
    """Record the structs that a loop assigns. Python shares them, so they may become references."""
    for statement in own:
        for target in statement.targets if isinstance(statement, tree.Assign) else ():
            if isinstance(target, tree.Local) and places.is_struct(target.type):
                scope.function.loop_targets[target] = node.iter
                scope.loop_structs.add(target.variable)


def _loop(
    scope: FunctionScope,
    node: ast.For | ast.While,
    enter: Callable[[], list[tree.Statement]],
    *,
    is_endless: bool = False,
    is_entered: bool = False,
) -> tuple[tree.Block, tree.Block]:
    before = set(scope.bound or ())
    scope.breaks.append([])
    with scope.inference.within(node):
        body = (*enter(), *block(scope, node.body))
    breaks = scope.breaks.pop()
    if not is_entered or any(isinstance(inner, ast.Continue) for inner in ast.walk(node)):
        scope.bound = None if is_endless else before
    otherwise = block(scope, node.orelse)
    scope.bound = _on_every_path([*breaks, scope.bound])
    return body, otherwise


def _on_every_path(paths: Iterable[set[str] | None]) -> set[str] | None:
    reached = [bound for bound in paths if bound is not None]
    return set.intersection(*reached) if reached else None


def _iteration(scope: FunctionScope, node: ast.expr, before: list[tree.Statement]) -> Iteration:
    with at(node):
        callee = expressions.check(scope, node.func) if isinstance(node, ast.Call) else None
        function = callee.value if isinstance(callee, CompileTimeValue) else None
        if not isinstance(node, ast.Call) or id(function) not in _MOST_ARGUMENTS:
            value = expressions.check(scope, node)
            return _over_elements(scope, node.lineno, value, before)
        if node.keywords or not 1 <= len(node.args) <= _MOST_ARGUMENTS[id(function)]:
            fix = "Use `range(start, stop, step)`, `reversed(x)`, `enumerate(x)` or `zip(x, y)`."
            raise Mistake("A kernel cannot loop with these arguments.", fix)
        if function is range:
            return ranges.iteration(scope, node.args, before)
        parts = [ranges.counted(scope, _iteration(scope, a, before), before) for a in node.args]
        shorter = functools.partial(numbers.operate, scope, "min")
        count = functools.reduce(shorter, (length for length, _ in parts))

        def item(counter: tree.Expression) -> Operand:
            if function is reversed:
                last = numbers.operate(scope, "-", cast(scope, count, I64), ONE)
                return parts[0][1](numbers.operate(scope, "-", last, counter))
            items = tuple(nth(counter) for _, nth in parts)
            return Items((position(counter), *items) if function is enumerate else items)

        bounds, position = ranges.up_to(scope, count)
        return bounds, item


def _over_elements(
    scope: FunctionScope, line: int, value: Operand, before: list[tree.Statement]
) -> Iteration:
    if isinstance(value, CompileTimeValue):
        value = with_default_type(scope, value)
    if not isinstance(value, Items) and not isinstance(operands.own_type(value), _ITERABLE):
        fix = "Loop over a `range` or a slice."
        raise Mistake(f"A kernel cannot loop over {describe(value)}.", fix)
    elements = assignments.held(scope, line, value, before, is_copied=True)
    bounds = ZERO, with_default_type(scope, access.length(scope, elements)), ONE
    return bounds, lambda counter: access.subscript(scope, elements, [counter])


_ITERABLE = types.SliceType | types.ArrayType | types.VectorType | types.TupleType
