import pytest

import kernelabi as ka
from kernelabi.amd import rocm


def install(home, *files):
    for name in files:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(b"")


@pytest.mark.parametrize(
    ("library", "bitcode"),
    [
        ("lib/libhiprtc.so", "amdgcn/bitcode/ocml.bc"),
        ("lib/libhiprtc.so.6", "lib/amdgcn/bitcode/ocml.bc"),
        ("lib/x86_64-linux-gnu/libhiprtc.so.5", "lib/llvm/lib/clang/19/lib/amdgcn/bitcode/ocml.bc"),
    ],
)
def test_each_way_of_installing_is_found(tmp_path, monkeypatch, library, bitcode):
    home = tmp_path / "röcm [6]"
    install(home, "lib/libhiprtc-builtins.so", library, bitcode)
    monkeypatch.setenv("ROCM_PATH", str(home))
    assert rocm.library("hiprtc", "HIP C++") == home / library
    assert rocm.bitcode("ocml", "`sin`") == home / bitcode


def test_a_conda_environment_is_searched_unless_rocm_path_is_set(tmp_path, monkeypatch):
    install(tmp_path, "conda/lib/libhiprtc.so")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    monkeypatch.delenv("ROCM_PATH", raising=False)
    assert rocm.find_library("hiprtc") == tmp_path / "conda/lib/libhiprtc.so"
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "empty"))
    with pytest.raises(ka.UnsupportedError, match=r"HIP C\+\+ needs .*empty.*`hip-runtime-amd`"):
        rocm.library("hiprtc", "HIP C++")
    with pytest.raises(ka.UnsupportedError, match=r"`sin` needs .*ocml\.bc.*`rocm-device-libs`"):
        rocm.bitcode("ocml", "`sin`")
