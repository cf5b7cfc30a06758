"""Checks the calls of a `@function`: what it mutates, and the functions that it is given.

mypy's cache keeps a function's type and not its decorator. So the decorator's hook marks the type,
with an attribute that lists the parameters in `mutates=`.
"""

from __future__ import annotations

from mypy.nodes import (
    CallExpr,
    Decorator,
    Expression,
    FuncDef,
    LambdaExpr,
    OverloadedFuncDef,
    RefExpr,
    SymbolNode,
)
from mypy.plugin import CheckerPluginInterface, MethodContext, MethodSigContext
from mypy.types import CallableType, FunctionLike, LiteralType, Type, get_proper_type

from kernelabi.tools.mypy import arithmetic, literals, queries, syntax, writes
from kernelabi.tools.mypy.queries import CODE, Call

_MARK = "__mutates__"


def mark(context: Call, function: CallableType, definition: FuncDef) -> CallableType:
    where = context.context  # mypy 1.20 gives the whole definition, and 2.5 the one decorator.
    decorators = where.decorators if isinstance(where, Decorator) else [where]
    names = [name for each in decorators for name in writes.mutated_by(each) or []]
    parameters = [argument.variable.name for argument in definition.arguments]
    for name in names:
        if name not in parameters:
            message = f'`mutates` names "{name}", which is no parameter of "{definition.name}"'
            context.api.fail(message, where, code=CODE)
    if definition.name in ("__eq__", "__ne__"):  # mypy asks for `object`, which kernels lack.
        anything = context.api.named_generic_type("builtins.object", [])
        others = [anything] * len(function.arg_types[1:])
        function = function.copy_modified([*function.arg_types[:1], *others])
    listed = LiteralType(" ".join(names), context.api.named_generic_type("builtins.str", []))
    return function.copy_modified(fallback=function.fallback.copy_with_extra_attr(_MARK, listed))


def mutated_parameters(node: SymbolNode | None) -> list[str] | None:
    """Return the names in `mutates=`, or None if this is no `@function`."""
    type = get_proper_type(node.type) if isinstance(node, Decorator | OverloadedFuncDef) else None
    marks = type.items[0].fallback.extra_attrs if isinstance(type, FunctionLike) else None
    listed = get_proper_type(marks.attrs.get(_MARK)) if marks else None
    return str(listed.value).split() if isinstance(listed, LiteralType) else None


def allow_literals(context: MethodSigContext) -> FunctionLike:
    """A method of a `Stack[T]` takes a literal for `T`, as it does for `f32`."""
    return literals.take_literals(context.api, context.default_signature)


def check_call(node: SymbolNode, context: Call) -> Type:
    if syntax.decorator_here(context.api):
        _check_arguments(mutated_parameters(node) or [], context)
    function = get_proper_type(node.type) if isinstance(node, Decorator) else None
    if isinstance(context, MethodContext) or not isinstance(function, CallableType):
        return context.default_return_type
    is_generic = queries.is_generic_number(function.ret_type)
    return arithmetic.of_generic(function, context) if is_generic else context.default_return_type


def _check_arguments(mutated: list[str], context: Call) -> None:
    api, where = context.api, context.context
    if isinstance(context, MethodContext) and "self" in mutated:
        writes.require_writable(api, where.callee if isinstance(where, CallExpr) else where)
    for name, values in zip(context.callee_arg_names, context.args, strict=True):
        for value in values:
            require_compiled(api, value)
            if name in mutated:
                writes.require_writable(api, value)


def require_compiled(api: CheckerPluginInterface, value: Expression) -> None:
    """A `Callable` says nothing of `@function`, so this looks at what the argument names."""
    node = value.node if isinstance(value, RefExpr) else None
    if isinstance(value, LambdaExpr):
        api.fail("A kernel cannot call a lambda. Write a `def` with @function", value, code=CODE)
    elif isinstance(node, FuncDef) and not node.fullname.startswith(queries.STUBS):
        api.fail(f'A kernel cannot call "{node.name}". Give it @function', value, code=CODE)
