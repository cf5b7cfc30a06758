"""`Struct` and `Union`: ctypes classes declared with annotations.

The metaclass turns the annotations into a `RecordType`, lays that out by C's rules, and hands
ctypes fields with explicit padding, because ctypes cannot raise an alignment before Python 3.13. It
then puts its own descriptors in place of ctypes', which would silently wrap an integer.
"""

from __future__ import annotations

import copyreg
import ctypes
import dataclasses
import difflib
import sys
import typing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from kernelabi.lang import cells, host_calls, templates
from kernelabi.lang.typesystem import generics, scopes, types
from kernelabi.lang.typesystem.annotations import scope_of, stored, type_of
from kernelabi.lang.typesystem.layouts import host_layout
from kernelabi.lang.typesystem.types import AnnotationError, Member, RecordType

MAX_ALIGN = 128  # A PTX `.param` can ask for no more than this.

_Bases = tuple[type, ...]
_Names = dict[str, object]

# At run time, only ctypes' own metaclass may be the base that creates the class.
if TYPE_CHECKING:
    _Metaclass = type
else:
    _Metaclass = object


@dataclass(frozen=True)
class _Field:
    """The descriptor of one field."""

    name: str
    type: types.Type
    offset: int

    @property
    def size(self) -> int:
        return host_layout(self.type).size

    def __get__(self, instance: Struct | Union | None, owner: object = None) -> object:
        return self if instance is None else cells.read(self.type, instance, self.offset)

    def __set__(self, instance: Struct | Union, value: object) -> None:
        name = f"{type(instance).__name__}.{self.name}"
        cells.write(self.type, instance, self.offset, value, name)


class _Fields(list[tuple[str, type]]):
    """A class's `_fields_`, which pickles as the declaration that it came from.

    cloudpickle rebuilds a class by making an empty one and then setting each attribute.
    """

    def __init__(self, record: RecordType) -> None:
        self.record = record
        layout, end = host_layout(record), 0
        for member, field in zip(record.members, layout.fields, strict=True):
            self._pad(end, field.offset)
            self.append((member.name, cells.ctype_of(member.type)))
            end = 0 if record.is_union else field.offset + field.layout.size
        if not record.is_union or all(field.layout.size < layout.size for field in layout.fields):
            self._pad(end, layout.size)

    def _pad(self, start: int, end: int) -> None:
        if end > start:
            self.append((f"__padding_{start}", ctypes.c_ubyte * (end - start)))

    def __reduce__(self) -> tuple[type[_Fields], tuple[RecordType]]:
        return _Fields, (self.record,)


class _Declared(_Metaclass):
    """What the metaclasses of structs and of unions have in common."""

    def __new__(mcs, name: str, bases: _Bases, namespace: _Names, **options: int) -> _Declared:
        return super().__new__(mcs, name, bases, namespace)

    def __init__(
        cls, name: str, bases: _Bases, namespace: _Names, align: int = 1, pack: int | None = None
    ) -> None:
        super().__init__(name, bases, namespace)
        is_instance = "_origin_" in namespace
        inherited = None if is_instance or _record_of(cls) else templates.inherited_fields(cls)
        if members := _members_of(cls):
            if inherited or any(hasattr(base, "_fields_") for base in bases):
                raise TypeError(f"`{name}` cannot add fields to a base. Make the base a field.")
            for option, value in (("align", align), ("pack", 1 if pack is None else pack)):
                if not isinstance(value, int) or not 0 < value <= MAX_ALIGN or value & (value - 1):
                    message = f"`{option}` is a power of two up to {MAX_ALIGN}, not {value}."
                    raise ValueError(message)
            is_union = issubclass(cls, ctypes.Union)
            _declare(cls, RecordType(name, members, is_union, align, pack))
        elif inherited:
            _declare(cls, dataclasses.replace(inherited, name=name))
        elif record := _record_of(cls):
            cls.__typelayout__ = host_layout(record)

    def __setattr__(cls, name: str, value: object) -> None:
        if not isinstance(value, _Fields):
            super().__setattr__(name, value)
        elif "_fields_" not in vars(cls):
            record, layout = value.record, host_layout(value.record)
            if record.pack:
                cls._pack_, cls._layout_ = record.pack, "ms"
            if sys.version_info >= (3, 13):
                cls._align_ = layout.align
            super().__setattr__(name, value)
            for padding in {name for name, _ in value} - {field.name for field in layout.fields}:
                delattr(cls, padding)
            for member, field in zip(record.members, layout.fields, strict=True):
                setattr(cls, member.name, _Field(member.name, member.type, field.offset))
            cls.__typelayout__ = layout
        # `ctypes.Union` leaves the old value in Python's attribute cache, even once it is freed.
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))

    @property
    def _kernel_type_(cls: Any) -> types.StoredType:
        if templates.fields_of(cls):
            problem = f"`{cls.__name__}` is generic, and needs its types."
            raise AnnotationError(problem, f"Write one like `{templates.example(cls)}`.")
        if not (record := _record_of(cls)):
            problem = f"`{cls.__name__}` has no fields, or contains itself."
            raise AnnotationError(problem, "Annotate at least one.")
        vector: types.VectorType | None = cls._vector_
        return vector or dataclasses.replace(
            record, cls=cls, template=cls._origin_, arguments=cls._arguments_
        )


class _StructType(_Declared, type(ctypes.Structure)):  # type: ignore[misc]
    pass


class _UnionType(_Declared, type(ctypes.Union)):  # type: ignore[misc]
    pass


copyreg.pickle(_StructType, templates.reduce_class)
copyreg.pickle(_UnionType, templates.reduce_class)


def _declare(cls: Any, record: RecordType) -> None:
    """Give a class its fields, or make it a template if they mention TypeVars."""
    used = {each.variable for member in record.members for each in generics.within(member.type)}
    if not used:
        cls._fields_ = _Fields(record)
    elif unlisted := sorted(each.__name__ for each in used - {*getattr(cls, "__parameters__", ())}):
        raise TypeError(
            f"`{cls.__name__}` has fields of type `{unlisted[0]}`, which nothing decides. "
            f"Derive it from `Generic[{', '.join(unlisted)}]` too."
        )
    else:
        cls._template_ = record
        cls.__class_getitem__ = classmethod(_subscript)  # `Generic` may be the first base.
        cls.__new__ = staticmethod(_new)


def _new(cls: Any, /, *args: object, **kwargs: object) -> object:
    """`Pair(a, b)` is an instance of the class that its arguments decide."""
    if (args or kwargs) and (generic := templates.deducible(cls)):
        declared = {member.name: member.type for member in generic.members}
        given = dict(zip(declared, args, strict=False)) | kwargs
        cls = cells.class_of(templates.decided(generic, host_calls.deduce(declared, given)))
    return (ctypes.Union if issubclass(cls, ctypes.Union) else ctypes.Structure).__new__(cls)


def _subscript(template: Any, arguments: object) -> object:
    given = arguments if isinstance(arguments, tuple) else (arguments,)
    if not templates.fields_of(template):
        raise AnnotationError(f"`{template.__name__}` already has its types.")
    record = templates.type_for(template, [type_of(each) for each in given])
    return templates.TemplateAlias(template, given) if generics.within(record) else record.cls


def _record_of(cls: type) -> RecordType | None:
    fields = getattr(cls, "_fields_", None)
    return fields.record if isinstance(fields, _Fields) else None


def _members_of(cls: type) -> tuple[Member, ...]:
    members = []
    scope = scopes.chain({cls.__name__: cls}, scope_of(cls))
    for name, annotation in scopes.annotations_of(cls).items():
        try:
            annotation = scopes.evaluate(annotation, scope)
            if ClassVar in (annotation, typing.get_origin(annotation)):
                continue
            if name in vars(cls):
                raise AnnotationError("A field has no default.", "Omitted fields are zero.")
            members.append(Member(name, stored(type_of(annotation, scope))))
            if not generics.within(members[-1].type):
                host_layout(members[-1].type)
        except AnnotationError as error:
            raise TypeError(f"`{cls.__name__}` cannot have this `{name}`. {error}") from None
    return tuple(members)


class _Value:
    """What instances of structs and of unions have in common."""

    __slots__ = ()
    _vector_: ClassVar[types.VectorType | None] = None  # Only a vector's class sets this.
    _origin_: ClassVar[types.Subscriptable | None] = None  # For `Pair[f32]`, this is `Pair`.
    _arguments_: ClassVar[tuple[types.Type, ...]] = ()

    @classmethod
    def _type_for(
        cls, arguments: Sequence[object], inner: Callable[[object], types.Type]
    ) -> types.Type:
        if not templates.fields_of(cls):  # Its fields do not depend on its TypeVars.
            return inner(cls)
        return templates.type_for(cls, [inner(each) for each in arguments])

    def __init__(self, /, *args: object, **kwargs: object) -> None:
        name, fields = type(self).__name__, _names(self)
        if len(args) > len(fields):
            raise TypeError(f"`{name}` has {len(fields)} fields, and {len(args)} were given.")
        given = dict(zip(fields, args, strict=False))
        for field in kwargs:
            if field in given or field not in fields:
                twice = f"`{name}` was given `{field}` twice."
                raise TypeError(twice if field in given else _no_field(self, field))
        if isinstance(self, ctypes.Union) and len(given) + len(kwargs) > 1:
            raise TypeError(f"`{name}` is a union. Give one of its fields.")
        for field, value in (given | kwargs).items():
            setattr(self, field, value)

    def __setattr__(self, name: str, value: object) -> None:
        descriptor = getattr(type(self), name, None)
        if descriptor is None or not hasattr(descriptor, "__set__"):
            raise AttributeError(_no_field(self, name))
        descriptor.__set__(self, value)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(a == b for a, b in zip(_values(self), _values(other), strict=True))

    def __repr__(self) -> str:
        fields = map("{}={!s}".format, _names(self), _values(self))
        return f"{type(self).__name__}({', '.join(fields)})"

    def __float__(self) -> typing.NoReturn:
        """numpy calls this in `array[i] = value`. Without it, numpy parses the bytes as text."""
        raise TypeError(
            f"A `{type(self).__name__}` is no number, and numpy cannot store it as a record. "
            "Write `array[i] = np.frombuffer(value, array.dtype)[0]`."
        )

    __int__ = __float__

    def __reduce__(self: Any) -> tuple[object, ...]:
        return _from_bytes, (type(self), bytes(self))


def _from_bytes(cls: types.CtypesRecord, data: bytes) -> ctypes.Structure | ctypes.Union:
    return cls.from_buffer_copy(data)


def _names(value: Any) -> list[str]:
    return [member.name for member in type(value)._kernel_type_.members]


def _values(value: object) -> Iterator[object]:
    return (getattr(value, name) for name in _names(value))


def _no_field(value: object, name: str) -> str:
    close = difflib.get_close_matches(name, _names(value), n=1)
    advice = f"Did you mean `{close[0]}`?" if close else f"It has {', '.join(_names(value))}."
    return f"`{type(value).__name__}` has no field `{name}`. {advice}"


class Struct(_Value, ctypes.Structure, metaclass=_StructType):  # type: ignore[metaclass]
    """Annotated fields, laid out as CUDA C++ would. Takes `align=` and `pack=`.

    With `Generic[T]` as a second base, its fields may mention `T`.
    """


class Union(_Value, ctypes.Union, metaclass=_UnionType):  # type: ignore[metaclass]
    """Annotated fields that all start at the first byte. Takes `align=` and `pack=`."""
