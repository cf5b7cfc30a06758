"""Looks up types and device functions by name.

The compiler does the lookup. Each name becomes one appended line that declares a variable, whose
type is then read from the DWARF and whose initialiser is read from the PTX.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Container, Iterator, Mapping, Sequence

from kernelabi import ptx
from kernelabi.abi.kinds import Parameter, of_cxx
from kernelabi.abi.signature import Prototype
from kernelabi.cxx.compiler import Compiler
from kernelabi.cxx.diagnostics import APPENDIX, Missing, Rejection
from kernelabi.cxx.hip.compiler import HipCompiler
from kernelabi.cxx.measuring import probes
from kernelabi.cxx.measuring.probes import DeviceCompiler
from kernelabi.cxx.measuring.reader import Reader, read_with_probes
from kernelabi.cxx.unit import Unit
from kernelabi.dwarf.entries import Die
from kernelabi.dwarf.functions import parameter_names
from kernelabi.dwarf.scalars import Indescribable
from kernelabi.errors import AbiError, CompileError, UnsupportedError
from kernelabi.ptx import syntax
from typelayout import Layout, Opaque

_VARIABLE = "__ka_named"
_ADDRESS = re.compile(rf"^.* {_VARIABLE}\d+ = .*\n", re.MULTILINE)
_UNDEFINED = re.compile(
    r'"(\w+)" is undefined|no member "(\w+)"|^(\w+) is not a'
    # Clang says it so.
    r"|^(?:unknown type name|use of undeclared identifier|no \w+ named) '(\w+)'(?!.*, whose)"
)
# A name must not end its line of C++, start a comment or declare something.
_NAME = re.compile(r"(?!.*/[/*])[\w :<>,*&()\[\].+\-/%|^~!='\xa0-\ud7ff\uf900-\U000effff]+")


def layouts(unit: Unit, names: Sequence[str]) -> dict[str, Layout | Missing]:
    """Returns a layout or `Missing` for each name. An error in the source itself is raised."""
    compiler = HipCompiler(unit) if unit.is_for_amd else Compiler(unit)
    found: dict[str, Layout | Missing] = {
        name: Missing(_not_a_name(name)) for name in names if not is_name(name)
    }
    while asked := [name for name in names if name not in found]:
        try:
            found |= zip(asked, _layouts(compiler, asked), strict=True)
        except Rejection as rejection:
            wrong = _unknown(compiler, rejection, "type", asked)
            found |= {name: Missing(message) for name, message in wrong.items()}
    return {name: found[name] for name in names}


def _layouts(compiler: DeviceCompiler, names: Sequence[str]) -> Iterator[Layout | Missing]:
    expressions = [f"__ka_type{index}" for index in range(len(names))]
    lines = [
        f"using {alias} = {names[index]}; __device__ {alias}* {variable_of(index)};"
        for index, alias in enumerate(expressions)
    ]

    def read(reader: Reader) -> list[Layout | Indescribable]:
        return [_attempt(reader, _named(reader, i), [s]) for i, s in enumerate(expressions)]

    found = read_with_probes(probes.Probes(compiler, lines), expressions, read)
    for name, layout in zip(names, found, strict=True):
        if isinstance(layout, Indescribable):
            yield Missing(f"`{name}` has no plain bytes: {layout}", "indescribable")
        elif isinstance(layout, Opaque):
            message = f"`{name}` has no layout: {compiler.unit.name} does not define it as data"
            yield Missing(message, "incomplete")
        else:
            yield layout


def prototype(unit: Unit, name: str) -> Prototype:
    if unit.is_for_amd:
        raise UnsupportedError(
            f"Python and C++ can be linked only for NVIDIA's GPUs, and `{name}` is "
            f"compiled for {unit.options.arch}."
        )
    compiler = Compiler(unit)

    def read(reader: Reader) -> tuple[str, list[str], list[Layout | Indescribable]]:
        module = ptx.parse(reader.build.text)
        symbol = address(module, 0)
        if symbol not in module.functions or module.functions[symbol].is_entry:
            raise CompileError(f"`{name}` in {unit.name} is not a __device__ function")
        declared = reader.declaration(symbol) or _named(reader, 0).aliases[-1]
        parameters = list(declared.children("formal_parameter"))
        types = [
            _attempt(reader, die.type, [probes.parameter_of(variable_of(0), index)])
            for index, die in enumerate([declared, *parameters], -1)
        ]
        return symbol, parameter_names([die.name for die in parameters]), types

    try:
        symbol, names, types = read_with_probes(
            probes.Probes(compiler, [address_line(0, name)]), [], read
        )
    except Rejection as rejection:
        raise unknown(compiler, rejection, "function", [name]) from None
    result, *passed = (_plain(layout, name) for layout in types)
    parameters = tuple(map(Parameter, names, map(of_cxx, passed)))
    return Prototype(name, symbol, parameters, None if isinstance(result, Opaque) else result)


def address_line(index: int, name: str) -> str:
    """Returns a line of C++ that instantiates a function and stores its address."""
    if not is_name(name):
        raise CompileError(_not_a_name(name))
    return f"__device__ auto {variable_of(index)} = {name};"


def address(module: syntax.Module, index: int) -> str:
    """Returns the symbol that `address_line` stored, or "" if the name was of a value."""
    references = module.variables[variable_of(index)].references
    return references[0].symbol if references else ""


def variable_of(index: int) -> str:
    """Returns the name of the variable that `address_line` declares."""
    return f"{_VARIABLE}{index}"


def require_kernels(unit: Unit, entries: Mapping[str, str], kernels: Container[str]) -> None:
    for name, entry in entries.items():
        if entry not in kernels:
            raise CompileError(f"`{name}` in {unit.name} is not a kernel: it is not __global__")


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def unknown(
    compiler: DeviceCompiler, rejection: Rejection, what: str, names: Sequence[str]
) -> CompileError:
    """Explains an error in the lines that were generated from `names`."""
    return CompileError("\n".join(_unknown(compiler, rejection, what, names).values()))


def _unknown(
    compiler: DeviceCompiler, rejection: Rejection, what: str, names: Sequence[str]
) -> dict[str, str]:
    compiler.check()  # An unclosed brace in the source also causes errors in the appendix.
    wrong: dict[str, str] = {}
    for file, line, message in rejection.diagnostics:
        if file != APPENDIX:
            raise rejection.error()
        if 1 <= line <= len(names) and (name := names[line - 1]) not in wrong:
            hint = _hint(compiler.unit, name, message)
            wrong[name] = f"`{name}` names no {what} in {compiler.unit.name}: {message}.{hint}"
    if not wrong:
        raise rejection.error()
    return wrong


def _hint(unit: Unit, name: str, diagnostic: str) -> str:
    undefined = _UNDEFINED.search(diagnostic)
    if undefined is None:
        return ""
    word, known = undefined[undefined.lastindex or 0], unit.words(r"[^\W\d]\w*")
    if full := [each for each in unit.type_names() if each.endswith(f"::{word}")]:
        return f" Did you mean `{full[0]}{name.partition(word)[2]}`?"
    if word in known:
        return " If it is inside a namespace or a class, give its full name."
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean `{name.replace(word, close[0])}`?" if close else ""


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name) and name.strip())


def _not_a_name(name: str) -> str:
    return f"{name!r} is not a C++ name"


def _named(reader: Reader, index: int) -> Die:
    """Returns the type that the variable generated for a name points to."""
    variable = reader.declaration(variable_of(index))
    assert variable is not None
    return variable.type.aliases[-1].type


def _attempt(reader: Reader, die: Die, expressions: Sequence[str]) -> Layout | Indescribable:
    """Returns a failure instead of raising it, since a later probe may still cure it."""
    try:
        return reader.layout(die, expressions)
    except Indescribable as error:
        return error


def _plain(layout: Layout | Indescribable, function: str) -> Layout:
    if isinstance(layout, Indescribable):
        raise AbiError(f"A type in the signature of `{function}` has no plain bytes: {layout}")
    return layout
