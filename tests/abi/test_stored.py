"""What was stored before and since each version: function pointers, `__restrict__`, `ka.index`.

The samples of version 1 were written from `steps.cu` by the first release.
"""

import ctypes as c
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import kernelabi as ka
import typelayout
from kernelabi.tools.cli import main
from tests.abi.stored import spaces
from tests.abi.test_every_path import verdict

STORED = Path(__file__).with_name("stored")


def step_class(number=c.c_float):
    class Step(c.Structure):
        pass

    following = c.CFUNCTYPE(c.c_void_p, c.POINTER(Step), c.c_int)
    apply = c.CFUNCTYPE(c.c_float, number)
    Step._fields_ = [("apply", apply), ("next", following), ("repeats", c.c_int)]
    return Step


@pytest.fixture(scope="module")
def fresh():
    return ka.Module.from_cuda((STORED / "steps.cu").read_text(), arch="sm_80")["run"].signature


@pytest.mark.parametrize("name", ["step_v1", "step_v2", "ctypes_step_v1"])
def test_a_layout_opens_whole_and_equals_a_fresh_one(fresh, name):
    text, is_host = (STORED / f"{name}.json").read_text(), name.startswith("ctypes")
    stored = typelayout.loads(text)
    now = typelayout.of(step_class()) if is_host else fresh.parameters[0].kind.layout
    assert json.loads(typelayout.dumps(stored)) == json.loads(text)
    assert json.loads(text)["version"] == int(name[-1])
    assert {stored} == {now} and not typelayout.compare(stored, now)
    hashes = {typelayout.hash_type_graph(each) for each in (stored, now)}
    assert hashes == {0x7442B535C887B25F}
    assert bool(typelayout.compare(step_class(c.c_double), stored)) == name.endswith("2")


@pytest.mark.runs_kernels
@pytest.mark.parametrize(
    ("version", "expected"), [(1, ["accepted"] * 3), (2, ["refused", "refused", "warned"])]
)
def test_a_table_opens_and_holds_a_launch_to_all_that_it_knows(fresh, version, expected):
    run = ka.Module.load(STORED / f"steps_v{version}.ptx")["run"]
    step, total, x = step_class()(repeats=3), np.zeros(1, "i4"), np.float32([5, 0])
    run[1, 1](step, total, x[:1], x[1:])
    assert (total[0], x[1]) == (3, 5) and run.signature == fresh
    wrong = [(step_class(c.c_double)(), total, x, None), (step, None, x, None), (step, total, x, x)]
    assert [verdict(run.check, *each) for each in wrong] == expected


@pytest.mark.parametrize(("source", "lock"), [("steps.cu", "steps_v1"), ("spaces.py", "spaces_v2")])
def test_a_lockfile_still_guards_its_source_and_is_written_alike(
    tmp_path, monkeypatch, source, lock
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / source, ".")
    shutil.copy(STORED / f"{lock}.lock", "kernelabi.lock")
    for command in (f"check {source} --locked", f"lock {source}"):
        assert CliRunner().invoke(main, command).exit_code == 0
    assert Path("kernelabi.lock").read_text() == (STORED / f"{lock}.lock").read_text()


@pytest.mark.runs_kernels
def test_a_table_of_version_3_opens():
    module = ka.Module.load(STORED / "spaces_v3.ptx")
    x, out = np.arange(6, dtype="i4"), np.zeros((3, 6), "i4")
    module["outer"].forall(out.shape)(x[::-2], x, out)
    np.testing.assert_array_equal(out, np.outer(x[::-2], x))
    module["mirror"].launch(ka.LaunchConfig(3, 2, cooperative=True), x)
    assert x.tolist() == [5, 4, 3, 2, 1, 0]
    for name in ("outer", "mirror"):
        assert module[name].signature == getattr(spaces, name).signature


def test_only_a_table_that_needs_version_3_has_it():
    def stored(function):
        numbers = re.search(r"__kernelabi_table_\w+\[\d+\] = {(.*)}", ka.kernel(function).ptx)[1]
        table = bytes(map(int, numbers.split(",")))
        return table[4], list(json.loads(table[6:-32])["limits"])[5:]

    def dense(x: ka.Slice[ka.i32], y: ka.Slice4D[ka.i32]) -> None: ...
    def strided(x: ka.Slice1D[ka.i32]) -> None: ...

    assert stored(dense) == (1, []) and stored(strided) == (3, [])
    assert stored(spaces.outer.__wrapped__) == (3, ["index_ndim"])
    assert stored(spaces.mirror.__wrapped__) == (3, ["cooperative"])
