"""Says what a mypy type means to a kernel: which number it is, which fields or elements it has."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeGuard, cast

from mypy.checker import TypeChecker
from mypy.erasetype import erase_typevars
from mypy.errorcodes import ErrorCode
from mypy.errors import ErrorInfo
from mypy.expandtype import expand_type_by_instance
from mypy.maptype import map_instance_to_supertype
from mypy.messages import format_type
from mypy.nodes import Context, Expression, TypeInfo, Var
from mypy.plugin import CheckerPluginInterface, FunctionContext, MethodContext
from mypy.subtypes import is_subtype
from mypy.types import (
    AnyType,
    FunctionLike,
    Instance,
    LiteralType,
    Type,
    TypeOfAny,
    TypeType,
    TypeVarType,
    get_proper_type,
)

CODE = ErrorCode("kernel", "Check the declarations and launches of kernels", "kernelabi")

Call = FunctionContext | MethodContext

STUBS = "kernelabi.stubs"
FIELDS = f"{STUBS}.structs.Fields"
VECTOR = f"{STUBS}.structs.Vec"
LINEAR = f"{STUBS}.matrices.Linear"
FIXED_ARRAY = f"{STUBS}.structs.FixedArray"
RECORD = f"{STUBS}.parameters.Record"
SHARED = f"{STUBS}.parameters.Shared"
POINTERS = (f"{STUBS}.parameters.Ptr", f"{STUBS}.parameters.MutPtr")
CTYPES = "_ctypes._CData"
LITERALS = ("builtins.int", "builtins.float", "builtins.complex")

INTEGERS = frozenset({"i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"})
FLOATS = frozenset({"f16", "bf16", "f32", "f64"})
COMPLEXES = frozenset({"c64", "c128"})
SCALARS = {f"{STUBS}.scalars.{name}": name for name in INTEGERS | FLOATS | COMPLEXES}
_NUMBERS = SCALARS | {
    "builtins.bool": "bool",
    "builtins.complex": "c128",
    "builtins.float": "f64",
    "builtins.int": "i64",
    "numpy.bool": "bool",
}


def instance(type: Type | None) -> Instance | None:
    proper = get_proper_type(type)
    if isinstance(proper, LiteralType):
        return proper.fallback
    return proper if isinstance(proper, Instance) else None


def derives(type: Type, *bases: str) -> bool:
    found = instance(type)
    return found is not None and any(map(found.type.has_base, bases))


def argument_of(type: Type, base: str, position: int = 0) -> Type | None:
    """Return the `T` of a type that derives from `base[T]`."""
    found = instance(type)
    for info in found.type.mro if found else ():
        if found and info.fullname == base:
            return map_instance_to_supertype(found, info).args[position]
    return None


def element_of(declared: Type) -> Type | None:
    """Return the element type of a slice, a reference or a pointer."""
    is_value = derives(declared, FIXED_ARRAY)
    return None if is_value else argument_of(declared, f"{STUBS}.accepting.Holds")


def component_of(type: Type) -> Type | None:
    """Return the number type of a vector, a matrix or a quaternion."""
    return argument_of(type, VECTOR) or argument_of(type, LINEAR)


def made_by(callee: Type) -> Type | None:
    """Return the `Particle` of the class `Particle` as a value."""
    proper = get_proper_type(callee)
    if isinstance(proper, FunctionLike) and proper.is_type_obj():
        return erase_typevars(proper.items[0].ret_type)
    return proper.item if isinstance(proper, TypeType) else None


def type_of(api: CheckerPluginInterface, value: Expression) -> Type:
    """Return the type of an expression that mypy has checked."""
    return cast(TypeChecker, api).lookup_type_or_none(value) or AnyType(TypeOfAny.special_form)


def stub(api: CheckerPluginInterface, path: str, *arguments: Type) -> Instance:
    """Return a class of the stubs, such as "structs.Vec"."""
    module, name = path.split(".")
    info = cast(TypeChecker, api).modules[f"{STUBS}.{module}"].names[name].node
    assert isinstance(info, TypeInfo)
    return Instance(info, arguments)


def scalar(api: CheckerPluginInterface, name: str) -> Instance:
    return stub(api, f"scalars.{name}")


def numbers_of(api: CheckerPluginInterface, type: Type) -> frozenset[str]:
    """Return the numbers that a type may be: one for `f32`, and several for `np.floating[Any]`."""
    found = instance(type)
    if found is None:
        return frozenset()
    if found.type.fullname in _NUMBERS:
        return frozenset({_NUMBERS[found.type.fullname]})
    if found.type.is_enum and found.type.has_base("builtins.int"):
        return frozenset({"i32", "u32"})
    if not found.type.has_base("numpy.number"):
        return frozenset()
    return frozenset(name for name in SCALARS.values() if is_subtype(scalar(api, name), found))


def is_literal(type: Type) -> bool:
    """Whether it is one of Python's own numbers, which takes the type that it meets."""
    found = instance(type)
    return found is not None and found.type.fullname in LITERALS


def is_generic_number(type: Type | None) -> TypeGuard[Type]:
    variable = get_proper_type(type)
    bound = variable.upper_bound if isinstance(variable, TypeVarType) else None
    return bound is not None and derives(bound, f"{STUBS}.scalars._Bound")


def fields_of(owner: Instance) -> dict[str, Type]:
    """Return the fields of a Struct or a dataclass."""
    variables = [
        symbol.node
        for info in reversed(owner.type.mro)
        if not info.module_name.startswith(("builtins", "_ctypes", "ctypes"))
        for symbol in info.names.values()
        if isinstance(symbol.node, Var) and not symbol.plugin_generated
    ]
    return {
        field.name: expand_type_by_instance(
            field.type, map_instance_to_supertype(owner, field.info)
        )
        for field in variables
        if field.type and field.is_initialized_in_class and not field.is_classvar
    }


def type_name(api: CheckerPluginInterface, type: Type) -> str:
    return format_type(type, api.options)


def withdraw(api: CheckerPluginInterface, node: Context, test: Callable[[ErrorInfo], bool]) -> bool:
    """Remove the errors on a node's lines that pass `test`, and return whether there were any."""
    checker, lines = cast(TypeChecker, api), range(node.line, (node.end_line or node.line) + 1)

    def without(errors: list[ErrorInfo]) -> list[ErrorInfo]:
        return [error for error in errors if not (error.line in lines and test(error))]

    for watcher in checker.errors._watchers:  # mypy holds back an operand's errors in these.
        if held := watcher._filtered:
            held[:] = without(held)
    by_file, file = checker.errors.error_info_map, checker.errors.file
    reported = by_file.pop(file, [])
    if kept := without(reported):
        by_file[file] = kept
    return len(kept) < len(reported)
