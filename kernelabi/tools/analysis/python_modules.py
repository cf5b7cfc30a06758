"""Analyses a Python module by importing it, and collecting its binds and its Python kernels.

A failing `bind` raises during the import, which would hide every later problem. So `bind` is
patched to return a `Refused` instead, and the import continues.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import re
import warnings
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelabi import findings
from kernelabi.abi.signature import Signature, VariableDeclaration
from kernelabi.artifact import Artifact
from kernelabi.binaries import tables as binary_tables
from kernelabi.errors import AbiError, AbiWarning, Error
from kernelabi.findings import Failure, Finding
from kernelabi.nvidia import targets
from kernelabi.project.levels import Levels
from kernelabi.runtime.modules import python_kernel
from kernelabi.runtime.modules.module import Module, ModuleKernel
from kernelabi.runtime.modules.python_kernel import PythonKernel
from kernelabi.target import Target
from kernelabi.tools.analysis import amd_lints, hosts, ptxas_lints
from kernelabi.tools.analysis.model import AnalysisRequest, FileAnalysis
from kernelabi.tools.lockfile import document, interface
from kernelabi.tools.reports import places, vendors
from kernelabi.tools.reports.tally import omission

_DECORATOR = re.compile(r"([\w.]+\.bind|((ka|kernelabi)\.)?kernel)(\(.*\))?")

_Binds = list[tuple[places.Place, object]]  # each declaration's place, and what `bind` gave

# A module is imported once, but analysed for each architecture. These binds ran in its import.
_BINDS: weakref.WeakKeyDictionary[ModuleType, _Binds] = weakref.WeakKeyDictionary()


@dataclasses.dataclass(frozen=True)
class Refused:
    finding: Finding


def analyse(request: AnalysisRequest) -> FileAnalysis:
    file = request.source.file
    found: list[Finding] = []
    with hosts.importing(request.python_path), _noting_refusals(found) as bound:
        try:
            module = hosts.load(file)
        except Error as error:
            return FileAnalysis(findings=[*found, hosts.finding_of(error, file)])
        named, own = dict(vars(module)), _BINDS.setdefault(module, bound)
        members, every = named.values(), [each for binds in _BINDS.values() for each in binds]
        # If another module imported this one earlier, only these objects show its failed binds.
        found += [member.finding for member in members if isinstance(member, Refused)]
        seen = [*(place for place, _ in every), *map(_place, _python_kernels(members))]
        found += _unreached(file, named, seen)
        target = Target.named(request.source.arch)
        binds = dict.fromkeys(each for each in members if isinstance(each, ModuleKernel))
        unnamed = [each for _, each in own if isinstance(each, ModuleKernel)]
        declared_at = {id(each): place for place, each in every}
        signatures: list[Signature] = []
        codes: list[Artifact] = []
        for bind in dict.fromkeys([*binds, *unnamed]):
            signature, problems = _verify(
                bind, target, declared_at.get(id(bind), (str(file), None))
            )
            found += problems
            if signature and bind in binds:
                signatures.append(signature)
                codes += _code_for(bind, target)
        variables: list[VariableDeclaration] = []
        is_whole = not findings.exit_status(found)
        for each in dict.fromkeys(codes):
            found += _lints(each, request.lints, (str(file), None))
        for kernel in _python_kernels(members):
            if kernel._undecided:
                found += _unspecialised(kernel)
                continue
            try:
                artifact = python_kernel.standalone([kernel], target)
            except Error as error:
                found.append(hosts.finding_of(error, file))
                is_whole = False
                continue
            found += _lints(artifact, request.lints, _place(kernel), kernel._generic.lints)
            tables = binary_tables.of_built(artifact)
            signatures += tables.signatures.values()
            variables += tables.variables.values()
    return FileAnalysis(
        document.encode(interface.of(signatures, variables)), found, is_whole=is_whole
    )


def code_of(request: AnalysisRequest) -> Artifact:
    """Compiles the module's Python kernels. A generic one needs a named specialisation."""
    with hosts.importing(request.python_path):
        kernels = _python_kernels(vars(hosts.load(request.source.file)).values())
        specialised = {kernel._generic for kernel in kernels if not kernel._undecided}
        for kernel in kernels:
            if kernel._generic not in specialised:
                raise Failure(_how_to_specialise(kernel), *_place(kernel))
        if not kernels:
            raise Failure("It has no @kernel function.", request.source.path)
        return python_kernel.standalone(
            [k for k in kernels if not k._undecided], Target.named(request.source.arch)
        )


def _python_kernels(members: Iterable[object]) -> list[PythonKernel[...]]:
    return list({id(m): m for m in members if isinstance(m, PythonKernel)}.values())


def _unspecialised(kernel: PythonKernel[...]) -> Iterator[Finding]:
    if all(other._undecided for other in kernel._generic.kernels.values()):
        yield Finding("warning", "generic", _how_to_specialise(kernel), *_place(kernel))


def _verify(
    bind: ModuleKernel, target: Target, place: places.Place
) -> tuple[Signature | None, list[Finding]]:
    """Verifies a bind for `target`. The import did that only for its module's first build."""
    try:
        signature = bind._verified_for(target)
    except Error as error:
        return None, vendors.contrasted([_refusal(error, place)], [targets.DEFAULT], [target.arch])
    if target.vendor != "amd" or any(each.format == "hsaco" for each in _code_for(bind, target)):
        return signature, []
    reason = (
        f"its module has no code for {target}. To have it compiled for each vendor, "
        "load it from C++ source, with no `arch=`"
    )
    return signature, [omission(bind.name, reason, place)]


def _code_for(bind: ModuleKernel, target: Target) -> list[Artifact]:
    """Returns the PTX or the code objects of a bind's module. The lints read no cubin."""
    arch = target.arch if target.vendor == "amd" else bind._arch
    image = bind._module._builds.for_arch(arch).complete_image()
    if isinstance(image.code, str) or image.has_ptx:
        return [Artifact.of_ptx(image.ptx, targets.DEFAULT)]
    return [each for each in image.code.artifacts if each.format == "hsaco"]


def _lints(
    code: Artifact, levels: Levels | None, place: places.Place, own: Mapping[str, str] = {}
) -> Iterator[Finding]:
    if levels is not None:
        levels = dataclasses.replace(levels, kernel=own)
        if code.format == "ptx":
            yield from ptxas_lints.find(code.text, levels, lambda name, member: place)
        else:
            yield from amd_lints.find(code, levels, lambda name, member: place)


def _refusal(error: Error, place: places.Place) -> Finding:
    if isinstance(error, AbiError | KeyError):  # KeyError means no such kernel.
        return Finding("error", "bind-mismatch", str(error), *place)
    return findings.from_error(error, place[0])


def _unreached(
    file: Path, named: Mapping[str, object], seen: Collection[places.Place]
) -> Iterator[Finding]:
    """Warns of binds and kernels that the import skipped, as under `if __name__ == ...`."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.FunctionDef) and any(
            _DECORATOR.fullmatch(ast.unparse(decorator)) for decorator in node.decorator_list
        ):
            place = str(file), node.decorator_list[0].lineno
            if place not in seen and not isinstance(named.get(node.name), ModuleKernel | Refused):
                message = f"`{node.name}` was not checked. Define it at the module's top level."
                yield Finding("warning", "unreached", message, *place)


def _how_to_specialise(kernel: PythonKernel[...]) -> str:
    return (
        f"`{kernel.name}` has no code until {', '.join(kernel._undecided)} is decided. Give each "
        f"version that you use a name in the module: `one = {kernel.name}.specialize(...)`."
    )


def _place(kernel: PythonKernel[...]) -> places.Place:
    code = kernel._generic.definition.function.__code__
    return code.co_filename, code.co_firstlineno


@contextlib.contextmanager
def _noting_refusals(found: list[Finding]) -> Iterator[_Binds]:
    """Patches `bind` to add its errors to `found`. Yields the binds that run."""
    bound: _Binds = []

    def verify(decorator: Callable[[Any], object], declaration: Any) -> object:
        place = declaration.__code__.co_filename, declaration.__code__.co_firstlineno
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", AbiWarning)
                kernel = decorator(declaration)
        except Error as error:
            found.append(_refusal(error, place))
            kernel = Refused(found[-1])
        else:
            found.extend(Finding("warning", "unread-data", str(w.message), *place) for w in caught)
        bound.append((place, kernel))
        return kernel

    def noting(module: Module, target: Any, /) -> object:
        if isinstance(target, str):
            return functools.partial(verify, bind(module, target))
        return verify(functools.partial(bind, module), target)

    bind = Module.bind
    Module.bind = noting  # type: ignore[method-assign, assignment]
    try:
        yield bound
    finally:
        Module.bind = bind  # type: ignore[method-assign]
