"""A Python function as the compiler gets it: its source, and the names that it can see.

The source is taken when the decorator runs. A later edit of the file cannot change a kernel, and
a pickled kernel compiles where its file or notebook cell does not exist.
"""

from __future__ import annotations

import builtins
import inspect
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, ModuleType

import numpy as np

from kernelabi.errors import CompileError
from kernelabi.lang import sources
from kernelabi.lang.typesystem import generics, scopes, types
from kernelabi.lang.typesystem.annotations import SELF
from kernelabi.lang.typesystem.types import Type

_ANNOTATED = re.compile(r"(?::|->)(.*)")
_LIBRARY = "kernelabi.lang.", "kernelabi.stdlib."
_TYPE_LIKE = (type, ModuleType, typing.TypeVar, typing.NewType, np.dtype, int, np.integer)


class Definition(Mapping[str, object]):
    """As a mapping, it gives the present value of each name that the function does not bind."""

    def __init__(self, function: Callable[..., object]) -> None:
        if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
            raise CompileError(
                f"Only a plain `def` can be compiled, and {function!r} is something else.\n\n"
                "Fix: put the kernelabi decorator directly above the `def`, and give any options "
                "by keyword."
            )
        # Python 3.14 would evaluate them later, when a loop's variable has another value.
        scopes.annotations_of(function)
        self.function = function
        self.name = function.__name__
        self.file = function.__code__.co_filename
        self.first_line = function.__code__.co_firstlineno
        self.lines, self.is_current = sources.text_of(function)
        self.overloads = [scopes.annotations_of(each) for each in _overloads_of(function)]
        overloaded = (annotation for each in self.overloads for annotation in each.values())
        annotated = scopes.names_in([*_ANNOTATED.findall("".join(self.lines)), *overloaded])
        self._mentioned = annotated - set(function.__code__.co_varnames)
        enclosing = scopes.enclosing_locals(function.__qualname__, self._mentioned)
        self._saved = self._for_types(enclosing) | scopes.type_parameters(function)

    @property
    def signature(self) -> inspect.Signature:
        return scopes.signature_of(self.function)

    @property
    def owner(self) -> str | None:
        """The name of the class in which a method is defined."""
        *outer, _ = self.function.__qualname__.split(".")
        return outer[-1] if outer and outer[-1] != "<locals>" else None

    @property
    def is_library(self) -> bool:
        """Whether it is one of kernelabi's own, whose errors and faults name the caller's line."""
        return str(self.function.__module__).startswith(_LIBRARY)

    def for_receiver(self, receiver: Type | None) -> tuple[scopes.Scope, generics.Bindings]:
        """Return the names that a method's annotations see, and the TypeVars that it inherits."""
        cls = types.user_class(receiver)
        if not receiver or not cls or not self.owner:
            return self, {}
        home = next((base for base in cls.__mro__ if self._is_in(base)), cls)
        names = {cls.__name__: cls, home.__name__: home}  # The methods are older than these names.
        return scopes.chain(names, self), {**generics.inherited(cls, home), SELF: receiver}

    def _is_in(self, cls: type) -> bool:
        members = (each.fget if isinstance(each, property) else each for each in vars(cls).values())
        return any(inspect.unwrap(each) is self.function for each in members)  # type: ignore[arg-type]

    def _for_types(self, names: Mapping[str, object]) -> dict[str, object]:
        """Keep the names that an annotation may need. Others might be huge or not picklable."""
        found = ((name, names[name]) for name in self._mentioned if name in names)
        return {
            name: value
            for name, value in found
            if isinstance(value, _TYPE_LIKE) or typing.get_origin(value) or value is typing.Self
        }

    def __getitem__(self, name: str) -> object:
        code = self.function.__code__
        cells = zip(code.co_freevars, self.function.__closure__ or (), strict=True)
        if cell := dict(cells).get(name):
            try:
                return cell.cell_contents
            except ValueError:
                raise KeyError(name) from None
        is_global = name in code.co_names and name in self.function.__globals__
        for scope in ({} if is_global else self._saved, self.function.__globals__, vars(builtins)):
            if name in scope:
                return scope[name]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        free = self.function.__code__.co_freevars
        return iter({*free, *self._saved, *self.function.__globals__, *vars(builtins)})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getstate__(self) -> dict[str, object]:
        """Add the globals of annotations, since cloudpickle saves only those the code reads."""
        return vars(self) | {"_saved": self._for_types(self.function.__globals__) | self._saved}


def _overloads_of(function: FunctionType) -> list[Callable[..., object]]:
    """`typing` also remembers those of an earlier cell, or of the file before it was reloaded."""
    file = function.__code__.co_filename
    known = (each for each in typing.get_overloads(function) if isinstance(each, FunctionType))
    return [
        each for each in known if each.__code__.co_filename == file and sources.is_in_file(each)
    ]
