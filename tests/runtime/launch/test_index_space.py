"""`forall(shape)` and `ka.index`, against numpy's `indices` and `unravel_index`."""

import math
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelabi as ka
from kernelabi import i64
from kernelabi.abi import index_space
from kernelabi.nvidia.assemble import assemble
from kernelabi.runtime.launch import submission
from kernelabi.runtime.memory import transfers
from kernelabi.tools.cli import main
from tests.abi.stored import spaces

pytestmark = pytest.mark.runs_kernels


@ka.kernel
def visit(ndim: ka.ConstExpr[int], visits: ka.MutSlice4D[i64]) -> None:
    if ndim == 1:
        ka.atomic.add(visits[0, 0, 0], ka.index(), 1)
    elif ndim == 2:
        ka.atomic.add(visits[0, 0], ka.index(2), 1)
    elif ndim == 3:
        ka.atomic.add(visits[0], ka.index(3), 1)
    else:
        ka.atomic.add(visits, ka.index(ndim), 1)


@ka.function
def digits(depth: int) -> int:
    """It is recursive, so the index must really be passed."""
    if depth:
        return digits(depth - 1)
    i, j, k = ka.index(3)
    return 10_000 * i + 100 * j + k


@ka.function
def through_another(depth: int) -> tuple[int, int]:
    return digits(depth), 0


@ka.kernel
def label(out: ka.MutThreadSlice[i64], depth: int) -> None:
    out.value = through_another(depth)[0]


@ka.kernel
def sample(thread: int, out: ka.MutSlice2D[i64]) -> None:
    a, b, c, d = ka.index(4)
    if ka.thread_idx.x == thread:
        out[0, 0], out[0, 1], out[0, 2], out[0, 3] = a, b, c, d


@ka.kernel
def number(out: ka.MutThreadSlice[i64]) -> None:
    out.value = ka.global_id()


def labels(shape):
    return np.tensordot([10_000, 100, 1], np.indices(shape), 1)


@pytest.mark.parametrize(
    "shape",
    [
        *[(1,), (1031,), (0,), (1, 1), (70_001, 1), (1, 70_001), (66_000, 3), (5, 0), (37, 64)],
        *[(3, 1, 33), (1, 66_000, 2), (0, 2, 2), (2, 3, 5, 7), (66_000, 1, 1, 2), (4, 4, 1, 1)],
    ],
)
def test_each_index_is_visited_once_and_no_other(shape):
    visits = np.zeros((1,) * (4 - len(shape)) + tuple(extent + 1 for extent in shape), np.int64)
    expected = visits.copy()
    expected[(..., *map(slice, shape))] = 1
    visit.forall(shape)(len(shape), visits)
    np.testing.assert_array_equal(visits, expected)


@pytest.mark.parametrize("shape", [(3, 4, 50), [3, np.int32(4), 50]])
def test_functions_get_the_index_and_a_thread_slice_is_in_c_order(shape):
    out = np.full(601, -1)
    label.forall(shape)(out, 3)
    assert out.tolist() == [*labels(shape).flat, -1]
    with pytest.raises(ka.AbiError, match="599 elements, and the launch has 600 threads"):
        label.forall(shape)(out[:599], 3)


def test_streams_graphs_pickles_and_saved_code(tmp_path):
    (path := tmp_path / "label.ptx").write_text(label.ptx)
    stream, shape = ka.Stream(), (2, 3, 4)
    for kernel in (pickle.loads(pickle.dumps(label)), ka.Module.load(path)["label"]):
        out = ka.zeros(shape, i64)
        with stream.capture() as graph:
            kernel.forall(shape, stream)(out, 0)
        graph.launch(stream)
        np.testing.assert_array_equal(out.to_numpy(), labels(shape))


def test_a_cubins_parameters_agree_with_its_table(tmp_path):
    (path := tmp_path / "label.cubin").write_bytes(assemble(label.ptx, "sm_80").cubin)
    assert ka.Module.load(path)["label"].signature == label.signature


def test_so_do_those_of_a_code_object_for_amd(tmp_path):
    pytest.importorskip("ziglang")
    source, path = Path(spaces.__file__), tmp_path / "outer.hsaco"
    (alone := tmp_path / "outer.py").write_text(source.read_text().replace("ka.grid_sync()", ""))
    arguments = ["build", str(alone), "--arch", "gfx942", "-o", str(path)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert ka.Module.load(path)["outer"].signature == spaces.outer.signature


@pytest.fixture(scope="module")
def one_block(tmp_path_factory):
    """`sample`, edited to read its place in the grid from memory, so that one block will do."""
    text, names = sample.ptx, ["ctaid.x", "ctaid.y", "nctaid.x", "nctaid.y"]
    for position, name in enumerate(names):
        text = re.sub(
            rf"mov.u32\s+(%r\d+), %{name};", rf"ld.global.u32 \1, [place+{4 * position}];", text
        )
    text = text.replace(".address_size 64", ".address_size 64\n.global .align 4 .b8 place[16];")
    (path := tmp_path_factory.mktemp("edited") / "sample.ptx").write_text(text)
    return ka.Module.load(path)["sample"]


EXTENTS = st.integers(0, 32).flatmap(lambda bits: st.integers(max(2**bits - 2, 1), 2**bits + 2))


@pytest.mark.cpu_only
@settings(max_examples=150)
@given(st.lists(EXTENTS | st.integers(1, 5000), min_size=4, max_size=4), st.data())
def test_indices_are_right_far_beyond_32_bits(one_block, extents, data):
    while math.prod(extents) > index_space.MAX_INDICES:
        extents[data.draw(st.integers(0, 3))] = data.draw(st.integers(1, 3))
    count, device = math.prod(extents), ka.device()
    entry = one_block._entry(None, device)
    grid, block = submission.cover(entry, count, 0, device)
    columns, rows, _ = ka.LaunchConfig(grid, block).grid
    assert count <= columns * rows * block < count + rows * block + block
    assert rows <= 65535 and columns * block < 2**32

    # A quotient is most likely to be wrong at either end of a late row.
    late = max(count - 1 - extents[3] * data.draw(st.integers(0, 3)), 0)
    wanted = data.draw(
        st.sampled_from([late, min(late + 1, count - 1)]) | st.integers(0, count - 1)
    )
    row, column = divmod(wanted // block, columns)
    address, _ = entry.image.program(device._backend).variable("place")
    transfers.write(device._backend, address, np.uint32([column, row, columns, rows]).tobytes())
    out, config = np.full((1, 4), -1), ka.LaunchConfig(1, block)
    submission.launch(entry, (wanted % block, out), config, device, None, tuple(extents), 0)
    assert tuple(out[0]) == np.unravel_index(wanted, extents)


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        (lambda: label.forall(6), r"calls `ka.index\(3\)`, and the shape is \(6,\)"),
        (lambda: label.forall((0, 3)), r"the shape is \(0, 3\).\n\nFix: call label.forall\(\(a, b"),
        (lambda: label[1, 6], "a grid and a block are no shape"),
        (lambda: lambda *a: label.launch(ka.LaunchConfig(1, 6), *a), "Fix: call label.forall"),
        (lambda: label.forall(()), "one to 4 extents, not 0"),
        (lambda: label.forall((1,) * 5), "one to 4 extents, not 5"),
        (lambda: label.forall((1, -2, -3)), "at least 0, not -2"),
        (lambda: label.forall((1, 2, 1.5)), "Divide with `//`"),
        (lambda: label.forall((2**20,) * 3), "far more than any device allows"),
    ],
)
def test_a_launch_without_the_kernels_axes_is_refused(launch, words):
    out = np.zeros(6, np.int64)
    with pytest.raises(ka.LaunchError, match=words):
        launch()(out, 0)
    assert not out.any()


def test_arguments_are_verified_even_with_no_index_to_run():
    label.check(np.zeros(6, np.int64), 0)
    for call in (label.check, label.forall((2, 0, 2))):
        with pytest.raises(ka.AbiError):
            call(np.zeros(6, np.int32), 0)


def test_a_kernel_without_an_index_takes_a_shape_only_for_its_thread_slice():
    out = np.full(7, -1)
    number.forall((2, 3))(out)
    assert out.tolist() == [0, 1, 2, 3, 4, 5, -1]
    plain = ka.Module.from_cuda("__global__ void plain(long* x) { x[0] = 9; }")["plain"]
    with pytest.raises(ka.LaunchError, match=r"does not call `ka.index\(2\)`(?s:.*)forall\(6\)"):
        plain.forall((2, 3))(out)
    plain.forall((6,))(out)
    assert out[0] == 9


def test_an_index_needs_no_division_and_is_known_not_to_be_negative():
    @ka.kernel
    def clamped(x: ka.MutSlice2D[i64]) -> None:
        row, column = ka.index(2)
        if row < x.shape[0] and column < x.shape[1]:
            x[row, column] = 1

    assert not re.search(r"\b(div|rem)\.|\bcall\b|\btrap\b", clamped.ptx)


@ka.function
def vote() -> bool:
    return ka.warp.any(True)


@ka.function
def flat() -> int:
    return ka.index()


@ka.function(export=True)
def exported() -> int:
    return flat()


def with_barrier(x: ka.MutSlice[i64]) -> None:
    x[flat()] = 1
    ka.syncthreads()


def with_vote(x: ka.MutSlice[i64]) -> None:
    if vote():
        x[ka.index()] = 1


def with_grid_sync(x: ka.MutSlice[i64]) -> None:
    x[ka.index()] = 1
    ka.grid_sync()


def with_two_shapes(x: ka.MutSlice2D[i64]) -> None:
    x[ka.index(2)] = flat()


def with_five_axes(x: ka.MutSlice[i64]) -> None:
    x[0] = ka.index(5)[0]


def with_unknown_axes(x: ka.MutSlice[i64]) -> None:
    x[0] = ka.index(len(x))


def with_export(x: ka.MutSlice[i64]) -> None:
    x[0] = exported()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (with_barrier, r"ka.syncthreads\(\)\n(?s:.*)global_id(?s:.*)with_barrier\[grid, block\]"),
        (with_vote, r"if vote\(\):\n(?s:.*)needs all its threads"),
        (with_grid_sync, r"ka.grid_sync\(\)\n(?s:.*)needs all its threads"),
        (with_two_shapes, r"This is `ka.index\(\)`, and `with_two_shapes` has `ka.index\(2\)`"),
        (with_five_axes, "cannot have 5 axes"),
        (with_unknown_axes, "The number of axes"),
        (with_export, "`exported` is exported"),
    ],
)
def test_what_the_compiler_refuses(function, words):
    with pytest.raises(ka.CompileError, match=words):
        _ = ka.kernel(function).ptx


def test_a_barrier_in_linked_cxx_is_refused_too():
    library = ka.Module.from_cuda("__device__ void wait() { __syncthreads(); }")

    @library.extern
    def wait() -> None: ...

    @ka.kernel
    def linked(x: ka.MutSlice[i64]) -> None:
        x[ka.index()] = 1
        wait()

    with pytest.raises(ka.CompileError, match="needs all its threads"):
        _ = linked.ptx


def test_the_host_has_no_index():
    with pytest.raises(ka.DeviceOnlyError, match="`index` exists only in a running kernel"):
        flat()
