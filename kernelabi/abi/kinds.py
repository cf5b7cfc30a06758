"""The kinds of kernel parameter, as plain data with one class each.

A kind lists the `.param`s that carry it (`slots`). The compiler builds the kernel's value from
those, and `verify/arguments.py` fills them from a host value. Tables store each kind's
`stored_name` and the names of its fields, so neither may change.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from typelayout import Field, Layout, Pointer, Scalar, Struct
from typelayout.printing import format_type

I64 = Scalar("int", 8, 8)
OPTIONAL = {"optional": True}  # This metadata marks a field that tables store only if it is true.
BYTES = "bytes"  # The name of an unverified parameter's type, unless a mangled symbol gives one.
KINDS: dict[str, type[Kind]] = {}


class Slot(NamedTuple):
    """One `.param` of an entry."""

    name: str
    layout: Layout


@dataclass(frozen=True)
class Kind:
    stored_name: ClassVar[str]

    def __init_subclass__(cls, stored_name: str = "") -> None:
        if stored_name:
            cls.stored_name, KINDS[stored_name] = stored_name, cls

    @property
    def slots(self) -> tuple[Slot, ...]:
        raise NotImplementedError

    @functools.cached_property
    def layout(self) -> Layout:
        """All the slots as one layout, whose hash the table stores."""
        if len(self.slots) == 1:
            return self.slots[0].layout
        fields, end = [], 0
        for slot in self.slots:
            fields.append(Field(slot.name, end, slot.layout))
            end += slot.layout.size
        return Struct(tuple(fields), end, 1)


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind

    def __str__(self) -> str:
        return f"{self.name}: {self.kind}"


@dataclass(frozen=True)
class _SingleSlotKind(Kind):
    """The base of the kinds that are passed as one `.param` of their own type."""

    element: Layout

    def __str__(self) -> str:
        return format_type(self.element)

    @property
    def slots(self) -> tuple[Slot, ...]:
        return (Slot("value", self.element),)


class ValueKind(_SingleSlotKind, stored_name="Value"):
    """A scalar, enum, struct or union that is passed by value."""


@dataclass(frozen=True)
class UndescribedKind(_SingleSlotKind, stored_name="Undescribed"):
    """A C++ type with no layout, which makes only its own kernel impossible to launch.

    `element` is opaque, with the size and alignment of the `.param`.
    """

    reason: str


class UnverifiedKind(_SingleSlotKind, stored_name="Unverified"):
    """A `.param` of a kernel that has no table. Only its size is known."""

    def __str__(self) -> str:
        return f"{self.element.size} bytes"


@dataclass(frozen=True)
class ArrayKind(Kind):
    """The base of the kinds that pass the address of an array."""

    element: Layout
    mutable: bool

    def __str__(self) -> str:
        return f"{'Mut' * self.mutable}{self.stored_name}[{format_type(self.element)}]"

    @property
    def slots(self) -> tuple[Slot, ...]:
        return (Slot("data", Pointer(self.element, const=not self.mutable)),)


@dataclass(frozen=True)
class PointerKind(ArrayKind, stored_name="RawPointer"):
    """A C++ pointer or reference, `Ptr` or `MutPtr`."""

    # Equality ignores these, because a table of version 1 lacks them and must equal a new one.
    reference: bool = dataclasses.field(default=False, compare=False, metadata=OPTIONAL)
    restrict: bool = dataclasses.field(default=False, compare=False, metadata=OPTIONAL)

    def __str__(self) -> str:
        return format_type(self.layout)


class RefKind(ArrayKind, stored_name="Ref"):
    """A reference to one element."""


class ThreadSliceKind(ArrayKind, stored_name="ThreadSlice"):
    """One element for each thread. The extra threads that `forall` adds exit at once."""

    @property
    def slots(self) -> tuple[Slot, ...]:
        return (*super().slots, Slot("threads", I64))


@dataclass(frozen=True)
class SliceKind(ArrayKind, stored_name="Slice"):
    """An array and its shape. With one axis it is contiguous; with more, strides are in bytes."""

    ndim: int = 1

    @property
    def has_strides(self) -> bool:
        return self.ndim > 1

    def __str__(self) -> str:
        return super().__str__().replace("[", f"{self.ndim}D[" if self.ndim > 1 else "[", 1)

    @property
    def slots(self) -> tuple[Slot, ...]:
        shape = [Slot(f"shape{axis}", I64) for axis in range(self.ndim)]
        strides = [Slot(f"stride{axis}", I64) for axis in range(self.ndim) if self.has_strides]
        return (*super().slots, *shape, *strides)


class StridedSliceKind(SliceKind, stored_name="Slice1D"):
    """An array with one axis and any stride."""

    @property
    def has_strides(self) -> bool:
        return True


@dataclass(frozen=True)
class SharedSliceKind(Kind, stored_name="SharedSlice"):
    """Part of dynamic shared memory, at a byte offset that is aligned for the element."""

    element: Layout

    def __str__(self) -> str:
        return f"SharedSlice[{format_type(self.element)}]"

    @property
    def slots(self) -> tuple[Slot, ...]:
        return (Slot("offset", I64), Slot("shape0", I64))


UTF8 = SliceKind(Scalar("uint", 1, 1), mutable=False)


class StringKind(Kind, stored_name="Text"):
    """A string, as read-only UTF-8 bytes."""

    def __str__(self) -> str:
        return "str"

    @property
    def slots(self) -> tuple[Slot, ...]:
        return UTF8.slots


@dataclass(frozen=True)
class ConstExprKind(Kind, stored_name="ConstExpr"):
    """A value that the kernel was compiled for. It has no `.param`."""

    element: Layout
    data: bytes

    def __str__(self) -> str:
        return f"ConstExpr[{format_type(self.element)}]"

    @property
    def slots(self) -> tuple[Slot, ...]:
        return ()


@dataclass(frozen=True)
class FunctionKind(Kind, stored_name="Callable"):
    """The `@function` that the kernel was compiled for, by its name. It has no `.param`."""

    declared: str  # Its annotation, such as `Callable[[f32], f32]`.
    function: str

    def __str__(self) -> str:
        return f"ConstExpr[{self.declared}]"

    @property
    def slots(self) -> tuple[Slot, ...]:
        return ()


@dataclass(frozen=True)
class DataclassKind(Kind, stored_name="Bundle"):
    """A dataclass, whose members are passed one by one."""

    name: str
    members: tuple[Parameter, ...]

    def __str__(self) -> str:
        return self.name

    @property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(
            Slot(f"{member.name}.{slot.name}", slot.layout)
            for member in self.members
            for slot in member.kind.slots
        )


def walk(parameters: Iterable[Parameter]) -> Iterator[Kind]:
    """Yield each parameter's kind, with dataclasses replaced by their members."""
    for parameter in parameters:
        if isinstance(parameter.kind, DataclassKind):
            yield from walk(parameter.kind.members)
        else:
            yield parameter.kind


def of_cxx(parameter: Layout, reference: bool = False, restrict: bool = False) -> Kind:
    if isinstance(parameter, Pointer):
        return PointerKind(parameter.target, not parameter.const, reference, restrict)
    return ValueKind(parameter)
