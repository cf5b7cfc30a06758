"""What the compiler refuses, and where it points. `# E` marks the culprit's line."""

import pytest

import kernelabi as ka
from tests.compiler.cells import kernel_of, run_cell

NAMES = """
class P(ka.Struct):
    mass: f32
    at: ka.Vec3[f32]

class Tight(ka.Struct, pack=1):
    tag: u8
    count: i32

class Mode(enum.IntEnum):
    ON = 1

TABLE, TAPS = np.zeros(3), ka.Constant(np.zeros(3, f32))
F = TypeVar("F", bound=ka.Float)

def plain(v): return v

@ka.function
def twice(v: F) -> F: return 2 * v

@ka.function
def fill(x: ka.MutSlice[f32], n: ka.ConstExpr[int] = 1) -> None: x[n] = 0
"""
PARAMETERS = (
    "x: ka.MutSlice[f32], r: ka.Slice[f32], d: f64, n: int, w: u64, p: ka.MutSlice[P], "
    "t: ka.MutSlice[Tight], b: ka.MutSlice[u8], ref: ka.Ref[f32], m: ka.MutRef[Mode]"
)

BODIES = {
    # Python that a kernel does not have
    "a = [1, 2]": "no lists",
    "a = {1: 2}": "no dicts",
    "a = (v for v in x)": "no generators",
    "a = [v for v in x]": "no comprehensions",
    "a = lambda: 1": "no lambdas",
    "if (a := n): pass": "`:=`",
    "a, *c = 1, 2": "starred",
    "print(*x)": "starred",
    "raise ValueError": "assert",
    "import os": "`import`",
    "global TABLE": "ka.Global",
    "del n": "`del`",
    "with x: pass": "`with`",
    "def inner(): pass": "inner functions",
    "if False: yield 1": "no generators",
    "x[0] = 1j": "`.real`",
    "x[0] = x[0] @ x[1]": "`@`",
    "a = f'{n}'": "cannot hold",
    "a = range(3)": "looped over",
    "for a in n: pass": "cannot loop over",
    "x[0] = sum(x)": "cannot call `sum`",
    "x[0] = plain(x[0])": "@ka.function",
    "x[0] = TABLE[n]": "ka.Constant",
    "ka.syncthreads": "without calling",
    "x[0] = ka.thread_idx.w": "no `w`",
    "x[0] = lenn(x)": "Did you mean `len`",
    "x[0] = p[0].mas": "Did you mean `mass`",
    # Numbers
    "x[0] = x[1] * d": "mixes `f32` and `f64`",
    "x[0] = d": "`f32(...)`",
    "n = n + w": "mixes `i64` and `u64`",
    "b[0] = 256": "does not fit",
    "b[0] += -1": "does not fit",
    "b[0] += n": "`u8(...)`",
    "x[0] = 1e39": "does not fit",
    "n = 2.0": "`i64(...)`",
    "x[n / 2] = 0": "`//`",
    "n = n << 0.5": "not floats",
    "n = n ** -1": "negative",
    "n = 1 // 0": "cannot be computed",
    "n = 9 ** 9 ** 9": "too large",
    "n = (n > 0) + (n < 0)": "Bools",
    "x[0] = ka.bitcast(d, f32)": "8 bytes",
    "x[0] = math.sin(1, 2)": "parameters",
    "n = np.iinfo(f32).max": "`np.finfo`",
    "x[0] = twice(n)": "is a float type",
    "m.value = n": "`Mode(...)`",
    "x[0] = ref + 1": "`.value`",
    "x[0] = x * 2": "one element at a time",
    "p[0].at = p[0].at * d": "mixes",
    "if p[0]: pass": "neither true nor false",
    # Memory
    "r[0] = 1": "MutSlice[f32]",
    "ref.value = 1": "MutRef[f32]",
    "TAPS[0] = 1": "ka.Global",
    "fill(r)": "takes a `MutSlice[f32]`",
    "fill(x, n)": "not known at compile time",
    "fill()": "does not fit `fill`",
    "x[0, 1] = 1": "1-D",
    "x[1:] = 0": "one element at a time",
    "x[::-1][0] = 0": "step",
    "p[0].at[3] = 0": "outside",
    "P().mass = 1": "temporary",
    "p[0] = P(weight=1)": "does not fit `P`",
    "a = ka.shared(20_000, f32)": "SharedSlice",
    "a = ka.local(0, f32)": "positive",
    "a = ka.local(4, ka.Slice[f32])": "cannot hold",
    "a = ka.global_id(3)": "no axis 3",
    "ka.atomic.add(r, 0, 1)": "read-only",
    "ka.atomic.add(b, 0, 1)": "32 or 64 bits",
    "ka.atomic.xor(x, 0, 1)": "integers",
    "ka.atomic.add(p, 0, 1)": "field=",
    "ka.atomic.add(t, 0, 1, field='count')": "packed",
    "return 1": "returns nothing",
    # Variables
    "a = 1\na = p[0]  # E": "cannot become",
    "a = x[0]\na = d  # E": "`f32(...)`",
    "a = 0.0\nfor i in range(n): a += x[i]\na += d\nx[0] = a  # E": "could lose",
    "a = 300\nif n: a = 5\nb[0] = a  # E": "may be 300",
    "a: i32 = 0\na: f32 = 0  # E": "cannot become",
    "for i in range(n): a = i\nn = a  # E": "every path",
    "while n:\n    n = a  # E\n    a = n": "before it is assigned",
    "for i in range(2):\n    if n: continue\n    a = i\nn = a  # E": "every path",
    "q = p[0]\nq.at.x += 1  # E\nq = p[1]\np[0] = q": "is a copy",
    "q = p[0]\nif n:\n    q.at[n] = 1  # E\n    return\np[0] = q": "is a copy",
    "x[0] = twice(\n    p[0].mass,\n) + fill(\n    r,  # E\n)": "takes a",
}

CELLS = {
    "@ka.kernel\ndef k(\n    a: f32,\n    b,  # E\n): pass": "no annotation",
    "@ka.kernel\ndef k(\n    a: list[int],  # E\n): pass": "has no `list[int]`",
    "@ka.kernel\ndef k(a: ka.Slice): pass  # E": "needs an element type",
    "@ka.kernel\ndef k(a: np.ndarray): pass  # E": "has no `ndarray`",
    "@ka.kernel\ndef k(a: 'Missing'): pass  # E": "cannot be evaluated",
    "@ka.kernel\ndef k(a: tuple[int, int]): pass  # E": "cannot cross",
    "@ka.kernel\ndef k(a: ka.Slice[str]): pass  # E": "cannot hold",
    "@ka.kernel\ndef k(a: ka.ConstExpr[str]): pass  # E": "IntEnum",
    "@ka.kernel\ndef k(a: ctypes.py_object): pass  # E": "py_object",
    "@ka.kernel\ndef k(*a: int): pass  # E": "Starred",
    "@ka.kernel\ndef k(a: int = 1): pass  # E": "no defaults",
    "@ka.kernel\ndef k() -> int: pass  # E": "returns nothing",
    "@ka.kernel\ndef k(a: ka.FixedArray[f64, Literal[5000]]): pass  # E": "32764",
    "@ka.kernel\ndef k():  # E\n    a, b = ka.shared(9000, f32), ka.shared(9000, f32)": "49152",
    "@ka.kernel\nasync def k(): pass  # E": "plain `def`",
    "k = ka.kernel(lambda: None)  # E": "plain `def`",
    "class C:\n    @ka.kernel\n    def k(self): pass  # E\nk = C.k": "cannot be a method",
    "@dataclasses.dataclass\nclass D:\n    d: 'D'\n@ka.kernel\ndef k(d: D): pass  # E": "itself",
    "@ka.function\ndef f(n: int) -> int:  # E\n    if n: return 1\n@ka.kernel\n"
    "def k(): f(1)": "without returning",
    "@ka.function\ndef f(n: int):\n    return n  # E\n@ka.kernel\n"
    "def k(): f(1)": "called from `k` at line 5",
    "@ka.function\ndef f(q: P) -> f32:\n    q.mass = 1  # E\n    return q.mass\n"
    "@ka.kernel\ndef k(): f(P())": "read-only",
    "@ka.function\ndef f() -> ka.Slice[f32]:  # E\n    return ka.local(2, f32)\n"
    "@ka.kernel\ndef k(): f()": "local memory",
    "@ka.function\ndef f(n: ka.ConstExpr[int]):\n    f(n + 1)  # E\n@ka.kernel\n"
    "def k(): f(0)": "over 256",
    "@ka.function(export=True)\ndef f(x: ka.Slice[f32]): pass  # E\n@ka.kernel\n"
    "def k(): f(TAPS)": "C has no",
    "@ka.kernel\ndef k(n: int):  # E\n    n = " + "-" * 900 + "n": "too deeply",
}  # fmt: skip


@pytest.fixture(scope="module")
def names():
    return {name: value for name, value in vars(run_cell(NAMES)).items() if name[0] != "_"}


def assert_refused(kernel, words, line):
    with pytest.raises(ka.CompileError) as caught:
        _ = kernel.ptx
    assert words in str(caught.value)
    assert "\nFix: " in str(caught.value)
    assert caught.value.line == line


def marked(text):
    return next((n for n, line in enumerate(text.splitlines(), 1) if line.endswith("# E")), 1)


@pytest.mark.parametrize(("body", "words"), BODIES.items())
def test_a_body_is_refused(body, words, names):
    assert_refused(kernel_of(PARAMETERS, body, **names), words, 2 + marked(body))


@pytest.mark.parametrize(("cell", "words"), CELLS.items(), ids=lambda text: text[:40])
def test_a_definition_is_refused(cell, words, names):
    assert_refused(run_cell(cell, **names).k, words, marked(cell))


@pytest.mark.parametrize(
    "body",
    [
        "q = p[0]\nq.mass = 1\nif n: p[0] = q",
        "q = P()\nfor i in range(n):\n    x[i] = q.mass\n    q.mass = 2",
        "q = P()\nwhile True:\n    q.mass = 2\n    if n: break\n    q = P()\np[0] = q",
    ],
)
def test_a_write_that_may_be_read_is_not_lost(body, names):
    assert ".entry k(" in kernel_of(PARAMETERS, body, **names).ptx


def test_an_error_shows_the_line_a_caret_the_cause_and_the_fix():
    kernel = kernel_of("größe: ka.MutSlice[f32], y: f64", "größe[0] = 1 + größe[1] * y")
    with pytest.raises(ka.CompileError) as caught:
        _ = kernel.ptx
    assert str(caught.value) == (
        f"{caught.value.file}:3: in `k`\n\n"
        "    größe[0] = 1 + größe[1] * y\n"
        "                   ^^^^^^^^^^^^\n\n"
        "This mixes `f32` and `f64`.\n\n"
        "Fix: Convert one side with `f32(...)` or `f64(...)`."
    )


@pytest.mark.parametrize(
    "options",
    [
        {"max_threads": 0},
        {"max_threads": 2.5},
        {"grid_ndim": 4},
        {"fastmath": "yes"},
        {"debug": True},
        {"lints": {"spills": "deny"}},
    ],
)
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(ka.CompileError):
        ka.kernel(**options)
