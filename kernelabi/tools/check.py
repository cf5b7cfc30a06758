"""`check`: compiles a project's kernels, and holds it to its mirrors, prototypes and lockfile."""

from __future__ import annotations

from collections.abc import Sequence

from kernelabi.findings import Failure, Finding, counted, exit_status
from kernelabi.project.files import Project, is_python, nothing_in
from kernelabi.project.inventory import Inventory
from kernelabi.project.settings import Pair, Waiver
from kernelabi.tools import survey
from kernelabi.tools.audit import run as audit
from kernelabi.tools.audit.selection import Selection
from kernelabi.tools.audit.tally import Tally, grouped
from kernelabi.tools.survey import Surveys

_NOTHING_COMPARED = (
    "No host side was compared: no prototype, call, launch or host type met a native one. If "
    "kernels are made at run time, use `kernelabi run`."
)


def run(
    project: Project, locked: bool, jobs: int | None, strict: bool = False
) -> tuple[list[Finding], str]:
    """The findings, and a sentence on what was checked."""
    inventory = Inventory(project)
    selection = Selection(inventory, locked)
    if not (selection.files or inventory.python_files) and (
        inventory.searches or not inventory.explicit
    ):
        raise nothing_in(project.paths[0]) if project.paths else survey.no_files()
    surveys = survey.of_files(project, selection.files, selection.sources, jobs, with_checks=True)
    found = list(selection.findings(surveys))
    types = _check_pairs(inventory, surveys, found)
    advice = ""
    if locked:
        from kernelabi.tools import locking

        departures = list(locking.check(project, surveys))
        found += departures
        if exit_status(departures) == 1:
            advice = "If these changes are meant, run `kernelabi lock`.\n"
    tally = audit.run(inventory, jobs) if inventory.python_files else Tally()
    found = _without_waived(found, tally, project.settings.waive)

    kernels, others = survey.contents(surveys)
    has_modules = any(is_python(source) and each.interface for source, each in surveys)
    has_host = bool(types or locked or has_modules or tally.subjects)
    if not (kernels or others or has_host or found or inventory.searches):
        raise Failure(
            "Nothing was checked: these files have no kernel, `bind` or variable. Pair a type with "
            "its mirror, as in --type Particle=host.py:PARTICLE, or name a template with --kernel."
        )
    if not has_host and (inventory.searches or strict) and not exit_status(found):
        found.append(Finding("warning", "nothing-compared", _NOTHING_COMPARED))

    files = {source.path for source, each in surveys if each.is_whole or not inventory.searches}
    what, where = counted(kernels, "kernel"), counted(len(files), "file")
    if types:
        what += f" and {counted(len(types), 'host type')}"
    elif not (has_host or exit_status(found) or inventory.searches):
        where += ", against no host type and no lockfile"
    checked = f"Checked {what} in {where}." * bool(kernels or others or types or not tally.subjects)
    omitted = [each for each in found if each.rule == "not-compared"]
    left_out = len({(each.subject, each.file) for each in omitted})
    found = [*grouped(omitted), *(each for each in found if each.rule != "not-compared")]
    if strict and (omitted or not has_host):
        message = (
            "With --strict, all that is found must be compared. Mend, exclude or waive the rest."
        )
        found.append(Finding("failure", "failure", message))
    sentences = [checked, tally.summary(), f"{left_out} not wholly compared." * bool(left_out)]
    return found, advice + " ".join(filter(None, sentences))


def _check_pairs(inventory: Inventory, surveys: Surveys, found: list[Finding]) -> list[Pair]:
    """Adds to `found`, and gives the pairs that were checked."""
    project = inventory.project
    if not project.settings.types:
        return []
    from kernelabi.tools import hosts, pairs

    if exit_status(found) < 2:  # so no failure stands for a type that a broken file may define
        surveys = [(source, each) for source, each in surveys if each.is_whole]
    lacking = [pair for pair in project.settings.types if not _is_defined(pair, surveys)]
    surveys = [*surveys, *pairs.in_host_code(inventory, lacking)]
    types = [p for p in project.settings.types if not p.optional or _is_defined(p, surveys)]
    with hosts.importing(project.python_path):
        found += [finding for pair in types for finding in pairs.check(pair, surveys)]
    return types


def _is_defined(pair: Pair, surveys: Surveys) -> bool:
    return any(
        pair.device in found.types or found.missing.get(pair.device, [""])[-1] == "indescribable"
        for source, found in surveys
        if pair.applies_to(source.path)
    )


def _without_waived(found: list[Finding], tally: Tally, waivers: Sequence[Waiver]) -> list[Finding]:
    """A waiver that is not needed today would hide tomorrow's mistake, so it gets a warning."""
    # Both compilers may have tried one file, and the first reason is enough.
    unread = {each.file for each in found if each.rule == "not-compared"}
    more = [f for f in tally.findings if f.rule != "not-compared" or f.file not in unread]
    found = [*found, *sorted(more, key=lambda each: (each.file or "", each.line or 0))]
    idle = [w for w in waivers if w.name in tally.subjects and not any(map(w.covers, found))]
    message = "The waiver of `{}` matches no finding of `check`. Remove it, unless a run needs it."
    kept = [each for each in found if not any(waiver.covers(each) for waiver in waivers)]
    return kept + [Finding("warning", "idle-waiver", message.format(w.name)) for w in idle]
