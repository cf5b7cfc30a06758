"""Generic Structs, `mutates=`, functions as arguments, overloads and special methods."""

import ctypes
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, Self, TypeVar, overload

import cloudpickle
import numpy as np
import pytest

import kernelabi as ka
from kernelabi import f32, f64, i32, i64, u8
from tests.compiler.cells import run_cell

pytestmark = pytest.mark.runs_kernels

T = TypeVar("T", bound=ka.Number)
U = TypeVar("U")


class Pair(ka.Struct, Generic[T]):
    first: T
    second: T

    @classmethod
    @ka.function
    def twice(cls, value: T) -> Self:
        return cls(value, value)

    @ka.function(mutates="self")
    def swap(self) -> None:
        self.first, self.second = self.second, self.first

    @ka.function
    def scaled(self, factor: T) -> "Pair[T]":
        return Pair[T](self.first * factor, self.second * factor)


class Tagged(Generic[T, U], ka.Struct, align=16):
    tag: u8
    pair: Pair[T]
    rest: ka.FixedArray[U, Literal[2]]


class Stack(ka.Struct):
    items: ka.FixedArray[i32, Literal[8]]
    depth: i32

    @ka.function(mutates="self")
    def push(self, value: i32) -> None:
        self.items[self.depth] = value
        self.depth += 1

    @ka.function(mutates="self")
    def pop(self) -> i32:
        self.depth -= 1
        return self.items[self.depth]

    @ka.function(mutates="self")
    def __iadd__(self, value: i32) -> Self:
        self.push(value)
        return self

    @ka.function
    def __len__(self) -> int:
        return self.depth

    @ka.function
    def __getitem__(self, index: i32) -> i32:
        return self.items[index]

    @ka.function(mutates="self")
    def __setitem__(self, index: i32, value: i32) -> None:
        self.items[index] = value


def test_a_generic_struct_is_laid_out_as_its_template_in_cxx():
    source = """
    template <class T> struct Pair { T first, second; };
    template <class T, class U> struct alignas(16) Tagged {
        unsigned char tag; Pair<T> pair; U rest[2];
    };
    extern "C" __global__ void k(Tagged<double, float3> a, Tagged<short, Pair<int>> b) {}
    """
    kernel = ka.Module.from_cuda(source)["k"]
    kernel.check(Tagged[f64, ka.Vec3[f32]](), Tagged[ka.i16, Pair[i32]]())
    with pytest.raises(ka.AbiError):
        kernel.check(Tagged[f32, ka.Vec3[f32]](), Tagged[ka.i16, Pair[i32]]())
    assert Pair[float] is Pair[f64] and ctypes.sizeof(Pair[u8]) == 2


@pytest.mark.parametrize("kind", [f32, i64])
def test_a_launch_decides_the_types_of_a_generic_struct(kind):
    @ka.kernel
    def turn(pairs: ka.MutSlice[Pair[T]], factor: T) -> None:
        for pair in pairs:
            pair.swap()
        pairs[0] = pairs[0].scaled(factor)
        pairs[1] = Pair(Pair[T].twice(7).first, second=7)

    bare = np.dtype([("first", kind), ("second", kind)])
    rows = np.arange(6, dtype=kind).reshape(3, 2)
    for pairs in (rows.copy().view(ka.dtype(Pair[kind]))[:, 0], rows.copy().view(bare)[:, 0], rows):
        turn[1, 1](pairs, 3)
        assert pairs.view(kind).ravel().tolist() == [3, 0, 7, 7, 5, 4]
    assert Pair[kind](1, 2).scaled(3) == Pair(kind(3), 6) != Pair[kind].twice(3)


def test_a_template_may_be_derived_from():
    class Interval(Pair[T]):
        @ka.function
        def width(self) -> T:
            return self.second - self.first

    class Span(Interval[i32]):
        pass

    @ka.kernel
    def measure(a: Interval[T], b: Span, out: ka.MutSlice[T]) -> None:
        out[0] = a.width() + b.width()

    measure[1, 1](Interval[f32](1, 1.5), Span(2, 5), out := np.zeros(1, f32))
    assert out[0] == 3.5 and type(Span(2, 5).width()) is i32


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Pair(), r"Pair\[f32\]"),
        (lambda: ka.dtype(Pair), "needs its types"),
        (lambda: Pair[f32, f32], "takes 1 types"),
        (lambda: Pair[bool], "number type"),
        (lambda: Pair[f32][f32], "already has"),
        (lambda: Tagged[f32, ka.Slice[f32]], "cannot hold"),
        (lambda: Pair[T](1, 2), "decides"),
        (lambda: run_cell("T = TypeVar('T')\nclass B(ka.Struct):\n    a: T"), r"Generic\[T\]"),
    ],
)
def test_a_misused_template_names_the_fix(make, words):
    with pytest.raises(TypeError, match=words):
        make()


def test_generic_structs_and_their_kernels_travel_to_another_process():
    cell = run_cell("""
        from typing import Generic
        T = TypeVar("T")
        Matrix = ka.Mat2[f32]
        class Box(ka.Struct, Generic[T]):
            held: T
        @ka.kernel
        def k(box: Box[Matrix], out: ka.MutSlice[Matrix]) -> None:
            out[0] = box.held @ ka.Mat2[f32].identity() + Matrix(1, 1, 1, 1)
    """)
    sent = cloudpickle.dumps((cell.k, cell.Box[ka.Mat2[f32]](ka.Mat2[f32](1, 2, 3, 4))))
    script = """if True:
        import pickle, sys, numpy as np
        k, box = pickle.load(sys.stdin.buffer)
        k[1, 1](box, out := np.zeros((1, 2, 2), "f4"))
        print(out.ravel())"""
    assert b"[2. 3. 4. 5.]" in subprocess.check_output([sys.executable, "-c", script], input=sent)
    assert pickle.loads(pickle.dumps(Pair[f32](1, 2))) == Pair[f32](1, 2)


@ka.function
def digits(a: i32, b: i32, c: i32) -> i32:
    return 100 * a + 10 * b + c


@ka.function
def in_order(out: ka.MutSlice[i32]) -> None:
    s = Stack()
    for value in range(1, 8):
        s += i32(value)
    out[0] = digits(s.depth, s.pop(), s.depth)
    out[1] = digits(c=s.depth, b=s.pop(), a=s.pop())
    out[2], out[3] = divmod(s.depth, s.pop() - 1)
    out[4] = i32(s.depth == 3 == s.pop() > s.depth)
    s.push(0)
    s.push(5)
    s[s.pop()] = s.pop()
    s[0], s[1] = s[1], s[0]
    s.push(1)
    s[s.pop()] += s.depth
    (a, (b, c)) = s.depth, (s.pop(), s.depth)
    out[5], out[6], out[7] = digits(a, b, c), s[0], i32(len(s))


def test_calls_that_mutate_happen_in_pythons_order():
    @ka.kernel
    def run(out: ka.MutSlice[i32]) -> None:
        in_order(out)

    found, expected = np.zeros(8, i32), np.zeros(8, i32)
    run[1, 1](found)
    in_order(expected)
    assert found.tolist() == expected.tolist() and expected[:2].tolist() == [776, 566]


def test_mutates_reaches_elements_members_references_and_packed_fields():
    class Packed(ka.Struct, pack=1):
        tag: u8
        pair: Pair[f64]

    @ka.function(mutates="target")
    def add_swapped(source: Pair[f64], target: Pair[f64]) -> None:
        target.first += source.second
        target.second += source.first

    @ka.kernel
    def run(x: ka.MutSlice[Packed], one: ka.MutRef[Pair[f64]]) -> None:
        x[1].pair.swap()
        tile = ka.shared(1, Pair[f64])
        tile[0] = one.value
        add_swapped(target=tile[0], source=x[1].pair)
        mine = tile[0]
        add_swapped(mine, mine)  # The source is a copy, so it does not see the first write.
        one.value = mine
        one.value.swap()

    x, one = np.array([(0, (0, 0)), (9, (1, 2))], ka.dtype(Packed)), Pair[f64](10, 20)
    run[1, 1](x, one)
    assert x[1].item() == (9, (2, 1)) and one == Pair[f64](33, 33)
    add_swapped(Pair[f64](1, 2), x[0]["pair"])
    assert x[0].item() == (0, (2, 1))


def test_a_dataclass_may_be_indexed_and_called():
    @dataclass
    class Torus:
        cells: ka.MutSlice2D[f32]

        @ka.function
        def __getitem__(self, at: tuple[int, int]) -> f32:
            return self.cells[at[0] % self.cells.shape[0], at[1] % self.cells.shape[1]]

        @ka.function
        def __setitem__(self, at: tuple[int, int], value: f32) -> None:
            self.cells[at[0] % self.cells.shape[0], at[1] % self.cells.shape[1]] = value

        @ka.function
        def __call__(self, x: f32) -> f32:
            return self[-1, -1] * x

    @ka.function
    def at_two(f: Callable[[f32], U]) -> U:
        return f(2)

    @ka.kernel
    def run(torus: Torus) -> None:
        torus[2, 3] += at_two(torus)

    cells = np.arange(4, dtype=f32).reshape(2, 2)
    run[1, 1](Torus(cells))
    assert cells.tolist() == [[0, 7], [2, 3]]


def adder(amount):
    @ka.function
    def add(x: f32) -> f32:
        return x + amount

    return add


@ka.kernel
def transform(f: ka.ConstExpr[Callable[[T], T]], x: ka.MutThreadSlice[T]) -> None:
    x.value = f(x.value)


def test_functions_of_one_name_give_different_kernels():
    x, one, ten = ka.zeros(2, f32), adder(1), adder(10)
    for function in (one, one, one, ten, one):
        transform.forall(2)(function, x)
    assert x.to_numpy().tolist() == [14, 14]
    with pytest.raises(ka.AbiError, match="another function"):
        transform.specialize(f32, f=one).forall(2)(ten, x)
    with pytest.raises(ka.AbiError, match=r"@ka\.function"):
        transform.forall(2)(lambda v: v, x)
    with pytest.raises(ka.CompileError, match=r"Callable\[\[f32\], f32\]"):
        transform.forall(2)(digits, x)


def test_a_table_holds_the_name_of_its_function():
    loaded = ka.Module.from_ptx(transform.specialize(f32, f=adder(1)).ptx)["transform<f32, add>"]
    loaded.forall(1)(adder(1), x := np.zeros(1, f32))
    assert x[0] == 1
    with pytest.raises(ka.AbiError, match="`digits`, and this code was compiled for"):
        loaded.check(digits, x)


@overload
def size(x: i32, *more: i32) -> i32: ...
@overload
def size(x: ka.Vec2[T] | ka.Vec3[T], *more: T) -> T: ...
@ka.function
def size(x, *more):
    total = abs(x) if isinstance(x, i32) else abs(x.x) + abs(x[len(x) - 1])
    for each in reversed(more):
        total += each
    return total


@ka.function
def or_one(x: f32 | None = None) -> f32:
    return 1 if x is None else x


def test_overloads_unions_and_starred_parameters_agree_with_the_host():
    @ka.function
    def sizes(out: ka.MutSlice[f32]) -> None:
        out[0] = size(-3)
        out[1] = size(ka.Vec3[f32](-1, 9, 0.5), 0.25, 2)
        out[2] = or_one() + or_one(4)

    @ka.kernel
    def run(out: ka.MutSlice[f32]) -> None:
        sizes(out)

    for function in (run[1, 1], sizes):
        function(out := np.zeros(3, f32))
        assert out.tolist() == [3, 3.75, 5]


NAMES = """
from collections.abc import Callable
from tests.compiler.test_abstraction import Pair, Stack, digits, size
FIXED = Stack()
@ka.function
def first(x: ka.Slice[Stack]) -> Stack: return x[0]
@ka.function
def apply(f: Callable[[f32], f32], x: f32) -> f32: return f(x)
def plain(x): return x
"""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("s = x[0]; s.push(1)", "`s` is a copy"),
        ("s = x[0]; s[0] = 1", "`s` is a copy"),
        ("s = x[0]; s.push(1); x[0] = s; s.push(2)", "`s` is a copy"),
        ("own.push(1)", "MutRef"),
        ("r[0].push(1)", "read-only"),
        ("first(r).push(1)", "temporary copy"),
        ("(x[0] if len(x) else x[1]).push(1)", "temporary copy"),
        ("FIXED.push(1)", "constant"),
        ("x[0][0:2]", "cannot be sliced"),
        ("x[0][0] = 0.5", "could lose"),
        ("Pair[f32]()[0]", "__getitem__"),
        ("own(1)", "__call__"),
        ("Pair()", "needs its types"),
        ("apply(lambda v: v, 1)", "no lambdas"),
        ("apply(plain, 1)", "@ka.function"),
        ("apply(digits, 1)", "Callable[[f32], f32]"),
        ("size(0.5)", "size(x: i32, *more: i32)"),
    ],
)
def test_misuse_is_refused_at_its_line(body, words):
    source = f"{NAMES}@ka.kernel\ndef k(x: ka.MutSlice[Stack], r: ka.Slice[Stack], own: Stack):\n"
    with pytest.raises(ka.CompileError) as caught:
        _ = run_cell(f"{source}    {body}").k.typed_tree
    assert words in str(caught.value) and body in str(caught.value)


@pytest.mark.parametrize(
    ("options", "parameters", "body", "words"),
    [
        ("", "s: Stack, n: i32", "s.push(n)", 'mutates="s"'),
        ("mutates='s'", "s: Stack, n: i32", "s = Stack()", "would not change the caller's"),
        ("mutates='n'", "s: Stack, n: i32", "n += 1", "is for structs"),
        ("mutates='t'", "s: Stack, n: i32", "pass", "not the name of a parameter"),
        ("mutates='s', export=True", "s: Stack, n: i32", "pass", "MutPtr"),
    ],
)
def test_a_function_may_write_only_what_it_declares(options, parameters, body, words):
    source = f"{NAMES}@ka.function({options})\ndef f({parameters}) -> None:\n    {body}\n"
    with pytest.raises(ka.CompileError) as caught:
        _ = run_cell(f"{source}@ka.kernel\ndef k(x: ka.MutSlice[Stack]): f(x[0], 1)").k.typed_tree
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "body",
    [
        "s = x[0]; s.push(1); x[1] = s",
        "s = x[0]; s.pop(); x[0][0] = s.pop()",
        "s = Stack(); s.push(1); s.pop()",
        "x[0][0] = own.pop()",
    ],
)
def test_a_copy_may_serve_as_scratch_space(body):
    source = f"{NAMES}@ka.kernel\ndef k(x: ka.MutSlice[Stack], own: Stack):\n    {body}"
    assert "def k" in run_cell(source).k.typed_tree
