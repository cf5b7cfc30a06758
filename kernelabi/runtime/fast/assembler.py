"""The few things that our native functions need on top of llvmlite's builder.

Every value is a 64-bit word, pointers and objects too, except where a signature says otherwise.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from kernelabi.runtime.fast.tables import PYTHON_API

Value = Any  # an `ir.Value`, or an int that stands for a word

WORD, INT, FLOAT, DOUBLE = ir.IntType(64), ir.IntType(32), ir.FloatType(), ir.DoubleType()
_TYPES = {"w": WORD, "i": INT, "d": DOUBLE, "v": ir.VoidType()}

# Where this Python keeps an object's type, a tuple's length and items, and the data of bytes.
_TYPE, _LENGTH = object.__basicsize__ // 8 - 1, object.__basicsize__ // 8
_ITEMS, _DATA = tuple.__basicsize__, bytes.__basicsize__ - 1


class Assembler:
    """Writes one function. `require` leaves for the block `miss`, which the caller fills."""

    def __init__(self, module: Any, name: str, signature: str) -> None:
        self.function = ir.Function(module, function_type(signature), name)
        self._frame = ir.IRBuilder(self.function.append_basic_block())
        self.ir = ir.IRBuilder(self.function.append_basic_block())
        self._frame.position_before(self._frame.branch(self.ir.block))
        self.miss: Any = None

    def block(self) -> Any:
        return self.function.append_basic_block()

    def reserve(self, words: int) -> Value:
        """The address of some room on the stack."""
        return self._frame.ptrtoint(self._frame.alloca(ir.ArrayType(WORD, words)), WORD)

    def variable(self, initial: Value) -> Value:
        slot = self._frame.alloca(WORD)
        self.set(slot, initial)
        return slot

    def get(self, variable: Value) -> Value:
        return self.ir.load(variable)

    def set(self, variable: Value, value: Value) -> None:
        self.ir.store(word(value), variable)

    def load(self, address: Value, index: Value = 0, kind: Any = WORD) -> Value:
        return self.ir.load(self._pointer(address, index, kind))

    def store(self, value: Value, address: Value, index: Value = 0) -> None:
        self.ir.store(word(value), self._pointer(address, index, word(value).type))

    def copy(self, target: Value, source: Value, size: Value) -> None:
        pointers = [self._pointer(address, 0, ir.IntType(8)) for address in (target, source)]
        types = [pointer.type for pointer in pointers] + [WORD]
        memcpy = self.function.module.declare_intrinsic("llvm.memcpy", types)
        self.ir.call(memcpy, [*pointers, size, ir.IntType(1)(0)])

    def add(self, left: Value, right: Value) -> Value:
        return self.ir.add(word(left), word(right))

    def times(self, left: Value, right: Value) -> Value:
        return self.ir.mul(word(left), word(right))

    def round_up(self, value: Value, step: Value) -> Value:
        """`step` is a power of two."""
        return self.ir.and_(self.add(value, self.add(step, -1)), self.ir.neg(word(step)))

    def pick(self, condition: Value, then: Value, otherwise: Value) -> Value:
        return self.ir.select(condition, word(then), word(otherwise))

    def test(self, left: Value, relation: str, right: Value) -> Value:
        return self.ir.icmp_signed(relation, word(left), word(right))

    def require(self, *chain: Value | str) -> None:
        """A condition, or comparisons chained as in Python: `require(1, "<=", n, "<=", 3)`."""
        comparisons = zip(chain[:-1:2], chain[1::2], chain[2::2], strict=True)
        for condition in [self.test(*each) for each in comparisons] or chain:
            onward = self.block()
            self.ir.cbranch(condition, onward, self.miss).set_weights([99, 1])
            self.ir.position_at_end(onward)

    @contextlib.contextmanager
    def loop(self, start: Value, stop: Value) -> Iterator[Value]:
        counter = self.variable(start)
        head, body, end = self.block(), self.block(), self.block()
        self.ir.branch(head)
        self.ir.position_at_end(head)
        index = self.get(counter)
        self.ir.cbranch(self.test(index, "<", stop), body, end)
        self.ir.position_at_end(body)
        yield index
        self.set(counter, self.add(index, 1))
        self.ir.branch(head)
        self.ir.position_at_end(end)

    def symbol(self, name: str) -> Value:
        """An address that is known only once the code is loaded."""
        module = self.function.module
        known = module.globals.get(name) or ir.GlobalVariable(module, ir.IntType(8), name)
        return self.ir.ptrtoint(known, WORD)

    def python(self, name: str, *arguments: Value) -> Value:
        return self.call(self.symbol(name), PYTHON_API[name], *arguments)

    def call(self, address: Value, signature: str, *arguments: Value) -> Value:
        """Words are narrowed for a parameter that is an int, and an int result is widened."""
        kind = function_type(signature)
        pairs = zip(arguments, kind.args, strict=True)
        values = [self.ir.trunc(word(value), to) for value, to in pairs]
        result = self.ir.call(self.ir.inttoptr(address, kind.as_pointer()), values)
        return self.ir.sext(result, WORD) if result.type == INT else result

    def give(self, value: Value) -> None:
        self.ir.ret(word(value))

    def has_type(self, value: Value, kind: Value) -> Value:
        return self.test(self.load(value, _TYPE), "==", kind)

    def length(self, sized: Value) -> Value:
        """That of a tuple or of bytes."""
        return self.load(sized, _LENGTH)

    def item(self, items: Value, index: Value) -> Value:
        return self.load(self.add(items, _ITEMS), index)

    def data(self, of_bytes: Value) -> Value:
        return self.add(of_bytes, _DATA)

    def integer(self, value: Value, least: Value, most: Value) -> Value:
        """The value of a Python object, which is required to be an integer within these bounds."""
        overflow = self.reserve(1)
        number = self.python("PyLong_AsLongLongAndOverflow", value, overflow)
        with self.ir.if_then(self.test(number, "==", -1), likely=False):
            self.require(self.ir.sext(self.load(overflow, kind=INT), WORD), "==", 0)
            self.require(self.python("PyErr_Occurred"), "==", 0)
        self.require(least, "<=", number, "<=", most)
        return number

    def clear_error(self) -> Value:
        """Whether all is clear. An error is Python's path's to word, but an interrupt stays."""
        with self.ir.if_then(self.test(self.python("PyErr_Occurred"), "!=", 0), likely=False):
            is_error = self.python("PyErr_ExceptionMatches", self.symbol("Exception"))
            with self.ir.if_then(self.test(is_error, "!=", 0)):
                self.python("PyErr_Clear")
        return self.test(self.python("PyErr_Occurred"), "==", 0)

    def _pointer(self, address: Value, index: Value, kind: Any) -> Value:
        return self.ir.inttoptr(self.add(address, self.times(index, 8)), kind.as_pointer())


def word(value: Value) -> Value:
    return WORD(value) if isinstance(value, int) else value


def function_type(signature: str) -> Any:
    result, *parameters = (_TYPES[letter] for letter in signature)
    return ir.FunctionType(result, parameters)
