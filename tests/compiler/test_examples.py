"""The examples check their own results. Under the sanitizer they must also be free of races."""

import runpy
import zlib
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "words"),
    [("matmul", "agrees"), ("reduction", "add_up<i64>: 499999500000"), ("nbody", "step 20")],
)
def test_an_example_runs_clean(name, words, monkeypatch, capsys):
    monkeypatch.setenv("KERNELABI_DEVICE", "cpu+sanitize")
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert words in capsys.readouterr().out


@pytest.fixture
def draw(tmp_path, monkeypatch):
    def picture(name, *options):
        monkeypatch.syspath_prepend(EXAMPLES)
        runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](tmp_path / "drawn.png", *options)
        data = (tmp_path / "drawn.png").read_bytes()
        rows = np.frombuffer(zlib.decompress(data.partition(b"IDAT")[2]), np.uint8)
        height = int.from_bytes(data[20:24])
        return rows.reshape(height, -1)[:, 1:].reshape(height, -1, 3)

    return picture


def test_the_ray_tracer_paints_a_red_sphere_under_a_blue_sky(draw):
    picture = draw("ray_tracer")
    assert (picture[0, 0].argmax(), picture[230, 130].argmax()) == (2, 0)


def test_the_path_tracer_paints_a_red_wall_and_a_green_one(draw):
    picture = draw("path_tracer", 48, 16)
    left, right = (
        picture[16:32, columns].mean(axis=(0, 1)) for columns in (slice(4), slice(44, 48))
    )
    assert (left.argmax(), right.argmax()) == (0, 1)


def test_the_smoke_rises(draw):
    early, late = (draw("fluid", 48, steps).max(axis=(1, 2)) > 60 for steps in (5, 60))
    assert 0 < early.sum() < late.sum() and late.argmax() < early.argmax()
