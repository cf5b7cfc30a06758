"""Layout tables and canaries: written into PTX text, and read back out of it.

A table is a `.global` byte array holding MAGIC, a 16-bit format version, a JSON description and a
SHA-256 of all that. The two canary comments that open an entry's body repeat the halves of that
checksum, which pairs the entry with its table. The description also repeats the declaration that
it was made for, so an edit to either side shows.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from kernelabi import ptx
from kernelabi.abi.kinds import (
    BYTES,
    FunctionKind,
    Kind,
    Parameter,
    PointerKind,
    StridedSliceKind,
    UnverifiedKind,
    ValueKind,
    walk,
)
from kernelabi.abi.signature import (
    Declarations,
    LaunchLimits,
    RequiredShape,
    Signature,
    VariableDeclaration,
    cluster_of,
    sizes_of,
    slots_of,
)
from kernelabi.abi.tables import encoding
from kernelabi.errors import TableError
from kernelabi.ptx import syntax
from typelayout import Enum, Layout, Opaque, Pointer, Scalar
from typelayout.model import has_signatures

T = TypeVar("T")
_Declaration = list[list[str | int]]

# Version 2 adds references, `__restrict__` and the signatures of functions. Version 3 adds index
# spaces, `ka.grid_sync`, `Slice1D` and functions as constants.
VERSION = 3
MAGIC = b"KABI"
TABLE_PREFIX = "__kernelabi_table_"
VARIABLE_PREFIX = "__kernelabi_variable_"
_CANARY = "kernelabi-canary-"
_HEADER_SIZE = len(MAGIC) + 2
_CHECKSUM_SIZE = hashlib.sha256().digest_size
REBUILD = "Build it again from its source, and ship it unedited."


@dataclass(frozen=True)
class Tables:
    """The tables found in a piece of code. An entry that kernelabi did not build has none."""

    module: syntax.Module | Declarations
    signatures: Mapping[str, Signature]  # The keys are the names of entries.
    variables: Mapping[str, VariableDeclaration]  # The keys are the names in the source.

    def signature(self, entry: str) -> Signature:
        return self.signatures.get(entry) or self.unverified(entry)

    def unverified(self, entry: str) -> Signature:
        """Build a signature from only what the code itself declares about a kernel."""
        declared = self.module.entries[entry]
        if isinstance(declared, Signature):
            return declared
        parameters = tuple(
            Parameter(
                each.name,
                UnverifiedKind(
                    Scalar("float", each.size, each.align)
                    if each.type in ("f32", "f64") and each.size <= 8
                    else Opaque(each.size, each.align, BYTES)
                ),
            )
            for each in declared.parameters
        )
        return Signature(entry, entry, parameters, limits_of(declared))

    def required_shape(self, entry: str) -> RequiredShape:
        block = self.unverified(entry).limits.block
        if isinstance(self.module, Declarations):
            return RequiredShape(block, self.module.clusters[entry])
        given = self.module.entries[entry].directives
        flags = "explicitcluster" in given, "blocksareclusters" in given
        return RequiredShape(block, cluster_of(given.get("reqnctapercluster"), *flags))


def limits_of(entry: syntax.Function) -> LaunchLimits:
    return LaunchLimits.of_bounds(entry.directives.get("maxntid"), entry.directives.get("reqntid"))


def seed_of(*parts: str) -> int:
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return int.from_bytes(digest[:8], "little")


def embed(
    text: str, signatures: Iterable[Signature], variables: Iterable[VariableDeclaration], seed: int
) -> str:
    module = ptx.parse(text)
    canaries = []
    declarations = []
    for signature in signatures:
        entry = module.entries[signature.entry]
        assert entry.body is not None
        table = _of_kernel(signature, seed, _declaration(*entry.parameters))
        comments = "".join(f"\n\t// {line}" for line in _canaries(table)) + "\n"
        canaries.append((entry.body.start, entry.body.start, comments))
        declarations.append(_declare(TABLE_PREFIX + entry.name, table))
    for variable in variables:
        table = _of_variable(variable, seed, _declaration(module.variables[variable.symbol]))
        declarations.append(_declare(VARIABLE_PREFIX + variable.symbol, table))
    return "".join([syntax.spliced(text, canaries), "\n", *declarations])


def sealed(
    signatures: Iterable[Signature], variables: Iterable[VariableDeclaration], seed: int
) -> dict[str, bytes]:
    """Return the tables by symbol, for code that has no PTX. They are those that PTX would have."""
    tables = {}
    for signature in signatures:
        entry, layouts = signature.entry, (slot.layout for slot in slots_of(signature))
        declaration: _Declaration = [
            [f"{entry}_param_{number}", "param", _ptx_type(layout), layout.size, layout.align]
            for number, layout in enumerate(layouts)
        ]
        tables[TABLE_PREFIX + entry] = _of_kernel(signature, seed, declaration)
    for each in variables:
        declaration = [[each.symbol, each.space, "b8", each.layout.size, each.layout.align]]
        tables[VARIABLE_PREFIX + each.symbol] = _of_variable(each, seed, declaration)
    return tables


def _ptx_type(layout: Layout) -> str:
    """Return the type that LLVM declares a `.param` with."""
    if not isinstance(layout, Scalar | Enum | Pointer):
        return "b8"
    if isinstance(layout, Scalar) and layout.kind in ("float", "bfloat"):
        return f"f{8 * layout.size}" if layout.size > 2 else "b8"
    return f"u{8 * layout.size}"


def _of_kernel(signature: Signature, seed: int, declaration: _Declaration) -> bytes:
    description = encoding.encode_signature(signature, seed)
    return _seal(description | {"declaration": declaration}, _version_for(signature))


def _of_variable(variable: VariableDeclaration, seed: int, declaration: _Declaration) -> bytes:
    version = _oldest_version([ValueKind(variable.layout)])
    return _seal(encoding.encode_variable(variable, seed) | {"declaration": declaration}, version)


def read(text: str, needs_canaries: bool = True) -> Tables:
    """Parse PTX and check every table in it."""
    module = ptx.parse(text)
    signatures = {}
    variables = {}
    for symbol, table in module.variables.items():
        if symbol.startswith(TABLE_PREFIX):
            name = symbol.removeprefix(TABLE_PREFIX)
            signatures[name] = _read_signature(module, name, table, needs_canaries)
        elif symbol.startswith(VARIABLE_PREFIX):
            variable = _read_variable(module, symbol.removeprefix(VARIABLE_PREFIX), table)
            variables[variable.name] = variable
    for name, entry in module.entries.items():
        if name not in signatures and _canaries_in(entry):
            raise TableError(f"Kernel `{name}` has canaries, but its table is gone. {REBUILD}")
    return Tables(module, signatures, variables)


def open_signature(entry: str, table: bytes) -> Signature:
    """Decode a table found in machine code. The caller checks it against the entry's sizes."""
    signature, _ = _open(table, f"kernel `{entry}`", encoding.decode_signature)
    if signature.entry != entry:
        raise TableError(f"The table of kernel `{entry}` was made for another kernel. {REBUILD}")
    return signature


def open_variable(symbol: str, table: bytes) -> VariableDeclaration:
    variable, _ = _open(table, f"variable `{symbol}`", encoding.decode_variable)
    if variable.symbol != symbol:
        raise TableError(f"The table of variable `{symbol}` was made for another one. {REBUILD}")
    return variable


def _read_signature(
    module: syntax.Module, name: str, table: syntax.Variable, needs_canaries: bool
) -> Signature:
    subject = f"kernel `{name}`"
    entry = module.entries.get(name)
    if entry is None:
        raise TableError(f"The PTX has a table for {subject}, but no such kernel. {REBUILD}")
    signature, declaration = _open(_contents(table), subject, encoding.decode_signature)

    found = _canaries_in(entry)
    if len(found) < 2 and needs_canaries:
        raise TableError(f"A canary comment of {subject} is missing. {REBUILD}")
    if (found and found != _canaries(_contents(table))) or signature.entry != name:
        raise TableError(
            f"The table of {subject} does not match its canaries: it was made for another kernel "
            f"or another build. {REBUILD}"
        )

    sizes_agree = sizes_of(signature) == [p.size for p in entry.parameters]
    if declaration != _declaration(*entry.parameters) or not sizes_agree:
        raise TableError(
            f"The `.param` list of {subject} is not the one that its table describes, "
            f"{signature}. {REBUILD}"
        )
    return signature


def _read_variable(
    module: syntax.Module, symbol: str, table: syntax.Variable
) -> VariableDeclaration:
    subject = f"variable `{symbol}`"
    variable, declaration = _open(_contents(table), subject, encoding.decode_variable)
    actual = module.variables.get(symbol)
    if actual is None or variable.symbol != symbol or declaration != _declaration(actual):
        raise TableError(f"The PTX does not declare {subject} as its table says. {REBUILD}")
    return variable


def _version_for(signature: Signature) -> int:
    """Choose the oldest version that can hold it, so that earlier releases load what they can."""
    limits, kinds = signature.limits, list(walk(signature.parameters))
    has_new_kind = any(isinstance(kind, StridedSliceKind | FunctionKind) for kind in kinds)
    return 3 if limits.index_ndim or limits.cooperative or has_new_kind else _oldest_version(kinds)


def _oldest_version(kinds: Iterable[Kind]) -> int:
    uses_new = (
        has_signatures(kind.layout)
        or (isinstance(kind, PointerKind) and (kind.reference or kind.restrict))
        for kind in kinds
    )
    return 2 if any(uses_new) else 1


def _seal(description: encoding.Json, version: int) -> bytes:
    payload = json.dumps(description, separators=(",", ":")).encode()
    body = MAGIC + version.to_bytes(2, "little") + payload
    return body + hashlib.sha256(body).digest()


def _open(contents: bytes, subject: str, decode: Callable[[encoding.Json], T]) -> tuple[T, object]:
    body, checksum = contents[:-_CHECKSUM_SIZE], contents[-_CHECKSUM_SIZE:]
    if hashlib.sha256(body).digest() != checksum or not body.startswith(MAGIC):
        raise TableError(f"The table of {subject} is damaged: it fails its checksum. {REBUILD}")
    version = int.from_bytes(body[len(MAGIC) : _HEADER_SIZE], "little")
    if not 1 <= version <= VERSION:
        raise TableError(
            f"The table of {subject} has format version {version}, and this kernelabi reads "
            f"versions 1 to {VERSION}. Upgrade kernelabi."
        )
    try:
        description = json.loads(body[_HEADER_SIZE:])
        return decode(description), description["declaration"]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise TableError(f"The table of {subject} is malformed ({error}). {REBUILD}") from None


def _contents(table: syntax.Variable) -> bytes:
    """Restore the trailing zeros that an initialiser may omit, up to the size of a checksum."""
    is_whole = 0 <= table.size - len(table.data) <= _CHECKSUM_SIZE
    return table.data.ljust(table.size, b"\0") if is_whole else b""


def _declaration(*variables: syntax.Variable) -> _Declaration:
    return [[v.name, v.space, v.type, v.size, v.align] for v in variables]


def _declare(symbol: str, table: bytes) -> str:
    # A table is not .visible, since nvJitLink silently keeps the first of two such symbols.
    return f".global .align 1 .b8 {symbol}[{len(table)}] = {{{', '.join(map(str, table))}}};\n"


def _canaries(table: bytes) -> list[str]:
    checksum = table[-_CHECKSUM_SIZE:]
    return [f"{_CANARY}start {checksum[:8].hex()}", f"{_CANARY}end {checksum[-8:].hex()}"]


def _canaries_in(entry: syntax.Function) -> list[str]:
    return [comment for comment in entry.comments if comment.startswith(_CANARY)]
