"""A stand-in for AMD's runtime, under the real hip-python. See `runtime.h`.

Whatever uses it runs in a process of its own, with `environment()`. There,
`tests.stand_in.controls` steers it as it does the CUDA driver's, and `hip.controls` does the rest.
"""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from kernelabi.amd import rocm
from tests import stand_in

LIBRARY = "libamdhip64.so"


def is_in_use():
    return os.environ.get(stand_in.MARKER, "").endswith(LIBRARY)


@functools.cache
def _built():
    """A folder that is laid out as ROCm is, with the device library of a real one if there is."""
    folder = tempfile.TemporaryDirectory(prefix="kernelabi-stand-in-")
    home = Path(folder.name)
    (home / "lib").mkdir()
    stand_in.build(home / "lib" / LIBRARY, *sorted(Path(__file__).parent.glob("*.c")))
    if maths := rocm.find_bitcode("ocml"):
        (home / "amdgcn").mkdir()
        (home / "amdgcn/bitcode").symlink_to(maths.parent)
    return folder


def environment():
    """For a process whose default device is the stand-in's first GPU."""
    home = _built().name
    return os.environ | {
        "KERNELABI_DEVICE": "hip:0",
        "CUDA_VISIBLE_DEVICES": "0,1",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(stand_in.ROOT), os.getenv("PYTHONPATH")])),
        "ROCM_PATH": home,
        stand_in.MARKER: str(Path(home, "lib", LIBRARY)),
    }


def run(*arguments, **variables):
    """Run Python with these arguments on the stand-in, and capture its output."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment() | variables, capture_output=True, text=True)
