"""Finds the registers and memory that kernels use, by assembling PTX or by reading machine code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from kernelabi.amd.code_object import CodeObject, KernelMetadata
from kernelabi.artifact import Artifact
from kernelabi.binaries.files import Binary
from kernelabi.nvidia import targets
from kernelabi.nvidia.assemble import assemble
from kernelabi.nvidia.cubin import Cubin, Placement, Resources


@dataclass(frozen=True)
class AmdResources(Resources):
    """`registers` counts the vector ones. Spills are counted in registers, not in bytes."""

    scalar_registers: int
    spilled_registers: int
    spilled_scalar_registers: int
    wavefront_size: int


def of(code: str | Binary, gpu: str) -> Mapping[str, Resources]:
    """Returns each entry's costs on `gpu`. If a binary has no code for it, its first is used."""
    if isinstance(code, str):
        return assemble(code, gpu).entries
    return of_artifact(targets.best(gpu, code.artifacts) or code.artifacts[0], code.name)


def of_artifact(artifact: Artifact, name: str) -> Mapping[str, Resources]:
    match artifact.format:
        case "ptx":
            return assemble(artifact.text, artifact.target.arch).entries
        case "cubin":
            return Cubin(artifact.data, name).entries
        case "hsaco":
            kernels = CodeObject(artifact.data, name).kernels
            return {entry: _of_metadata(kernel) for entry, kernel in kernels.items()}


def _of_metadata(kernel: KernelMetadata) -> AmdResources:
    return AmdResources(
        registers=kernel.vector_registers,
        shared_bytes=kernel.shared_bytes,
        stack_bytes=kernel.stack_bytes,
        dynamic_stack=kernel.dynamic_stack,
        spill_stores=None,
        spill_loads=None,
        code_bytes=kernel.code_bytes,
        parameters=tuple(Placement(each.offset, each.size) for each in kernel.arguments),
        scalar_registers=kernel.scalar_registers,
        spilled_registers=kernel.vector_spills,
        spilled_scalar_registers=kernel.scalar_spills,
        wavefront_size=kernel.wavefront_size,
    )
