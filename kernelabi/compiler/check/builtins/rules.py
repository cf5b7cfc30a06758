"""Finds the rule for a built-in function by its identity. Python's own built-ins are here too.

Each rule takes the scope and then the call's operands, so its signature is the function's.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from kernelabi.compiler import tree
from kernelabi.compiler.check import access, calls, conversions, numbers, operands
from kernelabi.compiler.check.builtins import complexes, index_space, maths, output, threads
from kernelabi.compiler.check.conversions import constant_integer, with_default_type
from kernelabi.compiler.check.operands import Arguments, CompileTimeValue, Items, Operand, describe
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake
from kernelabi.lang import cells, intrinsics
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.annotations import stored
from kernelabi.lang.typesystem.layouts import host_layout
from kernelabi.lang.typesystem.types import BOOL, F64, I64, Type
from kernelabi.lang.variables import MAX_BYTES

Rule = Callable[..., Operand]

_NONE = CompileTimeValue(None)
_ALSO: dict[type, type] = {np.int64: int, np.bool_: bool}  # A kernel does not tell these apart.


def rule_for(callee: Operand) -> Rule | None:
    known = operands.python_value(callee)
    return known.rule if isinstance(known, operands.BoundRule) else _RULES.get(id(known))


def apply(scope: FunctionScope, rule: Rule, name: str, arguments: Arguments) -> Operand:
    calls.bind(arguments, _signature(rule), name)  # This refuses a call that does not fit.
    return rule(scope, *arguments.positional, **arguments.named)


@functools.lru_cache(maxsize=512)
def _signature(rule: Rule) -> inspect.Signature:
    _, *parameters = inspect.signature(rule).parameters.values()
    return inspect.Signature(parameters)


def _type(scope: FunctionScope, operand: Operand) -> Type:
    if not isinstance(operand, CompileTimeValue):
        raise Mistake(f"This needs a type, not {describe(operand)}.", "Name one, such as `f32`.")
    return scope.type_of(operand.value)


def _len(scope: FunctionScope, x: Operand, /) -> Operand:
    return access.length(scope, x)


def _abs(scope: FunctionScope, x: Operand, /) -> Operand:
    if method := calls.method(x, "__abs__"):
        return calls.call(scope, method, Arguments([]))
    operate = complexes.operate if operands.is_complex(x) else numbers.operate
    return operate(scope, "abs", x)


def _class_of(scope: FunctionScope, value: Operand, /) -> Operand:
    """Check `type(value)`. An array is numpy's, as on the host."""
    if not operands.is_pure(value):
        raise Mistake("This would not be computed.", "Assign it to a variable first.")
    if isinstance(value, CompileTimeValue):
        return CompileTimeValue(type(value.value))
    match own := conversions.with_default_type(scope, value).type:
        case types.NumberType() | types.ComplexType():
            return CompileTimeValue(own.host)
        case types.TupleType():
            return CompileTimeValue(tuple)
        case types.SliceType():
            return CompileTimeValue(str if own == types.TEXT else np.ndarray)
        case types.ArrayType():
            return CompileTimeValue(cells.FixedArray)
    return CompileTimeValue(types.user_class(own) or cells.class_of(own) or object)


def _isinstance(scope: FunctionScope, value: Operand, classes: Operand, /) -> Operand:
    cls = operands.python_value(_class_of(scope, value))
    wanted = classes.items if isinstance(classes, Items) else [classes]
    assert isinstance(cls, type)
    try:
        among = tuple(cast("type", operands.python_value(each)) for each in wanted)
        return CompileTimeValue(any(issubclass(c, among) for c in (cls, _ALSO.get(cls, cls))))
    except TypeError:
        fix = "Name a class with no TypeVar, such as `f32`, `tuple` or `ka.Vec3`."
        raise Mistake("`isinstance` needs a class, or a tuple of them.", fix) from None


def _extreme(name: str, scope: FunctionScope, a: Operand, /, *others: Operand) -> Operand:
    values = a.items if isinstance(a, Items) and not others else (a, *others)
    if len(values) < 2:
        raise Mistake(f"`{name}` takes two or more numbers.", "Loop over a slice's elements.")
    return functools.reduce(lambda x, y: numbers.operate(scope, name, x, y), values)


def _pow(scope: FunctionScope, base: Operand, exp: Operand) -> Operand:
    has_complex = operands.is_complex(base) or operands.is_complex(exp)
    return (complexes.operate if has_complex else numbers.operate)(scope, "**", base, exp)


def _divmod(scope: FunctionScope, a: Operand, b: Operand, /) -> Operand:
    def both(x: Operand, y: Operand) -> Operand:
        return Items((numbers.operate(scope, "//", x, y), numbers.operate(scope, "%", x, y)))

    if operands.is_pure(a) and operands.is_pure(b):
        return both(a, b)
    typed = [with_default_type(scope, v) if isinstance(v, operands.Untyped) else v for v in (a, b)]
    return conversions.once(scope, typed, both)


def _python_number(cls: type, to: Type, scope: FunctionScope, x: Operand, /) -> Operand:
    value = operands.literal(x)
    if cls is float and isinstance(text := operands.python_value(x), str):
        with contextlib.suppress(ValueError):
            return CompileTimeValue(float(text))
    if value is not None and (abs(value) < 1 << 64 or (cls is float and isinstance(value, float))):
        return CompileTimeValue(cls(value))
    return conversions.cast(scope, x, to)


def _round(scope: FunctionScope, number: Operand, ndigits: Operand = _NONE) -> Operand:
    if operands.python_value(ndigits) is None:
        return _python_number(int, I64, scope, maths.RULES[np.rint](scope, number))
    return maths.round_to_digits(scope, number, ndigits)


def _ord(scope: FunctionScope, character: Operand, /) -> Operand:
    if isinstance(text := operands.python_value(character), str) and len(text) == 1:
        return CompileTimeValue(ord(text))
    raise Mistake("`ord` takes a literal character.", "The elements of a `str` are bytes already.")


def _limits(info: Callable[[type], object], scope: FunctionScope, dtype: Operand, /) -> Operand:
    """Evaluate a call such as `np.finfo(T)`, whose attributes are then captured like any others."""
    type = _type(scope, dtype)
    try:
        return CompileTimeValue(info(type.host if isinstance(type, types.NumberType) else object))
    except ValueError:
        fix = "Use `np.iinfo` for an integer type, and `np.finfo` for f16, f32 and f64."
        raise Mistake(f"This gives no limits for `{type}`.", fix) from None


def _loop_only(scope: FunctionScope, *values: Operand, **named: Operand) -> Operand:
    raise Mistake("This can only be looped over.", "Write it directly after `for ... in`.")


def _cast(scope: FunctionScope, value: Operand, to: Operand) -> Operand:
    return conversions.cast(scope, value, _type(scope, to))


def _multiply_wide(scope: FunctionScope, a: Operand, b: Operand) -> Operand:
    words = tuple(conversions.coerce(scope, each, types.U32) for each in (a, b))
    return tree.Operation(types.U64, "multiply_wide", words)


def _bitcast(scope: FunctionScope, value: Operand, to: Operand) -> Operand:
    source, target = with_default_type(scope, value), _type(scope, to)
    met = operands.met_type(source)  # An inferred number may be held in a wider type than this.
    if met and met != source.type and met.size == host_layout(stored(target)).size:
        source = conversions.as_number(scope, source, met)
    have, want = (host_layout(stored(type)).size for type in (source.type, target))
    if have != want:
        problem = f"A `{source.type}` has {have} bytes, and a `{target}` has {want}."
        raise Mistake(problem, "Convert it to a type of the same size first.")
    return tree.Operation(target, "bitcast", (source,))


def _allocate(space: tree.Space, scope: FunctionScope, shape: Operand, element: Operand) -> Operand:
    extents = shape.items if isinstance(shape, Items) else (shape,)
    lengths = tuple(constant_integer(extent, f"The size of {space} memory") for extent in extents)
    type = stored(_type(scope, element))
    if not 1 <= len(lengths) <= 4 or min(lengths) < 1:
        raise Mistake("A shape is one to four positive lengths.", "Write `256` or `(16, 16)`.")
    size = math.prod(lengths) * host_layout(type).size
    if size > MAX_BYTES[space]:
        other = "a `ka.SharedSlice` parameter" if space == "shared" else "a `ka.MutSlice`"
        problem = f"This is more than the {MAX_BYTES[space]} bytes of static {space} memory."
        raise Mistake(problem, f"Make it smaller, or use {other}.")
    return tree.NewArray(types.SliceType(type, True, len(lengths)), space, lengths, size)


_BY_FUNCTION: dict[object, Rule] = {
    len: _len,
    type: _class_of,
    isinstance: _isinstance,
    complex: complexes.from_parts,
    abs: _abs,
    np.abs: _abs,
    min: partial(_extreme, "min"),
    max: partial(_extreme, "max"),
    pow: _pow,
    divmod: _divmod,
    round: _round,
    ord: _ord,
    int: partial(_python_number, int, I64),
    float: partial(_python_number, float, F64),
    bool: partial(_python_number, bool, BOOL),
    np.iinfo: partial(_limits, np.iinfo),
    np.finfo: partial(_limits, np.finfo),
    print: output.print_call,
    **dict.fromkeys([range, enumerate, zip, reversed], _loop_only),
    intrinsics.index: index_space.index,
    intrinsics.cast: _cast,
    intrinsics.multiply_wide: _multiply_wide,
    intrinsics.bitcast: _bitcast,
    intrinsics.shared: partial(_allocate, "shared"),
    intrinsics.local: partial(_allocate, "local"),
    **threads.RULES,
    **maths.RULES,
}
_RULES = {id(each): rule for each, rule in _BY_FUNCTION.items()}  # A callee may not be hashable.
