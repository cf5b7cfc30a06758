import ctypes
import shutil
import subprocess
from typing import NamedTuple

import pytest

from kernelabi.dwarf.library import Library


class Native(NamedTuple):
    described: object  # gives the CFunction of a name
    loaded: ctypes.CDLL


@pytest.fixture(scope="module")
def native(request, tmp_path_factory):
    """The test module's SOURCE, built by g++."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    path = tmp_path_factory.mktemp("native") / "libnative.so"
    command = ["g++", "-g", "-O2", "-w", "-shared", "-fPIC", "-xc++", "-", "-o", path]
    subprocess.run(command, input=request.module.SOURCE, text=True, check=True)
    return Native(Library(path).function, ctypes.CDLL(path))
