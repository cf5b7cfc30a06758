"""Turns the lints of AMD's code into findings."""

from __future__ import annotations

from collections.abc import Iterator

from kernelabi.amd import lints
from kernelabi.amd.code_object import CodeObject
from kernelabi.artifact import Artifact
from kernelabi.binaries import tables
from kernelabi.findings import Finding
from kernelabi.project.levels import Levels
from kernelabi.tools.reports import places
from kernelabi.tools.reports.tally import omission


def find(code: Artifact, levels: Levels, locate: places.Locator) -> Iterator[Finding]:
    kernels = CodeObject(code.data, str(code)).kernels
    for entry, signature in tables.of_artifact(code, str(code)).signatures.items():
        name, place = signature.name, locate(signature.name, "")
        for lint, message in lints.costs(kernels[entry]):
            yield from levels.finding(lint, f"In `{name}`, for {code.target}: {message}", place)
        if levels.of(lints.UNSEEN) != "allow":
            yield omission(name, lints.WHY_UNSEEN, place)
