"""Extracts DWARF sections as bytes from an ELF file or from PTX.

They are keyed by name without ".debug_": "info", "abbrev", "str" and so on.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from kernelabi.artifact import Artifact
from kernelabi.elf import ElfFile
from kernelabi.errors import BinaryError

Sections = Mapping[str, bytes]

MAX_BYTES = 1 << 30  # the limit for all sections together, once unpacked

_DATA = re.compile(r"^\.b(\d+) (.*)", re.MULTILINE)
_NEEDED = re.compile(
    r"\.z?debug_(info|types|abbrev|str|str_offsets|line|line_str|addr|loclists|rnglists)"
)
_IN_A_GROUP = 0x200


def of_artifact(code: Artifact, name: str) -> Sections:
    return of_ptx(code.text) if code.format == "ptx" else of_elf(ElfFile(code.data, name))


def of_elf(file: ElfFile) -> Sections:
    """Joins an object file's separate sections for type units after the main section."""
    parts: dict[str, list[bytes]] = {}
    total = 0
    for section in sorted(file.sections, key=lambda section: section.flags & _IN_A_GROUP):
        if needed := _NEEDED.fullmatch(section.name):
            parts.setdefault(needed[1], []).append(file.relocated(section))
            if (total := total + len(parts[needed[1]][-1])) > MAX_BYTES:
                raise BinaryError(
                    f"{file.name} has more than {MAX_BYTES:,} bytes of debug information, which "
                    "is the limit. Use -g only on the files that define its exported functions."
                )
    return {name: b"".join(each) for name, each in parts.items()}


def of_ptx(ptx: str) -> Sections:
    """Decodes the data directives in which PTX holds the sections, without assembling it."""
    return {name: _directives(ptx, name) for name in ("info", "abbrev")}


def _directives(ptx: str, name: str) -> bytes:
    body = re.search(rf"\.section\s+\.debug_{name}\s*\{{([^}}]*)", ptx)
    data = bytearray()
    for bits, values in _DATA.findall(body[1] if body else ""):
        if bits == "8":
            data.extend(map(int, values.split(",")))
        else:  # A label is an address or a section's start. No type depends on either.
            value = int(values) if values.isdigit() else 0
            data += value.to_bytes(int(bits) // 8, "little")
    return bytes(data)
