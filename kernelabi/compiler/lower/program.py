"""Lowers a whole module: its functions, kernel entry points and calls to and from CUDA C++."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from kernelabi.compiler import tree
from kernelabi.compiler.ir import Value, i64
from kernelabi.compiler.lower import (
    datalayout,
    device,
    faults,
    index_space,
    memory,
    naming,
    statements,
)
from kernelabi.compiler.lower.builder import Builder
from kernelabi.compiler.lower.datalayout import in_memory, in_register, is_aggregate
from kernelabi.compiler.lower.expressions import call
from kernelabi.compiler.lower.module import ModuleBuilder, generic
from kernelabi.compiler.lower.naming import Variant
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import Type

_DYNAMIC_SHARED = "dynamic_shared$"
_MAX_INLINED_NODES = 400
# To prove a check, a length must be known not to be negative, and a sum near it not to overflow.
# Elements that lie side by side cannot outnumber the addresses, but an axis with no stride can.
_LENGTH = "range(i64 0, -9223372036854775808)"
_CONTIGUOUS_LENGTH = f"range(i64 0, {1 << 57})"


def lower(
    module: ModuleBuilder,
    functions: Sequence[tree.FunctionInstance],
    kernels: Mapping[tree.FunctionInstance, str],
) -> str:
    """Return the module's IR. `kernels` gives the symbol of each kernel's entry point."""
    nodes = tree.nodes_in(functions)
    module.syncs_grid = any(map(tree.is_grid_sync, nodes))
    module.has_local_arrays = bool(tree.new_arrays(nodes, "local"))
    module.has_shared_arrays = bool(tree.new_arrays(nodes, "shared"))
    module.file = functions[0].source.definition.file
    variants = naming.variants(functions)
    for variant in variants:
        variant.symbol = kernels.get(variant.function) or module.symbol(variant.function.name)
    module.inlined = _small(functions)
    for variant in variants:
        with variant.function.source.reporting(variant.function.trail):
            _function(module, variant)
    faults.define_support(module)
    return module.text()


def _small(functions: Sequence[tree.FunctionInstance]) -> Collection[tree.FunctionInstance]:
    """Choose the functions to inline at once, so that a caller's guards can prove their checks."""
    candidates = (f for f in functions if f.options.boundscheck and not f.is_kernel)
    # The library's loops have no checks to prove, and would only give the prover more to read.
    pending = {f: tree.calls_in(f) for f in candidates if not (f.is_library and _has_loop(f))}
    sizes: dict[tree.FunctionInstance, int] = {}  # A recursive function never gets one.
    while ready := [f for f, calls in pending.items() if all(c.callee in sizes for c in calls)]:
        for function in ready:
            called = sum(sizes[each.callee] for each in pending.pop(function))
            sizes[function] = called + len(function.nodes)
    return {function for function, size in sizes.items() if size <= _MAX_INLINED_NODES}


def _has_loop(function: tree.FunctionInstance) -> bool:
    return any(isinstance(node, tree.For | tree.While) for node in function.nodes)


def _function(module: ModuleBuilder, variant: Variant) -> None:
    function = variant.function
    if function.is_kernel:
        _kernel(module, variant)
    elif function.extern:
        _extern(module, variant, function.extern.prototype.symbol)
    else:
        out = Builder(module, variant)
        statements.body(out, statements.parameters(function))
        statements.define(out, "alwaysinline " if function in module.inlined else "inlinehint ")
        if function.is_exported:
            _export(module, variant)


def _kernel(module: ModuleBuilder, variant: Variant) -> None:
    out, function = Builder(module, variant), variant.function
    declared: list[str] = []
    faults.clear_flag(out)
    last = index_space.enter(out)
    arguments = [_receive(out, parameter.type, declared) for parameter in function.parameters]
    declared += last
    statements.body(out, arguments)
    limit = function.options.max_threads
    attributes = module.backend.kernel_attributes(limit, module.has_shared_arrays)
    out.define(f"{module.backend.kernel_convention} void", declared, attributes)


def _receive(out: Builder, type: Type, declared: list[str]) -> Value:
    """Add a parameter's slots to `declared`, in the order of its `Kind`, and build its value."""

    def slot(llvm_type: str, attributes: str = "") -> Value:
        pointer = out.backend.struct_parameter if attributes else out.backend.pointer_parameter
        given = Value(pointer if llvm_type == "ptr" else llvm_type, f"%p{len(declared)}")
        declared.append(f"{given.type} noundef {attributes} {given.text}")
        return out.cast("addrspacecast", given, llvm_type)

    def lengths(count: int) -> Iterator[Value]:
        return (slot("i64", _LENGTH) for _ in range(count))

    match type:
        case types.SharedSliceType():
            out.module.definitions[_DYNAMIC_SHARED] = (
                f"@{_DYNAMIC_SHARED} = external addrspace(3) global [0 x i8], align 128"
            )
            offset, length = lengths(2)
            start = out.offset(Value("ptr", generic(_DYNAMIC_SHARED, "shared")), offset)
            return memory.contiguous(out, start, [length], type.element)
        case types.SliceType(ndim=1) if not isinstance(type, types.StridedSliceType):
            limits = _CONTIGUOUS_LENGTH if datalayout.extent(type.element).size else _LENGTH
            return memory.contiguous(out, slot("ptr"), [slot("i64", limits)], type.element)
        case types.SliceType(ndim=ndim):
            address, shape = slot("ptr"), [*lengths(ndim)]
            return memory.join(out, address, shape, [slot("i64") for _ in range(ndim)])
        case types.ThreadSliceType():
            address, (threads,) = slot("ptr"), lengths(1)
            thread = index_space.THREAD if out.function.index_ndim else device.linear_thread(out)
            with out.when(out.binary("icmp uge", thread, threads)):
                out.end("ret void")
            return memory.step(out, address, thread, i64(datalayout.extent(type.element).size))
        case types.DataclassType():
            whole = out.slot(type)
            for position, member in enumerate(type.members):
                if not isinstance(member.type, types.ConstExprType):
                    part = _receive(out, member.type, declared)
                    memory.store(out, memory.member(out, whole, type, position), part, member.type)
            return whole.address
        case types.BOOL:
            return out.binary("icmp ne", slot("i8"), 0)
    return slot("ptr", _by_value(out, type)) if is_aggregate(type) else slot(in_register(type))


def _export(module: ModuleBuilder, variant: Variant) -> None:
    """Define a C symbol that calls the internal function."""
    function = variant.function
    out = Builder(module, variant, function.name)
    given = statements.parameters(function)
    result, c_type = call(out, variant, given), _c_result(function.result)
    if is_aggregate(function.result) and function.result != types.NONE:
        result = out.load(c_type, result)
    out.end("ret void" if function.result == types.NONE else f"ret {result}")
    out.define(_extension(function.result) + c_type, _c_arguments(out, given))


def _extern(module: ModuleBuilder, variant: Variant, symbol: str) -> None:
    """Define an internal function that calls a C symbol."""
    out, function = Builder(module, variant), variant.function
    arguments = _c_arguments(out, statements.parameters(function))
    c_type, extension = _c_result(function.result), _extension(function.result)
    prototype = f"{extension}{c_type} @{symbol}({', '.join(arguments)})"
    module.definitions[symbol] = f"declare {prototype} convergent"
    result = out.call(c_type, symbol, *arguments, flags=extension)
    if is_aggregate(function.result) and function.result != types.NONE:
        out.store(result, statements.RESULT)
    out.end("ret void" if is_aggregate(function.result) else f"ret {result}")
    statements.define(out, "alwaysinline ")


def _c_arguments(out: Builder, values: list[Value]) -> list[str]:
    declared = (parameter.type for parameter in out.function.parameters)
    passing = (_by_value(out, t) if is_aggregate(t) else _extension(t) for t in declared)
    return [f"{value.type} {how} {value.text}" for value, how in zip(values, passing, strict=True)]


def _by_value(out: Builder, type: Type) -> str:
    return out.backend.by_value(in_memory(type), datalayout.extent(type).align)


def _c_result(type: Type) -> str:
    """C returns a struct as an array of words that has the struct's size and alignment."""
    if not is_aggregate(type):
        return in_register(type)
    size, align, _ = datalayout.extent(type)
    word = min(align, 8)
    return f"{{[{size // word} x i{8 * word}], [0 x <{align} x i8>]}}" if size else "void"


def _extension(type: Type) -> str:
    """C widens small integers to 32 bits."""
    number = types.number_in(type)
    if number is None or number.is_float or number.size >= 4:
        return ""
    return "signext " if number.is_signed else "zeroext "
