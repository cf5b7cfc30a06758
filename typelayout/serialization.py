"""Layouts as versioned JSON: a list of nodes that refer to each other by position, root first."""

from __future__ import annotations

import graphlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from typelayout import graph
from typelayout.model import (
    Array,
    BitField,
    Enum,
    Field,
    Function,
    Layout,
    LayoutError,
    Opaque,
    Pointer,
    Scalar,
    Struct,
    Union,
    children,
    children_and_signature,
    unwrapped,
)
from typelayout.reading import of

T = TypeVar("T")
Json = dict[str, Any]

FORMAT = "typelayout"
VERSION = 2  # Version 2 adds the signatures of functions.
MAX_SIZE = (1 << 63) - 1

_INTEGER_SIZES = (1, 2, 4, 8, 16)
SCALAR_SIZES = {
    "bool": (1,),
    "char": (1,),
    "int": _INTEGER_SIZES,
    "uint": _INTEGER_SIZES,
    "float": (2, 4, 8),
    "bfloat": (2,),
    "float8_e4m3fn": (1,),
    "float8_e5m2": (1,),
    "complex": (8, 16),
}


def dumps(layout: object) -> str:
    """The layout as versioned JSON. Equal layouts give equal text."""
    return _text(of(layout), _encode, children_and_signature)


def dumps_without_signatures(layout: Layout) -> str:
    """Write a layout in version 1 of the format, which has no function signatures."""
    return _text(layout, _encode_bytes, children)


def _text(
    layout: Layout,
    encode: Callable[[Layout, Iterator[int]], Json],
    children: graph.Children[Layout],
) -> str:
    """Write the oldest version that can hold the layout, so that existing types keep their text."""
    merged = graph.canonical(layout, lambda node: repr(encode(node, iter(int, 1))), children)
    nodes = [encode(node, iter(edges)) for node, edges in merged]
    version = VERSION if any("parameters" in node for node in nodes) else 1
    return json.dumps({"format": FORMAT, "version": version, "nodes": nodes})


def loads(text: str | bytes) -> Layout:
    """Read what `dumps` wrote. Any other text raises LayoutError."""
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        if _get(document, "format", str) != FORMAT:
            raise ValueError(f'its format is not "{FORMAT}"')
        if (version := _get(document, "version", int)) < 1:
            raise ValueError(f"there is no format version {version}")
        if version > VERSION:
            raise LayoutError(
                f"This layout has format version {version}, and this typelayout reads versions "
                f"1 to {VERSION}. Upgrade it."
            )
        return _decode_graph(_get(document, "nodes", list))
    except LayoutError:
        raise
    except (ValueError, RecursionError) as error:
        raise LayoutError(
            f"This is not a valid layout: {error}. Write it again with typelayout.dumps."
        ) from None


def _encode(layout: Layout, edges: Iterator[int]) -> Json:
    node = _encode_bytes(layout, edges)
    if isinstance(layout, Function):
        node["parameters"] = [{"type": next(edges)} for _ in layout.parameters]
        node |= {"result": next(edges)} if layout.result else {}
        node["variadic"] = layout.variadic
    return node


def _encode_bytes(layout: Layout, edges: Iterator[int]) -> Json:
    match layout:
        case Scalar(kind, size, align, order, name):
            return {"kind": kind, "size": size, "align": align, "byte_order": order, "name": name}
        case Array(_, length):
            return {"kind": "array", "element": next(edges), "length": length}
        case Struct(fields, size, align, name) | Union(fields, size, align, name):
            return {
                "kind": "struct" if isinstance(layout, Struct) else "union",
                "size": size,
                "align": align,
                "name": name,
                "fields": [
                    {"name": f.name, "offset": f.offset, "type": next(edges)} for f in fields
                ],
            }
        case Enum(_, values, name):
            return {"kind": "enum", "base": next(edges), "name": name, "values": dict(values)}
        case BitField(_, shift, width):
            return {"kind": "bits", "base": next(edges), "shift": shift, "width": width}
        case Pointer(_, const):
            return {"kind": "pointer", "target": next(edges), "const": const}
        case Opaque(size, align, name):
            return {"kind": "opaque", "size": size, "align": align, "name": name}
    raise TypeError(f"{type(layout).__name__} is no kind of layout.")


def _decode_graph(nodes: Sequence[Json]) -> Layout:
    if not nodes:
        raise ValueError("it has no nodes")
    last = len(nodes) - 1
    parts = {position: _parts(node, last) for position, node in enumerate(nodes)}
    layouts: dict[int, Layout] = {}
    try:
        for position in graphlib.TopologicalSorter(parts).static_order():
            layouts[position] = _decode(nodes[position], [layouts[n] for n in parts[position]])
    except graphlib.CycleError:
        raise ValueError("a type contains itself") from None
    pointers = {n: layout for n, layout in layouts.items() if isinstance(layout, Pointer)}
    for position, pointer in pointers.items():
        pointer.tie(_not_bit_field(layouts[_number(nodes[position], "target", 0, last)]))
    for pointer in pointers.values():
        unwrapped(pointer)  # This raises for a cycle that passes through no struct.
    return layouts[0]


def _parts(node: Json, last: int) -> list[int]:
    """Return the positions of the nodes that this one holds by value."""
    match _get(node, "kind", str):
        case "array":
            return [_number(node, "element", 0, last)]
        case "enum" | "bits":
            return [_number(node, "base", 0, last)]
        case "struct" | "union":
            return [_number(field, "type", 0, last) for field in _get(node, "fields", list)]
        case "opaque" if "parameters" in node:
            parameters = [_number(each, "type", 0, last) for each in _get(node, "parameters", list)]
            return parameters + ([_number(node, "result", 0, last)] if "result" in node else [])
    return []


def _decode(node: Json, parts: Sequence[Layout]) -> Layout:
    match node["kind"]:
        case "array":
            most = MAX_SIZE // max(parts[0].size, 1)
            return Array(_not_bit_field(parts[0]), _number(node, "length", 0, most))
        case "struct" | "union":
            size = _number(node, "size", 0, MAX_SIZE)
            fields = tuple(
                Field(_get(field, "name", str), _number(field, "offset", 0, size - part.size), part)
                for field, part in zip(node["fields"], parts, strict=True)
            )
            record = Struct if node["kind"] == "struct" else Union
            return record(fields, size, _align(node), _get(node, "name", str))
        case "enum":
            named = _get(node, "values", dict)
            values = tuple((name, _number(named, name, -(1 << 127), 1 << 128)) for name in named)
            return Enum(_integer(parts[0]), values, _get(node, "name", str))
        case "bits":
            base = parts[0] if isinstance(parts[0], Enum) else _integer(parts[0])
            width = _number(node, "width", 1, 8 * base.size)
            return BitField(base, _number(node, "shift", 0, 7), width)
        case "pointer":
            return Pointer(Opaque(), _get(node, "const", bool))
        case "opaque" if "parameters" in node:
            types = list(map(_not_bit_field, parts))
            result = types.pop() if "result" in node else None
            name, variadic = _get(node, "name", str), _get(node, "variadic", bool)
            return Function(name=name, parameters=tuple(types), result=result, variadic=variadic)
        case "opaque":
            return Opaque(_number(node, "size", 0, MAX_SIZE), _align(node), _get(node, "name", str))
    size, order = _get(node, "size", int), _get(node, "byte_order", str)
    if size not in SCALAR_SIZES.get(node["kind"], ()) or order not in ("little", "big"):
        raise ValueError(f"there is no {order}-endian {node['kind']!r} of {size} bytes")
    return Scalar(node["kind"], size, _align(node), node["byte_order"], _get(node, "name", str))


def _not_bit_field(layout: Layout) -> Layout:
    if isinstance(layout, BitField):
        raise ValueError("a bit-field stands outside a struct")
    return layout


def _integer(layout: Layout) -> Scalar:
    if not isinstance(layout, Scalar) or layout.kind not in ("bool", "char", "int", "uint"):
        raise ValueError("an enum or a bit-field is not based on an integer")
    return layout


def _align(node: Json) -> int:
    align = _number(node, "align", 1, 1 << 30)
    if align.bit_count() != 1:
        raise ValueError(f"the alignment {align} is no power of two")
    return align


def _number(node: Json, key: str, least: int, most: int) -> int:
    number = _get(node, key, int)
    if not least <= number <= most:
        raise ValueError(f'"{key}" is {number}, outside {least} to {most}')
    return number


def _get(node: object, key: str, expected: type[T]) -> T:
    value = node.get(key) if isinstance(node, dict) else None
    if type(value) is not expected:
        raise ValueError(f'"{key}" is missing, or no {expected.__name__}')
    if isinstance(value, str):
        value.encode()  # This raises for a lone surrogate, which JSON allows.
    return value
