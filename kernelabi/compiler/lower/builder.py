"""The state of lowering one function: its variables, its enclosing loops and its source line.

Every variable gets a stack slot, and LLVM's first passes turn the slots into registers.
"""

from __future__ import annotations

from collections.abc import Sequence

from kernelabi.compiler import tree
from kernelabi.compiler.ir import FunctionWriter, LValue, Value, i32
from kernelabi.compiler.lower import datalayout
from kernelabi.compiler.lower.module import ModuleBuilder
from kernelabi.compiler.lower.naming import Variant
from kernelabi.lang.typesystem.types import Type

# A library function has no lines of its own. It gets its caller's, for faults, and it has no debug
# information, so that LLVM gives its instructions the place of the call when it inlines them.
CALLER_LINE = Value("i32", "%line")


class Builder(FunctionWriter):
    def __init__(self, module: ModuleBuilder, variant: Variant, symbol: str = "") -> None:
        super().__init__(module.definitions, symbol or variant.symbol)
        self.module = module
        self.backend = module.backend
        self.variant = variant
        self.function = variant.function
        self.places: dict[tree.LocalVariable, LValue] = {}
        # A variable that may be a reference is reached through a pointer in one of these slots.
        self.pointers: dict[tree.LocalVariable, LValue] = {}
        self.loops: list[dict[str, str]] = []  # The labels for `break` and `continue`.
        is_library = self.function.is_library
        self._subprogram = "" if is_library else module.subprogram(self.function, self.symbol)
        self.move_to(self.function.source.syntax.lineno)

    def move_to(self, line: int) -> None:
        """Attribute the instructions that follow to a line of the source."""
        self.line = line
        if self._subprogram:
            location = f"!DILocation(line: {line}, scope: {self._subprogram})"
            self._debug_location = f", !dbg {self.module.metadata(location)}"

    @property
    def reported_line(self) -> Value:
        return CALLER_LINE if self.function.is_library else i32(self.line)

    def slot(self, type: Type) -> LValue:
        return self.raw_slot(datalayout.in_memory(type), datalayout.extent(type).align)

    def raw_slot(self, llvm_type: str, align: int) -> LValue:
        address = self.allocate(self.label("%s"), llvm_type, align, self.backend.stack_pointer)
        return LValue(address, align)

    def define(self, result: str, parameters: Sequence[Value | str], attributes: str = "") -> None:
        last = f"!dbg {self._subprogram}" if self._subprogram else '"function-inline-cost"="0"'
        super().define(result, parameters, f"convergent nounwind {attributes}{last}")
