"""Reads the layout tables of each artifact in a binary, checks them and merges them.

In PTX, comments (canaries) tie a table to its kernel. Machine code has no comments, so there a
table is matched by name, and checked against the code's own record of each parameter's offset and
size.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from kernelabi.abi.kinds import BYTES, Parameter, UnverifiedKind
from kernelabi.abi.signature import (
    Declarations,
    LaunchLimits,
    Signature,
    Storage,
    VariableDeclaration,
    cluster_of,
    sizes_of,
    slots_of,
)
from kernelabi.abi.tables import placement, table
from kernelabi.abi.tables.table import Tables
from kernelabi.amd.code_object import CodeObject
from kernelabi.artifact import Artifact
from kernelabi.binaries.files import Binary
from kernelabi.dwarf import escapes, symbols
from kernelabi.errors import BinaryError, TableError
from kernelabi.nvidia.cubin import Cubin, Placement
from kernelabi.ptx import syntax
from typelayout import Layout, Opaque, Scalar

_FLOATS = {("float", 4), ("double", 8)}
_SAME_ON_ALL_GPUS = 16  # Above this alignment, a parameter's offset depends on the GPU.


def read(binary: Binary, with_debug_information: bool = False) -> Tables:
    """All targets must agree on the types, since arguments are checked without knowing the GPU."""
    each = [of_artifact(a, binary.name, with_debug_information) for a in binary.artifacts]
    if conflicts := disagreements(binary, each):
        raise BinaryError(f"{binary.name}: {conflicts[0]} Build a file for each architecture.")
    return merged(each)


def of_artifact(artifact: Artifact, name: str, with_debug_information: bool = False) -> Tables:
    try:
        match artifact.format:
            case "ptx":
                tables = _of_ptx(artifact.text)
            case "cubin":
                tables = _of_cubin(Cubin(artifact.data, name))
            case "hsaco":
                tables = _of_code_object(CodeObject(artifact.data, name))
    except BinaryError:
        raise
    except TableError as error:
        raise BinaryError(f"In {name}: {error}") from None
    if with_debug_information and tables.module.entries.keys() - tables.signatures.keys():
        from kernelabi.binaries import debug

        return debug.described(tables, artifact, name)
    return tables


def of_built(code: Artifact) -> Tables:
    """Reads code that is as a front end wrote it, so that PTX must have its canaries."""
    return table.read(code.text) if code.format == "ptx" else of_artifact(code, str(code))


def disagreements(binary: Binary, each: Sequence[Tables]) -> list[str]:
    """Returns a sentence for each kernel or variable whose types differ between targets."""
    first: dict[str, tuple[Artifact, object]] = {}
    found: dict[str, str] = {}
    for artifact, tables in zip(binary.artifacts, each, strict=True):
        for symbol, name, types in _types(tables):
            earlier, expected = first.setdefault(symbol, (artifact, types))
            if types != expected:
                sentence = f"`{name}` has other types in {artifact} than in {earlier}."
                found.setdefault(symbol, sentence)
    return list(found.values())


def merged(each: Sequence[Tables]) -> Tables:
    """Returns the union of the tables. In a conflict the first wins, except for launch limits."""
    entries: dict[str, Signature] = {}
    storage: dict[str, Storage] = {}
    clusters: dict[str, tuple[int, int, int] | None] = {}
    signatures: dict[str, Signature] = {}
    variables: dict[str, VariableDeclaration] = {}
    for tables in each:
        assert isinstance(tables.module, Declarations)
        _add(entries, tables.module.entries)
        _add(signatures, tables.signatures)
        storage = {**tables.module.variables, **storage}
        clusters = {**tables.module.clusters, **clusters}
        variables = {**tables.variables, **variables}
    declared = Declarations(each[0].module.target, entries, storage, clusters)
    return Tables(declared, signatures, variables)


def _types(tables: Tables) -> Iterator[tuple[str, str, object]]:
    """Yields each symbol, its name, and its types, or only their sizes if it has no table."""
    for entry in tables.module.entries:
        kernel = tables.signature(entry)
        has_table = entry in tables.signatures
        yield entry, kernel.name, kernel.parameters if has_table else sizes_of(kernel)
    yield from ((each.symbol, each.name, each.layout) for each in tables.variables.values())


def _add(signatures: dict[str, Signature], more: Mapping[str, Signature]) -> None:
    """Merges signatures. Launch bounds that vary by target are left for the device to check."""
    for entry, signature in more.items():
        if (known := signatures.setdefault(entry, signature)).limits != signature.limits:
            limits = replace(known.limits, max_threads=None, block=None)
            signatures[entry] = replace(known, limits=limits)


def _of_ptx(text: str) -> Tables:
    tables = table.read(text, needs_canaries=False)  # NVIDIA's tools drop all comments.
    entries = {}
    for entry in tables.module.entries:
        bare = tables.unverified(entry)
        entries[entry] = _untyped_signature(
            entry, [p.kind.layout for p in bare.parameters], bare.limits
        )
    assert isinstance(tables.module, syntax.Module)
    defined = (each for each in tables.module.variables.values() if each.linkage != "extern")
    storage = {each.name: Storage(each.space, each.size) for each in defined}
    clusters = {entry: tables.required_shape(entry).cluster for entry in entries}
    return replace(tables, module=Declarations(tables.module.target, entries, storage, clusters))


def _of_cubin(cubin: Cubin) -> Tables:
    entries = {
        entry: _untyped_signature(
            entry,
            [Opaque(size, math.gcd(offset, size, 16), BYTES) for offset, size in cost.parameters],
            LaunchLimits.of_bounds(*cubin.bounds(entry)),
        )
        for entry, cost in cubin.entries.items()
    }
    storage = {n: Storage(str(cubin.space(v)), v.size) for n, v in cubin.variables.items()}
    signatures, variables = _opened(
        cubin.variables, lambda n: cubin.initial_value(cubin.variables[n])
    )
    for entry, signature in signatures.items():
        if entry not in entries or not _fits(signature, cubin.entries[entry].parameters):
            raise _unpaired(signature)
    clusters = {entry: cluster_of(*cubin.cluster(entry)) for entry in entries}
    return _paired(Declarations(cubin.target, entries, storage, clusters), signatures, variables)


def _of_code_object(code: CodeObject) -> Tables:
    entries = {
        entry: _untyped_signature(
            entry, list(map(placement.bytes_of, kernel.arguments)), placement.limits_of(kernel)
        )
        for entry, kernel in code.kernels.items()
    }
    signatures, variables = _opened(code.variables, lambda n: code.initial_value(code.variables[n]))
    for entry, signature in signatures.items():
        if entry not in entries or not placement.fits(signature, code.kernels[entry].arguments):
            raise _unpaired(signature)
    # Both kinds of variable are in the same memory here, so only a table tells them apart.
    spaces = {variable.symbol: variable.space for variable in variables}
    storage = {n: Storage(spaces.get(n, "global"), v.size) for n, v in code.variables.items()}
    clusters = dict.fromkeys(entries, cluster_of(None, False, False))
    declared = Declarations(code.target + code.features, entries, storage, clusters)
    return _paired(declared, signatures, variables)


def _opened(
    names: Iterable[str], contents: Callable[[str], bytes]
) -> tuple[dict[str, Signature], list[VariableDeclaration]]:
    """Decodes the tables that are among the variables of machine code."""
    signatures, variables = {}, []
    for name in names:
        if name.startswith(table.TABLE_PREFIX):
            entry = name.removeprefix(table.TABLE_PREFIX)
            signatures[entry] = table.open_signature(entry, contents(name))
        elif name.startswith(table.VARIABLE_PREFIX):
            owner = name.removeprefix(table.VARIABLE_PREFIX)
            variables.append(table.open_variable(owner, contents(name)))
    return signatures, variables


def _paired(
    declared: Declarations,
    signatures: Mapping[str, Signature],
    variables: Sequence[VariableDeclaration],
) -> Tables:
    for each in variables:
        if declared.variables.get(each.symbol) != (each.space, each.layout.size):
            raise TableError(f"Variable `{each.symbol}` is not as its table says. {table.REBUILD}")
    return Tables(declared, signatures, {each.name: each for each in variables})


def _unpaired(signature: Signature) -> TableError:
    return TableError(
        f"It has no kernel with the parameters that a table describes, {signature}. {table.REBUILD}"
    )


def _fits(signature: Signature, placements: Sequence[Placement]) -> bool:
    if sizes_of(signature) != [placement.size for placement in placements]:
        return False
    aligns = (slot.layout.align for slot in slots_of(signature))
    known = itertools.takewhile(lambda align: align <= _SAME_ON_ALL_GPUS, aligns)
    return all(each.offset % align == 0 for each, align in zip(placements, known, strict=False))


def _untyped_signature(entry: str, passed: Sequence[Layout], limits: LaunchLimits) -> Signature:
    """Builds a signature from parameter sizes, with the type names from a mangled symbol."""
    name, types = symbols.declaration(entry)
    if types is not None and len(types) == len(passed):
        passed = [
            Scalar("float", each.size, each.size, name=type_name)
            if (type_name, each.size) in _FLOATS
            else Opaque(each.size, each.align, escapes.guessed(type_name))
            for type_name, each in zip(types, passed, strict=True)
        ]
    parameters = (Parameter(f"arg{n}", UnverifiedKind(layout)) for n, layout in enumerate(passed))
    return Signature(escapes.guessed(name), entry, tuple(parameters), limits)
