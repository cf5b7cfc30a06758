"""The annotations for parameters that are not plain values, such as `Slice[f32]`.

These classes have no instances. Each one's `_type` makes the kernel's type from the element type,
and that type says how the host passes the parameter.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import GenericAlias
from typing import ClassVar

from kernelabi.lang.typesystem import types


class Annotation:
    _type: ClassVar[Callable[[types.Type | None], types.Type]]

    def __class_getitem__(cls, element: object) -> GenericAlias:
        return GenericAlias(cls, element)

    def __init_subclass__(cls, type: Callable[..., types.Type], **details: object) -> None:
        cls._type = staticmethod(partial(type, **details))

    def __new__(cls, *args: object, **kwargs: object) -> Annotation:
        raise TypeError(f"`{cls.__name__}` is an annotation. Pass the array or the value itself.")


class Slice(Annotation, type=types.SliceType, mutable=False):
    """A contiguous 1-D array to read: `x[i]`, `len(x)`, `x[a:b]`."""


class MutSlice(Annotation, type=types.SliceType, mutable=True):
    """A contiguous 1-D array to read and write."""


class Slice1D(Annotation, type=types.StridedSliceType, mutable=False):
    """A 1-D array with any stride, such as a column, to read."""


class MutSlice1D(Annotation, type=types.StridedSliceType, mutable=True):
    """A 1-D array with any stride, to read and write."""


class Slice2D(Annotation, type=types.SliceType, mutable=False, ndim=2):
    """A 2-D array with any strides, to read: `m[i, j]`, `m[i]`, `m.shape`."""


class MutSlice2D(Annotation, type=types.SliceType, mutable=True, ndim=2):
    """A 2-D array with any strides, to read and write."""


class Slice3D(Annotation, type=types.SliceType, mutable=False, ndim=3):
    """A 3-D array with any strides, to read."""


class MutSlice3D(Annotation, type=types.SliceType, mutable=True, ndim=3):
    """A 3-D array with any strides, to read and write."""


class Slice4D(Annotation, type=types.SliceType, mutable=False, ndim=4):
    """A 4-D array with any strides, to read."""


class MutSlice4D(Annotation, type=types.SliceType, mutable=True, ndim=4):
    """A 4-D array with any strides, to read and write."""


class Ref(Annotation, type=types.RefType, mutable=False):
    """One element in device memory, read as `x.value`."""


class MutRef(Annotation, type=types.RefType, mutable=True):
    """One element in device memory, read and written as `x.value`."""


class MutThreadSlice(Annotation, type=types.ThreadSliceType, mutable=True):
    """An array with an element for each thread, which sees only its own: `x.value`."""


class SharedSlice(Annotation, type=types.SharedSliceType, mutable=True):
    """Dynamic shared memory. The host passes its length."""


class ConstExpr(Annotation, type=types.ConstExprType):
    """A constant. The kernel is compiled once for each value."""


class Ptr(Annotation, type=types.PointerType, mutable=False):
    """A raw pointer to read through, unchecked. `Ptr[None]` is `const void*`."""


class MutPtr(Annotation, type=types.PointerType, mutable=True):
    """A raw pointer to read and write through, unchecked."""


class Record:
    """`Annotated[Record, dtype]` is a struct whose fields are those of a numpy dtype."""
