import textwrap

import pytest

import typelayout
from kernelabi.scan.imports import Finder
from kernelabi.scan.values import CValue

PROGRAMS = {
    "packed and derived": """
        from ctypes import *
        class Base(Structure):
            _pack_ = 2
            _fields_ = [("tag", c_char), ("value", c_double)]
        class T(Base):
            _fields_ = [("low", c_uint, 3), ("high", c_uint, 5)]
    """,
    "linked": """
        import ctypes as ct
        class T(ct.Structure): pass
        T._fields_ = [("next", ct.POINTER(T)), ("cells", ct.c_int16 * (2 * 3 + 1))]
    """,
    "generated fields": """
        from ctypes import Structure, Union, c_float, c_int
        def fields(names, types): return list(zip(names, types))
        class U(Union):
            _fields_ = [(name, c_float) for name in "a b".split()]
        class T(Structure):
            _names, _anonymous_ = ["n", "u"], ["u"]
            _fields_ = fields(_names, [c_int, U])
    """,
    "dtype": """
        import numpy as np
        REAL = np.float32
        inner = np.dtype([("id", "u1"), ("at", REAL, (2, 3))], align=True)
        T = np.dtype({"names": ["a", "b"], "formats": [inner, "i8"], "offsets": [0, 32]})
    """,
    "cffi": """
        import cffi
        ffi = cffi.FFI()
        ffi.cdef("typedef struct { char c; %s v[3]; int b: 3; } T;" % "double", pack=2)
        T = ffi.typeof("T")
    """,
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_mirror_has_the_layout_that_running_gives(program, scan):
    exec(textwrap.dedent(program), ran := {})
    (found,) = (each for each in scan(program).host_types if each.name == "T")
    assert typelayout.of(found.type) == typelayout.of(ran["T"])


def test_a_mirror_whose_fields_are_not_shown_is_still_found(scan):
    facts = scan("""
        import ctypes, numpy, config
        class A(ctypes.Structure):
            _fields_ = [("x", ctypes.c_int * config.N)]
        B = numpy.dtype([("x", config.REAL)])
    """)
    assert [(each.name, each.type) for each in facts.host_types] == [("A", None), ("B", None)]


def test_a_structure_passes_itself(scan):
    facts = scan("""
        from ctypes import *
        class Simulation(Structure):
            def step(self):
                CDLL("x").step(byref(self))
        Simulation._fields_ = [("t", c_double)]
    """)
    assert facts.calls[0].arguments == (CValue(facts.host_types[0].type, by_reference=True),)


def test_cupy_is_followed_where_numpy_may_take_its_place(scan):
    facts = scan("""
        import cupy as xp
        if input():
            import numpy as xp
        xp.RawKernel("// source", "k")((1,), (1,), ())
    """)
    assert [launch.kernel.name for launch in facts.launches] == ["k"]


def test_a_branch_for_an_old_cuda_is_not_read(scan):
    facts = scan("""
        from pycuda import compiler, driver
        k = compiler.SourceModule("// source").get_function("k")
        if driver.get_version() < (4,):
            k.prepared_call((1, 1), 0)
        else:
            k.prepared_call((1, 1), (1, 1, 1), 0)
    """)
    assert [len(launch.arguments) for launch in facts.launches] == [1]


def test_only_the_projects_own_files_are_read(scan, tmp_path):
    (tmp_path.parent / "outside.cu").write_text("secret")
    facts = scan(
        """
        import cupy, pathlib
        def load(name):
            return cupy.RawModule(code=(pathlib.Path(__file__).parent / name).read_text())
        load("k.cu"), load("../outside.cu")
        """,
        **{"k.cu": "// ours"},
    )
    assert [source.text for source in facts.sources] == ["// ours"]


@pytest.mark.parametrize(
    ("statement", "omitted"),
    [
        ('struct.calcsize("<P")', []),
        ("np.ctypeslib.as_ctypes_type(np.float16)", []),
        ('np.ctypeslib.ndpointer("f4,(2,,)i4")', []),
        (f"import {'a' * 300}", []),
        ('a.cdef("struct s { int n; int n; };")', ["s"]),
        ('a.cdef("struct later; struct s { struct later two[2]; };")', ["s"]),
        ('a.cdef("typedef int t;"); b.cdef("typedef long t;"); b.include(a)', ["include"]),
    ],
)
def test_what_a_library_refuses_does_not_end_the_scan(scan, statement, omitted):
    facts = scan(f"""
        import cffi, struct, numpy as np
        a, b = cffi.FFI(), cffi.FFI()
        {statement}
        T = np.dtype([("x", "f4")])
    """)
    assert [each.name for each in facts.omissions] == omitted
    assert [each.name for each in facts.host_types] == ["T"]


def test_a_compilers_settings_may_be_given_by_position(scan):
    facts = scan("""
        import cupy, pycuda.compiler
        cupy.RawKernel("// a", "k", (), "nvcc")
        pycuda.compiler.SourceModule("// b", "nvcc", None, False, True)
        pycuda.compiler.SourceModule("// c", no_extern_c=0)
    """)
    found = [(each.backend, each.no_extern_c) for each in facts.sources]
    assert found == [("nvcc", False), ("nvrtc", True), ("nvrtc", False)]


def test_a_call_may_go_to_any_operand_of_or(scan):
    facts = scan("""
        import ctypes
        lib = ctypes.CDLL("libm.so")
        (lib.f or lib.g or lib.h)(1)
    """)
    assert [call.function.name for call in facts.calls] == ["f", "g", "h"]


def test_an_import_may_have_accents(tmp_path):
    (tmp_path / "données.py").write_text("import kernelabi", "utf-8-sig")
    (main := tmp_path / "main.py").write_text("from données import *", "utf-8")
    assert Finder([tmp_path]).users_of("kernelabi", [main]) == {main}
