"""Checks assignments. A variable keeps its first type, unless it starts as a literal.

A name that is only ever assigned one constant becomes an alias of it, and has no storage. The type
of any other variable that starts as a literal is worked out by `inference`.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
from collections.abc import Sequence

from kernelabi.compiler import magnitudes, tree
from kernelabi.compiler.check import access, calls, conversions, expressions, operands, writing
from kernelabi.compiler.check.builtins import complexes, output
from kernelabi.compiler.check.conversions import coerce, with_default_type
from kernelabi.compiler.check.inference import Assigned
from kernelabi.compiler.check.operands import (
    CompileTimeValue,
    Items,
    Operand,
    Untyped,
    describe,
)
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake, at
from kernelabi.lang.typesystem import types, widening
from kernelabi.lang.typesystem.types import BOOL, I32, I64, U32, U64, NumberType, Type

# A target, or a call of `__setitem__` in its place, and a value.
Write = tuple[tree.Expression, tree.Expression]


def assign(
    scope: FunctionScope, line: int, targets: Sequence[ast.expr], value: Operand
) -> list[tree.Statement]:
    before: list[tree.Statement] = []
    if len(targets) > 1:
        value = held(scope, line, value, before, is_copied=True)
    for target in targets:
        if writes := _writes(scope, line, target, value, before):
            before += _in_order(line, writes)
    return before


def _in_order(line: int, writes: Sequence[Write]) -> list[tree.Statement]:
    """As in Python, every value is computed before the first target is."""
    if not any(isinstance(target, tree.FunctionCall) for target, _ in writes):
        return [tree.Assign(line, *zip(*writes, strict=True))]
    copies = [tree.local(tree.LocalVariable("", value.type)) for _, value in writes]
    steps: list[tree.Statement] = [tree.Assign(line, tuple(copies), tuple(v for _, v in writes))]
    for (target, _), copy in zip(writes, copies, strict=True):
        if isinstance(target, tree.FunctionCall):
            call = dataclasses.replace(target, arguments=(*target.arguments[:-1], copy))
            steps.append(tree.Evaluate(line, call))
        else:
            steps.append(tree.Assign(line, (target,), (copy,)))
    return steps


def held(
    scope: FunctionScope,
    line: int,
    value: Operand,
    before: list[tree.Statement],
    *,
    is_copied: bool = False,
) -> Operand:
    """Make a value safe to read many times, by appending to `before` a store to a temporary."""
    if isinstance(value, Items):
        return Items(tuple(held(scope, line, i, before, is_copied=is_copied) for i in value.items))
    needs_no_copy = conversions.is_stable(scope, value) and not is_copied
    if needs_no_copy or isinstance(value, operands.CONSTANTS):
        return value
    typed = with_default_type(scope, value)
    copy = tree.local(tree.LocalVariable("", typed.type, shape=access.constant_shape(typed)))
    before.append(tree.Assign(line, (copy,), (typed,)))
    return conversions.untyped_copy(scope, value, copy)


def _writes(
    scope: FunctionScope, line: int, target: ast.expr, value: Operand, before: list[tree.Statement]
) -> list[Write]:
    with at(target):
        if isinstance(target, ast.Name) and _is_kept_in_parts(scope, target.id, value):
            target = _parts(scope, target, value)
        if isinstance(target, ast.Name) and complexes.is_kept_in_parts(scope, target.id, value):
            return _bind_complex(scope, target.id, value)
        if isinstance(target, ast.Name):
            return _bind(scope, target.id, value)
        if not isinstance(target, ast.Tuple | ast.List):
            place = _place(scope, target)
            if isinstance(place, _Item):
                call = place.set(scope, value)
                return [(call, call.arguments[-1])]
            return [(place, coerce(scope, value, place.type, f"`{ast.unparse(target)}`"))]
        if isinstance(value, Items) and any(map(_needs_holding, target.elts, value.items)):
            value = held(scope, line, value, before)
        elif isinstance(operands.own_type(value), types.TupleType | types.VectorType):
            value = conversions.unpack(held(scope, line, value, before))
        if starred := next((each for each in target.elts if isinstance(each, ast.Starred)), None):
            raise Mistake("A kernel has no starred targets.", "Name each item.", starred)
        if not isinstance(value, Items) or len(value.items) != len(target.elts):
            problem = f"This unpacks {len(target.elts)} items from {describe(value)}."
            raise Mistake(problem, "Give one name for each item of a tuple or a vector.")
        pairs = zip(target.elts, value.items, strict=True)
        return [write for each, item in pairs for write in _writes(scope, line, each, item, before)]


def _is_kept_in_parts(scope: FunctionScope, name: str, value: Operand) -> bool:
    """A tuple such as `(0.0, i / n)` gets a variable for each item, to infer each one's type."""
    if name in scope.parts:
        return True
    is_new = name in scope.reads and not scope.is_declared(name)
    if not isinstance(value, Items) or not is_new:
        return False
    return all(map(operands.is_number, value.items)) and any(map(_needs_inference, value.items))


def _parts(scope: FunctionScope, target: ast.Name, value: Operand) -> ast.Tuple:
    name = target.id
    if name not in scope.parts:
        scope.parts[name] = [f"{name}[{n}]" for n in range(len(conversions.unpack(value).items))]
    if scope.bound is not None:
        scope.bound.add(name)
    for part in scope.parts[name]:
        scope.assignments[part] = scope.assignments[name]
    items = [ast.copy_location(ast.Name(part), target) for part in scope.parts[name]]
    return ast.copy_location(ast.Tuple([*items]), target)


def _needs_holding(target: ast.expr, item: Operand) -> bool:
    """An inner tuple is evaluated ahead of the assignment, so its neighbours must be as well."""
    return isinstance(target, ast.Tuple | ast.List) and not operands.is_pure(item)


@dataclasses.dataclass(frozen=True)
class _Item:
    """`base[index]` as a target, for a struct that has `__setitem__`."""

    base: tree.Expression
    index: Operand

    def call(self, scope: FunctionScope, name: str, *values: Operand) -> Operand:
        if not (method := calls.method(self.base, name)):
            fix = f"Give it a `{name}` with `@ka.function`."
            raise Mistake(f"A `{self.base.type}` has no `{name}`.", fix)
        return calls.call(scope, method, operands.Arguments([self.index, *values]))

    def set(self, scope: FunctionScope, value: Operand) -> tree.FunctionCall:
        call = with_default_type(scope, self.call(scope, "__setitem__", value))
        if not isinstance(call, tree.FunctionCall) or not _takes_value_last(call.callee):
            fix = "Declare it as `__setitem__(self, index, value)`, with no `ConstExpr` value."
            raise Mistake(f"A `{self.base.type}` has no plain `__setitem__`.", fix)
        return call


def _takes_value_last(setter: tree.FunctionInstance) -> bool:
    return [*setter.declared][2:] == [parameter.name for parameter in setter.parameters[-1:]]


def _place(scope: FunctionScope, target: ast.expr) -> tree.Expression | _Item:
    if isinstance(target, ast.Subscript):
        base = expressions.check(scope, target.value)
        if expressions.is_overloaded(scope, target, base):
            assert isinstance(base, tree.Expression)
            return _Item(base, expressions.item_key(scope, target, base))
        found = expressions.subscript(scope, target, base)
    else:
        found = expressions.check(scope, target)
    place = writing.writable(scope, found)
    writing.watch(scope, place, target)
    return place


def update(scope: FunctionScope, node: ast.AugAssign) -> list[tree.Statement]:
    if isinstance(node.target, ast.Name):
        old = expressions.check(scope, node.target)
        if in_place := _in_place(scope, node, old):
            return in_place
        new = expressions.operate(scope, node, node.op, old, expressions.check(scope, node.value))
        statements = assign(scope, node.lineno, [node.target], new)
        if scope.variables.get(node.target.id) in scope.loop_structs:  # It misses the array.
            last = statements[-1]
            assert isinstance(last, tree.Assign)
            scope.function.targets[last.targets[0]] = node.target
        return statements
    with at(node.target):
        place = _place(scope, node.target)
    if isinstance(place, _Item):
        return _update_item(scope, node, place)
    if in_place := _in_place(scope, node, place):
        return in_place
    previous = tree.local(tree.LocalVariable("", place.type))
    change = expressions.check(scope, node.value)
    value = expressions.operate(scope, node, node.op, previous, change)
    typed = coerce(scope, value, place.type, f"`{ast.unparse(node.target)}`")
    return [tree.Update(node.lineno, place, previous.variable, typed)]


def _in_place(scope: FunctionScope, node: ast.AugAssign, target: Operand) -> list[tree.Statement]:
    """Call a method such as `__iadd__`, if the target has one that mutates."""
    name = f"__i{expressions.OPERATORS[type(node.op)][1]}__"
    if not (method := calls.method(target, name)) or not method.function.mutates:
        return []
    syntax = scope.program.parse(method.function).syntax
    results = {ast.unparse(each) for each in ast.walk(syntax) if isinstance(each, ast.Return)}
    if results != {f"return {next(iter(method.function.definition.signature.parameters))}"}:
        raise Mistake(f"A kernel drops the result of `{name}`.", "Let it end with `return self`.")
    change = operands.Arguments([expressions.check(scope, node.value)])
    return [tree.Evaluate(node.lineno, with_default_type(scope, calls.call(scope, method, change)))]


def _update_item(scope: FunctionScope, node: ast.AugAssign, item: _Item) -> list[tree.Statement]:
    steps: list[tree.Statement] = []
    hold = functools.partial(held, scope, node.lineno, before=steps, is_copied=True)
    base = writing.pinned(scope, item.base, lambda part: with_default_type(scope, hold(part)))
    item = _Item(base, hold(item.index))
    old = with_default_type(scope, item.call(scope, "__getitem__"))
    new: Operand = writing.scratch(old.type)
    if in_place := _in_place(scope, node, new):
        steps += tree.Assign(node.lineno, (with_default_type(scope, new),), (old,)), *in_place
    else:
        new = expressions.operate(scope, node, node.op, old, expressions.check(scope, node.value))
    call = item.set(scope, new)
    return steps + _in_order(node.lineno, [(call, call.arguments[-1])])


def annotate(scope: FunctionScope, node: ast.AnnAssign) -> list[tree.Statement]:
    if not isinstance(node.target, ast.Name):
        raise Mistake("Only a variable can be annotated.", "Remove the annotation.")
    name = node.target.id
    with at(node.annotation):
        type = scope.type_of(ast.unparse(node.annotation))
        if isinstance(type, types.ConstExprType) or type == types.NONE:
            raise Mistake(f"A variable cannot be a `{type}`.", "Remove the annotation.")
    if name in scope.inference.variables:
        if not isinstance(type, types.NumberType):
            raise _changed(name, scope.inference.storage_type(name), f"a `{type}`")
        scope.inference.annotate(name, type)
    elif scope.variables.setdefault(name, tree.LocalVariable(name, type)).type != type:
        raise _changed(name, scope.variables[name].type, f"a `{type}`")
    if not node.value:
        return []
    return assign(scope, node.lineno, [node.target], expressions.check(scope, node.value))


def _bind(scope: FunctionScope, name: str, value: Operand) -> list[Write]:
    if name in scope.aliases and name in scope.function.declared:
        raise Mistake(f"`{name}` is a constant.", "Assign to another name.")
    if name in scope.variables and scope.variables[name].is_reference:
        fix = f"Write to its fields, as in `{name}.x = ...`, or return the new value."
        raise Mistake(f"This would not change the caller's `{name}`, as in Python.", fix)
    if name == "_" and name not in scope.reads:  # Each such `_` may have a type of its own.
        typed = with_default_type(scope, value)
        return [(tree.local(tree.LocalVariable("", typed.type)), typed)]
    if scope.bound is not None:
        scope.bound.add(name)
    if name not in scope.variables and name not in scope.inference.variables:
        if scope.assignments[name] == 1 and _is_constant(value):
            scope.aliases[name] = value
            return []
        if name in scope.inference.annotated:
            scope.variables[name] = tree.LocalVariable(name, scope.inference.annotated[name])
        elif _needs_inference(value):
            scope.inference.declare(name)
        else:
            typed = with_default_type(scope, value)
            if typed.type == types.NONE:
                raise Mistake(f"This gives `{name}` no value.", "Start it as a number or a Struct.")
            variable = scope.variables[name] = tree.LocalVariable(name, operands.plain(typed.type))
            if scope.assignments[name] == 1:
                variable.shape, variable.bits = access.constant_shape(typed), magnitudes.bits(typed)
            return [(tree.local(variable), typed)]
    if name in scope.inference.variables:
        return _bind_inferred(scope, name, value)
    variable = scope.variables[name]
    variable.is_written = True
    try:
        typed = coerce(scope, value, variable.type, f"`{name}`")
    except Mistake:
        if isinstance(variable.type, types.NumberType) and operands.is_number(value):
            raise
        if isinstance(variable.type, types.ComplexType) and conversions.real_like(value):
            raise
        raise _changed(name, variable.type, describe(value)) from None
    if scope.assignments[name] == 1 and _is_constant(typed):  # For example, `size: int = 16`.
        scope.aliases[name] = typed
    return [(tree.local(variable), typed)]


def _bind_complex(scope: FunctionScope, name: str, value: Operand) -> list[Write]:
    parts = complexes.split(scope, name, value).items()
    return [write for part, number in parts for write in _bind(scope, part, number)]


def _is_constant(value: Operand) -> bool:
    if isinstance(value, Items):
        return all(map(_is_constant, value.items))
    if isinstance(value, tree.ConstantValue):
        return operands.known(value) is not None  # A struct's fields could still be written.
    if isinstance(value, CompileTimeValue):
        return not isinstance(value.value, output.Formatted)  # An f-string reads variables.
    return isinstance(value, tree.ModuleArray)


def _needs_inference(value: Operand) -> bool:
    """Whether it has no type yet, or one that may be stored in a narrower one."""
    if type := operands.inferred_type(value):
        return any(not widening.widens(type, each) for each in type.fits)
    return operands.is_untyped(value) and not operands.own_type(value)


def _bind_inferred(scope: FunctionScope, name: str, value: Operand) -> list[Write]:
    inference, variable = scope.inference, scope.inference.variables[name]
    if operands.is_complex(value) and inference.make_complex(name):
        return _bind_complex(scope, name, value)
    if not operands.is_number(value):
        raise _changed(name, inference.storage_type(name), describe(value))
    if isinstance(number := operands.literal(value), int):
        seen = (int(number), *variable.literals)
        variable.literals = min(seen), max(seen)
    inference.assign(name, scope.statement, _assigned(scope, value), operands.variables_of(value))
    is_computed = isinstance(value, Untyped) or operands.number_type(value) == I64
    if is_computed or any(each not in I32.range for each in variable.literals):
        inference.widen([name])
    if isinstance(value, Untyped) and value.is_float and not variable.has_typed_float:
        inference.float_type([name, *value.variables])  # This joins their groups.
    own = inference.storage_type(name)
    stored = [t for t in inference.written_types(name) if t.is_float or not own.is_float]
    stored.sort(key=types.NUMBERS.index)
    if own.is_float and stored and own not in stored and operands.is_untyped(value):
        own = stored[-1]  # Nothing reads the variable until it has that type.
    if isinstance(value, CompileTimeValue):
        coerce(scope, value, own, f"`{name}`")
        return [(variable.place(type), _stored_literal(scope, value, type)) for type in stored]
    typed = coerce(scope, value, own, f"`{name}`")
    if stored == [own]:
        return [(variable.place(own), typed)]
    copy = tree.local(tree.LocalVariable("", own))
    first, *others = [conversions.as_number(scope, copy, type) for type in stored or [own]]
    values = [tree.Let(first.type, ((copy.variable, typed),), first), *others]
    return list(zip(map(variable.place, stored or [own]), values, strict=True))


def _assigned(scope: FunctionScope, value: Operand) -> Assigned:
    """Describe a value for `inference`. A literal beyond i64 counts as a u64, or as a float."""
    if met := operands.met_type(value):
        fits = operands.fitting_types(value)
        return Assigned() if met == BOOL else Assigned(met.is_float, met, fits)
    for type in () if operands.is_float(value) else (I64, U64):
        with contextlib.suppress(Mistake):
            conversions.as_number(scope, value, type)
            return Assigned(met=U64, fits=frozenset([U64])) if type == U64 else Assigned()
    return Assigned(is_float=operands.is_float(value) or isinstance(value, CompileTimeValue))


def _stored_literal(scope: FunctionScope, value: Operand, type: NumberType) -> tree.Expression:
    """A literal may wrap in 32-bit storage, since inference never reads it back from there."""
    convert = conversions.cast if type in (I32, U32) else conversions.as_number
    return convert(scope, value, type)


def _changed(name: str, type: Type, other: str) -> Mistake:
    problem = f"`{name}` is a `{type}`, and cannot become {other}."
    return Mistake(problem, "Use another name for the new value.")
