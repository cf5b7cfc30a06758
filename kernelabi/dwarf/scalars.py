"""Maps C++'s fundamental types to scalars, and likewise library classes such as `__half`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from kernelabi.dwarf import symbols
from kernelabi.dwarf.entries import Die
from typelayout import Array, Layout, Scalar, Struct, Union
from typelayout.model import ScalarKind
from typelayout.serialization import SCALAR_SIZES


class Indescribable(Exception):
    """A type has no layout that a host could match. The message says why."""


# The name of a CUDA vector type, such as `float4`, is this pattern and then a length.
VECTOR_PREFIX = "(?:u?(?:char|short|int|long|longlong)|float|double)"

_ENCODINGS: dict[int, ScalarKind] = {
    0x02: "bool",
    0x03: "complex",
    0x04: "float",
    0x05: "int",
    0x06: "int",  # signed char
    0x07: "uint",
    0x08: "uint",  # unsigned char
    0x10: "uint",  # char8_t, char16_t and char32_t
}
_KINDS: dict[str, ScalarKind] = {"char": "char", "__bf16": "bfloat"}
_USUAL_NAMES = {
    "__ka_wchar_t": "wchar_t",
    "_Bool": "bool",
    "short int": "short",
    "short unsigned int": "unsigned short",
    "long int": "long",
    "long unsigned int": "unsigned long",
    "long long int": "long long",
    "long long unsigned int": "unsigned long long",
    "__int128 unsigned": "unsigned __int128",
    "**128-BIT SIGNED INTEGER**": "__int128",
    "**128-BIT UNSIGNED INTEGER**": "unsigned __int128",
}
# These typedef names are kept. The types behind them vary by platform, or do not tell them apart.
_STANDARD_TYPEDEF = re.compile(
    r"(u?int(_least|_fast)?\d+|u?int(ptr|max)|s?size|ptrdiff|(__ka_)?wchar)_t"
    r"|cuda(Texture|Surface)Object_t|CU(tex|surf)Object"
)

LIBRARY: dict[str, Layout] = {
    scalar.name: scalar
    for scalar in (
        Scalar("float", 2, 2, name="__half"),
        Scalar("bfloat", 2, 2, name="__nv_bfloat16"),
        Scalar("float8_e4m3fn", 1, 1, name="__nv_fp8_e4m3"),
        Scalar("float8_e5m2", 1, 1, name="__nv_fp8_e5m2"),
        Scalar("bfloat", 2, 2, name="hip_bfloat16"),
        Scalar("bfloat", 2, 2, name="__hip_bfloat16"),
        Scalar("float8_e4m3fn", 1, 1, name="__hip_fp8_e4m3"),
        Scalar("float8_e5m2", 1, 1, name="__hip_fp8_e5m2"),
    )
}

_COMPLEX = (("complex<float>", 8), ("complex<double>", 16))
# Library classes are known by their private members: libcu++'s, libstdc++'s, Thrust's, CuPy's and
# PyCUDA's.
_COMPLEX_MEMBERS = (["__re_", "__im_"], ["_M_value"], ["data"], ["m_data"], ["_M_re", "_M_im"])
_ARRAY_MEMBERS = (["__elems_"], ["_M_elems"])
_HIP_VECTOR = re.compile(r"HIP_vector_type<(unsigned )?(\w+)( long)?, ([1-4])U?>")


def fundamental(die: Die, aliases: Sequence[Die]) -> Scalar:
    kind = _KINDS.get(die.name) or _ENCODINGS.get(die.get("encoding"))
    if kind is None:
        raise Indescribable(f"`{die.name}` is no kind of number that a host could match")
    align = die.size // 2 if kind == "complex" else die.size
    if kind in ("float", "complex") and align > 8:
        raise Indescribable("`long double` has no fixed format, and the device has none at all")
    if die.size not in SCALAR_SIZES[kind]:
        raise Indescribable(f"no host has a number like `{die.name}`, of {die.size} bytes")
    names = (symbols.unqualified(alias.name) for alias in aliases)  # CUDA 12 mangles them.
    name = next(filter(_STANDARD_TYPEDEF.fullmatch, names), die.name)
    return Scalar(kind, die.size, align, name=_USUAL_NAMES.get(name, name))


def integer(enum: Die) -> Scalar:
    """Returns the underlying type for an enum whose entry states none."""
    if enum.size not in SCALAR_SIZES["int"]:
        raise Indescribable(f"the enum `{enum.name}` has no size")
    return Scalar("int", enum.size, enum.size)


def is_integer(layout: Layout) -> bool:
    return isinstance(layout, Scalar) and layout.kind in ("bool", "char", "int", "uint")


def simplified(record: Struct | Union) -> Layout:
    """Turns a library's complex, array or vector class into the plain type that it stands for."""
    members = [field.name for field in record.fields]
    if (record.name, record.size) in _COMPLEX and members in _COMPLEX_MEMBERS:
        return Scalar("complex", record.size, record.align, name=record.name)
    if record.name.startswith("array<") and members in _ARRAY_MEMBERS:
        elements = record.fields[0].layout
        return elements if isinstance(elements, Array) else record
    if vector := _HIP_VECTOR.fullmatch(record.name):
        name = f"{'u' * bool(vector[1])}{vector[2]}{'long' * bool(vector[3])}{vector[4]}"
        return _by_component(record, name)
    return _by_component(record, record.name) if record.name == "__half2" else record


def _by_component(vector: Struct | Union, name: str) -> Layout:
    """HIP overlays `x` and `y` with a native vector. Without it, the type is like CUDA's."""
    overlays = (field.layout for field in vector.fields if not field.name)
    arms = (arm for each in overlays if isinstance(each, Union) for arm in each.fields)
    for arm in arms:
        if not arm.name and isinstance(arm.layout, Struct):
            return Struct(arm.layout.fields, vector.size, vector.align, name)
    return vector
