import pickle

import numpy as np
import pytest

import kernelabi as ka
from tests.compiler.cells import run_cell

USES = """
    from kernelabi import warp_size
    SHAPE, SETTINGS = (2, ka.warp_size), {"width": ka.warp_size}

    @ka.function
    def halved(width: ka.ConstExpr[int] = warp_size) -> int:
        return width // 2

    @ka.kernel
    def k(out: ka.MutSlice[i64]):
        partial, tile = ka.shared(1024 // ka.warp_size, f32), ka.shared(SHAPE, f32)
        out[0], out[1], out[2] = warp_size, len(partial), tile.size
        out[3], out[4] = halved(), SETTINGS["width"]
        for _ in range(ka.warp_size):
            out[5] += 1
        if ka.warp_size == 16:
            out[0] = "never checked"
"""


@pytest.mark.runs_kernels
def test_warp_size_acts_as_a_literal():
    out, width = np.zeros(6, np.int64), ka.device().warp_size
    run_cell(USES).k[1, 1](out)
    assert out.tolist() == [width, 1024 // width, 2 * width, width // 2, width, width]


@pytest.mark.parametrize("use", ["int(w)", "range(w)", "2 * w", "w - 1", "w == 32", "1 << w"])
def test_the_host_is_sent_to_a_device_for_its_value(use):
    with pytest.raises(ka.DeviceOnlyError, match=r"ka\.device\(\)\.warp_size"):
        eval(use, {"w": ka.warp_size})


def test_it_survives_pickling():
    assert pickle.loads(pickle.dumps(ka.warp_size)) is ka.warp_size
