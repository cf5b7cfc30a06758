"""Compiles a unit to an AMD code object, with a layout table for each kernel and variable.

Machine code cannot be added to afterwards, as PTX can. So once the types are known, the unit is
compiled a last time, with each table as a constant array in its appendix.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from kernelabi.abi.tables import placement, table
from kernelabi.amd.code_object import CodeObject
from kernelabi.artifact import Artifact
from kernelabi.cxx.diagnostics import Rejection, Unmeasured
from kernelabi.cxx.hip.compiler import CONSTANT_SECTION, HipCompiler
from kernelabi.cxx.measuring import describing, lookup, restrict
from kernelabi.cxx.measuring.describing import CompiledKernel, CompiledVariable
from kernelabi.cxx.unit import Unit
from kernelabi.dwarf.symbols import demangle


class HipBuild(NamedTuple):
    code: Artifact
    entries: dict[str, str]  # the symbol for each name expression
    undefined: Sequence[str]  # what other files must define. If there is any, the code cannot run.
    unmeasured: Sequence[Unmeasured]


def build(unit: Unit, expressions: Sequence[str]) -> HipBuild:
    compiler = HipCompiler(unit)
    addresses = [lookup.address_line(index, name) for index, name in enumerate(expressions)]
    try:
        artifact = compiler.code(addresses)
    except Rejection as rejection:
        raise lookup.unknown(compiler, rejection, "kernel", expressions) from None
    code = CodeObject(artifact.data, unit.name)
    entries = {name: code.pointee(lookup.variable_of(n)) for n, name in enumerate(expressions)}
    lookup.require_kernels(unit, entries, code.kernels)

    if tables := _tables(compiler, addresses, code, table.seed_of(unit.body)):
        lines = (_constant(number, *each) for number, each in enumerate(tables.items()))
        try:
            artifact = compiler.code([*addresses, *lines])
        except Rejection as rejection:
            raise rejection.error("This arose in the build that adds the tables.") from None
    unmeasured = [
        Unmeasured(kernel, lost.reason, lost.file, lost.line)
        for kernel, lost in dict(compiler.pruner.lost_launches()).items()
    ]
    return HipBuild(artifact, entries, compiler.undefined, unmeasured)


def _tables(
    compiler: HipCompiler, addresses: Sequence[str], code: CodeObject, seed: int
) -> dict[str, bytes]:
    kernels = [
        CompiledKernel(
            entry,
            [placement.bytes_of(argument, "?") for argument in kernel.arguments],
            placement.limits_of(kernel),
        )
        for entry, kernel in code.kernels.items()
    ]
    variables = [
        CompiledVariable(name, symbol.size, False)
        for name, symbol in code.variables.items()
        # The symbol of a `__managed__` variable is only a pointer, which the runtime sets.
        if f"{name}.managed" not in code.variables and demangle(name) not in compiler.undefined
    ]
    found = describing.described(compiler, addresses, kernels, variables)
    constants = _constants(found.debug_build) if found.debug_build else set()
    return table.sealed(
        [restrict.as_declared(each, found.parameters[each.entry]) for each in found.signatures],
        [
            dataclasses.replace(each, space="const") if each.symbol in constants else each
            for each in found.variables
        ],
        seed,
    )


def _constants(debug_build: Artifact) -> set[str]:
    code = CodeObject(debug_build.data, "the debug build")
    sections = {name: code.file.numbered(each.section) for name, each in code.variables.items()}
    return {name for name, section in sections.items() if section.name.startswith(CONSTANT_SECTION)}


def _constant(number: int, symbol: str, contents: bytes) -> str:
    return (
        f"extern __attribute__((device, used)) const unsigned char __ka_table{number}[] "
        f'__asm__("{symbol}") = {{{",".join(map(str, contents))}}};'
    )
