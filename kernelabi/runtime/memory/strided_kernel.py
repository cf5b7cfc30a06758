"""The kernel that copies to a strided array. It is in the kernel language, so every vendor has it.

It moves unsigned integers, called units, and its strides count them. The axes are parameters, so
a device compiles it only once for each size of unit.
"""

from __future__ import annotations

import functools
from typing import Literal, TypeVar, no_type_check

import numpy as np

from kernelabi import locks
from kernelabi.artifact import Artifact
from kernelabi.compiler.check.program import kernel_parameters
from kernelabi.compiler.options import KernelOptions
from kernelabi.compiler.parse import parse
from kernelabi.compiler.pipeline import KernelInstance, compile_kernels
from kernelabi.compiler.targets import backend_for
from kernelabi.devices import protocol
from kernelabi.lang.cells import FixedArray
from kernelabi.lang.definitions import Definition
from kernelabi.lang.intrinsics import global_id, global_size
from kernelabi.lang.typesystem.annotations import substitute, type_of
from kernelabi.lang.typesystem.parameters import MutPtr, Ptr
from kernelabi.lang.typesystem.scalars import i64, u64
from kernelabi.target import Target

Unit = TypeVar("Unit")


@no_type_check
def copy_strided(
    target: MutPtr[Unit],
    source: Ptr[Unit] | None,
    first: int,
    units: int,
    last_axis: int,
    extents: FixedArray[u64, Literal[64]],
    target_strides: FixedArray[int, Literal[64]],
    source_strides: FixedArray[int, Literal[64]],
    value: FixedArray[Unit, Literal[64]],
) -> None:
    """The fastest axis comes first. Without a `source`, `value` is read from `first` on."""
    for unit in range(global_id(), units, global_size()):
        rest, to, origin = u64(unit), 0, first
        for axis in range(last_axis):
            position = i64(rest % extents[axis])
            rest //= extents[axis]
            to += position * target_strides[axis]
            origin += position * source_strides[axis]
        to += i64(rest) * target_strides[last_axis]
        origin += i64(rest) * source_strides[last_axis]
        target[to] = value[origin] if source is None else source[origin]


@functools.cache
def load(device: protocol.Device, unit: int) -> protocol.Function:
    return device.load(build(device.target, unit)).function(copy_strided.__name__)


@locks.without_forks()
def build(target: Target, unit: int) -> Artifact:
    """The kernel's code, for units of this many bytes."""
    source, options = parse(Definition(copy_strided)), KernelOptions(boundscheck=False, unsafe=True)
    bindings = {Unit: type_of(np.dtype(f"u{unit}"))}
    generic = kernel_parameters(source, options)
    declared = {name: substitute(type, bindings) for name, type in generic.items()}
    instance = KernelInstance(source, options, declared, bindings, ())
    return compile_kernels([instance], backend=backend_for(target)).compile(target)
