"""The context in which an argument is verified, which also formats its errors and warnings."""

from __future__ import annotations

import keyword
import re
import sys
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import typelayout
from kernelabi.abi.waiver import Reinterpreted
from kernelabi.errors import PACKAGE_FOLDER, AbiError, AbiWarning

MAX_WRAPPERS = 16
_WIDTH = 100
_IN_FIXES = ("np", "ka", "dtype", "old_dtype", "mended")  # The code of fixes uses these names.


class Fix(NamedTuple):
    """Advice, with code to paste: `setup`, then `expression` in place of the argument.

    If that makes a new array, `back` returns the statement that copies its contents to the old one.
    `back` is given the code for both as numpy arrays, the old one first.
    """

    advice: str
    expression: str | None = None
    setup: Sequence[str] = ()
    back: Callable[[str, str], str] | None = None


class Transfers(NamedTuple):
    """Code templates that move another library's array, where `{}` stands for the array."""

    to_host: str
    to_device: str
    assign: str  # This assigns the second of two device arrays to the first.


def warn_caller(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AbiWarning, stacklevel=level)


@dataclass(slots=True)
class CallContext:
    """What the arguments of one call have in common."""

    subject: str  # For example "Kernel `step`".
    config: object = None  # This is passed to `__kernel_arg__`.
    threads: int = 0  # The number of threads that have work.
    shared_bytes: int = 0  # This grows as shared slices are placed.
    stream: int | None = None  # The handle to pass to the producers of external arrays.
    warn: Callable[[str], None] = warn_caller
    receiver: str = "the kernel"  # What messages call the thing that takes the values.


@dataclass(slots=True)
class ArgumentContext:
    """One argument, or one member of a dataclass argument."""

    call: CallContext
    name: str
    expected: object  # The parameter's kind or type, which messages show with `str`.
    parent: ArgumentContext | None = None
    reinterpreted: bool = False
    waived_fields: tuple[str, ...] = ()
    strided: bool = False  # True if the kernel gets the strides by other means.
    wrapper: type | None = None  # The class whose `__kernel_arg__` gave the value.
    transfers: Transfers | None = None  # This is None for kernelabi's own arrays.

    @property
    def path(self) -> str:
        return f"{self.parent.path}.{self.name}" if self.parent else self.name

    @property
    def variable(self) -> str:
        """The argument's name in the code of a fix."""
        if self.parent:
            return f"{self.parent.variable}.{self.name}"
        if not self.name.isidentifier():
            return "value"
        return self.name + "_" * (keyword.iskeyword(self.name) or self.name in _IN_FIXES)

    @property
    def is_output(self) -> bool:
        """Whether the kernel may write to the argument."""
        return bool(getattr(self.expected, "mutable", False))

    def member(self, name: str, expected: object) -> ArgumentContext:
        prefix = f"{name}."
        waived = tuple(f.removeprefix(prefix) for f in self.waived_fields if f.startswith(prefix))
        whole = self.reinterpreted or name in self.waived_fields
        return ArgumentContext(self.call, name, expected, self, whole, waived, self.strided)

    def unwrap(self, value: object) -> object:
        """Apply `__kernel_arg__` and note `reinterpret`, in whichever order they come."""
        for _ in range(MAX_WRAPPERS):
            if isinstance(value, Reinterpreted):
                self.reinterpreted |= value.fields is None
                self.waived_fields += value.fields or ()
                self.strided |= value.strided
                value = value.value
            elif convert := getattr(type(value), "__kernel_arg__", None):
                self.wrapper, value = type(value), convert(value, self.call.config)
            else:
                return value
        raise self.refusal(
            f"It is still a wrapper after {MAX_WRAPPERS} calls of `__kernel_arg__`.",
            Fix("Make `__kernel_arg__` return an array, a scalar or a struct."),
        )

    def refusal(
        self,
        problem: str,
        fix: Fix,
        *,
        picture: str = "",
        cause: str = "",
        differences: Sequence[typelayout.Difference] = (),
    ) -> AbiError:
        headline = f"{self.call.subject} cannot take this `{self.path}` as `{self.expected}`."
        code, advice = list(fix.setup), fix.advice
        if self.wrapper and fix.expression:
            advice += f" Do that in `{self.wrapper.__name__}.__kernel_arg__`, to what it returns."
        if fix.expression:
            code += ["import dataclasses"] * bool(self.parent) + [self._assignment(fix.expression)]
        paragraphs = [
            f"{headline}\n{_wrap(problem)}",
            textwrap.indent(picture, "  "),
            _wrap(f"Cause: {cause}") if cause else "",
            _wrap(f"Fix: {advice}"),
            textwrap.indent("\n".join(code), "    "),
        ]
        return AbiError("\n\n".join(filter(None, paragraphs)), differences=differences)

    def warn(self, problem: str) -> None:
        self.call.warn(f"{self.call.subject}, `{self.path}`: {problem}")

    def _assignment(self, expression: str) -> str:
        if self.parent is None:
            return f"{self.variable} = {expression}"
        whole = f"dataclasses.replace({self.parent.variable}, {self.name}={expression})"
        return self.parent._assignment(whole)


def describe(value: object) -> str:
    """Describe a value by its type, as a noun phrase for a message."""
    if value is None:
        return "None"
    if isinstance(value, type):
        return f"the class `{value.__name__}` itself"
    return f"a value of type `{type(value).__name__}`"


def _wrap(paragraph: str) -> str:
    """Wrap a paragraph. Quoted code stays on one line, so that it can be pasted."""
    joined = re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", "\0"), paragraph)
    lines = textwrap.fill(joined, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ")
