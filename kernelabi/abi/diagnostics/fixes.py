"""Writes the "Fix" paragraph of an error, with code that makes the same launch pass.

Each public function serves one kind of refusal and returns a `Fix`. Here `host` and `device` are
the layouts of the two sides, and a `str` such as `array` is Python source for the argument. A
private function returns None if its fix does not apply, and its caller then tries the next.

The code keeps the data. Where it cannot, the advice says what is lost. Where it turns an output
into a new array, the advice says how to copy the results back.
"""

from __future__ import annotations

import ctypes
import itertools
import operator
import re
from typing import Any

import numpy as np

from kernelabi.abi import numbers
from kernelabi.abi.diagnostics.causes import listed
from kernelabi.abi.diagnostics.context import ArgumentContext, Fix
from kernelabi.abi.diagnostics.matching import is_dense, planes_of, uniform_leaf
from kernelabi.abi.diagnostics.repair import Repair, number_dtype, repair
from kernelabi.abi.diagnostics.snippets import (
    copy_unchanged,
    define,
    dtype_code,
    imports_for,
    in_place_of,
    in_same_memory,
    is_buffer,
    on_host,
    results_note,
    with_old_dtype,
)
from kernelabi.abi.kinds import PointerKind
from kernelabi.arrays.views import FIRST_PAGE, ArrayView
from typelayout import (
    Array,
    BitField,
    Enum,
    Layout,
    Opaque,
    Pointer,
    Scalar,
    Struct,
    compare,
    to_dtype,
)
from typelayout.model import scalar_kind
from typelayout.printing import format_type
from typelayout.readers.from_numpy import Dtype
from typelayout.writers.dtype_source import dtype_source

# These are the types of ctypes' addresses: pointers, `byref(x)` and `array.ctypes`.
_ADDRESSES = (
    ctypes._Pointer,
    ctypes.c_void_p,
    type(ctypes.byref(ctypes.c_int())),
    type(np.empty(0).ctypes),
)
_VOUCH = " If it is a device address, vouch for it with `ka.reinterpret`."


def for_array(view: ArrayView, device: Layout, context: ArgumentContext) -> Fix:
    """Suggest a fix for an array whose elements are not the device's."""
    if view.export and not view.place.is_host and view.export.has_lost_fields:
        return Fix(
            "The array has lost its fields: its library gives only the size of an element. "
            f"If you are sure that each is a `{format_type(device)}`, say so.",
            f"ka.reinterpret({context.variable})",
        )
    array = on_host(view, context)
    convert = _convert_records if view.element.fields else _convert_numbers
    fix = convert(view, device, array) or _retype_bytes(view, device, array)
    zeros = Fix(
        f"Create it with the dtype of `{format_type(device)}`, then fill it: this makes only "
        "zeros.",
        f"np.zeros({array}.shape[:1], dtype)",
        define(device),
    )
    return in_place_of(view, fix or zeros, context)


def _convert_records(view: ArrayView, device: Layout, array: str) -> Fix | None:
    """Convert a structured array to the device's struct, or pick the field that fits."""
    if isinstance(device, Struct):
        return _by_name(array, view.element, view.dtype, device)
    fitting = (field.name for field in view.element.fields if not compare(field.layout, device))
    if not (name := next(fitting, None)):
        return None
    field = f"{array}[{name!r}].copy()"
    return Fix("Pass the field that you mean.", field, (), lambda a, b: f"{a}[{name!r}] = {b}")


def _convert_numbers(view: ArrayView, device: Layout, array: str) -> Fix | None:
    """Convert an array of plain numbers, guessing from its shape what the user meant."""
    host, leaf = view.element, uniform_leaf(device)
    if not isinstance(host, Scalar) or host.kind == "char":
        return None
    if leaf is None or not is_dense(device):
        return _rows_to_records(view, device, array)
    if _holds_bits_of(view, leaf, device):
        return None  # Converting by value would destroy the bits, which `_retype_bytes` keeps.
    width = device.size // leaf.size  # One element has this many numbers, as 3 for `float3`.
    # Planes are a struct of arrays: all x, then all y, and so on.
    if host.kind != "complex" and (axis := planes_of(view, device)) is not None:
        advice = f"If these are {width} planes, move their axis to the end."
        return _cast(array, host, leaf, advice, f"np.moveaxis({{}}, {axis}, -1)")
    if host.kind == "complex" and scalar_kind(leaf) != "complex":
        if width == 2 and leaf.size in (4, 8) and scalar_kind(leaf) == "float":
            return _cast(array, host, Scalar("complex", device.size, leaf.size), "Convert it.")
        return _cast(array, host, leaf, "Pass one part.", "{}.real") if width == 1 else None
    trailing_sizes = itertools.accumulate(reversed(view.shape), operator.mul)
    if width == 1 or width in trailing_sizes or (view.shape and view.shape[-1] % width == 0):
        advice = "Convert it, or create it with this dtype."
        return _cast(array, host, leaf, advice) if compare(host, leaf) else None
    if len(view.shape) > 1 and view.shape[-1] > width:
        advice = f"Drop what each row has beyond {width} numbers."
        return _cast(array, host, leaf, advice, f"{{}}[..., :{width}]")
    if not view.shape:
        return None
    pad_widths = [(0, 0)] * (len(view.shape) - 1) + [(0, -view.shape[-1] % width)]
    advice = (
        f"Fill {'each row' if pad_widths[1:] else 'it'} up with zeros to a multiple of {width}."
    )
    fix = _cast(f"np.pad({array}, {pad_widths})", host, leaf, advice)
    return fix._replace(back=lambda a, b: f"{a}[...] = {b}[..., :{view.shape[-1]}]")


def _rows_to_records(view: ArrayView, device: Layout, array: str) -> Fix | None:
    """Turn each row of numbers into one struct, if it has a number for each field."""
    from numpy.lib.recfunctions import unstructured_to_structured  # It is slow to import.

    if len(view.shape) < 2 or not isinstance(device, Struct) or not dtype_code(device):
        return None
    try:
        unstructured_to_structured(np.empty((0, view.shape[-1])), to_dtype(device))
    except (ValueError, NotImplementedError):  # A row does not have one number for each field.
        return None
    setup = ["from numpy.lib.recfunctions import unstructured_to_structured", *define(device)]
    advice = f"Make one `{format_type(device)}` of each row, which converts its numbers by value."
    back = "{}[...] = np.lib.recfunctions.structured_to_unstructured({})"
    return Fix(advice, f"unstructured_to_structured({array}, dtype).copy()", setup, back.format)


def _holds_bits_of(view: ArrayView, leaf: Layout, device: Layout) -> bool:
    """Return whether unsigned integers probably hold the raw bits of the device's type."""
    host, kind = view.element, scalar_kind(leaf)
    if scalar_kind(host) != "uint":
        return False
    if host.size == 1 and leaf.size > 1 and len(view.shape) == 1:
        return bool(device.fields) or is_buffer(view)
    return host.size == device.size and (leaf is not device or ("float" in kind and host.size < 4))


def _retype_bytes(view: ArrayView, device: Layout, array: str) -> Fix | None:
    """Give raw bytes the device's type, without converting them."""
    host = view.element
    is_raw = isinstance(host, Opaque) or scalar_kind(host) in ("uint", "char")
    if not is_raw or not device.size or view.size * host.size % device.size:
        return None
    typed = f"np.frombuffer(bytearray({array}.tobytes()), dtype)"
    advice = f"If these are the bytes of `{format_type(device)}`s, say so."
    return Fix(advice, typed, define(device), "{0}.flat = np.frombuffer({1}, {0}.dtype)".format)


def for_value(value: object, host: Layout, device: Layout, context: ArgumentContext) -> Fix:
    """Suggest a fix for a numpy scalar or ctypes instance that is not the device's type."""
    name = context.variable
    if isinstance(value, ctypes._Pointer) and not compare(value._type_, device):
        return Fix("Pass what it points to.", f"{name}.contents")
    if isinstance(device, Scalar | Enum) and isinstance(value, ctypes._SimpleCData):
        advice = "Pass the plain number, which is converted by value."
        if numbers.as_number(value.value) is not None:
            return Fix(advice, _as_number(f"{name}.value", host, device))
    if isinstance(host, Opaque) and host.size == device.size:
        advice = f"If these bytes are a `{format_type(device)}`, say so."
        return Fix(advice, f"np.frombuffer({name}.tobytes(), dtype)[0]", define(device))
    if isinstance(value, np.void):
        fix = _by_name(f"np.asarray({name})", host, value.dtype, device, "[()]")
    elif fix := _by_name(f"np.frombuffer({name}, old_dtype)", host, None, device, "[0]"):
        fix = fix._replace(setup=[*define(host, "old_dtype"), *fix.setup])
    return fix or for_untyped_value(value, device, context)


def for_untyped_value(value: object, device: Layout, context: ArgumentContext) -> Fix:
    """Suggest a fix for a Python object that has no layout."""
    if isinstance(device, Scalar | Enum):
        return Fix("Pass a number.")
    named = re.fullmatch(r"(Vec[234]|Quat)\[(\w+)\]", format_type(device))
    if named and isinstance(value, tuple | list):
        return Fix("Make one of it.", f"ka.{named[1]}[ka.{named[2]}](*{context.variable})")
    if isinstance(value, tuple | list) and _converts(tuple(value), device, ndim=0):
        typed = f"np.array(tuple({context.variable}), dtype)[()]"
        return Fix(f"Make one `{format_type(device)}` of it.", typed, define(device))
    advice = f"Make one `{format_type(device)}`, then set its fields: this makes only zeros."
    return Fix(advice, "np.zeros((), dtype)[()]", define(device))


def for_array_as_value(view: ArrayView, device: Layout, context: ArgumentContext) -> Fix:
    """Suggest a fix for an array that is given where the kernel takes one value."""
    array, host, leaf = on_host(view, context), view.element, uniform_leaf(device)
    is_number = isinstance(device, Scalar | Enum) and isinstance(host, Scalar)
    advice = "Pass one element." if view.size == 1 else "Pass the element that you mean."
    fix = None
    if view.size and (is_number or not compare(host, device)):
        fix = Fix(advice, _as_number(f"{array}.flat[0]", host, device))
    elif leaf and isinstance(host, Scalar) and view.size * leaf.size == device.size:
        packed = f"np.asarray({array}, {dtype_source(number_dtype(leaf))}).tobytes()"
        advice = (
            f"Make one `{format_type(device)}` of it.{_caution(to_dtype(host), to_dtype(leaf))}"
        )
        fix = Fix(advice, f"np.frombuffer({packed}, dtype)[0]", define(device))
    elif view.size == 1:
        fix = _by_name(array, host, view.dtype, device, ".flat[0]")
    elif view.size * host.size == device.size and (fix := _retype_bytes(view, device, array)):
        fix = fix._replace(expression=f"{fix.expression}[0]")
    return with_old_dtype(view, fix) if fix else for_untyped_value(None, device, context)


def for_value_as_array(value: object, element: Layout, context: ArgumentContext) -> Fix:
    """Suggest a fix for anything but an array that is given where the kernel takes one."""
    name = context.variable
    if isinstance(value, str | ctypes.c_char_p):
        text = f"{name}.encode()" if isinstance(value, str) else f"{name}.value"
        advice = f"Pass its bytes, ended as C expects.{results_note(context)}"
        return Fix(advice, f'bytearray({text} + b"\\0")')
    if isinstance(value, _ADDRESSES):
        return Fix(f"Pass the array itself, since a launch must know how much to copy.{_VOUCH}")
    if isinstance(value, ctypes.Structure | ctypes.Union | ctypes._SimpleCData):
        advice = "Pass an array of one element, which shares its memory."
        return Fix(advice, f"(type({name}) * 1).from_buffer({name})")
    if isinstance(value, np.void):
        return Fix(f"Pass an array of one element.{results_note(context)}", f"np.array([{name}])")
    if isinstance(value, int | np.int64 | np.uint64) and value >= FIRST_PAGE:
        return Fix(
            f"If it is a device address, pass the array itself, or `ka.reinterpret({name})`. If "
            "it is the value that the kernel reads, pass an array that holds it."
        )
    takes_null = isinstance(context.expected, PointerKind) and not context.expected.reference
    if type(value) is int and value == 0 and takes_null:
        return Fix("Pass None for a null pointer, or else an array.", "None")
    if isinstance(element, Pointer):
        return Fix("Pass a uint64 array of device addresses, such as each device array's `.ptr`.")
    if element.size == 0:
        return Fix("Pass an array, or None for a null pointer.")
    is_number = isinstance(element, Scalar | Enum) and numbers.as_number(value) is not None
    if is_number or (isinstance(value, list | tuple | range) and _converts(value, element)):
        dtype = number_dtype(element)
        caution = "" if dtype.names else _caution(np.asarray(value).dtype, dtype)
        advice = f"Pass an array.{caution}{results_note(context)}"
        return Fix(advice, f"np.array({name}, dtype, ndmin=1)", define(dtype))
    advice = f"Pass an array of `{format_type(element)}`, as long as the kernel needs"
    return Fix(f"{advice}: this makes one zero.", "np.zeros(1, dtype)", define(element))


def for_axes(view: ArrayView, found: int, wanted: int, context: ArgumentContext) -> Fix:
    """Suggest a reshape. `found` does not count the trailing axes that make up an element."""
    surplus = found - wanted
    shape = (-1, *view.shape[surplus + 1 :]) if surplus > 0 else (1,) * -surplus + view.shape
    fix = Fix("Reshape it.", f"{in_same_memory(view, context)}.reshape({shape})")
    if view.is_contiguous():
        return with_old_dtype(view, fix)
    copied, back = f"{on_host(view, context)}.reshape({shape})", "{0}[...] = {1}.reshape({0}.shape)"
    return in_place_of(view, Fix(fix.advice, copied, back=back.format), context)


def first_element(given: ArrayView, taken: ArrayView, context: ArgumentContext) -> Fix:
    """Suggest a slice. Several numbers of `given` may make up each element of `taken`."""
    fix = Fix("Pass an array of one element.")
    if not taken.size:
        return fix
    shape = (-1, *given.shape[len(taken.shape) :])
    sliced = f"{in_same_memory(given, context)}.reshape({shape})[:1]"
    return with_old_dtype(given, fix._replace(expression=sliced))


def transposed(view: ArrayView, context: ArgumentContext, reason: str) -> Fix:
    code = f"{in_same_memory(view, context)}.transpose()"
    fix = Fix(f"{reason} Pass its transpose, which is the same memory.", code)
    return with_old_dtype(view, fix)


def for_annotation(device: Layout) -> Fix:
    """Suggest the annotation that a Python declaration needs for this device type."""
    if isinstance(device, Scalar | Enum):
        return Fix(f"Annotate it with {dtype_source(number_dtype(device))}.")
    advice = "Generate the declarations with `kernelabi bindings`, or annotate with this type."
    return Fix(advice, setup=[*define(device), "Element = Annotated[ka.Record, dtype]"])


def copy(view: ArrayView, context: ArgumentContext, advice: str) -> Fix:
    """Suggest a copy, for an array whose order, alignment or writability is all that is wrong."""
    fix = Fix(advice, f"{on_host(view, context)}.copy()", back=copy_unchanged)
    return in_place_of(view, fix, context)


def _by_name(
    records: str, host: Layout, dtype: Dtype | None, device: Layout, index: str = ""
) -> Fix | None:
    """Copy records into a dtype with the device's layout, pairing the fields by name.

    `index` is appended to the code, to take one record out of the resulting array.
    """
    if not all(isinstance(side, Struct) and dtype_code(side) for side in (host, device)):
        return None
    if any(isinstance((d.host or d.device).layout, BitField) for d in compare(host, device)):
        return None  # numpy would copy the bits without moving them.
    old = to_dtype(host) if dtype is None else dtype
    if (repaired := repair(old, device)) is None:
        return None
    new, carried, resized, unfilled, *_ = repaired
    advice = _advice(old, repaired)
    setup = ["from numpy.lib.recfunctions import require_fields"] * bool(carried) + define(new)
    # `require_fields` copies every field whose name matches, so hide those that it cannot copy.
    subset = f"[{carried}]" if {*resized, *unfilled} & {*(old.names or ())} else ""
    zeros = f"np.zeros({records}.shape, dtype)"
    mended = f"require_fields({records}{subset}, dtype)" if carried else zeros
    parts = [f"[{name!r}][..., :{count}]" for name, count in resized.items()]

    def back(a: str, b: str) -> str:
        """Copy `b` back into `a` by name, since numpy's assignment pairs fields by position."""
        by_name = (
            f"np.lib.recfunctions.assign_fields_by_name({a}, {b}{subset}, zero_unassigned=False)"
        )
        return "; ".join([by_name] * bool(carried) + [f"{a}{p} = {b}{p}" for p in parts])

    if not resized:
        return Fix(advice, mended + index, setup, back)
    copies = [f"mended{part} = {records}{part}" for part in parts]
    return Fix(advice, f"mended{index}", [*setup, f"mended = {mended}", *copies], back)


def _advice(old: Dtype, repaired: Repair) -> str:
    """Say what a repaired dtype loses, and what it leaves for the user to fill in."""
    new, carried, resized, unfilled, dropped, guessed = repaired
    narrowed = [name for name in (*carried, *resized) if _caution(old[name].base, new[name].base)]
    losses = {
        "Values of {} that the new types cannot hold will change.": narrowed,
        "This cuts {} short.": [name for name in resized if resized[name] < old[name].shape[0]],
        "Then fill in the end of {}.": [n for n in resized if resized[n] < new[n].shape[0]],
        "Then fill in {}, which this leaves zero.": unfilled,
        "This drops {}.": dropped,
        "The device has no such name as {}, so this goes by the order of the fields.": guessed,
    }
    notes = (note.format(listed(names)) for note, names in losses.items() if names)
    return " ".join(["Define the dtype with the device's offsets and types.", *notes])


def _cast(array: str, host: Layout, device: Layout, advice: str, part: str = "{}") -> Fix:
    """Convert numbers by value. `part` is the code for what to convert, with `{}` for the array."""
    dtype = number_dtype(device)
    return Fix(
        advice + _caution(to_dtype(host), dtype),
        f"np.ascontiguousarray({part.format(array)}, {dtype_source(dtype)})",
        imports_for(dtype_source(dtype)),
        lambda a, b: f"{part.format(a)}[...] = {b}",
    )


def _as_number(code: str, host: Layout, device: Layout) -> str:
    """Wrap `code` in `int()` if it gives a float and the kernel takes an integer."""
    given, wanted = (scalar_kind(side) or "int" for side in (host, device))
    truncates = "float" in given and wanted in numbers.INTEGER_KINDS and not device.fields
    return f"int({code})" if truncates else code


def _caution(old: Dtype, new: Dtype) -> str:
    return "" if np.can_cast(old, new) else " Values that the new type cannot hold will change."


def _converts(value: Any, device: Layout, ndim: int | None = None) -> bool:
    """Return whether numpy converts nested sequences to this type without broadcasting."""
    try:
        dtype = number_dtype(device)
        made = np.array(value, dtype)
    except (TypeError, ValueError, OverflowError):
        return False
    is_broadcast = dtype.names is not None and made.size and not _has_records_at(value, made.ndim)
    return ndim in (None, made.ndim) and not is_broadcast and not isinstance(device, Array)


def _has_records_at(value: Any, depth: int) -> bool:
    return _has_records_at(value[0], depth - 1) if depth else isinstance(value, tuple | np.void)
