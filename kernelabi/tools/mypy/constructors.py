"""Types the calls that make a Struct, whose fields may be omitted, a number or an array."""

from __future__ import annotations

from collections.abc import Callable

from mypy.nodes import ARG_OPT, Argument, AssignmentStmt, CallExpr, NameExpr, RefExpr, TypeInfo, Var
from mypy.plugin import ClassDefContext, FunctionContext, FunctionSigContext
from mypy.plugins.common import add_method_to_class
from mypy.semanal_shared import has_placeholder
from mypy.types import (
    AnyType,
    CallableType,
    FunctionLike,
    NoneType,
    TupleType,
    Type,
    TypeOfAny,
    TypeType,
    TypeVarType,
    UnionType,
    flatten_nested_unions,
    get_proper_type,
)

from kernelabi.tools.mypy import queries, variables

_ANY: Type = AnyType(TypeOfAny.special_form)
_BASES = queries.STUBS, "_ctypes.", "builtins."


def restore_cast(context: ClassDefContext) -> None:
    info = context.cls.info
    info.mro = [base for base in info.mro if base.name != "Uncallable"]


def allow_cast(context: FunctionSigContext) -> FunctionLike:
    """A number type is a protocol, which mypy calls only if it came as a `type[...]`."""
    return context.default_signature.copy_modified(from_type_type=True)


def allow_indirect_cast(context: FunctionContext) -> Type:
    """`kind(1)` has no name for `allow_cast`, so mypy has refused it by now."""
    api, call = context.api, context.context
    if not isinstance(call, CallExpr):
        return context.default_return_type
    for callee in map(get_proper_type, flatten_nested_unions([queries.type_of(api, call.callee)])):
        if isinstance(callee, CallableType):
            callee.from_type_type = True  # for when mypy checks it again, as an overload's argument
    refusals = {f'Cannot instantiate protocol class "{name}"' for name in queries.SCALARS.values()}
    queries.withdraw(api, call, lambda error: error.message in refusals)
    return context.default_return_type


def collect_types(context: FunctionContext) -> Type:
    """In `[f32, i32]`, mypy would join the number types to one of them, or to `object`."""
    result = queries.instance(context.default_return_type)
    items = [get_proper_type(type) for types in context.arg_types for type in types]
    values = [
        item.items[-1] if isinstance(item, TupleType) and item.items else item for item in items
    ]
    made = {queries.instance(queries.made_by(value)) for value in values}
    is_ours = any(each and each.type.fullname in queries.SCALARS for each in made)
    if not (result and is_ours and len(made) > 1 and None not in made):
        return context.default_return_type
    joined = get_proper_type(result.args[-1])
    is_joined = isinstance(joined, CallableType) and joined.is_type_obj()
    return result.copy_modified(args=[*result.args[:-1], TypeType(_ANY)]) if is_joined else result


def keep_dtype(context: queries.Call) -> Type:
    """`np.zeros(8, f32)` is an array of `f32`, though mypy gives no protocol to a `type[T]`."""
    result = queries.instance(context.default_return_type)
    for name, types in zip(context.callee_arg_names, context.arg_types, strict=True):
        dtype = get_proper_type(types[0]) if types and name == "dtype" else None
        if isinstance(dtype, FunctionLike) and dtype.is_type_obj():
            number = queries.SCALARS.get(dtype.type_object().fullname)
            if number and result and result.type.fullname == "numpy.ndarray":
                element = queries.scalar(context.api, number)
                known = context.api.named_generic_type("numpy.dtype", [element])
                return result.copy_modified(args=[result.args[0], known])
    return context.default_return_type


def allow_lengths(context: FunctionSigContext) -> FunctionLike:
    """The host fills a dataclass's `SharedSlice` with a length."""
    signature, api = context.default_signature, context.api
    types = [
        UnionType([each, api.named_generic_type("typing.SupportsIndex", [])])
        if queries.derives(each, queries.SHARED)
        else each
        for each in signature.arg_types
    ]
    return signature.copy_modified(arg_types=types)


def add_to_struct(context: ClassDefContext) -> None:
    classes = [each for each in context.cls.info.mro if not each.fullname.startswith(_BASES)]
    found = filter(None, (each.names.get("__init__") for each in classes))
    is_written = any(not each.plugin_generated for each in found)
    if is_written or context.cls.fullname.startswith(queries.STUBS):
        return
    fields = [
        target.node
        for statement in context.cls.defs.body
        if isinstance(statement, AssignmentStmt) and statement.new_syntax
        for target in statement.lvalues
        if isinstance(target, NameExpr) and isinstance(target.node, Var)
        if not target.node.is_classvar
    ]
    types = [field.type for field in fields if field.type and not has_placeholder(field.type)]
    if fields and len(types) == len(fields):  # Otherwise mypy calls again once it knows them.
        arguments = [
            Argument(Var(field.name), settable_as(type, context.api.named_type), None, ARG_OPT)
            for field, type in zip(fields, types, strict=True)
        ]
        add_method_to_class(context.api, context.cls, "__init__", arguments, NoneType())


def deduce_types(context: FunctionContext) -> Type:
    """`Pair(x, 0.5)` is a `Pair[f32]` where `x` is an `f32`. mypy would join them to `float`."""
    made, call = queries.instance(context.default_return_type), context.context
    if not (made and isinstance(call, CallExpr) and _names_class(call)):
        return context.default_return_type
    given = dict(zip(context.callee_arg_names, context.arg_types, strict=True))
    fields = queries.fields_of(made.copy_modified(args=list(made.type.defn.type_vars)))

    def decided(variable: Type, joined: Type) -> Type:
        own = (name for name, type in fields.items() if type == variable)
        values = [value for name in own for value in given.get(name, [])]
        if generic := next(filter(queries.is_generic_number, values), None):
            return generic
        is_mixed = queries.is_literal(joined) and not all(map(queries.is_literal, values))
        if not (is_mixed and isinstance(variable, TypeVarType)):
            return joined
        return variables.decide(context.api, variable, [], values) or joined

    return made.copy_modified(args=list(map(decided, made.type.defn.type_vars, made.args)))


def _names_class(call: CallExpr) -> bool:
    """Whether it calls the class itself, and not `Pair[f32]` or an alias of that."""
    return isinstance(call.callee, RefExpr) and isinstance(call.callee.node, TypeInfo)


def settable_as(field: Type, named: Callable[[str, list[Type]], Type]) -> Type:
    """On the host, a vector or an array may be given as its elements."""
    if not queries.derives(field, queries.VECTOR, queries.LINEAR, queries.FIXED_ARRAY):
        return field
    return UnionType([field, named("typing.Sequence", [_ANY]), named("numpy.ndarray", [_ANY] * 2)])
