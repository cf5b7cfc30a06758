"""Checks expressions, with one case for each kind of syntax that a kernel may use."""

from __future__ import annotations

import ast
import typing
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kernelabi.compiler import tree
from kernelabi.compiler.check import access, calls, conversions, numbers, operands
from kernelabi.compiler.check.builtins import complexes, constructors, output, rules
from kernelabi.compiler.check.conversions import once, truth, with_default_type
from kernelabi.compiler.check.operands import (
    CompileTimeValue,
    Items,
    Operand,
    Untyped,
    describe,
)
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.parse import Mistake, at
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import BOOL, F32, F64

# Each operator's name in the tree, and the special method that overloads it for a Struct.
OPERATORS: dict[type, tuple[str, str]] = {
    ast.Add: ("+", "add"), ast.Sub: ("-", "sub"), ast.Mult: ("*", "mul"),
    ast.Div: ("/", "truediv"), ast.FloorDiv: ("//", "floordiv"), ast.Mod: ("%", "mod"),
    ast.Pow: ("**", "pow"), ast.MatMult: ("@", "matmul"),
    ast.LShift: ("<<", "lshift"), ast.RShift: (">>", "rshift"),
    ast.BitAnd: ("&", "and"), ast.BitOr: ("|", "or"), ast.BitXor: ("^", "xor"),
    ast.USub: ("negate", "neg"), ast.Invert: ("~", "invert"),
    ast.Eq: ("==", "eq"), ast.NotEq: ("!=", "ne"), ast.Lt: ("<", "lt"), ast.LtE: ("<=", "le"),
    ast.Gt: (">", "gt"), ast.GtE: (">=", "ge"),
}  # fmt: skip
_LOOP = "Write a `for` loop over `ka.local(n, f32)`."
_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.List: ("lists", "Use a tuple, or `ka.local(n, f32)` for an array."),
    ast.Dict: ("dicts", "Use a `ka.Struct`."),
    ast.Set: ("sets", "Use a tuple."),
    ast.Lambda: ("lambdas", "Define a `@ka.function` outside."),
    ast.NamedExpr: ("`:=`", "Assign on a line of its own."),
    ast.Starred: ("starred values", "Only a tuple or a vector may be starred, and only in a call."),
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.DictComp], ("comprehensions", _LOOP)),
    **dict.fromkeys([ast.GeneratorExp, ast.Yield, ast.YieldFrom], ("generators", _LOOP)),
}


def check(scope: FunctionScope, node: ast.expr) -> Operand:
    with at(node):
        return _check(scope, node)


def condition(scope: FunctionScope, node: ast.expr) -> CompileTimeValue | tree.Expression:
    """Check an expression of which only the truth value is used."""
    with at(node):
        if isinstance(node, ast.BoolOp):
            return _connect(scope, node.op, (condition(scope, value) for value in node.values))
        return truth(scope, _check(scope, node))


def _check(scope: FunctionScope, node: ast.expr) -> Operand:
    match node:
        case ast.Constant(value):
            return CompileTimeValue(value)
        case ast.Name(name):
            return complexes.read(scope, name) or scope.read(name)
        case ast.Tuple(items):
            return Items(tuple(check(scope, item) for item in items))
        case ast.Attribute(value, name):
            base = check(scope, value)
            if operands.is_complex(base) and (part := complexes.attribute(scope, base, name)):
                return part
            return scope.for_target(access.attribute(_here(scope, node), base, name))
        case ast.Subscript():
            return subscript(scope, node, check(scope, node.value))
        case ast.UnaryOp(ast.Not(), operand):
            return numbers.negation(scope, condition(scope, operand))
        case ast.UnaryOp(ast.UAdd(), operand):
            return operate(scope, node, ast.Mult(), check(scope, operand), CompileTimeValue(1))
        case ast.UnaryOp(op, operand):
            return operate(scope, node, op, check(scope, operand))
        case ast.BinOp():
            return _arithmetic(scope, node)
        case ast.BoolOp(op, values):
            return _either(scope, op, values)
        case ast.Compare(left, ops, comparators):
            first, *others = (check(scope, each) for each in (left, *comparators))
            return _chain(scope, node, first, list(zip(ops, others, strict=True)))
        case ast.IfExp(test, then, otherwise):
            decided = condition(scope, test)
            if isinstance(decided, CompileTimeValue):
                scope.rule_out(otherwise if decided.value else then)
                return check(scope, then if decided.value else otherwise)
            return numbers.choose(scope, decided, check(scope, then), check(scope, otherwise))
        case ast.Call():
            return _call(scope, node)
        case ast.JoinedStr():
            return CompileTimeValue(output.Formatted(_formatted(scope, node)))
    what, fix = _UNSUPPORTED.get(type(node), ("such expression", "Write it more plainly."))
    raise Mistake(f"A kernel has no {what}.", fix)


def _here(scope: FunctionScope, node: ast.expr | ast.stmt) -> FunctionScope:
    scope.line, scope.node = node.lineno, node
    return scope


def operate(
    scope: FunctionScope, node: ast.expr | ast.stmt, op: ast.AST, *values: Operand
) -> Operand:
    name, method = OPERATORS[type(op)]
    _here(scope, node)
    cls = types.user_class(operands.own_type(values[0]))
    if isinstance(node, ast.AugAssign) and hasattr(cls, f"__i{method}__"):
        problem = f"A kernel calls `__{method}__` here, where Python calls `__i{method}__`."
        scope.function.warn(problem, f"Write `a = a {name} b`.", node.lineno)
    for prefix, (receiver, *others) in (("", values), ("r", values[::-1])):
        if found := calls.method(receiver, f"__{prefix}{method}__"):
            return calls.call(scope, found, operands.Arguments(others, is_reflected=bool(prefix)))
    if isinstance(op, ast.NotEq) and calls.method(values[0], "__eq__"):
        return numbers.negation(scope, operate(scope, node, ast.Eq(), *values))
    if isinstance(op, ast.MatMult):
        fix = "Use `ka.math.dot` for vectors, or write the loop."
        raise Mistake("`@` needs a matrix, such as a `ka.Mat3`.", fix)
    if isinstance(op, ast.cmpop):
        return numbers.compare(scope, name, *values)
    if any(map(operands.is_complex, values)):
        return complexes.operate(scope, name, *values)
    return numbers.operate(scope, name, *values)


def _arithmetic(scope: FunctionScope, last: ast.BinOp) -> Operand:
    """Follow the left operands in a loop, since recursion would fail on a thousand terms."""
    chain = [last]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    result = check(scope, chain[-1].left)
    for node in reversed(chain):
        with at(node):
            result = operate(scope, node, node.op, result, check(scope, node.right))
    return result


def _connect(
    scope: FunctionScope, op: ast.boolop, tests: Iterable[CompileTimeValue | tree.Expression]
) -> CompileTimeValue | tree.Expression:
    """Join truth values with `and` or `or`. Those after a constant that decides it go unchecked."""
    deciding = isinstance(op, ast.Or)
    needed: list[tree.Expression] = []
    for test in tests:
        if not isinstance(test, CompileTimeValue):
            needed.append(test)
        elif test.value == deciding:
            if not needed:
                return test
            needed.append(with_default_type(scope, test))
            break
    if not needed:
        return CompileTimeValue(not deciding)
    stop, result = tree.ConstantValue(BOOL, deciding), needed.pop()
    for test in reversed(needed):
        result = tree.Conditional(BOOL, test, *((stop, result) if deciding else (result, stop)))
    return result


def _either(scope: FunctionScope, op: ast.boolop, values: Sequence[ast.expr]) -> Operand:
    """Check `and` or `or` whose value is used. As in Python, that is one of its operands."""
    first, is_or = check(scope, values[0]), isinstance(op, ast.Or)
    if len(values) == 1:
        return first
    with at(values[0]):
        test = truth(scope, first)
    if isinstance(test, CompileTimeValue):
        return first if test.value == is_or else _either(scope, op, values[1:])
    rest = _either(scope, op, values[1:])

    def pick(value: tree.Expression) -> Operand:
        sides = (value, rest) if is_or else (rest, value)
        return numbers.choose(scope, with_default_type(scope, truth(scope, value)), *sides)

    return once(scope, [with_default_type(scope, first)], pick)


def _chain(
    scope: FunctionScope, node: ast.Compare, left: Operand, links: list[tuple[ast.cmpop, Operand]]
) -> Operand:
    (op, right), *later = links
    if not later:
        return _compare(scope, node, op, left, right)

    def both(a: Operand, b: Operand) -> Operand:
        tests = _compare(scope, node, op, a, b), _chain(scope, node, b, later)
        return _connect(scope, ast.And(), (truth(scope, test) for test in tests))

    if isinstance(right, Untyped):  # It is evaluated once, so it needs one type for both sides.
        right = _typed_like(scope, right, [left, later[0][1]])
    if operands.is_pure(right):
        return both(left, right)
    first = _typed_like(scope, left, [right]) if isinstance(left, Untyped) else left
    return once(scope, [first, right], both)


def _typed_like(
    scope: FunctionScope, number: Untyped, neighbours: Sequence[Operand]
) -> tree.Expression:
    floats = [type for type in map(operands.number_type, neighbours) if type and type.is_float]
    if not floats or not number.is_float:
        return with_default_type(scope, number)
    wide = conversions.as_number(scope, number, F64 if F64 in floats else F32)
    return operands.with_inferred_type(wide, floats[0])


def _compare(
    scope: FunctionScope, node: ast.Compare, op: ast.cmpop, left: Operand, right: Operand
) -> Operand:
    if isinstance(op, ast.Is | ast.IsNot):
        result = _identity(scope, left, right)
    elif isinstance(op, ast.In | ast.NotIn):
        result = _membership(scope, left, right)
    else:
        return operate(scope, node, op, left, right)
    return numbers.negation(scope, result) if isinstance(op, ast.IsNot | ast.NotIn) else result


def _identity(scope: FunctionScope, left: Operand, right: Operand) -> Operand:
    if isinstance(left, CompileTimeValue) and isinstance(right, CompileTimeValue):
        a, b = (_type_or_value(scope, side.value) for side in (left, right))
        return CompileTimeValue(a is b or (isinstance(a, types.Type) and a == b))
    type = operands.own_type(left)
    if isinstance(type, types.PointerType) and operands.python_value(right) is None:
        return numbers.negation(scope, left)
    if isinstance(type, types.EnumType) and operands.own_type(right) == type:
        return numbers.compare(scope, "==", left, right)
    if operands.python_value(right) is None and operands.is_pure(left):
        return CompileTimeValue(False)  # It may be a parameter that could also have been None.
    raise Mistake("`is` tests a pointer against None, or two enums.", "Compare numbers with `==`.")


def _type_or_value(scope: FunctionScope, value: object) -> object:
    """Resolve TypeVars and number types, so that `T is f32` can pick a branch."""
    is_number_type = isinstance(value, type) and issubclass(value, np.generic)
    return scope.type_of(value) if is_number_type or isinstance(value, typing.TypeVar) else value


def _membership(scope: FunctionScope, value: Operand, among: Operand) -> Operand:
    if not isinstance(among, Items):
        raise Mistake(f"`in` looks in a tuple, not in {describe(among)}.", "Write a loop.")

    def search(read: Operand, *items: Operand) -> Operand:
        tests = (truth(scope, numbers.compare(scope, "==", read, item)) for item in items)
        return _connect(scope, ast.Or(), tests)

    # Python builds the whole tuple before it compares, so an item that calls is never skipped.
    has_calls = any(isinstance(n, tree.FunctionCall | tree.Atomic) for n in tree.walk(among.items))
    if operands.is_pure(value) and not has_calls:
        return search(value, *among.items)
    first = value if operands.is_pure(value) else with_default_type(scope, value)
    if has_calls:
        return once(scope, [first, *among.items], search)
    return once(scope, [first], lambda read: search(read, *among.items))


def subscript(scope: FunctionScope, node: ast.Subscript, base: Operand) -> Operand:
    if isinstance(table := operands.python_value(base), type | dict) or table is typing.Literal:
        return scope.for_target(_python_subscript(table, check(scope, node.slice)))
    if is_overloaded(scope, node, base) and (getter := calls.method(base, "__getitem__")):
        index = item_key(scope, node, base)
        return calls.call(scope, getter, operands.Arguments([index]))
    indices: list[Operand | access.Colon] = []
    for item in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
        if isinstance(item, ast.Slice):
            bounds = item.lower, item.upper, item.step
            indices.append(access.Colon(*(check(scope, each) if each else None for each in bounds)))
        else:
            indices += access.indices_in(check(scope, item))
    return access.subscript(_here(scope, node), base, indices)


def is_overloaded(scope: FunctionScope, node: ast.Subscript, base: Operand) -> bool:
    """Whether a struct's own methods handle a subscript. A constant string still names a field."""
    if not any(calls.method(base, f"__{verb}item__") for verb in ("get", "set")):
        return False
    is_simple = isinstance(node.slice, ast.Constant | ast.Name | ast.Attribute)
    return not (is_simple and isinstance(operands.python_value(check(scope, node.slice)), str))


def item_key(scope: FunctionScope, node: ast.Subscript, base: Operand) -> Operand:
    """Check the index that a `__getitem__` or a `__setitem__` gets."""
    if any(isinstance(each, ast.Slice) for each in getattr(node.slice, "elts", [node.slice])):
        fix = "Take one item at a time. For a matrix's column, write `ka.math.transpose(m)[j]`."
        raise Mistake(f"A `{operands.own_type(base)}` cannot be sliced.", fix)
    index = check(scope, node.slice)
    _here(scope, node)
    return access.item_key(base, index)


def _python_subscript(base: Any, index: Operand) -> Operand:
    """Evaluate a subscript at compile time, such as `Vec3[f32]` or a setting in a dict."""

    def value_of(item: Operand) -> object:
        if isinstance(item, Items):
            return tuple(map(value_of, item.items))
        if isinstance(item, CompileTimeValue):
            return item.value
        return conversions.constant_integer(item, "This key")

    key = value_of(index)
    try:
        return operands.capture(base[key])
    except Exception as error:
        raise Mistake(f"This subscript fails: {error!r}.", "Check the key.") from None


def _call(scope: FunctionScope, node: ast.Call) -> Operand:
    callee = check(scope, node.func)
    arguments = _arguments(scope, node)
    _here(scope, node)
    if rule := rules.rule_for(callee):
        return rules.apply(scope, rule, ast.unparse(node.func), arguments)
    return constructors.call(scope, callee, arguments) or calls.call(scope, callee, arguments)


def _arguments(scope: FunctionScope, node: ast.Call) -> operands.Arguments:
    if any(keyword.arg is None for keyword in node.keywords):
        raise Mistake("A kernel has no `**` in calls.", "Write each argument out.")
    given = [(each, written) for written in node.args for each in _positional(scope, written)]
    positional = [each for each, _ in given]
    named = {keyword.arg or "": check(scope, keyword.value) for keyword in node.keywords}
    syntax = [*(each for _, each in given), *(keyword.value for keyword in node.keywords)]
    nodes = dict(zip(map(id, [*positional, *named.values()]), syntax, strict=True))
    return operands.Arguments(positional, named, nodes)


def _positional(scope: FunctionScope, node: ast.expr) -> Sequence[Operand]:
    value = check(scope, node.value) if isinstance(node, ast.Starred) else None
    return (value and conversions.spread(value)) or [check(scope, node)]


def _formatted(scope: FunctionScope, node: ast.expr) -> output.Parts:
    """Use `_check`, since the nodes in an f-string have no columns before Python 3.12."""
    if isinstance(node, ast.JoinedStr):
        return [part for value in node.values for part in _formatted(scope, value)]
    if not isinstance(node, ast.FormattedValue):
        return output.field(scope, _check(scope, node))
    pieces = _formatted(scope, node.format_spec) if node.format_spec else []
    if not all(isinstance(piece, str) for piece in pieces):
        raise Mistake("A format is known at compile time.", "Write it out, as in `{x:8.3f}`.")
    return output.field(scope, _check(scope, node.value), "".join(map(str, pieces)))
