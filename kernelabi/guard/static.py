"""Verifies a launch that `kernelabi check` read from source, whose arguments are partly unknown.

Each unknown part is filled in with an example that is right for its parameter. `judging` then
treats the launch as it would in a run, so only the known parts can be found wrong.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from kernelabi.abi.diagnostics.repair import number_dtype
from kernelabi.abi.signature import Signature
from kernelabi.abi.verify import memory
from kernelabi.arrays.views import c_strides
from kernelabi.errors import AbiError
from kernelabi.findings import Finding, Severity
from kernelabi.guard import judging, packing, sending
from kernelabi.guard.sending import Sent
from typelayout import Enum, Layout, Opaque, Pointer, Scalar

LibraryName = Literal["cupy", "pycuda", "cuda.core"]

_LIBRARIES = {"cupy": judging.CUPY, "pycuda": judging.PYCUDA, "cuda.core": judging.CUDA_CORE}
_ANY_POINTER = Pointer(Opaque())  # This is the parameter type for a surplus argument.


class _Unknown(enum.Enum):
    UNKNOWN = enum.auto()


UNKNOWN = _Unknown.UNKNOWN


class SomeNumber(NamedTuple):
    """A number of unknown value."""

    type: type  # For example, this is `int` or `np.float32`.


class SomeArray(NamedTuple):
    """A device array of unknown shape, or a numpy array inside PyCUDA's In, Out or InOut."""

    dtype: np.dtype[np.generic]


class _ExampleArray(NamedTuple):
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def check_launch(
    signature: Signature,
    library: LibraryName,
    arguments: Sequence[object],
    file: str | None = None,
    line: int | None = None,
) -> list[Finding]:
    """Each argument is `UNKNOWN`, a `SomeNumber`, a `SomeArray`, or a number or None itself."""
    signature, sender = judging.as_called(signature), _LIBRARIES[library]
    layouts = [parameter.kind.layout for parameter in signature.parameters]
    may_split = sender is judging.PYCUDA and any(map(memory.is_aggregate, layouts))
    if may_split and len(arguments) > len(layouts) and any(a is UNKNOWN for a in arguments):
        return []  # The surplus arguments may be a struct's members.
    layouts += [_ANY_POINTER] * (len(arguments) - len(layouts))
    sent = []
    for index, (argument, device) in enumerate(zip(arguments, layouts, strict=False)):
        try:
            sent.append(_example(argument, device, sender, _address(index)))
        except sending.REFUSALS:
            message = (
                f"{sender.name} cannot pass argument {index + 1} of kernel `{signature.name}`.\n\n"
                "Fix: pass a numpy scalar, such as `np.int32(n)`, or an array."
            )
            return [Finding("error", judging.RULE, message, file, line, signature.name)]
    if sender is judging.PYCUDA:
        sent = sending.in_one_buffer(sent)
    return _findings(signature, sender, sent, None, file, line)


def check_format(
    signature: Signature, format: str, file: str | None = None, line: int | None = None
) -> list[Finding]:
    """Judge the format that PyCUDA's `prepare` is given."""
    try:
        items = sending.format_items(format)
    except TypeError:
        message = f'The format "{format}" for kernel `{signature.name}` is not one of PyCUDA\'s.'
        return [Finding("error", judging.RULE, message, file, line, signature.name)]
    signature = judging.as_called(signature)
    parameters, sent = signature.parameters, []
    places = zip(parameters, packing.places_of(parameters), strict=True)
    pointers = {place.start for each, place in places if isinstance(each.kind.layout, Pointer)}
    for index, (code, dtype, offset) in enumerate(items):
        is_address = code in "PlLqQnN" and offset in pointers
        value = np.array(_address(index), dtype) if is_address else np.zeros((), dtype)
        sent.append(Sent(value, code == "P", offset=offset))
    return _findings(signature, judging.PYCUDA, sent, format, file, line)


def _findings(
    signature: Signature,
    library: judging.Sender,
    sent: Sequence[Sent],
    format: str | None,
    file: str | None,
    line: int | None,
) -> list[Finding]:
    severity: Severity = "warning"
    try:
        messages = judging.judge(signature, library, sent, format).warnings
    except AbiError as error:
        severity, messages = "error", [str(error)]
    return [Finding(severity, judging.RULE, m, file, line, signature.name) for m in messages]


def _address(position: int) -> int:
    """An address that is not null, is aligned for any type, and is far from the others."""
    return (position + 1) << 40


def _example(argument: object, device: Layout, library: judging.Sender, fake_address: int) -> Sent:
    """A value that agrees with what is known of the argument, and otherwise suits `device`."""
    address = Sent(np.array(fake_address, np.uint64), is_address=True)
    if isinstance(argument, SomeArray):
        return address._replace(array=_array(argument.dtype, device))
    if isinstance(argument, SomeNumber):
        may_be_address = isinstance(device, Pointer) and argument.type in (int, np.int64, np.uint64)
        argument = argument.type(fake_address if may_be_address else 0)
    if argument is not UNKNOWN:
        return library.send([argument])[0]
    if isinstance(device, Scalar | Enum) and device.size <= 8:
        return Sent(np.zeros((), number_dtype(device)))
    return address if isinstance(device, Pointer) else Sent(np.zeros((), f"V{device.size}"))


def _array(dtype: np.dtype[np.generic], device: Layout) -> _ExampleArray:
    shape: tuple[int, ...]
    if isinstance(device, Pointer):  # A row of numbers may make up one struct.
        shape = (1, max(1, device.target.size // max(1, dtype.itemsize)))
    else:  # A `CArray` has an extent and a stride for each axis.
        shape = (2,) * max(1, device.size // 16 - 1)
    return _ExampleArray(dtype, shape, c_strides(shape, dtype.itemsize))
