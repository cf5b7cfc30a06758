"""Analyses one file: compiles it, reads its tables back, looks up types and runs the lints.

This is the slow path behind the cache of `file_analysis`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import typelayout
from kernelabi import cxx
from kernelabi.abi import kinds
from kernelabi.abi.tables.table import Tables
from kernelabi.artifact import Artifact
from kernelabi.binaries import tables as binary_tables
from kernelabi.cxx.diagnostics import Missing
from kernelabi.cxx.unit import prepare
from kernelabi.dwarf import symbols
from kernelabi.errors import Error, TableError
from kernelabi.findings import Finding, suggestion
from kernelabi.nvidia import effects
from kernelabi.project.files import is_binary, is_ptx, is_python
from kernelabi.project.headers import HEADERS
from kernelabi.tools.analysis import amd_lints, binaries, portability, ptxas_lints
from kernelabi.tools.analysis.model import AnalysisRequest, FileAnalysis
from kernelabi.tools.lockfile import document, interface
from kernelabi.tools.lockfile.interface import Interface
from kernelabi.tools.reports import places
from kernelabi.tools.reports.tally import omission
from typelayout import Layout

_NO_KERNELS = ".version 9.0\n.target sm_80\n.address_size 64\n"


def code_of(request: AnalysisRequest) -> Artifact:
    """Returns PTX or a code object. The target of a PTX file is only what was asked for."""
    source = request.source
    if is_python(source):
        from kernelabi.tools.analysis import python_modules

        return python_modules.code_of(request)
    if source.language != "cuda" or is_ptx(source):
        return Artifact.of_ptx(source.text if is_ptx(source) else _NO_KERNELS, source.arch)
    return cxx.build(source, request.kernels).code


def of_file(request: AnalysisRequest) -> FileAnalysis:
    source = request.source
    if is_python(source):
        from kernelabi.tools.analysis import python_modules

        return python_modules.analyse(request)
    if is_binary(source):
        return _of_binary(request)
    if request.only_types or source.language != "cuda":
        answers = cxx.search(source, _mentioned(source, request.types))
        return _analysis(interface.of([], []), [], answers)

    def locate(name: str, member: str) -> places.Place:
        return (source.path, None) if is_ptx(source) else places.in_cxx(source, name, member)

    code = code_of(request)
    tables = binary_tables.of_built(code)
    require_tables(tables)
    is_header = source.file.suffix in HEADERS
    declared = cxx.declared_types(source) if is_header else {}
    described = interface.of(tables.signatures.values(), tables.variables.values(), declared)
    answers = look_up(source, tables, _mentioned(source, request.types))
    types = {name: answer for name, answer in answers.items() if isinstance(answer, Layout)}

    found = list(_unverifiable(tables, locate))
    if levels := request.lints:
        everything = dataclasses.replace(described, types=declared | types)
        texts = () if is_ptx(source) else places.code_of(source).values()
        for hazard in portability.hazards(everything, texts):
            found += levels.finding("platform-size", hazard.message, locate(*hazard[:2]))
        if code.format == "ptx":
            found += ptxas_lints.find(code.text, levels, locate, _is_whole_program(source))
    if code.format == "hsaco":
        found += _of_hip(request, locate)
    return _analysis(described, found, answers)


def _of_hip(request: AnalysisRequest, locate: places.Locator) -> Iterator[Finding]:
    build = cxx.build(request.source, request.kernels)
    if request.lints and (_is_whole_program(request.source) or not build.undefined):
        yield from amd_lints.find(build.runnable(), request.lints, locate)
    for each in build.unmeasured:
        yield omission(each.kernel, each.explanation, (each.file, each.line))


def _is_whole_program(source: cxx.Source) -> bool:
    """Whether the file's command rules out linking device code from other files."""
    if not (source.command and source.command.is_whole_program):
        return False
    is_header = source.file.suffix in HEADERS
    return not is_header and not effects.is_linked_later(prepare(source).options.flags)


def _of_binary(request: AnalysisRequest) -> FileAnalysis:
    contents = binaries.read(request.source.file)
    kernels, variables = contents.kernels.values(), contents.variables.values()
    described = interface.of(kernels, variables, functions=contents.functions)
    found = _unverifiable(contents.tables, lambda name, member: (request.source.path, None))
    answers = look_up_in_binary(contents, request.types)
    return _analysis(described, [*contents.warnings, *found], answers)


def _analysis(
    described: Interface, found: list[Finding], answers: Mapping[str, Layout | Missing]
) -> FileAnalysis:
    return FileAnalysis(
        document.encode(described),
        found,
        {name: typelayout.dumps(a) for name, a in answers.items() if isinstance(a, Layout)},
        {name: answer for name, answer in answers.items() if isinstance(answer, Missing)},
        is_whole=True,
    )


def look_up(
    source: cxx.Source, tables: Tables, names: Iterable[str]
) -> dict[str, Layout | Missing]:
    if not is_ptx(source) and not is_python(source):
        return cxx.search(source, names)
    return _look_up_in_tables(tables, names)


def look_up_in_binary(
    contents: binaries.Contents, names: Sequence[str]
) -> Mapping[str, Layout | Missing]:
    """Prefers the library's host DWARF, which has the alignments that CUDA's omits."""
    answers = _look_up_in_tables(contents.tables, names)
    for name in names:
        defined = contents.host_types(name)
        if len(defined) > 1:
            message = f"{contents.path.name} has {len(defined)} different types called `{name}`."
            answers[name] = Missing(message, "indescribable")
        elif defined:
            answers[name] = defined[0]
        elif contents.library and isinstance(answers[name], Missing):
            hint = suggestion(name, contents.library.type_names)
            answers[name] = Missing(f"{contents.path.name} describes no type `{name}`.{hint}")
    return answers


def _look_up_in_tables(tables: Tables, names: Iterable[str]) -> dict[str, Layout | Missing]:
    from kernelabi.runtime.modules.symbols import layout_called

    answers: dict[str, Layout | Missing] = {}
    for name in names:
        try:
            answers[name] = layout_called(name, tables)
        except Error as error:
            answers[name] = Missing(str(error))
    return answers


def _mentioned(source: cxx.Source, names: Iterable[str]) -> list[str]:
    """Keeps the names that occur in the source, which saves most files a compile."""
    if is_ptx(source) or not prepare(source).includes.complete:
        return list(names)
    words = set(prepare(source).words(r"\w+"))
    return [name for name in names if places.last_name(name) in words]


def require_tables(tables: Tables) -> None:
    for entry in tables.module.entries:
        if entry not in tables.signatures and not symbols.is_library_kernel(entry):
            raise TableError(
                f"Kernel `{entry}` has no layout table. Make the file with `kernelabi build`."
            )


def _unverifiable(tables: Tables, locate: places.Locator) -> Iterator[Finding]:
    for signature in tables.signatures.values():
        for parameter in signature.parameters:
            if isinstance(parameter.kind, kinds.UndescribedKind):
                message = (
                    f"`{parameter.name}` of `{signature.name}` cannot be verified: "
                    f"{parameter.kind.reason}."
                )
                place = locate(signature.name, parameter.name)
                yield Finding("warning", "undescribed", message, *place)
