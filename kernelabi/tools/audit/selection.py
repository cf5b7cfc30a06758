"""Chooses which of a project's files `check` compiles for the device, or imports.

Lints, type pairs and the lockfile apply to every file. Without them, a file with host code is left
to g++: its launches are C++, which its own compiler checks, and nvcc can take minutes on it.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator
from pathlib import Path

from kernelabi.cxx import outline
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.source import Source
from kernelabi.findings import Finding
from kernelabi.project.headers import HEADERS, SOURCES
from kernelabi.project.inventory import Inventory
from kernelabi.tools.analysis.model import Analyses
from kernelabi.tools.reports.tally import downgraded, unread

_HOST_CODE = re.compile(r"<<<|hipLaunchKernelGGL|<thrust/|<cub/device/")
_USES_A_LIBRARY = re.compile(rb"\b(ctypes|cffi|cupy|pycuda)\b")


class Selection:
    def __init__(self, inventory: Inventory, locked: bool) -> None:
        self._inventory, self._locked = inventory, locked
        project, settings = inventory.project, inventory.project.settings
        asked = (locked, settings.types, settings.lints, project.lints, project.kernels)
        reads_python = inventory.searches or (project.named and inventory.python_files)
        self._takes_all = any(asked) or settings.compiler == "nvcc" or not reads_python

    @functools.cached_property
    def files(self) -> list[Path]:
        inventory, project = self._inventory, self._inventory.project
        if self._locked and project.paths:
            return project.files  # These are the files that `lock` takes.
        files = [*inventory.explicit, *project.with_kernels(inventory.found)]
        return list(filter(self._is_needed, dict.fromkeys(files)))

    def sources(self, file: Path) -> list[Source]:
        if not self._was_found(file):
            return self._inventory.project.sources(file)
        sources = self._inventory.device_sources(file)
        graph = self._inventory.include_graph
        texts = map(graph.text, (file, *graph.headers(file)))
        if self._takes_all or any(map(outline.has_names_beyond_ascii, texts)):
            return sources
        return [s if s.command else dataclasses.replace(s, backend="nvrtc") for s in sources]

    def findings(self, analyses: Analyses) -> Iterator[Finding]:
        for source, analysis in analyses:
            file = source.file
            for finding in analysis.findings:
                if self._was_found(file) and self._inventory.project.guesses_target(file):
                    finding = downgraded(finding)
                if finding.severity != "failure" or not self._was_found(file):
                    yield finding
                elif self._takes_all or not _is_for_host(finding):
                    yield unread(file, finding)

    def _was_found(self, file: Path) -> bool:
        inventory = self._inventory
        is_unnamed = inventory.searches and file not in inventory.explicit
        return is_unnamed and inventory.project.is_device_source(file) and not self._locked

    def _is_needed(self, file: Path) -> bool:
        inventory, project = self._inventory, self._inventory.project
        if file.suffix == ".py":
            code = file.read_bytes()
            return b"kernelabi" in code or not project.named or not _USES_A_LIBRARY.search(code)
        if file.suffix not in (*SOURCES, *HEADERS):
            return True
        text = inventory.include_graph.text(file)
        if file.suffix == ".c" and (inventory.python_files or project.settings.types):
            is_paired = project.settings.types and project.database.builds_of(file)
            return "__global__" in text or bool(is_paired)
        if self._was_found(file):
            return self._takes_all or not _HOST_CODE.search(text)
        return self._takes_all or ("__global__" in text and not _HOST_CODE.search(text))


def _is_for_host(failure: Finding) -> bool:
    """Whether the first error suggests host code. Later errors may be its consequences."""
    return Rejection(failure.message.partition("\n")[0]).suggests_host_code
