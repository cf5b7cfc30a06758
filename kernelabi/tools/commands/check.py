"""`check` compiles a project's kernels, and compares them with its Python and its lockfile.

It analyses each file, checks the named type pairs and then the lockfile, audits the Python, and
finally applies the waivers.
"""

from __future__ import annotations

from collections.abc import Sequence

from kernelabi.cxx.diagnostics import Missing
from kernelabi.findings import Failure, Finding, counted, exit_status
from kernelabi.project.files import Project, is_python, nothing_in
from kernelabi.project.inventory import Inventory
from kernelabi.project.settings import Pair, Waiver
from kernelabi.tools.analysis import file_analysis
from kernelabi.tools.analysis.model import Analyses
from kernelabi.tools.audit import run as audit
from kernelabi.tools.audit.selection import Selection
from kernelabi.tools.reports.tally import Tally, grouped, omission

_NOTHING_COMPARED = (
    "No host side was compared: no prototype, call, launch or host type met a native one. If "
    "kernels are made at run time, use `kernelabi run`."
)
_NOTHING_CHECKED = (
    "Nothing was checked: these files have no kernel, `bind` or variable. Pair a C++ type with a "
    "host type, as in --type Particle=host.py:PARTICLE, or name a template with --kernel."
)
_STRICT = "With --strict, all that is found must be compared. Mend, exclude or waive the rest."


def run(
    project: Project, locked: bool, jobs: int | None, strict: bool = False
) -> tuple[list[Finding], str]:
    """Returns the findings, and a summary of what was checked."""
    inventory = Inventory(project)
    selection = Selection(inventory, locked)
    if not (selection.files or inventory.python_files) and (
        inventory.searches or not inventory.explicit
    ):
        raise nothing_in(project.paths[0]) if project.paths else file_analysis.no_files()
    analyses = file_analysis.of_files(
        project, selection.files, selection.sources, jobs, with_checks=True
    )
    found = list(selection.findings(analyses))
    types = _check_pairs(inventory, analyses, found, jobs)
    advice = ""
    if locked:
        from kernelabi.tools.commands import locking

        departures = list(locking.check(project, analyses))
        found += departures
        if exit_status(departures) == 1:
            advice = "If these changes are meant, run `kernelabi lock`.\n"
    tally = audit.run(inventory, jobs) if inventory.python_files else Tally()
    found = _without_waived(found, tally, project.settings.waive)

    has_contents = any(each.interface for _, each in analyses)
    has_modules = any(is_python(source) and each.interface for source, each in analyses)
    has_host = bool(types or locked or has_modules or tally.subjects)
    if not (has_contents or has_host or found or inventory.searches):
        raise Failure(_NOTHING_CHECKED)
    is_idle = not has_host and not exit_status(found)
    if is_idle and (inventory.searches or strict or tally.findings):
        found.append(Finding("warning", "nothing-compared", _NOTHING_COMPARED))

    sentences = [tally.summary()]
    if has_contents or types or not tally.subjects:
        sentences.insert(0, _checked(analyses, len(types), inventory.searches, is_idle))
    omitted = [each for each in found if each.rule == "not-compared"]
    if omitted:
        sentences.append(f"{len({(f.subject, f.file) for f in omitted})} not wholly compared.")
    found = [*grouped(omitted), *(each for each in found if each.rule != "not-compared")]
    if strict and (omitted or not has_host):
        found.append(Finding("failure", "failure", _STRICT))
    return found, advice + " ".join(filter(None, sentences))


def _checked(analyses: Analyses, types: int, has_searched: bool, is_idle: bool) -> str:
    """Returns the summary's sentence on kernels and named pairs."""
    files = {source.path for source, each in analyses if each.is_whole or not has_searched}
    what = counted(file_analysis.count(analyses, "kernels"), "kernel")
    where = counted(len(files), "file")
    if types:
        what += f" and {counted(types, 'host type')}"
    if is_idle and not has_searched:
        where += ", against no host type and no lockfile"
    return f"Checked {what} in {where}."


def _check_pairs(
    inventory: Inventory, analyses: Analyses, found: list[Finding], jobs: int | None
) -> list[Pair]:
    """Adds the pairs' findings to `found`, and returns the pairs that were checked."""
    project = inventory.project
    if not project.settings.types:
        return []
    from kernelabi.tools.analysis import definitions, hosts, pairs

    whole = [(source, each) for source, each in analyses if each.is_whole]
    unmeasured = [source for source, each in analyses if not each.is_whole]
    built = definitions.of_includers(inventory, whole, jobs)
    found += dict.fromkeys(finding for _, each in built[len(whole) :] for finding in each.findings)
    analyses = [*built, *((source, each) for source, each in analyses if not each.is_whole)]
    # Without a reported failure, a broken file must not excuse a missing type.
    if exit_status(found) < 2:
        analyses = [(source, each) for source, each in analyses if each.is_whole]
    lacking = [pair for pair in project.settings.types if not _is_defined(pair, analyses)]
    analyses = definitions.with_nvcc_layouts(analyses)
    in_host_code = definitions.in_host_code(inventory, analyses, lacking)
    found += [finding for _, each in in_host_code for finding in each.findings]
    analyses = [*analyses, *in_host_code]
    types = [p for p in project.settings.types if not p.optional or _is_defined(p, analyses)]
    with hosts.importing(project.python_path):
        verdicts = [(pair, list(pairs.check(pair, analyses))) for pair in types]
    for pair, verdict in verdicts:  # A pass for one GPU says nothing about another.
        files = {source.path for source, each in whole if pair.device in each.types}
        lacked = (source for source in unmeasured if source.path in files)
        reason = "it was not measured for {}"
        verdict += (omission(pair.device, reason.format(s.arch), (s.path, None)) for s in lacked)
    found += [finding for _, verdict in verdicts for finding in verdict]
    return [pair for pair, verdict in verdicts if all(f.rule != "not-compared" for f in verdict)]


def _is_defined(pair: Pair, analyses: Analyses) -> bool:
    return any(
        pair.device in found.types
        or found.missing.get(pair.device, Missing("")).cause == "indescribable"
        for source, found in analyses
        if pair.applies_to(source.path)
    )


def _without_waived(found: list[Finding], tally: Tally, waivers: Sequence[Waiver]) -> list[Finding]:
    """Drops waived findings, and warns of an unused waiver, which could hide a future mistake."""
    # Both compilers may have tried one file, and the first reason is enough.
    noted = {(each.file, each.subject) for each in found if each.rule == "not-compared"}
    more = [
        f for f in tally.findings if f.rule != "not-compared" or (f.file, f.subject) not in noted
    ]
    found = [*found, *sorted(more, key=lambda each: (each.file or "", each.line or 0))]
    idle = [w for w in waivers if w.name in tally.subjects and not any(map(w.covers, found))]
    message = "The waiver of `{}` matches no finding of `check`. Remove it, unless a run needs it."
    kept = [each for each in found if not any(waiver.covers(each) for waiver in waivers)]
    return kept + [Finding("warning", "idle-waiver", message.format(w.name)) for w in idle]
