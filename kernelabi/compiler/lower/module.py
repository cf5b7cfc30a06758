"""The state of lowering one module: its definitions, string constants and debug metadata."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from kernelabi.compiler import tree
from kernelabi.compiler.ir import quoted
from kernelabi.compiler.targets.protocol import Backend
from kernelabi.lang.variables import DeviceVariable

SPACES = {"global": 1, "shared": 3, "const": 4}


@dataclass
class ModuleBuilder:
    backend: Backend
    is_standalone: bool  # If so, it holds all its arrays' data, to be loaded without the Python.
    has_local_arrays: bool = False
    has_shared_arrays: bool = False
    syncs_grid: bool = False
    inlined: Collection[tree.FunctionInstance] = ()  # These are inlined before `bounds` runs.
    definitions: dict[str, str] = field(default_factory=dict)  # The IR of each symbol.
    file: str = ""  # The source file of the first function.
    arrays: dict[DeviceVariable, tuple[str, str]] = field(default_factory=dict)  # Name and symbol.
    maths: set[str] = field(default_factory=set)  # The symbols needed from the maths library.
    messages: bytearray = field(default_factory=bytearray)  # The table that `faults` lays out.
    message_rows: dict[tuple[str, str], int] = field(default_factory=dict)  # By text and file.
    _strings: dict[bytes, str] = field(default_factory=dict)
    _metadata: dict[str, int] = field(default_factory=dict)
    _serials: itertools.count[int] = field(default_factory=itertools.count)

    @property
    def relaxed(self) -> str:
        """The ordering of an atomic instruction that all threads of the device see."""
        return f'syncscope("{self.backend.device_scope}") monotonic'

    def symbol(self, name: str) -> str:
        """Make a unique symbol from a Python name. Its `$` keeps it apart from every C name."""
        return f"{ascii_name(name)}${next(self._serials)}"

    def string(self, data: bytes) -> str:
        """Return the address of a constant that holds `data` and then a zero."""
        if data not in self._strings:
            symbol = self._strings[data] = self.symbol("text")
            self.definitions[symbol] = (
                f"@{symbol} = internal unnamed_addr addrspace(1) constant "
                f"[{len(data) + 1} x i8] c{quoted(data + bytes(1))}, align 1"
            )
        return generic(self._strings[data], "global")

    def metadata(self, text: str) -> str:
        return f"!{self._metadata.setdefault(text, len(self._metadata))}"

    def unrolling(self, count: int | None) -> str:
        """Return metadata that makes LLVM unroll a loop `count` times or fully, and ptxas never."""
        how = f'count", i32 {count}' if count else 'full"'
        hint = self.metadata(f'!{{!"llvm.loop.unroll.{how}}}')
        return self.metadata(f"distinct !{{!{len(self._metadata)}, {hint}}}")

    def unrolling_once(self) -> str:
        """Return metadata that keeps the assembler from unrolling a loop again after LLVM has."""
        hint = self.metadata(
            '!{!"llvm.loop.unroll.followup_unrolled", !{!"llvm.loop.unroll.disable"}}'
        )
        return self.metadata(f"distinct !{{!{len(self._metadata)}, {hint}}}")

    def subprogram(self, function: tree.FunctionInstance, symbol: str) -> str:
        definition = function.source.definition
        file = self._file(definition.file)
        return self.metadata(
            f"distinct !DISubprogram(name: {quoted(ascii_name(definition.name).encode())}, "
            f'linkageName: "{symbol}", file: {file}, line: {function.source.syntax.lineno}, '
            f"type: !DISubroutineType(types: !{{}}), spFlags: DISPFlagDefinition, "
            f"unit: {self._unit()})"
        )

    def text(self) -> str:
        given = 'i32 2, !"Debug Info Version", i32 3', *self.backend.module_flags
        flags = ", ".join(self.metadata(f"!{{{flag}}}") for flag in given)
        named = f"!llvm.dbg.cu = !{{{self._unit()}}}\n!llvm.module.flags = !{{{flags}}}"
        numbered = "\n".join(f"!{number} = {text}" for text, number in self._metadata.items())
        layout, triple = self.backend.machine().target_data, self.backend.triple
        header = f'target datalayout = "{layout}"\ntarget triple = "{triple}"\n'
        return "\n\n".join([header, *self.definitions.values(), named, numbered]) + "\n"

    def _file(self, path: str) -> str:
        # ptxas reads no escaped quote and no line break in a file's name.
        name = re.sub(r'["\x00-\x1f]', "_", path).encode(errors="surrogateescape")
        return self.metadata(f'!DIFile(filename: {quoted(name)}, directory: "")')

    def _unit(self) -> str:
        file = self._file(self.file)
        return self.metadata(
            f"distinct !DICompileUnit(language: DW_LANG_Python, file: {file}, "
            "isOptimized: true, emissionKind: DebugDirectivesOnly)"
        )


def generic(symbol: str, space: str) -> str:
    """Return a variable's address as a generic pointer. LLVM later infers its address space."""
    return f"addrspacecast (ptr addrspace({SPACES[space]}) @{symbol} to ptr)"


def ascii_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]|^[0-9]", lambda match: f"u{ord(match[0]):04x}", name)
