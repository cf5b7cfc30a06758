"""Whether one value passes between Python and C unchanged, under the System V x86-64 convention.

Integers and pointers travel in six registers, floats in eight others, and the rest on the stack.
The reader takes only as many bits as its own type has. So an argument that is too wide happens to
work, while a result that is read too wide brings garbage with it. In a callback the directions are
reversed: its arguments come from C, and its result goes there.
"""

from __future__ import annotations

from collections.abc import Iterator

from kernelabi.abi.numbers import INTEGER_KINDS
from kernelabi.dwarf.functions import CFunction, CParameter
from kernelabi.ffi import pointees
from kernelabi.ffi.operands import LONG_DOUBLE, Callback, Operand, is_small_float, scalar_kind
from kernelabi.ffi.problems import Mismatch, compared, severity_rank
from kernelabi.findings import counted
from typelayout import Array, BitField, Enum, Layout, Opaque, Pointer, Scalar, Union
from typelayout.comparison.leaves import disagreement
from typelayout.model import Field, RecordLayout
from typelayout.printing import format_type

NULL_REFERENCE = Mismatch("error", "it is a reference, which is never null")

_INTEGER_REGISTERS = 6
_MAX_IN_REGISTERS = 16  # A struct of more bytes than this travels in memory.
_INT = range(-(1 << 31), 1 << 31)


def to_c(host: Operand, parameter: CParameter, on_stack: bool = False) -> Mismatch | None:
    """Judge an argument, or the result of a callback."""
    if host.value is not None and _is_integer(parameter.layout):
        return _bare_integer(host, parameter.layout, on_stack)
    return _either_direction(host, parameter, into_c=True)


def from_c(host: Operand, parameter: CParameter) -> Mismatch | None:
    """Judge a result, or an argument of a callback."""
    native = parameter.layout
    if host.is_text and isinstance(native, Pointer) and native.target.fields:
        return Mismatch("error", "ctypes would read it as text, and lose the pointer")
    return _either_direction(host, parameter, into_c=False)


def to_ellipsis(host: Operand) -> Mismatch:
    if host.is_refused:
        return Mismatch("error", host.reason)
    if isinstance(host.layout, Scalar) and (host.layout.kind, host.layout.size) == ("float", 4):
        return Mismatch("error", "C reads a `double` there, and ctypes does not promote a `float`")
    return Mismatch("note", "C does not declare its type")


def beyond_argtypes(host: Operand) -> Mismatch | None:
    """ctypes treats a call with more arguments than argtypes as variadic."""
    if isinstance(host.layout, Scalar) and host.layout.size < (8 if _is_float(host.layout) else 4):
        return Mismatch("error", "beyond argtypes, libffi refuses a type that C would promote")
    return None


def is_in_memory(layout: Layout | None) -> bool:
    """Whether it is too large for registers. As a result, it takes a hidden first argument."""
    return isinstance(layout, RecordLayout) and layout.size > _MAX_IN_REGISTERS


def is_on_stack(function: CFunction, position: int) -> bool:
    """Whether the integer registers are used up before the parameter at `position`."""
    used = int(is_in_memory(function.result))
    for parameter in function.parameters[:position]:
        wanted = _registers(parameter.layout).count("integer")
        used += wanted if used + wanted <= _INTEGER_REGISTERS else 0
    return used >= _INTEGER_REGISTERS


def _either_direction(host: Operand, parameter: CParameter, into_c: bool) -> Mismatch | None:
    ours, theirs = host.layout, parameter.layout
    if ours is None:
        return Mismatch("error" if host.is_refused else "note", host.reason)
    if _is_float(ours) and _is_float(theirs):
        same = ours.size == theirs.size
        return None if same else Mismatch("error", "nothing converts floats of another width")
    if isinstance(theirs, Opaque) and not _is_float(theirs):
        return Mismatch("note", f"`{format_type(theirs)}` has no plain bytes")
    if isinstance(ours, Pointer) and isinstance(theirs, Pointer):
        return _pointers(host, ours, parameter, theirs, into_c)
    if _is_integer(ours) and _is_integer(theirs):
        return _integers(ours, theirs, into_c)
    if is_small_float(theirs):
        reason = f"how `{format_type(theirs)}` travels depends on the header's version"
        return Mismatch("note", reason)
    if all(_is_float(side) or _is_integer(side) for side in (ours, theirs)):
        return Mismatch("error", "integers and floats travel in different registers")
    return _aggregates(ours, theirs)


def _integers(host: Layout, native: Layout, into_c: bool) -> Mismatch | None:
    sent, read = (host, native) if into_c else (native, host)
    if isinstance(host, Pointer) or isinstance(native, Pointer):
        narrow = min(host.size, native.size)
        reason = f"an address has 64 bits, and the other side {8 * narrow}"
        return None if host.size == native.size else Mismatch("error", reason)
    if sent.size < read.size:
        if into_c:
            return Mismatch("error", f"only {_bits(sent)} of the {8 * read.size} are passed")
        return Mismatch("error", f"C sets only {_bits(sent)}, and the rest may be garbage")
    if sent.size > read.size:
        if into_c:
            return Mismatch("warning", f"that happens to work, since C reads the low {_bits(read)}")
        if _is_bool(read):
            return Mismatch("error", "only the low byte is read, and as True or False")
        return Mismatch("error", f"only {_bits(read)} of the {8 * sent.size} are read")
    if _is_bool(host) and not _is_bool(native):
        return Mismatch("warning", "that happens to work for 0 and 1")
    match not _is_bool(native) and disagreement(Field("", 0, host), Field("", 0, native)):
        case "sign" if into_c or format_type(native) == "size_t":
            return Mismatch("warning", "the signs differ, though the bits are kept")
        case "sign":
            return Mismatch("error", "the signs differ, so large or negative values would change")
        case "byte-order" | "enumerator":
            return compared(host, native)
    return None


def _bare_integer(host: Operand, native: Layout, on_stack: bool) -> Mismatch | None:
    """ctypes cuts a Python int to a C `int`. libffi widens that only in a register."""
    value = host.value
    if isinstance(host.layout, Pointer):
        return None if native.size == 8 else Mismatch("warning", "that happens to work, as 0")
    if native.size <= 4:
        # As in C, -1 for an unsigned number and 0xFFFFFFFF for a signed one set every bit.
        bits = 8 * native.size
        allowed = range(2) if _is_bool(native) else range(-(1 << bits - 1), 1 << bits)
        fits = not isinstance(value, int) or int(value) in allowed
        return None if fits else Mismatch("error", "the value does not fit")
    fits_int = isinstance(value, int) and int(value) in _INT
    if not fits_int or (isinstance(native, Pointer) and value):
        return Mismatch("error", "with no argtype, ctypes cuts it to 32 bits")
    if on_stack:
        reason = "ctypes puts 32 bits on the stack, and C reads garbage beside them"
        return Mismatch("error", reason)
    return Mismatch("warning", "ctypes passes 32 bits, which happens to work for a small value")


def _pointers(
    host: Operand, ours: Pointer, parameter: CParameter, theirs: Pointer, into_c: bool
) -> Mismatch | None:
    if host.callback and parameter.callback:
        found = _callback(host.callback, parameter.callback, into_c)
        return max(found, key=lambda each: severity_rank([each.severity]), default=None)
    if host.callback and theirs.target.size:
        return Mismatch("error", "C expects data, and not a function")
    if parameter.callback and ours.target.size:
        return Mismatch("error", "C expects a function, and not data")
    return pointees.judge(ours.target, theirs.target, host.extent, is_typed=True)


def _callback(host: Callback, native: CFunction, c_calls: bool) -> Iterator[Mismatch]:
    """Compare two function pointers. `c_calls` is true if Python passes the pointer to C."""
    arguments, result = (from_c, to_c) if c_calls else (to_c, from_c)
    if host.parameters is None:
        yield Mismatch("note", "it does not state its parameters")
        return
    have, want = len(host.parameters), len(native.parameters)
    if have != want and not (native.variadic and have > want):
        is_harmless = c_calls and have < want
        reason = f"the function has {counted(have, 'parameter')} in Python, and {want} in C"
        yield Mismatch("warning" if is_harmless else "error", reason)
    for number, (ours, theirs) in enumerate(zip(host.parameters, native.parameters, strict=False)):
        if found := arguments(ours, theirs):
            yield _within(f"its parameter {number + 1}", ours, theirs.layout, found)
    if host.result and native.result:
        if found := result(host.result, CParameter("", native.result)):
            yield _within("its result", host.result, native.result, found)
    elif native.result and c_calls:
        yield Mismatch("error", f"it returns nothing, and C reads a `{format_type(native.result)}`")
    elif host.result:
        yield Mismatch("warning", "it has a result in Python, and none in C")


def _within(part: str, host: Operand, native: Layout, found: Mismatch) -> Mismatch:
    reason = f"{part} is {host.name} in Python and `{format_type(native)}` in C, and {found.reason}"
    return found._replace(reason=reason)


def _aggregates(host: Layout, native: Layout) -> Mismatch | None:
    """Compare two values, of which at least one is a struct, a union or a complex number."""
    if host.size == 0:
        return Mismatch("error", "it has no members, and so no bytes to pass")
    found = compared(host, native)
    if found and found.severity == "error":
        if host.fields and native.fields:
            return found
        if isinstance(host, Pointer) or isinstance(native, Pointer):
            return Mismatch("error", "one side has the value itself, and the other its address")
        return Mismatch("error", "the two are not laid out alike")
    if _registers(host) != _registers(native):
        return Mismatch("error", "members that only one side has put it into other registers")
    return next(_libffi_limits(host, 0), found) if host.size <= _MAX_IN_REGISTERS else found


def _libffi_limits(layout: Layout, offset: int) -> Iterator[Mismatch]:
    """libffi knows a struct only as a list of naturally aligned members."""
    if isinstance(layout, Union | BitField):
        yield Mismatch("warning", "libffi does not know unions or bit-fields, and may misplace it")
    elif not layout.fields and offset % layout.align:
        yield Mismatch("error", "C passes a packed struct in memory, which libffi does not know")
    for field in layout.fields:
        yield from _libffi_limits(field.layout, offset + field.offset)


def _registers(layout: Layout) -> list[str]:
    """The kind of register for each eight bytes of a value. It is empty for one in memory."""
    if layout.size > _MAX_IN_REGISTERS or isinstance(layout, Opaque):
        return []
    kinds = ["float"] * -(-layout.size // 8)
    for offset in _integer_offsets(layout, 0):
        kinds[offset // 8] = "integer"
    return kinds


def _integer_offsets(layout: Layout, offset: int) -> Iterator[int]:
    if isinstance(layout, Array):
        for start in range(0, layout.size, layout.element.size or 1):
            yield from _integer_offsets(layout.element, offset + start)
    elif isinstance(layout, RecordLayout):
        for field in layout.fields:
            yield from _integer_offsets(field.layout, offset + field.offset)
    elif not _is_float(layout) and scalar_kind(layout) != "complex":
        yield from range(offset, offset + layout.size, 8)


def _is_integer(layout: Layout) -> bool:
    """Whether it travels in an integer register, as a pointer also does."""
    return scalar_kind(layout) in INTEGER_KINDS or isinstance(layout, Enum | Pointer)


def _is_float(layout: Layout) -> bool:
    if isinstance(layout, Opaque):
        return layout.name == LONG_DOUBLE.name
    return scalar_kind(layout) == "float" and layout.size >= 4


def _is_bool(layout: Layout) -> bool:
    return scalar_kind(layout) == "bool"


def _bits(layout: Layout) -> str:
    return f"{8 * layout.size} bits"
