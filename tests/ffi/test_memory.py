"""Pointers, structs and callbacks, in ctypes and cffi."""

import ctypes as c
import itertools
import textwrap
import types
from ctypes import POINTER

import cffi
import numpy as np
import pytest
from numpy.ctypeslib import ndpointer

import typelayout
from kernelabi import ffi

SOURCE = """
#include <complex>
#include <cstdint>
struct Loom;
struct Shape { virtual int sides() { return 0; } } some_shape;
struct Vec3 { float x, y, z; };
struct Recipe { int loaves; double minutes; };
struct Big { double a, b, c; };
struct Gap { float x; double y; };
struct __attribute__((packed)) Tight { char tag; int value; };
struct Row { int count; float cells[]; };
struct Menu { int count; Recipe* recipes[2]; };
struct Handle { void* pointer; };
extern "C" {
void floats(float* data) {}
void ints(int& count) {}
void bytes(uint8_t* data) {}
void text(const char* label) {}
void wide_text(const wchar_t* label) {}
void anything(void* data) {}
void rows(float** rows) {}
void matrix(float m[3][3]) {}
void points(const Vec3* points) {}
void waves(std::complex<float>* waves) {}
void recipe(const Recipe* order) {}
void row(Row* row) {}
void menu(Menu* menu) {}
void loom(Loom* loom) {}
void longs(long double* data) {}
void shape(Shape& shape) {}
Recipe* recipe_new() { return 0; }
double by_value(Recipe order) { return order.minutes; }
float gap(Gap g) { return g.x; }
int tight(Tight t) { return t.value; }
void handle(Handle h) {}
Big big(int n) { return {}; }
int each(int (*visit)(const Vec3* point, int64_t index)) { return 0; }
void all(size_t n, const char* name, double* out, bool flag, void (*done)(int), Loom** made) {}
}
"""


def struct(name, base=c.Structure, **fields):
    return type(name, (base,), {"_fields_": list(fields.items())})


Vec3 = struct("Vec3", x=c.c_float, y=c.c_float, z=c.c_float)
Recipe = struct("Recipe", loaves=c.c_int, minutes=c.c_double)
Wrong = struct("Wrong", loaves=c.c_int, minutes=c.c_int64)
Hidden = type("Hidden", (c.Structure,), {})


def severity(problems):
    assert len(problems) <= 1
    return problems[0].severity if problems else "pass"


ARGTYPES = {
    "pass": [
        ("floats", c.c_void_p),
        ("floats", POINTER(c.c_float)),
        ("floats", c.c_float * 9),
        ("floats", ndpointer(np.float32, flags="C")),
        ("floats", ndpointer()),
        ("floats", ndpointer(np.complex64)),
        ("floats", POINTER(Vec3)),
        ("ints", POINTER(c.c_int)),
        ("bytes", c.c_char_p),
        ("bytes", POINTER(c.c_byte)),
        ("text", c.c_char * 16),
        ("wide_text", c.c_wchar_p),
        ("anything", POINTER(Wrong)),
        ("rows", POINTER(c.c_void_p)),
        ("rows", POINTER(POINTER(c.c_float))),
        ("rows", ndpointer(np.uintp)),
        ("matrix", c.c_float * 3 * 3),
        ("points", ndpointer(np.float32)),
        ("points", c.c_float * 3),
        ("waves", ndpointer(np.complex64)),
        ("waves", POINTER(c.c_float)),
        ("recipe", POINTER(Recipe)),
        ("recipe", POINTER(Hidden)),
        ("recipe", POINTER(struct("Extended", base_=Recipe, more=c.c_int))),
        ("recipe", ndpointer(np.dtype(Recipe))),
        ("loom", POINTER(Hidden)),
        ("row", POINTER(struct("Row", count=c.c_int, cells=c.c_float * 5))),
        ("longs", POINTER(c.c_longdouble)),
        ("by_value", Recipe),
        ("handle", c.c_void_p),
        ("each", c.CFUNCTYPE(c.c_int, POINTER(Vec3), c.c_int64)),
        ("each", c.c_void_p),
        ("anything", c.CFUNCTYPE(None)),
    ],
    "note": [
        ("floats", c.Array),
        ("each", c.CFUNCTYPE(c.c_int, POINTER(c.c_uint8))),  # A warning must not hide the note.
        ("floats", c.c_char_p),
        ("recipe", POINTER(c.c_uint8)),
        ("recipe", POINTER(struct("Stub", _opaque_struct=c.c_int))),
        ("loom", POINTER(Recipe)),
        ("shape", POINTER(Recipe)),
    ],
    "warning": [
        ("ints", POINTER(c.c_uint)),
        ("by_value", struct("Recipe", loaves=c.c_uint, minutes=c.c_double)),
        ("text", POINTER(Recipe)),
        ("recipe", POINTER(c.c_void_p)),
        ("each", c.CFUNCTYPE(c.c_int, c.c_void_p)),
        ("each", c.CFUNCTYPE(c.c_int64, c.c_void_p, c.c_int64)),
    ],
    "error": [
        ("floats", ndpointer(np.float64)),
        ("floats", ndpointer(np.uint8)),
        ("floats", ndpointer(">f4")),
        ("floats", POINTER(c.c_int)),
        ("floats", POINTER(Recipe)),
        ("floats", c.c_float),
        ("floats", c.CFUNCTYPE(None)),
        ("floats", np.float32),
        ("ints", POINTER(c.c_bool)),
        ("recipe", POINTER(struct("Recipe", loaves=c.c_uint, minutes=c.c_int64))),
        ("ints", c.c_int),
        ("bytes", ndpointer(np.float32)),
        ("text", c.c_wchar_p),
        ("wide_text", c.c_char_p),
        ("rows", POINTER(c.c_float)),
        ("rows", POINTER(POINTER(c.c_double))),
        ("points", c.c_float * 2),
        ("waves", ndpointer(np.complex128)),
        ("recipe", POINTER(Wrong)),
        ("recipe", Recipe),
        ("row", POINTER(struct("Row", count=c.c_int, cells=c.c_int * 5))),
        ("recipe", c.c_char * 8),
        ("by_value", Wrong),
        ("by_value", POINTER(Recipe)),
        ("by_value", Hidden),
        ("each", c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_int)),
        ("each", c.CFUNCTYPE(None, c.c_void_p, c.c_int64)),
        ("each", c.CFUNCTYPE(c.c_int, POINTER(Recipe), c.c_int64)),
        ("each", c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_int64, c.c_int)),
        ("each", POINTER(c.c_int)),
    ],
}


@pytest.mark.parametrize(
    ("expected", "name", "argtype"),
    [(key, *row) for key, rows in ARGTYPES.items() for row in rows],
    ids=itertools.count(),
)  # the name of an ndpointer has an address in it
def test_argtypes(native, expected, name, argtype):
    assert severity(ffi.check_argtypes(native.described(name), [argtype])) == expected


@pytest.mark.parametrize(
    ("name", "argtype", "argument", "expected"),
    [
        ("recipe", c.c_void_p, c.byref(Recipe()), "pass"),
        ("recipe", c.c_void_p, c.byref(Wrong()), "error"),
        ("recipe", c.c_void_p, c.pointer(Wrong()), "error"),
        ("recipe", c.c_void_p, c.create_string_buffer(64), "pass"),
        ("recipe", c.c_void_p, c.create_string_buffer(8), "error"),
        ("recipe", c.c_void_p, POINTER(Hidden)(), "pass"),
        ("recipe", c.c_void_p, 1 << 40, "pass"),
        ("recipe", None, c.byref(c.c_void_p()), "error"),
        ("ints", c.c_void_p, c.byref(c.c_uint8()), "error"),
        ("floats", c.c_void_p, c.byref(Recipe(), 8), "pass"),
        ("floats", c.c_void_p, np.zeros(8, np.uint8).ctypes, "pass"),
        ("floats", c.c_void_p, np.zeros(2).ctypes.data_as(c.c_void_p), "error"),
        ("floats", POINTER(c.c_float), np.zeros(2).ctypes.data_as(POINTER(c.c_float)), "error"),
        ("floats", None, np.zeros(2, np.float32).ctypes.data_as(POINTER(c.c_float)), "pass"),
        ("floats", ndpointer(), np.zeros(2), "error"),
        ("floats", ndpointer(), np.zeros(2, np.float32), "pass"),
        ("floats", None, np.zeros(2, np.float32), "error"),
        ("bytes", c.c_void_p, np.zeros(2, np.float32).ctypes, "pass"),
        ("text", None, b"label", "pass"),
        ("text", None, "label", "error"),
        ("text", c.c_void_p, "label", "error"),
        ("by_value", None, Recipe(), "pass"),
    ],
)
def test_a_call_shows_what_its_pointers_point_to(native, name, argtype, argument, expected):
    found = ffi.check_call(native.described(name), [argument], argtype and [argtype])
    assert severity(found) == expected


def test_named_padding_can_move_a_struct_into_other_registers(native):
    padded = struct("Gap", x=c.c_float, _pad=c.c_int, y=c.c_double)
    assert not typelayout.compare(padded, native.described("gap").parameters[0].layout)
    function = native.loaded["gap"]
    function.restype = c.c_float
    assert function(padded(1.5, 0, 2.5)) != 1.5
    assert severity(ffi.check_argtypes(native.described("gap"), [padded])) == "error"


def test_ctypes_cannot_pass_a_packed_struct_by_value(native):
    class Tight(c.Structure):
        _pack_, _layout_ = 1, "ms"
        _fields_ = (("tag", c.c_char), ("value", c.c_int))

    assert native.loaded["tight"](Tight(b"x", 123456)) != 123456
    assert severity(ffi.check_argtypes(native.described("tight"), [Tight])) == "error"


def test_results(native):
    recipe_new, big = native.described("recipe_new"), native.described("big")
    assert not ffi.check_restype(recipe_new, POINTER(Recipe))
    assert not ffi.check_restype(big, struct("Big", a=c.c_double, b=c.c_double, c=c.c_double))
    for restype in (POINTER(Wrong), Recipe, c.c_char_p):
        assert severity(ffi.check_restype(recipe_new, restype)) == "error"
    for restype in (None, ffi.UNSET):  # C would take `n` for the address of its result
        assert severity(ffi.check_restype(big, restype, is_used=False)) == "error"


def code_of(problem):
    return textwrap.dedent(problem.message.partition("\nFix: ")[2].partition("\n\n")[2])


def test_a_struct_is_shown_beside_its_twin_with_members_to_paste(native):
    (problem,) = ffi.check_argtypes(native.described("recipe"), [POINTER(Wrong)])
    assert problem.message.splitlines()[0] == (
        "`recipe` takes `const Recipe*` for `order`, and argtypes has `POINTER(Wrong)`: "
        "`minutes` is `int64` in Python, and `double` in C."
    )
    assert "Python (Wrong)" in problem.message and "device" not in problem.message
    members = {}
    exec(code_of(problem), {"ctypes": c}, members)
    mended = type("Mended", (c.Structure,), members)
    assert not ffi.check_argtypes(native.described("recipe"), [POINTER(mended)])


def test_the_struct_to_mend_may_lie_behind_a_member(native):
    menu = struct("Menu", count=c.c_uint, recipes=POINTER(Wrong) * 2)
    (problem,) = ffi.check_argtypes(native.described("menu"), [POINTER(menu)])
    assert problem.severity == "error" and "`recipes[0]->minutes`" in problem.message
    assert "Python (Wrong)" in problem.message and "give `Wrong` these members" in problem.message


def test_the_argtypes_of_a_fix_pass(native):
    lib = types.SimpleNamespace(all=types.SimpleNamespace())
    exec(code_of(*ffi.check_argtypes(native.described("all"), [])), {"ctypes": c, "lib": lib})
    assert not ffi.check_argtypes(native.described("all"), lib.all.argtypes)


@pytest.mark.parametrize(
    ("name", "declared", "expected"),
    [
        ("recipe", "void(recipe *)", "pass"),
        ("recipe", "void(void *)", "pass"),
        ("recipe", "void(wrong *)", "error"),
        ("recipe", "void(void)", "error"),
        ("recipe", "int(recipe *)", "warning"),
        ("by_value", "double(recipe)", "pass"),
        ("by_value", "float(recipe)", "error"),
        ("matrix", "void(float[3][3])", "pass"),
        ("each", "int(int (*)(void *, int64_t))", "pass"),
        ("each", "int(int (*)(void *, int))", "error"),
    ],
)
def test_cffi(native, name, declared, expected):
    builder = cffi.FFI()
    builder.cdef("typedef struct { int loaves; double minutes; } recipe;")
    builder.cdef("typedef struct { int loaves; long minutes; } wrong;")
    ctype = builder.typeof(declared.replace("(", "(*)(", 1))
    assert severity(ffi.check_cffi(native.described(name), ctype)) == expected
