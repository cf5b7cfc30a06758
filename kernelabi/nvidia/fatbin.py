"""Reads and writes fatbins, which are containers of cubins and PTX for several targets.

A container is a header and its members, and each member is a header and a payload. A host library
holds one container for each source file. The writer produces the same headers as NVIDIA's
`fatbinary`, but keeps the PTX comments that tie kernels to their tables.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelabi import elf
from kernelabi.artifact import Artifact, Format
from kernelabi.errors import BinaryError
from kernelabi.nvidia import targets
from kernelabi.nvidia.cubin import Cubin
from kernelabi.target import Target

MAGIC = (0xBA55ED50).to_bytes(4, "little")

_CONTAINER = struct.Struct("<4sHHQ")
_MEMBER = struct.Struct("<HHIQIIHHI8xQ8xQ")
_OPTIONS = struct.Struct("<II")
_FORMATS: dict[int, Format] = {1: "ptx", 2: "cubin"}
_LINUX_64_BIT = 0x11
_CODECS = {0x2000: "lz4", 0x8000: "zstd"}
_SCOPES = {0x100000: "a", 0x200000: "f"}
_HAS_COMPATIBILITY = 0x1000000
_PTX_VERSION = re.compile(rb"^\s*\.version\s+(\d+)\.(\d+)", re.MULTILINE)
_NOT_ZERO = re.compile(rb"[^\0]")


class _Header(NamedTuple):
    kind: int
    version: int
    size: int
    payload_size: int  # with its padding
    packed_size: int  # 0 if the payload is not compressed
    options_offset: int
    minor: int  # the version of the payload's format
    major: int
    architecture: int
    flags: int
    unpacked_size: int


class FatbinMember(NamedTuple):
    format: Format | None  # None for what only the linker can use, such as LTO-IR
    target: str
    payload: memoryview
    codec: str | None
    size: int  # once it is unpacked

    def unpacked(self, name: str) -> Artifact:
        assert self.format is not None
        data = elf.unpack(self.codec, self.payload, self.size, name) if self.codec else self.payload
        code = bytes(data).partition(b"\0")[0] if self.format == "ptx" else bytes(data)
        return Artifact(self.format, Target.named(self.target), code)


def read(data: memoryview, name: str) -> list[list[FatbinMember]]:
    """Returns the members of each container, without unpacking them."""
    containers, position = [], 0
    while found := _NOT_ZERO.search(data, position):  # A linker may pad between containers.
        header = _slice(data, found.start(), _CONTAINER.size, name)
        magic, _, header_size, size = _CONTAINER.unpack(header)
        if magic != MAGIC or header_size < _CONTAINER.size:
            raise elf.damaged(name, "a fatbin's header is missing")
        position = found.start() + header_size + size
        containers.append(list(_members(_slice(data, position - size, size, name), name)))
    total = sum(member.size for members in containers for member in members)
    if total > (limit := elf.room_to_unpack(data)):
        raise BinaryError(f"{name} unpacks to {total:,} bytes, and the limit is {limit:,}.")
    return containers


def write(artifacts: Sequence[Artifact]) -> bytes:
    members = b"".join(map(_member, artifacts))
    return _CONTAINER.pack(MAGIC, 1, _CONTAINER.size, len(members)) + members


def _members(data: memoryview, name: str) -> Iterator[FatbinMember]:
    position = 0
    while position < len(data):
        header = _Header(*_MEMBER.unpack(_slice(data, position, _MEMBER.size, name)))
        if header.size < _MEMBER.size:
            raise elf.damaged(name, "the header of a fatbin's member is too short")
        payload = _slice(data, position + header.size, header.payload_size, name)
        position += header.size + header.payload_size
        codec = next((codec for flag, codec in _CODECS.items() if header.flags & flag), None)
        scope = next((scope for flag, scope in _SCOPES.items() if header.flags & flag), "")
        yield FatbinMember(
            _FORMATS.get(header.kind),
            f"sm_{header.architecture}{scope}",
            payload[: header.packed_size] if codec else payload,
            codec,
            header.unpacked_size if codec else len(payload),
        )


def _slice(data: memoryview, start: int, size: int, name: str) -> memoryview:
    if start + size > len(data):
        raise elf.damaged(name, "it is cut short")
    return data[start : start + size]


def _member(artifact: Artifact) -> bytes:
    number, scope = targets.parse(artifact.target.arch)
    flags = _LINUX_64_BIT | next((flag for flag, each in _SCOPES.items() if each == scope), 0)
    if artifact.format == "ptx":
        version = _PTX_VERSION.search(artifact.data)
        assert version is not None
        kind, major, minor = 1, int(version[1]), int(version[2])
        options, payload = _options(b""), _padded(artifact.data + b"\0")
    else:
        file = Cubin(artifact.data, str(artifact)).file
        kind, major, minor = 2, 1, file.abi_version
        options, payload = b"", _padded(artifact.data)
        # From Blackwell on, the header repeats the cubin's compatibility records.
        if number >= 100 and (compatibility := file.section(".nv.compat")):
            flags |= _HAS_COMPATIBILITY
            options = _options(bytes(file.contents(compatibility)))
    size, options_offset = _MEMBER.size + len(options), _MEMBER.size * bool(options)
    header = _Header(
        kind, 0x101, size, len(payload), 0, options_offset, minor, major, number, flags, 0
    )
    return _MEMBER.pack(*header) + options + payload


def _options(compatibility: bytes) -> bytes:
    """Encodes an empty string of assembler options, then a cubin's compatibility records."""
    return _padded(
        _OPTIONS.pack(_MEMBER.size + _OPTIONS.size, len(compatibility)) + b"\0" + compatibility
    )


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)
