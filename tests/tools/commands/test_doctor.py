import re

import pytest

from kernelabi.errors import UnsupportedError
from kernelabi.nvidia import nvcc, nvrtc, toolkit
from kernelabi.tools.commands import releases
from kernelabi.tools.commands.releases import CudaRelease, Releases
from tests import stand_in
from tests.stand_in import hip


def test_what_is_optional_comes_with_advice(folder, monkeypatch):
    monkeypatch.setattr(nvcc, "find", lambda: None)
    report = folder.run("doctor")
    assert re.search(r"absent +nvcc .*\n.*needs g\+\+", report)
    assert {"NVRTC", "nvJitLink", "libdevice", "cache"} <= set(re.findall(r"ok +(\w+)", report))


def test_a_broken_compiler_is_a_failure(folder, monkeypatch):
    def load():
        raise UnsupportedError("libnvrtc.so.13 was not found")

    monkeypatch.setattr(nvcc, "find", lambda: None)
    monkeypatch.setattr(nvrtc, "_load", load)
    assert re.search(r"BROKEN +NVRTC +libnvrtc.*\n.*pip install", folder.run("doctor", status=2))


def test_gpus_are_listed():
    assert "cuda:0 (sm_86), cuda:1 (sm_86)" in stand_in.run("-m", "kernelabi", "doctor").stdout


def test_amds_gpus_and_runtime_are_listed():
    done = hip.run("-m", "kernelabi", "doctor")
    assert "hip:0 (gfx942), hip:1 (gfx1100)" in done.stdout and done.returncode == 0
    assert re.search(r"ok +HIP +6\.3, .*libamdhip64.so\nok +ld.lld", done.stdout)


def test_a_driver_behind_the_wheels_is_explained(folder, monkeypatch):
    later = CudaRelease(toolkit.major_release() + 1, 0)
    found = Releases(driver=CudaRelease(12, 4), nvrtc=later, ptxas=later)
    monkeypatch.setattr(nvcc, "find", lambda: None)
    monkeypatch.setattr(releases, "installed", lambda: found)
    report = folder.run("doctor", status=2)
    assert f"BROKEN   The driver is for CUDA 12.4, too old for NVRTC {later}" in report
    assert re.search(r"Fix:\n +.*pip install 'cuda-toolkit\[.*\]==12\.\*'", report)


@pytest.mark.parametrize(
    ("changes", "words", "is_fatal", "major"),
    [
        ({"ptxas": (13, 0)}, "NVRTC 13.5 writes PTX that ptxas 13.0 cannot read", True, 13),
        ({"nvjitlink": (13, 0)}, "nvJitLink 13.0 cannot link", False, 13),
        ({"headers": (12, 9)}, "headers of CUDA 12.9", True, 13),
        ({"bindings": (12, 9)}, "cuda-bindings 12.9", False, 13),
        ({"cupy": 12}, "CuPy is built for CUDA 12", False, 12),
    ],
)
def test_a_mix_comes_with_the_command_that_mends_it(changes, words, is_fatal, major):
    parts = ("bindings", "nvrtc", "headers", "ptxas", "nvjitlink")
    sound = Releases(CudaRelease(13, 0), **dict.fromkeys(parts, CudaRelease(13, 5)))
    assert not list(releases.conflicts(sound))
    changes = {name: v if name == "cupy" else CudaRelease(*v) for name, v in changes.items()}
    (conflict,) = releases.conflicts(sound._replace(**changes))
    assert words in conflict.problem and conflict.is_fatal == is_fatal
    assert f"]=={major}.*" in conflict.fix


def test_releases_are_those_of_the_wheels():
    found, wheels = releases.installed(), toolkit.wheels()
    suffix = "-cu12" * (toolkit.major_release() == 12)
    parts = {"nvrtc": found.nvrtc, "runtime": found.headers, "nvcc": found.ptxas}
    for name, release in parts.items():
        assert wheels[f"nvidia-cuda-{name}{suffix}"].startswith(f"{release}.")
