"""The declaration of a layout, which compiles alike as C, as C++ and as CUDA C++.

Padding is written only where the compiler would not leave it, and a struct is packed only where
the compiler would otherwise place or align it differently.
"""

from __future__ import annotations

import graphlib
import itertools
import re
from collections.abc import Iterator, Sequence

from typelayout import storage
from typelayout.model import (
    Array,
    BitField,
    Enum,
    Field,
    Layout,
    LayoutError,
    Opaque,
    Pointer,
    RecordLayout,
    Scalar,
    Union,
    children,
    is_anonymous,
    members,
    reachable,
    unwrapped,
)
from typelayout.reading import of

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long", 16: "__int128"}
_SCALARS = {
    ("bool", 1): "bool",
    ("char", 1): "char",
    ("float", 4): "float",
    ("float", 8): "double",
    **{("uint", size): f"unsigned {name}" for size, name in _INTEGERS.items()},
    **{("int", size): "signed " * (size == 1) + name for size, name in _INTEGERS.items()},
}
_CUDA_SCALARS = {
    "float": ("__half", "cuda_fp16.h"),
    "bfloat": ("__nv_bfloat16", "cuda_bf16.h"),
    "float8_e4m3fn": ("__nv_fp8_e4m3", "cuda_fp8.h"),
    "float8_e5m2": ("__nv_fp8_e5m2", "cuda_fp8.h"),
}
_CUDA_VECTOR = re.compile(r"(u?(char|short|int|long|longlong)|float|double)[1-4]|dim3")
_KEYWORDS = frozenset(
    """alignas alignof and asm auto bool break case catch char class compl concept const constexpr
    continue decltype default delete do double else enum explicit export extern false float for
    friend goto if inline int linux long mutable namespace new noexcept not nullptr operator or
    private protected public register requires restrict return short signed sizeof static struct
    switch template this throw true try typedef typeid typename typeof union unix unsigned using
    virtual void volatile while xor""".split()  # noqa: SIM905
)


def to_c(layout: object) -> str:
    """Declare the type and all that it refers to. A type with no name is called `Type`."""
    return _SourceWriter(of(layout)).text()


class _SourceWriter:
    def __init__(self, root: Layout) -> None:
        self.root = root
        self.prelude: dict[str, None] = {}
        self.nodes = reachable(root)
        owners = [
            root,
            *(f.layout for n in self.nodes for f in n.fields if not is_anonymous(f)),
        ]
        owners += [c for n in self.nodes if not n.fields for c in children(n)]
        named = {id(n): n for n in owners if n is root or isinstance(n, RecordLayout | Enum)}
        self.declared = list(named.values())
        preferred = [_identifier(_own_name(node) or "Type") for node in reversed(self.declared)]
        self.names = dict(zip(reversed(named), storage.distinct(preferred), strict=True))
        self.type_names = set(self.names.values())  # In C++, a member so named hides the type.

    def text(self) -> str:
        by_id = {id(node): node for node in self.declared}
        order = graphlib.TopologicalSorter({id(n): list(_needs(n)) for n in self.declared})
        try:
            nodes = [by_id[key] for key in order.static_order()]
        except graphlib.CycleError:
            raise LayoutError("C has no struct that points to an array of itself.") from None
        forward = [self._forward(node) for node in nodes if isinstance(node, RecordLayout)]
        definitions = [self._definition(node) for node in nodes]
        return "\n\n".join(filter(None, [*self.prelude, "\n".join(forward), *definitions])) + "\n"

    def _forward(self, record: RecordLayout) -> str:
        name = self.names[id(record)]
        return f"typedef {_keyword(record)} {name} {name};"

    def _definition(self, layout: Layout) -> str:
        name = self.names[id(layout)]
        if isinstance(layout, Enum):
            constants = (f"#define {name}_{_identifier(k)} ({v})" for k, v in layout.values)
            return "\n".join([f"typedef {self._declare(layout.base, name)};", *constants])
        if not isinstance(layout, RecordLayout):
            return f"typedef {self._declare(layout, name)};"
        fields = list(members(layout))
        preferred = [_identifier(field.name or "unnamed") for field in fields]
        names = _Names(fields, storage.distinct(preferred, self.type_names.intersection(preferred)))
        is_packed = _needs_packing(layout)
        lines = [*self._record(layout, f"{name} ", is_packed, names, 0)]
        if is_packed:
            lines = ["#pragma pack(push, 1)", *lines, "#pragma pack(pop)"]
        if _CUDA_VECTOR.fullmatch(name):
            lines = ["#ifndef __CUDACC__", *lines, "#endif"]
        return "\n".join(lines)

    def _record(
        self, record: Layout, tag: str, is_packed: bool, names: _Names, base: int
    ) -> Iterator[str]:
        is_union = isinstance(record, Union)
        fields = storage.disjoint(record, record.fields)
        natural = 1 if is_packed else max((_align(field.layout) for field in fields), default=1)
        is_raised = record.align > natural and record.size % record.align == 0
        attribute = f"__attribute__((aligned({record.align}))) " * is_raised
        yield f"{_keyword(record)} {attribute}{tag}{{"
        end = 0  # This counts bits.
        for field in fields:
            start, stop = storage.bit_range(field)
            if not is_union and _placed(field, end, is_packed) != start:
                yield from _padding(end, start, names)
            end = max(end, stop)
            if is_anonymous(field):
                inner = self._record(field.layout, "", is_packed, names, base + field.offset)
                yield from (f"    {line}" for line in inner)
            else:
                yield f"    {self._declare(field.layout, names.of(field, base))};"
        if _round_up(-(-end // 8), record.align if is_raised else natural) != record.size:
            yield from _padding(0 if is_union else _round_up(end, 8), 8 * record.size, names)
        yield "};"

    def _declare(self, layout: Layout, declarator: str) -> str:
        if isinstance(layout, BitField):
            return f"{self._declare(layout.base, declarator)} : {layout.width}"
        wrappers, base = unwrapped(layout)
        if isinstance(base, Opaque) and base.size:
            wrappers, base = [*wrappers, Array(base, base.size)], Scalar("uint", 1, 1)
        elif isinstance(base, Scalar) and base.kind == "complex":
            wrappers, base = [*wrappers, Array(base, 2)], Scalar("float", base.size // 2, 1)
        const = ""
        for wrapper in wrappers:
            if isinstance(wrapper, Pointer):
                declarator, const = f"*{const}{declarator}", "const " * wrapper.const
            else:
                declarator = f"({declarator})" if declarator.startswith("*") else declarator
                declarator += f"[{wrapper.length}]"
        return f"{const}{self._base(base)} {declarator}"

    def _base(self, layout: Layout) -> str:
        if isinstance(layout, RecordLayout | Enum):
            return self.names[id(layout)]
        if not isinstance(layout, Scalar):
            return "void"
        if layout.byte_order == "big":
            raise LayoutError("C has no big-endian numbers. Convert them to little-endian first.")
        if layout.kind == "bool":
            self.prelude["#ifndef __cplusplus\n#include <stdbool.h>\n#endif"] = None
        if (layout.kind, layout.size) in _SCALARS:
            return _SCALARS[layout.kind, layout.size]
        name, header = _CUDA_SCALARS[layout.kind]
        stand_in = f"typedef struct {{ {_SCALARS['uint', layout.size]} bits; }} {name};"
        self.prelude[f"#ifdef __CUDACC__\n#include <{header}>\n#else\n{stand_in}\n#endif"] = None
        return name


class _Names:
    """The identifiers within one struct, which its anonymous members share."""

    def __init__(self, fields: Sequence[Field], identifiers: Sequence[str]) -> None:
        self._identifiers = {
            (f.name, f.offset): name for f, name in zip(fields, identifiers, strict=True)
        }
        taken = set(identifiers)
        self.padding = (f"_pad{n}" for n in itertools.count() if f"_pad{n}" not in taken)

    def of(self, field: Field, base: int) -> str:
        return self._identifiers[field.name, base + field.offset]


def _needs(layout: Layout) -> Iterator[int]:
    """Yield the ids of the types that must be complete before this one."""
    for inner in [field.layout for field in members(layout)] if layout.fields else [layout]:
        wrappers, base = unwrapped(inner.base if isinstance(inner, BitField) else inner)
        is_pointed_to = bool(wrappers) and isinstance(wrappers[-1], Pointer)
        is_needed = isinstance(base, Enum) or (isinstance(base, RecordLayout) and not is_pointed_to)
        if is_needed and (inner is not layout or wrappers):
            yield id(base)


def _needs_packing(record: Layout) -> bool:
    for field in storage.disjoint(record, record.fields):
        start, align = storage.bit_range(field)[0], _align(field.layout)
        if (
            _placed(field, start, is_packed=False) != start
            or record.align < align
            or record.size % align
        ):
            return True
        if is_anonymous(field) and _needs_packing(field.layout):
            return True
    return False


def _placed(field: Field, end: int, is_packed: bool) -> int:
    """Return the bit at which a compiler would put this field, after one that ends at `end`."""
    layout = field.layout
    if not isinstance(layout, BitField):
        return _round_up(end, 8 if is_packed else 8 * _align(layout))
    unit = 8 * layout.base.size
    return end if is_packed or end % unit + layout.width <= unit else _round_up(end, unit)


def _padding(start: int, stop: int, names: _Names) -> Iterator[str]:
    lead = min(-start % 8, stop - start)
    count, trail = divmod(stop - start - lead, 8)
    if lead:
        yield f"    unsigned char : {lead};"
    if count:
        yield f"    unsigned char {next(names.padding)}[{count}];"
    if trail:
        yield f"    unsigned char : {trail};"


def _align(layout: Layout) -> int:
    """Return the alignment of the C type that is written for a layout."""
    while isinstance(layout, Array | BitField | Enum):
        layout = layout.element if isinstance(layout, Array) else layout.base
    if isinstance(layout, Scalar):
        return layout.size // 2 if layout.kind == "complex" else layout.size
    return 1 if isinstance(layout, Opaque) or layout.size % layout.align else layout.align


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def _keyword(record: Layout) -> str:
    return "union" if isinstance(record, Union) else "struct"


def _own_name(layout: Layout) -> str:
    return layout.name if isinstance(layout, RecordLayout | Enum) else ""


def _identifier(name: str) -> str:
    word = re.sub(r"\W+", "_", name.removesuffix(">"), flags=re.ASCII) or "_"
    return "_" * word[0].isdigit() + word + "_" * (word in _KEYWORDS)
