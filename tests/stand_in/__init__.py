"""A stand-in for the CUDA driver, under the real cuda-python. See `driver.h`.

A process can load only one `libcuda.so.1`, so whatever uses the stand-in runs in a process of its
own, with `environment()`. There, `tests.stand_in.controls` steers it.
"""

import functools
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMPILER = os.environ.get("CC", "cc")
MARKER = "KERNELABI_STAND_IN"  # the library's path, in a process that uses it


def _in_wheels(name):
    """The path of a file of NVIDIA's wheels, or None."""
    wheels = (d for d in importlib.metadata.distributions() if d.name.startswith("nvidia-cuda-"))
    return next((f.locate() for d in wheels for f in d.files or () if f.name == name), None)


def _forms(include):
    """The rows of `FORMS` in `calls.c`."""
    text = "".join(path.read_text() for path in include.glob("cuda*Typedefs.h"))
    forms = sorted(set(re.findall(r"\*PFN_(\w+)_v(\d+)(_pt\w\w)?\)", text)))
    return "".join(f'{{"{name}", {since}, {int(bool(own))}}},\n' for name, since, own in forms)


def build(library, *more_sources):
    """Compile the stand-in into this file, with any further sources that build on it."""
    if not shutil.which(COMPILER):
        raise unittest.SkipTest("the stand-in driver needs a C compiler")
    include, ptxas = _in_wheels("cuda.h").parent, _in_wheels("ptxas") or shutil.which("ptxas")
    library.with_name("forms.h").write_text(_forms(include))
    subprocess.run(
        [
            COMPILER,
            *("-shared", "-fPIC", "-O1", "-fno-strict-aliasing", "-pthread"),
            f"-Wl,-Bsymbolic,-soname,{library.name}",
            *(f"-I{include}", f"-I{library.parent}", f'-DPTXAS="{ptxas or ""}"'),
            *sorted(Path(__file__).parent.glob("*.c")),
            *more_sources,
            *("-ldl", "-o", library),
        ],
        check=True,
    )


@functools.cache
def _built():
    folder = tempfile.TemporaryDirectory(prefix="kernelabi-stand-in-")
    build(Path(folder.name, "libcuda.so.1"))
    return folder


def environment():
    """For a process whose default device is the stand-in's first GPU."""
    library = os.environ.get(MARKER) or str(Path(_built().name, "libcuda.so.1"))
    variables = os.environ | {"KERNELABI_DEVICE": "", "CUDA_VISIBLE_DEVICES": "0,1"}
    for name, first in (("LD_LIBRARY_PATH", Path(library).parent), ("PYTHONPATH", ROOT)):
        variables[name] = os.pathsep.join(filter(None, [str(first), variables.get(name)]))
    return variables | {MARKER: library}


def run(*arguments, **variables):
    """Run Python with these arguments on the stand-in, and capture its output."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment() | variables, capture_output=True, text=True)
