"""`build` writes one source as PTX, a cubin, a fatbin or a code object, by the output's suffix."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from kernelabi import ptx
from kernelabi.artifact import Artifact
from kernelabi.binaries import files, tables
from kernelabi.findings import Failure, exit_status, shown
from kernelabi.project.files import Project, is_binary, is_ptx, is_python
from kernelabi.target import Target
from kernelabi.tools.analysis import compiling, file_analysis
from kernelabi.tools.analysis.model import AnalysisRequest
from kernelabi.tools.reports import output, rendering


def build(project: Project, file: Path | None) -> int:
    first = file_analysis.only_request(project)
    if is_binary(first.source):
        raise Failure("It is a binary already. Build from C++, Python or PTX.", first.source.path)
    is_machine_code = file is not None and file.suffix.lower() in files.SUFFIXES
    if not is_machine_code and Target.named(first.source.arch).vendor == "amd":
        raise Failure(
            f"Code for {first.source.arch} has no PTX. Name a code object to write, as in "
            f"`-o {first.source.file.stem}.hsaco`."
        )
    sources = project.sources(project.files[0]) if is_machine_code else [first.source]
    requests = [replace(first, source=s) for s in sources if s.command == first.source.command]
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
    asked = project.settings.architectures if is_ptx(first.source) else ()
    pairs = [(each, arch) for each in compiled for arch in asked or [each.target.arch]]
    data = files.encoded(files.assembled(pairs), file)
    tables.read(files.read(data, shown(file)))  # Do not write a file that would not load.
    output.write(data, file)
    return 0


def _compiled(request: AnalysisRequest) -> Artifact:
    if is_python(request.source):
        from kernelabi.tools.analysis import python_modules

        return python_modules.code_of(request)
    text = compiling.ptx_of(request)
    module = ptx.parse(text)
    if not module.entries:
        raise Failure(
            "It has no kernel. Instantiate a template with --kernel.", request.source.path
        )
    return Artifact.of_ptx(text, module.target)
