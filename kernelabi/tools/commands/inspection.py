"""`inspect` shows a file's kernels, their costs, its functions and its types.

`describe` builds a `Report`, and the `as_` functions write that as text, JSON or HTML.
"""

from __future__ import annotations

import dataclasses
import html
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import typelayout
from kernelabi import cxx
from kernelabi.abi import kinds
from kernelabi.abi.signature import Signature, VariableDeclaration
from kernelabi.binaries import costs
from kernelabi.binaries import tables as binary_tables
from kernelabi.cxx.diagnostics import Missing
from kernelabi.dwarf.functions import CFunction, CParameter
from kernelabi.dwarf.scalars import VECTOR_PREFIX
from kernelabi.errors import CompileError
from kernelabi.findings import counted, shown
from kernelabi.nvidia.cubin import Resources
from kernelabi.project.files import Project, is_binary, is_ptx, is_python
from kernelabi.project.settings import Pair
from kernelabi.target import Target
from kernelabi.tools.analysis import binaries, compiling, hosts, pairs
from kernelabi.tools.analysis.model import AnalysisRequest
from kernelabi.tools.lockfile import interface
from kernelabi.tools.lockfile.interface import Interface
from kernelabi.tools.reports.rendering import JSON_VERSION, printable
from typelayout import Difference, Enum, Layout, bytemap
from typelayout.differences import html_side_by_side, side_by_side
from typelayout.model import RecordLayout
from typelayout.printing import format_type


class InspectedType(NamedTuple):
    name: str
    device: Layout
    host: Layout | None = None
    differences: Sequence[Difference] = ()


class Report(NamedTuple):
    file: str
    arch: str
    kernels: Mapping[str, Signature]
    costs: Mapping[str, Resources]  # by entry; empty if the code needs linking first
    variables: Sequence[VariableDeclaration]
    types: Sequence[InspectedType]
    functions: Mapping[str, CFunction | None] = MappingProxyType({})  # None if it has no DWARF
    warnings: Sequence[str] = ()


def describe(project: Project, request: AnalysisRequest, asked: Sequence[Pair]) -> Report:
    """Describes a file, or only the `asked` types if there are any, whose hosts are optional."""
    source, file = request.source, shown(request.source.path or "")
    if is_binary(source):
        return _of_binary(project, source.file, asked)
    code = compiling.code_of(request)
    tables = binary_tables.of_built(code)
    compiling.require_tables(tables)
    arch = tables.module.target
    if asked:
        answers = compiling.look_up(source, tables, [pair.device for pair in asked])
        return Report(file, arch, {}, {}, [], _all_asked(project, asked, answers))
    warnings = []
    try:
        if code.format == "hsaco" and not is_python(source):
            build = cxx.build(source, request.kernels)
            warnings = [f"{each.explanation}." for each in build.unmeasured]
            build.runnable()
        code = dataclasses.replace(code, target=Target.named(arch))
        used = costs.of_artifact(code, file) if tables.signatures else {}
    except CompileError:
        used = {}
    signatures, variables = tables.signatures.values(), list(tables.variables.values())
    declared = {} if is_ptx(source) or is_python(source) else cxx.declared_types(source)
    types = _types(interface.of(signatures, variables, declared))
    return Report(
        file, arch, interface.by_name(signatures), used, variables, types, warnings=warnings
    )


def _of_binary(project: Project, path: Path, asked: Sequence[Pair]) -> Report:
    contents = binaries.read(path)
    file, arch = shown(path), contents.tables.module.target
    if asked:
        answers = compiling.look_up_in_binary(contents, [pair.device for pair in asked])
        return Report(file, arch, {}, {}, [], _all_asked(project, asked, answers))
    signatures, variables = contents.kernels.values(), list(contents.variables.values())
    types = _types(interface.of(signatures, variables, functions=contents.functions))
    warnings = [finding.message for finding in contents.warnings]
    kernels = interface.by_name(signatures)
    return Report(
        file, arch, kernels, contents.costs, variables, types, contents.functions, warnings
    )


def _all_asked(
    project: Project, asked: Sequence[Pair], answers: Mapping[str, Layout | Missing]
) -> list[InspectedType]:
    with hosts.importing(project.python_path):
        return [_asked(pair, answers[pair.device]) for pair in asked]


def _asked(pair: Pair, device: Layout | Missing) -> InspectedType:
    if isinstance(device, Missing):
        raise device.error()
    if not pair.host:
        return InspectedType(pair.device, device)
    host = pairs.host_of(pair).layout
    return InspectedType(pair.device, device, host, typelayout.compare(host, device))


def _types(described: Interface) -> list[InspectedType]:
    """Lists the types that the file defines or uses, except for CUDA's vectors."""
    names = {id(layout): name for name, layout in described.types.items()}
    return [
        InspectedType(names.get(id(layout), layout.name), layout)
        for layout in described.layouts()
        if isinstance(layout, RecordLayout | Enum)
        and (id(layout) in names or not _UNINTERESTING.fullmatch(layout.name))
    ]


def as_text(report: Report) -> str:
    blocks = [f"{report.file} ({report.arch})", *report.warnings]
    for name, signature in report.kernels.items():
        blocks.append(
            f"kernel {name}\n" + textwrap.indent("\n".join(_facts(report, signature)), "  ")
        )
    if report.functions:
        blocks.append("\n".join(_functions(report)))
    if report.variables:
        blocks.append("\n".join(map(_variable, report.variables)))
    for each in report.types:
        if each.host is not None:
            verdict = "\n".join(map(str, each.differences)) or "The layouts agree."
            picture = side_by_side(each.host, each.device, each.differences)
            blocks.append(f"{each.name}\n{picture}\n{verdict}")
        elif isinstance(each.device, Enum):
            values = "".join(f"\n  {name} = {value}" for name, value in each.device.values)
            blocks.append(f"enum {each.name}: {format_type(each.device.base)}{values}")
        elif isinstance(each.device, RecordLayout):
            blocks.append(str(dataclasses.replace(each.device, name=each.name)))
        else:
            blocks.append(f"{each.name} is {each.device}")
    return printable("\n\n".join(blocks)) + "\n"


def as_json(report: Report) -> str:
    def stored(layout: Layout | None) -> object:
        return layout and json.loads(typelayout.dumps(layout))

    def kernel(name: str, signature: Signature) -> object:
        cost = report.costs.get(signature.entry)
        return {
            "name": name,
            "entry": signature.entry,
            "parameters": [
                {"name": p.name, "type": str(p.kind), "layout": stored(p.kind.layout)}
                for p in signature.parameters
            ],
            "index_ndim": signature.limits.index_ndim,
            "cooperative": signature.limits.cooperative,
            "resources": cost and {k: v for k, v in vars(cost).items() if k != "parameters"},
        }

    def function(each: CFunction) -> dict[str, object]:
        parameters = [
            {
                "name": p.name,
                "type": _c_type(p),
                "layout": stored(p.layout),
                "callback": p.callback and function(p.callback),
            }
            for p in each.parameters
        ]
        return vars(each) | {"parameters": parameters, "result": stored(each.result)}

    document = {
        "version": JSON_VERSION,
        "file": report.file,
        "arch": report.arch,
        "kernels": [kernel(name, signature) for name, signature in report.kernels.items()],
        "functions": [function(f) if f else {"name": n} for n, f in report.functions.items()],
        "warnings": list(report.warnings),
        "variables": [
            {"name": v.name, "space": v.space, "layout": stored(v.layout)} for v in report.variables
        ],
        "types": [
            {
                "name": each.name,
                "layout": stored(each.device),
                "host": stored(each.host),
                "differences": list(map(str, each.differences)),
            }
            for each in report.types
        ],
    }
    return json.dumps(document, indent=2) + "\n"


def as_html(report: Report) -> str:
    def listing(title: str, lines: Sequence[str]) -> str:
        body = html.escape("\n".join(lines))
        return f"<h2>{html.escape(title)}</h2><pre>{body}</pre>"

    sections = [
        f"<h2>{html.escape(each.name)}</h2>"
        + (
            bytemap.of_layout(each.device)
            if each.host is None
            else html_side_by_side(each.host, each.device, each.differences)
        )
        for each in report.types
    ]
    sections += [listing(f"kernel {n}", [*_facts(report, s)]) for n, s in report.kernels.items()]
    if report.functions:
        sections.append(listing("functions", _functions(report)))
    if report.warnings:
        sections.append(listing("warnings", report.warnings))
    if report.variables:
        sections.append(listing("variables", [*map(_variable, report.variables)]))
    return _PAGE.format(
        title=html.escape(f"{report.file} ({report.arch})"), body="\n".join(sections)
    )


def _facts(report: Report, signature: Signature) -> Iterator[str]:
    for parameter in signature.parameters:
        kind = parameter.kind
        match kind:
            case kinds.UndescribedKind():
                yield f"{parameter} ({kind.reason})"
            case kinds.UnverifiedKind() if format_type(kind.element) != kinds.BYTES:
                yield f"{parameter} ({format_type(kind.element)})"
            case _:
                yield str(parameter)
    if signature.limits.max_threads:
        yield f"at most {signature.limits.max_threads} threads a block"
    if ndim := signature.limits.index_ndim:
        yield f"launched by `forall`, over a {ndim}-D shape"
    if signature.limits.cooperative:
        yield "needs a cooperative launch"
    if cost := report.costs.get(signature.entry):
        yield _usage(cost)
    else:
        yield "registers and memory are not known: there is no linked machine code"


def _usage(cost: Resources) -> str:
    stack = f"at least {cost.stack_bytes}" if cost.dynamic_stack else cost.stack_bytes
    memory = f"{cost.shared_bytes} bytes of shared memory, {stack} bytes of local memory"
    if not isinstance(cost, costs.AmdResources):
        spills = f", {cost.spill_stores} bytes spilled" if cost.spill_stores else ""
        return f"{counted(cost.registers, 'register')}, {memory}{spills}"
    spilled = cost.spilled_registers, cost.spilled_scalar_registers
    spills = ", {} vector and {} scalar registers spilled".format(*spilled) * any(spilled)
    return f"{cost.registers} vector and {cost.scalar_registers} scalar registers, {memory}{spills}"


def _functions(report: Report) -> list[str]:
    return [
        f"function {name}{_prototype(each) if each else ' (no types)'}"
        for name, each in report.functions.items()
    ]


def _prototype(function: CFunction) -> str:
    parameters = [f"{p.name}: " * bool(p.name) + _c_type(p) for p in function.parameters]
    result = format_type(function.result) if function.result else "void"
    return f"({', '.join([*parameters, *['...'] * function.variadic])}) -> {result}"


def _c_type(parameter: CParameter) -> str:
    return _prototype(parameter.callback) if parameter.callback else format_type(parameter.layout)


def _variable(variable: VariableDeclaration) -> str:
    space = "__constant__" if variable.space == "const" else "__device__"
    return f"{space} {variable.name}: {format_type(variable.layout)}"


_UNINTERESTING = re.compile(rf"|{VECTOR_PREFIX}[1-4](_\d+a)?")
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ font: 15px system-ui, sans-serif; margin: 2em; }}
h1 {{ font-size: 1.4em; }}
h2 {{ font-size: 1.1em; margin: 1.6em 0 .4em; }}
pre {{ margin: 0; white-space: pre-wrap; }}
</style>
<h1>{title}</h1>
{body}
</html>
"""
