"""Lets a literal take the type that it meets, as it does in a kernel.

mypy gives `total = 0` the type `int` for good, and takes no literal for a TypeVar. It has no hook
for a statement, so these functions edit a body's tree.
"""

from __future__ import annotations

from typing import cast

from mypy.checker import TypeChecker
from mypy.nodes import (
    ARG_POS,
    AssignmentStmt,
    CallExpr,
    Expression,
    FloatExpr,
    FuncDef,
    IndexExpr,
    NameExpr,
    OperatorAssignmentStmt,
    OpExpr,
    TempNode,
    Var,
)
from mypy.plugin import CheckerPluginInterface, FunctionContext, MethodContext
from mypy.server.subexpr import get_subexpressions
from mypy.subtypes import is_subtype
from mypy.traverser import all_return_statements
from mypy.typeops import get_type_vars
from mypy.types import (
    AnyType,
    CallableType,
    TupleType,
    Type,
    TypeOfAny,
    TypeVarType,
    UnionType,
    flatten_nested_unions,
    get_proper_type,
)

from kernelabi.tools.mypy import queries, syntax
from kernelabi.tools.mypy.queries import LITERALS, STUBS

_RESULT, _ARGUMENT = "<result of a function>", "<argument in a generic function>"
_ANY = AnyType(TypeOfAny.special_form)
TOTALS = {
    f"{STUBS}.scalars.{name}.__r{operator}__"
    for name in (*queries.FLOATS, *queries.COMPLEXES)
    for operator in ("add", "sub", "mul")
}


def or_literal(api: CheckerPluginInterface, type: Type) -> Type:
    """Return what may be stored as this type, which for a number's TypeVar is also a literal."""
    proper = get_proper_type(type)
    if isinstance(proper, TupleType):
        return proper.copy_modified(items=[or_literal(api, item) for item in proper.items])
    if not (isinstance(proper, TypeVarType) and queries.is_generic_number(type)):
        return type
    whole, real = (api.named_generic_type(name, []) for name in LITERALS[:2])
    if queries.derives(proper.upper_bound, f"{STUBS}.scalars.Real"):
        return UnionType([type, whole, queries.stub(api, "accepting.Accepts", real)])
    return UnionType([type, queries.stub(api, "accepting.Accepts", whole)])


def take_literals(api: CheckerPluginInterface, signature: CallableType) -> CallableType:
    """Accept a literal for each TypeVar that the call does not decide."""
    types = [
        each if set(get_type_vars(each)) & set(signature.variables) else or_literal(api, each)
        for each in signature.arg_types
    ]
    return signature.copy_modified(arg_types=types)


def edit(api: CheckerPluginInterface, definition: FuncDef) -> bool:
    """Return whether anything was changed."""
    result = definition.type.ret_type if isinstance(definition.type, CallableType) else None
    edits = [
        _type_generic_starts(definition, result),
        _open_variables(api, definition),
        _convert_results(api, definition, result),
        _convert_defaults(api, definition),
        _convert_arguments(api, definition),
    ]
    return any(edits)


def _type_generic_starts(definition: FuncDef, result: Type | None) -> bool:
    """A literal is a `T` in `total: T = 0`, and in a variable that is returned as one."""
    returns, is_edited = all_return_statements(definition), False
    returned = {each.expr.name for each in returns if isinstance(each.expr, NameExpr)}
    parts = (part for each in returns for part in get_subexpressions(each))
    mentioned = {part.name for part in parts if isinstance(part, NameExpr)}
    for statement in syntax.statements(definition.body.body):
        if isinstance(statement, AssignmentStmt) and syntax.is_literal(statement.rvalue):
            names = {target.name for target in statement.lvalues if isinstance(target, NameExpr)}
            # An integer that is only part of the result may be a count.
            is_result = names & (mentioned if isinstance(statement.rvalue, FloatExpr) else returned)
            meant = result if is_result and not statement.new_syntax else statement.type
            if queries.is_generic_number(meant):
                statement.rvalue, is_edited = TempNode(meant, context=statement), True
    return is_edited


def _open_variables(api: CheckerPluginInterface, definition: FuncDef) -> bool:
    """Declare a variable that starts as a literal as any number. Each assignment narrows it."""
    is_edited = False
    for target, value in syntax.assignments(definition.body.body):
        variable = syntax.variable_of(target)
        is_first = isinstance(target, NameExpr) and target.is_inferred_def
        if variable and is_first and syntax.is_literal(value):
            variable.type, variable.is_ready = _any_number(api), True
            cast(NameExpr, target).is_inferred_def, is_edited = False, True
    return is_edited


def _any_number(api: CheckerPluginInterface) -> Type:
    return UnionType([api.named_generic_type(name, []) for name in LITERALS])


def _convert_results(api: CheckerPluginInterface, definition: FuncDef, result: Type | None) -> bool:
    if result is None or or_literal(api, result) == result:
        return False
    for statement in all_return_statements(definition):
        if statement.expr:
            statement.expr = converted(api, statement.expr, _RESULT, result)
    return True


def _convert_defaults(api: CheckerPluginInterface, definition: FuncDef) -> bool:
    declared = definition.type.arg_types if isinstance(definition.type, CallableType) else []
    is_edited = False
    for argument, type in zip(definition.arguments, declared, strict=False):
        if argument.initializer and queries.is_generic_number(type):
            argument.initializer = converted(api, argument.initializer, _RESULT, type)
            is_edited = True
    return is_edited


def _convert_arguments(api: CheckerPluginInterface, definition: FuncDef) -> bool:
    """mypy has no hook for the signature in `Pair[T](0)`, `type(self)(0)` or `combine(0)`."""
    if not any(map(queries.is_generic_number, syntax.type_variables(definition))):
        return False
    is_edited = False
    for call in get_subexpressions(definition.body):
        match call:
            case CallExpr(callee=IndexExpr() | CallExpr() | NameExpr(node=Var(is_argument=True))):
                call.args = [converted(api, each, _ARGUMENT, _ANY) for each in call.args]
                is_edited = True
    return is_edited


def converted(api: CheckerPluginInterface, value: Expression, name: str, to: Type) -> CallExpr:
    """Pass a value through a call, so that the hook of that name can change its type."""
    function = api.named_generic_type("builtins.function", [])
    convert = CallableType([_ANY], [ARG_POS], [None], to, function, name=name)
    call = CallExpr(TempNode(convert), [value], [ARG_POS], [None])
    call.set_line(value)
    return call


def _as_result(context: FunctionContext) -> Type:
    given, declared = context.arg_types[0][0], context.default_return_type
    return declared if is_subtype(given, or_literal(context.api, declared)) else given


def _as_argument(context: FunctionContext) -> Type:
    given = context.arg_types[0][0]
    return _ANY if any(map(queries.is_literal, flatten_nested_unions([given]))) else given


CONVERSIONS = {_RESULT: _as_result, _ARGUMENT: _as_argument}


def keep_open(context: MethodContext) -> Type:
    """After `total += x`, a total that started as a literal still mixes with any float type."""
    api, result = context.api, context.default_return_type
    name = context.context.left if isinstance(context.context, OpExpr) else None
    variable = name and syntax.variable_of(name)
    if not (variable and variable.is_inferred and syntax.decorator_here(api)):
        return result
    body = syntax.statements(syntax.body_here(api))
    if not any(isinstance(each, OperatorAssignmentStmt) and each.lvalue is name for each in body):
        return result
    if variable.type not in (_any_number(api), api.named_generic_type(LITERALS[2], [])):
        return result
    is_complex = queries.derives(result, LITERALS[2])
    return cast(TypeChecker, api).named_type(LITERALS[2 if is_complex else 1])
