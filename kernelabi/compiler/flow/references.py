"""Decides which loop variables are references to an element, as all of Python's are.

A struct that a loop takes from an array stays a copy wherever the difference cannot show. It
becomes a reference if it is written, or if it is used after a part of the element has changed.
The same goes for the fixed array or the vector that a loop runs over.

Once a whole element of a slice is replaced, a list's item keeps the old value and a numpy record
shows the new one. A copy does the first, so a variable that must also be a reference is refused.
"""

from __future__ import annotations

import ast
import collections
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from kernelabi.compiler import tree
from kernelabi.compiler.flow import places, steps
from kernelabi.compiler.flow.aliases import Aliases, Binding, Definitions, Referent
from kernelabi.compiler.flow.origins import arguments_of, slices_in
from kernelabi.compiler.flow.steps import Bits, Step
from kernelabi.compiler.parse import Mistake
from kernelabi.lang.typesystem import types

Stores = Mapping[tree.FunctionInstance, set[Referent]]  # The memory that each function may write.

_BY_INDEX = "Loop over `range(len(x))`, and write `x[i].field = ...`."


class _Effect(NamedTuple):
    """The bindings whose element a write may change in part, or replace."""

    changes: Bits = 0
    changes_if_aliased: Bits = 0  # These change only if one array was passed under two names.
    replaces: Bits = 0


class References:
    """The analysis of one function. `decide` needs the `stores` of every function that it calls."""

    def __init__(self, function: tree.FunctionInstance) -> None:
        self._function = function
        self._definitions = Definitions(function)
        self._returns_shared = functools.cache(places.returns_shared)
        everything = (1 << len(self._definitions.bindings)) - 1
        self._in_python = Aliases(self._definitions, everything)
        # For each storage, these are the referents in it and the bindings that may refer to them.
        self._referents = collections.defaultdict[object, dict[Referent, Bits]](dict)
        for referents in self._in_python.referents.values():
            for each, bits in referents.items():
                alike = self._referents[each.storage]
                alike[each] = alike.get(each, 0) | bits
        # A mutated parameter may be any part of the caller's memory, or of another such parameter.
        self._in_memory = self._bindings_in(lambda storage: isinstance(storage, types.Type))
        self._in_parameters = self._bindings_in(_is_mutated)

    def _bindings_in(self, is_wanted: Callable[[object], bool]) -> Bits:
        found = (each for storage, each in self._referents.items() if is_wanted(storage))
        return steps.union(bits for each in found for bits in each.values())

    def stores(self) -> set[Referent]:
        """Return the memory that the function itself writes. An extern may write all it can."""
        if self._function.extern:
            return {
                Referent(type.element, (None,), frozenset([parameter.name]))
                for parameter in self._function.parameters
                if isinstance(type := parameter.type, types.Memory)
                if type.mutable and type.element
            }
        return {
            location
            for step in self._definitions.steps
            for location, _ in self._writes(step, {})
            if isinstance(location.storage, types.Type)
        }

    def decide(self, stores: Stores) -> Aliases:
        """Fill in the function's `references`, and return the aliases of the compiled code."""
        (writes, stored), effect = self._writes_through(), self._seen_effects(stores)
        required = self._with_sources(effect.changes | steps.union(each.bit for each in writes), 0)
        # One array may be passed under two names, and a reference is right in either case.
        wanted = self._with_sources(effect.changes_if_aliased & ~effect.replaces, required)
        references = 0
        for binding in self._definitions.among(wanted):
            write = writes.get(binding)
            if problem := self._obstacle(binding, write, stored, effect.replaces):
                if binding.bit & required:
                    raise Mistake(*problem, write or self._function.loop_targets[binding.target])
            elif any(self._can_point_at(owner, write) for owner in binding.owners):
                references |= binding.bit
                self._function.references.add(binding.target)
                for owner in binding.owners if write else ():
                    if isinstance(owner, tree.Local):
                        owner.variable.is_written = owner.variable.is_lent = True
        return Aliases(self._definitions, references)

    def _writes_through(self) -> tuple[dict[Binding, ast.AST], Bits]:
        """Return the first write through each binding, and the bindings stored in a struct."""
        definitions = self._definitions
        writes: dict[Binding, ast.AST] = {}
        written = stored = 0
        for step in definitions.steps if definitions.bindings else ():
            parts = [pair for pair in step.pairs if not isinstance(pair[0], tree.Local)]
            for target, _ in [*parts, *step.lent]:
                if new := self._with_sources(definitions.reaching(target), written) & ~written:
                    syntax = self._function.targets.get(target, self._function.source.syntax)
                    writes |= dict.fromkeys(definitions.among(new), syntax)
                    written |= new
            for target, value in parts:
                for place in places.reads(value) if places.is_struct(target.type) else ():
                    if isinstance(place, tree.Local):
                        stored = self._with_sources(definitions.reaching(place), stored)
        return writes, stored

    def _with_sources(self, bits: Bits, known: Bits) -> Bits:
        """Add bindings to `known`, together with the bindings that their values are a part of."""
        while new := bits & ~known:
            known |= new
            values = (binding.value for binding in self._definitions.among(new))
            sources = (source for value in values for source in places.shared_with(value))
            bits = steps.union(map(self._definitions.reaching, sources))
        return known

    def _writes(self, step: Step, stores: Stores) -> Iterator[tuple[Referent, tree.Expression]]:
        """Yield each location that a step writes, with the value, call or atomic that does so."""
        locations, origins = self._in_python.locations, self._definitions.origins
        for target, value in step.pairs:
            if isinstance(target, tree.Local):
                yield Referent(target.variable, ()), value
            else:
                yield from ((location, value) for location in locations(target))
        for place, call in step.lent:
            yield from ((location.within((None,)), call) for location in locations(place))
        for node in tree.walk(step.evaluated):
            if isinstance(node, tree.Atomic):
                yield from ((location, node) for location in locations(node.target))
            elif isinstance(node, tree.FunctionCall) and (written := stores.get(node.callee)):
                passed = {name: origins.of(*part) for name, part in arguments_of(node).items()}
                for location in written:
                    # If the call does not pass one of the arrays, that could be any array.
                    names = [passed.get(name) for name in location.arrays]
                    arrays = frozenset().union(*filter(None, names)) if all(names) else frozenset()
                    yield location._replace(arrays=arrays), node

    def _seen_effects(self, stores: Stores) -> _Effect:
        """Combine the effects of all writes on the bindings that are used after them."""
        definitions, effect_of = self._definitions, functools.cache(self._effect)
        changes = changes_if_aliased = replaces = 0
        for step in definitions.steps if definitions.bindings else ():
            used_after = _UsedAfter(definitions, step)
            for location, cause in self._writes(step, stores):
                if any(effect := effect_of(location)):
                    live = used_after(cause)
                    changes |= live & effect.changes
                    changes_if_aliased |= live & effect.changes_if_aliased
                    if isinstance(cause, tree.Local):  # `x[i] = p` leaves `p` as it is.
                        live &= ~definitions.within(cause.variable)
                    replaces |= live & effect.replaces
        return _Effect(changes, changes_if_aliased, replaces)

    def _effect(self, written: Referent) -> _Effect:
        here = elsewhere = 0
        if isinstance(written.storage, types.Type) or _is_mutated(written.storage):
            elsewhere = self._in_parameters | self._in_memory * _is_mutated(written.storage)
        for each, bits in self._referents[written.storage].items():
            if not places.overlap(written.path, each.path):
                continue
            if written.arrays and each.arrays and written.arrays.isdisjoint(each.arrays):
                elsewhere |= bits
            else:
                here |= bits
        return _Effect(here, elsewhere) if written.path else _Effect(replaces=here)

    def _can_point_at(self, owner: tree.Expression, write: ast.AST | None) -> bool:
        return tree.is_place(owner) and not (write and tree.is_read_only(owner, self._function))

    def _obstacle(
        self, binding: Binding, write: ast.AST | None, stored: Bits, replaced: Bits
    ) -> tuple[str, str] | None:
        """If neither a reference nor a copy would do what Python does, return why and the fix."""
        for owner in binding.owners:
            is_copy = not tree.is_place(owner) and places.is_shared(owner, self._returns_shared)
            if is_copy and (write or not isinstance(owner, tree.FunctionCall)):
                return "This loop gets a copy of a struct, and so would miss a write.", _BY_INDEX
        can_point = any(self._can_point_at(owner, write) for owner in binding.owners)
        is_read_only = any(tree.is_read_only(owner, self._function) for owner in binding.owners)
        if write and is_read_only and (can_point or not self._is_scratch(binding, stored)):
            return (
                "This loop runs over something read-only, so the write would change only a copy.",
                "Loop over a `ka.MutSlice`. If a copy is meant, write `q = p` and change `q`.",
            )
        if can_point and binding.bit & replaced:
            problem = "This loop both changes a struct and replaces it, while it still uses it."
            return problem, _BY_INDEX
        return None

    def _is_scratch(self, binding: Binding, stored: Bits) -> bool:
        """Whether an item of a read-only array may be a copy, which the loop changes and uses.

        It may if the copy is stored, or if nothing could miss the write: the function is a kernel,
        and it reads that array no more, except for the loop's next item.
        """
        if binding.bit & stored:
            return True
        (owner, *others), origins = binding.owners, self._definitions.origins
        if others or not self._function.is_kernel or not isinstance(owner, tree.Element):
            return False
        start = next(step for step in self._definitions.steps if binding.target in step.targets)
        later = steps.closure(start.after, lambda step: step.after)
        nodes = [n for step in later for n in tree.walk(step.evaluated)]
        harmless = {node.base for node in nodes if isinstance(node, tree.Length)}
        if isinstance(owner.base, tree.Local) and not owner.base.variable.name:
            harmless.add(owner.base)  # This is the loop's own hidden variable for the array.
        return not any(
            origins.of(node, path) & origins.of(owner.base)
            for node in nodes
            if isinstance(node, tree.Expression) and node not in harmless
            for _, path in slices_in(node.type, "")
        )


def _is_mutated(storage: object) -> bool:
    return isinstance(storage, tree.LocalVariable) and storage.is_reference


class _UsedAfter:
    """The definitions that are used after one of a step's writes."""

    def __init__(self, definitions: Definitions, step: Step) -> None:
        self._definitions, self._step = definitions, step
        self._counts = collections.Counter(map(places.variable_of, step.uses))
        self._used = definitions.of(step.uses)
        self._targets = self._used & definitions.of(step.targets) if len(step.targets) > 1 else 0

    def __call__(self, cause: tree.Expression) -> Bits:
        """A call writes before the rest of its step is evaluated, and a target before the next."""
        later = self._targets
        if isinstance(cause, tree.FunctionCall | tree.Atomic):
            inside = list(places.reads(cause))
            counts = collections.Counter(map(places.variable_of, inside))
            finished = (p for p in inside if counts[v := places.variable_of(p)] == self._counts[v])
            later = self._used & ~self._definitions.of(finished)
        step = self._step
        return self._definitions.live_after(step) | (self._definitions.before[step] & later)
