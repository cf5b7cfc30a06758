"""Checks calls of `@function`s. A function is compiled for each set of types and constants."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Iterator, Mapping

from kernelabi.compiler import tree
from kernelabi.compiler.check import conversions, deduction, numbers, operands, writing
from kernelabi.compiler.check.conversions import coerce
from kernelabi.compiler.check.operands import (
    Arguments,
    CompileTimeValue,
    Items,
    MethodRef,
    Operand,
    describe,
)
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.check.signatures import Overloads
from kernelabi.compiler.parse import Mistake, ParsedFunction, at
from kernelabi.lang import cells
from kernelabi.lang.functions import DeviceFunction
from kernelabi.lang.typesystem import generics, overloads, types
from kernelabi.lang.typesystem.annotations import substitute
from kernelabi.lang.typesystem.generics import Bindings
from kernelabi.lang.typesystem.types import NumberType, Type
from kernelabi.lang.vectors import ByElement


def bind(arguments: Arguments, signature: inspect.Signature, callee: str) -> dict[str, Operand]:
    """Match arguments to parameters, in the order of evaluation, with any defaults last."""
    named = arguments.named
    try:
        bound = signature.bind(*arguments.positional, **named).arguments
    except TypeError as error:
        fix = f"Call it as `{callee}({', '.join(signature.parameters)})`."
        raise Mistake(f"This call does not fit `{callee}`: {error}.", fix) from None
    given, defaults = {}, {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            given[name] = Items(bound.get(name, ()))
        elif name not in bound and parameter.default is not parameter.empty:
            defaults[name] = operands.capture(parameter.default, name)
        elif name in bound and name not in named:
            given[name] = bound[name]
    return given | {name: bound[name] for name in named if name in bound} | defaults


def method(receiver: Operand, name: str) -> MethodRef | None:
    """Return a special method of a struct or a dataclass, if it is a `@function`."""
    function = getattr(types.user_class(operands.own_type(receiver)), name, None)
    if isinstance(function, DeviceFunction) and isinstance(receiver, tree.Expression):
        return MethodRef(function, receiver)
    return None


def call(scope: FunctionScope, callee: Operand, arguments: Arguments) -> Operand:
    match method(callee, "__call__") or callee:
        case MethodRef(function, receiver):
            with_self = dataclasses.replace(arguments, positional=[receiver, *arguments.positional])
            return call(scope, CompileTimeValue(function), with_self)
        case CompileTimeValue(DeviceFunction() as function):
            name = function.definition.name
            given = bind(arguments, function.definition.signature, name)
            order = reversed(given) if arguments.is_reflected else given
            given = {key: scope.for_target(given[key]) for key in order}

            def with_values(*values: Operand) -> Operand:
                by_name = dict(zip(given, values, strict=True))
                site = _PendingCall(scope, function, by_name, arguments, scope.line, scope.node)
                return site.check()

            if isinstance(function, ByElement) and numbers.has_vector([*given.values()]):
                return numbers.by_element(scope, name, [*given.values()], with_values)
            return with_values(*given.values())
    raise _not_callable(callee)


def _not_callable(callee: Operand) -> Mistake:
    value = operands.python_value(callee)
    if inspect.isfunction(value) and value.__name__ == "<lambda>":
        return Mistake("A kernel has no lambdas.", "Define a `@ka.function` instead.")
    if inspect.isfunction(value):
        fix = f"Decorate `{value.__name__}` with `@ka.function`, and annotate it."
        return Mistake(f"`{value.__name__}` is a plain Python function.", fix)
    if hasattr(value, "forall"):
        fix = "Move the shared part to a `@ka.function`."
        return Mistake("A kernel cannot call a kernel.", fix)
    fix = "Call a `@ka.function`, a type, or something from `ka` or `math`."
    if cls := types.user_class(operands.own_type(callee)):
        fix = f"Give `{cls.__name__}` a `__call__` with `@ka.function`."
    return Mistake(f"A kernel cannot call {describe(callee)}.", fix)


@dataclasses.dataclass(frozen=True)
class _PendingCall:
    """One call. It is built once its TypeVars are decided, which may wait for its result's use."""

    scope: FunctionScope
    function: DeviceFunction
    given: dict[str, Operand]
    arguments: Arguments
    line: int
    node: ast.AST | None

    @property
    def name(self) -> str:
        return self.function.definition.name

    @property
    def trail(self) -> str:
        return f", called from `{self.scope.function.name}` at line {self.line}"

    def check(self) -> Operand:
        scope, given = self.scope, self.given
        with reporting(scope.program.parse(self.function), self.trail, self.node):
            offered = scope.program.overloads(self.function, _receiver(self.function, given))
        described = {key: deduction.for_overloads(value) for key, value in given.items()}
        declared = overloads.choose(self.name, offered.each, described, offered.starred)
        result = declared.pop("return")
        build = functools.partial(self._build, offered, declared, result)
        return deduction.decide(scope, declared, given, result, build)

    def _build(
        self, offered: Overloads, declared: dict[str, Type], result: Type, decided: Bindings
    ) -> tree.Expression:
        scope, bindings = self.scope, {**offered.inherited, **decided}
        for key, type in declared.items():
            if isinstance(wanted := _without_const_expr(type), types.CallableType):
                bindings |= self._accept_function(key, substitute(wanted, bindings))
        for variable in bindings.keys() - offered.inherited.keys():
            generics.require_within_bound(variable, bindings[variable])
        for generic in generics.within(returned := substitute(result, bindings)):
            fix = "Use it in a parameter. In a generic Struct, a class method knows it too."
            raise Mistake(f"No argument of `{self.name}` decides `{generic}`.", fix)
        actual, values = {key: substitute(type, bindings) for key, type in declared.items()}, {}
        for key, value in self.given.items():
            if key != offered.starred:
                actual[key] = _as_given(scope, actual[key], value, f"`{key}`")
            if not isinstance(actual[key], types.ConstExprType):
                with at(self._syntax(key)):
                    values[key] = coerce(scope, value, actual[key], f"`{key}` of `{self.name}`")
        callee = scope.program.instantiate(self.function, actual, returned, bindings, self.trail)
        if callee.is_library and not callee.origin:
            callee.origin = scope.function.origin or (scope.function, self.node)
        return self._invoke(callee, values)

    def _syntax(self, key: str) -> ast.expr | None:
        return self.arguments.nodes.get(id(self.given[key]))

    def _accept_function(self, key: str, wanted: Type) -> Bindings:
        assert isinstance(wanted, types.CallableType)
        value, what = self.given[key], f"`{key}` of `{self.name}`"
        with at(self._syntax(key)):
            if isinstance(operands.python_value(value), DeviceFunction) or method(
                value, "__call__"
            ):
                return deduction.try_call(self.scope, call, wanted, value, what)
            fix = "Pass a `@ka.function`, which may call this one, or a Struct that has `__call__`."
            shown = "a method" if isinstance(value, MethodRef) else describe(value)
            raise Mistake(f"{what} takes a `{wanted}`, not {shown}.", fix)

    def _invoke(
        self, callee: tree.FunctionInstance, values: dict[str, tree.Expression]
    ) -> tree.Expression:
        """Arguments are evaluated in the order in which they were written."""
        scope, mutated = self.scope, [key for key in values if key in self.function.mutates]
        for key in mutated:
            with at(self._syntax(key)):
                writing.lend(scope, values[key], self._syntax(key) or self.node)
        names, held = [parameter.name for parameter in callee.parameters], conversions.Held(scope)
        if list(values) != names:
            values = {
                key: writing.pinned(scope, value, held.add) if key in mutated else held.add(value)
                for key, value in values.items()
            }
        ordered = tuple(values[key] for key in names)
        return held.around(tree.FunctionCall(callee.result, callee, ordered, self.line))


@contextlib.contextmanager
def reporting(source: ParsedFunction, trail: str, call: ast.AST | None) -> Iterator[None]:
    """Report a mistake in a function, or for one of the library's pass it on as one in `call`."""
    if not source.definition.is_library:
        with source.reporting(trail):
            yield
        return
    try:
        with at(call):
            yield
    except Mistake as mistake:
        raise Mistake(mistake.problem, mistake.fix, call) from None


def _receiver(function: DeviceFunction, given: Mapping[str, Operand]) -> Type | None:
    first = next(iter(function.definition.signature.parameters), "")
    if not function.definition.owner or first not in given:
        return None
    cls = operands.python_value(given[first])
    return types.ClassType(cls) if isinstance(cls, type) else operands.own_type(given[first])


def _without_const_expr(type: Type) -> Type:
    return type.element if isinstance(type, types.ConstExprType) else type


def _as_given(scope: FunctionScope, type: Type, value: Operand, what: str) -> Type:
    """Complete a parameter's type with what is known of its argument at compile time."""
    element, known = _without_const_expr(type), operands.python_value(value)
    if isinstance(element, types.CallableType) and isinstance(known, DeviceFunction):
        return types.ConstExprType(dataclasses.replace(element, function=known), b"")
    if isinstance(type, types.ClassType) or type == types.NONE:
        return types.ConstExprType(type, b"")
    is_own = isinstance(element, types.CallableType)  # It is a struct that has `__call__`.
    if isinstance(value, tree.Expression) and (is_own or _is_same_dataclass(value.type, type)):
        return value.type
    return _with_value(scope, type, value, what) if isinstance(type, types.ConstExprType) else type


def _is_same_dataclass(actual: Type, declared: Type) -> bool:
    if not isinstance(actual, types.DataclassType) or not isinstance(declared, types.DataclassType):
        return False
    return actual.cls is declared.cls and all(
        a.type == d.type
        or isinstance(d.type, types.ConstExprType)
        or _is_same_dataclass(a.type, d.type)
        for a, d in zip(actual.members, declared.members, strict=True)
    )


def _with_value(
    scope: FunctionScope, type: types.ConstExprType, value: Operand, what: str
) -> types.ConstExprType:
    literal = operands.python_value(value)
    if isinstance(literal, complex) and isinstance(type.element, types.ComplexType):
        return types.ConstExprType(type.element, cells.pack(type.element, literal, what))
    number = operands.known(value)
    is_plain = number is not None and isinstance(type.element, NumberType)
    typed = coerce(scope, CompileTimeValue(number) if is_plain else value, type.element, what)
    if not isinstance(typed, tree.ConstantValue):
        fix = "Pass a literal, a module-level number or another `ConstExpr`."
        raise Mistake(f"{what} is a `{type}`, and this is not known at compile time.", fix)
    if isinstance(typed.value, bytes):
        return types.ConstExprType(type.element, typed.value)
    return types.ConstExprType(type.element, cells.pack(type.element, typed.value, what))


def constant_operand(type: types.ConstExprType) -> Operand:
    """`ConstExpr[int]` and `ConstExpr[float]` act as literals, like captured Python numbers."""
    if type.data is None:
        raise Mistake(f"The value of this `{type}` is not known here.", "Pass it as a parameter.")
    match type.element:
        case types.CallableType(function=known) | types.ClassType(cls=known):
            return CompileTimeValue(known)
        case types.NONE:
            return CompileTimeValue(None)
        case types.C128:
            return CompileTimeValue(complex(cells.read(types.C128, type.data, 0)))
    value = operands.constant(type.element, type.data)
    if type.element == types.BOOL:
        return CompileTimeValue(bool(value.value))
    return CompileTimeValue(value.value) if type.element in (types.I64, types.F64) else value
