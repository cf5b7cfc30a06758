"""Links an object file into a code object, with the LLD that the ziglang package holds."""

from __future__ import annotations

import importlib.util
import subprocess
import tempfile
from pathlib import Path

from kernelabi.errors import CompileError, UnsupportedError


def find() -> Path | None:
    spec = importlib.util.find_spec("ziglang")
    return Path(spec.origin).with_name("zig") if spec and spec.origin else None


def program() -> Path:
    if found := find():
        return found
    raise UnsupportedError("Code for AMD GPUs needs a linker.\n\nFix: pip install 'kernelabi[hip]'")


def link(object_file: bytes) -> bytes:
    with tempfile.TemporaryDirectory(prefix="kernelabi-") as folder:
        Path(folder, "kernels.o").write_bytes(object_file)
        # Without the last option, a missing function would show only when a GPU loads the code.
        arguments = "ld.lld", "kernels.o", "-o", "kernels.hsaco", "-shared", "--no-undefined"
        done = subprocess.run([program(), *arguments], cwd=folder, capture_output=True)
        if done.returncode:
            raise CompileError(f"The linker failed: {done.stderr.decode(errors='replace').strip()}")
        return Path(folder, "kernels.hsaco").read_bytes()
