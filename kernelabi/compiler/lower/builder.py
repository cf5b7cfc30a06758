"""The state of lowering one function: its variables, its enclosing loops and its source line.

Every variable gets a stack slot, and LLVM's first passes turn the slots into registers.
"""

from __future__ import annotations

from collections.abc import Sequence

from kernelabi.compiler import tree
from kernelabi.compiler.ir import FunctionWriter, LValue, Value
from kernelabi.compiler.lower import datalayout
from kernelabi.compiler.lower.module import ModuleBuilder
from kernelabi.compiler.lower.naming import Variant
from kernelabi.lang.typesystem.types import Type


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
        self._subprogram = module.subprogram(self.function, self.symbol)
        self.move_to(self.function.source.syntax.lineno)

    def move_to(self, line: int) -> None:
        """Attribute the instructions that follow to a line of the source."""
        self.line = line
        location = self.module.metadata(f"!DILocation(line: {line}, scope: {self._subprogram})")
        self._debug_location = f", !dbg {location}"

    def slot(self, type: Type) -> LValue:
        return self.raw_slot(datalayout.in_memory(type), datalayout.extent(type).align)

    def raw_slot(self, llvm_type: str, align: int) -> LValue:
        address = self.allocate(self.label("%s"), llvm_type, align, self.backend.stack_pointer)
        return LValue(address, align)

    def define(self, result: str, parameters: Sequence[Value | str], attributes: str = "") -> None:
        common = f"convergent nounwind {attributes}!dbg {self._subprogram}"
        super().define(result, parameters, common)
