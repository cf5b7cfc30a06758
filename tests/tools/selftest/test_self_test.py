import getpass
import re
from pathlib import Path

import pytest

from kernelabi.tools.selftest import report, supervisor
from kernelabi.tools.selftest.results import Outcome, Result
from kernelabi.tools.selftest.suite import CHECKS
from tests import stand_in
from tests.stand_in import hip

TROUBLE = """
import ctypes, faulthandler, time
from kernelabi.tools.selftest.results import Result

def hang():
    faulthandler.dump_traceback_later(0.1, exit=True)  # The worker's own limit, made short.
    time.sleep(100)

CHECKS = {
    "crash": lambda: ctypes.string_at(8),
    "hang": hang,
    "raise": lambda: 1 / 0,
    "sound": lambda: [Result("sum", 1 + 1, 2)],
}
"""


def test_the_cpu_device_passes_and_a_gpu_that_executes_nothing_does_not():
    done = stand_in.run("-m", "kernelabi", "doctor", "--self-test", CUDA_VISIBLE_DEVICES="0")
    rows = {name: re.search(rf"{re.escape(name)} +(\w+) +(\w+)", done.stdout) for name in CHECKS}
    for name, row in rows.items():
        if not name.startswith(("CuPy", "PyTorch")):
            assert row.groups() == ("ok", "WRONG"), done.stdout
    assert done.returncode == 1 and "NOT PASSED" in done.stdout
    assert "Stand-in GPU 0" in done.stdout and "stay on the Python path" not in done.stdout


@pytest.mark.rocm
def test_an_amd_gpu_skips_what_is_cudas_and_launches_the_rest():
    done = hip.run("-m", "kernelabi", "doctor", "--self-test", CUDA_VISIBLE_DEVICES="0")
    for name in CHECKS:
        is_cudas = re.search(r"C\+\+|Graphs|native|CuPy|PyTorch", name)
        assert re.search(
            rf"{re.escape(name)} +\w+ +{'skipped' if is_cudas else 'WRONG'}", done.stdout
        )
    assert "hip:0    Stand-in GPU 0, gfx942" in done.stdout and "for CUDA alone" in done.stdout


def test_the_checks_after_a_crash_or_a_hang_still_run(tmp_path, monkeypatch):
    (tmp_path / "trouble.py").write_text(TROUBLE)
    monkeypatch.syspath_prepend(tmp_path)
    outcomes = supervisor.run_checks("trouble", "cpu", tmp_path)
    assert [each.status for each in outcomes.values()] == ["CRASHED", "HUNG", "FAILED", "ok"]
    text, passed = report.describe({"cpu": outcomes})
    assert not passed
    assert all(word in text for word in ("Segmentation fault", "in hang", "ZeroDivisionError"))


def test_a_device_that_cannot_start_is_reported_once(tmp_path):
    outcomes = supervisor.run_checks("kernelabi.tools.selftest.suite", "cuda:99", tmp_path)
    text, passed = report.describe({"cpu": {}, "cuda:99": outcomes})
    assert not passed and text.count("There is no cuda:99") == 1


def test_a_process_that_cannot_end_itself_is_killed():
    assert supervisor.python(["-c", "while True: pass"], 0.1).as_outcome().status == "HUNG"


def test_what_numpy_cannot_judge_is_compared_with_the_cpu_device():
    def verdict(on_gpu):
        found = {"cpu": 0.5, "cuda:0": on_gpu}
        return report.describe(
            {d: {"k": Outcome("ok", (), (Result("x", [v]),))} for d, v in found.items()}
        )

    assert verdict(0.5)[1]
    text, passed = verdict(0.5000001)
    assert not passed and "is 0.5000001, where 0.5 is the CPU device's" in text


def test_the_report_names_no_user(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(Path, "home", lambda: Path("/srv/lovelace"))
    text = r"/srv/lovelace/.cache /scratch/ada/x /tmp/pytest-of-ada /home/eve/y C:\Users\Eve\z ok"
    assert report.anonymous(text).split() == [
        *("~/.cache", "/scratch/<user>/x", "/tmp/pytest-of-<user>", "/home/<user>/y"),
        *(r"C:\Users\<user>\z", "ok"),
    ]
