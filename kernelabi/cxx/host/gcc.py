"""Runs g++ on host code, in two steps so that the text can be pruned in between.

`preprocess` expands a file with the macros and folders of its build, and replaces missing headers
with empty ones. `compiled` turns that text into an object file with DWARF.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelabi import watching
from kernelabi.cxx import dependence, dialects, options
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.hip import headers as hip
from kernelabi.cxx.reads import Reads
from kernelabi.cxx.source import Language, Source
from kernelabi.cxx.unit import Unit, prepare
from kernelabi.dwarf.escapes import without_universal_names
from kernelabi.errors import CompileError, UnsupportedError
from kernelabi.nvidia import effects, nvcc, toolkit
from kernelabi.nvidia.toolkit import encoded

SECONDS = 300  # the time limit for one run of the compiler

_MARKER = re.compile(r'(?m)^# (\d+) "(.*)"([ \d]*)$')
# A generated header with such a name often chooses types, so it must not be left out.
_CONFIGURATION = re.compile(
    r"(?i)[./]*(\w+/)?([^/]*(config|precision)|([^/]*_)?(conf|defs|defines|options|settings))[^/]*"
)
_NUMBER_HEADERS = ("cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h")
_NVCC_MACRO = r"\b__(?:CUDACC_(?!RTC)|NVCC_|CUDA_API_VER_|CUDA_ARCH_LIST_)\w+"
# If nvcc is not installed, these macros are still known, since no option changes them.
_WITHOUT_NVCC = {
    "__CUDACC__": "1",
    "__NVCC__": "1",
    "__CUDACC_VER_MAJOR__": "(CUDART_VERSION / 1000)",
    "__CUDACC_VER_MINOR__": "(CUDART_VERSION % 1000 / 10)",
}
_STUBS = "stubs/a/b/c/d/e/f"  # The depth leaves room for `..` in a missing header's name.


@dataclass(frozen=True)
class Preprocessed:
    text: str  # Line markers are replaced by blank lines.
    flags: tuple[str, ...]  # the flags to compile it with
    markers: Sequence[tuple[int, str, int, bool]]  # (line of `text`, file, line, is_system)
    missing: Sequence[str]  # the missing headers, which were treated as empty

    def origin(self, line: int) -> tuple[str, int, bool]:
        """Maps a line of `text` to its file, its line there, and whether that is a system's."""
        index = max(bisect.bisect_left(self.markers, (line,)) - 1, 0)
        start, file, first, is_system = self.markers[index]
        return file, first + line - start - 1, is_system

    @functools.cached_property
    def own_text(self) -> str:
        """The text with everything from system headers replaced by spaces."""
        lines = self.text.split("\n")
        ends = [*(marker[0] for marker in self.markers[1:]), len(lines)]
        for (start, _, _, is_system), end in zip(self.markers, ends, strict=True):
            if is_system:
                lines[start:end] = (" " * len(line) for line in lines[start:end])
        return "\n".join(lines)


def preprocess(source: Source, language: Language, generated: Mapping[str, str]) -> Preprocessed:
    """Preprocesses a file. `generated` maps the names of missing headers to text to use."""
    unit = _prepared(source)
    dependence.require_followable(unit, is_for_device=False)
    flags = _flags(unit, language)
    opening = ""
    is_hip = language == "cuda" and unit.is_for_amd
    if language == "cuda" and not is_hip:  # CUDA's headers must not see nvcc's macros.
        opening = "#include <cuda_runtime.h>\n"
        if unit.words(r"\b__CUDACC__\b"):
            opening += "".join(
                f"#include <{name}>\n" for name in unit.header_names if name in _NUMBER_HEADERS
            )
    opening += hip.FOR_GCC * is_hip + _compiler_macros(unit, language)
    generated = {**hip.for_gcc(is_hip), **generated}
    folders = (
        each for each in _standard_folders() if not (is_hip and toolkit.is_header(f"{each}/"))
    )
    system = (f"-idirafter{each}" for each in (*folders, *unit.library_folders))
    with _preprocessor(unit, [*flags, *system], opening) as (run, stubs):
        done, missing = run("-E"), []
        if Rejection(done.stderr).missing_header:
            missing = _stub_missing(run("-M", "-MG").stdout, stubs, generated)
            done = run("-E")
    _note_files(unit, done.stdout, missing)
    rejection = Rejection(done.stderr)
    if needed := next(filter(_CONFIGURATION.fullmatch, missing), rejection.missing_header):
        raise CompileError(f"it needs {needed}, which is missing", file=unit.name)
    if done.returncode and not missing:  # An empty stub could have caused an `#error`.
        file, line, message = next(iter(rejection.diagnostics), (unit.name, None, rejection.log))
        raise CompileError(message, file=file, line=line)
    return _unmarked(without_universal_names(done.stdout), tuple(flags), missing)


def skim(source: Source, language: Language, generated: Mapping[str, str]) -> tuple[str, list[str]]:
    """Returns the project's own text with its macros expanded, and the missing headers.

    No system header is read. That takes only milliseconds, but the text is approximate.
    """
    unit = _prepared(source)
    opening = _compiler_macros(unit, language)
    with _preprocessor(unit, [*_flags(unit, language), "-nostdinc"], opening) as (run, stubs):
        outside = _stub_missing(run("-M", "-MG").stdout, stubs, generated)
        marked = run("-E").stdout
    _note_files(unit, marked, outside)
    text = without_universal_names(_MARKER.sub("", marked))
    folders = [*search_folders(), *unit.library_folders]
    outside = [h for h in outside if Path(h).name not in hip.for_gcc(unit.is_for_amd)]
    return text, [h for h in outside if not any(Path(each, h).exists() for each in folders)]


def _prepared(source: Source) -> Unit:
    if not source.macro_splits and (values := options.ambiguous(source)):
        escaped = values[0].replace(",", "\\,")
        raise CompileError(
            f"-D{values[0]} is one macro to g++, and several to nvcc. Write "
            f"-D{values[0].replace(',', ' -D')}, or else -D{escaped}",
            file=source.path,
        )
    return prepare(source)


def _compiler_macros(unit: Unit, language: Language) -> str:
    """Defines hipcc's macros, or those of nvcc's that the text mentions, if either builds it."""
    is_cuda, command = language == "cuda", unit.options.command
    if is_cuda and unit.is_for_amd:
        return hip.macros_for_gcc(unit)
    by_nvcc = command is not None and command.by_nvcc
    if not (is_cuda or by_nvcc) or not (names := unit.words(_NVCC_MACRO)):
        return ""
    if nvcc.is_usable():
        architectures = command.architectures if command else [unit.options.arch]
        known = nvcc.host_macros(is_cuda, unit.options.flags, architectures)
    else:
        known = _WITHOUT_NVCC if is_cuda else {"__NVCC__": "1"}
        unknown = dependence.macros_that_matter(unit, _NVCC_MACRO) - {*known, "__CUDACC__"}
        if by_nvcc and unknown:
            raise CompileError(
                f"Its types may depend on `{min(unknown)}`, which only nvcc can tell. "
                f"{nvcc.how_to_get()}",
                file=unit.name,
            )
    return "".join(f"#define {name} {known[name]}\n" for name in names if name in known)


def _note_files(unit: Unit, preprocessed: str, missing: Sequence[str]) -> None:
    """Tells the enclosing caches which files the preprocessor read or looked for."""
    names = {_unescaped(marker[2]) for marker in _MARKER.finditer(preprocessed)}
    read = Reads.of((name for name in names if name[:1] == "/"), unit.options.include_dirs)
    folders = {str(Path(file).parent) for file in read.own}
    watching.note(watching.Seen({*read.own, *read.installed}, folders, {*read.names, *missing}))


def _unescaped(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name)


def _flags(unit: Unit, language: Language) -> list[str]:
    """Returns the flags for both preprocessing and compiling. The last is the language."""
    given = effects.for_gcc(unit.options.host_flags, unit.options.flags)
    standards = [flag for flag in (*unit.options.flags, *given) if flag.startswith("-std=")]
    flags = [f for f in standards if ("++" in f) == (language != "c")][-1:]
    flags = [flag for flag in flags if language != "cuda" or not dialects.OLD_STANDARD.match(flag)]
    shaping = (flag for flag in given if flag not in standards)
    return [*flags, *shaping, "-w", "-x", language.replace("cuda", "c++")]


@contextlib.contextmanager
def _preprocessor(
    unit: Unit, flags: Sequence[str], opening: str
) -> Iterator[tuple[Callable[..., subprocess.CompletedProcess[str]], Path]]:
    """Yields a function that runs the preprocessor, and a folder for stub headers."""
    opening += unit.options.definitions
    opening += "".join(f'#include "{header}"\n' for header in unit.options.pre_includes)
    arguments = [
        *flags,
        *unit.options.command_macros,
        *(flag for flag in unit.options.flags if flag.startswith(("-D", "-U"))),
        *unit.options.paths,
        *(f"-idirafter{_STUBS}", "-include", "opening.h", "-include", unit.name, "-"),
    ]
    with watching.scratch() as scratch:
        (scratch / "opening.h").write_bytes(encoded(opening))
        (scratch / _STUBS).mkdir(parents=True)
        yield lambda *more: _run([*more, *arguments], "", scratch), scratch / _STUBS


@contextlib.contextmanager
def compiled(text: str, flags: Sequence[str]) -> Iterator[Path]:
    """Yields an object file with DWARF. A `Rejection` has the line numbers of `text`."""
    *shaping, language = flags
    lenient = ["-fpermissive", "-femit-class-debug-always"] * (language == "c++")
    with watching.scratch() as scratch:
        arguments = [*shaping, language, *lenient, "-fpreprocessed", "-fno-diagnostics-show-caret"]
        done = _run([*arguments, "-O0", "-g", "-c", "-", "-o", "unit.o"], text, scratch)
        if done.returncode:
            raise Rejection(done.stderr)
        yield scratch / "unit.o"


@functools.cache
def search_folders() -> list[str]:
    """Returns the folders that are searched for headers, besides the project's."""
    log = _run(["-E", "-v", "-x", "c++", "-"], "", Path("/")).stderr
    listed = log.partition("<...> search starts here:")[2].partition("End of search list")[0]
    return [*_standard_folders(), *filter(None, map(str.strip, listed.splitlines()))]


@functools.cache
def _standard_folders() -> list[str]:
    """Returns the header folders of Python, numpy and CUDA, which a build would name."""
    import numpy as np

    python = sysconfig.get_path("include")
    return [python, np.get_include(), *toolkit.include_folders(), str(dialects.BUNDLED_HEADERS)]


def _run(arguments: Sequence[str], text: str, folder: Path) -> subprocess.CompletedProcess[str]:
    if (compiler := shutil.which("g++")) is None:
        raise UnsupportedError("host code is measured by g++, which is not installed")
    try:
        done = subprocess.run(
            [compiler, "-fno-working-directory", *arguments],
            input=text,
            cwd=folder,
            env=os.environ | {"LC_ALL": "C"},
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=SECONDS,
        )
    except subprocess.TimeoutExpired:
        watching.forbid_caching()
        raise CompileError(f"g++ did not finish in {SECONDS} seconds") from None
    watching.require_finished("g++", done.returncode, done.stderr)
    return done


def _stub_missing(rule: str, stubs: Path, generated: Mapping[str, str]) -> list[str]:
    """Writes a stub for each missing header, which `-MG` lists without a full path."""
    names = re.split(r"(?<!\\)\s+", rule.replace("\\\n", " ").partition(":")[2].strip())
    missing = [n.replace("\\ ", " ") for n in names if n and n != "opening.h" and n[0] != "/"]
    for name in missing:
        stub = Path(os.path.normpath(stubs / name))
        if stub.is_relative_to(stubs.parents[_STUBS.count("/") - 1]):
            with contextlib.suppress(OSError):  # The header then stays missing, and is reported.
                stub.parent.mkdir(parents=True, exist_ok=True)
                stub.write_bytes(encoded(generated.get(stub.name, "")))
    return [name for name in missing if Path(name).name not in generated]


def _unmarked(text: str, flags: tuple[str, ...], missing: Sequence[str]) -> Preprocessed:
    markers, line, position = [], 1, 0
    for marker in _MARKER.finditer(text):
        line += text.count("\n", position, marker.start())
        position, file = marker.start(), _unescaped(marker[2])
        markers.append((line, file, int(marker[1]), "3" in marker[3]))
    # gcc also marks a user's line as a system's if it expands a macro such as NULL.
    own = {file for _, file, _, is_system in markers if not is_system or file.startswith("stubs/")}
    markers = [(line, file, first, file not in own) for line, file, first, _ in markers]
    return Preprocessed(_MARKER.sub("", text), flags, markers, missing)
