"""Lowers loads, stores, slices, bounds checks, and shared, local and module-level arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kernelabi.compiler import tree
from kernelabi.compiler.ir import LValue, Value, constant, i64, quoted
from kernelabi.compiler.lower import datalayout, faults
from kernelabi.compiler.lower.arithmetic import number_of
from kernelabi.compiler.lower.builder import Builder
from kernelabi.compiler.lower.module import SPACES, generic
from kernelabi.lang import variables
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import Type

_MAX_WIDE_COPY = 64
_NOT_VOLATILE = Value("i1", "false")


def load(out: Builder, place: LValue, type: Type) -> Value:
    """An aggregate is copied, so that later writes do not change the value."""
    if datalayout.is_aggregate(type):
        copy = out.slot(type)
        _copy(out, copy, place, type)
        return copy.address
    llvm_type = datalayout.in_memory(type)
    if place.bits:
        loaded = _load_bits(out, place, type)
    else:
        loaded = out.load(llvm_type, place.address, place.align)
    return out.binary("icmp ne", loaded, 0) if type == types.BOOL else loaded


def store(out: Builder, place: LValue, value: Value, type: Type) -> None:
    if datalayout.is_aggregate(type):
        _copy(out, place, aligned(value, type), type)
        return
    stored = out.cast("zext", value, datalayout.in_memory(type))
    if place.bits:
        stored = _with_bits(out, place, stored)
    out.store(stored, place.address, place.align)


def aligned(address: Value, type: Type) -> LValue:
    return LValue(address, datalayout.extent(type).align)


def zero(out: Builder, place: LValue, size: int) -> None:
    byte = constant("i8", 0)
    out.external("void", "llvm.memset.p0.i64", place.address, byte, i64(size), _NOT_VOLATILE)


def _copy(out: Builder, target: LValue, source: LValue, type: Type) -> None:
    size = datalayout.extent(type).size
    if size <= _MAX_WIDE_COPY and math.gcd(size, target.align, source.align) % 16 == 0:
        for offset in map(i64, range(0, size, 16)):  # LLVM's memcpy moves only 8 bytes at a time.
            words = out.load("<4 x i32>", out.offset(source.address, offset), 16)
            out.store(words, out.offset(target.address, offset), 16)
    elif size:
        ends = (f"ptr align {end.align} {end.address.text}" for end in (target, source))
        out.call("void", "llvm.memcpy.p0.p0.i64", *ends, i64(size), _NOT_VOLATILE)


def _bit_unit(out: Builder, place: LValue) -> tuple[Value, int, int]:
    """Load the bytes that hold a bit-field, and return them with the field's shift and width."""
    assert place.bits
    shift, width = place.bits
    return out.load(f"i{(shift + width + 7) // 8 * 8}", place.address, place.align), shift, width


def _load_bits(out: Builder, place: LValue, type: Type) -> Value:
    unit, shift, width = _bit_unit(out, place)
    number = number_of(type)
    field = out.cast("trunc", out.binary("lshr", unit, shift), f"i{width}")
    return out.cast("sext" if number.is_signed else "zext", field, f"i{number.bits}")


def _with_bits(out: Builder, place: LValue, value: Value) -> Value:
    unit, shift, width = _bit_unit(out, place)
    field = out.cast("zext", out.cast("trunc", value, f"i{width}"), unit.type)
    others = out.binary("and", unit, ~(((1 << width) - 1) << shift))
    return out.binary("or", others, out.binary("shl", field, shift))


def member(out: Builder, whole: LValue, type: Type, position: int) -> LValue:
    if isinstance(type, types.ArrayType):
        offset, bits = position * datalayout.extent(type.element).size, None
    else:
        assert isinstance(type, types.Composite)
        offset, bits = datalayout.extent(type).offsets[position], type.members[position].bits
    return LValue(out.offset(whole.address, i64(offset)), math.gcd(whole.align, offset), bits)


def contiguous(out: Builder, address: Value, shape: Sequence[Value | int], element: Type) -> Value:
    """Build a slice in C order. Only its first axis may have a length that is not constant."""
    inner = [length for length in shape[1:] if isinstance(length, int)]
    size = datalayout.extent(element).size
    strides = [i64(size * math.prod(inner[axis:])) for axis in range(len(shape))]
    return join(out, address, [i64(n) if isinstance(n, int) else n for n in shape], strides)


def join(out: Builder, address: Value, shape: Sequence[Value], strides: Sequence[Value]) -> Value:
    """Build a slice from its parts. Strides are in bytes."""
    whole = Value(datalayout.slice_type(len(shape)), "poison")
    for position, part in enumerate([address, *shape, *strides]):
        whole = out.value(whole.type, f"insertvalue {whole}, {part}, {position}")
    return whole


def split(out: Builder, slice: Value, ndim: int) -> tuple[Value, list[Value], list[Value]]:
    """Return the address, shape and strides of a slice."""
    numbers = [out.extract(slice, 1 + position, "i64") for position in range(2 * ndim)]
    return out.extract(slice, 0, "ptr"), numbers[:ndim], numbers[ndim:]


def step(out: Builder, address: Value, index: Value, stride: Value) -> Value:
    return out.offset(address, out.binary("mul nsw", index, stride))


def locate(
    out: Builder,
    address: Value,
    indices: Sequence[Value],
    shifts: Sequence[int],
    strides: Sequence[Value],
) -> Value:
    """Find an element of a slice. Each index has its shift added last, so that the points of a
    stencil share the multiplications of its centre, which may itself be outside the array."""
    if not any(shifts):
        for index, stride in zip(indices, strides, strict=True):
            address = step(out, address, index, stride)
        return address
    centre = [out.binary("sub", index, shift) for index, shift in zip(indices, shifts, strict=True)]
    for count, stride in zip([*centre, *map(i64, shifts)], [*strides, *strides], strict=True):
        address = out.value(
            "ptr", f"getelementptr i8, {address}, {out.binary('mul', count, stride)}"
        )
    return address


def check_index(
    out: Builder, array: tree.Expression, index: Value, length: Value, axis: int | None = None
) -> None:
    if out.function.checks_indices:
        where = "a length of {1}" if axis is None else f"axis {axis}, whose length is {{1}}"
        message = f"index {{0}} is outside {where}{_within(out, array)}"
        inside = out.binary("icmp ult", index, length)
        faults.require(out, inside, "out-of-bounds", message, index, length)


def _within(out: Builder, array: tree.Expression) -> str:
    """Name the array for a message. A space after `{` keeps the name from being a placeholder."""
    name = out.variant.describe(array).replace("{", "{ ")
    return f", in {name}" if name else ""


def clamp_bound(out: Builder, array: tree.Expression, bound: Value, length: Value) -> Value:
    """A slice's bound past the end means the end, as in Python. A negative bound is a fault."""
    if out.function.checks_indices:
        message = f"the bound {{0}} of a sub-slice is negative{_within(out, array)}"
        faults.require(out, out.binary("icmp sge", bound, 0), "out-of-bounds", message, bound)
    return out.external("i64", "llvm.smin.i64", bound, length)


def allocate(out: Builder, node: tree.NewArray) -> Value:
    assert isinstance(node.type, types.SliceType)
    element = node.type.element
    llvm_type = f"[{math.prod(node.shape)} x {datalayout.in_memory(element)}]"
    align = datalayout.extent(element).align
    if node.space == "local":
        return contiguous(out, out.raw_slot(llvm_type, align).address, node.shape, element)
    symbol = out.module.symbol(out.variant.name_of(node))
    # LLVM must not guess at what was never written, or the sanitizer would miss the read.
    # At an alignment of 16, ptxas can fuse neighbouring loads.
    out.module.definitions[symbol] = (
        f"@{symbol} = internal addrspace(3) externally_initialized global "
        f"{llvm_type} undef, align {max(align, 16)}"
    )
    return contiguous(out, Value("ptr", generic(symbol, "shared")), node.shape, element)


def module_array(out: Builder, node: tree.ModuleArray) -> Value:
    """A module holds a Constant's data, but only the address of a Global, which modules share."""
    module, array = out.module, node.variable
    if array not in module.arrays:
        symbol = f"{variables.ARRAY_PREFIX}_{len(module.arrays)}"
        module.arrays[array] = node.name, symbol
        module.definitions[symbol] = _define_array(symbol, array, module.is_standalone)
    symbol = module.arrays[array][1]
    address = Value("ptr", generic(symbol, array._space))
    if array._space == "global":
        pointer = Value("ptr addrspace(4)", f"@{symbol}{variables.ADDRESS_SUFFIX}")
        address = out.cast("addrspacecast", out.load("ptr addrspace(1)", pointer), "ptr")
    return contiguous(out, address, array.shape, array._element)


def _define_array(symbol: str, array: variables.DeviceVariable, is_standalone: bool) -> str:
    space, size = SPACES[array._space], array._initial.nbytes
    definitions, initial_address = [], "null"
    if is_standalone or array._is_embedded:
        data = array._initial.tobytes()
        contents = f"c{quoted(data)}" if any(data) else "zeroinitializer"
        align = datalayout.extent(array._element).align
        definitions.append(
            f"@{symbol} = addrspace({space}) externally_initialized global "
            f"[{size} x i8] {contents}, align {align}"
        )
        initial_address = f"@{symbol}"
    if array._space == "global":
        definitions.append(
            f"@{symbol}{variables.ADDRESS_SUFFIX} = addrspace(4) externally_initialized global "
            f"ptr addrspace(1) {initial_address}, align 8"
        )
    return "\n".join(definitions)
