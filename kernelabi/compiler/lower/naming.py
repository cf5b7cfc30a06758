"""Works out which array to name in the message of a failed bounds check.

Names are fixed at compile time, so they cost nothing until a check fails. A function that gets
different arrays from different calls is therefore lowered once for each, as a `Variant`. Beyond a
limit, calls share one variant, whose messages list every array that it may have been given.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from kernelabi.compiler import tree
from kernelabi.compiler.flow.origins import Names, Origins, arguments_of
from kernelabi.lang.typesystem import types

_MAX_VARIANTS = 8
_MAX_EXTRA_NODES = 2000  # This bounds the total size of one function's extra variants.
_MAX_DEPTH = 8  # A message shows an expression only to this depth.


@dataclass(eq=False)
class Variant:
    function: tree.FunctionInstance
    given: dict[str, Names]  # The kernel's names for each slice parameter.
    caller: Variant | None = None
    callees: dict[tree.FunctionCall, Variant] = field(default_factory=dict)
    symbol: str = ""

    @property
    def file(self) -> str:
        """The file that its faults name, which for a library function is its caller's."""
        if self.caller and self.function.is_library:
            return self.caller.file
        return self.function.source.definition.file

    @functools.cached_property
    def _origins(self) -> Origins:
        return Origins(self.function, self.given)

    def name_of(self, array: tree.NewArray) -> str:
        """Return the variable that a new array is assigned to, or else its space."""
        return min(self._origins.of(array), default=array.space)

    def describe(self, array: tree.Expression) -> str:
        """Return text such as "`row` (from `image`)", or "" for a value that has no name."""
        if self.function.is_library:  # Its own names would mean nothing to the user.
            return "".join(f"a `{each.type}`" for each in self.function.parameters[:1])
        written, origins = _written(array, _MAX_DEPTH), sorted(self._origins.of(array))
        sources = " or ".join(f"`{name}`" for name in origins)
        if not written or written.startswith("..."):
            return sources
        return f"`{written}`" + f" (from {sources})" * (origins not in ([], [written]))


def _written(node: tree.Expression | tree.SliceBounds | None, depth: int) -> str:
    """Format a node much as it was written, with "..." in place of arithmetic."""
    inner = functools.partial(_written, depth=depth - 1)
    if not depth:
        return "..."
    match node:
        case None:
            return ""
        case tree.Local() if node.variable.name:
            return node.variable.name
        case tree.ModuleArray() if node.name:
            return node.name
        case tree.ConstantValue(value=int(number)):
            return str(number)
        case tree.Convert(operand=operand):
            return inner(operand)
        case tree.MemberAccess(base=tree.Expression(type=whole) as base, position=position):
            assert isinstance(whole, types.Composite)
            name = whole.members[position].name
            key = name if isinstance(whole, types.TupleType) else repr(name)
            return inner(base) + (f".{name}" if name.isidentifier() else f"[{key}]")
        case tree.Element(base=base, indices=axes) | tree.View(base=base, axes=axes):
            return inner(base) + (f"[{', '.join(map(inner, axes))}]" if axes else ".value")
        case tree.SliceBounds(start=start, stop=stop, step=step):
            return f"{inner(start)}:{inner(stop)}" + f":{step}" * (step > 1)
    return "..."


def variants(functions: Sequence[tree.FunctionInstance]) -> list[Variant]:
    """Return the variants of each kernel and exported function, and of all that they call."""
    made = collections.defaultdict[tree.FunctionInstance, list[Variant]](list)
    for function in functions:
        if function.is_kernel or function.is_exported:
            made[function].append(Variant(function, {}))
    pending = {variant: None for each in made.values() for variant in each}
    most_variants = functools.cache(_most_variants)

    def variant_for(
        caller: Variant, callee: tree.FunctionInstance, given: dict[str, Names]
    ) -> Variant:
        known = [each for each in made[callee] if not callee.is_library or each.file == caller.file]
        found = next((each for each in known if each.given == given), None)
        found = found or _enclosing(caller, callee)  # A recursive call keeps its own variant.
        if not found and (not known or len(known) < most_variants(callee)):
            known.append(Variant(callee, given, caller))
            made[callee].append(known[-1])
            pending[known[-1]] = None
        found = found or known[-1]
        merged = {name: names | found.given.get(name, names) for name, names in given.items()}
        if merged != found.given:
            found.given = merged
            pending[found] = None
        return found

    while pending:
        del pending[caller := next(iter(pending))]
        function = caller.function
        origins = Origins(function, caller.given)
        for call in tree.calls_in(function):
            passed = arguments_of(call) if function.options.boundscheck else {}
            given = {name: origins.of(*part) or frozenset([name]) for name, part in passed.items()}
            caller.callees[call] = variant_for(caller, call.callee, given)
    return [variant for function in functions for variant in made[function]]


def _enclosing(variant: Variant | None, function: tree.FunctionInstance) -> Variant | None:
    while variant and variant.function is not function:
        variant = variant.caller
    return variant


def _most_variants(function: tree.FunctionInstance) -> int:
    """A function is never duplicated if that would duplicate a C symbol or a shared array."""
    nodes = function.nodes
    if function.c_symbol or tree.new_arrays(nodes, "shared"):
        return 1
    return min(_MAX_VARIANTS, 1 + _MAX_EXTRA_NODES // (len(nodes) + 1))
