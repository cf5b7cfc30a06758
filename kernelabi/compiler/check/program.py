"""Checks whole functions: first a kernel, and then every function that it reaches."""

from __future__ import annotations

import ast
import collections
import functools
import warnings
from collections.abc import Collection

from kernelabi.compiler import tree
from kernelabi.compiler.check import calls, deduction, signatures, statements
from kernelabi.compiler.check.inference import Inference
from kernelabi.compiler.check.scope import FunctionScope, ProgramScope
from kernelabi.compiler.flow import places, writes
from kernelabi.compiler.options import KernelOptions
from kernelabi.compiler.parse import Mistake, ParsedFunction, at, parse
from kernelabi.compiler.targets.protocol import Backend
from kernelabi.lang.functions import DeviceFunction, Extern
from kernelabi.lang.typesystem import generics, types
from kernelabi.lang.typesystem.generics import Bindings
from kernelabi.lang.typesystem.layouts import host_layout
from kernelabi.lang.typesystem.types import Type

MAX_INSTANCES = 256  # Recursion on a ConstExpr could make instances of a function forever.


def kernel_parameters(source: ParsedFunction, options: KernelOptions) -> dict[str, Type]:
    """Return a kernel's parameter types, before any argument decides its TypeVars and constants."""
    with source.reporting():
        first = signatures.parameters(source)[:1] if source.definition.owner else []
        if any(each.arg in ("self", "cls") or not each.annotation for each in first):
            fix = "Make it a function, and pass it a dataclass."
            raise Mistake("A kernel cannot be a method.", fix)
        declared, result = signatures.declared(source)
        if result != types.NONE:
            fix = "Declare `-> None`, and write results to a `ka.MutSlice` or `ka.MutRef`."
            raise Mistake("A kernel returns nothing.", fix, source.syntax.returns)
        arguments = source.syntax.args
        for default in filter(None, [*arguments.defaults, *arguments.kw_defaults]):
            fix = "Pass it at each launch."
            raise Mistake("A kernel's parameters have no defaults.", fix, default)
        for parameter in signatures.parameters(source):
            with at(parameter):
                _require_passable(declared[parameter.arg], options)
    return declared


def _require_passable(type: Type, options: KernelOptions) -> None:
    if isinstance(type, types.DataclassType):
        for member in type.members:
            _require_passable(member.type, options)
    elif isinstance(type, types.CallableType):
        fix = f"Annotate it as `ka.ConstExpr[{type}]`."
        raise Mistake("A kernel is compiled for each function that it is given.", fix)
    elif isinstance(type, types.PointerType) and not options.unsafe:
        fix = f"Use `ka.{'Mut' * type.mutable}Slice`, or declare `@ka.kernel(unsafe=True)`."
        raise Mistake("A raw pointer cannot be checked for bounds.", fix)
    elif isinstance(type, types.TupleType) or not generics.within(type):
        sizes = [slot.layout.size for slot in type.kind(host_layout).slots]
        if 0 in sizes:
            raise Mistake(f"A `{type}` has no bytes to pass.", "Remove the parameter.")


class Checker:
    """Checks the functions that are asked for, and then all that those call."""

    def __init__(self, options: KernelOptions, backend: Backend) -> None:
        self._options = options
        self._links_cxx = backend.links_cxx
        parse_once = functools.cache(lambda function: parse(function.definition))
        overloads = functools.cache(lambda f, owner: signatures.of_function(parse_once(f), owner))
        self._program = ProgramScope(parse_once, self._instantiate, overloads, backend.warp_size)
        self._instances: dict[DeviceFunction, dict[tuple[Type, ...], tree.FunctionInstance]] = {}
        self._bindings: dict[tree.FunctionInstance, Bindings] = {}

    def kernel(
        self, source: ParsedFunction, declared: dict[str, Type], bindings: Bindings
    ) -> tree.FunctionInstance:
        kernel = self._declare(source, declared, types.NONE, bindings)
        kernel.is_kernel = True
        return kernel

    def c_function(self, function: DeviceFunction) -> tree.FunctionInstance:
        """Declare an exported or extern function, which has only one set of types."""
        source = self._program.parse(function)
        with source.reporting():
            if not function.export and not isinstance(function, Extern):
                fix = "Decorate it with `@ka.function(export=True)`."
                raise Mistake(f"`{source.definition.name}` is not exported.", fix)
            return self._instantiate(function, *signatures.declared(source), {}, "")

    def finish(self, *roots: tree.FunctionInstance) -> list[tree.FunctionInstance]:
        """Check the bodies of the roots and of all that they call. Return them, roots first."""
        pending, reached = list(dict.fromkeys(roots)), set(roots)
        for function in pending:
            if function.extern is None:
                shown, origin = function.origin or (function, None)
                within = calls.reporting(function.source, function.trail, origin)
                with shown.source.reporting(shown.trail), within:
                    function.body = _body(self._program, function, self._bindings[function])
            for call in tree.calls_in(function):
                if call.callee not in reached:
                    reached.add(call.callee)
                    pending.append(call.callee)
        writes.resolve(pending)
        for function in pending:
            definition = function.source.definition
            for line, message in function.warnings:
                module = definition.function.__module__
                warnings.warn_explicit(message, UserWarning, definition.file, line, module)
        return pending

    def _instantiate(
        self,
        function: DeviceFunction,
        declared: dict[str, Type],
        result: Type,
        bindings: Bindings,
        trail: str,
    ) -> tree.FunctionInstance:
        instances, key = self._instances.setdefault(function, {}), (*declared.values(), result)
        if key not in instances:
            source = self._program.parse(function)
            if isinstance(function, Extern) and not self._links_cxx:
                problem = f"`{source.definition.name}` is an `extern`, which only NVIDIA GPUs run."
                raise Mistake(problem, "Write it as a `@ka.function`.")
            if len(instances) == MAX_INSTANCES:
                problem = f"This compiles one function for over {MAX_INSTANCES} sets of constants."
                raise Mistake(problem, "Make its `ConstExpr` an ordinary parameter.")
            instance = instances[key] = self._declare(source, declared, result, bindings)
            instance.trail, instance.is_exported = trail, function.export and self._links_cxx
            instance.extern = function if isinstance(function, Extern) else None
            with source.reporting(trail):
                _pass_by_reference(instance, function.mutates)
            if instance.is_exported or instance.extern:
                with source.reporting(trail):
                    _require_c_signature(source, instance)
        return instances[key]

    def _declare(
        self, source: ParsedFunction, declared: dict[str, Type], result: Type, bindings: Bindings
    ) -> tree.FunctionInstance:
        function = tree.FunctionInstance(source, self._options, declared, result)
        function.parameters = [
            tree.LocalVariable(name, type)
            for name, type in declared.items()
            if not isinstance(type, types.ConstExprType)
        ]
        self._bindings[function] = bindings
        return function


def _pass_by_reference(function: tree.FunctionInstance, mutates: Collection[str]) -> None:
    variables = {parameter.name: parameter for parameter in function.parameters}
    for node in signatures.parameters(function.source):
        type = function.declared[node.arg]
        if node.arg not in mutates or type == types.ConstExprType(types.NONE, b""):
            continue
        if function.c_symbol:
            raise Mistake("C passes a struct by value.", "Take a `ka.MutPtr` instead.", node)
        if not isinstance(type, types.WithFields | types.ArrayType):
            fix = "Return the new value."
            if isinstance(type, types.Memory):
                fix = "Leave it out: its annotation says whether it may be written."
            raise Mistake(f"`mutates` is for structs, and `{node.arg}` is a `{type}`.", fix, node)
        variables[node.arg].is_reference = variables[node.arg].is_lent = True


def _require_c_signature(source: ParsedFunction, function: tree.FunctionInstance) -> None:
    declared, result = signatures.declared(source)
    nodes = [*signatures.parameters(source), source.syntax.returns]
    for node, type in zip(nodes, [*declared.values(), result], strict=True):
        is_plain = isinstance(type, types.StoredType) and not isinstance(type, types.ArrayType)
        if (not is_plain and type != types.NONE) or generics.within(type):
            fix = "Use numbers, Structs and `ka.Ptr`, with no TypeVar."
            raise Mistake(f"C has no `{type}` to pass.", fix, node)
    if function.is_exported and not (function.name.isascii() and function.name != "_"):
        raise Mistake("An exported name is a C symbol.", "Write it in ASCII.")


def _body(program: ProgramScope, function: tree.FunctionInstance, bindings: Bindings) -> tree.Block:
    syntax, inference = function.source.syntax, Inference()
    nodes = [node for statement in syntax.body for node in ast.walk(statement)]
    for node in nodes:
        if isinstance(node, ast.Yield | ast.YieldFrom):  # Even in dead code, it makes a generator.
            raise Mistake("A kernel has no generators.", "Write to a `ka.MutSlice`.", node)
    names = [node for node in nodes if isinstance(node, ast.Name)]
    written = [name.id for name in names if isinstance(name.ctx, ast.Store)]
    assignments = collections.Counter([*function.declared, *written])
    reads = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    while True:
        scope = FunctionScope(program, function, bindings, inference, assignments, reads)
        scope.bound = set(function.declared)
        scope.variables = {parameter.name: parameter for parameter in function.parameters}
        for name, type in function.declared.items():
            if isinstance(type, types.ConstExprType):
                scope.aliases[name] = calls.constant_operand(type)
        if function.is_kernel:
            _require_fitting_functions(scope)
        try:
            body = statements.block(scope, syntax.body)
        except Mistake:
            if not inference.needs_another_pass():
                raise
        else:
            if not inference.needs_another_pass():
                break
    _require_sound(scope, body)
    return body


def _require_fitting_functions(scope: FunctionScope) -> None:
    """A launch has not compared the functions that it passes with their annotations."""
    for node in signatures.parameters(scope.function.source):
        type = scope.function.declared[node.arg]
        if isinstance(type, types.ConstExprType) and isinstance(type.element, types.CallableType):
            with at(node):
                given = scope.aliases[node.arg]
                deduction.try_call(scope, calls.call, type.element, given, f"`{node.arg}`")


def _require_sound(scope: FunctionScope, body: tree.Block) -> None:
    """Refuse a missing `return`, and a result that could point into the function's own stack."""
    function = scope.function
    if scope.bound is not None and function.result != types.NONE:
        problem = f"`{function.name}` can reach its end without returning a `{function.result}`."
        raise Mistake(problem, "End every path with `return`.")
    is_kept = _holds_memory(function.result) or _gives_the_caller_a_slice(function, body)
    if is_kept and tree.new_arrays(tree.walk(body), "local"):
        problem = f"`{function.name}` hands back a slice, and its local memory ends with it."
        raise Mistake(problem, "Allocate in the caller, and pass the slice in.")


def _gives_the_caller_a_slice(function: tree.FunctionInstance, body: tree.Block) -> bool:
    """Whether it may write one to a dataclass that it mutates."""
    if not (mutated := [each for each in function.parameters if each.is_reference]):
        return False
    written = [place for place, _ in places.lent(body)]
    written += [t for n in tree.walk(body) if isinstance(n, tree.Assign) for t in n.targets]
    return any(_holds_memory(each.type) and places.variable_of(each) in mutated for each in written)


def _holds_memory(type: Type) -> bool:
    if isinstance(type, types.Group):
        return any(_holds_memory(member.type) for member in type.members)
    return isinstance(type, types.SliceType)
