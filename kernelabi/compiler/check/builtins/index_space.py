"""The rule for `ka.index`, and what using it demands of a kernel and of all that it calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterator, Sequence

from kernelabi.abi.index_space import MAX_AXES, call_for
from kernelabi.compiler import tree
from kernelabi.compiler.check import conversions
from kernelabi.compiler.check.operands import CompileTimeValue, Items, Operand
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.flow.steps import closure
from kernelabi.compiler.parse import Mistake
from kernelabi.errors import CompileError
from kernelabi.lang.functions import Extern
from kernelabi.lang.typesystem.types import I64

_ONE = CompileTimeValue(1)


def index(scope: FunctionScope, ndim: Operand = _ONE) -> Operand:
    count = conversions.constant_integer(ndim, "The number of axes")
    if not 1 <= count <= MAX_AXES:
        fix = f"Write `ka.index()` for one axis, or `ka.index(2)` to `{call_for(MAX_AXES)}`."
        raise Mistake(f"An index space cannot have {count} axes.", fix)
    scope.function.index_lines.setdefault(count, scope.line)
    axes = tuple(tree.Operation(I64, f"index.{axis}", ()) for axis in range(count))
    return Items(axes) if count > 1 else axes[0]


def resolve(
    functions: Sequence[tree.FunctionInstance], is_collective: Callable[[Extern], bool]
) -> None:
    """Set `index_ndim` wherever the index is needed, or must be passed on. The root comes first."""
    uses = [(f, ndim, line) for f in functions for ndim, line in f.index_lines.items()]
    if not uses:
        return
    first, ndim, _ = uses[0]
    for function, other, line in uses:
        if other != ndim:
            problem = f"This is `{call_for(other)}`, and `{first.name}` has `{call_for(ndim)}`."
            raise _error(function, line, problem, "A launch has one shape, so make them agree.")
    needing = _with_callers([function for function, _, _ in uses], functions)
    for function in functions:
        if function.is_exported and function in needing:
            problem = f"`{function.name}` is exported, and C++ has no `ka.index` to give it."
            raise _error(function, 0, problem, "Take the index as a parameter.")
        function.index_ndim = ndim if function in needing else 0
    _require_independent_threads(functions, is_collective)


def _require_independent_threads(
    functions: Sequence[tree.FunctionInstance], is_collective: Callable[[Extern], bool]
) -> None:
    def waits(function: tree.FunctionInstance) -> bool:
        if function.extern:
            return is_collective(function.extern)
        return any(map(tree.is_collective, function.nodes))

    kernel, waiting = functions[0], _with_callers([*filter(waits, functions)], functions)
    for node, line in _with_lines(kernel.body):
        if tree.is_collective(node) or (
            isinstance(node, tree.FunctionCall) and node.callee in waiting
        ):
            problem = (
                "A barrier or a warp operation needs all its threads, and a kernel that uses "
                "`ka.index` runs only those that have an index."
            )
            fix = f"Use `ka.global_id()` with a guard, and launch it as {kernel.name}[grid, block]."
            raise _error(kernel, line, problem, fix)


def _with_callers(
    some: Collection[tree.FunctionInstance], functions: Sequence[tree.FunctionInstance]
) -> set[tree.FunctionInstance]:
    callers: dict[tree.FunctionInstance, list[tree.FunctionInstance]] = {f: [] for f in functions}
    for function in functions:
        for call in tree.calls_in(function):
            callers[call.callee].append(function)
    return closure(some, callers.__getitem__)


def _with_lines(body: tree.Block) -> Iterator[tuple[tree.Node, int]]:
    line = 0
    for node in tree.walk(body):
        line = node.line if isinstance(node, tree.Statement) else line
        yield node, line


def _error(function: tree.FunctionInstance, line: int, problem: str, fix: str) -> CompileError:
    """Point at what starts on `line`, or else at the function."""
    nodes = (
        each for each in ast.walk(function.source.syntax) if isinstance(each, ast.stmt | ast.expr)
    )
    node = next((each for each in nodes if each.lineno == line), None)
    return function.source.error(Mistake(problem, fix, node), function.trail)
