"""`check`: surveys every file of a project, then holds it to its lints, mirrors and lockfile."""

from __future__ import annotations

from collections.abc import Sequence

from kernelabi.cxx.source import Source
from kernelabi.findings import Failure, Finding, counted, exit_status
from kernelabi.project.files import Project, is_python
from kernelabi.project.settings import Pair
from kernelabi.tools import survey
from kernelabi.tools.survey import Request, Survey

Surveys = Sequence[tuple[Source, Survey]]


def run(project: Project, locked: bool, jobs: int | None) -> tuple[list[Finding], str]:
    """The findings, and a sentence on what was checked."""
    surveys = survey_all(project, jobs, with_checks=True)
    found = [finding for _, surveyed in surveys for finding in surveyed.findings]
    types = [p for p in project.settings.types if not p.optional or _is_defined(p, surveys)]
    if types:
        from kernelabi.tools import hosts, pairs

        with hosts.importing(project.python_path):
            found += [finding for pair in types for finding in pairs.check(pair, surveys)]
    advice = ""
    if locked:
        from kernelabi.tools import locking

        departures = list(locking.check(project, surveys))
        found += departures
        if exit_status(departures) == 1:
            advice = "If these changes are meant, run `kernelabi lock`.\n"

    kernels, others = contents(surveys)
    if not (kernels or others or types or exit_status(found)):
        raise Failure(
            "Nothing was checked: these files have no kernel, `bind` or variable. Pair a type with "
            "its mirror, as in --type Particle=host.py:PARTICLE, or name a template with --kernel."
        )
    what, where = counted(kernels, "kernel"), counted(len(project.files), "file")
    if types:
        what += f" and {counted(len(types), 'host type')}"
    elif not (locked or exit_status(found) or any(is_python(source) for source, _ in surveys)):
        where += ", against no host type and no lockfile"
    return found, f"{advice}Checked {what} in {where}."


def _is_defined(pair: Pair, surveys: Surveys) -> bool:
    return any(
        pair.device in found.types or found.missing.get(pair.device, [""])[-1] == "indescribable"
        for source, found in surveys
        if pair.applies_to(source.path)
    )


def survey_all(project: Project, jobs: int | None, with_checks: bool = False) -> Surveys:
    if not project.files:
        raise Failure(
            "There is nothing to work on. Name some files, or list `sources` or `modules` under "
            "[tool.kernelabi] in pyproject.toml."
        )
    settings = project.settings
    requests = [
        Request(
            source,
            project.instantiations(file),
            tuple(p.device for p in settings.types if with_checks and p.applies_to(file)),
            lints=project.levels if with_checks else None,
            python_path=project.python_path,
        )
        for file in project.files
        for source in project.sources(file)
    ]
    return list(zip((r.source for r in requests), survey.run(requests, jobs), strict=True))


def contents(surveys: Surveys) -> tuple[int, int]:
    """How many kernels there are, and how many variables, declared types and functions."""
    tables = {source.path: found.interface for source, found in surveys}.values()
    kernels, *others = (
        sum(len(table.get(section, ())) for table in tables)
        for section in ("kernels", "variables", "declared", "functions")
    )
    return kernels, sum(others)
