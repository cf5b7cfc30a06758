"""Questions about places. A place is a variable or an element of memory, or a part of one."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from kernelabi.compiler import tree
from kernelabi.lang.typesystem import types

Path = tuple[int | None, ...]  # The position at each level, or None where it could be any.


def path_of(place: tree.Expression) -> Path:
    """Return the path from `tree.owner(place)`. All the parts of a union count as overlapping."""
    path: list[int | None] = []
    owner = tree.owner(place)
    while place is not owner:
        assert isinstance(place, tree.MemberAccess | tree.Element)
        if isinstance(place.base.type, types.RecordType) and place.base.type.is_union:
            path = [None] * (len(path) + 1)
        elif isinstance(place, tree.MemberAccess):
            path.append(place.position)
        else:
            index = place.indices[0]
            path.append(int(index.value) if isinstance(index, tree.ConstantValue) else None)
        place = place.base
    return tuple(reversed(path))


def overlap(first: Path, second: Path) -> bool:
    return all(a == b or None in (a, b) for a, b in zip(first, second, strict=False))


def variable_of(place: tree.Expression) -> tree.LocalVariable | None:
    owner = tree.owner(place)
    return owner.variable if isinstance(owner, tree.Local) else None


def is_struct(type: types.Type) -> bool:
    """Whether Python holds it as an object that two names can share and change."""
    if isinstance(type, types.TupleType):
        return any(map(is_struct, type.items))
    return isinstance(type, types.WithFields | types.ArrayType)


def reads(*roots: object) -> Iterator[tree.Expression]:
    """Yield the parts of variables that some expressions read: `p.mass`, and not also `p`."""
    parts: set[tree.Expression] = set()
    for node in tree.walk(*roots):
        if isinstance(node, tree.Expression) and variable_of(node):
            if node not in parts:
                yield node
            parts.discard(node)
            if isinstance(node, tree.MemberAccess | tree.Element):
                parts.add(node.base)


def lent(*roots: object) -> Iterator[tuple[tree.Expression, tree.FunctionCall]]:
    """Yield each place that a call within some expressions may write to, with that call."""
    for node in tree.walk(*roots):
        if isinstance(node, tree.FunctionCall):
            yield from ((place, node) for place in node.lent)


def address_of(target: tree.Expression) -> tuple[tree.Expression, ...]:
    """Return the expressions that are evaluated to compute a target's address."""
    needed: list[tree.Expression] = []
    while isinstance(target, tree.MemberAccess | tree.Element):
        needed += target.indices if isinstance(target, tree.Element) else ()
        if target is tree.owner(target):
            return (*needed, target.base)
        target = target.base
    return tuple(needed)


def shared_with(value: tree.Expression) -> Iterator[tree.Expression]:
    """Yield the places and calls whose object Python would share with `value` or a part of it."""
    if not is_struct(value.type):
        return
    match owner := tree.owner(value):
        case tree.Local() | tree.Element() | tree.FunctionCall():
            yield value
        case tree.Conditional():
            yield from shared_with(owner.then)
            yield from shared_with(owner.otherwise)
        case tree.Let():
            bound = dict(owner.bindings)
            for place in shared_with(owner.body):
                variable = variable_of(place)
                yield from shared_with(bound[variable]) if variable in bound else [place]
        # A Struct copies what it is built from. An array that is indexed at once was a tuple.
        case tree.Construct() if owner is not value or not isinstance(owner.type, types.StoredType):
            for _, part in owner.parts:
                yield from shared_with(part)


def is_shared(
    value: tree.Expression, gives_shared: Callable[[tree.FunctionInstance], bool]
) -> bool:
    """Whether Python may give an object that existed before `value` was evaluated."""
    owners = map(tree.owner, shared_with(value))
    return any(not isinstance(o, tree.FunctionCall) or gives_shared(o.callee) for o in owners)


def returns_shared(
    function: tree.FunctionInstance, seen: set[tree.FunctionInstance] | None = None
) -> bool:
    """Whether a result may be a parameter or an element of memory, and not a new object."""
    assigned: dict[tree.LocalVariable | None, list[tree.Expression]] = {}
    pending = []
    for node in function.nodes:
        if isinstance(node, tree.Return):
            pending.append(node.value)
        elif isinstance(node, tree.Assign):
            for target, value in node.pairs:
                if isinstance(target, tree.Local):
                    assigned.setdefault(target.variable, []).append(value)
    seen = set() if seen is None else seen
    seen.add(function)
    for value in pending:
        for owner in map(tree.owner, shared_with(value)):
            if isinstance(owner, tree.FunctionCall):
                if owner.callee not in seen and returns_shared(owner.callee, seen):
                    return True
            elif not isinstance(owner, tree.Local) or owner.variable in function.parameters:
                return True
            else:
                pending += assigned.pop(owner.variable, [])
    return False
