"""Refuses writes to a copy that have no effect, such as `p = x[i]; p.mass = 1`.

This works like dead-code elimination. An action is needed if it has an effect outside the function,
or if a needed action reads the field that it writes or is controlled by it.

Where Python would have shared the struct, at least one write to the copy must be needed, which
shows that a copy was meant. If the copy is stored back, every write must be needed. A struct that
the function built for itself only has to be read after the write.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Iterator

from kernelabi.compiler import tree
from kernelabi.compiler.flow import places
from kernelabi.compiler.flow.aliases import Aliases
from kernelabi.compiler.flow.places import Path
from kernelabi.compiler.flow.steps import closure
from kernelabi.compiler.flow.versions import Action, Version, Versions
from kernelabi.compiler.parse import Mistake
from kernelabi.lang.typesystem import types

_Need = Action | tuple[Version, Path]


def has_own_effect(function: tree.FunctionInstance) -> bool:
    """Whether a call may do more than give a result or mutate, leaving aside its own calls."""
    counts_asserts = not any(parameter.is_reference for parameter in function.parameters)
    return bool(function.extern) or any(
        (counts_asserts and isinstance(node, tree.Assert)) or _is_effect(node)
        for node in function.nodes
    )


def _is_effect(node: tree.Node) -> bool:
    if isinstance(node, tree.Operation):
        return tree.is_collective(node) or node.name == "threadfence"
    return isinstance(node, tree.Atomic | tree.Print)


def require_no_lost_write(
    function: tree.FunctionInstance, aliases: Aliases, with_effects: set[tree.FunctionInstance]
) -> None:
    versions = Versions(function, aliases)
    later = collections.defaultdict[Version, list[Version]](list)
    for version in versions.all:
        for earlier in version.earlier:
            later[earlier].append(version)

    def of_same_copy(some: Iterable[Version]) -> set[Version]:
        return closure(closure(some, lambda version: version.earlier), later.__getitem__)

    needed = _needed(versions.actions, with_effects)
    writes = [action for action in versions.actions if action.target in function.targets]
    read = closure((v for a in versions.actions for v in _read_by(a)), lambda v: v.earlier)
    shared = closure(_shared(versions), later.__getitem__)
    lent = [(a, place, v) for a in versions.actions for place, some in a.lent.items() for v in some]
    meant = of_same_copy(version for w in writes if w in needed for version in w.written)
    meant |= of_same_copy(version for action, _, version in lent if action in needed)
    stored = of_same_copy(
        version
        for action in versions.actions
        if action.is_visible and action.target and isinstance(action.value, tree.Local)
        for version in _read_by(action)
    )

    def is_forgotten(copy: Version) -> bool:
        return copy in shared and (copy not in meant or copy in stored)

    # A call is needed if its result is, so `rng.uniform()` need not be followed by another.
    for call, place, copy in lent:
        names = {each.variable.name for each in (copy, *call.written)}
        is_watched = place in function.targets and names.isdisjoint(function.unchecked)
        if is_watched and call not in needed and is_forgotten(copy):
            raise _lost(function, copy, "and nothing uses what this call writes to it", place)
    for write in writes:
        if write in needed or not write.target:
            continue
        copy = max(write.written, key=lambda each: (bool(each.variable.name), len(each.path)))
        name = copy.variable.name
        if isinstance(write.target, tree.Local):
            if name in function.unchecked:
                continue
            problem = f"This does not change the array, and nothing uses the new `{name}`."
            fix = "Loop over `range(len(x))`, and assign to `x[i]`."
            raise Mistake(problem, fix, function.targets[write.target])
        if read.isdisjoint(write.written):
            problem = "and nothing reads it after this write"
        elif name in function.unchecked:
            continue
        elif is_forgotten(copy):
            problem = "and nothing uses what this writes to it"
        else:
            continue
        raise _lost(function, copy, problem, write.target)


def _lost(
    function: tree.FunctionInstance, copy: Version, problem: str, place: tree.Expression
) -> Mistake:
    name = copy.variable.name
    fix = f"Write to the array itself, as in `x[i].field = ...`, or store it: `x[i] = {name}`."
    is_dataclass = isinstance(copy.variable.type, types.DataclassType)
    if copy.variable in function.parameters and not is_dataclass:
        fix = f"To change the caller's, make it a `ka.MutRef` and write to `{name}.value`."
    return Mistake(f"`{name}` is a copy, {problem}.", fix, function.targets[place])


def _read_by(action: Action) -> Iterator[Version]:
    return (version for parts in action.reads.values() for version, _ in parts)


def _needed(actions: Iterable[Action], with_effects: set[tree.FunctionInstance]) -> set[_Need]:
    def has_effect(action: Action) -> bool:
        return action.is_visible or any(
            _is_effect(node)
            or (isinstance(node, tree.FunctionCall) and node.callee in with_effects)
            for node in tree.walk(action.evaluated)
        )

    def following(need: _Need) -> Iterator[_Need]:
        if isinstance(need, Action):
            yield from need.controls
            for place, parts in need.reads.items():
                if place is not need.value or need.is_visible or not need.target:
                    yield from parts
            return
        version, path = need
        yield from ((earlier, path) for earlier in version.earlier)
        if (action := version.action) and places.overlap(version.path, path):
            yield action
            inner = () if None in version.path else path[len(version.path) :]
            for source, outer in action.reads.get(action.value, ()) if action.value else ():
                yield source, outer if None in outer else (*outer, *inner)

    seeds: list[_Need] = [*filter(has_effect, actions)]
    return closure(seeds, following)


def _shared(versions: Versions) -> Iterator[Version]:
    """Yield the versions that start as an object which, in Python, would have another name too."""
    yield from versions.parameters
    returns_shared = functools.cache(places.returns_shared)
    for action in versions.actions:
        if not action.value or not isinstance(action.target, tree.Local):
            continue
        for source in places.shared_with(action.value):
            if places.is_shared(source, returns_shared):
                yield from action.written
                if action.target.variable.name:
                    yield from (version for version, _ in action.reads.get(source, ()))
