"""Layouts as values: an immutable graph that says what each byte of a type means.

Sizes, alignments and offsets are in bytes. Only pointers may close a cycle. Two layouts are equal
when they describe the same type under the same names, however their nodes are shared. Equality
ignores the signatures of functions, because layouts stored in version 1 lack them.
"""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

from typelayout import graph

P = ParamSpec("P")
T = TypeVar("T")

MAX_DEPTH = 128  # The deepest nesting of structs, unions and arrays, or of pointers.
MAX_MEMBERS = 1_000_000  # The most members in one struct, including anonymous members' own.

ScalarKind = Literal[
    "bool", "char", "int", "uint", "float", "bfloat", "float8_e4m3fn", "float8_e5m2", "complex"
]
ByteOrder = Literal["little", "big"]


class LayoutError(TypeError, ValueError):
    """A type has no fixed byte layout, or the description of a type is not valid."""


class Formats(NamedTuple):
    """How layouts are shown and pickled. `__init__` sets this, as the functions need the model."""

    name: Callable[[Layout], str]
    table: Callable[[Layout], str]
    html: Callable[[Layout], str]
    dumps: Callable[[Layout], str]
    loads: Callable[[str], Layout]


class Layout:
    """A node of the graph. Only structs and unions have fields."""

    size: int
    align: int
    fields: tuple[Field, ...] = ()
    _depth = 0
    _members = 0
    _formats: ClassVar[Formats]

    @functools.cached_property
    def _identity(self) -> str:
        return _canonical_text(self, _attributes, children)

    @functools.cached_property
    def _identity_with_signatures(self) -> str:
        if not has_signatures(self):
            return self._identity
        return _canonical_text(self, _attributes_and_signature, children_and_signature)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Layout) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Callable[[str], Layout], tuple[str]]:
        return self._formats.loads, (self._formats.dumps(self),)

    def __repr__(self) -> str:
        return f"<layout of {self._formats.name(self)}: size {self.size}, align {self.align}>"

    def __str__(self) -> str:
        return self._formats.table(self)

    def _repr_html_(self) -> str:
        return self._formats.html(self)


@dataclass(frozen=True, eq=False, repr=False)
class Scalar(Layout):
    """A number. `char` is C's plain char, which has no sign of its own."""

    kind: ScalarKind
    size: int
    align: int
    byte_order: ByteOrder = "little"
    name: str = ""  # The name in the source, such as "long" or "size_t"


@dataclass(frozen=True, eq=False, repr=False)
class Array(Layout):
    """`length` elements with no gaps. Size and alignment follow from the element."""

    element: Layout
    length: int

    def __post_init__(self) -> None:
        depth = within_depth(self.element._depth + 1)
        vars(self).update(size=self.element.size * self.length, align=self.element.align)
        vars(self).update(_depth=depth)


@dataclass(frozen=True)
class Field:
    """A member. The name of an anonymous struct or union is empty."""

    name: str
    offset: int
    layout: Layout

    @property
    def end(self) -> int:
        """The offset just past its last byte."""
        return self.offset + self.layout.size


@dataclass(frozen=True, eq=False, repr=False)
class RecordLayout(Layout):
    """The base class of structs and unions."""

    fields: tuple[Field, ...] = dataclasses.field()
    size: int
    align: int
    name: str = ""

    def __post_init__(self) -> None:
        own = 2 if isinstance(self, Union) else 1  # Comparing a union takes twice the stack.
        depth = within_depth(own + max((field.layout._depth for field in self.fields), default=0))
        count = len(self.fields) + sum(f.layout._members for f in self.fields if not f.name)
        if count > MAX_MEMBERS:
            raise LayoutError(f"A struct may have {MAX_MEMBERS:,} members. Use arrays for more.")
        vars(self).update(_depth=depth, _members=count)


class Struct(RecordLayout):
    """Members at offsets. The members of base classes are flattened into it, and come first."""


class Union(RecordLayout):
    """Members, called arms, that share the same bytes."""


@dataclass(frozen=True, eq=False, repr=False)
class Enum(Layout):
    """An integer with named values."""

    base: Scalar
    values: tuple[tuple[str, int], ...]
    name: str = ""

    def __post_init__(self) -> None:
        vars(self).update(size=self.base.size, align=self.base.align)


@dataclass(frozen=True, eq=False, repr=False)
class BitField(Layout):
    """`width` bits from bit `shift` (0 to 7) of the byte at its field's offset.

    The storage unit is left out, because compilers that agree on the bits may disagree on the unit.
    """

    base: Scalar | Enum
    shift: int
    width: int

    def __post_init__(self) -> None:
        vars(self).update(size=(self.shift + self.width + 7) // 8, align=1)


@dataclass(frozen=True, eq=False, repr=False)
class Opaque(Layout):
    """Bytes of unknown meaning. `void` and incomplete types have size 0."""

    size: int = 0
    align: int = 1
    name: str = "void"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Function(Opaque):
    """The target of a function pointer. Only `compare` and the JSON use its signature."""

    name: str = "function"
    parameters: tuple[Layout, ...]  # A type that has no layout is `Opaque`.
    result: Layout | None  # None for void
    variadic: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Pointer(Layout):
    """A 64-bit address of a `target`, which is read-only if `const`."""

    target: Layout
    const: bool = False

    size = 8
    align = 8

    def tie(self, target: Layout) -> None:
        """Set the target to close a cycle. Call this before the graph is hashed or compared."""
        vars(self).update(target=target)


def scalar_kind(layout: Layout) -> ScalarKind | Literal[""]:
    return layout.kind if isinstance(layout, Scalar) else ""


def declared_name(layout: Layout) -> str:
    return layout.name if isinstance(layout, Scalar | RecordLayout | Enum | Opaque) else ""


def children(layout: Layout) -> list[Layout]:
    match layout:
        case Array():
            return [layout.element]
        case Pointer():
            return [layout.target]
        case Enum() | BitField():
            return [layout.base]
    return [field.layout for field in layout.fields]


def children_and_signature(layout: Layout) -> list[Layout]:
    """Like `children`, but a function has its parameters and result, which hashes leave out."""
    if isinstance(layout, Function):
        return [*layout.parameters, *filter(None, [layout.result])]
    return children(layout)


def reachable(root: Layout) -> list[Layout]:
    """List the root and each layout that it contains or points to, once."""
    return [layout for layout, _ in graph.numbered(root, children)]


def has_signatures(root: Layout) -> bool:
    return any(isinstance(layout, Function) for layout in reachable(root))


def _canonical_text(
    root: Layout, label: Callable[[Layout], Hashable], edges: graph.Children[Layout]
) -> str:
    """Equality compares this text, because a string caches its hash and compares quickly."""
    return json.dumps([(label(node), to) for node, to in graph.canonical(root, label, edges)])


def _attributes(layout: Layout) -> Hashable:
    """Return what equality compares in a node, apart from its children."""
    match layout:
        case Scalar(kind, size, align, byte_order, name):
            return kind, size, align, byte_order, name
        case Array(_, length):
            return "array", length
        case RecordLayout(fields, size, align, name):
            kind_name = "struct" if isinstance(layout, Struct) else "union"
            return kind_name, size, align, name, *((f.name, f.offset) for f in fields)
        case Enum(_, values, name):
            return "enum", name, *dict(values).items()
        case BitField(_, shift, width):
            return "bits", shift, width
        case Pointer(_, const):
            return "pointer", const
        case Opaque(size, align, name):
            return "opaque", size, align, name
    return type(layout).__name__, layout.size  # The placeholder for an ignored field.


def _attributes_and_signature(layout: Layout) -> Hashable:
    if isinstance(layout, Function):
        return _attributes(layout), len(layout.parameters), layout.variadic
    return _attributes(layout)


def cached_by_pair(
    function: Callable[Concatenate[Layout, Layout, P], T],
) -> Callable[Concatenate[Layout, Layout, P], T]:
    """Like `lru_cache`, but tells apart layouts that differ only in the signature of a function."""

    @functools.lru_cache(maxsize=1024)
    def cached(key: object, host: Layout, device: Layout, *rest: P.args, **named: P.kwargs) -> T:
        return function(host, device, *rest, **named)

    def call(host: Layout, device: Layout, /, *rest: P.args, **named: P.kwargs) -> T:
        key = host._identity_with_signatures, device._identity_with_signatures
        return cached(key, host, device, *rest, **named)  # type: ignore[arg-type]

    return call


def within_depth(depth: int) -> int:
    if depth > MAX_DEPTH:
        raise LayoutError(
            f"Types may nest {MAX_DEPTH} levels deep, a union counting as two. Flatten this one."
        )
    return depth


def unwrapped(layout: Layout) -> tuple[list[Array | Pointer], Layout]:
    """Split a type into its arrays and pointers, outermost first, and the type inside them."""
    wrappers: list[Array | Pointer] = []
    while isinstance(layout, Array | Pointer):
        wrappers.append(layout)
        within_depth(len(wrappers))
        layout = layout.element if isinstance(layout, Array) else layout.target
    return wrappers, layout


def axes(layout: Layout) -> tuple[tuple[int, ...], Layout]:
    """Split a type into the lengths of its arrays, outermost first, and their element."""
    shape = []
    while isinstance(layout, Array):
        shape.append(layout.length)
        layout = layout.element
    return tuple(shape), layout


def is_anonymous(field: Field) -> bool:
    return not field.name and isinstance(field.layout, RecordLayout)


def members(layout: Layout, offset: int = 0) -> Iterator[Field]:
    """Yield the fields, with each anonymous struct or union replaced by its members."""
    for field in layout.fields:
        if is_anonymous(field):
            yield from members(field.layout, offset + field.offset)
        else:
            yield Field(field.name, offset + field.offset, field.layout) if offset else field
