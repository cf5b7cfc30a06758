"""ctypes calls under the guard, into libraries built by gcc."""

import _ctypes
import _thread
import ctypes as c
import errno
import os
import random
import shutil
import subprocess
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kernelabi as ka
from kernelabi import ffi
from kernelabi.dwarf.library import Library
from kernelabi.guard.activation import guarding
from kernelabi.guard.session import CALLS, GuardOptions

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

SOURCE = """
#include <errno.h>
#include <stddef.h>
struct Order { int loaves; double minutes; };
int calls;
int twice(int n) { calls++; return 2 * n; }
double half(double x) { return x / 2; }
double total(const struct Order* order) { return order->loaves * order->minutes; }
float first(const float* data) { return *data; }
size_t length(size_t n) { return n; }
int fail(int code) { errno = code; return -1; }
void split(int n, int* low, int* high) { *low = n % 10; *high = n / 10; }
int apply(int (*f)(int), int n) { return f(n); }
void ignore(const struct Order* order, float* data, short n, long m) {}
"""


class Order(c.Structure):
    _fields_ = (("loaves", c.c_int), ("minutes", c.c_double))


class Wrong(c.Structure):
    _fields_ = (("loaves", c.c_int), ("minutes", c.c_int64))


def build(path, source=SOURCE, *options):
    command = ["gcc", "-g", "-O1", "-shared", "-fPIC", "-xc", "-", "-xnone", *options, "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return build(tmp_path_factory.mktemp("a bäkery") / "liboven.so")


@pytest.fixture
def lib(path):
    return c.CDLL(path, use_errno=True)


def test_a_wrong_call_is_refused_at_its_line_before_it_happens(lib):
    calls = c.c_int.in_dll(lib, "calls")
    before = calls.value
    with ka.guard() as session:
        assert lib.twice(4) == 8
        with pytest.raises(ka.AbiError, match="`twice` takes 1 argument, and the call has 2"):
            lib.twice(4, 5)
    (finding,) = session.findings
    assert (calls.value - before, session.verified[CALLS]) == (1, 1)
    assert (finding.rule, finding.subject, finding.file) == ("call-mismatch", "twice", __file__)
    assert "lib.twice(4, 5)" in Path(__file__).read_text().splitlines()[finding.line - 1]


WAYS = {
    "attribute": lambda path: c.CDLL(path).half,
    "item": lambda path: c.CDLL(path)["half"],
    "PyDLL": lambda path: c.PyDLL(path).half,
    "LoadLibrary": lambda path: c.cdll.LoadLibrary(path).half,
    "numpy": lambda path: np.ctypeslib.load_library("liboven", path.parent).half,
    "prototype": lambda path: c.CFUNCTYPE(c.c_int, c.c_int)(("half", c.CDLL(path))),
    "address": lambda path: c.cast(c.CDLL(path).half, c.CFUNCTYPE(c.c_int, c.c_int)),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_function_is_covered_however_and_whenever_it_was_fetched(path, way):
    earlier = WAYS[way](path)
    with ka.guard():
        for function in (earlier, WAYS[way](path)):
            with pytest.raises(ka.AbiError, match="`half`"):
                function(3)
    earlier(3)


def test_afterwards_ctypes_is_as_it_was(lib):
    function = lib.twice

    def state():
        owners = c, c._CFuncPtr, type(c._cast), type(function), function, lib
        return [dict(vars(owner)) for owner in owners], c._CFuncPtr.__flags__ & 1 << 8

    before = state()
    with ka.guard():
        function(1)
    assert state() == before


def test_each_call_is_judged_by_the_prototype_of_its_moment(lib):
    data = np.float32([1.5])
    with ka.guard() as session:
        for _ in range(3):
            lib.first.argtypes, lib.first.restype = [c.c_void_p], c.c_float
            assert lib.first(data.ctypes.data) == 1.5
            lib.first.argtypes = [np.ctypeslib.ndpointer(c.c_float)]
            assert lib.first(data) == 1.5
            lib.first.restype = c.c_double
            with pytest.raises(ka.AbiError, match="restype is `c_double`"):
                lib.first(data)
    assert session.verified[CALLS] == 6


def test_a_list_that_is_changed_after_it_was_set_counts_for_nothing_as_in_ctypes(lib):
    lib.length.restype, lib.length.argtypes = c.c_size_t, []
    lib.length.argtypes.append(c.c_size_t)
    assert lib.length(1 << 40) == 0
    with ka.guard(), pytest.raises(ka.AbiError, match="cuts it to 32 bits"):
        lib.length(1 << 40)


class Wrapper:
    def __init__(self, value):
        self._as_parameter_ = value


POINTERS = [
    *(None, 0, 1 << 40, b"", "", (c.c_float * 4)(), (c.c_char * 2)(), c.c_void_p()),
    *(c.byref(each) for each in (Order(), Wrong(), c.c_float())),
    *(c.pointer(Order()), c.byref(Wrong(), 8), Wrapper(c.byref(Order())), Wrapper(1 << 40)),
    Wrapper(c.byref(Wrong())),
    *(np.zeros(4, code).ctypes for code in "fd"),
    *(np.zeros(4, code).ctypes.data_as(c.c_void_p) for code in "fd"),
]
NUMBERS = [0, True, -1, -40000, 40000, 70000, 1 << 40, c.c_short(), c.c_long(), Wrapper(70000)]
PROTOTYPES = [None, [c.c_void_p] * 2, (c.c_void_p, c.c_void_p, c.c_short, c.c_long)]


def test_a_remembered_verdict_is_the_one_that_the_rules_give(path):
    """Each call differs from the last in one place, so that only that can tell them apart."""
    function, native = c.CDLL(path).ignore, Library(path).function("ignore")
    choices = [POINTERS, POINTERS, NUMBERS, NUMBERS, PROTOTYPES]
    good, chance = [None, None, 0, c.c_long(), None], random.Random(1)
    with guarding(GuardOptions()):
        for place in chance.choices(range(5), k=1500):
            state = [*good[:place], chance.choice(choices[place]), *good[place + 1 :]]
            *arguments, function.argtypes = state
            problems = ffi.check_call(native, arguments, function.argtypes)
            try:
                function(*arguments)
            except ka.AbiError:
                assert "error" in [problem.severity for problem in problems]
            except c.ArgumentError:
                pass
            else:
                assert "error" not in [problem.severity for problem in problems]
                good = state


def test_the_rules_are_asked_once_for_each_kind_of_call(lib, monkeypatch):
    asked, check_call = [], ffi.check_call
    monkeypatch.setattr(ffi, "check_call", lambda *given: asked.append(1) or check_call(*given))
    with ka.guard() as session:
        for number in range(300, 400):
            lib.twice(number)
            lib.twice(c.c_int(number))
    assert (len(asked), session.verified[CALLS]) == (2, 200)


def test_an_unset_restype_is_wrong_only_where_the_result_is_used(lib):
    with ka.guard():
        for _ in range(100):  # so that the interpreter specialises the call
            lib.half(c.c_double(1))
        with pytest.raises(ka.AbiError, match="with no restype ctypes reads an `int`"):
            assert lib.half(c.c_double(1))


def test_results_errno_errcheck_paramflags_and_callbacks_are_unchanged(lib):
    lib.fail.errcheck = lambda result, function, arguments: (result, c.get_errno(), arguments)
    prototype = c.CFUNCTYPE(None, c.c_int, c.POINTER(c.c_int), c.POINTER(c.c_int))
    split = prototype(("split", lib), ((1, "n"), (2, "low"), (2, "high")))
    callback = c.CFUNCTYPE(c.c_int, c.c_int)(lambda n: lib.twice(n))
    with ka.guard() as session:
        assert lib.fail(errno.EDOM) == (-1, errno.EDOM, (errno.EDOM,))
        assert split(n=42) == split(42) == (2, 4)
        assert lib.apply(callback, 4) == callback(4) == 8
    assert (session.verified[CALLS], session.findings) == (6, [])


def test_threads_are_covered(lib):
    with ka.guard() as session, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lib.twice, range(400))) == list(range(0, 800, 2))
        assert isinstance(pool.submit(lib.twice).exception(), ka.AbiError)
    assert session.verified[CALLS] == 400


def test_a_thread_may_begin_with_a_ctypes_function(lib):
    done = threading.Semaphore(0)
    lib.length.argtypes, lib.length.restype = [c.c_long], c.c_size_t
    lib.length.errcheck = lambda *_: done.release()
    with guarding(GuardOptions()) as session:
        for _ in range(2):
            _thread.start_new_thread(lib.length, (1,))
            assert done.acquire(timeout=30)
    assert session.verified[CALLS] == 2


def test_what_happens_to_work_and_a_misspelt_attribute_are_warned_of_once(lib):
    lib.length.argtype, lib.length.restype = [c.c_size_t], c.c_size_t
    with warnings.catch_warnings(record=True) as caught, ka.guard() as session:
        warnings.simplefilter("always")
        assert [lib.length(n) for n in range(3)] == [0, 1, 2]
    assert [finding.rule for finding in session.findings] == ["misspelt-attribute", "call-mismatch"]
    assert [each.category for each in caught] == [ka.AbiWarning] * 2


def test_keeping_going_records_each_line_and_counts_none(lib):
    lib.total.restype = c.c_double
    with guarding(GuardOptions(keep_going=True)) as session:
        for _ in range(2):
            lib.total(c.byref(Wrong()))
            lib.total(c.byref(Wrong()))
    assert [finding.severity for finding in session.findings] == ["error"] * 2
    assert session.verified[CALLS] == 0


def test_one_wrong_struct_is_listed_at_only_a_few_lines(lib):
    with guarding(GuardOptions(keep_going=True)) as session:
        exec("lib.total(c.byref(Wrong()))\n" * 60)
    assert [finding.severity for finding in session.findings] == ["error"] * 3 + ["note"]


def test_what_cannot_be_compared_is_listed_and_not_counted(lib):
    class Number:
        __hash__ = None

        def from_param(self, value):
            return int(value)

    lib.twice.argtypes = [Number()]
    with ka.guard() as session:
        assert lib.twice("4") == lib.twice("4") == 8
    assert session.summary() == "Verified nothing. Not verified: twice."


def test_the_system_and_python_are_left_alone():
    with ka.guard() as session:
        assert c.CDLL(None).getpid(1, 2) == os.getpid()
        assert c.CDLL(None).time(None) > 0
        assert c.pythonapi.Py_IsInitialized()
        assert c.string_at(b"abc", 2) == b"ab"
    assert (session.verified[CALLS], session.findings) == (0, [])


def test_a_library_without_dwarf_is_listed_with_the_fix(tmp_path):
    (tmp_path / "site-packages").mkdir()
    lib = c.CDLL(build(tmp_path / "site-packages/libbare.so", SOURCE, "-s"))
    with ka.guard() as session:
        assert lib.twice(2) == 4
    (finding,) = session.findings
    assert (finding.severity, finding.subject) == ("note", "libbare.so")
    assert "`-g`" in finding.message


def test_without_dwarf_a_call_must_fit_one_declaration_of_the_sources(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.kernelabi]\nsources = ["*.c"]')
    (tmp_path / "oven.c").write_text(SOURCE)
    (tmp_path / "other.c").write_text("int twice(int a, int b) { return a + b; }")
    lib = c.CDLL(build(tmp_path / "libbare.so", SOURCE, "-s"))
    monkeypatch.chdir(tmp_path)
    with ka.guard() as session:
        assert lib.twice(2) == lib.twice(2, 3) == 4
        with pytest.raises(ka.AbiError, match="`twice`"):
            lib.twice()
    assert session.verified[CALLS] == 2


@pytest.mark.parametrize("sources", ["", 'sources = ["other.c"]'])
def test_what_sources_lack_is_taken_from_scan(sources, tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(f'[tool.kernelabi]\nscan = ["."]\n{sources}')
    (tmp_path / "oven.c").write_text(SOURCE)
    (tmp_path / "other.c").write_text("int unrelated(void) { return 1; }")
    lib = c.CDLL(build(tmp_path / "libbare.so", SOURCE, "-s"))
    monkeypatch.chdir(tmp_path)
    with ka.guard(), pytest.raises(ka.AbiError, match="`twice`"):
        lib.twice()


def test_a_name_that_a_macro_makes_is_found_in_scan(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.kernelabi]\nscan = ["."]')
    (tmp_path / "made.c").write_text("#define MAKE(a) int a##ice(int n) { return n; }\nMAKE(tw)")
    lib = c.CDLL(build(tmp_path / "elsewhere.so", SOURCE, "-s"))
    monkeypatch.chdir(tmp_path)
    with ka.guard(), pytest.raises(ka.AbiError, match="`twice`"):
        lib.twice()


def test_sources_that_do_not_compile_leave_the_library_unverified(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.kernelabi]\nsources = ["oven.c"]')
    (tmp_path / "oven.c").write_text("#error unfinished")
    lib = c.CDLL(build(tmp_path / "libbare.so", SOURCE, "-s"))
    monkeypatch.chdir(tmp_path)
    with ka.guard() as session:
        assert lib.twice(2) == 4
    assert session.summary() == "Verified nothing. Not verified: libbare.so."


def test_a_function_is_described_by_the_library_that_defines_it(path, tmp_path, monkeypatch):
    source = "int twice(); int four_times(int n) { return twice(twice(n)); }"
    build(tmp_path / "libouter.so", source, "-s", path)
    monkeypatch.chdir(tmp_path)
    outer = c.CDLL("./libouter.so")
    monkeypatch.chdir(path.parent)
    with ka.guard(), pytest.raises(ka.AbiError, match="`twice`"):
        outer.twice()


def test_a_rebuilt_library_is_read_again_and_a_stale_one_is_not_judged_by_it(tmp_path):
    def rebuild(parameters):
        build(tmp_path / "new.so", f"int f({parameters}) {{ return 1; }}").replace(path)

    path = tmp_path / "libhot.so"
    with ka.guard():
        for count, parameters in enumerate(["void", "int a"]):
            rebuild(parameters)
            lib = c.CDLL(path)
            assert lib.f(*[0] * count) == 1
            with pytest.raises(ka.AbiError):
                lib.f(*[0] * (1 - count))
            _ctypes.dlclose(lib._handle)
    lib = c.CDLL(path)
    rebuild("void")
    with ka.guard() as session:
        assert lib.f(0) == 1
    assert "deleted or replaced" in session.findings[0].message


def test_dwarf_is_read_once_for_all_runs(lib, monkeypatch):
    with ka.guard():
        lib.twice(1)
    monkeypatch.delattr(Library, "function")
    with ka.guard() as session:
        lib.twice(1)
    assert session.verified[CALLS] == 1


def test_damaged_dwarf_leaves_the_library_unverified(path, tmp_path):
    data = bytearray(path.read_bytes())
    section = Library(path).file.section(".debug_info")
    data[section.offset : section.offset + section.size] = b"\xfe" * section.size
    (tmp_path / "libtorn.so").write_bytes(data)
    with ka.guard() as session:
        assert c.CDLL(tmp_path / "libtorn.so").twice(2) == 4
    assert session.summary() == "Verified nothing. Not verified: libtorn.so."
