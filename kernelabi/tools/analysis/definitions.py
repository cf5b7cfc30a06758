"""Finds the native layouts of the type pairs that the user named, as the real build has them.

A header is read through the sources that a compilation database builds. Without a database it is
unknown whether NVRTC or nvcc compiles a file, so nvcc is asked too wherever they may differ.
"""

from __future__ import annotations

import dataclasses
from pathlib import Path

import typelayout
from kernelabi.cxx.source import Source
from kernelabi.project import jobs as steps
from kernelabi.project.files import is_cxx
from kernelabi.project.headers import HEADERS
from kernelabi.project.inventory import Inventory
from kernelabi.project.settings import Pair
from kernelabi.tools.analysis import file_analysis
from kernelabi.tools.analysis.model import Analyses, AnalysisRequest, FileAnalysis


def of_includers(inventory: Inventory, analyses: Analyses, jobs: int | None) -> Analyses:
    """Replaces each header's own types with those that the sources including it see."""
    project = inventory.project
    headers = {s.file: s for s, _ in analyses if s.file.suffix in HEADERS}
    asked: list[tuple[Source, AnalysisRequest]] = []
    for header, alone in headers.items():
        names = tuple(p.device for p in project.settings.types if p.applies_to(header))
        for file, command in project.database.builds_of(header) if names else ():
            for source in project.built(file, command):
                named = dataclasses.replace(
                    alone, arch=source.arch, command=command, build=f"{file.name} {source.build}"
                )
                asked.append((named, AnalysisRequest(source, types=names, only_types=True)))
    answers = file_analysis.run([request for _, request in asked], jobs)
    built = [(named, answer) for (named, _), answer in zip(asked, answers, strict=True)]
    known = {(source.path, name) for source, each in built for name in each.types}

    def rest(source: Source, alone: FileAnalysis) -> FileAnalysis:
        types = {n: text for n, text in alone.types.items() if (source.path, n) not in known}
        return dataclasses.replace(alone, types=types)

    return [*((source, rest(source, each)) for source, each in analyses), *built]


def in_host_code(inventory: Inventory, analyses: Analyses, lacking: list[Pair]) -> Analyses:
    """Measures the pairs' types with g++, in host code that `analyses` do not cover.

    That is a named `.c` file, or a build that shares a header with an analysed file. For the pairs
    that are still `lacking` a definition, it is any file that was found.
    """
    project, analysed = inventory.project, {source.file for source, _ in analyses}
    named = {file for file in inventory.explicit if file.suffix == ".c"} - analysed
    has_host_builds = inventory.searches and project.database.has_host_code
    wanted = project.settings.types if named or has_host_builds else lacking * inventory.searches
    if not wanted:
        return []
    from kernelabi.cxx.host.declarations import pairing_key
    from kernelabi.project import prototypes

    def is_shared(header: Path | None) -> bool:
        return header is not None and not analysed.isdisjoint(project.database.includers(header))

    natives = prototypes.find(inventory, (), {pairing_key(pair.device) for pair in wanted})
    anywhere = {pairing_key(pair.device) for pair in lacking}
    failed = [
        (inventory.host_sources(file)[0], FileAnalysis(findings=[failure]))
        for file, failure in natives.failures.items()
        if file in named
    ]

    def source_of(origin: prototypes.Origin) -> Source:
        first = inventory.host_sources(origin.file)[0]
        return dataclasses.replace(first, build=origin.build, arch=origin.arch or first.arch)

    return failed + [
        (
            source_of(origin),
            FileAnalysis(
                types={each.name: typelayout.dumps(each.layout) for each in found},
                is_whole=True,
                caveat=natives.caveats.get(name, ""),
            ),
        )
        for name, definitions in natives.types.items()
        for origin, found in definitions.items()
        if not origin.macros and (name in anywhere or origin.file not in analysed)
        if name in anywhere or origin.file in named or is_shared(origin.declared_in)
    ]


def with_nvcc_layouts(analyses: Analyses) -> Analyses:
    """Adds nvcc's layouts to each analysis whose file nvcc may build differently."""
    found = []
    for source, each in analyses:
        if each.types and is_cxx(source):
            layouts, caveat = steps.layouts_by_nvcc(source, list(each.types))
            by_nvcc = {name: typelayout.dumps(layout) for name, layout in layouts.items()}
            each = dataclasses.replace(each, types_by_nvcc=by_nvcc, caveat=caveat)
        found.append((source, each))
    return found
