"""Checks a launch's arguments by the rules of the run time, and names the parameter in an error.

mypy is left to count the arguments and match their names. Their types are checked here, once each
TypeVar has been decided.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mypy.constant_fold import constant_fold_expr
from mypy.erasetype import erase_typevars
from mypy.expandtype import expand_type
from mypy.nodes import Expression
from mypy.plugin import CheckerPluginInterface, MethodContext, MethodSigContext
from mypy.subtypes import is_subtype
from mypy.typeops import get_type_vars
from mypy.types import (
    AnyType,
    CallableType,
    FunctionLike,
    Instance,
    NoneType,
    Parameters,
    Type,
    TypeOfAny,
    TypeVarId,
    TypeVarType,
    flatten_nested_unions,
    get_proper_type,
)

from kernelabi.tools.mypy import functions, queries, shapes, variables
from kernelabi.tools.mypy.queries import (
    CODE,
    COMPLEXES,
    FLOATS,
    INTEGERS,
    argument_of,
    derives,
    numbers_of,
    type_name,
)
from kernelabi.tools.mypy.variables import is_unknown

_LAUNCHERS = "kernelabi.runtime.launch.kernel.Kernel", "kernelabi.runtime.launch.kernel.Launch"
_REFERENCE = f"{queries.STUBS}.parameters.Ref"
_MUT_REFERENCE = f"{queries.STUBS}.parameters.MutRef"
_ARRAY_PROTOCOLS = ("__buffer__", "__cuda_array_interface__", "__dlpack__")
_IMMUTABLE = ("numpy.generic", "builtins.int", "builtins.float", "builtins.complex")
_CTYPES_ARRAY = "_ctypes.Array"
_CTYPES_NUMBER = "_ctypes._SimpleCData"
_BOUNDS = {"Integer": INTEGERS, "Float": FLOATS, "Number": INTEGERS | FLOATS}

_Named = dict[str, Type]  # The key is a parameter's name.


class _Argument(NamedTuple):
    name: str
    declared: Type
    given: Type
    value: Expression


def take_any_types(context: MethodSigContext) -> FunctionLike:
    signature, parameters = context.default_signature, _parameters(context.type)
    if parameters is None:
        return signature
    own = len(signature.arg_types) - len(parameters.arg_types)
    anything = [context.api.named_generic_type("builtins.object", [])] * len(parameters.arg_types)
    types = [*signature.arg_types[:own], *anything]
    return signature.copy_modified(arg_types=types, variables=[], name="launch")


def check_arguments(context: MethodContext) -> Type:
    api, arguments = context.api, list(_arguments(context))
    meanings: dict[TypeVarId, Type] = {}
    origins: dict[TypeVarId, str] = {}
    for variable, (elements, values) in _evidence(api, arguments).items():
        meaning = variables.decide(api, variable, [*elements.values()], [*values.values()])
        if meaning and _within_bound(api, variable, meaning):
            sources = [name for name, held in elements.items() if not is_unknown(held)]
            meanings[variable.id], origins[variable.id] = meaning, [*sources, *values][0]
    for name, declared, given, value in arguments:
        expected = expand_type(declared, meanings)
        if not all(_accepts(api, expected, each) for each in flatten_nested_unions([given])):
            inner = get_proper_type(queries.element_of(declared) or declared)
            origin = origins.get(inner.id) if isinstance(inner, TypeVarType) else None
            reason = f', to agree with "{origin}"' if origin else ""
            message = f'Parameter "{name}" takes {type_name(api, expected)}{reason}'
            api.fail(f"{message}, not {type_name(api, given)}", value, code=CODE)
        elif found := _wrong_in_detail(api, expected, given, value):
            message = f'Parameter "{name}" takes {type_name(api, expected)}, not {found}'
            api.fail(message, value, code=CODE)
        functions.require_compiled(api, value)
    return context.default_return_type


def _wrong_in_detail(
    api: CheckerPluginInterface, declared: Type, given: Type, value: Expression
) -> str | None:
    """Describe an argument of the right type, if its value, its fields or its axes are wrong."""
    element, held = queries.element_of(declared), shapes.held_by(given)
    if not (element and held):
        number = constant_fold_expr(value, "")
        return str(number) if type(number) is int and _overflows(api, number, declared) else None
    if (struct := shapes.struct_of(api, given, value)) and not _is_mirror(api, element, struct):
        return f"an array of {type_name(api, struct)}"
    wanted, axes = shapes.axes_declared(declared), shapes.axes_of(api, given, value)
    if wanted and axes is not None and not _has_axes(api, element, struct or held, axes - wanted):
        return f"an array with {axes} {'axis' if axes == 1 else 'axes'}"
    return None


def _overflows(api: CheckerPluginInterface, number: int, declared: Type) -> bool:
    names = _numbers_by_value(api, declared)
    if len(names) != 1 or not names <= INTEGERS:
        return False
    (name,) = names
    count = 1 << int(name[1:])
    return number not in (range(count) if name[0] == "u" else range(-count // 2, count // 2))


def _is_mirror(api: CheckerPluginInterface, element: Type, struct: Type) -> bool:
    """A dtype has no class, so that of another Struct will do if it holds the same numbers."""
    is_alike = derives(element, queries.FIELDS) and _leaves(api, element) == _leaves(api, struct)
    return is_alike or derives(element, queries.FIXED_ARRAY) or _holds(api, element, struct)


def _has_axes(api: CheckerPluginInterface, element: Type, held: Type, extra: int) -> bool:
    """Whether an array may have `extra` axes more than its slice, which make up each element."""
    if is_unknown(held) or derives(held, queries.FIXED_ARRAY):
        return True  # Its dtype may add axes.
    is_real = bool(numbers_of(api, held) - COMPLEXES)
    if is_real and (len(_leaves(api, element)) > 1 or queries.component_of(element)):
        return extra > 0
    is_one_each = numbers_of(api, element) & numbers_of(api, held) or derives(held, queries.FIELDS)
    return extra == 0 if is_one_each and not derives(element, queries.FIXED_ARRAY) else extra >= 0


def _evidence(
    api: CheckerPluginInterface, arguments: list[_Argument]
) -> dict[TypeVarType, tuple[_Named, _Named]]:
    """Collect the element types of arrays, and the values, that stand in each TypeVar's place."""
    found: dict[TypeVarType, tuple[_Named, _Named]] = {}
    for name, declared, given, value in arguments:
        if isinstance(variable := get_proper_type(declared), TypeVarType):
            found.setdefault(variable, ({}, {}))[1][name] = given
        elif not (derives(declared, queries.SHARED) or isinstance(variable, CallableType)):
            held = shapes.struct_of(api, given, value) or shapes.held_by(given)
            element = queries.element_of(declared)
            known = dict(_pairs(api, element or declared, held if element else given))
            for inner in get_type_vars(declared):
                elements, _ = found.setdefault(inner, ({}, {}))
                elements[name] = known.get(inner, AnyType(TypeOfAny.special_form))
    return found


def _pairs(
    api: CheckerPluginInterface, declared: Type, given: Type | None
) -> Iterator[tuple[TypeVarType, Type]]:
    """Yield each TypeVar in a type such as `Pair[T]`, with what stands in its place."""
    formal, actual = get_proper_type(declared), queries.instance(given)
    if isinstance(formal, TypeVarType) and given:
        yield formal, given
    elif isinstance(formal, Instance) and actual and actual.type is formal.type:
        for inner, argument in zip(formal.args, actual.args, strict=True):
            yield from _pairs(api, inner, argument)
    elif (component := queries.component_of(formal)) and given and numbers_of(api, given):
        yield from _pairs(api, component, given)


def _parameters(owner: Type) -> Parameters | None:
    for base in _LAUNCHERS:
        found = get_proper_type(argument_of(owner, base))
        if isinstance(found, Parameters):
            return found
    return None


def _arguments(context: MethodContext) -> Iterator[_Argument]:
    parameters = _parameters(context.type)
    if parameters is None:
        return
    own = len(context.args) - len(parameters.arg_types)
    for position, declared in enumerate(parameters.arg_types):
        name, at = parameters.arg_names[position] or str(position + 1), own + position
        actuals = zip(context.arg_kinds[at], context.arg_types[at], context.args[at], strict=True)
        for kind, given, where in actuals:
            if not kind.is_star():
                yield _Argument(name, declared, given, where)


def _within_bound(api: CheckerPluginInterface, variable: TypeVarType, element: Type) -> bool:
    if variable.values:
        return any(_holds(api, choice, element) for choice in variable.values)
    if allowed := _numbers_by_value(api, variable.upper_bound):
        return bool(numbers_of(api, element) & allowed)
    return is_subtype(element, variable.upper_bound)


def _accepts(api: CheckerPluginInterface, declared: Type, given: Type) -> bool:
    found = queries.instance(given)
    if isinstance(get_proper_type(given), AnyType) or (found and found.type.get("__kernel_arg__")):
        return True
    return any(_fits(api, choice, given) for choice in flatten_nested_unions([declared]))


def _fits(api: CheckerPluginInterface, declared: Type, given: Type) -> bool:
    if isinstance(variable := get_proper_type(declared), TypeVarType):
        return any(_fits(api, each, given) for each in variable.values or [variable.upper_bound])
    element, held = queries.element_of(declared), shapes.held_by(given)
    if derives(declared, queries.SHARED):
        return _converts(api, given, INTEGERS)
    if element and held:
        return _holds(api, element, held)
    if element and derives(declared, _MUT_REFERENCE) and _is_one_value(given):
        return not derives(given, *_IMMUTABLE) and _fits(api, element, given)
    if element and derives(declared, _REFERENCE) and _fits(api, element, given):
        return True
    if element:
        return _is_other_memory(declared, given)
    numbers = _numbers_by_value(api, declared)
    if numbers and not derives(declared, "enum.Enum"):
        return _converts(api, given, numbers)
    if derives(declared, queries.CTYPES) and derives(given, "numpy.void"):
        return True
    if (item := argument_of(declared, queries.FIXED_ARRAY)) and held:
        return _holds(api, item, held)
    return is_subtype(given, erase_typevars(declared))


def _numbers_by_value(api: CheckerPluginInterface, type: Type) -> frozenset[str]:
    """Return the numbers that a scalar type, a ctypes number or a TypeVar's bound allows."""
    found = queries.instance(type)
    if found and found.type.module_name == f"{queries.STUBS}.scalars":
        return _BOUNDS.get(found.type.name) or numbers_of(api, found)
    return numbers_of(api, argument_of(type, _CTYPES_NUMBER) or type)


def _converts(api: CheckerPluginInterface, given: Type, targets: frozenset[str]) -> bool:
    """A launch converts an integer to a float, and either to a complex number."""
    if isinstance(variable := get_proper_type(given), TypeVarType):
        return _converts(api, variable.upper_bound, targets)
    numbers = _numbers_by_value(api, given)
    real = numbers if targets & COMPLEXES else numbers - COMPLEXES
    return bool(real if targets & (FLOATS | COMPLEXES) else real - FLOATS)


def _is_one_value(given: Type) -> bool:
    return derives(given, *_IMMUTABLE, queries.CTYPES) and not derives(given, _CTYPES_ARRAY)


def _is_other_memory(declared: Type, given: Type) -> bool:
    """Whether it is an array whose type says nothing of its elements, or a null pointer."""
    if isinstance(get_proper_type(given), NoneType):
        return derives(declared, *queries.POINTERS)
    if derives(given, _CTYPES_ARRAY):
        return True
    found = None if _is_one_value(given) else queries.instance(given)
    return bool(found and any(map(found.type.get, _ARRAY_PROTOCOLS))) or (
        queries.element_of(given) is not None and is_subtype(given, erase_typevars(declared))
    )


def _holds(api: CheckerPluginInterface, declared: Type, held: Type) -> bool:
    """Whether an array of `held` may be read as one of `declared`."""
    if isinstance(variable := get_proper_type(declared), TypeVarType):
        return is_unknown(held) or _within_bound(api, variable, held)
    if is_unknown(held) or not isinstance(variable, Instance):
        return True
    if derives(held, "numpy.complexfloating") and not numbers_of(api, declared):
        return True
    if numbers := numbers_of(api, held):
        return all(leaf & numbers for leaf in _leaves(api, variable))
    if derives(declared, queries.RECORD) or derives(held, queries.RECORD):
        return True
    return is_subtype(held, erase_typevars(declared)) and not numbers_of(api, declared)


def _leaves(api: CheckerPluginInterface, type: Type) -> list[frozenset[str]]:
    """Return the numbers in an element. If all are alike, rows of that number may be passed."""
    found = queries.instance(type)
    if numbers := numbers_of(api, type):
        return [numbers | {"u8"} if "bool" in numbers else numbers]
    if element := argument_of(type, queries.FIXED_ARRAY):
        return _leaves(api, element)
    is_struct = found and derives(found, f"{queries.STUBS}.structs.Struct")
    fields = queries.fields_of(found).values() if found and is_struct else ()
    return [leaf for field in fields for leaf in _leaves(api, field)]
