"""Reads and writes clang's offload bundles, in which hipcc keeps a code object for each target.

A bundle opens with a magic string and a count. Then comes each entry's offset, size and name. A
compressed bundle is a header of its own, and then a whole bundle in zlib or zstd. A library has one
bundle for each source file, with zeros between them.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence

from kernelabi import elf
from kernelabi.artifact import Artifact
from kernelabi.errors import BinaryError

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"

_COUNT = struct.Struct(f"<{len(MAGIC)}xQ")
_ENTRY = struct.Struct("<QQQ")
_VERSION = struct.Struct("<4xHH")  # and the codec
# By version: the size of the whole, and that of the bundle once it is unpacked.
_SIZES = {2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}
_CODECS = {0: "zlib", 1: "zstd"}
_HOST = b"host-x86_64-unknown-linux-gnu-"
_DEVICE = b"hipv4-amdgcn-amd-amdhsa--"
_ALIGNMENT = 4096
_CONTENTS = re.compile(rb"[^\0]")


def read(data: memoryview, name: str) -> Iterator[list[memoryview]]:
    """Yields the code objects of each bundle. Entries of bitcode, from -fgpu-rdc, are left out."""
    position, room = 0, elf.room_to_unpack(data)
    while start := _CONTENTS.search(data, position):
        rest = data[start.start() :]
        if rest[:4] == COMPRESSED_MAGIC:
            bundle, size = _unpacked(rest, name)
            if (room := room - len(bundle)) < 0:
                raise BinaryError(f"{name} unpacks to far more than its size, so it is not read.")
            entries, _ = _entries(bundle, name)
        else:
            entries, size = _entries(rest, name)
        yield [each for each in entries if each[:4] == elf.MAGIC]
        position = start.start() + size


def write(artifacts: Sequence[Artifact]) -> bytes:
    entries = {_HOST: b""} | {_DEVICE + a.target.arch.encode(): a.data for a in artifacts}
    header, body = bytearray(MAGIC + len(entries).to_bytes(8, "little")), bytearray()
    start = len(header) + sum(_ENTRY.size + len(name) for name in entries)
    for name, data in entries.items():
        body += bytes(-(start + len(body)) % _ALIGNMENT)
        header += _ENTRY.pack(start + len(body), len(data), len(name)) + name
        body += data
    return bytes(header + body)


def _entries(data: memoryview, name: str) -> tuple[list[memoryview], int]:
    """Returns the entries of the bundle that `data` opens with, and the bundle's size."""
    if data[: len(MAGIC)] != MAGIC:
        raise elf.damaged(name, "a bundle of code objects lacks its magic number")
    (count,), position, spans = _fields(_COUNT, data, 0, name), _COUNT.size, []
    for _ in range(count):
        offset, size, name_size = _fields(_ENTRY, data, position, name)
        position += _ENTRY.size + name_size
        spans.append((offset, offset + size))
    entries = []
    for start, end in sorted(spans):
        if start < position or end > len(data):
            raise elf.damaged(name, "its entries overlap, or it is cut short")
        entries.append(data[start:end])
        position = end
    return entries, position


def _unpacked(data: memoryview, name: str) -> tuple[memoryview, int]:
    version, codec = _fields(_VERSION, data, 0, name)
    if (sizes := _SIZES.get(version)) is None:
        raise BinaryError(
            f"{name} is compressed in version {version} of its format, and only 2 and 3 are read. "
            "Build it without --offload-compress."
        )
    whole, size = _fields(sizes, data, 0, name)
    if not sizes.size < whole <= len(data):
        raise elf.damaged(name, "it is cut short")
    return elf.unpack(_CODECS.get(codec, "?"), data[sizes.size : whole], size, name), whole


def _fields(form: struct.Struct, data: memoryview, position: int, name: str) -> tuple[int, ...]:
    if position + form.size > len(data):
        raise elf.damaged(name, "it is cut short")
    return form.unpack_from(data, position)
