"""`kernelabi run` and `pytest --kernelabi`, as whole processes on the CPU device."""

import json
import os
import subprocess
import sys

import pytest

LAUNCHING = """
import cupy as cp
def launch(value):
    cp.RawKernel('extern "C" __global__ void gain(float by) {}', "gain")((1,), (1,), (value,))
"""
SURROUNDINGS = """
import __main__, atexit, os, sys, threading
print(sys.argv, sys.path[0], __name__, __file__, __package__, vars(__main__) is globals())
print(sorted(globals()))
threading.Timer(0.01, lambda: print("thread", sys.modules["__main__"] is __main__)).start()
atexit.register(print, "at exit")
sys.exit(7)
"""


def python(*arguments):
    variables = os.environ | {"KERNELABI_DEVICE": "cpu"}
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=variables
    )
    return done.returncode, done.stdout, done.stderr


def run(*arguments):
    return python("-m", "kernelabi", "run", *arguments)


@pytest.fixture(autouse=True)
def launching(folder):
    folder["launching.py"] = LAUNCHING


@pytest.mark.parametrize("program", [["my app/tool.py"], ["-m", "package"], ["package"]])
def test_a_program_meets_what_it_would_under_python(folder, program):
    folder["my app/tool.py"] = folder["package/__main__.py"] = SURROUNDINGS
    command = [*program, "-m", "--format", "--", "-o"]
    status, output, report = run(*command)
    assert (status, output) == python(*command)[:2]
    assert "Nothing was verified" in report


@pytest.mark.parametrize("has_table", [True, False])
def test_kernelabis_own_launches_count_as_verified(folder, has_table):
    folder["app.py"] = f"""
        import numpy as np, kernelabi as ka
        from kernelabi.runtime.launch import submission
        module = ka.Module.from_cuda('extern "C" __global__ void gain(float by) {{}}')
        if not {has_table}:
            bare = ".version 8.0 .target sm_80 .address_size 64 .entry gain(.param .f32 a) {{ret;}}"
            module = ka.Module.from_ptx(bare, allow_unverified=True)
        module["gain"][1, 1](np.float32(1))
        print(submission.verify.__name__)
    """
    status, output, report = run("app.py")
    assert status == 0
    assert ("Verified the arguments of kernelabi's own kernels." in report) == has_table
    assert ("Nothing was verified" in report) == ("Verified nothing" in report) != has_table
    assert (output == "verify\n") == has_table  # Later launches pay nothing.


def test_a_wrong_launch_ends_the_program_at_its_line(folder):
    folder["app.py"] = "from launching import launch\nlaunch(0.5)\nprint('went on')"
    status, output, report = run("app.py")
    assert (status, output) == (1, "")
    traceback, finding = report.split("launching.py:4: error[launch-mismatch]")
    assert 'app.py", line 2' in traceback and "kernelabi/" not in traceback
    assert "by = np.float32(by)" in finding


def test_a_swallowed_error_still_fails_the_run(folder):
    folder["app.py"] = """
        import launching, os
        try:
            launching.launch(0.5)
        except Exception:
            print("ok")
        os._exit(0)
    """
    status, output, report = run("app.py")
    assert (status, output) == (1, "ok\n") and "`by`" in report


def test_keep_going_records_each_line_once(folder):
    folder["app.py"] = """
        import os
        from launching import cp, launch
        for value in (0.5, 0.25, cp.float32(1)):
            launch(value)
        os.chdir("/")
        print("went on")
    """
    status, output, errors = run("--keep-going", "--format", "json", "-o", "out.json", "app.py")
    assert (status, output) == (1, "went on\n")
    assert errors.count("A wrong call goes ahead at line 4 of launching.py.") == 1
    report = json.loads(folder["out.json"])
    assert [(f["file"], f["line"]) for f in report["findings"]] == [("launching.py", 4)]
    assert "Verified 1 launch." in report["summary"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_are_guarded_and_heard(folder, method):
    folder["app.py"] = f"""
        import multiprocessing
        from launching import cp, launch
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                pool.map(launch, [cp.float32(1)] * 3)
                pool.apply_async(launch, (0.5,)).wait()
    """
    status, _, report = run("app.py")
    assert status == 1 and "Verified 3 launches." in report and "`by`" in report


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["python", "app.py"], "no such script"), (["-o", "launching.py", "launching.py"], "replace")],
)
def test_a_wrong_command_is_refused(folder, arguments, words):
    assert words in folder.run(f"run {' '.join(arguments)}", status=2)


SUITE = """
import unittest, pytest
from launching import cp, launch

@pytest.fixture
def decomposed():
    cp.cuda.cutensor.contraction()

def test_right():
    launch(cp.float32(1))

def test_wrong():
    launch(0.5)

def test_unsupported_in_a_fixture(decomposed):
    pass

class Case(unittest.TestCase):
    def test_unsupported(self):
        cp.cuda.cutensor.contraction()
"""


def test_pytest_fails_the_wrong_test_and_skips_what_is_unsupported_even_in_a_worker(folder):
    folder["conftest.py"] = "import cupy; cupy.cuda.Device(0).compute_capability"
    folder["test_suite.py"] = SUITE
    folder["test_import.py"] = "import cupy; cupy.cuda.cutensor.contraction()"
    status, output, _ = python("-m", "pytest", "--kernelabi", "-q", "-n", "1")
    assert status == 1 and "1 failed, 1 passed, 3 skipped" in output, output
    assert output.count("kernelabi: Verified 1 launch.") == 1


def test_run_hands_its_options_to_pytest(folder):
    folder["test_suite.py"] = SUITE
    options = ["--keep-going", "--format", "sarif", "-o", "out.sarif"]
    status, output, _ = run(*options, "-m", "pytest", "-q", "-k", "wrong")
    assert status == 1 and "1 passed" in output and "`by`" in output
    assert json.loads(folder["out.sarif"])["runs"][0]["results"][0]["ruleId"] == "launch-mismatch"


def test_without_the_flag_pytest_loads_next_to_nothing(folder):
    folder["test_modules.py"] = """
        import sys
        def test():
            ours = {name for name in sys.modules if name.startswith("kernelabi")}
            assert ours == {"kernelabi", "kernelabi.tools", "kernelabi.tools.pytest_plugin"}
    """
    assert python("-m", "pytest", "-q")[0] == 0
