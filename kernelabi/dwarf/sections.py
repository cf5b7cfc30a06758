"""Debug sections as bytes, by their names without ".debug_": "info", "abbrev", "str" and so on."""

from __future__ import annotations

import re
from collections.abc import Mapping

from kernelabi.elf import ElfFile
from kernelabi.errors import BinaryError

Sections = Mapping[str, bytes]

MAX_BYTES = 1 << 30  # of all the sections that are read, once unpacked

_DATA = re.compile(r"^\.b(\d+) (.*)", re.MULTILINE)
_NEEDED = re.compile(
    r"\.z?debug_(info|types|abbrev|str|str_offsets|line|line_str|addr|loclists|rnglists)"
)
_IN_A_GROUP = 0x200


def of_elf(file: ElfFile) -> Sections:
    """An object file may have a section for each type unit. Those go after the main one."""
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
    """The compiler writes them as data directives, so nothing has to be assembled."""
    return {name: _directives(ptx, name) for name in ("info", "abbrev")}


def _directives(ptx: str, name: str) -> bytes:
    body = re.search(rf"\.section\s+\.debug_{name}\s*\{{([^}}]*)", ptx)
    data = bytearray()
    for bits, values in _DATA.findall(body[1] if body else ""):
        if bits == "8":
            data.extend(map(int, values.split(",")))
        else:  # a label is an address or the start of a section, and no type depends on either
            value = int(values) if values.isdigit() else 0
            data += value.to_bytes(int(bits) // 8, "little")
    return bytes(data)
