"""Runs the hooks' tests against the real CuPy and cuda.core, on the stand-in driver."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests import stand_in


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is a Linux library")
@pytest.mark.skipif(os.environ["KERNELABI_DEVICE"].startswith("cuda"), reason="a GPU is better")
def test_the_hooks_on_the_real_libraries():
    paths = [Path(__file__).with_name(f"test_{name}.py") for name in ("cupy", "cuda_core")]
    options = ["-q", "-rs", "-m", "not runs_kernels", "-p", "no:cacheprovider"]
    result = stand_in.run("-m", "pytest", *options, *paths)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"\d+ passed", result.stdout) and "skipped" not in result.stdout
