"""Runs the compiler's stages in order, and derives the signatures that travel with the code.

Parsing, checking and lowering are cheap, so they always run. The disk cache is keyed on the IR
that they produce, which holds every captured value, called function, layout and option.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import typelayout
from kernelabi import cache
from kernelabi.abi import kinds
from kernelabi.abi.signature import LaunchLimits, Signature, VariableDeclaration, slots_of
from kernelabi.abi.tables import encoding
from kernelabi.artifact import Artifact
from kernelabi.compiler import emit, targets, tree
from kernelabi.compiler.check.builtins import index_space
from kernelabi.compiler.check.program import Checker
from kernelabi.compiler.lower import datalayout
from kernelabi.compiler.lower.module import ModuleBuilder, ascii_name
from kernelabi.compiler.lower.program import lower
from kernelabi.compiler.options import KernelOptions
from kernelabi.compiler.parse import Mistake, ParsedFunction
from kernelabi.compiler.targets.protocol import Backend, LoweredModule
from kernelabi.lang.definitions import Definition
from kernelabi.lang.functions import DeviceFunction, Extern, ExternLibrary
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.generics import Bindings
from kernelabi.lang.typesystem.types import Type
from kernelabi.lang.variables import ADDRESS_SUFFIX, MAX_BYTES
from kernelabi.target import Target

MAX_PARAMETER_BYTES = 32764


@dataclass(frozen=True)
class KernelInstance:
    """A kernel whose TypeVars and ConstExprs have all been decided."""

    source: ParsedFunction
    options: KernelOptions
    declared: dict[str, Type]
    bindings: Bindings
    choices: tuple[str, ...]  # Each decision as text, for a name such as `scale<f32, 3>`.


@dataclass(frozen=True)
class CheckedModule(LoweredModule):
    backend: Backend

    def compile(self, wanted: Target) -> Artifact:
        backend, target = self.backend, self.backend.resolve(wanted)
        libraries = {linked: linked.library.ptx(target.arch) for linked in self.libraries}
        tables = [encoding.encode_signature(signature, 0) for signature in self.signatures]
        tables += [encoding.encode_variable(variable, 0) for variable in self.variables]
        tools = emit.LLVM_VERSION, backend.tools_version(self, target)
        inputs = target.arch, self.ir, json.dumps(tables), *libraries.values()
        key = cache.key("python", *tools, *inputs)
        code = cache.cached(key, lambda: backend.build(self, target, libraries))
        return Artifact(backend.format, target, code)


def compile_kernels(
    requests: Iterable[KernelInstance],
    *,
    is_standalone: bool = False,
    backend: Backend = targets.DEFAULT,
) -> CheckedModule:
    reached: list[tree.FunctionInstance] = []
    signatures: dict[tree.FunctionInstance, Signature] = {}
    for request in requests:
        checker = Checker(request.options, backend)
        kernel = checker.kernel(request.source, request.declared, request.bindings)
        functions = checker.finish(kernel)
        index_space.resolve(functions, backend.is_collective)
        reached += functions
        taken = {f.c_symbol for f in reached} | {each.entry for each in signatures.values()}
        with request.source.reporting():
            signatures[kernel] = _signature(request, functions, taken, backend)
            _require_room(signatures[kernel], functions, backend)
    return _lower(reached, signatures, ModuleBuilder(backend, is_standalone))


def compile_exports(functions: Iterable[DeviceFunction]) -> CheckedModule:
    """Compile functions for CUDA C++ to call. They may use raw pointers, as C++ has no slices."""
    checker = Checker(KernelOptions(unsafe=True), targets.DEFAULT)
    reached = checker.finish(*map(checker.c_function, functions))
    index_space.resolve(reached, targets.DEFAULT.is_collective)
    return _lower(reached, {}, ModuleBuilder(targets.DEFAULT, is_standalone=False))


def declare_extern(function: Extern) -> tree.FunctionInstance:
    return Checker(KernelOptions(), targets.DEFAULT).c_function(function)


def device_parameters(function: tree.FunctionInstance) -> tuple[kinds.Parameter, ...]:
    """Return a function's parameters with the layouts that LLVM gives them."""
    declared = function.declared.items()
    return tuple(kinds.Parameter(name, type.kind(datalayout.layout)) for name, type in declared)


def device_result(function: tree.FunctionInstance) -> typelayout.Layout | None:
    return None if function.result == types.NONE else datalayout.layout(function.result)


def _lower(
    functions: Sequence[tree.FunctionInstance],
    signatures: Mapping[tree.FunctionInstance, Signature],
    module: ModuleBuilder,
) -> CheckedModule:
    _require_distinct_symbols(functions, module.backend)
    ir = lower(module, functions, {kernel: each.entry for kernel, each in signatures.items()})
    variables: dict[str, VariableDeclaration] = {}
    for array, (name, symbol) in module.arrays.items():
        if module.is_standalone or array._is_embedded:
            layout = datalayout.layout(array._element)
            for length in reversed(array.shape):
                layout = typelayout.Array(layout, length)
            unique = name if name and name not in variables else symbol
            variables[unique] = VariableDeclaration(unique, symbol, array._space, layout)
    arrays = {
        symbol + ADDRESS_SUFFIX if array._space == "global" else symbol: array
        for array, (_, symbol) in module.arrays.items()
    }
    tables = [*signatures.values()], [*variables.values()]
    return CheckedModule(functions, ir, *tables, arrays, sorted(module.maths), module.backend)


def _signature(
    request: KernelInstance,
    functions: Sequence[tree.FunctionInstance],
    taken: set[str | None],
    backend: Backend,
) -> Signature:
    kernel, options = functions[0], request.options
    parameters = device_parameters(kernel)
    name, entry = kernel.name, ascii_name(kernel.name)
    if request.choices:
        hashes = [typelayout.hash_type_graph(parameter.kind.layout) for parameter in parameters]
        constants = [
            k.data.hex() for k in kinds.walk(parameters) if isinstance(k, kinds.ConstExprKind)
        ]
        name += f"<{', '.join(request.choices)}>"
        entry += "_" + hashlib.sha256(json.dumps([hashes, constants]).encode()).hexdigest()[:16]
    entry = "kernel_" * _is_reserved(entry, backend) + entry
    while entry in taken:
        entry += "_"
    nodes = tree.nodes_in(functions)
    is_collective = any(map(tree.is_collective, nodes))
    is_collective |= any(backend.is_collective(f.extern) for f in functions if f.extern)
    limits = LaunchLimits(
        options.max_threads,
        grid_ndim=options.grid_ndim,
        block_ndim=options.block_ndim,
        collective=is_collective,
        index_ndim=kernel.index_ndim or None,
        cooperative=any(map(tree.is_grid_sync, nodes)),
    )
    return Signature(name, entry, parameters, limits)


def _is_reserved(symbol: str, backend: Backend) -> bool:
    return symbol.startswith("__kernelabi") or bool(backend.reserved_symbols.fullmatch(symbol))


def _require_room(
    signature: Signature, functions: Sequence[tree.FunctionInstance], backend: Backend
) -> None:
    """Check the limits that the assembler or the driver would report later and less clearly."""
    passed = 0
    for slot in slots_of(signature):
        passed += -passed % slot.layout.align + slot.layout.size
    nodes = tree.nodes_in(functions)
    arrays = {node.variable for node in nodes if isinstance(node, tree.ModuleArray)}
    constant = sum(array._initial.nbytes if array._space == "const" else 8 for array in arrays)
    shared = sum(array.size for array in tree.new_arrays(nodes, "shared"))
    bodies = (function.nodes for function in functions)
    local = max(sum(array.size for array in tree.new_arrays(body, "local")) for body in bodies)
    for what, size, most, fix in (
        ("parameters", passed, MAX_PARAMETER_BYTES, "Pass large values as `ka.Ref`."),
        ("Constants", constant, MAX_BYTES["const"], "Make one a `ka.Global`."),
        ("shared arrays", shared, MAX_BYTES["shared"], "Make one a `ka.SharedSlice` parameter."),
        ("local arrays", local, backend.max_stack_bytes, "Make one a `ka.MutSlice` parameter."),
    ):
        if size > most:
            raise Mistake(f"This kernel's {what} take {size} bytes, and {most} are allowed.", fix)


def _require_distinct_symbols(functions: Sequence[tree.FunctionInstance], backend: Backend) -> None:
    owners: dict[str, ExternLibrary | Definition] = {}
    for function in functions:
        if symbol := function.c_symbol:
            owner = function.extern.library if function.extern else function.source.definition
            if owners.setdefault(symbol, owner) != owner or _is_reserved(symbol, backend):
                problem = f"The C symbol `{symbol}` is taken."
                raise function.source.error(Mistake(problem, "Rename this function."))
