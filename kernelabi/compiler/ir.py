"""Writes the instructions of one LLVM function as text, which is faster than llvmlite's builder.

Nothing here knows the kernel language or a vendor, so both `lower` and `targets` build on it.
"""

from __future__ import annotations

import itertools
import math
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple


class Value(NamedTuple):
    """A register or a constant, with its LLVM type."""

    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


NO_VALUE = Value("ptr", "poison")  # It stands for the result of an operation that has none.


class LValue(NamedTuple):
    """A location in memory that can be loaded or stored."""

    address: Value
    align: int
    bits: tuple[int, int] | None = None  # A bit-field's shift and width.


def constant(type: str, number: int | float) -> Value:
    if type in ("half", "bfloat", "float", "double"):  # LLVM reads each as the bits of a double.
        exact = math.copysign(math.nan, number) if math.isnan(number) else number
        return Value(type, f"0x{struct.pack('>d', exact).hex()}")
    return Value(type, f"inttoptr (i64 {number} to ptr)" if type == "ptr" else str(int(number)))


def i32(number: int) -> Value:
    return constant("i32", number)


def i64(number: int) -> Value:
    return constant("i64", number)


def quoted(data: bytes) -> str:
    return '"' + re.sub(rb'[^ -~]|["\\]', lambda m: b"\\%02X" % m[0][0], data).decode() + '"'


class FunctionWriter:
    """`definitions` holds the module's text by symbol, and `define` adds this function to it."""

    def __init__(self, definitions: dict[str, str], symbol: str) -> None:
        self.symbol = symbol
        self.definitions = definitions
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._serials = itertools.count()
        self._is_open = True  # False between a block's terminator and the next label.
        self._debug_location = ""

    def do(self, instruction: str) -> None:
        if not self._is_open:
            self.start(self.label("unreached"))
        self._lines.append(f"  {instruction}{self._debug_location}")

    def value(self, type: str, instruction: str) -> Value:
        result = Value(type, f"%v{next(self._serials)}")
        self.do(f"{result.text} = {instruction}")
        return result

    def binary(self, opcode: str, left: Value, right: Value | int | float) -> Value:
        """Write arithmetic, or a comparison such as "icmp slt"."""
        other = right if isinstance(right, Value) else constant(left.type, right)
        return self.value("i1" if "cmp" in opcode else left.type, f"{opcode} {left}, {other.text}")

    def cast(self, opcode: str, value: Value, to: str) -> Value:
        return value if value.type == to else self.value(to, f"{opcode} {value} to {to}")

    def select(self, test: Value, then: Value, otherwise: Value) -> Value:
        return self.value(then.type, f"select {test}, {then}, {otherwise}")

    def extract(self, struct: Value, position: int, type: str) -> Value:
        return self.value(type, f"extractvalue {struct}, {position}")

    def offset(self, address: Value, bytes: Value) -> Value:
        return self.value(address.type, f"getelementptr inbounds i8, {address}, {bytes}")

    def load(self, type: str, address: Value, align: int = 0) -> Value:
        return self.value(type, f"load {type}, {address}" + f", align {align}" * bool(align))

    def store(self, value: Value, address: Value, align: int = 0) -> None:
        self.do(f"store {value}, {address}" + f", align {align}" * bool(align))

    def call(self, result: str, symbol: str, *arguments: Value | str, flags: str = "") -> Value:
        instruction = f"call {flags}{result} @{symbol}({', '.join(map(str, arguments))})"
        if result != "void":
            return self.value(result, instruction)
        self.do(instruction)
        return NO_VALUE

    def external(self, result: str, symbol: str, *arguments: Value, flags: str = "") -> Value:
        """Call an intrinsic or a library function, and declare it."""
        parameters = ", ".join(argument.type for argument in arguments)
        self.definitions.setdefault(symbol, f"declare {result} @{symbol}({parameters})")
        return self.call(result, symbol, *arguments, flags=flags)

    def allocate(self, name: str, type: str, align: int, pointer: str) -> Value:
        """Make a stack slot whose own type of address is `pointer`, and give a generic pointer."""
        space = pointer.removeprefix("ptr")
        own = f"{name}.own" if space else name
        self._allocas.append(f"  {own} = alloca {type}, align {align}{space and ',' + space}")
        if space:
            self._allocas.append(f"  {name} = addrspacecast {pointer} {own} to ptr")
        return Value("ptr", name)

    def label(self, name: str) -> str:
        return f"{name}{next(self._serials)}"

    def start(self, label: str) -> None:
        """Begin a block. If the previous block has no terminator, it falls through to this one."""
        self.jump(label)
        self._lines.append(f"{label}:")
        self._is_open = True

    def end(self, terminator: str) -> None:
        if self._is_open:
            self.do(terminator)
        self._is_open = False

    def jump(self, label: str) -> None:
        self.end(f"br label %{label}")

    def branch(self, test: Value, then: str, otherwise: str) -> None:
        self.end(f"br {test}, label %{then}, label %{otherwise}")

    @contextmanager
    def when(self, test: Value) -> Iterator[None]:
        then, after = self.label("then"), self.label("after")
        self.branch(test, then, after)
        self.start(then)
        yield
        self.start(after)

    def either(self, test: Value) -> Iterator[bool]:
        """Yield True while the caller writes the `then` block, and False for the `else` block."""
        then, otherwise, after = map(self.label, ("then", "else", "after"))
        self.branch(test, then, otherwise)
        for label in (then, otherwise):
            self.start(label)
            yield label == then
            self.jump(after)
        self.start(after)

    def define(self, result: str, parameters: Sequence[Value | str], attributes: str) -> None:
        heading = f"define {result} @{self.symbol}({', '.join(map(str, parameters))}) {attributes}"
        body = "\n".join([*self._allocas, *self._lines])
        self.definitions[self.symbol] = f"{heading} {{\n{body}\n}}"
