"""Collects the kernels, variables and C functions of a GPU's binary or a shared library.

A kernel is described by its table, or else by DWARF, or else by the sizes of its parameters. A
library's C functions are described by its DWARF. Anything that stays unknown gets a warning.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from kernelabi.abi import kinds
from kernelabi.abi.signature import Declarations, Signature, VariableDeclaration, sizes_of
from kernelabi.abi.tables.table import Tables
from kernelabi.binaries import costs, files, tables
from kernelabi.binaries.files import Binary
from kernelabi.dwarf import symbols
from kernelabi.dwarf.functions import CFunction, parameter_names
from kernelabi.dwarf.library import Library
from kernelabi.findings import Failure, Finding, counted, shown
from kernelabi.nvidia import targets
from kernelabi.nvidia.cubin import Resources
from kernelabi.target import of_vendor
from kernelabi.tools.lockfile import interface
from typelayout import Layout, Opaque

_MOST_NAMES = 5
_UNNAMED = re.compile(r"^__cuda_\d+$")  # the parameter names in most of nvcc's launch stubs
_ADD_DEBUG = "Build it with -g, without -g1 or -gsplit-dwarf, and do not strip it."


@dataclass
class Contents:
    path: Path
    library: Library | None = None
    architectures: set[str] = field(default_factory=set)
    kernels: dict[str, Signature] = field(default_factory=dict)  # by entry
    costs: dict[str, Resources] = field(default_factory=dict)  # by entry, on its oldest target
    variables: dict[str, VariableDeclaration] = field(default_factory=dict)
    functions: dict[str, CFunction | None] = field(default_factory=dict)  # None if it has no DWARF
    remarks: list[str] = field(default_factory=list)

    @property
    def tables(self) -> Tables:
        """The contents as tables, with a signature for every kernel, even a partial one."""
        target = ", ".join(sorted(sorted(self.architectures), key=targets.parse)) or "host"
        return Tables(Declarations(target, self.kernels, {}, {}), self.kernels, self.variables)

    @property
    def warnings(self) -> list[Finding]:
        said = [*dict.fromkeys(self.remarks), *self._unknowns()]
        return [Finding("warning", "undescribed", each, str(self.path)) for each in said]

    def host_types(self, name: str) -> list[Layout]:
        """Returns the library's definitions of a type, whose namespaces may be left out."""
        if self.library is None:
            return []
        known = self.library.type_names
        names = [name] if name in known else [n for n in known if n.endswith(f"::{name}")]
        layouts = (each.layout for full in names for each in self.library.types(full))
        return list(dict.fromkeys(each for each in layouts if not isinstance(each, Opaque)))

    def add(self, binary: Binary) -> None:
        if not binary.artifacts:
            self.remarks.append(
                "Some of its device code is neither PTX nor machine code, and is unread."
            )
            return
        each = [tables.of_artifact(a, binary.name, True) for a in binary.artifacts]
        for sentence in tables.disagreements(binary, each):
            self.remarks.append(f"{sentence} Only the latter is described.")
        found, first = tables.merged(each), binary.artifacts[0]
        used = {} if first.format == "ptx" else costs.of_artifact(first, binary.name)
        self.architectures.update(artifact.target.arch for artifact in binary.artifacts)
        for entry in found.module.entries:
            if not symbols.is_library_kernel(entry):
                key = self._add_kernel(self._completed(found.signature(entry)))
                self.costs.update({key: used[entry]} if entry in used else {})
        for variable in (*found.variables.values(), *_by_size(found)):
            self.variables.setdefault(variable.name, variable)

    def _completed(self, kernel: Signature) -> Signature:
        """Fills in parameter types from the host stub that nvcc generates for each kernel."""
        if self.library is None or not _has_only_sizes(kernel):
            return kernel
        stub = self.library.function(kernel.entry) or self.library.local_function(kernel.entry)
        if stub is None or [each.layout.size for each in stub.parameters] != sizes_of(kernel):
            return kernel
        names = parameter_names([_UNNAMED.sub("", each.name) for each in stub.parameters])
        parameters = (
            kinds.Parameter(
                name, kinds.of_cxx(passed.layout, passed.is_reference, passed.is_restrict)
            )
            if isinstance(known.kind, kinds.UnverifiedKind)
            and not isinstance(passed.layout, Opaque)
            else known
            for name, known, passed in zip(names, kernel.parameters, stub.parameters, strict=True)
        )
        return replace(kernel, parameters=tuple(parameters))

    def _add_kernel(self, kernel: Signature) -> str:
        """Adds a kernel under a unique key, since static kernels may share a symbol."""
        key, number = kernel.entry, 1
        while self.kernels.setdefault(key, keyed := replace(kernel, entry=key)) != keyed:
            number += 1
            key = f"{kernel.entry}#{number}"
        return key

    def _unknowns(self) -> Iterator[str]:
        if bare := [kernel.name for kernel in self.kernels.values() if _has_only_sizes(kernel)]:
            debug = "hipcc -g" if of_vendor("amd", self.architectures) else "nvcc -g or -G"
            yield (
                f"Only the sizes of parameters are known for {_some('kernel', bare)}. For their "
                f"types, build with `kernelabi build` or with {debug}."
            )
        if named := [name for name, function in self.functions.items() if function is None]:
            yield f"It has no debug information for {_some('function', named)}. {_ADD_DEBUG}"


def read(path: Path) -> Contents:
    if not files.is_library(path):
        contents = Contents(path)
        contents.add(files.load(path, shown(path)))
        return contents
    library = Library(path, shown(path), hides_private_types=True)
    contents = Contents(path, library)
    for binary in files.embedded(library.file):
        contents.add(binary)
    contents.functions |= _c_functions(library, contents.kernels)
    is_stripped = not any(contents.functions.values()) and (
        contents.functions or not library.has_dwarf
    )
    if is_stripped and not contents.kernels:
        raise Failure(
            f"{path.name} is stripped, or has no debug information for C or C++, so the types of "
            f"its functions are not known. {_ADD_DEBUG}",
            path,
        )
    return contents


def _c_functions(library: Library, kernels: Mapping[str, Signature]) -> dict[str, CFunction | None]:
    """Lists the exports, except C++ functions, nvcc's launch stubs and the linker's symbols."""
    names = sorted(library.exported - kernels.keys())
    found = {
        n: library.function(n)
        for n in names
        if not n.startswith(("_Z", "__cuda", "__device_stub__"))
    }
    return {name: each for name, each in found.items() if each or not name.startswith("_")}


def _by_size(found: Tables) -> Iterator[VariableDeclaration]:
    """Yields the variables of code that has no tables, described only by their sizes."""
    for symbol, each in found.module.variables.items() if not found.signatures else ():
        if each.space in ("const", "global") and symbols.is_users_variable(symbol):
            space: Literal["const", "global"] = "const" if each.space == "const" else "global"
            yield VariableDeclaration(
                symbols.demangle(symbol), symbol, space, interface.unknown(each.size)
            )


def _has_only_sizes(kernel: Signature) -> bool:
    return any(isinstance(each.kind, kinds.UnverifiedKind) for each in kernel.parameters)


def _some(noun: str, names: Sequence[str]) -> str:
    listed = ", ".join(f"`{name}`" for name in names[:_MOST_NAMES])
    return f"{counted(len(names), noun)} ({listed}{' and more' * (len(names) > _MOST_NAMES)})"
