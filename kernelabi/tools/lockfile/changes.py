"""Lists what changed between two interfaces, and whether callers of the old one break.

A caller breaks if a launch would refuse the bytes that it used to pass, or if the kernel would read
them as something else. A changed type is reported once, with a list of what uses it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import typelayout
from kernelabi.tools.lockfile.interface import (
    SIZE_ONLY,
    Argument,
    FunctionInterface,
    Interface,
    KernelInterface,
    is_unknown,
)
from typelayout import Array, BitField, Enum, Field, Layout, Opaque, Pointer, Scalar, Struct, Union
from typelayout.model import members
from typelayout.printing import format_type

_MOST_USERS = 5


class Edit(NamedTuple):
    text: str
    breaks: bool = False
    member: str = ""  # the field or parameter that it concerns
    is_judged: bool = True  # It is false if one side has no types to compare.


class Change(NamedTuple):
    noun: str  # "kernel", "variable", "struct" and so on
    name: str
    edits: Sequence[Edit]
    breaks: bool
    users: Sequence[str] = ()

    def __str__(self) -> str:
        first, *more = (edit.text for edit in self.edits)
        verdict = "Old callers break." if self.breaks else "Old callers still work."
        if not self.breaks and not all(edit.is_judged for edit in self.edits):
            verdict = "Whether old callers break is not known."
        if self.users:
            names = ", ".join(f"`{user}`" for user in self.users[:_MOST_USERS])
            others = len(self.users) - _MOST_USERS
            more.append(f"used by {names}" + f" and {others} more" * (others > 0))
        return "\n".join([f"{self.noun} `{self.name}`: {first}. {verdict}", *more])


def between(old: Interface, new: Interface) -> list[Change]:
    types = _Types()
    changes = []
    sections: list[tuple[str, Mapping[str, object], Mapping[str, object]]] = [
        ("kernel", old.kernels, new.kernels),
        ("function", old.functions, new.functions),
        ("variable", old.variables, new.variables),
        ("type", old.types, new.types),
    ]
    for noun, before, after in sections:
        for name in sorted({*before, *after}):
            was, now = before.get(name), after.get(name)
            if name not in before or name not in after:
                edits = [Edit("it is gone", breaks=True) if name in before else Edit("it is new")]
            elif isinstance(was, KernelInterface) and isinstance(now, KernelInterface):
                edits = [*_parameters(was.arguments, now.arguments), *_limits(was, now)]
                pairs = _paired(was.arguments, now.arguments)
                types.follow([(a.layout, b.layout) for a, b in pairs], name)
            elif isinstance(was, FunctionInterface) and isinstance(now, FunctionInterface):
                edits = list(_function(was, now))
                types.follow(list(_types_passed(was, now)), name)
            elif isinstance(was, Layout) and isinstance(now, Layout):
                typed = not is_unknown(was), not is_unknown(now)
                edits = list(
                    _retyped("it", was, now) if all(typed) else _resized("it", was, now, typed)
                )
                types.follow([(was, now)], name if noun == "variable" else None)
            else:
                edits = [] if was is now else [_known("it", now is not None, "name")]
            if edits:
                changes.append(Change(noun, name, edits, any(edit.breaks for edit in edits)))
    return [*types.changes(), *changes]


class _Types:
    """Compares the structs, unions and enums that have the same role on both sides."""

    def __init__(self) -> None:
        self._changes: dict[tuple[int, int], Change | None] = {}
        self._inner: dict[tuple[int, int], list[tuple[Layout, Layout, str]]] = {}
        self._users: defaultdict[tuple[int, int], list[str]] = defaultdict(list)

    def follow(self, roots: Sequence[tuple[Layout, Layout]], user: str | None) -> None:
        pending, seen = [(old, new, "unnamed") for old, new in roots], set()
        for old, new, place in pending:
            key = id(old), id(new)
            if key in seen:
                continue
            seen.add(key)
            if key not in self._changes:
                name = getattr(new, "name", "") or place
                self._changes[key] = _redefined(old, new, name)
                self._inner[key] = list(_counterparts(old, new, name))
            pending += self._inner[key]
            if user and self._changes[key]:
                self._users[key].append(user)

    def changes(self) -> list[Change]:
        return [c._replace(users=self._users[key]) for key, c in self._changes.items() if c]


def _counterparts(old: Layout, new: Layout, name: str) -> Iterator[tuple[Layout, Layout, str]]:
    match old, new:
        case Pointer(), Pointer():
            yield old.target, new.target, name
        case Array(), Array():
            yield old.element, new.element, name
        case BitField(), BitField():
            yield old.base, new.base, name
        case Struct() | Union(), Struct() | Union():
            for was, now in _matched(old, new):
                if was and now:
                    yield was.layout, now.layout, f"{name}.{now.name}"


def _redefined(old: Layout, new: Layout, name: str) -> Change | None:
    if isinstance(old, Enum) and isinstance(new, Enum):
        edits = list(_enumerators(old, new))
    elif isinstance(old, Struct | Union) and isinstance(new, Struct | Union):
        edits = [edit for pair in _matched(old, new) for edit in _field(*pair)]
        if old.size != new.size:
            edits.append(Edit(f"its size was {old.size} and is now {new.size}"))
        if old.align != new.align:
            text = f"its alignment was {old.align} and is now {new.align}"
            edits.append(Edit(text, breaks=new.align > old.align))
    else:
        return None
    if not edits:
        return None
    breaks = any(edit.breaks for edit in edits) or bool(typelayout.compare(old, new))
    return Change(type(new).__name__.lower(), name, tuple(edits), breaks)


def _matched(was: Layout, now: Layout) -> Iterator[tuple[Field | None, Field | None]]:
    """Pairs fields by name or else by offset, in the new order, and then the removed ones."""
    old, new = list(members(was)), list(members(now))
    kept = {field.name for field in old} & {field.name for field in new}
    waiting = defaultdict(list)
    for field in reversed(old):
        waiting[field.name if field.name in kept else field.offset].append(field)
    for field in new:
        twins = waiting[field.name if field.name in kept else field.offset]
        yield twins.pop() if twins else None, field
    yield from ((field, None) for fields in reversed(waiting.values()) for field in fields)


def _field(old: Field | None, new: Field | None) -> Iterator[Edit]:
    if old is None or new is None:
        only = old or new
        assert only is not None
        text = f"`{only.name}` ({format_type(only.layout)} at offset {only.offset})"
        yield Edit(f"{text} is {'gone' if old else 'new'}", member=only.name)
        return
    if old.name != new.name:
        yield Edit(f"`{old.name}` is now called `{new.name}`", member=new.name)
    subject = f"`{new.name}`"
    for edit in _retyped(subject, old.layout, new.layout):
        yield edit._replace(member=new.name)
    if _position(old) != _position(new):
        yield Edit(f"{subject} moved from {_position(old)} to {_position(new)}", member=new.name)


def _position(field: Field) -> str:
    bit = f", bit {field.layout.shift}" if isinstance(field.layout, BitField) else ""
    return f"offset {field.offset}{bit}"


def _enumerators(old: Enum, new: Enum) -> Iterator[Edit]:
    yield from _retyped("its base", old.base, new.base)
    before, after = dict(old.values), dict(new.values)
    renamed = {value: name for name, value in new.values if name not in before}
    for name, value in before.items():
        if name not in after and value in renamed:
            yield Edit(f"`{name}` is now called `{renamed.pop(value)}`")
        elif name not in after:
            yield Edit(f"`{name}` is gone", True)
        elif after[name] != value:
            yield Edit(f"`{name}` was {value} and is now {after[name]}", True, name)
    yield from (Edit(f"`{name}` is new", member=name) for name in renamed.values())


def _spelled(layout: Layout, form: str) -> str:
    """Writes a type as its parameter is declared. A slice's layout is only its pointer."""
    if isinstance(layout, Pointer) and form.startswith("Slice"):
        return f"{'' if layout.const else 'Mut'}{form}[{format_type(layout.target)}]"
    return format_type(layout)


def _retyped(
    subject: str, old: Layout, new: Layout, is_returned: bool = False, form: str = ""
) -> Iterator[Edit]:
    """Yields a change of the type itself. Changes inside a struct are reported separately."""
    if _shape(old) != _shape(new):
        was, now = _spelled(old, form), _spelled(new, form)
        if was == now:
            was, now = (f"{format_type(t)} ({t.size} bytes, {t.align}-aligned)" for t in (old, new))
        breaks = _misread(new, old) if is_returned else _misread(old, new)
        yield Edit(f"{subject} was {was} and is now {now}", breaks)


def _shape(layout: Layout) -> list[object]:
    shape: list[object] = []
    while True:
        match layout:
            case Pointer(target=layout, const=const):
                shape.append("const" if const else "mut")
            case Array(element=layout, length=length):
                shape.append(length)
            case BitField(base=layout, width=width):
                shape.append(("bits", width))
            case Struct() | Union() | Enum():
                return [*shape, type(layout)]
            case _:
                meaning = typelayout.hash_type_graph(layout)  # `long` and `int64_t` hash alike.
                return [*shape, meaning, layout.align]


def _misread(old: Layout, new: Layout) -> bool:
    while isinstance(old, Pointer) and isinstance(new, Pointer):
        if old.const and not new.const:
            return True
        if isinstance(new.target, Opaque) and new.target.size == 0:
            return False
        old, new = old.target, new.target
    if isinstance(old, Opaque) or isinstance(new, Opaque):
        return _shape(old) != _shape(new)
    return new.align > old.align or bool(typelayout.compare(old, new))


def _paired(old: Sequence[Argument], new: Sequence[Argument]) -> list[tuple[Argument, Argument]]:
    """Pairs parameters by position if none was added, removed or moved, and else by name."""
    if len(old) == len(new) and not _moved(old, new):
        return list(zip(old, new, strict=True))
    before = {argument.name: argument for argument in old}
    return [(before[a.name], a) for a in new if a.name in before]


def _moved(old: Sequence[Argument], new: Sequence[Argument]) -> list[Edit]:
    before = {argument.name: position for position, argument in enumerate(old, 1)}
    return [
        Edit(f"`{a.name}` moved from position {before[a.name]} to {position}", True, a.name)
        for position, a in enumerate(new, 1)
        if before.get(a.name, position) != position
    ]


def _parameters(
    old: Sequence[Argument], new: Sequence[Argument], is_callback: bool = False
) -> Iterator[Edit]:
    """Compares parameters. A callback's flow the other way, since the library passes them."""
    pairs = _paired(old, new)
    for side, word, arguments in ((0, "gone", old), (1, "new", new)):
        paired = {pair[side].name for pair in pairs}
        for argument in arguments:
            if argument.name not in paired:
                declared = _spelled(argument.layout, argument.form)
                yield Edit(f"`{argument.name}` ({declared}) is {word}", True)
    yield from _moved(old, new)
    for was, now in pairs:
        if SIZE_ONLY in (was.form, now.form):
            before, after = was.form != SIZE_ONLY, now.form != SIZE_ONLY
            yield from _resized(f"`{now.name}`", was.layout, now.layout, (before, after))
            continue
        if was.name != now.name:
            yield Edit(f"`{was.name}` is now called `{now.name}`")
        if was.form != now.form:
            forms = [form or "passed plainly" for form in (was.form, now.form)]
            yield Edit(f"`{now.name}` was {forms[0]} and is now {forms[1]}", True)
        form = now.form if was.form == now.form else ""
        yield from _retyped(f"`{now.name}`", was.layout, now.layout, is_callback, form)


def _resized(subject: str, old: Layout, new: Layout, typed: tuple[bool, bool]) -> Iterator[Edit]:
    """Compares by size when a side is not `typed`, and by type name if both have one."""
    if old.size != new.size:
        yield Edit(f"{subject} had {old.size} bytes and now has {new.size}", True)
    elif any(typed):
        yield _known(subject, typed[1], "size")
    elif format_type(old) != format_type(new) and not (is_unknown(old) or is_unknown(new)):
        yield Edit(f"{subject} was {format_type(old)} and is now {format_type(new)}", True)


def _known(subject: str, is_typed: bool, by: str) -> Edit:
    return Edit(
        f"{subject} {'was' if is_typed else 'is now'} known only by its {by}", is_judged=False
    )


def _function(
    old: FunctionInterface, new: FunctionInterface, is_callback: bool = False
) -> Iterator[Edit]:
    yield from _parameters(old.arguments, new.arguments, is_callback)
    for edit in _retyped("its result", old.result, new.result, not is_callback):
        # Adding a result is harmless if it comes back in a register, since old callers ignore it.
        unread, added = (new, old) if is_callback else (old, new)
        is_harmless = unread.result == Opaque() and isinstance(
            added.result, Scalar | Enum | Pointer
        )
        yield edit._replace(breaks=edit.breaks and not is_harmless)
    if old.variadic != new.variadic:
        yield Edit(f"it is {'now' if new.variadic else 'no longer'} variadic", True)
    for name, was, now in _callbacks(old, new):
        for edit in _function(was, now, not is_callback):
            yield edit._replace(text=f"in the callback `{name}`, {edit.text}")


def _callbacks(
    old: FunctionInterface, new: FunctionInterface
) -> Iterator[tuple[str, FunctionInterface, FunctionInterface]]:
    for was, now in _paired(old.arguments, new.arguments):
        if was.name in old.callbacks and now.name in new.callbacks:
            yield now.name, old.callbacks[was.name], new.callbacks[now.name]


def _types_passed(
    old: FunctionInterface, new: FunctionInterface
) -> Iterator[tuple[Layout, Layout]]:
    yield from ((was.layout, now.layout) for was, now in _paired(old.arguments, new.arguments))
    yield old.result, new.result
    for _, was, now in _callbacks(old, new):
        yield from _types_passed(was, now)


def _limits(old: KernelInterface, new: KernelInterface) -> Iterator[Edit]:
    for key in sorted({*old.limits, *new.limits}):
        was, now = old.limits.get(key), new.limits.get(key)
        if was != now and key == "cooperative":
            yield Edit(f"it {'now' if now else 'no longer'} needs a cooperative launch", bool(now))
        elif was != now:
            is_raised = isinstance(was, int) and isinstance(now, int) and now > was
            looser = key != "index-ndim" and (now is None or is_raised)
            yield Edit(f"{key} was {was or 'not set'} and is now {now or 'not set'}", not looser)
