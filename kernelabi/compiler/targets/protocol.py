"""What the compiler needs from a vendor, and the lowered module that it hands over at the end."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import llvmlite.binding as llvm

from kernelabi.abi.signature import Signature, VariableDeclaration
from kernelabi.abi.tables import table
from kernelabi.artifact import Format
from kernelabi.compiler import tree
from kernelabi.compiler.ir import FunctionWriter, Value
from kernelabi.lang.functions import Extern, ExternLibrary
from kernelabi.lang.typesystem.types import NumberType
from kernelabi.lang.variables import DeviceVariable
from kernelabi.target import Target


@dataclass(frozen=True, eq=False)
class Linked:
    """A C++ module, and those of its functions that a kernel calls."""

    library: ExternLibrary
    functions: Sequence[str]
    suffix: str  # Linking appends this to the module's other symbols, to keep them unique.


Libraries = Mapping[Linked, str]  # The compiled code of each.


@dataclass(frozen=True)
class LoweredModule:
    """The result of the stages that depend on the vendor but not on the architecture."""

    functions: Sequence[tree.FunctionInstance]
    ir: str
    signatures: Sequence[Signature]
    variables: Sequence[VariableDeclaration]
    arrays: Mapping[str, DeviceVariable]  # The key is the symbol that the host writes to.
    maths: Sequence[str]  # The symbols that `ir` needs from the vendor's maths library.

    @property
    def seed(self) -> int:
        """The seed of the module's tables, which follows from its source text."""
        return table.seed_of(*("".join(f.source.definition.lines) for f in self.functions))

    @property
    def libraries(self) -> list[Linked]:
        wanted: dict[ExternLibrary, list[str]] = {}
        for extern in filter(None, (function.extern for function in self.functions)):
            wanted.setdefault(extern.library, []).append(extern.prototype.symbol)
        return [Linked(*each, f"$library{n}") for n, each in enumerate(wanted.items())]


class Backend(Protocol):
    format: Format
    triple: str
    warp_size: int
    kernel_convention: str  # LLVM's calling convention for a kernel.
    module_flags: Sequence[str]
    device_scope: str  # The `syncscope` that covers all threads of a device.
    # These are LLVM's types for a kernel's pointer, a kernel's struct, and a stack slot's address.
    pointer_parameter: str
    struct_parameter: str
    stack_pointer: str
    unwinds_faults: bool  # If so, "exit" ends the whole warp, and a thread that faults must return.
    links_cxx: bool  # Whether C++ functions can be called, and Python functions exported.
    unrolls_again: bool  # Whether an assembler unrolls the loops that LLVM has left.
    max_stack_bytes: float
    reserved_symbols: re.Pattern[str]

    def resolve(self, target: Target) -> Target:
        """Return the nearest target that LLVM knows. LLVM aborts the process on any other."""

    def machine(self) -> llvm.TargetMachine:
        """Return a machine for any architecture, from which to read the data layout."""

    def kernel_attributes(self, max_threads: int | None, has_tiles: bool) -> str:
        """Return a kernel's attributes, each followed by a space. Tiles are shared arrays."""

    def by_value(self, type: str, align: int) -> str:
        """Return the attributes of a pointer parameter that passes a struct by value."""

    def intrinsic(self, out: FunctionWriter, name: str, *operands: Value) -> Value:
        """Lower a thread's operation from the tree, or one that a vendor does best.

        Those are "rsqrt", "multiply_wide", "is_local" and "exit".

        In a module that has "grid_sync", a failed check does "leave_grid" before it exits, which
        must keep the other blocks from waiting for this thread for ever.
        """

    def printf(self, out: FunctionWriter, form: Value, fields: Sequence[Value]) -> Value:
        """Print as C does. Each field is an i64, a double or the address of a string."""

    def float_to_integer(self, out: FunctionWriter, value: Value, to: NumberType) -> Value:
        """Truncate an f32 or f64 to an integer of 32 or 64 bits, saturating at its limits."""

    def maths_symbol(self, name: str, type: NumberType, may_approximate: bool) -> str:
        """Return the maths library's symbol for the C function `name`, in f32 or f64."""

    def is_collective(self, function: Extern) -> bool:
        """Return whether a C++ function has a barrier or a warp operation."""

    def tools_version(self, module: LoweredModule, target: Target) -> str:
        """Identify the vendor's libraries and tools that `build` will use, for a cache key."""

    def build(self, module: LoweredModule, target: Target, libraries: Libraries) -> bytes:
        """Generate the module's code, link it, and embed its tables."""
