"""The tree of DWARF debugging information entries (DIEs).

pyelftools decodes each entry. The traversal is our own, because it must terminate on damaged input,
and should not keep all the entries of a large library in memory.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import os
from collections.abc import Iterator
from typing import Any

from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.typeunit import TypeUnit

from kernelabi import elf
from kernelabi.dwarf.escapes import Restore
from kernelabi.dwarf.sections import Sections
from kernelabi.errors import Error

RECORDS = ("structure_type", "class_type", "union_type")
POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")

_QUALIFIERS = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_LONGEST_CHAIN = 1024  # the most typedefs, qualifiers or specifications to follow
_TYPES_SECTION = 1 << 62  # This keeps the offsets in DWARF 4's `.debug_types` distinct.


class Die:
    """One entry, with tags and attributes named without their prefixes."""

    def __init__(self, die: DIE, unit: DebugUnit) -> None:
        self._die = die
        self._attributes = die.attributes
        self.unit = unit
        self.offset: int = unit.base + die.offset  # This identifies it; names are not unique.
        self.tag: str = str(die.tag).removeprefix("DW_TAG_")

    def get(self, attribute: str, default: Any = None) -> Any:
        found = self._attributes.get(f"DW_AT_{attribute}")
        return default if found is None else found.value

    def is_constant(self, attribute: str) -> bool:
        form = self._attributes[f"DW_AT_{attribute}"].form
        return "data" in form or form == "DW_FORM_implicit_const"

    def text(self, attribute: str) -> str:
        found = self.get(attribute)
        return found.decode(errors="replace") if isinstance(found, bytes) else ""

    def follow(self, attribute: str) -> Die | None:
        found = self._attributes.get(f"DW_AT_{attribute}")
        return None if found is None else self.unit.referred_to(found.form, found.raw_value)

    def source_of(self, attribute: str) -> Die:
        """Finds the entry that has `attribute`: this one, its specification or its origin."""
        die = self
        for _ in range(_LONGEST_CHAIN):
            if f"DW_AT_{attribute}" in die._attributes:
                return die
            if not (earlier := die.follow("abstract_origin") or die.follow("specification")):
                return die
            die = earlier
        raise RecursionError("an entry completes itself")

    @functools.cached_property
    def name(self) -> str:
        return self.unit.restore(self.source_of("name").text("name"))

    @property
    def symbol(self) -> str:
        """The linker's name for a function or a variable."""
        attributes = ("linkage_name", "MIPS_linkage_name")
        return next(filter(None, (self.source_of(s).text(s) for s in attributes)), self.name)

    @property
    def size(self) -> int:
        return int(self.get("byte_size", 0))

    @functools.cached_property
    def type(self) -> Die:
        """The entry's type. `void` is an unspecified type, as in CUDA, although GCC omits it."""
        found = self.source_of("type").follow("type")
        return _Void(self.unit) if found is None else found.follow("signature") or found

    @property
    def aliases(self) -> list[Die]:
        """The chain from this type through its typedefs and qualifiers to the real type."""
        chain = [self]
        while chain[-1].tag in _QUALIFIERS:
            if len(chain) > _LONGEST_CHAIN:
                raise RecursionError("a typedef stands for itself")
            chain.append(chain[-1].type)
        return chain

    @property
    def is_reference(self) -> bool:
        """Whether a parameter is a C++ reference."""
        return self.type.aliases[-1].tag in ("reference_type", "rvalue_reference_type")

    @property
    def returns_void(self) -> bool:
        returned = self.type.aliases[-1]
        return returned.tag == "unspecified_type" and returned.name in ("", "void")

    def has_qualifier(self, qualifier: str) -> bool:
        """Whether a parameter itself, not its target, is "const", "volatile" or "restrict"."""
        return any(alias.tag == f"{qualifier}_type" for alias in self.type.aliases)

    @property
    def place(self) -> tuple[str | None, int | None]:
        """The file and line that declare it."""
        named = self.source_of("decl_file")
        line = self.source_of("decl_line").get("decl_line")
        return named.unit.files.get(named.get("decl_file")), line or None

    def children(self, *tags: str) -> Iterator[Die]:
        position = self._die.offset + self._die.size
        while self._die.has_children and (child := self.unit.decode(position)).tag is not None:
            if (die := Die(child, self.unit)).tag in tags:
                yield die
            position = self.unit.after(child)


class _Void(Die):
    def __init__(self, unit: DebugUnit) -> None:
        self._attributes = {}
        self.unit = unit
        self.offset = -1
        self.tag = "unspecified_type"

    def children(self, *tags: str) -> Iterator[Die]:
        return iter(())


class DebugUnit:
    """The entries of one source file, or of one type that several share."""

    def __init__(self, unit: Any, tree: Tree) -> None:
        self._unit = unit
        self._tree = tree
        self.restore = tree.restore
        self._referred_to: dict[int, Die] = {}
        self._stream = unit.get_top_DIE().stream
        self.base = _TYPES_SECTION if isinstance(unit, TypeUnit) else 0
        self.start: int = unit.cu_offset
        self.root = Die(unit.get_top_DIE(), self)

    def decode(self, position: int) -> DIE:
        return DIE(self._unit, self._stream, position)

    def after(self, die: DIE) -> int:
        """Returns the offset of the next sibling of a decoded entry."""
        depth = 0
        while True:
            position: int = die.offset + die.size
            if die.tag is None:
                depth -= 1
            elif sibling := die.attributes.get("DW_AT_sibling"):
                position = max(position, self.start + sibling.raw_value)
            elif die.has_children:
                depth += 1
            if depth <= 0:
                return position
            die = self.decode(position)

    def referred_to(self, form: str, value: int) -> Die:
        match form.removeprefix("DW_FORM_"):
            case "ref_sig8":
                return self._tree.signed(value)
            case "ref_addr":
                return self._tree.at(value)
            case "ref1" | "ref2" | "ref4" | "ref8" | "ref_udata":
                return self.at(self.start + value)
        raise ValueError("it refers to another file, as dwz makes it do")

    def at(self, position: int) -> Die:
        if position not in self._referred_to:
            self._referred_to[position] = Die(self.decode(position), self)
        return self._referred_to[position]

    @functools.cached_property
    def files(self) -> dict[int, str]:
        """The source files by number. DWARF 5 counts them from 0, and DWARF 4 from 1."""
        info = self._unit.dwarfinfo
        program = info.debug_line_sec and info.line_program_for_CU(self._unit)
        if not program:
            return {}
        first = int(program["version"] < 5)
        folders = [b""] * first + list(program["include_directory"] or ())
        working = self.root.get("comp_dir", b"")
        paths = (
            os.path.join(working, folders[file.dir_index], file.name)  # noqa: PTH118
            for file in program["file_entry"] or ()
        )
        return {n: os.fsdecode(os.path.normpath(path)) for n, path in enumerate(paths, first)}


class Tree:
    """All the units of one file."""

    def __init__(self, sections: Sections, restore: Restore = str) -> None:
        self.restore = restore
        given = {
            f"debug_{name}_sec": DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
            for name, data in sections.items()
        }
        absent = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
        config = DwarfConfig(little_endian=True, machine_arch="x64", default_address_size=8)
        self._info = DWARFInfo(**(absent | given | {"config": config}))
        self.units: list[DebugUnit] = []
        self._starting_at: dict[int, DebugUnit] = {}
        self._signed: dict[int, tuple[DebugUnit, int]] = {}
        if not (sections.get("info") and sections.get("abbrev")):
            return
        for decoded in (*self._info.iter_CUs(), *self._info.iter_TUs()):
            self.units.append(unit := DebugUnit(decoded, self))
            self._starting_at[unit.base + unit.start] = unit
            signature = decoded.header.get("signature") or decoded.header.get("type_signature")
            if signature:
                self._signed[signature] = unit, unit.start + decoded["type_offset"]

    def top_level(self, *tags: str) -> Iterator[Die]:
        return (die for unit in self.units for die in unit.root.children(*tags))

    def in_namespaces(self, *tags: str) -> Iterator[Die]:
        """Works like `top_level`, but also enters namespaces, except for the standard library's."""
        scopes = [unit.root for unit in self.units]
        for die in (die for scope in scopes for die in scope.children("namespace", *tags)):
            if die.tag != "namespace":
                yield die
            elif die.name != "std":
                scopes.append(die)

    def at(self, position: int) -> Die:
        return self._starting_at[self._info.get_CU_containing(position).cu_offset].at(position)

    def signed(self, signature: int) -> Die:
        unit, position = self._signed[signature]
        return unit.at(position)


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Reports any exception raised inside as damage to the file called `name`.

    On damaged input, pyelftools raises nearly every built-in exception.
    """
    try:
        yield
    except Error:
        raise
    except Exception as error:
        why = f"its debug information cannot be read ({type(error).__name__}: {error})"
        raise elf.damaged(name, why) from error
