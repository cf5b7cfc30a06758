"""Works out an array's axes and elements, where its type leaves them out."""

from __future__ import annotations

from collections.abc import Iterator

from mypy.nodes import (
    CallExpr,
    Context,
    Decorator,
    Expression,
    ForStmt,
    IndexExpr,
    ListExpr,
    MemberExpr,
    RefExpr,
    Statement,
)
from mypy.plugin import CheckerPluginInterface, FunctionContext, MethodContext
from mypy.server.subexpr import get_subexpressions
from mypy.subtypes import find_member
from mypy.types import AnyType, CallableType, TupleType, Type, TypeOfAny, get_proper_type

from kernelabi.tools.mypy import queries, syntax
from kernelabi.tools.mypy.queries import argument_of, derives

DEVICE_ARRAY = "kernelabi.runtime.memory.arrays.DeviceArray"
_ALLOCATORS = {f"kernelabi.runtime.memory.creation.{name}" for name in ("empty", "full", "zeros")}
_OVER_SEQUENCES = {f"builtins.{name}" for name in ("enumerate", "len", "reversed", "zip")}
_STRUCT = "__struct__"


def remember_struct(context: FunctionContext) -> Type:
    """`dtype(Particle)` is a `dtype[void]`. That `void` gets an attribute for the Struct."""
    result, given = queries.instance(context.default_return_type), context.arg_types[0]
    void = queries.instance(argument_of(context.default_return_type, "numpy.dtype"))
    struct = queries.made_by(given[0]) if given else None
    if not (result and void and struct and derives(struct, queries.FIELDS)):
        return context.default_return_type
    return result.copy_modified(args=[void.copy_with_extra_attr(_STRUCT, struct)])


def held_by(array: Type) -> Type | None:
    """Return the element type of a DeviceArray or a numpy array."""
    if dtype := argument_of(array, "numpy.ndarray", 1):
        return argument_of(dtype, "numpy.dtype") or dtype
    return argument_of(array, DEVICE_ARRAY)


def struct_of(api: CheckerPluginInterface, array: Type, value: Expression) -> Type | None:
    """Return the Struct whose dtype an array was made with."""
    void = queries.instance(held_by(array))
    struct = void.extra_attrs.attrs.get(_STRUCT) if void and void.extra_attrs else None
    # A variable or a container keeps the attribute when it is given another array.
    return struct if struct and isinstance(syntax.origin(api, value), CallExpr) else None


def axes_of(api: CheckerPluginInterface, array: Type, value: Expression) -> int | None:
    """Return the number of axes. For a DeviceArray, only the call that made it tells."""
    if not derives(array, DEVICE_ARRAY):
        return _length(argument_of(array, "numpy.ndarray"))
    call = syntax.origin(api, value)
    if not (isinstance(call, CallExpr) and syntax.name_of(call) in _ALLOCATORS):
        return None
    shape = queries.type_of(api, call.args[0]) if call.arg_names[:1] == [None] else None
    return 1 if shape and derives(shape, "builtins.int") else _length(shape)


def axes_declared(parameter: Type) -> int | None:
    """Return the number of axes of a slice."""
    found = queries.instance(parameter) if queries.element_of(parameter) else None
    return _length(find_member("shape", found, found)) if found else None


def _length(shape: Type | None) -> int | None:
    proper = get_proper_type(shape)
    is_fixed = isinstance(proper, TupleType) and all(map(queries.instance, proper.items))
    return proper.length() if isinstance(proper, TupleType) and is_fixed else None


def count_axes(context: FunctionContext) -> Type:
    """Give a `Constant` the shape that numpy's stubs do not give `np.array([[1, 2], [3, 4]])`."""
    api, result = context.api, queries.instance(context.default_return_type)
    call = next(iter(context.args[0]), None)
    if not (result and isinstance(call, CallExpr) and call.args):
        return context.default_return_type
    axes, part = 0, call.args[0]
    while syntax.name_of(call).endswith("array") and isinstance(part, ListExpr) and part.items:
        axes, part = axes + 1, part.items[0]
    if not (axes and queries.numbers_of(api, queries.type_of(api, part))):
        return result
    length = api.named_generic_type("builtins.int", [])
    shape = TupleType([length] * axes, api.named_generic_type("builtins.tuple", [length]))
    array = api.named_generic_type("numpy.ndarray", [shape, AnyType(TypeOfAny.special_form)])
    return result.copy_modified(args=[result.args[0], array])


def index_table(context: MethodContext) -> Type:
    """Of a `Constant` with no known shape, `table[i]` is a row if the code uses it as one."""
    is_row = _is_shapeless(context) and _is_used_as_row(context.api, context.context)
    return context.type if is_row else context.default_return_type


def iterate_table(context: MethodContext) -> Type:
    api = context.api
    loops = (each for each in syntax.statements(syntax.body_here(api)) if isinstance(each, ForStmt))
    items = (loop.index for loop in loops if loop.expr is context.context)
    if _is_shapeless(context) and any(_is_used_as_row(api, item) for item in items):
        return api.named_generic_type("typing.Iterator", [context.type])
    return context.default_return_type


def _is_shapeless(context: MethodContext) -> bool:
    """Whether it holds numbers, with no known shape. Other elements may be indexed themselves."""
    table = queries.instance(context.type)
    if not (table and queries.numbers_of(context.api, table.args[0])):
        return False
    return _length(argument_of(table.args[1], "numpy.ndarray")) is None


def _is_used_as_row(api: CheckerPluginInterface, item: Context) -> bool:
    body = syntax.body_here(api)
    names = [item, *(target for target, value in syntax.assignments(body) if value is item)]
    variables = set(filter(None, map(syntax.variable_of, names)))
    return any(each is item or syntax.variable_of(each) in variables for each in _sequences(body))


def _sequences(body: list[Statement]) -> Iterator[Expression]:
    """Yield what is indexed, iterated over, measured, or passed for a slice."""
    yield from (each.expr for each in syntax.statements(body) if isinstance(each, ForStmt))
    for part in (part for statement in body for part in get_subexpressions(statement)):
        match part:
            case IndexExpr(base=sequence) | MemberExpr(name="shape" | "size", expr=sequence):
                yield sequence
            case CallExpr() if syntax.name_of(part) in _OVER_SEQUENCES:
                yield from part.args if syntax.name_of(part) == "builtins.zip" else part.args[:1]
            case CallExpr(callee=RefExpr(node=Decorator(type=declared))):
                if isinstance(function := get_proper_type(declared), CallableType):
                    pairs = zip(part.args, function.arg_types, strict=False)
                    yield from (given for given, formal in pairs if queries.element_of(formal))
