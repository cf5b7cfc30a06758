"""Gets the analyses of files from the disk cache, or compiles the files in parallel processes.

A cache hit costs only reading the file and its headers: no PTX is parsed and no layout is built.
"""

from __future__ import annotations

import dataclasses
import hashlib
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path

from kernelabi import cache, cxx, findings, watching
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.source import Source
from kernelabi.cxx.unit import Unit, prepare
from kernelabi.errors import Error
from kernelabi.findings import Failure, Finding
from kernelabi.project.files import Project, is_binary, is_python
from kernelabi.tools.analysis import parallel
from kernelabi.tools.analysis.model import Analyses, AnalysisRequest, FileAnalysis


def only_request(project: Project) -> AnalysisRequest:
    """Returns the request for a command that takes one file, at its first architecture."""
    file, *others = project.files
    if others:
        raise Failure(f"This command takes one file, and `{project.named[0]}` is several.")
    source = project.sources(file)[0]
    return AnalysisRequest(source, project.instantiations(file), python_path=project.python_path)


def of_project(project: Project, jobs: int | None) -> Analyses:
    if not project.files:
        raise no_files()
    return of_files(project, project.files, project.sources, jobs)


def no_files() -> Failure:
    return Failure(
        "There is nothing to work on. Name some files, or list `sources` or `modules` under "
        "[tool.kernelabi] in pyproject.toml."
    )


def of_files(
    project: Project,
    files: Sequence[Path],
    sources: Callable[[Path], Sequence[Source]],
    jobs: int | None,
    with_checks: bool = False,
) -> Analyses:
    requests = [
        AnalysisRequest(
            source,
            project.instantiations(file),
            tuple(p.device for p in project.settings.types if with_checks and p.applies_to(file)),
            lints=project.levels if with_checks else None,
            python_path=project.python_path,
        )
        for file in files
        for source in sources(file)
    ]
    return list(zip((r.source for r in requests), run(requests, jobs), strict=True))


def count(analyses: Analyses, section: str) -> int:
    """Counts what a section of the interfaces holds, once however many builds of a file have it."""
    return len({(s.path, name) for s, each in analyses for name in each.interface.get(section, ())})


def run(requests: Sequence[AnalysisRequest], jobs: int | None = None) -> list[FileAnalysis]:
    keys = [_key(request, _unit(request.source)) for request in requests]
    payloads = [cache.load(key) if key else None for key in keys]
    missed = [index for index, payload in enumerate(payloads) if payload is None]
    if missed:
        # Importing it before the fork saves each worker from doing so.
        from kernelabi.tools.analysis import compiling  # noqa: F401

        fresh = parallel.run(_answer, [requests[index] for index in missed], jobs)
        for index, payload in zip(missed, fresh, strict=True):
            payloads[index] = payload
    return [pickle.loads(payload) for payload in payloads if payload]


def _unit(source: Source) -> Unit | None:
    if is_python(source) or is_binary(source) or source.language != "cuda":
        return None
    try:
        return prepare(cxx.unambiguous(source))
    except Error:
        return None


def _key(request: AnalysisRequest, unit: Unit | None) -> str | None:
    """Returns the cache key, or None if the analysis cannot be cached."""
    if is_binary(request.source):
        with Path(path := request.source.path or "").open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        return cache.key("binary", path, digest, *request.types)
    asked = repr(dataclasses.replace(request, source=Source("")))
    return cache.key("analysis", unit.key, asked) if unit else None


def _answer(request: AnalysisRequest) -> bytes:
    from kernelabi.tools.analysis import compiling

    before = _unit(request.source)
    key = _key(request, before)
    with watching.watch() as seen:
        try:
            analysis = compiling.of_file(request)
        except (Error, OSError) as error:
            analysis = FileAnalysis(findings=[findings.from_error(error, request.source.path)])
    payload = pickle.dumps(analysis)
    after = _unit(request.source)
    later_key = _key(request, after)
    is_unchanged = before.is_confirmed_by(after) if before and after else key == later_key
    # When nvcc's preprocessor fails, it does not say which header a macro led it to.
    is_explained = analysis.is_whole or not after or after.includes.complete
    is_final = (
        seen.may_be_cached and is_explained and not any(map(_may_be_transient, analysis.findings))
    )
    if later_key and is_unchanged and is_final:
        cache.store(later_key, payload)
    return payload


def _may_be_transient(finding: Finding) -> bool:
    """Whether a finding is a failure that an install or a retry could cure."""
    is_in_the_text = finding.line and not Rejection(f"error: {finding.message}").missing_header
    return finding.severity == "failure" and not is_in_the_text
