"""Whole processes on the stand-in for AMD's runtime, without any, and on the real one."""

import ctypes.util
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from kernelabi.amd import rocm
from kernelabi.devices import hip as package
from kernelabi.devices.hip import discovery
from tests import stand_in
from tests.stand_in import hip

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="hip-python is for Linux")

BEHAVIOUR = [
    stand_in.ROOT / "tests/runtime" / part for part in ("memory/test_arrays.py", "test_streams.py")
]
PRELUDE = """
import os, sys
import kernelabi as ka

def report(action):
    try:
        print(action(), flush=True)
    except ka.Error as error:
        print(type(error).__name__, error, flush=True)
"""
NO_RUNTIME = {"ROCM_PATH": str(Path(__file__).parent), "LD_LIBRARY_PATH": ""}


def run(program, **variables):
    result = hip.run("-c", PRELUDE + textwrap.dedent(program), **variables)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_tests_that_need_a_runtime():
    options = (
        "-q",
        "-m",
        "not runs_kernels",
        "-p",
        "tests.stand_in.plugin",
        "-p",
        "no:cacheprovider",
    )
    result = hip.run("-m", "pytest", *options, Path(__file__).parent / "driven", *BEHAVIOUR)
    assert result.returncode == 0, result.stdout + result.stderr


def test_an_amd_gpu_is_the_default_where_there_is_no_other():
    program = """
        from kernelabi.runtime.device import default_target
        print(ka.device().name, ka.gpu_count("hip"), default_target())
        print(ka.device("cuda:0" if ka.gpu_count() else "cpu").name)
        report(lambda: ka.gpu_count("amd"))
        report(lambda: ka.device("hip:2"))
    """
    assert run(program, KERNELABI_DEVICE="").splitlines() == [
        "hip:0 2 gfx942",
        "cpu",
        "LaunchError `platform` is one of ['cuda', 'hip'], not 'amd'.",
        "LaunchError There is no hip:2. HIP finds 2 GPUs. Use one of ['cpu', 'hip:0', 'hip:1'].",
    ]


def test_both_vendors_work_side_by_side():
    program = """
        import numpy as np
        print(ka.device().name)
        there = ka.to_device(ka.to_device(np.arange(3)), device="hip:1")
        print(ka.to_device(there, device="cuda:1").to_numpy())
        report(lambda: ka.Stream("hip:0").wait(ka.Event("cuda:0")))
        report(lambda: ka.Stream.wrap((cudas := ka.Stream()).handle, "hip:0"))
    """
    folder = stand_in.environment()["LD_LIBRARY_PATH"]
    default, copied, *refusals = run(program, KERNELABI_DEVICE="", LD_LIBRARY_PATH=folder).split(
        "\n"
    )
    assert (default, copied) == ("cuda:0", "[0 1 2]")
    assert "belongs to cuda:0, and hip:0 cannot" in refusals[0] and "a HIP stream" in refusals[1]


def test_a_forked_child_is_told_why_it_cannot_use_the_gpu():
    printed = run("""
        x = ka.zeros(2, ka.u8)
        if not os.fork():
            report(x.to_numpy)
            report(lambda: ka.zeros(2, ka.u8, device="cpu").to_numpy())
            sys.exit()
        print(os.wait()[1], x.to_numpy())
    """)
    assert re.fullmatch(r"DriverError HIP does not survive a fork.*\n\[0 0\]\n0 \[0 0\]\n", printed)


def test_an_old_runtime_is_an_error_and_no_fallback():
    program = """
        from tests.stand_in.hip.controls import settings
        settings.version = 50731921
        report(ka.device)
    """
    assert "is HIP 5.7, and kernelabi needs 6.0" in run(program, KERNELABI_DEVICE="")


def test_without_the_binding_it_says_what_to_install():
    printed = run("sys.modules['rocm'] = None; print(ka.gpu_count('hip')); report(ka.device)")
    assert re.match(r"0\nLaunchError There is no hip:0\. .*pip install 'kernelabi\[hip\]'", printed)


@pytest.mark.skipif(bool(ctypes.util.find_library("amdhip64")), reason="the system has ROCm")
def test_without_rocm_it_says_what_to_install():
    printed = run("report(ka.device)", **NO_RUNTIME)
    assert "needs ROCm's libamdhip64" in printed and "`hip-runtime-amd`" in printed


def test_a_runtime_that_cannot_be_loaded_is_named(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / hip.LIBRARY).write_text("damaged")
    printed = run("report(ka.device)", ROCM_PATH=str(tmp_path))
    assert f"{tmp_path}/lib/{hip.LIBRARY} cannot be loaded" in printed


@pytest.mark.parametrize("is_imported", [False, True])
def test_pytorchs_own_runtime_is_shared(tmp_path, is_imported):
    bundled = tmp_path / "torch/lib" / hip.LIBRARY
    bundled.parent.mkdir(parents=True)
    shutil.copy(hip.environment()[stand_in.MARKER], bundled)
    (tmp_path / "torch/__init__.py").write_text(f"import ctypes; ctypes.CDLL({str(bundled)!r})")
    program = f"""
        sys.path.insert(0, {str(tmp_path)!r})
        {"import torch" if is_imported else "del os.environ['ROCM_PATH']"}
        ka.zeros(1, ka.u8)
        print(*{{line.split()[-1] for line in open("/proc/self/maps") if "amdhip64" in line}})
    """
    assert run(program) == f"{bundled}\n"


@pytest.mark.parametrize(
    ("exists", "may_open", "words"),
    [(False, False, "container"), (True, False, "`render`"), (True, True, "HIP_VISIBLE_DEVICES=7")],
)
def test_what_hides_the_gpus_is_named(tmp_path, monkeypatch, exists, may_open, words):
    monkeypatch.setattr(discovery.library, "load", lambda: None)
    monkeypatch.setattr(discovery, "KERNEL_DRIVER", tmp_path if exists else tmp_path / "kfd")
    monkeypatch.setattr(os, "access", lambda path, mode: may_open)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "7")
    assert words in discovery.why_none()


def on_the_real_runtime(program):
    folder = str(rocm.find_library("amdhip64").parent)
    variables = os.environ | {"KERNELABI_DEVICE": "", "LD_LIBRARY_PATH": folder}
    variables |= {"ROCR_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout


@pytest.mark.rocm
def test_the_real_runtime_without_a_gpu_leaves_the_cpu_device():
    printed = on_the_real_runtime("""
        print(ka.device().name, ka.gpu_count("hip"))
        report(lambda: ka.device("hip:0"))
    """)
    reason = "(There is no /dev/kfd|This user may not open|HIP shows only)"
    assert re.match(rf"cpu 0\nLaunchError There is no hip:0\. {reason}.*\['cpu'\]", printed)


@pytest.mark.rocm
def test_the_real_runtime_has_every_call_that_the_device_or_the_stand_in_has():
    sources = [path.read_text() for path in Path(package.__file__).parent.glob("*.py")]
    made = set(
        re.findall(r'(?:runtime\.(?:answer\("|with_enum\(")?|hip\.)(hip\w+)[(",]', "".join(sources))
    )
    listed = subprocess.check_output(["nm", "-D", hip.environment()[stand_in.MARKER]], text=True)
    imitated = set(re.findall(r" T (hip\w+)", listed))
    assert made - imitated == {"hipGetDeviceProperties", "hipError_t"}  # The first ends in R0600.
    printed = on_the_real_runtime(f"""
        from kernelabi.devices.hip import library
        print([name for name in {imitated} if not hasattr(library.load().native, name)])
    """)
    assert printed == "[]\n" and len(imitated) > 30
