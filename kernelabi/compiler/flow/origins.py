"""Finds the arrays that a slice may be a part of, by the names that the user gave them.

The order of statements is ignored: a variable may hold any value that is assigned to it.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping

from kernelabi.compiler import tree
from kernelabi.compiler.flow.places import Path
from kernelabi.compiler.flow.steps import closure
from kernelabi.lang.typesystem import types

Names = frozenset[str]
_Part = tuple[tree.Expression | tree.LocalVariable, Path]


def slices_in(type: types.Type, name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and the path of each slice, reference or pointer that a value holds."""
    if isinstance(type, types.Memory):
        yield name, ()
    elif isinstance(type, types.Group):
        form = "{}[{}]" if isinstance(type, types.TupleType) else "{}.{}"
        for position, member in enumerate(type.members):
            for inner, path in slices_in(member.type, form.format(name, member.name)):
                yield inner, (position, *path)


def arguments_of(call: tree.FunctionCall) -> dict[str, tuple[tree.Expression, Path]]:
    """Return each slice that a call passes, by the callee's name for it."""
    return {
        name: (argument, path)
        for parameter, argument in zip(call.callee.parameters, call.arguments, strict=True)
        for name, path in slices_in(parameter.type, parameter.name)
    }


class Origins:
    def __init__(
        self,
        function: tree.FunctionInstance,
        given: Mapping[str, Names],
        results: dict[tuple[tree.FunctionInstance, Path], Names] | None = None,
    ) -> None:
        """`given` has the callers' names for parameters. Any other parameter keeps its own name."""
        self._results = {} if results is None else results  # What each callee returns.
        self._values = collections.defaultdict[tree.LocalVariable, list[tree.Expression]](list)
        self._known: dict[_Part, Names] = {}
        self._names: dict[_Part, Names] = {
            (parameter, path): given.get(name) or frozenset([name])
            for parameter in function.parameters
            for name, path in slices_in(parameter.type, parameter.name)
        }
        for node in function.nodes:
            match node:
                case tree.Assign():
                    for target, value in node.pairs:
                        if isinstance(target, tree.Local):
                            self._note(target.variable, value)
                case tree.Let():
                    for variable, value in node.bindings:
                        self._note(variable, value)
                case tree.ModuleArray(name=name) if name:
                    self._names[node, ()] = frozenset([name])

    def _note(self, variable: tree.LocalVariable, value: tree.Expression) -> None:
        self._values[variable].append(value)
        if isinstance(value, tree.NewArray) and variable.name:
            self._names[value, ()] = frozenset([variable.name])

    def of(self, value: tree.Expression, path: Path = ()) -> Names:
        """Return the origins of a slice, or of the one at `path` in a tuple or a dataclass."""
        start = (value.variable if isinstance(value, tree.Local) else value, path)
        if start not in self._known:
            self._trace(start)
        return self._known[start]

    def _trace(self, start: _Part) -> None:
        """Every value on the way gets its names too, so that none is traced twice."""
        users = collections.defaultdict[_Part, list[_Part]](list)

        def sources(part: _Part) -> Iterator[_Part]:
            for source in self._sources(part):
                users[source].append(part)
                yield source

        parts = closure([start], sources)
        holders = collections.defaultdict[str, list[_Part]](list)
        for part in parts:
            for name in self._known.get(part) or self._names.get(part) or ():
                holders[name].append(part)
        found: dict[_Part, set[str]] = {part: set() for part in parts}
        for name, some in holders.items():
            for part in closure(some, users.__getitem__):
                found[part].add(name)
        self._known |= {part: frozenset(names) for part, names in found.items()}

    def _sources(self, part: _Part) -> list[_Part]:
        node, path = part
        match node:
            case _ if part in self._known:
                return []
            case tree.LocalVariable():
                return [(value, path) for value in self._values[node]]
            case tree.Local():
                return [(node.variable, path)]
            case tree.MemberAccess() if not isinstance(node.base.type, types.StoredType):
                return [(node.base, (node.position, *path))]
            case tree.Element(base=tree.Construct(parts=parts)):
                return [(item, path) for _, item in parts]
            case tree.Construct() if path:
                return [(item, path[1:]) for position, item in node.parts if position == path[0]]
            case tree.View(base=inner) | tree.Convert(operand=inner) | tree.Let(body=inner):
                return [(inner, path)]
            case tree.Conditional():
                return [(node.then, path), (node.otherwise, path)]
            case tree.FunctionCall():
                passed, returned = arguments_of(node), self._returned(node.callee, path)
                self._names[part] = returned - passed.keys()
                return [passed[name] for name in returned & passed.keys()]
        return []

    def _returned(self, callee: tree.FunctionInstance, path: Path) -> Names:
        if (callee, path) not in self._results:
            own = (name for p in callee.parameters for name, _ in slices_in(p.type, p.name))
            self._results[callee, path] = frozenset(own)  # A recursive call sees this.
            origins = Origins(callee, {}, self._results)
            values = (n.value for n in callee.nodes if isinstance(n, tree.Return))
            self._results[callee, path] = frozenset().union(*(origins.of(v, path) for v in values))
        return self._results[callee, path]
