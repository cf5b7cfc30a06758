"""cffi types, against their ctypes and numpy twins and against the bytes that cffi writes."""

import ctypes
import subprocess
import sys

import cffi
import pytest

import typelayout
from typelayout import Array, BitField, Enum, LayoutError, Opaque, Union


def of(declarations, name, **options):
    ffi = cffi.FFI()
    ffi.cdef(declarations, **options)
    return typelayout.of(ffi.typeof(name))


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("_Bool", "?"),
        ("char", ctypes.c_char),
        ("signed char", "i1"),
        ("unsigned short", "u2"),
        ("int32_t", "i4"),
        ("size_t", ctypes.c_size_t),
        ("wchar_t", ctypes.c_wchar),
        ("char16_t", "u2"),
        ("float", "f4"),
        ("double _Complex", "c16"),
        ("int[2][3]", ("i4", (2, 3))),
        ("void *", ctypes.c_void_p),
        ("float **", ctypes.POINTER(ctypes.POINTER(ctypes.c_float))),
    ],
)
def test_a_plain_type_hashes_as_its_twin(name, twin):
    assert typelayout.hash_type_graph(of("", name)) == typelayout.hash_type_graph(twin)


@pytest.mark.parametrize(("packed", "offsets", "size"), [(False, [0, 8], 16), (True, [0, 1], 9)])
def test_a_struct_may_be_packed(packed, offsets, size):
    layout = of("typedef struct { char tag; double time; } event;", "event", packed=packed)
    assert [field.offset for field in layout.fields] == offsets
    assert (layout.name, layout.size) == ("event", size)


def test_bit_fields_lie_where_cffi_writes_them():
    ffi = cffi.FFI()
    ffi.cdef("struct s { char c; unsigned a: 3, b: 11; int: 0; uint64_t d: 40; _Bool e: 1; };")
    fields = typelayout.of(ffi.typeof("struct s")).fields[1:]
    assert [field.name for field in fields] == ["a", "b", "d", "e"]
    for field in fields:
        assert isinstance(field.layout, BitField)
        ones = (1 << field.layout.width) - 1
        written = ffi.buffer(ffi.new("struct s *", {field.name: ones}))
        assert int.from_bytes(written, "little") == ones << 8 * field.offset + field.layout.shift


def test_anonymous_members_belong_to_their_owner():
    class Either(ctypes.Union):
        _fields_ = (("whole", ctypes.c_int), ("real", ctypes.c_double))

    class Value(ctypes.Structure):
        _anonymous_ = ("either",)
        _fields_ = (("tag", ctypes.c_int), ("either", Either))

    source = "struct value { int tag; union { int whole; %s real; }; };"
    assert not typelayout.compare(of(source % "double", "struct value"), Value)
    assert typelayout.compare(of(source % "long", "struct value"), Value)[0].path == "real"


def test_unions_enums_and_flexible_arrays():
    source = """
        enum sign { MINUS = -1, PLUS = 1, ALSO = 1 };
        struct row { union { int i; float f; } cell; enum sign sign; double rest[]; };
    """
    cell, sign, rest = (field.layout for field in of(source, "struct row").fields)
    assert isinstance(cell, Union) and cell.name == ""
    assert isinstance(sign, Enum) and sign.base.kind == "int"
    assert dict(sign.values) == {"MINUS": -1, "PLUS": 1, "ALSO": 1}
    assert isinstance(rest, Array) and (rest.length, rest.align) == (0, 8)


def test_pointers_close_cycles_and_end_at_what_is_only_declared():
    source = "typedef ... pool; struct node { struct node *next; pool *owner; void (*free)(int); };"
    node = of(source, "struct node")
    following, owner, free = (field.layout.target for field in node.fields)
    assert following is node
    assert (owner, free) == (Opaque(name="pool"), Opaque(name="function"))


def test_a_long_double_is_refused_by_name():
    with pytest.raises(LayoutError, match="`wide` is a `long double`"):
        of("struct s { long double wide; };", "struct s")


def test_cffi_is_not_imported():
    code = "import sys, typelayout; typelayout.of('f4'); sys.exit('_cffi_backend' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
