"""The ways in which programs reach native code. In each, the line marked `# wrong` is an error."""

import textwrap

import pytest

HEADER = """\
typedef struct { int id; double weight; } Item;
void put(Item* item, int count);
void put_all(float* values, int count);
void each(int (*visit)(double));
double area(double radius);
"""
CTYPES = {
    "wrapper": """
        class Native:
            def __init__(self):
                self._dll = CDLL("libgeo.so")
            def __getattr__(self, name):
                return getattr(self._dll, name)
        Native().put(None)  # wrong
    """,
    "subclass": """
        class Native(CDLL):
            def __init__(self):
                super().__init__("libgeo.so")
                self.put.argtypes = [c_void_p, c_float]  # wrong
    """,
    "constructor": """
        class Store:
            def __init__(self, dll):
                self.dll = dll
            def fill(self):
                self.dll.put(None)  # wrong
        Store(lib)
    """,
    "cache": """
        OPENED = {}
        def opened(name):
            if name not in OPENED:
                OPENED[name] = cdll[name]
            return OPENED[name]
        opened("libgeo.so").put(None)  # wrong
    """,
    "named tuples": """
        Row = collections.namedtuple("Row", "name types")
        for row in sorted([
            Row("put", types=[c_void_p, c_float]),  # wrong
        ]):
            lib[row.name].argtypes = row.types
    """,
    "dataclasses": """
        @dataclasses.dataclass
        class Row:
            name: str
            codes: str = "pf"
        def declare(library, row):
            types = {"p": c_void_p, "f": c_float}
            getattr(library, row.name).argtypes = list(map(types.get, row.codes))
        functools.partial(declare, lib)(Row("put"))  # wrong
    """,
    "helper": """
        def checked(name, *arguments):
            getattr(lib, name)(*arguments)
        def fill():
            checked("put", None, c_int(1))
            checked("put", None, c_double(1))  # wrong
    """,
    "choice": """
        def fill(is_item):
            function = lib.put if is_item else lib.put_all
            function(byref(c_float()), 1)
            function(None)  # wrong
    """,
    "prototypes": """
        CFUNCTYPE(None, c_void_p, c_float)(("put", lib))  # wrong
        cast(lib.put_all, CFUNCTYPE(None, c_void_p))  # wrong
        lib.each.argtypes = lib.put.argtypes  # wrong
    """,
    "callback": """
        @CFUNCTYPE(c_int, c_float)
        def visit(weight): ...
        lib.each(visit)  # wrong
    """,
    "arrays": """
        def fill(values):
            lib.put_all((c_float * len(values))(*values), 1)
            lib.put_all((c_double * len(values))(*values), 1)  # wrong
            lib.put_all(np.zeros(3).ctypes.data_as(POINTER(c_float)), 3)  # wrong
    """,
    "refused number": """
        lib.area.argtypes, lib.area.restype = [c_double], c_double
        lib.area(c_double(1)), lib.area(1.0), lib.area(1)
        lib.area(c_float(1))  # wrong
    """,
    "only declared": "lib.area.argtypes = [c_double]  # wrong",
    "a system's name": "CDLL('./librt.so').put(None)  # wrong",
    "mixin": """
        class Packed:
            _pack_ = 1
        class Item(Packed, Structure):
            _fields_ = [("id", c_int), ("weight", c_double)]  # wrong
    """,
    "dtype of a class": """
        class Item:
            dtype = np.dtype([("id", "i4"), ("weight", "f8")])  # wrong
    """,
    "cdef": '''
        cffi.FFI().cdef("""\\
            // area and weight come last
            typedef struct {
                int id;
                float weight;  // # wrong
            } Item;
        """
            "float area(double);"  # wrong
        )
    ''',
    "compiled cdef": """
        builder = cffi.FFI()
        builder.cdef("float area(float);")
        builder.cdef("void put_all(double*, long);")  # wrong
        builder.set_source("_geo", '#include "geo.h"')
    """,
}
KERNELS = """\
extern "C" __global__ void scale(float* x, float by) {}
extern "C" __global__ void scale_wide(double* x, double by) {}
"""
LAUNCHES = """\
import cupy as cp, numpy as np
from importlib.resources import files
from pycuda.compiler import SourceModule
CODE, MADE = files(__package__).joinpath("scale.cu").read_text(), {}
def kernel(name):
    if name not in MADE:
        MADE[name] = cp.RawKernel(CODE, name)
    return MADE[name]
BY_TYPE = {"f": kernel("scale"), "d": kernel("scale_wide")}
def launch(which, *arguments):
    which((1,), (1,), arguments)
def run(x):
    BY_TYPE[x.dtype.char]((1,), (1,), (x, 2.0))
    BY_TYPE[x.dtype.char]((1,), (1,), (x,))  # wrong
    launch(kernel("scale"), cp.arange(3).view("f4"), np.float32(2))
    launch(kernel("scale"), cp.arange(3), np.float32(2))  # wrong
    launch(kernel("scale"), np.zeros(3, "f4"), np.float32(2))  # wrong
    launch(kernel("scale"), np.zeros_like(x, "f4"), np.float32(2))
    prepared = SourceModule(CODE).get_function("scale").prepare([np.intp, "f"])
    prepared.prepared_call((1, 1), (1, 1, 1), x, 2.0)
    prepared.prepared_call((1, 1), (1, 1, 1), x)  # wrong
"""
OPENING = """\
import cffi, collections, dataclasses, functools, numpy as np
from ctypes import *
lib = CDLL("libgeo.so")
"""


def marked(text):
    return [number for number, line in enumerate(text.splitlines(), 1) if "# wrong" in line]


def error_lines(rows):
    return sorted({line for severity, _, line, _ in rows if severity == "error"})


@pytest.mark.parametrize("program", CTYPES.values(), ids=CTYPES)
def test_host_functions(program, folder, check):
    folder["geo.h"], folder["geo.py"] = HEADER, OPENING + textwrap.dedent(program)
    assert error_lines(check(1)) == marked(folder["geo.py"])


def test_launches(folder, check):
    folder["sim/scale.cu"], folder["sim/run.py"] = KERNELS, LAUNCHES
    assert error_lines(check(1)) == marked(LAUNCHES)


def test_a_library_under_another_name(folder, check):
    folder["geo.h"], folder["load.py"] = HEADER, OPENING
    folder["middle.py"] = "from load import lib as native"
    folder["use.py"] = "from middle import native\nnative.put()"
    assert [row[1:3] for row in check(1)] == [("use.py", 2)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("geo.h", "void put(size_t count);"),
        ("geo.h", 'extern "C" GEO_API void put(long count);'),
        ("geo.cpp", 'extern "C" __declspec(dllexport) void __stdcall put(long count) {}'),
        ("geo.c", "typedef long GEO_API; void put(GEO_API count) {}"),
    ],
)
def test_a_declaration_that_counts_on_its_build(name, text, folder, check):
    folder[name], folder["geo.py"] = text, OPENING + "lib.put.argtypes = [c_int]"
    assert error_lines(check(1)) == [4]


@pytest.mark.parametrize("name", ["geo.c", "geo.cpp"])
def test_a_struct_inside_another(name, folder, check):
    folder[name] = "struct Solver { struct Options { long steps; } options; };"
    folder["geo.py"] = OPENING + 'class Options(Structure): _fields_ = [("steps", c_int)]'
    assert error_lines(check(1)) == [4]


def test_libraries_whose_sources_differ_only_in_their_folders(folder, check):
    folder["a/put.c"], folder["b/put.c"] = "void put(float x) {}", "void put(double x) {}"
    folder["CMakeLists.txt"] = "add_library(geo SHARED a/put.c)\nadd_library(map SHARED b/put.c)"
    folder["geo.py"] = OPENING + "lib.put.argtypes = [c_double]"
    assert error_lines(check(1)) == [4]


def test_a_named_module_that_meets_nothing_gets_a_warning(folder, check):
    folder["geo.py"] = OPENING + "lib.put.argtypes = [c_int]"
    ((severity, _, _, message),) = check(0, "geo.py")
    assert severity == "warning" and "No host side" in message
