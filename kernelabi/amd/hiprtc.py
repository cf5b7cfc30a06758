"""Runs hiprtc, which compiles HIP C++ to a code object with no GPU.

Each compile is a process of its own. hiprtc crashes on an architecture or an option that it does
not know, and also in a process that has loaded llvmlite.
"""

from __future__ import annotations

import functools
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi import elf, watching
from kernelabi.amd import hiprtc_worker, rocm
from kernelabi.errors import CompileError, UnsupportedError

_PURPOSE = "HIP C++"
_HEADER = "__hipRTC_header"
_CRASHES = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGILL)
_RULE_WORD = re.compile(r"(?:\\[ #]|\S)+")


class HipCompilation(NamedTuple):
    code: bytes  # empty if the compiler refused the source. With -fgpu-rdc, it is bitcode.
    log: str
    files: Sequence[str]  # the headers that it read


def is_installed() -> bool:
    return rocm.find_library("hiprtc") is not None


def toolchain_key() -> str:
    """Returns text that changes when hiprtc is installed or upgraded."""
    return rocm.stamp(rocm.find_library("hiprtc"))


def release() -> tuple[int, int] | None:
    """Returns HIP's major and minor version, as the name of hiprtc's file states them."""
    library = rocm.find_library("hiprtc")
    found = re.search(r"\.so\.(\d+)\.(\d+)", library.resolve().name) if library else None
    return (int(found[1]), int(found[2])) if found else None


def builtin_header() -> str:
    """Returns HIP's device library, which hiprtc puts before every source."""
    rocm.library("hiprtc", _PURPOSE)  # If all is missing, this is the one to name.
    return _header_in(rocm.library("hiprtc-builtins", _PURPOSE))


def compile_code(source: bytes, arch: str, flags: Sequence[str], scratch: Path) -> HipCompilation:
    """Files in the temporary folder `scratch` are left out of those that the result lists."""
    import subprocess  # A cached build loads this module, and starts no process.

    library = rocm.library("hiprtc", _PURPOSE)
    text, output, options, rule = (scratch / name for name in ("text", "output", "flags", "rule"))
    # Without an identifier of its own, the same source gives the same bytes.
    words = [f"--offload-arch={arch}", "-fuse-cuid=none", "-MD", "-MF", str(rule), *flags]
    text.write_bytes(source)
    options.write_bytes(b"".join(os.fsencode(word) + b"\0" for word in words))
    done = subprocess.run(
        [sys.executable, "-I", "-S", hiprtc_worker.__file__, library, text, output, options],
        cwd=scratch,
        # A result from comgr's own cache would not list the headers.
        env=os.environ | {"TMPDIR": str(scratch), "LC_ALL": "C", "AMD_COMGR_CACHE": "0"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    log = done.stdout.decode(errors="replace")
    if done.returncode == hiprtc_worker.UNLOADABLE:
        raise UnsupportedError(f"{_PURPOSE} needs {library}, which did not load: {log.strip()}")
    if done.returncode in _CRASHES:
        watching.forbid_caching()
        raise CompileError(
            f"hiprtc crashed, as it does on an architecture or an option that it does not know. "
            f"Check that {library} supports {arch}, and takes the options as hipcc would.\n{log}"
        )
    watching.require_finished("hiprtc", done.returncode, log)
    files = [file for file in _prerequisites(rule) if not file.startswith(f"{scratch}/")]
    return HipCompilation(b"" if done.returncode else output.read_bytes(), log, files)


def _prerequisites(rule: Path) -> list[str]:
    """Reads a Makefile's rule. Clang writes none if a header is missing."""
    text = os.fsdecode(rule.read_bytes()) if rule.is_file() else ""
    words = _RULE_WORD.findall(text.partition(": ")[2].replace("\\\n", " "))
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]


@functools.cache
def _header_in(library: Path) -> str:
    file = elf.ElfFile(elf.mapped(library), str(library))
    symbols = {each.name: each for each in file.symbols(elf.DYNAMIC_SYMBOLS)}
    if _HEADER not in symbols or f"{_HEADER}_size" not in symbols:
        raise UnsupportedError(f"{library} does not hold HIP's header. Install ROCm 6.3 or later.")

    def value(name: str, size: int) -> bytes:
        section = file.numbered(symbols[name].section)
        return bytes(file.contents(section)[symbols[name].value - section.address :][:size])

    size = int.from_bytes(value(f"{_HEADER}_size", 4), "little")
    return value(_HEADER, size).rstrip(b"\0").decode(errors="surrogateescape")
