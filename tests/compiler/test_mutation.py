"""A function that mutates does in a kernel what Python does with it on the host, or is refused."""

import importlib
import textwrap

import numpy as np
import pytest

import kernelabi as ka
from tests.compiler.cells import run_cell

pytestmark = pytest.mark.runs_kernels

NAMES = """
from typing import Generic, Self
T = TypeVar("T")
FIELD = "n"

class Counter(ka.Struct):
    n: i32
    seen: ka.FixedArray[i32, Literal[3]]

    @ka.function(mutates="self")
    def next(self) -> i32:
        self.n += 1
        return self.n

    @ka.function(mutates="self")
    def __imul__(self, factor: i32) -> Self:
        self.n *= factor
        return self

    @ka.function(mutates="self")
    def __isub__(self, amount: i32) -> Self:
        return Counter(self.n - amount)

class Box(ka.Struct):
    held: Counter

    @ka.function
    def __getitem__(self, index: int) -> Counter: return self.held

    @ka.function(mutates="self")
    def __setitem__(self, index: int, value: Counter) -> None: self.held = value

class Tight(ka.Struct, pack=1):
    tag: u8
    held: Counter

@dataclasses.dataclass
class Holder:
    held: Counter
    rest: ka.MutSlice[f64]

    @ka.function(mutates="self")
    def keep(self, rest: ka.MutSlice[f64]) -> None: self.rest = rest

@ka.function(mutates="holder")
def keep_local(holder: Holder) -> None: holder.keep(ka.local(2, f64))

@ka.function
def digits(a: i32, b: i32) -> i32: return 10 * a + b

@ka.function
def twice(a: T) -> T: return a + a

@ka.function(mutates="one")
def watch_array(one: Counter, x: ka.MutSlice[Counter], out: ka.MutSlice[f64]) -> None:
    for each in x:
        one.n += 10
        out[0] = out[0] * 100 + each.n

@ka.function(mutates=("a", "b"))
def watch_other(a: Counter, b: Counter, out: ka.MutSlice[f64]) -> None:
    for each in a.seen:
        b.seen[2] += 1
        out[0] += each

@ka.function(mutates="counter")
def count(counter: Counter | None = None) -> i32: return 0 if counter is None else counter.next()
"""


@pytest.fixture(scope="module")
def names():
    return {name: value for name, value in vars(run_cell(NAMES)).items() if name[0] != "_"}


def define(names, *bodies):
    """A function with a row of `out` for each body, and a kernel that calls it."""
    head = "(rows: ka.MutSlice2D[f64], x: ka.MutSlice[Counter]) -> None:"
    parts = [f"@ka.function\ndef f{n}{head}\n    out = rows[{n}]\n" for n in range(len(bodies))]
    source = "\n".join(a + textwrap.indent(b, "    ") for a, b in zip(parts, bodies, strict=True))
    calls = "; ".join(f"f{n}(rows, x)" for n in range(len(bodies)))
    source += f"\n@ka.function\ndef f{head} {calls}\n@ka.kernel\ndef k{head} f(rows, x)\n"
    return run_cell(source, **names)


AS_IN_PYTHON = [
    "watch_array(x[1], x, out)",
    "watch_other(x[0], x[0], out)",
    "for p in x: out[0] = out[0] * 100 + digits(b=p.n, a=x[1].next())",
    "for p in x: out[0] = out[0] * 10 + divmod(p.n, x[1].next())[1]",
    "for p in x: out[0] = out[0] * 10 + (p.n < x[1].next() < 99)",
    "a = Counter(); b = Counter()\nfor p in (a, b): out[0] += digits(b=a.n, a=p.next())",
    "box = Box(Counter(2)); box.held *= box.held.next(); out[0] = box.held.n",
    "box = Box(Counter(2)); box[0] *= 2; out[0] = box.held.n",
    "c = Counter(); out[0] = 1j == c.next() * 1j == 1j; out[1] = c.n",
    "c = Counter(); out[0] = len((1, c.next())); out[1] = c.n",
    "out[0] = count(x[0]) + count() + Counter(5).next()",
    "out[0], out[1] = 1j in (1j, 2), (ka.c64(1j), 2) == (1j, 2 + 0j)",
    "z = 0j\nfor _ in range(2): z = twice(z) + ka.c64(0.5j)\nout[0] = z.imag",
]


def test_a_kernel_does_what_python_does(names):
    cell, results = define(names, *AS_IN_PYTHON), []
    for function in (cell.k[1, 1], cell.f):
        out, x = np.zeros((len(AS_IN_PYTHON), 2)), np.zeros(3, ka.dtype(cell.Counter))
        x["n"] = 0, 1, 2
        function(out, x)
        results.append([*zip(AS_IN_PYTHON, out.tolist(), strict=True), x.tobytes()])
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("Holder(x[0], out).held.next()", "temporary copy"),
        ("a = Counter(); b = Counter(); (a, b)[x[1].n].next()", "temporary copy"),
        ("p = x[0]; _ = p.next()", "`p` is a copy"),
        ("x[0] -= 1", "return self"),
        ("t = Tight(); watch_other(t.held, t.held, out)", "packed"),
        ("holder = Holder(Counter(), out); keep_local(holder)", "local memory"),
    ],
)
def test_what_would_differ_is_refused(names, body, words):
    with pytest.raises(ka.CompileError, match=words):
        _ = define(names, body).k.typed_tree


def test_a_constant_string_names_a_field_beside_getitem(names):
    assert ".held.n" in define(names, 'NAME = "held"; out[0] = Box()[NAME][FIELD]').k.typed_tree


def test_the_host_mutates_elements_of_any_array(names):
    cell = run_cell(
        """
        @ka.function
        def turn(grid: ka.MutSlice2D[Counter], q: ka.MutSlice[ka.Quat[f32]]) -> None:
            grid[0, 1] = Counter(grid[1][0].next() + 5)
            q[0] = q[0] * q[0]
        """,
        **names,
    )
    grid, q = np.zeros((2, 2), ka.dtype(cell.Counter)), np.array([[1, 0, 0, 0]], np.float32)
    cell.turn(grid.T, q)
    cell.count(grid[0, 0])
    assert grid["n"].tolist() == [[1, 1], [6, 0]] and q.tolist() == [[0, 0, 0, -1]]


def test_a_subclass_may_have_its_bases_name():
    cell = run_cell("class Quat(ka.Quat[f32]): pass")
    assert cell.Quat(0, 0, 0, 1).to_matrix() == ka.Mat3[ka.f32].identity()


def test_a_type_that_grows_with_each_call_is_refused():
    cell = run_cell("""
        from typing import Generic
        T = TypeVar("T")
        class Box(ka.Struct, Generic[T]):
            held: T
        @ka.function
        def wrap(a: T, n: i32) -> i32: return wrap(Box(a), n - 1) if n else 0
        @ka.kernel
        def k(n: i32): wrap(n, n)
    """)
    with pytest.raises(ka.CompileError, match="nested"):
        _ = cell.k.typed_tree


def test_a_reload_forgets_overloads(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    file = tmp_path / "overloaded.py"
    head = "import typing, kernelabi as ka\n"
    overload = "@typing.overload\ndef f(x: ka.f32) -> ka.f32: ...\n"
    file.write_text(f"{head}{overload}@ka.function\ndef f(x): return x\n")
    module = importlib.import_module("overloaded")
    assert type(module.f(0.1)) is ka.f32
    file.write_text(f"{head}@ka.function\ndef f(x: ka.f64) -> ka.f64: return x\n")
    assert importlib.reload(module).f(0.1) == 0.1
