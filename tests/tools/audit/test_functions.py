import json
import subprocess
import textwrap

import pytest

from kernelabi.cxx.host import gcc

HEADER = """\
#include <sim/types.h>
extern "C" {
real energy(const Cell* cells, size_t count);
void each(void (*visit)(Cell*, int));
int steps(int wanted);
}
"""
TYPES = "#include <stddef.h>\ntypedef double real;\ntypedef struct { int id; real heat; } Cell;\n"
BINDING = """\
from ctypes import *
class Unit(Structure):
    _fields_ = [("id", c_int), ("heat", c_double)]
lib = CDLL("build/libsim.so")
lib.energy.argtypes = [POINTER(Unit), c_size_t]
lib.energy.restype = c_double
lib.each.argtypes = [CFUNCTYPE(None, POINTER(Unit), c_int)]
def run(cells):
    return lib.energy(cells, len(cells)), lib.steps(c_int(3))
open("ran", "w")
"""


@pytest.fixture
def sim(folder):
    folder["src/sim.h"], folder["include/sim/types.h"], folder["sim.py"] = HEADER, TYPES, BINDING
    return folder


def test_a_right_project_is_wholly_compared_and_not_run(sim, needs_gxx):
    assert sim.run("check --strict") == "Compared 3 C functions, 2 calls and 3 declarations.\n"
    assert not (sim.path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("c_size_t", "c_int", 5, "`count`"),
        ("lib.energy.restype = c_double", "", 9, "no restype"),
        ("Unit), c_int)", "Unit), c_float)", 7, "`visit`"),
        ("c_int(3)", "c_double(3)", 9, "`wanted`"),
        ("c_int(3)", "3, 4", 9, "1 too many"),
    ],
)
def test_a_mistake_is_found_at_its_line(sim, check, old, new, line, words):
    sim.edit("sim.py", old, new)
    ((*where, message),) = check(1)
    assert where == ["error", "sim.py", line] and words in message


def test_a_misspelt_attribute_is_a_warning(sim, check):
    sim.edit("sim.py", "lib.each.argtypes", "lib.each.argtype")
    assert check(0) == [
        ("warning", "sim.py", 7, "ctypes ignores `argtype` on `each`. Did you mean `argtypes`?")
    ]


def test_an_unchanged_check_runs_no_compiler_and_any_edit_is_seen(sim, check, monkeypatch):
    check(0)
    with monkeypatch.context() as patch:
        patch.delattr(gcc, "preprocess")
        check(0)
    sim.edit("include/sim/types.h", "double real", "float  real")
    assert "`energy` returns `float`" in str(check(1))


def test_prototypes_that_are_set_out_of_sight_raise_no_false_alarm(sim, check):
    sim.edit("sim.py", "lib.energy.restype", "getattr(lib, input()).restype")
    assert check(0) == []
    assert "`energy`: its `restype` may be set out of sight" in str(check(2, ". --strict", True))


def test_a_python_method_with_a_c_functions_name_is_no_foreign_call(sim, check):
    sim["user.py"] = "class Wrapper:\n    def steps(self, a, b): ...\ndef f(lib): lib.steps(1, 2)"
    assert check(0) == []


@pytest.mark.parametrize(
    ("first", "second", "more"),
    [
        ("fast.c", "exact.c", {}),
        ("fast/api.c", "exact/api.c", {}),
        ("a.c", "b.c", {"Makefile": "libfast.so: a.c\nlibexact.so: \\\n b.c\n"}),
    ],
)
def test_a_call_must_fit_the_library_that_it_is_made_on(folder, check, first, second, more):
    for name, text in {first: "void f(float x) {}", second: "void f(double x) {}", **more}.items():
        folder[name] = text
    folder["use.py"] = """\
        from ctypes import *
        CDLL("libfast.so").f(c_float(1))
        CDLL("libexact.so").f(c_float(1))
        CDLL(input()).f(c_float(1))
        CDLL(input()).f(c_int(1))
    """
    assert [row[2] for row in check(1)] == [3, 5]


def test_a_macro_of_the_build_is_neither_assumed_nor_ignored(folder, check):
    folder["f.c"] = "#ifdef WIDE\nvoid f(double x);\n#else\nvoid f(float x);\n#endif"
    folder["use.py"] = "from ctypes import *\nCDLL('x').f.argtypes = [c_double]"
    check(1)
    folder["CMakeLists.txt"] = "target_compile_definitions(x PRIVATE WIDE)"
    assert "depends on -DWIDE" in str(check(0, notes=True))
    entry = {"directory": str(folder.path), "file": "f.c", "command": "cc -DWIDE -c f.c"}
    folder["build/compile_commands.json"] = json.dumps([entry])
    check(0, ". --strict")
    folder.edit("build/compile_commands.json", "-DWIDE", "")
    check(1)


def test_a_generated_header_is_read_from_its_template(folder, check):
    folder["f.c"] = "#include <sim/config.h>\nvoid f(real x);\nvoid g(long n);"
    folder["use.py"] = "from ctypes import *\nlib = CDLL('x')\nlib.f(c_double())\nlib.g(c_int())"
    assert "it needs sim/config.h" in str(check(0, notes=True))
    folder["config.h.in"] = """
        #cmakedefine WIDE
        #define VERSION "@VERSION@"
        #ifdef WIDE
        typedef double real;
        #else
        typedef float real;
        #endif
    """
    assert [row[2] for row in check(1)] == [4]
    assert "depends on -DWIDE" in str(check(1, notes=True))


def test_macros_that_exclude_each_other_are_tried_one_by_one(folder, check):
    folder["f.c"] = """
        #if USE_ROCM
        void f(hipStream_t on);
        #elif USE_CUDA
        void f(void* on);
        #endif
    """
    folder["Makefile"] = "cuda: FLAGS = -DUSE_CUDA\nrocm: FLAGS = -DUSE_ROCM"
    folder["use.py"] = "from ctypes import *\nCDLL('x').f.argtypes = [c_float]"
    check(1)


def test_a_header_is_read_as_its_source_includes_it(folder, check):
    folder["api.h"] = "void f(REAL x);"
    folder["api.c"] = '#define REAL float\n#include "api.h"'
    folder["pasted.c"] = "#define NAME(n) sim_##n\nvoid NAME(g)(long n) {}"
    folder["use.py"] = (
        "from ctypes import *\nlib = CDLL('x')\nlib.f(c_double())\nlib.sim_g(c_int())"
    )
    assert [row[2] for row in check(1)] == [3, 4]


def test_a_cdef_is_held_to_the_header(sim, check):
    sim["sim.py"] = """\
        import cffi
        ffi = cffi.FFI()
        ffi.cdef('''
            typedef struct { int id; double heat; } cell;
            double energy(const cell*, size_t);
            long steps(int);
        ''')
    """
    ((_, _, line, message),) = check(1)
    assert line == 6 and "`steps`" in message


def test_a_library_stands_for_its_sources(folder, check):
    folder["use.py"] = "from ctypes import *\nCDLL('./libx.so').f.restype = c_float"
    command = ["g++", "-x", "c", "-", "-g", "-shared", "-o", "libx.so"]
    subprocess.run(command, input=b"double f(void) { return 1; }", check=True)
    assert "`f` returns `double`" in str(check(1, "libx.so use.py"))
    subprocess.run([*command, "-s"], input=b"double f(void) { return 1; }", check=True)
    assert "libx.so has no DWARF" in str(check(0, notes=True))


def test_a_waiver_accepts_a_finding_until_that_is_gone(sim, check):
    sim.edit("sim.py", "c_size_t", "c_int")
    sim["pyproject.toml"] = textwrap.dedent("""
        [tool.kernelabi]
        waive = [{ name = "energy", rule = "prototype-mismatch", reason = "It is never large." }]
    """)
    assert check(0) == []
    sim.edit("sim.py", "Unit), c_int]", "Unit), c_size_t]")
    assert "The waiver of `energy` matches no finding" in str(check(0))


def test_init_writes_settings_that_give_the_same_verdict(sim, check):
    before = b'[project]\r\nname = "sim"  # as it was'
    sim["pyproject.toml"] = before
    sim.edit("sim.py", "c_size_t", "c_int")
    found = check(1)
    sim.run("init")
    written = (sim.path / "pyproject.toml").read_bytes()
    assert written.startswith(before) and b"\n" not in written.replace(b"\r\n", b"")
    assert b'"src/sim.h"' in written and b'"include"' in written
    assert check(1, "") == found
    assert "already has" in sim.run("init", status=2)


@pytest.mark.parametrize(("declared", "status"), [("c_int", 0), ("c_long", 0), ("c_double", 1)])
def test_a_prototype_set_on_a_branchs_choice_must_fit_one(declared, status, folder, needs_gxx):
    folder["pair.c"] = "void narrow(int n) {}\nvoid wide(long n) {}\n"
    folder["pair.py"] = f"""\
from ctypes import *
lib = CDLL("./libpair.so")
def prepare(flag):
    chosen = lib.narrow if flag else lib.wide
    chosen.argtypes = [{declared}]
"""
    printed = folder.run("check --strict", status)
    assert "2 C functions" in printed and ("pair.py:5" in printed) == bool(status)
