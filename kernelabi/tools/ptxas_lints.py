"""The lints of ptxas, as findings that name the kernel and point into its source."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from kernelabi import findings
from kernelabi.abi import table
from kernelabi.errors import CompileError
from kernelabi.findings import Finding
from kernelabi.nvidia import lints
from kernelabi.project.levels import Levels
from kernelabi.tools import places


def find(ptx: str, levels: Levels, locate: places.Locator) -> Iterator[Finding]:
    if all(levels.of(lint) == "allow" for lint in lints.LINTS):
        return
    if not (signatures := table.read(ptx, needs_canaries=False).signatures):
        return
    try:
        found = [each for each in lints.find(ptx) if each.entry in signatures]
    except CompileError as error:
        yield findings.from_error(error, locate("", "")[0])
        return
    for each in found:
        name = signatures[each.entry].name
        is_here = each.file is not None and Path(each.file).is_file()
        place = (each.file, each.line) if is_here else locate(name, "")
        yield from levels.finding(each.lint, f"In `{name}`: {each.message}", place)
