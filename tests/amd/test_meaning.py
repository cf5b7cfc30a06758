"""What the lowering for AMD computes, on a model of wavefronts. numpy gives the expected values."""

import runpy
import struct
from pathlib import Path

import numpy as np
import pytest

from tests.amd.wavefronts import Launch
from tests.compiler.cells import kernel_of, run_cell

both_widths = pytest.mark.parametrize(("arch", "width"), [("gfx942", 64), ("gfx1100", 32)])


@both_widths
def test_positions_come_from_registers_and_hidden_arguments(arch, width):
    body = """
        t, b, n, g = ka.thread_idx, ka.block_idx, ka.block_dim, ka.grid_dim
        i = (ka.global_id(2) * ka.global_size(1) + ka.global_id(1)) * ka.global_size()
        for k, value in enumerate((t.x, t.y, t.z, b.x, b.y, b.z, ka.lane_id(), ka.warp_size)):
            out[8 * (i + ka.global_id()) + k] = value
    """
    grid, block = (1, 2, 3), (7, 5, 2)
    out = np.zeros((6, 10, 7, 8), np.int64)
    Launch(kernel_of("out: ka.MutSlice[i64]", body), arch, grid, block, out.reshape(-1))
    z, y, x = np.indices(out.shape[:3])
    lane = (x + 7 * (y % 5 + 5 * (z % 2))) % width
    expected = [x, y % 5, z % 2, 0 * x, y // 5, z // 2, lane, 0 * x + width]
    assert (out == np.stack(expected, axis=-1)).all()


@both_widths
def test_shuffles_stay_within_the_wavefront(arch, width):
    body = """
        i = ka.thread_idx.x
        value, w = x[i], ka.warp
        moved = w.shuffle(value, i * 5 - 9), w.shuffle_up(value, 3), w.shuffle_down(value, 19)
        out[4 * i], out[4 * i + 1], out[4 * i + 2] = moved
        out[4 * i + 3] = w.shuffle_xor(value, ka.warp_size // 2 + 1)
    """
    x, out = np.random.default_rng(0).random(128), np.zeros((128, 4))
    Launch(kernel_of("x: ka.Slice[f64], out: ka.MutSlice[f64]", body), arch, 1, 128, x, out.ravel())
    i = np.arange(128)
    lane = i % width
    up, down = np.where(lane < 3, lane, lane - 3), np.where(lane + 19 < width, lane + 19, lane)
    sources = np.stack([(i * 5 - 9) % width, up, down, lane ^ (width // 2 + 1)], axis=1)
    assert (out == x[(i - lane)[:, None] + sources]).all()


@both_widths
def test_votes_count_the_lanes_that_exist_and_that_the_mask_names(arch, width):
    body = """
        i, w = ka.thread_idx.x, ka.warp
        thirds, odd = w.ballot(i % 3 == 0), w.ballot(i % 2 == 1, mask=0xFFFFFFFF)
        half = odd if i % 2 else ~odd
        votes = w.all(i < 100), w.all(i < 40, 2**64 - 1), w.any(i == 40), w.all(i % 2 == 1, half)
        for k, vote in enumerate(votes):
            out[6 * i + k] = u64(vote)
        out[6 * i + 4], out[6 * i + 5] = thirds, w.ballot(i % 3 == 0, half)
    """
    out = np.zeros((100, 6), np.uint64)
    Launch(kernel_of("out: ka.MutSlice[u64]", body), arch, 1, 100, out.ravel())
    for i, found in enumerate(out.tolist()):
        lanes = range(100)[i - i % width :][:width]
        thirds = {n: 1 << n % width for n in lanes if n % 3 == 0}
        own = sum(bit for n, bit in thirds.items() if n % 2 == i % 2)
        assert found == [True, max(lanes) < 40, 40 in lanes, i % 2, sum(thirds.values()), own]


@both_widths
def test_the_example_of_a_reduction_suits_both_widths(arch, width):
    add_up = runpy.run_path(str(Path(__file__).parents[2] / "examples/reduction.py"))["add_up"]
    x, total = np.arange(1000) ** 2, np.zeros(1, np.int64)
    Launch(add_up.specialize(np.int64), arch, 1, 256, x, total)
    assert total[0] == x.sum()


FAULTS = """
    @ka.function
    def depth(x: ka.Slice[i64], i: int, trail: ka.MutSlice[i64]) -> int:
        found = 1 + depth(x, x[i], trail) if x[i] else 0
        ka.atomic.add(trail, 0, 1)
        return found

    @ka.kernel
    def k(x: ka.Slice[i64], out: ka.MutSlice[i64], trail: ka.MutSlice[i64]):
        i, seen = ka.thread_idx.x, ka.shared(8, i64)
        seen[i] = 0
        seen[i] = 1 + depth(x, i, trail)
        ka.syncthreads()
        out[i] = 100 // seen[(i + 1) % 8]
"""


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_a_fault_in_a_recursion_stops_its_own_lane_and_is_the_one_reported(arch):
    x, out, trail = np.array([0, 0, 1, 2, 3, 77, 0, 0]), np.full(8, -1), np.zeros(1, np.int64)
    fault = Launch(run_cell(FAULTS).k, arch, 1, 8, x, out, trail).fault
    assert (fault.line, fault.thread[0], fault.first, fault.second) == (3, 5, 77, 8)
    assert fault.text.startswith(b"out-of-bounds\nindex {0} is outside")
    # Lane 4 then divides by the zero that lane 5 left behind.
    assert out.tolist() == [100, 50, 33, 25, -1, -1, 100, 100]
    assert trail[0] == 1 + 1 + 2 + 3 + 4 + 1 + 1


NESTED_FAULTS = """
    class Tally(ka.Struct):
        draws: i64

        @ka.function(mutates=("self", "rng"))
        def draw(self, rng: ka.random.Philox, limit: int) -> ka.Vec2[i64]:
            self.draws += 1
            drawn = rng.integer(0, limit)
            self.draws += 10
            return ka.Vec2[i64](1, limit + 0 * drawn)

    @ka.kernel
    def k(x: ka.Slice[i64], out: ka.MutSlice[i64]):
        i, tallies, sums = ka.thread_idx.x, ka.shared(8, Tally), ka.shared(1, ka.Vec2[i64])
        tallies[i], sums[0], rng = Tally(0), ka.Vec2[i64](0, 0), ka.random.Philox(0, i)
        ka.syncthreads()
        ka.atomic.add(sums, 0, tallies[i].draw(rng, x[i]))
        ka.syncthreads()
        out[i], out[8], out[9] = tallies[(i + 1) % 8].draws, sums[0].x, sums[0].y
"""


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_a_fault_in_the_library_leaves_a_mutation_half_done_and_has_the_users_line(arch):
    x, out = np.array([1, 2, 3, 0, 5, 6, 7, 8]), np.full(10, -1)
    fault = Launch(run_cell(NESTED_FAULTS).k, arch, 1, 8, x, out).fault
    assert (fault.line, fault.thread[0], fault.file[:5]) == (7, 3, b"<cell")
    assert out.tolist() == [11, 11, 1, -1, 11, 11, 11, 11, 7, x.sum()]


def test_a_kernels_only_check_stops_only_the_lanes_that_fail_it():
    x, kernel = np.zeros(70, np.int64), kernel_of("x: ka.MutSlice[i64]", "x[ka.global_id()] = 1")
    fault = Launch(kernel, "gfx90a", 1, 64, x[:63]).fault
    assert (fault.line, fault.thread[0], x.sum()) == (3, 63, 63)


def test_print_sends_the_format_and_then_each_value():
    body = 'print(f"{n} {n > 0}", -n, f"{n:.2f}")'
    (message,) = Launch(kernel_of("n: int", body), "gfx942", 1, 1, 3).printed
    form, three = b"%lld %s %lld %.2f\n\0", struct.pack("d", 3)
    assert message == [form, 3, b"True\0", 2**64 - 3, int.from_bytes(three, "little")]


def test_reciprocal_roots_and_conversions_hold_at_the_ends_of_their_ranges():
    body = "i = ka.thread_idx.x\nroots[i], whole[i] = ka.math.rsqrt(x[i]), i32(x[i])"
    kernel = kernel_of("x: ka.Slice[f32], roots: ka.MutSlice[f32], whole: ka.MutSlice[i32]", body)
    x = np.array([2.0**-148, 2.0**-126, 6.25, 2.0**126], np.float32)
    roots, whole = np.zeros(4, np.float32), np.zeros(4, np.int32)
    Launch(kernel, "gfx942", 1, 4, x, roots, whole)
    assert (roots == 1 / np.sqrt(x)).all()
    assert whole.tolist() == [0, 0, 6, 2**31 - 1]


@both_widths
def test_the_library_combines_warps_and_blocks_whose_last_warp_is_short(arch, width):
    body = """
        i = ka.thread_idx.x + ka.block_dim.x * ka.thread_idx.y
        value, odd = x[i], ka.warp.ballot(i % 2 == 1)
        in_warp = ka.warp.sum(value), ka.warp.max(value, odd if i % 2 else ~odd)
        out[5 * i], out[5 * i + 1] = in_warp
        out[5 * i + 2], out[5 * i + 3] = ka.block.min(value), ka.block.sum(value)
        out[5 * i + 4] = ka.block.exclusive_sum(value)
    """
    x, out = np.random.default_rng(0).integers(-999, 999, 70, np.int32), np.zeros((70, 5), np.int32)
    kernel = kernel_of("x: ka.Slice[i32], out: ka.MutSlice[i32]", body)
    Launch(kernel, arch, 1, (10, 7), x, out.ravel())
    for i, found in enumerate(out.tolist()):
        warp = x[i - i % width :][:width]
        assert found == [warp.sum(), warp[i % 2 :: 2].max(), x.min(), x.sum(), x[:i].sum()]
