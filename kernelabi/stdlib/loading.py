"""Joins the compiler's own functions and the library's in one module, such as `ka.math`.

The library's load on first use, so a program that needs none does not pay for reading them.
"""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType

from kernelabi import locks


def join(
    namespace: dict[str, object], own: ModuleType, library: Mapping[str, Sequence[str]]
) -> None:
    """`library` has the names that each module of this folder adds."""
    homes = {name: module for module, names in library.items() for name in names}
    offered = sorted([*own.__all__, *homes])

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        with locks.without_forks():
            module = importlib.import_module(f"{__package__}.{homes[name]}")
        return namespace.setdefault(name, vars(module)[name])

    namespace |= {name: vars(own)[name] for name in own.__all__}
    namespace |= {"__all__": offered, "__getattr__": load, "__dir__": lambda: offered}
