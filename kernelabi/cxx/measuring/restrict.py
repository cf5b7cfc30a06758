"""Finds out which of a kernel's pointers are `__restrict__`.

In CUDA the keyword is in neither the DWARF, the PTX nor the kernel's type, but a parameter's other
qualifiers do appear in the DWARF. So the unit is compiled again with a macro that adds another
qualifier to the keyword, and the parameters that gain it are the restricted ones. No layout is
taken from that build.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection, Mapping, Sequence

from kernelabi.abi.kinds import Parameter, PointerKind
from kernelabi.abi.signature import Signature
from kernelabi.cxx.compiler import Compiler
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.dwarf import sections, symbols
from kernelabi.dwarf.entries import Die, Tree
from kernelabi.errors import CompileError

_FOR_ALL = ("-restrict", "--restrict")
# `volatile` fails if the pointer is in a constant expression, and `const` if it is changed.
_MARKERS = ("volatile", "const")

Declared = Mapping[str, Sequence[Die]]  # the parameters of each entry


def marked(
    compiler: Compiler, fixed: Sequence[str], signatures: Sequence[Signature], plain: Declared
) -> list[Signature]:
    """Marks the restricted pointers. `plain` has the parameters of the ordinary debug build."""
    if any(flag in _FOR_ALL for flag in compiler.unit.options.flags):
        return [_with_restrict(each, [p.name for p in each.parameters]) for each in signatures]
    if any(map(_could_overlap, signatures)) and compiler.unit.words(r"\b__restrict"):
        for marker in _MARKERS:
            with contextlib.suppress(CompileError, Rejection):
                found = _compiled_with(marker, compiler, fixed)
                return [
                    _with_restrict(each, _gaining(marker, plain[each.entry], found, each.entry))
                    for each in signatures
                ]
    return list(signatures)


def as_declared(signature: Signature, parameters: Sequence[Die]) -> Signature:
    """Marks the restricted pointers from clang's DWARF, which does have the keyword."""
    return _with_restrict(signature, [p.name for p in parameters if p.has_qualifier("restrict")])


def _could_overlap(signature: Signature) -> bool:
    pointers = [p.kind for p in signature.parameters if isinstance(p.kind, PointerKind)]
    return len(pointers) > 1 and any(pointer.mutable for pointer in pointers)


def _compiled_with(marker: str, compiler: Compiler, fixed: Sequence[str]) -> Declared:
    macros = "".join(f"#define {word} {word} {marker}\n" for word in ("__restrict__", "__restrict"))
    tree = Tree(sections.of_ptx(compiler.debug_info(fixed, macros)), compiler.restore_names)
    functions = tree.top_level("subprogram")
    return {symbols.stable(f.symbol): list(f.children("formal_parameter")) for f in functions}


def _gaining(marker: str, plain: Sequence[Die], found: Declared, entry: str) -> list[str]:
    """Names the parameters that gained `marker`. nvcc omits an unused volatile one altogether."""
    if (parameters := found.get(symbols.stable(entry))) is None:
        return []
    unmarked = {die.name for die in parameters if not die.has_qualifier(marker)}
    return [die.name for die in plain if not (die.name in unmarked or die.has_qualifier(marker))]


def _with_restrict(signature: Signature, names: Collection[str]) -> Signature:
    parameters = tuple(
        Parameter(each.name, dataclasses.replace(each.kind, restrict=True))
        if each.name in names and isinstance(each.kind, PointerKind)
        else each
        for each in signature.parameters
    )
    return dataclasses.replace(signature, parameters=parameters)
