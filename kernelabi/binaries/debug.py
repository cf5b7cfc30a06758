"""Reads the types of kernels and variables that have no table from the DWARF of a debug build.

There is no source, so the compiler cannot be probed. Alignments are inferred from the members, and
a parameter whose struct is empty in the DWARF is known only by its size.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace

from kernelabi.abi import kinds
from kernelabi.abi.signature import Declarations, Signature, VariableDeclaration
from kernelabi.abi.tables.table import Tables
from kernelabi.artifact import Artifact
from kernelabi.dwarf import entries, escapes, sections, symbols
from kernelabi.dwarf.entries import Die, Tree
from kernelabi.dwarf.functions import parameter_names
from kernelabi.dwarf.layouts import CompilerFacts, LayoutReader, ProbedFacts, TypeExpressions
from kernelabi.dwarf.scalars import VECTOR_PREFIX, Indescribable
from typelayout import Layout

_ALIGNED_VECTOR = re.compile(rf"{VECTOR_PREFIX}[24](_16a)?")


class _Vectors(CompilerFacts):
    """CUDA's vectors of two and four numbers are aligned to their size, up to 16 bytes."""

    def facts_of(
        self, die: Die, expressions: TypeExpressions
    ) -> tuple[ProbedFacts | None, str | None]:
        if _ALIGNED_VECTOR.fullmatch(die.name) and die.size.bit_count() == 1:
            return ProbedFacts("value", min(die.size, 16), None), None
        return None, None


def described(tables: Tables, artifact: Artifact, name: str) -> Tables:
    """Returns `tables` with the types that the artifact's DWARF gives."""
    declared = tables.module
    assert isinstance(declared, Declarations)
    with entries.reading(name):
        tree = Tree(sections.of_artifact(artifact, name), escapes.guessed)
        listed = tree.in_namespaces("subprogram", "variable")
        found = {symbols.stable(die.symbol): die for die in listed if not die.get("declaration")}
        reader = LayoutReader(_Vectors())
        kernels = {
            entry: _kernel(untyped, found.get(symbols.stable(entry)), reader)
            for entry, untyped in declared.entries.items()
        }
        variables = {variable.name: variable for variable in _variables(declared, found, reader)}
    return Tables(
        replace(declared, entries=kernels), tables.signatures, {**variables, **tables.variables}
    )


def _kernel(untyped: Signature, function: Die | None, reader: LayoutReader) -> Signature:
    listed = list(function.children("formal_parameter")) if function else []
    if len(listed) != len(untyped.parameters):  # nvcc omits a large, unused parameter.
        return untyped
    names, parameters = parameter_names([die.name for die in listed]), []
    for name, die, bare in zip(names, listed, untyped.parameters, strict=True):
        layout = _layout(die, bare.kind.layout.size, reader)
        kind = (
            kinds.of_cxx(layout, die.is_reference, die.has_qualifier("restrict"))
            if layout
            else bare.kind
        )
        parameters.append(kinds.Parameter(name, kind))
    return replace(untyped, parameters=tuple(parameters))


def _variables(
    declared: Declarations, found: dict[str, Die], reader: LayoutReader
) -> Iterator[VariableDeclaration]:
    for symbol, (space, size) in declared.variables.items():
        die = found.get(symbols.stable(symbol)) if symbols.is_users_variable(symbol) else None
        if die and space in ("const", "global") and (layout := _layout(die, size, reader)):
            name = escapes.guessed(symbols.demangle(symbol))
            yield VariableDeclaration(
                name, symbol, "const" if space == "const" else "global", layout
            )


def _layout(declaration: Die, size: int, reader: LayoutReader) -> Layout | None:
    with contextlib.suppress(Indescribable):
        layout = reader.layout(declaration.type)
        return layout if layout.size == size else None
    return None
