"""Infers the types of results, where Python's own stubs or an overload would lose them."""

from __future__ import annotations

from collections.abc import Iterable

from mypy.nodes import ARG_NAMED, ARG_STAR, LDEF, NameExpr
from mypy.plugin import (
    AttributeContext,
    CheckerPluginInterface,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
)
from mypy.server.subexpr import get_subexpressions
from mypy.subtypes import is_subtype
from mypy.typeops import get_type_vars
from mypy.types import (
    AnyType,
    CallableType,
    FunctionLike,
    TupleType,
    Type,
    TypeOfAny,
    TypeVarType,
    UnionType,
    get_proper_type,
)

from kernelabi.tools.mypy import queries, syntax, variables
from kernelabi.tools.mypy.queries import (
    CODE,
    COMPLEXES,
    FLOATS,
    INTEGERS,
    SCALARS,
    STUBS,
    Call,
    derives,
)

_OF_ANY_NUMBER = ("add", "sub", "mul", "pow")
INTEGER_OPERATORS = {
    f"{STUBS}.scalars.{name}.__{side}{operator}__"
    for name in INTEGERS
    for side in ("", "r")
    for operator in (*_OF_ANY_NUMBER, "floordiv", "mod", "and", "or", "xor")
}
OF_COMPLEX_LITERALS = {
    f"builtins.complex.__{side}{operator}__"
    for side in ("", "r")
    for operator in (*_OF_ANY_NUMBER, "truediv")
} | {"builtins.complex"}
EQUALITIES = {
    f"{STUBS}.scalars.{name}.__{operator}__"
    for name in FLOATS | COMPLEXES
    for operator in ("eq", "ne")
}
EXTREMES = {"builtins.max", "builtins.min"}
OF_SEVERAL = EXTREMES | {
    *(
        f"{STUBS}.math.{kind}.__call__"
        for kind in ("_Binary", "_Extreme", "_Logarithm", "_Ternary")
    ),
    *(f"{STUBS}.math.{name}" for name in ("clamp", "gcd", "hypot", "lcm", "lerp", "smoothstep")),
}
SCALINGS = {
    f"{STUBS}.{family}{size}.__{side}{operator}__"
    for family in ("structs.Vec", "matrices.Mat")
    for size in (2, 3, 4)
    for side in ("", "r")
    for operator in (*_OF_ANY_NUMBER, "truediv", "floordiv", "mod")
}
COLLECTIVES = {
    *(f"{STUBS}.{group}.{name}" for group in ("block", "warp") for name in ("sum", "min", "max")),
    *(f"{STUBS}.block.{kind}_sum" for kind in ("inclusive", "exclusive")),
}
OF_TWO_VECTORS = {f"{STUBS}.math.distance", f"{STUBS}.math.dot"}
INDICES = {
    f"{STUBS}.intrinsics.{name}" for name in ("global_id", "global_size", "index", "lane_id")
}
_PARTS = {"c64": "f32", "c128": "f64"}


def keep_type(context: FunctionContext) -> Type:
    """`abs` of a `T` is a `T`."""
    given = _given(context.arg_types)
    is_generic = given and queries.is_generic_number(given[0])
    return given[0] if is_generic else context.default_return_type


def give_index(context: FunctionContext) -> Type:
    """The stubs say `int`, which to a checker is a literal and so fits any integer type."""
    return _as_i64(context.api, context.default_return_type)


def give_length(context: FunctionContext) -> Type:
    is_slice = any(map(queries.element_of, _given(context.arg_types)))
    return give_index(context) if is_slice else context.default_return_type


def give_extent(context: AttributeContext) -> Type:
    """For `thread_idx.x` and the like, and a slice's `shape` and `size`."""
    result = context.default_attr_type
    return result if derives(context.type, queries.FIXED_ARRAY) else _as_i64(context.api, result)


def _as_i64(api: CheckerPluginInterface, type: Type) -> Type:
    if isinstance(proper := get_proper_type(type), TupleType):
        return proper.copy_modified(items=[_as_i64(api, item) for item in proper.items])
    is_index = derives(type, "builtins.int") and syntax.decorator_here(api)
    return queries.scalar(api, "i64") if is_index else type


def widen(context: MethodContext) -> Type:
    """`i32 + i64` is an `i64`, and `i64 + T` is a `T`."""
    result, generic = context.default_return_type, _given(context.arg_types)[:1]
    if generic and queries.is_generic_number(generic[0]) and derives(result, "builtins.int"):
        return generic[0]
    return _widest(context, context.type) or result


def _widest(context: Call, first: Type) -> Type | None:
    """Return the type of an integer argument that may be wider than `first`."""
    api, values = context.api, [value for values in context.args for value in values]
    for other, value in zip(_given(context.arg_types), values, strict=True):
        if _name(other) in INTEGERS - {_name(first)} and is_subtype(first, other):
            return other
        # An `int` that is no constant may be an `i64`, as a loop's counter is.
        found = queries.instance(other)
        if found and found.type.fullname == "builtins.int" and _name(first) != "i64":
            names = (part for part in get_subexpressions(value) if isinstance(part, NameExpr))
            if any(name.kind == LDEF for name in names) and syntax.decorator_here(api):
                return found
    return None


def make_complex(context: Call) -> Type:
    """`1j * x` and `complex(x, y)` are a `c64` where `x` is an `f32`."""
    parts = [_number_in(context.api, each) for each in _given(context.arg_types)]
    part = _meet(context, [parts])
    names = [name for name, each in _PARTS.items() if each == _name(part)]
    return queries.scalar(context.api, names[0]) if names else context.default_return_type


def scale(name: str, context: MethodContext) -> Type:
    """Vectors and matrices of integers take no float, and no `/`."""
    _refuse_fractions(context, [context.type, *_given(context.arg_types)], "truediv" in name)
    return context.default_return_type


def _refuse_fractions(context: Call, given: list[Type], divides: bool = False) -> None:
    whole = [each for each in given if _name(queries.component_of(each)) in INTEGERS]
    if whole and (divides or any(derives(each, "builtins.float") for each in given)):
        name = queries.type_name(context.api, whole[0])
        message = f"{name} cannot hold a fraction. Build one of floats from its elements"
        context.api.fail(message, context.context, code=CODE)


def refuse_bool(context: FunctionContext) -> Type:
    """To a checker a `bool` is an `int`, but `block.sum(x > 0)` has to keep its type."""
    if any(derives(each, "builtins.bool") for each in _given(context.arg_types[:1])):
        context.api.fail("This takes no bool. Convert it with i32(...)", context.context, code=CODE)
    return context.default_return_type


def allow_in_math(context: FunctionSigContext) -> FunctionLike:
    """In a body, `math.sqrt` is `ka.math.sqrt`, and so takes vectors and complex numbers."""
    api, signature = context.api, context.default_signature
    if not syntax.decorator_here(api):
        return signature
    more = _any_vector(api), api.named_generic_type("builtins.complex", [])
    return signature.copy_modified([UnionType([each, *more]) for each in signature.arg_types])


def _any_vector(api: CheckerPluginInterface) -> Type:
    return queries.stub(api, "structs.Vec", AnyType(TypeOfAny.special_form))


def allow_vectors(context: FunctionSigContext) -> FunctionLike:
    """In a body, `max(v, 0)` takes the place of the overload with `key=`, which is of no use."""
    api, signature = context.api, context.default_signature
    if signature.arg_kinds[2:] != [ARG_STAR, ARG_NAMED] or not syntax.decorator_here(api):
        return signature
    anything, real = AnyType(TypeOfAny.special_form), api.named_generic_type("builtins.float", [])
    operand = UnionType([_any_vector(api), real])
    kinds, names = signature.arg_kinds[:3], signature.arg_names[:3]
    return signature.copy_modified([operand] * 3, kinds, names, anything, variables=[])


def meet(context: Call) -> Type:
    """In a body, `max(x, 0)` has the type of `x`, and mixing `f32` with `f64` is an error."""
    result = _meet(context, context.arg_types)
    return (_widest(context, result) if _name(result) in INTEGERS else None) or result


def compare(context: Call) -> Type:
    """`==` takes any object, and `dot` vectors of any length, so the stubs cannot refuse a mix."""
    own = [context.type] if isinstance(context, MethodContext) else []
    _meet(context, [own, *context.arg_types])
    return context.default_return_type


def of_library(context: Call) -> Type:
    """`math.sqrt` and `np.sqrt` compile to `ka.math.sqrt`."""
    result, given = context.default_return_type, _given(context.arg_types)
    if isinstance(context, MethodContext) and COMPLEXES & set(map(_name, given)):
        return result  # The ufunc may be `np.abs`.
    is_vague = derives(result, "builtins.float") or isinstance(get_proper_type(result), AnyType)
    has_vector = any(derives(each, queries.VECTOR) for each in given)
    return meet(context) if is_vague or has_vector else result


def of_generic(function: CallableType, context: Call) -> Type:
    """Infer a generic function's result from the arguments that have the same TypeVar."""
    pairs = list(zip(function.arg_types, context.arg_types, strict=False))
    arguments = [given for declared, given in pairs if declared == function.ret_type]
    result, variable = _meet(context, arguments), get_proper_type(function.ret_type)
    values = _given(arguments)
    has_array = sum(variable in get_type_vars(declared) for declared, _ in pairs) > len(arguments)
    if has_array or not isinstance(variable, TypeVarType) or not any(map(_name, values)):
        return result  # Literals alone give an untyped result.
    return variables.decide(context.api, variable, [], values) or result


def _meet(context: Call, arguments: Iterable[Iterable[Type]]) -> Type:
    api, given = context.api, _given(arguments)
    vectors = {
        queries.type_name(api, each): each for each in given if derives(each, queries.VECTOR)
    }
    floats = {_name(each): each for each in given if _name(each) in FLOATS | COMPLEXES}
    typed = [*vectors.values(), *floats.values(), *filter(queries.is_generic_number, given)]
    if not (typed and syntax.decorator_here(api)):
        return context.default_return_type
    parts = FLOATS & {_name(_number_in(api, each)) for each in given}
    if len(vectors) > 1 or len(parts) > 1:
        mixed = " and ".join(vectors if len(vectors) > 1 else sorted(parts))
        api.fail(f"This mixes {mixed}. Convert one of them", context.context, code=CODE)
    _refuse_fractions(context, given)
    return typed[0]


def _number_in(api: CheckerPluginInterface, type: Type) -> Type:
    """Return the type of a vector's elements, or of a complex number's parts."""
    part = _PARTS.get(_name(type))
    return queries.scalar(api, part) if part else queries.component_of(type) or type


def _given(arguments: Iterable[Iterable[Type]]) -> list[Type]:
    return [type for types in arguments for type in types]


def _name(type: Type | None) -> str:
    found = queries.instance(type)
    return SCALARS.get(found.type.fullname, "") if found else ""
