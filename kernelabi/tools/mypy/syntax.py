"""Finds things in mypy's tree: statements, assignments, and the decorator of the present body."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import cast

from mypy.checker import TypeChecker
from mypy.nodes import (
    AssignmentStmt,
    Block,
    CallExpr,
    Context,
    Decorator,
    Expression,
    FloatExpr,
    ForStmt,
    FuncDef,
    IfStmt,
    IndexExpr,
    IntExpr,
    MemberExpr,
    NameExpr,
    Node,
    OperatorAssignmentStmt,
    OverloadedFuncDef,
    RefExpr,
    Statement,
    TryStmt,
    TupleExpr,
    UnaryExpr,
    Var,
    WhileStmt,
    WithStmt,
)
from mypy.plugin import CheckerPluginInterface
from mypy.server.subexpr import get_subexpressions
from mypy.types import CallableType, TypeVarType

KERNEL = "kernelabi.runtime.modules.python_kernel.kernel"
FUNCTION = "kernelabi.stubs.intrinsics.function"


def statements(body: Iterable[Statement]) -> Iterator[Statement]:
    """Yield these statements, and those in their branches and loops."""
    for statement in body:
        yield statement
        for block in filter(None, _blocks(statement)):
            yield from statements(block.body)


def _blocks(statement: Statement) -> list[Block | None]:
    match statement:
        case IfStmt():
            return [*statement.body, statement.else_body]
        case ForStmt() | WhileStmt():
            return [statement.body, statement.else_body]
        case WithStmt():
            return [statement.body]
        case TryStmt():
            others = statement.else_body, statement.finally_body
            return [statement.body, *statement.handlers, *others]
    return []


def body_here(api: CheckerPluginInterface) -> list[Statement]:
    """Return the statements of the function that mypy is checking, or else of the module."""
    checker = cast(TypeChecker, api)
    function = checker.scope.current_function()
    return function.body.body if function else checker.tree.defs


def assignments(body: Iterable[Statement]) -> Iterator[tuple[Expression, Expression | None]]:
    """Yield each target with its value. An update, a loop and an unpacking have none to show."""
    for statement in statements(body):
        match statement:
            case AssignmentStmt():
                for target in statement.lvalues:
                    yield from _paired(target, statement.rvalue)
            case OperatorAssignmentStmt():
                yield statement.lvalue, None
            case ForStmt():
                yield from _paired(statement.index, None)


def _paired(
    target: Expression, value: Expression | None
) -> Iterator[tuple[Expression, Expression | None]]:
    if not isinstance(target, TupleExpr):
        yield target, value
        return
    parts = value.items if isinstance(value, TupleExpr) else []
    for position, inner in enumerate(target.items):
        yield from _paired(inner, parts[position] if len(parts) == len(target.items) else None)


def origin(api: CheckerPluginInterface, value: Expression) -> Expression:
    """Follow a variable to its value, if it is assigned once, here or at the top of the module."""
    variable = variable_of(value)
    if variable is None or variable.is_argument:
        return value
    body = dict.fromkeys([*cast(TypeChecker, api).tree.defs, *body_here(api)])
    values = [each for target, each in assignments(body) if variable_of(target) is variable]
    return values[0] if len(values) == 1 and values[0] else value


def variable_of(name: Context) -> Var | None:
    return name.node if isinstance(name, NameExpr) and isinstance(name.node, Var) else None


def mentions(node: Node, variable: Var) -> list[Expression]:
    return [part for part in get_subexpressions(node) if variable_of(part) is variable]


def owners(target: Context) -> Iterator[Expression]:
    """Yield what `x[i].mass` is a part of: `x[i]`, then `x`."""
    while isinstance(target, MemberExpr | IndexExpr):
        target = target.expr if isinstance(target, MemberExpr) else target.base
        yield target


def type_variables(definition: FuncDef) -> list[TypeVarType]:
    """Return those of a function and of its class."""
    own = definition.type.variables if isinstance(definition.type, CallableType) else ()
    inherited = definition.info.defn.type_vars if definition.info else []
    return [each for each in (*own, *inherited) if isinstance(each, TypeVarType)]


def is_literal(value: Expression | None) -> bool:
    return isinstance(value.expr if isinstance(value, UnaryExpr) else value, IntExpr | FloatExpr)


def name_of(callee: Expression) -> str:
    """Return the full name of what is called, or of a decorator with or without options."""
    name = callee.callee if isinstance(callee, CallExpr) else callee
    return name.fullname if isinstance(name, RefExpr) else ""


def decorator_here(api: CheckerPluginInterface) -> Expression | None:
    """Return the `@kernel` or `@function`, if mypy is checking the body of one."""
    checker = cast(TypeChecker, api)
    function = checker.scope.current_function()
    if function is None:
        return None
    tables = [checker.tree.names, *([function.info.names] if function.info else [])]
    outer = (each for each in checker.scope.stack if isinstance(each, FuncDef))
    candidates = [
        *(table[function.name].node for table in tables if function.name in table),
        *(statement for each in outer for statement in statements(each.body.body)),
    ]
    for node in candidates:
        for part in [*node.items, node.impl] if isinstance(node, OverloadedFuncDef) else [node]:
            if isinstance(part, Decorator) and part.func is function:
                ours = (each for each in part.decorators if name_of(each) in (KERNEL, FUNCTION))
                return next(ours, None)
    return None
