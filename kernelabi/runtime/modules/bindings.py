"""Checks that generated bindings still match their source. Their last statement calls this.

By then, each `bind` has compared the layouts. The hashes catch changes that keep the layouts but
still make bindings wrong: a renumbered enum, a moved bit-field, a type that no kernel takes.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping

import typelayout
from kernelabi.abi.signature import Signature
from kernelabi.errors import AbiError, Error, UnsupportedError
from kernelabi.runtime.modules import linking
from kernelabi.runtime.modules.module import Module

FORMAT = 1


def verify_bindings(
    module: Module,
    *,
    format: int,
    kernels: Mapping[str, int],
    variables: Mapping[str, int],
    types: Mapping[str, int],
) -> None:
    """Raise AbiError unless each of these still has its `hash_type_graph`."""
    if format != FORMAT:
        raise UnsupportedError(
            f"These bindings have format {format}, and this kernelabi reads format {FORMAT}. "
            "Upgrade it, or run `kernelabi bindings` again."
        )

    def stale(module: Module) -> list[str]:
        present = {name: variable.layout for name, variable in module.globals.items()}
        return [
            *(name for name in kernels if hash_of(module[name].signature) != kernels[name]),
            *_changed(variables, present),
            *_changed(types, _declared(module, types)),
        ]

    if (changed := stale(module)) and (earlier := _with_escaped_names(module)):
        with contextlib.suppress(Error):
            changed = min(changed, stale(earlier), key=len)
    if changed:
        raise AbiError(
            f"The bindings are stale: {', '.join(f'`{name}`' for name in changed)} changed since "
            "they were generated.\n\nFix: run `kernelabi bindings` again."
        )


def hash_of(signature: Signature) -> int:
    """Hashes a kernel's parameter types, but not their names. Each hash seeds the next."""
    hash = 0
    for parameter in signature.parameters:
        hash = typelayout.hash_type_graph(parameter.kind.layout, seed=hash)
    return hash


def _with_escaped_names(module: Module) -> Module | None:
    """Rebuilds the module as the first release did, which hashed a member `ß` as `_u00df`."""
    if module._source is None:
        return None
    from kernelabi import cxx

    source = dataclasses.replace(module._source, keeps_escapes=True)
    if not cxx.unit.prepare(source).has_names_beyond_ascii:
        return None
    build = cxx.build(source)
    return Module(linking.linked(build, None), build.source)


def _declared(module: Module, names: Iterable[str]) -> Mapping[str, object]:
    if module._source is None:
        return {}
    from kernelabi import cxx

    return cxx.search(module._source, names)


def _changed(expected: Mapping[str, int], found: Mapping[str, object]) -> list[str]:
    return [
        name
        for name, hash in expected.items()
        if not isinstance(layout := found.get(name), typelayout.Layout)
        or typelayout.hash_type_graph(layout) != hash
    ]
