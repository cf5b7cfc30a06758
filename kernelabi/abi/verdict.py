"""Verifies a launch without a device: first its grid and block, then each argument.

Every way of launching becomes one `LaunchRequest`. What a kernel receives for a Python number
depends on the library that sends it, so a caller may supply its own conversion. That step runs
on each argument before the argument is verified against its parameter.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from kernelabi.abi import index_space
from kernelabi.abi.diagnostics.context import ArgumentContext, CallContext
from kernelabi.abi.kinds import Kind, Parameter, PointerKind, ThreadSliceKind, walk
from kernelabi.abi.signature import RequiredShape, Signature
from kernelabi.abi.verify import aliasing
from kernelabi.abi.verify.arguments import SlotValue, accept
from kernelabi.abi.verify.memory import ArrayArgument
from kernelabi.arrays.views import SOME_GPU, ArrayView
from kernelabi.errors import AbiError, LaunchError

Dim3 = tuple[int, int, int]

# A conversion returns this for an argument that it has verified itself. No slot is filled.
JUDGED = object()

_SHAPES = {1: "n", 2: "(rows, columns)", 3: "(a, b, c)", 4: "(a, b, c, d)"}

Conversion = Callable[[object, Kind, ArgumentContext], object]


class Configuration(Protocol):
    @property
    def grid(self) -> Dim3: ...
    @property
    def block(self) -> Dim3: ...
    @property
    def shared_bytes(self) -> int: ...


class LaunchRequest(NamedTuple):
    signature: Signature
    arguments: Sequence[object]
    config: Configuration | None = None  # This is passed to `__kernel_arg__`.
    threads: int = 0  # The threads that have work. With 0, the grid and block are not checked.
    stream: int | None = None  # The handle to pass to the producers of external arrays.


class Verdict(NamedTuple):
    slot_values: Sequence[SlotValue]  # One for each `.param` of the kernel's parameters.
    shared_bytes: int  # The configuration's bytes plus those of shared slices.
    warnings: Sequence[str]


def verify(request: LaunchRequest, convert: Conversion | None = None) -> Verdict:
    """Raise LaunchError for a grid or block that is not allowed, or AbiError for an argument.

    Without `convert`, the launch is kernelabi's own, and numbers take their parameter's type.
    """
    signature, arguments, config, threads, stream = request
    if config and threads:
        _check_shape(signature, config)
    check_count(signature.name, signature.parameters, len(arguments))
    warnings: list[str] = []
    shared_bytes = config.shared_bytes if config else 0
    call = CallContext(
        subject_of(signature), config, threads, shared_bytes, stream, warnings.append
    )
    slot_values: list[SlotValue] = []
    for parameter, argument in zip(signature.parameters, arguments, strict=True):
        context = ArgumentContext(call, parameter.name, parameter.kind)
        value = convert(argument, parameter.kind, context) if convert else context.unwrap(argument)
        if value is not JUDGED:
            slot_values += accept(parameter.kind, value, context)
    if signature._exclusive_pairs and not convert:
        warnings += overlaps(signature, list(map(_pointed_to, slot_values, signature.parameters)))
    return Verdict(slot_values, call.shared_bytes, warnings)


def overlaps(signature: Signature, views: Sequence[ArrayView | None]) -> Iterator[str]:
    """Yield a warning for each broken `__restrict__`, given what each parameter points to."""
    for first, second in aliasing.overlapping(signature._exclusive_pairs, views):
        other, name = (signature.parameters[position].name for position in (first, second))
        yield f"{subject_of(signature)}, `{name}`: {aliasing.problem(other)}. Fix: {aliasing.FIX}"


def _pointed_to(slot_value: SlotValue, parameter: Parameter) -> ArrayView | None:
    if isinstance(slot_value, ArrayArgument):
        return slot_value.view
    if not isinstance(parameter.kind, PointerKind):
        return None
    return aliasing.at_address(
        int.from_bytes(slot_value, "little"), parameter.kind.element, SOME_GPU
    )


def subject_of(signature: Signature) -> str:
    return f"Kernel `{signature.name}`"


def check_count(kernel: str, parameters: Sequence[object], given: int) -> None:
    if given == len(parameters):
        return
    names = [str(parameter) for parameter in parameters]
    missing = ", ".join(f"`{name}`" for name in names[given:])
    problem = f"Missing: {missing}." if missing else f"That is {given - len(names)} too many."
    raise AbiError(
        f"Kernel `{kernel}` takes {len(names)} argument{'s' * (len(names) != 1)}, "
        f"and the call has {given}. {problem}\n\n"
        f"Fix: call it as {kernel}({', '.join(names)})."
    )


def _check_shape(signature: Signature, config: Configuration) -> None:
    limits, grid, block = signature.limits, config.grid, config.block
    if limits.max_threads and math.prod(block) > limits.max_threads:
        problem = f"has {math.prod(block)} threads, and the kernel allows {limits.max_threads}"
        raise shape_refusal(signature, "block", block, problem)
    _check_block(signature, limits.block, block)
    if not (limits.grid_ndim or limits.block_ndim):
        return
    for what, extents, ndim in (
        ("grid", grid, limits.grid_ndim),
        ("block", block, limits.block_ndim),
    ):
        if ndim and math.prod(extents[ndim:]) > 1:
            problem = f"has more axes than the kernel's {what}_ndim={ndim}"
            raise shape_refusal(signature, what, extents, problem)


def check_form(signature: Signature, shape: index_space.Shape | None, cooperative: bool) -> None:
    """Refuse a way of launching that does not suit the kernel. `shape` is that of `forall`."""
    name, ndim = signature.name, signature.limits.index_ndim
    if signature.limits.cooperative and not cooperative:
        problem = "it calls `ka.grid_sync()`, which needs all its blocks to run at once"
        fix = f"call {name}.launch(ka.LaunchConfig(grid, block, cooperative=True), ...)"
    elif ndim and (shape is None or len(shape) != ndim):
        given = "a grid and a block are no shape" if shape is None else f"the shape is {shape}"
        problem = f"it calls `{index_space.call_for(ndim)}`, and {given}"
        fix = f"call {name}.forall({_SHAPES[ndim]})(...)"
    elif shape and len(shape) > 1 and not ndim and not has_thread_slice(signature):
        problem = f"the shape is {shape}, and it does not call `{index_space.call_for(len(shape))}`"
        fix = (
            f"call {name}.forall({math.prod(shape)})(...) for that many threads along x, or "
            f"{name}[grid, block](...) for a grid with several axes"
        )
    else:
        return
    raise LaunchError(f"Cannot launch `{name}`: {problem}.\n\nFix: {fix}.")


def has_thread_slice(signature: Signature) -> bool:
    return any(isinstance(kind, ThreadSliceKind) for kind in walk(signature.parameters))


def check_required_shape(signature: Signature, shape: RequiredShape, config: Configuration) -> None:
    _check_block(signature, shape.block, config.block)
    if shape.cluster is None:
        raise LaunchError(
            f"Cannot launch `{signature.name}`: it leaves the size of its clusters to the launch, "
            "which cannot give one.\n\nFix: state it in the kernel, as __cluster_dims__(2, 1, 1)."
        )
    if shape.cluster != (1, 1, 1) and any(map(operator.mod, config.grid, shape.cluster)):
        problem = f"is not a multiple of the kernel's cluster, {shape.cluster}"
        raise shape_refusal(signature, "grid", config.grid, problem)


def _check_block(signature: Signature, required: Dim3 | None, block: Dim3) -> None:
    if required not in (None, block):
        raise shape_refusal(signature, "block", block, f"must be {required} for this kernel")


def shape_refusal(signature: Signature, what: str, extents: Dim3, problem: str) -> LaunchError:
    return LaunchError(f"Cannot launch `{signature.name}`: its {what} {extents} {problem}.")
