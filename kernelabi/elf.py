"""The sections and symbols of a 64-bit little-endian ELF file: a library, or a GPU's code.

Every offset is checked against the file, and nothing is unpacked past a limit. The three tables are
read with `struct`, since one library may hold thousands of cubins and a million symbols.
"""

from __future__ import annotations

import contextlib
import functools
import mmap
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi.errors import BinaryError

MAGIC = b"\x7fELF"
MAX_UNPACKED = 1 << 30  # the most bytes in one compressed section or fatbin member

RELOCATABLE, SHARED = 1, 3  # types of file
CUDA, AMDGPU = 190, 224  # machines
OBJECT, FUNCTION, INDIRECT_FUNCTION = 1, 2, 10  # types of symbol
SYMBOLS, NOTES, DYNAMIC_SYMBOLS = 2, 7, 11  # types of section

_HEADER = struct.Struct("<8xB7xHH12xQQI2xHH2xHH")
_SECTION = struct.Struct("<IIQQQQII16x")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_COMPRESSION = struct.Struct("<I4xQ8x")
_RELOCATIONS, _NO_BITS, _LONG_INDICES, _VERSIONS = 4, 8, 18, 0x6FFFFFFF
_OUTDATED = 0x8000
_COMPRESSED = 0x800
_MOST_SHARING = 64  # Names may overlap, but must not be able to exhaust memory.
_ESCAPED_INDEX = 0xFFFF
_CODECS = {1: "zlib", 2: "zstd"}
# The width of each absolute relocation, by machine: x86-64, AArch64 and 64-bit PowerPC.
_ABSOLUTE = {62: {1: 8, 10: 4}, 183: {257: 8, 258: 4}, 21: {38: 8, 1: 4}}


class Section(NamedTuple):
    number: int
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Symbol(NamedTuple):
    name: str
    type: int
    is_global: bool  # or weak
    other: int  # visibility, and machine-specific flags
    section: int  # 0 if it is undefined
    value: int
    size: int


class ElfFile:
    """An ELF file. Malformed data raises `BinaryError`, with `name` in the message."""

    def __init__(self, data: bytes | memoryview, name: str) -> None:
        self.name = name
        self._data = memoryview(data)
        if bytes(self._data[:4]) != MAGIC:
            raise BinaryError(f"{name} is not an ELF file, as Linux's libraries and cubins are.")
        header = bytes(self._bytes(0, _HEADER.size))
        if header[4:6] != b"\2\1":
            raise BinaryError(f"{name} is not 64-bit and little-endian, so it cannot be read.")
        self.abi_version, self.type, self.machine, *fields = _HEADER.unpack(header)
        segments, start, self.flags, segment_size, segment_count, count, names = fields
        self._bytes(segments, segment_size * segment_count)
        self.sections = self._sections(start, count, names) if start else []
        self._by_name = {section.name: section for section in reversed(self.sections)}

    def section(self, name: str) -> Section | None:
        return self._by_name.get(name)

    def contents(self, section: Section) -> memoryview:
        """Returns the section's bytes, unpacked if they are compressed."""
        if section.type == _NO_BITS:
            return memoryview(b"")
        data = self._bytes(section.offset, section.size)
        if section.flags & _COMPRESSED and len(data) >= _COMPRESSION.size:
            codec, size = _COMPRESSION.unpack_from(data)
            return unpack(_CODECS.get(codec, "?"), data[_COMPRESSION.size :], size, self.name)
        if section.name.startswith(".zdebug") and bytes(data[:4]) == b"ZLIB":
            return unpack("zlib", data[12:], int.from_bytes(data[4:12], "big"), self.name)
        return data

    def relocated(self, section: Section) -> bytes:
        """Returns the section's bytes with an object file's relocations applied."""
        data = bytearray(self.contents(section))
        if (relocations := self._relocations.get(section.number)) is None:
            return bytes(data)
        widths, symbols = _ABSOLUTE.get(self.machine, {}), self._linker_symbols
        for offset, kind, symbol, addend in self._rows(relocations, _RELOCATION):
            if width := widths.get(kind):
                if symbol >= len(symbols) or offset + width > len(data):
                    raise damaged(self.name, f"a relocation lies outside {section.name}")
                value = (symbols[symbol].value + addend) % (1 << 8 * width)
                data[offset : offset + width] = value.to_bytes(width, "little")
        return bytes(data)

    def dynamic_relocations(self) -> Iterator[tuple[int, ...]]:
        """Yields the address, type, symbol and addend of each that a loader is to apply."""
        table = self.section(".rela.dyn")
        return self._rows(table, _RELOCATION) if table else iter(())

    def symbols(self, kind: int = SYMBOLS) -> list[Symbol]:
        table = next((section for section in self.sections if section.type == kind), None)
        if table is None:
            return []
        rows = list(self._rows(table, _SYMBOL))
        names = self._names(self.contents(self.numbered(table.link)), rows)
        symbols = [
            Symbol(names[name], info & 0xF, info >> 4 != 0, *rest) for name, info, *rest in rows
        ]
        beside = {each.type: each for each in self.sections if each.link == table.number}
        if _LONG_INDICES in beside:
            indices = self._rows(beside[_LONG_INDICES], struct.Struct("<I"))
            symbols = [
                symbol._replace(section=index) if symbol.section == _ESCAPED_INDEX else symbol
                for symbol, (index,) in zip(symbols, indices, strict=False)
            ]
        if _VERSIONS in beside:  # Keep only the default version of each symbol.
            versions = self._rows(beside[_VERSIONS], struct.Struct("<H"))
            symbols = [s for s, (n,) in zip(symbols, versions, strict=False) if not n & _OUTDATED]
        return symbols

    def require_whole(self, sections: Iterable[Section]) -> None:
        for section in sections:
            if section.type != _NO_BITS:
                self._bytes(section.offset, section.size)

    def numbered(self, number: int) -> Section:
        if number >= len(self.sections):
            raise damaged(self.name, f"it refers to a section {number}, which it lacks")
        return self.sections[number]

    @functools.cached_property
    def _linker_symbols(self) -> list[Symbol]:
        return self.symbols()

    @functools.cached_property
    def _relocations(self) -> dict[int, Section]:
        """The relocation sections by target section. A linked file's are already applied."""
        if self.type != RELOCATABLE:
            return {}
        return {section.info: section for section in self.sections if section.type == _RELOCATIONS}

    def _sections(self, start: int, count: int, names: int) -> list[Section]:
        # Numbers that do not fit in the file's header are kept in that of section 0.
        *_, long_count, long_names, _ = _SECTION.unpack(self._bytes(start, _SECTION.size))
        names = long_names if names == _ESCAPED_INDEX else names
        rows = list(_SECTION.iter_unpack(self._bytes(start, (count or long_count) * _SECTION.size)))
        if names >= len(rows):
            raise damaged(self.name, "the names of its sections are missing")
        named = self._names(self._bytes(*rows[names][4:6]), rows)
        return [Section(number, named[name], *rest) for number, (name, *rest) in enumerate(rows)]

    def _rows(self, table: Section, row: struct.Struct) -> Iterator[tuple[int, ...]]:
        data = self.contents(table)
        if len(data) % row.size:
            raise damaged(self.name, f"{table.name} ends in the middle of a row")
        return row.iter_unpack(data)

    def _bytes(self, offset: int, size: int) -> memoryview:
        if offset + size > len(self._data):
            raise damaged(self.name, "it is cut short")
        return self._data[offset : offset + size]

    def _names(self, table: memoryview, rows: Sequence[tuple[int, ...]]) -> dict[int, str]:
        """Reads the name of each section or symbol, by its offset in the string table."""
        strings, room, names = bytes(table), _MOST_SHARING * len(table), {}
        for start in {row[0] for row in rows}:
            end = strings.find(0, start)
            room -= end - start
            if end < 0 or room < 0:
                raise damaged(self.name, "a name has no end")
            names[start] = strings[start:end].decode(errors="replace")
        return names


def mapped(path: Path) -> memoryview:
    """Maps a file into memory, so that only the parts that are used are read."""
    # An empty file cannot be mapped.
    with path.open("rb") as file, contextlib.suppress(ValueError):
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return memoryview(b"")


def damaged(name: str, why: str) -> BinaryError:
    return BinaryError(f"{name} is damaged: {why}. Build or copy it again.")


def room_to_unpack(container: memoryview) -> int:
    """The most bytes that all the members of a fatbin or a bundle may unpack to."""
    return MAX_UNPACKED + 100 * len(container)


def unpack(codec: str, packed: memoryview, size: int, name: str) -> memoryview:
    """Decompresses exactly `size` bytes, and stops early if the data would give more."""
    import lz4.block
    import zstandard

    if size > MAX_UNPACKED:
        raise BinaryError(
            f"{name} has a part that unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED:,}."
        )
    try:
        match codec:
            case "zlib":
                data = zlib.decompressobj().decompress(packed, size + 1)
            case "zstd":
                data = zstandard.ZstdDecompressor().stream_reader(packed).read(size + 1)
            case "lz4":
                data = lz4.block.decompress(packed, uncompressed_size=size)
            case _:
                raise damaged(name, "a part is compressed in an unknown way")
    except (zlib.error, zstandard.ZstdError, lz4.block.LZ4BlockError) as error:
        raise damaged(name, f"a compressed part does not unpack ({error})") from None
    if len(data) != size:
        raise damaged(name, "a compressed part has another size than it states")
    return memoryview(data)
