"""`Vec2`, `Vec3` and `Vec4`: structs of `x`, `y`, `z` and `w`, with arithmetic."""

from __future__ import annotations

import functools
import itertools
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, Self, TypeVar, cast, get_origin

import numpy as np

from kernelabi.abi import numbers
from kernelabi.lang.functions import DeviceFunction
from kernelabi.lang.structs import Struct
from kernelabi.lang.templates import TemplateAlias
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.annotations import type_of
from kernelabi.lang.typesystem.types import AnnotationError, Type

F = TypeVar("F", bound=Callable[..., object])


def _operator(
    operation: Callable[..., object], *, swapped: bool = False
) -> Callable[[Vec, object], Vec]:
    def apply(self: Vec, other: object) -> Vec:
        if isinstance(other, Vec) and type(other) is type(self):
            others: Iterable[object] = other
        elif numbers.as_number(other) is None:
            return NotImplemented  # type: ignore[no-any-return]
        else:
            others = [other] * len(self)
        return type(self)(*map(operation, *((others, self) if swapped else (self, others))))

    return apply


def only_x(vector: Type) -> tuple[str, str]:
    """Return the warning for a vector that is built from one number, and its fix."""
    return (
        f"`{vector}` of one number sets only `x`, and leaves the rest zero.",
        f"Write `{vector}.full(value)` to set all, or `{vector}(x=value)` to keep this.",
    )


def is_vector_class(value: object) -> bool:
    cls = get_origin(value) or value
    return isinstance(cls, type) and issubclass(cls, Vec)


def each_element(function: F) -> F:
    """Let a host function of numbers also take vectors, and repeat its other arguments."""

    @functools.wraps(function)
    def apply(*arguments: object) -> object:
        classes = list(dict.fromkeys(type(each) for each in arguments if isinstance(each, Vec)))
        if len(classes) > 1:
            raise TypeError(f"This mixes `{classes[0].__name__}` and `{classes[1].__name__}`.")
        if not classes:
            return function(*arguments)
        columns = (each if isinstance(each, Vec) else itertools.repeat(each) for each in arguments)
        return classes[0](*map(function, *columns))

    return cast("F", apply)


class ByElement(DeviceFunction):
    """A `@function` of numbers that also works on each element of vectors."""

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        given = self.definition.signature.bind(*args, **kwargs)
        return each_element(self._on_host)(*given.args)


def by_element(function: F) -> F:
    assert isinstance(function, DeviceFunction)
    return cast("F", ByElement(function.definition))


class Vec(Struct):
    _length_: ClassVar[int]
    _subscripted_: ClassVar[type]

    __array_ufunc__ = None  # Without this, numpy would make `f32(2) * v` an array.

    def __init_subclass__(cls) -> None:
        if cls.__base__ is Vec:
            cls._subscripted_ = cls

    def __init__(self, /, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        if len(args) == 1 and not kwargs and self[0] != 0:
            warnings.warn(" ".join(only_x(type_of(type(self)))), stacklevel=2)

    @classmethod
    def full(cls, value: object) -> Self:
        """The vector with `value` in every element."""
        return cls(*[value] * cls._length_)

    def __class_getitem__(cls, element: object) -> TemplateAlias | type[Vec]:
        if isinstance(element, TypeVar):
            return TemplateAlias(cls, element)
        return vector_class(cls._type_for([element], type_of))

    @classmethod
    def _type_for(
        cls, arguments: Sequence[object], inner: Callable[[object], Type]
    ) -> types.VectorType:
        element = inner(arguments[0])
        if not isinstance(element, types.NumberType | types.GenericType) or element == types.BOOL:
            fix = f"Use `{cls.__name__}[f32]`."
            raise AnnotationError(f"A vector holds numbers, not `{element}`.", fix)
        return types.VectorType(element, cls._length_, vector_class)

    def __len__(self) -> int:
        return self._length_

    def __iter__(self) -> Iterator[np.number]:
        return (getattr(self, axis) for axis in "xyzw"[: len(self)])

    def __getitem__(self, index: int) -> np.number:
        return tuple(self)[index]

    def __setitem__(self, index: int, value: object) -> None:
        setattr(self, "xyzw"[: len(self)][index], value)

    def __neg__(self) -> Self:
        return type(self)(*map(operator.neg, self))

    def __pos__(self) -> Self:
        return type(self)(*self)

    def __abs__(self) -> Self:
        return type(self)(*map(operator.abs, self))

    __add__ = __radd__ = _operator(operator.add)
    __mul__ = __rmul__ = _operator(operator.mul)
    __sub__ = _operator(operator.sub)
    __rsub__ = _operator(operator.sub, swapped=True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, swapped=True)
    __floordiv__ = _operator(operator.floordiv)
    __rfloordiv__ = _operator(operator.floordiv, swapped=True)
    __mod__ = _operator(operator.mod)
    __rmod__ = _operator(operator.mod, swapped=True)
    __pow__ = _operator(operator.pow)
    __rpow__ = _operator(operator.pow, swapped=True)


class Vec2(Vec):
    """`Vec2[f32]` is CUDA's `float2`."""

    _length_ = 2


class Vec3(Vec):
    """`Vec3[f32]` is CUDA's `float3`."""

    _length_ = 3


class Vec4(Vec):
    """`Vec4[f32]` is CUDA's `float4`."""

    _length_ = 4


@functools.cache
def vector_class(vector: Type) -> type[Vec]:
    assert isinstance(vector, types.VectorType) and isinstance(vector.element, types.NumberType)
    namespace = {
        "__module__": __name__,
        "__annotations__": {member.name: vector.element.host for member in vector.members},
        "_vector_": types.VectorType(vector.element, vector.length, vector_class),
    }
    base = (Vec2, Vec3, Vec4)[vector.length - 2]
    metaclass: Callable[..., type[Vec]] = type(base)
    return metaclass(str(vector), (base,), namespace, align=vector.record.align)


def __getattr__(name: str) -> type[Vec]:
    """Let pickle find a class such as `Vec3[f32]` by its name."""
    for vector in (types.VectorType(number, n) for number in types.NUMBERS for n in (2, 3, 4)):
        if str(vector) == name:
            return vector_class(vector)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
