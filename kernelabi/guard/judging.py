"""Verifies the arguments of a launch that another library makes.

kernelabi's own launches convert a number to its parameter's type. Here the library has already
chosen the bytes. So each argument is decoded as the kernel will read it, and then goes to the usual
verifier, `abi.verdict`. A difference that changes a value is an error. One that only happens to
work is a warning.

Start at `judge`. A `Sent` has one argument's bytes, and `device` is its parameter's layout.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import typelayout
from kernelabi.abi import numbers, verdict
from kernelabi.abi.diagnostics import fixes, matching
from kernelabi.abi.diagnostics.context import ArgumentContext, Fix, Transfers
from kernelabi.abi.diagnostics.repair import number_dtype
from kernelabi.abi.diagnostics.snippets import imports_for
from kernelabi.abi.kinds import (
    Kind,
    Parameter,
    PointerKind,
    UndescribedKind,
    UnverifiedKind,
    ValueKind,
)
from kernelabi.abi.signature import Signature, index_slots
from kernelabi.abi.verdict import JUDGED, LaunchRequest
from kernelabi.abi.verify import aliasing, textures, values
from kernelabi.abi.verify.arguments import accept
from kernelabi.abi.waiver import reinterpret
from kernelabi.arrays import strides
from kernelabi.arrays.reading import ExternalArrayError, view_of
from kernelabi.arrays.views import (
    FIRST_PAGE,
    SOME_GPU,
    ArrayView,
    DescribedArray,
    c_strides,
    host_layout,
)
from kernelabi.findings import counted
from kernelabi.guard import packing, sending
from kernelabi.guard.sending import Sent
from typelayout import Enum, Layout, Pointer, Scalar
from typelayout.printing import format_type
from typelayout.writers.dtype_source import dtype_source

RULE = "launch-mismatch"

_NO_TABLE = (
    "Its module has no layout table, so only the number and sizes of its arguments were compared. "
    "`kernelabi build` makes one that has."
)
_USER_DEFINED = 2  # This `dtype.isbuiltin` tells numbers such as bfloat16 from raw bytes.
_BYTE = host_layout(np.dtype(np.uint8))
_VECTOR = re.compile(r"[a-z]+[1-4]|complex<\w+>")  # An array of bytes cannot stand for these.


class Sender(NamedTuple):
    """A library that launches kernels."""

    name: str
    send: Callable[[Sequence[object]], list[Sent]]
    transfers: Transfers
    for_pointer: str  # A fix tells the user to pass this for a pointer.


CUPY = Sender(
    "CuPy",
    lambda arguments: list(map(sending.by_cupy, arguments)),
    Transfers("{}.get()", "cp.asarray({})", "{}[...] = {}"),
    "a CuPy array",
)
PYCUDA = Sender(
    "PyCUDA",
    sending.by_pycuda,
    Transfers("{}.get()", "gpuarray.to_gpu({})", "{}.set({}.get())"),
    "a GPUArray, or a numpy array inside In, Out or InOut",
)
CUDA_CORE = Sender(
    "cuda.core",
    lambda arguments: list(map(sending.by_cuda_core, arguments)),
    Transfers("{}", "{}", "{}[...] = {}"),  # cuda.core takes no arrays to copy.
    "a Buffer or an array's address",
)


class Judgement(NamedTuple):
    warnings: Sequence[str]
    unverified: Sequence[str]  # Each says why an argument could not be compared.


def as_called(signature: Signature) -> Signature:
    """Return the signature as other libraries see it, where a slice is a pointer and a length."""

    def parameters() -> Iterator[Parameter]:
        for each in signature.parameters:
            if isinstance(each.kind, ValueKind | PointerKind | UndescribedKind | UnverifiedKind):
                yield each
                continue
            for name, layout in each.kind.slots:
                kind = _pointer(layout) if isinstance(layout, Pointer) else ValueKind(layout)
                yield Parameter(f"{each.name}.{name}", kind)
        for name, layout in index_slots(signature):
            yield Parameter(f"index.{name}", ValueKind(layout))

    limits = dataclasses.replace(signature.limits, index_ndim=None)
    return dataclasses.replace(signature, parameters=tuple(parameters()), limits=limits)


def judge(
    signature: Signature, library: Sender, sent: Sequence[Sent], format: str | None = None
) -> Judgement:
    """Raise AbiError for a wrong launch. `signature` must come from `as_called`.

    `format` is the `struct` format of a call that PyCUDA has prepared.
    """
    sent = packing.grouped(signature.parameters, sent)
    reader = _ArgumentReader(signature, library, sent, format)
    found = verdict.verify(LaunchRequest(signature, sent), reader.convert)
    packing.check_offsets(signature, sent, format is not None)
    warnings = list(found.warnings)
    if signature._exclusive_pairs:  # `__restrict__` forbids these pairs to overlap.
        warnings += verdict.overlaps(signature, list(map(_extent_of, sent, signature.parameters)))
    return Judgement(warnings, reader.unverified)


def _extent_of(sent: Sent, parameter: Parameter) -> ArrayView | None:
    """Return the memory that a pointer argument is known to cover, for the test of overlaps."""
    if not isinstance(parameter.kind, PointerKind):
        return None
    if view := view_sent(sent):
        return view._replace(place=SOME_GPU)  # PyCUDA copies a host array there for `In`.
    address = int.from_bytes(sent.data, "little")
    return aliasing.at_address(address, parameter.kind.element, SOME_GPU)


class _DenseArray(DescribedArray):
    """An array that the verifier sees in C order, because `_check_strides` judges its strides."""

    __slots__ = ()

    def __init__(self, view: ArrayView) -> None:
        self._view = view._replace(strides=c_strides(view.shape, view.element.size))


@dataclasses.dataclass
class _ArgumentReader:
    """Turns each value that was sent into the one that the kernel reads, for the verifier.

    A method that has itself decided on an argument returns `JUDGED`, which the verifier skips.
    """

    signature: Signature
    library: Sender
    arguments: Sequence[Sent]
    format: str | None  # Only PyCUDA's prepared calls have one.
    unverified: list[str] = dataclasses.field(default_factory=list)

    def convert(self, sent: object, kind: Kind, context: ArgumentContext) -> object:
        assert isinstance(sent, Sent)
        context.transfers = self.library.transfers
        if isinstance(kind, UndescribedKind):
            self.unverified.append(f"Its `{context.path}` cannot be compared: {kind.reason}.")
            return JUDGED
        if isinstance(kind, UnverifiedKind):
            return self._for_size(sent, kind.layout.size, context)
        textures.check_sent(kind, sent.handle_of, sent.array is not None, context)
        try:
            if isinstance(kind.layout, Pointer):
                return self._for_pointer(sent, kind, kind.layout.target, context)
            if sent.array is not None:
                return self._array_for_value(sent, kind.layout, context)
            if isinstance(kind.layout, Scalar | Enum):
                return self._for_number(sent, kind.layout, context)
            return self._for_struct(sent, kind.layout, context)
        except typelayout.LayoutError as error:
            raise matching.no_plain_bytes(error, context) from None

    def _for_size(self, sent: Sent, size: int, context: ArgumentContext) -> object:
        """Judge a parameter of which only the size is known. Too few bytes or a cut float fail."""
        value = sent.value
        is_short = value.nbytes < size and sent.array is None
        if is_short or (value.nbytes > size and value.dtype.kind in "fc"):
            problem = f"{self._sends(sent)}, and the kernel reads {size}."
            raise context.refusal(problem, Fix("Pass a numpy scalar of the type that it declares."))
        self.unverified[:] = [_NO_TABLE]
        return JUDGED

    def _for_pointer(
        self, sent: Sent, kind: Kind, target: Layout, context: ArgumentContext
    ) -> object:
        if (view := view_sent(sent)) and isinstance(kind, PointerKind):
            if not view.is_contiguous():
                self._check_strides(view, context)
            if _are_bytes_of(view, target):
                return self._only_size_compared(context, "is an array of plain bytes")
            return _DenseArray(view)
        if _may_be_address(sent):  # The program is trusted on what lies at a bare address.
            address = int.from_bytes(sent.data, "little", signed=True)
            # A small or negative number is probably an argument in the wrong position.
            if address and address < FIRST_PAGE:
                fix = Fix(f"Pass {self.library.for_pointer}, or 0 for a null pointer.")
                raise context.refusal(f"It is {address}, and no memory has that address.", fix)
            return context.unwrap(reinterpret(address)) if isinstance(kind, PointerKind) else JUDGED
        advice = f"Pass {self.library.for_pointer}, or an address of 8 bytes."
        raise context.refusal(
            f"{self._sends(sent)}, and the kernel takes an address.",
            Fix("Give it `P` in the format." if self.format else advice),
        )

    def _check_strides(self, view: ArrayView, context: ArgumentContext) -> None:
        """Judge a strided array, which is fine if other arguments give the kernel its strides."""
        doubt = strides.judge(view, self._neighbours, "the kernel")
        if doubt and doubt.is_error:
            advice = "Pass a copy in C order, or give the kernel the strides."
            sentence = f"{doubt.problem[0].upper()}{doubt.problem[1:]}."
            raise context.refusal(sentence, fixes.copy(view, context, advice))
        if doubt:
            context.warn(f"{doubt.problem}.")

    def _array_for_value(self, sent: Sent, device: Layout, context: ArgumentContext) -> object:
        view = view_sent(sent)
        # CuPy sends a whole `CArray`. Others send an address, which fills only 8 bytes.
        fills_struct = self.library is CUPY or device.size == 8
        if view and fills_struct and _first_member_is_pointer(device):
            return self._for_carray(view, device, context)
        if _is_integer(device) and device.size == 8 and view and view.size > 1:
            context.warn("the kernel takes an integer, and is given the address of an array.")
            return JUDGED
        value = f"{self.library.transfers.to_host.format(context.variable)}.flat[0]"
        raise context.refusal(
            f"{self.library.name} sends the address of an array, and the kernel takes a value.",
            Fix("Pass the element that you mean, or make the parameter a pointer.", value),
        )

    def _for_carray(self, view: ArrayView, device: Layout, context: ArgumentContext) -> object:
        """A struct such as CuPy's `CArray` takes an array's address, size, shape and strides."""
        ndim = len(view.shape)
        if device.size not in (8, 16, 16 + 16 * ndim):
            raise context.refusal(
                f"CuPy sends a {ndim}-D array as its address, size, shape and strides, which are "
                f"{16 + 16 * ndim} bytes, and the kernel reads {device.size}.",
                Fix("Pass an array with as many axes as the struct has."),
            )
        accept(_pointer(device.fields[0].layout), _DenseArray(view), context)
        return JUDGED

    def _for_number(self, sent: Sent, device: Scalar | Enum, context: ArgumentContext) -> object:
        value, dtype = sent.value, sent.value.dtype
        if value.size != 1 or (dtype.kind in "SV" and dtype.isbuiltin != _USER_DEFINED):
            return self._for_struct(sent, device, context)
        host = host_layout(dtype)
        if not (_is_integer(host) and _is_integer(device)):
            if typelayout.compare(host, device):
                raise self._wrong_number(sent, device, "would misread its bytes", context)
            return JUDGED
        if host.size < device.size:
            raise self._wrong_number(sent, device, f"reads {device.size} bytes", context)
        if host.size > device.size and not sent.is_python:
            context.warn(
                f"{self._sends(sent)}, of which the kernel reads {device.size}. That works only "
                f"while the value fits. {self._type_fix(device, context).advice}"
            )
        # The verifier checks that the number fits the parameter.
        return int.from_bytes(sent.data, "little", signed=dtype.kind not in "bu")

    def _for_struct(self, sent: Sent, device: Layout, context: ArgumentContext) -> object:
        value = sent.value
        if value.nbytes == device.size and _is_raw(value) and not _holds_bytes(device):
            return self._only_size_compared(context, "is given as plain bytes")
        # A plain number for a struct is compared as the struct's only member.
        is_whole = value.size == 1 and not (device.fields and value.dtype.kind in "biuf")
        values.verbatim(value.flat[0] if is_whole else values.as_record(value), device, context)
        return JUDGED

    def _wrong_number(
        self, sent: Sent, device: Layout, effect: str, context: ArgumentContext
    ) -> Exception:
        problem = f"{self._sends(sent)}, and the kernel {effect}."
        return context.refusal(problem, self._type_fix(device, context))

    def _type_fix(self, device: Layout, context: ArgumentContext) -> Fix:
        dtype = number_dtype(device)
        if self.format is not None:
            return Fix(f"Give it `{dtype.char}` in the format.")
        if self.library is PYCUDA and dtype.kind == "b":  # PyCUDA cannot send a bool.
            dtype = np.dtype(np.uint8)
        name = dtype_source(dtype)
        return Fix(f"Pass it as `{name}`.", f"{name}({context.variable})", imports_for(name))

    def _sends(self, sent: Sent) -> str:
        """Say what the library sends, as the first clause of a message."""
        value = sent.value
        size = counted(value.nbytes, "byte")
        if self.format is not None:
            return f'The format "{self.format}" packs it as {value.dtype}, in {size}'
        if sent.is_python:
            python = type(value.item()).__name__
            return f"{self.library.name} sends a Python {python} as {value.dtype}, in {size}"
        what = "an address" if sent.is_address else f"this {value.dtype}"
        what = f"a copy of this numpy array of shape {value.shape}" if value.ndim else what
        return f"{self.library.name} sends {what}, in {size}"

    def _only_size_compared(self, context: ArgumentContext, reason: str) -> object:
        self.unverified.append(f"Its `{context.path}` {reason}, so only its size was compared.")
        return JUDGED

    @functools.cached_property
    def _neighbours(self) -> list[strides.Neighbour]:
        return [
            strides.Neighbour(parameter.name, _integers(sent.value), view_sent(sent))
            for parameter, sent in zip(self.signature.parameters, self.arguments, strict=True)
        ]


def view_sent(sent: Sent) -> ArrayView | None:
    """Return a view of the array that was sent, or None if only an address is known."""
    array = sent.array
    if isinstance(getattr(array, "dtype", None), np.dtype) and type(array) is not np.ndarray:
        address, element = int(sent.value), host_layout(array.dtype)
        return ArrayView(array, address, array.shape, array.strides, element, True, SOME_GPU)
    try:
        view = None if array is None else view_of(array)
    except ExternalArrayError:
        return None
    return view and view._replace(address=int(sent.value), writable=True)


def _pointer(layout: Layout) -> PointerKind:
    assert isinstance(layout, Pointer)
    return PointerKind(layout.target, not layout.const)


def _first_member_is_pointer(device: Layout) -> bool:
    return bool(device.fields) and isinstance(device.fields[0].layout, Pointer)


def _is_integer(layout: Layout) -> bool:
    is_number = isinstance(layout, Scalar) and layout.kind in numbers.INTEGER_KINDS
    return is_number or isinstance(layout, Enum)


def _may_be_address(sent: Sent) -> bool:
    """Return whether it is eight plain bytes. An array of one small integer is data instead."""
    value = sent.value
    is_plain = value.dtype.kind in "iuV" and not value.dtype.names
    if not (is_plain and value.nbytes == value.itemsize == 8):
        return False
    return value.ndim == 0 or int.from_bytes(sent.data, "little", signed=True) >= 1 << 32


def _is_raw(value: NDArray[np.generic]) -> bool:
    dtype = value.dtype
    is_bytes = dtype.kind in "SV" and not dtype.names and dtype.isbuiltin != _USER_DEFINED
    return is_bytes or (dtype == np.uint8 and value.ndim == 1)


def _are_bytes_of(view: ArrayView, device: Layout) -> bool:
    """Detect structs passed as an array of bytes, as older CuPy without structured dtypes needs."""
    is_struct = bool(device.fields) and not _holds_bytes(device)
    if not is_struct or _VECTOR.fullmatch(format_type(device)) or view.element != _BYTE:
        return False
    return bool(view.shape) and view.shape[-1] % device.size == 0 and view.is_contiguous()


def _holds_bytes(device: Layout) -> bool:
    leaf = matching.uniform_leaf(device)
    return leaf is not None and leaf is not device and leaf.size == 1


def _integers(value: NDArray[Any]) -> list[int]:
    if value.dtype.names:
        return [number for name in value.dtype.names for number in _integers(value[name])]
    return value.ravel().tolist() if value.dtype.kind in "iu" else []
