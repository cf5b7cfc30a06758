"""Checks the `def` under one of the decorators, such as the types of a kernel's parameters.

A decorator with options is two calls. The first returns a callable to which this module gives a
name, and mypy looks for the second call's hook under that name.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mypy import errorcodes
from mypy.nodes import Decorator, FuncDef, NameExpr, TempNode
from mypy.plugin import AnalyzeTypeContext, CheckerPluginInterface
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    NoneType,
    Type,
    TypeAliasType,
    TypeOfAny,
    TypeVarType,
    UnboundType,
    UnionType,
    get_proper_type,
)

from kernelabi.tools.mypy import bodies, functions, queries
from kernelabi.tools.mypy.queries import CODE, Call, derives, type_name
from kernelabi.tools.mypy.syntax import FUNCTION, KERNEL

_UNSAFE_KERNEL = f"{KERNEL}(unsafe=True)"
_BIND = "kernelabi.runtime.modules.module.Module.bind"
_EXTERN = "kernelabi.runtime.modules.module.Module.extern"
_TEXEL_OBJECT = "kernelabi.abi.verify.textures.TexelObject"
_CONSTANT = f"{queries.STUBS}.parameters.ConstExpr"

_CHOICES = "Use a number type such as f32, a Struct, or a slice such as Slice[f32]"

Hook = Callable[[Call], Type]


def shared_slice(context: AnalyzeTypeContext) -> Type:
    """Read `SharedSlice[T]` without the `Any` that lets a length pass where there is no plugin."""
    elements = [context.api.analyze_type(each) for each in context.type.args]
    return context.api.named_type(queries.SHARED, elements)


def _hook(decorator: str, context: Call) -> Type:
    result = get_proper_type(context.default_return_type)
    given = [get_proper_type(type) for types in context.arg_types[:1] for type in types]
    if not (given and isinstance(given[0], CallableType)):
        name = _UNSAFE_KERNEL if decorator == KERNEL and _may_be_unsafe(context) else decorator
        return result.with_name(name) if isinstance(result, CallableType) else result
    # In `kernel(function)` the `def` may be in another file, whose lines mean nothing here.
    found = given[0].definition if isinstance(context.args[0][0], TempNode) else None
    definition = found.func if isinstance(found, Decorator) else found
    here = definition if isinstance(definition, FuncDef) else None
    if here and decorator == _EXTERN:
        bodies.allow_empty(context.api, here)
    elif here:
        bodies.allow_language(context.api, here)
    if decorator not in (FUNCTION, _EXTERN):
        _check_kernel(context, given[0], here, decorator)
    elif here and isinstance(result, CallableType):
        return functions.mark(context, result, here)
    return result


HOOKS: dict[str, Hook] = {
    name: partial(_hook, name) for name in (KERNEL, _UNSAFE_KERNEL, FUNCTION, _BIND, _EXTERN)
}


def _may_be_unsafe(context: Call) -> bool:
    return any(
        not (isinstance(value, NameExpr) and value.fullname == "builtins.False")
        for name, values in zip(context.callee_arg_names, context.args, strict=True)
        for value in values
        if name == "unsafe"
    )


def _check_kernel(
    context: Call, function: CallableType, definition: FuncDef | None, decorator: str
) -> None:
    api, where, unsafe = context.api, definition or context.context, decorator != KERNEL
    if definition and definition.info and function.arg_names[:1] in (["self"], ["cls"]):
        api.fail("A kernel cannot be a method. Define it outside the class", where, code=CODE)
        return
    if not isinstance(get_proper_type(function.ret_type), NoneType | AnyType):
        queries.withdraw(api, context.context, lambda error: error.code == errorcodes.ARG_TYPE)
        api.fail("A kernel returns nothing. Write the result to a MutSlice", where, code=CODE)
    for position, kind in enumerate(function.arg_kinds):
        if kind.is_star():
            problem: str | None = "is starred. Declare each parameter by name"
        elif kind.is_optional():
            problem = "has a default. Pass it at each launch"
        elif decorator == _BIND and derives(function.arg_types[position], _TEXEL_OBJECT):
            problem = None
        else:
            problem = _problem(api, function.arg_types[position], unsafe, ())
        if problem:
            argument = definition.arguments[position] if definition else None
            name = argument.variable.name if argument else function.arg_names[position]
            api.fail(f'Parameter "{name}" {problem}', argument or where, code=CODE)


def _problem(
    api: CheckerPluginInterface, declared: Type, unsafe: bool, enclosing: tuple[Instance, ...]
) -> str | None:
    match type := get_proper_type(declared):
        case AnyType(type_of_any=TypeOfAny.unannotated):
            return f"has no annotation. {_CHOICES}"
        case AnyType(type_of_any=TypeOfAny.explicit):
            return f'cannot be "Any". {_CHOICES}'
        case CallableType() if not type.is_type_obj():
            return None if _is_constant(declared) else "is a function. Use ConstExpr[Callable[...]]"
        case UnionType(items=items) if len(items) == 2:
            others = [item for item in items if not isinstance(get_proper_type(item), NoneType)]
            if len(others) == 1 and derives(others[0], *queries.POINTERS):
                return _problem(api, others[0], unsafe, enclosing)
        case Instance() if element := queries.element_of(type):
            is_pointer = derives(type, *queries.POINTERS)
            if is_pointer and not unsafe:
                return "is a raw pointer. Use a slice, or @kernel(unsafe=True)"
            is_void = is_pointer and isinstance(get_proper_type(element), NoneType)
            if is_void or _is_stored(api, element):
                return None
            return f"cannot hold {type_name(api, element)}. Use a number type, a vector or a Struct"
        case Instance() if "dataclass" in type.type.metadata and type not in enclosing:
            for name, field in queries.fields_of(type).items():
                if problem := _problem(api, field, unsafe, (*enclosing, type)):
                    return f'has the field "{name}", which {problem}'
            return None
    if _is_stored(api, type) or derives(type, "builtins.str"):
        return None
    return f"cannot be {type_name(api, type)}. {_CHOICES}"


def _is_constant(declared: Type) -> bool:
    while isinstance(declared, TypeAliasType) and declared.alias:
        if declared.alias.fullname == _CONSTANT:
            return True
        declared = declared.alias.target
    return False


def _is_stored(api: CheckerPluginInterface, type: Type) -> bool:
    """Whether an array can hold it, as far as mypy can tell."""
    return (
        isinstance(get_proper_type(type), AnyType | TypeVarType | UnboundType)
        or bool(queries.numbers_of(api, type))
        or derives(type, "numpy.number", queries.CTYPES, queries.FIXED_ARRAY)
        or derives(type, queries.RECORD, *queries.POINTERS)
    )
