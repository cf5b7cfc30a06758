"""`build` writes one source as PTX, a cubin, a fatbin or a code object, by the output's suffix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from kernelabi import cxx
from kernelabi.amd import targets as amd
from kernelabi.artifact import Artifact
from kernelabi.binaries import files, tables
from kernelabi.cxx.source import Source
from kernelabi.findings import Failure, exit_status, shown
from kernelabi.project.files import Project, is_binary, is_cxx, is_ptx
from kernelabi.target import Target, of_vendor
from kernelabi.tools.analysis import compiling, file_analysis
from kernelabi.tools.analysis.model import AnalysisRequest
from kernelabi.tools.reports import output, rendering


def build(project: Project, file: Path | None) -> int:
    first = file_analysis.only_request(project)
    if is_binary(first.source):
        raise Failure("It is a binary already. Build from C++, Python or PTX.", first.source.path)
    is_machine_code = file is not None and file.suffix.lower() in files.SUFFIXES
    every = project.sources(project.files[0])
    sources = _for_output(every, file)
    if left := sorted({each.arch for each in every if each.vendor != sources[0].vendor}):
        click.echo(f"Not built for {', '.join(left)}: a file holds one vendor's code.", err=True)
    requests = [replace(first, source=s) for s in sources if s.command == sources[0].command]
    requests = requests if is_machine_code else requests[:1]
    analyses = file_analysis.run([replace(request, lints=project.levels) for request in requests])
    found = list(dict.fromkeys(finding for each in analyses for finding in each.findings))
    click.echo(rendering.as_text(found, ""), nl=False, err=True)
    if status := exit_status(found):
        return status
    compiled = list(map(_compiled, requests))
    if file is None or not is_machine_code:
        output.write(compiled[0].text, file)
        return 0

    # A source is compiled anew for each architecture, and PTX is assembled as it is.
    asked = of_vendor("nvidia", project.settings.architectures) if is_ptx(first.source) else ()
    pairs = [(each, arch) for each in compiled for arch in asked or [each.target.arch]]
    data = files.encoded(files.assembled(pairs), file)
    tables.read(files.read(data, shown(file)))  # Do not write a file that would not load.
    output.write(data, file)
    return 0


def _for_output(sources: Sequence[Source], file: Path | None) -> list[Source]:
    """A file holds one vendor's code, so its name chooses among the architectures."""
    is_for_amd = file is not None and file.suffix.lower() == ".hsaco"
    if chosen := [each for each in sources if (each.vendor == "amd") == is_for_amd]:
        return chosen
    if is_for_amd:
        is_text = is_ptx(sources[0])
        advice = "PTX is NVIDIA's alone." if is_text else f"Name one, as in --arch {amd.DEFAULT}."
        raise Failure(f"A code object is for an AMD GPU. {advice}")
    raise Failure(
        f"Code for {sources[0].arch} has no PTX. Name a code object to write, as in "
        f"`-o {sources[0].file.stem}.hsaco`."
    )


def _compiled(request: AnalysisRequest) -> Artifact:
    source = request.source
    is_hip = is_cxx(source) and source.vendor == "amd"
    code = cxx.build(source, request.kernels).runnable() if is_hip else compiling.code_of(request)
    declared = tables.of_built(code).module
    if not declared.entries:
        raise Failure("It has no kernel. Instantiate a template with --kernel.", source.path)
    return replace(code, target=Target.named(declared.target))
