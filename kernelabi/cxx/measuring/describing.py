"""Describes the kernels and variables of compiled code, for either vendor.

A debug compile, with probes for the kernels that the code has, gives their types. It is repeated
only if it reveals more types that need probing.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelabi.abi import kinds
from kernelabi.abi.signature import LaunchLimits, Signature, VariableDeclaration
from kernelabi.artifact import Artifact
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.measuring import probes
from kernelabi.cxx.measuring.reader import Reader, read_with_probes
from kernelabi.dwarf import symbols
from kernelabi.dwarf.entries import Die
from kernelabi.dwarf.functions import parameter_names
from kernelabi.dwarf.scalars import Indescribable
from typelayout import Opaque


class CompiledKernel(NamedTuple):
    """What the code itself says about a kernel."""

    name: str  # its symbol
    parameters: Sequence[Opaque]
    limits: LaunchLimits


class CompiledVariable(NamedTuple):
    name: str  # its symbol
    size: int
    is_constant: bool


class Description(NamedTuple):
    signatures: Sequence[Signature]
    variables: Sequence[VariableDeclaration]
    parameters: Mapping[str, Sequence[Die]]  # by entry, as the debug build lists them
    debug_build: Artifact | None  # None if there was nothing to describe


def described(
    compiler: probes.DeviceCompiler,
    addresses: Sequence[str],
    kernels: Sequence[CompiledKernel],
    variables: Sequence[CompiledVariable],
) -> Description:
    """Describes those that are the user's. `addresses` are the lines that instantiate templates."""
    entries = [entry for entry in kernels if not symbols.is_library_kernel(entry.name)]
    variables = [variable for variable in variables if symbols.is_users_variable(variable.name)]
    if not entries and not variables:
        return Description([], [], {}, None)

    def read(reader: Reader) -> Description:
        declared = {e.name: _declared(reader, e, number) for number, e in enumerate(entries)}
        signatures = [_signature(reader, entry, declared[entry.name]) for entry in entries]
        return Description(signatures, list(_variables(reader, variables)), declared, reader.build)

    first = [
        *(expression for entry in entries for expression in _first_guesses(entry)),
        *(_variable_expressions(variable)[0] for variable in variables),
    ]
    try:
        return read_with_probes(probes.Probes(compiler, addresses), first, read)
    except Rejection as rejection:
        raise rejection.error("This arose in the debug build that describes the types.") from None


def _first_guesses(entry: CompiledKernel) -> list[str]:
    name, types = symbols.declaration(entry.name)
    return [probes.parameters_of(f"::{name}")] if types is None else types


def _parameter_expressions(entry: CompiledKernel) -> list[list[str]]:
    name, types = symbols.declaration(entry.name)
    expressions = [
        [probes.parameter_of(f"&{function}", index) for function in probes.anywhere(name)]
        for index in range(len(entry.parameters))
    ]
    if types is None or len(types) != len(expressions):
        return expressions
    return [[demangled, *others] for demangled, others in zip(types, expressions, strict=True)]


def _variable_expressions(variable: CompiledVariable) -> list[str]:
    """Names the type by address, since `decltype` refuses a bare `__managed__` variable."""
    return [f"decltype(&{name})" for name in probes.anywhere(symbols.demangle(variable.name))]


def _declared(reader: Reader, entry: CompiledKernel, number: int) -> list[Die]:
    """Returns the DWARF entries of all of a kernel's parameters, or none if any is missing.

    nvcc omits a large parameter that is never used. It is recovered, unnamed, from the kernel's
    type.
    """
    function = reader.declaration(entry.name)
    listed = list(function.children("formal_parameter")) if function else []
    if len(listed) == len(entry.parameters):
        return listed
    name, types = symbols.declaration(entry.name)
    expressions = [f"decltype(&{each})" for each in probes.anywhere(name)]
    if types is not None:
        expressions.insert(0, f"void (*)({', '.join(types)})")
    if (pointer := reader.type_named(number, expressions)) is None:
        return []
    declared = []
    for unnamed in pointer.aliases[-1].type.aliases[-1].children("formal_parameter"):
        is_listed = listed and listed[0].type.aliases[-1].offset == unnamed.type.aliases[-1].offset
        declared.append(listed.pop(0) if is_listed else unnamed)
    return declared if len(declared) == len(entry.parameters) else []


def _signature(reader: Reader, entry: CompiledKernel, declared: Sequence[Die]) -> Signature:
    names = parameter_names([die.name for die in declared] or [""] * len(entry.parameters))
    parameters = []
    for index, expressions in enumerate(_parameter_expressions(entry)):
        slot = entry.parameters[index]
        try:
            if not declared:
                raise Indescribable("the compiler's debug information does not list it")
            layout = reader.layout(declared[index].type, expressions)
            if layout.size != slot.size:
                raise Indescribable(f"its type has {layout.size} bytes, but {slot.size} are passed")
            kind = kinds.of_cxx(layout, declared[index].is_reference)
        except Indescribable as error:
            kind = kinds.UndescribedKind(slot, str(error))
        parameters.append(kinds.Parameter(names[index], kind))
    name = reader.restore_names(symbols.declaration(entry.name).name)
    return Signature(name, entry.name, tuple(parameters), entry.limits)


def _variables(
    reader: Reader, variables: Sequence[CompiledVariable]
) -> Iterator[VariableDeclaration]:
    for variable in variables:
        if (die := reader.declaration(variable.name)) is None:
            continue
        try:
            layout = reader.layout(die.type, _variable_expressions(variable))
        except Indescribable:
            continue
        if layout.size == variable.size:
            name = reader.restore_names(symbols.demangle(variable.name))
            yield VariableDeclaration(
                name, variable.name, "const" if variable.is_constant else "global", layout
            )
