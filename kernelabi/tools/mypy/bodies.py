"""Allows code that is valid in a kernel or a `@function`, but wrong in ordinary Python.

mypy has no hook before a body, so a decorator's hook edits the tree. mypy may have checked the body
by then, as it has for an inner function and in the daemon. If it found errors, it checks again.
"""

from __future__ import annotations

from typing import cast

from mypy import errorcodes
from mypy.checker import TypeChecker
from mypy.nodes import ARG_STAR, CallExpr, Expression, FuncDef, IndexExpr, NameExpr, TempNode
from mypy.plugin import CheckerPluginInterface, FunctionContext, MethodContext
from mypy.server.subexpr import get_subexpressions
from mypy.types import AnyType, CallableType, TupleType, Type, TypeOfAny, TypeType

from kernelabi.tools.mypy import literals, queries, syntax

SPREAD = "<starred argument>"
_ANY = AnyType(TypeOfAny.special_form)
_TAKING_TYPES = {
    f"{queries.STUBS}.intrinsics.{name}" for name in ("bitcast", "cast", "local", "shared")
}
_OF_TYPES_AS_VALUES = (
    "is a type variable and only valid in type context",  # `shared(8, T)`
    "generics cannot be used with class or instance checks",
)
# The errors that an edit can cure. Checking again brings back those that it did not.
_CURABLE = (
    errorcodes.ARG_TYPE,
    errorcodes.ASSERT_TYPE,
    errorcodes.ASSIGNMENT,
    errorcodes.CALL_ARG,
    errorcodes.CALL_OVERLOAD,
    errorcodes.EMPTY_BODY,
    errorcodes.NO_ANY_RETURN,
    errorcodes.OPERATOR,
    errorcodes.RETURN_VALUE,
)


def allow_language(api: CheckerPluginInterface, definition: FuncDef) -> None:
    _drop_type_arguments(definition)
    edits = [edit(api, definition) for edit in (literals.edit, _use_type_variables, _spread)]
    if any(edits):
        _check_again(api, definition)
    queries.withdraw(api, definition, lambda error: error.message.endswith(_OF_TYPES_AS_VALUES))


def _drop_type_arguments(definition: FuncDef) -> None:
    """The compiler decides `isinstance(v, Vec3[f32])`, and to mypy `Vec3` is as good."""
    for call in _calls(definition):
        if syntax.name_of(call) == "builtins.isinstance":
            call.args[1:] = [
                each.base if isinstance(each, IndexExpr) else each for each in call.args[1:]
            ]


def _use_type_variables(api: CheckerPluginInterface, definition: FuncDef) -> bool:
    """`T(0)` and `cast(x, T)` make a `T`, and `shared(8, T)` holds them."""
    function = api.named_generic_type("builtins.function", [])
    variables = {each.name: each for each in syntax.type_variables(definition)}

    def named(value: Expression) -> Type | None:
        """mypy has refused a TypeVar as a value, and left its name unbound."""
        return variables.get(value.name) if isinstance(value, NameExpr) and not value.node else None

    is_edited = False
    for call in _calls(definition):
        if made := named(call.callee):
            call.callee = TempNode(CallableType([_ANY], [ARG_STAR], [None], made, function))
            is_edited = True
        elif syntax.name_of(call) in _TAKING_TYPES:
            for position, given in enumerate(call.args):
                if element := named(given):
                    call.args[position], is_edited = TempNode(TypeType(element)), True
    return is_edited


def _spread(api: CheckerPluginInterface, definition: FuncDef) -> bool:
    """In `f(*v)`, mypy can count the elements of a tuple, but not those of a vector."""
    is_edited = False
    for call in _calls(definition):
        for position, kind in enumerate(call.arg_kinds):
            if kind == ARG_STAR:
                call.args[position] = literals.converted(api, call.args[position], SPREAD, _ANY)
                is_edited = True
    return is_edited


def as_tuple(context: FunctionContext) -> Type:
    given = context.arg_types[0][0]
    element = queries.argument_of(given, queries.VECTOR)
    for size in (2, 3, 4):
        if element and queries.derives(given, f"{queries.VECTOR}{size}"):
            any_tuple = context.api.named_generic_type("builtins.tuple", [_ANY])
            return TupleType([element] * size, any_tuple)
    return given


def _calls(definition: FuncDef) -> list[CallExpr]:
    return [each for each in get_subexpressions(definition.body) if isinstance(each, CallExpr)]


def allow_empty(api: CheckerPluginInterface, definition: FuncDef) -> None:
    """The body of an `extern` is C++."""
    if not definition.is_mypy_only:
        definition.is_mypy_only = True
        _check_again(api, definition)


def give_bytes(context: MethodContext) -> Type:
    """The elements of a `str` are UTF-8 bytes."""
    checker, result = cast(TypeChecker, context.api), context.default_return_type
    if not syntax.decorator_here(checker):
        return result
    byte = queries.scalar(checker, "u8")
    if not context.arg_types:
        return checker.named_generic_type("typing.Iterator", [byte])
    return result if queries.derives(context.arg_types[0][0], "builtins.slice") else byte


def _check_again(api: CheckerPluginInterface, definition: FuncDef) -> None:
    checker = cast(TypeChecker, api)
    if not queries.withdraw(api, definition, lambda error: error.code in _CURABLE):
        return
    # The hook of an overloaded decorator runs under a watcher that would swallow the errors.
    watchers, checker.errors._watchers = checker.errors._watchers, []
    try:
        checker.check_func_item(definition, name=definition.name)
    finally:
        checker.errors._watchers = watchers
