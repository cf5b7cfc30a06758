"""Reads and writes kernelabi.lock: each source's interface, as TOML with one line for each field.

A type is written as prefixes and a name, such as `*const [3]f32`. The name is a standard scalar's
or a key of the source's `types` table.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from kernelabi.findings import Failure
from kernelabi.project.settings import read_toml, toml_string
from kernelabi.tools.lockfile import interface
from kernelabi.tools.lockfile.interface import (
    Argument,
    FunctionInterface,
    Interface,
    KernelInterface,
)
from typelayout import Array, BitField, Enum, Field, Layout, Opaque, Pointer, Scalar, Struct, Union
from typelayout.model import within_depth

T = TypeVar("T")
Table = dict[str, Any]

VERSION = 2
_SINCE_VERSION_2 = {"index-ndim", "cooperative"}  # These are keys of a kernel.
_LIMIT_TYPES: dict[str, type] = {"block": list, "cooperative": bool}  # The others are integers.
_OPENING = "# Written by `kernelabi lock`. Commit it, and `kernelabi check --locked` guards it.\n"
_RECORDS = {"struct": Struct, "union": Union}
_PREFIX = re.compile(r"\*(mut|const) |\[([0-9]{1,18})\]")
_STANDARD: dict[str, Layout] = {
    **{f"i{8 * n}": Scalar("int", n, n) for n in (1, 2, 4, 8, 16)},
    **{f"u{8 * n}": Scalar("uint", n, n) for n in (1, 2, 4, 8, 16)},
    **{f"f{8 * n}": Scalar("float", n, n) for n in (2, 4, 8)},
    "bf16": Scalar("bfloat", 2, 2),
    "bool": Scalar("bool", 1, 1),
    "char": Scalar("char", 1, 1),
    "void": Opaque(),
}
_STANDARD_NAMES = {
    (s.kind, s.size, s.align, s.byte_order): name
    for name, s in _STANDARD.items()
    if isinstance(s, Scalar)
}


def read(file: Path) -> dict[str, Table]:
    """Returns each source's raw table, for `decode`."""
    if not file.exists():
        raise Failure("There is no lockfile. `kernelabi lock` writes it.", file)
    try:
        document = read_toml(file)
    except Failure as failure:
        raise _damaged(failure, file, failure.line) from None
    version, sources = document.get("version"), document.get("sources")
    if type(version) is int and version > VERSION:
        raise Failure(
            f"It has format version {version}, and this kernelabi reads versions 1 to "
            f"{VERSION}. Upgrade kernelabi.",
            file,
        )
    if type(version) is not int or version < 1 or not isinstance(sources, dict):
        raise _damaged("It lacks its `version` or its `sources`.", file)
    return sources


def _damaged(problem: object, file: Path, line: int | None = None) -> Failure:
    advice = "Restore it, or delete it and run `kernelabi lock`."
    return Failure(f"The lockfile is damaged. {problem} {advice}", file, line)


def dumps(sources: Mapping[str, Table]) -> str:
    """Writes the oldest version that can hold the sources, so that earlier releases read it."""
    keys = {key for each in sources.values() for k in each.get("kernels", {}).values() for key in k}
    version = 2 if keys & _SINCE_VERSION_2 else 1
    tables = (_lines(("sources", name), sources[name]) for name in sorted(sources))
    return f"{_OPENING}version = {version}\n" + "".join(f"{line}\n" for t in tables for line in t)


def encode(described: Interface) -> Table:
    names = _TypeNames(described)
    table = {
        "kernels": {
            name: {"parameters": [names.argument(a) for a in kernel.arguments], **kernel.limits}
            for name, kernel in described.kernels.items()
        },
        "functions": {
            name: names.function(each) if each else {} for name, each in described.functions.items()
        },
        "variables": {name: names.format(layout) for name, layout in described.variables.items()},
        "declared": {name: names.format(layout) for name, layout in described.types.items()},
        "types": names.definitions(),
    }
    return {section: entries for section, entries in table.items() if entries}


def decode(table: object, file: Path) -> Interface:
    try:
        return _interface(table)
    except ValueError as error:
        raise _damaged(error, file) from None


def _interface(table: object) -> Interface:
    sections = {"kernels", "functions", "variables", "declared", "types"}
    if not isinstance(table, dict) or not sections.issuperset(table):
        raise ValueError(f"A source is a table of {', '.join(sorted(sections))}.")
    kernels, functions, variables, declared, types = (
        _get(table, key, dict, {})
        for key in ("kernels", "functions", "variables", "declared", "types")
    )
    reader = _TypeReader(types)
    return Interface(
        {name: _kernel(_get(kernels, name, dict), reader) for name in kernels},
        {name: reader.read(_get(variables, name, str)) for name in variables},
        {name: reader.read(_get(declared, name, str)) for name in declared},
        {
            name: _function(each, reader) if (each := _get(functions, name, dict)) else None
            for name in functions
        },
    ).merged()


class _TypeNames:
    """Gives each type of an interface a name of its own, the same in every run."""

    def __init__(self, described: Interface) -> None:
        self._names: dict[int, str] = {}
        self._named: dict[str, Layout] = {}
        self._uses = Counter(list(_STANDARD))
        self._hints = {id(layout): name for name, layout in described.types.items()}
        for layout in described.layouts():
            if not isinstance(layout, Array | Pointer | BitField):
                self._name(layout)

    def format(self, layout: Layout) -> str:
        prefixes = ""
        while isinstance(layout, Array | Pointer):
            if isinstance(layout, Array):
                prefixes, layout = f"{prefixes}[{layout.length}]", layout.element
            else:
                prefixes += "*const " if layout.const else "*mut "
                layout = layout.target
        return prefixes + self._name(layout)

    def argument(self, argument: Argument) -> Table:
        form = {"as": argument.form} if argument.form else {}
        return {"name": argument.name, "type": self.format(argument.layout), **form}

    def function(self, function: FunctionInterface) -> Table:
        callbacks = {name: self.function(each) for name, each in function.callbacks.items()}
        return {
            "parameters": [self.argument(each) for each in function.arguments],
            "result": self.format(function.result),
            **({"variadic": True} if function.variadic else {}),
            **({"callbacks": callbacks} if callbacks else {}),
        }

    def definitions(self) -> Table:
        return {name: self._definition(self._named[name]) for name in sorted(self._named)}

    def _name(self, layout: Layout) -> str:
        if id(layout) not in self._names:
            name = self._names[id(layout)] = _standard_name(layout) or self._new_name(layout)
            for member in layout.fields:
                hint = f"{name.partition('#')[0]}.{member.name or 'anonymous'}"
                self._hints.setdefault(id(interface.core(member.layout)), hint)
        return self._names[id(layout)]

    def _new_name(self, layout: Layout) -> str:
        own = getattr(layout, "name", "") or self._hints.get(id(layout), "unnamed")
        name = re.sub(r"^[*\[]|#", "_", own)
        self._uses[name] += 1
        if self._uses[name] > 1:  # Debug information omits namespaces, so names may clash.
            name += f"#{self._uses[name]}"
        self._named[name] = layout
        return name

    def _definition(self, layout: Layout) -> Table:
        if isinstance(layout, Enum):
            values = [{"name": name, "value": value} for name, value in layout.values]
            return {"kind": "enum", "base": self.format(_base_of(layout)), "values": values}
        table: Table = {"kind": type(layout).__name__.lower()}
        table |= {"size": layout.size, "align": layout.align}
        if isinstance(layout, Scalar):
            table |= {"holds": layout.kind, "order": layout.byte_order}
        if isinstance(layout, Struct | Union):
            table["fields"] = [self._field(member) for member in layout.fields]
        return table

    def _field(self, member: Field) -> Table:
        layout, bits = member.layout, {}
        if isinstance(layout, BitField):
            bits = {"shift": layout.shift, "width": layout.width}
            layout = layout.base
        return {"offset": member.offset, "name": member.name, "type": self.format(layout), **bits}


def _base_of(enum: Enum) -> Layout:
    """Normalises a plain enum's base, which is signed in NVRTC and unsigned in nvcc."""
    fits = enum.size == 4 and all(value < 2**31 for _, value in enum.values)
    return _STANDARD["i32"] if fits else enum.base


def _standard_name(layout: Layout) -> str | None:
    if isinstance(layout, Scalar):
        return _STANDARD_NAMES.get((layout.kind, layout.size, layout.align, layout.byte_order))
    return (
        "void" if isinstance(layout, Opaque) and (layout.size, layout.name) == (0, "void") else None
    )


class _TypeReader:
    def __init__(self, definitions: Table) -> None:
        self._definitions = definitions
        self._known = dict(_STANDARD)
        self._untied: list[tuple[Pointer, str]] = []

    def read(self, text: str) -> Layout:
        layout = self._type(text, 0)
        while self._untied:
            pointer, target = self._untied.pop()
            pointer.tie(self._type(target, 0))
        return layout

    def _type(self, text: str, depth: int) -> Layout:
        within_depth(max(depth, text.count("*mut ") + text.count("*const ")))
        prefix = _PREFIX.match(text)
        if prefix is None:
            if text not in self._known:
                definition = _get(self._definitions, text, dict)
                self._known[text] = self._defined(text, definition, depth + 1)
            return self._known[text]
        if prefix[2]:
            return Array(self._type(text[prefix.end() :], depth + 1), int(prefix[2]))
        pointer = Pointer(Opaque(), const=prefix[1] == "const")
        self._untied.append((pointer, text[prefix.end() :]))
        return pointer

    def _defined(self, key: str, table: Table, depth: int) -> Layout:
        kind, name = _get(table, "kind", str), key.partition("#")[0]
        if kind == "enum":
            base = self._type(_get(table, "base", str), depth)
            if not isinstance(base, Scalar):
                raise ValueError(f"The base of `{name}` is no number.")
            values = _get(table, "values", list)
            return Enum(
                base, tuple((_get(v, "name", str), _get(v, "value", int)) for v in values), name
            )
        size, align = _get(table, "size", int), _get(table, "align", int)
        if kind in _RECORDS:
            fields = tuple(self._field(member, depth) for member in _get(table, "fields", list))
            return _RECORDS[kind](fields, size, align, name)
        if kind == "opaque":
            return Opaque(size, align, name)
        if kind != "scalar":
            raise ValueError(f"`{name}` is of no known kind.")
        holds: Any = _get(table, "holds", str)
        order: Any = _get(table, "order", str)
        return Scalar(holds, size, align, order, name)

    def _field(self, table: Table, depth: int) -> Field:
        layout = self._type(_get(table, "type", str), depth)
        if "width" in table:
            if not isinstance(layout, Scalar | Enum):
                raise ValueError("A bit-field is no number.")
            layout = BitField(layout, _get(table, "shift", int), _get(table, "width", int))
        return Field(_get(table, "name", str), _get(table, "offset", int), layout)


def _arguments(table: Table, reader: _TypeReader) -> tuple[Argument, ...]:
    arguments = tuple(
        Argument(_get(p, "name", str), reader.read(_get(p, "type", str)), _get(p, "as", str, ""))
        for p in _get(table, "parameters", list)
    )
    if len({argument.name for argument in arguments}) < len(arguments):
        raise ValueError("Two parameters have one name.")
    return arguments


def _function(table: Table, reader: _TypeReader, depth: int = 0) -> FunctionInterface:
    callbacks = _get(table, "callbacks", dict, {})
    return FunctionInterface(
        _arguments(table, reader),
        reader.read(_get(table, "result", str)),
        _get(table, "variadic", bool, False),
        {
            name: _function(_get(callbacks, name, dict), reader, within_depth(depth + 1))
            for name in callbacks
        },
    )


def _kernel(table: Table, reader: _TypeReader) -> KernelInterface:
    arguments = _arguments(table, reader)
    if not all(type(extent) is int for extent in _get(table, "block", list, [])):
        raise ValueError("`block` is not a list of integers.")
    limits: Table = {
        key: _get(table, key, _LIMIT_TYPES.get(key, int)) for key in table.keys() - {"parameters"}
    }
    return KernelInterface(arguments, limits)


def _get(table: object, key: str, expected: type[T], default: T | None = None) -> T:
    value = table.get(key, default) if isinstance(table, dict) else None
    if type(value) is not expected:
        raise ValueError(f"`{key}` is missing, or is not of type {expected.__name__}.")
    return value


def _lines(path: tuple[str, ...], table: Table) -> Iterator[str]:
    plain = {key: value for key, value in table.items() if not isinstance(value, dict)}
    if plain or not table:
        yield f"\n[{'.'.join(map(_key, path))}]"
    for key, value in plain.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield from (f"{_key(key)} = [", *(f"  {_value(row)}," for row in value), "]")
        else:
            yield f"{_key(key)} = {_value(value)}"
    for key, value in table.items():
        if key not in plain:
            yield from _lines((*path, key), value)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_value(each)}' for key, each in value.items())} }}"
    if isinstance(value, str):
        return toml_string(value)
    return str(value).lower()  # a boolean, an integer, or a list of them
