"""Checks attributes and subscripts."""

from __future__ import annotations

import difflib
import functools
import inspect
from collections.abc import Iterable, Sequence
from types import MethodType
from typing import NamedTuple

import numpy as np

from kernelabi.compiler import tree
from kernelabi.compiler.check import calls, conversions, numbers, operands
from kernelabi.compiler.check.operands import CompileTimeValue, Items, MethodRef, Operand, describe
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake
from kernelabi.lang import cells, intrinsics, templates, vectors
from kernelabi.lang.functions import DeviceFunction
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.layouts import declared_layout
from kernelabi.lang.typesystem.types import I64

# Other libraries have these as methods.
_AS_FUNCTIONS = {"norm": "length", "normalized": "normalize", "T": "transpose"}
_AS_FUNCTIONS |= {each: each for each in ("cross", "determinant", "dot", "inverse", "trace")}
_AS_FUNCTIONS |= {each: each for each in _AS_FUNCTIONS.values()}


class Colon(NamedTuple):
    """`start:stop:step` in a subscript."""

    start: Operand | None
    stop: Operand | None
    step: Operand | None


def attribute(scope: FunctionScope, base: Operand, name: str) -> Operand:
    if isinstance(base, CompileTimeValue):
        return _of_python_object(scope, base, name)
    if not isinstance(base, tree.Expression):
        raise _no_attribute(base, name, ())
    type = base.type
    if isinstance(type, types.RefType) and name == "value":
        return tree.Element(type.element, base, (), scope.line)
    if isinstance(type, types.EnumType) and name == "value":
        return conversions.as_number(scope, base, type.base)
    if isinstance(type, types.SliceType) and name in ("shape", "size", "ndim"):
        return _of_slice(scope, base, type, name)
    members = type.members if isinstance(type, types.WithFields) else ()
    for position, member in enumerate(members):
        if member.name == name:
            if isinstance(member.type, types.ConstExprType):
                return calls.constant_operand(member.type)
            return _member(base, member, position)
    if (cls := types.user_class(type)) and hasattr(cls, name):
        match found := inspect.getattr_static(cls, name, None):
            case property():
                return calls.call(scope, CompileTimeValue(found.fget), operands.Arguments([base]))
            case staticmethod():
                return CompileTimeValue(found.__func__)
            case classmethod():
                return MethodRef(found.__func__, CompileTimeValue(cls))
        if callable(found):
            return MethodRef(found, base)
        return operands.capture(getattr(cls, name), name)
    offered = {types.RefType: ["value"], types.SliceType: ["shape", "size", "ndim"]}
    extra = [each for cls, names in offered.items() if isinstance(type, cls) for each in names]
    function = _AS_FUNCTIONS.get(name)
    if function and isinstance(type, types.VectorType | types.RecordType):
        problem = f"There is no `{name}` in {describe(base)}."
        raise Mistake(problem, f"For a vector or a matrix, write `ka.math.{function}(...)`.")
    raise _no_attribute(base, name, [member.name for member in members] + extra)


def _member(base: tree.Expression, member: types.Member, position: int) -> tree.Expression:
    """A field of a constant is constant, so that it can size an array or rule out a branch."""
    if isinstance(base, tree.ConstantValue) and isinstance(base.value, bytes) and not member.bits:
        field = declared_layout(base.type).fields[position]
        return operands.constant(member.type, base.value[field.offset :][: field.layout.size])
    return tree.MemberAccess(member.type, base, position)


def _of_python_object(scope: FunctionScope, base: CompileTimeValue, name: str) -> Operand:
    if name == "full" and vectors.is_vector_class(base.value):
        return CompileTimeValue(operands.Full(base.value))
    if isinstance(base.value, templates.TemplateAlias):
        base = CompileTimeValue(cells.class_of(scope.type_of(base.value)))
    if isinstance(base.value, intrinsics.Position):
        if name not in ("x", "y", "z"):
            raise _no_attribute(base, name, "xyz")
        return tree.Operation(I64, f"{base.value.name}.{name}", ())
    try:
        value = getattr(base.value, name)
    except Exception:
        raise _no_attribute(base, name, dir(base.value)) from None
    if (
        isinstance(value, MethodType)
        and isinstance(value.__self__, type)
        and isinstance(value.__func__, DeviceFunction)
    ):
        return MethodRef(value.__func__, CompileTimeValue(value.__self__))
    return operands.capture(value, name)


def _of_slice(
    scope: FunctionScope, base: tree.Expression, type: types.SliceType, name: str
) -> Operand:
    def shape(slice: tree.Expression) -> Items:
        return Items(tuple(length(scope, slice, axis) for axis in range(type.ndim)))

    def size(slice: tree.Expression) -> Operand:
        return functools.reduce(functools.partial(numbers.operate, scope, "*"), shape(slice).items)

    if name == "size":
        return conversions.once(scope, [base], size)
    if name == "ndim":
        return CompileTimeValue(type.ndim)
    return shape(base) if operands.is_pure(base) else conversions.once(scope, [base], shape)


def _no_attribute(base: Operand, name: str, known: Iterable[str]) -> Mistake:
    public = [each for each in known if not each.startswith("_")]
    close = difflib.get_close_matches(name, public, n=1)
    listed = f"It has {', '.join(public)}." if 0 < len(public) < 13 else "Check the name."
    fix = f"Did you mean `{close[0]}`?" if close else listed
    return Mistake(f"There is no `{name}` in {describe(base)}.", fix)


def constant_shape(slice: tree.Expression) -> tuple[int, ...] | None:
    if isinstance(slice, tree.Local | tree.ModuleArray):
        return slice.variable.shape
    return slice.shape if isinstance(slice, tree.NewArray) else None


def length(scope: FunctionScope, base: Operand, axis: int = 0) -> Operand:
    match base:
        case Items() if operands.is_pure(base) or not scope.has_lent:
            return CompileTimeValue(len(base.items))
        case Items(items):
            return conversions.once(scope, [base], lambda _: CompileTimeValue(len(items)))
        case CompileTimeValue(str(text)):
            return tree.ConstantValue(I64, len(text.encode(errors="replace")))
        case CompileTimeValue(np.ndarray() | list() as sized) if np.ndim(sized):
            return CompileTimeValue(len(sized))
        case tree.Expression() if shape := constant_shape(base):
            return tree.ConstantValue(I64, shape[axis])
        case tree.Expression(type=types.SliceType()):
            return tree.Length(I64, base, axis)
        case tree.Expression(type=types.TupleType(items=items)):
            return conversions.once(scope, [base], lambda _: CompileTimeValue(len(items)))
        case tree.Expression(type=types.ArrayType(length=count) | types.VectorType(length=count)):
            return conversions.once(scope, [base], lambda _: CompileTimeValue(count))
        case _ if method := calls.method(base, "__len__"):
            return calls.call(scope, method, operands.Arguments([]))
    raise Mistake(f"There is no length for {describe(base)}.", "Pass a slice, which knows its own.")


def indices_in(index: Operand) -> Sequence[Operand]:
    """Return one index in a list, or the items of a tuple or a vector of indices."""
    return conversions.spread(index) or ([] if isinstance(index, Items) else [index])


def item_key(base: Operand, index: Operand) -> Operand:
    """Refuse a constant index outside one of the library's matrices, as for a fixed array."""
    type, axes = operands.own_type(base), index.items if isinstance(index, Items) else [index]
    shape = getattr(types.user_class(type), "shape", ()) if types.is_library(type) else ()
    for axis, extent in zip(axes, shape, strict=False):
        _require_within(axis, extent, type)
    return index


def _require_within(index: Operand, count: int, type: types.Type | None) -> None:
    if (position := operands.known(index)) is not None and not 0 <= position < count:
        raise Mistake(f"Index {position} is outside a `{type}`.", f"Use 0 to {count - 1}.")


def subscript(scope: FunctionScope, base: Operand, indices: Sequence[Operand | Colon]) -> Operand:
    if isinstance(base, CompileTimeValue):
        base = conversions.with_default_type(scope, base)
    type = operands.own_type(base)
    if not indices:
        raise Mistake("These brackets hold no index.", "Give one for each axis.")
    match indices:
        case [CompileTimeValue(str(name))]:
            return _field(base, name)
    if isinstance(type, types.RecordType):
        fix = 'Write a literal, as in `row["mass"]`, or a name that always holds one.'
        if type.cls:
            fix += " For other indices, give it a `__getitem__` with `@ka.function`."
        raise Mistake(f"A field of `{type}` is chosen by a constant string.", fix)
    if isinstance(type, types.SliceType):
        assert isinstance(base, tree.Expression)
        return _in_slice(scope, base, type, indices)
    if not isinstance(base, Items) and not isinstance(type, _INDEXED):
        is_reference = isinstance(type, types.RefType)
        fix = "Read its element with `.value`." if is_reference else "Index a slice."
        raise Mistake(f"There are no elements in {describe(base)}.", fix)
    if isinstance(base, Items) and operands.is_pure(base) and isinstance(indices[0], Colon):
        bounds = (conversions.constant_integer(b, "A bound") if b else None for b in indices[0])
        return Items(base.items[slice(*bounds)])
    is_nested = isinstance(type, types.ArrayType) and isinstance(type.element, _INDEXED)
    if is_nested and len(indices) > 1:
        return subscript(scope, subscript(scope, base, indices[:1]), indices[1:])
    if len(indices) != 1 or isinstance(indices[0], Colon):
        fix = "Give one integer in each pair of brackets."
        raise Mistake(f"This is no index into {describe(base)}.", fix)
    index = conversions.integer(scope, indices[0], "An index")
    if isinstance(base, Items) or isinstance(type, types.TupleType):
        return _in_tuple(scope, base, index)
    assert isinstance(base, tree.Expression)
    assert isinstance(type, types.ArrayType | types.VectorType | types.PointerType)
    if isinstance(type, types.PointerType):
        if not scope.function.options.unsafe:
            fix = "Use a slice, or declare the kernel with `@ka.kernel(unsafe=True)`."
            raise Mistake("Indexing a raw pointer cannot be checked for bounds.", fix)
    else:
        _require_within(index, type.length, type)
    if type.element is None:
        raise Mistake("A void pointer has no elements.", "Convert it: `ka.cast(p, ka.Ptr[f32])`.")
    return tree.Element(type.element, base, (index,), scope.line)


_INDEXED = types.ArrayType | types.VectorType | types.PointerType | types.TupleType


def _field(base: Operand, name: str) -> Operand:
    """Check `row["mass"]`, which can also reach a field whose name is not an identifier."""
    type = operands.own_type(base)
    if not isinstance(type, types.RecordType | types.VectorType):
        element = "x.value" if isinstance(type, types.RefType) else "x[i]"
        fix = f"Take the field of one record, as in `{element}[{name!r}]`."
        raise Mistake(f"There are no fields in {describe(base)}.", fix)
    assert isinstance(base, tree.Expression)
    names = [member.name for member in type.members]
    if name not in names:
        raise _no_attribute(base, name, names)
    return _member(base, type.members[names.index(name)], names.index(name))


def _in_slice(
    scope: FunctionScope,
    base: tree.Expression,
    type: types.SliceType,
    indices: Sequence[Operand | Colon],
) -> tree.Expression:
    if len(indices) > type.ndim:
        raise Mistake(
            f"A `{type}` is {type.ndim}-D, and this gives {len(indices)} indices.",
            "Give one index for each axis, or annotate it as `Slice2D` to `Slice4D`.",
        )
    axes = [_axis(scope, index) for index in indices]
    whole = tuple(axis for axis in axes if isinstance(axis, tree.Expression))
    if len(whole) == type.ndim:
        return tree.Element(type.element, base, whole, scope.line)
    axes += [tree.SliceBounds(None, None, 1)] * (type.ndim - len(axes))
    if not isinstance(type, types.StringType):
        type = types.SliceType(type.element, type.mutable, type.ndim - len(whole))
    return tree.View(type, base, tuple(axes), scope.line)


def _axis(scope: FunctionScope, index: Operand | Colon) -> tree.Expression | tree.SliceBounds:
    if not isinstance(index, Colon):
        return conversions.integer(scope, index, "An index")
    step = conversions.constant_integer(index.step, "A step") if index.step else 1
    if not 0 < step < 1 << 31:
        raise Mistake(f"A step cannot be {step}.", "Use a positive step, or loop over a `range`.")
    start, stop = (conversions.integer(scope, b, "A bound") if b else None for b in index[:2])
    return tree.SliceBounds(start, stop, step)


def _in_tuple(scope: FunctionScope, base: Operand, index: tree.Expression) -> Operand:
    if not operands.is_pure(base):
        whole = conversions.with_default_type(scope, base)
        if isinstance(index, tree.ConstantValue):
            return _in_items(scope, conversions.unpack(whole), index)
        return conversions.once(scope, [whole], lambda read: _in_tuple(scope, read, index))
    return _in_items(scope, conversions.unpack(base), index)


def _in_items(scope: FunctionScope, base: Items, index: tree.Expression) -> Operand:
    count, line, position = len(base.items), scope.line, operands.known(index)
    if not count or (position is not None and not -count <= position < count):
        raise Mistake(f"This index is outside a tuple of {count}.", "Use a smaller one.")
    if position is not None:
        return base.items[int(position)]

    def pick(*items: tree.Expression) -> tree.Expression:
        table = tree.Construct(types.ArrayType(items[0].type, count), tuple(enumerate(items)))
        return tree.Element(items[0].type, table, (index,), line)

    return numbers.in_one_type(scope, base.items, pick)
