"""Runs gcc: first its preprocessor, and then its compiler on the result."""

from __future__ import annotations

import bisect
import contextlib
import functools
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernelabi.cxx import dialects, libraries
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.options import SHAPES_HOST_TYPES
from kernelabi.cxx.source import Source
from kernelabi.cxx.unit import encoded, prepare
from kernelabi.errors import CompileError, UnsupportedError

Language = Literal["c", "c++", "cuda"]

SECONDS = 300  # for one run of the compiler

_MARKER = re.compile(r'(?m)^# (\d+) "(.*)"([ \d]*)$')
# A build writes such a header to choose between types, so nothing can be measured without it.
_CONFIGURATION = re.compile(r"(?i)conf(ig|\.)|def(ine)?s\.|option|setting|precision")
_STUB_DEPTH = "a/b/c/d/e/f"  # room for the `..` of a missing header's name


@dataclass(frozen=True)
class Preprocessed:
    text: str  # in which the line markers are blank lines
    flags: tuple[str, ...]  # for compiling it
    markers: Sequence[tuple[int, str, int, bool]]  # line of `text`; file, its line, is a system's
    missing: Sequence[str]  # headers, which were taken to be empty

    def origin(self, line: int) -> tuple[str, int, bool]:
        index = max(bisect.bisect_left(self.markers, (line,)) - 1, 0)
        start, file, first, is_system = self.markers[index]
        return file, first + line - start - 1, is_system

    def own_text(self) -> str:
        """What comes from the project's files, and not from the system's."""
        lines = self.text.split("\n")
        ends = [*(marker[0] for marker in self.markers[1:]), len(lines)]
        parts = (lines[m[0] : end] for m, end in zip(self.markers, ends, strict=True) if not m[3])
        return "\n".join(line for part in parts for line in part)


def preprocess(source: Source, language: Language) -> Preprocessed:
    unit = prepare(source)
    options = unit.options
    given = [*options.flags, *(flag for each in options.host_flags for flag in each.split(","))]
    standards = [flag for flag in given if re.fullmatch(r"-std=(c|gnu)(\+\+)?\w\w", flag)]
    flags = [f for f in standards if ("++" in f) == (language != "c")][-1:]
    flags = [flag for flag in flags if language != "cuda" or not dialects.OLD_STANDARD.match(flag)]
    flags += [
        *filter(SHAPES_HOST_TYPES.fullmatch, given),
        "-w",
        "-x",
        language.replace("cuda", "c++"),
    ]

    opening = options.definitions
    if language == "cuda":  # as nvcc would, whose own headers must not see that it is not here
        opening = "#include <cuda_runtime.h>\n" + opening
        opening += "#define __CUDACC__ 1\n" * bool(unit.words(r"\b__CUDACC__\b"))
    opening += "".join(f'#include "{header}"\n' for header in options.pre_includes)
    system = [*_standard_folders(), *libraries.folders(unit)]
    arguments = [
        *flags,
        *(flag for flag in given if flag.startswith(("-D", "-U"))),
        *(f"-I{folder}" for folder in options.include_dirs),
        *(f"-idirafter{folder}" for folder in system),
    ]
    with _scratch() as scratch:
        (scratch / "opening.h").write_bytes(encoded(opening))
        stubs = scratch / "stubs" / _STUB_DEPTH
        stubs.mkdir(parents=True)
        arguments += [f"-idirafter{stubs}", "-include", "opening.h", "-include", unit.name, "-"]
        done, missing = _run(["-E", *arguments], "", scratch), []
        if header := Rejection(done.stderr).missing_header:
            missing = _stub_missing(_run(["-M", "-MG", *arguments], "", scratch).stdout, stubs)
            done = _run(["-E", *arguments], "", scratch)
        rejection = Rejection(done.stderr)
        if needed := next(filter(_CONFIGURATION.search, missing), rejection.missing_header):
            raise CompileError(f"it needs {needed}, which is missing", file=unit.name)
        if done.returncode and not header:  # an `#error` may only follow from an empty header
            raise rejection.error()
        return _unmarked(done.stdout.replace(str(scratch), ""), tuple(flags), missing)


@contextlib.contextmanager
def compiled(text: str, flags: Sequence[str]) -> Iterator[Path]:
    """An object file with DWARF. Raises `Rejection`, whose lines are those of `text`."""
    *shaping, language = flags
    lenient = ["-fpermissive", "-femit-class-debug-always"] * (language == "c++")
    with _scratch() as scratch:
        arguments = [*shaping, language, *lenient, "-fpreprocessed", "-fno-diagnostics-show-caret"]
        done = _run([*arguments, "-g", "-c", "-", "-o", "unit.o"], text, scratch)
        if done.returncode:
            raise Rejection(done.stderr)
        yield scratch / "unit.o"


def search_folders() -> list[str]:
    """Where a missing header would appear if its package were installed."""
    return [*_standard_folders(), "/usr/include", "/usr/local/include"]


@functools.cache
def _standard_folders() -> list[str]:
    """Those of Python, numpy and CUDA, which a build would name."""
    import numpy as np

    python = sysconfig.get_path("include")
    return [python, np.get_include(), *libraries.toolkit_folders(), str(dialects.BUNDLED_HEADERS)]


def _run(arguments: Sequence[str], text: str, folder: Path) -> subprocess.CompletedProcess[str]:
    compiler = shutil.which("g++")
    if compiler is None:
        raise UnsupportedError("host code is measured by g++, which is not installed")
    try:
        return subprocess.run(
            [compiler, *arguments],
            input=text,
            cwd=folder,
            env=os.environ | {"LC_ALL": "C"},
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise CompileError(f"g++ did not finish in {SECONDS} seconds") from None


def _stub_missing(rule: str, stubs: Path) -> list[str]:
    """Makes an empty file for each header that a make rule lists by a name and not by a path."""
    names = re.split(r"(?<!\\)\s+", rule.replace("\\\n", " ").partition(":")[2].strip())
    missing = [n.replace("\\ ", " ") for n in names if n and n != "opening.h" and n[0] != "/"]
    for name in missing:
        stub = Path(os.path.normpath(stubs / name))
        if stub.is_relative_to(stubs.parents[_STUB_DEPTH.count("/")]):
            with contextlib.suppress(OSError):  # then it is still missing, and is reported
                stub.parent.mkdir(parents=True, exist_ok=True)
                stub.touch()
    return missing


def _unmarked(text: str, flags: tuple[str, ...], missing: Sequence[str]) -> Preprocessed:
    markers, line, position = [], 1, 0
    for marker in _MARKER.finditer(text):
        line += text.count("\n", position, marker.start())
        position, file = marker.start(), re.sub(r"\\(.)", r"\1", marker[2])
        markers.append((line, file, int(marker[1]), "3" in marker[3]))
    # A system's macro, such as NULL, marks the line of the project's that uses it.
    own = {file for _, file, _, is_system in markers if not is_system}
    markers = [(line, file, first, file not in own) for line, file, first, _ in markers]
    return Preprocessed(_MARKER.sub("", text), flags, markers, missing)


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kernelabi-") as folder:
        yield Path(folder)
