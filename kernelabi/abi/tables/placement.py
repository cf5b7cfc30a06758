"""Pairs a table with what an AMD code object's metadata says about its kernel.

Arguments lie in the launch's buffer as the members of a C struct would, with one exception. Clang
passes a struct that only wraps one value as that value, with that value's alignment.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from kernelabi.abi.kinds import BYTES
from kernelabi.abi.signature import LaunchLimits, Signature, slots_of
from kernelabi.amd.code_object import KernelArgument, KernelMetadata
from typelayout import Array, Layout, Opaque, Scalar
from typelayout.model import RecordLayout

_LARGEST_BLOCK = 1024  # The metadata has this for a kernel without launch bounds.
_WIDEST_INTEGER = 8  # LLVM aligns an integer argument to at most this, even one of 16 bytes.


def fits(signature: Signature, arguments: Sequence[KernelArgument]) -> bool:
    layouts = [slot.layout for slot in slots_of(signature)]
    if [layout.size for layout in layouts] != [argument.size for argument in arguments]:
        return False
    end = 0
    for layout, argument in zip(layouts, arguments, strict=True):
        if all(argument.offset != end + -end % align for align in _alignments(layout)):
            return False
        end = argument.offset + argument.size
    return True


def bytes_of(argument: KernelArgument, name: str = BYTES) -> Opaque:
    """Describes an argument by its size, and the largest alignment that its place allows."""
    common = math.gcd(argument.offset, argument.size) or 1
    return Opaque(argument.size, common & -common, name)


def limits_of(kernel: KernelMetadata) -> LaunchLimits:
    most = [kernel.max_threads] if 0 < kernel.max_threads < _LARGEST_BLOCK else None
    return LaunchLimits.of_bounds(most, kernel.required_block)


def _alignments(layout: Layout) -> Iterator[int]:
    """Yields the alignment of a type, and of each value that it wraps."""
    pending = [layout]
    for each in pending:
        yield each.align
        if isinstance(each, RecordLayout):
            pending += [field.layout for field in each.fields if field.layout.size == each.size][:1]
        elif isinstance(each, Array) and each.length == 1:
            pending.append(each.element)
        elif isinstance(each, Scalar) and each.kind != "complex":
            yield min(each.size, _WIDEST_INTEGER)
