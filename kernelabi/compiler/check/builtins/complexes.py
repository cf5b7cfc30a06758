"""Rules for complex numbers. They choose types as for floats, and `stdlib` does the arithmetic.

A variable that starts as `0j` is kept as two float variables, whose types are inferred as usual.
"""

from __future__ import annotations

import cmath
import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from kernelabi.compiler import tree
from kernelabi.compiler.check import calls, conversions, numbers, operands
from kernelabi.compiler.check.conversions import (
    as_complex,
    as_number,
    complex_like,
    complex_part,
    joined,
    once,
    unpack,
)
from kernelabi.compiler.check.operands import (
    CompileTimeValue,
    Operand,
    Untyped,
    UntypedComplex,
    describe,
)
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake
from kernelabi.lang.typesystem.types import NumberType

_Build = Callable[[NumberType], tree.Expression]  # It takes the type of the two parts.

_ZERO = CompileTimeValue(0)
_PARTS = "real", "imag"
_FUNCTIONS = {"*": "multiply", "/": "divide", "**": "power"}


def _real(scope: FunctionScope, like: Operand, build: _Build, is_variable: bool = False) -> Operand:
    def in_type(type: NumberType) -> tree.Expression:
        return as_number(scope, build(complex_part(type)), type)

    if own := operands.number_type(like):
        return operands.retyped(in_type(own), own)
    return Untyped(True, in_type, operands.variables_of(like), is_variable)


def _call(scope: FunctionScope, function: str, *values: Operand) -> tree.Expression:
    from kernelabi.stdlib import complexes  # Most kernels never need it.

    callee = CompileTimeValue(getattr(complexes, function))
    return conversions.with_default_type(
        scope, calls.call(scope, callee, operands.Arguments(values))
    )


def _literals(values: Sequence[Operand]) -> list[complex] | None:
    known = [
        each
        for each in map(operands.python_value, values)
        if isinstance(each, int | float | complex)
    ]
    return [*known] if len(known) == len(values) else None


def operate(scope: FunctionScope, name: str, *values: Operand) -> Operand:
    if name not in ("+", "-", "negate", "abs", *_FUNCTIONS):
        fix = conversions.TAKE_A_PART
        raise Mistake(f"Complex numbers have no `{name}`.", fix)
    like = numbers.complex_parts(scope, name, values)
    if literals := _literals(values):
        try:
            return CompileTimeValue(numbers.PYTHON[name](*literals))
        except ArithmeticError as error:
            raise Mistake(f"This cannot be computed: {error}.", "Change its operands.") from None
    if name == "abs":
        return _real(
            scope, like, lambda part: _call(scope, "absolute", as_complex(scope, values[0], part))
        )
    return complex_like(scope, like, partial(_arithmetic, scope, name, values))


def _arithmetic(
    scope: FunctionScope, name: str, values: Sequence[Operand], part: NumberType
) -> tree.Expression:
    left, right = values[0], values[-1]
    if name == "**" and operands.is_integer(right):
        count = conversions.integer(scope, right, "An exponent")
        return _call(scope, "whole_power", as_complex(scope, left, part), count)
    is_scaling = name in ("*", "/") and not operands.is_complex(right)
    is_scaling |= name == "*" and not operands.is_complex(left)
    typed = [
        as_number(scope, value, part)
        if is_scaling and operands.is_number(value)
        else as_complex(scope, value, part)
        for value in values
    ]
    if name in _FUNCTIONS and not is_scaling:
        return _call(scope, _FUNCTIONS[name], *typed)

    def by_part(*whole: tree.Expression) -> Operand:
        columns = (
            unpack(each).items if operands.is_complex(each) else [each] * 2 for each in whole
        )
        real, imag = map(partial(numbers.operate, scope, name), *columns)
        return joined(scope, real, imag, part)

    return once(scope, typed, by_part)


def function(name: str, scope: FunctionScope, z: Operand, /) -> Operand:
    """Check `exp`, `log`, `sqrt` or `conjugate`."""
    like = numbers.complex_parts(scope, name, [z])
    for literal in _literals([z]) or ():
        with contextlib.suppress(ArithmeticError, ValueError):
            is_method = name == "conjugate"
            return CompileTimeValue(
                literal.conjugate() if is_method else vars(cmath)[name](literal)
            )
    return complex_like(scope, like, lambda part: _call(scope, name, as_complex(scope, z, part)))


def phase(scope: FunctionScope, z: Operand, /) -> Operand:
    def angle(whole: Operand) -> Operand:
        real, imag = unpack(whole).items
        assert isinstance(real, tree.Expression) and isinstance(imag, tree.Expression)
        return tree.Operation(real.type, "atan2", (imag, real))

    like = numbers.complex_parts(scope, "phase", [z])
    return _real(scope, like, lambda part: once(scope, [as_complex(scope, z, part)], angle))


def from_parts(scope: FunctionScope, real: Operand = _ZERO, imag: Operand = _ZERO, /) -> Operand:
    """Check Python's `complex(real, imag)`."""
    if operands.is_complex(real) and operands.known(imag) == 0:
        return real
    if any(map(operands.is_complex, (real, imag))):
        raise Mistake("The parts of a complex number are real.", "Write `a + 1j * b`.")
    like = numbers.complex_parts(scope, "complex", [real, imag])
    if literals := _literals([real, imag]):
        return CompileTimeValue(complex(*literals))
    return complex_like(scope, like, partial(joined, scope, real, imag))


def attribute(scope: FunctionScope, z: Operand, name: str) -> Operand | None:
    """Return None for the fields of a typed number, which are those of any struct."""
    if name == "conjugate":
        return CompileTimeValue(operands.BoundRule(lambda scope: function(name, scope, z)))
    if name not in _PARTS or not isinstance(z, UntypedComplex):
        return None

    def build(part: NumberType) -> tree.Expression:
        return tree.MemberAccess(part, as_complex(scope, z, part), _PARTS.index(name))

    return _real(scope, z.like, build, z.is_variable)


def is_kept_in_parts(scope: FunctionScope, name: str, value: Operand) -> bool:
    if name in scope.inference.complex:
        return True
    is_constant = isinstance(value, CompileTimeValue) and scope.assignments[name] == 1
    is_untyped = operands.is_complex(value) and not isinstance(value, tree.Expression)
    return is_untyped and not is_constant and not scope.is_declared(name) and name != "_"


def split(scope: FunctionScope, name: str, value: Operand) -> dict[str, Operand]:
    """Return the two float variables of a complex one, with what to assign to each in turn."""
    inference, names = scope.inference, [f"{name}.{part}" for part in _PARTS]
    inference.complex.add(name)
    for each in names:
        scope.assignments[each] = scope.assignments[name]
        if each not in inference.variables:
            inference.declare(each)
    if isinstance(known := operands.python_value(value), int | float | complex):
        inference.float_type(names)  # This gives them one type.
        return {
            n: CompileTimeValue(float(p))
            for n, p in zip(names, (known.real, known.imag), strict=True)
        }
    if not conversions.real_like(value):
        problem = f"`{name}` is a complex number, and cannot become {describe(value)}."
        raise Mistake(problem, "Use another name for the new value.")
    like = numbers.complex_parts(scope, name, [value])
    sources = like.variables if isinstance(like, Untyped) else ()
    part = inference.float_type([*names, *sources])
    if inference.variables[names[0]].has_typed_float:
        part = inference.storage_type(names[0])
    part = operands.number_type(like) or part
    parts = conversions.unpack_copy(as_complex(scope, value, complex_part(part)))
    return {
        n: _real(scope, like, partial(as_number, scope, p))
        for n, p in zip(names, parts, strict=True)
    }


def read(scope: FunctionScope, name: str) -> Operand | None:
    """Return a variable that is kept in parts, or None for any other name."""
    if name not in scope.inference.complex:
        return None
    real, imag = (scope.read(f"{name}.{part}", name) for part in _PARTS)
    like = numbers.complex_parts(scope, name, [real, imag])
    return UntypedComplex(partial(joined, scope, real, imag), like, is_variable=True)
