"""Reads and writes cubins, fatbins and AMD's code objects, and finds those in a shared library.

When a file is read, its contents decide its format. When one is written, its suffix does.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi import elf
from kernelabi.amd import bundle
from kernelabi.amd.code_object import CodeObject
from kernelabi.artifact import Artifact
from kernelabi.errors import BinaryError, UnsupportedError
from kernelabi.nvidia import fatbin, targets
from kernelabi.nvidia.cubin import Cubin
from kernelabi.target import Target

SUFFIXES = (".cubin", ".fatbin", ".hsaco")

_BINARY_NAME = re.compile(r".*\.(cubin|fatbin|hsaco|so(\.\d+)*)", re.IGNORECASE | re.DOTALL)
_BUNDLES = (bundle.MAGIC, bundle.COMPRESSED_MAGIC)


class Binary(NamedTuple):
    """One program, compiled for one target or several."""

    name: str  # the file's name, for messages
    artifacts: tuple[Artifact, ...]  # Machine code comes first, then older targets.

    @property
    def ptx(self) -> Artifact | None:
        """The PTX for the oldest target, which runs on the most devices."""
        return next((each for each in self.artifacts if each.format == "ptx"), None)


def is_binary(path: Path) -> bool:
    """Checks the name as well as the magic number, so a damaged binary is not read as C++."""
    if _BINARY_NAME.fullmatch(path.name):
        return True
    return path.is_file() and _opening(path).startswith((elf.MAGIC, fatbin.MAGIC, *_BUNDLES))


def is_library(path: Path) -> bool:
    """Whether a binary is code for the host, which may have device code inside."""
    opening = b"" if path.suffix.lower() == ".hsaco" else _opening(path)
    return opening[:4] == elf.MAGIC and _machine(opening) not in (0, elf.CUDA, elf.AMDGPU)


def load(path: Path, name: str) -> Binary:
    """Reads a GPU's code, and refuses a host library."""
    if is_library(path):
        raise UnsupportedError(
            f"{name} is code for the host, whose own functions launch the kernels in it. Call "
            "those through ctypes, or make a cubin or a fatbin with `kernelabi build`."
        )
    return read(path.read_bytes(), name)


def read(data: bytes, name: str) -> Binary:
    if data.startswith(_BUNDLES):
        return _of_one_bundle(list(bundle.read(memoryview(data), name)), name)
    is_amds = _machine(data) == elf.AMDGPU or name.lower().endswith(".hsaco")
    if data.startswith(elf.MAGIC) and is_amds and _machine(data) != elf.CUDA:
        return _of_code_objects([memoryview(data)], name)
    if data.startswith(elf.MAGIC):
        return Binary(name, (Artifact("cubin", Target.named(Cubin(data, name).target), data),))
    if not data.startswith(fatbin.MAGIC):
        raise BinaryError(
            f"{name} is not a cubin, a fatbin, a code object or a shared library of Linux. "
            "Build or copy it again."
        )
    members, *others = fatbin.read(memoryview(data), name)
    if others:
        raise BinaryError(
            f"{name} holds {len(others) + 1} fatbins. Keep each in a file of its own."
        )
    if not (binary := _unpacked(members, name)).artifacts:
        raise BinaryError(f"{name} holds no cubin and no PTX. Link it, or build it without -dlto.")
    return binary


def embedded(library: elf.ElfFile) -> Iterator[Binary]:
    """Yields each source file's device code. PTX is unpacked only if there is no cubin."""
    section = library.section(".nv_fatbin") or library.section("__nv_relfatbin")
    for members in fatbin.read(library.contents(section), library.name) if section else ():
        cubins = [member for member in members if member.format == "cubin"]
        yield _unpacked(cubins or members, library.name)
    section = library.section(".hip_fatbin")
    for objects in bundle.read(library.contents(section), library.name) if section else ():
        yield _of_code_objects(objects, library.name)


def assembled(code: Iterable[tuple[Artifact, str]]) -> list[Artifact]:
    """Returns a cubin for each pair of PTX and architecture, and then the code itself."""
    from kernelabi.nvidia.assemble import assemble

    pairs = list(dict.fromkeys(code))
    assemblies = (assemble(each.text, arch) for each, arch in pairs if each.format == "ptx")
    cubins = (Artifact("cubin", Target.named(each.arch), each.cubin) for each in assemblies)
    return list(dict.fromkeys([*cubins, *(each for each, _ in pairs)]))


def encoded(artifacts: Sequence[Artifact], path: Path) -> bytes:
    """Returns the bytes to write to `path`, whose suffix must be one of `SUFFIXES`."""
    is_for_amd = path.suffix.lower() == ".hsaco"
    if other := next((a for a in artifacts if (a.format == "hsaco") != is_for_amd), None):
        raise UnsupportedError(
            f"{path.name} cannot hold {other}. Build a file for each vendor: a .hsaco for AMD, and "
            "a .cubin or a .fatbin for NVIDIA."
        )
    if is_for_amd:
        return artifacts[0].data if len(artifacts) == 1 else bundle.write(artifacts)
    if path.suffix.lower() == ".fatbin":
        return fatbin.write(artifacts)
    cubins = [each for each in artifacts if each.format == "cubin"]
    if len(cubins) != 1:
        raise UnsupportedError(
            f"A cubin is machine code for one architecture, and this is "
            f"{' and '.join(map(str, cubins or artifacts))}. Choose one, or name the file "
            f"{path.stem}.fatbin."
        )
    return cubins[0].data


def _unpacked(members: Iterable[fatbin.FatbinMember], name: str) -> Binary:
    usable = (member for member in members if member.format)
    ordered = sorted(usable, key=lambda each: (each.format == "ptx", targets.parse(each.target)))
    return Binary(name, tuple(member.unpacked(name) for member in ordered))


def _of_one_bundle(bundles: Sequence[Sequence[memoryview]], name: str) -> Binary:
    if len(bundles) > 1:
        raise BinaryError(f"{name} holds {len(bundles)} bundles. Keep each in a file of its own.")
    if not bundles[0]:
        raise BinaryError(f"{name} holds no code object. Link it, or build it without -fgpu-rdc.")
    return _of_code_objects(bundles[0], name)


def _of_code_objects(objects: Iterable[memoryview], name: str) -> Binary:
    read = ((CodeObject(data, name), bytes(data)) for data in objects)
    artifacts = (Artifact("hsaco", Target.named(c.target + c.features), data) for c, data in read)
    return Binary(name, tuple(artifacts))


def _machine(opening: bytes) -> int:
    """Reads that field of an ELF header. It is 0 in a truncated file."""
    return int.from_bytes(opening[18:20], "little")


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(bundle.MAGIC))
