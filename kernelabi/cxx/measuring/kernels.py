"""Compiles a unit to PTX, and embeds a layout table for each kernel and variable."""

from __future__ import annotations

from collections.abc import Sequence

from kernelabi import ptx
from kernelabi.abi.tables import table
from kernelabi.cxx.compiler import Compiler
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.measuring import describing, lookup, restrict
from kernelabi.cxx.measuring.describing import CompiledKernel, CompiledVariable
from kernelabi.cxx.unit import Unit
from kernelabi.nvidia import ptxas_options
from typelayout import Opaque


def build(unit: Unit, expressions: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Returns the PTX, and the entry symbol for each name expression."""
    compiler = Compiler(unit)
    names = map(compiler.restore_names, expressions)  # Old bindings have escaped names.
    addresses = [lookup.address_line(index, name) for index, name in enumerate(names)]
    try:
        text = compiler.code(addresses)
    except Rejection as rejection:
        raise lookup.unknown(compiler, rejection, "kernel", expressions) from None
    module = ptx.parse(text)
    entries = {name: lookup.address(module, index) for index, name in enumerate(expressions)}
    lookup.require_kernels(unit, entries, module.entries)

    kernels = [
        CompiledKernel(
            entry.name,
            [Opaque(each.size, each.align, "?") for each in entry.parameters],
            table.limits_of(entry),
        )
        for entry in module.entries.values()
    ]
    variables = [
        CompiledVariable(variable.name, variable.size, variable.space == "const")
        for variable in module.variables.values()
        if variable.space in ("const", "global") and variable.linkage != "extern"
    ]
    found = describing.described(compiler, addresses, kernels, variables)
    signatures = restrict.marked(compiler, addresses, found.signatures, found.parameters)
    text = lookup.without_addresses(text)
    text = table.embed(text, signatures, found.variables, table.seed_of(unit.body))
    return ptxas_options.attached(text, unit.options.ptxas_flags), entries
