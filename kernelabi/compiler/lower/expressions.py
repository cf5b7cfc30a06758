"""Lowers expressions. `value` computes an expression, and `place` computes its address."""

from __future__ import annotations

import math
from collections.abc import Callable

from kernelabi.compiler import tree
from kernelabi.compiler.ir import LValue, Value, constant, i64
from kernelabi.compiler.lower import (
    arithmetic,
    datalayout,
    device,
    faults,
    index_space,
    memory,
    powers,
)
from kernelabi.compiler.lower.arithmetic import number_of
from kernelabi.compiler.lower.builder import Builder
from kernelabi.compiler.lower.datalayout import in_register, is_aggregate
from kernelabi.compiler.lower.naming import Variant
from kernelabi.compiler.parse import Mistake
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import F32, I32, I64, Type

_ADDRESS = types.PointerType(None, mutable=True)


def value(out: Builder, node: tree.Expression) -> Value:
    type = node.type
    match node:
        case tree.ConstantValue(value=bytes(data)):
            return _from_bytes(out, type, data)
        case tree.ConstantValue(value=int(number) | float(number)):
            return constant(in_register(type), number)
        case tree.Local(variable=variable) if is_aggregate(type) and not (
            variable in out.pointers or variable.is_lent
        ):
            return place(out, node).address  # No expression can write to it, so it needs no copy.
        case tree.Local() | tree.MemberAccess() | tree.Element():
            return memory.load(out, place(out, node), type)
        case tree.View():
            return _view(out, node)
        case tree.Length():
            return out.extract(value(out, node.base), 1 + node.axis, "i64")
        case tree.NewArray():
            return memory.allocate(out, node)
        case tree.ModuleArray():
            return memory.module_array(out, node)
        case tree.Construct():
            return _construct(out, node)
        case tree.Convert():
            return _convert(out, value(out, node.operand), node.operand.type, type)
        case tree.Operation():
            return _operations(out, node)
        case tree.Atomic():
            address = place(out, node.target).address
            operands = [value(out, operand) for operand in node.operands]
            return device.atomic(out, node.name, type, address, operands)
        case tree.Print():
            form = "".join(p.replace("%", "%%") if isinstance(p, str) else p[0] for p in node.parts)
            fields = [part[1] for part in node.parts if not isinstance(part, str)]
            return device.printf(out, form, [(value(out, field), field.type) for field in fields])
        case tree.Conditional():
            return _conditional(out, node, type, value)
        case tree.Let():
            for variable, bound in node.bindings:
                memory.store(out, variable_place(out, variable), value(out, bound), variable.type)
            return value(out, node.body)
        case tree.FunctionCall():
            return _call_site(out, node)
    raise AssertionError(node)


def _call_site(out: Builder, node: tree.FunctionCall) -> Value:
    """A mutated argument is passed by its address. One in a packed struct is copied both ways."""
    arguments, unaligned = [], []
    for parameter, argument in zip(node.callee.parameters, node.arguments, strict=True):
        found = place(out, argument) if parameter.is_reference else None
        if found and found.align < datalayout.extent(argument.type).align:
            arguments.append(memory.load(out, found, argument.type))
            unaligned.append((found, arguments[-1], argument.type))
        else:
            arguments.append(found.address if found else value(out, argument))
    if unaligned and len(node.lent) > 1:  # They might be one struct.
        problem = f"`{node.callee.name}` mutates several structs, and one is in a packed struct."
        raise Mistake(problem, "Pass a copy of that one, and store it back.")
    out.move_to(node.line)
    line = [out.reported_line] * node.callee.is_library
    result = call(out, out.variant.callees[node], arguments + line)
    for each in unaligned:
        memory.store(out, *each)
    return result


def call(out: Builder, variant: Variant, arguments: list[Value]) -> Value:
    """An aggregate result is written through a first, hidden argument."""
    symbol, callee = variant.symbol, variant.function
    arguments = arguments + index_space.arguments(callee) + faults.flag(out)
    if is_aggregate(callee.result):
        result = out.slot(callee.result).address
        out.call("void", symbol, result, *arguments)
    else:
        result = out.call(in_register(callee.result), symbol, *arguments)
    faults.unwind_after(out, callee)
    return result


def variable_place(out: Builder, variable: tree.LocalVariable) -> LValue:
    if variable not in out.places:
        out.places[variable] = out.slot(variable.type)
    return out.places[variable]


def place(out: Builder, node: tree.Expression) -> LValue:
    match node:
        case tree.Local() if node.variable in out.pointers:
            pointer, align, _ = out.pointers[node.variable]
            return LValue(out.load("ptr", pointer), align)
        case tree.Local():
            return variable_place(out, node.variable)
        case tree.MemberAccess():
            return memory.member(out, place(out, node.base), node.base.type, node.position)
        case tree.Element():
            return _element(out, node)
    return memory.aligned(value(out, node), node.type)


def referent(out: Builder, node: tree.Expression) -> Value:
    """Return the address of whichever of the node's `tree.alternatives` is chosen at run time."""
    choices = list(tree.alternatives(node))
    if isinstance(node, tree.Conditional):
        return _conditional(out, node, _ADDRESS, referent)
    if choices == [node] or not isinstance(node, tree.Element):
        return place(out, node).address
    addresses, index = [place(out, each).address for each in choices], value(out, node.indices[0])
    out.move_to(node.line)
    memory.check_index(out, node.base, index, i64(len(choices)))
    picked = addresses[0]
    for position, address in enumerate(addresses[1:], 1):
        picked = out.select(out.binary("icmp eq", index, position), address, picked)
    return picked


def _element(out: Builder, node: tree.Element) -> LValue:
    container, size = node.base.type, datalayout.extent(node.type).size
    if isinstance(container, types.ArrayType | types.VectorType):
        whole, index = place(out, node.base), value(out, node.indices[0])
        out.move_to(node.line)
        if not isinstance(node.indices[0], tree.ConstantValue):
            memory.check_index(out, node.base, index, i64(container.length))
        step = int(index.text) * size if index.text.isdigit() else size
        address = memory.step(out, whole.address, index, i64(size))
        return LValue(address, math.gcd(whole.align, step))
    address = value(out, node.base)
    indices = [value(out, index) for index in node.indices]
    out.move_to(node.line)
    if isinstance(container, types.SliceType):
        address, shape, strides = memory.split(out, address, container.ndim)
        for axis, index in enumerate(indices):
            named = axis if container.ndim > 1 else None
            memory.check_index(out, node.base, index, shape[axis], named)
        shifts = [_shift(index) if container.ndim > 1 else 0 for index in node.indices]
        address = memory.locate(out, address, indices, shifts, strides)
    elif indices:
        address = memory.step(out, address, indices[0], i64(size))
    return memory.aligned(address, node.type)


def _shift(index: tree.Expression) -> int:
    """Return the constant that an index such as `i - 1` adds, or 0."""
    match index:
        case tree.Operation(name="+" | "-", operands=(_, tree.ConstantValue(value=int(number)))):
            return number if index.name == "+" else -number
    return 0


def _view(out: Builder, node: tree.View) -> Value:
    address, lengths, steps = memory.split(out, value(out, node.base), len(node.axes))
    shape, strides = [], []
    # As in Python, the whole subscript is computed before any of it is checked.
    parts = [(p.start, p.stop) if isinstance(p, tree.SliceBounds) else (p,) for p in node.axes]
    numbers = iter([value(out, each) for part in parts for each in part if each])
    out.move_to(node.line)

    def bound(given: tree.Expression | None, default: Value, length: Value) -> Value:
        return memory.clamp_bound(out, node.base, next(numbers), length) if given else default

    for axis, (part, length, stride) in enumerate(zip(node.axes, lengths, steps, strict=True)):
        if isinstance(part, tree.SliceBounds):
            start, stop = bound(part.start, i64(0), length), bound(part.stop, length, length)
            count = out.external("i64", "llvm.smax.i64", out.binary("sub", stop, start), i64(0))
            shape.append(out.binary("udiv", out.binary("add nuw", count, part.step - 1), part.step))
            strides.append(out.binary("mul", stride, part.step))
        else:
            start = next(numbers)
            memory.check_index(out, node.base, start, length, axis)
        offset = out.binary("mul", start, stride)
        # An empty view may start outside the array, so this is not `inbounds`.
        address = out.value("ptr", f"getelementptr i8, {address}, {offset}")
    return memory.join(out, address, shape, strides)


def _from_bytes(out: Builder, type: Type, data: bytes) -> Value:
    address = Value("ptr", out.module.string(data))
    if isinstance(type, types.SliceType):
        return memory.contiguous(out, address, [len(data)], type.element)
    if isinstance(type, types.PointerType):
        return address
    return memory.load(out, LValue(address, 1), type)


def _construct(out: Builder, node: tree.Construct) -> Value:
    whole = out.slot(node.type)
    if isinstance(node.type, types.StoredType):  # Zeroed padding gives equal values equal bytes.
        memory.zero(out, whole, datalayout.extent(node.type).size)
    for position, part in node.parts:
        member = memory.member(out, whole, node.type, position)
        memory.store(out, member, value(out, part), part.type)
    return whole.address


def _convert(out: Builder, operand: Value, source: Type, to: Type) -> Value:
    if isinstance(source, types.NumberType | types.EnumType):
        return arithmetic.convert(out, operand, number_of(source), number_of(to))
    return out.binary("icmp ne", operand, 0) if to == types.BOOL else operand


def _conditional(
    out: Builder,
    node: tree.Conditional,
    type: Type,
    evaluate: Callable[[Builder, tree.Expression], Value],
) -> Value:
    result = out.slot(type)
    for is_true in out.either(value(out, node.test)):
        memory.store(out, result, evaluate(out, node.then if is_true else node.otherwise), type)
    return memory.load(out, result, type)


def _operations(out: Builder, last: tree.Operation) -> Value:
    """Follow the left operands in a loop, since recursion would fail on a thousand terms."""
    chain = [last]
    while chain[-1].operands and isinstance(first := chain[-1].operands[0], tree.Operation):
        chain.append(first)
    results: list[Value] = []
    for node in reversed(chain):
        others = [value(out, operand) for operand in node.operands[len(results) :]]
        results = [_operation(out, node, results + others)]
    return results[0]


def _operation(out: Builder, node: tree.Operation, values: list[Value]) -> Value:
    name = node.name
    if node.line:
        out.move_to(node.line)
    if name.startswith("index."):
        return index_space.axis(int(name[-1]))
    if result := device.operate(out, name, node.type, values):
        return result
    first, last = node.operands[0], node.operands[-1]
    if name == "bitcast":
        size, align, _ = datalayout.extent(node.type)
        both = out.raw_slot(f"[{size} x i8]", max(align, datalayout.extent(first.type).align))
        memory.store(out, both, values[0], first.type)
        return memory.load(out, both, node.type)
    number = number_of(first.type)
    if name in arithmetic.COMPARISONS:
        return arithmetic.compare(out, name, (values[0], number), (values[1], number_of(last.type)))
    if name in ("frexp", "modf"):
        return _two_results(out, name, node.type, number, values[0])
    if name in ("**", "pow"):
        known = float(last.value) if name == "**" and isinstance(last, tree.ConstantValue) else None
        cheaper = None if known is None else powers.to_constant(out, number, values[0], known)
        return cheaper or powers.power(out, (values[0], number), (values[1], number_of(last.type)))
    return arithmetic.operate(out, name, number, *values)


def _two_results(
    out: Builder, name: str, pair: Type, number: types.NumberType, operand: Value
) -> Value:
    """Lower `frexp` or `modf`. As in C, the library returns the second result through a pointer."""
    wide = number if number.size > 2 else F32
    given, wanted = (I32, I64) if name == "frexp" else (wide, number)
    second, result = out.slot(given), out.slot(pair)
    widened = arithmetic.convert(out, operand, number, wide)
    first = arithmetic.library(out, name, wide, widened, second.address)
    parts = (first, wide, number), (memory.load(out, second, given), given, wanted)
    for position, (part, source, to) in enumerate(parts):
        member = memory.member(out, result, pair, position)
        memory.store(out, member, arithmetic.convert(out, part, source, to), to)
    return result.address
