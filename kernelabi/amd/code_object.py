"""Reads an AMD code object, which is a linked ELF file with a note that describes each kernel.

The note is in MessagePack. It has the target, and each kernel's arguments and costs. The compiler
writes it, and the runtime fills a launch's argument buffer from it.
"""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from kernelabi import elf
from kernelabi.errors import BinaryError

T = TypeVar("T")

DESCRIPTOR_SUFFIX = ".kd"

_NOTE = struct.Struct("<III")
_METADATA = (b"AMDGPU\0", 32)  # a note's owner and type
_WRITABLE = 1  # a flag of a section
_OLDEST = 2  # the ELF ABI version of code object version 4
_TARGET = re.compile(r"amdgcn-amd-amdhsa-[a-z]*-(gfx[\w-]+)((?::[a-z]+[+-])*)", re.ASCII)
_DESCRIPTOR = struct.Struct("<8xI52x")  # Its one field here is the size of the argument buffer.


class KernelArgument(NamedTuple):
    offset: int  # in the launch's argument buffer
    size: int
    kind: str  # "by_value", or "global_buffer" for a pointer


@dataclass(frozen=True)
class KernelMetadata:
    """Sizes are in bytes. Vector registers and the stack are per thread."""

    arguments: tuple[KernelArgument, ...]  # without the hidden ones that the runtime adds
    buffer_bytes: int  # with those
    max_threads: int
    required_block: tuple[int, ...] | None
    wavefront_size: int
    vector_registers: int
    scalar_registers: int
    vector_spills: int  # a number of registers
    scalar_spills: int
    shared_bytes: int  # static only
    stack_bytes: int
    dynamic_stack: bool
    code_bytes: int


class CodeObject:
    """Malformed data raises `BinaryError`, with `name` in the message."""

    def __init__(self, data: bytes | memoryview, name: str) -> None:
        self.file = elf.ElfFile(data, name)
        if self.file.machine != elf.AMDGPU:
            raise BinaryError(f"{name} is not an AMD code object.")
        if self.file.type != elf.SHARED:
            raise BinaryError(f"{name} is not linked. Link it with `ld.lld -shared`.")
        if self.file.abi_version < _OLDEST:
            raise BinaryError(
                f"{name} is a code object from before version 4. Build it with ROCm 4.1 or later."
            )
        # The runtime is given no length, and would read past the end of a file that is cut short.
        self.file.require_whole(self.file.sections)
        exported = [each for each in self.file.symbols(elf.DYNAMIC_SYMBOLS) if each.name]
        self.symbols: Mapping[str, elf.Symbol] = {s.name: s for s in exported if s.section}
        self.undefined = [each.name for each in exported if not each.section]
        self._metadata = list(self._notes())
        targets = {self._field(each, "amdhsa.target", str) for each in self._metadata}
        if len(targets) != 1 or not (found := _TARGET.fullmatch(targets.pop())):
            raise elf.damaged(name, "its metadata does not name one target")
        self.target: str = found[1]  # such as "gfx942"
        self.features: str = found[2]  # what it demands of the GPU's mode, such as ":xnack-"

    @functools.cached_property
    def kernels(self) -> Mapping[str, KernelMetadata]:
        listed = (k for each in self._metadata for k in self._field(each, "amdhsa.kernels", list))
        return {self._field(each, ".name", str): self._kernel(each) for each in listed}

    @functools.cached_property
    def variables(self) -> Mapping[str, elf.Symbol]:
        """The variables in global or constant memory. Their symbols do not tell which."""
        return {
            name: symbol
            for name, symbol in self.symbols.items()
            if symbol.type == elf.OBJECT and not name.endswith(DESCRIPTOR_SUFFIX)
        }

    def initial_value(self, variable: elf.Symbol) -> bytes:
        """Returns the bytes that the file holds, which are none for a variable of zeros."""
        section = self.file.numbered(variable.section)
        start = variable.value - section.address
        if start < 0 or start + variable.size > section.size:
            raise elf.damaged(self.file.name, f"`{variable.name}` lies outside its section")
        return bytes(self.file.contents(section)[start : start + variable.size])

    def is_plain_data(self, variable: str) -> bool:
        """Whether a variable can be written, and the loader puts no address in it."""
        symbol = self.variables[variable]
        places = (offset - symbol.value for offset, *_ in self.file.dynamic_relocations())
        is_writable = self.file.numbered(symbol.section).flags & _WRITABLE
        return bool(is_writable) and not any(0 <= place < symbol.size for place in places)

    def pointee(self, variable: str) -> str:
        """Returns the symbol whose address a variable starts with, or "" if there is none."""
        place = self.symbols[variable].value if variable in self.symbols else None
        listed = self.file.symbols(elf.DYNAMIC_SYMBOLS)
        for offset, _, symbol, addend in self.file.dynamic_relocations():
            if offset == place and symbol:
                return listed[symbol].name
            if offset == place:
                return next((n for n, each in self.symbols.items() if each.value == addend), "")
        return ""

    def _kernel(self, described: object) -> KernelMetadata:
        def number(key: str, default: int | None = None) -> int:
            return self._field(described, key, int, default)

        name, size = self._field(described, ".name", str), number(".kernarg_segment_size")
        room = min(size, self._buffer_in_descriptor(name) or size)
        arguments = [
            KernelArgument(
                self._field(each, ".offset", int),
                self._field(each, ".size", int),
                self._field(each, ".value_kind", str),
            )
            for each in self._field(described, ".args", list, [])
        ]
        if any(each.offset + each.size > room for each in arguments):
            raise elf.damaged(self.file.name, f"an argument of `{name}` lies outside its buffer")
        block = self._field(described, ".reqd_workgroup_size", list, [])
        if block and (len(block) != 3 or not all(type(n) is int and n >= 0 for n in block)):
            raise elf.damaged(self.file.name, f"the block of `{name}` is not three numbers")
        return KernelMetadata(
            arguments=tuple(each for each in arguments if not each.kind.startswith("hidden_")),
            buffer_bytes=size,
            max_threads=number(".max_flat_workgroup_size"),
            required_block=tuple(block) if any(block) else None,
            wavefront_size=number(".wavefront_size"),
            vector_registers=number(".vgpr_count"),
            scalar_registers=number(".sgpr_count"),
            vector_spills=number(".vgpr_spill_count", 0),
            scalar_spills=number(".sgpr_spill_count", 0),
            shared_bytes=number(".group_segment_fixed_size"),
            stack_bytes=number(".private_segment_fixed_size"),
            dynamic_stack=self._field(described, ".uses_dynamic_stack", bool, False),
            code_bytes=self.symbols[name].size if name in self.symbols else 0,
        )

    def _buffer_in_descriptor(self, kernel: str) -> int:
        """Returns the size of the argument buffer as the GPU is told it, or 0 if it is not."""
        symbol = self.symbols.get(kernel + DESCRIPTOR_SUFFIX)
        if symbol is None or len(descriptor := self.initial_value(symbol)) != _DESCRIPTOR.size:
            raise elf.damaged(self.file.name, f"kernel `{kernel}` has no descriptor")
        return int(_DESCRIPTOR.unpack(descriptor)[0])

    def _notes(self) -> Iterator[object]:
        """Yields the metadata of each object file that was linked in."""
        import msgpack

        for section in (each for each in self.file.sections if each.type == elf.NOTES):
            data, position = self.file.contents(section), 0
            while position + _NOTE.size <= len(data):
                owner_size, size, kind = _NOTE.unpack_from(data, position)
                owner = position + _NOTE.size
                start = owner + owner_size + -owner_size % 4
                position = start + size + -size % 4
                if (bytes(data[owner : owner + owner_size]), kind) == _METADATA:
                    try:
                        yield msgpack.unpackb(data[start : start + size])
                    except (ValueError, msgpack.UnpackException):
                        raise elf.damaged(self.file.name, "its metadata is unreadable") from None

    def _field(self, record: object, key: str, kind: type[T], default: T | None = None) -> T:
        value = record.get(key, default) if isinstance(record, dict) else None
        if type(value) is not kind or (isinstance(value, int) and value < 0):
            raise elf.damaged(self.file.name, f"its metadata has no valid `{key}`")
        return value
