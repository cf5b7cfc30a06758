"""The registry of models, and the `Invocation` that each model receives."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from kernelabi.scan.facts import Facts
from kernelabi.scan.scopes import Scope
from kernelabi.scan.values import UNKNOWN, SourceLine

Model = Callable[..., object]
F = TypeVar("F", bound=Model)
K = TypeVar("K")

# Real code raises these for bad constants, on which the scanned program would fail too.
EVALUATION_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    NotImplementedError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
)

FUNCTIONS: dict[str, Callable[[Invocation], object]] = {}
METHODS: dict[tuple[type, str], Callable[[Any, Invocation], object]] = {}
ATTRIBUTES: dict[type, Callable[[Any, str], object]] = {}


@dataclass(frozen=True)
class Invocation:
    """The arguments of a call. Indexing gives UNKNOWN for one that is not there."""

    arguments: Sequence[object] | None  # This is None if a `*` hides their number.
    keywords: Mapping[str, object]
    is_whole: bool  # True if no `*` or `**` hides an argument.
    uses_result: bool
    place: SourceLine
    scope: Scope
    facts: Facts
    caller: SourceLine | None = None  # Where the arguments are written, if a helper forwards them.

    @property
    def everything(self) -> list[object]:
        return [*(self.arguments or ()), *self.keywords.values()]

    def reported_at(self) -> SourceLine:
        """Return where to report a native call, which is the caller of a forwarding helper."""
        if self.caller:
            self.facts.forwarding.add(self.place)
        return self.caller or self.place

    def __getitem__(self, position: int) -> object:
        return self.get(position, "", UNKNOWN)

    def get(self, position: int | None, keyword: str, default: object = UNKNOWN) -> object:
        if position is not None and position < len(self.arguments or ()):
            return (self.arguments or ())[position]
        return self.keywords.get(keyword, default if self.is_whole else UNKNOWN)


def function(*names: str) -> Callable[[F], F]:
    """Register a model of the functions with these dotted names."""
    return _registering(FUNCTIONS, names)


def method(owner: type, *names: str) -> Callable[[F], F]:
    """Register a model of these methods of a class, which may include `__call__`."""
    return _registering(METHODS, [(owner, name) for name in names])


def attributes(owner: type) -> Callable[[F], F]:
    """Register a model of a class's attributes, other than its methods."""
    return _registering(ATTRIBUTES, [owner])


def _registering(table: dict[K, Model], keys: Sequence[K]) -> Callable[[F], F]:
    def register(model: F) -> F:
        table.update(dict.fromkeys(keys, model))
        return model

    return register
