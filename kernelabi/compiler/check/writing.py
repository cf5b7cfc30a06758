"""Decides whether a place may be written, by an assignment or by a function that `mutates` it."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable

from kernelabi.compiler import tree
from kernelabi.compiler.check.operands import Operand
from kernelabi.compiler.check.scope import FunctionScope
from kernelabi.compiler.flow import places
from kernelabi.compiler.parse import Mistake
from kernelabi.lang.typesystem import types

Hold = Callable[[tree.Expression], tree.Expression]


def writable(scope: FunctionScope, place: Operand) -> tree.Expression:
    """Refuse anything but a place in mutable memory, or a part of a local variable."""
    if not isinstance(place, tree.MemberAccess | tree.Element):
        fix = "Assign one element at a time." if isinstance(place, tree.View) else "Use a variable."
        raise Mistake("This cannot be assigned to.", fix)
    if isinstance(place.base.type, types.TupleType):
        raise Mistake("A tuple cannot be changed.", "Build a new one, or use `ka.local`.")
    return _require_mutable(scope, place)


def _require_mutable(scope: FunctionScope, place: tree.Expression) -> tree.Expression:
    is_read_only = tree.is_read_only(owner := tree.owner(place), scope.function)
    match owner:
        case tree.Element() if not is_read_only:
            return place
        case tree.Element(base=tree.ModuleArray(name=name)):
            raise Mistake(f"`{name}` is a Constant, which kernels only read.", "Use `ka.Global`.")
        case tree.Element(base=memory):
            mutable = "MutSlice[u8]" if memory.type == types.TEXT else f"Mut{memory.type}"
            raise Mistake(f"A `{memory.type}` is read-only.", f"Annotate it as `ka.{mutable}`.")
        case tree.Local(variable=variable) if variable.name:
            if is_read_only:
                raise Mistake(
                    f"`{variable.name}` is a function's parameter, so its fields are read-only.",
                    f'Declare `@ka.function(mutates="{variable.name}")`, or build a new value and '
                    "return it.",
                )
            variable.is_written = True
            return place
        case tree.FunctionCall(callee=tree.FunctionInstance(name="__getitem__")):
            fix = "Assign the whole item, or give all the indices at once, as in `m[i, j] = ...`."
            raise Mistake("This writes to a copy of an item.", fix)
    raise Mistake("This writes to a temporary copy.", "Assign the value to a variable first.")


def watch(scope: FunctionScope, place: tree.Expression, syntax: ast.AST | None) -> None:
    """Ask `flow` to see that a write to a variable is not lost."""
    variable, function = places.variable_of(place), scope.function
    if variable and variable.name and not variable.is_reference and not function.is_library:
        function.targets[place] = syntax or function.source.syntax


def lend(scope: FunctionScope, place: tree.Expression, syntax: ast.AST | None) -> None:
    """Check an argument that the callee mutates. A struct that was only just built will do."""
    scope.has_lent = True
    owner = tree.owner(place)
    built = owner.body if isinstance(owner, tree.Let) else owner
    is_own = isinstance(built, tree.Local) and not built.variable.name and built.variable.is_lent
    if is_own or (isinstance(owner, tree.Construct) and not _holds_others(owner)):
        return
    if isinstance(owner, tree.ConstantValue):
        fix = "Assign it to a variable first, or keep it in a `ka.Global`."
        raise Mistake("This call would change a constant.", fix)
    _require_mutable(scope, place)
    watch(scope, place, syntax)
    if isinstance(owner, tree.Local):
        owner.variable.is_lent = True


def _holds_others(built: tree.Construct) -> bool:
    """In Python a tuple or a dataclass holds the very structs that it is built from."""
    is_copy = isinstance(built.type, types.RecordType | types.VectorType)
    return not is_copy and any(places.is_struct(part.type) for _, part in built.parts)


def scratch(type: types.Type) -> tree.Local:
    """Return a hidden variable that a call may mutate."""
    return tree.local(tree.LocalVariable("", type, is_lent=True))


def pinned(scope: FunctionScope, place: tree.Expression, hold: Hold) -> tree.Expression:
    """Return the same place, but with `hold` evaluating what its address depends on."""
    if not isinstance(place, tree.MemberAccess | tree.Element):
        return place if isinstance(place, tree.Local) else hold(place)
    base = hold(place.base) if place is tree.owner(place) else pinned(scope, place.base, hold)
    same = dataclasses.replace(place, base=base)
    if isinstance(same, tree.Element):
        same = dataclasses.replace(same, indices=tuple(map(hold, same.indices)))
    if place in scope.function.targets:
        scope.function.targets[same] = scope.function.targets[place]
    return same
