"""Checks writes to a part of a Struct: that it may be written, and that the write is not lost."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from mypy.checker import TypeChecker
from mypy.nodes import (
    AssignmentStmt,
    CallExpr,
    Context,
    ForStmt,
    IndexExpr,
    OperatorAssignmentStmt,
    Statement,
    StrExpr,
    TupleExpr,
    Var,
)
from mypy.plugin import AttributeContext, CheckerPluginInterface, MethodContext
from mypy.server.subexpr import get_subexpressions
from mypy.types import Type, flatten_nested_unions

from kernelabi.tools.mypy import constructors, literals, queries, syntax
from kernelabi.tools.mypy.queries import CODE, STUBS

_WRITABLE = f"{STUBS}.accepting.Writable"
_WITHOUT_EFFECT = (f"{STUBS}.math.", f"{STUBS}.scalars.", "builtins.", "math.")


def check_field(context: AttributeContext) -> Type:
    if not context.is_lvalue:
        return context.default_attr_type
    _check_store(context.api, context.context)
    field = literals.or_literal(context.api, context.default_attr_type)
    return constructors.settable_as(field, context.api.named_generic_type)


def check_element(context: MethodContext) -> Type:
    _check_store(context.api, context.context)
    return context.default_return_type


def mutated_by(decorator: Context) -> list[str] | None:
    """Return the names in a decorator's `mutates=`, or None if they are not spelled out."""
    if not (isinstance(decorator, CallExpr) and "mutates" in decorator.arg_names):
        return []
    value = decorator.args[decorator.arg_names.index("mutates")]
    items = value.items if isinstance(value, TupleExpr) else [value]
    names = [item.value for item in items if isinstance(item, StrExpr)]
    return names if len(names) == len(items) else None


def require_writable(api: CheckerPluginInterface, target: Context) -> Var | None:
    """Refuse a write to what is read-only. Return the variable if it goes to a local copy.

    `x[i].position.z` is part of `x`, the nearest slice, reference or pointer to its left.
    """
    root = target
    for root in syntax.owners(target):
        choices = flatten_nested_unions([owner := queries.type_of(api, root)])
        if any(map(queries.element_of, choices)):
            if not any(queries.derives(each, _WRITABLE) for each in choices):
                message = f"{queries.type_name(api, owner)} is read-only, with all that it holds"
                api.fail(message, target, code=CODE)
            return None
    variable, decorator = syntax.variable_of(root), syntax.decorator_here(api)
    if not (variable and decorator):
        return None
    if not variable.is_argument or syntax.name_of(decorator) == syntax.KERNEL:
        return variable
    function, mutated = cast(TypeChecker, api).scope.current_function(), mutated_by(decorator)
    is_new = variable.is_self and function and function.name == "__init__"
    if not (is_new or mutated is None or variable.name in mutated):
        fix = f'Add it to `mutates`, as in @function(mutates="{variable.name}")'
        api.fail(f'Parameter "{variable.name}" is read-only. {fix}', target, code=CODE)
    return None


def _check_store(api: CheckerPluginInterface, target: Context) -> None:
    variable = require_writable(api, target)
    if variable and _is_lost(syntax.body_here(api), variable, target):
        fix = "Store it back, or write to the array's element"
        message = f'"{variable.name}" is a copy, and nothing reads it after this write. {fix}'
        api.fail(message, target, code=CODE)


def _is_lost(body: list[Statement], variable: Var, target: Context) -> bool:
    """Whether this is the last write, and the variable goes on to feed nothing but itself."""
    loops = (each for each in syntax.statements(body) if isinstance(each, ForStmt))
    if any(syntax.mentions(loop.index, variable) for loop in loops):
        return False  # A loop's variable is the element itself.
    # A whole loop or `if` around the write counts as later.
    later = [each for each in body if (each.end_line or each.line) >= target.line]
    updates = list(_updates(later, variable))
    uses = sum(len(syntax.mentions(each, variable)) for each in later)
    own = sum(len(syntax.mentions(each, variable)) for each in updates)
    return bool(updates) and updates[-1].line == target.line and uses == own


def _updates(body: list[Statement], variable: Var) -> Iterator[Statement]:
    """Yield the statements that do nothing but change a part of the variable."""
    for statement in syntax.statements(body):
        if isinstance(statement, AssignmentStmt | OperatorAssignmentStmt):
            targets = (target for target, _ in syntax.assignments([statement]))
            calls = (each for each in get_subexpressions(statement) if isinstance(each, CallExpr))
            is_own = all(variable in map(syntax.variable_of, syntax.owners(t)) for t in targets)
            if is_own and all(map(_has_no_effect, calls)):
                yield statement


def _has_no_effect(call: CallExpr) -> bool:
    is_constructor = isinstance(call.callee, IndexExpr) and call.callee.analyzed is not None
    return is_constructor or syntax.name_of(call).startswith(_WITHOUT_EFFECT)
