"""The kernel lints for AMD's code, from what its metadata says about each kernel."""

from __future__ import annotations

from collections.abc import Iterator

from kernelabi.amd.code_object import CodeObject, KernelMetadata
from kernelabi.artifact import Artifact
from kernelabi.binaries import tables
from kernelabi.findings import Finding
from kernelabi.project.levels import Levels
from kernelabi.tools.reports import places
from kernelabi.tools.reports.tally import omission

_UNSEEN = "double-precision"  # The metadata does not tell.


def find(code: Artifact, levels: Levels, locate: places.Locator) -> Iterator[Finding]:
    kernels = CodeObject(code.data, str(code)).kernels
    for entry, signature in tables.of_artifact(code, str(code)).signatures.items():
        name, place = signature.name, locate(signature.name, "")
        for lint, message in _costs(kernels[entry]):
            yield from levels.finding(lint, f"In `{name}`, for {code.target}: {message}", place)
        if levels.of(_UNSEEN) != "allow":
            yield omission(name, f"the lint `{_UNSEEN}` does not read code for AMD's GPUs", place)


def _costs(kernel: KernelMetadata) -> Iterator[tuple[str, str]]:
    if kernel.stack_bytes:
        yield "local-memory", f"Each thread keeps {kernel.stack_bytes} bytes in local memory."
    if kernel.vector_spills:  # Scalar registers spill to vector ones, which is cheap.
        yield "register-spills", f"{kernel.vector_spills} vector registers spill."
    if kernel.dynamic_stack:
        yield "dynamic-stack", "The stack has no bound, because of recursion or an indirect call."
