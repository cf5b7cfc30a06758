"""The types of values in a kernel.

A `StoredType` has a layout, so arrays and structs can hold it. The others exist only in a kernel's
variables. Each type that can be a parameter has a `kind`, which says how the host passes it.
"""

from __future__ import annotations

import ctypes
import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, TypeVar, cast, runtime_checkable

import numpy as np

from kernelabi.abi import kinds
from kernelabi.lang.typesystem import scalars
from typelayout import Layout, Opaque, Scalar

Describe = Callable[["Type"], Layout]  # The host and the compiler each have their own.
CtypesRecord = type[ctypes.Structure] | type[ctypes.Union]
_MakeClass = Callable[["Type"], CtypesRecord]


class AnnotationError(TypeError):
    """An annotation names nothing that a kernel can hold. `fix` says what to write instead."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(f"{problem} {fix}".strip())
        self.problem = problem
        self.fix = fix


@runtime_checkable
class Subscriptable(Protocol):
    """A class such as `FixedArray` or a generic Struct, which makes its own types."""

    def _type_for(self, arguments: Sequence[object], inner: Callable[[object], Type]) -> Type: ...


@dataclass(frozen=True)
class Type:
    def kind(self, describe: Describe) -> kinds.Kind:
        fix = "Pass its parts one by one, or in a Struct."
        raise AnnotationError(f"A `{self}` cannot cross from the host.", fix)


@dataclass(frozen=True)
class StoredType(Type):
    # The layout that ctypes or numpy gives to a type that came from there.
    measured: Layout | None = field(default=None, compare=False, repr=False, kw_only=True)

    def kind(self, describe: Describe) -> kinds.Kind:
        return kinds.ValueKind(describe(self))


@dataclass(frozen=True)
class NumberType(StoredType):
    family: Literal["bool", "int", "uint", "float", "bfloat"]
    size: int

    def __str__(self) -> str:
        prefix = "bf" if self.family == "bfloat" else self.family[0]
        return "bool" if self.family == "bool" else f"{prefix}{self.bits}"

    @property
    def bits(self) -> int:
        return 8 * self.size

    @property
    def is_integer(self) -> bool:
        return self.family in ("int", "uint")

    @property
    def is_float(self) -> bool:
        return self.family in ("float", "bfloat")

    @property
    def is_signed(self) -> bool:
        return self.family == "int"

    @property
    def range(self) -> range:
        count = 2 if self.family == "bool" else 1 << self.bits
        return range(-count // 2, count // 2) if self.is_signed else range(count)

    @property
    def host(self) -> Any:
        """The numpy scalar type."""
        return getattr(scalars, str(self), np.bool_)

    def wrap(self, value: int) -> int:
        """Keep an integer's low bits, as a cast to this type does."""
        first, stop = self.range.start, self.range.stop
        return bool(value) if self.family == "bool" else (value - first) % (stop - first) + first


BOOL = NumberType("bool", 1)
I8, I16, I32, I64 = (NumberType("int", size) for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (NumberType("uint", size) for size in (1, 2, 4, 8))
F16, F32, F64 = (NumberType("float", size) for size in (2, 4, 8))
BF16 = NumberType("bfloat", 2)
NUMBERS = (BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64)
PYTHON_NUMBERS: dict[type, NumberType] = {bool: BOOL, int: I64, float: F64}


@dataclass(frozen=True)
class EnumType(StoredType):
    name: str
    base: NumberType
    values: tuple[tuple[str, int], ...]
    cls: type[enum.Enum] | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return self.name


def number_in(type: Type | None) -> NumberType | None:
    """Return a number type itself, an enum's integer type, or else None."""
    number = type.base if isinstance(type, EnumType) else type
    return number if isinstance(number, NumberType) else None


@dataclass(frozen=True)
class Member:
    name: str
    type: Type
    offset: int | None = None  # It is set only if the declaration gives one, as a dtype does.
    bits: tuple[int, int] | None = None  # A bit-field's shift and width.


@dataclass(frozen=True)
class RecordType(StoredType):
    """A struct or a union, as declared. The host and the device each work out its offsets."""

    name: str
    members: tuple[Member, ...]
    is_union: bool = False
    align: int = 1  # A member may raise it.
    pack: int | None = None
    size: int | None = None  # It is set only if the members have offsets.
    cls: CtypesRecord | None = field(default=None, repr=False)  # Kernels can call its methods.
    # For `Pair[f32]` or `Pair[T]`, these are the generic class and what stands in its brackets.
    template: Subscriptable | None = field(default=None, repr=False)
    arguments: tuple[Type, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash((self.name, len(self.members), self.cls))  # Nested members are slow to hash.


class ComplexType(RecordType):
    """A complex number. It is a struct of two floats to all but the rules of arithmetic."""

    def __str__(self) -> str:
        return f"c{2 * self.part.bits}"

    @property
    def part(self) -> NumberType:
        return cast("NumberType", self.members[0].type)

    @property
    def host(self) -> Any:
        return np.dtype(self.name).type


def complex_of(part: NumberType) -> ComplexType:
    """Return the smallest complex type whose parts can hold a float type."""
    if part == F64 and part is not F64:  # An f64 that is only a guess has its own identity.
        return replace(C128, members=tuple(Member(each.name, part) for each in C128.members))
    return C128 if part == F64 else C64


C64, C128 = (
    ComplexType(
        f"complex{2 * part.bits}",
        (Member("real", part), Member("imag", part)),
        measured=Scalar("complex", 2 * part.size, part.size),
    )
    for part in (F32, F64)
)


@dataclass(frozen=True)
class VectorType(StoredType):
    element: Type
    length: int
    # This gives the class for values on the host, which depends on what a TypeVar becomes.
    make_class: _MakeClass | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"Vec{self.length}[{self.element}]"

    @property
    def members(self) -> tuple[Member, ...]:
        return tuple(Member(axis, self.element) for axis in "xyzw"[: self.length])

    @functools.cached_property
    def record(self) -> RecordType:
        """CUDA aligns float2 and float4 as a whole, to at most 16 bytes, but not float3."""
        if not isinstance(self.element, NumberType):
            raise AnnotationError(f"A vector holds numbers, not `{self.element}`.", "Use a number.")
        align = 1 if self.length == 3 else min(self.length * self.element.size, 16)
        return RecordType(str(self), self.members, align=align)


@dataclass(frozen=True)
class ArrayType(StoredType):
    element: Type
    length: int

    def __str__(self) -> str:
        return f"FixedArray[{self.element}, {self.length}]"


@dataclass(frozen=True)
class PointerType(StoredType):
    element: Type | None  # None means void.
    mutable: bool

    def __str__(self) -> str:
        return f"{'Mut' * self.mutable}Ptr[{self.element}]"

    def kind(self, describe: Describe) -> kinds.Kind:
        return kinds.PointerKind(describe(self.element) if self.element else Opaque(), self.mutable)


@dataclass(frozen=True)
class SliceType(Type):
    """Elements along one or more axes, in any address space."""

    element: Type
    mutable: bool
    ndim: int = 1

    def __str__(self) -> str:
        return f"{'Mut' * self.mutable}Slice{f'{self.ndim}D' * (self.ndim > 1)}[{self.element}]"

    def kind(self, describe: Describe) -> kinds.Kind:
        return kinds.SliceKind(describe(self.element), self.mutable, self.ndim)


@dataclass(frozen=True)
class StridedSliceType(SliceType):
    """Within a kernel every slice has strides, so only a launch tells this from a `Slice`."""

    def __str__(self) -> str:
        return f"{'Mut' * self.mutable}Slice1D[{self.element}]"

    def kind(self, describe: Describe) -> kinds.Kind:
        return kinds.StridedSliceKind(describe(self.element), self.mutable)


@dataclass(frozen=True)
class SharedSliceType(SliceType):
    def __str__(self) -> str:
        return f"SharedSlice[{self.element}]"

    def kind(self, describe: Describe) -> kinds.Kind:
        return kinds.SharedSliceKind(describe(self.element))


@dataclass(frozen=True)
class StringType(SliceType):
    def __str__(self) -> str:
        return "str"

    def kind(self, describe: Describe) -> kinds.Kind:
        return kinds.StringKind()


TEXT = StringType(U8, mutable=False)


@dataclass(frozen=True)
class RefType(Type):
    element: Type
    mutable: bool

    def __str__(self) -> str:
        return f"{'Mut' * self.mutable}Ref[{self.element}]"

    def kind(self, describe: Describe) -> kinds.Kind:
        return kinds.RefKind(describe(self.element), self.mutable)


@dataclass(frozen=True)
class ThreadSliceType(RefType):
    def __str__(self) -> str:
        return f"MutThreadSlice[{self.element}]"

    def kind(self, describe: Describe) -> kinds.Kind:
        return kinds.ThreadSliceKind(describe(self.element), self.mutable)


@dataclass(frozen=True)
class CallableType(Type):
    """A `@function` as an argument. It exists only at compile time."""

    parameters: tuple[Type, ...]
    result: Type
    function: Callable[..., object] | None = None  # It is set once the argument is known.

    def __str__(self) -> str:
        return f"Callable[[{', '.join(map(str, self.parameters))}], {self.result}]"


@dataclass(frozen=True)
class ClassType(Type):
    """The first argument of a class method. It exists only at compile time."""

    cls: type

    def __str__(self) -> str:
        return f"type[{self.cls.__name__}]"


@dataclass(frozen=True)
class ConstExprType(Type):
    element: Type
    data: bytes | None = None  # The value's bytes, or a function's name, once it is known.

    def __str__(self) -> str:
        return f"ConstExpr[{self.element}]"

    def kind(self, describe: Describe) -> kinds.Kind:
        if isinstance(self.element, CallableType):
            return kinds.FunctionKind(str(self.element), (self.data or b"").decode())
        return kinds.ConstExprKind(describe(self.element), self.data or b"")


@dataclass(frozen=True)
class DataclassType(Type):
    name: str
    members: tuple[Member, ...]
    cls: type = field(repr=False)

    def __str__(self) -> str:
        return self.name

    def kind(self, describe: Describe) -> kinds.Kind:
        members = (kinds.Parameter(m.name, m.type.kind(describe)) for m in self.members)
        return kinds.DataclassKind(self.name, tuple(members))


@dataclass(frozen=True)
class TupleType(Type):
    items: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.items))}]" if self.items else "None"

    @property
    def members(self) -> tuple[Member, ...]:
        return tuple(Member(str(position), item) for position, item in enumerate(self.items))


NONE = TupleType(())


@dataclass(frozen=True)
class GenericType(StoredType):
    """A TypeVar that no argument has decided yet."""

    variable: TypeVar

    def __str__(self) -> str:
        return self.variable.__name__


Group = DataclassType | TupleType  # These have members, which may be slices, but no layout.
WithFields = RecordType | VectorType | DataclassType  # These have members with names.
Composite = WithFields | TupleType  # These have `members`.
Memory = SliceType | RefType | PointerType  # These point at their elements, and may be `mutable`.
Container = Memory | VectorType | ArrayType | ConstExprType  # These have an `element`.


def is_mutable(declared: Type) -> bool:
    return isinstance(declared, Memory) and declared.mutable


def user_class(declared: Type | None) -> type | None:
    """Return the class of a struct, an enum or a dataclass, in which its methods are found."""
    return declared.cls if isinstance(declared, RecordType | EnumType | DataclassType) else None


def is_library(declared: Type | None) -> bool:
    """Whether it is one of kernelabi's own Structs, such as a matrix."""
    return bool(cls := user_class(declared)) and cls.__module__.startswith("kernelabi.stdlib.")
