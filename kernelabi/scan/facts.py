"""The scanner's results: what a project's Python declares and sends to native code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kernelabi.scan.values import Callee, Handle, NativeSymbol, SourceLine

if TYPE_CHECKING:
    from _cffi_backend import CType

Launcher = Literal["cupy", "pycuda", "cuda.core"]


@dataclass(frozen=True, eq=False)
class HostDeclaration:
    """A ctypes Structure or Union, a structured dtype or a struct of a cffi `cdef`."""

    name: str
    place: SourceLine
    type: object  # What `typelayout.of` takes, or None if the type is not known.
    lines: Mapping[str, int] = field(default_factory=dict)  # The line of each field.


@dataclass(frozen=True, eq=False)
class Setting:
    """An assignment to an attribute of a foreign function, such as `argtypes`."""

    function: NativeSymbol | None  # This is None if the function is not known.
    attribute: str
    value: object
    place: SourceLine
    statement: SourceLine  # This differs from `place` if a loop or a helper makes the assignment.
    is_called: bool  # True if the enclosing function was interpreted with a caller's arguments.
    pattern: str = ""  # If `function` is None, this is a template for its name.
    options: tuple[NativeSymbol, ...] = ()  # If `function` is None, it is one of these, if any.


@dataclass(frozen=True, eq=False)
class ForeignCall:
    function: NativeSymbol
    arguments: tuple[object, ...] | None  # This is None if a `*` hides their number.
    argtypes: object  # What the same Python function has just set, or else UNKNOWN.
    uses_result: bool
    place: SourceLine
    is_certain: bool = True  # False if the call may go to another function instead.


@dataclass(frozen=True, eq=False)
class CffiFunction:
    function: NativeSymbol
    type: CType
    place: SourceLine
    is_compiled: bool = False  # True in cffi's API mode.


@dataclass(frozen=True)
class KernelSource(Handle):
    """CUDA C++ that the program hands to a library, with the library's own arguments."""

    launcher: Launcher
    text: str
    place: SourceLine = field(compare=False)
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    expressions: tuple[str, ...] = ()  # The templates to instantiate.
    backend: str = "nvrtc"
    no_extern_c: bool = False


@dataclass(frozen=True)
class StringKernel(Callee):
    launcher: Launcher
    source: KernelSource | None  # This is None if the source is not known.
    name: str | None


@dataclass(frozen=True, eq=False)
class KernelLaunch:
    """A launch, or with a `format`, a call of PyCUDA's `prepare`."""

    kernel: StringKernel
    arguments: tuple[object, ...] | None  # This is None if their number is not known.
    place: SourceLine
    format: str | None = None
    is_certain: bool = True  # False if the launch may be of another kernel instead.


@dataclass(frozen=True)
class Omission:
    """Something that was found and cannot be compared."""

    name: str
    reason: str
    place: SourceLine


@dataclass
class Facts:
    root: Path  # The project's folder.
    files: set[Path] = field(default_factory=set)  # All that were read or looked for.
    host_types: list[HostDeclaration] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)
    calls: list[ForeignCall] = field(default_factory=list)
    cffi_functions: list[CffiFunction] = field(default_factory=list)
    builders: list[Handle] = field(default_factory=list)  # cffi's FFI objects.
    sources: list[KernelSource] = field(default_factory=list)
    texts: dict[str, SourceLine] = field(default_factory=dict)  # Other strings of CUDA C++.
    launches: list[KernelLaunch] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    holders: set[tuple[str, str]] = field(default_factory=set)  # Each library's variable and file.
    escaped: set[str] = field(default_factory=set)  # Attributes whose value is stored or passed.
    patterns: set[str] = field(default_factory=set)  # Templates of names computed at run time.
    triggers: set[bytes] = field(default_factory=set)  # Words that make code worth reading.
    definitions: set[str] = field(default_factory=set)  # Names of Python functions and classes.
    forwarding: set[SourceLine] = field(default_factory=set)  # Calls that pass on `*arguments`.

    def drop_superseded(self) -> None:
        """Drop what was found in a helper alone, if it was also interpreted for its callers."""
        called = {setting.statement for setting in self.settings if setting.is_called}
        self.settings = [s for s in self.settings if s.is_called or s.statement not in called]
        self.calls = [each for each in self.calls if each.place not in self.forwarding]
        self.launches = [each for each in self.launches if each.place not in self.forwarding]
        self.omissions = [each for each in self.omissions if each.place not in self.forwarding]
